"""`TradingContext`: a market under an account's rules, prepared once for many backtests."""

from __future__ import annotations

from collections import Counter
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plugfolio.arrays import Floats, Ints
from plugfolio.data.calendar import periods_per_year
from plugfolio.data.market import Market
from plugfolio.data.packed import row_blocks
from plugfolio.engine.core import bars as prepare
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.price_limits import price_limits, rows_from
from plugfolio.engine.core.rules import Rules, assign
from plugfolio.engine.core.state import (
    ACCOUNT,
    FILL,
    HOLDING,
    MOST_FILLS_A_BAR,
    POSITION,
    TAX,
    AccountState,
    BarArrays,
    fixed,
)
from plugfolio.errors import InputError

_SPARE_ENTRIES = 4096
_NO_RULE: Floats = fixed(np.empty((0, 0)))
# An open this far outside its limits is not explained by rounding.
_IMPOSSIBLE = 0.01


class TradingContext:
    """`start` is the row of the first decision day. `packed` keeps only listed symbols' cells."""

    def __init__(self, market: Market, start: int, account: Account, packed: bool = False) -> None:
        if not 0 <= start < len(market):
            raise InputError(f"The first decision day is not among the {len(market)} bars.")
        if account.impact and not market.has("volume"):
            raise InputError("The account's impact needs volumes, and the data has none.")
        self.market, self.start, self.account = market, start, account
        self.layout = prepare.BarLayout(market, packed)
        self.boards, self.board = prepare.shared(
            market, "rules", account.rules, lambda: assign(account.rules, market)
        )
        usual = self.boards[np.bincount(self.board).argmax()]
        spacing = periods_per_year(market.dates, usual.trading_days)
        self.periods_per_year = account.periods_per_year or spacing
        self.daily_or_finer = spacing > 52
        self._fills_at_open = account.fill == "open" and market.has("open")
        self.bars = self._bars()
        self._holdings = self._empty_holdings()

    def unpacked(self) -> TradingContext:
        """With every cell of the market, which backtrader's feeds and broker need."""
        return TradingContext(self.market, self.start, self.account) if self.layout.packed else self

    def without_rules(self, instant: bool = False) -> TradingContext:
        """With no limits, T+1, lots, volume cap or ban on shorts. Halts remain.

        If `instant`, an order fills at the close that prompted it, unless a halt came between.
        """
        context = copy(self)
        context.bars = self.bars._replace(upper=_NO_RULE, lower=_NO_RULE, usual_volume=_NO_RULE)
        if instant:
            opens = self._arrays("instant", self.account.fill, self._last_closes)
            context.bars = context.bars._replace(**opens)
        context._holdings = self._holdings.copy()
        shorts = self.account.shorts is not False
        context._holdings[["lot", "t_plus_one", "shorts"]] = 0, False, shorts
        return context

    def new_state(self, recording: bool) -> AccountState:
        """An account that holds only its starting cash, and has no exits."""
        account, symbols = self.account, len(self.board)
        terms = np.zeros(1, ACCOUNT)
        for name, value in {
            "cash": account.cash,
            "equity": account.cash,
            "buy_rate": account.commission("buy"),
            "sell_rate": account.commission("sell"),
            "flat_fee": account.flat_fee,
            "slippage": account.slippage_bps / 1e4,
            "impact": account.impact,
            "volume_share": account.volume_cap or np.inf,
            "borrow_rate": account.borrow_bps / 1e4,
            "max_gross": account.max_gross,
            "recovery": account.delisting_recovery,
            "stop_loss": np.inf,
            "take_profit": np.inf,
            "start": self.start,
            "row": self.start - 1,
            "recording": recording,
        }.items():
            terms[name] = value
        room = 2 * MOST_FILLS_A_BAR * symbols + _SPARE_ENTRIES
        return AccountState(
            terms,
            self._holdings.copy(),
            watched=np.empty(2 * symbols, np.int64),
            ranks=np.empty(2 * symbols),
            equity=np.empty(len(self.market)),
            cash=np.empty(len(self.market)),
            log=np.empty(room, FILL),
            positions=np.empty(room, POSITION),
        )

    def at(self, name: str, rows: Any, symbols: Any) -> Floats:
        """The bars' prices or volumes of this name, at these rows and symbols."""
        return getattr(self.bars, name)[self.layout.cells(rows, symbols)]

    def with_ranges(self, bars: BarArrays) -> BarArrays:
        """With high and low. An order that fills at the close meets no other price."""
        if not self._fills_at_open:
            return bars._replace(high=bars.close, low=bars.close)
        return bars._replace(**self._arrays("ranges", None, lambda part, _: prepare.ranges(part)))

    def by_symbol(self, name: str) -> NDArray[Any]:
        """Each symbol's lot, min_order, min_fee, tick, shorts or t_plus_one."""
        return self._holdings[name]

    @cached_property
    def details(self) -> tuple[str, ...]:
        """How orders are filled here."""
        counts = Counter(self.boards[place].name for place in self.board)
        names = [f'"{name}"' for name in counts]
        if len(counts) > 1:
            names = [f'"{name}" for {count} of the symbols' for name, count in counts.items()]
        return (f"Trading rules: {', '.join(names)}.",)

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What in the data weakens the way that orders are filled."""
        market, notes = self.market, []
        if not market.has("open") and self.account.fill == "open":
            notes.append("The data has no opening prices, so each order fills at the next close.")
        if any(limit.st_band for rules in self.boards for limit in rules.limits):
            if not self.daily_or_finer:
                notes.append("Bars are longer than a day, so no daily price limits are derived.")
            elif not any(map(market.has, ("is_st", "name", "limit_up"))):
                notes.append(
                    "The data does not say which stocks are under special treatment (is_st), "
                    "so all have their board's ordinary price limit."
                )
        return (*notes, *self._impossible_opens())

    def _impossible_opens(self) -> list[str]:
        if not self.bars.upper.size:
            return []
        market = self.market
        found: list[tuple[int, int]] = []
        for block in row_blocks(market.shape):
            first = max(block.start, self.start + 1)
            rows, symbols = np.nonzero(market.traded[first : block.stop])
            cells = self.layout.cells(rows + first, symbols)
            opening = self.bars.open[cells]
            outside = opening > self.bars.upper[cells] * (1 + _IMPOSSIBLE)
            outside |= opening < self.bars.lower[cells] * (1 - _IMPOSSIBLE)
            found += zip(rows[outside] + first, symbols[outside], strict=True)
        if not found:
            return []
        earliest = f"{market.symbols[found[0][1]]} on {market.dates[found[0][0]].date()}"
        return [
            f"Data warning: {len(found):,} of the bars open outside the daily price limit, the "
            f"first being {earliest}. They are treated as locked at the limit. Check for a missing "
            "adjustment factor, or give limit_up and limit_down columns."
        ]

    def _arrays(self, name: str, key: object, make: prepare.Maker) -> dict[str, Any]:
        """A study trades one market many times over, at different costs."""
        layout = self.layout
        return prepare.shared(self.market, name, (key, layout.packed), lambda: layout.arrays(make))

    def _bars(self) -> BarArrays:
        market, account = self.market, self.account
        arrays: dict[str, Any] = dict.fromkeys(BarArrays._fields, _NO_RULE)
        key = self._fills_at_open, bool(account.volume_cap), account.rules
        arrays |= (prices := self._arrays("prices", key, self._prices))
        if account.impact:
            arrays |= self._arrays(
                "impact", None, lambda part, _: {"impact": prepare.impact_scale(part)}
            )
        patience = self._setting("settle_after")
        bars = BarArrays(**arrays)._replace(
            open=prices.get("open", prices["close"]),
            spans=self.layout.spans,
            closed=prepare.shared(
                market, "closed", patience.tobytes(), lambda: prepare.closures(market, patience)
            ),
            taxes=self._taxes(),
            day=market.dates.to_numpy().astype("datetime64[D]").astype(np.int64),
        )
        return bars if self.layout.packed else self.with_ranges(bars)

    def _prices(self, part: Market, columns: Ints) -> dict[str, Floats]:
        """The close and the factor, and whichever of the others the account and its rules use."""
        close, factor = prepare.closes(part)
        arrays = {"close": close, "factor": factor}
        if self._fills_at_open:
            arrays["open"] = prepare.opens(part)
        if self.account.volume_cap and part.has("volume"):
            arrays["usual_volume"] = prepare.usual_volume(part)
        boards = self.boards if self.daily_or_finer else [Rules()] * len(self.boards)
        given = self.account.rules != "plain" and any(map(part.has, ("limit_up", "limit_down")))
        if given or any(rules.limits for rules in boards):
            limits = price_limits(part, close, factor, boards, self.board[columns])
            arrays["upper"], arrays["lower"] = limits
        return arrays

    def _last_closes(self, part: Market, _: Ints) -> dict[str, Floats]:
        close, factor = prepare.closes(part)
        opening = np.array(prepare.opens(part) if self._fills_at_open else close)
        np.copyto(opening[1:], close[:-1] * factor[:-1] / factor[1:], where=part.traded[:-1])
        return {"open": opening}

    def _taxes(self) -> NDArray[Any]:
        dates = self.market.dates
        total = np.zeros((len(dates), len(self.boards), 3))
        for place, rules in enumerate(self.boards):
            levies = {tax.name: np.zeros((len(dates), 3)) for tax in rules.taxes}
            for tax in sorted(rules.taxes, key=lambda tax: tax.since):
                rates = tax.buy_bps / 1e4, tax.sell_bps / 1e4, tax.per_share
                levies[tax.name][rows_from(dates, tax.since)] = rates
            total[:, place] = sum(levies.values()) * self.account.taxes
        return total.view(TAX).reshape(total.shape[:2])

    def _empty_holdings(self) -> NDArray[Any]:
        holdings = np.zeros(len(self.board), HOLDING)
        holdings["board"] = self.board
        holdings[["upper", "lower", "volume_cap"]] = np.nan, np.nan, np.inf
        for name in ("lot", "min_order", "min_fee", "tick", "shorts", "t_plus_one"):
            holdings[name] = self._setting(name)
        holdings["lot"][self._setting("fractional")] = 0
        return holdings

    def _setting(self, name: str) -> NDArray[Any]:
        """A setting for each symbol: the account's if it has one, or else that of its rules."""
        chosen = getattr(self.account, name, None)
        values = [getattr(rules, name) if chosen is None else chosen for rules in self.boards]
        return np.array(values)[self.board]
