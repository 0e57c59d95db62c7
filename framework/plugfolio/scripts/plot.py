"""`cerebro.plot()`: shows the charts in a notebook, or writes them as a page."""

import os
import sys
import webbrowser
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import backtrader as bt

from plugfolio.errors import InputError
from plugfolio.report.blocks import Block, Chart
from plugfolio.report.figures import as_plotly
from plugfolio.report.page import render
from plugfolio.scripts.charts import StrategyCharts


class FeedFigure:
    """A plotly figure that also takes the two matplotlib calls that scripts make on a plot."""

    def __init__(self, chart: Chart) -> None:
        self._chart = chart

    @cached_property
    def _figure(self) -> Any:
        return as_plotly(self._chart).update_layout(showlegend=True)

    def __getattr__(self, name: str) -> Any:
        if name in ("_chart", "_figure"):
            raise AttributeError(name)
        return getattr(self._figure, name)

    def set_size_inches(self, *_: Any, **__: Any) -> None:
        """The chart fills the width of its page."""

    def savefig(self, path: Any, *_: Any, **__: Any) -> None:
        """Write a page, named as the picture would have been with .html added."""
        if not isinstance(path, str | os.PathLike):
            raise InputError("savefig writes a page, not a picture, so give it a file's name.")
        _write(Path(f"{os.fspath(path)}.html"), {"Prices": [self._chart]})


def plot_runs(
    runs: list[list[Any]], pages: Iterator[Path], inline: bool, **view: Any
) -> list[list[FeedFigure]]:
    """The figures of each strategy. Outside a notebook, they go to the next of `pages`."""
    strategies = [strategy for run in runs for strategy in run]
    if not all(isinstance(strategy, bt.Strategy) for strategy in strategies):
        raise InputError("optstrategy kept no lines to plot. Use Cerebro(optreturn=False).")
    sections: dict[str, list[Block]] = {}
    for place, strategy in enumerate(strategies, 1):
        name = type(strategy).__name__ + (f" ({place})" if len(strategies) > 1 else "")
        sections[name] = StrategyCharts(strategy, **view).blocks()
    figures = [
        [FeedFigure(block) for block in blocks if isinstance(block, Chart)]
        for blocks in sections.values()
    ]
    if inline and "ipykernel" in sys.modules:
        for figure in (figure for of_strategy in figures for figure in of_strategy):
            figure.show()
    else:
        _write(page := next(pages), sections)
        if sys.stdout.isatty() and _has_display():
            webbrowser.open(page.resolve().as_uri())
    return figures


def _write(page: Path, sections: dict[str, list[Block]]) -> None:
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(render("page.html", sections, title="Prices and trades"), "utf-8")
    print(f"plugfolio: the chart is in {page}", file=sys.stderr)


def _has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
