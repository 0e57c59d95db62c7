"""`Stage`: the one place where the host calls a filter, a reducer or a forecaster."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plugfolio.arrays import Bools, Floats, sealed
from plugfolio.data.market import Market
from plugfolio.features.panel import Panel, Target
from plugfolio.plugins.plugin import Plugin
from plugfolio.plugins.protocols import (
    CountsAbstentions,
    DailyFilter,
    Explains,
    Fits,
    Forecaster,
    Reducer,
    UniverseFilter,
)
from plugfolio.walkforward.calls import as_grid, blamed, seed_globals
from plugfolio.walkforward.labels import thinned


@dataclass(eq=False)
class Stage:
    """A plugin's own copy for one fold, and for one symbol if the model splits."""

    plugin: Plugin
    instance: Any
    seed: int
    key: tuple[int, str]
    where: str

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """The block calls the plugin, and checks what it gives. Any failure there is its own."""
        if not self.plugin.traits.releases_gil:
            seed_globals(self.seed)
        with blamed(self.plugin, self.where):
            yield

    def select(self, history: Market) -> Bools:
        chooser: UniverseFilter = self.instance
        selected = np.zeros(len(history.symbols), bool)
        with self.at_work():
            selected[history.positions(chooser.select(history))] = True
        return selected

    def mask(self, market: Market) -> Bools:
        judge: DailyFilter = self.instance
        with self.at_work():
            return as_grid(judge.mask(market), market) > 0

    def fit(self, panel: Panel, wanted: Bools, target: Target) -> None:
        learner: Fits = self.instance
        if self.plugin.kind == "forecaster" and not self.plugin.traits.uses_weights:
            target = thinned(target, self.seed)
        with self.at_work():
            learner.fit(replace(panel, wanted=sealed(wanted)), target)

    def reduce(self, panel: Panel, wanted: Bools) -> Panel:
        reducer: Reducer = self.instance
        with self.at_work():
            reduced = reducer.reduce(replace(panel, wanted=sealed(wanted)))
            if not isinstance(reduced, Panel):
                raise TypeError("`reduce` must return `panel.with_features(x, names)`.")
            return panel.with_features(reduced.x, reduced.names, reduced.categorical)

    def forecast(self, panel: Panel, wanted: Bools, start: int) -> Floats:
        forecaster: Forecaster = self.instance
        with self.at_work():
            scores = forecaster.forecast(replace(panel, wanted=sealed(wanted)), start)
            return as_grid(scores, panel.market, start)

    @property
    def abstentions(self) -> Mapping[str, int]:
        counter: CountsAbstentions = self.instance
        return counter.abstentions_ if hasattr(counter, "abstentions_") else {}

    def exhibits(self) -> dict[str, Any]:
        """By a title that names the plugin, and its symbol if it has one."""
        explainer: Explains = self.instance
        symbol = f" ({self.key[1]})" if self.key[1] else ""
        with self.at_work():
            given = dict(explainer.explain() or {}) if self.plugin.has("explain") else {}
        return {f"{self.plugin.name}: {title}{symbol}": shown for title, shown in given.items()}
