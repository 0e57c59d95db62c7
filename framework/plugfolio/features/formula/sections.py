"""Statistics across symbols, on (dates, symbols) arrays.

Only the eligible symbols enter a statistic. One that traded without being eligible is measured
against them, so that it has a history on the day that it joins. Sums run in the symbols' order,
so they are the same to the last bit with or without symbols that are blank.
"""

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.features.formula.kernels import FLAT, kernel

_LARGEST = np.finfo(float).max
# Putting near ties in order may take this many moves for each cell. Past that, a sort is faster.
_MOST_MOVES = 8


def levels(x: Floats) -> Ints:
    """Each value's position among its date's distinct values. A blank's is the count of symbols."""
    x, keys, out = np.ascontiguousarray(x, float), np.empty(x.shape), np.empty(x.shape, np.uint32)
    # Sorting values is three times as fast as `argsort`, so each takes its column along in its
    # last bits. Values that differ only in those bits are put in order afterwards.
    mask = np.uint64(2 ** x.shape[1].bit_length() - 1)
    np.fmax(np.fmin(x, _LARGEST, out=keys), -_LARGEST, out=keys)
    columns = keys.view(np.uint64)
    columns &= ~mask
    columns |= np.arange(x.shape[1], dtype=np.uint64)
    keys.sort(axis=1)
    columns &= mask
    if not _levels(x, columns, out):
        _levels(x, x.argsort(axis=1).view(np.uint64), out)
    return out


def places(eligible: Bools, x: Floats, as_share: bool = False) -> Floats:
    """Each value's rank from 1 among its date's eligible ones, with ties averaged.

    A symbol that is not eligible gets the rank that it would have if it alone joined them.
    `as_share` divides by the count.
    """
    out = np.empty(x.shape)
    _places(levels(x), np.array(eligible, order="C"), as_share, out)
    return out


def rank(eligible: Bools, x: Floats, group: Floats | None = None) -> Floats:
    if group is None:
        return places(eligible, x, as_share=True)
    counted, cells = eligible & np.isfinite(x), _cells(x, group)
    sizes = np.count_nonzero(counted, axis=1, keepdims=True)
    members = np.bincount(cells.ravel(), counted.ravel())
    # With each date in order of group and then of value, a group's places follow those before it.
    keys = cells * x.shape[1] + levels(x) + x * 0
    before = (members.cumsum() - members)[cells] - (sizes.cumsum(axis=0) - sizes)
    return (places(counted, keys) - before) / (members[cells] + ~counted)


def mean(eligible: Bools, x: Floats, group: Floats | None = None) -> Floats:
    return _mean(eligible, x, _cells(x, group))


def demean(eligible: Bools, x: Floats, group: Floats | None = None) -> Floats:
    return _centred(eligible, x, _cells(x, group))


def deviation(eligible: Bools, x: Floats, group: Floats | None = None) -> Floats:
    cells = _cells(x, group)
    return np.sqrt(_mean(eligible, _centred(eligible, x, cells) ** 2, cells, lost=1))


def z_score(eligible: Bools, x: Floats, group: Floats | None = None) -> Floats:
    deviations = deviation(eligible, x, group)
    return demean(eligible, x, group) / np.where(deviations > 0, deviations, np.nan)


def scale(eligible: Bools, x: Floats, gross: float = 1) -> Floats:
    sizes = np.where(eligible, np.fmax(np.abs(x), 0), 0).cumsum(axis=1)[:, -1:]
    return x * gross / np.where(sizes > 0, sizes, np.nan)


def residual(eligible: Bools, y: Floats, x: Floats) -> Floats:
    """What is left of `y` by the date's regression on `x`."""
    paired, cells = eligible & np.isfinite(x + y), _cells(x, None)
    x, y = _centred(paired, x, cells), _centred(paired, y, cells)
    variance = _mean(paired, x * x, cells)
    return y - x * np.where(variance > 0, _mean(paired, x * y, cells) / variance, 0)


def _cells(x: Floats, group: Floats | None) -> Ints:
    """A number for each date and group, rising with the date. Blanks form a group."""
    dates = np.broadcast_to(np.arange(len(x))[:, None], x.shape)
    if group is None:
        return dates
    codes = pd.factorize(group.ravel(), use_na_sentinel=False)[0].reshape(x.shape)
    cells = dates * (codes.max() + 1) + codes
    # Groups that change from date to date would leave most numbers unused.
    return cells if cells.max() < x.size else pd.factorize(cells.ravel())[0].reshape(x.shape)


def _mean(eligible: Bools, x: Floats, cells: Ints, lost: int = 0) -> Floats:
    """The sum over each cell's group, divided by the count less `lost`."""
    counted = eligible & np.isfinite(x)
    sums = np.bincount(cells.ravel(), np.where(counted, x, 0).ravel())
    counts = np.bincount(cells.ravel(), counted.ravel()) - lost
    return (sums / np.where(counts > 0, counts, np.nan))[cells]


def _centred(eligible: Bools, x: Floats, cells: Ints) -> Floats:
    means = _mean(eligible, x, cells)
    centred = x - means
    centred[np.abs(centred) <= FLAT * np.abs(means)] = 0
    return centred


@kernel
def count_below(level: Ints, counted: Bools, below: Ints) -> None:
    """Set `below[k]`, for k up to the count of symbols, to how many counted levels are under k."""
    for k in range(len(below)):
        below[k] = 0
    for i in range(len(level)):
        below[level[i]] += counted[i]
    total = 0
    for k in range(len(below)):
        below[k], total = total, total + below[k]


@kernel
def _levels(xs: Floats, orders: Ints, out: Ints) -> bool:
    """Number the values, given an order that is nearly right. False if it is too far off."""
    dates, symbols = xs.shape
    ordered, moves = np.empty(symbols), _MOST_MOVES * dates * symbols
    for date in range(dates):
        x, order, into, known = xs[date], orders[date], out[date], 0
        for i in range(symbols):
            column = order[i]
            value, into[column] = x[column], symbols
            if not abs(value) < np.inf:
                continue
            at, known = known, known + 1
            while at and value < ordered[at - 1]:
                ordered[at], order[at] = ordered[at - 1], order[at - 1]
                at, moves = at - 1, moves - 1
            ordered[at], order[at] = value, column
        if moves < 0:
            return False
        level, last = -1, -np.inf
        for i in range(known):
            level += ordered[i] > last
            into[order[i]], last = level, ordered[i]
    return True


@kernel
def _places(levels: Ints, eligible: Bools, as_share: bool, out: Floats) -> None:
    dates, symbols = levels.shape
    below = np.empty(symbols + 2, np.int32)
    up_to = below[1:]
    for date in range(dates):
        level, counted, into = levels[date], eligible[date], out[date]
        count_below(level, counted, below)
        for i in range(symbols):
            into[i] = (below[level[i]] + up_to[level[i]] + 2 - counted[i]) / 2
        count = below[symbols] + 1.0
        for i in range(symbols):
            place = into[i] / (count - counted[i]) if as_share else into[i]
            into[i] = place if level[i] < symbols else np.nan
