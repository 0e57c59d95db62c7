"""The network and the search for its spread, on plain arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat, PositiveInt

import plugfolio
from plugfolio_plugins.figures import lines
from plugfolio_plugins.grnn.patterns import SPREADS, Patterns, nearest
from plugfolio_plugins.scaling import outlier_bounds

_SEARCH_PATTERNS = 4_000
_VALIDATION_ROWS = 10_000


@plugfolio.checked
@dataclass(eq=False)
class Network:
    """Predicts the mean of the training targets, weighted by 0.5 ** (distance / spread) ** 2.

    A given `spread`, which means what it does in MATLAB's `newgrnn`, applies to the inputs as
    passed. With None, outliers are clipped, each input is scaled to [-1, 1], and `spread_` is the
    one with the least squared error over `folds` expanding folds: rows must be in time order.
    The paper draws its folds at random and keeps only the best one's rows.

    Training rows beyond `max_patterns` are merged with their neighbours into that many patterns.
    By default that is 4,000 when the spread is searched for, and no limit when it is given.
    """

    spread: Annotated[FiniteFloat, Field(gt=0)] | None = None
    folds: PositiveInt = 4
    max_patterns: PositiveInt | None = None

    releases_gil = True

    def fit(self, x: plugfolio.Floats, y: plugfolio.Floats) -> Self:
        y = np.array(y, float)
        self.range_: tuple[plugfolio.Floats, plugfolio.Floats] | None = None
        self.errors_: plugfolio.Floats | None = None
        if self.spread is None:
            low, high = outlier_bounds(x)
            self.range_ = np.maximum(low, x.min(axis=0)), np.minimum(high, x.max(axis=0))
            x = self._inputs(x)
            groups = _groups(x, self.max_patterns or _SEARCH_PATTERNS)
            self.errors_ = self._cross_validate(x, y, groups)
            self.spread_ = float(SPREADS[self.errors_.argmin()])
        else:
            self.spread_ = float(self.spread)
            x = self._inputs(x)
            groups = _groups(x, self.max_patterns or len(x))
        self.patterns_ = Patterns.of(x, y, groups)
        return self

    def predict(self, x: plugfolio.Floats) -> plugfolio.Floats:
        return self.patterns_.predict(self._inputs(x), self.spread_)

    def explain(self) -> dict[str, Any]:
        patterns = self.patterns_
        rows = f"{patterns.counts.sum():,.0f} training rows in {len(patterns.points):,} patterns"
        exhibits: dict[str, Any] = {"Network": f"Spread {self.spread_:.3g}; {rows}."}
        if self.errors_ is not None:
            curve = lines(pd.DataFrame({"error": self.errors_}, SPREADS), "spread", "squared error")
            curve["layout"]["xaxis"]["type"] = "log"
            exhibits["Validation error by spread"] = curve
        return exhibits

    def _inputs(self, x: plugfolio.Floats) -> plugfolio.Floats:
        x = np.array(x, float)
        if self.range_ is not None:
            low, high = (bound.astype(float) for bound in self.range_)
            np.clip(x, low, high, out=x)
            x -= (low + high) / 2
            x /= np.where(high > low, (high - low) / 2, np.inf)
        return x

    def _cross_validate(
        self, x: plugfolio.Floats, y: plugfolio.Floats, groups: plugfolio.Ints | None
    ) -> plugfolio.Floats:
        """The mean over folds of each spread's mean squared error; zeros for a single row."""
        errors = np.zeros(len(SPREADS))
        folds = min(self.folds, len(x) - 1)
        size = len(x) // (folds + 1)
        for first in range(len(x) - folds * size, len(x), size):
            earlier = Patterns.of(x[:first], y[:first], None if groups is None else groups[:first])
            held_out = first + _sample(size, _VALIDATION_ROWS)
            misses = earlier.predict_all(x[held_out]) - y[held_out, None]
            errors += (misses**2).mean(axis=0) / folds
        return errors


def _groups(x: plugfolio.Floats, most: int) -> plugfolio.Ints | None:
    """Which of `most` sampled rows each row is nearest to; None if no merging is needed."""
    if len(x) <= most:
        return None
    coarse = (x - x.mean(axis=0)).astype(np.float32)
    return nearest(coarse, coarse[_sample(len(x), most)])


def _sample(rows: int, most: int) -> plugfolio.Ints:
    # Not every k-th row: in a pooled table those could all belong to one symbol.
    if rows <= most:
        return np.arange(rows)
    return np.random.default_rng(0).choice(rows, most, replace=False)
