"""Checks a factor's or a split's steps against the other columns of the file.

A reading is the power to which the steps are raised before they are applied to the prices.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.data.listings import CENT, Listings

RAW, HELD, UPSIDE_DOWN = 1, 0, -1
_DAYS_MOVE = 0.15
# Five standard errors, squared.
_TELLING = 25
# Of the log of a day's mean price over its close. Amounts that stray further are something else.
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-5, 1e-3


def settled(
    judge: Callable[[Listings, Floats], int | None], bars: Listings, steps: Floats
) -> int | None:
    """The reading that `judge` gives, or None if the user must be asked.

    It must be the one that the file had when it ended with its first step. So later rows can
    settle a doubt or raise one, but cannot change a return.
    """
    early = bars.rows <= bars.rows[steps != 1].min(initial=len(bars.dates))
    reading = judge(bars, steps)
    return reading if judge(bars.only(early), steps[early]) in (reading, None) else None


def readings_shown(bars: Listings, steps: Floats, large: float) -> Floats:
    """Oldest first, the reading at each step that shows one, by the first check that can tell."""
    at = np.flatnonzero(steps != 1)
    at = at[bars.rows[at].argsort(kind="stable")]
    size, close = np.log(steps[at]), bars["close"]
    checks = []
    if "pre_close" in bars.values:
        checks.append(_echoed(size, close[at - 1], bars["pre_close"][at], close[at]))
    if "adj_close" in bars.values:
        before, after = (bars["adj_close"][row] / close[row] for row in (at - 1, at))
        checks.append(_echoed(size, after, before, np.fmin(close[at], bars["adj_close"][at])))
    checks += [_by_ticks(bars, at), _by_close(bars, at, size, large)]
    shown = checks[0]
    for later in checks[1:]:
        shown = np.where(np.isnan(shown), later, shown)
    return shown[~np.isnan(shown)]


def by_amounts(bars: Listings, factor: str) -> int | None:
    """Prices that hold a factor part from amount over volume by just that factor, in any unit."""
    if not bars.values.keys() >= {"amount", "volume"}:
        return None
    traded = bars.only((bars["amount"] > 0) & (bars["volume"] > 0) & (bars[factor] > 0))
    paid = traded["amount"] / traded["volume"] / traded["close"]
    logs = pd.DataFrame({RAW: np.log(paid), HELD: np.log(paid * traded[factor])})
    spread = ((logs - logs.groupby(traded.columns).transform("mean")) ** 2).sum()
    noise = max(spread.min() / max(len(logs), 1), _LEAST_VARIANCE)
    telling = noise < _MOST_VARIANCE and spread.max() - spread.min() > _TELLING * noise
    return int(spread.idxmin()) if telling else None


def _echoed(size: Floats, above: Floats, below: Floats, price: Floats) -> Floats:
    """Where a ratio of other columns repeats the step, or its inverse, by more than rounding."""
    with np.errstate(divide="ignore", invalid="ignore"):
        echo = np.log(above / below) / size
    fits = (np.abs(np.abs(echo) - 1) < 0.25) & (np.abs(size) * price > 2 * CENT)
    return np.where(fits, np.sign(echo), np.nan)


def _by_ticks(bars: Listings, at: Ints) -> Floats:
    """Closes that are whole cents only once the factor is taken out of them hold it."""
    level = bars.values.get("adj_factor", bars.values.get("file_factor"))
    if level is None:
        return np.full(len(at), np.nan)
    pair, last = np.array([at - 1, at]), bars.columns.searchsorted(bars.columns[at], "right") - 1
    with np.errstate(divide="ignore", invalid="ignore"):
        # Prices are multiplied by the factor itself, or by the factor over its last value.
        undone = [_in_cents(bars["close"][pair] / level[pair] * to) for to in (1, level[last])]
    return np.where((undone[0] | undone[1]) & ~_in_cents(bars["close"][pair]), HELD, np.nan)


def _in_cents(pairs: Floats) -> Bools:
    return np.logical_and(*np.isclose(pairs, pairs.round(2), 3e-7, 0))


def _by_close(bars: Listings, at: Ints, size: Floats, large: float) -> Floats:
    """The last resort, for a step so large that no day's trading imitates or hides it."""
    move = np.log(bars["close"][at] / bars["close"][at - 1])
    powers = np.clip((-move / size).round(), -1, 1)
    fits = np.abs(move + powers * size) < np.minimum(_DAYS_MOVE, np.abs(size) * 0.45)
    # A halted day only repeats the last close.
    if "volume" in bars.values:
        fits &= (move != 0) | (bars["volume"][at] != 0)
    return np.where(fits & (np.abs(size) >= np.log(large)), powers, np.nan)
