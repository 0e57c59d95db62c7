"""The settings that a result came from, and those in which compared runs differ."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from plugfolio.report.blocks import Block, Prose, Table, from_frame
from plugfolio.report.view import ResultView
from plugfolio.result import strict_json
from plugfolio.result.record import RunRecord

_MOST_ROWS = 400
_LONGEST = 300
_UNSET = "not set"


def section(view: ResultView) -> list[Block]:
    blocks: list[Block] = []
    for label, run in view.runs.items():
        parts = {
            "Study": run.study,
            "Data, versions and seconds": run.model_dump(include={"data", "versions", "seconds"}),
        }
        suffix = f": {label}" if label else ""
        blocks.append(Prose(f"How the data was read and traded{suffix}", run.details))
        for title, part in parts.items():
            rows = pd.DataFrame(_flattened(part), columns=["Setting", "Value"])
            blocks.append(from_frame(title + suffix, rows, most_rows=_MOST_ROWS, half=True))
    return blocks


def differences(view: ResultView) -> Table:
    return from_frame("Settings that differ", differing(view.runs), most_rows=_MOST_ROWS)


def differing(runs: Mapping[str, RunRecord]) -> pd.DataFrame:
    """The settings, and the facts of the prices, in which runs differ: a column for each run."""
    # That one run has a model and another lacks it is plain from the rows.
    uses = Counter(name for run in runs.values() for name in run.study.get("models", {}))
    columns = {}
    for label, run in runs.items():
        shared = {n: own for n, own in run.study.get("models", {}).items() if uses[n] == len(runs)}
        settings = run.study | {"models": shared, "prices": run.data.model_dump()}
        columns[label] = pd.Series(dict(_flattened(settings)), dtype=object)
    table = pd.DataFrame(columns)
    if len({(run.format == 1, run.versions.get("plugfolio")) for run in runs.values()}) > 1:
        # Releases differ in which keys they have, and in how they take a fingerprint.
        table = table.dropna().drop("prices.fingerprint", errors="ignore")
    table = table.fillna(_UNSET)
    return table[table.nunique(axis=1) > 1].rename_axis("Setting")


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each setting that has a value: its dotted path, and the value as text."""
    for key, value in strict_json.plain(settings).items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif value not in (None, []):
            if isinstance(value, float):
                value = f"{value:.10g}"
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield f"{prefix}{key}", text[:_LONGEST] + "…" * (len(text) > _LONGEST)
