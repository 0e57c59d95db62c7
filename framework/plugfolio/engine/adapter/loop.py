"""Runs a strategy through backtrader and gathers the result."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import backtrader as bt

from plugfolio.engine.adapter.cerebro import MarketCerebro, with_keywords
from plugfolio.engine.adapter.collector import rare_collections
from plugfolio.engine.adapter.params import check_params
from plugfolio.engine.adapter.strategy import as_strategy
from plugfolio.engine.core.ledger import Fill, Ledger
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.rebalancer import check_signals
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
    strategy = as_strategy(strategy)
    params = check_params(strategy, params)
    check_signals(ledger.context.market, signals)
    with rare_collections():
        cerebro = MarketCerebro(ledger, signals, list(held))
        if sizer is not None:
            kind, keywords = with_keywords(sizer)
            cerebro.addsizer(kind, **keywords)
        finished = cerebro.trade(strategy, params, analyzers)
        notes = cerebro.rebalancer.notes() if cerebro.rebalancer else _if_idle(finished)
        analyses = {name: _plain(one.get_analysis()) for name, one in finished.analyzers.getitems()}
        return replace(ledger.outcome(notes, cerebro.broker.waiting(), finished), analyses=analyses)


def _plain(analysis: Any) -> Any:
    """backtrader's own dicts add a key whenever a missing one is read."""
    if isinstance(analysis, Mapping):
        return {key: _plain(value) for key, value in analysis.items()}
    return analysis


def _if_idle(strategy: bt.Strategy) -> list[str]:
    if strategy.broker.orders:
        return []
    if strategy._minperstatus > 0:
        return ["The strategy never ran, because its indicators need more bars than there are."]
    return ["The strategy placed no order. A target or a size that is under one lot places none."]
