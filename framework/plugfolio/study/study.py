"""`Study`: models to compare on one market, on the same dates, cash and costs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from plugfolio.data.load import load, load_signals
from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.errors import InputError, PlugfolioError, PluginError
from plugfolio.host.registry import Registry
from plugfolio.study.file import read_study
from plugfolio.study.plan import Plan, located, plan
from plugfolio.study.progress import progress_bars
from plugfolio.study.settings import FILE_KEYS, READER_KEYS, Settings, checked, place
from plugfolio.study.window import first_decision_row, until
from plugfolio.walkforward.runner import ModelSignals, RunOptions, walk_forward, with_scores
from plugfolio.walkforward.signals import Signals

if TYPE_CHECKING:
    from plugfolio.report.result import Result

# These describe the report as much as the account, so a file may give them in either place.
_CONVENTIONS = ("periods_per_year", "risk_free")


class Study:
    """Compares models with buy-and-hold.

    `data` is a `Market`, or anything that `plugfolio.load` takes. The keywords are the keys of a
    study file; those of its `[account]` table may be given directly, as in `cash=50_000`.
    """

    settings: Settings
    registry: Registry
    # The file that the settings came from, for messages.
    source = ""

    def __init__(self, data: Any, **settings: Any) -> None:
        given = {key: value for key, value in settings.items() if value is not None}
        self._configure({"data": data, **given}, tuple(Account.model_fields))

    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        study = cls.__new__(cls)
        study.source = str(path)
        study._configure(read_study(Path(path)), _CONVENTIONS)
        return study

    def add(self, name: str, forecaster: Any = None, **settings: Any) -> Self:
        """Add a model. The keywords are the keys of a `[models.NAME]` table.

        A plugin is a registered name, `{"use": name, **settings}`, a class or an object.
        """
        if name in self.settings.models:
            raise InputError(f'The study already has a model "{name}". Give this one another name.')
        models = {**self.settings.models, name: {"forecaster": forecaster, **settings}}
        settings_with_it = checked(Settings, {**dict(self.settings), "models": models}, self.source)
        with located(place(self.source, "models", name)):
            plan(name, settings_with_it, self.registry, len(self.market.symbols))
        self.settings = settings_with_it
        return self

    def run(
        self,
        *,
        jobs: int | None = None,
        cache: bool = True,
        scheduler: str | None = None,
        progress: bool | None = None,
    ) -> Result:
        """Fit, trade and score every model.

        A model that fails or leaks is left out, with a warning, and named in `result.failures`.
        If none is left, the first one's error is raised. `progress` defaults to on in a terminal.
        """
        from plugfolio.study.comparison import compare_models

        result = compare_models(self, self.options(jobs, cache, scheduler), progress)
        for name, message in result.failures.items():
            warnings.warn(f'The model "{name}" failed. {message}', ModelFailed, stacklevel=2)
        return result

    def signals(self, *, jobs: int | None = None, cache: bool = True) -> dict[str, Signals]:
        """Each model's walk-forward scores, without trading them. Any failure is raised."""
        signals = {}
        for name, walk in self.walk(self.plans(), self.options(jobs, cache)).items():
            if isinstance(walk, PlugfolioError):
                raise walk
            signals[name] = walk.signals
        return signals

    def audit(self, *, jobs: int | None = None, progress: bool | None = None) -> pd.DataFrame:
        """Run all three probes on every plugin. By model: `status`, `probes` and `finding`."""
        from plugfolio.study.audit import audit

        return audit(self, self.options(jobs, cache=False, thorough=True), progress)

    def orders(
        self, model: str | None = None, *, holdings: Any = None, cash: float | None = None
    ) -> pd.DataFrame:
        """Targets and orders for the open after the last bar.

        They start from the backtest's own account, or from `holdings` (a file or table of symbol
        and shares) and `cash`.
        """
        from plugfolio.study.orders import orders

        return orders(self, model, holdings, cash)

    def sweep(
        self,
        grid: Mapping[str, Any] | None = None,
        *,
        jobs: int | None = None,
        cache: bool = True,
        scheduler: str | None = None,
        progress: bool | None = None,
    ) -> Result:
        """Try every combination in `grid` (default: the `[sweep]` table), by dotted setting."""
        from plugfolio.study.sweep import sweep

        return sweep(self, grid, jobs=jobs, cache=cache, scheduler=scheduler, progress=progress)

    @cached_property
    def market(self) -> Market:
        """The study's data, up to `end`."""
        given = {key: getattr(self.settings, key) for key in (*FILE_KEYS, *READER_KEYS)}
        given = {key: value for key, value in given.items() if value is not None}
        if not isinstance(market := given["data"], Market):
            market = load(**given)
        elif extra := sorted(given.keys() - {"data", "symbols"}):
            raise InputError(f"The market is already loaded. Pass `{extra[0]}` to plugfolio.load.")
        elif "symbols" in given:
            market = market.select(given["symbols"])
        with located(place(self.source, "end")):
            return until(market, self.settings.end)

    @property
    def start(self) -> int:
        """The row of the first decision day."""
        market, settings = self.market, self.settings
        windows = [model.train or settings.train for model in settings.models.values()]
        with located(place(self.source)):
            return first_decision_row(market, settings.start, max(windows, default=settings.train))

    def with_settings(self, values: Mapping[str, Any]) -> Study:
        """A copy with these top-level keys replaced. It shares the market if it can."""
        study = Study.__new__(Study)
        study.source, study.registry = self.source, self.registry
        study.settings = checked(Settings, {**dict(self.settings), **values}, self.source)
        if not values.keys() & {*FILE_KEYS, *READER_KEYS, "end"}:
            study.market = self.market
        return study

    def options(
        self,
        jobs: int | None = None,
        cache: bool = True,
        scheduler: str | None = None,
        thorough: bool = False,
    ) -> RunOptions:
        if jobs is not None and jobs < 1 and jobs != -1:
            raise InputError(f"`jobs` is {jobs}. Give 1 or more, or leave it out for every core.")
        jobs = None if jobs == -1 else jobs
        return RunOptions(jobs, cache, scheduler, thorough, self.registry.files_read)

    def plans(self) -> dict[str, Plan | PluginError]:
        """Each model resolved, or the broken plugin that stops that model alone."""
        if not self.settings.models:
            raise InputError(
                f"{place(self.source)}: there is no model to run. Add a table such as "
                '[models.ridge] with forecaster = "ridge", or call `study.add`.'
            )
        plans: dict[str, Plan | PluginError] = {}
        symbols = len(self.market.symbols)
        for name in self.settings.models:
            try:
                with located(place(self.source, "models", name)):
                    plans[name] = plan(name, self.settings, self.registry, symbols)
            except PluginError as error:
                plans[name] = error
        return plans

    def walk(
        self,
        plans: Mapping[str, Plan | PluginError],
        options: RunOptions,
        progress: bool | None = False,
    ) -> dict[str, ModelSignals | PlugfolioError]:
        """Each plan's signals, or its error."""
        sound = {name: plan for name, plan in plans.items() if isinstance(plan, Plan)}
        files = {name: p.signals for name, p in sound.items() if p.signals is not None}
        scores = {name: load_signals(source, self.market) for name, source in files.items()}
        models = [plan.model for plan in sound.values()]
        with progress_bars(progress) as on_progress:
            walks = walk_forward(self.market, models, self.start, options, on_progress)
        for name, given in scores.items():
            if isinstance(walk := walks[name], ModelSignals):
                walks[name] = with_scores(walk, given)
        return {
            name: plan if isinstance(plan, PluginError) else walks[name]
            for name, plan in plans.items()
        }

    def _configure(self, values: dict[str, Any], account_keys: tuple[str, ...]) -> None:
        lifted = {key: values.pop(key) for key in account_keys if key in values}
        if lifted and isinstance(account := values.get("account", {}), Mapping | Account):
            values["account"] = {**dict(account), **lifted}
        self.settings = checked(Settings, values, self.source)
        with located(place(self.source, "plugins")):
            self.registry = Registry(self.settings.plugins)


class ModelFailed(UserWarning):
    """One model failed or leaked; the others have their results."""
