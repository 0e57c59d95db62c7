"""Runs a strategy through backtrader and gathers the result."""

import gc
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import backtrader as bt

from plugfolio.data.market import Market
from plugfolio.engine.adapter.cerebro import MarketCerebro, with_keywords
from plugfolio.engine.adapter.params import check_params
from plugfolio.engine.core.ledger import Fill, Ledger
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.errors import InputError
from plugfolio.walkforward.signals import Signals


def run_backtrader(
    ledger: Ledger,
    strategy: type[bt.Strategy],
    params: Mapping[str, Any],
    signals: Signals | None,
    *,
    analyzers: Iterable[Any] = (),
    sizer: Any = None,
    held: Iterable[Fill] = (),
) -> BacktestData:
    params = check_params(strategy, params)
    check_signals(ledger.context.market, signals)
    with _collector_paused():
        cerebro = MarketCerebro(ledger, signals, list(held))
        if sizer is not None:
            kind, keywords = with_keywords(sizer)
            cerebro.addsizer(kind, **keywords)
        finished = cerebro.trade(strategy, params, analyzers)
        notes = cerebro.planner.notes() if cerebro.planner else _if_idle(finished)
        return ledger.outcome(notes, cerebro.broker.waiting(), finished)


def _if_idle(strategy: bt.Strategy) -> list[str]:
    if strategy.broker.orders:
        return []
    if strategy._minperstatus > 0:
        return ["The strategy never ran, because its indicators need more bars than there are."]
    return ["The strategy placed no order. A target or a size that is under one lot places none."]


def check_signals(market: Market, signals: Signals | None) -> None:
    if signals is not None and not signals.scores.shape == signals.eligible.shape == market.shape:
        raise InputError(
            f"The signals have shape {signals.scores.shape}, but the market has {market.shape}. "
            "Give one score for each date and symbol, NaN to abstain."
        )


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A run keeps nearly all that it makes, so searching it for garbage only costs time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
