"""One fold's fitted chain: universe filter, reducers, forecaster."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from plugfolio.arrays import Bools, Floats, sealed
from plugfolio.errors import Abstain
from plugfolio.features.panel import Panel, Target
from plugfolio.plugins.plugin import Plugin
from plugfolio.walkforward.audit import Output, Outputs
from plugfolio.walkforward.calls import blamed
from plugfolio.walkforward.copies import pickled
from plugfolio.walkforward.fitted import FittedChain
from plugfolio.walkforward.labels import make_target
from plugfolio.walkforward.model import Fold, Model
from plugfolio.walkforward.stage import Stage

_FEWEST_ROWS_A_SYMBOL = 30


@dataclass(eq=False)
class Forecast:
    """What a chain said from row `start` on, and what each stage gave on the way."""

    start: int
    scores: Floats
    eligible: Bools
    outputs: Outputs = field(default_factory=dict)
    abstentions: Counter[str] = field(default_factory=Counter)
    # Outputs up to row `pinned_to` that later stages get in place of this run's own.
    pinned: Outputs = field(default_factory=dict)
    pinned_to: int = 0


class Chain:
    """Fitted on `history`, a panel that ends at the fit date. A split model fits `columns`."""

    def __init__(self, model: Model, fold: Fold, history: Panel, columns: Iterable[int]) -> None:
        self._model, self._fold = model, fold
        self._date = history.market.dates[-1]
        self._where = f" in fold {fold.number} (fitted {self._date.date()})"
        self._selected: Bools | None = None
        self._abstentions: Counter[str] = Counter()
        self.universe = self._stage(model.universe, -1) if model.universe else None
        self.pooled: list[Stage] | None = None
        self.by_column: dict[int, list[Stage]] = {}
        try:
            self._fit(history, columns)
        except Abstain as reason:
            self._abstentions[str(reason)] += 1

    @property
    def stages(self) -> list[Stage]:
        """The fitted stages, with the first symbol's standing for a split model's."""
        first_symbol = next(iter(self.by_column.values()), [])
        return [*([self.universe] if self.universe else []), *(self.pooled or []), *first_symbol]

    @property
    def unit(self) -> str:
        """What the scores are. Empty if no forecaster could be fitted."""
        forecasters = [stage for stage in self.stages if stage.plugin.kind == "forecaster"]
        if not forecasters:
            return ""
        if self._model.training.label != "return" and forecasters[0].plugin.has("fit"):
            return "score"
        return str(getattr(forecasters[0].instance, "unit", "score"))

    def exhibits(self) -> dict[str, Any]:
        """What the stages have to show in the report, by title."""
        stages = [] if self.pooled is None else self.stages
        return {title: shown for stage in stages for title, shown in stage.exhibits().items()}

    def packed(self) -> bytes | None:
        """The fitted plugins as a pickled `FittedChain`, or None if they cannot be pickled."""
        by_symbol = {own[0].key[1]: self._opened(own) for own in self.by_column.values()}
        universe = self.universe.instance if self.universe else None
        fitted = replace(self._opened(self.pooled or []), universe=universe, by_symbol=by_symbol)
        return pickled(fitted)

    def copy(self, columns: Iterable[int] | None = None) -> Chain:
        """A copy that a probe may use up, with only these columns' own stages."""
        chain = copy.copy(self)
        if columns is not None:
            chain.by_column = {c: self.by_column[c] for c in columns if c in self.by_column}
        try:
            return copy.deepcopy(chain)
        except (TypeError, RuntimeError):
            return chain  # Fitted state that cannot be copied, such as an open file, is shared.

    def run(
        self, panel: Panel, start: int, pinned: Outputs | None = None, pinned_to: int = 0
    ) -> Forecast:
        """Forecast the rows of `panel` from `start` on.

        The audit pins each stage's earlier output, so that rounding or randomness in one stage
        is not mistaken for a leak in the next.
        """
        scores = np.full((len(panel.market) - start, len(panel.market.symbols)), np.nan)
        forecast = Forecast(start, scores, np.zeros(scores.shape, bool))
        forecast.abstentions.update(self._abstentions)
        forecast.pinned, forecast.pinned_to = pinned or {}, pinned_to
        try:
            self._run(panel, forecast)
        except Abstain as reason:
            forecast.abstentions[str(reason)] += 1
        scores[~forecast.eligible] = np.nan
        if (infinite := np.isinf(scores)).any():
            forecast.abstentions["the score was infinite"] += int(infinite.sum())
            scores[infinite] = np.nan
        return forecast

    def _opened(self, stages: list[Stage]) -> FittedChain:
        reducers = [stage.instance for stage in stages if stage.plugin.kind == "reducer"]
        forecaster = stages[-1].instance if len(stages) > len(reducers) else None
        return FittedChain.of(self._date, reducers, forecaster)

    def _stage(self, plugin: Plugin, position: int, symbol: str = "") -> Stage:
        seed = self._model.seed_for(self._fold.number, symbol, position)
        where = self._where + (f", on {symbol}" if symbol else "")
        with blamed(plugin, where):
            return Stage(plugin, plugin.fresh(seed), seed, (position, symbol), where)

    def _fit(self, history: Panel, columns: Iterable[int]) -> None:
        model, market = self._model, history.market
        if self.universe and self.universe.plugin.has("select"):
            self._selected = np.zeros(len(market.symbols), bool)  # In case it abstains.
            self._selected = self.universe.select(market)
        history = self._filtered(history)
        stages = [self._stage(p, i) for i, p in enumerate(model.stages[: model.pooled_stages])]
        if not model.learns and not model.splits:
            self.pooled = stages
            return
        target = make_target(model, market, history.eligible)
        # A symbol's own model learns from its own past, member or not.
        own = make_target(model, market, market.traded) if model.splits else target
        history = _fit_stages(stages, model.stages, history, target, own.known)
        self.pooled = stages
        if not model.splits:
            return
        history = replace(history, eligible=market.traded)
        for column in columns:
            if self._selected is None or self._selected[column]:
                values = sealed(own.values[:, column : column + 1])
                self._fit_symbol(column, history.only(column), replace(own, values=values))

    def _fit_symbol(self, column: int, history: Panel, target: Target) -> None:
        split, (symbol,) = self._model.pooled_stages, history.market.symbols
        plugins = self._model.stages[split:]
        fewest = min(_FEWEST_ROWS_A_SYMBOL, (len(history.market) - target.start) // 2)
        try:
            if any(p.has("fit") for p in plugins) and target.known.sum() < fewest:
                raise Abstain(f"a symbol had fewer than {fewest} training rows")
            stages = [self._stage(plugin, i, symbol) for i, plugin in enumerate(plugins, split)]
            _fit_stages(stages, plugins, history, target, target.known)
        except Abstain as reason:
            self._abstentions[str(reason)] += 1
        else:
            self.by_column[column] = stages

    def _filtered(self, panel: Panel, forecast: Forecast | None = None) -> Panel:
        if self.universe is None:
            return panel
        passes = self._selected
        if passes is None:
            passes = self.universe.mask(panel.market)
            if forecast:
                _record(forecast, self.universe, panel, passes[forecast.start :].astype(float))
        return replace(panel, eligible=sealed(panel.eligible & passes))

    def _run(self, panel: Panel, forecast: Forecast) -> None:
        panel = self._filtered(panel, forecast)
        forecast.eligible = panel.eligible[forecast.start :].copy()
        if self.pooled is None:
            return
        if self._model.forecaster is None:
            forecast.scores[:] = 1
        panel = _run_stages(self.pooled, self._model.stages, panel, forecast, slice(None))
        own_plugins = self._model.stages[self._model.pooled_stages :]
        for column, stages in self.by_column.items():
            if forecast.eligible[:, column].any():
                span = slice(column, column + 1)
                try:
                    _run_stages(stages, own_plugins, panel.only(column), forecast, span)
                except Abstain as reason:
                    forecast.abstentions[str(reason)] += 1


def _fit_stages(
    stages: list[Stage], plugins: Sequence[Plugin], panel: Panel, target: Target, cells: Bools
) -> Panel:
    """Fit `stages`, the first of `plugins`, and return the panel that the rest are to get."""
    wanted = _wanted(plugins, panel, cells)
    for position, stage in enumerate(stages):
        if stage.plugin.has("fit"):
            if not target.known.any():
                raise Abstain("no eligible symbol had a label in the training window")
            stage.fit(panel, wanted[position], target)
        if any(later.has("fit") for later in plugins[position + 1 :]):
            panel = stage.reduce(panel, wanted[position])
    return panel


def _run_stages(
    stages: list[Stage], plugins: Sequence[Plugin], panel: Panel, forecast: Forecast, span: slice
) -> Panel:
    start = forecast.start
    cells = panel.eligible.copy()
    cells[:start] = False
    for stage, wanted in zip(stages, _wanted(plugins, panel, cells), strict=False):
        if stage.plugin.kind == "reducer":
            panel = stage.reduce(panel, wanted)
            _record(forecast, stage, panel, panel.x[start:].copy(), wanted[start:])
            panel = _pinned(panel, forecast, stage)
        else:
            forecast.scores[:, span] = stage.forecast(panel, wanted, start)
            _record(forecast, stage, panel, forecast.scores[:, span].copy())
            forecast.abstentions.update(stage.abstentions)
    return panel


def _record(
    forecast: Forecast, stage: Stage, panel: Panel, values: Floats, wanted: Bools | None = None
) -> None:
    # A symbol counts from its first eligible day in the block, and then through its halts too.
    counted = np.logical_or.accumulate(panel.eligible[forecast.start :], axis=0)
    forecast.outputs[stage.key] = Output(
        str(stage.plugin), panel.market.symbols, forecast.start, values, counted, wanted
    )


def _pinned(panel: Panel, forecast: Forecast, stage: Stage) -> Panel:
    if stage.key not in forecast.pinned:
        return panel
    rows = slice(forecast.start, forecast.pinned_to + 1)
    earlier = forecast.pinned[stage.key].values[: rows.stop - rows.start]
    if earlier.shape != panel.x[rows].shape or np.array_equal(earlier, panel.x[rows], True):
        return panel
    x = panel.x.copy()
    x[rows] = earlier
    return replace(panel, x=sealed(x))


def _wanted(plugins: Sequence[Plugin], panel: Panel, cells: Bools) -> list[Bools]:
    """For each stage, the cells of its output that are read if the last is asked for `cells`."""
    wanted = [cells]
    for reader in reversed(plugins[1:]):
        cells, lookback = cells.copy(), reader.traits.feature_lookback
        if lookback is None:
            cells |= panel.market.traded
        for days in range(1, min(lookback or 0, len(cells)) + 1):
            cells[:-days] |= wanted[0][days:]
        if reader.traits.cross_sectional:
            cells |= cells.any(axis=1, keepdims=True) & panel.market.traded
        wanted.insert(0, cells)
    return wanted
