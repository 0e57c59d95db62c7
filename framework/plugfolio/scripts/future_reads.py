"""Watches every read of a backtrader line, and notes those that reach a bar not yet known."""

import os
import sys
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from math import isnan, nan
from pathlib import Path
from traceback import walk_stack
from typing import Any, Literal, NamedTuple

import backtrader as bt
from backtrader.linebuffer import LineActions, _LineDelay, _LineForward

from plugfolio.engine.adapter.fast import cursors
from plugfolio.engine.adapter.fast.cursors import CursorLine, CursorSeries, lines_of

# "ahead" is a later bar's value and "date" only its date. "wrapped" is a read before the first
# bar, which gives one of the last. "array" is the whole series, whatever is then done with it.
ReadKind = Literal["ahead", "wrapped", "date", "array"]

_LIBRARIES = tuple(
    f"{Path(m.__file__ or '').parent}{os.sep}" for m in (bt, sys.modules["plugfolio"])
)
# The code that reads the lines given to `add_signal`.
_SIGNALS = bt.Strategy.buy.__code__.co_filename
# These only pass a read on to a line.
_PASSING = {__file__, cursors.__file__}
_PASSING |= {module.__file__ for module in (bt.linebuffer, bt.lineseries, bt.lineroot)}


class FutureRead(NamedTuple):
    file: str
    line: int
    kind: ReadKind


class ReadWatcher:
    def __init__(self) -> None:
        self._found: Counter[FutureRead] = Counter()
        self._hidden: tuple[ReadKind, ...] = ()
        # Where the script last made a line such as `close(1)`.
        self._shifted_at: tuple[str, int] | None = None

    @contextmanager
    def counting(self, found: Counter[FutureRead], *hidden: ReadKind) -> Iterator[None]:
        """Count one run's reads in `found`. Those of the `hidden` kinds give NaN."""
        outer, self._found, self._hidden = (self._found, self._hidden), found, hidden
        try:
            yield
        finally:
            self._found, self._hidden = outer

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Wraps the methods on backtrader's classes, so it sees the reads of either loop."""
        line = bt.LineBuffer
        changes: list[tuple[Any, str, Any]] = [
            (line, "_bars_ahead", 0),
            (line, "array", property(self._array, _set_array)),
            (line, "addbinding", _passing_on(line.addbinding)),
            (bt.LineIterator, "addindicator", self._shifting(bt.LineIterator.addindicator)),
            (line, "get", self._window(line.get)),
            (CursorSeries, "__getitem__", lambda series, ago: series._first_line[ago]),
        ]
        changes += [(kind, "__getitem__", self._value()) for kind in (line, CursorLine)]
        # A cursor's `date` and `time` call its `datetime`.
        for kind, name in (CursorLine, "datetime"), *product([line], ("datetime", "date", "time")):
            changes.append((kind, name, self._date(getattr(kind, name))))
        with ExitStack() as undo:
            for kind, name, member in changes:
                if name in vars(kind):
                    undo.callback(setattr, kind, name, vars(kind)[name])
                else:
                    undo.callback(delattr, kind, name)
                setattr(kind, name, member)
            yield

    def _value(self) -> Callable[[Any, int], float]:
        def read(line: Any, ago: int) -> float:
            values, row = line.__dict__["array"], line._idx
            value = values[row + ago]
            if ago + line._bars_ahead <= 0 <= row + ago or isnan(value):
                return value
            kind: ReadKind = "wrapped" if row + ago < 0 else "ahead"
            if _is_date(line):
                kind = "date"
            if kind == "ahead" or ago > 0 or (kind == "wrapped" and len(values) + ago > 0):
                return nan if self._note(kind) and kind in self._hidden else value
            return value

        return read

    def _window(self, get: Callable[..., Any]) -> Callable[..., Any]:
        def read(line: Any, ago: int = 0, size: int = 1) -> Any:
            values = get(line, ago, size)
            reaches = ago + line._bars_ahead > 0 and len(values) and len(line) < line.buflen()
            if reaches and self._note("ahead") and "ahead" in self._hidden:
                return array("d", [nan]) * len(values)
            return values

        return read

    def _date(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def read(line: Any, ago: int = 0, tz: Any = None, naive: bool = True) -> Any:
            moment = method(line, ago, tz, naive)
            if ago > 0:
                self._note("date")
            return moment

        return read

    def _array(self, line: Any) -> Any:
        values, caller = line.__dict__["array"], sys._getframe(1).f_code
        # An indicator's or a feed's `array` is a property that asks its first line.
        direct = caller.co_name == "array" or not caller.co_filename.startswith(_LIBRARIES)
        if direct and len(values) > line._idx + 1 and not _is_date(line):
            self._note("array")
        return values

    def _shifting(self, addindicator: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
        """Marks how far ahead of its bar each line's values lie, as those of `close(1)` do."""

        def add(owner: Any, node: Any) -> None:
            addindicator(owner, node)
            inputs = node._datas if isinstance(node, LineActions) else node.datas
            ahead = max((lines_of(one)[0]._bars_ahead for one in inputs), default=0)
            if isinstance(node, _LineDelay | _LineForward):
                ahead += node.ago
            if isinstance(node, _LineForward):
                places = (
                    (f.f_code.co_filename, number) for f, number in walk_stack(sys._getframe())
                )
                self._shifted_at = next(
                    (p for p in places if not p[0].startswith(_LIBRARIES)), None
                )
            for line in lines_of(node):
                line._bars_ahead = max(line._bars_ahead, ahead)

        return add

    def _note(self, kind: ReadKind) -> bool:
        """False if backtrader itself is the reader, and does not trade on what it reads."""
        frame = sys._getframe(1)
        while frame.f_back and frame.f_code.co_filename in _PASSING:
            frame = frame.f_back
        place = frame.f_code.co_filename, frame.f_lineno
        if place[0] == _SIGNALS and kind == "ahead" and self._shifted_at:
            place = self._shifted_at
        if place[0].startswith(_LIBRARIES):
            return False
        self._found[FutureRead(*place, kind)] += 1
        return True


def _is_date(line: Any) -> bool:
    owner = line._owner
    return isinstance(owner, bt.AbstractDataBase) and line is owner.lines.datetime


def _set_array(line: Any, values: Any) -> None:
    line.__dict__["array"] = values


def _passing_on(addbinding: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    def add(line: Any, binding: Any) -> None:
        addbinding(line, binding)
        binding._bars_ahead = line._bars_ahead

    return add
