"""`Replay`: trades target weights without backtrader's loop, to the same result."""

from collections.abc import Iterable, Mapping
from typing import Any

import backtrader as bt
import numpy as np

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.engine.adapter.loop import check_signals, run_backtrader
from plugfolio.engine.adapter.params import check_params
from plugfolio.engine.adapter.planner import Plan, Planner
from plugfolio.engine.adapter.strategy import SignalStrategy
from plugfolio.engine.core import accounting
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.ledger import Ledger
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.state import AccountState
from plugfolio.walkforward.signals import Signals

# A strategy that overrides one of these takes part in backtrader's loop.
_HOOKS = [
    name
    for name, value in {**vars(bt.LineIterator), **vars(bt.Strategy)}.items()
    if callable(value) and not isinstance(value, type)
] + ["__init__"]


class Replay:
    """Prepared once for a market and an account; safe to share between threads.

    A strategy that turns out to need backtrader is run through it, so results are never wrong.
    """

    def __init__(self, market: Market, start: int, account: Account) -> None:
        self.context = TradingContext(market, start, account)

    def supports(self, strategy: type[bt.Strategy], params: Mapping[str, Any]) -> bool:
        """Whether the strategy only sets target weights, and so can skip backtrader's loop."""
        return issubclass(strategy, SignalStrategy) and all(
            getattr(strategy, hook) is getattr(SignalStrategy, hook) for hook in _HOOKS
        )

    def equity(
        self, strategy: type[bt.Strategy], params: Mapping[str, Any], signals: Signals | None
    ) -> Floats:
        """The equity on each bar from the first decision day."""
        context = self.context
        account = context.new_book()
        if not (planned := self.plan(strategy, params, signals, account)):
            return run_backtrader(Ledger(context), strategy, params, signals).equity.to_numpy()
        equity = np.empty(len(context.market) - context.start)
        accounting.replay(context.exchange, account, *planned[1], equity)
        return equity

    def backtest(
        self, strategy: type[bt.Strategy], params: Mapping[str, Any], signals: Signals | None
    ) -> BacktestData:
        """The whole record, with orders and holdings."""
        ledger = Ledger(self.context)
        if not (planned := self.plan(strategy, params, signals, ledger.book, strict=True)):
            return run_backtrader(Ledger(self.context), strategy, params, signals)
        return follow(ledger, planned[1], planned[0].notes())

    def plan(
        self,
        strategy: type[bt.Strategy],
        params: Mapping[str, Any],
        signals: Signals | None,
        account: AccountState,
        strict: bool = False,
    ) -> tuple[Planner, Plan] | None:
        """Every rebalance, with the exits written into `account`; None if it needs backtrader."""
        params = check_params(strategy, params)
        check_signals(self.context.market, signals)
        if not self.supports(strategy, params):
            return None
        bare: Any = object.__new__(strategy)
        bare.p = bare.params = strategy.params()
        vars(bare.p).update(params)
        planner = Planner(bare, self.context, signals, account)
        try:
            return planner, planner.plan(strict)
        except (AttributeError, TypeError):
            # `weights` reached for a feed or the broker. A real fault is raised again in the loop.
            return None
        finally:
            # Or the two would keep each other, and the tables, until the collector next runs.
            del bare._planner


def follow(ledger: Ledger, plan: Plan, notes: Iterable[str] = ()) -> BacktestData:
    """Step a ledger through a plan, keeping the record that the compiled loop leaves out."""
    rows, weights, scores, slots = plan
    turns = {row: turn for turn, row in enumerate(rows.tolist())}
    start = ledger.context.start
    for row in range(start, len(ledger.context.market)):
        if row > start:
            ledger.open(row)
        ledger.close(row)
        if (turn := turns.get(row)) is not None:
            ledger.rebalance(row, weights[turn], scores[turn], int(slots[turn]))
    return ledger.outcome(notes)
