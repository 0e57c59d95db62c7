"""`FactorData`: the tables of a factor analysis, worked out from each factor's daily measures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats, Ints
from plugfolio.errors import InputError, suggest
from plugfolio.evaluation.factor_measures import QUANTILES, Daily, FactorMeasures
from plugfolio.evaluation.factor_screen import (
    NEAR_COPY,
    Strength,
    correlations,
    leaders,
    strongest_first,
)

SIGNIFICANT = 0.05
_SUMMARY = ["factor", "horizon", "ic", "rank_ic", "icir", "t", "spread", "turnover", "coverage"]
_ENDS = [0, QUANTILES - 1]


@dataclass(frozen=True, eq=False, repr=False)
class FactorData:
    """Returns are over one horizon, from the fill after the factor is known."""

    dates: pd.DatetimeIndex
    horizons: tuple[int, ...]
    measures: Mapping[str, FactorMeasures]
    sectors: Sequence[str]
    # On each date, the cost of selling one holding and buying another, as a share of its value.
    switch_cost: Floats
    # How many pairs of factor and horizon have been tried on this market, these included.
    trials: int
    # The text of each factor, or "" if it is no formula.
    formulas: Mapping[str, str]
    # The factors that look ahead by reading restated price levels. They get no t or p-value.
    on_levels: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def summary(self) -> pd.DataFrame:
        """factor, horizon, ic, rank_ic, icir, t, spread, turnover, coverage."""
        return self.figures[_SUMMARY]

    @cached_property
    def figures(self) -> pd.DataFrame:
        """The summary, with net_spread, steady_years and p_value, which allows for the trials."""
        rows = []
        for name, horizon, daily in self._each():
            strength = Strength.of(daily.rank_ic, horizon)
            gross, net = self._spreads(daily)
            years = daily.mean_rank_ic(self.year_starts) * strength.rank_ic
            figures = {
                "ic": mean_known(daily.ic),
                "spread": mean_known(gross),
                "turnover": mean_known(daily.turnover[:, _ENDS].ravel()),
                "coverage": self.measures[name].coverage,
                "net_spread": mean_known(net),
                "steady_years": mean_known(np.where(np.isnan(years), np.nan, years > 0)),
            }
            rows.append({"factor": name, "horizon": horizon, **strength._asdict(), **figures})
        table = pd.DataFrame(rows).astype({"horizon": int})
        table.loc[table["factor"].isin(self.on_levels), ["t", "p_value"]] = np.nan
        table["p_value"] = _holm(table["p_value"], self.trials)
        return table[[*_SUMMARY, "net_spread", "steady_years", "p_value"]]

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """Each factor's `figures` at its strongest horizon, strongest first, with its cluster."""
        table = strongest_first(self.figures).drop_duplicates("factor", ignore_index=True)
        names = table["factor"].to_numpy()
        heads = leaders(self.correlation.loc[names, names].to_numpy(), NEAR_COPY)
        return table.assign(cluster=names[heads])

    @cached_property
    def correlation(self) -> pd.DataFrame:
        """The mean daily rank correlation between each two factors."""
        matrix = correlations([measures.sample for measures in self.measures.values()])
        return pd.DataFrame(matrix, pd.Index(self.measures, name="factor"), list(self.measures))

    @cached_property
    def ic(self) -> pd.DataFrame:
        """factor, horizon, date, ic, rank_ic: the dates on which they are defined."""
        table = self._long("date", self.dates, ic=lambda d: d.ic, rank_ic=lambda d: d.rank_ic)
        return table.dropna(subset="rank_ic", ignore_index=True)

    @cached_property
    def quantiles(self) -> pd.DataFrame:
        """factor, horizon, quantile, mean_return, net_return, turnover. 1 has the lowest values."""
        return self._long(
            "quantile",
            pd.RangeIndex(1, QUANTILES + 1),
            mean_return=lambda daily: mean_known(daily.returns),
            net_return=lambda daily: mean_known(self.net_returns(daily)),
            turnover=lambda daily: mean_known(daily.turnover),
        )

    @cached_property
    def decay(self) -> pd.DataFrame:
        """The rank IC, with a row for each factor and a column for each horizon."""
        table = self.figures.pivot(index="factor", columns="horizon", values="rank_ic")
        return table.loc[list(self.measures)]

    @cached_property
    def by_year(self) -> pd.DataFrame:
        """factor, horizon, year, rank_ic."""
        years = self.dates.year[self.year_starts]
        return self._long("year", years, rank_ic=lambda daily: daily.mean_rank_ic(self.year_starts))

    @cached_property
    def by_sector(self) -> pd.DataFrame:
        """factor, horizon, sector, rank_ic: how well it orders the symbols within that sector."""
        return self._long("sector", pd.Index(self.sectors), rank_ic=lambda daily: daily.by_sector)

    def curves(self, factor: str, horizon: int | None = None) -> pd.DataFrame:
        """The growth of 1 in each quantile and in the long-short portfolio, by decision date.

        The first level of the columns is "before costs" or "after costs". The money is split
        evenly over the days of the horizon, which by default is the factor's strongest.
        """
        horizon, daily = self.daily(factor, horizon)
        gross, net = self._spreads(daily)
        returns = [daily.returns, gross * _direction(daily), self.net_returns(daily), net]
        with np.errstate(divide="ignore"):
            steps = np.log1p(np.nan_to_num(np.column_stack(returns)).clip(-1)) / horizon
        return pd.DataFrame(np.exp(steps.cumsum(axis=0)), self.dates, self._curve_names)

    def daily(self, factor: str, horizon: int | None) -> tuple[int, Daily]:
        """The horizon, by default the factor's strongest, and the measures at it."""
        if factor not in self.measures:
            raise InputError(f'No factor is named "{factor}". {suggest(factor, self.measures)}')
        if horizon is None:
            horizon = int(self.ranking.set_index("factor").loc[factor, "horizon"])
        if horizon not in self.horizons:
            raise InputError(f"The horizons are {list(self.horizons)}, and not {horizon!r}.")
        return horizon, self.measures[factor].daily[horizon]

    @cached_property
    def _curve_names(self) -> pd.MultiIndex:
        portfolios = [*(f"quantile {number + 1}" for number in range(QUANTILES)), "long-short"]
        return pd.MultiIndex.from_product([["before costs", "after costs"], portfolios])

    @cached_property
    def year_starts(self) -> Ints:
        return np.unique(self.dates.year, return_index=True)[1]

    def net_returns(self, daily: Daily) -> Floats:
        """Each date's return of each quantile, after the costs of its turnover."""
        return daily.returns - self._costs(daily)

    def _each(self) -> Iterator[tuple[str, int, Daily]]:
        for name, measures in self.measures.items():
            for horizon, daily in measures.daily.items():
                yield name, horizon, daily

    def _long(self, key: str, keys: pd.Index, **columns: Callable[[Daily], Floats]) -> pd.DataFrame:
        """A row for each factor, horizon and one of `keys`."""
        index = pd.MultiIndex.from_product(
            [list(self.measures), self.horizons, keys], names=["factor", "horizon", key]
        )
        values = {
            name: np.concatenate([column(daily) for *_, daily in self._each()])
            for name, column in columns.items()
        }
        return pd.DataFrame(values, index).reset_index()

    def _costs(self, daily: Daily) -> Floats:
        return np.nan_to_num(daily.turnover) * self.switch_cost[:, None]

    def _spreads(self, daily: Daily) -> tuple[Floats, Floats]:
        """The top quantile less the bottom; and that traded the way of the IC, after costs."""
        gross = daily.returns[:, -1] - daily.returns[:, 0]
        return gross, gross * _direction(daily) - self._costs(daily)[:, _ENDS].sum(axis=1)


def _direction(daily: Daily) -> int:
    return -1 if np.nansum(daily.rank_ic) < 0 else 1


def mean_known(values: Floats) -> Floats:
    """Down the dates. NaN, with no warning, where there is nothing."""
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0).sum(axis=0) / np.count_nonzero(known, axis=0)


def _holm(p_values: pd.Series, trials: int) -> pd.Series:
    """Holm's (1979) p-values, taking the trials that are not among these to have failed."""
    ordered = p_values.sort_values()
    return (ordered * (trials - np.arange(len(ordered)))).cummax().clip(upper=1)
