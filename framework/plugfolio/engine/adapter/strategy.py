"""`SignalStrategy`: a backtrader strategy that turns scores into target weights."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import backtrader as bt
import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, PositiveInt

from plugfolio.arrays import Floats, Ints
from plugfolio.data.market import Market

NO_LIMIT = 2**31 - 1


class SignalStrategy(bt.Strategy):
    """Write `weights`; the base class sizes, sells first, retries and applies the exits.

    - `every`: bars from one rebalance to the next.
    - `invested`: multiplies every weight.
    - `stop_loss`, `take_profit`: close a holding this fraction from its mean entry price.
    - `volatility_target`: hold cash as needed to keep the annual volatility that the weights had
      over the last `volatility_bars` within this fraction.
    - `when_silent`: on a day with no score at all, "hold" until there is one, or go to "cash".
    """

    params: ClassVar[Any] = {
        "every": 1,
        "invested": 1.0,
        "stop_loss": None,
        "take_profit": None,
        "volatility_target": None,
        "volatility_bars": 60,
        "when_silent": "hold",
    }
    # The pydantic type of each parameter that should be checked. Subclasses add their own.
    param_types: ClassVar[dict[str, Any]] = {
        "every": Annotated[PositiveInt, Field(le=1_000_000_000)],
        "invested": Annotated[float, Field(gt=0, le=10)],
        "stop_loss": Annotated[float, Field(gt=0, lt=1)] | None,
        "take_profit": PositiveFloat | None,
        "volatility_target": Annotated[float, Field(gt=0, le=2)] | None,
        "volatility_bars": Annotated[int, Field(ge=2, le=1_000_000)],
        "when_silent": Literal["hold", "cash"],
    }
    # Without a model every eligible symbol scores 0. True refuses to run on that.
    needs_scores: ClassVar[bool] = False
    # The `Planner` that the engine gives each run.
    _planner: Any

    def weights(self, scores: pd.Series) -> Mapping[str, float] | pd.Series:
        """The fraction of equity to hold in each symbol, negative for a short.

        `scores` has today's eligible symbols that the model did not abstain on. Whatever is left
        out of the answer is sold.
        """
        table = self.weight_table(scores.to_numpy(float)[None], self._planner.slots_today())
        return pd.Series(table[0], scores.index)[table[0] != 0]

    def weight_table(self, scores: Floats, slots: Ints) -> Floats:
        """A faster stand-in for `weights`: many days at once, each row from that row alone.

        Both tables have shape (days, symbols), and a missing score is NaN.
        """
        raise NotImplementedError

    def slots(self, eligible: Ints) -> Ints:
        """The most symbols to hold on each side, for each day's count of eligible symbols."""
        return np.full_like(eligible, NO_LIMIT)

    def swaps(self) -> int | None:
        """The most holdings on each side that one rebalance may sell; the others keep a slot."""
        return None

    @property
    def history(self) -> Market:
        """The market up to today's close."""
        return self._planner.history()

    def next(self) -> None:
        if decision := self._planner.decide(len(self) - 1):
            self.broker.rebalance(*decision)
