"""`Result`: what a study found, with the ways to save and show it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from plugfolio.errors import InputError, suggest
from plugfolio.report import charts, figures, forecasts, profit, sweeps, terminal
from plugfolio.report.blocks import Chart
from plugfolio.report.sections import render_report, render_summary
from plugfolio.report.view import ResultView
from plugfolio.result import storage
from plugfolio.result.data import ResultData

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

CHARTS: dict[str, Callable[[ResultView], Chart]] = {
    "equity": charts.equity,
    "excess": charts.excess,
    "drawdown": charts.drawdown,
    "over-benchmark": charts.over_benchmark,
    "active-drawdown": charts.active_drawdown,
    "rolling-sharpe": charts.rolling_sharpe,
    "lead": charts.lead,
    "random": charts.random_portfolios,
    "ic": charts.rank_ic,
    "quantiles": charts.quantiles,
    "horizons": charts.horizons,
    "ladder": charts.ladder,
    "capacity": charts.capacity,
    "starts": charts.starts,
    "sweep": sweeps.variants,
    "parameters": sweeps.by_parameter,
}
# Those of one model and one symbol, each named for the table that it draws.
_SYMBOL_CHARTS: dict[str, Callable[[ResultView, str, str], Chart]] = {
    "prices": profit.prices,
    "outcomes": forecasts.outcome,
}
_GROUPINGS = ("symbol", "sector", "year", "source")


class Result(ResultData):
    """The comparison of a study's models with its baselines, as tables."""

    def save(self, folder: str | Path) -> Path:
        """Write the tables, run.json and the report, or nothing. Returns the report's path."""
        return storage.save(self, Path(folder).expanduser(), render_report(self))

    @classmethod
    def load(cls, folder: str | Path) -> Result:
        """The result that `save` wrote in `folder`."""
        return cls(**vars(storage.load(Path(folder).expanduser())))

    def attribution(self, by: str = "symbol") -> pd.DataFrame:
        """Profit after costs by "symbol", "sector", "year" or "source", a column for each name.

        Each column sums to that name's change in equity. The sources are the market, size,
        selection, costs and cash.
        """
        _check_among("grouping", by, _GROUPINGS)
        if (rows := self.tables.get("sources" if by == "source" else "attribution")) is None:
            raise InputError("This result holds no attribution. Run its study again to get one.")
        if by == "source":
            rows = rows.drop(columns="year").melt("name", var_name=by, value_name="profit").dropna()
        sums = rows.groupby([by, "name"], observed=True)["profit"].sum().unstack(fill_value=0.0)
        traded = ResultView(self).traded
        sums = sums.reindex(columns=[n for n in self.equity if n in traded], fill_value=0.0)
        return sums.reindex(rows[by].unique()) if by == "source" else sums

    def plot(
        self, chart: str = "equity", model: str | None = None, symbol: str | None = None
    ) -> Figure:
        """One of the report's charts as a plotly figure, which a notebook displays.

        "prices" and "outcomes" are of one `model` and `symbol`: by default, the model with the
        largest lead and its largest position.
        """
        _check_among("chart", chart, [*CHARTS, *_SYMBOL_CHARTS])
        view, drawn = ResultView(self), None
        if chart in CHARTS:
            drawn = CHARTS[chart](view)
        elif models := [name for name in view.shown if view.symbols(chart, name)]:
            model = _check_among(f"model with {chart}", model or models[0], models)
            symbols = view.symbols(chart, model)
            symbol = _check_among(f"symbol with {chart}", symbol or symbols[0], symbols)
            drawn = _SYMBOL_CHARTS[chart](view, model, symbol)
        if not drawn:
            raise InputError(f'This result has nothing to draw in the "{chart}" chart.')
        return figures.as_plotly(drawn)

    def __repr__(self) -> str:
        return terminal.printed(lambda console: terminal.show(self, console))

    def _repr_html_(self) -> str:
        return render_summary(self)


def _check_among(what: str, name: str, known: Sequence[str]) -> str:
    if name not in known:
        raise InputError(f'There is no {what} named "{name}". {suggest(name, known)}')
    return name
