"""Price charts of a finished strategy: each feed with its indicators, observers and fills."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import backtrader as bt
import numpy as np
import pandas as pd

from plugfolio.errors import InputError, suggest
from plugfolio.report.blocks import Block, Chart, Prose
from plugfolio.report.price_chart import PlotLine, price_chart
from plugfolio.scripts.lines import dates_of, feed_names, is_daily, values_of
from plugfolio.scripts.recording import BAR_LINES, bar_lines

_MOST_CHARTS = 12
_MOST_PANELS = 10


class StrategyCharts:
    """Follows each object's `plotinfo` and `plotlines`, as backtrader's own plot does.

    `start` and `end` are dates, or numbers of bars.
    """

    def __init__(
        self, strategy: bt.Strategy, start: Any = None, end: Any = None, volume: bool = True
    ) -> None:
        self._strategy, self._span = strategy, (start, end)
        self._columns = BAR_LINES if volume else BAR_LINES[:-1]
        feeds = [feed for feed in strategy.datas if isinstance(feed, bt.AbstractDataBase)]
        self._fills: dict[int, list[Any]] = defaultdict(list)
        for order in (*strategy._orders, *strategy._orderspending):
            self._fills[id(order.data)] += order.executed.iterpending()
        named = zip(feed_names(feeds), feeds, strict=True)
        busiest = sorted(named, key=lambda pair: -len(self._fills[id(pair[1])]))
        # By name, the most traded first.
        self.feeds = {name: feed for name, feed in busiest if len(feed)}

    def blocks(self) -> list[Block]:
        """The charts of the most traded feeds. The first also has the observers."""
        names = [name for name, feed in self.feeds.items() if feed.plotinfo.plot]
        blocks: list[Block] = [self.chart(name, name == names[0]) for name in names[:_MOST_CHARTS]]
        if len(names) > _MOST_CHARTS:
            text = f"These are the {_MOST_CHARTS} most traded of {len(names):,} feeds."
            blocks.insert(0, Prose("", [text]))
        return blocks

    def chart(self, name: str, observers: bool = True) -> Chart:
        if name not in self.feeds:
            raise InputError(f'No feed with prices is named "{name}". {suggest(name, self.feeds)}')
        feed = self.feeds[name]
        zone = feed.lines.datetime._tz
        dates = dates_of(values_of(feed.lines.datetime), zone)
        daily = is_daily(dates)

        def on_axis(numbers: Any) -> pd.DatetimeIndex:
            found = dates_of(numbers, zone)
            return found.normalize() if daily else found

        columns = zip(self._columns, bar_lines(feed), strict=False)
        bars = pd.DataFrame({name: values_of(line) for name, line in columns if line is not None})
        bars = self._within(bars.set_axis(dates.normalize() if daily else dates))
        bars = bars[bars["close"].notna()]
        first, last = bars.index.min(), bars.index.max()
        clocks = [on_axis(values_of(owner.lines.datetime)) for owner in (feed, self._strategy)]
        nodes = (
            [*self._indicators[id(feed)], *self._observers()]
            if observers
            else self._indicators[id(feed)]
        )
        panels = list(dict.fromkeys(["", *(panel for _, panel in nodes)]))[: _MOST_PANELS + 1]
        lines = [
            line._replace(
                values=line.values[(line.values.index >= first) & (line.values.index <= last)]
            )
            for node, panel in nodes
            if panel in panels
            for line in _plot_lines(node, panel, clocks)
        ]
        bits = self._fills[id(feed)]
        fills = pd.DataFrame([(bit.size, bit.price) for bit in bits], columns=["shares", "price"])
        fills["date"] = on_axis([bit.dt for bit in bits])
        return price_chart(name, bars, fills[fills["date"].between(first, last)], lines)

    def _within(self, bars: pd.DataFrame) -> pd.DataFrame:
        start, end = self._span
        keep = np.zeros(len(bars), bool)
        keep[slice(*(edge if isinstance(edge, int) else None for edge in (start, end)))] = True
        if not isinstance(start, int | None):
            keep &= bars.index >= pd.Timestamp(start)
        if not isinstance(end, int | None):
            keep &= bars.index.normalize() <= pd.Timestamp(end)
        return bars[keep]

    @cached_property
    def _indicators(self) -> dict[int, list[tuple[Any, str]]]:
        """By feed, the indicators that are drawn, each with its panel."""
        panels: dict[int, str] = {}
        by_feed: dict[int, list[tuple[Any, str]]] = defaultdict(list)
        for indicator in filter(_is_drawn, self._strategy.getindicators_lines()):
            master = indicator.plotinfo.plotmaster
            sources = list(_sources(indicator._clock if master is None else master))
            drawn = by_feed[id(sources[-1])]
            if indicator.plotinfo.subplot and master is None:
                panel = indicator.plotlabel()
                if any(panel == other for _, other in drawn):
                    panel += f" [{len(drawn) + 1}]"
            else:
                panel = next((panels[id(one)] for one in sources if id(one) in panels), "")
            panels[id(indicator)] = panel
            drawn.append((indicator, panel))
        return by_feed

    def _observers(self) -> list[tuple[Any, str]]:
        """The chart marks fills itself, and those of other feeds do not belong on it."""
        marks = bt.observers.BuySell, bt.observers.DataTrades
        return [
            (observer, observer.plotlabel().split(" (")[0] if observer.plotinfo.subplot else "")
            for observer in self._strategy.getobservers()
            if _is_drawn(observer) and not isinstance(observer, marks)
        ]


def _is_drawn(node: Any) -> bool:
    return bool(node.plotinfo.plot and not node.plotinfo.plotskip)


def _sources(node: Any) -> Iterator[Any]:
    """`node`, what it is computed from, and so on to a feed."""
    while node is not None:
        yield node
        if isinstance(node, bt.AbstractDataBase):
            return
        if isinstance(node, bt.LineSeriesStub):
            node = node.lines[0]
        else:
            node = vars(node).get("_clock", node._owner)


def _plot_lines(node: Any, panel: str, clocks: list[pd.DatetimeIndex]) -> Iterator[PlotLine]:
    aliases = node.lines.getlinealiases()
    for alias, line in zip(aliases, node.lines, strict=False):
        look, values = getattr(node.plotlines, str(alias), None), values_of(line)
        dates = next((clock for clock in clocks if len(clock) == len(values)), None)
        if dates is None or getattr(look, "_plotskip", False) or np.isnan(values).all():
            continue
        name = getattr(look, "_name", alias) if len(aliases) > 1 else node.plotlabel()
        style: Any = "points" if getattr(look, "ls", None) == "" else "line"
        if getattr(look, "_method", None) == "bar":
            style = "bars"
        yield PlotLine(str(name), pd.Series(values, dates), panel, style)
