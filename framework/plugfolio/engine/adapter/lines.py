"""Lines that all follow one clock, and never show a later bar."""

from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from math import nan
from typing import Any

import numpy as np

from plugfolio.engine.adapter.mixins import mix_in
from plugfolio.errors import LookAheadError


class Clock:
    """The current row, shared by every line so that a new bar costs one assignment."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.row = -1
        self.precomputing = False
        self.blank = array("d", [nan]) * rows

    @contextmanager
    def unveiled(self) -> Iterator[None]:
        """Lets backtrader's own indicators read whole arrays, ahead of the first bar."""
        self.precomputing = True
        yield
        self.precomputing = False


class ClockedReader:
    """Reads values that span the whole calendar, no further than the clock."""

    _run_clock: Clock
    _all_bars: "array[float]"

    def __getitem__(self, ago: int) -> float:
        if ago > 0:
            raise future_read(f"[{ago}]")
        row = self._run_clock.row + ago
        return self._all_bars[row] if row >= 0 else nan


class ClockedLine(ClockedReader):
    """Replaces a backtrader line's own cursor."""

    bindings: list[Any]
    # The row of this line's first bar.
    first = 0
    # Whether its values arrive bar by bar.
    stepped = False
    source: Callable[[], "array[float]"] | None = None

    @cached_property
    def _all_bars(self) -> "array[float]":  # type: ignore[override]
        return self.source() if self.source else self._run_clock.blank[:]

    def __setitem__(self, ago: int, value: float) -> None:
        row = self._run_clock.row + ago
        if 0 <= row < self._run_clock.rows:
            self._all_bars[row] = value
            for binding in self.bindings:
                binding[ago] = value

    def __len__(self) -> int:
        bars = self._run_clock.row + 1 - self.first
        return bars if bars > 0 else 0

    def get(self, ago: int = 0, size: int = 1) -> "array[float]":
        """The `size` values that end `ago` bars back; empty if there are not that many."""
        if ago > 0:
            raise future_read(f".get(ago={ago})")
        stop = self._run_clock.row + ago + 1
        return self._all_bars[stop - size : stop] if stop - size >= self.first else array("d")

    def set(self, value: float, ago: int = 0) -> None:
        self[ago] = value

    def buflen(self) -> int:
        return self._run_clock.rows - self.first

    @property
    def idx(self) -> int:
        return self._run_clock.row

    @property
    def array(self) -> Any:
        """The values up to the current bar."""
        clock = self._run_clock
        if clock.precomputing:
            return self._all_bars
        if clock.row < 0:
            raise future_read(".array before the first bar")
        return memoryview(self._all_bars)[: clock.row + 1]

    @array.setter
    def array(self, values: Any) -> None:
        # TA-Lib's indicators hand over their whole result at once.
        np.frombuffer(self._all_bars)[: len(values)] = values


def future_read(how: str) -> LookAheadError:
    return LookAheadError(
        f"The strategy read {how}, which reaches bars that have not happened yet. "
        "[0] is the current bar and [-1] the one before it."
    )


def put_on_clock(line: Any, clock: Clock, kind: type[ClockedReader] = ClockedLine) -> None:
    if not isinstance(line, ClockedReader):
        mix_in(line, kind)
        line._run_clock = clock
