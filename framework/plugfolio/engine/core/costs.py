"""`Costs`: what the account would charge for trading, for an allocator to weigh."""

from typing import NamedTuple

import numpy as np

from plugfolio.arrays import Floats
from plugfolio.engine.core.accounting import price_impact
from plugfolio.engine.core.context import TradingContext


class Costs(NamedTuple):
    """As known at a close, in fractions of equity. An array has a value for each symbol.

    Buying a weight x costs `buy * x + impact * x ** 1.5`, and for the order itself
    `max(flat_fee, min_fee - commission * x)`. A symbol without a price has NaN.
    """

    # Commission, taxes and slippage.
    buy: Floats
    sell: Floats
    impact: Floats
    commission: float
    flat_fee: float
    min_fee: Floats
    # For holding a short weight of 1 over one bar.
    borrow: float
    # The weight of one lot, and of the smallest order; 0 where any fraction can be traded.
    lot: Floats
    min_order: Floats


def costs_on(context: TradingContext, row: int, equity: float) -> Costs:
    account, tax = context.account, context.bars.taxes[row]
    board, every = context.board, np.arange(len(context.board))
    close = context.at("close", row, every)
    both = account.slippage_bps / 1e4 + tax["per_share"][board] / close
    scale = context.at("impact", row, every) if account.impact else 0.0
    lot = context.by_symbol("lot")
    return Costs(
        buy=account.commission("buy") + tax["buy"][board] + both,
        sell=account.commission("sell") + tax["sell"][board] + both,
        impact=price_impact(account.impact, scale, equity / close),
        commission=(account.commission("buy") + account.commission("sell")) / 2,
        flat_fee=account.flat_fee / equity,
        min_fee=context.by_symbol("min_fee") / equity,
        borrow=account.borrow_bps / 1e4 / context.periods_per_year,
        lot=lot * close / equity,
        min_order=(lot > 0) * context.by_symbol("min_order") * close / equity,
    )
