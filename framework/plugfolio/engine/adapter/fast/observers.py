"""Steps a strategy's observers. The standard ones have work only on a bar with a fill."""

from contextlib import ExitStack
from itertools import takewhile
from typing import Any

import backtrader as bt
from backtrader.observers import Broker, BuySell, DataTrades, Trades

from plugfolio.engine.adapter.fast.cursors import Cursor, lengthen, lines_of


class Observers:
    def __init__(self, strategy: Any, steps: int, undo: ExitStack) -> None:
        self._strategy, everything = strategy, strategy.getobservers()
        # Only those that come first, since any other may read them.
        standard = list(takewhile(_is_standard, everything))
        self.others, self.cursor = everything[len(standard) :], Cursor()
        self._lines = [line for observer in standard for line in lines_of(observer)]
        lengthen(self._lines, steps)
        # The cash and the value of each bar, for the loop to fill in.
        self.balances = [
            (one.cash.array, one.value.array) for one in standard if type(one) is Broker
        ]
        self._of_trades = [one for one in standard if type(one) is Trades]
        # For each, the line of profits of every feed.
        self._by_feed = [
            {feed: one.lines[feed._id - 1].array for feed in one.ddatas}
            for one in standard
            if type(one) is DataTrades
        ]
        self._marks: dict[Any, list[Any]] = {}
        for observer in standard:
            if type(observer) is BuySell:
                feed, (buys, sells), gap = observer.data, observer.lines.lines, observer.p.bardist
                # For each side: the line to mark, the price to mark it beside, and how far off.
                sides = (buys.array, feed.low, 1 - gap), (sells.array, feed.high, 1 + gap)
                self._marks.setdefault(feed, []).append(sides)
        for observer in standard:
            self.cursor.carry(observer)
        undo.callback(self._release, steps)

    def mark_fills(self) -> None:
        state, row = self._strategy.__dict__, self.cursor.row
        for order in state["_orderspending"]:
            if order.executed.size:
                for sides in self._marks.get(order.data, ()):
                    marks, price, scale = sides[order.ordtype]
                    marks[row] = price[0] * scale
        for trade in state["_tradespending"]:
            if trade.isclosed:
                for observer in self._of_trades:
                    observer.next()
                for profits in self._by_feed:
                    if trade.data in profits:
                        profits[trade.data][row] = trade.pnl

    def step_others(self, status: int) -> None:
        """Have backtrader step the observers that are not standard, and only those."""
        kinds, kind = self._strategy._lineiterators, bt.LineIterator.ObsType
        everything, kinds[kind] = kinds[kind], self.others
        try:
            self._strategy._next_observers(status, once=True)
        finally:
            kinds[kind] = everything

    def _release(self, steps: int) -> None:
        self.cursor.release()
        if unused := steps - 1 - self.cursor.row:
            for line in self._lines:
                del line.array[-unused:]


def _is_standard(observer: Any) -> bool:
    """One of Cerebro's own, as it makes them."""
    kind = type(observer)
    if kind is Broker:
        return not observer._fundmode
    if kind is DataTrades:
        return [vars(feed).get("_id") for feed in observer.datas] == [
            *range(1, observer.size() + 1)
        ]
    return observer.p.barplot if kind is BuySell else kind is Trades
