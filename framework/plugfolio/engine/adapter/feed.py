"""`Feed`: one symbol of a market, as backtrader sees it."""

from __future__ import annotations

from array import array
from datetime import date, datetime, time, timedelta
from functools import cache, partial
from typing import Any

import backtrader as bt
import numpy as np

from plugfolio.arrays import Bools, Floats
from plugfolio.data.market import PRICES, Market
from plugfolio.engine.adapter.lines import Clock, ClockedLine, future_read, put_on_clock
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.periods import period_ends
from plugfolio.walkforward.signals import Signals

_PERIOD_ENDS = {f"{period}_end": period for period in ("week", "month", "quarter", "year")}
# Every market has these. Few strategies read them, so their lines are made when one does.
_BOOKKEEPING = {*(f"raw_{name}" for name in PRICES), "returns", "factor", "member", "delisted"}


class Calendar(Clock):
    """A clock that knows its dates, in both of backtrader's forms."""

    def __init__(self, context: TradingContext) -> None:
        dates = context.market.dates.tz_localize(None)
        super().__init__(len(dates))
        self.datetimes = dates.to_pydatetime().tolist()
        self.numbers = array("d", map(bt.date2num, self.datetimes))
        self.timeframe = bt.TimeFrame.Days
        # The times of a day's first and last bar. None is backtrader's whole day.
        self.session: tuple[time | None, time | None] = None, None
        if not context.daily_or_finer:
            weekly = context.periods_per_year > 12
            self.timeframe = bt.TimeFrame.Weeks if weekly else bt.TimeFrame.Months
        elif not (days := dates.normalize()).is_unique:
            self.timeframe = bt.TimeFrame.Minutes
            # From the first week alone, so that bars added later move no timer.
            hours = dates[days < days[0] + timedelta(days=7)].time
            self.session = min(hours), max(hours)
        self._dates, self._period_ends = dates, dict[str, Bools]()

    def period_ends(self, period: str) -> Bools:
        if period not in self._period_ends:
            self._period_ends[period] = period_ends(self._dates, period)
        return self._period_ends[period]

    def show_on(self, line: Any) -> None:
        put_on_clock(line, self, DateLine)
        line._all_bars = self.numbers


class DateLine(ClockedLine):
    """The market's date, whether or not the symbol has a bar. Before the first, it is the first."""

    _run_clock: Calendar

    def datetime(self, ago: int = 0, tz: Any = None, naive: bool = True) -> datetime:
        if ago > 0:
            raise future_read(f"the date {ago} ahead")
        row = max(self._run_clock.row + ago, 0)
        if tz is None:
            return self._run_clock.datetimes[row]
        return bt.num2date(self._run_clock.numbers[row], tz, naive)

    def date(self, ago: int = 0, tz: Any = None, naive: bool = True) -> date:
        return self.datetime(ago, tz, naive).date()

    def time(self, ago: int = 0, tz: Any = None, naive: bool = True) -> time:
        return self.datetime(ago, tz, naive).time()


class Feed(bt.feed.DataBase):
    """Adjusted prices: NaN before the listing, and the last close through a halt.

    Beside the usual lines it has `score`, `eligible`, `week_end` and its like, and each numeric
    column of the market, such as `traded` or `pe_ttm`. A line is copied out of the market only
    when it is first read.
    """

    column = first = 0

    def __init__(
        self,
        context: TradingContext,
        signals: Signals | None,
        calendar: Calendar,
        column: int,
        first: int,
    ) -> None:
        self._context, self._signals, self._run_clock = context, signals, calendar
        self.column, self.first = column, first
        self.p.timeframe = calendar.timeframe
        self.p.sessionstart, self.p.sessionend = calendar.session
        self._extra_lines: list[Any] = []
        calendar.show_on(self.lines.datetime)
        for name in self.lines.getlinealiases():
            self._adopt(name, getattr(self.lines, name))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not self._offers(name):
            return getattr(self.lines, name)
        line = bt.LineBuffer()
        line._owner, line._opstage = self, self._opstage
        self._extra_lines.append(line)
        self._adopt(name, line)
        return line

    def __len__(self) -> int:
        return max(self._run_clock.row + 1 - self.first, 0)

    # Stock feeds compare by price, so `in` and `list.index` confuse two stocks that cost the same.
    def __eq__(self, other: object) -> Any:
        return self is other if isinstance(other, Feed) else super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return self is not other if isinstance(other, Feed) else super().__ne__(other)

    __hash__ = object.__hash__

    def _stage2(self) -> None:
        # Every indicator on this feed passes the call on.
        if self._opstage != 2:
            super()._stage2()
            for line in self._extra_lines:
                line._stage2()

    def _offers(self, name: str) -> bool:
        market = self._context.market
        ours = name in ("score", "eligible", *_PERIOD_ENDS)
        return ours or (market.has(name) and name not in market.labels)

    def _adopt(self, name: str, line: Any) -> None:
        put_on_clock(line, self._run_clock)
        line.first, line.source = self.first, partial(self._copy, name)
        setattr(self, name, line)

    def _copy(self, name: str) -> array[float]:
        values = np.array(self._read(name), dtype=float)
        values[: self.first] = np.nan
        return array("d", values.tobytes())

    def _read(self, name: str) -> Floats | Bools:
        market, exchange, column = self._context.market, self._context.bars, self.column
        traded, signals = market.traded[:, column], self._signals
        if name in PRICES:
            prices = market.array(f"raw_{name}") if market.has(name) else getattr(exchange, name)
            close, price = exchange.close[:, column], prices[:, column]
            return np.where(traded & (price > 0), price, close) * exchange.factor[:, column]
        if name == "score":
            return signals.scores[:, column] if signals else np.full(len(market), np.nan)
        if name == "eligible":
            member = market.array("member")[:, column] & ~market.array("delisted")[:, column]
            return signals.eligible[:, column] if signals else traded & member
        if name in _PERIOD_ENDS and not market.has(name):
            return self._run_clock.period_ends(_PERIOD_ENDS[name])
        if not market.has(name):
            return np.zeros(len(market))
        values = market.array(name)[:, column]
        if name == "volume":
            return np.where(traded & (values > 0), values / exchange.factor[:, column], 0.0)
        return values


def feed_class(market: Market) -> type[Feed]:
    """`Feed`, with the market's own columns declared as lines."""
    names = dict.fromkeys(["score", "eligible", *market.columns])
    # A name that backtrader uses for something else cannot be a line, but still reads as one.
    taken = {*dir(Feed), *dir(Feed.lines), "l", "p", "line", *_BOOKKEEPING, *market.labels}
    return _with_lines(tuple(name for name in names if name not in taken and name[:1] != "_"))


@cache
def _with_lines(names: tuple[str, ...]) -> type[Feed]:
    return type("Feed", (Feed,), {"lines": names, "__module__": __name__})
