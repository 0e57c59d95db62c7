"""`Plan`: one row of a comparison, with every name in its settings resolved."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cloudpickle

from plugfolio.engine.core.account import Account
from plugfolio.engine.trading import check_params
from plugfolio.errors import InputError, PluginError
from plugfolio.host.registry import Registry
from plugfolio.plugins.plugin import Plugin, build, locate
from plugfolio.result.roster import BENCHMARK, BUY_AND_HOLD
from plugfolio.study.settings import ModelSettings, Settings
from plugfolio.walkforward.calls import globals_restored, seed_globals
from plugfolio.walkforward.model import Model

_RESERVED_NAMES = (BUY_AND_HOLD, BENCHMARK, "date", "")


@dataclass(frozen=True, eq=False)
class Trading:
    """A backtrader strategy with its parameters."""

    name: str
    strategy: type
    params: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Plan:
    model: Model
    trading: Trading
    account: Account
    # A file or table of scores made elsewhere, in place of a forecaster.
    signals: Any = None

    @property
    def forecasts(self) -> bool:
        """False for a filter or a strategy alone, whose scores are all 1."""
        return self.signals is not None or self.model.forecaster is not None

    @cached_property
    def forecast_key(self) -> Hashable:
        """Equal for plans that give the same signals, however they trade them."""
        parts = (getattr(self.model, f.name) for f in fields(self.model) if f.name != "name")
        # Tables cannot be compared cheaply, so each stands for itself.
        imported = self.signals if isinstance(self.signals, str | Path) else id(self.signals)
        return _key(tuple(parts)), imported


def _key(part: Any) -> Hashable:
    if isinstance(part, tuple):
        return tuple(map(_key, part))
    return cloudpickle.dumps(part) if isinstance(part, Plugin) else repr(part)


@contextmanager
def located(where: str) -> Iterator[None]:
    """Open any message with the place in the study that it is about."""
    try:
        yield
    except (InputError, PluginError) as error:
        raise type(error)(f"{where}: {error}") from error.__cause__


def plan(name: str, study: Settings, registry: Registry, symbols: int) -> Plan:
    """Resolve the study's model of this name, for a market that is `symbols` wide."""
    own = study.models[name]
    _check_parts(name, own)
    choices = [("reducer", choice) for choice in own.reducers]
    if own.forecaster is not None:
        choices.append(("forecaster", own.forecaster))
    make = partial(_built, registry=registry, seed=study.seed)
    stages = tuple(make(kind, choice) for kind, choice in choices)
    # Built even if unused, so that a misspelt name is always reported.
    features = tuple(make("feature", choice) for choice in _first(own.features, study.features))
    model = Model(
        name,
        features if any(stage.option("uses_features", True) for stage in stages) else (),
        None if own.universe is None else make("universe filter", own.universe),
        stages,
        own.per_symbol,
        own.train or study.train,
        own.refit or study.refit,
        own.horizon or study.horizon,
        study.seed,
        _first(own.strict, study.strict),
    )
    trading = _trading(_first(own.strategy, study.strategy), registry, symbols)
    if own.forecaster is None and own.signals is None and own.strategy is None:
        period = {key: value for key, value in trading.params.items() if key == "every"}
        trading = _trading({"use": "equal-weight", **period}, registry, symbols)
    return Plan(model, trading, study.account, own.signals)


def _check_parts(name: str, own: ModelSettings) -> None:
    if name.strip() in _RESERVED_NAMES:
        raise InputError(f'a model cannot be named "{name}". Give it another name.')
    if own.signals is not None and (own.forecaster is not None or own.reducers):
        raise InputError(
            "`signals` takes the place of a forecaster and reducers. Keep one or the other."
        )
    parts = (own.forecaster, own.signals, own.universe, own.strategy)
    if all(part is None for part in parts) or (own.reducers and own.forecaster is None):
        raise InputError('it has no forecaster. Add one, such as forecaster = "ridge".')


def _built(kind: str, choice: Any, registry: Registry, seed: int) -> Plugin:
    """Seeded, since a constructor may draw, as a torch layer does for its weights."""
    locate(kind, choice, registry)  # This may import torch, which must be there to be seeded.
    with globals_restored():
        seed_globals(seed % 2**32)
        return build(kind, choice, registry)


def _trading(choice: Any, registry: Registry, symbols: int) -> Trading:
    default = "sign" if symbols == 1 else "top-k"
    if choice is None or isinstance(choice, Mapping):
        choice = {"use": default, **(choice or {})}
    name, strategy, params = locate("strategy", choice, registry)
    check_params(strategy, params or {})
    return Trading(name, strategy, params or {})


def _first(own: Any, inherited: Any) -> Any:
    return inherited if own is None else own
