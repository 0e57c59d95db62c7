"""`factor`, the default risk model, and the estimate that a rebalance uses."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field
from scipy.linalg import eigh

import plugfolio
from plugfolio import Floats, Ints

_LOOKBACK = 500
_REFIT = 20
# Returns further than this many deviations out are cut back to it.
_OUTLIER = 5
# A symbol's own figures count half once it has this many returns; the typical symbol's, the rest.
_PRIOR_BARS = 20
# With no past at all, a bar's variance is taken to be this.
_USUAL_VARIANCE = 0.02**2
_LEAST_VARIANCE = 1e-12
_TINY = 1e-300


@plugfolio.checked
@dataclass
class FactorRisk:
    """The leading principal components of standardised returns, and each symbol's remainder.

    A return counts half after `half_life` bars. There is at most one factor for every five
    symbols, and one for every ten bars.
    """

    factors: Annotated[int, Field(ge=0, le=100)] = 15
    half_life: Annotated[float, Field(ge=5)] = 125

    def estimate(self, history: plugfolio.Market) -> tuple[Floats, Floats]:
        returns = history.array("returns")
        known = np.isfinite(returns)
        ages = np.arange(len(returns))[::-1, None]
        weights = 0.5 ** (ages / self.half_life) * known
        returns = np.where(known, returns, 0)
        for _ in range(2):
            deviation = np.sqrt(_mean(returns**2, weights))
            returns = returns.clip(-_OUTLIER * deviation, _OUTLIER * deviation)
        usable = deviation > 0
        # Columns of unit length. A missing return counts as 0.
        scaled = returns * np.sqrt(weights)
        scaled[:, usable] /= np.linalg.norm(scaled[:, usable], axis=0)
        members = usable & history.eligible[-1]
        count = min(self.factors, -(-members.sum() // 5), len(returns) // 10)
        loadings = scaled.T @ _components(scaled[:, members], count)
        # The fit explains a little of each symbol by chance, and would understate what is left.
        chance = count / max(members.sum(), 2 * count, 1) + count / len(returns)
        remainder = np.maximum(1 - (loadings**2).sum(axis=1), 0.05) / (1 - chance)
        loadings, specific = loadings * deviation[:, None], remainder * deviation**2
        if not members.any():
            return loadings, np.full(len(specific), np.nan)
        trust = usable * known.sum(axis=0) / (known.sum(axis=0) + _PRIOR_BARS)
        loadings = trust[:, None] * loadings + np.outer(1 - trust, loadings[members].mean(axis=0))
        return loadings, trust * specific + (1 - trust) * specific[members].mean()


def _mean(values: Floats, weights: Floats) -> Floats:
    return (values * weights).sum(axis=0) / np.maximum(weights.sum(axis=0), _TINY)


def _components(table: Floats, count: int) -> Floats:
    """The `count` leading left singular vectors, through the smaller of the two Gram matrices."""
    if not count:
        return table[:, :0]
    wide = table.shape[1] > len(table)
    gram = table @ table.T if wide else table.T @ table
    values, vectors = eigh(gram, subset_by_index=(len(gram) - count, len(gram) - 1))
    values, vectors = values[::-1], vectors[:, ::-1]
    return vectors if wide else table @ vectors / np.sqrt(np.maximum(values, _LEAST_VARIANCE))


class RiskEstimate(NamedTuple):
    """A last row stands for a typical symbol. `places` has the row of each of the market's."""

    loadings: Floats
    specific: Floats
    places: Ints

    def of(self, columns: Ints) -> tuple[Floats, Floats]:
        return self.loadings[self.places[columns]], self.specific[self.places[columns]]


def risk_on(day: plugfolio.DecisionDay, model: plugfolio.RiskModel, row: int) -> RiskEstimate:
    """As known on `row`: made afresh every 20 bars, on the 500 bars up to then."""
    row -= row % _REFIT
    return day.remember(("risk", row), lambda: _estimate(day, model, row))


def _estimate(day: plugfolio.DecisionDay, model: plugfolio.RiskModel, row: int) -> RiskEstimate:
    history, columns = day.window(_LOOKBACK, row)
    loadings, specific = (np.asarray(part, float) for part in model.estimate(history))
    if loadings.ndim != 2 or not specific.shape == loadings.shape[:1] == columns.shape:
        raise plugfolio.InputError(
            f"{type(model).__name__}.estimate gave shapes {loadings.shape} and {specific.shape}. "
            f"Return loadings of ({len(columns)}, factors), and {len(columns)} variances."
        )
    known = np.isfinite(loadings).all(axis=1) & np.isfinite(specific)
    loadings, specific = loadings[known], np.maximum(specific[known], _LEAST_VARIANCE)
    places = np.full(len(day.symbols), len(specific), np.int32)
    places[columns[known]] = np.arange(len(specific))
    typical = loadings.sum(axis=0) / max(len(specific), 1)
    variance = specific.mean() if len(specific) else _USUAL_VARIANCE
    return RiskEstimate(np.vstack([loadings, typical]), np.append(specific, variance), places)
