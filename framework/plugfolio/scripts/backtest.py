"""`backtest`: any backtrader strategy on a market, traded as the exchange would."""

from collections.abc import Iterable, Mapping
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from plugfolio.data.load import load_signals
from plugfolio.data.market import Market
from plugfolio.engine.adapter.loop import run_backtrader
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.ledger import Ledger
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.rebalancer import check_signals
from plugfolio.errors import InputError
from plugfolio.walkforward.signals import Signals


class Backtest(BacktestData):
    """What trading one strategy gave."""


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
    stop = len(market) if end is None else _rows_through(market, _moment(end, "end"))
    if first >= stop:
        raise InputError(f"There are no bars from start ({start}) to end ({end}) in {market!r}.")
    if stop < len(market):
        market, scores = market.cut(stop), scores and scores.cut(stop)
    ledger = Ledger(TradingContext(market, first, terms))
    traded = run_backtrader(
        ledger, strategy, params or {}, scores, analyzers=analyzers, sizer=sizer
    )
    return Backtest(**vars(traded))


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


def _rows_through(market: Market, end: pd.Timestamp) -> int:
    """A date without a time takes in all of that day's bars."""
    dates = market.dates.normalize() if end == end.normalize() else market.dates
    return int(dates.searchsorted(end, side="right"))
