"""What `ridge`, `boosted-trees` and `ensemble` share: one model of all symbols' ranked returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from pydantic import StrictBool

import plugfolio

from .scaling import Scaler

# With fewer symbols than this on a usual date, a symbol's place among them says too little.
_FEWEST_SYMBOLS = 10
_FEWEST_LABELS = 30
_MOST_TRAINING_ROWS = 600_000
_ROWS_TO_SCALE_BY = 30_000
_CELLS_AT_ONCE = 200_000
_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Rows:
    """A (rows, features) table in order of date, with each row's date as a row of the panel."""

    x: plugfolio.Floats
    dates: plugfolio.Ints
    across_symbols: bool
    # Each row's weight, with a mean of 1. None if they are all alike.
    weights: plugfolio.Floats | None = None
    # The rows to train on and the later ones to judge by, if a choice is to be made that way.
    trial: tuple[slice, slice] | None = None

    @classmethod
    def of(cls, panel: plugfolio.Panel, cells: plugfolio.Ints, across_symbols: bool) -> Rows:
        """The features of `cells`, which are positions in a flattened (dates, symbols) array."""
        dates, symbols = np.divmod(cells, panel.market.shape[1])
        return cls(panel.x[dates, symbols], dates, across_symbols)

    def __len__(self) -> int:
        return len(self.dates)

    def __getitem__(self, part: slice) -> Rows:
        weights = None if self.weights is None else self.weights[part]
        return Rows(self.x[part], self.dates[part], self.across_symbols, weights)

    def scaler(self) -> Scaler:
        return Scaler.fit(self.x[_at_most(_ROWS_TO_SCALE_BY, len(self))])

    def centred(self, values: plugfolio.Floats) -> plugfolio.Floats:
        """One value or row of values for each row, less its date's mean if symbols are compared."""
        if not self.across_symbols:
            return values
        firsts, counts = self._runs
        means = (np.add.reduceat(values, firsts, dtype=float).T / counts).T
        spread_out = np.repeat(means.astype(values.dtype), counts, axis=0)
        return np.subtract(values, spread_out, out=spread_out)

    def ranked(self, returns: plugfolio.Floats) -> plugfolio.Floats:
        """Ranks with mean 0 and a variance near 1, within each date if symbols are compared."""
        groups = pd.Series(returns).groupby(self.dates * self.across_symbols)
        shares = (groups.rank() - 0.5) / groups.transform("size")
        return ((shares.to_numpy() - 0.5) * np.sqrt(12)).astype(np.float32)

    @cached_property
    def _runs(self) -> tuple[plugfolio.Ints, plugfolio.Ints]:
        firsts = np.flatnonzero(np.diff(self.dates, prepend=-1))
        return firsts, np.diff(firsts, append=len(self))


@dataclass(kw_only=True)
class RankModel:
    """A forecaster that learns from ranked returns, so that no wild day or false price leads it.

    With `across_symbols`, returns are ranked within each date, and a positive forecast means
    better than that date's other symbols. Without, they are ranked over the whole training window.
    None chooses by the number of symbols. A subclass writes `learn` and `predict`.
    """

    across_symbols: StrictBool | None = None

    lookback: ClassVar[int] = 0
    feature_lookback: ClassVar[int] = 0
    uses_weights: ClassVar[bool] = True
    releases_gil: ClassVar[bool] = True

    def learn(self, rows: Rows, ranks: plugfolio.Floats) -> None:
        raise NotImplementedError

    def predict(self, rows: Rows) -> plugfolio.Floats:
        raise NotImplementedError

    def fit(self, panel: plugfolio.Panel, target: plugfolio.Target) -> None:
        if not panel.names:
            raise plugfolio.InputError('This model needs features. Set features = ["technical"].')
        known = target.known
        cells, counts = np.flatnonzero(known), known.sum(axis=1)
        if len(cells) < _FEWEST_LABELS:
            raise plugfolio.Abstain(f"fewer than {_FEWEST_LABELS} labels to train on")
        cells = cells[_at_most(_MOST_TRAINING_ROWS, len(cells))]
        enough = bool(np.median(counts[counts > 0]) >= _FEWEST_SYMBOLS)
        self.across_symbols_ = enough if self.across_symbols is None else self.across_symbols
        self.names_ = panel.names
        rows, returns = Rows.of(panel, cells, self.across_symbols_), target.values.take(cells)
        rows = replace(rows, trial=target.split(rows.dates))
        if target.half_life:
            weights = target.weights[rows.dates, 0]
            rows = replace(rows, weights=weights / weights.mean())
        # Clipped, so that one false price cannot set the size of every forecast.
        usual = returns.clip(*np.quantile(returns, [0.001, 0.999]))
        self.drift_, self.spread_ = (
            np.average(usual, weights=rows.weights),
            rows.centred(usual).std(),
        )
        self.learn(rows, rows.ranked(returns))

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        """Each eligible symbol's expected rank, in standard deviations."""
        days, symbols = panel.market.shape
        scores = np.full((days - start, symbols), np.nan)
        step = 1 + _CELLS_AT_ONCE // symbols
        for first in range(start, days, step):
            cells = np.flatnonzero(panel.eligible[first : first + step]) + first * symbols
            if len(cells):
                rows = Rows.of(panel, cells, self.across_symbols_)
                scores.put(cells - start * symbols, rows.centred(self.predict(rows)))
        return scores


def largest(importances: pd.Series) -> pd.DataFrame:
    """A table of the features that matter most, for the report."""
    ordered = importances.sort_values(key=abs, ascending=False).head(_SHOWN)
    return ordered.rename_axis("feature").reset_index()


def _at_most(most: int, rows: int) -> slice | plugfolio.Ints:
    """Picks rows in order, at random: a fixed step could land on the same symbols every date."""
    if rows <= most:
        return slice(None)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
