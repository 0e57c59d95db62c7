"""Runs a sweep's variants, as one experiment for each market and period among them."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.errors import InputError, PlugfolioError
from plugfolio.evaluation.baselines import baseline_equity
from plugfolio.evaluation.forecasts import daily_scores
from plugfolio.evaluation.metrics import five_metrics, returns_of, risk_free_rate
from plugfolio.evaluation.significance import Moments
from plugfolio.evaluation.trials import Trial
from plugfolio.result.roster import BUY_AND_HOLD
from plugfolio.study.comparison import trial_identity
from plugfolio.study.execute import ModelRun, by_account, execute, grouped, succeeded
from plugfolio.study.experiment import Experiment, StudyInputs, experiment_of, resolve_model
from plugfolio.study.grid import Variant, applied, only_trades
from plugfolio.study.plan import Plan
from plugfolio.study.settings import LOAD_KEYS
from plugfolio.walkforward.runner import RunOptions

_MARKET_KEYS = (*LOAD_KEYS, "risk_free", "start", "end")
# Scores held in memory at once.
_MOST_SCORES = 50_000_000


@dataclass(eq=False)
class VariantRuns:
    """A sweep's runs, with what was measured while their markets and signals were at hand."""

    # The experiment on the study's own market, or else the first, and its baselines' equity.
    experiment: Experiment = field(init=False)
    baselines: dict[str, Floats] = field(init=False)
    runs: list[ModelRun] = field(default_factory=list)
    # By identity, and by variant.
    trials: dict[str, Trial] = field(default_factory=dict)
    leads: dict[str, Moments] = field(default_factory=dict)
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    # For each date, if the sweep chooses by it.
    rank_ics: dict[str, Floats] = field(default_factory=dict)
    folds: int = 0
    cached_folds: int = 0

    def add(self, experiment: Experiment, runs: list[ModelRun], baseline: Floats) -> None:
        self.runs += runs
        dates, theirs = experiment.market.dates[experiment.start :], returns_of(baseline)
        for run in runs:
            if run.error:
                self.trials[hashlib.sha256(run.name.encode()).hexdigest()] = Trial(run.name)
            else:
                self.leads[run.name] = lead = Moments.of(returns_of(run.equity) - theirs)
                self.trials[trial_identity(run)] = Trial(run.name, lead)
        for alike in by_account(succeeded(runs)):
            returns = returns_of(np.array([run.equity for run in alike]).T)
            rate = risk_free_rate(alike[0].plan.account, dates)
            five = five_metrics(returns, alike[0].periods_per_year, rate)
            self.metrics |= pd.DataFrame(five, [run.name for run in alike]).to_dict("index")
        for fit in grouped(succeeded(runs), lambda run: run.plan.forecast_key):
            self.folds += fit[0].forecast.folds
            self.cached_folds += fit[0].forecast.cached_folds
            if experiment.settings.statistics.choose_by == "rank_ic":
                rank_ic = _daily_rank_ic(experiment, fit[0])
                self.rank_ics |= {run.name: rank_ic for run in fit}


def run_variants(
    inputs: StudyInputs, variants: list[Variant], options: RunOptions, progress: bool | None
) -> VariantRuns:
    """Only the last batch keeps its signals."""
    done = VariantRuns()
    for experiment in _experiments(inputs, variants):
        baselines = _baselines(experiment)
        if not done.runs or _has_own_market(experiment, inputs):
            done.experiment, done.baselines = experiment, baselines
        for batch in _batches(experiment):
            for run in done.runs:
                run.release()
            baseline = baselines[inputs.settings.baseline]
            done.add(experiment, execute(batch, options, progress), baseline)
    order = {variant.name: at for at, variant in enumerate(variants)}
    done.runs.sort(key=lambda run: order[run.name])
    return done


def _experiments(inputs: StudyInputs, variants: list[Variant]) -> Iterator[Experiment]:
    """Each is loaded when it is asked for, so that few markets are in memory at once."""

    def market_labels(variant: Variant) -> tuple[str, ...]:
        return tuple(label for keys, label in variant.labels.items() if keys[0] in _MARKET_KEYS)

    for alike in grouped(variants, market_labels):
        shared = {keys: value for keys, value in alike[0].values.items() if keys[0] in _MARKET_KEYS}
        yield _experiment(inputs.with_settings(applied(inputs.settings, shared)), alike)


def _experiment(inputs: StudyInputs, variants: list[Variant]) -> Experiment:
    _ = inputs.market  # A mistake in the data is the study's, not one variant's.
    plans: dict[str, Plan | PlugfolioError] = {}
    by_forecast: dict[tuple[str, ...], Plan] = {}
    for variant in variants:
        forecast = (
            variant.model,
            *(v for keys, v in variant.labels.items() if not only_trades(keys)),
        )
        own = {keys: value for keys, value in variant.values.items() if keys[0] not in _MARKET_KEYS}
        try:
            varied = inputs.with_settings(applied(inputs.settings, own))
            plan = resolve_model(varied, variant.model, variant.name, by_forecast.get(forecast))
            plans[variant.name] = by_forecast[forecast] = plan
        except PlugfolioError as error:
            plans[variant.name] = error
    # A mistake that spoils every variant of a model is in the study, not in one value.
    for alike in grouped(variants, lambda variant: variant.model):
        if all(isinstance(plans[variant.name], InputError) for variant in alike):
            raise InputError(plans[alike[0].name])
    built = [plan for plan in plans.values() if isinstance(plan, Plan)]
    start = inputs.start_after([part.model.training for plan in built for part in plan.parts])
    return replace(experiment_of(inputs, plans, start), is_sweep=True)


def _has_own_market(experiment: Experiment, inputs: StudyInputs) -> bool:
    """Whether the experiment has the data and dates that the study itself gives."""
    ours, theirs = experiment.settings, inputs.settings
    return all(repr(getattr(ours, key)) == repr(getattr(theirs, key)) for key in _MARKET_KEYS)


def _batches(experiment: Experiment) -> Iterator[Experiment]:
    """Parts of it whose signals fit in memory. Variants that share a fit stay together."""
    plans = experiment.plans
    fits = grouped(plans, lambda name: getattr(plans[name], "forecast_key", None))
    size = max(1, _MOST_SCORES // math.prod(experiment.market.shape))
    for first in range(0, len(fits), size):
        names = [name for fit in fits[first : first + size] for name in fit]
        yield replace(experiment, plans={name: plans[name] for name in names})


def _baselines(experiment: Experiment) -> dict[str, Floats]:
    """The equity of buy-and-hold and of the study's baseline."""
    terms = experiment.market, experiment.start, experiment.account
    return {
        name: baseline_equity(name, *terms) for name in {BUY_AND_HOLD, experiment.settings.baseline}
    }


def _daily_rank_ic(experiment: Experiment, run: ModelRun) -> Floats:
    """Over the study's own shortest horizon, so that every variant is judged on one outcome."""
    horizon, fill = experiment.settings.horizons[0], run.plan.model.fill
    daily = daily_scores(experiment.market, run.signals.scores, experiment.start, horizon, fill)
    return daily["rank_ic"].to_numpy()
