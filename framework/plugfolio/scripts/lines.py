"""Reads dates and values out of a finished run's lines."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from plugfolio.arrays import Floats

_MILLISECONDS_A_DAY = 86_400_000


def values_of(line: Any) -> Floats:
    """A line's values up to its current bar."""
    return np.array(line.array, float)[: line.idx + 1]


def dates_of(numbers: Sequence[float] | Floats, zone: Any = None) -> pd.DatetimeIndex:
    """backtrader's day numbers on the clock of `zone`, to the millisecond."""
    if zone is not None:
        numbers = [bt.date2num(bt.num2date(number, zone)) for number in numbers]
    days, fractions = np.divmod(np.asarray(numbers, float), 1)
    # A daily bar is stamped just before midnight, and must not round into the next day.
    times = np.minimum(np.rint(fractions * _MILLISECONDS_A_DAY), _MILLISECONDS_A_DAY - 1)
    since_1970 = (days - date(1970, 1, 1).toordinal()) * _MILLISECONDS_A_DAY + times
    return pd.DatetimeIndex(since_1970.astype(np.int64).view("M8[ms]"), name="date").as_unit("us")


def is_daily(dates: pd.DatetimeIndex) -> bool:
    """Whether no day has two bars, so that their time of day says nothing."""
    return dates.normalize().is_unique


def feed_names(feeds: Sequence[Any]) -> list[str]:
    """A different name for each feed: its own if it has one."""
    names: dict[str, None] = {}
    for place, feed in enumerate(feeds):
        name = str(feed._name or f"data{place}")
        while name in names:
            name += f" ({place})"
        names[name] = None
    return list(names)
