"""Walks every model forward through its folds, using the cache, and joins the blocks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast, get_args

import numpy as np

from plugfolio.arrays import Floats
from plugfolio.cache import Cache
from plugfolio.data.market import Market
from plugfolio.errors import InputError, PlugfolioError
from plugfolio.plugins.identity import cache_key, identity
from plugfolio.walkforward.audit import AuditResult
from plugfolio.walkforward.cluster import on_cluster
from plugfolio.walkforward.cuts import THOROUGH, block_cuts
from plugfolio.walkforward.features import build_panel
from plugfolio.walkforward.model import Model
from plugfolio.walkforward.signals import Signals, Unit
from plugfolio.walkforward.task import FoldOutput, Task
from plugfolio.walkforward.workers import WorkerDied, default_jobs, here, in_processes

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


@dataclass(frozen=True, eq=False)
class ModelSignals:
    """One model's signals, with what was learnt in making them."""

    signals: Signals
    findings: AuditResult
    notes: list[str]
    exhibits: dict[str, Any]
    cached_folds: int = 0
    fitted: tuple[bytes | None, ...] = ()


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
    cache = Cache(options.cache)
    jobs = [_Job(market, model, start, options.thorough, cache, on_progress) for model in models]
    groups = defaultdict(list)
    for job in jobs:
        if job.remaining:
            groups[identity(job.model.features), job.model.seed, job.model.strict].append(job)
    # One panel at a time, shared by the models with its features, to bound memory.
    for group in groups.values():
        _run_group(market, group, start, options)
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


def _run_group(market: Market, jobs: list[_Job], start: int, options: RunOptions) -> None:
    try:
        panel, findings = here(partial(build_panel, market, jobs[0].model, start, options.thorough))
    except PlugfolioError as error:
        for job in jobs:
            job.error = error
        return
    for job in jobs:
        works = [partial(Task.run, task, panel) for task in job.remaining]
        if options.scheduler:
            results = on_cluster(options.scheduler, works, bool)
        elif options.jobs == 1:
            results = ((work, here(work)) for work in works)
        else:
            results = in_processes(works, options.jobs or default_jobs())
        try:
            for work, outcome in results:
                if isinstance(outcome, PlugfolioError):
                    job.error = outcome
                    break
                outcome.feature_findings = findings
                job.record(work.args[0], outcome)
        except WorkerDied as death:
            job.error = death.blaming(", ".join(map(str, job.model.fitted_plugins)))


class _Job:
    """One model's tasks, and the blocks that have come back or were found in the cache."""

    def __init__(
        self,
        market: Market,
        model: Model,
        start: int,
        thorough: bool,
        cache: Cache,
        on_progress: OnProgress,
    ) -> None:
        self.model, self._market, self._cache, self._on_progress = model, market, cache, on_progress
        self.error: PlugfolioError | None = None
        self._tasks = _tasks(market, model, start, thorough)
        self._blocks: dict[Task, FoldOutput] = {}
        keys = [cache_key(plugin) for plugin in (*model.features, *model.fitted_plugins)]
        self._code = repr(keys) if all(keys) else None
        for task in self._tasks if self._code else ():
            if (block := cache.get(self._key(task))) is not None:
                self._blocks[task] = block
        self._cached_folds = len({task.fold for task in self._blocks})
        on_progress(model.name, len(self._blocks), len(self._tasks))

    @property
    def remaining(self) -> list[Task]:
        return [task for task in self._tasks if task not in self._blocks]

    def record(self, task: Task, outcome: FoldOutput) -> None:
        self._blocks[task] = outcome
        if self._code:
            self._cache.put(self._key(task), outcome)
        self._on_progress(self.model.name, len(self._blocks), len(self._tasks))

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
            (block.fitted,),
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
