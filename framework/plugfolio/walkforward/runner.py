"""Walks every model forward through its folds, using the cache, and joins the blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast, get_args

import numpy as np

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.errors import InputError, PlugfolioError
from plugfolio.host import reads
from plugfolio.plugins.identity import identity
from plugfolio.walkforward.audit import AuditResult
from plugfolio.walkforward.calls import globals_restored
from plugfolio.walkforward.cluster import Cluster
from plugfolio.walkforward.cuts import THOROUGH, block_cuts
from plugfolio.walkforward.features import build_panel, same_features
from plugfolio.walkforward.model import Model
from plugfolio.walkforward.signals import Signals, Unit
from plugfolio.walkforward.store import Store
from plugfolio.walkforward.task import FoldOutput, Task
from plugfolio.walkforward.workers import Workers, one_thread

_SYMBOLS_A_TASK = 128
_FOLDS_TO_LISTEN_TO = 8
_FEWEST_TRAINING_BARS = 20

# Told a model's name, how many of its tasks are done, and how many it has.
OnProgress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class RunOptions:
    """How to do the work. None of it changes a result."""

    jobs: int | None = None
    cache: bool = True
    scheduler: str | None = None
    # All three probes, at many cuts, in place of a study's few truncations.
    thorough: bool = False
    # What the plugins have read since they were imported. Runs add to it.
    files_read: dict[str, reads.Stamp] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ModelSignals:
    """One model's signals, with what was learnt in making them."""

    signals: Signals
    findings: AuditResult
    notes: list[str]
    exhibits: dict[str, Any]
    cached_folds: int = 0


def walk_forward(
    market: Market,
    models: Sequence[Model],
    start: int,
    options: RunOptions,
    on_progress: OnProgress,
) -> dict[str, ModelSignals | PlugfolioError]:
    """Each model's walk from row `start`, or the error that stopped that model alone."""
    for model in models:
        _check_history(market, model, start)
    store = Store(options.cache)
    jobs = [_Job(market, model, start, options.thorough, store, on_progress) for model in models]
    if pending := [job for job in jobs if job.remaining]:
        workers = Cluster(options.scheduler) if options.scheduler else Workers(options.jobs)
        with workers, globals_restored(), one_thread():
            # One panel at a time, shared by the models with its features, to bound memory.
            while pending:
                group = [job for job in pending if _share_panel(job.model, pending[0].model)]
                pending = [job for job in pending if job not in group]
                _run_group(market, group, start, options, workers)
    return {job.model.name: job.error or job.joined() for job in jobs}


def with_scores(walk: ModelSignals, scores: Floats) -> ModelSignals:
    """`walk` with scores made elsewhere, on the days and symbols that it found eligible."""
    signals = replace(walk.signals, scores=np.where(walk.signals.eligible, scores, np.nan))
    return replace(walk, signals=signals)


def _check_history(market: Market, model: Model, start: int) -> None:
    fewest = max(min(model.train, _FEWEST_TRAINING_BARS), model.horizon + 3)
    if model.learns and (bars := min(start + 1, model.train)) < fewest:
        raise InputError(
            f'Too little history for the model "{model.name}": its first training window, up to '
            f"{market.dates[start].date()}, has {bars} bars and needs at least {fewest}. "
            + ("Raise `train`." if bars == model.train else "Give more data or a later `start`.")
        )


def _share_panel(first: Model, second: Model) -> bool:
    alike = (first.seed, first.strict) == (second.seed, second.strict)
    return alike and same_features(first.features, second.features)


def _run_group(
    market: Market, jobs: list[_Job], start: int, options: RunOptions, workers: Workers | Cluster
) -> None:
    try:
        with reads.watched() as files_read:
            panel, findings = build_panel(market, jobs[0].model, start, options.thorough)
    except PlugfolioError as error:
        for job in jobs:
            job.error = error
        return
    options.files_read.update(files_read)
    job_of = {task: job for job in jobs for task in job.remaining}
    for task, outcome in workers.run(panel, list(job_of), lambda task: job_of[task].wants(task)):
        if isinstance(outcome, FoldOutput):
            outcome.feature_findings = findings
            # A plugin may keep what it read in one fold, and open no file in the next.
            options.files_read.update(outcome.files_read)
            outcome.files_read = dict(options.files_read)
        job_of[task].record(task, outcome)


class _Job:
    """One model's tasks, and the blocks that have come back or were found in the cache."""

    def __init__(
        self,
        market: Market,
        model: Model,
        start: int,
        thorough: bool,
        store: Store,
        on_progress: OnProgress,
    ) -> None:
        self.model, self._market, self._store, self._on_progress = model, market, store, on_progress
        self.error: PlugfolioError | None = None
        self._tasks = _tasks(market, model, start, thorough)
        self._failed_at = len(self._tasks)
        self._blocks: dict[Task, FoldOutput] = {}
        self._code = identity((*model.features, *model.fitted_plugins)) if store.enabled else None
        for task in self._tasks if self._code else ():
            block = store.get(self._key(task))
            if block is not None and reads.unchanged(block.files_read):
                self._blocks[task] = block
        self._cached_folds = len({task.fold for task in self._blocks})
        on_progress(model.name, len(self._blocks), len(self._tasks))

    @property
    def remaining(self) -> list[Task]:
        return [task for task in self._tasks if task not in self._blocks]

    def wants(self, task: Task) -> bool:
        """After a failure only earlier tasks run, so the same error is shown on any workers."""
        return self.error is None or self._tasks.index(task) < self._failed_at

    def record(self, task: Task, outcome: FoldOutput | PlugfolioError | None) -> None:
        if isinstance(outcome, FoldOutput):
            self._blocks[task] = outcome
            if self._code:
                self._store.put(self._key(task), outcome)
            self._on_progress(self.model.name, len(self._blocks), len(self._tasks))
        elif outcome is not None and self.wants(task):
            self.error, self._failed_at = outcome, self._tasks.index(task)

    def joined(self) -> ModelSignals:
        scores, eligible = np.full(self._market.shape, np.nan), np.zeros(self._market.shape, bool)
        abstentions, unit = Counter[str](), "score"
        exhibits: dict[str, Any] = {}
        by_fold: dict[int, AuditResult] = {}
        for task in self._tasks:
            block = self._blocks[task]
            cells = np.s_[task.fold.start : task.fold.stop, task.columns.start : task.columns.stop]
            scores[cells], eligible[cells] = block.scores, block.eligible
            abstentions += block.abstentions
            exhibits |= block.exhibits
            unit = block.unit if block.unit in get_args(Unit) else unit
            # A fold's symbols are probed at the same cuts, which count once.
            seen = by_fold.get(task.fold.number, AuditResult())
            probes = max(seen.probes, block.findings.probes)
            by_fold[task.fold.number] = replace(seen + block.findings, probes=probes)
        notes = [
            f"Abstained {_times(n)}: {why.rstrip('.')}." for why, n in abstentions.most_common(5)
        ]
        return ModelSignals(
            Signals(scores, eligible, cast(Unit, unit), self.model.horizon),
            sum(by_fold.values(), block.feature_findings),
            notes,
            exhibits,
            self._cached_folds,
        )

    def _key(self, task: Task) -> str:
        schedule = replace(self.model, name="", features=(), universe=None, stages=())
        return f"{self._market.fingerprint} {self._code} {replace(task, model=schedule)!r}"


def _tasks(market: Market, model: Model, start: int, thorough: bool) -> list[Task]:
    folds = model.folds(start, len(market))
    rng = np.random.default_rng(model.seed_for("cuts"))
    cuts = block_cuts(market, folds, THOROUGH if thorough else 1, rng)
    width = len(market.symbols)
    # Symbols are shared out only if no stage would then be fitted again for each share.
    step = (
        _SYMBOLS_A_TASK if model.splits and not (model.pooled_stages or model.universe) else width
    )
    return [
        Task(
            model,
            fold,
            range(first, min(first + step, width)),
            tuple(cuts.get(fold.number, ())),
            thorough,
            listens=thorough or fold.number % (1 + len(folds) // _FOLDS_TO_LISTEN_TO) == 0,
            explains=fold is folds[-1] and first == 0,
        )
        for fold in folds
        for first in range(0, width, step)
    ]


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
