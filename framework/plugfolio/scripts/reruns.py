"""Runs a script's strategies again, on the same feeds and with no effect outside."""

import builtins
import gc
import io
import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from plugfolio.engine.adapter.targets import Withdraw, replace_pending_targets
from plugfolio.errors import PlugfolioError
from plugfolio.scripts.future_reads import ReadKind, ReadWatcher
from plugfolio.scripts.recording import Recording, bar_lines

# numba's cache, which a first run of the trading rules writes.
_COMPILED = {".nbi", ".nbc"}
_MANY_BARS = 100_000
_CUTS = 3
_JUMP = 1.5


@dataclass(frozen=True)
class Reruns:
    """Reads of the `hidden` kinds give NaN, and not a later bar."""

    first: Recording
    watcher: ReadWatcher
    hidden: tuple[ReadKind, ...] = ()

    def cerebro(self) -> Any:
        if len(self.first.values) * len(self.first.cerebro.datas) > _MANY_BARS:
            # The last rerun's lines refer to each other, so only the collector frees them.
            # The oldest generation holds the first run, which stays.
            gc.collect(1)
        cerebro = self.first.rewind()
        cerebro.runwriters, cerebro.writers_csv, cerebro._event_stop = [], False, False
        # It would ask each analyzer for a result, which many have only after `stop`.
        cerebro.stop_writers = lambda strategies: None
        return cerebro

    def declared(self, withdraw: Withdraw | None = None) -> tuple[Any, ...]:
        """The strategies, made so that `stop` is never called: it cannot trade, and often saves.

        `withdraw` is given each waiting order whose target has been set anew.
        """
        made = self.first.declared
        return tuple((partial(_unstopped, kind, withdraw), *rest) for kind, *rest in made)

    def on_own_broker(self, may_cheat: bool = True, withdraw: Withdraw | None = None) -> Recording:
        recording = Recording(self.cerebro(), self.declared(withdraw), may_cheat)
        with self.contained(recording.future_reads):
            # Loaded feeds are kept, since their file or stream may be gone.
            recording.run(predata=bool(self.first.values) and recording.cerebro._dopreload)
        if not recording.values:
            raise PlugfolioError("Its feeds gave no bars when they were read a second time.")
        return recording

    @contextmanager
    def contained(self, reads: Any = None) -> Iterator[None]:
        """Nothing is printed or logged, and what is written to a file is thrown away."""
        with ExitStack() as undo:
            undo.enter_context(
                self.watcher.counting(Counter() if reads is None else reads, *self.hidden)
            )
            nowhere = undo.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
            undo.enter_context(redirect_stdout(nowhere))
            undo.enter_context(redirect_stderr(nowhere))
            undo.callback(logging.disable, logging.root.manager.disable)
            logging.disable()
            for module in (builtins, io):
                undo.callback(setattr, module, "open", module.open)
                module.open = partial(_open_to_read, module.open)  # type: ignore[attr-defined]
            yield

    def hiding(self, kind: ReadKind) -> "Reruns":
        return replace(self, hidden=(*self.hidden, kind))

    def orders_the_same(self) -> bool:
        """Whether a rerun makes the orders that the script made."""
        try:
            return _orders(self.on_own_broker()) == _orders(self.first)
        except Exception:  # A strategy that cannot do without a value has used it.
            return False

    def follows_later_prices(self, again: Recording) -> bool:
        """Whether an order changes when the prices after it do. `again` is an unaltered rerun."""
        made = sorted({order.created.dt for _, order in again.notices})
        if not again.cerebro._dopreload or _orders(again) != _orders(self.on_own_broker()):
            return False
        for cut in made[:: len(made) // _CUTS + 1]:
            for jump in (_JUMP, 1 / _JUMP):
                with _scaled_after(again.cerebro.datas, cut, jump):
                    altered = self.on_own_broker()
                if _orders(altered, cut) != _orders(again, cut):
                    return True
        return False


def _unstopped(kind: Any, withdraw: Withdraw | None, /, *args: Any, **params: Any) -> Any:
    strategy = kind(*args, **params)
    if withdraw:
        replace_pending_targets(strategy, withdraw)
    strategy._stop = lambda: strategy._stage1()
    return strategy


def _open_to_read(real: Any, file: Any, mode: str = "r", *args: Any, **keys: Any) -> Any:
    named = isinstance(file, str | os.PathLike) and not keys.get("opener")
    if named and set(mode) & set("wax+") and not _COMPILED.intersection(Path(file).suffixes):
        file, mode = os.devnull, mode.replace("x", "w")
    return real(file, mode, *args, **keys)


def _orders(recording: Recording, until: float = np.inf) -> list[str]:
    """What was ordered up to a time. As text, in which NaN equals itself."""
    asked = {
        order.ref: repr((order.data._id, order.created.dt, order.created.size, order.price))
        for _, order in recording.notices
        if order.created.dt <= until
    }
    return list(asked.values())


@contextmanager
def _scaled_after(feeds: list[Any], time: float, scale: float) -> Iterator[None]:
    with ExitStack() as undo:
        for feed in feeds:
            later = np.array(feed.lines.datetime.array) > time
            for line in (line for line in bar_lines(feed) if line is not None):
                undo.callback(setattr, line, "array", line.array)
                line.array = line.array[:]
                np.frombuffer(line.array)[later] *= scale
        yield
