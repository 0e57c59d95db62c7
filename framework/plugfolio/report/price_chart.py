"""The price chart: candles, volume, indicators and fills, on one time axis that zooms."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from plugfolio.report.blocks import COLOURS, GREY, INK, Chart, as_text
from plugfolio.report.figures import rounded, times

_RISE, _FALL = COLOURS[2], COLOURS[1]
_LINE_COLOURS = tuple(colour for colour in COLOURS if colour not in (_RISE, _FALL))
_PRICE_HEIGHT, _VOLUME_HEIGHT, _PANEL_HEIGHT, _GAP, _FRAME = 340, 60, 100, 26, 80
_MERGED = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}


class PlotLine(NamedTuple):
    """One line of an indicator, by date. It is drawn over the prices unless it names a panel."""

    name: str
    values: pd.Series
    panel: str = ""
    style: Literal["line", "bars", "points"] = "line"


def price_chart(
    title: str,
    bars: pd.DataFrame,
    orders: pd.DataFrame | None = None,
    lines: Sequence[PlotLine] = (),
    *,
    most_bars: int = 6_000,
) -> Chart:
    """`bars` has `close` by date, and may have `open`, `high`, `low`, `volume` and `factor`.

    `orders` has this symbol's date, shares and raw price. Beyond `most_bars`, neighbouring bars
    are merged into one candle.
    """
    step = max(-(-len(bars) // most_bars), 1)
    shown = _merged(bars, step)
    notes = [f"Each candle stands for {step:,} bars."] if step > 1 else []
    heights = {"": _PRICE_HEIGHT}
    traces = [_candles(shown)]
    if "volume" in shown and (shown["volume"] > 0).any():
        lines = [PlotLine("Volume", shown["volume"], "Volume", "bars"), *lines]
        heights["Volume"] = _VOLUME_HEIGHT
    colours = cycle(_LINE_COLOURS)
    for line in lines:
        heights.setdefault(line.panel, _PANEL_HEIGHT)
        colour = GREY if line.style == "bars" else next(colours)
        traces.append(_line(line, colour, list(heights).index(line.panel), most_bars))
    if orders is not None:
        fills = orders[orders["shares"] != 0]
        if len(fills) > most_bars // 2:
            notes.append(f"The last {most_bars // 2:,} of {len(fills):,} fills are marked.")
        traces += _markers(fills.tail(most_bars // 2), bars)
    layout = _layout(heights, pd.DatetimeIndex(shown.index))
    figure = as_text({"data": traces if len(bars) else [], "layout": layout})
    return Chart(title, figure, note=" ".join(notes))


def _merged(bars: pd.DataFrame, step: int) -> pd.DataFrame:
    if step == 1:
        return bars
    rules = {name: rule for name, rule in _MERGED.items() if name in bars}
    merged = bars.groupby(np.arange(len(bars)) // step).agg(rules)
    return merged.set_axis(bars.index[np.minimum((merged.index + 1) * step, len(bars)) - 1])


def _candles(bars: pd.DataFrame) -> dict[str, Any]:
    common = {"name": "Price", "x": times(bars.index), "showlegend": False}
    prices = bars.reindex(columns=["open", "high", "low", "close"])
    if prices.isna().all().any():
        return common | {"type": "scatter", "y": _numbers(bars["close"]), "line": {"color": GREY}}
    sides = {
        side: {"line": {"color": colour, "width": 1}}
        for side, colour in (("increasing", _RISE), ("decreasing", _FALL))
    }
    values = {str(name): _numbers(column) for name, column in prices.items()}
    return common | {"type": "candlestick"} | values | sides


def _line(line: PlotLine, colour: str, panel: int, most: int) -> dict[str, Any]:
    values = line.values if line.style == "line" else line.values.dropna()
    values = values.iloc[:: max(-(-len(values) // most), 1)]
    trace = {"name": line.name, "x": times(values.index), "y": _numbers(values)}
    trace |= {"yaxis": f"y{_suffix(panel)}"}
    if line.style == "bars":
        marker = {"color": colour, "line": {"color": colour, "width": 0.4}}
        return trace | {"type": "bar", "marker": marker, "showlegend": False}
    if line.style == "points":
        return trace | {
            "type": "scatter",
            "mode": "markers",
            "marker": {"color": colour, "size": 4},
        }
    return trace | {"type": "scatter", "mode": "lines", "line": {"color": colour, "width": 1.2}}


def _markers(fills: pd.DataFrame, bars: pd.DataFrame) -> list[dict[str, Any]]:
    prices = fills["price"].to_numpy(float)
    if "factor" in bars:
        prices = prices * bars["factor"].reindex(fills["date"], method="ffill").to_numpy()
    traces = []
    for name, sign, symbol, colour in (
        ("Buy", 1, "triangle-up", COLOURS[0]),
        ("Sell", -1, "triangle-down", COLOURS[4]),
    ):
        side = (sign * fills["shares"] > 0).to_numpy()
        pairs = zip(fills["shares"][side].abs(), fills["price"][side], strict=True)
        marker = {"symbol": symbol, "size": 10, "color": colour}
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": name,
                "x": times(fills["date"][side]),
                "y": _numbers(prices[side]),
                "text": [f"{shares:,.8g} at {price:,.6g}" for shares, price in pairs],
                "hoverinfo": "x+text+name",
                "marker": marker | {"line": {"color": INK, "width": 0.7}},
            }
        )
    return [trace for trace in traces if len(trace["x"])]


def _layout(heights: dict[str, int], dates: pd.DatetimeIndex) -> dict[str, Any]:
    """The panels one below the other, each named above its top left corner."""
    total = sum(heights.values()) + _GAP * (len(heights) - 1)
    axis = {"type": "date", "rangeslider": {"visible": False}, "rangebreaks": _closed(dates)}
    layout: dict[str, Any] = {
        "height": total + _FRAME,
        "xaxis": axis | {"anchor": f"y{_suffix(len(heights) - 1)}"},
        "hovermode": "x",
        "annotations": [],
    }
    top = total
    for panel, (name, height) in enumerate(heights.items()):
        layout[f"yaxis{_suffix(panel)}"] = {"domain": [(top - height) / total, top / total]}
        if name:
            place = {"xref": "paper", "yref": "paper", "x": 0, "y": top / total}
            anchors = {"xanchor": "left", "yanchor": "bottom", "showarrow": False}
            layout["annotations"].append({"text": name} | place | anchors)
        top -= height + _GAP
    return layout


def _closed(dates: pd.DatetimeIndex) -> list[dict[str, Any]]:
    """The weekends and nights that have no bar, which the axis leaves out."""
    days = dates.normalize()
    if len(dates) < 2 or (dates[1:] - dates[:-1]).min() > pd.Timedelta(days=1):
        return []
    breaks: list[dict[str, Any]] = (
        [] if (dates.day_of_week > 4).any() else [{"bounds": ["sat", "mon"]}]
    )
    if not days.is_unique:
        hours = (dates - days) / pd.Timedelta(hours=1)
        margin = (dates[1:] - dates[:-1]).median() / pd.Timedelta(hours=1)
        opens, closes = hours.min() - margin, hours.max() + margin
        if opens > 0 and closes < 24:
            breaks.append({"bounds": [float(closes), float(opens)], "pattern": "hour"})
    return breaks


def _suffix(panel: int) -> str:
    return str(panel + 1) if panel else ""


def _numbers(values: Any) -> list[float]:
    return rounded(np.asarray(values, float), digits=6).tolist()
