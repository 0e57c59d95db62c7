"""`SignalStrategy`: a backtrader strategy that trades an allocator's target weights."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar

import backtrader as bt
import numpy as np
import pandas as pd

from plugfolio.arrays import Floats, Ints
from plugfolio.data.market import Market
from plugfolio.engine.core.allocator import Allocator, DecisionDay, TableAllocator, Weights
from plugfolio.engine.core.ledger import Ledger
from plugfolio.engine.core.rebalancer import Rebalancer, RebalanceSettings
from plugfolio.errors import InputError
from plugfolio.walkforward.signals import Signals

_SHARED = RebalanceSettings.model_fields
_METHODS = {name for name, _ in inspect.getmembers(bt.Strategy, inspect.isroutine)}


class SignalStrategy(bt.Strategy):
    """Write `weights`, or wrap an `Allocator`. It sizes, sells first, retries and takes exits.

    - `every`: bars from one rebalance to the next, or "week", "month" or "quarter".
    - `invested`: multiplies every weight.
    - `stop_loss`, `take_profit`: close a holding this fraction from its mean entry price.
    - `volatility_target`: hold cash as needed to keep the annual volatility that the weights had
      over the last `volatility_bars` within this fraction.
    - `when_silent`: on a day with no score at all, "hold" until there is one, or go to "cash".
    """

    params: ClassVar[Any] = {name: field.default for name, field in _SHARED.items()}
    # The pydantic type of each parameter that should be checked. Subclasses add their own.
    param_types: ClassVar[dict[str, Any]] = {
        name: field.rebuild_annotation() for name, field in _SHARED.items()
    }
    # Without a model every eligible symbol scores 0. True refuses to run on that.
    needs_scores: ClassVar[bool] = False
    allocator_class: ClassVar[type[Allocator]] = Allocator
    # The parameters that go to its constructor.
    allocator_keys: ClassVar[tuple[str, ...]] = ()
    # Set for each run.
    _allocator: Allocator
    _rebalancer: Rebalancer
    # Set while it is asked for one day's weights.
    _day: Any = None

    @staticmethod
    def wrapping(allocator: type[Allocator], name: str = "", **defaults: Any) -> Any:
        """The strategy that trades this allocator, and that needs no loop of backtrader's.

        Its parameters are the allocator's keywords and the shared ones, with these `defaults`.
        """
        arguments = inspect.signature(allocator).parameters
        own = {key: None if it.default is it.empty else it.default for key, it in arguments.items()}
        body = {
            "params": own | defaults,
            "needs_scores": allocator.needs_scores,
            "allocator_class": allocator,
            "allocator_keys": tuple(own),
            "__module__": allocator.__module__,
            "__doc__": allocator.__doc__,
        }
        return type(bt.Strategy)(name or allocator.__name__, (SignalStrategy,), body)

    def weights(self, scores: pd.Series) -> Mapping[str, float] | pd.Series:
        """The fraction of equity to hold in each symbol, negative for a short.

        `scores` has today's eligible symbols that the model did not abstain on. Whatever is left
        out of the answer is sold.
        """
        symbols = pd.Index(self._day.symbols, name="symbol", dtype=object)
        weights = _one_row(self, scores.reindex(symbols).to_numpy(float))
        return pd.Series(weights, symbols)[weights != 0]

    def weight_table(self, scores: Floats, slots: Ints) -> Floats:
        """A stand-in for `weights`, on arrays of shape (days, symbols). No score is NaN."""
        if self.allocator_class is Allocator:
            raise InputError(f"{type(self).__name__} must define weights(self, scores).")
        if isinstance(self._allocator, TableAllocator):
            return self._allocator.weight_table(scores, slots)
        answer: Any = self._allocator.allocate(
            replace(self._day, scores=scores[0], slots=int(slots[0]))
        )
        if not isinstance(answer, np.ndarray):
            answer = pd.Series(answer).reindex(self._day.symbols, fill_value=0).to_numpy(float)
        return answer[None]

    def slots(self, eligible: Ints) -> Ints:
        """The most symbols to hold on each side, for each day's count of eligible symbols."""
        return self._allocator.slots(eligible)

    def swaps(self) -> int | None:
        """The most holdings on each side that one rebalance may sell; the others keep a slot."""
        return self._allocator.swaps()

    @property
    def history(self) -> Market:
        """The market up to today's close."""
        if self._day:
            return self._day.history
        return self.broker.ledger.context.market.cut(len(self))

    def next(self) -> None:
        self._rebalancer.on_close(len(self) - 1)


def wrapped_allocator(strategy: type) -> type[Allocator] | None:
    """The allocator that is all of this strategy. A subclass has code of its own, and so none."""
    return None if strategy is SignalStrategy else vars(strategy).get("allocator_class")


def only_sets_weights(strategy: Any) -> bool:
    """Whether it is a signal strategy that has no `__init__` and no hook of backtrader's."""
    if not issubclass(strategy, SignalStrategy) or strategy.packages or strategy.frompackages:
        return False
    own = set(strategy.__mro__) - set(SignalStrategy.__mro__)
    return all(_METHODS.isdisjoint(vars(base)) for base in own)


def by_table(strategy: Any) -> bool:
    """Whether it works out many days' weights at once from the scores, which is fastest."""
    if not only_sets_weights(strategy) or strategy.weights is not SignalStrategy.weights:
        return False
    allocator = strategy.allocator_class
    return allocator is Allocator or issubclass(allocator, TableAllocator)


def as_strategy(target: Any) -> Any:
    """An allocator's class as a strategy, and anything else as it is."""
    is_allocator = isinstance(target, type) and issubclass(target, Allocator)
    return _wrapped(target) if is_allocator else target


def attach(
    strategy: Any, ledger: Ledger, signals: Signals | None, ready: int = 0, memo: Any = None
) -> Rebalancer:
    """Make a signal strategy rebalance in this ledger, from the row on which it is `ready`."""
    kind, params = type(strategy), strategy.p._getkwargs()
    allocator = kind.allocator_class(**{key: params[key] for key in kind.allocator_keys})
    settings = RebalanceSettings.model_construct(**{key: params[key] for key in _SHARED})
    strategy._allocator = allocator
    if not wrapped_allocator(kind):
        allocator = _OwnWeights(strategy, ledger.context.market)
    strategy._rebalancer = Rebalancer(
        kind.__name__, allocator, settings, ledger, signals, ready, memo
    )
    return strategy._rebalancer


class _OwnWeights(Allocator):
    """A strategy's own methods, as an allocator."""

    def __init__(self, strategy: SignalStrategy, market: Market) -> None:
        self._strategy = strategy
        self._symbols = pd.Index(market.symbols, name="symbol", dtype=object)
        vars(self).update(
            sized=strategy.allocator_class.sized,
            notes=strategy._allocator.notes,
            needs_scores=strategy.needs_scores,
            slots=strategy.slots,
            swaps=strategy.swaps,
            weight_table=strategy.weight_table,
        )

    def allocate(self, day: DecisionDay) -> Weights:
        strategy, scored = self._strategy, ~np.isnan(day.scores)
        strategy._day = day
        if type(strategy).weights is SignalStrategy.weights:
            weights: Weights = _one_row(strategy, day.scores)
        elif not scored.any():
            weights = {}
        else:
            scores = pd.Series(day.scores[scored], self._symbols[scored], name="score")
            weights = strategy.weights(scores)
        strategy._day = None
        return weights


def _one_row(strategy: SignalStrategy, scores: Floats) -> Floats:
    table = strategy.weight_table(scores[None], np.array([strategy._day.slots]))
    if np.shape(table) != (1, len(scores)):
        raise InputError(f"{type(strategy).__name__}'s weights must have the scores' shape.")
    return table[0]


_wrapped = cache(SignalStrategy.wrapping)
