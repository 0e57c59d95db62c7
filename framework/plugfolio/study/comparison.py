"""The main job: run each model, set it beside the baselines, and audit any lead in full."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

import pandas as pd

from plugfolio.evaluation.metrics import risk_free_rate, summary
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.trials import TrialCount
from plugfolio.evaluation.verdict import awaiting_audit
from plugfolio.report.result import Result
from plugfolio.study import record
from plugfolio.study.execute import (
    ModelRun,
    Stopwatch,
    any_succeeded,
    execute,
    succeeded,
)
from plugfolio.study.experiment import Experiment, StudyInputs, resolve
from plugfolio.study.full_audit import audit_fully
from plugfolio.study.tabulate import tabulate
from plugfolio.walkforward.fitted import FittedModels
from plugfolio.walkforward.runner import RunOptions

_BARS_THAT_IDENTIFY = 60


def compare_models(inputs: StudyInputs, options: RunOptions, progress: bool | None) -> Result:
    timed = Stopwatch()
    with timed("load"):
        experiment = resolve(inputs)
    runs = execute(experiment, options, progress, timed)
    while True:
        rows = {run.name: _row(run) for run in any_succeeded(runs)}
        result = assemble(experiment, runs, rows, options, timed)
        due = awaiting_audit(result)
        leaders = [run for run in runs if run.name in due]
        with timed("full audit"):
            audit_fully(experiment, leaders, runs, options)
        # A model that leaked leaves the comparison, which changes the others' figures.
        if succeeded(leaders) == leaders:
            break
    for run in leaders:
        result.record.models[run.name].audit = record.audit(run)
    if inputs.settings.statistics.seeds > 1:
        result.tables["seeds"] = _seeds(inputs, succeeded(runs), options, progress)
    result.record.seconds = timed.seconds
    return result


def assemble(
    experiment: Experiment,
    runs: list[ModelRun],
    rows: Mapping[str, ComparisonRow],
    options: RunOptions,
    timed: Stopwatch,
    trials: TrialCount | None = None,
) -> Result:
    """The result of `runs`. There is one of `rows` for each that succeeded."""
    settings = experiment.settings
    with timed("statistics"):
        result = tabulate(
            experiment.market,
            experiment.start,
            experiment.account,
            rows,
            settings.statistics,
            baseline=settings.baseline,
            seed=settings.seed,
            cache=options.cache,
            jobs=options.jobs,
            trials=trials,
        )
    traded = succeeded(runs)
    result.exhibits = {run.name: shown for run in traded if (shown := _exhibits(run))}
    result.fitted = FittedModels({run.name: run.forecast.fitted for run in traded})
    record.describe(result.record, experiment, runs)
    return result


def trial_identity(run: ModelRun) -> str:
    """Equal for a rerun, even with days appended. The first bars change with a plugin's code."""
    opening = run.equity[:_BARS_THAT_IDENTIFY].round(2)
    return hashlib.sha256(repr(record.plan(run.plan)).encode() + opening.tobytes()).hexdigest()


def _row(run: ModelRun) -> ComparisonRow:
    plan, models = run.plan, [part.model for part in run.plan.parts]
    # That forecaster is the comparison which the note on unmoving scores suggests.
    is_mean = plan.model.forecaster is not None and plan.model.forecaster.name == "training-mean"
    return ComparisonRow(
        run.backtest,
        run.signals,
        plan.trading.strategy,
        plan.trading.params,
        trial_identity(run),
        plan.forecasts,
        horizons=tuple(sorted({model.training.horizons[0] for model in models})),
        refit=plan.model.training.refit if plan.model.learns and not is_mean else None,
    )


def _exhibits(run: ModelRun) -> dict[str, Any]:
    """What its plugins explained, and what its strategy's analyzers found."""
    exhibits = dict(run.forecast.exhibits)
    for name, analysis in run.backtest.analyses.items():
        flat = pd.json_normalize(record.plain(analysis), sep=" ").T
        exhibits[f"Analyzer {name}"] = flat.set_axis(["value"], axis=1).rename_axis("figure")
    return exhibits


def _seeds(
    inputs: StudyInputs, runs: list[ModelRun], options: RunOptions, progress: bool | None
) -> pd.DataFrame:
    """The five metrics of each run under its own seed and under the further ones."""
    settings, names, rows = inputs.settings, [run.name for run in runs], []
    rate = risk_free_rate(inputs.account, runs[0].backtest.equity.index)
    for seed in range(settings.seed, settings.seed + settings.statistics.seeds):
        if seed > settings.seed:
            reseeded = resolve(inputs.with_settings({"seed": seed})).only(names)
            runs = execute(reseeded, options, progress)
        for run in runs:
            figures = {} if run.error else summary(run.equity, run.periods_per_year, rate)
            rows.append({"name": run.name, "seed": seed, **figures})
    return pd.DataFrame(rows).sort_values(["name", "seed"], ignore_index=True)
