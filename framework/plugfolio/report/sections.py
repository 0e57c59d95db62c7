"""What the report says, and in what order."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from plugfolio.evaluation.metrics import FIVE
from plugfolio.evaluation.verdict import judge
from plugfolio.report import charts, tables
from plugfolio.report.blocks import Block, Listing, Prose, Table, from_frame
from plugfolio.report.labels import COLUMNS, labelled
from plugfolio.report.model_panels import ModelPanels
from plugfolio.report.page import render
from plugfolio.report.view import ResultView
from plugfolio.result import strict_json
from plugfolio.result.data import ResultData
from plugfolio.result.files import table_file
from plugfolio.result.formats import (
    counted,
)

_ROWS = 20
_LONG_ROWS = 200
_SETTINGS = 400
_LONGEST_SETTING = 300
_LONGEST_ERROR = 6000


def render_report(result: ResultData, first: Mapping[str, list[Block]] | None = None) -> str:
    """The page, with the sections in `first` before its own."""
    view, verdict = ResultView(result), judge(result)
    panels = ModelPanels(view)
    opening = [
        tables.headline(view, verdict),
        Prose("Keep in mind", _notes(view)),
        *_failures(view),
    ]
    sections: dict[str, list[Block]] = {
        **(first or {}),
        "Performance": _performance(view),
        "Sweep": _sweep(view),
        "Luck": _luck(view),
        "Forecasts": _forecasts(view),
        "Trading": [
            charts.ladder(view),
            _costs(view),
            panels.activity(),
            _settlements(result),
        ],
        "Models": [panels.tabs()],
        "Data health": _health(view),
        "Settings": _settings(view),
    }
    period = tables.period(result)
    return render(
        "report.html",
        sections,
        title=f"Plugfolio report, {period.split(',')[0]}",
        period=period,
        verdict=verdict,
        opening=opening,
    )


def render_summary(result: ResultData) -> str:
    """The verdict and its table, for a notebook."""
    view, verdict = ResultView(result), judge(result)
    return render(
        "notebook.html",
        {},
        verdict=verdict,
        table=tables.headline(view, verdict),
        period=tables.period(result),
        notes=tables.notes(view),
    )


def _notes(view: ResultView) -> list[str]:
    notes = tables.notes(view)
    if len(view.models) > len(view.shown):
        notes.append(
            f"Charts and the Models section show the {len(view.shown)} largest leads. "
            f"The tables and files hold all {len(view.models)} models."
        )
    return notes


def _failures(view: ResultView) -> Iterator[Block]:
    for name, message in view.result.failures.items():
        what = "looked ahead" if view.details(name).status == "leak" else "failed"
        if len(message) > _LONGEST_ERROR:
            message = f"{message[: _LONGEST_ERROR // 2]}\n…\n{message[-_LONGEST_ERROR // 2 :]}"
        cause, _, traceback = message.partition("\n")
        yield Listing(f"{name} {what}", traceback, note=cause)


def _performance(view: ResultView) -> list[Block]:
    drawings = (charts.equity, charts.drawdown, charts.excess, charts.rolling_sharpe)
    return [
        *(draw(view) for draw in drawings),
        tables.yearly(view),
        tables.figures(
            "Risk-adjusted figures",
            "Alpha (a year), beta and the information ratio are against buy-and-hold.",
            view,
            view.rows,
            ("sortino", "calmar", "alpha", "beta", "information_ratio"),
        ),
    ]


def _sweep(view: ResultView) -> list[Block]:
    if (sweep := view.result.record.sweep) is None:
        return []
    variants = view.result.tables["sweep"]
    facts = {
        "Best in hindsight, which nobody could have known to pick": sweep.best_in_hindsight,
        "The latest choice, made on the past alone": sweep.latest_choice,
        "Variants that failed": sweep.failed,
    }
    ranked = variants.sort_values("sharpe", ascending=False).dropna(axis=1, how="all")
    choices = view.result.tables.get("selection", pd.DataFrame()).iloc[::-1]
    return [
        Prose("", [f"{label}: {fact}." for label, fact in facts.items() if fact]),
        charts.variants(view),
        _listed("Variants, by Sharpe ratio in hindsight", ranked, "sweep"),
        _listed("Walk-forward choices, the latest first", choices, "selection"),
    ]


def _luck(view: ResultView) -> list[Block]:
    seeds = view.result.tables.get("seeds", pd.DataFrame())
    if not seeds.empty:
        seeds = seeds.groupby("name", observed=True)[list(FIVE)].agg(["min", "max"]).stack()
        seeds = seeds.rename_axis(["name", "over seeds"]).reset_index()
    return [
        charts.lead(view),
        charts.random_portfolios(view),
        tables.figures(
            "Tests of the returns",
            "A small p, or a high percentage, speaks for skill. The adjusted p allows for having "
            "compared all these models; the deflated Sharpe ratio, for every trial on this data.",
            view,
            view.models,
            ("lead_p", "lead_p_adjusted", "psr", "dsr", "trials", "random_rank"),
        ),
        _listed("Spread over seeds", seeds, "seeds"),
    ]


def _forecasts(view: ResultView) -> list[Block]:
    forecasting = [name for name in view.models if pd.notna(view.figure(name, "coverage"))]
    return [
        charts.rank_ic(view),
        charts.quantiles(view),
        tables.figures(
            "Ranking and direction",
            "Accuracy counts only where it exceeds the base rate, which is the accuracy of always "
            "calling the commoner direction. The p is Pesaran and Timmermann's.",
            view,
            forecasting,
            ("ic", "rank_ic", "accuracy", "base_rate", "recall", "mcc", "pt_p", "coverage"),
        ),
        tables.figures(
            "Errors, beside a forecast of no change",
            "A forecast that echoes the last price has small errors too. Skill means smaller "
            "ones. The p is Diebold and Mariano's.",
            view,
            [name for name in forecasting if pd.notna(view.figure(name, "mse"))],
            ("mse", "mse_no_change", "mape", "mape_no_change", "dm_p"),
        ),
        tables.pairings(view),
    ]


def _costs(view: ResultView) -> Table:
    return tables.figures(
        "Turnover and the cost it can bear",
        "Turnover is how many times a year the portfolio is replaced. At the break-even cost, in "
        "basis points of each trade, the model only matches buy-and-hold.",
        view,
        view.models,
        ("turnover", "break_even_bps"),
        half=True,
    )


def _settlements(result: ResultData) -> Table:
    rows = result.tables.get("settlements", pd.DataFrame({"traded_again": []}))
    # A symbol that traded again was settled too soon, so those come first.
    rows = rows.sort_values("traded_again", ascending=False, kind="stable")
    return _listed(
        "Holdings settled in cash, after a delisting or a long halt", rows, "settlements"
    )


def _health(view: ResultView) -> list[Block]:
    if (findings := view.result.tables.get("health")) is None:
        return []
    if findings.empty:
        return [Prose("", ["The checks found nothing wrong with the prices."])]
    by_kind = findings.groupby("kind", observed=True, sort=False)
    counts = by_kind.agg(findings=("kind", "size"), symbols=("symbol", "nunique")).reset_index()
    examples = by_kind.head(max(2, _ROWS // len(counts)))
    exposure = tables.figures(
        "What rests on them",
        "The profit made on suspect bars, as a share of the whole profit or loss.",
        view,
        [name for name in view.rows if name in view.traded],
        ("suspect_share",),
        half=True,
    )
    note = f"{table_file('health')} has all {counted(len(findings), 'finding')}."
    return [
        from_frame("Findings", labelled(counts), most_rows=_ROWS, half=True),
        exposure,
        from_frame("Examples of each kind", labelled(examples), most_rows=3 * _ROWS, note=note),
    ]


def _settings(view: ResultView) -> list[Block]:
    blocks: list[Block] = []
    for label, run in view.runs.items():
        parts = {
            "Study": strict_json.plain(run.study),
            "Data, versions and seconds": run.model_dump(include={"data", "versions", "seconds"}),
        }
        for title, part in parts.items():
            rows = pd.DataFrame(_flattened(part), columns=["Setting", "Value"])
            title = f"{title}: {label}" if label else title
            blocks.append(from_frame(title, rows, most_rows=_SETTINGS, half=True))
    return blocks


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            shown = round(value, 6) if isinstance(value, float) else value
            text = shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
            yield f"{prefix}{key}", text[:_LONGEST_SETTING] + "…" * (len(text) > _LONGEST_SETTING)


def _listed(title: str, rows: pd.DataFrame, table: str) -> Table:
    note = f"{table_file(table)} has every row."
    return from_frame(title, labelled(rows), COLUMNS, most_rows=_LONG_ROWS, note=note)
