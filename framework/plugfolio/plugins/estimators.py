"""Lets any scikit-learn estimator, transformer or pipeline stand as a forecaster or a reducer."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.errors import Abstain, InputError
from plugfolio.features.panel import Panel, Target
from plugfolio.plugins.estimator_exhibits import dense, exhibits, importances, names_out
from plugfolio.plugins.estimator_fit import (
    Examples,
    fit_estimator,
    grades,
    is_ranker,
    nested,
    takes,
)

# Larger training tables stay in single precision, to save memory.
_MOST_DOUBLE_CELLS = 30_000_000
_SAMPLE_ROWS = 500


@dataclass
class EstimatorAdapter:
    """Stacks the training rows, fits a clone, and imputes if the estimator cannot take NaN."""

    estimator: Any
    seed: int | None = None
    feature_lookback = 0
    lookback = 0

    @property
    def cacheable(self) -> bool | None:
        return getattr(self.estimator, "cacheable", None)

    @property
    def inputs(self) -> Any:
        return getattr(self.estimator, "inputs", None)

    @property
    def uses_weights(self) -> bool:
        return takes(self.estimator, "sample_weight")

    def explain(self) -> Any:
        return self.fitted_.explain() if hasattr(self.fitted_, "explain") else {}

    def fit(self, panel: Panel, target: Target) -> None:
        if not panel.names:
            raise InputError("a scikit-learn estimator needs features. Name some in `features`.")
        rows = panel.informed(target.known)
        if not rows.any():
            raise Abstain("no training row has a feature yet")
        table, dates = panel.table(rows), np.nonzero(rows)[0]
        labels: Any = target.values[rows]
        if is_ranker(self.estimator):
            labels = grades(labels, dates)
        elif self._classifies:
            labels = (labels > 0).astype(int)
            if labels.min() == labels.max():
                raise Abstain("every training label is of one class")
        self.names_ = list(panel.names)
        self.dtype_ = np.float64 if table.size <= _MOST_DOUBLE_CELLS else table.dtype
        self.blank_ = ~np.isfinite(table).any(axis=0)
        self.fill_ = np.nan if _takes_nan(self.estimator) else _medians(table)
        self.sample_ = table[:: 1 + len(table) // _SAMPLE_ROWS].copy()
        self.fitted_ = self._seeded_clone()
        weights = target.weights[rows] if target.half_life else None
        fit_estimator(self.fitted_, Examples(self._prepared(table), labels, dates, weights), target)

    @property
    def _classifies(self) -> bool:
        return getattr(_tags(self.estimator), "estimator_type", None) == "classifier"

    def _seeded_clone(self) -> Any:
        if not hasattr(self.estimator, "get_params"):
            return copy.deepcopy(self.estimator)
        from sklearn.base import clone

        estimator = clone(self.estimator, safe=False)
        params = estimator.get_params()
        unset = [key for key in params if key.endswith("random_state") and params[key] is None]
        estimator.set_params(**dict.fromkeys(unset, self.seed))
        learner = nested(estimator)[-1]
        is_lightgbm = type(learner).__module__.startswith("lightgbm.")
        if is_lightgbm and not {"verbose", "verbosity"} & learner.get_params().keys():
            learner.set_params(verbosity=-1)  # Or it prints several lines for each fit.
        return estimator

    def _prepared(self, table: Floats) -> Any:
        table = table.astype(self.dtype_, copy=False)
        np.copyto(table, self.fill_, where=~np.isfinite(table), casting="same_kind")
        table[:, self.blank_] = 0
        # A composite estimator may pick its columns by name.
        parts = nested(self.estimator)
        composite = any(hasattr(part, "steps") or hasattr(part, "transformers") for part in parts)
        return pd.DataFrame(table, columns=self.names_, copy=False) if composite else table


class EstimatorForecaster(EstimatorAdapter):
    """A regressor learns the label, a classifier its sign, and a ranker its order on each date."""

    @property
    def unit(self) -> str:
        if not self._classifies:
            return "score" if is_ranker(self.estimator) else "return"
        return "probability" if hasattr(self.estimator, "predict_proba") else "score"

    def forecast(self, panel: Panel, start: int) -> Floats:
        cells = panel.eligible.copy()
        cells[:start] = False
        return panel.map_rows(self._predict, panel.informed(cells))[start:]

    def importances(self) -> pd.Series:
        return importances(self.fitted_, self._prepared(self.sample_), self.names_)

    def explain(self) -> Any:
        return super().explain() or exhibits(self.fitted_, self.importances())

    def _predict(self, table: Floats) -> Any:
        table = self._prepared(table)
        if not self._classifies:
            return np.ravel(self.fitted_.predict(table))
        if hasattr(self.fitted_, "predict_proba"):
            return self.fitted_.predict_proba(table)[:, 1] - 0.5
        if hasattr(self.fitted_, "decision_function"):
            return self.fitted_.decision_function(table)
        return self.fitted_.predict(table) - 0.5


class EstimatorReducer(EstimatorAdapter):
    def reduce(self, panel: Panel) -> Panel:
        x = panel.map_rows(self._transform, panel.informed(panel.wanted))
        return panel.with_features(x, names_out(self.fitted_, self.names_))

    def _transform(self, table: Floats) -> Any:
        return dense(self.fitted_.transform(self._prepared(table)))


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
