"""`Replays`: what trading a model again shows, on other terms or on random scores."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.cache import Cache
from plugfolio.data.market import Market
from plugfolio.engine.adapter.strategy import as_strategy, wrapped_allocator
from plugfolio.engine.core.account import Account
from plugfolio.engine.replay import Replay
from plugfolio.evaluation.ladder import ladder
from plugfolio.evaluation.measures import Measures
from plugfolio.evaluation.metrics import returns_of, summary
from plugfolio.evaluation.random_portfolios import RandomPortfolios, rank_among
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.settings import Statistics

# Unless the study says how many, a strategy that decides day by day gets this many draws.
_FEW_DRAWS = 20
# One that is slow gets them only on a market of at most this many bars times symbols.
_SMALL_MARKET = 100_000


@dataclass(frozen=True, eq=False)
class Replays:
    """`year_and_rate` are the metrics' bars in a year and risk-free rate."""

    market: Market
    start: int
    account: Account
    statistics: Statistics
    seed: int
    memory: Cache
    threads: int
    year_and_rate: tuple[float, Any]

    def measures(self, entry: ComparisonRow) -> Measures:
        """Nothing for a strategy that places its own orders."""
        if (schedule := entry.backtest.schedule) is None:
            return Measures()
        curves = ladder(self._free.context, schedule) | {"costs": entry.backtest.equity.to_numpy()}
        steps = [{"step": step, **summary(e, *self.year_and_rate)} for step, e in curves.items()]
        found = Measures(tables={"ladder": pd.DataFrame(steps)[["step", "arr", "sharpe"]]})
        return found | self._random(entry, *map(returns_of, (curves["rules"], curves["costs"])))

    @cached_property
    def _free(self) -> Replay:
        """Under the market's rules, at no cost."""
        return Replay(self.market, self.start, self.account.free())

    def _random(self, entry: ComparisonRow, gross: Floats, net: Floats) -> Measures:
        draws, strategy = self.statistics.random_portfolios, as_strategy(entry.strategy)
        if not (entry.forecasts and entry.signals and draws and net.any()):
            return Measures()
        by_table = Replay.by_table(strategy)
        if not (by_table or "random_portfolios" in self.statistics.model_fields_set):
            allocator = wrapped_allocator(strategy)
            slow = allocator is None or allocator.slow
            if slow and prod(self.market.shape) > _SMALL_MARKET:
                reason = (
                    "Its strategy would take long to trade on random scores. "
                    "Set `random_portfolios` under [statistics] to run them."
                )
                return Measures(notes=[reason])
            draws = _FEW_DRAWS
        portfolios = RandomPortfolios(self._free, self.start, draws, self.seed, self.memory)
        threads = self.threads if by_table else 1
        drawn = portfolios.returns(strategy, entry.params, entry.signals, threads)
        return rank_among(drawn, gross, net, *self.year_and_rate)
