"""Array types, and the few operations on arrays that several stages need."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

_Array = TypeVar("_Array", bound=NDArray[Any])


class _Seal:
    """Lends out a view's memory while hiding the array that the view was taken from."""

    def __init__(self, view: NDArray[Any]) -> None:
        interface = view.__array_interface__
        self.__array_interface__ = {**interface, "data": (interface["data"][0], True)}
        self._keep_alive = lambda: view


def sealed(view: _Array) -> _Array:
    """The same memory, read-only for good, with no `.base` that leads to later rows."""
    return np.asarray(_Seal(view))  # type: ignore[return-value]


def concatenated(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """The arrays end to end. A lone one is not copied."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def carry_forward(values: _Array, known: Bools | None = None) -> _Array:
    """Fill each column's gaps with its last known value. Leading gaps stay as they are.

    `known` marks the cells that are not gaps; by default, those that are not NaN.
    """
    gaps = np.isnan(values) if known is None else ~known
    gaps[:1] = False
    gaps[1:] &= np.logical_or.accumulate(
        ~np.isnan(values[:-1]) if known is None else known[:-1], axis=0
    )
    filled = values.copy()
    for row in np.flatnonzero(gaps.any(axis=tuple(range(1, gaps.ndim)))):
        np.copyto(filled[row : row + 1], filled[row - 1 : row], where=gaps[row : row + 1])
    return filled
