"""The settings that a result came from, and those in which compared runs differ."""

import json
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
    """The settings in which compared runs differ, a column for each run."""
    runs = view.result.record.runs
    columns = {
        label: pd.Series(_comparable(run, runs), dtype=object) for label, run in runs.items()
    }
    table = pd.DataFrame(columns)
    # A model that only one run has is no difference of settings.
    table = table[table.nunique(axis=1) > 1].fillna("").rename_axis("Setting")
    return from_frame("Settings that differ", table, most_rows=_MOST_ROWS)


def _comparable(run: RunRecord, runs: Mapping[str, RunRecord]) -> dict[str, str]:
    settings = dict(_flattened({**run.study, "prices": run.data.model_dump()}, unset=True))
    # What one run leaves unset, another may set to a table, whose keys then stand alone.
    for other in runs.values():
        for key, _ in _flattened(other.study):
            if settings.get(key.rpartition(".")[0]) == _UNSET:
                settings[key] = _UNSET
    return settings


def _flattened(settings: Mapping[str, Any], unset: bool = False) -> Iterator[tuple[str, str]]:
    """Each setting's dotted path and its value as text. Empty ones are left out unless `unset`."""
    for key, value in strict_json.plain(settings).items():
        if value in (None, [], {}):
            if unset:
                yield key, _UNSET
        elif isinstance(value, dict):
            yield from ((f"{key}.{inner}", text) for inner, text in _flattened(value, unset))
        else:
            if isinstance(value, float):
                value = f"{value:.10g}"
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield key, text[:_LONGEST] + "…" * (len(text) > _LONGEST)
