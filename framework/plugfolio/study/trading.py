"""Trades a model's signals, and audits the strategy as it does."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import trade
from plugfolio.errors import InputError, PlugfolioError
from plugfolio.features.panel import Panel
from plugfolio.plugins.identity import is_built_in
from plugfolio.study.plan import Plan, Trading
from plugfolio.walkforward import outside, workers
from plugfolio.walkforward.audit import Auditor, AuditResult, Output, Outputs
from plugfolio.walkforward.calls import blamed, globals_restored, seed_globals
from plugfolio.walkforward.copies import Unspoilt
from plugfolio.walkforward.cuts import THOROUGH, early_cut, is_large, sample
from plugfolio.walkforward.levels import probe_levels
from plugfolio.walkforward.reads import probe_reads
from plugfolio.walkforward.runner import RunOptions
from plugfolio.walkforward.signals import Signals
from plugfolio.walkforward.tampering import scrambled, truncated

# Prices are rounded to ticks and fees have minimums, so a few holdings change with any level.
_SHARE_OF_HOLDINGS = 0.1


def trade_and_audit(
    market: Market, start: int, plan: Plan, signals: Signals, options: RunOptions
) -> tuple[BacktestData, AuditResult]:
    """A strategy that is not built in trades in a process of its own, unless `jobs` is 1."""
    seed = plan.model.seed_for("strategy")
    trader = _Trader(market, start, plan.trading, plan.account, signals, seed, options.thorough)
    # backtrader's classes lose their parameters in a pickle, so only a fork can carry one.
    if trader.is_built_in or options.jobs == 1 or not workers.can_fork():
        with globals_restored():
            return trader()
    return workers.apart(trader, trader.who)


def audit_strategy(
    market: Market, start: int, plan: Plan, signals: Signals, options: RunOptions
) -> AuditResult:
    """The full audit. On a large market a built-in strategy trades a sample of the symbols."""
    options = replace(options, thorough=True)
    if is_large(market) and has_built_in_strategy(plan.trading):
        columns = sample(market, start)
        few = market.window(0, len(market), columns)
        # One whose limits need more symbols than that is audited on all.
        with suppress(InputError):
            findings = trade_and_audit(few, start, plan, signals.select(columns), options)[1]
            if findings.probes:
                return findings
    return trade_and_audit(market, start, plan, signals, options)[1]


def has_built_in_strategy(trading: Trading) -> bool:
    return is_built_in((trading.strategy, trading.params, trading.sizer, trading.analyzers))


class _Trader:
    """One backtest, and the reruns of it on altered data."""

    def __init__(
        self,
        market: Market,
        start: int,
        trading: Trading,
        account: Account,
        signals: Signals,
        seed: int,
        thorough: bool,
    ) -> None:
        self.who, self.is_built_in = f'strategy "{trading.name}"', has_built_in_strategy(trading)
        self._start, self._trading, self._account = start, trading, account
        self._signals, self._seed, self._thorough = signals, seed, thorough
        scores, eligible = signals.scores[..., None], signals.eligible
        self._panel = Panel(market, scores, ("score",), np.zeros(1, bool), eligible, eligible)

    def __call__(self) -> tuple[BacktestData, AuditResult]:
        trading, market = self._trading, self._panel.market
        probed = replace(trading, analyzers=())
        # Both are taken before the strategy has seen any data.
        unspoilt = Unspoilt(probed, lambda: probed)
        without = None if self.is_built_in else outside.without_its_data(probed, market, False)
        backtest = replace(self._trade(self._panel, trading), strategy=None)
        if not (cuts := self._cuts(backtest)):
            return backtest, AuditResult(full=self._thorough)

        def run(panel: Panel, _: int) -> Outputs:
            return unspoilt.lend(partial(self._rerun, panel))

        stop = len(market) if self._thorough or without else cuts[0] + 1
        auditor = Auditor(self._panel, self._positions(backtest, stop), run)
        if without:
            outside.probe_carried(
                auditor, self.who, lambda panel, _: self._rerun(panel, without.copy()), stop - 1
            )
        for position, cut in enumerate(cuts):
            auditor.probe(truncated, cut)
            if self._thorough and position < THOROUGH:
                auditor.probe(scrambled, cut)
        if not self.is_built_in:
            self._look_outside(auditor, max(cuts))
        return backtest, replace(outside.weighed(auditor.findings), full=self._thorough)

    def _cuts(self, backtest: BacktestData) -> list[int]:
        """Days with a fill: an early one, and in the full audit others, the best among them."""
        dates, start = self._panel.market.dates, self._start
        filled = np.unique(dates.searchsorted(backtest.orders["date"]))
        days = filled[filled < len(dates) - 1]
        if not len(days):
            return []
        cuts = [days[early_cut(0, len(days))]]
        if self._thorough:
            equity = backtest.equity.to_numpy()
            earned = equity[days + 1 - start] - equity[days - 1 - start]
            cuts += [*days[(earned / equity[days - 1 - start]).argsort()[-THOROUGH:]]]
            cuts += [*np.random.default_rng(self._seed).permutation(days)[:THOROUGH]]
        return list(dict.fromkeys(map(int, cuts)))

    def _look_outside(self, auditor: Auditor, cut: int) -> None:
        outside.doubt_if_unprobed(auditor, self.who)
        reads_dates = outside.probe_dates(auditor, self.who, [auditor.run], cut)
        if self._thorough:
            probe_reads(auditor, self.who)
            outside.probe_decoy(auditor, self._seed, reads_dates, self._account.fill, trades=True)
        if self._thorough and not self._panel.market.true_levels:
            market = self._panel.market
            auditor.findings += probe_levels(market, self.who, self._held_on, _SHARE_OF_HOLDINGS)

    def _held_on(self, market: Market) -> Floats | None:
        """1 where it holds a symbol and NaN elsewhere, if it may hold any fraction of a share."""
        account = self._account.model_copy(update={"fractional": True})
        try:
            held = self._trade(replace(self._panel, market=market), self._trading, account).holdings
        except PlugfolioError:
            return None
        cells = np.full(market.shape, np.nan)
        cells[market.dates.searchsorted(held["date"]), market.positions(held["symbol"])] = 1
        return cells

    def _rerun(self, panel: Panel, trading: Trading) -> Outputs:
        return self._positions(self._trade(panel, trading), len(panel.market))

    def _trade(
        self, panel: Panel, trading: Trading, account: Account | None = None
    ) -> BacktestData:
        signals = replace(self._signals, scores=panel.x[..., 0], eligible=panel.eligible)
        market, account = panel.market, account or self._account
        strategy, params = trading.strategy, trading.params
        seed_globals(self._seed)
        with blamed(self.who):
            if trading.sizer or trading.analyzers:
                given = (market, strategy, params, signals, self._start, account)
                return trade(*given, sizer=trading.sizer, analyzers=trading.analyzers)
            return Replay(market, self._start, account).backtest(strategy, params, signals)

    def _positions(self, backtest: BacktestData, stop: int) -> Outputs:
        """The shares traded, and those held, on each bar before `stop`."""
        market, outputs = self._panel.market, Outputs()
        for key, table in (("traded", backtest.orders), ("held", backtest.holdings)):
            # By the backtest's own calendar, which a probe may have moved.
            rows = backtest.equity.index.searchsorted(table["date"])
            early = rows < stop - self._start
            shares = np.zeros((stop - self._start, len(market.symbols)))
            cells = rows[early], pd.Index(market.symbols).get_indexer(table["symbol"][early])
            np.add.at(shares, cells, table["shares"].to_numpy(float)[early])
            outputs[key] = Output(self.who, market.symbols, self._start, shares)
        return outputs
