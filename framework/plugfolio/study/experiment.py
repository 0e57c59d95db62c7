"""From a study's settings to an `Experiment`, in which every name is resolved."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from plugfolio.data.load import load
from plugfolio.data.market import Market
from plugfolio.errors import InputError, PlugfolioError, PluginError, suggest
from plugfolio.host.registry import Registry
from plugfolio.study.plan import Plan, located, plan
from plugfolio.study.settings import LOAD_KEYS, Settings, checked, place
from plugfolio.study.window import first_decision_row, until


class StudyInputs:
    """A study's settings, with the plugins and the market that they name.

    `source` is the file that the settings came from, for messages.
    """

    def __init__(self, settings: Settings, source: str = "") -> None:
        self.settings, self.source = settings, source
        with located(place(source, "plugins")):
            self.registry = Registry(settings.plugins)

    @cached_property
    def market(self) -> Market:
        """The study's data, up to `end`."""
        given = {key: getattr(self.settings, key) for key in LOAD_KEYS}
        given = {key: value for key, value in given.items() if value is not None}
        if not isinstance(market := given["data"], Market):
            market = load(**given)
        elif extra := sorted(given.keys() - {"data", "symbols"}):
            raise InputError(f"The market is already loaded. Pass `{extra[0]}` to plugfolio.load.")
        elif "symbols" in given:
            market = market.select(given["symbols"])
        with located(place(self.source, "end")):
            return until(market, self.settings.end)

    @property
    def start(self) -> int:
        """The row of the first decision day."""
        settings = self.settings
        return self.start_after([own.train or settings.train for own in settings.models.values()])

    def start_after(self, windows: list[int]) -> int:
        """The first decision row for models with these training windows. They all share it."""
        market, longest = self.market, max(windows, default=self.settings.train)
        with located(place(self.source)):
            return first_decision_row(market, self.settings.start, longest)

    def with_settings(self, values: Mapping[str, Any]) -> Self:
        """A copy with these top-level keys replaced. It shares the market if it can."""
        other = copy.copy(self)
        other.settings = checked(Settings, {**dict(self.settings), **values}, self.source)
        if values.keys() & {*LOAD_KEYS, "end"}:
            vars(other).pop("market", None)
        else:
            other.market = self.market
        return other


@dataclass(frozen=True, eq=False)
class Experiment:
    """Models to run on one market, from the decision day in row `start`."""

    settings: Settings
    market: Market
    start: int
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
    market, start = inputs.market, inputs.start
    plans: dict[str, Plan | PlugfolioError] = {}
    for name in model_names(inputs):
        try:
            plans[name] = resolve_model(inputs, name)
        except PluginError as error:
            plans[name] = error
    return Experiment(inputs.settings, market, start, plans, tuple(inputs.registry.problems))


def resolve_model(inputs: StudyInputs, name: str) -> Plan:
    symbols = len(inputs.market.symbols)
    with located(place(inputs.source, "models", name)):
        return plan(name, inputs.settings, inputs.registry, symbols)


def model_names(inputs: StudyInputs) -> list[str]:
    if not inputs.settings.models:
        raise InputError(
            f"{place(inputs.source)}: there is no model to run. Add a table such as "
            '[models.ridge] with forecaster = "ridge", or call `study.add`.'
        )
    return list(inputs.settings.models)
