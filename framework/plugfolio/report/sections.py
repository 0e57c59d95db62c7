"""What the report says, and in what order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from plugfolio.evaluation.metrics import FIVE
from plugfolio.evaluation.verdict import judge
from plugfolio.report import charts, tables
from plugfolio.report.blocks import Block, Listing, Prose, Table, from_frame
from plugfolio.report.formats import COLUMNS, counted, labelled
from plugfolio.report.model_panels import Dossiers
from plugfolio.report.page import render
from plugfolio.report.roster import Roster
from plugfolio.result import strict_json
from plugfolio.result.files import table_file

if TYPE_CHECKING:
    from plugfolio.report.result import Result

_ROWS = 20
_LONG_ROWS = 200
_SETTINGS = 400
_LONGEST_SETTING = 300
_LONGEST_ERROR = 6000


def render_report(result: Result) -> str:
    roster, verdict = Roster(result), judge(result)
    dossiers = Dossiers(result, roster)
    opening = [
        tables.headline(result, roster, verdict),
        Prose("Keep in mind", _notes(result, roster)),
        *_failures(result, roster),
    ]
    sections: dict[str, list[Block]] = {
        "Performance": _performance(result, roster),
        "Sweep": _sweep(result, roster),
        "Luck": _luck(result, roster),
        "Forecasts": _forecasts(result, roster),
        "Trading": [
            charts.ladder(result, roster),
            _costs(roster),
            dossiers.activity(),
            _settlements(result),
        ],
        "Models": [dossiers.tabs()],
        "Data health": _health(result, roster),
        "Settings": _settings(roster),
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


def render_summary(result: Result) -> str:
    """The verdict and its table, for a notebook."""
    roster, verdict = Roster(result), judge(result)
    return render(
        "notebook.html",
        {},
        verdict=verdict,
        table=tables.headline(result, roster, verdict),
        period=tables.period(result),
        notes=tables.notes(result, roster),
    )


def _notes(result: Result, roster: Roster) -> list[str]:
    notes = tables.notes(result, roster)
    if len(roster.models) > len(roster.shown):
        notes.append(
            f"Charts and the Models section show the {len(roster.shown)} largest leads. "
            f"The tables and files hold all {len(roster.models)} models."
        )
    return notes


def _failures(result: Result, roster: Roster) -> Iterator[Block]:
    for name, message in result.failures.items():
        what = "looked ahead" if roster.details(name)["status"] == "leak" else "failed"
        if len(message) > _LONGEST_ERROR:
            message = f"{message[: _LONGEST_ERROR // 2]}\n…\n{message[-_LONGEST_ERROR // 2 :]}"
        cause, _, traceback = message.partition("\n")
        yield Listing(f"{name} {what}", traceback, note=cause)


def _performance(result: Result, roster: Roster) -> list[Block]:
    drawings = (charts.equity, charts.drawdown, charts.excess, charts.rolling_sharpe)
    return [
        *(draw(result, roster) for draw in drawings),
        tables.yearly(result, roster),
        tables.figures(
            "Risk-adjusted figures",
            "Alpha (a year), beta and the information ratio are against buy-and-hold.",
            roster,
            roster.rows,
            ("sortino", "calmar", "alpha", "beta", "information_ratio"),
        ),
    ]


def _sweep(result: Result, roster: Roster) -> list[Block]:
    if (variants := result.tables.get("sweep")) is None:
        return []
    sweep = result.run.get("sweep", {})
    facts = {
        "Best in hindsight, which nobody could have known to pick": sweep.get("best_in_hindsight"),
        "The latest choice, made on the past alone": sweep.get("latest_choice"),
        "Variants that failed": sweep.get("failed"),
    }
    ranked = variants.sort_values("sharpe", ascending=False).dropna(axis=1, how="all")
    choices = result.tables.get("selection", pd.DataFrame()).iloc[::-1]
    return [
        Prose("", [f"{label}: {fact}." for label, fact in facts.items() if fact]),
        charts.variants(result, roster),
        _listed("Variants, by Sharpe ratio in hindsight", ranked, "sweep"),
        _listed("Walk-forward choices, the latest first", choices, "selection"),
    ]


def _luck(result: Result, roster: Roster) -> list[Block]:
    seeds = result.tables.get("seeds", pd.DataFrame())
    if not seeds.empty:
        seeds = seeds.groupby("name", observed=True)[list(FIVE)].agg(["min", "max"]).stack()
        seeds = seeds.rename_axis(["name", "over seeds"]).reset_index()
    return [
        charts.lead(result, roster),
        charts.random_portfolios(result, roster),
        tables.figures(
            "Tests of the returns",
            "A small p, or a high percentage, speaks for skill. The adjusted p allows for having "
            "compared all these models; the deflated Sharpe ratio, for every trial on this data.",
            roster,
            roster.models,
            ("lead_p", "lead_p_adjusted", "psr", "dsr", "trials", "random_rank"),
        ),
        _listed("Spread over seeds", seeds, "seeds"),
    ]


def _forecasts(result: Result, roster: Roster) -> list[Block]:
    forecasting = [name for name in roster.models if pd.notna(roster.figure(name, "coverage"))]
    return [
        charts.rank_ic(result, roster),
        charts.quantiles(result, roster),
        tables.figures(
            "Ranking and direction",
            "Accuracy counts only where it exceeds the base rate, which is the accuracy of always "
            "calling the commoner direction. The p is Pesaran and Timmermann's.",
            roster,
            forecasting,
            ("ic", "rank_ic", "accuracy", "base_rate", "recall", "mcc", "pt_p", "coverage"),
        ),
        tables.figures(
            "Errors, beside a forecast of no change",
            "A forecast that echoes the last price has small errors too. Skill means smaller "
            "ones. The p is Diebold and Mariano's.",
            roster,
            [name for name in forecasting if pd.notna(roster.figure(name, "mse"))],
            ("mse", "mse_no_change", "mape", "mape_no_change", "dm_p"),
        ),
        tables.pairings(roster),
    ]


def _costs(roster: Roster) -> Table:
    return tables.figures(
        "Turnover and the cost it can bear",
        "Turnover is how many times a year the portfolio is replaced. At the break-even cost, in "
        "basis points of each trade, the model only matches buy-and-hold.",
        roster,
        roster.models,
        ("turnover", "break_even_bps"),
        half=True,
    )


def _settlements(result: Result) -> Table:
    rows = result.tables.get("settlements", pd.DataFrame({"traded_again": []}))
    # A symbol that traded again was settled too soon, so those come first.
    rows = rows.sort_values("traded_again", ascending=False, kind="stable")
    return _listed(
        "Holdings settled in cash, after a delisting or a long halt", rows, "settlements"
    )


def _health(result: Result, roster: Roster) -> list[Block]:
    if (findings := result.tables.get("health")) is None:
        return []
    if findings.empty:
        return [Prose("", ["The checks found nothing wrong with the prices."])]
    by_kind = findings.groupby("kind", observed=True, sort=False)
    counts = by_kind.agg(findings=("kind", "size"), symbols=("symbol", "nunique")).reset_index()
    examples = by_kind.head(max(2, _ROWS // len(counts)))
    exposure = tables.figures(
        "What rests on them",
        "The profit made on suspect bars, as a share of the whole profit or loss.",
        roster,
        [name for name in roster.rows if name in roster.traded],
        ("suspect_share",),
        half=True,
    )
    note = f"{table_file('health')} has all {counted(len(findings), 'finding')}."
    return [
        from_frame("Findings", labelled(counts), most_rows=_ROWS, half=True),
        exposure,
        from_frame("Examples of each kind", labelled(examples), most_rows=3 * _ROWS, note=note),
    ]


def _settings(roster: Roster) -> list[Block]:
    blocks: list[Block] = []
    for label, run in strict_json.plain(roster.runs).items():
        parts = {
            "Study": run.get("study", {}),
            "Data, versions and seconds": {
                k: run.get(k, {}) for k in ("data", "versions", "seconds")
            },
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
            text = shown if isinstance(shown, str) else strict_json.dumps(shown).decode()
            yield f"{prefix}{key}", text[:_LONGEST_SETTING] + "…" * (len(text) > _LONGEST_SETTING)


def _listed(title: str, rows: pd.DataFrame, table: str) -> Table:
    note = f"{table_file(table)} has every row."
    return from_frame(title, labelled(rows), COLUMNS, most_rows=_LONG_ROWS, note=note)
