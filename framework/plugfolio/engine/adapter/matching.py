"""`Matcher`: when in a bar an order would trade and at what price, before any rule is applied."""

from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from plugfolio.arrays import Bools
from plugfolio.engine.adapter.orders import Order
from plugfolio.engine.core.accounting import Reason
from plugfolio.engine.core.state import BarArrays

STOPS = (Order.Stop, Order.StopTrail)
_AT_OPEN, _DURING, _AT_CLOSE = range(3)
_HALTED = Reason.HALTED.value

# When, whether it buys, its number, the order and its raw price. Matches sort into the order in
# which they fill: by time and then sales first, so that no fill rests on a later one's cash.
Match = tuple[int, bool, int, Order, float]


class Matcher(bt.brokers.BackBroker):
    """Uses backtrader's own matching of stops and limits, and catches the price that it finds."""

    def __init__(self, exchange: BarArrays, dates: pd.DatetimeIndex) -> None:
        super().__init__()
        self._exchange = exchange
        self._bars = exchange.open, exchange.high, exchange.low, exchange.close
        self._opens: Any = exchange.open.data
        self._closed: Any = exchange.closed.data
        self._ends_session = _session_ends(dates)
        self._found: float | None = None

    def within_reach(self, orders: list[Order], row: int) -> list[Order]:
        """`orders`, less the stops and limits that this bar plainly does not reach."""
        if not any(order.trigger for order in orders):
            return orders
        prices = np.array([prices[row] for prices in self._bars]) * self._exchange.factor[row]
        # Orders in a symbol that has ended go on, to be refused.
        prices[:, self._exchange.closed[row] > _HALTED] = np.nan
        lows, highs = np.fmin.reduce(prices).tolist(), np.fmax.reduce(prices).tolist()
        return [
            order
            for order in orders
            if not (at := order.trigger)
            or not (lows[at.column] > at.price if at.falls else highs[at.column] < at.price)
        ]

    def match(self, order: Order, row: int) -> Match | None:
        column, kind = order.data.column, order.exectype
        closed = self._closed[row, column]
        if kind == Order.Market or closed > _HALTED or (order.triggered and kind in STOPS):
            return _AT_OPEN, order.size > 0, order.ref, order, self._opens[row, column]
        return None if closed else self._against(order, row, self._bar(row, column), _AT_OPEN)

    def exits_after(self, entry: Order, row: int, when: int, price: float) -> list[Match]:
        """A bracket's exits, against the part of the bar that must have followed its entry."""
        if when == _AT_CLOSE:
            return []
        opening, high, low, close = self._bar(row, entry.data.column)
        if price < opening:
            high = max(price, close)
        elif price > opening:
            low = min(price, close)
        exits = [child for child in entry.children if child.alive()]
        matches = [self._against(order, row, [price, high, low, close], _DURING) for order in exits]
        return [match for match in matches if match]

    def _bar(self, row: int, column: int) -> list[float]:
        opening, high, low, close = (prices.item(row, column) for prices in self._bars)
        # In this order, `max` and `min` pass over a missing high or low.
        return [opening, max(opening, close, high), min(opening, close, low), close]

    def _against(self, order: Order, row: int, bar: list[float], begins: int) -> Match | None:
        data, factor = order.data, self._exchange.factor.item(row, order.data.column)
        data.tick_open, data.tick_high, data.tick_low, data.tick_close = (p * factor for p in bar)
        self._found = bar[-1] if order.exectype == Order.Close and self._ends_session[row] else None
        self._try_exec(order)
        if self._found is None:
            return None
        when, price = _DURING, self._found / factor
        if order.exectype == Order.Close:
            when, price = _AT_CLOSE, bar[-1]
        elif self._found == data.tick_open:
            when, price = begins, bar[0]
        return when, order.size > 0, order.ref, order, price

    def _execute(self, order: Order, ago: int = 0, price: float | None = None, **_: Any) -> None:
        self._found = price


def _session_ends(dates: pd.DatetimeIndex) -> Bools:
    """The bars as late in their day as any on an earlier day: backtrader waits for the next."""
    days = dates.normalize()
    times, yesterday = (dates - days).to_numpy(), days.searchsorted(days) - 1
    return (yesterday >= 0) & (times >= np.maximum.accumulate(times)[yesterday])
