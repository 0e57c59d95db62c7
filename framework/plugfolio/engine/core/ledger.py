"""`Ledger`: steps an account through the bars and keeps the record of what it did."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from plugfolio.arrays import Floats, Ints
from plugfolio.engine.core import accounting
from plugfolio.engine.core.accounting import Reason
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.state import FILL
from plugfolio.errors import InputError

# shares, price, fee, shares held afterwards, row, symbol, reason: the fields of ENTRY.
Fill = tuple[float, float, float, float, int, int, int]

WORDING = {
    Reason.NONE: "",
    Reason.HALTED: "halted",
    Reason.LIMIT_UP: "limit up",
    Reason.LIMIT_DOWN: "limit down",
    Reason.VOLUME_CAP: "volume cap",
    Reason.T_PLUS_ONE: "T+1",
    Reason.LOT: "lot size",
    Reason.CASH: "not enough cash",
    Reason.NO_SHORTS: "no shorting",
    Reason.GROSS_LIMIT: "gross exposure limit",
    Reason.STOP_LOSS: "stop loss",
    Reason.TAKE_PROFIT: "take profit",
    Reason.DELISTED: "delisted",
    Reason.NO_PRICE: "no price",
    Reason.RUIN: "ruin",
}
_WORDS = pd.Index([WORDING[reason] for reason in Reason])


class Ledger:
    """On each row: `open` (except on the first), any `fill`, `close`, then any `rebalance`."""

    def __init__(self, context: TradingContext) -> None:
        self.context, self.exchange, self.book = context, context.exchange, context.new_book()
        self._account = self.book.account[0]
        self._shares = self.book.holdings["shares"]
        self.cash = self.equity = context.account.cash
        self._entries: list[Fill] = []
        self._balances: list[tuple[float, float]] = []
        self._positions: list[tuple[Ints, Floats]] = []

    def hold(self, shares: Mapping[str, float], cash: float) -> list[Fill]:
        """Start from these holdings and this cash. Returns them as purchases at the first close."""
        row, market = self.context.start, self.context.market
        entries = []
        for place, (symbol, name) in enumerate(zip(market.positions(shares), shares, strict=True)):
            price = float(self.exchange.close[row, symbol])
            if np.isnan(price):
                raise InputError(f"{name} is held, but it has no price to value it at.")
            holding = self.book.holdings[symbol]
            holding["shares"], holding["cost"], holding["watched"] = shares[name], price, True
            holding["factor"] = self.exchange.factor[row, symbol]
            # The bar is over, so no exit can be reached in it.
            holding["closed"] = Reason.HALTED
            self.book.watched[place] = symbol
            entries.append((shares[name], price, 0.0, shares[name], row, symbol, 0))
        self._account["watching"], self._account["cash"] = len(shares), cash
        return entries

    def open(self, row: int, more_orders: bool = False) -> list[Fill]:
        accounting.open_bar(self.exchange, self.book, row, more_orders)
        return self._logged()

    def expect(self, orders: Iterable[tuple[int, float]]) -> None:
        """Announce the orders, by symbol, that `fill` will be given at this open."""
        for symbol, shares in orders:
            accounting.expect(self.book, symbol, float(shares))

    def fill(self, row: int, symbol: int, shares: float, price: float, room: float) -> Fill:
        entry = accounting.fill(self.exchange, self.book, row, symbol, shares, price, room)
        self._entries.append(entry)
        return entry

    def close(self, row: int) -> list[Fill]:
        self.equity = accounting.close_bar(self.exchange, self.book, row)
        self.cash = float(self._account["cash"])
        self._balances.append((self.equity, self.cash))
        held = self._shares.nonzero()[0]
        self._positions.append((held, self._shares[held]))
        return self._logged()

    def rebalance(self, row: int, weights: Floats, scores: Floats, slots: int) -> None:
        accounting.rebalance(self.exchange, self.book, row, weights, scores, slots)

    def outcome(
        self,
        notes: Iterable[str] = (),
        orders: Iterable[tuple[int, float]] = (),
        strategy: Any = None,
    ) -> BacktestData:
        """The record so far. `orders` are those still waiting at the broker, by symbol."""
        context = self.context
        equity, cash = np.array(self._balances).T
        dates = context.market.dates[context.start :]
        entries = np.array(self._entries, FILL)
        settled = (entries["reason"] >= Reason.DELISTED) & (entries["shares"] != 0)
        holdings = self._holdings()
        return BacktestData(
            equity=pd.Series(equity, dates, name="equity"),
            cash=pd.Series(cash, dates, name="cash"),
            orders=self._orders(entries[~settled]),
            holdings=holdings,
            settlements=self._settlements(entries[settled]),
            next_orders=self._next_orders(orders),
            periods_per_year=context.periods_per_year,
            notes=(*context.notes, *notes, *self._warnings(entries, holdings, equity)),
            strategy=strategy,
        )

    def _logged(self) -> list[Fill]:
        count = self._account["logged"]
        entries = self.book.log[:count].tolist() if count else []
        self._entries += entries
        return entries

    def _table(self, rows: Ints, symbols: Ints, **columns: Any) -> pd.DataFrame:
        market = self.context.market
        names = pd.Index(market.symbols).take(symbols)
        return pd.DataFrame({"date": market.dates[rows], "symbol": names, **columns})

    def _orders(self, entries: NDArray[Any]) -> pd.DataFrame:
        reason = entries["reason"]
        cut = (reason != Reason.NONE) & (reason < Reason.STOP_LOSS)
        status = np.where(entries["shares"] == 0, 2, cut)
        return self._table(
            entries["row"],
            entries["symbol"],
            **{name: entries[name] for name in ("shares", "price", "fee")},
            status=pd.Index(["filled", "cut", "refused"]).take(status),
            reason=_WORDS.take(reason),
        )

    def _holdings(self) -> pd.DataFrame:
        symbols, shares = map(np.concatenate, zip(*self._positions, strict=True))
        counts = [len(held) for held, _ in self._positions]
        rows = self.context.start + np.repeat(np.arange(len(counts)), counts)
        value = shares * self.exchange.close[rows, symbols]
        return self._table(rows, symbols, shares=shares, value=value)

    def _settlements(self, entries: NDArray[Any]) -> pd.DataFrame:
        traded = self.context.market.traded
        again = [traded[entry["row"] + 1 :, entry["symbol"]].any() for entry in entries]
        return self._table(
            entries["row"],
            entries["symbol"],
            shares=-entries["shares"],
            price=entries["price"],
            reason=_WORDS.take(entries["reason"]),
            traded_again=np.array(again, bool),
        )

    def _next_orders(self, waiting: Iterable[tuple[int, float]]) -> pd.DataFrame:
        holdings = self.book.holdings
        asked = holdings["order"].copy()
        for symbol, shares in waiting:
            asked[symbol] += shares
        symbols = np.flatnonzero((asked != 0) | (self._shares != 0))
        orders = np.array(
            [accounting.orderable(holdings[symbol], asked[symbol]) for symbol in symbols]
        )
        held, price = self._shares[symbols], self.exchange.close[-1, symbols]
        return pd.DataFrame(
            {
                "symbol": pd.Index(self.context.market.symbols).take(symbols),
                "weight": (held + orders) * price / (self.equity or np.nan),
                "held": held,
                # Adding zero turns -0.0 into 0.0.
                "shares": orders + 0.0,
                "price": price,
            }
        )

    def _warnings(self, entries: NDArray[Any], holdings: pd.DataFrame, equity: Floats) -> list[str]:
        reasons, notes = entries["reason"], []
        if equity[-1] <= 0:
            day = self.context.market.dates[self.context.start + np.argmax(equity <= 0)].date()
            notes.append(f"Ruin: equity was gone on {day}, so all was closed and trading stopped.")
        if (reasons == Reason.NO_SHORTS).any():
            notes.append(
                "Short sales were refused, because the rules allow none. "
                "Set shorts = true in the account to allow them."
            )
        if not self.context.account.borrow_bps and (holdings["shares"] < 0).any():
            notes.append("Shorts were held at no borrowing cost. Set borrow_bps in the account.")
        if (reasons == Reason.T_PLUS_ONE).any():
            notes.append("Under T+1, sales of shares bought that day waited for the next day.")
        too_small = int(((reasons == Reason.LOT) & (entries["shares"] == 0)).sum())
        if too_small > len(entries) / 20:
            notes.append(
                f"{too_small:,} of {len(entries):,} orders were refused for being under one lot. "
                "Use more cash, fewer holdings or larger orders."
            )
        return notes
