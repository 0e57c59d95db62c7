"""The `ridge` forecaster."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat

import plugfolio

from .ranked import RankModel, Rows, largest

# Largest first, so that a tie goes to the simpler model.
_PENALTIES = np.logspace(3, -3, 13)
_PARTS = 10


@plugfolio.checked
@dataclass
class Ridge(RankModel):
    """Ridge regression of ranked returns on clipped and standardised features.

    It minimises the mean squared error plus `penalty` times the sum of the squared weights. None
    chooses the penalty on the study's `validation` dates, or else by cross-validation over
    consecutive parts of the training window.
    """

    penalty: Annotated[FiniteFloat, Field(gt=0)] | None = None

    unit: ClassVar[str] = "return"

    def learn(self, rows: Rows, ranks: plugfolio.Floats) -> None:
        self.scaler_ = rows.scaler()
        # Each part opens on a date's first row, so that no date is both trained and tested on.
        marks = rows.dates[np.arange(_PARTS) * len(rows) // _PARTS]
        edges = np.unique([*rows.dates.searchsorted(marks), len(rows)])
        grams, moments = self._products(rows, ranks, [slice(*span) for span in pairwise(edges)])
        if self.penalty:
            self.penalty_ = self.penalty
        elif rows.trial:
            self.penalty_ = _best_penalty(*self._products(rows, ranks, rows.trial), tested=[1])
        else:
            self.penalty_ = _best_penalty(grams, moments, tested=range(len(grams)))
        self.weights_ = _solutions(grams.sum(axis=0), moments.sum(axis=0), [self.penalty_])[:, 0]

    def predict(self, rows: Rows) -> plugfolio.Floats:
        return self._inputs(rows) @ self.weights_

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        """Returns: the training window's mean, plus its spread times the expected rank."""
        return self.drift_ + self.spread_ * super().forecast(panel, start)

    def importances(self) -> pd.Series:
        """The weights of the standardised features."""
        return pd.Series(self.weights_, np.take(self.names_, self.scaler_.kept), name="weight")

    def explain(self) -> dict[str, Any]:
        return {
            f"Largest weights, at a penalty of {self.penalty_:.3g}": largest(self.importances())
        }

    def _products(
        self, rows: Rows, ranks: plugfolio.Floats, parts: Iterable[slice]
    ) -> tuple[plugfolio.Floats, plugfolio.Floats]:
        """Each part's X'X and X'y, weighted, over the number of all rows."""
        grams, moments = [], []
        for part in parts:
            x = self._inputs(rows[part]).astype(float)
            weighted = x if rows.weights is None else x * rows.weights[part, None]
            grams.append(weighted.T @ x / len(rows))
            moments.append(ranks[part] @ weighted / len(rows))
        return np.array(grams), np.array(moments)

    def _inputs(self, rows: Rows) -> plugfolio.Floats:
        return rows.centred(self.scaler_.transform(rows.x))


def _solutions(
    gram: plugfolio.Floats, moments: plugfolio.Floats, penalties: Any
) -> plugfolio.Floats:
    """The weights, one column for each penalty."""
    variances, axes = np.linalg.eigh(gram)
    return axes @ ((moments @ axes)[:, None] / np.add.outer(variances.clip(0), penalties))


def _best_penalty(
    grams: plugfolio.Floats, moments: plugfolio.Floats, tested: Iterable[int]
) -> float:
    """The penalty with the least squared error on each tested part, fitted on the others."""
    errors = np.zeros(len(_PENALTIES))
    all_grams, all_moments = grams.sum(axis=0), moments.sum(axis=0)
    for part in tested:
        gram, moment = grams[part], moments[part]
        weights = _solutions(all_grams - gram, all_moments - moment, _PENALTIES)
        errors += (weights * (gram @ weights)).sum(axis=0) - 2 * moment @ weights
    return float(_PENALTIES[errors.argmin()])
