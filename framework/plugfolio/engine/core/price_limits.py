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
# A price that lies exactly between two ticks may come out this many ticks below.
_HALF_ERROR = 1e-7
_ROWS_AT_ONCE = 128


def rows_from(dates: pd.DatetimeIndex, since: object) -> slice:
    """The rows on or after a date."""
    days = dates.to_numpy().astype("datetime64[D]")
    return slice(int(days.searchsorted(np.datetime64(str(since)))), None)


def price_limits(
    market: Market, close: Floats, factor: Floats, boards: list[Rules], board: Ints
) -> tuple[Floats, Floats]:
    """The highest and lowest raw price allowed on each bar; NaN for no limit.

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

    # Adjusted prices that were rounded again look raw. Raw ones never close above their limit.
    restated = not market.true_levels
    doubted = not (restated or market.has("pre_close"))

    for first in range(int((yesterday < 0).sum()), len(market), _ROWS_AT_ONCE):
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
        rounded = [_rounded(reference, side * band, tick) for side in (1, -1)]
        on_grid = _on_grid(last, tick) & _on_grid(opening[rows], tick)
        margin = _UNROUNDED_MARGIN + np.where(on_grid, tick / reference, 0)
        suspect = np.full((len(last), 1), restated)
        if doubted:
            beyond = on_grid & (close[rows] > rounded[0] + tick / 2) & (factor[rows] == 1)
            beyond &= close[rows] < reference * (1 + band + margin)
            suspect[1:, 0] |= np.logical_or.accumulate(beyond.any(axis=1))[:-1]
            restated |= bool(beyond.any())
        for limit, side, exact in ((upper, 1, rounded[0]), (lower, -1, rounded[1])):
            near = reference * (1 + side * np.maximum(band - margin, band / 2))
            limit[rows] = np.where(on_grid & ~suspect, exact, near)

    for limit, name in ((upper, "limit_up"), (lower, "limit_down")):
        if market.has(name):
            np.copyto(limit, market.array(name), where=market.array(name) > 0)
    return upper, lower


def _rounded(reference: Floats, move: Floats, tick: Floats) -> Floats:
    """The exchange's own limit: half up, to the tick."""
    return np.floor(np.round(reference / tick) * (1 + move) + 0.5 + _HALF_ERROR) * tick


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
