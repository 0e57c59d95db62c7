"""Daily rebalances of 300 Chinese stocks, for our solver and its peer: 15 factors, 10 bp a trade.

Long only and fully invested, with 3% a stock. "Every limit" adds market impact, and against equal
weights: 0.3 points a sector, 0.4% turnover and a 0.5% tracking error, so that each of them binds.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

STOCKS, FACTORS, LOOKBACK = 300, 15, 500
AVERSION, COST, CAP, CASH = 5.0, 0.001, 0.03, 1e8
SECTOR, TURNOVER, VARIANCE, DAILY_VALUE = 0.003, 0.004, 0.005**2 / 252, 3e8


class Rebalances(NamedTuple):
    returns: pd.DataFrame
    days: pd.DatetimeIndex
    # One for each of `days`.
    gains: np.ndarray
    loadings: np.ndarray
    specific: np.ndarray
    # Stocks x sectors, of 0 and 1.
    sectors: pd.DataFrame


def rebalances(folder, count):
    bars = pd.read_parquet(
        Path(folder) / "daily.parquet", columns=["date", "symbol", "close", "adj_factor"]
    )
    bars = bars.assign(date=pd.to_datetime(bars["date"]), symbol=bars["symbol"].astype(str))
    bars["price"] = bars["close"] * bars["adj_factor"]
    prices = bars.pivot(index="date", columns="symbol", values="price").loc["2016":"2019"]
    prices = prices[prices.count().nlargest(STOCKS).index.sort_values()]
    returns = prices.ffill().pct_change().fillna(0)
    first, models = returns.index.searchsorted("2019-01-01"), []
    for step in range(count + 1):
        past = returns.to_numpy()[first + step - LOOKBACK : first + step]
        if step % 20 == 0:
            variances, vectors = np.linalg.eigh(np.cov(past.T))
            loadings = vectors[:, -FACTORS:] * np.sqrt(variances[-FACTORS:])
            specific = np.maximum(past.var(axis=0) - (loadings**2).sum(axis=1), 1e-5)
        reversal = -past[-5:].sum(axis=0)
        gain = 0.03 * np.sqrt(specific) * (reversal - reversal.mean()) / reversal.std()
        models.append((gain, loadings, specific))
    sectors = pd.read_csv(Path(folder) / "sectors.csv", index_col="symbol")["sector"]
    return Rebalances(
        returns,
        returns.index[first : first + count + 1],
        *map(np.array, zip(*models, strict=True)),
        pd.get_dummies(sectors[returns.columns], dtype=float),
    )
