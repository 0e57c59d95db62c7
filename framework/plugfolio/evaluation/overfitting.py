"""What choosing the best of many variants is worth."""

from itertools import combinations

import numpy as np

from plugfolio.arrays import Floats
from plugfolio.evaluation.metrics import FLAT

_SPLITS_AT_A_TIME = 256


def overfitting_probability(excess: Floats, blocks: int = 16) -> float:
    """How often the best variant on half of the history is no better than the median on the rest.

    `excess` holds excess returns of shape (bars, variants). This is the combinatorially symmetric
    cross-validation of Bailey, Borwein, Lopez de Prado and Zhu, by Sharpe ratio, over every choice
    of half of `blocks` consecutive blocks. NaN without two bars a block and variants that differ.
    """
    bars, variants = excess.shape
    if bars < 2 * blocks or (excess == excess[:, :1]).all():
        return np.nan
    cut = excess[bars % blocks :].reshape(blocks, -1, variants)
    means, squares = cut.mean(axis=1), (cut**2).mean(axis=1)
    # The halves without the last block. The other halves are what these leave out.
    halves = np.array(list(combinations(range(blocks - 1), blocks // 2)))
    weights = np.zeros((len(halves), blocks))
    np.put_along_axis(weights, halves, 2 / blocks, axis=1)

    overfitted = 0
    for first in range(0, len(weights), _SPLITS_AT_A_TIME):
        half = weights[first : first + _SPLITS_AT_A_TIME]
        one, other = (sharpe_from(w @ means, w @ squares) for w in (half, 2 / blocks - half))
        overfitted += _count_overfitted(one, other) + _count_overfitted(other, one)
    return float(overfitted / (2 * len(weights)))


def _count_overfitted(inside: Floats, outside: Floats) -> int:
    """Of Sharpe ratios of shape (splits, variants)."""
    winners = np.take_along_axis(outside, inside.argmax(axis=1, keepdims=True), axis=1)
    return ((outside < winners).sum(axis=1) <= (outside > winners).sum(axis=1)).sum()


def sharpe_from(mean: Floats, mean_square: Floats) -> Floats:
    """A Sharpe ratio a bar, for ranking. A variant that sat in cash scores 0."""
    variance = mean_square - mean**2
    return np.where(variance > FLAT * mean_square, mean, 0) / np.sqrt(np.maximum(variance, FLAT**2))
