"""The ways in which the audit alters a panel."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from plugfolio.arrays import carry_forward, sealed
from plugfolio.data.market import PRICES, Market
from plugfolio.features.panel import Panel

# Changes the future, and leaves the rows up to a cut alone.
Tamper = Callable[[Panel, int], Panel]
_Change = Callable[[NDArray[Any]], NDArray[Any]]

# After this many years, every date falls on the same weekday again.
_YEARS_OF_THE_CALENDAR = 28
_PER_SHARE = (*(f"raw_{price}" for price in PRICES), "vwap", "pre_close")
_SHARE_COUNTS = ("volume", "float_shares", "total_shares")


def truncated(panel: Panel, cut: int) -> Panel:
    return panel.cut(cut + 1)


def scrambled(panel: Panel, cut: int) -> Panel:
    """Other numbers after the cut, with the same bars missing."""
    rng = np.random.default_rng(cut)

    def scramble(later: NDArray[Any]) -> NDArray[Any]:
        is_number = later.dtype.kind == "f"
        return later * (0.5 + rng.random(later.shape, np.float32)) if is_number else later

    def scramble_features(later: NDArray[Any]) -> NDArray[Any]:
        # Scaling alone would keep every sign, and a sign is worth peeking at.
        return later * (4 * rng.random(later.shape, np.float32) - 2)

    market = _changed(panel.market, _after(cut, scramble))
    return replace(panel, market=market, x=_after(cut, scramble_features)(panel.x))


def blanked(panel: Panel, cut: int) -> Panel:
    """The same dates after the cut, with nothing on them."""
    blanks = {"f": np.nan, "i": -1}
    blank = _after(cut, lambda later: np.full_like(later, blanks.get(later.dtype.kind, 0)))
    market = _changed(panel.market, blank)
    return replace(panel, market=market, x=blank(panel.x), eligible=blank(panel.eligible))


def jittered(panel: Panel, size: float) -> Panel:
    """Every number changed by the tiny share `size`, all by one factor so that ties stay."""

    def jitter(array: NDArray[Any]) -> NDArray[Any]:
        return sealed(array * (1 + size)) if array.dtype.kind == "f" else array

    return replace(panel, market=_changed(panel.market, jitter), x=jitter(panel.x))


def redated(panel: Panel) -> Panel:
    """The same numbers on later dates, with the same weekdays, months and days of the month."""
    dates = panel.market.dates + pd.DateOffset(years=_YEARS_OF_THE_CALENDAR)
    return replace(panel, market=replace(panel.market, dates=dates))


def decoy(panel: Panel, seed: int, first: int = 0) -> Panel:
    """The same dates and symbols, with numbers that forecast neither real prices nor their own.

    Each symbol gets another's numbers from another time, and each bar rises or falls by lot.
    The features come from row `first` on, for a panel that has none before it.
    """

    def moved(array: NDArray[Any]) -> NDArray[Any]:
        array = np.roll(array, len(array) // 2, axis=0)
        return sealed(np.roll(array, 1, axis=1) if array.ndim > 1 else array)

    market = _flipped(replace(_changed(panel.market, moved), close_before=None), seed)

    def moved_from_first(array: NDArray[Any]) -> NDArray[Any]:
        return sealed(np.concatenate([array[:first], moved(array[first:])]))

    x, eligible, wanted = map(moved_from_first, (panel.x, panel.eligible, panel.wanted))
    eligible = sealed(eligible & market.traded)
    return replace(panel, market=market, x=x, eligible=eligible, wanted=wanted)


def rescaled(market: Market, factors: NDArray[Any]) -> Market:
    """As a vendor would restate it after later splits: each symbol's prices times its factor."""
    prices = {name: market.array(name) * factors for name in _PER_SHARE if market.has(name)}
    shares = {name: market.array(name) / factors for name in _SHARE_COUNTS if market.has(name)}
    before = None if market.close_before is None else market.close_before * factors
    return market.with_columns(prices | shares, close_before=before)


def _flipped(market: Market, seed: int) -> Market:
    """Half of the bars, at random, mirrored about the close before them."""
    kept = np.random.default_rng(seed).random(market.shape) < 0.5
    close = market.array("close")
    previous = np.vstack([close[:1] * np.nan, carry_forward(close)[:-1]])
    kept |= ~np.isfinite(close / previous)
    # What each bar's prices are multiplied by, to follow on from the mirrored bars before it.
    steps = np.where(kept, 0, 2 * np.log(previous / close))
    scale, factor = np.exp(steps.cumsum(axis=0) - steps), market.array("factor")
    mirrors = {"open": "open", "high": "low", "low": "high", "close": "close"}
    columns = {}
    for name, mirror in mirrors.items():
        if market.has(name):
            mirrored = previous**2 / market.array(mirror if market.has(mirror) else name) / factor
            columns[f"raw_{name}"] = scale * np.where(kept, market.array(f"raw_{name}"), mirrored)
    return market.with_columns(columns)


def _changed(market: Market, change: _Change) -> Market:
    columns = {name: change(market.array(name)) for name in market.stored}
    benchmark = None if market.benchmark is None else change(market.benchmark)
    return market.with_columns(columns, benchmark=benchmark)


def _after(cut: int, change: _Change) -> _Change:
    def change_later_rows(array: NDArray[Any]) -> NDArray[Any]:
        changed = array.copy(order="K")
        changed[cut + 1 :] = change(array[cut + 1 :])
        return sealed(changed)

    return change_later_rows
