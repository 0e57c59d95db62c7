"""Computes a strategy's indicators ahead of the first bar, to the floats that backtrader gives."""

from collections.abc import Callable
from typing import Any

import backtrader as bt
from backtrader.linebuffer import LineActions

from plugfolio.engine.adapter.fast.cursors import Cursor, lengthen, lines_of
from plugfolio.engine.adapter.mixins import inherits

# Fills a node from a row on, and says whether it could.
Vectorised = Callable[[Any, int], bool]

_BY_NEXT = (
    bt.Indicator.preonce_via_prenext,
    bt.Indicator.oncestart_via_nextstart,
    bt.Indicator.once_via_next,
)


def compute(node: Any, vectorised: Vectorised | None) -> None:
    """What `node._once()` does, with no Python loop over the bars where one can be spared."""
    kind = type(node)
    if kind._once is LineActions._once:
        lengthen([node], node._clock.buflen())
    elif kind._once is bt.LineIterator._once and kind.forward is bt.LineSeries.forward:
        _skip_ahead(node, node._clock.buflen())
        parts, observers = node.getindicators(), node.getobservers()
        for part in parts:
            compute(part, vectorised)
        for observer in observers:
            _skip_ahead(observer, node.buflen())
        for other in (*node.datas, *parts, *observers):
            other.home()
    else:
        node._once()
        return
    node.home()
    ready, lines = node._minperiod - 1, lines_of(node)
    bars = lines[0].buflen()
    if (kind.preonce, kind.oncestart, kind.once) == _BY_NEXT and ready < bars and _in_step(node):
        _step(node, ready, bars)
    else:
        node.preonce(0, ready)
        if not (vectorised and ready < bars and vectorised(node, ready)):
            node.oncestart(ready, ready + 1)
            node.once(ready + 1, bars)
    for line in lines:
        line.oncebinding()


def set_stage(strategy: bt.Strategy, stage: int) -> None:
    """Switch operators between building lines (1) and comparing values (2).

    backtrader reaches an indicator once for each of its users, and theirs; this, once in all.
    """
    seen, waiting = set(), [strategy]
    while waiting:
        node = waiting.pop()
        if id(node) not in seen:
            seen.add(id(node))
            node._opstage = stage
            for line in lines_of(node):
                line._opstage = stage
            if isinstance(node, bt.LineIterator):
                waiting += node.datas
                for parts in node._lineiterators.values():
                    waiting += parts


def follows(node: Any) -> bool:
    """Whether backtrader would simply move all of `node`'s lines along with its clock."""
    if isinstance(node, bt.LineBuffer):
        return inherits(node, bt.LineBuffer, "advance", "__len__", "__getitem__")
    return isinstance(node, bt.Indicator) and inherits(node, bt.Indicator, "advance", "__len__")


def _skip_ahead(node: Any, bars: int) -> None:
    lines = node.lines.lines
    lengthen(lines, bars)
    for line in lines:
        line._idx += bars
        line.lencount += bars


def _in_step(node: Any) -> bool:
    """Whether each input and part of an indicator moves by exactly one bar for each of its own."""
    moving: set[int] = set()
    for other in (*node.datas, *node.getindicators(), node):
        lines = lines_of(other)
        if any(other is data for data in node.datas):
            steady = _is_plain_input(other, moving)
        else:
            steady = follows(other) and id(lines_of(other._clock)[0]) in moving
        if not steady or any(id(line) in moving or len(line) for line in lines):
            return False
        moving.update(map(id, lines))
    return True


def _is_plain_input(data: Any, moving: set[int]) -> bool:
    if isinstance(data, bt.LineSeriesStub):
        return not data.slave and type(data.lines[0]).__getitem__ is bt.LineBuffer.__getitem__
    if isinstance(data, bt.AbstractDataBase):
        return inherits(data, bt.AbstractDataBase, "advance")
    # An indicator moves only while its own clock is ahead of it.
    clock = lines_of(data._clock)[0]
    return follows(data) and (id(clock) in moving or len(clock) >= data.buflen())


def _step(node: Any, ready: int, bars: int) -> None:
    cursor = Cursor()
    for other in (*node.datas, *node.getindicators(), node):
        cursor.carry(other)
    try:
        for row in range(bars):
            cursor.row = row
            if row > ready:
                node.next()
            elif row == ready:
                node.nextstart()
            else:
                node.prenext()
    finally:
        cursor.release()
