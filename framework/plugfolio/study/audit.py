"""The full audit, of a study's models or of one plugin."""

from __future__ import annotations

from typing import Any

import pandas as pd

from plugfolio.data.market import Market
from plugfolio.data.simulate import simulate
from plugfolio.errors import InputError, LookAheadError, suggest
from plugfolio.host.registry import Registry
from plugfolio.study import record
from plugfolio.study.execute import ModelRun, all_succeeded, execute, run_options
from plugfolio.study.experiment import Experiment, StudyInputs, resolve
from plugfolio.study.settings import study_settings
from plugfolio.walkforward.runner import RunOptions

_KIND_BY_METHOD = {
    "forecast": "forecaster",
    "reduce": "reducer",
    "select": "universe filter",
    "mask": "universe filter",
    "notify_order": "strategy",
    "allocate": "strategy",
    "predict": "forecaster",
    "transform": "reducer",
}


def audit(experiment: Experiment, options: RunOptions, progress: bool | None) -> pd.DataFrame:
    """By model: `status` ("ok", "leak" or "failed"), `probes` and `finding`.

    A model that could not be audited has no probes.
    """
    rows = {run.name: _row(run) for run in execute(experiment, options, progress)}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["status", "probes", "finding"])
    return table.rename_axis("name")


def check_plugin(
    plugin: Any, market: Market | None = None, *, kind: str | None = None, **settings: Any
) -> str:
    """Run the full audit on one plugin, and return what was found, for an author's own tests.

    Raises `LookAheadError` on a leak and `PluginError` on a failure. `plugin` is a name, a class
    or an object of any kind. `market` defaults to a simulated one with halts, splits, late
    listings and delistings. `settings` are a study's, such as `features` or `horizon`.
    """
    if market is None:
        market = simulate(20, 600, pairs=2, trend=0.1, events=True)
    model: dict[str, Any] = {"per_symbol": settings.pop("per_symbol", False)}
    study = StudyInputs(study_settings({"data": market, "refit": 100, **settings}))
    # A plugin of another kind needs a forecaster that reads it, or hands it scores.
    models_by_kind = {
        "forecaster": {"forecaster": plugin},
        "reducer": {"reducers": [plugin], "forecaster": _FirstFeature()},
        "feature": {"features": [plugin], "forecaster": _FirstFeature()},
        "universe filter": {"universe": plugin},
        "strategy": {"strategy": plugin, "forecaster": _FirstFeature()},
    }
    kind = kind or _kind_of(plugin, study.registry)
    if kind not in models_by_kind:
        raise InputError(f'There is no kind of plugin "{kind}". {suggest(kind, models_by_kind)}')
    study = study.with_settings({"models": {"checked": model | models_by_kind[kind]}})
    options = run_options(jobs=1, cache=False, thorough=True)
    (run,) = all_succeeded(execute(resolve(study), options, False))
    if run.audit.on_levels:
        raise LookAheadError(str(run.audit))
    return str(run.audit)


def _row(run: ModelRun) -> tuple[str, int, str]:
    if run.error:
        return run.status, 0, str(run.error)
    probes = 0 if run.audit.doubts or run.plan.is_imported else run.audit.probes
    return "leak" if run.audit.on_levels else "ok", probes, record.audit(run).text


def _kind_of(plugin: Any, registry: Registry) -> str:
    target = plugin.get("use") if isinstance(plugin, dict) else plugin
    if isinstance(target, str):
        kinds = [entry.kind for entry in registry.entries if entry.name == target]
        if kinds or ":" not in target:
            return next(iter(kinds), "forecaster")
        target = registry.find("forecaster", target).load()
    return next((k for method, k in _KIND_BY_METHOD.items() if hasattr(target, method)), "feature")


class _FirstFeature:
    feature_lookback = 0

    def forecast(self, panel: Any, start: int) -> Any:
        return panel.x[start:, :, 0]
