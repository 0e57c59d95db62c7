"""Turns a sweep's variants into experiments: one for each market and period among them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

from plugfolio.errors import InputError, PlugfolioError
from plugfolio.study.execute import grouped
from plugfolio.study.experiment import Experiment, StudyInputs, experiment_of, resolve_model
from plugfolio.study.grid import Variant, applied
from plugfolio.study.plan import Plan
from plugfolio.study.settings import LOAD_KEYS

_MARKET_KEYS = (*LOAD_KEYS, "risk_free", "start", "end")

# Scores held in memory at once.
_MOST_SCORES = 50_000_000


def experiments_of(inputs: StudyInputs, variants: list[Variant]) -> Iterator[Experiment]:
    """Each is loaded when it is asked for, so that few markets are in memory at once."""

    def market_labels(variant: Variant) -> tuple[str, ...]:
        return tuple(label for keys, label in variant.labels.items() if keys[0] in _MARKET_KEYS)

    for alike in grouped(variants, market_labels):
        shared = {keys: value for keys, value in alike[0].values.items() if keys[0] in _MARKET_KEYS}
        yield _experiment(inputs.with_settings(applied(inputs.settings, shared)), alike)


def in_batches(experiment: Experiment) -> Iterator[Experiment]:
    """Parts of it whose signals fit in memory. Variants that share a fit stay together."""
    plans = experiment.plans
    fits = grouped(plans, lambda name: getattr(plans[name], "forecast_key", None))
    size = max(1, _MOST_SCORES // math.prod(experiment.market.shape))
    for first in range(0, len(fits), size):
        names = [name for fit in fits[first : first + size] for name in fit]
        yield replace(experiment, plans={name: plans[name] for name in names})


def has_own_market(experiment: Experiment, inputs: StudyInputs) -> bool:
    """Whether the experiment has the data and dates that the study itself gives."""
    ours, theirs = experiment.settings, inputs.settings
    return all(repr(getattr(ours, key)) == repr(getattr(theirs, key)) for key in _MARKET_KEYS)


def _experiment(inputs: StudyInputs, variants: list[Variant]) -> Experiment:
    _ = inputs.market  # A mistake in the data is the study's, not one variant's.
    plans: dict[str, Plan | PlugfolioError] = {}
    for variant in variants:
        try:
            plans[variant.name] = _plan(inputs, variant)
        except PlugfolioError as error:
            plans[variant.name] = error
    # A mistake that spoils every variant of a model is in the study, not in one value.
    for own in grouped(variants, lambda variant: variant.model):
        if all(isinstance(plans[variant.name], InputError) for variant in own):
            raise InputError(plans[own[0].name])
    built = [plan for plan in plans.values() if isinstance(plan, Plan)]
    start = inputs.start_after([part.model.training for plan in built for part in plan.parts])
    return replace(experiment_of(inputs, plans, start), is_sweep=True)


def _plan(inputs: StudyInputs, variant: Variant) -> Plan:
    own = {keys: value for keys, value in variant.values.items() if keys[0] not in _MARKET_KEYS}
    varied = inputs.with_settings(applied(inputs.settings, own))
    return resolve_model(varied, variant.model, variant.name)
