"""The section on forecasts: how well the scores foretold returns, whatever was traded on them."""

from collections import defaultdict

import numpy as np
import pandas as pd

from plugfolio.report import charts, figures, tables
from plugfolio.report.blocks import GREY, INK, Block, Cell, Chart, Pen, Table, Tabs
from plugfolio.report.view import ResultView
from plugfolio.result.formats import counted, fine_percent, signed_percent

_SYMBOLS_DRAWN = 4
# Over more bars than this, a forecast cannot be told from its outcome by eye.
_BARS_DRAWN = 60
_OUTCOME = Pen("outcome", INK, "solid")
_NO_CHANGE = Pen("no change", GREY, "dot")


def section(view: ResultView) -> list[Block]:
    forecasting = [name for name in view.models if pd.notna(view.figure(name, "coverage"))]
    drawn = {name: view.symbols("outcomes", name)[:_SYMBOLS_DRAWN] for name in view.shown}
    panels = [(view.pens[n], [outcome(view, n, s, _BARS_DRAWN) for s in drawn[n]]) for n in drawn]
    return [
        charts.rank_ic(view),
        charts.quantiles(view),
        charts.horizons(view),
        tables.metrics(
            view,
            "Ranking and direction",
            "Accuracy counts only where it exceeds the base rate, which is the accuracy of always "
            "calling the commoner direction. The p is Pesaran and Timmermann's.",
            forecasting,
            ("ic", "rank_ic", "accuracy", "base_rate", "recall", "mcc", "pt_p", "coverage"),
        ),
        tables.metrics(
            view,
            "Errors, beside a forecast of no change",
            "A forecast that echoes the last price has small errors too. Skill means smaller "
            "ones. The p is Diebold and Mariano's.",
            [name for name in forecasting if pd.notna(view.figure(name, "mse"))],
            ("mse", "mse_no_change", "mape", "mape_no_change", "dm_p"),
        ),
        Tabs(
            "Forecast against outcome",
            panels,
            note="Any forecast of a price follows the price closely, and so does no change. "
            "Skill shows only as a smaller error.",
        ),
        *(_pairings(view, label) for label in view.runs),
    ]


def outcome(view: ResultView, name: str, symbol: str, most_bars: int | None = None) -> Chart:
    rows = view.table("outcomes", name)
    alone = (rows["symbol"] == symbol).all()
    rows = rows[rows["symbol"] == symbol].set_index("date")
    ours, unchanged = (
        fine_percent((rows[column] / rows["outcome"] - 1).abs().mean())
        for column in ("forecast", "no_change")
    )
    note = (
        f"Over {counted(len(rows), 'forecast')}, its mean error is {ours}, against {unchanged} "
        "for no change."
    )
    if most_bars and len(rows) > most_bars:
        rows = rows.iloc[-most_bars:]
        note += f" The last {most_bars} are drawn."
    pens = {"outcome": _OUTCOME, "forecast": view.pens[name], "no_change": _NO_CHANGE}
    curves = {pen: rows[column] for column, pen in pens.items()}
    return figures.lines(view.called(symbol), note, curves, ",.5~r", half=not alone)


def _pairings(view: ResultView, label: str) -> Table:
    """One run's heat map of reducers against forecasters. Each figure is one model's own."""
    tried = defaultdict(list)
    for name in view.models:
        details = view.details(name)
        if details.forecaster and view.run(name) is view.runs[label]:
            tried[" + ".join(details.reducers) or "no reducer", details.forecaster].append(name)
    down, across = (sorted({pair[side] for pair in tried}) for side in (0, 1))
    scale = tables.shade_scale([view.lead(names[0]) for names in tried.values()])

    def cell(names: list[str]) -> Cell:
        shaded = tables.shade(view.lead(names[0]) if names else np.nan, signed_percent, scale)
        best = f", the best of {len(names)}" if len(names) > 1 else ""
        return shaded._replace(detail="".join(names[:1]) + best)

    # With one reducer or one forecaster, it would repeat the first table of the page.
    crossed = len(down) > 1 and len(across) > 1
    return Table(
        f"Reducer × forecaster{label and ': '}{label}",
        [Cell("Reducer", "name"), *(Cell(forecaster, "number") for forecaster in across)],
        [[Cell(r, "name"), *(cell(tried[r, f]) for f in across)] for r in down if crossed],
        style="heat",
        note=f"The lead over {view.against}, a year, of each pairing that was tried.",
    )
