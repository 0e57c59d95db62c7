"""Kinds of chart, as plain dicts: plotly's own objects take longer to build than a study."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from rich.cells import cell_len

from plugfolio.arrays import Floats, Ints
from plugfolio.report.blocks import COLOURS, INK, Chart, FigureDict, Pen, as_text
from plugfolio.result import strict_json

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

HEIGHT = 290
PERCENT = {"tickformat": ",~%"}
# All the lines of one chart share this many points, which bounds the page at any length of test.
_MOST_POINTS = 10_000
_MOST_POINTS_A_LINE = 1_600
_LABEL_WIDTH = 20
_PIXELS_A_LETTER = 7.2
_MOST_WRITTEN_CELLS = 150
_GAIN, _LOSS = COLOURS[:2]
_SHADES = [[0, "#ee9f66"], [0.5, "#f5f7f9"], [1, "#79b3de"]]


def lines(
    title: str,
    note: str,
    curves: Mapping[Pen, pd.Series],
    hover: str,
    axis: Mapping[str, Any] | None = None,
    *,
    height: int = HEIGHT,
    half: bool = True,
    most_points: int = _MOST_POINTS,
) -> Chart:
    """A line for each series by date. `hover` is a d3 format, and `axis` plotly's y axis."""
    curves = {pen: curve for pen, curve in curves.items() if np.isfinite(curve).any()}
    traces = []
    for pen, curve in curves.items():
        curve = curve.iloc[np.isfinite(curve.to_numpy(float)).argmax() :]
        values = curve.to_numpy(float)
        kept = thin(values, min(_MOST_POINTS_A_LINE, most_points // len(curves)))
        line = {"x": times(curve.index[kept]), "y": rounded(values[kept]), "mode": "lines"}
        width = 1.8 if pen.colour == INK else 1.3
        traces.append(trace(pen, f"%{{x}}<br>%{{y:{hover}}}", width) | line)
    daily = all(curve.index.is_normalized for curve in curves.values())
    moment = "%Y-%m-%d" if daily else "%Y-%m-%d %H:%M"
    layout = {
        "xaxis": {"type": "date", "hoverformat": moment, "showgrid": False},
        "yaxis": axis or {},
    }
    return Chart(title, figure(traces, layout, height), list(curves), note=note, half=half)


def steps(
    title: str,
    note: str,
    curves: Mapping[Pen, pd.Series],
    across: str = "",
    *,
    hover: str = ".3~%",
    axis: Mapping[str, Any] = PERCENT,
    half: bool = True,
) -> Chart:
    """A line with dots for each series, over the evenly spaced labels of its index."""
    traces = [
        trace(pen, f"%{{x}}: %{{y:{hover}}}", width=2)
        | {"x": list(map(str, curve.index)), "y": curve.to_numpy(float), "mode": "lines+markers"}
        for pen, curve in curves.items()
    ]
    layout = {"xaxis": categories(across), "yaxis": axis}
    return Chart(title, figure(traces, layout), list(curves), note=note, half=half)


def bars(title: str, note: str, values: pd.Series, style: str, colour: str = "") -> Chart:
    """A bar across for each value, the first on top. Without a `colour`, gains are blue."""
    numbers = values.to_numpy(float)
    drawn = {
        "type": "bar",
        "orientation": "h",
        "x": rounded(numbers),
        "y": np.arange(len(values)),
        "marker": {"color": colour or np.where(numbers < 0, _LOSS, _GAIN).tolist()},
        "hovertemplate": f"%{{x:{style}}}<extra></extra>",
    }
    axis = {"tickformat": "~%" if style.endswith("%") else "~s"}
    return rows(title, note, list(values.index), [drawn] if len(values) else [], axis)


def rows(
    title: str, note: str, names: Sequence[str], traces: list[dict], axis: Mapping[str, Any]
) -> Chart:
    """A chart whose y is the position of a name, the first at the top."""
    labels, left, depth = _labels(names)
    down = {
        "tickvals": list(range(len(names))),
        "ticktext": labels,
        "range": [len(names) - 0.5, -0.5],
        "showgrid": False,
        "zeroline": False,
    }
    height = 56 + (9 + 15 * depth) * len(names)
    drawn = figure(traces, {"xaxis": axis, "yaxis": down}, height, left)
    return Chart(title, drawn, note=note, half=True)


def heat_map(
    title: str, note: str, grid: pd.DataFrame, style: str = ".2f", middle: float = 0
) -> Chart:
    """Blue above `middle` and orange below it. The names of the grid's axes label the chart's."""
    down, left, depth = _labels(list(map(str, grid.index)))
    cells = {
        "type": "heatmap",
        "x": list(map(str, grid.columns)),
        "y": down,
        "z": rounded(grid.to_numpy(float)),
        "zmid": middle,
        "colorscale": _SHADES,
        "xgap": 2,
        "ygap": 2,
        "hoverongaps": False,
        "hovertemplate": f"%{{y}}, %{{x}}: %{{z:{style}}}<extra></extra>",
        "colorbar": {"thickness": 10, "outlinewidth": 0},
    }
    if grid.size <= _MOST_WRITTEN_CELLS:
        cells |= {"texttemplate": f"%{{z:{style}}}", "showscale": False}
    layout = {
        "xaxis": categories(str(grid.columns.name or "")),
        "yaxis": categories(str(grid.index.name or "")) | {"autorange": "reversed"},
    }
    height = int(np.clip(70 + (14 + 15 * depth) * len(grid), HEIGHT, 2 * HEIGHT))
    left += 24 if grid.index.name else 0
    drawn = figure([cells] if grid.size else [], layout, height, left)
    return Chart(title, drawn, note=note, half=True)


def categories(title: str = "") -> dict[str, Any]:
    """An axis of evenly spaced labels, which turn and take more room if they must."""
    axis = {
        "type": "category",
        "showgrid": False,
        "ticks": "",
        "tickangle": None,
        "automargin": True,
    }
    return axis | ({"title": {"text": title}} if title else {})


def figure(
    traces: list[dict], layout: Mapping[str, Any], height: int = HEIGHT, left: int = 56
) -> FigureDict:
    """Traces and a layout in the page's proportions, with every label made plain text."""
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


def trace(pen: Pen, hover: str, width: float) -> dict[str, Any]:
    """The look of a trace that the page's legends can hide and pick out."""
    return {
        "name": pen.name,
        "meta": pen.name,
        "line": {"color": pen.colour, "dash": pen.dash, "width": width},
        # The name goes in by reference, so that nothing in it is read as a template.
        "hovertemplate": f"<b>%{{fullData.name}}</b><br>{hover}<extra></extra>",
    }


def as_plotly(chart: Chart) -> Figure:
    """The chart as a plotly figure with a title and a legend of its own, for a notebook."""
    from plotly.graph_objects import Figure

    return Figure(strict_json.plain(chart.figure)).update_layout(
        title=as_text({"text": chart.title, "subtitle": {"text": chart.note}}),
        template="plotly_white",
        showlegend=bool(chart.legend),
        height=max(480, chart.figure["layout"].get("height", 0)),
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


def _labels(names: Sequence[str]) -> tuple[list[str], int, int]:
    """Names wrapped and never cut, with the pixels across and the lines down that they need."""
    wrapped = [
        # A Chinese character is as wide as two letters.
        textwrap.wrap(name, max(1, _LABEL_WIDTH * len(name) // max(cell_len(name), 1)))
        for name in names
    ]
    widest = max((cell_len(line) for label in wrapped for line in label), default=0)
    depth = max(map(len, wrapped), default=1)
    return ["\n".join(label) for label in wrapped], 16 + round(_PIXELS_A_LETTER * widest), depth


def times(dates: Any) -> np.ndarray:
    """As text, and no finer than they need to be."""
    stamps = pd.DatetimeIndex(dates).tz_localize(None)
    unit: Any = "D" if stamps.is_normalized else "ms" if stamps.microsecond.any() else "s"
    return np.datetime_as_string(stamps.to_numpy(), unit)


def rounded(values: Floats, digits: int = 5) -> Floats:
    """To the significant digits that a chart can show, which keeps the page small."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.clip(digits - 1 - np.floor(np.log10(np.abs(values))), 0, 12)
    return np.round(values * scale) / scale
