"""A recorded run in Plugfolio's terms: its feeds as a market, and its fills as a backtest."""

from collections.abc import Iterator, Sequence
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from plugfolio.arrays import Floats, carry_forward
from plugfolio.data.market import Market
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.errors import InputError
from plugfolio.scripts.lines import dates_of, feed_names, is_daily
from plugfolio.scripts.recording import BAR_LINES, Recording, bar_lines

# What the exchange would not have done, as the `reason` of an order.
DROPPED = {bt.Order.Margin: "not enough cash", bt.Order.Rejected: "rejected"}
CHEATED, HALTED, LOCKED = "on the order's own bar", "on a halted bar", "at a locked price limit"
# A position this small beside the largest fill is rounding.
_FLAT = 1e-9
_ORDER_COLUMNS = "row", "column", "priced", "shares", "price", "fee", "wanted", "cheated", "dropped"


class ScriptMarket:
    """The feeds with bars as short as those that were traded, with a row for each time.

    Only the feeds that had an order are members, so that buy-and-hold leaves out a feed that
    serves as a signal. `feeds` are in the market's order, and `rows` has the row of each step.
    """

    def __init__(self, recording: Recording) -> None:
        everything, self._recording = recording.cerebro.datas, recording
        ordered = {id(order.data) for _, order in recording.notices}
        self.traded_feeds = [feed for feed in everything if id(feed) in ordered]
        self.timeframe = max(map(_timeframe, self.traded_feeds), default=None) or min(
            map(_timeframe, everything)
        )
        places = [
            place
            for place, feed in enumerate(everything)
            if id(feed) in ordered or _timeframe(feed) == self.timeframe
        ]
        names = feed_names(everything)
        places.sort(key=names.__getitem__)
        self.feeds = [everything[place] for place in places]
        self._symbols = [names[place] for place in places]

        if (np.diff(recording.times) < 0).any():
            raise InputError(
                "The script's bars run backwards in time, so it trades with each later bar in "
                "view. Sort its data from the oldest bar to the newest."
            )
        self._times, self.rows = np.unique(recording.times, return_inverse=True)
        dates = dates_of(self._times, self.feeds[0].lines.datetime._tz)
        if not dates.is_unique or not dates.is_monotonic_increasing:
            # Ticks within a millisecond, or the hour that is repeated when the clocks go back.
            dates = dates_of(self._times) + pd.to_timedelta(np.arange(len(dates)) % 1000, "us")
        self._dates = dates.normalize() if is_daily(dates) else dates
        self._bars = np.stack([self._on_rows(place) for place in places], axis=-1)
        self._member = np.array([id(feed) in ordered or not ordered for feed in self.feeds])
        self.market = self._market(BAR_LINES)
        self.start = int(self.market.eligible.any(axis=1).argmax())
        if not self.market.eligible.any() or len(self.market) - self.start < 2:
            raise InputError(
                "The script ran on fewer than two bars with a price: too few to judge."
            )
        deposits = sum(amount for amount in recording.deposits if amount > 0)
        # Every equity curve starts here, whenever the money came.
        self.paid_in = recording.starting_cash + deposits

    def without_halts(self) -> Market:
        """As backtrader sees it: a bar with no volume trades like any other."""
        return self._market(BAR_LINES[:-1])

    def on_rows(self, steps: Sequence[float]) -> Floats:
        """For each row from `start`, the value at its last step."""
        last = np.searchsorted(self.rows, np.arange(self.start, len(self._dates)), "right") - 1
        return np.asarray(steps, float)[last]

    def equity(self, growth: Sequence[float] | Floats) -> pd.Series:
        values = self.paid_in * np.asarray(growth)
        return pd.Series(values, self.market.dates[self.start :], name="equity")

    def rows_at(self, times: Any) -> Any:
        return np.minimum(np.searchsorted(self._times, times), len(self._times) - 1)

    def _on_rows(self, place: int) -> Floats:
        """Shape (lines, rows): one feed's bars, each on the row at which the script got it."""
        recording, table = self._recording, np.full((len(BAR_LINES), len(self._times)), np.nan)
        feed = recording.cerebro.datas[place]
        if recording.cerebro._dopreload:
            times = np.array(feed.lines.datetime.array)
            seen = times <= self._times[-1]
            for values, line in zip(table, bar_lines(feed), strict=True):
                if line is not None:
                    values[self.rows_at(times[seen])] = np.array(line.array)[seen]
        elif place in recording.bars:
            steps, *lines = np.array(recording.bars[place]).T
            table[:, self.rows[steps.astype(int)]] = lines
        if feed.replaying:
            # A replayed bar's open, high and low go back to the start of its week or month.
            table[:3] = np.nan
        return table

    def _market(self, names: Sequence[str]) -> Market:
        columns = {
            name: values
            for name, values in zip(names, self._bars, strict=False)
            if name == "close" or (values > 0).any()
        }
        member = np.broadcast_to(self._member, columns["close"].shape)
        return Market.from_arrays(self._dates, self._symbols, member=member, **columns)


def as_scripted(recording: Recording, bars: ScriptMarket, context: TradingContext) -> BacktestData:
    """A future's shares are its contracts times its multiplier."""
    market, start = bars.market, bars.start
    found = pd.DataFrame(_fills_and_refusals(recording, bars), columns=_ORDER_COLUMNS)
    rows, columns = found["row"].to_numpy(int), found["column"].to_numpy(int)
    shares, price = found["shares"].to_numpy(float), found["price"].to_numpy(float)
    priced, limits = bars.rows_at(found["priced"].to_numpy(float)), context.bars
    locked = np.zeros(len(found), bool)
    if limits.upper.size:
        bar = priced, columns
        locked = np.where(shares > 0, price >= limits.upper[bar], price <= limits.lower[bar])
    faults = [shares == 0, ~market.traded[priced, columns], locked, found["cheated"].to_numpy(bool)]
    reasons = [found["dropped"].to_numpy(object), HALTED, LOCKED, CHEATED]
    symbols = pd.Index(market.symbols)
    orders = pd.DataFrame(
        {
            "date": market.dates[np.maximum(rows, start)],
            "symbol": symbols.take(columns),
            "shares": shares,
            "price": price,
            "fee": found["fee"].to_numpy(float),
            "status": pd.Index(["filled", "refused"]).take((shares == 0).astype(int)),
            "reason": pd.Index(np.select(faults, reasons, ""), dtype=str),
            "wanted": found["wanted"].to_numpy(float),
            # backtrader's slippage is inside its prices.
            "slippage": 0.0,
        }
    )
    held = np.zeros(market.shape)
    np.add.at(held, (rows, columns), shares)
    held = held.cumsum(axis=0)[start:]
    held[abs(held) < _FLAT * abs(shares).max(initial=0)] = 0
    value = held * carry_forward(np.array(market.array("raw_close")))[start:]
    at = np.nonzero(held)
    holdings = {"date": market.dates[start:][at[0]], "symbol": symbols.take(at[1])}
    equity = bars.equity(bars.on_rows(recording.growth()))
    return BacktestData(
        equity=equity,
        cash=pd.Series(bars.on_rows(recording.cash), equity.index, name="cash"),
        orders=orders,
        holdings=pd.DataFrame(holdings | {"shares": held[at], "value": value[at]}),
        settlements=orders.iloc[:0][["date", "symbol", "shares", "price", "reason"]].assign(
            traded_again=False
        ),
        next_orders=pd.DataFrame(columns=["symbol", "weight", "held", "shares", "price"]),
        periods_per_year=context.periods_per_year,
    )


def _fills_and_refusals(recording: Recording, bars: ScriptMarket) -> Iterator[tuple[Any, ...]]:
    """Rows of `_ORDER_COLUMNS`. `priced` is the time of the bar that gave the price."""
    columns = {id(feed): column for column, feed in enumerate(bars.feeds)}
    for step, order in recording.notices:
        feed, asked = order.data, order.created
        owner = feed if feed._compensate is None else feed._compensate
        place = bars.rows[step], columns.get(id(owner), columns[id(feed)])
        size = recording.broker.getcommissioninfo(feed).p.mult
        for fill in order.executed.iterpending():
            terms = fill.size * size, fill.price, fill.comm, asked.size * size
            yield *place, fill.dt, *terms, is_cheat(order, fill), ""
        if order.status in DROPPED:
            wanted = order.executed.remsize * size
            yield *place, asked.dt, 0.0, asked.price, 0.0, wanted, False, DROPPED[order.status]


def is_cheat(order: Any, fill: Any) -> bool:
    """Whether it took its price from the bar that was in view when the order was made."""
    return fill.dt <= order.created.dt and order.exectype != order.Historical


def _timeframe(feed: Any) -> tuple[int, int]:
    return feed._timeframe, feed._compression
