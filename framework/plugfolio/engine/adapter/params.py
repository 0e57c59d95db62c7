"""Checks a strategy and its parameters, which backtrader would let pass in silence."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any

import backtrader as bt
from pydantic import ConfigDict, TypeAdapter

from plugfolio.engine.adapter.strategy import SignalStrategy, as_strategy, wrapped_allocator
from plugfolio.errors import InputError, suggest
from plugfolio.plugins.settings import checked_settings, checked_value


def check_params(
    strategy: type[bt.Strategy], params: Mapping[str, Any], registry: Any = None
) -> dict[str, Any]:
    """`params` as their declared types. Raises `InputError` for a misspelt or bad one."""
    strategy = as_strategy(strategy)
    if not (isinstance(strategy, type) and issubclass(strategy, bt.Strategy)):
        raise InputError(f"{strategy!r} is not a strategy. Subclass bt.Strategy or Allocator.")
    defaults = dict(strategy.params._getitems())
    known = _keywords(strategy)
    checked = dict(params)
    if known is not None and (unknown := [key for key in params if key not in {*defaults, *known}]):
        hint = suggest(unknown[0], [*defaults, *known]) or "It takes none."
        raise InputError(f'{strategy.__name__} has no parameter "{unknown[0]}". {hint}')
    for name, adapter in _adapters(strategy.__mro__).items():
        value = params.get(name, defaults.get(name))
        checked[name] = checked_value(strategy.__name__, name, value, adapter)
    if issubclass(strategy, SignalStrategy):
        allocator = strategy.allocator_class
        own = {key: params.get(key, defaults[key]) for key in strategy.allocator_keys}
        checked |= checked_settings(strategy.__name__, allocator, own, registry=registry)
    return checked


def study_params(
    strategy: type[bt.Strategy], params: Mapping[str, Any], registry: Any, baseline: str
) -> dict[str, Any]:
    """`params` with the study's plugins in place of their names.

    An allocator whose `baseline` is left unset gets the study's, unless that is buy-and-hold.
    """
    takes_one = wrapped_allocator(strategy) and "baseline" in strategy.allocator_keys
    if takes_one and baseline != "buy-and-hold":
        params = {"baseline": baseline, **params}
    checked = check_params(strategy, params, registry)
    return {key: checked[key] for key in params}


def _keywords(strategy: type[bt.Strategy]) -> list[str] | None:
    """The keywords that a strategy's own `__init__` takes; None if it takes any."""
    if strategy.__init__ is bt.Strategy.__init__:
        return []
    _, *arguments = inspect.signature(strategy.__init__).parameters.values()
    if any(argument.kind is argument.VAR_KEYWORD for argument in arguments):
        return None
    return [argument.name for argument in arguments]


@cache
def _adapters(lineage: tuple[type, ...]) -> dict[str, TypeAdapter[Any]]:
    types: dict[str, Any] = {}
    for base in reversed(lineage):
        types |= vars(base).get("param_types", {})
    finite = ConfigDict(allow_inf_nan=False)
    return {name: TypeAdapter(kind, config=finite) for name, kind in types.items()}
