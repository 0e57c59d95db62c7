"""`TradingContext`: a market under an account's rules, prepared once for many backtests."""

from collections import Counter
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plugfolio.arrays import Bools, Floats, Ints, carry_forward
from plugfolio.data.calendar import periods_per_year
from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.accounting import Reason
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

_VOLUME_BARS = 20
_SPARE_ENTRIES = 4096
_NO_RULE: Floats = np.empty((0, 0))
# An open this far outside its limits is not explained by rounding.
_IMPOSSIBLE = 0.01
_LAST_BARS: WeakKeyDictionary[Market, tuple[object, BarArrays]] = WeakKeyDictionary()


class TradingContext:
    """`start` is the row of the first decision day."""

    def __init__(self, market: Market, start: int, account: Account) -> None:
        if not 0 <= start < len(market):
            raise InputError(f"The first decision day is not among the {len(market)} bars.")
        self.market, self.start, self.account = market, start, account
        self.boards, places = assign(account.boards, market.symbols)
        self.board = np.array(places, dtype=np.int64)
        usual = self.boards[Counter(places).most_common(1)[0][0]]
        spacing = periods_per_year(market.dates, usual.trading_days)
        self.periods_per_year = account.periods_per_year or spacing
        self.daily_or_finer = spacing > 52
        self.bars = self.exchange = self._shared_bars()._replace(taxes=self._taxes())
        self._holdings = self._empty_holdings()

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
            "borrow_rate": account.borrow_bps / 1e4,
            "max_gross": account.max_gross,
            "recovery": account.delisting_recovery,
            "fractional": account.fractional,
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
            watched=np.empty(symbols, np.int64),
            equity=np.empty(len(self.market)),
            cash=np.empty(len(self.market)),
            log=np.empty(room, FILL),
            positions=np.empty(room, POSITION),
        )

    def series(self, name: str, symbol: int) -> NDArray[Any]:
        """One symbol's open, high, low, close, factor or closed, on every bar."""
        return getattr(self.bars, name)[:, symbol]

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """How orders are filled here, and what in the data weakens that."""
        market = self.market
        counts = Counter(self.boards[place].name for place in self.board)
        names = [f'"{name}"' for name in counts]
        if len(counts) > 1:
            names = [f'"{name}" for {count} of the symbols' for name, count in counts.items()]
        notes = [f"Trading rules: {', '.join(names)}."]
        if not market.has("open"):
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
        bars, later = self.bars, slice(self.start + 1, None)
        if not bars.upper.size:
            return []
        opening = bars.open[later]
        outside = opening > bars.upper[later] * (1 + _IMPOSSIBLE)
        outside |= opening < bars.lower[later] * (1 - _IMPOSSIBLE)
        rows, symbols = np.nonzero(outside & self.market.traded[later])
        if not len(rows):
            return []
        first = f"{self.market.symbols[symbols[0]]} on {self.market.dates[later][rows[0]].date()}"
        return [
            f"Data warning: {len(rows):,} of the bars open outside the daily price limit, the "
            f"first being {first}. They are treated as locked at the limit. Check for a missing "
            "adjustment factor, or give limit_up and limit_down columns."
        ]

    def _shared_bars(self) -> BarArrays:
        """A study trades one market many times over, at different costs."""
        limits = [(rules.symbols, rules.limits, rules.tick) for rules in self.boards]
        patience = self._by_symbol("settle_after").tolist()
        key = self.start, self.account.volume_cap, limits, patience, not self.account.boards
        known = _LAST_BARS.get(self.market)
        if known is None or known[0] != key:
            known = _LAST_BARS[self.market] = key, self._bars()
        return known[1]

    def _bars(self) -> BarArrays:
        market, traded = self.market, self.market.traded
        close, factor = market.array("raw_close"), market.array("factor")
        if not traded.all():
            close = carry_forward(np.where(traded, close, np.nan))
            factor = carry_forward(factor, traded)
        opening, high, low = self._before_the_close(close)

        upper = lower = cap = _NO_RULE
        boards = self.boards if self.daily_or_finer else [Rules()] * len(self.boards)
        given = self.account.boards and any(map(market.has, ("limit_up", "limit_down")))
        if given or any(rules.limits for rules in boards):
            upper, lower = price_limits(market, close, factor, boards, self.board, self.start)
        if self.account.volume_cap and market.has("volume"):
            cap = _mean_earlier_volume(fixed(market.array("volume")), fixed(traded, bool))
            cap *= self.account.volume_cap
        return BarArrays(
            open=fixed(opening),
            high=fixed(high),
            low=fixed(low),
            close=fixed(close),
            factor=fixed(factor),
            closed=fixed(self._closed(), np.int8),
            upper=fixed(upper),
            lower=fixed(lower),
            volume_cap=fixed(cap),
            taxes=np.empty((0, 0), TAX),
            day=market.dates.to_numpy().astype("datetime64[D]").astype(np.int64),
        )

    def _before_the_close(self, close: Floats) -> list[Floats]:
        """Open, high and low. Without an open, fills come at the close, after the bar's range."""
        market = self.market
        if not market.has("open"):
            return [close] * 3
        opening = market.array("raw_open")
        high = market.array("raw_high") if market.has("high") else np.fmax(opening, close)
        low = market.array("raw_low") if market.has("low") else np.fmin(opening, close)
        missing = np.isnan(opening) & market.traded
        prices = [opening, high, low]
        return [np.where(missing, close, price) for price in prices] if missing.any() else prices

    def _closed(self) -> Ints:
        traded = self.market.traded
        closed = (~traded).astype(np.int8) * np.int8(Reason.HALTED)
        if closed.any():
            rows = np.arange(len(traded), dtype=np.int32)[:, None]
            idle = rows - np.maximum.accumulate(traded * rows, axis=0)
            closed[idle >= self._by_symbol("settle_after")] = Reason.NO_PRICE
        closed[self.market.array("delisted")] = Reason.DELISTED
        return closed

    def _taxes(self) -> NDArray[Any]:
        dates = self.market.dates
        total = np.zeros((len(dates), len(self.boards), 3))
        for place, rules in enumerate(self.boards):
            levies = {tax.name: np.zeros((len(dates), 3)) for tax in rules.taxes}
            for tax in sorted(rules.taxes, key=lambda tax: tax.since):
                rates = tax.buy_bps / 1e4, tax.sell_bps / 1e4, tax.per_share
                levies[tax.name][rows_from(dates, tax.since)] = rates
            total[:, place] = sum(levies.values())
        return total.view(TAX).reshape(total.shape[:2])

    def _empty_holdings(self) -> NDArray[Any]:
        holdings = np.zeros(len(self.board), HOLDING)
        holdings["board"] = self.board
        holdings[["upper", "lower", "volume_cap"]] = np.nan, np.nan, np.inf
        for name in ("lot", "min_order", "min_fee", "tick", "shorts", "t_plus_one"):
            holdings[name] = self._by_symbol(name)
        if self.account.fractional:
            holdings["lot"] = 0
        return holdings

    def _by_symbol(self, name: str) -> NDArray[Any]:
        """A setting for each symbol: the account's if it has one, or else that of its rules."""
        chosen = getattr(self.account, name, None)
        values = [getattr(rules, name) if chosen is None else chosen for rules in self.boards]
        return np.array(values)[self.board]


@njit(cache=True, nogil=True, error_model="numpy")
def _mean_earlier_volume(volume: Floats, traded: Bools) -> Floats:
    """The mean of each symbol's last 20 volumes before each bar; infinite if it has had none."""
    rows, symbols = volume.shape
    mean = np.empty((rows, symbols))
    recent = np.zeros((_VOLUME_BARS + 2, symbols))
    total, seen = recent[-2], recent[-1]
    for row in range(rows):
        for symbol in range(symbols):
            count = int(seen[symbol])
            mean[row, symbol] = total[symbol] / min(count, _VOLUME_BARS) if count else np.inf
            if traded[row, symbol] and volume[row, symbol] > 0:
                total[symbol] += volume[row, symbol] - recent[count % _VOLUME_BARS, symbol]
                recent[count % _VOLUME_BARS, symbol] = volume[row, symbol]
                seen[symbol] += 1
    return mean
