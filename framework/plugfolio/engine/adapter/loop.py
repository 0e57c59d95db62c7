"""Runs a strategy through backtrader and gathers the result."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import backtrader as bt

from plugfolio.engine.adapter.cerebro import MarketCerebro
from plugfolio.engine.adapter.collector import rare_collections
from plugfolio.engine.adapter.params import check_params
from plugfolio.engine.adapter.strategy import SignalStrategy, as_strategy
from plugfolio.engine.core.ledger import Ledger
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
) -> BacktestData:
    strategy = as_strategy(strategy)
    params = check_params(strategy, params)
    check_signals(ledger.context.market, signals)
    with rare_collections():
        cerebro = MarketCerebro(ledger, signals)
        finished = cerebro.begin(strategy, params, analyzers, sizer)
        cerebro.finish()
        analyses = {name: _plain(one.get_analysis()) for name, one in finished.analyzers.getitems()}
        traded = ledger.outcome(_notes(finished), cerebro.broker.waiting())
        return replace(traded, strategy=finished, analyses=analyses)


def _plain(analysis: Any) -> Any:
    """backtrader's own dicts add a key whenever a missing one is read."""
    if isinstance(analysis, Mapping):
        return {key: _plain(value) for key, value in analysis.items()}
    return analysis


def _notes(strategy: bt.Strategy) -> list[str]:
    if isinstance(strategy, SignalStrategy):
        return strategy._rebalancer.notes()
    if strategy.broker.orders:
        return []
    if strategy._minperstatus > 0:
        return ["The strategy never ran, because its indicators need more bars than there are."]
    return ["The strategy placed no order. A target or a size that is under one lot places none."]
