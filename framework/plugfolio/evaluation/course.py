"""`Course`: a strategy's decisions, taken once and then traded in any account."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.engine.adapter.planner import Plan
from plugfolio.engine.adapter.strategy import NO_LIMIT
from plugfolio.engine.core import accounting
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.state import AccountState
from plugfolio.engine.replay import Replay
from plugfolio.walkforward.signals import Signals

# What a strategy sets in the account that it trades.
_TERMS = ["invested", "replace", "stop_loss", "take_profit", "volatility", "volatility_bars"]


class Course(NamedTuple):
    """What to hold from each decision day, and the strategy's exits and limits."""

    plan: Plan
    terms: np.ndarray

    @classmethod
    def planned(
        cls, replay: Replay, strategy: Any, params: dict[str, Any], signals: Signals
    ) -> Course | None:
        """None for a strategy that needs backtrader's loop."""
        account = replay.context.new_book()
        planned = replay.plan(strategy, params, signals, account)
        return cls(planned[1], account.account) if planned else None

    @classmethod
    def copied(cls, replay: Replay, backtest: BacktestData) -> Course:
        """The weights that `backtest` held at the close of each day on which it traded."""
        market, orders = replay.context.market, backtest.orders
        days = pd.DatetimeIndex(orders.loc[orders["shares"] != 0, "date"].unique())
        values = backtest.holdings.pivot(index="date", columns="symbol", values="value")
        held = values.reindex(index=days, columns=list(market.symbols)).astype(float)
        weights = held.div(backtest.equity[days], axis=0).fillna(0).to_numpy().copy(order="C")
        plan = market.dates.get_indexer(days), weights, weights, np.full(len(days), NO_LIMIT)
        return cls(plan, replay.context.new_book().account)

    def set_terms(self, account: AccountState) -> None:
        account.account[_TERMS] = self.terms[_TERMS]

    def equity(self, replay: Replay) -> Floats:
        """On each bar from the first decision day, in the replay's market and account."""
        context = replay.context
        account, equity = context.new_book(), np.empty(len(context.market) - context.start)
        self.set_terms(account)
        accounting.replay(context.exchange, account, *self.plan, equity)
        return equity
