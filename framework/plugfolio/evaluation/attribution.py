"""Where a backtest's profit came from. Each table sums to the change in equity, year by year."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats, Ints
from plugfolio.data.market import Market
from plugfolio.data.packed import row_blocks
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.evaluation.symbol_bars import symbol_bars
from plugfolio.evaluation.turnover import costs_of, traded_values

# The symbol and the sector of interest and borrowing fees, which belong to no trade.
CASH = "(cash)"
NO_SECTOR = "Unknown"
SOURCES = ("market", "size", "selection", "costs", "cash")
# The first of these that the market has gives a company's size.
_SIZE_COLUMNS = ("market_cap", "total_shares", "float_shares")
# A smaller share of equity than this is left by rounding.
_ROUNDING = 1e-9
_POSITIONS = 3


class Attribution:
    """Splits the profit of backtests that run from row `start` of `market` to its end."""

    def __init__(self, market: Market, start: int, fill: str = "open") -> None:
        self._market, self._start = market, start
        self._fills_at_open = fill == "open" and market.has("open")
        self._size_column = next(filter(market.has, _SIZE_COLUMNS), None)
        # Holdings of the first bar are the opening position, so a year's profit is in later bars.
        self._years, self._year_of = np.unique(market.dates.year[start + 1 :], return_inverse=True)
        # The first bar, and then the last bar of each year.
        self._ends = start + np.concatenate([[0], np.cumsum(np.bincount(self._year_of))])

    def tables(self, backtest: BacktestData) -> dict[str, pd.DataFrame]:
        """The tables "attribution" and "sources" of one backtest."""
        by_symbol = self._by_symbol(backtest)
        equity = backtest.equity.to_numpy()[self._ends - self._start]
        change = pd.Series(np.diff(equity), self._years)
        traded = by_symbol.groupby("year")["profit"].sum().reindex(self._years, fill_value=0)
        cash = (change - traded).where(lambda rest: rest.abs() > _ROUNDING * abs(equity).max())
        unowned = {"symbol": CASH, "sector": CASH, "year": self._years, "profit": cash.to_numpy()}
        attribution = pd.concat([by_symbol, pd.DataFrame(unowned).dropna()], ignore_index=True)

        orders = backtest.orders
        sources = self._exposures(backtest.holdings, orders)
        paid = costs_of(orders).to_numpy(float)
        sources["costs"] = 0 - self._yearly(self._rows(orders), paid)
        sources["cash"] = cash.fillna(0).to_numpy()
        sources["selection"] = change.to_numpy() - sources.sum(axis=1)
        sources = sources[list(SOURCES)].rename_axis("year").reset_index()
        return {"attribution": attribution, "sources": sources}

    def _by_symbol(self, backtest: BacktestData) -> pd.DataFrame:
        """A year's profit is the position after it, less the one before and the money put in."""
        orders, settlements, holdings = backtest.orders, backtest.settlements, backtest.holdings
        at_ends = holdings[holdings["date"].isin(self._market.dates[self._ends])]
        values = at_ends["value"].to_numpy(float)
        flows = [
            (orders, 0, -(traded_values(orders) + orders["fee"]).to_numpy(float)),
            (settlements, 0, traded_values(settlements).to_numpy()),
            (at_ends, 0, values),
            (at_ends, 1, -values),
        ]
        profit = np.zeros((len(self._market.symbols), len(self._years)))
        involved = np.zeros(profit.shape, bool)
        for table, later, amounts in flows:
            bars = self._rows(table) + later - self._start - 1
            counts = (bars >= 0) & (bars < len(self._year_of)) & (amounts != 0)
            cells = self._columns(table)[counts], self._year_of[bars[counts]]
            np.add.at(profit, cells, amounts[counts])
            involved[cells] = True
        columns, years = np.nonzero(involved)
        return pd.DataFrame(
            {
                "symbol": pd.Index(self._market.symbols).take(columns),
                "sector": self._sectors[years, columns],
                "year": self._years[years],
                "profit": profit[involved],
            }
        )

    def _exposures(self, holdings: pd.DataFrame, orders: pd.DataFrame) -> pd.DataFrame:
        """What the market and size gave to each close's positions, and to each fill at an open."""
        usual_size, whole_bar, from_open = self._factors
        fills = orders.assign(value=traded_values(orders) - orders["slippage"])
        earned = np.zeros((2, len(self._years)))
        for table, earlier, returns in ((holdings, 0, whole_bar), (fills, 1, from_open)):
            for block in row_blocks((len(table), 1)):
                part = table.iloc[block]
                rows, values = self._rows(part) - earlier, part["value"].to_numpy(float)
                earned[0] += self._yearly(rows + 1, values * returns[0, rows])
                if self._size_column:
                    tilts = np.log(self._sizes(rows, self._columns(part))) - usual_size[rows]
                    earned[1] += self._yearly(rows + 1, values * tilts * returns[1, rows])
        sizes = earned[1] if self._size_column else np.nan
        return pd.DataFrame({"market": earned[0], "size": sizes}, self._years)

    @cached_property
    def _factors(self) -> tuple[Floats, Floats, Floats]:
        """At each close: the market's log size; its next returns, close to close and from the open.

        Each of those is a pair: the market's return, and the return to a unit of log size.
        """
        market = self._market
        usual_size, returns = np.zeros(len(market)), np.zeros((2, 2, len(market)))
        for block in row_blocks((len(market) - 1 - self._start, len(market.symbols))):
            today = slice(self._start + block.start, self._start + block.stop)
            alive = market.alive(today.start, today.stop)
            close = market.block("close", slice(today.start, today.stop + 1), alive)
            moves = close[1:] / close[:-1] - 1
            counted = market.block("member", today, alive) & np.isfinite(moves)
            bars, columns = np.nonzero(counted)
            members = _Members(bars, self._sizes(today.start + bars, alive[columns]), len(moves))
            usual_size[today], returns[0, :, today] = members.size, members.returns(moves[counted])
            if self._fills_at_open:
                opens = market.block("open", slice(today.start + 1, today.stop + 1), alive)
                moves = np.nan_to_num((close[1:] / opens - 1)[counted])
                returns[1, :, today] = members.returns(moves)
        return usual_size, returns[0], returns[1]

    def _sizes(self, rows: Ints, columns: Ints) -> Floats:
        """Market values; NaN where they are not known."""
        if self._size_column is None:
            return np.full(len(rows), np.nan)
        values = self._market.cells(self._size_column, rows, columns).astype(float)
        if self._size_column != "market_cap":
            values *= self._market.cells("raw_close", rows, columns)
        return np.where(values > 0, values, np.nan)

    @cached_property
    def _sectors(self) -> np.ndarray:
        """Each symbol's sector in each year: the last that it had by that year's end."""
        labels = latest_labels(self._market, "sector", self._start, self._ends[1:].tolist())
        return np.where(labels == "", NO_SECTOR, labels)

    def _yearly(self, rows: Ints, amounts: Floats) -> Floats:
        bars = rows - self._start - 1
        counts = (bars >= 0) & (bars < len(self._year_of)) & np.isfinite(amounts)
        sums = np.bincount(self._year_of[bars[counts]], amounts[counts], len(self._years))
        return sums.astype(float)

    def _rows(self, table: pd.DataFrame) -> Ints:
        return self._market.dates.get_indexer(table["date"])

    def _columns(self, table: pd.DataFrame) -> Ints:
        codes, symbols = table["symbol"].factorize()
        return np.array(self._market.positions(symbols), int)[codes]


def latest_labels(market: Market, column: str, start: int, lasts: Sequence[int]) -> np.ndarray:
    """For each of the rows `lasts`, each symbol's latest text since row `start`; "" for none."""
    codes = np.full((len(lasts), len(market.symbols)), -1)
    if column in market.labels:
        for at, (first, last) in enumerate(pairwise([start, *lasts])):
            for block in row_blocks((last + 1 - first, len(market.symbols))):
                rows = market.block(column, slice(first + block.start, first + block.stop))
                known = np.vstack([codes[at], rows])[::-1]
                codes[at:] = known[(known >= 0).argmax(axis=0), np.arange(known.shape[1])]
    return np.array([*market.labels.get(column, ()), ""], object)[codes]


def largest_positions(market: Market, backtest: BacktestData) -> pd.DataFrame:
    """The table "prices": the bars of the few symbols that a backtest held most of."""
    start = len(market) - len(backtest.equity)
    symbols = mean_weights(backtest.holdings, backtest.equity)["symbol"].iloc[:_POSITIONS]
    bars = {symbol: symbol_bars(market, symbol, start) for symbol in symbols}
    if not bars:
        return pd.DataFrame({"symbol": pd.Series(dtype=str), "date": market.dates[:0]})
    return pd.concat(bars, names=["symbol", "date"]).reset_index()


def mean_weights(holdings: pd.DataFrame, equity: pd.Series) -> pd.DataFrame:
    """For each symbol, its mean share of equity over every bar but the first, and its bars held.

    `weight` is signed. `size` counts a short as a long, and orders the rows, the largest first.
    """
    equity = equity.dropna()
    worth = equity.where(equity > 0, np.inf).to_numpy() * max(len(equity) - 1, 1)
    parts = []
    for block in row_blocks((max(len(holdings), 1), 1)):
        held = holdings.iloc[block]
        codes, symbols = held["symbol"].factorize()
        weights = held["value"].to_numpy(float) / worth[equity.index.get_indexer(held["date"])]
        terms = {"weight": weights, "size": np.abs(weights), "bars": None}
        sums = {name: np.bincount(codes, term) for name, term in terms.items()}
        parts.append(pd.DataFrame({"symbol": np.asarray(symbols, object), **sums}))
    table = pd.concat(parts).groupby("symbol", as_index=False).sum()
    return table.sort_values("size", ascending=False, kind="stable", ignore_index=True)


class _Members:
    """The members of some bars, from one entry for each member on each bar.

    The market is its members weighted by size. The return to size is how far that led equal
    weights, over how much larger it is. So neither of the two portfolios shows any selection.
    """

    def __init__(self, bars: Ints, sizes: Floats, count: int) -> None:
        self._bars, self._count = bars, count
        known = np.isfinite(sizes)
        # On a bar when no size is known, every member weighs the same.
        none_known = np.bincount(bars, known, count)[bars] == 0
        self._by_size, self._equally = np.where(known, sizes, none_known), known
        logs = np.log(np.where(known, sizes, 1))
        self.size = self._mean(logs, self._by_size)
        larger_by = self.size - self._mean(logs, self._equally)
        self._larger_by = np.where(larger_by > _ROUNDING, larger_by, np.inf)

    def returns(self, moves: Floats) -> tuple[Floats, Floats]:
        """Each bar's market return, and its return to a unit of log size."""
        market = self._mean(moves, self._by_size)
        return market, (market - self._mean(moves, self._equally)) / self._larger_by

    def _mean(self, values: Floats, weights: np.ndarray) -> Floats:
        totals = np.bincount(self._bars, weights, self._count)
        sums = np.bincount(self._bars, values * weights, self._count)
        return sums / np.where(totals > 0, totals, np.inf)
