"""`Replay`: trades target weights without backtrader's loop, to the same result."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.engine.adapter.loop import run_backtrader
from plugfolio.engine.adapter.params import check_params
from plugfolio.engine.adapter.strategy import as_strategy, rebalancer_for, wrapped_allocator
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.allocator import TableAllocator
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.ledger import Ledger, simulate
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.rebalancer import Rebalancer
from plugfolio.engine.core.schedule import NO_REBALANCE, Schedule, splice
from plugfolio.walkforward.signals import Signals


class Replay:
    """Prepared once for a market and an account; safe to share between threads.

    A strategy that does more than wrap an allocator is run through backtrader's loop.
    """

    def __init__(self, market: Market, start: int, account: Account) -> None:
        self.context = TradingContext(market, start, account, market.packed)

    @staticmethod
    def supports(strategy: Any, params: Mapping[str, Any] | None = None) -> bool:
        """Whether the strategy only wraps an allocator, and so skips backtrader's loop."""
        return wrapped_allocator(as_strategy(strategy)) is not None

    @staticmethod
    def by_table(strategy: Any) -> bool:
        """Whether it works out many days' weights at once from the scores, which is fastest."""
        return issubclass(wrapped_allocator(as_strategy(strategy)) or object, TableAllocator)

    def equity(
        self, strategy: Any, params: Mapping[str, Any], signals: Signals | None, memo: Any = None
    ) -> Floats:
        """The equity on each bar from the first decision day.

        Runs of one strategy that get the same dict as `memo` share what its allocator remembers.
        """
        if not self.supports(strategy):
            return self.backtest(strategy, params, signals).equity.to_numpy()
        return self._unrecorded(strategy, params, signals, memo).curve

    def backtest(
        self, strategy: Any, params: Mapping[str, Any], signals: Signals | None
    ) -> BacktestData:
        """The whole record, with orders and holdings. Each day's weights are asked for alone."""
        strategy, context = as_strategy(strategy), self.context
        if not self.supports(strategy):
            if context.layout.packed:
                context = TradingContext(context.market, context.start, context.account)
            return run_backtrader(Ledger(context), strategy, params, signals)
        return self.on(Ledger(context), strategy, params, signals)

    @staticmethod
    def on(
        ledger: Ledger, strategy: Any, params: Mapping[str, Any], signals: Signals | None
    ) -> BacktestData:
        """Trade a strategy that only wraps an allocator in this ledger, which may have holdings."""
        rebalancer = rebalancer_for(strategy, check_params(strategy, params), ledger, signals)
        return simulate(ledger, rebalancer.schedules()).outcome(rebalancer.notes())

    def rebalancer(
        self, strategy: Any, params: Mapping[str, Any], signals: Signals | None
    ) -> Rebalancer:
        """What knows a signal strategy's decision days. They may wait for its indicators."""
        if not self.supports(strategy):
            return self.backtest(strategy, params, signals).strategy._rebalancer
        return rebalancer_for(
            strategy, check_params(strategy, params), Ledger(self.context), signals
        )

    def schedule(
        self, strategy: Any, params: Mapping[str, Any], signals: Signals | None
    ) -> Schedule:
        """Its rebalances, for another account to follow."""
        if not self.supports(strategy):
            return self.copied(self.backtest(strategy, params, signals))
        return self._unrecorded(strategy, params, signals).schedule or NO_REBALANCE

    def copied(self, backtest: BacktestData) -> Schedule:
        """Its schedule; or if it placed its own orders, what it held after each day's trades."""
        market = self.context.market
        if backtest.schedule is not None:
            return backtest.schedule
        days = pd.DatetimeIndex(backtest.orders.query("shares != 0")["date"].unique())
        values = backtest.holdings.pivot(index="date", columns="symbol", values="value")
        held = values.reindex(index=days, columns=list(market.symbols)).astype(float)
        weights = held.div(backtest.equity[days], axis=0).fillna(0).to_numpy()
        return Schedule.of(market.dates.get_indexer(days), weights)

    def follow(self, schedules: Mapping[int, Schedule]) -> BacktestData:
        """Trade each schedule from its row until the next, in one account that pays to switch."""
        return replace(simulate(Ledger(self.context), splice(schedules)).outcome(), schedule=None)

    def _unrecorded(
        self, strategy: Any, params: Mapping[str, Any], signals: Signals | None, memo: Any = None
    ) -> Ledger:
        strategy, ledger = as_strategy(strategy), Ledger(self.context, record=False)
        rebalancer = rebalancer_for(strategy, check_params(strategy, params), ledger, signals, memo)
        schedules = rebalancer.tables() if self.by_table(strategy) else rebalancer.schedules()
        return simulate(ledger, schedules)
