"""The main job: walk each model forward, trade its signals, and score it beside buy-and-hold."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.trading import buy_and_hold
from plugfolio.errors import PlugfolioError
from plugfolio.evaluation.evaluate import Evaluation, evaluate, named_rows
from plugfolio.evaluation.metrics import summary
from plugfolio.evaluation.rows import BUY_AND_HOLD, ComparisonRow
from plugfolio.report.result import Result
from plugfolio.result.record import RunRecord
from plugfolio.study import record
from plugfolio.study.plan import Plan
from plugfolio.study.trading import Traded, trade_all
from plugfolio.walkforward.runner import RunOptions
from plugfolio.walkforward.signals import Signals

if TYPE_CHECKING:
    from plugfolio.study.study import Study

_BARS_THAT_IDENTIFY = 60


@dataclass
class Stopwatch:
    seconds: dict[str, float]

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[stage] = round(time.perf_counter() - began, 3)


def compare_models(study: Study, options: RunOptions, progress: bool | None) -> Result:
    timed, settings = Stopwatch({}), study.settings
    with timed("load"):
        market, start, plans = study.market, study.start, study.plans()
    with timed("walk-forward"):
        walks = study.walk(plans, options, progress)
    with timed("trade"):
        outcomes = trade_all(study, plans, walks)
        traded = {name: t for name, t in outcomes.items() if isinstance(t, Traded)}
        if not traded:
            raise next(error for error in outcomes.values() if isinstance(error, PlugfolioError))
        baseline = buy_and_hold(market, start, settings.account)
    with timed("statistics"):
        entries = {name: _entry(outcome) for name, outcome in traded.items()}
        entries[BUY_AND_HOLD] = ComparisonRow(baseline, None, None, {}, "")
        evaluation = evaluate(
            market,
            entries,
            start,
            settings.account,
            settings.statistics,
            seed=settings.seed,
            cache=options.cache,
            jobs=options.jobs,
        )
        seeds = _seeds(study, traded, options, progress)

    signals = {name: outcome.walk.signals for name, outcome in traded.items()}
    exhibits = {name: t.walk.exhibits for name, t in traded.items() if t.walk.exhibits}
    run = record.run(study, plans, outcomes, baseline, evaluation.notes, timed.seconds)
    return assemble(market, entries, evaluation, signals, seeds, exhibits, run)


def assemble(
    market: Market,
    entries: Mapping[str, ComparisonRow],
    evaluation: Evaluation,
    signals: Mapping[str, Signals],
    tables: Mapping[str, pd.DataFrame],
    exhibits: dict[str, dict[str, Any]],
    run: dict[str, Any],
) -> Result:
    """Stack the rows' own tables into one result, which also gets `tables`."""

    def stacked(table: str) -> pd.DataFrame:
        return named_rows({name: getattr(entry.backtest, table) for name, entry in entries.items()})

    accounts = {name: stacked(name) for name in ("settlements", "next_orders")}
    return Result(
        evaluation.metrics,
        evaluation.equity,
        stacked("orders"),
        named_rows({name: scores.table(market) for name, scores in signals.items()}),
        stacked("holdings"),
        {**evaluation.tables, **accounts, "symbols": _symbols(market), **tables},
        exhibits,
        RunRecord.model_validate(run),
    )


def trial_identity(plan: Plan, equity: Floats) -> str:
    """Equal for a rerun, even with days appended. The first bars betray an edited plugin."""
    opening = equity[:_BARS_THAT_IDENTIFY].round(2)
    return hashlib.sha256(repr(record.plan(plan)).encode() + opening.tobytes()).hexdigest()


def _entry(traded: Traded) -> ComparisonRow:
    plan, backtest = traded.plan, traded.backtest
    identity = trial_identity(plan, backtest.equity.to_numpy())
    signals, trading = traded.walk.signals, plan.trading
    return ComparisonRow(
        backtest, signals, trading.strategy, trading.params, identity, plan.forecasts
    )


def _seeds(
    study: Study, traded: Mapping[str, Traded], options: RunOptions, progress: bool | None
) -> dict[str, pd.DataFrame]:
    """The five metrics under each of the further seeds that were asked for."""
    first, account = study.settings.seed, study.settings.account
    if study.settings.statistics.seeds <= 1:
        return {}

    def row(name: str, seed: int, backtest: BacktestData) -> dict[str, object]:
        metrics = summary(backtest.equity, backtest.periods_per_year, account.risk_free)
        return {"name": name, "seed": seed, **metrics}

    rows = [row(name, first, outcome.backtest) for name, outcome in traded.items()]
    for seed in range(first + 1, first + study.settings.statistics.seeds):
        other = study.with_settings({"seed": seed})
        plans = {n: p for n, p in other.plans().items() if n in traded and isinstance(p, Plan)}
        for name, outcome in trade_all(other, plans, other.walk(plans, options, progress)).items():
            failed = {"name": name, "seed": seed}
            rows.append(
                row(name, seed, outcome.backtest) if isinstance(outcome, Traded) else failed
            )
    return {"seeds": pd.DataFrame(rows).sort_values(["name", "seed"], ignore_index=True)}


def _symbols(market: Market) -> pd.DataFrame:
    """Each symbol's latest name and sector."""
    table = pd.DataFrame({"symbol": market.symbols, "name": "", "sector": ""})
    for column in market.labels.keys() & {"name", "sector"}:
        codes = market.array(column)
        latest = len(codes) - 1 - (codes[::-1] >= 0).argmax(axis=0)
        labels = np.array([*market.labels[column], ""], dtype=object)
        table[column] = labels[codes[latest, np.arange(codes.shape[1])]]
    return table
