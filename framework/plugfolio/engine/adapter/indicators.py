"""Computes a strategy's indicators so that none can show it the future.

backtrader's own vectorised indicators look only backwards, so they are computed ahead of the run.
Any other, and whatever is built on one, is stepped bar by bar on lines that hide later bars.
"""

from collections.abc import Callable, Iterator
from typing import Any

import backtrader as bt
from backtrader.linebuffer import LineActions, _LineForward

from plugfolio.engine.adapter.fast.cursors import lines_of
from plugfolio.engine.adapter.lines import Clock, ClockedReader, future_read, put_on_clock
from plugfolio.engine.adapter.primitives import compute_with_numpy

_DO_NOTHING = (bt.LineRoot.once, bt.LineRoot.next, bt.LineIterator.once, bt.LineIterator.next)


class Indicators:
    """All the indicators of one strategy, computed while the clocks are unveiled."""

    def __init__(self, strategy: bt.Strategy, clock: Clock, first_listing: int) -> None:
        self._clock = clock
        self._stepped: list[tuple[Any, int, int, Callable[[], None]]] = []
        nodes = list(self._walk(strategy, 0, False))
        for node, first, stepped in nodes:
            self._compute(node, first, stepped)
        for node in strategy.getindicators():
            if type(node).__getitem__ is bt.LineSeries.__getitem__:
                # `sma[0]` is the commonest read of all: spare it two calls on the way to its line.
                put_on_clock(node, clock, ClockedReader)
                node._all_bars = node.lines[0]._all_bars
        # A late listing's indicators are not waited for; they read NaN until they are ready.
        warm_ups = [
            node._minperiod
            for node in strategy.getindicators()
            if lines_of(node)[0].first <= first_listing
        ]
        self.ready = first_listing + max(warm_ups, default=1) - 1

    def step(self, row: int) -> None:
        self._clock.row = row
        for node, first, ready, advance in self._stepped:
            if row > ready:
                advance()
            elif row == ready:
                self._start(node)
            elif row >= first:
                node.prenext()

    def _walk(self, owner: Any, first: int, forced: bool) -> Iterator[tuple[Any, int, bool]]:
        """Each node after its parts, with the row of its first bar and whether it is stepped."""
        for node in owner.getindicators():
            # Ichimoku's lagging span is such a line. Stepped, it has a value only in the past.
            if isinstance(node, _LineForward) and not isinstance(owner, bt.ind.Ichimoku):
                raise future_read(f"a line delayed by ({node.ago})")
            own_first = max([first, *(getattr(lines_of(x)[0], "first", 0) for x in _inputs(node))])
            own_forced = forced or getattr(type(node), "_nextforce", False)
            stepped = own_forced or not _can_precompute(type(node))
            for line in lines_of(node):
                put_on_clock(line, self._clock)
                line.first, line.stepped = own_first, stepped
            yield from self._walk(node, own_first, own_forced)
            for line in lines_of(node):
                for binding in line.bindings:
                    binding.first = max(getattr(binding, "first", 0), line.first)
            yield node, own_first, stepped

    def _compute(self, node: Any, first: int, stepped: bool) -> None:
        ready = first + node._minperiod - 1
        if type(node).once not in _DO_NOTHING:
            sources = *_inputs(node), *node.getindicators()
            stepped |= any(getattr(lines_of(source)[0], "stepped", False) for source in sources)
        if not stepped:
            self._precompute(node, ready)
        for line in lines_of(node):
            line.stepped |= stepped
            self._pass_on(line)
        if stepped:
            advance = node.next if _has_next(node) else lambda: self._once(node.once)
            self._stepped.append((node, first, ready, advance))

    def _precompute(self, node: Any, ready: int) -> None:
        rows = self._clock.rows
        if ready < rows and not compute_with_numpy(node, ready):
            node.oncestart(ready, ready + 1)
            node.once(ready + 1, rows)

    def _pass_on(self, line: Any) -> None:
        for binding in line.bindings:
            binding.stepped |= line.stepped
            if not line.stepped:
                # A line that is also written bar by bar needs values of its own.
                binding._all_bars = line._all_bars[:] if binding.stepped else line._all_bars
            self._pass_on(binding)

    def _start(self, node: Any) -> None:
        if _has_next(node):
            node.nextstart()
        else:
            self._once(node.oncestart)

    def _once(self, compute: Callable[[int, int], None]) -> None:
        """One bar of an indicator that has only the vectorised form."""
        try:
            compute(self._clock.row, self._clock.row + 1)
        except IndexError as error:
            raise future_read("an array past its end in an indicator's once()") from error


def _inputs(node: Any) -> list[Any]:
    if not isinstance(node, LineActions):
        return node.datas
    # `_datas` leaves out the operands that were given by keyword.
    operands = *node._datas, *map(vars(node).get, ("a", "b", "cond"))
    return [operand for operand in operands if isinstance(operand, bt.LineRoot)]


def _has_next(node: Any) -> bool:
    return type(node).next not in _DO_NOTHING or type(node).once in _DO_NOTHING


def _can_precompute(kind: Any) -> bool:
    if kind.once in _DO_NOTHING:
        return kind.next in _DO_NOTHING
    unsafe = (bt.Indicator.once_via_next, _LineForward.once)
    return kind.once.__module__.startswith("backtrader.") and kind.once not in unsafe
