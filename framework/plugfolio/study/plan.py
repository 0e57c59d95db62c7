"""`Plan`: one row of a comparison, with every name in its settings resolved."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import backtrader as bt

from plugfolio.engine.adapter.params import study_params
from plugfolio.engine.adapter.strategy import as_strategy, wrapped_allocator
from plugfolio.engine.core.account import Account
from plugfolio.errors import InputError, PluginError, suggest
from plugfolio.host.registry import Registry
from plugfolio.plugins.features import build_features, traded_feature
from plugfolio.plugins.identity import identity
from plugfolio.plugins.plugin import Plugin, build, locate
from plugfolio.result.formats import counted
from plugfolio.result.roster import BENCHMARK, BUY_AND_HOLD
from plugfolio.study.settings import TRADING_KEYS, ModelSettings, Settings
from plugfolio.walkforward.calls import globals_restored, seed_globals
from plugfolio.walkforward.model import Model

_RESERVED_NAMES = (BUY_AND_HOLD, BENCHMARK, "date", "")
_BACKTRADER_KINDS = {"sizer": (bt.Sizer, bt.sizers), "analyzer": (bt.Analyzer, bt.analyzers)}

# A class of backtrader's, and the keywords to make it with.
Configured = tuple[type, dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Trading:
    """A backtrader strategy with its parameters."""

    name: str
    strategy: type
    params: dict[str, Any]
    sizer: Configured | None = None
    analyzers: tuple[Configured, ...] = ()


@dataclass(frozen=True, eq=False)
class BlendPart:
    """`key` is a model's name, or a horizon."""

    key: str | int
    plan: Plan
    weight: float = 1

    def __str__(self) -> str:
        return self.key if isinstance(self.key, str) else counted(self.key, "bar")


@dataclass(frozen=True, eq=False)
class Plan:
    model: Model
    trading: Trading
    account: Account
    # A file or table of scores made elsewhere, in place of a forecaster.
    signals: Any = None
    # What it blends, if anything. Then these are fitted, and `model` only describes them.
    blend: tuple[BlendPart, ...] = ()

    @property
    def parts(self) -> list[Plan]:
        """The plans that are fitted for it: itself, or those that it blends."""
        return [leaf for part in self.blend for leaf in part.plan.parts] or [self]

    @property
    def forecasts(self) -> bool:
        """False for a filter or a strategy alone, whose scores are all 1."""
        return any(p.signals is not None or p.model.forecaster is not None for p in self.parts)

    @property
    def is_imported(self) -> bool:
        return any(part.signals is not None for part in self.parts)

    def traded_by(self, trading: Trading, account: Account) -> Plan:
        """The same forecast, with nothing built or compared again."""
        other = replace(self, trading=trading, account=account)
        vars(other)["forecast_key"] = self.forecast_key
        return other

    @cached_property
    def forecast_key(self) -> Hashable:
        """Equal for plans that give the same signals, however they trade them."""
        if self.blend:
            return tuple((part.key, part.plan.forecast_key, part.weight) for part in self.blend)
        # Tables cannot be compared cheaply, so each stands for itself.
        imported = self.signals if isinstance(self.signals, str | Path) else id(self.signals)
        parts = (getattr(self.model, f.name) for f in fields(self.model) if f.name != "name")
        return _key(tuple(parts)), imported


def _key(part: Any) -> Hashable:
    if isinstance(part, tuple):
        return tuple(map(_key, part))
    return identity(part) if isinstance(part, Plugin) else repr(part)


@contextmanager
def located(where: str) -> Iterator[None]:
    """Open any message with the place in the study that it is about."""
    try:
        yield
    except (InputError, PluginError) as error:
        raise type(error)(f"{where}: {error}") from error.__cause__


@dataclass(frozen=True, eq=False)
class PlanBuilder:
    """Resolves the models of a study, for a market that is `symbols` wide."""

    study: Settings
    account: Account
    registry: Registry
    symbols: int

    def plan(self, name: str, title: str, within: tuple[str, ...] = ()) -> Plan:
        """`title` names it in messages. `within` are the blends that it is being resolved for."""
        own = self.study.models[name]
        _check_keys(name, own, self.study.baseline)
        model = self._model(title, own)
        plan = Plan(model, self.trading(own), self.account, own.signals)
        if own.blend is not None:
            weights = own.blend.items()
            parts = [self._part(part, weight, title, (*within, name)) for part, weight in weights]
            return replace(plan, blend=tuple(parts))
        if len(by_horizon := model.by_horizon()) == 1:
            return replace(plan, model=by_horizon.popitem()[1])
        parts = [
            BlendPart(bars, replace(plan, model=replace(one, name=f"{title} (horizon {bars})")))
            for bars, one in by_horizon.items()
        ]
        return replace(plan, blend=tuple(parts))

    def _part(self, name: str, weight: float, title: str, within: tuple[str, ...]) -> BlendPart:
        if name in within:
            raise InputError(f'"{name}" would be a part of its own blend. Blend other models.')
        if name not in self.study.models:
            hint = suggest(name, self.study.models.keys() - within) or "Add it first."
            raise InputError(f'there is no model "{name}" to blend. {hint}')
        with located(f'its part "{name}"'):
            plan = self.plan(name, f"{title}: {name}", within)
        if not plan.forecasts:
            raise InputError(f'"{name}" gives no scores to blend. Give it a forecaster.')
        return BlendPart(name, plan, weight)

    def _model(self, title: str, own: ModelSettings) -> Model:
        stages = [self._built("reducer", choice) for choice in own.reducers]
        if own.forecaster is not None:
            stages.append(self._built("forecaster", own.forecaster))
        # Built even if unused, so that a misspelt name is always reported.
        alone = not own.reducers and traded_feature(
            own.forecaster, self.registry, self.study.formulas
        )
        choices = _first(own.features, alone or self.study.features)
        with self._seeded():
            features = build_features(choices, self.registry, self.study.formulas)
        return Model(
            title,
            features if any(stage.traits.uses_features for stage in stages) else (),
            None if own.universe is None else self._built("universe filter", own.universe),
            tuple(stages),
            own.per_symbol,
            seed=self.study.seed,
            training=(training := own.training(self.study)),
            label_formula=training.label_formula(self.registry, self.study.formulas),
            fill=self.account.fill,
        )

    def _built(self, kind: str, choice: Any) -> Plugin:
        formulas = self.study.formulas
        if isinstance(choice, Mapping) and isinstance(named := choice.get("formula"), str):
            choice = {**choice, "formula": formulas.get(named, named)}
        locate(kind, choice, self.registry)  # This may import torch, which must be there to seed.
        with self._seeded():
            return build(kind, choice, self.registry)

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """A constructor may draw, as a torch layer does for its weights."""
        with globals_restored():
            seed_globals(self.study.seed % 2**32)
            yield

    def trading(self, own: ModelSettings) -> Trading:
        trading = self._strategy(_first(own.strategy, self.study.strategy))
        if all(key is None for key in (own.forecaster, own.signals, own.blend, own.strategy)):
            period = {key: value for key, value in trading.params.items() if key == "every"}
            trading = self._strategy({"use": "equal-weight", **period})
        if own.sizer is not None and wrapped_allocator(trading.strategy):
            raise InputError(
                f'the strategy "{trading.name}" sets target weights, so a sizer would change '
                "nothing. Drop `sizer`, or give a strategy that calls `buy` and `sell`."
            )
        return replace(
            trading,
            sizer=None if own.sizer is None else self._configured("sizer", own.sizer),
            analyzers=tuple(self._configured("analyzer", choice) for choice in own.analyzers),
        )

    def _strategy(self, choice: Any) -> Trading:
        if choice is None or isinstance(choice, Mapping):
            choice = {"use": "sign" if self.symbols == 1 else "top-k", **(choice or {})}
        name, target, params = locate("strategy", choice, self.registry)
        strategy = as_strategy(target)
        params = study_params(strategy, params or {}, self.registry, self.study.baseline)
        return Trading(name, strategy, params)

    def _configured(self, kind: str, choice: Any) -> Configured:
        """From a class, its "module:Class" path or its name in backtrader, with any settings."""
        base, module = _BACKTRADER_KINDS[kind]
        keywords = dict(choice) if isinstance(choice, Mapping) else {"use": choice}
        target = keywords.pop("use", None)
        if isinstance(target, tuple) and len(target) == 2:
            target, keywords = target[0], {**target[1], **keywords}
        if isinstance(target, str) and ":" in target:
            target = self.registry.find(kind, target).load()
        elif isinstance(target, str):
            known = {name: cls for name, cls in vars(module).items() if _is_a(cls, base)}
            if target not in known:
                raise InputError(f'backtrader has no {kind} "{target}". {suggest(target, known)}')
            target = known[target]
        if not _is_a(target, base):
            raise InputError(
                f"{choice!r} is no {kind}. Give a subclass of bt.{base.__name__}, its name, or "
                '{ use = "its-name", ... }.'
            )
        params = list(target.params._getkeys())
        if unknown := [key for key in keywords if key not in (*params, "_name")]:
            hint = suggest(unknown[0], params) or "It takes none."
            raise InputError(f'"{target.__name__}" has no setting "{unknown[0]}". {hint}')
        return target, keywords


def _check_keys(name: str, own: ModelSettings, baseline: str) -> None:
    if name.strip() in (*_RESERVED_NAMES, baseline):
        raise InputError(f'a model cannot be named "{name}". Give it another name.')
    if own.blend is not None:
        if extra := sorted(own.model_fields_set - {"blend", *TRADING_KEYS}):
            raise InputError(
                f"a blend fits nothing, so it takes no `{extra[0]}`. Set it on a part."
            )
        if not any(own.blend.values()):
            raise InputError("the blend has no weight. Write blend = { trees = 0.7, value = 0.3 }.")
        return
    if own.signals is not None and (own.forecaster is not None or own.reducers):
        raise InputError(
            "`signals` takes the place of a forecaster and reducers. Keep one or the other."
        )
    parts = (own.forecaster, own.signals, own.universe, own.strategy)
    if all(part is None for part in parts) or (own.reducers and own.forecaster is None):
        raise InputError('it has no forecaster. Add one, such as forecaster = "ridge".')


def _is_a(target: Any, base: type) -> bool:
    return isinstance(target, type) and issubclass(target, base)


def _first(own: Any, inherited: Any) -> Any:
    return inherited if own is None else own
