"""`optimised`: the best scores, weighted by their past risk."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

import plugfolio
from plugfolio_strategies.selection import Count, best, equally, slots_for

# Their classes in skfolio.
_OPTIMISERS = {
    "minimum-variance": "MeanRisk",
    "risk-parity": "RiskBudgeting",
    "hrp": "HierarchicalRiskParity",
}
_FEWEST_MOVES = 20
# A solver's way of writing zero.
_NEGLIGIBLE = 1e-4
# A deposit earns the same on every bar.
_LEAST_DEVIATION = 1e-12


@dataclass
class BestByRisk(plugfolio.Allocator):
    """Weights the `k` best scores by `method`, on their returns over the last `lookback` bars.

    Covariances are shrunk (Ledoit-Wolf). A pick whose price has moved on fewer than 20 of those
    bars has no usable risk, and gets an equal share.
    """

    k: Count | None = None
    method: Literal["inverse-volatility", "minimum-variance", "risk-parity", "hrp"] = (
        "inverse-volatility"
    )
    lookback: Annotated[int, Field(ge=_FEWEST_MOVES)] = 250
    needs_scores = slow = True

    def slots(self, eligible: plugfolio.Ints) -> plugfolio.Ints:
        return slots_for(self.k, eligible)

    def allocate(self, day: plugfolio.DecisionDay) -> plugfolio.Floats:
        weights = equally(best(day.scores[None], np.array([day.slots])))[0]
        picks = np.flatnonzero(weights)
        returns = np.nan_to_num(day.returns(self.lookback, picks))
        usable = np.count_nonzero(returns, axis=0) >= _FEWEST_MOVES
        if usable.sum() > 1:
            weights[picks[usable]] = self._optimise(returns[:, usable]) * usable.mean()
        return weights

    def _optimise(self, returns: plugfolio.Floats) -> plugfolio.Floats:
        if self.method == "inverse-volatility":
            weights = 1 / np.maximum(returns.std(axis=0), _LEAST_DEVIATION)
            weights /= weights.sum()
        else:
            # It takes most of a second to import, which the default method need not spend.
            from skfolio import moments, optimization, prior

            shrunk = prior.EmpiricalPrior(covariance_estimator=moments.LedoitWolf())
            optimiser = getattr(optimization, _OPTIMISERS[self.method])
            weights = optimiser(prior_estimator=shrunk).fit(returns).weights_
        weights[weights < _NEGLIGIBLE] = 0
        return weights / weights.sum()


Optimised = plugfolio.SignalStrategy.wrapping(BestByRisk, "Optimised", every=20)
