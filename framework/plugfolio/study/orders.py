"""Targets and orders for the open after a study's last bar."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from plugfolio.data.load import load_holdings
from plugfolio.engine.trading import next_orders
from plugfolio.errors import InputError, PlugfolioError, suggest
from plugfolio.evaluation.evaluate import named_rows
from plugfolio.study.trading import trade_all
from plugfolio.walkforward.calls import blamed

if TYPE_CHECKING:
    from plugfolio.study.study import Study


def orders(study: Study, model: str | None, holdings: Any, cash: float | None) -> pd.DataFrame:
    """name, symbol, weight, held, shares, price. Any model's failure or leak is raised."""
    plans = study.plans()
    if model is not None:
        if model not in plans:
            raise InputError(f'The study has no model "{model}". {suggest(model, plans)}')
        plans = {model: plans[model]}
    account = _real_account(study, holdings, cash)
    tables = {}
    for name, traded in trade_all(study, plans, study.walk(plans, study.options(), None)).items():
        if isinstance(traded, PlugfolioError):
            raise traded
        tables[name] = traded.backtest.next_orders
        if account is not None:
            trading, signals = traded.plan.trading, traded.walk.signals
            with blamed(f'strategy "{trading.name}"'):
                tables[name] = next_orders(
                    study.market,
                    trading.strategy,
                    trading.params,
                    signals,
                    study.settings.account,
                    *account,
                )
    return named_rows(tables)


def _real_account(
    study: Study, holdings: Any, cash: float | None
) -> tuple[dict[str, float], float] | None:
    if holdings is None:
        return None if cash is None else ({}, cash)
    shares, cash_in_file = load_holdings(holdings, study.market)
    cash = cash_in_file if cash is None else cash
    if cash is None:
        raise InputError(
            "The holdings say nothing of cash, and orders are sized on the whole account. "
            "Give --cash (0 if there is none), or add a row with the symbol CASH."
        )
    return shares, cash
