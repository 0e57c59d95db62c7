"""The hooks. Each only registers; the registered objects do the work."""

from collections.abc import Sequence
from typing import Any, Protocol

import pluggy

PROJECT = "plugfolio"
HOOK_BY_KIND = {
    "feature": "register_features",
    "universe filter": "register_universe_filters",
    "reducer": "register_reducers",
    "forecaster": "register_forecasters",
    "strategy": "register_strategies",
    "risk model": "register_risk_models",
    "operator": "register_operators",
    "vendor": "register_vendors",
    "source": "register_sources",
}

hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


class Register(Protocol):
    def __call__(
        self, name: str, target: Any, *, summary: str = "", requires: Sequence[str] = ()
    ) -> None:
        """Give `target`, a class, a function or a "module:name" string, its name in studies."""


@_hookspec
def register_features(register: Register) -> None:
    """Register callables that turn a market into (dates, symbols) arrays."""


@_hookspec
def register_universe_filters(register: Register) -> None:
    """Register classes with `select(history)`."""


@_hookspec
def register_reducers(register: Register) -> None:
    """Register classes with `reduce(panel)`, or scikit-learn transformers."""


@_hookspec
def register_forecasters(register: Register) -> None:
    """Register classes with `forecast(panel, start)`, or scikit-learn estimators."""


@_hookspec
def register_strategies(register: Register) -> None:
    """Register `backtrader.Strategy` subclasses."""


@_hookspec
def register_risk_models(register: Register) -> None:
    """Register classes that estimate risk for the `cost-aware` strategy."""


@_hookspec
def register_operators(register: Register) -> None:
    """Register operators for formulas."""


@_hookspec
def register_vendors(register: Register) -> None:
    """Register a vendor's conventions for its price files."""


@_hookspec
def register_sources(register: Register) -> None:
    """Register classes that download prices for `plugfolio fetch`."""
