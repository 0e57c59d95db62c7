"""The `ridge` forecaster."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat

import plugfolio

from .ranked import RankModel, Rows

# Largest first, so that a tie goes to the simpler model.
_PENALTIES = np.logspace(3, -3, 13)
_PARTS = 10
_SHOWN = 20


@plugfolio.checked
@dataclass
class Ridge(RankModel):
    """Ridge regression of ranked returns on clipped and standardised features.

    It minimises the mean squared error plus `penalty` times the sum of the squared weights. None
    chooses the penalty by cross-validation over consecutive parts of the training window.
    """

    penalty: Annotated[FiniteFloat, Field(gt=0)] | None = None

    unit: ClassVar[str] = "return"

    def learn(self, rows: Rows, ranks: plugfolio.Floats) -> None:
        self.scaler_ = rows.scaler()
        # Each part opens on a date's first row, so that no date is both trained and tested on.
        marks = rows.dates[np.arange(_PARTS) * len(rows) // _PARTS]
        edges = np.unique([*rows.dates.searchsorted(marks), len(rows)])
        grams, moments = [], []
        for first, stop in pairwise(edges):
            x = self._inputs(rows[first:stop]).astype(float)
            grams.append(x.T @ x / len(rows))
            moments.append(ranks[first:stop] @ x / len(rows))
        self.penalty_ = self.penalty or _best_penalty(np.array(grams), np.array(moments))
        weights = _solutions(np.sum(grams, axis=0), np.sum(moments, axis=0), [self.penalty_])
        self.weights_ = weights[:, 0]

    def predict(self, rows: Rows) -> plugfolio.Floats:
        return self._inputs(rows) @ self.weights_

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        """Returns: the training window's mean, plus its spread times the expected rank."""
        return self.drift_ + self.spread_ * super().forecast(panel, start)

    def explain(self) -> dict[str, Any]:
        names = np.take(self.names_, self.scaler_.kept)
        table = pd.DataFrame({"feature": names, "weight": self.weights_})
        largest = table.sort_values("weight", key=abs, ascending=False, ignore_index=True)
        return {f"Largest weights, at a penalty of {self.penalty_:.3g}": largest.head(_SHOWN)}

    def _inputs(self, rows: Rows) -> plugfolio.Floats:
        return rows.centred(self.scaler_.transform(rows.x))


def _solutions(
    gram: plugfolio.Floats, moments: plugfolio.Floats, penalties: Any
) -> plugfolio.Floats:
    """The weights, one column for each penalty."""
    variances, axes = np.linalg.eigh(gram)
    return axes @ ((moments @ axes)[:, None] / np.add.outer(variances.clip(0), penalties))


def _best_penalty(grams: plugfolio.Floats, moments: plugfolio.Floats) -> float:
    """The penalty with the least squared error on each part in turn, fitted on the others."""
    errors = np.zeros(len(_PENALTIES))
    all_grams, all_moments = grams.sum(axis=0), moments.sum(axis=0)
    for gram, moment in zip(grams, moments, strict=True):
        weights = _solutions(all_grams - gram, all_moments - moment, _PENALTIES)
        errors += (weights * (gram @ weights)).sum(axis=0) - 2 * moment @ weights
    return float(_PENALTIES[errors.argmin()])
