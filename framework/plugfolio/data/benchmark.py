"""Lays an index on a market's calendar, each close from when it was known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from plugfolio.arrays import sealed
from plugfolio.data.calendar import is_intraday
from plugfolio.data.market import Market
from plugfolio.data.zones import on_clock_of
from plugfolio.errors import InputError, listed

# Enough for a monthly series; a benchmark that has stopped must not pass for a flat one.
_LONGEST_CARRY = pd.Timedelta(days=35)
# Weekends and holidays move a bar's date by this much.
_SLACK_DAYS = 4
_SHORTEST_WEEK, _SHORTEST_MONTH = 6, 25


def with_benchmark(market: Market, index: Market, name: str, dated_by: str | None) -> Market:
    if len(index.symbols) > 1:
        raise InputError(f"{name} has {listed(index.symbols)}. A benchmark must be one series.")
    factor = index.array("factor")[:, 0]
    known = _known_at(index, market, name, dated_by)
    # An index's volume is often zero for want of data, so every close counts.
    closes = pd.Series(index.array("raw_close")[:, 0] * factor, known).dropna()
    closes = closes[~closes.index.duplicated(keep="last")]
    benchmark = closes.reindex(market.dates, method="ffill", tolerance=_LONGEST_CARRY).to_numpy()
    adjusted = bool((factor != 1).any())
    notes, is_weekly = market.notes, _SHORTEST_WEEK <= _days_apart(index.dates) < _SHORTEST_MONTH
    is_alike = _dated_alike(index.dates, market.dates)
    # Yahoo starts its weeks on whichever day the download does, and that may be a Friday.
    if is_weekly and not dated_by and known.equals(index.dates) and not is_alike:
        notes += (
            "The benchmark's weekly bars are taken to end on their dates. If they start then, set "
            'benchmark_dated_by = "first day".',
        )
    return replace(
        market, benchmark=sealed(benchmark), benchmark_has_dividends=adjusted, notes=notes
    )


def _known_at(index: Market, market: Market, name: str, dated_by: str | None) -> pd.DatetimeIndex:
    """The earliest time on the market's calendar at which each of the index's closes is known."""
    dates = index.dates
    if not is_intraday(dates):
        if _days_apart(dates) >= _SHORTEST_WEEK and not _dated_alike(dates, market.dates):
            dates = _last_days(dates, name, dated_by)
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


def _whole_periods(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """The first few bars but the very first, which may start with the download."""
    return dates[1:4] if len(dates) > 2 else dates


def _days_apart(dates: pd.DatetimeIndex) -> int:
    whole = _whole_periods(dates)
    return int((whole[1:] - whole[:-1]).days.min()) if len(whole) > 1 else 0


def _are_first_days(dates: pd.DatetimeIndex) -> bool:
    whole, monthly = _whole_periods(dates), _days_apart(dates) >= _SHORTEST_MONTH
    return bool((whole.day <= 5 if monthly else whole.day_of_week.isin([6, 0, 1])).all())


def _dated_alike(dates: pd.DatetimeIndex, others: pd.DatetimeIndex) -> bool:
    """Bars of the same periods line up whichever day dates them."""
    both_first = _are_first_days(dates) and _are_first_days(others)
    as_long = abs(_days_apart(dates) - _days_apart(others)) <= _SLACK_DAYS
    return as_long and (both_first or bool(dates[1:].isin(others).any()))


def _last_days(dates: pd.DatetimeIndex, name: str, dated_by: str | None) -> pd.DatetimeIndex:
    """The day on which each bar of a week, a month or longer closed."""
    whole, spacing, starts = _whole_periods(dates), _days_apart(dates), _are_first_days(dates)
    if spacing >= _SHORTEST_MONTH:
        months, ends = round(spacing / 30.4), (whole.day >= 24).all()
        length = pd.offsets.BMonthEnd(months) if starts else pd.DateOffset(months=months, days=-1)
    else:
        weeks, ends = round(spacing / 7), whole.day_of_week.isin([4, 5]).any()
        length = pd.offsets.Week(weeks, weekday=4) if starts else pd.offsets.Day(7 * weeks - 1)
    if not (dated_by or starts or ends):
        raise InputError(
            f"{name} has a bar every {spacing} days or so, and {whole[0]:%A %Y-%m-%d} could be the "
            'first day of one or the last. Set benchmark_dated_by = "first day", as for Yahoo\'s, '
            'or "last day".'
        )
    return dates + length if dated_by == "first day" or (starts and not dated_by) else dates
