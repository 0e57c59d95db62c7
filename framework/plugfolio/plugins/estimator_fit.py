"""Hands an estimator what its `fit` takes beyond X and y: weights, groups and held-out rows."""

from __future__ import annotations

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats, Ints
from plugfolio.errors import Abstain, InputError
from plugfolio.features.panel import Target

# What LightGBM and XGBoost call the setting that turns early stopping on.
_EARLY_STOPPING = (
    "early_stopping_rounds",
    "early_stopping_round",
    "early_stopping",
    "n_iter_no_change",
    "callbacks",
)
# Held out for an estimator that cannot be fitted without, if the study sets no `validation`.
_USUAL_VALIDATION = 0.2
_GRADES = 5


@dataclass(frozen=True, eq=False)
class Examples:
    """An estimator's training rows, in order of date."""

    x: Any
    y: Any
    dates: Ints
    weights: Floats | None

    def __getitem__(self, part: slice) -> Examples:
        weights = None if self.weights is None else self.weights[part]
        return Examples(self.x[part], self.y[part], self.dates[part], weights)


def nested(estimator: Any) -> list[Any]:
    """The estimator, then what it wraps: a pipeline's last step or a search's estimator."""
    if hasattr(estimator, "steps"):
        return [estimator, *nested(estimator.steps[-1][1])]
    if _is_search(estimator) and hasattr(estimator, "refit") and hasattr(estimator, "estimator"):
        return [estimator, *nested(estimator.estimator)]
    return [estimator]


def takes(estimator: Any, argument: str) -> bool:
    """Whether the innermost estimator's `fit`, or one that it hands on to, has this argument."""
    for base in type(nested(estimator)[-1]).__mro__:
        if "fit" in vars(base):
            parameters = inspect.signature(base.fit).parameters  # type: ignore[attr-defined]
            if argument in parameters:
                return True
            if not any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
                break
    return False


def is_ranker(estimator: Any) -> bool:
    return takes(estimator, "group")


def grades(labels: Floats, dates: Ints) -> Ints:
    """Each label's fifth among those of its date, from 0 to 4: what a ranker learns from."""
    by_date = pd.Series(labels).groupby(dates)
    counts = by_date.transform("size")
    if counts.max() < 2:
        raise InputError(
            "a ranker orders the symbols of each date, so it needs several. "
            "Drop `per_symbol`, or use a regressor."
        )
    return np.asarray((by_date.rank() - 0.5) / counts * _GRADES, int)


def fit_estimator(estimator: Any, examples: Examples, target: Target) -> None:
    """Fit in place. Early stopping and searches are judged on the window's last dates."""
    held = None
    if share := _share_to_stop_on(nested(estimator)[-1], target.validation):
        examples, held = (examples[part] for part in _split(target, examples.dates, share))
    _fit(estimator, examples, held, target)


def _fit(estimator: Any, examples: Examples, held: Examples | None, target: Target) -> None:
    steps = [step for _, step in getattr(estimator, "steps", [])]
    for search in filter(_is_search, [estimator, *steps]):
        rows = np.arange(len(examples.dates))
        if target.validation:
            search.cv = [tuple(rows[part] for part in _split(target, examples.dates))]
        elif "Group" in type(search.cv).__name__:
            search.cv = list(search.cv.split(rows, examples.y, examples.dates))
    if held and steps:
        # A pipeline would hand its last step the held-out rows untransformed.
        if len(steps) > 1:
            head = estimator[:-1]
            examples = replace(examples, x=head.fit_transform(examples.x, examples.y))
            held = replace(held, x=head.transform(held.x))
            estimator.steps[:-1] = head.steps
        return _fit(steps[-1], examples, held, target)
    *wrappers, learner = nested(estimator)
    prefix = "".join(f"{w.steps[-1][0]}__" for w in wrappers if hasattr(w, "steps"))
    if held and prefix:
        raise InputError(
            "a search over a pipeline cannot stop early. Make the search the pipeline's last step."
        )
    if is_ranker(learner) and any(map(_is_search, wrappers)):
        raise InputError("a search cannot score a ranker. Try its settings in a [sweep].")
    arguments = _training_arguments(learner, examples)
    if held:
        arguments |= _held_out_arguments(learner, held)
    estimator.fit(examples.x, examples.y, **{prefix + k: v for k, v in arguments.items()})
    return None


def _is_search(estimator: Any) -> bool:
    # A stacking estimator has `cv` too, but needs splits that cover every row.
    named = any(base.__name__.endswith("CV") for base in type(estimator).__mro__)
    return named and hasattr(estimator, "cv")


def _split(target: Target, dates: Ints, share: float | None = None) -> tuple[slice, slice]:
    if (parts := target.split(dates, share)) is None:
        raise Abstain("the training window is too short to hold any dates out")
    return parts


def _share_to_stop_on(learner: Any, validation: float) -> float:
    settings = learner.get_params() if hasattr(learner, "get_params") else {}
    if takes(learner, "X_val"):
        return validation if settings.get("early_stopping") else 0
    if not (takes(learner, "eval_set") or takes(learner, "eval_X")):
        return 0
    if any(settings.get(name) for name in _EARLY_STOPPING):
        return validation or _USUAL_VALIDATION
    # Without early stopping these two would only lose the latest rows.
    return 0 if type(learner).__module__.startswith(("lightgbm.", "xgboost.")) else validation


def _training_arguments(learner: Any, examples: Examples) -> dict[str, Any]:
    arguments = {}
    if examples.weights is not None and takes(learner, "sample_weight"):
        arguments["sample_weight"] = examples.weights / examples.weights.mean()
    if is_ranker(learner):
        _, firsts, arguments["group"] = np.unique(
            examples.dates, return_index=True, return_counts=True
        )
        if "sample_weight" in arguments and takes(learner, "qid"):
            # XGBoost weighs groups, where LightGBM weighs rows.
            arguments["sample_weight"] = arguments["sample_weight"][firsts]
    return arguments


def _held_out_arguments(learner: Any, held: Examples) -> dict[str, Any]:
    if takes(learner, "X_val"):
        return {"X_val": held.x, "y_val": held.y}
    arguments: dict[str, Any] = {"eval_set": [(held.x, held.y)]}
    if "eval_X" in inspect.signature(learner.fit).parameters:  # LightGBM, from 4.7.
        arguments = {"eval_X": held.x, "eval_y": held.y}
    if is_ranker(learner):
        arguments["eval_group"] = [np.unique(held.dates, return_counts=True)[1]]
    if takes(learner, "verbose"):
        arguments["verbose"] = False
    return arguments
