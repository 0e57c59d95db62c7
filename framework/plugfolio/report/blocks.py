"""The pieces that a page is made of. They hold plain text; the template escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import pandas as pd

from plugfolio.errors import InputError
from plugfolio.result import strict_json
from plugfolio.result.formats import Format, anything
from plugfolio.result.spreadsheet import with_index

FigureDict = dict[str, Any]
_MOST_COLUMNS = 40
# A table of no more columns takes half a row; a cell of more characters may break anywhere.
_NARROW = 4
_LONG = 24
# Okabe and Ito's colours, which stay apart under every common colour blindness, and an indigo.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#4b2e91")
# The dark theme has its own shade for each of these.
INK, MUTED = "#1c2430", "#aab1bc"
GREY = "#8a929e"


class Pen(NamedTuple):
    """How one named line is drawn, in every chart."""

    name: str
    colour: str
    dash: str


class Cell(NamedTuple):
    text: str
    # CSS classes: "number", "name", "missing", or a shade such as "up3".
    style: str = ""
    # Small print below the text, such as an interval.
    detail: str = ""
    pen: Pen | None = None


@dataclass
class Block:
    """A block with nothing to show is false, and the page leaves it out."""

    title: str
    note: str = field(default="", kw_only=True)
    # Whether it shares a row with another on a wide screen.
    half: bool = field(default=False, kw_only=True)
    # A page that has "summary" blocks prints those alone. One that is "summary-only" is a shorter
    # version of another block, and is seen nowhere else.
    role: Literal["", "summary", "summary-only"] = field(default="", kw_only=True)


@dataclass
class Prose(Block):
    paragraphs: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.paragraphs)


@dataclass
class Listing(Block):
    """Text whose lines and spaces matter."""

    text: str


@dataclass
class Table(Block):
    heading: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    footnotes: Sequence[str] = ()
    style: str = ""

    def __bool__(self) -> bool:
        return bool(self.rows)


@dataclass
class Chart(Block):
    figure: FigureDict
    # Drawn by the page rather than by plotly, so that a click hides a model in every chart.
    legend: Sequence[Pen] = ()
    # Linked charts zoom to the same dates.
    linked: bool = field(default=False, kw_only=True)

    def __bool__(self) -> bool:
        return bool(self.figure["data"] or self.figure["layout"].get("annotations"))


@dataclass
class Tabs(Block):
    """One panel for each model. A screen shows one at a time, and the whole report prints all."""

    panels: Sequence[tuple[Pen, Sequence[Block]]]

    def __post_init__(self) -> None:
        self.panels = [(pen, blocks) for pen, blocks in self.panels if any(blocks)]

    def __bool__(self) -> bool:
        return bool(self.panels)


def from_exhibit(title: str, exhibit: object, most_rows: int) -> Block:
    """What a plugin gave: a DataFrame, a string, or a plotly figure or its dict."""
    if isinstance(exhibit, str):
        return Listing(title, exhibit) if "\n " in exhibit else Prose(title, exhibit.split("\n"))
    if isinstance(exhibit, pd.DataFrame):
        narrow = exhibit.shape[1] <= _NARROW
        return from_frame(title, exhibit, most_rows=most_rows, half=narrow)
    figure = strict_json.plain(exhibit)
    parts = {"layout": {}, **figure} if isinstance(figure, dict) else None
    match parts:
        case {"data": list(data), "layout": dict(layout)}:
            # The page has its own look and width.
            layout = {key: part for key, part in layout.items() if key not in ("template", "width")}
            return Chart(title, as_text({"data": data, "layout": layout}, line_breaks=True))
    raise InputError(
        f'"{title}" is a {type(exhibit).__name__}. A page shows a DataFrame, a string, '
        'or a plotly figure or its dict, with a list under "data" and a dict under "layout".'
    )


def from_frame(
    title: str,
    frame: pd.DataFrame,
    formats: Mapping[str, Format] | None = None,
    *,
    most_rows: int,
    note: str = "",
    half: bool = False,
) -> Table:
    """The first rows of `frame`, and a footnote if there are more."""
    formats = formats or {}
    flat = with_index(frame.iloc[:most_rows, :_MOST_COLUMNS])
    heading, columns = [], []
    for name, values in flat.items():
        style = "number" if values.dtype.kind in "iuf" else "date" * (values.dtype.kind == "M")
        write = formats.get(str(name), anything)
        heading.append(Cell(anything(name), style))
        # A missing text is NaN too, and is better left blank.
        cells = values if style else values.astype(object).where(values.notna(), None)
        columns.append(
            [Cell(text, style or "long" * (len(text) > _LONG)) for text in map(write, cells)]
        )
    footnotes = [
        f"The first {most:,} of {count:,} {what}."
        for count, most, what in zip(
            frame.shape, (most_rows, _MOST_COLUMNS), ("rows", "columns"), strict=True
        )
        if count > most
    ]
    return Table(title, heading, list(zip(*columns, strict=True)), footnotes, note=note, half=half)


def as_text(value: Any, *, line_breaks: bool = False) -> Any:
    """A figure whose labels hold no markup. A new line breaks one, as <br> may if `line_breaks`."""
    if isinstance(value, str):
        text = value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        text = text.replace("\n", "<br>")
        return text.replace("&lt;br&gt;", "<br>") if line_breaks else text
    if isinstance(value, dict):
        return {
            key: item if key in _NOT_LABELS else as_text(item, line_breaks=line_breaks)
            for key, item in value.items()
        }
    if isinstance(value, list):
        # Most of a figure is long lists of numbers.
        return [v if type(v) is float else as_text(v, line_breaks=line_breaks) for v in value]
    return value


# These hold the figure's author's own instructions to plotly.
_NOT_LABELS = frozenset({"hovertemplate", "texttemplate", "operation", "meta", "bdata"})
