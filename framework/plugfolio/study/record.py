"""What run.json says about a study: its resolved settings, its data and each model's fate."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from plugfolio.plugins.plugin import Plugin
from plugfolio.result.formats import counted, moment
from plugfolio.result.record import AuditRecord, ModelRecord, RunRecord
from plugfolio.study.execute import ModelRun
from plugfolio.study.experiment import Experiment
from plugfolio.study.plan import BlendPart, Plan

_LONGEST_REPR = 300


def describe(record: RunRecord, experiment: Experiment, runs: list[ModelRun]) -> None:
    """Add the study's settings and each model's fate to the record of its tables."""
    record.study = _study(experiment, runs)
    record.notes += experiment.notes
    record.models = {run.name: _model(run, record.models.get(run.name), experiment) for run in runs}


def parts(resolved: Plan) -> ModelRecord:
    """What a model is made of, by name."""
    model = resolved.model
    fitted = [part.model for part in resolved.parts if part.model.learns]
    return ModelRecord(
        horizons=sorted({bars for one in fitted for bars in one.training.horizons}),
        universe=model.universe and model.universe.name,
        reducers=[stage.name for stage in model.stages if stage.kind == "reducer"],
        forecaster=model.forecaster and model.forecaster.name,
        strategy=resolved.trading.name,
        blend={str(part): part.weight for part in _blended_models(resolved)},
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
        return AuditRecord(
            text="Its scores were made elsewhere, so they could not be audited.", doubted=True
        )
    is_strict = all(part.model.training.strict for part in run.plan.parts)
    strict = "It ran day by day on cut data. " if is_strict else ""
    found = run.audit
    return AuditRecord(
        probes=found.probes,
        text=f"{strict}{found}",
        full=found.full,
        doubted=bool(found.doubts),
        on_levels=found.on_levels,
    )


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


def _model(run: ModelRun, tabulated: ModelRecord | None, experiment: Experiment) -> ModelRecord:
    entry = parts(run.plan) if run.is_planned else ModelRecord()
    if tabulated is None:
        entry.status, entry.error = run.status, str(run.error)
        return entry
    forecast = run.forecast
    entry.unit, entry.audit = run.signals.unit, audit(run)
    entry.folds, entry.cached_folds = forecast.folds, forecast.cached_folds
    entry.notes = [*forecast.notes, *tabulated.notes, *_unused_bars(run, experiment)]
    entry.notes += forecast.cache_notes
    if np.isnan(run.signals.scores).all():
        entry.notes.append("It gave no score on any day.")
    return entry


def _unused_bars(run: ModelRun, experiment: Experiment) -> list[str]:
    """By default all models wait for a training window, which some do not need."""
    trains = any(part.model.learns for part in run.plan.parts)
    if trains or experiment.settings.start is not None or not experiment.start:
        return []
    return [
        f"It trains nothing, but sat out the first {counted(experiment.start, 'bar')}, up to "
        f"{moment(experiment.market.dates[experiment.start])}. Set `start` to begin sooner."
    ]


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
        # As in `plan`, a setting that is marked as newer is left out at its default.
        return {
            field.name: getattr(made, field.name)
            for field in dataclasses.fields(made)
            if field.init
            and not ("newer" in field.metadata and _is_default(getattr(made, field.name), field))
        }
    return plugin.settings or {}


def _is_default(value: Any, field: dataclasses.Field[Any]) -> bool:
    return plain(value) == plain(field.default)
