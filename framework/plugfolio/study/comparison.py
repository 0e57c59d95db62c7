"""The main job: walk each model forward, trade its signals, and score it beside buy-and-hold."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

import numpy as np
import pandas as pd

from plugfolio.data.market import Market
from plugfolio.engine.trading import buy_and_hold
from plugfolio.evaluation.evaluate import evaluate, named_rows
from plugfolio.evaluation.metrics import summary
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.trials import Trials
from plugfolio.report.result import Result
from plugfolio.result.roster import BUY_AND_HOLD
from plugfolio.study import record
from plugfolio.study.execute import ModelRun, Stopwatch, any_succeeded, execute, succeeded
from plugfolio.study.experiment import Experiment, StudyInputs, resolve
from plugfolio.walkforward.runner import RunOptions

_BARS_THAT_IDENTIFY = 60


def compare_models(inputs: StudyInputs, options: RunOptions, progress: bool | None) -> Result:
    timed = Stopwatch()
    with timed("load"):
        experiment = resolve(inputs)
    runs = execute(experiment, options, progress, timed)
    rows = {run.name: _row(run) for run in any_succeeded(runs)}
    result = assemble(experiment, runs, rows, options, timed)
    if inputs.settings.statistics.seeds > 1:
        result.tables["seeds"] = _seeds(inputs, succeeded(runs), options, progress)
    return result


def assemble(
    experiment: Experiment,
    runs: list[ModelRun],
    rows: Mapping[str, ComparisonRow],
    options: RunOptions,
    timed: Stopwatch,
    trials: Trials | None = None,
) -> Result:
    """Evaluate `rows`, one for each run that succeeded, and stack their tables into a result."""
    market, start, settings = experiment.market, experiment.start, experiment.settings
    with timed("statistics"):
        baseline = buy_and_hold(market, start, experiment.account)
        rows = {**rows, BUY_AND_HOLD: ComparisonRow(baseline)}
        evaluation = evaluate(
            market,
            rows,
            start,
            experiment.account,
            settings.statistics,
            seed=settings.seed,
            cache=options.cache,
            jobs=options.jobs,
            trials=trials,
        )

    def stacked(table: str) -> pd.DataFrame:
        return named_rows({name: getattr(row.backtest, table) for name, row in rows.items()})

    accounts = {name: stacked(name) for name in ("settlements", "next_orders")}
    traded = succeeded(runs)
    return Result(
        evaluation.metrics,
        evaluation.equity,
        stacked("orders"),
        named_rows({run.name: run.signals.table(market) for run in traded}),
        stacked("holdings"),
        {**evaluation.tables, **accounts, "symbols": _symbols(market)},
        {run.name: run.forecast.exhibits for run in traded if run.forecast.exhibits},
        record.run(experiment, runs, baseline, evaluation.notes, timed.seconds),
    )


def trial_identity(run: ModelRun) -> str:
    """Equal for a rerun, even with days appended. The first bars change with a plugin's code."""
    opening = run.equity[:_BARS_THAT_IDENTIFY].round(2)
    return hashlib.sha256(repr(record.plan(run.plan)).encode() + opening.tobytes()).hexdigest()


def _row(run: ModelRun) -> ComparisonRow:
    trading, identity = run.plan.trading, trial_identity(run)
    return ComparisonRow(
        run.backtest, run.signals, trading.strategy, trading.params, identity, run.plan.forecasts
    )


def _seeds(
    inputs: StudyInputs, runs: list[ModelRun], options: RunOptions, progress: bool | None
) -> pd.DataFrame:
    """The five metrics of each run under its own seed and under the further ones."""
    settings, names, rows = inputs.settings, [run.name for run in runs], []
    for seed in range(settings.seed, settings.seed + settings.statistics.seeds):
        if seed > settings.seed:
            reseeded = resolve(inputs.with_settings({"seed": seed})).only(names)
            runs = execute(reseeded, options, progress)
        rate = settings.account.risk_free
        for run in runs:
            figures = {} if run.error else summary(run.equity, run.periods_per_year, rate)
            rows.append({"name": run.name, "seed": seed, **figures})
    return pd.DataFrame(rows).sort_values(["name", "seed"], ignore_index=True)


def _symbols(market: Market) -> pd.DataFrame:
    """Each symbol's latest name and sector."""
    table = pd.DataFrame({"symbol": market.symbols, "name": "", "sector": ""})
    for column in market.labels.keys() & {"name", "sector"}:
        codes = market.array(column)
        latest = len(codes) - 1 - (codes[::-1] >= 0).argmax(axis=0)
        labels = np.array([*market.labels[column], ""], dtype=object)
        table[column] = labels[codes[latest, np.arange(codes.shape[1])]]
    return table
