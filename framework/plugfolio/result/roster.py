"""The rows of a comparison: which are models, and what each is measured against."""

from collections import defaultdict

import numpy as np
import pandas as pd

from plugfolio.result.data import ResultData
from plugfolio.result.record import ModelRecord, RunRecord

BUY_AND_HOLD = "buy-and-hold"
BENCHMARK = "benchmark"
# A baseline only in a run that is measured against it. Elsewhere a model may have this name.
EQUAL_WEIGHT = "equal-weight"
# A script's own result, shown beside what the exchange would have made of it.
SCRIPTED, EXCHANGE = "as scripted", "as the exchange would"
_MAIN_TABLES = ("orders", "holdings")


class Roster:
    """Who is in a result. Runs compared under different conditions each bring their baselines."""

    def __init__(self, result: ResultData) -> None:
        self.result, record = result, result.record
        self._figures = result.metrics.to_dict("index")
        # Each run's record, by its label. There are several only in a comparison of runs.
        self.runs = record.runs or {"": record}
        kinds = record.baselines or {k: k for k in (BUY_AND_HOLD, BENCHMARK, record.baseline)}
        # The kind of each baseline row, such as "benchmark".
        self.baselines = {name: kinds[name] for name in self._figures if name in kinds}
        # The largest lead first, and models without one last.
        self.models = sorted(
            (name for name in self._figures if name not in kinds),
            key=lambda name: -np.nan_to_num(self.lead(name), nan=-np.inf),
        )
        self.rows = [*self.models, *self.baselines]
        # Every row but an index, which has no orders.
        self.traded = [name for name in self.rows if kinds.get(name) != BENCHMARK]
        # The low and high end for each (name, metric) that has both.
        self.intervals = {
            (row.name, row.metric): (row.low, row.high)
            for row in result.tables.get("intervals", pd.DataFrame()).itertuples()
            if np.isfinite([row.low, row.high]).all()
        }
        self._parts: dict[str, dict[str, pd.DataFrame]] = {}

    def details(self, name: str) -> ModelRecord:
        return self.result.record.models.get(name) or ModelRecord()

    def run(self, name: str) -> RunRecord:
        """The record of the run that the row came from."""
        return self.runs[self.result.record.origins.get(name, "")]

    def baseline(self, name: str) -> str:
        """The row that a model is measured against."""
        return self.details(name).baseline or self.result.record.baseline

    def baseline_row(self, name: str, kind: str) -> str | None:
        """The baseline row of this kind that goes with the model, if there is one."""
        rows = [row for row, own in self.baselines.items() if own == kind]
        if self.result.record.differences:
            rows = [row for row in rows if self.run(row) is self.run(name)]
        return next(iter(rows), None)

    def figure(self, name: str, metric: str) -> float:
        """One of a row's metrics; NaN if the result lacks it."""
        return self._figures.get(name, {}).get(metric, np.nan)

    def lead(self, name: str) -> float:
        """Annual return over its baseline's."""
        return self.figure(name, "arr") - self.figure(self.baseline(name), "arr")

    def table(self, title: str, name: str) -> pd.DataFrame:
        """One row's part of "orders", "holdings" or a further table. Empty if there is none."""
        result = self.result
        whole = getattr(result, title) if title in _MAIN_TABLES else result.tables.get(title)
        if whole is None:
            return pd.DataFrame()
        if title not in self._parts:
            self._parts[title] = _by_name(whole)
        return self._parts[title][name]


def _by_name(whole: pd.DataFrame) -> dict[str, pd.DataFrame]:
    (codes, names), rest = whole["name"].factorize(), whole.drop(columns="name")
    parts: dict[str, pd.DataFrame] = defaultdict(lambda: rest.iloc[:0])
    for code, name in enumerate(names):
        inside = codes == code
        first, count = inside.argmax(), inside.sum()
        # The rows are usually in one piece, and a whole market's holdings are too many to copy.
        together = inside[first : first + count].all()
        parts[name] = rest.iloc[slice(first, first + count) if together else inside]
    return parts
