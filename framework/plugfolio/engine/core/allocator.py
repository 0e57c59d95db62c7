"""`Allocator`: turns a day's scores into target weights, and knows nothing of backtrader."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, final

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats, Ints, sealed
from plugfolio.data.market import Market
from plugfolio.engine.core.costs import Costs, costs_on
from plugfolio.engine.core.ledger import Ledger
from plugfolio.engine.core.schedule import NO_LIMIT
from plugfolio.walkforward.signals import Signals

Weights = Floats | Mapping[str, float] | pd.Series


@dataclass(frozen=True, eq=False)
class DecisionDay:
    """What is known at the close of a rebalance. Arrays have one value for each of `symbols`."""

    row: int
    # NaN for a symbol that is not eligible, or that the model abstained on.
    scores: Floats
    slots: int
    _ledger: Ledger = field(repr=False)
    _signals: Signals = field(repr=False)
    _invested: float = field(repr=False)

    @property
    def symbols(self) -> tuple[str, ...]:
        return self._ledger.context.market.symbols

    @property
    def equity(self) -> float:
        return self._ledger.equity

    @cached_property
    def weights(self) -> Floats:
        """What is held now. Returning these asks for the same again."""
        return self._ledger.weights() / self._invested

    @cached_property
    def costs(self) -> Costs:
        return costs_on(self._ledger.context, self.row)

    @cached_property
    def history(self) -> Market:
        """The market up to this close."""
        return self._ledger.context.market.cut(self.row + 1)

    @cached_property
    def signals(self) -> Signals:
        """The model's scores up to this close."""
        past = self._signals.cut(self.row + 1)
        return Signals(sealed(past.scores), sealed(past.eligible), past.unit, past.horizon)

    def returns(self, bars: int, columns: Ints) -> Floats:
        """The last `bars` returns of the symbols in `columns` (ascending); NaN without a trade."""
        first, market = max(self.row + 1 - bars, 0), self._ledger.context.market
        return market.window(first, self.row + 1, columns).array("returns")


class Allocator:
    """Write `allocate`. The constructor's keywords are the strategy's parameters."""

    # Without a model every eligible symbol scores 0. True refuses to run on that.
    needs_scores: ClassVar[bool] = False
    # True leaves out the random portfolios of a large market, unless a study asks for them.
    slow: ClassVar[bool] = False
    # True says that its weights allow for lots and halts, so that nothing is rounded or refitted.
    sized: ClassVar[bool] = False

    def allocate(self, day: DecisionDay) -> Weights:
        """The fraction of equity to hold in each symbol, negative for a short.

        Give an array like `day.scores`, or a dict or Series by symbol. What is left out is sold.
        """
        raise NotImplementedError("An allocator must define allocate(self, day).")

    def slots(self, eligible: Ints) -> Ints:
        """The most symbols to hold on each side, for each day's count of eligible symbols."""
        return np.full_like(eligible, NO_LIMIT)

    def swaps(self) -> int | None:
        """The most holdings on each side that one rebalance may sell; the others keep a slot."""
        return None


class TableAllocator(Allocator):
    """For weights that follow from the day's scores alone. Write `weight_table`."""

    def weight_table(self, scores: Floats, slots: Ints) -> Floats:
        """Many days at once, each row from that row of scores alone. Both are (days, symbols)."""
        raise NotImplementedError(
            "A table allocator must define weight_table(self, scores, slots)."
        )

    @final
    def allocate(self, day: DecisionDay) -> Weights:
        return self.weight_table(day.scores[None], np.array([day.slots]))[0]
