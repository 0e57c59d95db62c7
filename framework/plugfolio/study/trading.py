"""Trades each model's signals through backtrader, and audits the strategy as it does."""

from __future__ import annotations

import numpy as np
import pandas as pd

from plugfolio.data.market import Market
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import trade
from plugfolio.features.panel import Panel
from plugfolio.study.plan import Plan
from plugfolio.walkforward.audit import Auditor, AuditResult, Output, Outputs
from plugfolio.walkforward.calls import blamed, globals_restored, seed_globals
from plugfolio.walkforward.cuts import THOROUGH
from plugfolio.walkforward.signals import Signals
from plugfolio.walkforward.tampering import scrambled, truncated


def trade_and_audit(
    market: Market, start: int, plan: Plan, signals: Signals, thorough: bool
) -> tuple[BacktestData, AuditResult]:
    with globals_restored():
        backtest = _trade(market, start, plan, signals)
        return backtest, _audit(market, start, plan, signals, backtest, thorough)


def _trade(
    market: Market, start: int, plan: Plan, signals: Signals, tampered: bool = False
) -> BacktestData:
    """Through backtrader. The audit's runs on a `tampered` market take the quicker replay."""
    strategy, params = plan.trading.strategy, plan.trading.params
    seed_globals(plan.model.seed_for("strategy"))
    with blamed(f'strategy "{plan.trading.name}"'):
        if tampered:
            return Replay(market, start, plan.account).backtest(strategy, params, signals)
        return trade(market, strategy, params, signals, start, plan.account)


def _audit(
    market: Market, start: int, plan: Plan, signals: Signals, backtest: BacktestData, thorough: bool
) -> AuditResult:
    """Cut the data on a decision day: the fills up to it must not change."""
    filled = np.unique(market.dates.searchsorted(backtest.orders["date"]))
    days = filled[filled < len(market) - 1]
    if not len(days):
        return AuditResult()

    def fills(orders: pd.DataFrame) -> Outputs:
        shares = np.zeros((len(market) - start, len(market.symbols)))
        rows = market.dates.searchsorted(orders["date"]) - start
        np.add.at(
            shares, (rows, market.positions(orders["symbol"])), orders["shares"].to_numpy(float)
        )
        return {0: Output(f'strategy "{plan.trading.name}"', market.symbols, start, shares)}

    def rerun(panel: Panel, cut: int) -> Outputs:
        given = Signals(panel.x[..., 0], panel.eligible, signals.unit, signals.horizon)
        return fills(_trade(panel.market, start, plan, given, tampered=True).orders)

    whole = Panel(
        market,
        signals.scores[..., None],
        ("score",),
        np.zeros(1, bool),
        signals.eligible,
        signals.eligible,
    )
    auditor = Auditor(whole, fills(backtest.orders), rerun)
    # A study's one cut is early, so that it costs a small part of the backtest.
    auditor.probe(truncated, int(days[len(days) // 10]))
    rng = np.random.default_rng(plan.model.seed_for("strategy"))
    for cut in rng.choice(days, min(THOROUGH, len(days)), replace=False) if thorough else ():
        auditor.probe(truncated, int(cut))
        auditor.probe(scrambled, int(cut))
    return auditor.findings
