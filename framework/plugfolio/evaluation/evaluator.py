"""`Evaluator`: everything that can be said of one row of a comparison, without the others."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools
from plugfolio.cache import Cache
from plugfolio.data import health
from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.errors import PlugfolioError
from plugfolio.evaluation import bootstrap, turnover
from plugfolio.evaluation.forecasts import score_forecasts
from plugfolio.evaluation.measures import Measures
from plugfolio.evaluation.metrics import further_metrics, returns_of, summary
from plugfolio.evaluation.replays import Replays
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.settings import Statistics
from plugfolio.walkforward.calls import blamed, globals_restored, seed_globals


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Holds what the rows share. `baseline` is the equity of buy-and-hold."""

    market: Market
    start: int
    account: Account
    statistics: Statistics
    seed: int
    baseline: pd.Series
    periods_per_year: float
    memory: Cache
    threads: int

    def curve(self, equity: pd.Series) -> tuple[Measures, pd.DataFrame | None]:
        """What an equity curve shows, and its five metrics in each bootstrap draw."""
        inputs = self._shared, equity.to_numpy(), self.baseline.to_numpy()
        return self.memory.recall(partial(self._curve, equity), "curve", *inputs)

    def entry(self, entry: ComparisonRow) -> Measures:
        """What the orders, holdings and scores behind a curve show."""
        inputs = [
            entry.identity,
            entry.forecasts,
            entry.strategy,
            entry.params,
            entry.backtest.equity.to_numpy(),
        ]
        if signals := entry.signals:
            traded = slice(self.start, None)
            inputs += [signals.unit, signals.horizon, signals.scores[traded], signals.eligible]
        return self.memory.recall(partial(self._entry, entry), "entry", self._shared, *inputs)

    @cached_property
    def health(self) -> pd.DataFrame:
        market = self.market
        return self.memory.recall(partial(health.check, market), "health", market.fingerprint)

    @cached_property
    def _shared(self) -> str:
        asked = self.statistics.model_dump(exclude_unset=True)
        return repr((self.market.fingerprint, self.start, self.account, asked, self.seed))

    @property
    def _year_and_rate(self) -> tuple[float, float]:
        return self.periods_per_year, self.account.risk_free

    @cached_property
    def _suspect(self) -> Bools:
        return health.suspect_bars(self.market, self.health)

    @cached_property
    def _replays(self) -> Replays:
        shared = self.statistics, self.seed, self.memory, self.threads, self._year_and_rate
        return Replays(self.market, self.start, self.account, *shared)

    def _curve(self, equity: pd.Series) -> tuple[Measures, pd.DataFrame | None]:
        returns, draws = returns_of(equity), self.statistics.bootstrap
        figures = summary(equity, *self._year_and_rate)
        figures |= further_metrics(returns, returns_of(self.baseline), *self._year_and_rate)
        found = Measures(figures, notes=_why_undefined(figures, equity))
        if not draws or len(returns) < bootstrap.FEWEST_BARS:
            return found, None
        return found, bootstrap.resample(returns, draws, self.seed, *self._year_and_rate)

    def _entry(self, entry: ComparisonRow) -> Measures:
        backtest = entry.backtest
        found = Measures(
            {
                "turnover": turnover.turnover(backtest),
                "suspect_share": turnover.suspect_share(backtest, self.market, self._suspect),
            }
        )
        if entry.signals and entry.forecasts:
            found |= score_forecasts(self.market, entry.signals, self.start)
        if entry.strategy is None:
            return found
        cost = turnover.break_even_bps(backtest, self.baseline, self.account.slippage_bps)
        found |= Measures({"break_even_bps": cost})
        if not entry.signals:
            return found
        try:
            with globals_restored(), blamed("strategy", " on other scores or terms"):
                seed_globals(self.seed % 2**32)
                return found | self._replays.measures(entry)
        except PlugfolioError as error:
            # Its own backtest is sound, so it keeps its place in the comparison.
            cause = str(error).splitlines()[0]
            return found | Measures(notes=[f"It has no ladder and no random portfolios. {cause}"])


def _why_undefined(figures: dict[str, float], equity: pd.Series) -> list[str]:
    notes = []
    if len(ruined := equity.index[equity <= 0]):
        notes.append(f"It was ruined on {ruined[0].date()}, which counts as a loss of 100%.")
    if np.isnan(figures["volatility"]):
        notes.append("Sharpe ratio and volatility are undefined: they need two returns.")
    elif np.isnan(figures["sharpe"]):
        notes.append("The Sharpe ratio is undefined: its returns never vary.")
    elif figures["mdd"] == 0:
        notes.append("The Calmar ratio is undefined: it never fell.")
    if np.isnan(figures["arr"]):
        notes.append("The annual return is undefined: the period is too short to annualise.")
    return notes
