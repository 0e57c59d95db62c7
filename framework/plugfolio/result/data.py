"""`ResultData`: everything that a study found, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from plugfolio.result.record import RunRecord


@dataclass(eq=False, repr=False)
class ResultData:
    """The comparison of a study's models with its baselines, as tables."""

    # Indexed by name: cr, arr, sharpe, volatility, mdd, then more.
    metrics: pd.DataFrame
    # Indexed by date, one column a name.
    equity: pd.DataFrame
    # name, date, symbol, shares, price, fee, status, reason
    orders: pd.DataFrame
    # name, date, symbol, score
    signals: pd.DataFrame
    # name, date, symbol, shares, value
    holdings: pd.DataFrame
    # Further tables by name, such as "intervals" and "settlements".
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    # By model, then by title: what its plugins' `explain` gave.
    exhibits: dict[str, dict[str, Any]] = field(default_factory=dict)
    record: RunRecord = field(default_factory=RunRecord)
    # Each model's last fitted chain. It is not saved, since a folder holds no code.
    fitted: Mapping[str, Any] = field(default_factory=dict)

    @property
    def run(self) -> dict[str, Any]:
        """A copy of `record` as nested dicts, as in run.json."""
        return self.record.model_dump()

    @property
    def failures(self) -> dict[str, str]:
        """Why each model that failed or leaked is missing from the tables."""
        return {
            name: model.error or model.status
            for name, model in self.record.models.items()
            if model.status != "ok"
        }
