"""`ScriptLog`: records every run that a script makes, for the report that follows it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from backtrader.brokers import BackBroker

from plugfolio.engine.adapter.fast.cerebro import FastCerebro
from plugfolio.scripts.cerebro import Cerebro, plot_pages
from plugfolio.scripts.future_reads import ReadWatcher
from plugfolio.scripts.recording import Recording, snapshot


class Attempt(NamedTuple):
    """One run, in brief: its strategies, and what 1 grew to."""

    declared: tuple[Any, ...]
    growth: float

    @classmethod
    def of(cls, recording: Recording) -> "Attempt":
        return cls(recording.declared, recording.growth()[-1])


@dataclass
class ScriptLog:
    watcher: ReadWatcher = field(default_factory=ReadWatcher)
    attempts: list[Attempt] = field(default_factory=list)
    # The last run. After optstrategy it is that of the best parameters, and has yet to be made.
    last: Recording | None = None
    # How many sets of parameters `last` was the best of.
    rivals: int = 0

    @contextmanager
    def recording(self, plots: Path) -> Iterator[None]:
        """Record each `plugfolio.Cerebro`, whether the script names it or gets it from us."""
        before = Cerebro._recorder, Cerebro._pages
        Cerebro._recorder, Cerebro._pages = self, plot_pages(plots)
        try:
            with self.watcher.watching():
                yield
        finally:
            Cerebro._recorder, Cerebro._pages = before

    def run(self, cerebro: Any, settings: dict[str, Any]) -> list[Any]:
        if not (cerebro._dooptimize and isinstance(cerebro.broker, BackBroker)):
            return FastCerebro.run(cerebro, **settings)
        # It goes to the workers with the Cerebro, which this log could not.
        cerebro._recorder = search = _OptimisationLog()
        timers, callbacks = cerebro._pretimers[:], cerebro.optcbs
        cerebro.optcbs = [search.take, *callbacks]
        try:
            finished = FastCerebro.run(cerebro, **settings)
        finally:
            cerebro.optcbs = callbacks
            del cerebro._recorder
        if search.attempts:
            self.attempts += search.attempts
            best = max(search.attempts, key=lambda attempt: attempt.growth)
            single = snapshot(cerebro)
            single._dooptimize, single._pretimers = False, timers
            self.last, self.rivals = Recording(single, best.declared), len(search.attempts)
        return finished

    def run_once(self, cerebro: Any, declared: tuple[Any, ...], predata: bool) -> list[Any]:
        if not isinstance(cerebro.broker, BackBroker):
            return FastCerebro.runstrategies(cerebro, declared, predata)
        recording = Recording(cerebro, declared)
        with self.watcher.counting(recording.future_reads):
            finished = recording.run(predata)
        if recording.values:
            self.attempts.append(Attempt.of(recording))
            self.last, self.rivals = recording, 0
        return finished


class _OptimisationLog:
    """Records optstrategy's runs. A worker sends back only results, so each carries its own."""

    def __init__(self) -> None:
        self.attempts: list[Attempt] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return _OptimisationLog, ()

    def run_once(self, cerebro: Any, declared: tuple[Any, ...], predata: bool) -> list[Any]:
        recording = Recording(cerebro, declared)
        finished = recording.run(predata)
        if recording.values:
            finished[0]._attempt = Attempt.of(recording)
        return finished

    def take(self, finished: list[Any]) -> None:
        if finished and (attempt := vars(finished[0]).pop("_attempt", None)):
            self.attempts.append(attempt)
