"""A sweep: every variant in a grid, and what choosing among them would really have earned."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.engine.replay import Replay
from plugfolio.errors import InputError
from plugfolio.evaluation.metrics import FIVE, per_period, returns_of, summary
from plugfolio.evaluation.overfitting import overfitting_probability
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.selection import choose, switch_costs
from plugfolio.evaluation.significance import Moments
from plugfolio.evaluation.trials import Trials, count_trials
from plugfolio.report.result import Result
from plugfolio.result.record import SweepRecord
from plugfolio.study import record
from plugfolio.study.comparison import assemble, trial_identity
from plugfolio.study.execute import (
    ModelRun,
    Stopwatch,
    all_succeeded,
    any_succeeded,
    execute,
    forecast,
    grouped,
    succeeded,
)
from plugfolio.study.experiment import Experiment, StudyInputs, model_names
from plugfolio.study.grid import Variant, label_of, variants_of
from plugfolio.study.plan import located
from plugfolio.study.settings import place
from plugfolio.study.variants import experiments_of, has_own_market, in_batches
from plugfolio.walkforward.calls import globals_restored, seed_globals
from plugfolio.walkforward.runner import ModelSignals, RunOptions
from plugfolio.walkforward.signals import Signals

WALK_FORWARD = "walk-forward"
_CHOICES_A_YEAR = 4
_FEWEST_BARS_TO_JUDGE = 2
# The table names every failure; only this many different ones are also shown in full.
_FAILURES_SHOWN = 10


def sweep(
    inputs: StudyInputs, grid: Mapping[str, Any] | None, options: RunOptions, progress: bool | None
) -> Result:
    """The walk-forward choice beside buy-and-hold, with every variant in `tables["sweep"]`."""
    timed, settings = Stopwatch(), inputs.settings
    grid = settings.sweep if grid is None else grid
    model_names(inputs)
    with located(place(inputs.source, "sweep")):
        variants = variants_of(settings, grid, inputs.source)
    with timed("variants"):
        experiment, runs = _run_variants(inputs, variants, options, progress)
    with timed("selection"):
        candidates = _candidates(experiment, runs)
        excess = np.column_stack([_excess(run) for run in candidates])
        known, winners = choose(excess, _interval(inputs, candidates[0]))
        chosen = {
            experiment.start + int(n): candidates[at] for n, at in zip(known, winners, strict=True)
        }
        _restore_forecasts(experiment, list(chosen.values()), options, progress)
        followed = _follow(experiment, chosen)
    with timed("statistics"):
        trials = _count(experiment, runs)
        overfitting = overfitting_probability(excess)

    compared = replace(experiment, start=min(chosen), account=followed.plan.account)
    failures = [alike[0] for alike in grouped(runs, lambda run: str(run.error)) if alike[0].error]
    shown, rows = [followed, *failures[:_FAILURES_SHOWN]], {WALK_FORWARD: _row(followed, chosen)}
    result = assemble(compared, shown, rows, options, timed, trials)

    table = _variants_table(variants, runs, trials)
    result.tables["sweep"] = table
    result.tables["selection"] = _selection_table(chosen, experiment.start, followed)
    ratios = table.set_index("variant")["sharpe"][[run.name for run in candidates]]
    models = {
        name: {key: value for key, value in own if key in own.model_fields_set}
        for name, own in settings.models.items()
    }
    result.record.study |= record.plain({"models": models, "sweep": grid})
    result.record.notes += _notes(result.equity.index[0], candidates, runs, overfitting)
    result.record.sweep = SweepRecord(
        variants=len(runs),
        rivals=len(candidates),
        failed=len(runs) - len(succeeded(runs)),
        pbo=overfitting,
        best_in_hindsight=ratios.fillna(-np.inf).idxmax(),
        latest_choice=chosen[max(chosen)].name,
    )
    return result


def _run_variants(
    inputs: StudyInputs, variants: list[Variant], options: RunOptions, progress: bool | None
) -> tuple[Experiment, list[ModelRun]]:
    """Each variant's run, and the experiment on the study's own market, or else the first."""
    kept, runs = None, {}
    for experiment in experiments_of(inputs, variants):
        if kept is None or has_own_market(experiment, inputs):
            kept = experiment
        for batch in in_batches(experiment):
            for run in runs.values():
                run.release()
            runs |= {run.name: run for run in execute(batch, options, progress)}
    assert kept is not None
    return kept, [runs[variant.name] for variant in variants]


def _candidates(experiment: Experiment, runs: list[ModelRun]) -> list[ModelRun]:
    """The variants to choose among. Costs are not a choice, so all have one account."""
    traded = any_succeeded([run for run in runs if run.name in experiment.plans])
    own = [run for run in traded if run.plan.account == experiment.account]
    return own or [run for run in traded if run.plan.account == traded[0].plan.account]


def _excess(run: ModelRun) -> Floats:
    return returns_of(run.equity) - per_period(run.plan.account.risk_free, run.periods_per_year)


def _interval(inputs: StudyInputs, run: ModelRun) -> int:
    """Bars between choices. The first choice waits as long, to have a past to judge."""
    bars = len(run.equity) - 1
    usual = max(round(run.periods_per_year / _CHOICES_A_YEAR), _FEWEST_BARS_TO_JUDGE)
    every = inputs.settings.statistics.choose_every or (usual if usual < bars else bars // 2)
    if not _FEWEST_BARS_TO_JUDGE <= every < bars:
        raise InputError(
            f"{place(inputs.source)}: {bars} bars of trading leave none after a first choice among "
            "the variants. Give an earlier `start`, or a smaller `choose_every` under [statistics]."
        )
    return every


def _restore_forecasts(
    experiment: Experiment, runs: list[ModelRun], options: RunOptions, progress: bool | None
) -> None:
    """Make again, usually from the cache, the signals that were let go to save memory."""
    released = {run.name: run for run in runs if run.is_released}
    for again in all_succeeded(forecast(experiment.only(released), options, progress)):
        released[again.name].forecast = again.forecast


def _follow(experiment: Experiment, chosen: Mapping[int, ModelRun]) -> ModelRun:
    """One account that follows each of `chosen` from its row, with the scores that it acted on."""
    market, picks = experiment.market, list(dict.fromkeys(chosen.values()))
    account = picks[0].plan.account
    replay, schedules = Replay(market, experiment.start, account), {}
    for run in picks:
        with globals_restored():
            seed_globals(run.plan.model.seed_for("strategy"))
            trading = run.plan.trading
            schedules[run] = replay.schedule(trading.strategy, trading.params, run.signals)
    # It is as well audited as the least audited of the variants that it followed.
    weakest = min(picks, key=lambda run: (not run.plan.is_imported, run.audit.probes))
    signals = _joined({row: run.signals for row, run in chosen.items()})
    followed = ModelRun(WALK_FORWARD, audit=weakest.audit)
    followed.plan, followed.forecast = weakest.plan, ModelSignals(signals, weakest.audit, [], {})
    by_row = {row: schedules[run] for row, run in chosen.items()}
    followed.backtest = Replay(market, min(chosen), account).follow(by_row)
    return followed


def _joined(parts: Mapping[int, Signals]) -> Signals:
    """Each of `parts` from its row until the next. Mixed units are only scores."""
    last = parts[max(parts)]
    scores, eligible = np.full_like(last.scores, np.nan), np.zeros_like(last.eligible)
    for (row, part), stop in zip(parts.items(), [*list(parts)[1:], None], strict=True):
        scores[row:stop], eligible[row:stop] = part.scores[row:stop], part.eligible[row:stop]
    alike = all(part.unit == last.unit for part in parts.values())
    return replace(last, scores=scores, eligible=eligible, unit=last.unit if alike else "score")


def _row(followed: ModelRun, chosen: Mapping[int, ModelRun]) -> ComparisonRow:
    """Its forecasts are scored only if they are all of one label."""
    horizon = followed.signals.horizon
    alike = all(run.plan.forecasts and run.signals.horizon == horizon for run in chosen.values())
    return ComparisonRow(followed.backtest, followed.signals, forecasts=alike)


def _count(experiment: Experiment, runs: list[ModelRun]) -> Trials:
    sharpes = {}
    for run in runs:
        if run.error:
            sharpes[hashlib.sha256(run.name.encode()).hexdigest()] = np.nan
        else:
            sharpes[trial_identity(run)] = Moments.of(_excess(run)).sharpe
    return count_trials(experiment.market, sharpes, experiment.settings.statistics.trial_log)


def _variants_table(variants: list[Variant], runs: list[ModelRun], trials: Trials) -> pd.DataFrame:
    settings = []
    figures: list[dict[str, Any]] = []
    for variant, run in zip(variants, runs, strict=True):
        values = {
            ".".join(keys): value if isinstance(value, int | float) else label_of(value)
            for keys, value in variant.values.items()
        }
        settings.append({"variant": variant.name, "model": variant.model, **values})
        if run.error:
            figures.append({"error": str(run.error).partition("\n")[0]})
        else:
            five = summary(run.equity, run.periods_per_year, run.plan.account.risk_free)
            figures.append({**five, "dsr": trials.deflated_sharpe(Moments.of(_excess(run)))})
    outcomes = pd.DataFrame(figures, columns=[*FIVE, "dsr", "error"])
    return pd.concat([pd.DataFrame(settings), outcomes], axis=1)


def _selection_table(
    chosen: Mapping[int, ModelRun], start: int, followed: ModelRun
) -> pd.DataFrame:
    rows, picks, account = np.array(list(chosen)), list(chosen.values()), followed.plan.account
    past = [
        summary(run.equity[: row - start + 1], run.periods_per_year, account.risk_free)["sharpe"]
        for row, run in chosen.items()
    ]
    switched = [run is not before for run, before in zip(picks, [None, *picks], strict=False)]
    costs = switch_costs(followed.backtest, account.slippage_bps)[rows - rows[0]]
    return pd.DataFrame(
        {
            "date": followed.backtest.equity.index[rows - rows[0]],
            "variant": [run.name for run in picks],
            "past_sharpe": past,
            "switch_cost": np.where(switched, costs, 0.0),
        }
    )


def _notes(
    first: pd.Timestamp, candidates: list[ModelRun], runs: list[ModelRun], overfitting: float
) -> list[str]:
    notes = [f"The comparison starts on {first.date()}, when there was first a past to choose on."]
    if len(candidates) < len(succeeded(runs)):
        notes.append(
            "Costs, dates and data are not choices, so the selection is among the "
            f'{len(candidates):,} that share them with "{candidates[0].name}".'
        )
    if np.isnan(overfitting):
        notes.append(
            "There is no probability of backtest overfitting: it needs 32 bars, and variants that "
            "differ in more than costs, dates or data."
        )
    return notes
