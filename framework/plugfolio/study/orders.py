"""Targets and orders for the open after a study's last bar."""

import datetime as dt
from collections.abc import Mapping
from math import isfinite
from typing import Any

import pandas as pd

from plugfolio.data.load import Holdings, read_holdings
from plugfolio.engine.trading import NextOrders, next_orders, orderable
from plugfolio.errors import InputError, listed
from plugfolio.evaluation.evaluate import named_rows
from plugfolio.study.execute import ModelRun, all_succeeded, execute, run_options
from plugfolio.study.experiment import Experiment
from plugfolio.study.orders_checks import last_priced, refuse_partial_day, stale_data
from plugfolio.walkforward.calls import blamed

_ROUNDING = 1e-9


def orders(
    experiment: Experiment,
    model: str | None,
    *,
    holdings: Any,
    cash: float | None,
    allocate: Mapping[str, float] | None,
    now: bool,
    confirm: dt.date | str | None,
) -> pd.DataFrame:
    """See `Study.orders`. Any model's failure or leak is raised."""
    real = _real_account(experiment, holdings, cash)
    if allocate is not None:
        _check_allocation(allocate, model, real)
    if names := allocate or (model and [model]):
        experiment = experiment.only(names)
    refuse_partial_day(experiment.market, confirm)
    runs = all_succeeded(execute(experiment, run_options()))

    if allocate and real:
        decisions = _in_one_account(experiment, runs, real, allocate, now)
        tables = {"+".join(allocate): _netted(experiment, decisions, real)}
    else:
        decisions = {run.name: _decide(experiment, run, real or _own(run), now) for run in runs}
        tables = {name: decision.table for name, decision in decisions.items()}
        if not (real or now):
            # The backtest's own account also has its stops, and the orders that it is retrying.
            tables = {run.name: run.backtest.next_orders for run in runs}
    table = named_rows(tables)
    table["priced"] = last_priced(experiment.market, table["symbol"])
    table.attrs["notes"] = [
        *(_schedule(name, decision, now) for name, decision in decisions.items()),
        *_notes(experiment, real, len(tables)),
        *stale_data(experiment.market, table),
    ]
    table.attrs["next_rebalance"] = {
        name: decision.next_rebalance and str(decision.next_rebalance.date())
        for name, decision in decisions.items()
    }
    return table


def _real_account(experiment: Experiment, holdings: Any, cash: float | None) -> Holdings | None:
    if cash is not None and not isfinite(cash):
        raise InputError(f"The cash is {cash}. Give the amount as a number.")
    if holdings is None:
        return None if cash is None else Holdings({}, cash, {})
    real = read_holdings(holdings, experiment.market, experiment.settings)
    if cash is None and real.cash is None:
        raise InputError(
            "The holdings say nothing of cash, and orders are sized on the whole account. "
            "Give --cash (0 if there is none), or add a row with the symbol CASH."
        )
    return real if cash is None else real._replace(cash=cash)


def _check_allocation(
    allocate: Mapping[str, float], model: str | None, real: Holdings | None
) -> None:
    if model is not None:
        raise InputError("Give --model or --allocate, not both.")
    if real is None:
        raise InputError("--allocate shares out a real account. Give --holdings or --cash.")
    shares = allocate.values()
    if not all(share > 0 for share in shares) or not 0 < sum(shares) <= 1 + _ROUNDING:
        raise InputError(
            f"The allocation is {listed(shares)}. Give fractions above 0 that add up to 1 or less, "
            "as in a=0.6,b=0.4."
        )


def _own(run: ModelRun) -> Holdings:
    """The backtest's own account at the last close."""
    table = run.backtest.next_orders
    held = table[table["held"] != 0].set_index("symbol")["held"]
    return Holdings(held.to_dict(), run.backtest.cash.iloc[-1], {})


def _decide(experiment: Experiment, run: ModelRun, account: Holdings, now: bool) -> NextOrders:
    plan = run.plan
    with blamed(f'strategy "{plan.trading.name}"'):
        return next_orders(
            experiment.market,
            plan.trading.strategy,
            plan.trading.params,
            run.signals,
            plan.account,
            account.shares,
            account.cash or 0.0,
            start=experiment.start,
            now=now,
        )


def _in_one_account(
    experiment: Experiment,
    runs: list[ModelRun],
    real: Holdings,
    allocate: Mapping[str, float],
    now: bool,
) -> dict[str, NextOrders]:
    """Each model decides for its part of the account. One that is not due keeps its holdings."""
    shares = pd.Series(allocate, dtype=float)
    whole = {run.name: _decide(experiment, run, real, now) for run in runs}
    due = pd.Series({name: now or decision.due for name, decision in whole.items()})
    prices = _by_symbol(whole, "price").max(axis=1)[list(real.shares)]
    held = _split(pd.Series(real.shares, dtype=float), runs, shares)
    values = held.mul(prices, axis=0).sum()
    cash = shares * (values.sum() + real.cash) - values
    # A model that has outgrown its share, and is not due, cannot free the cash that others want.
    lacking = cash[~due].clip(upper=0).sum()
    cash[due] += lacking * shares[due] / shares[due].sum()

    def part(name: str) -> Holdings:
        return Holdings(held[name][held[name] != 0].to_dict(), cash[name], {})

    return {run.name: _decide(experiment, run, part(run.name), now) for run in runs}


def _split(held: pd.Series, runs: list[ModelRun], shares: pd.Series) -> pd.DataFrame:
    """Symbols by models: a holding belongs to those whose backtests hold it, or else to all."""
    claims = pd.DataFrame(
        {run.name: pd.Series(_own(run).shares, dtype=float) / run.equity[-1] for run in runs}
    )
    claims = claims.reindex(held.index).abs().fillna(0)
    claims.loc[claims.sum(axis=1) == 0] = 1.0
    claims *= shares
    return claims.mul(held / claims.sum(axis=1), axis=0)


def _netted(
    experiment: Experiment, decisions: Mapping[str, NextOrders], real: Holdings
) -> pd.DataFrame:
    price = _by_symbol(decisions, "price").max(axis=1).sort_index()
    net = _by_symbol(decisions, "shares").sum(axis=1).to_dict()
    shares = pd.Series(orderable(experiment.market, experiment.account, real.shares, net))
    held = pd.Series(real.shares, dtype=float).reindex(price.index, fill_value=0)
    weight = (held + shares) * price / (held @ price + real.cash)
    table = pd.DataFrame({"weight": weight, "held": held, "shares": shares, "price": price})
    return table.rename_axis("symbol").reset_index()


def _by_symbol(decisions: Mapping[str, NextOrders], column: str) -> pd.DataFrame:
    return pd.DataFrame({n: d.table.set_index("symbol")[column] for n, d in decisions.items()})


def _schedule(name: str, decision: NextOrders, now: bool) -> str:
    if decision.next_rebalance is None:
        return f"{name} decides on every bar."
    when = str(decision.next_rebalance).removesuffix(" 00:00:00")
    following = f"Its next rebalance is at the close of {when}, if no holiday comes between."
    if decision.due:
        return f"{name} rebalances now. {following}"
    if now:
        return f"{name} is rebalanced off its schedule, which no backtest has tried. {following}"
    return f"{name} is not due to rebalance. {following} Give --now to rebalance today."


def _notes(experiment: Experiment, real: Holdings | None, accounts: int) -> list[str]:
    market, notes = experiment.market, []
    if real and real.outside:
        outside = (f"{name} ({shares:,.10g})" for name, shares in real.outside.items())
        notes.append(f"Outside the study, left alone and not counted: {listed(outside, most=50)}.")
    if real and accounts > 1:
        notes.append(
            "Each model's orders are for the whole account: follow one, or share the account out "
            "with --allocate."
        )
    if experiment.settings.start is None and experiment.start == len(market) // 2:
        first = market.dates[experiment.start].date()
        notes.append(f"The schedule will move as the data grows. Set start = {first} to fix it.")
    return notes
