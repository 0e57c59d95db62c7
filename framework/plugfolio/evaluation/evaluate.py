"""Judge a study's backtests: how they did, and whether it could be luck."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from plugfolio.cache import Cache
from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.evaluation.bootstrap import FEWEST_BARS, intervals, lead_p_values
from plugfolio.evaluation.evaluator import Evaluator
from plugfolio.evaluation.measures import Measures
from plugfolio.evaluation.metrics import FIVE, per_period, returns_of
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.settings import Statistics
from plugfolio.evaluation.significance import Moments, probabilistic_sharpe
from plugfolio.evaluation.trials import Trials, count_trials
from plugfolio.result.roster import BENCHMARK, BUY_AND_HOLD

# Part of each replay holds the GIL, so more threads would only take more memory.
_MOST_THREADS = 4

COLUMNS = (
    *FIVE,
    *("sortino", "calmar", "alpha", "beta", "information_ratio", "turnover"),
    *("ic", "rank_ic", "accuracy", "base_rate", "recall", "mcc"),
    *("mse", "mse_no_change", "mape", "mape_no_change", "coverage"),
    *("lead", "lead_p", "lead_p_adjusted", "psr", "dsr", "trials", "dm_p", "pt_p"),
    *("random_rank", "break_even_bps", "suspect_share"),
)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`metrics` has a row for each name, `equity` a column, and `notes` a list of sentences.

    The notes under "" are about the whole comparison.
    """

    metrics: pd.DataFrame
    equity: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    notes: dict[str, list[str]]


def evaluate(
    market: Market,
    entries: Mapping[str, ComparisonRow],
    start: int,
    account: Account,
    statistics: Statistics,
    *,
    seed: int = 0,
    cache: bool = True,
    jobs: int | None = None,
    trials: Trials | None = None,
) -> Evaluation:
    """Compare `entries`, which include buy-and-hold and all begin at row `start` of `market`.

    Each other entry counts as a trial, unless `trials` has counted them already.
    """
    baseline = entries[BUY_AND_HOLD].backtest
    year = baseline.periods_per_year
    memory, threads = Cache(cache), thread_count(jobs)
    evaluator = Evaluator(
        market, start, account, statistics, seed, baseline.equity, year, memory, threads
    )
    equity = pd.DataFrame({name: entry.backtest.equity for name, entry in entries.items()})
    notes = []
    if market.benchmark is not None and np.isfinite(index := market.benchmark[start:]).all():
        equity[BENCHMARK] = account.cash * index / index[0]
    elif market.benchmark is not None:
        notes.append("The benchmark is left out: it has no price on the first decision day.")

    found, draws = {}, {}
    for name, curve in equity.items():
        found[name], resampled = evaluator.curve(curve)
        if resampled is not None:
            draws[name] = resampled
        if name in entries:
            found[name] |= evaluator.entry(entries[name])
    metrics = pd.DataFrame(
        [row.figures for row in found.values()], pd.Index(found, name="name"), COLUMNS, float
    )
    metrics["lead"] = metrics["arr"] - metrics.loc[BUY_AND_HOLD, "arr"]

    models = [name for name in entries if name != BUY_AND_HOLD]
    if draws:
        arr = pd.DataFrame({name: table["arr"] for name, table in draws.items()})
        metrics.update(lead_p_values(metrics["arr"], arr[[*models, BUY_AND_HOLD]], BUY_AND_HOLD))
        for name, table in draws.items():
            if name != BUY_AND_HOLD:
                table = table.assign(lead=arr[name] - arr[BUY_AND_HOLD])
            found[name] |= Measures(tables={"intervals": intervals(metrics.loc[name], table)})
    elif statistics.bootstrap:
        notes.append(f"There are no intervals: they need {FEWEST_BARS} returns.")

    rate = per_period(account.risk_free, year)
    moments = {name: Moments.of(returns_of(curve) - rate) for name, curve in equity.items()}
    metrics["psr"] = [probabilistic_sharpe(row) for row in moments.values()]
    if trials is None:
        sharpes = {entries[name].identity or name: moments[name].sharpe for name in models}
        trials = count_trials(market, sharpes, statistics.trial_log)
    for name in models:
        metrics.loc[name, ["dsr", "trials"]] = trials.deflated_sharpe(moments[name]), trials.count

    remarks = {name: row.notes for name, row in found.items()} | {"": [*notes, *trials.notes]}
    return Evaluation(metrics, equity, _stacked(found) | {"health": evaluator.health}, remarks)


def thread_count(jobs: int | None) -> int:
    """How many replays to run side by side."""
    return min(jobs or os.cpu_count() or 1, _MOST_THREADS)


def named_rows(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables one below the other, with each one's name in a first column."""
    filled = {name: table for name, table in tables.items() if len(table)} or tables
    return pd.concat(filled, names=["name"]).reset_index("name").reset_index(drop=True)


def _stacked(found: Mapping[str, Measures]) -> dict[str, pd.DataFrame]:
    by_title: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for name, row in found.items():
        for title, table in row.tables.items():
            by_title[title][name] = table
    return {title: named_rows(tables) for title, tables in by_title.items()}
