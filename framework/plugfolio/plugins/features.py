"""Builds a list of features from plugins, single features of a set, and formulas."""

import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from plugfolio.errors import InputError, suggest
from plugfolio.features.formula import Formula, FormulaSet
from plugfolio.host.registry import Registry
from plugfolio.plugins.plugin import Plugin, build

# What a name or an import path looks like. Any other text is a formula.
_NAME = re.compile(r"\w[\w.:-]*")


class _Single(NamedTuple):
    """A feature of the registered set `source`, or if that is empty, a formula."""

    source: str
    name: str
    formula: str | Formula = ""


def build_features(
    choices: Iterable[Any], registry: Registry, formulas: Mapping[str, Any] | None = None
) -> tuple[Plugin, ...]:
    """The plugins for `choices`, in which a name may be one of `formulas`.

    Neighbours that are formulas, or features of one set, make one plugin and share their work.
    """
    resolved = [_resolved(choice, registry, formulas or {}) for choice in choices]
    plugins = []
    for source, run in groupby(resolved, lambda one: one.source if type(one) is _Single else None):
        if source is None:
            plugins += [build("feature", choice, registry) for choice in run]
        elif source:
            only = [single.name for single in run]
            plugins.append(build("feature", {"use": source, "only": only}, registry))
        else:
            texts = {single.name: single.formula for single in run}
            name = next(iter(texts)) if len(texts) == 1 else "formulas"
            plugins.append(Plugin("feature", name, FormulaSet(texts, registry), texts))
    return tuple(plugins)


def traded_feature(forecaster: Any, registry: Registry, formulas: Mapping[str, Any]) -> list[str]:
    """The feature that a `factor` forecaster names, if that can be computed by itself."""
    is_factor = isinstance(forecaster, Mapping) and forecaster.get("use") == "factor"
    name = forecaster.get("feature") if is_factor else None
    if isinstance(name, str) and (name in formulas or name.casefold() in _singles(registry)):
        return [name]
    return []


def _resolved(choice: Any, registry: Registry, formulas: Mapping[str, Any]) -> Any:
    if isinstance(choice, Formula):
        return _Single("", choice.name or choice.text, choice)
    if not isinstance(choice, str):
        return choice
    name = choice.strip()
    plugins = [entry.name for entry in registry.entries if entry.kind == "feature"]
    is_plugin = name.casefold() in {plugin.casefold() for plugin in plugins}
    if name in formulas:
        return _Single("", name, formulas[name])
    if not is_plugin and not _NAME.fullmatch(name):
        return _Single("", name, name)
    if is_plugin or ":" in name:
        return choice
    singles = _singles(registry)
    if single := singles.get(name.casefold()):
        return single
    others = {*formulas, *(single.name for single in singles.values())} - {*plugins}
    hint = suggest(name, [*others, *plugins])
    if any(f'"{other}"?' in hint for other in others):
        raise InputError(f'no feature named "{name}". {hint}')
    try:
        return registry.find("feature", name).name
    except InputError as error:
        column = f' For a column of the market, write "${name}".' * name.isidentifier()
        raise InputError(f"{error}{column}") from None


def _singles(registry: Registry) -> dict[str, _Single]:
    """The features of the registered formula sets, by their names alone and as "set.name"."""
    singles: dict[str, _Single] = {}
    for entry in registry.entries:
        if entry.kind != "feature" or entry.missing:
            continue
        target = entry.load()
        if isinstance(target, type) and issubclass(target, FormulaSet) and target.optional:
            for name in build("feature", entry.name, registry).prototype.formulas:
                for spelling in (name, f"{entry.name}.{name}"):
                    singles.setdefault(spelling.casefold(), _Single(entry.name, name))
    return singles
