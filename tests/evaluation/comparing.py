"""Evaluates given scores as a study would."""

import plugfolio
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import buy_and_hold
from plugfolio.evaluation.evaluate import evaluate
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.settings import Statistics
from plugfolio.result.roster import BUY_AND_HOLD
from plugfolio_strategies.top_k import TopK


def compared(
    market, scores, strategy=TopK, params=None, *, start=0, account=None, cache=False, **statistics
):
    """`scores` maps each model's name to its (dates, symbols) array."""
    terms, params = plugfolio.Account(**account or {}), params or {}
    entries = {}
    for name, values in scores.items():
        signals = plugfolio.Signals.of(market, values)
        backtest = Replay(market, start, terms).backtest(strategy, params, signals)
        entries[name] = ComparisonRow(backtest, signals, strategy, params, name)
    entries[BUY_AND_HOLD] = ComparisonRow(buy_and_hold(market, start, terms))
    return evaluate(market, entries, start, terms, Statistics(**statistics), cache=cache, jobs=1)


def momentum(market, bars):
    return market.frame("close").pct_change(bars).to_numpy()
