"""What run.json says about a study: its resolved settings, its data and each model's fate."""

from __future__ import annotations

import dataclasses
import platform
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from plugfolio.engine.core.outcome import BacktestData
from plugfolio.errors import LookAheadError, PlugfolioError, PluginError
from plugfolio.plugins.plugin import Plugin
from plugfolio.study.plan import Plan
from plugfolio.study.trading import Traded

if TYPE_CHECKING:
    from plugfolio.study.study import Study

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
    study: Study,
    plans: Mapping[str, Plan | PluginError],
    outcomes: Mapping[str, Traded | PlugfolioError],
    baseline: BacktestData,
    remarks: Mapping[str, list[str]],
    seconds: Mapping[str, float],
) -> dict[str, Any]:
    """The record of a run. `remarks` holds the evaluation's notes, by the row they are about."""
    market = study.market
    models = {name: _model(plans[name], outcome, baseline) for name, outcome in outcomes.items()}
    notes = [*market.notes, *baseline.notes, *study.registry.problems]
    for name, sentences in remarks.items():
        if name in models:
            models[name]["notes"] += sentences
        else:
            notes += [f"{name}: {sentence}" if name else sentence for sentence in sentences]
    return {
        "study": _study(study, plans),
        "versions": {"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}},
        "data": {
            "fingerprint": market.fingerprint,
            "symbols": len(market.symbols),
            "bars": len(market),
            "first": str(market.dates[0].date()),
            "last": str(market.dates[-1].date()),
            "simulated": market.simulated,
        },
        "seconds": dict(seconds),
        "periods_per_year": baseline.periods_per_year,
        "risk_free": study.settings.account.risk_free,
        "notes": notes,
        "models": models,
    }


def plan(resolved: Plan) -> dict[str, Any]:
    """A model's settings with every default filled in."""
    model, trading = resolved.model, resolved.trading
    return plain(
        {
            "features": model.features,
            "universe": model.universe,
            "reducers": [stage for stage in model.stages if stage.kind == "reducer"],
            "forecaster": model.forecaster,
            "signals": resolved.signals,
            "strategy": {"use": trading.name, **trading.params},
            **{
                key: getattr(model, key)
                for key in ("per_symbol", "train", "refit", "horizon", "strict")
            },
        }
    )


def status(outcome: object) -> str:
    if isinstance(outcome, LookAheadError):
        return "leak"
    return "failed" if isinstance(outcome, PlugfolioError) else "ok"


def audit_finding(traded: Traded) -> str:
    if traded.plan.signals is not None:
        return "Its scores were made elsewhere, so they could not be audited."
    if traded.plan.model.strict:
        return f"It ran day by day on cut data. {traded.findings}"
    return str(traded.findings)


def _study(study: Study, plans: Mapping[str, Plan | PluginError]) -> dict[str, Any]:
    dates = study.market.dates
    return {
        **plain(dict(study.settings)),
        "start": str(dates[study.start]).removesuffix(" 00:00:00"),
        "end": str(dates[-1]).removesuffix(" 00:00:00"),
        "models": {name: plan(p) for name, p in plans.items() if isinstance(p, Plan)},
    }


def _model(
    resolved: Plan | PluginError, outcome: Traded | PlugfolioError, baseline: BacktestData
) -> dict[str, Any]:
    entry: dict[str, Any] = {"status": status(outcome), "error": None, "notes": []}
    if isinstance(resolved, Plan):
        model = resolved.model
        entry |= {
            "universe": model.universe and model.universe.name,
            "reducers": [stage.name for stage in model.stages if stage.kind == "reducer"],
            "forecaster": model.forecaster and model.forecaster.name,
            "strategy": resolved.trading.name,
        }
    if isinstance(outcome, PlugfolioError):
        return {**entry, "error": str(outcome)}
    walk, audited = outcome.walk, outcome.plan.signals is None
    notes = [*walk.notes, *(note for note in outcome.backtest.notes if note not in baseline.notes)]
    if np.isnan(walk.signals.scores).all():
        notes.append("It gave no score on any day.")
    return {
        **entry,
        "unit": walk.signals.unit,
        "audit": {"probes": outcome.findings.probes * audited, "text": audit_finding(outcome)},
        "cached_folds": walk.cached_folds,
        "notes": notes,
    }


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
