"""What run.json says about a study: its resolved settings, its data and each model's fate."""

from __future__ import annotations

import dataclasses
import platform
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from plugfolio.engine.core.outcome import BacktestData
from plugfolio.plugins.plugin import Plugin
from plugfolio.result.record import AuditRecord, DataRecord, ModelRecord, RunRecord
from plugfolio.study.execute import ModelRun
from plugfolio.study.experiment import Experiment
from plugfolio.study.plan import BlendPart, Plan

_LIBRARIES = (
    "plugfolio",
    "backtrader",
    "empyrical-reloaded",
    "numba",
    "numpy",
    "pandas",
    "scikit-learn",
)
_LONGEST_REPR = 300


def run(
    experiment: Experiment,
    runs: list[ModelRun],
    baseline: BacktestData,
    remarks: Mapping[str, list[str]],
    seconds: Mapping[str, float],
) -> RunRecord:
    """The record of a run. `remarks` holds the evaluation's notes, by the row they are about."""
    market = experiment.market
    models = {run.name: _model(run, baseline) for run in runs}
    notes = [*market.notes, *baseline.notes, *experiment.notes]
    for name, sentences in remarks.items():
        if name in models:
            models[name].notes += sentences
        else:
            notes += [f"{name}: {sentence}" if name else sentence for sentence in sentences]
    return RunRecord(
        study=_study(experiment, runs),
        versions={"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}},
        data=DataRecord(
            fingerprint=market.fingerprint,
            symbols=len(market.symbols),
            bars=len(market),
            first=str(market.dates[0].date()),
            last=str(market.dates[-1].date()),
            simulated=market.simulated,
        ),
        seconds=dict(seconds),
        periods_per_year=baseline.periods_per_year,
        risk_free=experiment.settings.account.risk_free,
        notes=notes,
        models=models,
    )


def plan(resolved: Plan) -> dict[str, Any]:
    """A model's settings with every default filled in."""
    model, trading = resolved.model, resolved.trading
    named = _blended_models(resolved)
    # Newer keys are left out at their defaults, so that a logged trial keeps its identity.
    newer = model.training.model_dump(exclude_defaults=True)
    newer |= {"blend": {p.key: {"weight": p.weight, **plan(p.plan)} for p in named}}
    newer |= {"sizer": trading.sizer, "analyzers": trading.analyzers}
    return plain(
        {
            "features": model.features,
            "universe": model.universe,
            "reducers": [stage for stage in model.stages if stage.kind == "reducer"],
            "forecaster": model.forecaster,
            "signals": resolved.signals,
            "strategy": {"use": trading.name, **trading.params},
            "per_symbol": model.per_symbol,
            **{k: getattr(model.training, k) for k in ("train", "refit", "horizon", "strict")},
            **{key: value for key, value in newer.items() if value},
        }
    )


def audit(run: ModelRun) -> AuditRecord:
    if run.plan.is_imported:
        return AuditRecord(text="Its scores were made elsewhere, so they could not be audited.")
    is_strict = all(part.model.training.strict for part in run.plan.parts)
    strict = "It ran day by day on cut data. " if is_strict else ""
    return AuditRecord(probes=run.audit.probes, text=f"{strict}{run.audit}")


def _blended_models(resolved: Plan) -> list[BlendPart]:
    return [part for part in resolved.blend if isinstance(part.key, str)]


def _study(experiment: Experiment, runs: list[ModelRun]) -> dict[str, Any]:
    dates = experiment.market.dates
    return {
        **plain(dict(experiment.settings)),
        "start": str(dates[experiment.start]).removesuffix(" 00:00:00"),
        "end": str(dates[-1]).removesuffix(" 00:00:00"),
        "models": {run.name: plan(run.plan) for run in runs if run.is_planned},
    }


def _model(run: ModelRun, baseline: BacktestData) -> ModelRecord:
    entry = ModelRecord(status=run.status)
    if run.is_planned:
        model = run.plan.model
        entry.universe = model.universe and model.universe.name
        entry.reducers = [stage.name for stage in model.stages if stage.kind == "reducer"]
        entry.forecaster = model.forecaster and model.forecaster.name
        entry.strategy = run.plan.trading.name
        entry.blend = {str(part): part.weight for part in _blended_models(run.plan)}
    if run.error is not None:
        entry.error = str(run.error)
        return entry
    entry.unit, entry.audit = run.signals.unit, audit(run)
    entry.cached_folds = run.forecast.cached_folds
    entry.notes = [*run.forecast.notes, *(n for n in run.backtest.notes if n not in baseline.notes)]
    if np.isnan(run.signals.scores).all():
        entry.notes.append("It gave no score on any day.")
    return entry


def plain(value: Any) -> Any:
    """`value` as JSON can hold it."""
    if isinstance(value, Plugin):
        return {"use": value.name, **plain(_settings_of(value))}
    if hasattr(type(value), "model_fields"):
        return plain(dict(value))
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "shape") and hasattr(value, "to_numpy"):
        return f"a table of shape {value.shape}"
    text = (
        str(value)
        if isinstance(value, Path)
        else getattr(value, "__qualname__", None) or repr(value)
    )
    return re.sub(r" at 0x[0-9a-f]+", "", text)[
        : None if isinstance(value, Path) else _LONGEST_REPR
    ]


def _settings_of(plugin: Plugin) -> Mapping[str, Any]:
    made = getattr(plugin.prototype, "estimator", plugin.prototype)
    if hasattr(made, "get_params"):
        return made.get_params(deep=False)
    if dataclasses.is_dataclass(made):
        return {f.name: getattr(made, f.name) for f in dataclasses.fields(made) if f.init}
    return plugin.settings or {}
