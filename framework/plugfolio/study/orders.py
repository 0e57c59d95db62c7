"""Targets and orders for the open after a study's last bar."""

from __future__ import annotations

from typing import Any

import pandas as pd

from plugfolio.data.load import load_holdings
from plugfolio.data.market import Market
from plugfolio.engine.trading import next_orders
from plugfolio.errors import InputError
from plugfolio.evaluation.evaluate import named_rows
from plugfolio.study.execute import all_succeeded, execute, run_options
from plugfolio.study.experiment import Experiment
from plugfolio.walkforward.calls import blamed


def orders(
    experiment: Experiment, model: str | None, holdings: Any, cash: float | None
) -> pd.DataFrame:
    """name, symbol, weight, held, shares, price. Any model's failure or leak is raised."""
    if model is not None:
        experiment = experiment.only([model])
    market, tables = experiment.market, {}
    account = _real_account(market, holdings, cash)
    for run in all_succeeded(execute(experiment, run_options())):
        tables[run.name] = run.backtest.next_orders
        if account is not None:
            trading = run.plan.trading
            given = trading.strategy, trading.params, run.signals, run.plan.account
            with blamed(f'strategy "{trading.name}"'):
                tables[run.name] = next_orders(market, *given, *account)
    return named_rows(tables)


def _real_account(
    market: Market, holdings: Any, cash: float | None
) -> tuple[dict[str, float], float] | None:
    if holdings is None:
        return None if cash is None else ({}, cash)
    shares, cash_in_file = load_holdings(holdings, market)
    cash = cash_in_file if cash is None else cash
    if cash is None:
        raise InputError(
            "The holdings say nothing of cash, and orders are sized on the whole account. "
            "Give --cash (0 if there is none), or add a row with the symbol CASH."
        )
    return shares, cash
