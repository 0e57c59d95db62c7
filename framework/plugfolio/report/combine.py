"""Earlier runs in one result, honest about how they differ."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from plugfolio.errors import InputError, listed
from plugfolio.report.result import Result
from plugfolio.report.settings import differing
from plugfolio.report.tables import span
from plugfolio.result.record import DataRecord, RunRecord
from plugfolio.result.roster import Roster

RunOrFolder = Result | str | Path

# What must agree before two runs can share one buy-and-hold.
_CONDITIONS: dict[str, Callable[[Result], object]] = {
    "dates": lambda result: result.equity.index.as_unit("us").asi8.tobytes(),
    "cash": lambda result: result.equity.iloc[0].max(),
    "baseline": lambda result: result.record.baseline,
}
# A sweep's tables describe that sweep alone.
_NOT_COMBINED = ("sweep", "selection")


def compare(runs: Iterable[RunOrFolder] | Mapping[str, RunOrFolder]) -> Result:
    """Results, or the folders that they were saved in, as one. A mapping's keys label the runs.

    Runs on the same data, dates, cash and costs share one buy-and-hold. Otherwise each keeps its
    own, every row carries its run's label, and the verdict says what differs.
    """
    results = _load(runs if isinstance(runs, Mapping) else _labelled(runs))
    differences = _differences(results)
    names = _new_names(results, shared_baselines=not differences)

    def stacked(parts: Iterable[pd.DataFrame | None]) -> pd.DataFrame:
        """One table from each run, as one."""
        pairs = zip(parts, names.values(), strict=True)
        renamed = [_renamed(part, renames) for part, renames in pairs if part is not None]
        return pd.concat([part for part in renamed if len(part)] or renamed[:1], ignore_index=True)

    metrics = stacked(result.metrics.reset_index(names="name") for result in results.values())
    if "lead_p_adjusted" in metrics:
        # Each run allowed for its own models; Bonferroni's bound allows for the other runs.
        metrics["lead_p_adjusted"] = (metrics["lead_p_adjusted"] * len(results)).clip(upper=1)
    curves = {
        names[label][name]: curve
        for label, result in results.items()
        for name, curve in result.equity.items()
        if name in names[label]
    }
    tables = {}
    for table in dict.fromkeys(table for result in results.values() for table in result.tables):
        if table in ("symbols", "health"):
            # These describe the market, and have no column of models.
            parts = [result.tables[table] for result in results.values() if table in result.tables]
            key = ["symbol"] if table == "symbols" else None
            tables[table] = pd.concat(parts).drop_duplicates(key, ignore_index=True)
        elif table not in _NOT_COMBINED:
            tables[table] = stacked(result.tables.get(table) for result in results.values())
    return Result(
        metrics.set_index("name"),
        pd.concat(curves, axis=1, sort=True).rename_axis("date"),
        stacked(result.orders for result in results.values()),
        stacked(result.signals for result in results.values()),
        stacked(result.holdings for result in results.values()),
        tables,
        {
            names[label][name]: exhibits
            for label, result in results.items()
            for name, exhibits in result.exhibits.items()
            if name in names[label]
        },
        _combined_run(results, names, differences),
    )


def _labelled(runs: Iterable[RunOrFolder]) -> dict[str, RunOrFolder]:
    """By their folders' names if those tell them apart, and else by number."""
    sources = [runs] if isinstance(runs, RunOrFolder) else list(runs)
    labels = [Path(s).resolve().name if isinstance(s, str | Path) else "" for s in sources]
    if "" in labels or len(set(labels)) < len(labels):
        labels = [f"run {number}" for number in range(1, len(sources) + 1)]
    return dict(zip(labels, sources, strict=True))


def _load(runs: Mapping[str, RunOrFolder]) -> dict[str, Result]:
    if len(runs) < 2:
        raise InputError("A comparison needs at least two runs. Give their result folders.")
    results = {
        label: source if isinstance(source, Result) else Result.load(source)
        for label, source in runs.items()
    }
    for label, result in results.items():
        if result.record.runs:
            raise InputError(f"{label} is itself a comparison. Give the runs that it was made of.")
    return results


def _differences(results: dict[str, Result]) -> list[str]:
    """What keeps the runs from sharing their baselines, in words."""
    first, *others = results.values()
    found = [
        what
        for what, condition in _CONDITIONS.items()
        if any(condition(other) != condition(first) for other in others)
    ]
    keys = [key.split(".") for key in differing({n: r.record for n, r in results.items()}).index]
    if any(key[0] == "prices" for key in keys):
        found.append("data")
    if terms := {key[1]: None for key in keys if key[0] == "account" and key[1] != "cash"}:
        found.append(f"costs or rules ({listed(terms)})")
    if not found and not all(_same_baselines(first, other) for other in others):
        return ["what their baselines earned"]
    return found


def _same_baselines(one: Result, other: Result) -> bool:
    shared = [name for name in Roster(one).baselines if name in other.equity]
    return np.allclose(one.equity[shared], other.equity[shared], rtol=1e-9, equal_nan=True)


def _new_names(results: dict[str, Result], shared_baselines: bool) -> dict[str, dict[str, str]]:
    """For each run, what its rows are called together. A repeated baseline is left out."""
    rows = {label: [*result.metrics.index, *result.failures] for label, result in results.items()}
    uses = Counter(name for names in rows.values() for name in names)
    taken: set[str] = set()
    renames: dict[str, dict[str, str]] = {label: {} for label in results}
    for label, result in results.items():
        baselines = Roster(result).baselines
        for name in rows[label]:
            if shared_baselines and name in baselines and name in taken:
                continue
            bare = shared_baselines and (name in baselines or uses[name] == 1)
            new = name if bare else f"{name} ({label})"
            if new in taken:
                raise InputError(f'Two rows would be called "{new}". Give the runs other labels.')
            taken.add(new)
            renames[label][name] = new
    return renames


def _renamed(rows: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    if "name" not in rows:
        return rows
    rows = rows[rows["name"].isin(list(names))]
    return rows.assign(name=rows["name"].astype("category").map(names).astype(str))


def _combined_run(
    results: dict[str, Result], names: dict[str, dict[str, str]], differences: list[str]
) -> RunRecord:
    runs = {label: result.record for label, result in results.items()}
    first = next(iter(runs.values()))
    models = {}
    baselines: dict[str, str] = {}
    for label, result in results.items():
        roster, renames = Roster(result), names[label]
        for name in (*roster.models, *result.failures):
            baseline = renames.get(roster.baseline(name), roster.baseline(name))
            models[renames[name]] = roster.details(name).model_copy(update={"baseline": baseline})
        baselines |= {renames[n]: kind for n, kind in roster.baselines.items() if n in renames}

    sources: dict[str, list[str]] = {}
    for label, run in runs.items():
        for note in run.notes:
            sources.setdefault(note, []).append(label)
    notes = [f"{label}: {span(result.equity)}." for label, result in results.items()]
    notes = notes if "dates" in differences else []
    notes += [n if len(by) == len(runs) else f"{', '.join(by)}: {n}" for n, by in sources.items()]
    notes.append("Each deflated Sharpe ratio counts only the trials made up to its own run.")
    return RunRecord(
        baseline=first.baseline,
        runs=runs,
        origins={new: label for label in runs for new in names[label].values()},
        differences=differences,
        baselines=baselines,
        models=models,
        notes=notes,
        data=DataRecord() if "data" in differences else first.data,
    )
