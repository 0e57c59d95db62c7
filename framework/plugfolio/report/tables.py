"""The report's tables, and the sentences that go with them."""

import calendar
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.errors import listed
from plugfolio.evaluation.metrics import FIVE, returns_of
from plugfolio.evaluation.verdict import Verdict
from plugfolio.report.blocks import Cell, Table, from_frame
from plugfolio.report.labels import COLUMNS, METRICS, heading_of, labelled
from plugfolio.report.view import ResultView
from plugfolio.result.files import file_of
from plugfolio.result.formats import (
    MISSING,
    Format,
    anything,
    counted,
    fine_percent,
    moment,
    percent,
)

FEW_ROWS, MANY_ROWS = 40, 200
_READINGS = {"convincing": "Convincing", "unproven": "Unproven", "behind": "No lead"}
_MOST_YEARS_ACROSS = 12
_MOST_SYMBOLS_NAMED = 3


def subject(view: ResultView) -> str:
    """What was traded: the symbols by name if they are few, and else their number."""
    symbols = view.result.tables.get("symbols", pd.DataFrame({"symbol": []}))["symbol"]
    if 0 < len(symbols) <= _MOST_SYMBOLS_NAMED:
        return ", ".join(map(view.called, symbols))
    count = view.result.record.data.symbols
    return counted(count, "symbol") if count else ""


def span(equity: pd.DataFrame) -> str:
    return f"{moment(equity.index[0])} to {moment(equity.index[-1])}"


def period(view: ResultView) -> str:
    equity = view.result.equity
    facts = [subject(view), span(equity), counted(len(equity), "bar")]
    if not view.differences:
        facts.append(f"starting cash {anything(float(equity.iloc[0].max()))}")
    return ", ".join(filter(None, facts))


def conventions(view: ResultView) -> str:
    runs = view.runs.values()
    years = dict.fromkeys(f"{run.periods_per_year:,g}" for run in runs)
    rates = dict.fromkeys(fine_percent(run.risk_free) for run in runs)
    return (
        "Figures are after costs. Sharpe is the mean excess return over its sample deviation, "
        f"annualised at {' or '.join(years)} bars a year, with a risk-free rate of "
        f"{' or '.join(rates)} a year."
    )


def notes(view: ResultView) -> list[str]:
    """What a reader must know: about the run, the data's health, and then single models."""
    sentences = list(view.result.record.notes)
    if len(findings := view.result.tables.get("health", pd.DataFrame())):
        kinds = listed(findings["kind"].unique(), most=8)
        sentences.append(f"The data checks made {counted(len(findings), 'finding')}: {kinds}.")
    about = defaultdict(list)
    for name in view.shown:
        for note in view.details(name).notes:
            about[note].append(name)
    return sentences + [f"{listed(names)}: {note}" for note, names in about.items()]


def headline(view: ResultView, verdict: Verdict, most_models: int | None = None) -> Table:
    """The five metrics and the lead, each with its interval."""
    columns = (*FIVE, "lead")
    names = [*view.models[:most_models], *view.baselines]

    def cell(name: str, metric: str) -> Cell:
        if metric == "lead" and name in view.baselines:
            return Cell("")
        write = METRICS[metric].write
        value = view.lead(name) if metric == "lead" else view.figure(name, metric)
        ends = view.intervals.get((name, metric), ()) if np.isfinite(value) else ()
        return _number(value, write)._replace(detail=" to ".join(map(write, ends)))

    rows = [
        [
            name_cell(view, name),
            *(cell(name, metric) for metric in columns),
            Cell(_READINGS[grade], grade) if (grade := verdict.grades.get(name)) else Cell(""),
        ]
        for name in names
    ]
    small_print = "The ranges are 95% block-bootstrap intervals. " if view.intervals else ""
    footnotes = [small_print + conventions(view), *reasons(view, names, FIVE)]
    if unlisted := len(view.rows) - len(names):
        footnotes.insert(0, f"Not shown: {counted(unlisted, 'model')} with smaller leads.")
    return Table("", [*_heading(columns), Cell("Lead is")], rows, footnotes, "metrics cards")


def metrics(
    view: ResultView,
    title: str,
    note: str,
    names: Sequence[str],
    columns: Sequence[str],
    half: bool = False,
) -> Table:
    """Some of the metrics. One that no row has is left out, and the footnote says why."""
    rows = {name: {metric: view.figure(name, metric) for metric in columns} for name in names}
    table = by_model(view, title, note, rows, half)
    table.footnotes = reasons(view, names, columns)
    return table


def by_model(
    view: ResultView, title: str, note: str, rows: Mapping[str, Any], half: bool = False
) -> Table:
    """A row of figures for each name. A column that has no figure is left out."""
    grid = pd.DataFrame([dict(row) for row in rows.values()], list(rows), dtype=float)
    grid = grid.dropna(axis=1, how="all")
    formats = [COLUMNS.get(heading_of(column), anything) for column in grid]
    cells = [
        [name_cell(view, name), *map(_number, figures, formats)]
        for name, figures in zip(grid.index, grid.to_numpy(), strict=True)
        if formats
    ]
    return Table(title, _heading(list(grid)), cells, style="metrics", note=note, half=half)


def listing(
    view: ResultView,
    title: str,
    rows: pd.DataFrame,
    source: str,
    most_rows: int = MANY_ROWS,
    *,
    note: str = "",
    half: bool = False,
) -> Table:
    """The first rows of one of the result's tables. `source` is the table that has them all."""
    shown = labelled(rows.iloc[:most_rows])
    if "Symbol" in shown and view.companies:
        companies = [view.companies.get(symbol, "") for symbol in shown["Symbol"]]
        shown.insert(shown.columns.get_loc("Symbol") + 1, "Name", companies)
    table = from_frame(title, shown, COLUMNS, most_rows=most_rows, note=note, half=half)
    if len(rows) > most_rows:
        rest = f"The first {most_rows:,} of {len(rows):,}. The rest are in {file_of(source)}."
        table.footnotes = [*table.footnotes, rest]
    return table


def yearly(view: ResultView) -> Table:
    returns = pd.DataFrame({name: calendar_returns(view.growth(name), "Y") for name in view.drawn})
    returns = returns.sort_index().rename(index=str)
    if len(returns) <= _MOST_YEARS_ACROSS:
        table = shaded("Yearly returns", returns.T.rename_axis("Model"), percent, labels=False)
        table.rows = [[name_cell(view, row[0].text), *row[1:]] for row in table.rows]
    else:
        table = shaded("Yearly returns", returns.rename_axis("Year"), percent, labels=False)
    table.note = "Blue is a gain and orange a loss. The first and last years may be partial."
    return table


def monthly(equity: pd.Series) -> Table:
    months, years = calendar_returns(equity, "M"), calendar_returns(equity, "Y")
    grid = np.full((len(years), 12), np.nan)
    grid[years.index.year.get_indexer(months.index.year), months.index.month - 1] = months
    returns = pd.DataFrame(grid, years.index.astype(str), calendar.month_abbr[1:])
    table = shaded("Monthly returns", returns.rename_axis(None), percent)
    table.heading = [*table.heading, Cell("Year", "number")]
    totals = (Cell(percent(total), "number total") for total in years)
    table.rows = [[*row, total] for row, total in zip(table.rows, totals, strict=True)]
    return table


def calendar_returns(equity: pd.Series, unit: str) -> pd.Series:
    """The return of each calendar month ("M") or year ("Y") in which a bar's return fell."""
    equity = equity.dropna()
    periods = equity.index[1:].to_period(unit)
    last_bars = np.flatnonzero(~periods.duplicated(keep="last"))
    ends = np.concatenate([equity.to_numpy()[:1], equity.to_numpy()[last_bars + 1]])
    return pd.Series(returns_of(ends), periods[last_bars])


def shaded(title: str, grid: pd.DataFrame, write: Format, labels: bool = True) -> Table:
    """A grid of gains in blue and losses in orange. `labels` gives its columns their headings."""
    scale = shade_scale(grid)
    corner, *across = map(heading_of if labels else str, [grid.index.name or "", *grid])
    rows = [
        [Cell(label, "name"), *(shade(value, write, scale) for value in values)]
        for label, values in zip(grid.index, grid.to_numpy(float), strict=True)
    ]
    heading = [Cell(corner, "name"), *(Cell(label, "number") for label in across)]
    return Table(title, heading, rows, style="heat")


def shade(value: float, write: Format, scale: float) -> Cell:
    if not np.isfinite(value):
        return Cell("", "number")
    depth = min(4, round(4 * abs(value) / scale))
    return Cell(write(value), f"number {'up' if value > 0 else 'down'}{depth}")


def shade_scale(values: object) -> float:
    """The size that earns the deepest shade; a few outliers do not wash out the rest."""
    sizes = np.abs(np.asarray(values, dtype=float))
    sizes = sizes[sizes > 0]
    return float(np.quantile(sizes, 0.9)) if len(sizes) else 1.0


def name_cell(view: ResultView, name: str) -> Cell:
    return Cell(name, "name keyed", pen=view.pens.get(name))


def reasons(view: ResultView, names: Sequence[str], columns: Sequence[str]) -> list[str]:
    """Why some of these metrics are undefined, a sentence for each cause."""
    labels = defaultdict(list)
    for metric in columns:
        if not all(np.isfinite(view.figure(name, metric)) for name in names):
            labels[METRICS[metric].undefined].append(METRICS[metric].label)
    return [f"{MISSING} for {', '.join(labels[reason])}: {reason}." for reason in labels]


def _heading(columns: Sequence[str]) -> list[Cell]:
    return [Cell("Model", "name"), *(Cell(heading_of(column), "number") for column in columns)]


def _number(value: float, write: Format) -> Cell:
    return Cell(write(value), "number") if np.isfinite(value) else Cell(MISSING, "number missing")
