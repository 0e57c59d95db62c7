"""The one pipeline: each model of an experiment is fitted, traded and audited."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from plugfolio.arrays import Floats
from plugfolio.engine.adapter.strategy import wrapped_allocator
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.replay import Replay
from plugfolio.errors import InputError, LookAheadError, PlugfolioError
from plugfolio.evaluation.evaluate import thread_count
from plugfolio.result.record import Status
from plugfolio.study.experiment import Experiment
from plugfolio.study.forecasting import forecast_plans
from plugfolio.study.plan import Plan
from plugfolio.study.progress import progress_bars
from plugfolio.study.trading import trade_and_audit
from plugfolio.walkforward.audit import AuditResult
from plugfolio.walkforward.calls import blamed, globals_restored, seed_globals
from plugfolio.walkforward.runner import ModelSignals, RunOptions
from plugfolio.walkforward.signals import Signals

_Item = TypeVar("_Item")


@dataclass(eq=False)
class ModelRun:
    """One model on its way from a plan to a backtest. What follows an `error` is never set."""

    name: str
    error: PlugfolioError | None = None
    plan: Plan = field(init=False, repr=False)
    forecast: ModelSignals = field(init=False, repr=False)
    audit: AuditResult = field(default_factory=AuditResult)
    equity: Floats = field(init=False, repr=False)
    periods_per_year: float = field(init=False, repr=False)
    # A sweep's variants have none.
    backtest: BacktestData = field(init=False, repr=False)

    @property
    def signals(self) -> Signals:
        return self.forecast.signals

    @property
    def is_planned(self) -> bool:
        """False if one of its plugins could not be built."""
        return hasattr(self, "plan")

    @property
    def status(self) -> Status:
        if self.error is None:
            return "ok"
        return "leak" if isinstance(self.error, LookAheadError) else "failed"

    @property
    def is_released(self) -> bool:
        return not hasattr(self, "forecast")

    def release(self) -> None:
        """Let its signals go, to save memory."""
        vars(self).pop("forecast", None)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """An error in the block stops this model alone."""
        try:
            yield
        except PlugfolioError as error:
            self.error = error


class Stopwatch:
    """Adds up the seconds spent in each stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[stage] = round(self.seconds.get(stage, 0) + time.perf_counter() - began, 3)


def run_options(
    jobs: int | None = None,
    cache: bool = True,
    scheduler: str | None = None,
    thorough: bool = False,
) -> RunOptions:
    if jobs is not None and jobs < 1 and jobs != -1:
        raise InputError(f"`jobs` is {jobs}. Give 1 or more, or leave it out for every core.")
    return RunOptions(None if jobs == -1 else jobs, cache, scheduler, thorough)


def execute(
    experiment: Experiment,
    options: RunOptions,
    progress: bool | None = None,
    timed: Stopwatch | None = None,
) -> list[ModelRun]:
    """A run for each model, in the experiment's order. Models with one forecast share its fit."""
    timed = timed or Stopwatch()
    with timed("walk-forward"):
        runs = forecast(experiment, options, progress)
    ready = succeeded(runs)
    with timed("trade"), progress_bars(progress if experiment.is_sweep else False) as report:
        for done, _ in enumerate(_trade(experiment, ready, options), 1):
            report("variants", done, len(ready))
    return runs


def forecast(
    experiment: Experiment, options: RunOptions, progress: bool | None = None
) -> list[ModelRun]:
    """As `execute`, but stopping before anything is traded."""
    runs = _unstarted(experiment)
    fits = grouped(succeeded(runs), lambda run: run.plan.forecast_key)
    _forecast(experiment, fits, options, progress)
    return runs


def succeeded(runs: Iterable[ModelRun]) -> list[ModelRun]:
    return [run for run in runs if run.error is None]


def all_succeeded(runs: list[ModelRun]) -> list[ModelRun]:
    """`runs`, unless one has an error, which is raised."""
    for run in runs:
        if run.error is not None:
            raise run.error
    return runs


def any_succeeded(runs: list[ModelRun]) -> list[ModelRun]:
    """The runs without an error. If there is none, the first error is raised."""
    return succeeded(runs) or all_succeeded(runs)


def grouped(items: Iterable[_Item], key: Callable[[_Item], Hashable]) -> list[list[_Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def by_account(runs: Iterable[ModelRun]) -> list[list[ModelRun]]:
    return grouped(runs, lambda run: repr(run.plan.account))


def _unstarted(experiment: Experiment) -> list[ModelRun]:
    runs = []
    for name, plan in experiment.plans.items():
        runs.append(run := ModelRun(name))
        if isinstance(plan, Plan):
            run.plan = plan
        else:
            run.error = plan
    return runs


def _forecast(
    experiment: Experiment, fits: list[list[ModelRun]], options: RunOptions, progress: bool | None
) -> None:
    """Give each run its signals, or an error. The runs in one of `fits` share theirs."""
    try:
        made = forecast_plans(experiment, [fit[0].plan for fit in fits], options, progress)
    except InputError as error:
        if not experiment.is_sweep:
            raise
        if len(fits) > 1:
            # One variant's short window or missing file stops a joint walk, so find out whose.
            for fit in fits:
                _forecast(experiment, [fit], options, progress)
            return
        made = [error]
    for fit, outcome in zip(fits, made, strict=True):
        for run in fit:
            if isinstance(outcome, ModelSignals):
                run.forecast, run.audit = outcome, outcome.findings
            else:
                run.error = outcome


def _trade(experiment: Experiment, runs: list[ModelRun], options: RunOptions) -> Iterator[None]:
    """Trade each run, yielding as each is done."""

    def in_full(run: ModelRun) -> None:
        with run.attempt():
            backtest, findings = trade_and_audit(
                experiment.market, experiment.start, run.plan, run.signals, options
            )
            run.audit += findings
            run.equity, run.periods_per_year = backtest.equity.to_numpy(), backtest.periods_per_year
            if not experiment.is_sweep:
                run.backtest = backtest

    if not experiment.is_sweep:
        yield from map(in_full, runs)
        return

    def quickly(run: ModelRun) -> None:
        trading = run.plan.trading
        with run.attempt(), blamed(f'strategy "{trading.name}"'):
            run.equity = replay.equity(trading.strategy, trading.params, run.signals)
            run.periods_per_year = replay.context.periods_per_year

    def seeded(run: ModelRun) -> None:
        with globals_restored():
            seed_globals(run.plan.model.seed_for("strategy"))
            quickly(run)

    for alike in by_account(runs):
        replay = Replay(experiment.market, experiment.start, alike[0].plan.account)
        for kind in grouped(alike, lambda run: run.plan.trading.strategy):
            strategy = kind[0].plan.trading.strategy
            if Replay.by_table(strategy):
                with ThreadPoolExecutor(thread_count(options.jobs)) as pool:
                    yield from pool.map(quickly, kind)
            else:
                # An allocator is shown no later bar. Any other strategy may look ahead under one
                # setting alone, so each of its variants is audited.
                yield from map(seeded if wrapped_allocator(strategy) else in_full, kind)
