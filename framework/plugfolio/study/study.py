"""`Study`: models to compare on one market, on the same dates, cash and costs."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import pandas as pd

from plugfolio.errors import InputError
from plugfolio.report.result import Result
from plugfolio.study.audit import audit
from plugfolio.study.comparison import compare_models
from plugfolio.study.execute import all_succeeded, forecast, run_options
from plugfolio.study.experiment import StudyInputs, resolve, resolve_model
from plugfolio.study.file import read_study
from plugfolio.study.orders import orders
from plugfolio.study.settings import study_settings
from plugfolio.study.sweep import sweep
from plugfolio.walkforward.signals import Signals


class Study(StudyInputs):
    """Compares models with buy-and-hold.

    `data` is a `Market`, or anything that `plugfolio.load` takes. The keywords are the keys of a
    study file; those of its `[account]` table may be given directly, as in `cash=50_000`.
    """

    def __init__(self, data: Any, **settings: Any) -> None:
        super().__init__(study_settings({"data": data, **settings}))

    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        study = cls.__new__(cls)
        StudyInputs.__init__(study, study_settings(read_study(Path(path)), str(path)), str(path))
        return study

    def add(self, name: str, forecaster: Any = None, **settings: Any) -> Self:
        """Add a model. The keywords are the keys of a `[models.NAME]` table.

        A plugin is a registered name, `{"use": name, **settings}`, a class or an object.
        """
        if name in self.settings.models:
            raise InputError(f'The study already has a model "{name}". Give this one another name.')
        models = {**self.settings.models, name: {"forecaster": forecaster, **settings}}
        extended = self.with_settings({"models": models})
        resolve_model(extended, name)
        self.settings = extended.settings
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
        return _warned(compare_models(self, run_options(jobs, cache, scheduler), progress))

    def signals(self, *, jobs: int | None = None, cache: bool = True) -> dict[str, Signals]:
        """Each model's walk-forward scores, without trading them. Any failure is raised."""
        runs = forecast(resolve(self), run_options(jobs, cache), progress=False)
        return {run.name: run.signals for run in all_succeeded(runs)}

    def audit(self, *, jobs: int | None = None, progress: bool | None = None) -> pd.DataFrame:
        """Run all three probes on every plugin. By model: `status`, `probes` and `finding`."""
        return audit(resolve(self), run_options(jobs, cache=False, thorough=True), progress)

    def orders(
        self,
        model: str | None = None,
        *,
        holdings: Any = None,
        cash: float | None = None,
        allocate: Mapping[str, float] | None = None,
        now: bool = False,
        confirm: str | None = None,
    ) -> pd.DataFrame:
        """Orders for the next open: name, symbol, weight, held, shares, price and when `priced`.

        They start from the backtest's own account, or from `holdings` (a file or table of symbol
        and shares) and `cash`, which `allocate` shares among models. They keep to the tested
        schedule unless `now`. `confirm` is the date of a last day that only looks partial.
        The table's `attrs` hold `notes` and each model's `next_rebalance`.
        """
        account = {"holdings": holdings, "cash": cash, "allocate": allocate}
        return orders(resolve(self), model, **account, now=now, confirm=confirm)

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
        return _warned(sweep(self, grid, run_options(jobs, cache, scheduler), progress))


class ModelFailed(UserWarning):
    """One model failed or leaked; the others have their results."""


def _warned(result: Result) -> Result:
    for name, message in result.failures.items():
        warnings.warn(f'The model "{name}" failed. {message}', ModelFailed, stacklevel=3)
    return result
