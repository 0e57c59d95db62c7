"""A sweep: every variant in a grid, and what choosing among them would really have earned."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import buy_and_hold
from plugfolio.errors import InputError, PlugfolioError
from plugfolio.evaluation.course import Course
from plugfolio.evaluation.evaluate import evaluate
from plugfolio.evaluation.metrics import FIVE, per_period, returns_of, summary
from plugfolio.evaluation.overfitting import overfitting_probability
from plugfolio.evaluation.rows import BUY_AND_HOLD, ComparisonRow
from plugfolio.evaluation.selection import choose, follow_choices, switch_costs
from plugfolio.evaluation.significance import Moments
from plugfolio.evaluation.trials import Trials, count_trials
from plugfolio.report.result import Result
from plugfolio.study import record
from plugfolio.study.comparison import Stopwatch, assemble, trial_identity
from plugfolio.study.grid import label_of, variants_of
from plugfolio.study.plan import located
from plugfolio.study.settings import place
from plugfolio.study.trading import Traded
from plugfolio.study.variants import Contest, Trial, run_trials
from plugfolio.walkforward.calls import globals_restored, seed_globals
from plugfolio.walkforward.runner import ModelSignals
from plugfolio.walkforward.signals import Signals

if TYPE_CHECKING:
    from plugfolio.study.study import Study

WALK_FORWARD = "walk-forward"
_CHOICES_A_YEAR = 4
_FEWEST_BARS_TO_JUDGE = 2
# The table names every failure; only this many different ones are also shown in full.
_FAILURES_SHOWN = 10


def sweep(
    study: Study,
    grid: Mapping[str, Any] | None = None,
    *,
    jobs: int | None = None,
    cache: bool = True,
    scheduler: str | None = None,
    progress: bool | None = None,
) -> Result:
    """The walk-forward choice beside buy-and-hold, with every variant in `tables["sweep"]`."""
    timed, options = Stopwatch({}), study.options(jobs, cache, scheduler)
    grid = study.settings.sweep if grid is None else grid
    if not study.settings.models:
        study.plans()  # Raises the usual message.
    with located(place(study.source, "sweep")):
        trials = [Trial(variant) for variant in variants_of(study.settings, grid, study.source)]
    with timed("variants"):
        contest = run_trials(study, trials, options, progress)
    with timed("selection"):
        rivals = _rivals(study, contest)
        excess = np.column_stack([_excess(trial) for trial in rivals])
        known, winners = choose(excess, _interval(study, rivals[0]))
        start, account = contest.study.start, rivals[0].account
        chosen = {start + int(n): rivals[at] for n, at in zip(known, winners, strict=True)}
        traded = _trade_choices(contest, chosen)
    with timed("statistics"):
        market, first = contest.study.market, min(chosen)
        counted = _count(contest, trials)
        baseline = buy_and_hold(market, first, account)
        entries = {WALK_FORWARD: _entry(traded, chosen), BUY_AND_HOLD: ComparisonRow(baseline)}
        settings = study.settings
        evaluation = evaluate(
            market,
            entries,
            first,
            account,
            settings.statistics,
            seed=settings.seed,
            cache=cache,
            trials=counted,
        )
        table = _variants_table(trials, counted)
        selection = _selection_table(chosen, start, traded.backtest)
        overfitting = overfitting_probability(excess)

    failures = _distinct_failures(trials)
    plans: dict[str, Any] = {WALK_FORWARD: traded.plan, **failures}
    outcomes: dict[str, Any] = {WALK_FORWARD: traded, **failures}
    run = record.run(contest.study, plans, outcomes, baseline, evaluation.notes, timed.seconds)
    run["study"] |= record.plain(
        {"models": settings.models, "train": settings.train, "sweep": grid}
    )
    run["notes"] += _notes(market.dates[first], rivals, trials, overfitting)
    ratios = table.set_index("variant")["sharpe"][[trial.variant.name for trial in rivals]]
    run["sweep"] = {
        "variants": len(trials),
        "rivals": len(rivals),
        "failed": sum(trial.error is not None for trial in trials),
        "pbo": overfitting,
        "best_in_hindsight": ratios.fillna(-np.inf).idxmax(),
        "latest_choice": chosen[max(chosen)].variant.name,
    }
    signals, tables = {WALK_FORWARD: traded.walk.signals}, {"sweep": table, "selection": selection}
    return assemble(market, entries, evaluation, signals, tables, {}, run)


def _rivals(study: Study, contest: Contest) -> list[Trial]:
    """The variants to choose among. Costs are not a choice, so all have one account."""
    if not (sound := contest.sound):
        raise next(trial.error for trial in contest.trials if trial.error)
    own = [trial for trial in sound if trial.account == study.settings.account]
    return own or [trial for trial in sound if trial.account == sound[0].account]


def _excess(trial: Trial) -> Floats:
    return returns_of(trial.equity) - per_period(trial.account.risk_free, trial.periods_per_year)


def _interval(study: Study, trial: Trial) -> int:
    """Bars between choices. The first choice waits as long, to have a past to judge."""
    bars = len(trial.equity) - 1
    usual = max(round(trial.periods_per_year / _CHOICES_A_YEAR), _FEWEST_BARS_TO_JUDGE)
    every = study.settings.statistics.choose_every or (usual if usual < bars else bars // 2)
    if not _FEWEST_BARS_TO_JUDGE <= every < bars:
        raise InputError(
            f"{place(study.source)}: {bars} bars of trading leave none after a first choice among "
            "the variants. Give an earlier `start`, or a smaller `choose_every` under [statistics]."
        )
    return every


def _trade_choices(contest: Contest, chosen: Mapping[int, Trial]) -> Traded:
    """One account that follows each of `chosen` from its row, with the scores that it acted on."""
    market, picks = contest.study.market, list(dict.fromkeys(chosen.values()))
    by_model, account = contest.walks(picks), picks[0].account
    replay = Replay(market, contest.study.start, account)
    walks, courses = {}, {}
    for trial in picks:
        if not isinstance(walk := by_model[trial.plan.model.name], ModelSignals):
            raise walk
        walks[trial], trading = walk, trial.plan.trading
        with globals_restored():
            seed_globals(trial.plan.model.seed_for("strategy"))
            given = trading.strategy, trading.params, walk.signals
            course = Course.planned(replay, *given)
            courses[trial] = course or Course.copied(replay, replay.backtest(*given))
    backtest = follow_choices(
        Replay(market, min(chosen), account), {row: courses[t] for row, t in chosen.items()}
    )
    # It is as well audited as the least audited of the variants that it followed.
    weakest = min(picks, key=lambda trial: (trial.plan.signals is None, trial.findings.probes))
    signals = _joined({row: walks[trial].signals for row, trial in chosen.items()})
    return Traded(
        weakest.plan, ModelSignals(signals, weakest.findings, [], {}), backtest, weakest.findings
    )


def _joined(parts: Mapping[int, Signals]) -> Signals:
    """Each of `parts` from its row until the next. Mixed units are only scores."""
    last = parts[max(parts)]
    scores, eligible = np.full_like(last.scores, np.nan), np.zeros_like(last.eligible)
    for (row, part), stop in zip(parts.items(), [*list(parts)[1:], None], strict=True):
        scores[row:stop], eligible[row:stop] = part.scores[row:stop], part.eligible[row:stop]
    alike = all(part.unit == last.unit for part in parts.values())
    return replace(last, scores=scores, eligible=eligible, unit=last.unit if alike else "score")


def _entry(traded: Traded, chosen: Mapping[int, Trial]) -> ComparisonRow:
    """Its forecasts are scored only if they are all of one label."""
    plans = [trial.plan for trial in chosen.values()]
    comparable = all(p.forecasts and p.model.horizon == plans[0].model.horizon for p in plans)
    return ComparisonRow(traded.backtest, traded.walk.signals, forecasts=comparable)


def _count(contest: Contest, trials: list[Trial]) -> Trials:
    sharpes = {}
    for trial in trials:
        if trial.error:
            sharpes[hashlib.sha256(trial.variant.name.encode()).hexdigest()] = np.nan
        else:
            sharpes[trial_identity(trial.plan, trial.equity)] = Moments.of(_excess(trial)).sharpe
    return count_trials(contest.study.market, sharpes, contest.study.settings.statistics.trial_log)


def _distinct_failures(trials: list[Trial]) -> dict[str, PlugfolioError]:
    """The first variant to meet each error."""
    by_message: dict[str, tuple[str, PlugfolioError]] = {}
    for trial in trials:
        if trial.error:
            by_message.setdefault(str(trial.error), (trial.variant.name, trial.error))
    return dict(list(by_message.values())[:_FAILURES_SHOWN])


def _variants_table(trials: list[Trial], counted: Trials) -> pd.DataFrame:
    settings = []
    figures: list[dict[str, Any]] = []
    for trial in trials:
        variant = trial.variant
        values = {
            ".".join(keys): value if isinstance(value, int | float) else label_of(value)
            for keys, value in variant.values.items()
        }
        settings.append({"variant": variant.name, "model": variant.model, **values})
        if trial.error:
            figures.append({"error": str(trial.error).partition("\n")[0]})
        else:
            five = summary(trial.equity, trial.periods_per_year, trial.account.risk_free)
            figures.append({**five, "dsr": counted.deflated_sharpe(Moments.of(_excess(trial)))})
    outcomes = pd.DataFrame(figures, columns=[*FIVE, "dsr", "error"])
    return pd.concat([pd.DataFrame(settings), outcomes], axis=1)


def _selection_table(
    chosen: Mapping[int, Trial], start: int, backtest: BacktestData
) -> pd.DataFrame:
    rows, picks = np.array(list(chosen)), list(chosen.values())
    past = [
        summary(t.equity[: row - start + 1], t.periods_per_year, t.account.risk_free)["sharpe"]
        for row, t in chosen.items()
    ]
    switched = [trial is not before for trial, before in zip(picks, [None, *picks], strict=False)]
    costs = switch_costs(backtest, picks[0].account.slippage_bps)[rows - rows[0]]
    return pd.DataFrame(
        {
            "date": backtest.equity.index[rows - rows[0]],
            "variant": [trial.variant.name for trial in picks],
            "past_sharpe": past,
            "switch_cost": np.where(switched, costs, 0.0),
        }
    )


def _notes(
    first: pd.Timestamp, rivals: list[Trial], trials: list[Trial], overfitting: float
) -> list[str]:
    notes = [f"The comparison starts on {first.date()}, when there was first a past to choose on."]
    if len(rivals) < sum(trial.error is None for trial in trials):
        notes.append(
            "Costs, dates and data are not choices, so the selection is among the "
            f'{len(rivals):,} that share them with "{rivals[0].variant.name}".'
        )
    if np.isnan(overfitting):
        notes.append(
            "There is no probability of backtest overfitting: it needs 32 bars, and variants that "
            "differ in more than costs, dates or data."
        )
    return notes
