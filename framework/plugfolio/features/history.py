"""Turns a look-back in each symbol's own bars into a row of the calendar."""

from collections.abc import Iterable
from functools import cache, partial, reduce

import numpy as np

from plugfolio.arrays import Bools


def first_row(traded: Bools, row: int, bars: int) -> int:
    """The latest row from which each symbol that trades from `row` on has its `bars` earlier bars.

    A symbol that has fewer keeps all that it has. Halts push the row further back.
    """
    symbols = np.flatnonzero(traded[row:].any(axis=0))
    missing = np.full(len(symbols), bars)
    first, stop, step = row, row, bars
    while bars and stop and len(symbols):
        start = max(0, stop - step)
        latest_first = traded[start:stop, symbols][::-1]
        counts = latest_first.cumsum(axis=0)
        needed = np.flatnonzero((latest_first & (counts <= missing)).any(axis=1))
        if len(needed):
            first = stop - 1 - int(needed[-1])
        missing -= counts[-1]
        symbols, missing = symbols[missing > 0], missing[missing > 0]
        stop, step = start, 2 * step
    return first


def first_row_through(traded: Bools, row: int, paths: Iterable[Iterable[int]]) -> int:
    """The earliest row that any of `paths` leads back to, through each of its look-backs."""
    step_back = cache(partial(first_row, traded))
    return min((reduce(step_back, path, row) for path in paths), default=row)


def needed(traded: Bools, row: int, bars: int) -> Bools:
    """The bars from `row` on and, of each symbol that has one there, its `bars` before."""
    kept = traded & traded[row:].any(axis=0)
    if bars < row:
        kept[:row] &= traded[:row][::-1].cumsum(axis=0, dtype=np.int32)[::-1] <= bars
    return kept
