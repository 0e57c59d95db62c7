"""`Evaluator`: everything that can be said of one row of a comparison, without the others."""

from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd

from plugfolio.arrays import Bools
from plugfolio.cache import Cache, digest
from plugfolio.data import health
from plugfolio.data.market import Market
from plugfolio.engine.adapter.strategy import as_strategy, wrapped_allocator
from plugfolio.engine.core.account import Account
from plugfolio.errors import PlugfolioError
from plugfolio.evaluation import bootstrap, turnover
from plugfolio.evaluation.attribution import Attribution, largest_positions
from plugfolio.evaluation.baselines import baseline_equity
from plugfolio.evaluation.forecasts import by_horizon, fixed_ranking, score_forecasts
from plugfolio.evaluation.idle_cash import idle_cash
from plugfolio.evaluation.measures import Measures
from plugfolio.evaluation.metrics import Rate, further_metrics, returns_of, risk_free_rate, summary
from plugfolio.evaluation.outcomes import outcomes
from plugfolio.evaluation.plausibility import Plausibility
from plugfolio.evaluation.replays import Replays
from plugfolio.evaluation.round_trips import round_trips
from plugfolio.evaluation.rows import ComparisonRow
from plugfolio.evaluation.settings import Statistics
from plugfolio.evaluation.significance import Moments
from plugfolio.plugins.identity import identity, is_built_in
from plugfolio.walkforward.calls import blamed, globals_restored, seed_globals
from plugfolio.walkforward.signals import Signals


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Holds what the rows share. `baseline` is the equity that each is measured against."""

    market: Market
    start: int
    account: Account
    statistics: Statistics
    seed: int
    baseline: pd.Series
    periods_per_year: float
    cache: Cache
    threads: int

    def curve(self, equity: pd.Series) -> tuple[Measures, pd.DataFrame | None]:
        """What an equity curve shows, and its five metrics in each bootstrap draw."""
        return self.cache.recall(
            partial(self._curve, equity), "curve", self._shared, equity.to_numpy()
        )

    def row(self, row: ComparisonRow, is_model: bool) -> Measures:
        """What the orders, holdings and scores behind a curve show."""
        if row.strategy is not None and not is_built_in((_code(row.strategy), row.params)):
            # It is traded again, and may depend on more than its settings.
            return self._row(row, is_model)
        inputs = [identity((_code(row.strategy), row.params)), row.backtest.equity.to_numpy()]
        inputs += [row.forecasts, row.horizons, row.refit]
        if signals := row.signals:
            traded = slice(self.start, None)
            inputs += [signals.unit, signals.horizon, signals.scores[traded], signals.eligible]
        compute = partial(self._row, row, is_model)
        return self.cache.recall(compute, "row", self._shared, is_model, *inputs)

    @cached_property
    def health(self) -> pd.DataFrame:
        market = self.market
        return self.cache.recall(partial(health.check, market), "health", market.fingerprint)

    @cached_property
    def _shared(self) -> str:
        asked = self.statistics.model_dump(exclude_unset=True)
        terms = self.market.fingerprint, self.start, self.account, asked, self.seed
        return digest(*terms, self.baseline.to_numpy())

    @cached_property
    def _year_and_rate(self) -> tuple[float, Rate]:
        return self.periods_per_year, risk_free_rate(self.account, self.baseline.index)

    @cached_property
    def _attribution(self) -> Attribution:
        return Attribution(self.market, self.start, self.account.fill)

    @cached_property
    def _plausibility(self) -> Plausibility:
        return Plausibility(self.market, self.start, self.account.fill)

    @cached_property
    def _suspect(self) -> Bools:
        return health.suspect_bars(self.market, self.health)

    @cached_property
    def _replays(self) -> Replays:
        shared = self.statistics, self.seed, self.cache, self.threads, self._year_and_rate
        baseline = partial(baseline_equity, str(self.baseline.name))
        return Replays(self.market, self.start, self.account, *shared, baseline)

    def _curve(self, equity: pd.Series) -> tuple[Measures, pd.DataFrame | None]:
        returns, draws = returns_of(equity), self.statistics.bootstrap
        figures = summary(equity, *self._year_and_rate)
        figures |= further_metrics(returns, returns_of(self.baseline), *self._year_and_rate)
        found = Measures(figures, notes=_ruin(equity))
        if not draws or len(returns) < bootstrap.FEWEST_BARS:
            return found, None
        return found, bootstrap.resample(returns, draws, self.seed, *self._year_and_rate)

    def _row(self, row: ComparisonRow, is_model: bool) -> Measures:
        backtest = row.backtest
        found = Measures(
            {
                "turnover": turnover.turnover(backtest),
                "paid_bps": turnover.paid_bps(backtest),
                "suspect_share": turnover.suspect_share(backtest, self.market, self._suspect),
            },
            self._attribution.tables(backtest),
        )
        if not is_model:
            return found
        prices = largest_positions(self.market, backtest)
        found |= Measures(tables={"trades": round_trips(backtest), "prices": prices})
        if row.signals and row.forecasts:
            found |= self._forecasts(row, row.signals)
        found |= idle_cash(row, self.market, self.start, self.account)
        lead = Moments.of(returns_of(backtest.equity) - returns_of(self.baseline))
        horizon = row.signals.horizon if row.signals else 1
        found |= Measures(self._plausibility.figures(lead, found.tables.get("ic"), horizon))
        cost = turnover.break_even_bps(backtest, self.baseline)
        found |= Measures({"break_even_bps": cost})
        if row.strategy is None or not row.signals:
            return found
        try:
            with globals_restored(), blamed("strategy", " on other scores or terms"):
                seed_globals(self.seed % 2**32)
                return found | self._replays.measures(row)
        except PlugfolioError as error:
            # Its own backtest is sound, so it keeps its place in the comparison.
            cause = str(error).splitlines()[0]
            return found | Measures(notes=[f"It has no ladder and no random portfolios. {cause}"])

    def _forecasts(self, row: ComparisonRow, signals: Signals) -> Measures:
        found = score_forecasts(self.market, signals, self.start, self.account.fill)
        if signals.unit == "return":
            table = outcomes(self.market, signals, row.backtest, self.account.fill)
            found |= Measures(tables={"outcomes": table})
        if row.refit:
            found |= fixed_ranking(signals, self.start, row.refit)
        if len(row.horizons) > 1:
            found |= by_horizon(self.market, signals, self.start, row.horizons, self.account.fill)
        return found


def _code(strategy: type | None) -> type | None:
    """A strategy that only wraps an allocator has no code of its own."""
    return (strategy and wrapped_allocator(as_strategy(strategy))) or strategy


def _ruin(equity: pd.Series) -> list[str]:
    if not len(ruined := equity.index[equity <= 0]):
        return []
    return [f"It was ruined on {ruined[0].date()}, which counts as a loss of 100%."]
