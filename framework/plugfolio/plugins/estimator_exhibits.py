"""What a fitted estimator has to show: the features that it relies on, and what it chose."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

_SHOWN = 20


def importances(estimator: Any, sample: Any, names: list[str]) -> pd.Series:
    """Shares of a tree model's gain, or a linear one's effect of one standard deviation.

    `sample` holds some of the training rows. Empty if the estimator reports neither.
    """
    if hasattr(estimator, "best_estimator_"):
        return importances(estimator.best_estimator_, sample, names)
    if hasattr(estimator, "steps"):
        for _, step in estimator.steps[:-1]:
            if hasattr(step, "transform"):
                sample = step.transform(sample)
                names = names_out(step, names) or [f"x{i}" for i in range(sample.shape[1])]
        return importances(estimator.steps[-1][1], sample, names)
    if (gains := _gains(estimator)) is not None and len(gains) == len(names):
        return pd.Series(gains / (gains.sum() or 1), names, name="share of gain")
    if np.size(slopes := getattr(estimator, "coef_", ())) == len(names):
        spreads = np.std(dense(sample), axis=0)
        return pd.Series(np.ravel(slopes) * spreads, names, name="effect of one deviation")
    return pd.Series(dtype=float)


def exhibits(estimator: Any, used: pd.Series) -> dict[str, Any]:
    """Tables of the largest importances in `used`, and of what was chosen on held-out rows."""
    shown = {}
    if len(used):
        largest = used.sort_values(key=abs, ascending=False, kind="stable").head(_SHOWN)
        shown["Most used features"] = largest.rename_axis("feature").reset_index()
    if chosen := _chosen(estimator):
        values = pd.Series({name: str(value) for name, value in chosen.items()}, name="value")
        shown["Chosen in the last fit"] = values.rename_axis("setting").reset_index()
    return shown


def names_out(transformer: Any, names: list[str]) -> list[str] | None:
    """The names of a transformer's output, if it gives them."""
    try:
        return list(transformer.get_feature_names_out(names))
    except (AttributeError, ValueError):
        return None


def dense(table: Any) -> Any:
    return table.toarray() if hasattr(table, "toarray") else np.asarray(table)


def _gains(estimator: Any) -> Any:
    # By default LightGBM counts splits, which favours features with many values.
    if hasattr(getattr(estimator, "booster_", None), "feature_importance"):
        return estimator.booster_.feature_importance("gain")
    gains = getattr(estimator, "feature_importances_", None)
    return None if gains is None else np.asarray(gains, float)


def _chosen(estimator: Any) -> dict[str, Any]:
    if hasattr(estimator, "steps"):
        return _chosen(estimator.steps[-1][1])
    if hasattr(estimator, "best_estimator_"):
        return {**estimator.best_params_, **_chosen(estimator.best_estimator_)}
    rounds = getattr(estimator, "best_iteration_", None)
    if isinstance(from_zero := getattr(estimator, "best_iteration", None), int):
        rounds = from_zero + 1  # XGBoost's name and count.
    return {"boosting rounds": rounds} if rounds else {}
