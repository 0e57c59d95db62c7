"""Two forecasters that learn nothing, for others to be measured against."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

import plugfolio


@plugfolio.checked
@dataclass
class Momentum:
    """The return over the `days` bars that end `skip` bars ago. NaN until a symbol has them.

    A halted symbol's last close stands in for the missing ones.
    """

    days: PositiveInt = 20
    skip: NonNegativeInt = 0

    unit: ClassVar[str] = "score"
    uses_features: ClassVar[bool] = False
    feature_lookback: ClassVar[int] = 0
    releases_gil: ClassVar[bool] = True

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        close = plugfolio.carry_forward(panel.market.array("close"))
        scores = np.full(close[start:].shape, np.nan)
        rows = np.arange(max(start, self.days + self.skip), len(close))
        ends = rows - self.skip
        scores[rows - start] = close[ends] / close[ends - self.days] - 1
        return scores


@dataclass
class NoChange:
    """The random walk's forecast: a return of zero."""

    unit: ClassVar[str] = "return"
    uses_features: ClassVar[bool] = False
    feature_lookback: ClassVar[int] = 0
    releases_gil: ClassVar[bool] = True

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        return np.zeros(panel.eligible[start:].shape)
