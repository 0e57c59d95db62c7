"""Packs each symbol's traded bars side by side, so that a window steps over halts."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.data.market import Market
from plugfolio.features.formula.kernels import kernel

# Enough that a call to numpy outlasts its overhead, and few enough to stay in the cache.
_CELLS_AT_ONCE = 64_000


class SymbolBlock(NamedTuple):
    """Some symbols of similar length. Each is padded at its end, to the length of the longest."""

    offset: int
    shape: tuple[int, int]

    def of(self, packed: Floats) -> Floats:
        """This block's part of a packed array, as a (symbols, bars) view."""
        return packed[self.offset : self.offset + self.shape[0] * self.shape[1]].reshape(self.shape)


class Layout:
    """A packed array is flat. Its last cell is blank, and stands for every bar without a trade."""

    def __init__(self, market: Market, traded: Bools) -> None:
        self._market, self._traded = market, traded
        lengths = np.count_nonzero(traded, axis=0)
        waiting = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        origins = np.zeros(len(lengths), np.intp)
        self.blocks: list[SymbolBlock] = []
        self.size = 0
        while len(waiting):
            bars = int(lengths[waiting[0]])
            symbols, waiting = np.split(waiting, [max(1, _CELLS_AT_ONCE // bars)])
            origins[symbols] = self.size + bars * np.arange(len(symbols))
            self.blocks.append(SymbolBlock(self.size, (len(symbols), bars)))
            self.size += bars * len(symbols)
        # Where each of the market's cells lies in a packed array.
        self.positions = np.empty(traded.shape, np.uint32)
        _number(np.array(traded, order="C"), origins, self.size, self.positions)

    @cached_property
    def sections(self) -> list[tuple[Ints, Bools]]:
        """For some dates at a time: the positions of the symbols that trade, and the eligible."""
        traded, eligible = self._traded, self._market.eligible
        sections: list[tuple[Ints, Bools]] = []
        step = max(1, _CELLS_AT_ONCE // max(1, traded.shape[1]))
        for rows in (slice(first, first + step) for first in range(0, len(traded), step)):
            if len(alive := np.flatnonzero(traded[rows].any(axis=0))):
                sections.append(
                    (self.positions[rows].take(alive, 1), eligible[rows].take(alive, 1))
                )
        return sections


def gather(packed: Floats, positions: Ints, out: Floats | None = None) -> Floats:
    """The values at `positions`, with blanks for infinities."""
    out = np.empty(positions.shape, packed.dtype) if out is None else out
    _gather(packed, positions.ravel(), out.ravel())
    return out


def scatter(values: NDArray[Any], positions: Ints, packed: Floats) -> None:
    """Put `values` at `positions`, but for those of the blank cell."""
    values = np.ascontiguousarray(values, packed.dtype).ravel()
    values.flags.writeable = False  # So that one compiled version serves.
    _scatter(values, positions.ravel(), packed)


@kernel
def _number(traded: Bools, upcoming: Ints, blank: int, positions: Ints) -> None:
    for date in range(len(traded)):
        for symbol in range(len(upcoming)):
            positions[date, symbol] = upcoming[symbol] if traded[date, symbol] else blank
            upcoming[symbol] += traded[date, symbol]


@kernel
def _gather(packed: Floats, positions: Ints, out: Floats) -> None:
    for i in range(len(out)):
        value = packed[positions[i]]
        out[i] = value if abs(value) < np.inf else np.nan


@kernel
def _scatter(values: Floats, positions: Ints, packed: Floats) -> None:
    for i in range(len(values)):
        if positions[i] < len(packed) - 1:
            packed[positions[i]] = values[i]
