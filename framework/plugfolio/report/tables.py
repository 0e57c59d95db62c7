"""The report's tables that set the models side by side."""

import calendar
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.errors import listed
from plugfolio.evaluation.metrics import FIVE, returns_of
from plugfolio.evaluation.verdict import Verdict
from plugfolio.report.blocks import Cell, Table
from plugfolio.report.labels import METRICS
from plugfolio.report.view import ResultView
from plugfolio.result.data import ResultData
from plugfolio.result.formats import (
    MISSING,
    Format,
    anything,
    counted,
    fine_percent,
    moment,
    percent,
)

_READINGS = {"convincing": "Convincing", "unproven": "Unproven", "behind": "No lead"}
_MOST_YEARS_ACROSS = 12


def period(result: ResultData) -> str:
    dates = result.equity.index
    facts = [f"{moment(dates[0])} to {moment(dates[-1])}", counted(len(dates), "bar")]
    if symbols := result.record.data.symbols:
        facts.append(counted(symbols, "symbol"))
    if not result.record.differences:
        facts.append(f"starting cash {anything(float(result.equity.iloc[0].max()))}")
    return ", ".join(facts)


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
    if len(findings := view.result.tables.get("health", ())):
        kinds = listed(view.result.tables["health"]["kind"].unique(), most=8)
        sentences.append(f"The data checks made {counted(len(findings), 'finding')}: {kinds}.")
    about = defaultdict(list)
    for name in view.shown:
        for note in view.details(name).notes:
            about[note].append(name)
    return sentences + [f"{listed(names)}: {note}" for note, names in about.items()]


def headline(view: ResultView, verdict: Verdict) -> Table:
    """The five metrics and the lead, each with its interval."""
    ranges = view.intervals
    metrics = (*FIVE, "lead")

    def cell(name: str, metric: str) -> Cell:
        if metric == "lead" and name in view.baselines:
            return Cell("")
        write = METRICS[metric].write
        value = view.lead(name) if metric == "lead" else view.figure(name, metric)
        ends = ranges.get((name, metric), ()) if np.isfinite(value) else ()
        return _number(value, write)._replace(detail=" to ".join(map(write, ends)))

    rows = [
        [
            name_cell(view, name),
            *(cell(name, metric) for metric in metrics),
            Cell(_READINGS[grade], grade) if (grade := verdict.grades.get(name)) else Cell(""),
        ]
        for name in view.rows
    ]
    small_print = "The ranges are 95% block-bootstrap intervals. " if ranges else ""
    footnotes = [small_print + conventions(view), *reasons(view, view.rows, FIVE)]
    return Table("", [*_heading(metrics), Cell("Lead is")], rows, footnotes, "metrics cards")


def figures(
    title: str,
    note: str,
    view: ResultView,
    names: Sequence[str],
    metrics: Sequence[str],
    half: bool = False,
) -> Table:
    """Some of the metrics. One that no row has is left out, and the footnote says why."""
    known = [m for m in metrics if any(np.isfinite(view.figure(name, m)) for name in names)]
    rows = [
        [name_cell(view, name)] + [_number(view.figure(name, m), METRICS[m].write) for m in known]
        for name in names
        if known
    ]
    footnotes = reasons(view, names, metrics)
    return Table(title, _heading(known), rows, footnotes, "metrics", note=note, half=half)


def yearly(view: ResultView) -> Table:
    returns = pd.DataFrame(
        {name: calendar_returns(view.result.equity[name], "Y") for name in view.drawn}
    )
    returns = returns.sort_index().rename(index=str)
    scale = _scale(returns)
    if len(returns) <= _MOST_YEARS_ACROSS:
        heading = [Cell("Model", "name"), *(Cell(year, "number") for year in returns.index)]
        rows = [[name_cell(view, n), *_shaded(returns[n], percent, scale)] for n in returns]
    else:
        heading = [Cell("Year", "name"), *(Cell(name, "number") for name in returns)]
        rows = [[Cell(y, "name"), *_shaded(row, percent, scale)] for y, row in returns.iterrows()]
    note = "Blue is a gain and orange a loss. The first and last years may be partial."
    return Table("Yearly returns", heading, rows, style="heat", note=note)


def monthly(equity: pd.Series) -> Table:
    months, years = calendar_returns(equity, "M"), calendar_returns(equity, "Y")
    grid = np.full((len(years), 12), np.nan)
    grid[years.index.year.get_indexer(months.index.year), months.index.month - 1] = months
    scale = _scale(months)
    heading = [Cell("", "name"), *(Cell(m, "number") for m in [*calendar.month_abbr[1:], "Year"])]
    rows = [
        [
            Cell(str(year), "name"),
            *_shaded(row, percent, scale),
            Cell(percent(total), "number total"),
        ]
        for (year, total), row in zip(years.items(), grid, strict=True)
    ]
    return Table("Monthly returns", heading, rows, style="heat")


def calendar_returns(equity: pd.Series, unit: str) -> pd.Series:
    """The return of each calendar month ("M") or year ("Y") in which a bar's return fell."""
    equity = equity.dropna()
    periods = equity.index[1:].to_period(unit)
    last_bars = np.flatnonzero(~periods.duplicated(keep="last"))
    ends = np.concatenate([equity.to_numpy()[:1], equity.to_numpy()[last_bars + 1]])
    return pd.Series(returns_of(ends), periods[last_bars])


def pairings(view: ResultView) -> Table:
    """The heat map of reducers against forecasters."""
    leads = defaultdict(list)
    for name in view.models:
        if forecaster := view.details(name).forecaster:
            reducers = " + ".join(view.details(name).reducers or ["no reducer"])
            leads[reducers, forecaster].append(name)
    down, across = (sorted({pair[side] for pair in leads}) for side in (0, 1))
    compared = len(leads) > 1
    scale = _scale([view.lead(name) for names in leads.values() for name in names])

    def cell(names: list[str]) -> Cell:
        if not names:
            return Cell("", "number")
        [shaded] = _shaded([np.mean([*map(view.lead, names)])], METRICS["lead"].write, scale)
        return shaded._replace(detail=names[0] if len(names) == 1 else f"mean of {len(names)}")

    return Table(
        "Reducer × forecaster",
        [Cell("Reducer", "name"), *(Cell(forecaster, "number") for forecaster in across)],
        [[Cell(r, "name"), *(cell(leads[r, f]) for f in across)] for r in down if compared],
        style="heat",
        note="The lead over buy-and-hold, a year, of each pairing that was tried.",
    )


def name_cell(view: ResultView, name: str) -> Cell:
    return Cell(name, "name keyed", pen=view.pens.get(name))


def _heading(metrics: Sequence[str]) -> list[Cell]:
    return [Cell("Model", "name"), *(Cell(METRICS[metric].label, "number") for metric in metrics)]


def _number(value: float, write: Format) -> Cell:
    return Cell(write(value), "number" if np.isfinite(value) else "number missing")


def reasons(view: ResultView, names: Sequence[str], metrics: Sequence[str]) -> list[str]:
    """Why some of these metrics are undefined, a sentence for each cause."""
    labels = defaultdict(list)
    for metric in metrics:
        if not all(np.isfinite(view.figure(name, metric)) for name in names):
            labels[METRICS[metric].undefined].append(METRICS[metric].label)
    return [f"{MISSING} for {', '.join(labels[reason])}: {reason}." for reason in labels]


def _scale(values: object) -> float:
    """The size that earns the deepest shade; a few outliers do not wash out the rest."""
    sizes = np.abs(np.asarray(values, dtype=float))
    sizes = sizes[sizes > 0]
    return float(np.quantile(sizes, 0.9)) if len(sizes) else 1.0


def _shaded(values: Iterable[Any], write: Format, scale: float) -> list[Cell]:
    cells = []
    for value in values:
        if np.isfinite(value):
            depth = min(4, round(4 * abs(value) / scale))
            cells.append(Cell(write(value), f"number {'up' if value > 0 else 'down'}{depth}"))
        else:
            cells.append(Cell("", "number"))
    return cells
