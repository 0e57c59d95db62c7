"""`MarketCerebro`: backtrader's engine, with a run loop for feeds that share one calendar."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from typing import Any

import backtrader as bt
import numpy as np
from backtrader.utils.dateintern import TIME_MAX

from plugfolio.engine.adapter.broker import Broker
from plugfolio.engine.adapter.fast.cerebro import StockCerebro
from plugfolio.engine.adapter.feed import Calendar, feed_class
from plugfolio.engine.adapter.indicators import Indicators
from plugfolio.engine.adapter.lines import put_on_clock
from plugfolio.engine.adapter.notifications import Notifications
from plugfolio.engine.adapter.strategy import SignalStrategy, attach
from plugfolio.engine.adapter.targets import replace_pending_targets
from plugfolio.engine.core.ledger import Ledger
from plugfolio.errors import InputError
from plugfolio.walkforward.signals import Signals


class MarketCerebro(StockCerebro):
    """Runs one strategy: `begin`, and then `finish`."""

    params = (("stdstats", False),)

    def __init__(self, ledger: Ledger, signals: Signals | None) -> None:
        super().__init__()
        self._ledger, self._scores = ledger, signals
        context = ledger.context
        self._calendar = calendar = Calendar(context)
        traded = context.market.traded
        firsts = np.where(traded.any(axis=0), traded.argmax(axis=0), len(traded)).tolist()
        market, kind = context.market, feed_class(context.market)
        feeds = [kind(context, signals, calendar, *place) for place in enumerate(firsts)]
        by_symbol = dict(zip(market.symbols, feeds, strict=True))
        for symbol in dict.fromkeys([*market.given_order, *market.symbols]):
            if symbol in by_symbol:
                self.adddata(by_symbol[symbol], name=symbol)
        self.broker = Broker(ledger, calendar, feeds)
        # As in backtrader, a strategy reaches a bar after its timers and before its observers.
        self._strategy_clock, self._observer_clock = copy(calendar), copy(calendar)

    def begin(
        self,
        strategy: type[bt.Strategy],
        params: Mapping[str, Any],
        analyzers: Iterable[Any] = (),
        sizer: Any = None,
    ) -> bt.Strategy:
        """Make the strategy. An analyzer or a sizer is a class, or a class and its keywords."""
        if strategy.next_open is not bt.Strategy.next_open:
            raise InputError(
                f"{strategy.__name__} defines next_open, which needs cheat-on-open and can read "
                "that day's close. Order in next() instead: it fills at the next open."
            )
        for analyzer in analyzers:
            _add(self.addanalyzer, analyzer)
        if sizer is not None:
            _add(self.addsizer, sizer)
        # AnnualReturn, and some strategies, read `stats.broker`.
        self.addobserver(bt.observers.Broker)
        self._event_stop, self._exactbars = False, 0
        self._dopreload = self._dorunonce = True
        self.runwriters, self.writers_csv = (), False
        for feed in self.datas:
            feed._start()
        if not self.runstrategies([(strategy, (), params)], predata=True):
            raise InputError(f"{strategy.__name__} skipped itself with these parameters.")
        del self.strategy._stop
        return self.strategy

    def finish(self) -> None:
        """Run to the last bar."""
        for step in self.steps:
            step()
        self.strategy._stop()

    def _add_timer(self, *args: Any, **keywords: Any) -> bt.Timer:
        if keywords.get("cheat"):
            raise InputError("A timer with cheat=True sees a bar before it has happened.")
        return super()._add_timer(*args, **keywords)

    def _disable_runonce(self) -> None:
        """Indicators that ask for this are stepped bar by bar, on their own."""

    def stop_writers(self, runstrats: list[bt.Strategy]) -> None:
        """There are no writers, so skip gathering their summary."""

    def _runonce(self, runstrats: list[bt.Strategy]) -> None:
        """Only get ready. backtrader stops the strategy next, which has to wait for `finish`."""
        self.strategy = strategy = runstrats[0]
        strategy._stop = lambda: None
        self.steps = self._steps(
            strategy, self._attach(strategy), Notifications(strategy, self._calendar)
        )

    def _steps(
        self, strategy: bt.Strategy, indicators: Indicators, notifications: Notifications
    ) -> Iterator[Callable[[], None]]:
        """The loop. On each bar it pauses with the strategy's `next`, for the caller to call."""
        calendar, broker = self._calendar, self.broker
        start = self._ledger.context.start
        ready = max(indicators.ready, start)
        self._observer_clock.row = start - 1
        cash, value = (line._all_bars for line in strategy.stats.broker.lines)
        only_broker = len(strategy.getobservers()) == 1 and not broker.fundmode
        for row in range(calendar.rows):
            calendar.row = row
            if row < start:
                indicators.step(row)
                continue
            if row == start:
                broker.mirror(self._ledger.held)
            if self._event_stop:
                # The strategy has stopped, but what it holds is still valued.
                self._ledger.open(row)
                self._ledger.close(row)
                continue
            broker.next()
            if broker.changes:
                notifications.add(broker.changes)
                broker.changes = []
            if self._timers:
                self._check_timers([strategy], self._timer_time(row))
            indicators.step(row)
            notifications.announce()
            status = strategy._minperstatus = ready - row
            yield (
                strategy.next if status < 0 else strategy.prenext if status else strategy.nextstart
            )
            strategy._next_analyzers(status, once=True)
            self._observer_clock.row = row
            if only_broker:
                cash[row], value[row] = broker.cash, broker.getvalue()
            else:
                strategy._next_observers(status, once=True)
            notifications.end_bar()

    def _attach(self, strategy: bt.Strategy) -> Indicators:
        clock, ledger = self._strategy_clock, self._ledger
        clock.show_on(strategy.lines.datetime)
        for line in strategy.lines:
            put_on_clock(line, clock)
        for observer in strategy.getobservers():
            for line in observer.lines:
                put_on_clock(line, self._observer_clock)
        for line in strategy.stats.broker.lines:
            np.frombuffer(line._all_bars)[: ledger.context.start] = ledger.cash
        replace_pending_targets(strategy)
        with clock.unveiled(), self._calendar.unveiled():
            indicators = Indicators(strategy, clock, min(feed.first for feed in self.datas))
        if isinstance(strategy, SignalStrategy):
            attach(strategy, ledger, self._scores, indicators.ready)
        return indicators

    def _timer_time(self, row: int) -> float:
        """A daily bar is complete at the end of its day, so a timer at any hour is due."""
        calendar = self._calendar
        if calendar.timeframe < bt.TimeFrame.Days:
            return calendar.numbers[row]
        moment = calendar.datetimes[row]
        return bt.date2num(moment.combine(moment, TIME_MAX))


def _add(add: Callable[..., Any], given: Any) -> None:
    kind, keywords = given if isinstance(given, tuple) and len(given) == 2 else (given, {})
    if not isinstance(kind, type) or not isinstance(keywords, Mapping):
        raise InputError(f"Give a class, or a pair of a class and its keywords, not {given!r}.")
    add(kind, **keywords)
