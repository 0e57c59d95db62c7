"""`Inputs`: raw features, with their gaps and outliers, made into finite tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import plugfolio

from ..preprocessing import PreprocessingStep, preprocessed
from ..scaling import Scaler


class SplitRows(NamedTuple):
    """The standardised continuous features and the 0/1 features of some cells."""

    continuous: plugfolio.Floats
    categorical: plugfolio.Floats


@dataclass(frozen=True, eq=False)
class Inputs:
    """The per-date `steps`, then the training rows' own scale. Constant features are left out."""

    steps: Sequence[PreprocessingStep]
    continuous: plugfolio.Ints
    categorical: plugfolio.Ints
    scaler: Scaler | None
    continuous_names: list[str]
    categorical_names: list[str]

    @classmethod
    def fit(
        cls,
        panel: plugfolio.Panel,
        sample: plugfolio.Bools,
        steps: Sequence[PreprocessingStep],
        categories: bool,
    ) -> tuple[Inputs, SplitRows]:
        """Learn from the cells in `sample`, and give their rows, by date."""
        raw = panel.table(sample)
        varies = np.fmin.reduce(raw) < np.fmax.reduce(raw)
        continuous = np.flatnonzero(varies & ~panel.categorical)
        categorical = np.flatnonzero(varies & panel.categorical & categories)
        table = np.vstack([table for _, table in preprocessed(panel, steps, continuous, sample)])
        scaler = Scaler.fit(table) if len(continuous) or not len(categorical) else None
        kept = continuous[scaler.kept] if scaler else continuous
        names = ([panel.names[column] for column in columns] for columns in (kept, categorical))
        inputs = cls(steps, continuous, categorical, scaler, *names)
        return inputs, inputs._rows(table, raw)

    def batches(
        self, panel: plugfolio.Panel
    ) -> Iterator[tuple[tuple[plugfolio.Ints, plugfolio.Ints], SplitRows]]:
        """The wanted cells that have any input, some dates at a time, with their rows."""
        for cells, table in preprocessed(panel, self.steps, self.continuous, panel.wanted):
            raw = panel.x[cells]
            known = np.isfinite(raw[:, self.continuous if self.scaler else self.categorical])
            if (usable := known.any(axis=1)).any():
                yield (cells[0][usable], cells[1][usable]), self._rows(table[usable], raw[usable])

    def _rows(self, table: plugfolio.Floats, raw: plugfolio.Floats) -> SplitRows:
        scaled = self.scaler.transform(table) if self.scaler else table
        return SplitRows(scaled, (raw[:, self.categorical] > 0).astype(float))
