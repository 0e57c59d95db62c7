"""Three plain forecasters, for others to be measured against."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

import plugfolio


class _FromPrices:
    unit: ClassVar[str] = "return"
    uses_features: ClassVar[bool] = False
    lookback: ClassVar[int | None] = 0
    feature_lookback: ClassVar[int] = 0
    releases_gil: ClassVar[bool] = True


@plugfolio.checked
@dataclass
class Momentum(_FromPrices):
    """The return over the `days` bars that end `skip` bars ago. NaN until a symbol has them.

    A halted symbol's last close stands in for the missing ones.
    """

    days: PositiveInt = 20
    skip: NonNegativeInt = 0

    unit: ClassVar[str] = "score"

    @property
    def lookback(self) -> int:  # type: ignore[override]
        return self.days + self.skip

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        market = panel.market
        # The first row stands for the time before the panel, in which a halt may have begun.
        before = (
            np.full(market.shape[1], np.nan) if market.close_before is None else market.close_before
        )
        close = plugfolio.carry_forward(np.vstack([before, market.array("close")]))[1:]
        scores = np.full(close[start:].shape, np.nan)
        rows = np.arange(max(start, self.days + self.skip), len(close))
        ends = rows - self.skip
        scores[rows - start] = close[ends] / close[ends - self.days] - 1
        return scores


@dataclass
class NoChange(_FromPrices):
    """The random walk's forecast: a return of zero."""

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        return np.zeros(panel.eligible[start:].shape)


@dataclass
class TrainingMean(_FromPrices):
    """Each symbol's mean label in the training window. NaN for a symbol that had none.

    A model that does no better has learnt only which symbols had been rising.
    """

    uses_weights: ClassVar[bool] = True

    def fit(self, panel: plugfolio.Panel, target: plugfolio.Target) -> None:
        weights = (target.weights * target.known)[target.start :]
        totals = np.nansum(target.values[target.start :] * weights, axis=0)
        with np.errstate(invalid="ignore"):
            self.means_ = totals / weights.sum(axis=0)

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        return np.tile(self.means_, (len(panel.market) - start, 1))
