"""`Replays`: what trading a model again shows, on other terms or on random scores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import prod
from typing import Any

import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.cache import Cache
from plugfolio.data.market import Market
from plugfolio.engine.adapter.strategy import as_strategy, wrapped_allocator
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.ledger import equity_of
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import buy_and_hold_equity
from plugfolio.evaluation.ladder import ladder
from plugfolio.evaluation.measures import Measures
from plugfolio.evaluation.metrics import Rate, returns_of, summary
from plugfolio.evaluation.random_portfolios import RandomPortfolios, rank_among
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.settings import Statistics
from plugfolio.walkforward.workers import side_by_side

# Unless the study says how many, a strategy that decides day by day gets this many draws.
_FEW_DRAWS = 20
# One that is slow is traded again only on a market of at most this many bars times symbols.
_SMALL_MARKET = 100_000
# With more rebalances than this it must have a lead too, or no verdict would turn on it.
_MANY_REBALANCES = 1000
_STARTS = 5
# The account's sizes in the capacity curve, as multiples of its cash.
_SIZES = (0.1, 1, 10, 100, 1000)
_USUAL_IMPACT = 1.0


@dataclass(frozen=True, eq=False)
class Replays:
    """`baseline` gives the equity of what a lead is measured against, from a row in an account."""

    market: Market
    start: int
    account: Account
    statistics: Statistics
    seed: int
    cache: Cache
    threads: int
    year_and_rate: tuple[float, Rate]
    baseline: Callable[[Market, int, Account], Floats] = buy_and_hold_equity
    _baselines: dict[int, float] = field(default_factory=dict)

    def measures(self, row: ComparisonRow) -> Measures:
        """The tables ladder, starts, capacity and random. None if it places its own orders."""
        if (schedule := row.backtest.schedule) is None:
            return Measures()
        curves = ladder(self._free.context, schedule) | {"costs": row.backtest.equity.to_numpy()}
        steps = [{"step": step, **summary(e, *self.year_and_rate)} for step, e in curves.items()]
        tables = {"ladder": pd.DataFrame(steps)[["step", "arr", "sharpe"]]}
        # Filled first on the model's own scores, which the random portfolios rely on.
        memo: dict[Any, Any] = {}
        if repeats := self._is_worth_repeating(row):
            memo |= row.backtest.memo
            tables["starts"] = self._starts(row, memo)
        if self.market.has("volume") and (self.account.impact or not self.market.packed):
            tables["capacity"] = self._capacity(row, memo, repeats)
        gross, net = returns_of(curves["rules"]), returns_of(curves["costs"])
        return Measures(tables=tables) | self._random(row, gross, net, memo, repeats)

    @cached_property
    def _free(self) -> Replay:
        """Under the market's rules, at no cost."""
        return Replay(self.market, self.start, self.account.free())

    def _is_worth_repeating(self, row: ComparisonRow) -> bool:
        allocator = wrapped_allocator(as_strategy(row.strategy))
        is_quick = not allocator.slow if allocator else Replay.by_table(row.strategy)
        if is_quick:
            return True
        backtest = row.backtest
        assert backtest.schedule is not None
        is_short = len(backtest.schedule.rows) <= _MANY_REBALANCES
        return prod(self.market.shape) <= _SMALL_MARKET and (
            is_short or self._arr_and_lead(backtest.equity.to_numpy(), self.start)["lead"] > 0
        )

    def _arr_and_lead(self, equity: Floats, start: int) -> dict[str, float]:
        year = self.year_and_rate[0]
        if start not in self._baselines:
            baseline = self.baseline(self.market, start, self.account)
            self._baselines[start] = summary(baseline, year)["arr"]
        arr = summary(equity, year)["arr"]
        return {"arr": arr, "lead": arr - self._baselines[start]}

    def _equity(self, row: ComparisonRow, start: int, account: Account, memo: Any) -> Floats:
        replay = Replay(self.market, start, account)
        return replay.equity(row.strategy, row.params, row.signals, memo)

    def _starts(self, row: ComparisonRow, memo: dict[Any, Any]) -> pd.DataFrame:
        """The same scores, traded from each of the first few bars."""
        starts = range(self.start, self.start + min(_STARTS, (len(self.market) - self.start) // 2))
        works = [partial(self._equity, row, start, self.account, memo) for start in starts]
        # The first is traded here, since another process would keep what it learned.
        curves = [work() for work in works[:1]]
        jobs = 1 if Replay.by_table(row.strategy) else self.threads
        curves += side_by_side(works[1:], jobs, "strategy")
        return pd.DataFrame(
            {"offset": start - self.start, "date": self.market.dates[start]}
            | self._arr_and_lead(curve, start)
            for start, curve in zip(starts, curves, strict=True)
        )

    def _capacity(self, row: ComparisonRow, memo: dict[Any, Any], repeats: bool) -> pd.DataFrame:
        """Smaller and larger accounts, with market impact. The baseline keeps the study's size."""
        schedule, impact = row.backtest.schedule, self.account.impact or _USUAL_IMPACT
        assert schedule is not None
        # An allocator that decides day by day may weigh the account's size, so it is asked.
        asked = repeats and Replay.supports(row.strategy) and not Replay.by_table(row.strategy)
        sizes = [{"cash": size * self.account.cash, "impact": impact} for size in _SIZES]
        accounts = [self.account.model_copy(update=terms) for terms in sizes]
        if asked:
            works = [partial(self._equity, row, self.start, one, memo) for one in accounts]
            curves = side_by_side(works, self.threads, "strategy")
        else:
            contexts = (Replay(self.market, self.start, one).context for one in accounts)
            curves = [equity_of(context, schedule) for context in contexts]
        return pd.DataFrame(
            terms | self._arr_and_lead(curve, self.start)
            for terms, curve in zip(sizes, curves, strict=True)
        )

    def _random(
        self, row: ComparisonRow, gross: Floats, net: Floats, memo: dict[Any, Any], repeats: bool
    ) -> Measures:
        draws, strategy = self.statistics.random_portfolios, row.strategy
        if not (row.forecasts and row.signals and draws and net.any()):
            return Measures()
        by_table = Replay.by_table(strategy)
        if not (by_table or "random_portfolios" in self.statistics.model_fields_set):
            if not repeats:
                reason = (
                    "Its strategy would take long to trade on random scores. "
                    "Set `random_portfolios` under [statistics] to run them."
                )
                return Measures(notes=[reason])
            draws = _FEW_DRAWS
        portfolios = RandomPortfolios(self._free, self.start, draws, self.seed, self.cache)
        drawn = portfolios.returns(strategy, row.params, row.signals, self.threads, memo)
        return rank_among(drawn, gross, net, *self.year_and_rate)
