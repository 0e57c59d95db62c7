"""`Ledger`: steps an account through the bars and keeps the record of what it did."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from plugfolio.arrays import Floats, Ints
from plugfolio.engine.core import accounting
from plugfolio.engine.core.accounting import EXITS, SETTLED, Reason
from plugfolio.engine.core.bar_loop import close_bar, open_bar, trade_bars
from plugfolio.engine.core.compiled import for_arguments_like
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.schedule import NO_REBALANCE, Schedule, joined
from plugfolio.engine.core.state import Fill
from plugfolio.errors import InputError

_WORDS = pd.Index([reason.words for reason in Reason])


class Ledger:
    """One account, and the record of what it did.

    The replay calls `follow`. A broker calls `open` (except on the first row), any `fill`, and
    `close`. Without `record`, only the equity is kept.
    """

    def __init__(self, context: TradingContext, record: bool = True) -> None:
        self.context, self.bars, self.state = context, context.bars, context.new_state(record)
        self._account = self.state.account[0]
        self._shares = self.state.holdings["shares"]
        # The first decision day; for a real account, that of the backtest which it follows.
        self.since = context.start
        # The holdings that it started with, as purchases at the first close.
        self.held: list[Fill] = []
        self._own_orders = False
        # Read for each fill, which is far quicker through a memoryview than from a record.
        self._logged: Any = self.state.account["logged"].data
        self._listed: Any = self.state.account["listed"].data
        self._room = len(self.state.log) // 2
        self._fills: list[NDArray[Any]] = []
        self._positions: list[NDArray[Any]] = []
        self._followed: list[Schedule] = []

    @property
    def row(self) -> int:
        """The last bar closed."""
        return int(self._account["row"])

    @property
    def cash(self) -> float:
        return float(self._account["cash"])

    @property
    def equity(self) -> float:
        return float(self._account["equity"])

    @property
    def curve(self) -> Floats:
        """The equity at each close from the first decision day."""
        return self.state.equity[self.context.start :]

    @property
    def schedule(self) -> Schedule | None:
        """The rebalances so far. None without any, or if a strategy placed orders of its own."""
        return None if self._own_orders or not self._followed else joined(self._followed)

    def weights(self) -> Floats:
        """Each symbol's share of equity at the last close."""
        held, weights = np.flatnonzero(self._shares), np.zeros(len(self._shares))
        values = self._shares[held] * self.context.at("close", self.row, held)
        weights[held] = values / self.equity
        return weights

    def hold(self, shares: Mapping[str, float], cash: float) -> None:
        """Start from these holdings and this cash."""
        row, market = self.context.start, self.context.market
        for place, (symbol, name) in enumerate(zip(market.positions(shares), shares, strict=True)):
            price = float(self.context.at("close", row, symbol))
            if np.isnan(price):
                raise InputError(f"{name} is held, but it has no price to value it at.")
            holding = self.state.holdings[symbol]
            holding["shares"], holding["cost"], holding["watched"] = shares[name], price, True
            holding["factor"] = self.context.at("factor", row, symbol)
            # The bar is over, so no exit can be reached in it.
            holding["closed"] = Reason.HALTED
            self.state.watched[place] = symbol
            self.held.append(Fill(shares[name], price, 0.0, shares[name], row, symbol, Reason.NONE))
        self._account["watching"], self._account["cash"] = len(shares), cash

    def follow(self, schedule: Schedule, until: int = 0) -> None:
        """Trade up to the close of the schedule's last rebalance, or of row `until` if later."""
        if schedule.terms.has_exits and not self.bars.high.size:
            self.bars = self.context.with_ranges(self.bars)
        while not trade_bars(self.bars, self.state, schedule, until):
            self._take_record()
        if len(schedule.rows):
            self._followed.append(schedule)

    def open(self, row: int, more_orders: bool = False) -> list[Fill]:
        logged = self._make_room()
        open_bar(self.bars, self.state, row, more_orders)
        return self._since(logged)

    def expect(self, orders: Iterable[tuple[int, float]]) -> None:
        """Announce the orders, by symbol, that `fill` will be given at this open."""
        for symbol, shares in orders:
            accounting.expect(self.state, symbol, float(shares))

    def fill(self, row: int, symbol: int, shares: float, price: float, room: float) -> Fill:
        logged, self._own_orders = self._make_room(), True
        self._fill(self.bars, self.state, row, symbol, shares, price, room)
        return tuple.__new__(Fill, self.state.log.item(logged))

    def deposit(self, amount: float) -> None:
        """Add cash, or take it out, between a bar's open and its close."""
        self._account["cash"] += amount

    def close(self, row: int) -> list[Fill]:
        logged = self._make_room()
        close_bar(self.bars, self.state, row)
        return self._since(logged)

    def outcome(
        self, notes: Iterable[str] = (), orders: Iterable[tuple[int, float]] = ()
    ) -> BacktestData:
        """The whole record. `orders` are those still waiting at the broker, by symbol."""
        self._take_record()
        context, equity = self.context, self.curve
        dates = context.market.dates[context.start :]
        entries = np.concatenate(self._fills)
        settled = np.isin(entries["reason"], SETTLED) & (entries["shares"] != 0)
        holdings = self._holdings()
        return BacktestData(
            equity=pd.Series(equity, dates, name="equity"),
            cash=pd.Series(self.state.cash[context.start :], dates, name="cash"),
            orders=self._orders(entries[~settled]),
            holdings=holdings,
            settlements=self._settlements(entries[settled]),
            next_orders=self._next_orders(orders),
            periods_per_year=context.periods_per_year,
            notes=(*context.notes, *notes, *self._warnings(entries, holdings, equity)),
            details=context.details,
            schedule=self.schedule,
        )

    @cached_property
    def _fill(self) -> Callable[..., None]:
        return for_arguments_like(accounting.fill, self.bars, self.state, 0, 0, 0.0, 0.0, 0.0)

    def _make_room(self) -> int:
        """Returns the number of fills that are logged and not yet taken."""
        if self._logged[0] > self._room or self._listed[0] > self._room:
            self._take_record()
        return self._logged[0]

    def _take_record(self) -> None:
        account = self._account
        self._fills.append(self.state.log[: account["logged"]].copy())
        positions = self.state.positions[: account["listed"]]
        self._positions.append(positions[np.lexsort((positions["symbol"], positions["row"]))])
        account["logged"] = account["listed"] = 0

    def _since(self, logged: int) -> list[Fill]:
        if (now := self._logged[0]) == logged:
            return []
        return list(map(Fill._make, self.state.log[logged:now].tolist()))

    def _table(self, rows: Ints, symbols: Ints, **columns: Any) -> pd.DataFrame:
        market = self.context.market
        names = pd.Index(market.symbols).take(symbols)
        return pd.DataFrame({"date": market.dates[rows], "symbol": names, **columns})

    def _orders(self, entries: NDArray[Any]) -> pd.DataFrame:
        reason = entries["reason"]
        cut = ~np.isin(reason, (Reason.NONE, *EXITS))
        status = np.where(entries["shares"] == 0, 2, cut)
        return self._table(
            entries["row"],
            entries["symbol"],
            **{name: entries[name] for name in ("shares", "price", "fee")},
            status=pd.Index(["filled", "cut", "refused"]).take(status),
            reason=_WORDS.take(reason),
            wanted=entries["wanted"],
            slippage=entries["slippage"],
        )

    def _holdings(self) -> pd.DataFrame:
        positions = np.concatenate(self._positions)
        rows, symbols, shares = positions["row"], positions["symbol"], positions["shares"]
        value = shares * self.context.at("close", rows, symbols)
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
        holdings = self.state.holdings
        asked = holdings["order"].copy()
        for symbol, shares in waiting:
            asked[symbol] += shares
        symbols = np.flatnonzero((asked != 0) | (self._shares != 0))
        orders = np.array(
            [accounting.orderable(holdings[symbol], asked[symbol]) for symbol in symbols]
        )
        held, price = self._shares[symbols], self.context.at("close", self.row, symbols)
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
        if (reasons == Reason.NO_SHORTING).any():
            notes.append(
                "Short sales were refused, because the rules allow none. "
                "Set shorts = true in the account to allow them."
            )
        if not self.context.account.borrow_bps and (holdings["shares"] < 0).any():
            notes.append("Shorts were held at no borrowing cost. Set borrow_bps in the account.")
        if (reasons == Reason.T_PLUS_ONE).any():
            notes.append("Under T+1, sales of shares bought that day waited for the next day.")
        too_small = int(((reasons == Reason.LOT_SIZE) & (entries["shares"] == 0)).sum())
        if too_small > len(entries) / 20:
            notes.append(
                f"{too_small:,} of {len(entries):,} orders were refused for being under one lot. "
                "Use more cash, fewer holdings or larger orders."
            )
        return notes


def equity_of(context: TradingContext, schedule: Schedule) -> Floats:
    """The curve of rebalances that may have been decided in another account."""
    return simulate(Ledger(context, record=False), [schedule]).curve


def simulate(ledger: Ledger, schedules: Iterable[Schedule]) -> Ledger:
    """Trade the schedules one after another, and hold what the last leaves to the last bar."""
    for schedule in schedules:
        ledger.follow(schedule)
    ledger.follow(NO_REBALANCE, until=len(ledger.context.market) - 1)
    return ledger
