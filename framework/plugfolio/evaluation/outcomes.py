"""A model's forecasts as prices, beside what happened and beside a forecast of no change."""

import numpy as np
import pandas as pd

from plugfolio.data.market import Market
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.evaluation.attribution import mean_weights
from plugfolio.evaluation.symbol_bars import symbol_bars
from plugfolio.walkforward.signals import Signals

_MOST_SYMBOLS = 20


def outcomes(
    market: Market, signals: Signals, backtest: BacktestData, fill: str = "open"
) -> pd.DataFrame:
    """symbol, date, forecast, outcome and no_change, from scores that are expected returns.

    A score is the return from the next bar's `fill` to the same price `horizon` bars later, which
    is the row's `date`. No change is the first of those prices. The model's largest positions
    come first, and then the symbols that it forecast most often.
    """
    start = len(market) - len(backtest.equity)
    counts = pd.Series(np.isfinite(signals.scores[start:]).sum(axis=0), market.symbols)
    held = mean_weights(backtest.holdings, backtest.equity)["symbol"]
    often = counts.sort_values(ascending=False, kind="stable").index
    symbols = [symbol for symbol in dict.fromkeys([*held, *often]) if counts[symbol]]
    parts = [pd.DataFrame(columns=["symbol", "date", "forecast", "outcome", "no_change"])]
    for symbol in symbols[:_MOST_SYMBOLS]:
        bars = symbol_bars(market, symbol, start).reindex(market.dates[start:])
        price = bars.get(fill, bars["close"])
        before = price.shift(signals.horizon)
        scores = pd.Series(signals.scores[start:, market.positions([symbol])[0]], price.index)
        forecast = before * (1 + scores.shift(1 + signals.horizon))
        columns = {"forecast": forecast, "outcome": price, "no_change": before}
        parts.append(pd.DataFrame({"symbol": symbol, "date": price.index, **columns}).dropna())
    return pd.concat(parts[1:] or parts, ignore_index=True)
