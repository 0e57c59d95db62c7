"""From a study's settings to an `Experiment`, in which every name is resolved."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from plugfolio.data.load import load_rates, read_market
from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.errors import InputError, PlugfolioError, PluginError, suggest
from plugfolio.evaluation.baselines import check_baseline
from plugfolio.features.formula import Formula
from plugfolio.host.registry import Registry
from plugfolio.study.plan import Plan, PlanBuilder, located
from plugfolio.study.settings import LOAD_KEYS, Settings, checked, place
from plugfolio.study.window import first_decision_row, until
from plugfolio.walkforward.training import TrainingSettings

_FIRST_EXPANDING_WINDOW = 750
# These say how to read the prices themselves.
_KEYS_OF_PRICES = ("vendor", "timezone", "units", "currency", "adjusted")


class StudyInputs:
    """A study's settings, with the plugins and the market that they name.

    `source` is the file that the settings came from, for messages.
    """

    def __init__(self, settings: Settings, source: str = "") -> None:
        self.settings, self.source = settings, source
        # A plugin that changes the working folder as it is imported must not move any path.
        with located(place(source, "plugins")), chdir("."):
            self.registry = Registry(settings.plugins)
        # Even one that is not used. Only a label may look ahead, which its use will check.
        with located(place(source, "formulas")):
            for name, text in settings.formulas.items():
                Formula(text, label=True, registry=self.registry, name=name)

    @cached_property
    def market(self) -> Market:
        """The study's data, up to `end`."""
        settings = self.settings
        given = [key for key in _KEYS_OF_PRICES if getattr(settings, key) is not None]
        if given and isinstance(settings.data, Market):
            raise InputError(f"The market is already loaded. Pass `{given[0]}` to plugfolio.load.")
        market = read_market(settings, self.registry)
        with located(place(self.source, "end")):
            return until(market, settings.end)

    @property
    def account(self) -> Account:
        """The account's settings, with the risk-free rates that were given by date."""
        account = self.settings.account
        return account if self._rates is None else Account(**dict(account, risk_free=self._rates))

    @property
    def start(self) -> int:
        """The row of the first decision day."""
        settings = self.settings
        return self.start_after([own.training(settings) for own in settings.models.values()])

    def start_after(self, trainings: Sequence[TrainingSettings]) -> int:
        """The first decision row for models that are trained so. They all share it."""
        market, trains = self.market, [own.train for own in trainings or [self.settings]]
        windows = [_FIRST_EXPANDING_WINDOW if train == "all" else train for train in trains]
        with located(place(self.source)):
            return first_decision_row(market, self.settings.start, max(windows))

    def with_settings(self, values: Mapping[str, Any]) -> Self:
        """A copy with these top-level keys replaced. It shares the market if it can."""
        other = copy.copy(self)
        other.settings = checked(Settings, {**dict(self.settings), **values}, self.source)
        if values.keys() & {*LOAD_KEYS, "end", "risk_free"}:
            vars(other).pop("market", None)
            vars(other).pop("_rates", None)
        else:
            other.market, other._rates = self.market, self._rates
        return other

    @cached_property
    def _rates(self) -> pd.Series | None:
        if (source := self.settings.risk_free) is None:
            return None
        market = self.market
        with located(place(self.source, "risk_free")):
            return pd.Series(load_rates(source, market, self.settings), market.dates)


@dataclass(frozen=True, eq=False)
class Experiment:
    """Models to run on one market, from the decision day in row `start`."""

    settings: Settings
    market: Market
    start: int
    account: Account
    # Each model, or the error that kept that one alone from being built.
    plans: dict[str, Plan | PlugfolioError]
    # Plugins that did not load.
    notes: tuple[str, ...] = ()
    # A sweep's variants are many: each keeps only its equity, and no mistake in one stops the rest.
    is_sweep: bool = False

    def only(self, names: Iterable[str]) -> Experiment:
        """The same experiment with just these models, each run in full."""
        plans = {}
        for name in names:
            if name not in self.plans:
                raise InputError(f'The study has no model "{name}". {suggest(name, self.plans)}')
            plans[name] = self.plans[name]
        return replace(self, plans=plans, is_sweep=False)


def resolve(inputs: StudyInputs) -> Experiment:
    """A mistake in the settings is raised. A broken plugin stops only the models that use it."""
    start = inputs.start
    plans: dict[str, Plan | PlugfolioError] = {}
    for name in model_names(inputs):
        try:
            plans[name] = resolve_model(inputs, name)
        except PluginError as error:
            plans[name] = error
    return experiment_of(inputs, plans, start)


def experiment_of(
    inputs: StudyInputs, plans: dict[str, Plan | PlugfolioError], start: int
) -> Experiment:
    market, settings = inputs.market, inputs.settings
    with located(place(inputs.source, "baseline")):
        check_baseline(settings.baseline, market, start)
    problems = tuple(inputs.registry.problems)
    return Experiment(settings, market, start, inputs.account, plans, problems)


def resolve_model(
    inputs: StudyInputs, name: str, title: str | None = None, like: Plan | None = None
) -> Plan:
    """The plan of the study's model `name`. Messages call it `title`, if that is given.

    `like` is a plan that is known to have the same forecast, which saves building it.
    """
    symbols, account = len(inputs.market.symbols), inputs.account
    builder = PlanBuilder(inputs.settings, account, inputs.registry, symbols)
    with located(place(inputs.source, "models", name)), chdir("."):
        if like is None:
            return builder.plan(name, title or name)
        return like.traded_by(builder.trading(inputs.settings.models[name]), account)


def model_names(inputs: StudyInputs) -> list[str]:
    if not inputs.settings.models:
        raise InputError(
            f"{place(inputs.source)}: there is no model to run. Add a table such as "
            '[models.ridge] with forecaster = "ridge", or call `study.add`.'
        )
    return list(inputs.settings.models)
