"""`Rebalancer`: asks an allocator for weights on each day of its schedule, for either loop."""

from collections.abc import Hashable, Iterator
from math import inf, isnan, sqrt
from typing import Annotated, Any, Literal

import numpy as np
from numba import njit
from pydantic import BaseModel, Field, PositiveFloat

from plugfolio.arrays import Bools, Floats, Ints, sealed
from plugfolio.data.market import Market
from plugfolio.engine.core.allocator import Allocator, DecisionContext, DecisionDay
from plugfolio.engine.core.ledger import Ledger
from plugfolio.engine.core.periods import Period, bars_in, due_rows
from plugfolio.engine.core.schedule import NO_LIMIT, NO_REBALANCE, Schedule, Terms
from plugfolio.engine.core.state import fixed
from plugfolio.errors import InputError
from plugfolio.walkforward.signals import Signals

_PROBES = 3
# A table of weights is made from about this many scores, so that it stays in the cache.
_TABLE_CELLS = 200_000
_FEWEST_TABLE_ROWS = 64


class RebalanceSettings(BaseModel):
    """The parameters that every signal strategy has."""

    every: Annotated[int, Field(gt=0, le=1_000_000_000)] | Period = 1
    invested: Annotated[float, Field(gt=0, le=10)] = 1.0
    stop_loss: Annotated[float, Field(gt=0, lt=1)] | None = None
    take_profit: PositiveFloat | None = None
    volatility_target: Annotated[float, Field(gt=0, le=2)] | None = None
    volatility_bars: Annotated[int, Field(ge=2, le=1_000_000)] = 60
    when_silent: Literal["hold", "cash"] = "hold"


class Rebalancer:
    """The first rebalance waits for row `ready`. `name` is the strategy's, for messages."""

    def __init__(
        self,
        name: str,
        allocator: Allocator,
        settings: RebalanceSettings,
        ledger: Ledger,
        signals: Signals | None,
        ready: int = 0,
        memo: dict[Hashable, Any] | None = None,
    ) -> None:
        context = ledger.context
        market = context.market
        check_signals(market, signals)
        if signals is None and allocator.needs_scores:
            raise InputError(f"{name} needs scores. Give it a forecaster or signals.")
        self._signals = signals or Signals(np.zeros(market.shape, np.float32), market.eligible)
        self._name, self._allocator, self._settings = name, allocator, settings
        self._market, self._columns = market, np.arange(market.shape[1])
        spacing = bars_in(settings.every, context.periods_per_year)
        self._run = DecisionContext(
            ledger, self._signals, settings.invested, spacing, {} if memo is None else memo
        )
        scores, swaps = self._signals.scores, allocator.swaps()
        # Each precision compiles the bar loop anew, so a small table is copied to double instead.
        stays_single = scores.dtype == np.float32 and scores.size > _TABLE_CELLS
        self._blank = NO_REBALANCE._replace(
            scores=fixed(scores, np.float32 if stays_single else float),
            eligible=fixed(self._signals.eligible, bool),
            terms=Terms(
                float(settings.invested),
                inf if swaps is None else float(swaps),
                float(settings.stop_loss or inf),
                float(settings.take_profit or inf),
                (settings.volatility_target or inf) / sqrt(context.periods_per_year),
                settings.volatility_bars,
                bool(allocator.sized),
            ),
        )
        self.first, self.every = max(context.start, ready), settings.every
        self._due = due_rows(market.dates, self.first, self.every)
        self.rows, (eligible, self._scored) = self._decision_days()
        self._slots = np.array(allocator.slots(eligible), dtype=np.int64)

    def schedules(self) -> Iterator[Schedule]:
        """Every rebalance, for `simulate`. Each is asked for once the account has reached it."""
        for turn, row in enumerate(self.rows.tolist()):
            self._run.ledger.follow(self._blank, until=row)
            if self._run.ledger.equity > 0:
                yield self._schedule(turn, self._weights(turn))

    def tables(self, skipped: int = 0) -> Iterator[Schedule]:
        """The same from a `weight_table`, many days at a time, less the first `skipped`.

        A table could read down its columns, into later days. So a few of its days are made alone
        too, and if one differs, all are.
        """
        size = max(_TABLE_CELLS // len(self._market.symbols), _FEWEST_TABLE_ROWS)
        for first in range(skipped, len(self.rows), size):
            turns = slice(first, first + size)
            columns, table = self._table(turns)
            probes = {len(table) * part // _PROBES for part in range(_PROBES)}
            if all(
                np.array_equal(self._weights(first + day)[0, columns], table[day]) for day in probes
            ):
                schedule = self._schedule(first, table)
                yield schedule._replace(symbols=self._columns[columns][schedule.symbols])
            else:
                days = range(first, first + len(table))
                yield from (self._schedule(turn, self._weights(turn)) for turn in days)

    def on_close(self, row: int) -> None:
        """Rebalance if this row, which a broker has just closed, is a day for it."""
        turn, ledger = int(self.rows.searchsorted(row)), self._run.ledger
        if turn < len(self.rows) and self.rows[turn] == row and ledger.equity > 0:
            ledger.follow(self._schedule(turn, self._weights(turn)))

    def move_to(self, ledger: Ledger) -> None:
        """Go on in a ledger that has made the same trades."""
        self._run = self._run._replace(ledger=ledger)

    def notes(self) -> list[str]:
        notes = list(self._allocator.notes())
        if not self._scored.any():
            return ["There was never a score to trade on, so the account stayed in cash."]
        if ((self._slots < NO_LIMIT) & (self._slots >= self._scored)).all():
            notes.append(
                f"Warning: k = {self._slots.max()} covers every symbol that has a score, so the "
                "forecast cannot affect the selection. Use a smaller k."
            )
        periods = len(self._due) + 1 - self._due.searchsorted(self.rows[0], side="right")
        if (skipped := periods - len(self.rows)) > 0 and self._settings.when_silent == "hold":
            notes.append(
                f"{skipped:,} of {periods:,} rebalances had no score at all, so the holdings were "
                'kept. Set when_silent = "cash" in the strategy to sell instead.'
            )
        return notes

    def _decision_days(self) -> tuple[Ints, Ints]:
        """From each due day to the next, the first bar with something to decide on; its counts."""
        due, given = self._due, (self._blank.scores, self._blank.eligible)
        counts = _count_scores(*given, due)
        if counts[1].all():
            return due, counts
        days = np.arange(due[0], len(self._market))
        eligible, scored = counts = _count_scores(*given, days)
        decides = self._market.traded[due[0] :].any(axis=1)
        if self._settings.when_silent == "hold":
            # An empty universe is not silence: it says to hold nothing.
            decides &= (scored > 0) | (eligible == 0)
        days = days[decides]
        rows = days[np.unique(due.searchsorted(days, side="right"), return_index=True)[1]]
        return rows, counts[:, rows - due[0]]

    def _scores(self, turns: slice, columns: slice | Ints = slice(None)) -> Floats:
        rows = self.rows[turns]
        scores = np.ascontiguousarray(self._blank.scores[rows][:, columns], float)
        np.putmask(scores, ~self._blank.eligible[rows][:, columns], np.nan)
        return sealed(scores)

    def _table(self, turns: slice) -> tuple[slice | Ints, Floats]:
        """Columns and their weights. A packed market leaves out those that are never eligible."""
        allocator: Any = self._allocator
        columns: slice | Ints = slice(None)
        if (
            self._market.packed
            and (some := self._blank.eligible[self.rows[turns]].any(axis=0)).any()
        ):
            columns = np.flatnonzero(some)
        scores = self._scores(turns, columns)
        table = allocator.weight_table(scores, self._slots[turns])
        return columns, self._checked(table, turns, scores.shape[1])

    def _weights(self, turn: int) -> Floats:
        """One day's weights, as a table of one row."""
        turns, slots = slice(turn, turn + 1), int(self._slots[turn])
        answer: Any = self._allocator.allocate(
            DecisionDay(int(self.rows[turn]), self._scores(turns)[0], slots, self._run)
        )
        if isinstance(answer, np.ndarray):
            return self._checked(answer[None], turns, len(self._columns))
        if not hasattr(answer, "items"):
            raise InputError(
                f"{self._name} returned {type(answer).__name__} as its weights. "
                "Return a dict or a Series from symbol to weight; {} holds cash."
            )
        chosen, weights = dict(answer.items()), np.zeros((1, len(self._market.symbols)))
        weights[0, self._market.positions(chosen)] = list(chosen.values())
        return self._checked(weights, turns, len(self._columns))

    def _checked(self, weights: Floats, turns: slice, width: int) -> Floats:
        rows = self.rows[turns]
        if np.shape(weights) != (len(rows), width):
            raise InputError(f"{self._name}'s weights must have the scores' shape.")
        if not np.isfinite(totals := weights.sum(axis=1)).all():
            day = self._market.dates[rows[~np.isfinite(totals)][0]].date()
            raise InputError(
                f"{self._name} gave a weight that is not a finite number on {day}. "
                "Leave a symbol out to hold none of it."
            )
        return np.asarray(weights, float)

    def _schedule(self, first: int, weights: Floats) -> Schedule:
        turns, blank = slice(first, first + len(weights)), self._blank
        schedule = Schedule.of(self.rows[turns], weights)
        return schedule._replace(
            slots=self._slots[turns],
            weights=schedule.weights * blank.terms.invested,
            terms=blank.terms,
            scores=blank.scores,
            eligible=blank.eligible,
        )


def check_signals(market: Market, signals: Signals | None) -> None:
    if signals is not None and not signals.scores.shape == signals.eligible.shape == market.shape:
        raise InputError(
            f"The signals have shape {signals.scores.shape}, but the market has {market.shape}. "
            "Give one score for each date and symbol, NaN to abstain."
        )


@njit(cache=True, nogil=True)
def _count_scores(scores: Floats, eligible: Bools, rows: Ints) -> Ints:
    """On each of `rows`, how many symbols are eligible, and how many of those have a score."""
    counts = np.empty((2, len(rows)), np.int64)
    for turn, row in enumerate(rows):
        members = scored = 0
        for symbol in range(scores.shape[1]):
            members += eligible[row, symbol]
            scored += eligible[row, symbol] & (not isnan(scores[row, symbol]))
        counts[0, turn], counts[1, turn] = members, scored
    return counts
