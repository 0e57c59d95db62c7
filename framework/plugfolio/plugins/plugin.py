"""Builds a plugin from its name and settings, or takes the object that a script gave."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

from plugfolio.data.market import Market
from plugfolio.errors import InputError, PluginError
from plugfolio.host.registry import Registry
from plugfolio.plugins.estimators import EstimatorForecaster, EstimatorReducer
from plugfolio.plugins.protocols import FindsFirstRow
from plugfolio.plugins.settings import checked_settings
from plugfolio.plugins.traits import Traits

_METHODS_BY_KIND = {
    "feature": ("__call__",),
    "universe filter": ("select", "mask"),
    "reducer": ("reduce",),
    "forecaster": ("forecast",),
}
_ADAPTERS = {
    "reducer": ("transform", EstimatorReducer),
    "forecaster": ("predict", EstimatorForecaster),
}


@dataclass(frozen=True, eq=False)
class Plugin:
    """A plugin that is ready to use. The prototype itself is never fitted."""

    kind: str
    name: str
    prototype: Any
    # As the study gave them; None for an object that a script passed in.
    settings: Mapping[str, Any] | None = None
    traits: Traits = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "traits", Traits.of(self.name, self.prototype))

    def __str__(self) -> str:
        return f'{self.kind} "{self.name}"'

    def __deepcopy__(self, memo: dict[int, Any]) -> Plugin:
        return self

    def has(self, method: str) -> bool:
        return callable(getattr(self.prototype, method, None))

    def first_row(self, market: Market, row: int) -> int:
        """The first bar of `market` that the plugin reads to work on the rows from `row` on."""
        if self.has("first_row"):
            finder: FindsFirstRow = self.prototype
            return int(finder.first_row(market, row))
        if self.traits.lookback is None:
            return 0
        return max(0, row - max(self.traits.lookback, self.traits.feature_lookback or 0))

    def fresh(self, seed: int) -> Any:
        """An unfitted copy, with any seed that was left open set to `seed`."""
        instance = copy.deepcopy(self.prototype)
        for name in ("seed", "random_state"):
            if getattr(instance, name, 0) is None:
                object.__setattr__(instance, name, seed)
        return instance


def locate(kind: str, choice: Any, registry: Registry) -> tuple[str, Any, dict[str, Any] | None]:
    """The name, target and settings in a choice: a name, `{"use": name, ...}` or an object."""
    settings: dict[str, Any] = {}
    if isinstance(choice, Mapping):
        settings = dict(choice)
        if "use" not in settings:
            raise InputError(f'the {kind} has no `use`. Write {{ use = "its-name", ... }}.')
        choice = settings.pop("use")
    if isinstance(choice, list | int | float):
        raise InputError(
            f'{choice!r} is no {kind}. Write one name, or {{ use = "its-name", ... }}.'
        )
    if isinstance(choice, str):
        entry = registry.find(kind, choice)
        return entry.name, entry.load(), settings
    return getattr(choice, "__name__", type(choice).__name__), choice, settings or None


def build(kind: str, choice: Any, registry: Registry) -> Plugin:
    """The feature, universe filter, reducer or forecaster that `choice` describes."""
    name, target, settings = locate(kind, choice, registry)
    prototype = _configured(kind, name, target, settings or {}, registry)
    methods = _METHODS_BY_KIND[kind]
    if not any(callable(getattr(prototype, method, None)) for method in methods):
        needed, adapter = _ADAPTERS.get(kind, ("", None))
        if adapter is None or not (hasattr(prototype, "fit") and hasattr(prototype, needed)):
            or_else = f", or scikit-learn's `fit` and `{needed}`" if adapter else ""
            raise InputError(f'"{name}" is no {kind}: it needs a `{methods[0]}` method{or_else}.')
        prototype = adapter(prototype)
    return Plugin(kind, name, prototype, settings)


def _configured(
    kind: str, name: str, target: Any, settings: dict[str, Any], registry: Registry
) -> Any:
    is_function = inspect.isroutine(target) or isinstance(target, partial)
    if not (is_function or isinstance(target, type)):
        if settings:
            raise InputError(f'"{name}" is already built, so it takes no settings.')
        return target
    settings = checked_settings(name, target, settings, registry=registry)
    if is_function and (kind == "feature" or _needs_data(target, settings)):
        work = partial(target, **settings) if settings else target
        if kind == "feature":
            return work
        attributes = getattr(target, "__dict__", {})
        traits = {key: value for key, value in attributes.items() if not key.startswith("_")}
        return SimpleNamespace(**traits, **{_METHODS_BY_KIND[kind][0]: work})
    try:
        made = target(**settings)
        # scikit-learn would not look at its settings until the first fit.
        if type(made).__module__.startswith("sklearn.") and hasattr(made, "_parameter_constraints"):
            made._validate_params()
        return made
    except (TypeError, ValueError) as error:
        raise InputError(f'the {kind} "{name}" refuses its settings: {error}') from error
    except Exception as error:
        raise PluginError(f'the {kind} "{name}" could not be made: {error!r}') from error


def _needs_data(function: Any, settings: dict[str, Any]) -> bool:
    """Whether a function is itself the plugin's one method, and not a maker of plugins."""
    first = next(iter(inspect.signature(function).parameters.values()), None)
    if first is None or first.kind in (first.VAR_POSITIONAL, first.VAR_KEYWORD):
        return False
    return first.default is first.empty and first.name not in settings
