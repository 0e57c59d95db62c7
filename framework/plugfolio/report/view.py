"""`ResultView`: a result as the report shows it, with the rows that it draws and their colours."""

from collections.abc import Mapping
from functools import cached_property
from typing import TypeVar

import pandas as pd

from plugfolio.report.blocks import COLOURS, GREY, INK, Pen
from plugfolio.result.data import ResultData
from plugfolio.result.roster import BENCHMARK, BUY_AND_HOLD, EQUAL_WEIGHT, SCRIPTED, Roster

T = TypeVar("T")

# No more colours than the first seven can be told apart by everyone, so these are dotted too.
_MORE_COLOURS = ("#882255", "#8c8c1f", "#2a9d9d", "#8c5a2b", "#aa4499", "#117733", "#6677cc")
_LOOKS = [(c, "solid") for c in COLOURS] + [(c, "dot") for c in _MORE_COLOURS]
_DASHES = ("solid", "dot", "dash", "dashdot")
# The colour of each kind of baseline, and which dash its first line has.
_GREYS = {
    BUY_AND_HOLD: (INK, 0),
    BENCHMARK: (GREY, 0),
    EQUAL_WEIGHT: ("#566070", 2),
    SCRIPTED: (COLOURS[4], 0),
}
# All tabs share this many rows for each kind of long table, such as the holdings.
_ROWS_IN_TABS, _MOST_ROWS_IN_A_TAB = 3_000, 1_000


class ResultView(Roster):
    def __init__(self, result: ResultData) -> None:
        super().__init__(result)
        self.differences = result.record.differences
        kinds = {run.baseline for run in self.runs.values()}
        # What the models are measured against, for use in a sentence.
        self.against = " or ".join("the benchmark" if k == BENCHMARK else k for k in sorted(kinds))
        # Charts stay legible, and the page small, however many models there are.
        self.shown = self.models[: len(_LOOKS)]
        self.drawn = [*self.shown, *self.baselines]
        # The rows that have a tab of their own.
        self.tabbed = [name for name in self.drawn if name in self.traded]
        self.rows_in_a_tab = min(_ROWS_IN_TABS // max(len(self.tabbed), 1), _MOST_ROWS_IN_A_TAB)
        # Colours follow the study's order, so a model keeps its own from one run to the next.
        in_order = sorted(self.shown, key=result.metrics.index.get_loc)
        self.pens = {name: Pen(name, *look) for name, look in zip(in_order, _LOOKS, strict=False)}
        for kind, (grey, dash) in _GREYS.items():
            alike = [name for name in self.baselines if self.baselines[name] == kind]
            for position, name in enumerate(alike, dash):
                self.pens[name] = Pen(name, grey, _DASHES[position % len(_DASHES)])

    def penned(self, by_name: Mapping[str, T]) -> dict[Pen, T]:
        return {self.pens[name]: value for name, value in by_name.items()}

    def growth(self, name: str) -> pd.Series:
        """A row's equity over its starting cash, on its own dates."""
        curve = self.result.equity[name].dropna()
        return curve / curve.iloc[0] if len(curve) else curve

    def symbols(self, title: str, name: str) -> list[str]:
        """The symbols in one row's part of a table, in its order."""
        return list(self.table(title, name).get("symbol", pd.Series()).unique())

    @cached_property
    def companies(self) -> dict[str, str]:
        """The name of each symbol that has one."""
        return self._labels("name")

    @cached_property
    def sectors(self) -> dict[str, str]:
        """The latest sector of each symbol that has one."""
        return self._labels("sector")

    def called(self, symbol: str) -> str:
        """A symbol, followed by its company's name if that is known."""
        return f"{symbol} {self.companies.get(symbol, '')}".rstrip()

    def _labels(self, column: str) -> dict[str, str]:
        if (symbols := self.result.tables.get("symbols")) is None:
            return {}
        labels = symbols.set_index("symbol")[column].dropna()
        return labels[labels != ""].to_dict()
