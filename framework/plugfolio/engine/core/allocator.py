"""`Allocator`: turns a day's scores into target weights, and knows nothing of backtrader."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar, final

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats, Ints, sealed
from plugfolio.data.market import Market
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.accounting import Reason
from plugfolio.engine.core.costs import Costs, costs_on
from plugfolio.engine.core.ledger import Ledger
from plugfolio.engine.core.schedule import NO_LIMIT
from plugfolio.errors import LookAheadError
from plugfolio.walkforward.signals import Signals

Weights: TypeAlias = Floats | Mapping[str, float] | pd.Series
_Value = TypeVar("_Value")


class DecisionContext(NamedTuple):
    """What a backtest's decision days have in common."""

    ledger: Ledger
    signals: Signals
    invested: float
    bars_held: float
    # See `DecisionDay.remember`.
    memo: dict[Hashable, Any]


@dataclass(frozen=True, eq=False)
class DecisionDay:
    """What is known at the close of a rebalance. Arrays have one value for each of `symbols`."""

    row: int
    # NaN for a symbol that is not eligible, or that the model abstained on.
    scores: Floats
    slots: int
    _run: DecisionContext = field(repr=False)

    @property
    def symbols(self) -> tuple[str, ...]:
        return self._market.symbols

    @property
    def date(self) -> pd.Timestamp:
        return self._market.dates[self.row]

    @property
    def first_row(self) -> int:
        """The row of the backtest's first decision day."""
        return self._run.ledger.since

    @property
    def bars_held(self) -> float:
        """The usual number of bars from one rebalance to the next."""
        return self._run.bars_held

    @property
    def account(self) -> Account:
        return self._run.ledger.context.account

    @property
    def periods_per_year(self) -> float:
        return self._run.ledger.context.periods_per_year

    @property
    def equity(self) -> float:
        """The money that a weight of 1 stands for: the account's equity times `invested`."""
        return self._run.ledger.equity * self._run.invested

    @cached_property
    def weights(self) -> Floats:
        """What is held now."""
        return self._run.ledger.weights() / self._run.invested

    @cached_property
    def costs(self) -> Costs:
        return costs_on(self._run.ledger.context, self.row, self.equity)

    @property
    def eligible(self) -> Bools:
        """True for a symbol in the model's universe today."""
        return self._run.signals.eligible[self.row].copy()

    @property
    def tradable(self) -> Bools:
        """False for a symbol that is halted, delisted or not yet listed."""
        return self._run.ledger.bars.closed[self.row] == 0

    @cached_property
    def listed(self) -> Bools:
        """True for a symbol that is tradable or halted, and has not been settled."""
        closed = self._run.ledger.bars.closed[self.row]
        return ((closed == 0) | (closed == Reason.HALTED)) & (self.prices() > 0)

    @property
    def shortable(self) -> Bools:
        return sealed(self._run.ledger.context.by_symbol("shorts"))

    @cached_property
    def history(self) -> Market:
        """The market up to this close."""
        return self._market.cut(self.row + 1)

    @cached_property
    def signals(self) -> Signals:
        """The model's scores up to this close."""
        past = self._run.signals.cut(self.row + 1)
        return replace(past, scores=sealed(past.scores), eligible=sealed(past.eligible))

    def prices(self, row: int | None = None) -> Floats:
        """The last adjusted close of each symbol, today or on an earlier row."""
        context = self._run.ledger.context
        cells = self._past(self.row if row is None else row), np.arange(len(self.symbols))
        return context.at("close", *cells) * context.at("factor", *cells)

    def column(self, name: str, row: int | None = None) -> Any:
        """A stored column of the market, today or on an earlier row; None if there is none."""
        row = self._past(self.row if row is None else row)
        known = name in self._market.stored
        return self._market.block(name, slice(row, row + 1))[0] if known else None

    def window(self, bars: int, last: int | None = None) -> tuple[Market, Ints]:
        """The `bars` up to today or to row `last`, of the symbols priced in them; their columns."""
        stop = self._past(self.row if last is None else last) + 1
        columns = self._market.alive(max(stop - bars, 0), stop)
        return self._market.window(max(stop - bars, 0), stop, columns), columns

    def returns(self, bars: int, columns: Ints) -> Floats:
        """The last `bars` returns of the symbols in `columns` (ascending); NaN without a trade."""
        first = max(self.row + 1 - bars, 0)
        return self._market.window(first, self.row + 1, columns).array("returns")

    def remember(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        """`compute()`, once for each key. It may read the market and the scores, not the account.

        A model's further runs reuse it. So its random portfolios know what was learned from its
        own scores, and act as boldly as it does.
        """
        memo = self._run.memo
        if key not in memo:
            memo[key] = compute()
        return memo[key]

    @property
    def _market(self) -> Market:
        return self._run.ledger.context.market

    def _past(self, row: int) -> int:
        if not 0 <= row <= self.row:
            raise LookAheadError(f"On row {self.row}, an allocator asked for row {row}.")
        return row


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

    def notes(self) -> list[str]:
        """What a reader of the finished backtest must know, in sentences."""
        return []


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
