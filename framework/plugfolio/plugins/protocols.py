"""What the host asks of each kind of plugin. Nothing needs to inherit from these."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from plugfolio.data.market import Market
from plugfolio.features.panel import Panel


class Feature(Protocol):
    def __call__(self, market: Market) -> Any | Mapping[str, Any]:
        """A (dates, symbols) array or table, or a mapping of them. Boolean ones are categorical."""


class UniverseFilter(Protocol):
    def select(self, history: Market) -> Iterable[str]:
        """The symbols to trade until the next refit."""


class Reducer(Protocol):
    def reduce(self, panel: Panel) -> Panel:
        """The panel with other features, row t made from rows up to t."""


class Forecaster(Protocol):
    def forecast(self, panel: Panel, start: int) -> Any:
        """Scores for the rows from `start` on. Positive is up; NaN abstains."""
