"""`backtest`: any backtrader strategy on a market, traded as the exchange would."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import backtrader as bt
import numpy as np
import pandas as pd

from plugfolio.data.load import load_signals
from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.rebalancer import check_signals
from plugfolio.engine.trading import buy_and_hold, trade
from plugfolio.errors import InputError
from plugfolio.evaluation.metrics import FIVE, risk_free_rate, summary
from plugfolio.evaluation.round_trips import round_trips, trip_summary
from plugfolio.result.formats import counted, moment, percent
from plugfolio.result.roster import BUY_AND_HOLD
from plugfolio.study.window import until
from plugfolio.walkforward.signals import Signals

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Backtest(BacktestData):
    """What trading one strategy gave, with the ways to judge, draw and save it."""

    market: Market
    account: Account

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """cr, arr, sharpe, volatility and mdd: the strategy's row, and then buy-and-hold's."""
        start = len(self.market) - len(self.equity)
        held = buy_and_hold(self.market, start, self.account)
        rate = risk_free_rate(self.account, self.equity.index)
        curves = {self._name: self.equity, BUY_AND_HOLD: held.equity}
        rows = {name: summary(e, self.periods_per_year, rate) for name, e in curves.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("name")

    @cached_property
    def trades(self) -> pd.DataFrame:
        """Round trips after costs: symbol, opened, closed, shares, profit, return and bars."""
        return round_trips(self)

    @property
    def trade_summary(self) -> pd.Series:
        """trades, win_rate, profit_factor, expectancy and holding_bars, of those that closed."""
        return pd.Series(trip_summary(self.trades))

    def plot(self, symbol: str | None = None) -> "Figure":
        """A symbol's candles with its indicators and fills; by default, the most traded one's."""
        from plugfolio.report.figures import as_plotly
        from plugfolio.scripts.charts import StrategyCharts

        charts = StrategyCharts(self.strategy, self.equity.index[0])
        chart = charts.chart(next(iter(charts.feeds), "") if symbol is None else symbol)
        return as_plotly(chart).update_layout(showlegend=True)

    def save(self, folder: str | Path) -> Path:
        """Write the tables and a report, as a study does. Returns the report's path."""
        from plugfolio.scripts.compare import save_backtest

        return save_backtest(self._name, self, self.market, self.account, Path(folder))

    def __repr__(self) -> str:
        first, last = (moment(self.equity.index[end]) for end in (0, -1))
        formats: Any = dict.fromkeys(FIVE, percent) | {"sharpe": "{:.2f}".format}
        table = self.metrics.rename_axis(None).to_string(formatters=formats, na_rep="n/a")
        return "\n".join(
            [
                f"{self._name}, {first} to {last}: "
                f"{self.account.cash:,.2f} became {self.equity.iloc[-1]:,.2f}",
                table,
                _about_trades(self.trades),
                *(f"Note: {note}" for note in self.notes),
            ]
        )

    @property
    def _name(self) -> str:
        return type(self.strategy).__name__


def _about_trades(trips: pd.DataFrame) -> str:
    found = trip_summary(trips)
    text = f"{counted(found['trades'], 'round trip')} closed, {len(trips) - found['trades']:,} open"
    if not found["trades"]:
        return f"{text}."
    factor = "n/a" if np.isnan(found["profit_factor"]) else f"{found['profit_factor']:.2f}"
    return (
        f"{text}: win rate {found['win_rate']:.0%}, profit factor {factor}, "
        f"expectancy {found['expectancy']:,.2f}, held {found['holding_bars']:,.1f} bars on average."
    )


def _about_orders(orders: pd.DataFrame, account: Account) -> list[str]:
    """The costs that were applied, and the orders that did not fill as asked."""
    buy, sell = (1e4 * account.commission(side) for side in ("buy", "sell"))
    rate = f"{buy:g} bp" if buy == sell else f"{buy:g} bp to buy and {sell:g} to sell"
    notes, fees, slippage = [], orders["fee"].sum(), orders["slippage"].sum()
    if fees or slippage:
        notes.append(
            f"Costs: {fees:,.2f} in taxes and commission at {rate}, and "
            f"{slippage:,.2f} in slippage at {account.slippage_bps:g} bp."
        )
    for status in ("cut", "refused"):
        if len(reasons := orders.loc[orders["status"] == status, "reason"].value_counts()):
            each = ", ".join(f"{reason} {count:,}" for reason, count in reasons.items())
            notes.append(f"Orders {status}: {reasons.sum():,} of {len(orders):,} ({each}).")
    return notes


def backtest(
    market: Market,
    strategy: type[bt.Strategy],
    params: Mapping[str, Any] | None = None,
    *,
    signals: Any = None,
    start: Any = None,
    end: Any = None,
    analyzers: Iterable[Any] = (),
    sizer: Any = None,
    **account: Any,
) -> Backtest:
    """Run any backtrader strategy on `market`. The keys of `Account` are keywords.

    `signals` is a `Signals`, a dates x symbols table or array, or a table or file with date,
    symbol and score. `start` is the first decision day; earlier bars warm up the indicators.
    An analyzer or a sizer is a class, or a pair of a class and its keywords.
    """
    if not isinstance(market, Market):
        raise InputError(f"Give a Market, not a {type(market).__name__}: use plugfolio.load.")
    terms = Account.of(**account)
    scores = _as_signals(signals, market)
    first = 0 if start is None else int(market.dates.searchsorted(_moment(start, "start")))
    stop = len(market if end is None else until(market, _moment(end, "end")))
    if first >= stop:
        raise InputError(f"There are no bars from start ({start}) to end ({end}) in {market!r}.")
    if stop < len(market):
        market, scores = market.cut(stop), scores and scores.cut(stop)
    traded = trade(
        market, strategy, params or {}, scores, first, terms, analyzers=analyzers, sizer=sizer
    )
    traded = replace(traded, notes=(*traded.notes, *_about_orders(traded.orders, terms)))
    return Backtest(**vars(traded), market=market, account=terms)


def _as_signals(source: Any, market: Market) -> Signals | None:
    if source is None or isinstance(source, Signals):
        check_signals(market, source)
        return source
    if isinstance(source, np.ndarray):
        check_signals(market, Signals(source, market.traded))
    else:
        source = load_signals(source, market)
    return Signals.of(market, source)


def _moment(value: Any, name: str) -> pd.Timestamp:
    try:
        return pd.Timestamp(str(value))
    except ValueError:
        raise InputError(f"{name} is {value!r}. Give a date, such as 2020-01-31.") from None
