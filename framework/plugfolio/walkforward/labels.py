"""Makes a fold's `Target` from the model's training settings."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats, sealed
from plugfolio.data.market import Market
from plugfolio.errors import Abstain
from plugfolio.features.panel import Target
from plugfolio.walkforward.model import Model
from plugfolio.walkforward.training import RELATIVE_LABELS


def make_target(model: Model, history: Market, mask: Bools) -> Target:
    """The labels of the cells in `mask` that are known at the last bar of `history`."""
    training = model.training
    start = training.first_row(len(history))
    # A formula's span is its own: what is purged must follow it, and not the model's horizon.
    horizon = max(1, model.label_lookahead - 1)
    if formula := model.label_formula:
        first = formula.first_row(history, start)
        labels = formula(history.window(first, len(history)))[start - first :]
        values = np.full(history.shape, np.nan)
        np.copyto(values[start:], labels, where=mask[start:] & np.isfinite(labels))
    else:
        values = Target.of(history, horizon, start, mask, model.fill).values
    if training.label in RELATIVE_LABELS:
        values = np.vstack([values[:start], _relative(values[start:], training.label)])
    fill = model.fill if history.has(model.fill) else "close"
    return Target(sealed(values), horizon, start, training.validation, training.half_life, fill)


def thinned(target: Target, seed: int) -> Target:
    """For a learner that takes no weights: each label is kept with its weight as its chance."""
    if target.half_life is None or not (known := target.known).any():
        return target
    weights = target.weights[known]
    values = target.values.copy()
    kept = np.random.default_rng(seed).random(len(weights)) < weights
    values[known] = np.where(kept, values[known], np.nan)
    return replace(target, values=sealed(values), half_life=None)


def _relative(returns: Floats, label: str) -> Floats:
    """Each return less its date's mean, or its rank within its date, between -0.5 and 0.5."""
    table = pd.DataFrame(returns)
    counts = table.count(axis=1)
    if counts.max() == 1:
        raise Abstain(f'label = "{label}" compares symbols, and only one had a label')
    if label == "excess":
        return np.asarray(table.sub(table.mean(axis=1), axis=0))
    return np.asarray((table.rank(axis=1) - 0.5).div(counts, axis=0) - 0.5)
