"""The fast loop: backtrader's steps on each bar, in its order, less those with nothing to do."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from heapq import heapify, heappop, heappush
from itertools import chain, takewhile
from math import nan
from typing import Any

import backtrader as bt
from backtrader.brokers import BackBroker

from plugfolio.engine.adapter.fast.broker import LeanBroker
from plugfolio.engine.adapter.fast.compute import Vectorised, compute, follows
from plugfolio.engine.adapter.fast.cursors import Cursor, lengthen, lines_of, name_lines
from plugfolio.engine.adapter.mixins import inherits, mix_in, mix_out

# With fewer bars than this in all, importing numpy takes longer than it saves.
_WORTH_NUMPY = 20_000
_TRADE_OBSERVERS = bt.observers.Trades, bt.observers.DataTrades
_STANDARD_OBSERVERS = bt.observers.Broker, bt.observers.BuySell, *_TRADE_OBSERVERS


def run_fast(cerebro: Any, strategies: list[bt.Strategy]) -> None:
    feeds, broker = cerebro.datas, cerebro.broker
    vectorised = _numpy_forms(feeds)
    for strategy in strategies:
        compute(strategy, vectorised)
        strategy.reset()
    with ExitStack() as undo:
        calendars = _calendars(feeds, undo)
        times, moves = _steps(calendars)
        if type(broker) is BackBroker and inherits(broker, BackBroker, "buy", "sell", "notify"):
            mix_in(broker, LeanBroker)
            broker.begin(feeds)
            undo.callback(broker.end)
        turns = [_turn(strategy, feeds, len(times), undo) for strategy in strategies]
        cheats = cerebro._timerscheat or cerebro.p.cheat_on_open
        timers, writers = cerebro._timers, cerebro.runwriters
        # Only backtrader's own broker is known to keep its notifications here.
        notified = broker.notifs if isinstance(broker, LeanBroker) else None
        for now, moving in zip(times, moves, strict=True):
            for cursor in moving:
                cursor.row += 1
            if cheats and not _before_the_open(cerebro, strategies, now):
                return
            if notified is None:
                cerebro._brokernotify()
            else:
                broker.next()
                while notified:
                    order = notified.popleft()
                    owner = strategies[0] if order.owner is None else order.owner
                    owner._addnotification(order, cerebro.p.quicknotify)
            if cerebro._event_stop:
                return
            if timers:
                cerebro._check_timers(strategies, now)
            for turn in turns:
                turn(now)
                if cerebro._event_stop:
                    return
                if writers:
                    cerebro._next_writers(strategies)


def _before_the_open(cerebro: Any, strategies: list[bt.Strategy], now: float) -> bool:
    """The cheat modes' calls. False if one of them stopped the run."""
    cerebro._check_timers(strategies, now, cheat=True)
    if cerebro.p.cheat_on_open:
        for strategy in strategies:
            strategy._oncepost_open()
            if cerebro._event_stop:
                return False
    return True


def _numpy_forms(feeds: list[Any]) -> Vectorised | None:
    if "numpy" not in sys.modules and sum(feed.buflen() for feed in feeds) < _WORTH_NUMPY:
        return None
    from plugfolio.engine.adapter.primitives import compute_exactly

    return compute_exactly


def _calendars(feeds: list[Any], undo: ExitStack) -> list[tuple[Cursor, list[float]]]:
    """One cursor for all the feeds that have the same dates, with those dates."""
    found: dict[bytes, tuple[Cursor, list[float]]] = {}
    for feed in feeds:
        dates = feed.lines.datetime.array
        if (key := dates.tobytes()) not in found:
            found[key] = Cursor(), dates.tolist()
            undo.callback(found[key][0].release)
        found[key][0].carry(feed)
        for name in [name for name in vars(feed) if name.startswith("tick_")]:
            if hasattr(_Ticks, name):
                delattr(feed, name)
        mix_in(feed, _Ticks)
        undo.callback(feed.keep_ticks)
    return list(found.values())


def _steps(calendars: list[tuple[Cursor, list[float]]]) -> tuple[list[float], list[list[Cursor]]]:
    """The time of each step, and the cursors that have a new bar then."""
    if len(calendars) == 1:
        ((cursor, times),) = calendars
        return times, [[cursor]] * len(times)
    times, moves = [], []
    due = [(dates[0], place, 0) for place, (_, dates) in enumerate(calendars) if dates]
    heapify(due)
    while due:
        now, taken = due[0][0], [heappop(due)]
        while due and due[0][0] == now:
            taken.append(heappop(due))
        for _, place, row in taken:
            if row + 1 < len(dates := calendars[place][1]):
                heappush(due, (dates[row + 1], place, row + 1))
        times.append(now)
        moves.append([calendars[place][0] for _, place, _ in taken])
    return times, moves


def _turn(strategy: Any, feeds: list[Any], steps: int, undo: ExitStack) -> Callable[[float], None]:
    """One strategy's part of a step. A closure, because its names are the quickest to read."""
    followers, stragglers = _followers(strategy, feeds, undo)
    observers = strategy.getobservers()
    standard = list(takewhile(lambda one: type(one) in _STANDARD_OBSERVERS, observers))
    others, own, observed = observers[len(standard) :], Cursor(), Cursor()
    balances = [one for one in standard if type(one) is bt.observers.Broker]
    simple = [one for one in balances if not one._fundmode]
    others = [one for one in balances if one._fundmode] + others
    standard = [one for one in standard if not any(one is other for other in others)]
    on_fills = _on_fills(strategy, standard)
    for observer in standard:
        lengthen(lines_of(observer), steps)
        observed.carry(observer)
    values = [(one.lines.cash.array, one.lines.value.array) for one in simple]
    undo.callback(_release_observers, observed, standard, steps)

    for line in lines_of(strategy):
        own.carry(line)
    undo.callback(own.release)
    name_lines(strategy)
    dates, *extra_lines = (line.array for line in lines_of(strategy))
    broker, state, analyzers = strategy.broker, vars(strategy), strategy.analyzers._items
    helpers, status = strategy._slave_analyzers, 1
    lean = isinstance(broker, LeanBroker) and inherits(strategy, bt.Strategy, "_notify")

    def turn(now: float) -> None:
        nonlocal status
        for follower, leader in followers:
            follower.row = leader.row
        for indicator in stragglers:
            if len(indicator._clock) > len(indicator):
                indicator.advance()
        own.row = row = own.row + 1
        dates.append(now)
        for line in extra_lines:
            line.append(nan)
        busy = state["_orderspending"]
        if busy or analyzers or helpers or not lean:
            strategy._notify()
        else:
            cash, value = broker.cash, broker._value
            strategy.notify_cashvalue(cash, value)
            strategy.notify_fund(cash, value, broker._fundval, broker._fundshares)
        # Feeds only grow, so a warm-up that is over stays over.
        if status < 0 or (status := strategy._getminperstatus()) < 0:
            strategy.next()
        elif status == 0:
            strategy.nextstart()
        else:
            strategy.prenext()
        if analyzers:
            strategy._next_analyzers(status, once=True)
        observed.row = row
        for cash_line, value_line in values:
            value_line[row], cash_line[row] = broker.getvalue(), broker.getcash()
        if busy or state["_tradespending"]:
            on_fills()
        if others:
            _observe(strategy, others, status)
        if busy or not lean or state["_tradespending"]:
            strategy.clear()

    return turn


def _followers(
    strategy: Any, feeds: list[Any], undo: ExitStack
) -> tuple[list[tuple[Cursor, Cursor]], list[Any]]:
    """Indicators' cursors, each with that of its feeds; and the indicators that move alone.

    They are apart because indicators reach a bar after the broker and the timers.
    """
    leaders = {id(line): line._cursor for feed in feeds for line in lines_of(feed)}
    cursors: dict[Cursor, Cursor] = {}
    stragglers = []
    for indicator in strategy.getindicators():
        leader, lines = leaders.get(id(lines_of(indicator._clock)[0])), lines_of(indicator)
        if leader and follows(indicator) and not any(id(x) in leaders or len(x) for x in lines):
            if leader not in cursors:
                cursors[leader] = Cursor()
                undo.callback(cursors[leader].release)
            cursors[leader].carry(indicator)
            leaders |= dict.fromkeys(map(id, lines), leader)
        else:
            stragglers.append(indicator)
    return [(follower, leader) for leader, follower in cursors.items()], stragglers


def _on_fills(strategy: Any, observers: list[Any]) -> Callable[[], None]:
    """Steps the standard observers that have a fill or a trade to mark on this bar."""
    of_trades = [one for one in observers if type(one) in _TRADE_OBSERVERS]
    by_feed: dict[int, list[Any]] = {}
    for observer in observers:
        if type(observer) is bt.observers.BuySell:
            by_feed.setdefault(id(observer.data), []).append(observer)
    state = vars(strategy)

    def on_fills() -> None:
        filled: dict[int, list[Any]] = {}
        for order in (orders := state["_orderspending"]):
            if order.executed.size:
                filled.setdefault(id(order.data), []).append(order)
        for feed, its_orders in filled.items():
            # Shown them all, each feed's observer would search every other feed's orders.
            state["_orderspending"] = its_orders
            for observer in by_feed.get(feed, ()):
                observer.next()
        state["_orderspending"] = orders
        if state["_tradespending"]:
            for observer in of_trades:
                observer.next()

    return on_fills


def _observe(strategy: Any, observers: list[Any], status: int) -> None:
    """Have backtrader step these observers, and no others."""
    kinds, kind = strategy._lineiterators, bt.LineIterator.ObsType
    everything, kinds[kind] = kinds[kind], observers
    try:
        strategy._next_observers(status, once=True)
    finally:
        kinds[kind] = everything


def _release_observers(cursor: Cursor, observers: list[Any], steps: int) -> None:
    cursor.release()
    if unused := steps - 1 - cursor.row:
        for line in chain.from_iterable(map(lines_of, observers)):
            del line.array[-unused:]


class _Tick:
    """A feed's `tick_open` and its like: the bar's own values, but None on the last bar."""

    def __init__(self, line: int) -> None:
        self._line = line

    def __get__(self, feed: Any, _: type) -> Any:
        if feed is None:
            return self
        line = feed.lines.lines[self._line]
        row = line._cursor.row
        return line.array[row] if 0 <= row < len(line.array) - 1 else None


class _Ticks:
    tick_close, tick_low, tick_high, tick_open, tick_volume, tick_openinterest = map(
        _Tick, range(6)
    )
    tick_last = tick_close

    def keep_ticks(self: Any) -> None:
        mix_out(self)
        self._tick_nullify()
        if 0 < len(self) < self.buflen():
            self._tick_fill()
