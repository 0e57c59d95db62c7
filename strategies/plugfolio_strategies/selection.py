"""Picks and weights symbols, for many days at once. Tables have shape (days, symbols)."""

from typing import Annotated

import numpy as np
from pydantic import Field

import plugfolio

Count = Annotated[int, Field(gt=0, le=1_000_000)]
_MOST_BY_DEFAULT = 50


def slots_for(k: int | None, eligible: plugfolio.Ints) -> plugfolio.Ints:
    """`k` on each day, or by default a fifth of the day's eligible symbols, from 1 to 50."""
    return np.clip(eligible // 5, 1, _MOST_BY_DEFAULT) if k is None else np.full_like(eligible, k)


def best(scores: plugfolio.Floats, counts: plugfolio.Ints) -> plugfolio.Bools:
    """True for each day's `counts` highest scores, never a NaN. Ties go to the earlier symbol."""
    days, symbols = scores.shape
    ranked = np.negative(scores)
    ranked.sort(axis=1)
    cutoff = -ranked[np.arange(days), np.clip(counts, 1, symbols) - 1]
    cutoff[np.isnan(cutoff)] = -np.inf
    chosen = scores >= cutoff[:, None]
    surplus = np.count_nonzero(chosen, axis=1) - counts
    if (crowded := np.flatnonzero(surplus > 0)).size:
        tied = scores[crowded] == cutoff[crowded, None]
        from_the_end = tied[:, ::-1].cumsum(axis=1)[:, ::-1]
        chosen[crowded] &= ~(tied & (from_the_end <= surplus[crowded, None]))
    return chosen


def equally(chosen: plugfolio.Bools) -> plugfolio.Floats:
    """Equal weights that sum to 1 on each day that has any choice."""
    return chosen * (1 / np.maximum(np.count_nonzero(chosen, axis=1), 1))[:, None]
