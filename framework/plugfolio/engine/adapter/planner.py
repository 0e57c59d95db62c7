"""`Planner`: when a `SignalStrategy` rebalances, and to what, for either loop."""

from functools import cached_property
from math import sqrt

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats, Ints, sealed
from plugfolio.data.market import Market
from plugfolio.engine.adapter.strategy import NO_LIMIT, SignalStrategy
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.state import AccountState
from plugfolio.errors import InputError
from plugfolio.walkforward.signals import Signals

# The rows to rebalance on, and for each its weights, its scores and its slots.
Plan = tuple[Ints, Floats, Floats, Ints]
_PROBES = 3


class Planner:
    """Attaches itself to `strategy`, and writes the strategy's exits into `book`.

    The first rebalance waits for row `ready`, on which the strategy's indicators have warmed up.
    """

    def __init__(
        self,
        strategy: SignalStrategy,
        context: TradingContext,
        signals: Signals | None,
        book: AccountState,
        ready: int = 0,
    ) -> None:
        market, name = context.market, type(strategy).__name__
        if signals is None and strategy.needs_scores:
            raise InputError(f"{name} needs scores. Give it a forecaster or signals.")
        signals = signals or Signals.of(market, np.zeros(market.shape))
        self._strategy, self._market = strategy, market
        self._by_table = type(strategy).weights is SignalStrategy.weights
        if self._by_table and type(strategy).weight_table is SignalStrategy.weight_table:
            raise InputError(f"{name} must define weights(self, scores).")
        self.rows, self.scores = self._schedule(signals, max(context.start, ready))
        eligible = np.count_nonzero(signals.eligible[self.rows], axis=1)
        self.slots = np.asarray(strategy.slots(eligible), dtype=np.int64)
        self._turns = {row: turn for turn, row in enumerate(self.rows.tolist())}
        self._turn = 0
        strategy._planner = self

        settings, account = strategy.p, book.account
        account["invested"] = settings.invested
        account["volatility_bars"] = settings.volatility_bars
        for name, value in (
            ("replace", strategy.swaps()),
            ("stop_loss", settings.stop_loss),
            ("take_profit", settings.take_profit),
        ):
            account[name] = np.inf if value is None else value
        if settings.volatility_target:
            account["volatility"] = settings.volatility_target / sqrt(context.periods_per_year)

    def decide(self, row: int) -> tuple[Floats, Floats, int] | None:
        """The weights, scores and slots for this row, if it is one to rebalance on."""
        if (turn := self._turns.get(row)) is None:
            return None
        return self._alone(turn), self.scores[turn], int(self.slots[turn])

    def plan(self, strict: bool) -> Plan:
        """All the rebalances. `strict` asks for each day's weights alone, which is slower.

        A table made for all days at once could read down its columns, into later days. So a few
        days are made alone too, and if one differs, all are.
        """
        turns = len(self.rows)
        at_once = self._by_table and not strict and turns > 0
        weights = self._weights(slice(0, turns)) if at_once else np.empty(self.scores.shape)
        probes = {turns * part // _PROBES for part in range(_PROBES)}
        if not (at_once and all((self._alone(turn) == weights[turn]).all() for turn in probes)):
            for turn in range(turns):
                weights[turn] = self._alone(turn)
        return self.rows, weights, self.scores, self.slots

    def history(self) -> Market:
        strategy = self._strategy
        in_backtrader = "broker" in vars(strategy)
        return self._market.cut(len(strategy) if in_backtrader else self.rows[self._turn] + 1)

    def slots_today(self) -> Ints:
        return self.slots[self._turn : self._turn + 1]

    def notes(self) -> list[str]:
        scored, notes = np.count_nonzero(~np.isnan(self.scores), axis=1), []
        if not scored.any():
            return ["There was never a score to trade on, so the account stayed in cash."]
        if ((self.slots < NO_LIMIT) & (self.slots >= scored)).all():
            notes.append(
                f"Warning: k = {self.slots.max()} covers every symbol that has a score, so the "
                "forecast cannot affect the selection. Use a smaller k."
            )
        periods = len(range(self.rows[0], len(self._market), self._strategy.p.every))
        if (skipped := periods - len(self.rows)) > 0 and self._strategy.p.when_silent == "hold":
            notes.append(
                f"{skipped:,} of {periods:,} rebalances had no score at all, so the holdings were "
                'kept. Set when_silent = "cash" in the strategy to sell instead.'
            )
        return notes

    def _schedule(self, signals: Signals, start: int) -> tuple[Ints, Floats]:
        """In each period of `every` bars, the first bar with something to decide on."""
        settings = self._strategy.p
        rows = np.arange(start, len(self._market), settings.every)
        scores = _scores_on(signals, rows)
        if not np.isnan(scores).all(axis=1).any():
            return rows, scores
        decides = self._market.traded[start:].any(axis=1)
        if settings.when_silent == "hold":
            # An empty universe is not silence: it says to hold nothing.
            eligible = signals.eligible[start:]
            scored = eligible & ~np.isnan(signals.scores[start:])
            decides &= scored.any(axis=1) | ~eligible.any(axis=1)
        days = np.flatnonzero(decides)
        rows = start + days[np.unique(days // settings.every, return_index=True)[1]]
        return rows, _scores_on(signals, rows)

    def _alone(self, turn: int) -> Floats:
        self._turn = turn
        return self._weights(slice(turn, turn + 1))[0]

    def _weights(self, turns: slice) -> Floats:
        strategy = self._strategy
        if self._by_table:
            weights = strategy.weight_table(sealed(self.scores[turns]), self.slots[turns])
        else:
            weights = self._ask(turns.start)[None]
        if np.shape(weights) != self.scores[turns].shape:
            raise InputError(f"{type(strategy).__name__}'s weights must have the scores' shape.")
        if not np.isfinite(totals := weights.sum(axis=1)).all():
            day = self._market.dates[self.rows[turns][~np.isfinite(totals)][0]].date()
            raise InputError(
                f"{type(strategy).__name__} gave a weight that is not a finite number on {day}. "
                "Leave a symbol out to hold none of it."
            )
        if strategy.p.invested != 1:
            weights = weights * strategy.p.invested
        return np.require(weights, float, ["C", "W"])

    def _ask(self, turn: int) -> Floats:
        scored = np.flatnonzero(~np.isnan(self.scores[turn]))
        weights = np.zeros(len(self._symbols))
        if not len(scored):
            return weights
        scores = pd.Series(self.scores[turn, scored], self._symbols[scored], name="score")
        answer = self._strategy.weights(scores)
        if not hasattr(answer, "items"):
            raise InputError(
                f"{type(self._strategy).__name__}.weights returned {type(answer).__name__}. "
                "Return a dict or a Series from symbol to weight; {} holds cash."
            )
        chosen = dict(answer.items())
        weights[self._market.positions(chosen)] = list(chosen.values())
        return weights

    @cached_property
    def _symbols(self) -> pd.Index:
        return pd.Index(self._market.symbols, name="symbol", dtype=object)


def _scores_on(signals: Signals, rows: Ints) -> Floats:
    scores = np.ascontiguousarray(signals.scores[rows], dtype=float)
    np.putmask(scores, ~signals.eligible[rows], np.nan)
    return scores
