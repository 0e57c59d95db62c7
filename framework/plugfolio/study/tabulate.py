"""From finished backtests to a `Result`: every table, and the part of the record that they give."""

from __future__ import annotations

import platform
from collections.abc import Mapping
from importlib.metadata import version

import numpy as np
import pandas as pd

from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.evaluation.attribution import latest_labels
from plugfolio.evaluation.baselines import traded_baselines
from plugfolio.evaluation.evaluate import evaluate, named_rows
from plugfolio.evaluation.metrics import risk_free_rate
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.settings import Statistics
from plugfolio.evaluation.trials import TrialCount
from plugfolio.report.result import Result
from plugfolio.result.record import DataRecord, ModelRecord, RunRecord
from plugfolio.result.roster import BUY_AND_HOLD

_LIBRARIES = (
    "plugfolio",
    "backtrader",
    "empyrical-reloaded",
    "numba",
    "numpy",
    "pandas",
    "scikit-learn",
)
_SIGNAL_TYPES = {"name": object, "date": "datetime64[us]", "symbol": object, "score": float}


def tabulate(
    market: Market,
    start: int,
    account: Account,
    rows: Mapping[str, ComparisonRow],
    statistics: Statistics,
    *,
    baseline: str = BUY_AND_HOLD,
    seed: int = 0,
    cache: bool = True,
    jobs: int | None = None,
    trials: TrialCount | None = None,
) -> Result:
    """Set `rows`, which all begin at row `start`, beside the baselines, and evaluate them."""
    baselines = traded_baselines(baseline, market, start, account)
    everyone = {**rows, **{name: ComparisonRow(backtest) for name, backtest in baselines.items()}}
    terms = market, everyone, start, account, statistics
    evaluation = evaluate(
        *terms, baseline=baseline, seed=seed, cache=cache, jobs=jobs, trials=trials
    )

    def stacked(table: str) -> pd.DataFrame:
        return named_rows({name: getattr(row.backtest, table) for name, row in everyone.items()})

    record = _record(market, account, rows, baselines[BUY_AND_HOLD], evaluation.notes)
    record.baseline = baseline
    accounts = {name: stacked(name) for name in ("settlements", "next_orders")}
    return Result(
        evaluation.metrics,
        evaluation.equity,
        stacked("orders"),
        _signals(market, rows),
        stacked("holdings"),
        {**evaluation.tables, **accounts, "symbols": _symbols(market)},
        record=record,
    )


def _record(
    market: Market,
    account: Account,
    rows: Mapping[str, ComparisonRow],
    held: BacktestData,
    remarks: Mapping[str, list[str]],
) -> RunRecord:
    """`held` is buy-and-hold. `remarks` are the evaluation's notes, by the row they are about."""
    notes = [*market.notes, *held.notes]
    models = {
        name: ModelRecord(notes=[note for note in row.backtest.notes if note not in held.notes])
        for name, row in rows.items()
    }
    for name, sentences in remarks.items():
        if name in models:
            models[name].notes += sentences
        else:
            notes += [f"{name}: {sentence}" if name else sentence for sentence in sentences]
    return RunRecord(
        versions={"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}},
        data=DataRecord(
            fingerprint=market.fingerprint,
            symbols=len(market.symbols),
            bars=len(market),
            first=str(market.dates[0].date()),
            last=str(market.dates[-1].date()),
            simulated=market.simulated,
        ),
        periods_per_year=held.periods_per_year,
        risk_free=np.mean(risk_free_rate(account, held.equity.index)),
        notes=notes,
        details=[*market.details, *held.details],
        models=models,
    )


def _signals(market: Market, rows: Mapping[str, ComparisonRow]) -> pd.DataFrame:
    if tables := {name: row.signals.table(market) for name, row in rows.items() if row.signals}:
        return named_rows(tables)
    return pd.DataFrame(columns=list(_SIGNAL_TYPES)).astype(_SIGNAL_TYPES)


def _symbols(market: Market) -> pd.DataFrame:
    """Each symbol's latest name and sector."""
    labels = {
        key: latest_labels(market, key, 0, [len(market) - 1])[0] for key in ("name", "sector")
    }
    return pd.DataFrame({"symbol": market.symbols, **labels})
