"""The methods that the host calls on a plugin. Nothing needs to inherit from these.

A plugin's optional attributes are in `Traits`.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from plugfolio.data.market import Market
from plugfolio.features.panel import Panel, Target


class Feature(Protocol):
    def __call__(self, market: Market) -> Any | Mapping[str, Any]:
        """A (dates, symbols) array or table, or a mapping of them. Boolean ones are categorical."""


class UniverseFilter(Protocol):
    def select(self, history: Market) -> Iterable[str]:
        """The symbols to trade until the next refit."""


class DailyFilter(Protocol):
    """A universe filter that judges each day."""

    def mask(self, market: Market) -> Any:
        """(dates, symbols) booleans: True where a symbol may be traded."""


class Reducer(Protocol):
    def reduce(self, panel: Panel) -> Panel:
        """The panel with other features, row t made from rows up to t."""


class Forecaster(Protocol):
    def forecast(self, panel: Panel, start: int) -> Any:
        """Scores for the rows from `start` on. Positive is up; NaN abstains."""


class Fits(Protocol):
    """A reducer or forecaster that learns."""

    def fit(self, panel: Panel, target: Target) -> Any:
        """Called on a fresh copy for each fold, with data that ends at the fit date."""


class Explains(Protocol):
    def explain(self) -> Mapping[str, Any]:
        """Tables, text or plotly figures for the report, by title. Asked of the last fold."""


class HasImportances(Protocol):
    def importances(self) -> Mapping[str, float]:
        """How much the fitted plugin relies on each feature, by name."""


class FindsFirstRow(Protocol):
    """In place of `lookback`, for a plugin whose reach depends on the data, as on halts."""

    def first_row(self, market: Market, row: int) -> int:
        """The first bar that it reads to work on the rows from `row` on."""


class Seeded(Protocol):
    """The host sets `seed`, or `random_state`, for each fit if it is None."""

    seed: int | None


class CountsAbstentions(Protocol):
    """A forecaster that skips some symbols, and counts them by reason in its last `forecast`."""

    abstentions_: Mapping[str, int]
