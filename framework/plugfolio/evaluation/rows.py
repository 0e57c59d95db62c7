"""`ComparisonRow`: one row of a comparison."""

from dataclasses import dataclass, field
from typing import Any

from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.schedule import Schedule
from plugfolio.walkforward.signals import Signals


@dataclass(frozen=True, eq=False)
class ComparisonRow:
    """A backtest and what it was made from. `identity` changes with a model's settings or code."""

    backtest: BacktestData
    signals: Signals | None = None
    strategy: type | None = None
    params: dict[str, Any] = field(default_factory=dict)
    identity: str = ""
    # False where the signals only mark a universe, so that there is no forecast to score.
    forecasts: bool = True
    # The horizons of a model that blends several.
    horizons: tuple[int, ...] = ()
    # Bars between fits, if it learns.
    refit: int | None = None
    # For an account that switched among strategies: the schedule that it took up at each row.
    followed: dict[int, Schedule] = field(default_factory=dict)
