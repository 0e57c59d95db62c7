"""Judge a study's backtests: how they did, and whether it could be luck."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from plugfolio.cache import Cache
from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.evaluation.baselines import benchmark_equity, benchmark_gap, benchmark_notes
from plugfolio.evaluation.bootstrap import FEWEST_BARS, intervals, lead_p_values
from plugfolio.evaluation.evaluator import Evaluator
from plugfolio.evaluation.measures import Measures
from plugfolio.evaluation.metrics import (
    FIVE,
    against_benchmark,
    per_period,
    returns_of,
    risk_free_rate,
)
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.settings import Statistics
from plugfolio.evaluation.significance import Moments, probabilistic_sharpe
from plugfolio.evaluation.trials import Trial, TrialCount, count_trials
from plugfolio.result.roster import BENCHMARK, BUY_AND_HOLD

# Part of each replay holds the GIL, so more threads would only take more memory.
_MOST_THREADS = 4

COLUMNS = (
    *FIVE,
    *("sortino", "calmar", "alpha", "beta", "information_ratio", "turnover"),
    *("ic", "rank_ic", "accuracy", "base_rate", "recall", "mcc"),
    *("mse", "mse_no_change", "mape", "mape_no_change", "coverage"),
    *("lead", "lead_p", "lead_p_adjusted", "psr", "dsr", "trials", "dm_p", "pt_p"),
    *("random_rank", "paid_bps", "break_even_bps", "suspect_share"),
    *("invested", "idle_in_lots", "arr_without_lots", "skill", "skill_limit"),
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
    rows: Mapping[str, ComparisonRow],
    start: int,
    account: Account,
    statistics: Statistics,
    *,
    baseline: str = BUY_AND_HOLD,
    seed: int = 0,
    cache: bool = True,
    jobs: int | None = None,
    trials: TrialCount | None = None,
) -> Evaluation:
    """Compare `rows`, which include buy-and-hold and all begin at row `start` of `market`.

    Each is measured against the row `baseline`: one of them, or the market's benchmark. Each other
    row counts as a trial, unless `trials` has counted them already.
    """
    year = rows[BUY_AND_HOLD].backtest.periods_per_year
    equity = pd.DataFrame({name: row.backtest.equity for name, row in rows.items()})
    notes = []
    if market.benchmark is not None:
        if gap := benchmark_gap(market, start):
            notes.append(f"The benchmark is left out: {gap}")
        else:
            equity[BENCHMARK] = benchmark_equity(market, start, account)
            notes += benchmark_notes(market, start, year)
    shared = statistics, seed, equity[baseline], year, Cache(cache), thread_count(jobs)
    evaluator = Evaluator(market, start, account, *shared)
    returns = {name: returns_of(curve) for name, curve in equity.items()}

    models = [name for name in rows if name not in (BUY_AND_HOLD, baseline)]
    found, draws = {}, {}
    for name, curve in equity.items():
        found[name], resampled = evaluator.curve(curve)
        if resampled is not None:
            draws[name] = resampled
        if name in rows:
            found[name] |= evaluator.row(rows[name], name in models)
    metrics = pd.DataFrame(
        [own.figures for own in found.values()], pd.Index(found, name="name"), COLUMNS, float
    )
    metrics["lead"] = metrics["arr"] - metrics.loc[baseline, "arr"]
    if BENCHMARK in returns:
        active = {n: against_benchmark(returns[n], returns[BENCHMARK], year) for n in rows}
        metrics = metrics.join(pd.DataFrame(active).T)

    if draws:
        arr = pd.DataFrame({name: table["arr"] for name, table in draws.items()})
        metrics.update(lead_p_values(metrics["arr"], arr[[*models, baseline]], baseline))
        for name, table in draws.items():
            if name != baseline:
                table = table.assign(lead=arr[name] - arr[baseline])
            found[name] |= Measures(tables={"intervals": intervals(metrics.loc[name], table)})
    elif statistics.bootstrap:
        notes.append(f"There are no intervals: they need {FEWEST_BARS} returns.")

    rate = per_period(risk_free_rate(account, equity.index), year)
    metrics["psr"] = [probabilistic_sharpe(Moments.of(own - rate)) for own in returns.values()]
    leads = {name: Moments.of(returns[name] - returns[baseline]) for name in models}
    if trials is None:
        tried = {rows[name].identity or name: Trial(name, leads[name]) for name in models}
        trials = count_trials(market, tried, statistics.trial_log)
    for name in models:
        metrics.loc[name, ["dsr", "trials"]] = trials.deflated_sharpe(leads[name]), trials.count

    remarks = {name: own.notes for name, own in found.items()} | {"": [*notes, *trials.notes]}
    tables = _stacked(found) | {"health": evaluator.health}
    return Evaluation(metrics, equity, tables, remarks)


def thread_count(jobs: int | None) -> int:
    """How many replays to run side by side."""
    return min(jobs or os.cpu_count() or 1, _MOST_THREADS)


def named_rows(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The tables one below the other, with each one's name in a first column."""
    filled = {name: table for name, table in tables.items() if len(table)} or tables
    first, *rest = filled.values()
    # A whole market's signals are too many to copy without need.
    stacked = pd.concat([first, *rest]) if rest else first.copy(deep=False)
    stacked.index = pd.RangeIndex(len(stacked))
    lengths = [len(table) for table in filled.values()]
    stacked.insert(0, "name", pd.Index(list(filled)).repeat(lengths))
    return stacked


def _stacked(found: Mapping[str, Measures]) -> dict[str, pd.DataFrame]:
    by_title: dict[str, dict[str, pd.DataFrame]] = defaultdict(dict)
    for name, row in found.items():
        for title, table in row.tables.items():
            by_title[title][name] = table
    return {title: named_rows(tables) for title, tables in by_title.items()}
