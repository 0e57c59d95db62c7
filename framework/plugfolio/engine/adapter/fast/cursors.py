"""One position shared by many lines, so that a new bar costs one assignment."""

from array import array
from collections.abc import Iterable
from datetime import date, datetime, time
from functools import lru_cache
from math import nan
from typing import Any, NoReturn

import backtrader as bt

from plugfolio.engine.adapter.mixins import inherits, mix_in, mix_out
from plugfolio.errors import InputError

_NAN = array("d", [nan])
# On each bar the strategy, its analyzers and the broker all ask for the same date.
_moment = lru_cache(maxsize=64)(bt.num2date)


class Cursor:
    """Lines that it carries read as backtrader's do, wrapping round and reading ahead included."""

    def __init__(self) -> None:
        self.row = -1
        self._lines: list[Any] = []
        self._owners: list[Any] = []

    def carry(self, node: Any) -> None:
        """Take over a line, or the lines of a feed, an indicator or an observer."""
        lines = lines_of(node)
        for line in lines:
            mix_in(line, CursorLine)
            line._cursor = self
        self._lines += lines
        if not isinstance(node, bt.LineBuffer):
            name_lines(node)
            if inherits(node, bt.LineSeries, "__getitem__", "__len__"):
                mix_in(node, CursorSeries)
                node._first_line = lines[0]
                self._owners.append(node)

    def release(self) -> None:
        """Give each line its own position back."""
        for line in self._lines:
            mix_out(line)
            line._idx, line.lencount = self.row, self.row + 1
            del line._cursor
        for node in self._owners:
            mix_out(node)
            del node._first_line


class CursorLine:
    array: "array[float]"
    _cursor: Cursor
    _tz: Any

    def __getitem__(self, ago: int) -> float:
        return self.array[self._cursor.row + ago]

    def __len__(self) -> int:
        return self._cursor.row + 1

    def datetime(self, ago: int = 0, tz: Any = None, naive: bool = True) -> datetime:
        number, tz = self.array[self._cursor.row + ago], tz or self._tz
        return _moment(number) if tz is None else bt.num2date(number, tz, naive)

    def date(self, ago: int = 0, tz: Any = None, naive: bool = True) -> date:
        return self.datetime(ago, tz, naive).date()

    def time(self, ago: int = 0, tz: Any = None, naive: bool = True) -> time:
        return self.datetime(ago, tz, naive).time()

    def _moved(self, _: int) -> NoReturn:
        raise InputError(
            "The script moves a line by itself, with advance, rewind, forward or home, and the "
            "fast loop cannot follow. Use Cerebro(fast=False), or plugfolio script --slow."
        )

    idx = _idx = property(lambda self: self._cursor.row, _moved)
    lencount = property(__len__, _moved)


class CursorSeries:
    """`sma[0]` is the commonest read of all: spare it two calls on the way to its line."""

    _first_line: CursorLine

    def __getitem__(self, ago: int) -> float:
        line = self._first_line
        return line.array[line._cursor.row + ago]

    def __len__(self) -> int:
        return self._first_line._cursor.row + 1


def lines_of(node: Any) -> list[Any]:
    return [node] if isinstance(node, bt.LineBuffer) else node.lines.lines


def name_lines(node: Any) -> None:
    """Let `feed.close` be found at once, and not after a failed search."""
    kind, own, lines = type(node), vars(node), node.lines
    for name in lines.getlinealiases():
        if isinstance(name, str) and name not in own and not hasattr(kind, name):
            own[name] = getattr(lines, name)


def lengthen(lines: Iterable[Any], bars: int) -> None:
    blank = _NAN * bars
    for line in lines:
        line.array += blank
