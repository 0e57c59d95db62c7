"""`Result`: everything that a study found."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from plugfolio.report import charts, terminal
from plugfolio.report.sections import render_summary
from plugfolio.result import storage

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(eq=False, repr=False)
class Result:
    """The comparison of a study's models with buy-and-hold, as tables."""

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
    # The contents of run.json.
    run: dict[str, Any] = field(default_factory=dict)

    @property
    def failures(self) -> dict[str, str]:
        """Why each model that failed or leaked is missing from the tables."""
        return {
            name: model.get("error") or model["status"]
            for name, model in self.run.get("models", {}).items()
            if model["status"] != "ok"
        }

    def save(self, folder: str | Path) -> Path:
        """Write the tables, run.json and the report, or nothing. Returns the report's path."""
        storage.save(self, folder)
        return Path(folder).expanduser() / "report.html"

    @classmethod
    def load(cls, folder: str | Path) -> Result:
        """The result that `save` wrote in `folder`."""
        return cls(**storage.load(Path(folder).expanduser()))

    def plot(self, chart: str = "equity") -> Figure:
        """One of the report's charts as a plotly figure, which a notebook displays."""
        return charts.plot(self, chart)

    def __repr__(self) -> str:
        return terminal.as_text(self)

    def _repr_html_(self) -> str:
        return render_summary(self)
