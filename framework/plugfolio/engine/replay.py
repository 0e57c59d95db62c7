"""`Replay`: trades target weights without backtrader's loop, to the same result."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.engine.adapter.loop import run_backtrader
from plugfolio.engine.adapter.replayed import Replayed
from plugfolio.engine.adapter.strategy import as_strategy, by_table, only_sets_weights
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.ledger import Ledger, simulate
from plugfolio.engine.core.outcome import BacktestData, Memo
from plugfolio.engine.core.schedule import Schedule, splice
from plugfolio.walkforward.signals import Signals


class Replay:
    """Prepared once for a market and an account; safe to share between threads.

    A strategy that does more than set weights is run through backtrader's loop.
    """

    def __init__(self, market: Market, start: int, account: Account) -> None:
        self.context = TradingContext(market, start, account, market.packed)

    @staticmethod
    def supports(strategy: Any) -> bool:
        """Whether the strategy only sets weights, and so can skip backtrader's loop."""
        return only_sets_weights(as_strategy(strategy))

    @staticmethod
    def by_table(strategy: Any) -> bool:
        """Whether it works out many days' weights at once from the scores, which is fastest."""
        return by_table(as_strategy(strategy))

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
        if not self.supports(strategy):
            return run_backtrader(Ledger(self.context.unpacked()), strategy, params, signals)
        replayed = Replayed(Ledger(self.context), strategy, params, signals, memo := Memo())
        return replace(replayed.outcome(), memo=memo)

    def schedule(
        self, strategy: Any, params: Mapping[str, Any], signals: Signals | None
    ) -> Schedule:
        """Its rebalances, for another account to follow."""
        if not self.supports(strategy):
            return self.copied(self.backtest(strategy, params, signals))
        ledger = self._unrecorded(strategy, params, signals)
        return ledger.schedule or self.copied(ledger.outcome())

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
        ledger = Ledger(self.context, record=False)
        return Replayed(ledger, strategy, params, signals, memo).trade(at_once=True)
