"""Which bars end a week, a month or a quarter, and on which bars a strategy is due to decide."""

from typing import Literal

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Ints

Period = Literal["week", "month", "quarter"]
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
# The bars from which the exchange's days and hours are taken.
_RECENT_DAYS = 28


def period_ends(dates: pd.DatetimeIndex, period: str) -> Bools:
    """True on the last bar of each "week", "month", "quarter" or "year".

    An exchange's calendar is known beforehand, so this reads the next bar's date. After the last
    bar it expects the usual days and hours, and knows of no holiday.
    """
    stamps = dates.tz_localize(None).append(later_bars(dates, 1))
    days = stamps.to_numpy().astype("datetime64[D]")
    if period != "week":
        return np.diff(days.astype("datetime64[M]").astype(int) // _MONTHS[period]) != 0
    # Day 0 is a Thursday. A week starts on Monday, or on Sunday where Saturday is closed.
    opens_on_sunday = ~np.logical_or.accumulate(stamps.day_of_week == 5)
    sunday = (stamps.day_of_week == 6) & opens_on_sunday
    return np.diff((days.astype(int) + 3 + sunday) // 7) != 0


def later_bars(dates: pd.DatetimeIndex, count: int) -> pd.DatetimeIndex:
    """The likely stamps of the next `count` bars, from the days and hours of the recent ones."""
    stamps = dates.tz_localize(None)
    last = stamps[-1]
    recent = stamps[stamps > last - pd.Timedelta(days=_RECENT_DAYS)]
    gap = stamps[-_RECENT_DAYS:].to_series().diff().median()
    if gap > pd.Timedelta(days=_RECENT_DAYS - 1):
        months = round(gap.days / 30.4)
        return pd.DatetimeIndex(
            [last + pd.DateOffset(months=months * n) for n in range(1, count + 1)]
        )
    if gap > pd.Timedelta(days=4):
        return pd.DatetimeIndex(last + gap * np.arange(1, count + 1))
    weekdays = set(recent.day_of_week)
    if last - stamps[0] < pd.Timedelta(days=7):
        weekdays |= {0, 1, 2, 3, 4}
    times = np.unique(recent - recent.normalize())
    if recent.normalize().is_unique:
        times = np.array([(last - last.normalize()).to_timedelta64()])
    days = pd.date_range(last.normalize(), periods=7 * (2 + count // (len(times) * len(weekdays))))
    bars = (days[days.day_of_week.isin(weekdays)].to_numpy()[:, None] + times).ravel()
    return pd.DatetimeIndex(bars[bars > last.to_datetime64()][:count])


def due_rows(dates: pd.DatetimeIndex, first: int, every: int | Period) -> Ints:
    """Row `first`, and from then on every so many bars, or the last bar of each period."""
    if isinstance(every, int):
        return np.arange(first, len(dates), every)
    due = period_ends(dates, every)[first:]
    due[:1] = True
    return first + np.flatnonzero(due)


def bars_in(every: int | Period, periods_per_year: float) -> float:
    """The usual number of bars from one due row to the next."""
    if isinstance(every, int):
        return every
    return max(periods_per_year / (52 if every == "week" else 12 / _MONTHS[every]), 1)
