"""The rows of a comparison: which are models, what each is measured against, and its colour."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from plugfolio.evaluation.rows import BENCHMARK, BUY_AND_HOLD

if TYPE_CHECKING:
    from plugfolio.report.result import Result

# Okabe and Ito's colours, which stay apart under every common colour blindness, and an indigo.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#4b2e91")
# No more colours than those can be told apart by everyone, so these lines are dotted too.
_MORE_COLOURS = ("#882255", "#8c8c1f", "#2a9d9d", "#8c5a2b", "#aa4499", "#117733", "#6677cc")
_DASHES = ("solid", "dot", "dash", "dashdot")
_GREYS = {BUY_AND_HOLD: "#1c2430", BENCHMARK: "#8a929e"}


class Pen(NamedTuple):
    name: str
    colour: str
    dash: str


class Roster:
    """Who is in a result. Runs compared under different conditions each bring their baselines."""

    def __init__(self, result: Result) -> None:
        self._run, self._figures = result.run, result.metrics.to_dict("index")
        # Each run's run.json, by its label. There are several only in a comparison of runs.
        self.runs = result.run.get("runs", {"": result.run})
        names = list(result.metrics.index)
        kinds = result.run.get("baselines", {kind: kind for kind in _GREYS})
        self.baselines = {name: kinds[name] for name in names if name in kinds}
        models = [name for name in names if name not in kinds]

        # Every row but an index, which has no orders.
        self.traded = {name for name in names if kinds.get(name) != BENCHMARK}

        self.pens = {}
        for kind, grey in _GREYS.items():
            alike = [name for name in self.baselines if kinds[name] == kind]
            for position, name in enumerate(alike):
                self.pens[name] = Pen(name, grey, _DASHES[position % len(_DASHES)])

        # The largest lead first, and models without one last.
        self.models = sorted(models, key=lambda name: -np.nan_to_num(self.lead(name), nan=-np.inf))
        # Charts stay legible, and the page small, however many models there are.
        looks = [(c, "solid") for c in COLOURS] + [(c, "dot") for c in _MORE_COLOURS]
        self.shown = self.models[: len(looks)]
        # Colours follow the study's order, so a model keeps its own from one run to the next.
        for name, look in zip(sorted(self.shown, key=models.index), looks, strict=False):
            self.pens[name] = Pen(name, *look)

    @property
    def rows(self) -> list[str]:
        return [*self.models, *self.baselines]

    @property
    def drawn(self) -> list[str]:
        return [*self.shown, *self.baselines]

    def details(self, name: str) -> dict:
        """A model's entry in run.json."""
        return self._run.get("models", {}).get(name, {})

    def baseline(self, name: str) -> str:
        return self.details(name).get("baseline", BUY_AND_HOLD)

    def figure(self, name: str, metric: str) -> float:
        """One of a row's metrics; NaN if the result lacks it."""
        return self._figures.get(name, {}).get(metric, np.nan)

    def lead(self, name: str) -> float:
        """Annual return over buy-and-hold's."""
        return self.figure(name, "arr") - self.figure(self.baseline(name), "arr")

    def run(self, name: str) -> dict:
        """The run.json of the run that the row came from."""
        return self.runs[self._run.get("origins", {}).get(name, "")]

    def periods_per_year(self, name: str) -> float:
        return self.run(name).get("periods_per_year", 252)


def intervals(result: Result) -> dict[tuple[str, str], tuple[float, float]]:
    """The low and high end for each (name, metric) that has both."""
    table = result.tables.get("intervals", pd.DataFrame())
    return {
        (row.name, row.metric): (row.low, row.high)
        for row in table.itertuples()
        if np.isfinite([row.low, row.high]).all()
    }
