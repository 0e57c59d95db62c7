"""Fits and trades a sweep's variants, fitting each distinct model once."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from typing import TYPE_CHECKING

from plugfolio.arrays import Floats
from plugfolio.engine.core.account import Account
from plugfolio.engine.replay import Replay
from plugfolio.errors import InputError, PlugfolioError
from plugfolio.evaluation.evaluate import thread_count
from plugfolio.evaluation.random_portfolios import weighs_by_table
from plugfolio.study.grid import Keys, Variant, applied
from plugfolio.study.plan import Plan
from plugfolio.study.progress import progress_bars
from plugfolio.study.settings import FILE_KEYS, READER_KEYS
from plugfolio.study.trading import Traded, trade_all
from plugfolio.walkforward.audit import AuditResult
from plugfolio.walkforward.calls import blamed
from plugfolio.walkforward.runner import ModelSignals, RunOptions

if TYPE_CHECKING:
    from plugfolio.study.study import Study

_MARKET_KEYS = (*FILE_KEYS, *READER_KEYS, "start", "end")
# Scores held in memory at once. A grid over many models is fitted a batch at a time.
_MOST_SCORES = 50_000_000


@dataclass(eq=False)
class Trial:
    """A variant on its way from settings to an equity curve, unless an error stops it."""

    variant: Variant
    error: PlugfolioError | None = None
    plan: Plan = field(init=False)
    account: Account = field(init=False)
    equity: Floats = field(init=False)
    periods_per_year: float = field(init=False)
    findings: AuditResult = field(init=False)


class Contest:
    """The trials that share a market, and so can share their first decision day and their fits."""

    def __init__(
        self, study: Study, trials: list[Trial], options: RunOptions, progress: bool | None
    ) -> None:
        self.trials, self._options, self._progress = trials, options, progress
        self._walks: dict[str, ModelSignals | PlugfolioError] = {}
        shared = _only(trials[0].variant, _sets_market)
        self.study = study.with_settings(applied(study.settings, shared))
        fit_names: dict[str, str] = {}
        for trial in trials:
            try:
                self._plan(trial, fit_names)
            except PlugfolioError as error:
                trial.error = error
        # A mistake that spoils every variant of a model is in the study, not in one value.
        for own in _grouped(trials, lambda trial: trial.variant.model):
            if all(isinstance(trial.error, InputError) for trial in own):
                raise InputError(own[0].error)
        # By default the longest training window sets the first decision day, here for them all.
        if windows := [trial.plan.model.train for trial in self.sound]:
            self.study = self.study.with_settings({"train": max(windows), "models": {}})

    @property
    def sound(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.error is None]

    def run(self) -> None:
        """Give each sound trial its equity, or an error."""
        by_fit = _grouped(self.sound, lambda trial: trial.plan.model.name)
        size = max(1, _MOST_SCORES // math.prod(self.study.market.shape))
        total, done = len(self.sound), 0
        for first in range(0, len(by_fit), size):
            batch = [trial for fit in by_fit[first : first + size] for trial in fit]
            self.walks(batch)
            with progress_bars(self._progress) as on_progress:
                for alike in _grouped(batch, lambda trial: repr(trial.account)):
                    for _ in self._trade_each(alike):
                        on_progress("variants", done := done + 1, total)

    def walks(self, trials: Iterable[Trial]) -> dict[str, ModelSignals | PlugfolioError]:
        """The walks of these trials, by the name of their plan's model. Others are let go."""
        plans = {trial.plan.model.name: trial.plan for trial in trials}
        self._walks = {name: walk for name, walk in self._walks.items() if name in plans}
        missing = {name: plan for name, plan in plans.items() if name not in self._walks}
        try:
            self._walks |= self.study.walk(missing, self._options, self._progress)
        except InputError:
            # One model's short window or missing file stops a joint walk, so find out whose.
            for name, plan in missing.items():
                try:
                    self._walks |= self.study.walk({name: plan}, self._options, self._progress)
                except InputError as error:
                    self._walks[name] = error
        return self._walks

    def _plan(self, trial: Trial, fit_names: dict[str, str]) -> None:
        variant, settings = trial.variant, self.study.settings
        changes = applied(settings, _only(variant, lambda keys: not _sets_market(keys)))
        model = changes.get("models", settings.models)[variant.model]
        study = self.study.with_settings({**changes, "models": {variant.model: model}})
        if not isinstance(plan := study.plans()[variant.model], Plan):
            raise plan
        fit = repr((variant.model, _identities(_only(variant, _needs_fit))))
        named = replace(plan.model, name=fit_names.setdefault(fit, variant.name))
        trial.plan, trial.account = replace(plan, model=named), study.settings.account

    def _trade_each(self, trials: list[Trial]) -> Iterator[None]:
        """Trade trials that have one account, yielding as each is done."""
        study = self.study.with_settings({"account": trials[0].account})
        replay = Replay(study.market, study.start, trials[0].account)

        def is_quick(trial: Trial) -> bool:
            strategy, params = trial.plan.trading.strategy, trial.plan.trading.params
            return replay.supports(strategy, params) and weighs_by_table(strategy)

        def trade(trial: Trial) -> None:
            trading, walk = trial.plan.trading, self._walks[trial.plan.model.name]
            trial.periods_per_year = replay.context.periods_per_year
            try:
                if not isinstance(walk, ModelSignals):
                    raise walk
                trial.findings = walk.findings
                if is_quick(trial):
                    with blamed(f'strategy "{trading.name}"'):
                        trial.equity = replay.equity(trading.strategy, trading.params, walk.signals)
                    return
                # It can read prices, and may look ahead under one setting alone: audit each.
                if not isinstance(
                    run := trade_all(study, {"": trial.plan}, {"": walk})[""], Traded
                ):
                    raise run
                trial.equity, trial.findings = run.backtest.equity.to_numpy(), run.findings
            except PlugfolioError as error:
                trial.error = error

        with ThreadPoolExecutor(thread_count(self._options.jobs)) as pool:
            yield from pool.map(trade, filter(is_quick, trials))
        yield from map(trade, filterfalse(is_quick, trials))


def run_trials(
    study: Study, trials: list[Trial], options: RunOptions, progress: bool | None
) -> Contest:
    """Run every trial. Returns the contest on the study's own market, or else the first."""
    kept = None
    for alike in _grouped(trials, lambda t: repr(_identities(_only(t.variant, _sets_market)))):
        contest = Contest(study, alike, options, progress)
        contest.run()
        if kept is None or _market_settings(contest.study) == _market_settings(study):
            kept = contest
    assert kept is not None
    return kept


def _market_settings(study: Study) -> str:
    return repr([getattr(study.settings, key) for key in _MARKET_KEYS])


def _sets_market(keys: Keys) -> bool:
    return keys[0] in _MARKET_KEYS


def _needs_fit(keys: Keys) -> bool:
    return keys[2 if keys[0] == "models" else 0] not in ("strategy", "account")


def _only(variant: Variant, wanted: Callable[[Keys], bool]) -> dict[Keys, object]:
    return {keys: value for keys, value in variant.values.items() if wanted(keys)}


def _identities(values: dict[Keys, object]) -> list[int]:
    """Variants share the very objects in the grid, which need not be comparable."""
    return [id(value) for value in values.values()]


def _grouped(trials: Iterable[Trial], key: Callable[[Trial], str]) -> list[list[Trial]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return list(groups.values())
