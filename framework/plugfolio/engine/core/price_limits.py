"""Daily price limits, from what is known before each open."""

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.data.market import Market
from plugfolio.engine.core.accounting import PRICE_ERROR
from plugfolio.engine.core.rules import Rules

# Prices that were adjusted before they reached us have lost the exchange's rounding. A move
# this close to the band counts as locked: it is half a cent on a stock priced under 2.
_UNROUNDED_MARGIN = 0.003
_ROWS_AT_ONCE = 128


def rows_from(dates: pd.DatetimeIndex, since: object) -> slice:
    """The rows on or after a date."""
    days = dates.to_numpy().astype("datetime64[D]")
    return slice(int(days.searchsorted(np.datetime64(str(since)))), None)


def price_limits(
    market: Market, close: Floats, factor: Floats, boards: list[Rules], board: Ints, start: int
) -> tuple[Floats, Floats]:
    """The highest and lowest raw price allowed on each bar after `start`; NaN for no limit.

    `close` and `factor` are carried through halts. Limits that the data gives win.
    """
    upper, lower = np.full(market.shape, np.nan), np.full(market.shape, np.nan)
    bands = np.stack([_bands(market.dates, rules) for rules in boards], axis=2)
    tick = np.array([rules.tick for rules in boards])[board]
    days = market.dates.normalize()
    yesterday = days.searchsorted(days) - 1
    day_number = days.factorize()[0]
    # A symbol that is there on the first day was listed at some unknown time before.
    first_day = day_number[market.traded.argmax(axis=0)]
    listed = np.where(first_day > 0, first_day, -np.inf)
    opening = market.array("raw_open" if market.has("open") else "raw_close")

    for first in range(max(start + 1, int((yesterday < 0).sum())), len(market), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        last = close[yesterday[rows]]
        reference = last * factor[yesterday[rows]] / factor[rows]
        if market.has("pre_close") and days.is_unique:
            given = market.array("pre_close")[rows]
            # On a first bar it is the issue price, which the band does not apply to.
            reference = np.where((given > 0) & (last > 0), given, reference)
        ordinary, special, free_days = bands[:, rows][:, :, board]
        band = np.where(_special_treatment(market, rows), special, ordinary)
        band[day_number[rows, None] - listed < free_days] = np.nan
        exact = _on_grid(last, tick) & _on_grid(opening[rows], tick)
        for limit, side in ((upper, 1), (lower, -1)):
            rounded = np.floor(np.round(reference / tick) * (1 + side * band) + 0.5 + 1e-7) * tick
            limit[rows] = np.where(
                exact, rounded, reference * (1 + side * (band - _UNROUNDED_MARGIN))
            )

    for limit, name in ((upper, "limit_up"), (lower, "limit_down")):
        if market.has(name):
            np.copyto(limit, market.array(name), where=market.array(name) > 0)
    return upper, lower


def _bands(dates: pd.DatetimeIndex, rules: Rules) -> Floats:
    """For each date: the band, the band under special treatment, and a listing's free days."""
    bands = np.full((3, len(dates)), np.nan)
    for limit in sorted(rules.limits, key=lambda limit: limit.since):
        values = [[limit.band], [limit.st_band or limit.band], [limit.free_days]]
        bands[:, rows_from(dates, limit.since)] = values
    return bands


def _special_treatment(market: Market, rows: slice) -> Bools | np.bool_:
    if market.has("is_st"):
        return market.array("is_st")[rows] > 0
    if "name" in market.labels:
        marked = ["ST" in name[:4] and not name.isascii() for name in market.labels["name"]]
        return np.array([*marked, False])[market.array("name")[rows]]
    return np.False_


def _on_grid(prices: Floats, tick: Floats) -> Bools:
    ticks = prices / tick
    return ~(np.abs(ticks - np.round(ticks)) > PRICE_ERROR * ticks)
