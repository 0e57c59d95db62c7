"""Sets finished backtests beside buy-and-hold, as a study sets its models."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.settings import Statistics
from plugfolio.report.result import Result
from plugfolio.report.sections import render_report
from plugfolio.result import storage
from plugfolio.scripts.charts import StrategyCharts
from plugfolio.study.record import plain
from plugfolio.study.tabulate import tabulate

_BARS_THAT_IDENTIFY = 60


def beside_buy_and_hold(
    market: Market, account: Account, backtests: Mapping[str, BacktestData], identity: str
) -> Result:
    """The backtests are views of one trial, which has this `identity` in the trial log."""
    start = len(market) - len(next(iter(backtests.values())).equity)
    rows = {name: ComparisonRow(one, identity=identity) for name, one in backtests.items()}
    return tabulate(market, start, account, rows, Statistics(), cache=False)


def save_backtest(
    name: str, backtest: BacktestData, market: Market, account: Account, folder: Path
) -> Path:
    settings = {"use": name, **backtest.strategy.p._getkwargs()}
    # The first bars change with a strategy's code, and stay the same when days are appended.
    identity = identity_of(settings, backtest.equity.iloc[:_BARS_THAT_IDENTIFY].round(2).tolist())
    result = beside_buy_and_hold(market, account, {name: backtest}, identity)
    result.record.study = plain({"strategy": settings, "account": account})
    result.record.models[name].strategy = name
    prices = StrategyCharts(backtest.strategy, backtest.equity.index[0]).blocks()
    return storage.save(result, folder.expanduser(), render_report(result, {"Prices": prices}))


def identity_of(*parts: Any) -> str:
    return hashlib.sha256(repr(plain(parts)).encode()).hexdigest()
