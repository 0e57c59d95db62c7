"""What a study trades: a model's strategy, buy-and-hold, and tomorrow's orders."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import backtrader as bt
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.engine.adapter.loop import run_backtrader
from plugfolio.engine.adapter.replayed import Replayed
from plugfolio.engine.adapter.strategy import SignalStrategy, as_strategy, wrapped_allocator
from plugfolio.engine.core import accounting
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.accounting import Reason
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.ledger import Ledger, simulate
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.periods import bars_in, due_rows, later_bars, period_ends
from plugfolio.engine.core.schedule import Schedule
from plugfolio.engine.replay import Replay
from plugfolio.walkforward.signals import Signals

_NOTABLE_CASH = 0.01


def trade(
    market: Market,
    strategy: type[bt.Strategy],
    params: Mapping[str, Any],
    signals: Signals | None,
    start: int,
    account: Account,
    *,
    sizer: Any = None,
    analyzers: Iterable[Any] = (),
) -> BacktestData:
    """Run a strategy through backtrader from row `start`, its first decision day."""
    ledger = Ledger(TradingContext(market, start, account))
    return run_backtrader(ledger, strategy, params, signals, analyzers=analyzers, sizer=sizer)


def buy_and_hold(market: Market, start: int, account: Account) -> BacktestData:
    """Equal amounts of each symbol eligible on row `start`, in fractional shares, left alone."""
    result = _held(market, start, account, record=True).outcome()
    # Sharing out the cash is this baseline's whole order, not a shortfall in it.
    orders = result.orders
    shared = (orders.status == "cut") & (orders.reason == Reason.NOT_ENOUGH_CASH.words)
    orders.loc[shared, ["status", "reason"]] = "filled", ""
    return replace(result, notes=(*result.notes, *_idle_cash(result)))


def buy_and_hold_equity(market: Market, start: int, account: Account) -> Floats:
    return _held(market, start, account, record=False).curve


def _held(market: Market, start: int, account: Account, record: bool) -> Ledger:
    in_fractions = account.model_copy(update={"fractional": True})
    ledger = Ledger(TradingContext(market, start, in_fractions, market.packed), record)
    chosen = market.window(start, start + 1).eligible
    return simulate(ledger, [Schedule.of([start], chosen / max(chosen.sum(), 1))])


def _idle_cash(baseline: BacktestData) -> list[str]:
    """Other rows put spare cash to work at their next rebalance; the baseline never does."""
    idle = baseline.cash.min() / baseline.cash.iloc[0]
    if idle < _NOTABLE_CASH or len(baseline.cash) == 1:
        return []
    last = baseline.orders.drop_duplicates("symbol", keep="last")
    unfilled = last[last.status != "filled"]
    cause = "its orders were sized at the first close and then filled lower"
    remedy = "A start one bar later may avoid that"
    if ((unfilled.wanted - unfilled.shares) * unfilled.price).sum() > baseline.cash.min() / 2:
        reason = unfilled.reason.mode()[0]
        cause = f"{len(unfilled):,} of its {len(last):,} orders never filled in full ({reason})"
        remedy = "See its orders"
        if reason == Reason.NOT_ENOUGH_CASH.words:
            cause = f"the fees on {len(unfilled):,} of its orders were more than their share of it"
            remedy = "Use more cash, fewer symbols, or a lower flat_fee or min_fee"
    return [f"Buy-and-hold left {idle:.1%} of its cash unspent, because {cause}. {remedy}."]


class NextOrders(NamedTuple):
    """The orders for the open after the last bar."""

    # symbol, weight, held, shares, price
    table: pd.DataFrame
    # Whether the strategy's own schedule decides on the last bar.
    due: bool
    # The likely date of its next decision after that, if it has a schedule.
    next_rebalance: pd.Timestamp | None


def next_orders(
    market: Market,
    strategy: type[bt.Strategy],
    params: Mapping[str, Any],
    signals: Signals | None,
    account: Account,
    holdings: Mapping[str, float],
    cash: float,
    *,
    start: int | None = None,
    now: bool = False,
) -> NextOrders:
    """What the strategy orders at the last close, if it has these raw shares and this cash.

    It keeps to the schedule that it was tested on from row `start`, unless told to trade `now`.
    """
    strategy, last = as_strategy(strategy), len(market) - 1
    first, due, following = last if start is None else start, True, None
    if issubclass(strategy, SignalStrategy):
        due, following = _keeps_to(Replay(market, first, account), strategy, params, signals)
    wraps = wrapped_allocator(strategy) is not None
    ledger = Ledger(TradingContext(market, last, account, market.packed and wraps))
    ledger.since = first
    ledger.hold(holdings, cash)
    if not (due or now):
        traded = simulate(ledger, []).outcome()
    elif wraps:
        traded = Replayed(ledger, strategy, params, signals).outcome()
    else:
        traded = run_backtrader(ledger, strategy, params, signals)
    return NextOrders(traded.next_orders, due, following)


def orderable(
    market: Market, account: Account, holdings: Mapping[str, float], orders: Mapping[str, float]
) -> dict[str, float]:
    """Each signed order, cut to what the exchange accepts from an account with these holdings."""
    ledger = Ledger(TradingContext(market, len(market) - 1, account, market.packed))
    ledger.hold(holdings, 0)
    held = ledger.state.holdings[market.positions(orders)]
    return {
        symbol: accounting.orderable(holding, float(shares)) + 0.0
        for holding, (symbol, shares) in zip(held, orders.items(), strict=True)
    }


def _keeps_to(
    replay: Replay, strategy: Any, params: Mapping[str, Any], signals: Signals | None
) -> tuple[bool, pd.Timestamp | None]:
    """Whether the tested schedule decides on the last bar, and when it next will."""
    dates, last = replay.context.market.dates, len(replay.context.market) - 1
    if replay.supports(strategy):
        rebalancer = Replayed(Ledger(replay.context), strategy, params, signals).rebalancer
    else:
        # Its first decision may wait for its indicators.
        rebalancer = replay.backtest(strategy, params, signals).strategy._rebalancer
    every, due = rebalancer.every, last in rebalancer.rows
    if not isinstance(every, int) and last - 1 in rebalancer.rows[1:]:
        # Yesterday turned out to end its period only now, because a holiday followed it.
        due |= not period_ends(dates[:-1], every)[-1]
    year = replay.context.periods_per_year
    ahead = int(min(2 * bars_in(every, year), year) + 1)
    calendar = dates.tz_localize(None).append(later_bars(dates, ahead))
    rows = due_rows(calendar, rebalancer.first, every)
    return due, calendar[rows[rows > last][0]] if rows[-1] > last else None
