"""The columns of a `PandasData` feed, as backtrader would read them cell by cell."""

from array import array
from datetime import datetime, timedelta
from typing import Any

import backtrader as bt
import numpy as np

_MICROSECONDS_A_DAY = 86_400_000_000
_EPOCH = datetime(1970, 1, 1)
# Between these day numbers (the years 1436 and 2871), floats are evenly spaced.
_FIRST_DAY, _LAST_DAY = 2**19, 2**20 - 2


def frame_columns(feed: Any) -> dict[str, "array[float]"] | None:
    """None for a table that holds anything but plain numbers and dates."""
    frame, places = feed.p.dataname, dict(feed._colmapping)
    if not all(place is None or type(place) is int for place in places.values()):
        return None
    dated_by = places.pop("datetime")
    # Quicker than asking for each by its position.
    table = [column for _, column in frame.items()]
    dates = frame.index if dated_by is None else table[dated_by]
    columns = {name: table[at].values for name, at in places.items() if at is not None}
    plain = all(isinstance(v, np.ndarray) and v.dtype.kind in "fiub" for v in columns.values())
    if not (plain and len(frame) and (numbers := _day_numbers(dates.values)) is not None):
        return None
    columns["datetime"], rows = numbers, slice(None)
    early, late = numbers < feed.fromdate, numbers > feed.todate
    # Where backtrader stopped reading. Its slower loop asks for more once the bars run out.
    feed._idx = len(frame)
    if early.any() or late.any():
        ended = np.logical_or.accumulate(late & ~early)
        rows, feed._idx = ~early & ~ended, int((~ended).sum())
    return {
        name: array("d", values[rows].astype(float, copy=False).tobytes())
        for name, values in columns.items()
    }


def _day_numbers(dates: Any) -> Any:
    """`bt.date2num` of each date in UTC. A time of day adds the same fraction to any day."""
    if not isinstance(dates, np.ndarray) or dates.dtype.kind != "M":
        return None
    days, times = np.divmod(dates.astype("M8[us]").view(np.int64), _MICROSECONDS_A_DAY)
    days += _EPOCH.toordinal()
    if days.min() < _FIRST_DAY or days.max() > _LAST_DAY:
        return None
    if not times.any():
        return days.astype(float)
    distinct, which = np.unique(times, return_inverse=True)
    moments = (_EPOCH + timedelta(microseconds=time) for time in distinct.tolist())
    return days + (np.array(list(map(bt.date2num, moments))) - _EPOCH.toordinal())[which]
