"""One symbol's bars, as a price chart shows them."""

import pandas as pd

from plugfolio.data.market import PRICES, Market


def symbol_bars(market: Market, symbol: str, start: int = 0) -> pd.DataFrame:
    """The bars that traded from row `start`, adjusted so that the latest prices read as quoted.

    It has `close`, whichever of `open`, `high`, `low` and `volume` the market has, and `factor`,
    which multiplies a raw price of that day.
    """
    one = market.select([symbol])
    factor = one.array("factor")[:, 0]
    factor = factor / factor[-1]
    columns = {name: one.array(f"raw_{name}")[:, 0] * factor for name in PRICES if one.has(name)}
    if one.has("volume"):
        columns["volume"] = one.array("volume")[:, 0] / factor
    bars = pd.DataFrame(columns | {"factor": factor}, one.dates)
    return bars[start:][one.traded[start:, 0]]
