"""Round trips: each position from its opening to its close, with its profit after fees."""

import numpy as np
import pandas as pd

from plugfolio.engine.core.outcome import BacktestData

# A position this small beside the fill that left it is rounding.
_FLAT = 1e-9


def round_trips(backtest: BacktestData) -> pd.DataFrame:
    """symbol, opened, closed, shares, profit, return and bars, in the order of opening.

    `shares` is all that was bought, or negative for a short, and `return` is the profit over its
    cost. A trip that is still open has no `closed`, and is valued at the last close. A fill that
    reverses a position ends one trip and starts the next, and they share its fee. Borrowing costs
    belong to no trip.
    """
    fills, dates = _fills(backtest), backtest.equity.index
    shares, after = fills["shares"].to_numpy(float), fills["after"].to_numpy(float)
    before = after - shares
    before, after = (np.where(abs(x) > _FLAT * abs(shares), x, 0.0) for x in (before, after))
    reverses = before * after < 0
    starts = (before == 0) | reverses | ~fills["symbol"].duplicated().to_numpy()
    trip, count = starts.cumsum() - 1, int(starts.sum())

    price = fills["price"].to_numpy(float)
    cash = -shares * price - fills["fee"].to_numpy(float)
    closing = np.where(reverses, cash * -before / shares, 0.0)
    entered = np.where(reverses, after, np.where(shares * after > 0, shares, 0.0))
    profit = np.bincount(trip, cash - closing, count).astype(float)
    profit[trip[reverses] - 1] += closing[reverses]

    first = np.flatnonzero(starts)
    last = np.searchsorted(trip, np.arange(count), side="right") - 1
    # A trip that was reversed ends on the next one's first fill.
    reversed_by_next = np.append(reverses, False)[last + 1]
    still_open = (after[last] != 0) & ~reversed_by_next
    rows = dates.get_indexer(fills["date"])
    ends = np.where(still_open, len(dates) - 1, rows[last + reversed_by_next])
    symbols = pd.Index(fills["symbol"]).take(first)
    final = backtest.holdings[backtest.holdings["date"] == dates[-1]].set_index("symbol")["value"]
    profit[still_open] += final.reindex(symbols[still_open], fill_value=0.0).to_numpy(float)
    cost = np.bincount(trip, abs(entered * price), count)
    trips = {
        "symbol": symbols,
        "opened": dates[rows[first]],
        "closed": dates[ends].where(~still_open),
        "shares": np.bincount(trip, entered, count),
        "profit": profit,
        "return": profit / np.where(cost > 0, cost, np.nan),
        "bars": ends - rows[first],
    }
    return pd.DataFrame(trips).sort_values("opened", kind="stable", ignore_index=True)


def trip_summary(trips: pd.DataFrame) -> dict[str, float]:
    """The count, win rate, profit factor, mean profit and mean bars of the trips that closed.

    The profit factor is the winners' profit over the losers' loss, and NaN without a loser.
    """
    closed = trips[trips["closed"].notna()]
    profit = closed["profit"]
    lost = -profit[profit < 0].sum()
    return {
        "trades": len(closed),
        "win_rate": float((profit > 0).mean()),
        "profit_factor": float(profit[profit > 0].sum() / lost) if lost else np.nan,
        "expectancy": float(profit.mean()),
        "holding_bars": float(closed["bars"].mean()),
    }


def _fills(backtest: BacktestData) -> pd.DataFrame:
    """Every change of a position, by symbol and then in order, with the shares held `after` it."""
    columns = ["date", "symbol", "shares", "price", "fee"]
    fills = backtest.orders[columns]
    if len(settled := backtest.settlements):
        early = settled["reason"] == "reopened"
        sales = settled.assign(shares=-settled["shares"], fee=0.0)[columns]
        fills = pd.concat([sales[early], fills, sales[~early]])
    fills = fills[fills["shares"] != 0].sort_values(["symbol", "date"], kind="stable")
    # Splits and dividends change a holding between fills, so count back from each day's close.
    holdings = backtest.holdings
    held = holdings.loc[holdings["date"].isin(fills["date"].unique()), columns[:3]]
    fills = fills.merge(held.rename(columns={"shares": "held"}), how="left", on=columns[:2])
    to_the_close = fills[::-1].groupby(columns[:2], sort=False, observed=True)["shares"].cumsum()
    return fills.assign(after=fills["held"].fillna(0.0) - to_the_close + fills["shares"])
