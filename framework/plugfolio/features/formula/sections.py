"""Statistics across symbols, on (dates, symbols) arrays.

Only the eligible symbols enter a statistic. One that traded without being eligible is measured
against them, so that it has a history on the day that it joins. Sums run in the symbols' order,
so they are the same to the last bit with or without symbols that are blank.
"""

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.features.formula.kernels import FLAT, kernel


def levels(x: Floats) -> Ints:
    """Each value's position among its date's distinct values. A blank's is the count of symbols."""
    # numpy's fast sort takes no NaN.
    keys, out = np.fmin(x, np.inf, dtype=np.float64, order="C"), np.empty(x.shape, np.uint32)
    _levels(keys, keys.argsort(axis=1).view(np.uintp), out)
    return out


def places(eligible: Bools, x: Floats) -> Floats:
    """Each value's rank from 1 among its date's eligible ones, with ties averaged.

    A symbol that is not eligible gets the rank that it would have if it alone joined them.
    """
    out = np.empty(x.shape)
    _places(levels(x), np.array(eligible, order="C"), out)
    return out


def rank(eligible: Bools, x: Floats, group: Floats | None = None) -> Floats:
    counted = eligible & np.isfinite(x)
    sizes = np.count_nonzero(counted, axis=1, keepdims=True)
    if group is None:
        return places(counted, x) / (sizes + ~counted)
    cells = _cells(x, group)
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
def _levels(keys: Floats, orders: Ints, out: Ints) -> None:
    dates, symbols = keys.shape
    for date in range(dates):
        key, order, into = keys[date], orders[date], out[date]
        level, last = -1, -np.inf
        for i in range(symbols):
            value = key[order[i]]
            level += value > last
            into[order[i]] = level if abs(value) < np.inf else symbols
            last = value


@kernel
def _places(levels: Ints, eligible: Bools, out: Floats) -> None:
    dates, symbols = levels.shape
    below = np.empty(symbols + 2, np.int32)
    up_to = below[1:]
    for date in range(dates):
        level, counted, into = levels[date], eligible[date], out[date]
        count_below(level, counted, below)
        for i in range(symbols):
            place = (below[level[i]] + up_to[level[i]] + 2 - counted[i]) / 2
            into[i] = place if level[i] < symbols else np.nan
