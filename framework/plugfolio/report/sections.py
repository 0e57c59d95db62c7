"""What the report says, and in what order."""

from collections.abc import Iterator, Mapping

import pandas as pd

from plugfolio.evaluation.metrics import FIVE
from plugfolio.evaluation.verdict import judge
from plugfolio.report import (
    charts,
    forecasts,
    model_panels,
    profit,
    settings,
    sweeps,
    tables,
    trading,
)
from plugfolio.report.blocks import Block, Listing, Prose
from plugfolio.report.page import render
from plugfolio.report.view import ResultView
from plugfolio.result.data import ResultData
from plugfolio.result.formats import counted
from plugfolio.result.roster import BENCHMARK, EXCHANGE

_MODELS_IN_SUMMARY = 8
_NOTES_IN_SUMMARY = 6
_HEALTH_EXAMPLES = 20
_LONGEST_ERROR = 6000


def render_report(result: ResultData, first: Mapping[str, list[Block]] | None = None) -> str:
    """The page, with the sections in `first` before its own."""
    view, verdict = ResultView(result), judge(result)
    notes = tables.notes(view)
    rest = len(notes) - _NOTES_IN_SUMMARY
    summary = [
        tables.headline(view, verdict, _MODELS_IN_SUMMARY),
        Prose(
            "Keep in mind",
            notes if rest < 2 else [*notes[:-rest], f"The whole report has {rest} more notes."],
        ),
    ]
    for block in summary:
        block.role = "summary-only"
    differences = settings.differences(view)
    differences.role = "summary"
    opening = [
        tables.headline(view, verdict),
        summary[0],
        differences,
        Prose("Keep in mind", notes + _limits(view)),
        summary[1],
        *_failures(view),
    ]
    sections: dict[str, list[Block]] = {
        **(first or {}),
        "Performance": _performance(view),
        "Sweep": sweeps.section(view),
        "Luck": _luck(view),
        "Profit": profit.section(view),
        "Forecasts": forecasts.section(view),
        "Trading": trading.section(view),
        "Models": model_panels.section(view),
        "Data health": _health(view),
        "Settings": settings.section(view),
    }
    title = ", ".join(filter(None, ["Plugfolio", tables.subject(view), tables.span(result.equity)]))
    return render(
        "report.html",
        sections,
        title=title,
        period=tables.period(view),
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
        period=tables.period(view),
        notes=tables.notes(view),
    )


def _limits(view: ResultView) -> list[str]:
    if len(view.models) == len(view.shown):
        return []
    return [
        f"Charts and tabs show the {len(view.shown)} largest leads. "
        f"The tables and files hold all {len(view.models)} models."
    ]


def _failures(view: ResultView) -> Iterator[Block]:
    for name, message in view.result.failures.items():
        who = "The script" if name == EXCHANGE else name
        what = "looked ahead" if view.details(name).status == "leak" else "failed"
        if len(message) > _LONGEST_ERROR:
            message = f"{message[: _LONGEST_ERROR // 2]}\n…\n{message[-_LONGEST_ERROR // 2 :]}"
        cause, _, traceback = message.partition("\n")
        yield Listing(f"{who} {what}", traceback, note=cause)


def _performance(view: ResultView) -> list[Block]:
    curves = [charts.equity(view), charts.drawdown(view), charts.excess(view)]
    curves.append(charts.rolling_sharpe(view))
    if any(run.baseline != BENCHMARK for run in view.runs.values()):
        curves.append(charts.over_benchmark(view))
    curves.append(charts.active_drawdown(view))
    for chart in curves:
        chart.linked = True
    curves[0].role = "summary"
    return [
        *curves,
        tables.metrics(
            view,
            "Against the benchmark",
            "The excess is the annual return less the benchmark's, and the tracking error is the "
            "volatility of the difference. An index without dividends flatters every row.",
            view.traded,
            ("excess", "tracking_error", "benchmark_ir", "active_mdd"),
        ),
        tables.yearly(view),
        tables.metrics(
            view,
            "Risk-adjusted figures",
            f"Alpha (a year), beta and the information ratio are against {view.against}.",
            view.rows,
            ("sortino", "calmar", "alpha", "beta", "information_ratio"),
        ),
    ]


def _luck(view: ResultView) -> list[Block]:
    seeds = view.result.tables.get("seeds", pd.DataFrame())
    if not seeds.empty:
        seeds = seeds.groupby("name", observed=True)[list(FIVE)].agg(["min", "max"]).stack()
        seeds = seeds.rename_axis(["model", "over seeds"]).reset_index()
    return [
        charts.lead(view),
        charts.random_portfolios(view),
        tables.metrics(
            view,
            "Tests of the returns",
            "A small p, or a high percentage, speaks for skill. The adjusted p allows for having "
            "compared all these models; the deflated Sharpe ratio, for every trial on this data.",
            view.models,
            ("lead_p", "lead_p_adjusted", "psr", "dsr", "trials", "random_rank"),
        ),
        charts.starts(view),
        tables.listing(view, "Spread over seeds", seeds, "seeds"),
    ]


def _health(view: ResultView) -> list[Block]:
    if (findings := view.result.tables.get("health")) is None:
        return []
    if findings.empty:
        return [Prose("", ["The checks found nothing wrong with the prices."])]
    by_kind = findings.groupby("kind", observed=True, sort=False)
    counts = by_kind.agg(findings=("kind", "size"), symbols=("symbol", "nunique")).reset_index()
    examples = by_kind.head(max(2, _HEALTH_EXAMPLES // len(counts)))
    note = f"table-health.csv has all {counted(len(findings), 'finding')}."
    return [
        tables.listing(view, "Findings", counts, "health", half=True),
        tables.metrics(
            view,
            "What rests on them",
            "The profit made on suspect bars, as a share of the whole profit or loss.",
            view.traded,
            ("suspect_share",),
            half=True,
        ),
        tables.listing(view, "Examples of each kind", examples, "health", note=note),
    ]
