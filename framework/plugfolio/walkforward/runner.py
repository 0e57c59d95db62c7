"""Walks every model forward through its folds, on as many cores as there is work for."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from itertools import groupby
from typing import Any

import numpy as np

from plugfolio.arrays import Floats
from plugfolio.cache import Cache
from plugfolio.data.market import Market
from plugfolio.errors import LookAheadError, PlugfolioError
from plugfolio.plugins.identity import identity, is_built_in
from plugfolio.walkforward.audit import AuditResult, Depth
from plugfolio.walkforward.blocks import compute_block
from plugfolio.walkforward.cluster import on_cluster
from plugfolio.walkforward.cuts import is_large, sample
from plugfolio.walkforward.features import FeatureOptions
from plugfolio.walkforward.job import Job
from plugfolio.walkforward.job import ModelSignals as ModelSignals
from plugfolio.walkforward.job import OnProgress as OnProgress
from plugfolio.walkforward.levels import is_free_of_levels, probe_levels, trial_window
from plugfolio.walkforward.model import Model
from plugfolio.walkforward.task import Task
from plugfolio.walkforward.windows import FeatureStore, is_huge, needs_every_symbol
from plugfolio.walkforward.workers import WorkerDied, apart, attempt, default_jobs, in_processes

# Built-ins with nothing to fit, or on a market this small, get workers only if they prove slow.
_CELLS_OF_A_QUICK_STUDY = 100_000
_SECONDS_BEFORE_WORKERS = 0.5
# By default, no more folds run at once than have room for their own features in this much memory.
_BYTES_FOR_PANELS = 1.25 * 2**30


@dataclass(frozen=True)
class RunOptions:
    """How to do the work. None of it changes a result."""

    # 1 runs every plugin in this process.
    jobs: int | None = None
    cache: bool = True
    scheduler: str | None = None
    # The full audit, in place of a study's few probes.
    thorough: bool = False


def walk_forward(
    market: Market,
    models: Sequence[Model],
    start: int,
    options: RunOptions,
    on_progress: OnProgress,
) -> dict[str, ModelSignals | PlugfolioError]:
    """Each model's signals from row `start`, or the error that stopped that model alone."""
    for model in models:
        model.check(market, start)
    depth = Depth.FULL if options.thorough else Depth.STUDY
    return _walk(market, models, start, options, depth, on_progress)


def audit_model(market: Market, model: Model, start: int, options: RunOptions) -> AuditResult:
    """The full audit, which a model must pass before its lead is called convincing.

    On a large market, stages that are all built in get every probe on a sample of the symbols.
    """
    found = AuditResult()
    if is_large(market) and all(map(is_built_in, model.fitted_plugins)):
        few = market.window(0, len(market), sample(market, start))
        walk = _walk(few, [model], start, options, Depth.FULL)[model.name]
        if isinstance(walk, LookAheadError):
            raise walk
        # A model that needs more symbols than that is audited on all.
        if isinstance(walk, ModelSignals) and np.isfinite(walk.signals.scores).any():
            own = tuple(plugin for plugin in model.features if not is_built_in(plugin))
            if not own:
                return walk.findings
            found, model = walk.findings, replace(model, features=own, universe=None, stages=())
    walk = _walk(market, [model], start, options, Depth.FULL)[model.name]
    if isinstance(walk, PlugfolioError):
        raise walk
    return found + walk.findings


def with_scores(walk: ModelSignals, scores: Floats) -> ModelSignals:
    """`walk` with scores made elsewhere, on the days and symbols that it found eligible."""
    signals = replace(walk.signals, scores=np.where(walk.signals.eligible, scores, np.nan))
    return replace(walk, signals=signals)


def _walk(
    market: Market,
    models: Sequence[Model],
    start: int,
    options: RunOptions,
    depth: Depth,
    on_progress: OnProgress = lambda name, done, total: None,
) -> dict[str, ModelSignals | PlugfolioError]:
    cache, jobs = Cache(options.cache), []
    stores: dict[object, FeatureStore] = {}
    for model in models:
        whole = is_huge(market) and needs_every_symbol(model.fitted_plugins)
        settings = FeatureOptions(start, model.seed, model.strict, depth, options.jobs != 1)
        key = identity(model.features), settings, whole
        if key not in stores:
            stores[key] = FeatureStore(market, model.features, settings, whole)
        jobs.append(Job(market, model, start, depth, stores[key], cache, on_progress))
    # One set of features at a time, to bound memory. Models with none share the first's workers.
    with_features = list(dict.fromkeys(job.store for job in jobs if job.model.features))
    for turn, store in enumerate(with_features or [job.store for job in jobs[:1]]):
        due = [job for job in jobs if job.store is store or not (turn or job.model.features)]
        _work_through(store, due, options)
    walks: dict[str, ModelSignals | PlugfolioError] = {}
    for job in jobs:
        try:
            walk = job.joined()
            if depth > Depth.NONE and not market.true_levels and job.model.fitted_plugins:
                found = _levels(market, job, walk.signals.scores, options, depth, cache)
                walk = replace(walk, findings=walk.findings + found)
            walks[job.model.name] = walk
        except PlugfolioError as error:
            walks[job.model.name] = error
    return walks


def _work_through(store: FeatureStore, jobs: list[Job], options: RunOptions) -> None:
    job_of = {task: job for job in jobs for task in job.remaining()}
    # In order of time, so that no worker has seen data later than the fold that it is on.
    tasks = sorted(job_of, key=lambda task: task.fold.stop)
    batches = [list(same) for _, same in groupby(tasks, lambda t: store.block_of(t.fold.stop - 1))]
    for position, batch in enumerate(batches):
        later = [t for batch in batches[position:] for t in batch if t.panel.store is store]
        try:
            if later:
                store.hold(min(task.panel.window.first for task in later), batch[-1].fold.stop)
        except PlugfolioError as error:
            for task in later:
                job_of[task].error = job_of[task].error or error
        for job in jobs:
            job.refuse_if_too_large()
        if batch := [task for task in batch if not job_of[task].error]:
            _run(batch, job_of, options)
        if all(job.error for job in jobs):
            break
    store.release()


def _run(tasks: list[Task], job_of: dict[Task, Job], options: RunOptions) -> None:
    jobs = list(dict.fromkeys(job_of[task] for task in tasks))
    results = _results(tasks, jobs, options, lambda task: not job_of[task].has_finished(task))
    try:
        with closing(results):
            for task, outcome in results:
                job_of[task].record(task, outcome)
    except WorkerDied as death:
        if len(jobs) == 1:
            who = jobs[0].suspects or _named(jobs[0].model)
            jobs[0].error = jobs[0].error or death.blaming(who)
            return
        # Any of the models may have killed it, so each goes on with workers of its own.
        for job in jobs:
            if own := [
                task for task in tasks if job_of[task] is job and not job.has_finished(task)
            ]:
                _run(own, job_of, options)


def _results(
    tasks: list[Task], jobs: list[Job], options: RunOptions, is_wanted: Callable[[Task], bool]
) -> Generator[tuple[Task, Any], None, None]:
    if options.scheduler:
        yield from on_cluster(options.scheduler, tasks, is_wanted)
        return
    market = tasks[0].panel.window.market
    is_quick = len(market) * len(market.symbols) <= _CELLS_OF_A_QUICK_STUDY
    is_quick = is_quick or all(task.saved or not task.model.fitted_plugins for task in tasks)
    starts_here = options.jobs is None and is_quick and not any(job.suspects for job in jobs)
    waiting, deadline = deque(tasks), time.monotonic() + _SECONDS_BEFORE_WORKERS
    while waiting and (options.jobs == 1 or (starts_here and time.monotonic() < deadline)):
        if is_wanted(task := waiting.popleft()):
            yield task, attempt(task)
    if any(task.model.learns and not task.saved for task in waiting):
        # Most learners' libraries and the statistics import it, and forked workers inherit it.
        import_module("scipy.stats")
    if waiting:
        largest = max(task.panel.store.bytes_to_copy(task.panel.window) for task in waiting)
        room = max(1, int(_BYTES_FOR_PANELS // max(largest, 1)))
        yield from in_processes(list(waiting), options.jobs or min(default_jobs(), room), is_wanted)


def _levels(
    market: Market, job: Job, scores: Floats, options: RunOptions, depth: Depth, cache: Cache
) -> AuditResult:
    """Fit and forecast one short fold again, on prices that are restated for other splits."""
    if not np.isfinite(scores).any():
        return AuditResult()
    model, thorough = job.model, depth > Depth.STUDY
    start, stop, columns = trial_window(scores, model.training.refit, thorough)
    # On a small market three more fits would double the study. Built-in learners read levels
    # only through their features, and the full audit fits them again in any case.
    spares_fits = model.learns and not (thorough or is_large(market))
    spares_fits = spares_fits and all(map(is_built_in, model.fitted_plugins))
    probe = partial(_probe_levels, market.window(0, stop, columns), model, start, spares_fits)
    if options.jobs != 1 and not all(map(is_built_in, model.plugins)):
        probe = partial(apart, probe, _named(model))
    if job.key is None:
        return probe()
    return cache.recall(probe, "levels", job.key, market.fingerprint_until(stop), start, thorough)


def _probe_levels(market: Market, model: Model, start: int, spares_fits: bool) -> AuditResult:
    def features_on(changed: Market) -> Floats:
        options = FeatureOptions(start, model.seed, depth=Depth.NONE, isolates=False)
        return compute_block(changed, model.features, options).planes

    def scores_on(changed: Market) -> Floats | None:
        walk = _walk(changed, [model], start, RunOptions(1, cache=False), Depth.NONE)[model.name]
        return walk.signals.scores[start:] if isinstance(walk, ModelSignals) else None

    if spares_fits and is_free_of_levels(market, features_on):
        return AuditResult(probes=1)
    return probe_levels(market, _named(model), scores_on)


def _named(model: Model) -> str:
    return " or the ".join(map(str, model.plugins))
