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
from plugfolio.engine.core.allocator import Allocator, DecisionDay, Weights
from plugfolio.engine.core.ledger import Ledger
from plugfolio.engine.core.rebalancer import Rebalancer, RebalanceSettings
from plugfolio.errors import InputError
from plugfolio.walkforward.signals import Signals

_SHARED = RebalanceSettings.model_fields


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
    # Set for each run.
    _allocator: Allocator
    _rebalancer: Rebalancer
    _day: DecisionDay

    @staticmethod
    def wrapping(allocator: type[Allocator], name: str = "", **defaults: Any) -> Any:
        """The strategy that trades this allocator, and that needs no loop of backtrader's.

        Its parameters are the allocator's keywords and the shared ones, with these `defaults`.
        """
        body = {
            "params": keywords_of(allocator) | defaults,
            "needs_scores": allocator.needs_scores,
            "allocator_class": allocator,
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
        given = scores.reindex(symbols).to_numpy(float)
        table = self.weight_table(given[None], np.array([self._day.slots]))
        if np.shape(table) != (1, len(symbols)):
            raise InputError(f"{type(self).__name__}'s weights must have the scores' shape.")
        return pd.Series(table[0], symbols)[table[0] != 0]

    def weight_table(self, scores: Floats, slots: Ints) -> Floats:
        """A stand-in for `weights`, on arrays of shape (days, symbols). No score is NaN."""
        if self.allocator_class is Allocator:
            raise InputError(f"{type(self).__name__} must define weights(self, scores).")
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
        return self.broker.ledger.context.market.cut(len(self))

    def next(self) -> None:
        self._rebalancer.on_close(len(self) - 1)


def wrapped_allocator(strategy: type) -> type[Allocator] | None:
    """The allocator that is all of this strategy. A subclass has code of its own, and so none."""
    return None if strategy is SignalStrategy else vars(strategy).get("allocator_class")


def as_strategy(target: Any) -> Any:
    """An allocator's class as a strategy, and anything else as it is."""
    is_allocator = isinstance(target, type) and issubclass(target, Allocator)
    return _wrapped(target) if is_allocator else target


def rebalancer_for(
    strategy: Any,
    params: Mapping[str, Any],
    ledger: Ledger,
    signals: Signals | None,
    memo: Any = None,
) -> Rebalancer:
    """For the replay of a strategy that only wraps an allocator, with checked `params`."""
    allocator, settings = _parts(strategy, dict(strategy.params._getitems()) | dict(params))
    return Rebalancer(strategy.__name__, allocator, settings, ledger, signals, memo=memo)


def attach(
    strategy: SignalStrategy, ledger: Ledger, signals: Signals | None, ready: int
) -> Rebalancer:
    """Make a strategy in backtrader's loop rebalance, from the row on which it is `ready`."""
    kind = type(strategy)
    strategy._allocator, settings = _parts(kind, strategy.p._getkwargs())
    allocator = strategy._allocator if wrapped_allocator(kind) else _OwnWeights(strategy)
    strategy._rebalancer = Rebalancer(kind.__name__, allocator, settings, ledger, signals, ready)
    return strategy._rebalancer


class _OwnWeights(Allocator):
    """A strategy's own methods, as an allocator."""

    def __init__(self, strategy: SignalStrategy) -> None:
        self._strategy = strategy
        vars(self).update(
            sized=strategy.allocator_class.sized,
            notes=strategy._allocator.notes,
            needs_scores=strategy.needs_scores,
            slots=strategy.slots,
            swaps=strategy.swaps,
        )

    def allocate(self, day: DecisionDay) -> Weights:
        self._strategy._day = day
        symbols = pd.Index(day.symbols, name="symbol", dtype=object)
        scores = pd.Series(day.scores, symbols, name="score")[~np.isnan(day.scores)]
        return self._strategy.weights(scores) if len(scores) else {}


_wrapped = cache(SignalStrategy.wrapping)


def _parts(strategy: Any, params: Mapping[str, Any]) -> tuple[Allocator, RebalanceSettings]:
    allocator = strategy.allocator_class(
        **{key: params[key] for key in keywords_of(strategy.allocator_class)}
    )
    return allocator, RebalanceSettings.model_construct(**{key: params[key] for key in _SHARED})


@cache
def keywords_of(allocator: Any) -> dict[str, Any]:
    """The constructor's keywords, with their defaults."""
    arguments = inspect.signature(allocator).parameters
    return {key: None if it.default is it.empty else it.default for key, it in arguments.items()}
