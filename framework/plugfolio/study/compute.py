"""`plugfolio.compute`: features as a `Panel`, outside any model."""

from collections.abc import Mapping
from typing import Any

from plugfolio.data.market import Market
from plugfolio.errors import InputError
from plugfolio.features.formula import Formula, FormulaSet
from plugfolio.features.panel import Panel
from plugfolio.plugins.features import build_features
from plugfolio.plugins.plugin import Plugin
from plugfolio.study.experiment import StudyInputs
from plugfolio.study.settings import study_settings
from plugfolio.walkforward.blocks import build_panel


def compute(market: Market, features: Any, *, plugins: Any = ()) -> Panel:
    """The `features` of `market`: one, a list, or `{name: formula}`.

    Each is what a study's `features` takes. One that looks ahead raises LookAheadError.
    `plugins` are files or folders of plugins, as in a study.
    """
    inputs = StudyInputs(study_settings({"data": market, "plugins": plugins}))
    return build_panel(inputs.market, features_of(features, inputs))[0]


def needs_no_audit(plugin: Plugin) -> bool:
    """Whether it is nothing but formulas of the built-in operators."""
    return type(plugin.prototype).__call__ is FormulaSet.__call__ and plugin.traits.causal


def features_of(given: Any, inputs: StudyInputs) -> tuple[Plugin, ...]:
    """The plugins for what a script gave as its features."""
    choices: list[Any] = []
    formulas: dict[str, str | Formula] = {}
    for choice in given if isinstance(given, list | tuple) else [given]:
        if isinstance(choice, Mapping) and "use" not in choice:
            named = {str(name).strip(): formula for name, formula in choice.items()}
            formulas |= named
            choices += named
        else:
            choices.append(choice)
    if not choices:
        raise InputError('No feature was given. Name one, as in "technical", or write a formula.')
    return build_features(choices, inputs.registry, formulas)
