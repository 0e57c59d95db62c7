"""`FactorAnalysis`: the tables of `plugfolio.factors`, which can be printed, drawn and saved."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from plugfolio.errors import InputError, suggest
from plugfolio.evaluation.factor_tables import FactorData
from plugfolio.report import figures
from plugfolio.report.factor_charts import FactorCharts, ic_bars
from plugfolio.report.factor_page import COLUMNS, findings, period, render_factors
from plugfolio.report.terminal import figures_table, plain_text, printed
from plugfolio.result.files import write_folder
from plugfolio.result.spreadsheet import write_csv

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_PAGE, _IC = "factors.html", "factor-ic.parquet"
_TABLES = {
    f"factor-{table.replace('_', '-')}.csv": table
    for table in ("summary", "ranking", "quantiles", "by_year", "by_sector", "correlation")
}
FACTOR_FILES = (*_TABLES, _IC, _PAGE)
_PRINTED = ("factor", "horizon", "rank_ic", "icir", "t", "p_value", "net_spread", "turnover")
_MOST_PRINTED = 20
_PLOTTED_DATES = 800


class FactorAnalysis(FactorData):
    """How well each factor foretold returns. `summary` is the place to start."""

    def __repr__(self) -> str:
        return printed(self.show)

    def show(self, console: Console | None = None) -> None:
        """Print the strongest factors, and what was found."""
        console = console or Console()
        table = figures_table("Factor", (COLUMNS[column][0] for column in _PRINTED[1:]))
        for row in self.ranking.head(_MOST_PRINTED).to_dict("records"):
            table.add_row(*(plain_text(COLUMNS[column][1](row[column])) for column in _PRINTED))
        shown = f". The strongest {_MOST_PRINTED}:" if len(self.ranking) > _MOST_PRINTED else ""
        headline, summary = findings(self)
        console.print(plain_text(period(self) + shown, "dim"), table)
        console.print(plain_text(headline, "bold"), plain_text(summary), sep="\n")
        for note in self.notes:
            console.print(plain_text(f"Note: {note}", "dim"), soft_wrap=True)

    def plot(
        self, factor: str | None = None, horizon: int | None = None, chart: str | None = None
    ) -> Figure:
        """One factor's quantile curves, or its `chart` of another title; see the page for those.

        With no arguments and several factors, the rank IC of the strongest.
        """
        if factor is None and horizon is None and chart is None and len(self.ranking) > 1:
            strongest = self.ranking.head(_MOST_PRINTED).set_index("factor")["rank_ic"]
            note = "The strongest factors, each at its strongest horizon."
            return figures.as_plotly(ic_bars("Rank IC", note, strongest))
        factor = self.ranking["factor"].iloc[0] if factor is None else factor
        horizon, _ = self.daily(factor, horizon)
        drawn = FactorCharts(self, _PLOTTED_DATES).charts(factor, horizon)
        charts = {one.title.casefold(): one for one in drawn if one}
        if (title := (chart or "quantiles before costs").casefold()) not in charts:
            raise InputError(f'There is no chart "{chart}". {suggest(title, charts)}')
        charts[title].title += f": {factor}, horizon {horizon}"
        return figures.as_plotly(charts[title])

    def save(self, folder: str | Path) -> Path:
        """Write the page and the tables into `folder`, and return the page's path."""
        page = render_factors(self)
        writers = {
            name: partial(write_csv, getattr(self, table)) for name, table in _TABLES.items()
        }
        write_folder(
            folder,
            {
                **writers,
                _IC: partial(self.ic.to_parquet, index=False),
                _PAGE: lambda path: path.write_text(page, encoding="utf-8"),
            },
        )
        return Path(folder).expanduser() / _PAGE
