"""What a backtest's records say of its turnover, its costs and where its profit came from."""

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats
from plugfolio.data.market import Market
from plugfolio.engine.core.outcome import BacktestData


def turnover(backtest: BacktestData) -> float:
    """Times a year that the portfolio is replaced: half of all purchases and sales, over equity."""
    years = (len(backtest.equity) - 1) / backtest.periods_per_year
    return (
        _over_equity(backtest, traded_values(backtest.orders).abs()) / 2 / years
        if years
        else np.nan
    )


def break_even_bps(backtest: BacktestData, baseline: pd.Series) -> float:
    """The cost of trading, all told, at which the backtest would end level with `baseline`.

    In basis points of the value traded, to first order. 0 if it trails even when trading is free.
    """
    traded = _over_equity(backtest, traded_values(backtest.orders).abs())
    ends = backtest.equity.iloc[-1], baseline.iloc[-1]
    if not traded or min(ends) <= 0:
        return np.nan
    spare = np.log(ends[0] / ends[1]) + _over_equity(backtest, costs_of(backtest.orders))
    return max(0.0, 1e4 * spare / traded)


def paid_bps(backtest: BacktestData) -> float:
    """Fees, taxes, slippage and impact, weighed as `break_even_bps` weighs the value traded."""
    traded = _over_equity(backtest, traded_values(backtest.orders).abs())
    return 1e4 * _over_equity(backtest, costs_of(backtest.orders)) / traded if traded else np.nan


def costs_of(orders: pd.DataFrame) -> pd.Series:
    return orders["fee"] + orders["slippage"]


def suspect_share(backtest: BacktestData, market: Market, suspect: Bools) -> float:
    """The profit made on `suspect` bars, over the size of the whole profit or loss."""
    symbols = pd.Index(market.symbols)
    doubted = symbols[suspect[-len(backtest.equity) :].any(axis=0)]
    holdings, orders, settlements = (
        table[table["symbol"].isin(doubted)]
        for table in (backtest.holdings, backtest.orders, backtest.settlements)
    )

    def on_suspect_bars(table: pd.DataFrame, amounts: pd.Series, later: int = 0) -> float:
        rows = market.dates.get_indexer(table["date"]) + later
        columns = symbols.get_indexer(table["symbol"])
        inside = rows < len(market)
        return amounts.to_numpy()[inside][suspect[rows[inside], columns[inside]]].sum()

    # A bar's profit is the position after it, less the position before and the money put in.
    profit = (
        on_suspect_bars(holdings, holdings["value"])
        - on_suspect_bars(holdings, holdings["value"], later=1)
        - on_suspect_bars(orders, traded_values(orders))
        + on_suspect_bars(settlements, traded_values(settlements))
    )
    whole = abs(backtest.equity.iloc[-1] - backtest.equity.iloc[0])
    return profit / whole if whole else np.nan


def traded_values(trades: pd.DataFrame) -> pd.Series:
    """Signed, and 0 for an order that was refused."""
    return (trades["shares"] * trades["price"]).astype(float).fillna(0)


def _over_equity(backtest: BacktestData, amounts: pd.Series) -> float:
    """The sum of an amount for each order, each over the equity at the close before it."""
    before: Floats = backtest.equity.shift().reindex(backtest.orders["date"]).to_numpy()
    return float((amounts.to_numpy(float)[before > 0] / before[before > 0]).sum())
