"""`Traits`: the optional attributes by which a plugin describes itself."""

from __future__ import annotations

import inspect
import typing
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, partial
from pathlib import Path
from types import FunctionType, SimpleNamespace
from typing import Any, Literal

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from plugfolio.errors import InputError
from plugfolio.plugins.settings import checked_value

Unit = Literal["return", "probability", "score"]

# Words so common that a name like them is most likely the plugin's own.
_COMMON_WORDS = ("lookback", "inputs", "causal", "uses_weights", "importances")
_OPTIONAL_METHODS = ("fit", "explain", "importances")
_LIKENESS = 0.85


@dataclass(frozen=True)
class Traits:
    """Each field is an attribute that a plugin may have, with the value taken if it has none."""

    # What a forecaster's scores are.
    unit: Unit = "score"
    # It works across symbols, so it sees them all even under `per_symbol`.
    cross_sectional: bool = False
    # False if it reads only `panel.market`.
    uses_features: bool = True
    # The rows of features that it reads before a cell. None is any number.
    feature_lookback: NonNegativeInt | None = None
    # The bars of market that it reads before the rows that it is trained on or asked for.
    lookback: NonNegativeInt | None = None
    # Its `fit` reads `target.weights`. If not, `half_life` leaves old labels out at random.
    uses_weights: bool = False
    # It uses no global state, so the global generators need no seeding before each call.
    releases_gil: bool = False
    # Its output is a function of its settings, its code, its `inputs` and the data.
    cacheable: bool = False
    # The files or folders that a cacheable plugin reads.
    inputs: tuple[Path, ...] = ()
    # It cannot look ahead, by construction. Honoured only for the host's own formulas.
    causal: bool = False

    @classmethod
    def of(cls, name: str, plugin: Any) -> Traits:
        """The traits that `plugin` declares. A wrong value or a misspelt name is an InputError."""
        plugin = plugin.func if isinstance(plugin, partial) else plugin
        _refuse_near_misses(name, plugin)
        given = {key: getattr(plugin, key) for key in _adapters() if _declares(plugin, key)}
        if isinstance(given.get("inputs"), str | Path):
            given["inputs"] = [given["inputs"]]
        return cls(**{k: checked_value(name, k, v, _adapters()[k]) for k, v in given.items()})


@cache
def _adapters() -> dict[str, TypeAdapter[Any]]:
    hints = typing.get_type_hints(Traits, include_extras=True)
    return {key: TypeAdapter(hint) for key, hint in hints.items()}


def _declares(plugin: Any, key: str) -> bool:
    if getattr(plugin, key, None) is None:
        return False
    if key == "inputs":
        return bool(getattr(plugin, "cacheable", False))
    if key == "lookback" and not isinstance(plugin, FunctionType | SimpleNamespace):
        # Many a plugin has a setting of this name, which promises nothing about what it reads.
        settings = inspect.signature(type(plugin).__init__).parameters
        return hasattr(type(plugin), key) and key not in settings
    return True


def _refuse_near_misses(name: str, plugin: Any) -> None:
    known = [*_adapters(), *_OPTIONAL_METHODS]
    absent = [key for key in known if key not in _COMMON_WORDS and not hasattr(plugin, key)]
    for own, value in _own_attributes(plugin).items():
        if own in known or own.startswith("_") or own.endswith("_"):
            continue
        for meant in get_close_matches(own.lower(), absent, n=1, cutoff=_LIKENESS):
            if _would_suit(meant, value):
                raise InputError(
                    f'"{name}" has `{own}`, which Plugfolio does not read. Did you mean `{meant}`? '
                    f"If not, rename it, or define `{meant}` as well."
                )


def _own_attributes(plugin: Any) -> dict[str, Any]:
    """What the plugin's author wrote, without what it inherits from another package."""
    package = type(plugin).__module__.partition(".")[0]
    attributes: dict[str, Any] = {}
    for base in reversed(type(plugin).__mro__):
        if base.__module__.partition(".")[0] == package:
            attributes |= vars(base)
    return attributes | getattr(plugin, "__dict__", {})


def _would_suit(meant: str, value: Any) -> bool:
    """Whether `value` is of the kind that `meant` takes: `units = 45` is no misspelt `unit`."""
    if meant in _OPTIONAL_METHODS:
        return inspect.isroutine(value)
    if isinstance(value, property):
        return meant != "unit"
    try:
        return _adapters()[meant].validate_python(value, strict=True) is not None
    except ValidationError:
        return False
