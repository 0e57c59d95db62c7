"""A sweep: every variant in a grid, and what choosing among them would really have earned."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.engine.core.schedule import Schedule
from plugfolio.engine.replay import Replay
from plugfolio.errors import InputError
from plugfolio.evaluation.metrics import FIVE, Rate, per_period, returns_of, risk_free_rate, summary
from plugfolio.evaluation.overfitting import overfitting_probability, sharpe_from
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.selection import choose, switch_costs
from plugfolio.evaluation.trials import TrialCount, count_trials
from plugfolio.evaluation.verdict import awaiting_audit
from plugfolio.report.result import Result
from plugfolio.result.formats import moment
from plugfolio.result.record import RunRecord, SweepRecord
from plugfolio.result.roster import BUY_AND_HOLD
from plugfolio.study import record
from plugfolio.study.comparison import assemble
from plugfolio.study.execute import (
    ModelRun,
    Stopwatch,
    all_succeeded,
    any_succeeded,
    by_account,
    forecast,
    grouped,
    succeeded,
)
from plugfolio.study.experiment import Experiment, StudyInputs, model_names
from plugfolio.study.full_audit import audit_fully
from plugfolio.study.grid import Variant, label_of, variants_of
from plugfolio.study.plan import located
from plugfolio.study.settings import place
from plugfolio.study.trading import trade_and_audit
from plugfolio.study.variants import VariantRuns, run_variants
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
        done = run_variants(inputs, variants, options, progress)
    experiment = done.experiment
    with timed("statistics"):
        trials = count_trials(experiment.market, done.trials, settings.statistics.trial_log)
    while True:
        with timed("selection"):
            candidates = _candidates(experiment, done.runs)
            excess = _excess_returns(experiment, candidates)
            chosen = _choose(inputs, done, candidates, excess)
            picks = list(dict.fromkeys(chosen.values()))
            _restore_forecasts(experiment, picks, options, progress)
            followed, row = _follow(experiment, chosen, options)
        compared = replace(experiment, start=min(chosen), account=followed.plan.account)
        shown = [followed, *_failures(done.runs)]
        result = assemble(compared, shown, {WALK_FORWARD: row}, options, timed, trials)
        with timed("statistics"):
            result.record.sweep = _record(done, variants, candidates, chosen, excess)
        if awaiting_audit(result):
            with timed("full audit"):
                audit_fully(experiment, picks, done.runs, options)
        if succeeded(picks) == picks:
            break

    result.tables["sweep"] = _variants_table(variants, done, trials)
    result.tables["selection"] = _selection_table(done, chosen, followed)
    models = {
        name: {key: value for key, value in own if key in own.model_fields_set}
        for name, own in settings.models.items()
    }
    result.record.study |= record.plain({"models": models, "sweep": grid})
    result.record.seconds = timed.seconds
    _describe(result.record, done, variants, candidates, picks)
    return result


def _candidates(experiment: Experiment, runs: list[ModelRun]) -> list[ModelRun]:
    """The variants to choose among. Costs are not a choice, so all have one account."""
    traded = any_succeeded([run for run in runs if run.name in experiment.plans])
    groups = by_account(traded)
    return next((g for g in groups if g[0].plan.account == experiment.account), groups[0])


def _rate(experiment: Experiment, run: ModelRun, bars: int | None = None) -> Rate:
    return risk_free_rate(run.plan.account, experiment.market.dates[experiment.start :][:bars])


def _excess_returns(experiment: Experiment, runs: list[ModelRun]) -> Floats:
    """Of shape (bars, runs), for runs that have one account."""
    rate = per_period(_rate(experiment, runs[0]), runs[0].periods_per_year)
    return np.column_stack([returns_of(run.equity) - rate for run in runs])


def _choose(
    inputs: StudyInputs, done: VariantRuns, candidates: list[ModelRun], excess: Floats
) -> dict[int, ModelRun]:
    """The variant to follow from each row on which a choice is made."""
    known, winners = choose(excess, _interval(inputs, candidates[0]))
    if inputs.settings.statistics.choose_by == "rank_ic":
        for turn, bars in enumerate(known):
            past = np.nan_to_num(_past_rank_ics(done, candidates, bars), nan=-np.inf)
            # Variants that share a forecast are told apart by their Sharpe ratios.
            best = np.flatnonzero(past == past.max())
            theirs = excess[:bars, best]
            winners[turn] = best[
                sharpe_from(theirs.mean(axis=0), (theirs**2).mean(axis=0)).argmax()
            ]
    start = done.experiment.start
    return {start + int(bars): candidates[at] for bars, at in zip(known, winners, strict=True)}


def _past_rank_ics(done: VariantRuns, runs: list[ModelRun], bars: int) -> Floats:
    """Each run's mean rank IC over the outcomes that are known `bars` after the start."""
    dates = max(bars - done.experiment.settings.horizons[0], 0)
    daily = np.column_stack([done.rank_ics[run.name][:dates] for run in runs])
    return pd.DataFrame(daily).mean().to_numpy()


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


def _follow(
    experiment: Experiment, chosen: Mapping[int, ModelRun], options: RunOptions
) -> tuple[ModelRun, ComparisonRow]:
    """One account that follows each of `chosen` from its row, with the scores that it acted on."""
    market, picks = experiment.market, list(dict.fromkeys(chosen.values()))
    account = picks[0].plan.account
    schedules = {run: _schedule(experiment, run, options) for run in picks}
    weakest = _least_audited(picks)
    signals = _joined({row: run.signals for row, run in chosen.items()})
    followed = ModelRun(WALK_FORWARD, audit=weakest.audit)
    followed.plan, followed.forecast = weakest.plan, ModelSignals(signals, weakest.audit, [], {})
    by_row = {row: schedules[run] for row, run in chosen.items()}
    followed.backtest = Replay(market, min(chosen), account).follow(by_row)
    # Its forecasts are scored only if they are all of one label.
    alike = all(run.plan.forecasts and run.signals.horizon == signals.horizon for run in picks)
    return followed, ComparisonRow(followed.backtest, signals, forecasts=alike, followed=by_row)


def _schedule(experiment: Experiment, run: ModelRun, options: RunOptions) -> Schedule:
    market, start, plan = experiment.market, experiment.start, run.plan
    replay, trading = Replay(market, start, plan.account), plan.trading
    if not Replay.supports(trading.strategy):
        return replay.copied(trade_and_audit(market, start, plan, run.signals, options)[0])
    with globals_restored():
        seed_globals(plan.model.seed_for("strategy"))
        return replay.schedule(trading.strategy, trading.params, run.signals)


def _least_audited(runs: list[ModelRun]) -> ModelRun:
    """An account is no better audited than the variants that it followed."""
    audits = {run: record.audit(run) for run in runs}
    return min(
        runs, key=lambda run: (not audits[run].doubted, audits[run].full, audits[run].probes)
    )


def _joined(parts: Mapping[int, Signals]) -> Signals:
    """Each of `parts` from its row until the next. Mixed units are only scores."""
    last = parts[max(parts)]
    scores, eligible = np.full_like(last.scores, np.nan), np.zeros_like(last.eligible)
    for (row, part), stop in zip(parts.items(), [*list(parts)[1:], None], strict=True):
        scores[row:stop], eligible[row:stop] = part.scores[row:stop], part.eligible[row:stop]
    alike = all(part.unit == last.unit for part in parts.values())
    return replace(last, scores=scores, eligible=eligible, unit=last.unit if alike else "score")


def _failures(runs: list[ModelRun]) -> list[ModelRun]:
    """The first variant to meet each error."""
    by_message = grouped((run for run in runs if run.error), lambda run: str(run.error))
    return [alike[0] for alike in by_message[:_FAILURES_SHOWN]]


def _record(
    done: VariantRuns,
    variants: list[Variant],
    candidates: list[ModelRun],
    chosen: Mapping[int, ModelRun],
    excess: Floats,
) -> SweepRecord:
    experiment, first = done.experiment, candidates[0]
    ratios = pd.Series({run.name: done.metrics[run.name]["sharpe"] for run in candidates})
    to_beat = done.baselines[experiment.settings.baseline]
    held = summary(done.baselines[BUY_AND_HOLD], first.periods_per_year, _rate(experiment, first))
    return SweepRecord(
        variants=len(done.runs),
        rivals=len(candidates),
        failed=len(done.runs) - len(succeeded(done.runs)),
        pbo=overfitting_probability(excess),
        best_in_hindsight=ratios.fillna(-np.inf).idxmax(),
        latest_choice=chosen[max(chosen)].name,
        choose_by=experiment.settings.statistics.choose_by,
        models=list(dict.fromkeys(variant.model for variant in variants)),
        parameters=list(dict.fromkeys(".".join(keys) for v in variants for keys in v.values)),
        ahead=sum(run.equity[-1] / run.equity[0] > to_beat[-1] / to_beat[0] for run in candidates),
        first=moment(experiment.market.dates[experiment.start]),
        buy_and_hold=held,
    )


def _describe(
    run_record: RunRecord,
    done: VariantRuns,
    variants: list[Variant],
    candidates: list[ModelRun],
    picks: list[ModelRun],
) -> None:
    """Add what is said of the choice, and name all that the account followed."""
    entry, parts = run_record.models[WALK_FORWARD], [record.parts(run.plan) for run in picks]
    for key in ("universe", "forecaster", "strategy"):
        names = dict.fromkeys(filter(None, (getattr(part, key) for part in parts)))
        setattr(entry, key, " or ".join(names) or None)
    entry.reducers = list(dict.fromkeys(name for part in parts for name in part.reducers))
    model_of = {variant.name: variant.model for variant in variants}
    entry.followed = list(dict.fromkeys(model_of[run.name] for run in picks))
    entry.audit = record.audit(_least_audited(picks))
    entry.folds, entry.cached_folds = done.folds, done.cached_folds
    entry.notes += dict.fromkeys(note for run in picks for note in run.forecast.cache_notes)
    run_record.details.append("The comparison starts when there was first a past to choose on.")
    if len(candidates) < len(succeeded(done.runs)):
        run_record.notes.append(
            "Costs, dates and data are not choices, so the selection is among the "
            f'{len(candidates):,} that share them with "{candidates[0].name}".'
        )


def _variants_table(variants: list[Variant], done: VariantRuns, trials: TrialCount) -> pd.DataFrame:
    settings = []
    figures: list[dict[str, Any]] = []
    for variant, run in zip(variants, done.runs, strict=True):
        values = {
            ".".join(keys): value if isinstance(value, int | float) else label_of(value)
            for keys, value in variant.values.items()
        }
        settings.append({"variant": variant.name, "model": variant.model, **values})
        if run.error:
            figures.append({"error": str(run.error).partition("\n")[0]})
            continue
        figures.append(
            {**done.metrics[run.name], "dsr": trials.deflated_sharpe(done.leads[run.name])}
        )
        if done.rank_ics:
            figures[-1]["rank_ic"] = pd.Series(done.rank_ics[run.name]).mean()
    columns = [*FIVE, "dsr", "rank_ic", "error"] if done.rank_ics else [*FIVE, "dsr", "error"]
    return pd.concat([pd.DataFrame(settings), pd.DataFrame(figures, columns=columns)], axis=1)


def _selection_table(
    done: VariantRuns, chosen: Mapping[int, ModelRun], followed: ModelRun
) -> pd.DataFrame:
    rows, picks = np.array(list(chosen)), list(chosen.values())
    known = list(zip(picks, rows - done.experiment.start, strict=True))

    def past_sharpe(run: ModelRun, bars: int) -> float:
        rate = _rate(done.experiment, run, bars + 1)
        return summary(run.equity[: bars + 1], run.periods_per_year, rate)["sharpe"]

    switched = [run is not before for run, before in zip(picks, [None, *picks], strict=False)]
    costs = switch_costs(followed.backtest)[rows - rows[0]]
    table = pd.DataFrame(
        {
            "date": followed.backtest.equity.index[rows - rows[0]],
            "variant": [run.name for run in picks],
            "past_sharpe": [past_sharpe(run, bars) for run, bars in known],
            "switch_cost": np.where(switched, costs, 0.0),
        }
    )
    if done.rank_ics:
        table["past_rank_ic"] = [_past_rank_ics(done, [run], bars)[0] for run, bars in known]
    return table
