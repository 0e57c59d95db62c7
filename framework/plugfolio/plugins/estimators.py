"""Lets any scikit-learn estimator, transformer or pipeline stand as a forecaster or a reducer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.errors import Abstain, InputError
from plugfolio.features.panel import Panel, Target

# Larger training tables stay in single precision, to save memory.
_MOST_DOUBLE_CELLS = 30_000_000


@dataclass
class _Estimator:
    """Stacks the training rows, fits a clone, and imputes if the estimator cannot take NaN."""

    estimator: Any
    seed: int | None = None
    feature_lookback = 0
    lookback = 0

    @property
    def releases_gil(self) -> bool:
        return getattr(self.estimator, "releases_gil", False)

    def explain(self) -> Any:
        return self.fitted_.explain() if hasattr(self.fitted_, "explain") else {}

    def fit(self, panel: Panel, target: Target) -> None:
        if not panel.names:
            raise InputError("a scikit-learn estimator needs features. Name some in `features`.")
        rows = panel.informed(target.known)
        if not rows.any():
            raise Abstain("no training row has a feature yet")
        table, labels = panel.table(rows), target.values[rows]
        if self._classifies:
            labels = (labels > 0).astype(int)
            if labels.min() == labels.max():
                raise Abstain("every training label is of one class")
        self.names_ = list(panel.names)
        self.dtype_ = np.float64 if table.size <= _MOST_DOUBLE_CELLS else table.dtype
        self.blank_ = ~np.isfinite(table).any(axis=0)
        self.fill_ = np.nan if _takes_nan(self.estimator) else _medians(table)
        self.fitted_ = self._seeded_clone()
        self.fitted_.fit(self._prepared(table), labels)

    @property
    def _classifies(self) -> bool:
        return getattr(_tags(self.estimator), "estimator_type", None) == "classifier"

    def _seeded_clone(self) -> Any:
        from sklearn.base import clone

        estimator = clone(self.estimator, safe=False)
        if hasattr(estimator, "get_params"):
            params = estimator.get_params()
            unset = [key for key in params if key.endswith("random_state") and params[key] is None]
            estimator.set_params(**dict.fromkeys(unset, self.seed))
        return estimator

    def _prepared(self, table: Floats) -> Any:
        table = table.astype(self.dtype_, copy=False)
        np.copyto(table, self.fill_, where=~np.isfinite(table), casting="same_kind")
        table[:, self.blank_] = 0
        # A composite estimator may pick its columns by name.
        composite = any(hasattr(self.estimator, name) for name in ("steps", "transformers"))
        return pd.DataFrame(table, columns=self.names_, copy=False) if composite else table


class EstimatorForecaster(_Estimator):
    """A regressor forecasts the return; a classifier, the chance that it is positive."""

    @property
    def unit(self) -> str:
        if not self._classifies:
            return "return"
        return "probability" if hasattr(self.estimator, "predict_proba") else "score"

    def forecast(self, panel: Panel, start: int) -> Floats:
        cells = panel.eligible.copy()
        cells[:start] = False
        return panel.map_rows(self._predict, panel.informed(cells))[start:]

    def _predict(self, table: Floats) -> Any:
        table = self._prepared(table)
        if not self._classifies:
            return np.ravel(self.fitted_.predict(table))
        if hasattr(self.fitted_, "predict_proba"):
            return self.fitted_.predict_proba(table)[:, 1] - 0.5
        if hasattr(self.fitted_, "decision_function"):
            return self.fitted_.decision_function(table)
        return self.fitted_.predict(table) - 0.5


class EstimatorReducer(_Estimator):
    def reduce(self, panel: Panel) -> Panel:
        x = panel.map_rows(self._transform, panel.informed(panel.wanted))
        try:
            names = self.fitted_.get_feature_names_out(self.names_)
        except AttributeError:
            names = None
        return panel.with_features(x, names)

    def _transform(self, table: Floats) -> Any:
        reduced = self.fitted_.transform(self._prepared(table))
        return reduced.toarray() if hasattr(reduced, "toarray") else reduced


def _medians(table: Floats) -> Floats:
    columns = (column[np.isfinite(column)] for column in table.T)
    return np.array([np.median(column) if len(column) else 0 for column in columns])


def _tags(estimator: Any) -> Any:
    try:
        return estimator.__sklearn_tags__()
    except AttributeError:
        return None


def _takes_nan(estimator: Any) -> bool:
    for _, step in getattr(estimator, "steps", [("", estimator)]):
        if type(step).__module__.startswith("sklearn.impute"):
            return True
        if (tags := _tags(step)) is None or not tags.input_tags.allow_nan:
            return False
    return True
