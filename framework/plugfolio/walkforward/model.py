"""`Model`, a chain of plugins with its schedule, and the folds that it is fitted in."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from plugfolio.data.market import Market
from plugfolio.errors import InputError
from plugfolio.features.formula import Formula
from plugfolio.plugins.plugin import Plugin
from plugfolio.walkforward.training import RELATIVE_LABELS, TrainingSettings

_FEWEST_TRAINING_BARS = 20


@dataclass(frozen=True)
class Fold:
    """Fitted at the close of row `start`, then used for the rows up to `stop`."""

    number: int
    start: int
    stop: int


@dataclass(frozen=True, eq=False)
class Model:
    name: str
    features: tuple[Plugin, ...] = ()
    universe: Plugin | None = None
    # The reducers, then the forecaster if there is one.
    stages: tuple[Plugin, ...] = ()
    per_symbol: bool = False
    training: TrainingSettings = field(default_factory=TrainingSettings)
    seed: int = 0
    # The price of the next bar at which orders fill, and from which labels run.
    fill: Literal["open", "close"] = "open"
    # `training.label`, parsed, if it is a formula.
    label_formula: Formula | None = None

    def __post_init__(self) -> None:
        for stage in self.stages[self.pooled_stages :]:
            if stage.traits.cross_sectional:
                raise InputError(
                    f"the {stage} works across symbols, so with per_symbol = true it must come "
                    f"before the {self.stages[self.pooled_stages]}. Move it, or drop per_symbol."
                )

    @property
    def horizon(self) -> int:
        """The bars over which its scores are judged."""
        return self.training.horizons[0]

    @property
    def strict(self) -> bool:
        return self.training.strict

    @property
    def pooled_stages(self) -> int:
        """How many stages see the whole panel, before it is split by symbol."""
        across = [not self.per_symbol or stage.traits.cross_sectional for stage in self.stages]
        return next((i for i, is_across in enumerate(across) if not is_across), len(across))

    @property
    def splits(self) -> bool:
        return self.pooled_stages < len(self.stages)

    @property
    def forecaster(self) -> Plugin | None:
        return next((stage for stage in self.stages if stage.kind == "forecaster"), None)

    @property
    def fitted_plugins(self) -> tuple[Plugin, ...]:
        """The plugins that run inside a fold."""
        return (*([self.universe] if self.universe else []), *self.stages)

    @property
    def plugins(self) -> tuple[Plugin, ...]:
        return (*self.features, *self.fitted_plugins)

    @property
    def learns(self) -> bool:
        return any(stage.has("fit") for stage in self.stages)

    @property
    def label_lookahead(self) -> int:
        """How many bars after its row a label is known."""
        return self.label_formula.lookahead if self.label_formula else self.horizon + 1

    def check(self, market: Market, start: int) -> None:
        """Raise InputError if the model cannot be fitted on this market at row `start`."""
        if not self.learns:
            return
        if self.label_formula:
            self.label_formula.check(market)
        if self.training.label in RELATIVE_LABELS and len(market.symbols) == 1:
            raise InputError(
                f'The model "{self.name}" has label = "{self.training.label}", which compares '
                'symbols, and the market has only one. Use label = "return".'
            )
        bars = start + 1 - self.training.first_row(start + 1)
        is_full = bars == self.training.train
        fewest = max(0 if is_full else _FEWEST_TRAINING_BARS, self.label_lookahead + 2)
        if bars < fewest:
            raise InputError(
                f'Too little history for the model "{self.name}": its first training window, up to '
                f"{market.dates[start].date()}, has {bars} bars and needs at least {fewest}. "
                + ("Raise `train`." if is_full else "Give more data or a later `start`.")
            )

    def by_horizon(self) -> dict[int, Model]:
        """The models to fit and blend: one for each horizon, unless they would all be the same."""
        differ = self.learns and not self.label_formula
        horizons = self.training.horizons if differ else [self.horizon]
        return {
            horizon: replace(self, training=self.training.model_copy(update={"horizon": horizon}))
            for horizon in horizons
        }

    def first_row(self, market: Market, fold: Fold) -> int:
        """The first bar that the fold's filter, stages and labels read."""
        row = self.training.first_row(fold.start + 1) if self.learns else fold.start
        labels_from = self.label_formula.first_row(market, row) if self.label_formula else row
        for plugin in reversed(self.fitted_plugins):
            row = plugin.first_row(market, row)
        return min(row, labels_from)

    def folds(self, start: int, bars: int) -> list[Fold]:
        edges = [*range(start, bars, self.training.refit), bars]
        return [Fold(number, *span) for number, span in enumerate(pairwise(edges), 1)]

    def seed_for(self, *parts: object) -> int:
        """A seed that depends on the study's and on `parts`, never on the order of the work."""
        digest = hashlib.sha256(repr((self.seed, *parts)).encode()).digest()
        return int.from_bytes(digest[:4]) >> 1
