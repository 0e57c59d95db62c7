"""The report's charts, as plain dicts: plotly's own objects take longer to build than a study."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich.cells import cell_len, set_cell_size

from plugfolio.arrays import Floats, Ints
from plugfolio.errors import InputError, suggest
from plugfolio.evaluation.metrics import FLAT, per_period, returns_of
from plugfolio.report.blocks import Chart, Figure, Pen, as_text
from plugfolio.report.view import ResultView
from plugfolio.result import strict_json
from plugfolio.result.data import ResultData

if TYPE_CHECKING:
    from plotly.graph_objects import Figure as PlotlyFigure


# All the lines of one chart share this many points, which bounds the page at any length of test.
_MOST_POINTS = 10_000
_MOST_POINTS_A_LINE = 1_600
_MOST_DRAWS = 300
_HEIGHT = 290
_LONGEST_LABEL = 20
_MUTED = "#aab1bc"


def equity(view: ResultView) -> Chart:
    growth = {name: _growth(view.result, name) for name in view.drawn}
    lowest = min(curve.min() for curve in growth.values())
    highest = max(curve.max() for curve in growth.values())
    logarithmic = lowest > 0 and highest / lowest > 4
    return _lines(
        "Equity",
        "The account's value after costs, as a multiple of its starting cash"
        + (", on a logarithmic scale." if logarithmic else "."),
        growth,
        view,
        hover=",.3f",
        axis={"ticksuffix": "×"} | (_log_axis(lowest, highest) if logarithmic else {}),
        height=400,
        half=False,
    )


def excess(view: ResultView) -> Chart:
    curves = {
        name: (_growth(view.result, name) / _growth(view.result, view.baseline(name))).dropna() - 1
        for name in view.shown
        if view.baseline(name) in view.result.equity
    }
    note = "Equity over buy-and-hold's. A line rises while the model is doing better."
    return _lines("Excess equity", note, curves, view, "+.1%", {"tickformat": ",~%"})


def drawdown(view: ResultView) -> Chart:
    growth = {name: _growth(view.result, name).clip(lower=0) for name in view.drawn}
    curves = {name: curve / curve.cummax() - 1 for name, curve in growth.items()}
    note = "How far the account stood below its highest value so far."
    return _lines("Drawdown", note, curves, view, ".1%", {"tickformat": "~%"}, half=False)


def rolling_sharpe(view: ResultView) -> Chart:
    window = _window(view)
    curves = {}
    for name in view.drawn:
        curve, year = _growth(view.result, name), view.run(name).periods_per_year
        rate = per_period(view.run(name).risk_free, year)
        gains = pd.Series(returns_of(curve) - rate, curve.index[1:]).rolling(window)
        spread = gains.std()
        curves[name] = gains.mean() / spread.where(spread > np.sqrt(FLAT)) * np.sqrt(year)
    note = f"The Sharpe ratio of the last {window:,} bars, annualised."
    return _lines("Rolling Sharpe ratio", note, curves, view, ".2f")


def rank_ic(view: ResultView) -> Chart:
    window = _window(view)
    curves = {}
    for name, rows in _by_model(view.result, "ic", view.shown).items():
        # On every bar, so that a model that seldom speaks is not drawn as if it always did.
        daily = rows.set_index("date")["rank_ic"].reindex(_growth(view.result, name).index)
        curves[name] = daily.rolling(window, min_periods=window // 2 + 1).mean()
    note = f"Rank correlation of scores with later returns, averaged over {window:,} bars."
    return _lines("Rank IC over time", note, curves, view, ".3f")


def quantiles(view: ResultView) -> Chart:
    note = "Mean return after a score, from the lowest scores to the highest. Skill slopes upward."
    parts = _by_model(view.result, "quantiles", view.shown)
    axis = {"title": {"text": "Quantile of score"}}
    return _steps("Returns by quantile", note, parts, ("quantile", "mean_return"), view, axis)


def ladder(view: ResultView) -> Chart:
    note = (
        "Annual return if orders filled freely at the signal's own close, then after the delay "
        "to the next bar, the market's rules, and costs. Buy-and-hold is after costs throughout."
    )
    parts = _by_model(view.result, "ladder", view.shown)
    if parts:
        steps = next(iter(parts.values()))[["step"]]
        baselines = dict.fromkeys(map(view.baseline, parts))
        parts |= {name: steps.assign(arr=view.figure(name, "arr")) for name in baselines}
    return _steps("Where skill is lost", note, parts, ("step", "arr"), view, {}, half=False)


def lead(view: ResultView) -> Chart:
    ranges = view.intervals
    names = [name for name in view.shown if (name, "lead") in ranges]
    traces = []
    for row, name in enumerate(names):
        pen = view.pens[name]
        line = {"x": list(ranges[name, "lead"]), "y": [row, row], "mode": "lines"}
        traces += [
            _trace(pen, "%{x:+.1%}", width=2.5) | line,
            _dot(pen, view.lead(name), row, "%{x:+.1%}"),
        ]
    note = "A year, with its 95% interval. One that spans zero could be luck."
    axis = {"tickformat": "~%", "rangemode": "tozero", "zerolinecolor": "#1c2430"}
    return _rows("Lead over buy-and-hold", note, names, traces, axis)


def random_portfolios(view: ResultView) -> Chart:
    parts = _by_model(view.result, "random", view.shown)
    traces = []
    for row, (name, draws) in enumerate(parts.items()):
        ratios = draws["sharpe"].dropna().to_numpy()[:_MOST_DRAWS]
        cloud = {
            "x": ratios.round(3),
            "y": np.linspace(row - 0.25, row + 0.25, len(ratios)).round(2),
            "mode": "markers",
            "marker": {"color": _MUTED, "size": 3.5, "opacity": 0.6},
            "hoverinfo": "skip",
        }
        traces += [cloud, _dot(view.pens[name], view.figure(name, "sharpe"), row, "%{x:.2f}")]
    note = "Each Sharpe ratio, among those of random portfolios with its rules and risk (grey)."
    return _rows("Against random portfolios", note, list(parts), traces, {})


def variants(view: ResultView) -> Chart:
    ratios = view.result.tables.get("sweep", pd.DataFrame({"sharpe": []}))["sharpe"].dropna()
    counts, edges = np.histogram(ratios, bins=24)
    bars = {
        "type": "bar",
        "x": (edges[1:] + edges[:-1]) / 2,
        "y": counts,
        "marker": {"color": _MUTED, "opacity": 0.45},
        "hovertemplate": "%{y} near %{x:.2f}<extra></extra>",
    }
    marked = {name: view.figure(name, "sharpe") for name in view.drawn}
    marks = [
        _trace(view.pens[name], "%{x:.2f}", width=2.5)
        | {"x": [ratio, ratio], "y": [0, counts.max()], "mode": "lines"}
        for name, ratio in marked.items()
    ]
    layout = {"xaxis": {"title": {"text": "Sharpe ratio"}}, "bargap": 0.08}
    return Chart(
        "Sharpe ratios of the variants",
        _figure([bars, *marks] if len(ratios) else [], layout),
        [view.pens[name] for name in marked],
        note="How many variants reached each ratio, in hindsight. They begin earlier than the rows "
        "that are marked, which wait for a past to choose on.",
    )


def shares(title: str, note: str, parts: pd.Series, pen: Pen) -> Chart:
    """A bar for each fraction in `parts`."""
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": parts.to_numpy().round(4),
        "y": np.arange(len(parts)),
        "marker": {"color": pen.colour},
        "hovertemplate": "%{x:.1%}<extra></extra>",
    }
    return _rows(title, note, list(parts.index), [bars] * bool(len(parts)), {"tickformat": "~%"})


CHARTS: dict[str, Callable[[ResultView], Chart]] = {
    "equity": equity,
    "excess": excess,
    "drawdown": drawdown,
    "rolling-sharpe": rolling_sharpe,
    "lead": lead,
    "random": random_portfolios,
    "ic": rank_ic,
    "quantiles": quantiles,
    "ladder": ladder,
    "sweep": variants,
}


def plot(result: ResultData, name: str) -> PlotlyFigure:
    """One of `CHARTS`, with a title and a legend of its own."""
    from plotly.graph_objects import Figure as PlotlyFigure

    if name not in CHARTS:
        raise InputError(f'There is no chart named "{name}". {suggest(name, CHARTS)}')
    chart = CHARTS[name](ResultView(result))
    if not chart.figure["data"]:
        raise InputError(f'This result has nothing to draw in the "{name}" chart.')
    return PlotlyFigure(strict_json.plain(chart.figure)).update_layout(
        title={"text": chart.title, "subtitle": {"text": chart.note}},
        template="plotly_white",
        showlegend=bool(chart.legend),
        height=480,
        margin_t=90,
        xaxis_automargin=True,
        yaxis_automargin=True,
    )


def thin(values: Floats, most: int) -> Ints:
    """At most `most` positions that keep a line's ends, and each stretch's peak and trough."""
    if len(values) <= most:
        return np.arange(len(values))
    length = -(-len(values) // (most // 2 - 1))
    stretches = np.pad(values, (0, -len(values) % length), mode="edge").reshape(-1, length)
    starts = np.arange(len(stretches)) * length
    extremes = [starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)]
    return np.unique(np.concatenate([[0, len(values) - 1], *extremes]))


def _growth(result: ResultData, name: str) -> pd.Series:
    curve = result.equity[name].dropna()
    return curve / curve.iloc[0] if len(curve) else curve


def _window(view: ResultView) -> int:
    """A year of bars, or a quarter of the test if that is less."""
    return max(5, min(round(view.run(view.rows[0]).periods_per_year), len(view.result.equity) // 4))


def _by_model(result: ResultData, table: str, names: Sequence[str]) -> dict[str, pd.DataFrame]:
    if (rows := result.tables.get(table)) is None or rows.empty:
        return {}
    positions = rows.groupby("name", observed=True).indices
    return {name: rows.iloc[positions[name]] for name in names if name in positions}


def _log_axis(lowest: float, highest: float) -> dict[str, Any]:
    decades = np.log10(highest / lowest)
    steps = (1, 1.5, 2, 3, 5, 7) if decades < 1.2 else (1, 2, 5) if decades < 3.5 else (1,)
    powers = range(int(np.floor(np.log10(lowest))), int(np.log10(highest)) + 1)
    ticks = [step * 10.0**power for power in powers[:: len(powers) // 12 + 1] for step in steps]
    return {"type": "log", "tickvals": ticks, "ticktext": [f"{tick:,g}×" for tick in ticks]}


def _lines(
    title: str,
    note: str,
    curves: Mapping[str, pd.Series],
    view: ResultView,
    hover: str,
    axis: Mapping[str, Any] | None = None,
    height: int = _HEIGHT,
    half: bool = True,
) -> Chart:
    curves = {name: curve for name, curve in curves.items() if np.isfinite(curve).any()}
    traces: list[dict[str, Any]] = []
    for name, curve in curves.items():
        defined = np.flatnonzero(np.isfinite(curve))
        values = curve.to_numpy(float)[defined[0] :]
        kept = thin(values, min(_MOST_POINTS_A_LINE, _MOST_POINTS // len(curves)))
        dates = curve.index.to_numpy()[defined[0] :][kept]
        traces.append(
            _trace(view.pens[name], f"%{{x}}<br>%{{y:{hover}}}", 1.3 + (name in view.baselines) / 2)
            | {"x": dates, "y": _rounded(values[kept]), "mode": "lines"}
        )
    daily = all((trace["x"] == trace["x"].astype("M8[D]")).all() for trace in traces)
    moment = "%Y-%m-%d" if daily else "%Y-%m-%d %H:%M"
    layout = {
        "xaxis": {"type": "date", "hoverformat": moment, "showgrid": False},
        "yaxis": axis or {},
    }
    pens = [view.pens[name] for name in curves]
    return Chart(title, _figure(traces, layout, height), pens, note=note, half=half)


def _steps(
    title: str,
    note: str,
    parts: Mapping[str, pd.DataFrame],
    columns: tuple[str, str],
    view: ResultView,
    axis: Mapping[str, Any],
    half: bool = True,
) -> Chart:
    across, up = columns
    traces = [
        _trace(view.pens[name], "%{x}: %{y:.3~%}", width=2)
        | {"x": list(rows[across].astype(str)), "y": rows[up].to_numpy(), "mode": "lines+markers"}
        for name, rows in parts.items()
    ]
    layout = {
        "xaxis": {"type": "category", "showgrid": False, **axis},
        "yaxis": {"tickformat": "~%"},
    }
    pens = [view.pens[name] for name in parts]
    return Chart(title, _figure(traces, layout), pens, note=note, half=half)


def _rows(
    title: str, note: str, names: Sequence[str], traces: list[dict], axis: Mapping[str, Any]
) -> Chart:
    """A chart with a labelled row for each name, the first at the top."""
    labels = [
        name if cell_len(name) <= _LONGEST_LABEL else f"{set_cell_size(name, _LONGEST_LABEL)}…"
        for name in names
    ]
    rows = {
        "tickvals": list(range(len(names))),
        "ticktext": labels,
        "range": [len(names) - 0.5, -0.5],
        "showgrid": False,
        "zeroline": False,
    }
    left = 16 + round(7.2 * max(map(cell_len, labels), default=0))
    figure = _figure(traces, {"xaxis": axis, "yaxis": rows}, 56 + 26 * len(names), left)
    return Chart(title, figure, note=note, half=True)


def _figure(
    traces: list[dict], layout: Mapping[str, Any], height: int = _HEIGHT, left: int = 56
) -> Figure:
    # With margins of its own choosing, plotly draws each chart several times over.
    across, up = ({"automargin": False, **layout.get(axis, {})} for axis in ("xaxis", "yaxis"))
    fixed = {
        "height": height,
        "margin": {"l": left, "r": 22, "t": 10, "b": 50 if "title" in across else 40},
        "xaxis": {"tickangle": 0, **across},
        "yaxis": up,
        "showlegend": False,
        "hovermode": "closest",
    }
    return as_text({"data": traces, "layout": {**layout, **fixed}})


def _trace(pen: Pen, hover: str, width: float) -> dict[str, Any]:
    return {
        "name": pen.name,
        # How the page's legends find the trace.
        "meta": pen.name,
        "line": {"color": pen.colour, "dash": pen.dash, "width": width},
        # The name goes in by reference, so that nothing in it is read as a template.
        "hovertemplate": f"<b>%{{fullData.name}}</b><br>{hover}<extra></extra>",
    }


def _dot(pen: Pen, x: float, row: int, hover: str) -> dict[str, Any]:
    marker = {"color": pen.colour, "size": 11, "line": {"color": "white", "width": 1.5}}
    return _trace(pen, hover, 0) | {"x": [x], "y": [row], "mode": "markers", "marker": marker}


def _rounded(values: Floats) -> Floats:
    """To five significant digits, which is all that a chart can show."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(4 - np.floor(np.log10(np.abs(values))), 0, 12)
    return np.round(values * scale) / scale
