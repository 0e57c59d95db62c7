"""`Result`: what a study found, with the ways to save and show it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from plugfolio.report import charts, terminal
from plugfolio.report.sections import render_report, render_summary
from plugfolio.result import storage
from plugfolio.result.data import ResultData

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Result(ResultData):
    """The comparison of a study's models with its baselines, as tables."""

    def save(self, folder: str | Path) -> Path:
        """Write the tables, run.json and the report, or nothing. Returns the report's path."""
        return storage.save(self, Path(folder).expanduser(), render_report(self))

    @classmethod
    def load(cls, folder: str | Path) -> Result:
        """The result that `save` wrote in `folder`."""
        return cls(**vars(storage.load(Path(folder).expanduser())))

    def plot(self, chart: str = "equity") -> Figure:
        """One of the report's charts as a plotly figure, which a notebook displays."""
        return charts.plot(self, chart)

    def __repr__(self) -> str:
        return terminal.as_text(self)

    def _repr_html_(self) -> str:
        return render_summary(self)
