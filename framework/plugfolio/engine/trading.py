"""What a study trades: a model's strategy, buy-and-hold, and tomorrow's orders."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import backtrader as bt
import pandas as pd

from plugfolio.data.market import Market
from plugfolio.engine.adapter.loop import run_backtrader
from plugfolio.engine.adapter.params import check_params as check_params
from plugfolio.engine.adapter.strategy import as_strategy as as_strategy
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.accounting import Reason
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.ledger import WORDING, Ledger, simulate
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.schedule import Schedule
from plugfolio.walkforward.signals import Signals

_NOTABLE_CASH = 0.01


def trade(
    market: Market,
    strategy: type[bt.Strategy],
    params: Mapping[str, Any],
    signals: Signals | None,
    start: int,
    account: Account,
) -> BacktestData:
    """Run a strategy through backtrader from row `start`, its first decision day."""
    return run_backtrader(
        Ledger(TradingContext(market, start, account)), as_strategy(strategy), params, signals
    )


def buy_and_hold(market: Market, start: int, account: Account) -> BacktestData:
    """Equal amounts of each symbol eligible on row `start`, in fractional shares, left alone."""
    ledger = Ledger(TradingContext(market, start, account.model_copy(update={"fractional": True})))
    chosen = market.eligible[start : start + 1]
    weights = chosen / max(chosen.sum(), 1)
    result = simulate(ledger, [Schedule.of([start], weights)]).outcome()
    # Sharing out the cash is this baseline's whole order, not a shortfall in it.
    orders = result.orders
    shared = (orders.status == "cut") & (orders.reason == WORDING[Reason.CASH])
    orders.loc[shared, ["status", "reason"]] = "filled", ""
    return replace(result, notes=(*result.notes, *_idle_cash(result)))


def _idle_cash(baseline: BacktestData) -> list[str]:
    """Other rows put spare cash to work at their next rebalance; the baseline never does."""
    idle = baseline.cash.min() / baseline.cash.iloc[0]
    if idle < _NOTABLE_CASH or len(baseline.cash) == 1:
        return []
    return [
        f"Buy-and-hold left {idle:.1%} of its cash unspent, because its orders were sized at the "
        "first close and then filled lower or not in full. A start one bar later may avoid that."
    ]


def next_orders(
    market: Market,
    strategy: type[bt.Strategy],
    params: Mapping[str, Any],
    signals: Signals | None,
    account: Account,
    holdings: Mapping[str, float],
    cash: float,
) -> pd.DataFrame:
    """What the strategy orders at the last close, if it has these raw shares and this cash."""
    ledger = Ledger(TradingContext(market, len(market) - 1, account))
    held = ledger.hold(holdings, cash)
    return run_backtrader(ledger, as_strategy(strategy), params, signals, held=held).next_orders
