"""Lays an index on a market's calendar, each close from when it was known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from plugfolio.arrays import sealed
from plugfolio.data.calendar import is_intraday, last_days
from plugfolio.data.market import Market
from plugfolio.data.zones import on_clock_of
from plugfolio.errors import InputError, listed

# Enough for a monthly series; a benchmark that has stopped must not pass for a flat one.
_LONGEST_CARRY = pd.Timedelta(days=35)


def with_benchmark(market: Market, index: Market, name: str) -> Market:
    if len(index.symbols) > 1:
        raise InputError(f"{name} has {listed(index.symbols)}. A benchmark must be one series.")
    factor = index.array("factor")[:, 0]
    # An index's volume is often zero for want of data, so every close counts.
    closes = pd.Series(index.array("raw_close")[:, 0] * factor, _known_at(index, market)).dropna()
    closes = closes[~closes.index.duplicated(keep="last")]
    benchmark = closes.reindex(market.dates, method="ffill", tolerance=_LONGEST_CARRY).to_numpy()
    adjusted = bool((factor != 1).any())
    return replace(market, benchmark=sealed(benchmark), benchmark_has_dividends=adjusted)


def _known_at(index: Market, market: Market) -> pd.DatetimeIndex:
    """The earliest time on the market's calendar at which each of the index's closes is known."""
    dates = index.dates
    if not is_intraday(dates):
        # Bars of a week or a month are often dated by their first day.
        if last_days(market.dates) is None and (ends := last_days(dates)) is not None:
            dates = ends
        return dates + pd.Timedelta(days=1) if is_intraday(market.dates) else dates
    if not is_intraday(market.dates):
        return dates.normalize()
    stamps = on_clock_of(market.dates, market.utc_offsets, dates.to_numpy(), index.utc_offsets)
    # A longer bar may be timed by its start too.
    own, other = (
        np.median(np.diff(some.to_numpy()[:100]).view("i8"))
        for some in (market.dates.as_unit("us"), dates)
    )
    return pd.DatetimeIndex(stamps) + pd.Timedelta(microseconds=max(other - own, 0))
