"""`Recording`: what a script's broker did at each step of one run. It changes nothing in it."""

import random
import sys
from collections import Counter
from copy import copy
from dataclasses import dataclass, field
from math import nan
from typing import Any

from plugfolio.engine.adapter.fast.cerebro import FastCerebro
from plugfolio.scripts.future_reads import FutureRead

BAR_LINES = "open", "high", "low", "close", "volume"


@dataclass(eq=False)
class Recording:
    """After `run`, the lists `times`, `values`, `cash` and `deposits` have one entry a step."""

    cerebro: Any
    # The class, arguments and parameters of each strategy.
    declared: tuple[Any, ...]
    may_cheat: bool = True
    starting_cash: float = 0.0
    times: list[float] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    cash: list[float] = field(default_factory=list)
    deposits: list[float] = field(default_factory=list)
    # Each notification with the step at which it was given out.
    notices: list[tuple[int, Any]] = field(default_factory=list)
    # For feeds that were not preloaded: by position, the step and `BAR_LINES` of each new bar.
    bars: dict[int, list[tuple[float, ...]]] = field(default_factory=dict)
    future_reads: Counter[FutureRead] = field(default_factory=Counter)
    strategies: list[Any] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.broker = self.cerebro.broker
        self._before = snapshot(self.cerebro)
        filters = [part for feed in self.cerebro.datas for part, _, _ in feed._filters]
        self._filters = [(part, _state_of(getattr(part, "__dict__", {}))) for part in filters]
        self._seeds: list[tuple[Any, Any]] = [(random.setstate, random.getstate())]
        if numpy_random := sys.modules.get("numpy.random"):
            self._seeds.append((numpy_random.set_state, numpy_random.get_state()))
        self._seen: dict[int, tuple[float, ...]] = {}

    def run(self, predata: bool) -> list[Any]:
        """Make the run, and return what `runstrategies` does."""
        self.broker.next = self._step
        try:
            finished = FastCerebro.runstrategies(self.cerebro, self.declared, predata)
        finally:
            del self.broker.next
        self.strategies = self.cerebro.runningstrats
        if self.values:
            self._date_last_step()
        # The script may go on to change its broker and its list of feeds.
        self.cerebro = snapshot(self.cerebro)
        self.broker = self.cerebro.broker
        return finished

    def _step(self) -> None:
        broker, step = self.broker, len(self.values)
        if step:
            self._date_last_step()
        else:
            self.starting_cash = broker.cash
        by_hand = broker.cash - self.cash[-1] if step else 0.0
        self.deposits.append(by_hand + sum(broker._cash_addition))
        if not self.cerebro._dopreload:
            self._keep_new_bars(step)
        if not self.may_cheat:
            broker.p.coc = broker.p.coo = False
        type(broker).next(broker)
        self.values.append(broker.getvalue())
        self.cash.append(broker.cash)
        self.notices += [(step, order) for order in broker.notifs]

    def rewind(self) -> Any:
        """The Cerebro, with its broker, its filters and the random numbers, as before the run."""
        for part, state in self._filters:
            getattr(part, "__dict__", {}).update(_state_of(state))
        for restore, state in self._seeds:
            restore(state)
        for feed in self._before.datas:
            feed.home()
        return snapshot(self._before)

    def fills(self) -> list[tuple[Any, Any]]:
        """Each order with each of its fills."""
        return [(order, fill) for _, order in self.notices for fill in order.executed.iterpending()]

    def growth(self) -> list[float]:
        return time_weighted(self.starting_cash, self.values, self.deposits)

    def _date_last_step(self) -> None:
        strategy = self.cerebro.runningstrats[0]
        self.times.append(strategy.lines.datetime[0] if len(strategy) else nan)

    def _keep_new_bars(self, step: int) -> None:
        for place, feed in enumerate(self.cerebro.datas):
            if len(feed):
                bar = [nan if line is None else line[0] for line in bar_lines(feed)]
                # A replayed bar keeps its number as it grows.
                if self._seen.get(place) != (key := (len(feed), feed.lines.datetime[0])):
                    self._seen[place] = key
                    self.bars.setdefault(place, []).append((step, *bar))


def bar_lines(feed: Any) -> list[Any]:
    """The `BAR_LINES`, with None for one that it lacks. Its first line stands in for a close."""
    spare = {"close": feed.lines[0]}
    return [getattr(feed.lines, name, spare.get(name)) for name in BAR_LINES]


def time_weighted(start: float, values: list[float], deposits: list[float]) -> list[float]:
    """What 1 grows to by each step. A deposit counts as there from the start of its step."""
    growth, before, curve = 1.0, start, []
    for value, deposit in zip(values, deposits, strict=True):
        if before + deposit > 0:
            growth *= value / (before + deposit)
        curve.append(growth)
        before = value
    return curve


def snapshot(cerebro: Any) -> Any:
    """A Cerebro and broker with settings of their own, on the same feeds."""
    twin = _with_own_settings(cerebro)
    twin.broker = _with_own_settings(cerebro.broker)
    return twin


def _with_own_settings(original: Any) -> Any:
    twin = object.__new__(type(original))
    vars(twin).update(_state_of(vars(original)))
    twin.p = twin.params = copy(original.p)
    return twin


def _state_of(members: dict[str, Any]) -> dict[str, Any]:
    return {name: copy(v) if isinstance(v, list | dict) else v for name, v in members.items()}
