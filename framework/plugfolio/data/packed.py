"""`Packed`: a (dates, symbols) array that takes memory only while each symbol is listed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from plugfolio.arrays import Ints, carry_forward

# Below this many cells a plain array is small enough, and faster.
PACK_ABOVE = 20_000_000
_BLOCK_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Packed:
    """Column j holds `values[origin[j] + row]` for rows from `first[j]` to `last[j]`.

    Earlier rows repeat the first of those values, and later rows the last.
    """

    values: NDArray[Any]
    origin: Ints
    first: Ints
    last: Ints
    rows: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, len(self.origin)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def __len__(self) -> int:
        return self.rows

    def at(self, rows: Any, columns: Any) -> NDArray[Any]:
        """The cells at `rows` and `columns`, which broadcast against each other."""
        cells = np.clip(rows, self.first[columns], self.last[columns])
        return self.values[cells + self.origin[columns]]

    def part(self, first: int, stop: int, columns: slice | Ints) -> Packed:
        """Those rows and columns, still packed."""
        return replace(
            self,
            origin=self.origin[columns] + first,
            first=self.first[columns] - first,
            last=self.last[columns] - first,
            rows=stop - first,
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        dense = np.empty(self.shape, dtype or self.dtype)
        for rows in row_blocks(self.shape):
            dense[rows] = self.at(np.arange(rows.start, rows.stop)[:, None], slice(None))
        return dense


Column: TypeAlias = NDArray[Any] | Packed


def row_blocks(shape: tuple[int, int]) -> list[slice]:
    """Runs of rows that together cover `shape`, each of about a million cells."""
    step = max(1, _BLOCK_CELLS // max(shape[1], 1))
    return [slice(first, min(first + step, shape[0])) for first in range(0, shape[0], step)]


class Cells:
    """Some cells of a (dates, symbols) array, from which any number of columns can be made.

    Where two values fall in one cell, the later counts. Columns are packed if `packed` says so, or
    by default if the array is large and packing halves it.
    """

    def __init__(
        self, shape: tuple[int, int], rows: Ints, columns: Ints, packed: bool | None = None
    ) -> None:
        self._shape = shape
        # How many values a column takes in memory.
        self.size = shape[0] * shape[1]
        self._spans: tuple[Ints, Ints, Ints] | None = None
        if packed or (packed is None and self.size > PACK_ABOVE):
            first = np.full(shape[1], shape[0], rows.dtype)
            last = np.full(shape[1], -1, rows.dtype)
            np.minimum.at(first, columns, rows)
            np.maximum.at(last, columns, rows)
            # One more cell at each end holds what comes before and after.
            first, last = first - 1, np.maximum(last + 1, first - 1)
            ends = np.cumsum(last - first + 1, dtype=np.int64)
            if packed or 2 * ends[-1] < self.size:
                self.size, self._spans = int(ends[-1]), (ends - 1 - last, first, last)
        if self._spans:
            self._places = self._spans[0][columns] + rows
        else:
            self._places = rows.astype(np.int64) * shape[1] + columns

    @property
    def packed(self) -> bool:
        return self._spans is not None

    def column(self, values: NDArray[Any], blank: Any, carry: bool = False) -> Column:
        """`values` in their cells and `blank` elsewhere. With `carry`, each holds to the next."""
        flat = np.full(self.size, blank, values.dtype)
        flat[self._places] = values
        if carry and len(values):
            known = np.zeros(self.size, bool)
            known[self._places] = True
            if not self._spans:
                return carry_forward(flat.reshape(self._shape), known.reshape(self._shape))
            known[self._spans[0] + self._spans[1]] = True
            starts = np.flatnonzero(known)
            flat = np.repeat(flat[starts], np.diff(starts, append=self.size))
        if self._spans:
            return Packed(flat, *self._spans, self._shape[0])
        return flat.reshape(self._shape)


def stepped(
    shape: tuple[int, int], rows: Any, columns: Any, values: Any, blank: Any, packed: bool
) -> Column:
    """A column that is `blank` until each value's row, and then holds it until the next value's.

    Values past the last row, or in column -1, are left out.
    """
    rows, columns, values = np.asarray(rows, int), np.asarray(columns, int), np.asarray(values)
    inside = (rows < shape[0]) & (columns >= 0)
    return Cells(shape, rows[inside], columns[inside], packed).column(values[inside], blank, True)
