"""`Replayed`: trades a strategy that only sets weights, without backtrader's feeds or broker.

Those are most of a backtest's time, so they are built only when the strategy first reads one.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from plugfolio.engine.adapter.cerebro import MarketCerebro
from plugfolio.engine.adapter.collector import rare_collections
from plugfolio.engine.adapter.params import check_params
from plugfolio.engine.adapter.strategy import as_strategy, attach, by_table, wrapped_allocator
from plugfolio.engine.adapter.targets import replace_pending_targets
from plugfolio.engine.core.ledger import Ledger, simulate
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.schedule import NO_REBALANCE, Schedule
from plugfolio.walkforward.signals import Signals


class Replayed:
    """One run, in `ledger`. See `DecisionDay.remember` for `memo`."""

    def __init__(
        self,
        ledger: Ledger,
        strategy: Any,
        params: Mapping[str, Any],
        signals: Signals | None,
        memo: Any = None,
    ) -> None:
        self._kind = kind = as_strategy(strategy)
        self.ledger, self._signals, self._params = ledger, signals, check_params(kind, params)
        self._cerebro: MarketCerebro | None = None
        self._strategy = bare = object.__new__(kind)
        bare.p = bare.params = kind.params()
        vars(bare.p).update(self._params)
        bare.lines = _Unbuilt(self._build)
        replace_pending_targets(bare)
        self.rebalancer = attach(bare, ledger, signals, memo=memo)

    def trade(self, at_once: bool = False) -> Ledger:
        """Run to the last bar. `at_once` asks a table of weights for many days at a time."""
        schedules = self.rebalancer.schedules()
        if at_once and by_table(self._kind):
            # A subclass's table may read the account after all, so its first day is asked alone.
            alone = 0 if wrapped_allocator(self._kind) else 1
            schedules = chain(islice(schedules, alone), self.rebalancer.tables(alone))
        simulate(self.ledger, self._until_built(schedules))
        if self._cerebro:
            self.rebalancer.move_to(self.ledger)
            with rare_collections():
                self._cerebro.finish()
        else:
            # It refers to this run, which would keep the scores until the collector came.
            vars(self._strategy).clear()
        return self.ledger

    def outcome(self) -> BacktestData:
        """Run to the last bar, and give the whole record."""
        ledger = self.trade()
        waiting = self._cerebro.broker.waiting() if self._cerebro else ()
        return ledger.outcome(self.rebalancer.notes(), waiting)

    def _until_built(self, schedules: Iterator[Schedule]) -> Iterator[Schedule]:
        while not self._cerebro and (schedule := next(schedules, None)):
            if not self._cerebro:
                yield schedule
            elif schedule.rows[0] == self.ledger.row:
                # Weights for a later day read the account too soon, and will be asked for again.
                self.ledger.follow(schedule)

    @rare_collections()
    def _build(self) -> Any:
        """Have backtrader make the strategy, and repeat the rebalances so far in a new ledger."""
        before, bare = self.ledger, self._strategy
        if self._cerebro:
            return bare
        self.ledger = Ledger(before.context.unpacked())
        self._cerebro = MarketCerebro(self.ledger, self._signals)
        # backtrader would find the caller on the stack, and take it for the new one's owner.
        built = vars(self._cerebro.begin(self._kind, {**self._params, "_ownerskip": bare}))
        bare.__dict__, own = built, vars(bare)
        built |= {name: value for name, value in own.items() if name != "lines"}
        decided = before.schedule or NO_REBALANCE
        for row in range(before.context.start, before.row + 1):
            next(self._cerebro.steps)
            if row in decided.rows:
                self.ledger.follow(decided.between(row, row + 1))
        return bare


class _Unbuilt:
    """A strategy looks among its lines for whatever it lacks, so each such read ends here."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self.__build = build

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__build(), name)

    def __getitem__(self, line: int) -> Any:
        return self.__build().lines[line]

    def __len__(self) -> int:
        return len(self.__build())
