"""`Schedule`: a strategy's rebalances, which can be traded in any account."""

from collections.abc import Iterator, Mapping, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.engine.core.state import fixed

NO_LIMIT = 2**31 - 1


class Terms(NamedTuple):
    """What a strategy asks for beside its weights. Infinity is no limit, or no exit."""

    invested: float = 1.0
    # The most holdings on each side that one rebalance may sell.
    replace: float = inf
    stop_loss: float = inf
    take_profit: float = inf
    # The most deviation per bar that the weights may have had over `volatility_bars`.
    volatility: float = inf
    volatility_bars: int = 0
    # The weights already allow for lots and halts, so the difference is traded as it is.
    sized: bool = False

    @property
    def has_exits(self) -> bool:
        return min(self.stop_loss, self.take_profit) < inf


class Schedule(NamedTuple):
    """Rebalance number n is decided at the close of `rows[n]`. Make one with `Schedule.of`."""

    rows: Ints
    # The most symbols to hold on each side.
    slots: Ints
    # Its symbols and their weights lie from `starts[n]` to `starts[n + 1]`. Others are sold.
    starts: Ints
    symbols: Ints
    weights: Floats
    terms: Terms = Terms()
    # Of shape (dates, symbols). The best score is bought first; with none, the largest weight.
    scores: Floats = fixed(np.empty((0, 0)))
    eligible: Bools = fixed(np.empty((0, 0)), bool)

    @classmethod
    def of(cls, rows: Ints | Sequence[int], weights: Floats) -> "Schedule":
        """From a table of weights with one row for each of `rows`."""
        cells, width = np.flatnonzero(weights != 0), weights.shape[1]
        starts = cells.searchsorted(np.arange(len(rows) + 1) * width)
        slots = np.full(len(rows), NO_LIMIT)
        return cls(np.array(rows, np.int64), slots, starts, cells % width, weights.take(cells))

    def between(self, first: int, stop: int) -> "Schedule":
        """Its rebalances on rows from `first` to before `stop`, having caught up on `first`."""
        turn = int(self.rows.searchsorted(first, side="right")) - 1
        if turn < 0:
            in_cash = self._replace(
                rows=np.r_[first, self.rows],
                slots=np.r_[NO_LIMIT, self.slots],
                starts=np.r_[0, self.starts],
            )
            return in_cash.between(first, stop)
        last = int(self.rows.searchsorted(stop))
        return self._replace(
            rows=np.maximum(self.rows[turn:last], first),
            slots=self.slots[turn:last],
            starts=self.starts[turn : last + 1],
        )


NO_REBALANCE = Schedule.of([], np.empty((0, 1)))


def joined(parts: Sequence[Schedule]) -> Schedule:
    """One strategy's consecutive schedules as one."""
    spans = [(part, slice(part.starts[0], part.starts[-1])) for part in parts]
    return parts[0]._replace(
        rows=np.concatenate([part.rows for part in parts]),
        slots=np.concatenate([part.slots for part in parts]),
        starts=np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum(),
        symbols=np.concatenate([part.symbols[span] for part, span in spans]),
        weights=np.concatenate([part.weights[span] for part, span in spans]),
    )


def splice(schedules: Mapping[int, Schedule]) -> Iterator[Schedule]:
    """Each schedule from its row until another takes over, for one account to follow."""
    rows = sorted(schedules)
    switches = [rows[0]]
    for row in rows:
        if schedules[row] is not schedules[switches[-1]]:
            switches.append(row)
    for first, stop in zip(switches, [*switches[1:], NO_LIMIT], strict=True):
        yield schedules[first].between(first, stop)
