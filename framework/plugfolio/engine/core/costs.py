"""`Costs`: what the account would charge for trading, for an allocator to weigh."""

from typing import NamedTuple

import numpy as np

from plugfolio.arrays import Floats
from plugfolio.engine.core.context import TradingContext


class Costs(NamedTuple):
    """For each symbol, as known at a close."""

    # Commission, taxes and slippage, as fractions of the value traded.
    buy: Floats
    sell: Floats


def costs_on(context: TradingContext, row: int) -> Costs:
    account, tax = context.account, context.bars.taxes[row, context.board]
    both = account.slippage_bps / 1e4 + tax["per_share"] / context.at(
        "close", row, np.arange(len(tax))
    )
    return Costs(
        buy=account.commission("buy") + tax["buy"] + both,
        sell=account.commission("sell") + tax["sell"] + both,
    )
