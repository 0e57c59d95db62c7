"""`BacktestData`: what trading one strategy gave."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from plugfolio.engine.core.schedule import Schedule


class Memo(dict[Hashable, Any]):
    """What an allocator remembered. That may be anything, so it is sent to no other process."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


@dataclass(frozen=True, eq=False)
class BacktestData:
    """One row a bar from the first decision day. Shares and prices are raw, as a broker's are."""

    equity: pd.Series
    cash: pd.Series
    # date, symbol, shares, price, fee, status ("filled", "cut" or "refused"), reason,
    # wanted (the signed shares ordered), slippage (the money lost to slippage and impact)
    orders: pd.DataFrame
    # date, symbol, shares, value: every open position at every close
    holdings: pd.DataFrame
    # date, symbol, shares, price, reason, traded_again
    settlements: pd.DataFrame
    # symbol, weight, held, shares, price: the targets and signed orders for the next open
    next_orders: pd.DataFrame
    periods_per_year: float
    # What a reader must know to judge the result, in sentences.
    notes: tuple[str, ...] = ()
    # The backtrader strategy as it finished, with its analyzers; None after a replay.
    strategy: Any = None
    # Its rebalances, to trade again on other terms. None without any, or with orders of its own.
    schedule: Schedule | None = None
    # How it was traded, in sentences that call for no action.
    details: tuple[str, ...] = ()
    # What each of the strategy's analyzers found, by its name, in plain dicts.
    analyses: dict[str, Any] = field(default_factory=dict)
    memo: Memo = field(default_factory=Memo, repr=False)
