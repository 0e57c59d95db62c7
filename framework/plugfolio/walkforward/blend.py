"""Combines the scores of several models, or of one model at several horizons."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.walkforward.signals import Signals

# With fewer scores than this on a day, a score's rank among them says too little.
_FEWEST_TO_RANK = 10


def blend(parts: Sequence[tuple[Signals, float]]) -> Signals:
    """The weighted mean of the parts' scores, each first put on a common scale.

    Row t uses the parts' rows up to t. A part that abstains on a symbol counts as neutral there,
    and the blend abstains only where all do. Its horizon is the shortest of the parts'.
    """
    total = np.zeros(parts[0][0].scores.shape)
    scored, eligible = np.zeros(total.shape, bool), np.zeros(total.shape, bool)
    for signals, weight in parts:
        if weight:
            known = np.isfinite(signals.scores)
            days = known.any(axis=1)
            total[days] += weight * _standardised(signals.scores[days])
            scored |= known
            eligible |= signals.eligible
    total /= sum(abs(weight) for _, weight in parts)
    total[~scored] = np.nan
    horizon = min(signals.horizon for signals, _ in parts)
    return replace(parts[0][0], scores=total, eligible=eligible, unit="score", horizon=horizon)


def _standardised(scores: Floats) -> Floats:
    """Scores of about unit size, with their order and signs kept and no gaps."""
    counts = np.isfinite(scores).sum(axis=1, keepdims=True)
    size = np.sqrt(np.nansum(scores**2, axis=1).cumsum() / counts.cumsum())[:, None]
    standard = np.nan_to_num(scores / np.where(size > 0, size, 1))
    many = counts[:, 0] >= _FEWEST_TO_RANK
    standard[many] = _normal_scores(scores[many], counts[many])
    return standard


def _normal_scores(scores: Floats, counts: Floats) -> Floats:
    """Each day's ranks as standard normal quantiles, measured from where a zero would rank."""
    from scipy.special import ndtri  # A tenth of a second, which few studies need to spend.

    ranks = pd.DataFrame(scores).rank(axis=1).to_numpy()
    rank_of_zero = 0.5 + (scores < 0).sum(axis=1) + (scores == 0).sum(axis=1) / 2
    centre = ndtri(rank_of_zero[:, None] / (counts + 1))
    return np.nan_to_num(ndtri(ranks / (counts + 1))) - centre
