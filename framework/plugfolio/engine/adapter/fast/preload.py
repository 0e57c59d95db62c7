"""Loads the two commonest kinds of feed a column at a time, to the floats that backtrader gives."""

import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import partial
from typing import Any

import backtrader as bt
from backtrader.feeds import GenericCSVData, PandasData

from plugfolio.engine.adapter.fast.cursors import lengthen, lines_of
from plugfolio.engine.adapter.mixins import inherits

_ISO_SHAPES = {
    "%Y-%m-%d": r"\d{4}-\d\d-\d\d",
    "%Y-%m-%d %H:%M:%S": r"\d{4}-\d\d-\d\d [01]\d:\d\d:\d\d",
}


def preload(feed: Any) -> None:
    """Stands in for `feed.preload`."""
    own = type(feed).preload
    as_read = not (feed._filters or feed._tzinput or feed._barstack or feed.lines[0].extension)
    if as_read and _is_a(feed, PandasData, "_load") and own is PandasData.preload:
        # pandas is loaded already, so numpy is too.
        from plugfolio.engine.adapter.fast.frames import frame_columns

        if (columns := frame_columns(feed)) is not None:
            _fill(feed, columns)
            return
    if (
        as_read
        and _is_a(feed, GenericCSVData, "_load", "_loadline")
        and own is GenericCSVData.preload
    ):
        _fill(feed, _text_columns(feed))
        feed.f.close()
        feed.f = None
        return
    own(feed)


def _is_a(feed: Any, kind: type, *methods: str) -> bool:
    return isinstance(feed, kind) and inherits(feed, kind, "load", "forward", *methods)


def _fill(feed: Any, columns: dict[str, "array[float]"]) -> None:
    """A line that has no column is NaN."""
    for name, values in columns.items():
        getattr(feed.lines, name).array = values
    lengthen([line for line in lines_of(feed) if not line.array], len(columns["datetime"]))
    feed.home()


def _text_columns(feed: Any) -> dict[str, "array[float]"]:
    settings, dates, rows = feed.p, array("d"), []
    lines = (line.rstrip("\n").split(feed.separator) for line in iter(feed.f.readline, ""))
    for number, row in _dated(feed, lines):
        if number < feed.fromdate:
            continue
        if number > feed.todate:
            break
        dates.append(number)
        rows.append(row)
    columns, null = {"datetime": dates}, settings.nullvalue
    for name in feed.getlinealiases():
        if name != "datetime":
            place = getattr(settings, name)
            absent = place is None or place < 0
            texts = [null] * len(rows) if absent else [row[place] or null for row in rows]
            columns[name] = array("d", map(float, texts))
    return columns


def _dated(feed: Any, rows: Iterable[list[str]]) -> Iterator[tuple[float, list[str]]]:
    settings, read = feed.p, _date_reader(feed)
    daily, session_end = settings.timeframe >= bt.TimeFrame.Days, settings.sessionend
    for row in rows:
        moment = read(row)
        number = bt.date2num(moment)
        if daily:
            number = max(number, feed.date2num(datetime.combine(moment.date(), session_end)))
        yield number, row


def _date_reader(feed: Any) -> Callable[[list[str]], datetime]:
    settings = feed.p
    day, hour, form = settings.datetime, settings.time, settings.dtformat
    if not feed._dtstr:
        return lambda row: feed._dtconvert(row[day])
    if hour >= 0:
        form += "T" + settings.tmformat
        return lambda row: datetime.strptime(f"{row[day]}T{row[hour]}", form)
    return partial(_read_date, day, form, re.compile(_ISO_SHAPES.get(form, "(?!)"), re.ASCII))


def _read_date(place: int, form: str, iso: re.Pattern[str], row: list[str]) -> datetime:
    text = row[place]
    return datetime.fromisoformat(text) if iso.fullmatch(text) else datetime.strptime(text, form)
