"""The fast loop: backtrader's steps on each bar, in its order, less those with nothing to do."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from heapq import heapify, heappop, heappush
from math import nan
from types import FunctionType
from typing import Any

import backtrader as bt
from backtrader.brokers import BackBroker

from plugfolio.engine.adapter.fast.broker import LeanBroker
from plugfolio.engine.adapter.fast.compute import Vectorised, compute, follows
from plugfolio.engine.adapter.fast.cursors import Cursor, lines_of, name_lines
from plugfolio.engine.adapter.fast.market_orders import QUICK, deliver, quick_orders
from plugfolio.engine.adapter.fast.observers import Observers
from plugfolio.engine.adapter.mixins import inherits, mix_in, mix_out

# With fewer bars than this in all, importing numpy takes longer than it saves.
_WORTH_NUMPY = 20_000
_VALUE_HOOKS = "notify_cashvalue", "_notify_cashvalue", "notify_fund", "_notify_fund"


def run_fast(cerebro: Any, strategies: list[bt.Strategy]) -> None:
    feeds, broker = cerebro.datas, cerebro.broker
    vectorised = _numpy_forms(feeds)
    for strategy in strategies:
        compute(strategy, vectorised)
        strategy.reset()
    with ExitStack() as undo:
        calendars = _calendars(feeds, undo)
        times, moves = _steps(calendars)
        if _is_stock(broker):
            mix_in(broker, LeanBroker)
            broker.begin(feeds)
            undo.callback(broker.end)
        turns = [_turn(strategy, feeds, len(times), undo) for strategy in strategies]
        cheats = cerebro._timerscheat or cerebro.p.cheat_on_open
        timers, writers, at_once = cerebro._timers, cerebro.runwriters, cerebro.p.quicknotify
        # Only backtrader's own broker is known to keep its notifications here.
        notified = broker.notifs if isinstance(broker, LeanBroker) else None
        step_broker = broker.next
        for now, moving in zip(times, moves, strict=True):
            for cursor in moving:
                cursor.row += 1
            if cheats and not _before_the_open(cerebro, strategies, now):
                return
            if notified is None:
                cerebro._brokernotify()
            else:
                step_broker()
                while notified:
                    order = notified.popleft()
                    if at_once or type(order) not in QUICK or not deliver(order):
                        owner = strategies[0] if order.owner is None else order.owner
                        owner._addnotification(order, at_once)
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


def _is_stock(broker: Any) -> bool:
    """Whether it is backtrader's own, with no method replaced but `next`, which is still called."""
    replaced = [
        name for name in vars(broker) if isinstance(getattr(BackBroker, name, None), FunctionType)
    ]
    return type(broker) is BackBroker and replaced in ([], ["next"])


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
    observers = Observers(strategy, steps, undo)
    balances, observed, others = observers.balances, observers.cursor, observers.others
    own = Cursor()
    for line in lines_of(strategy):
        own.carry(line)
    undo.callback(own.release)
    name_lines(strategy)
    dates, *extra_lines = (line.array for line in lines_of(strategy))
    broker, state, analyzers = strategy.broker, vars(strategy), strategy.analyzers._items
    lean, helpers = isinstance(broker, LeanBroker), strategy._slave_analyzers
    valuers = _with_hook([*analyzers, *helpers], *_VALUE_HOOKS)
    steppers = _with_hook(analyzers, "next", "_next")
    if lean:
        undo.enter_context(quick_orders(strategy))
    # Whether backtrader's `_notify` would do no more than pass orders and trades to the strategy.
    alone, members, status = False, 0, 1

    def turn(now: float) -> None:
        nonlocal alone, members, status
        for follower, leader in followers:
            follower.row = leader.row
        if stragglers:
            for indicator in stragglers:
                if len(indicator._clock) > len(indicator):
                    indicator.advance()
        own.row = row = own.row + 1
        dates.append(now)
        if extra_lines:
            for line in extra_lines:
                line.append(nan)
        if len(state) != members:
            # A hook may be given to the strategy as it runs.
            members, alone = len(state), lean and _hears_alone(strategy)
        orders = state["_orderspending"]
        if not alone or (orders and (analyzers or helpers)):
            strategy._notify()
        else:
            if orders:
                for order in orders:
                    strategy.notify_order(order)
                for trade in state["_tradespending"]:
                    strategy.notify_trade(trade)
            if valuers:
                account = broker.cash, broker._value, broker._fundval, broker._fundshares
                for analyzer in valuers:
                    analyzer._notify_cashvalue(*account[:2])
                    analyzer._notify_fund(*account)
        # Feeds only grow, so a warm-up that is over stays over.
        if status < 0 or (status := strategy._getminperstatus()) < 0:
            strategy.next()
            if steppers:
                for analyzer in steppers:
                    analyzer._next()
        else:
            (strategy.prenext if status else strategy.nextstart)()
            strategy._next_analyzers(status, once=True)
        observed.row = row
        for cash, value in balances:
            if lean:
                value[row], cash[row] = broker._value, broker.cash
            else:
                value[row], cash[row] = broker.getvalue(), broker.getcash()
        if orders or others or not lean:
            observers.mark_fills()
            if others:
                observers.step_others(status)
            strategy.clear()

    return turn


def _with_hook(analyzers: list[Any], *hooks: str) -> list[Any]:
    return [one for one in analyzers if one._children or not inherits(one, bt.Analyzer, *hooks)]


def _hears_alone(strategy: Any) -> bool:
    hooks = inherits(strategy, bt.Strategy, "_notify", "notify_cashvalue", "notify_fund")
    return hooks and not (strategy.cerebro.p.quicknotify or strategy.broker._userhist)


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
