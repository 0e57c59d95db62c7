"""Fingerprints of a market's rows, which symbols that are listed later leave alone."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from plugfolio.arrays import Ints
from plugfolio.data.packed import Column, Packed

# Small enough to stay in the processor's cache.
_BLOCK_CELLS = 65_536
_SHIFT = np.uint64(29)


def digest(*parts: object) -> str:
    """A short hash of arrays, by their bytes, and of anything else, by its repr."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return hashed.hexdigest()[:32]


def row_digests(
    stored: Mapping[str, Column],
    labels: Mapping[str, Sequence[str]],
    symbols: Sequence[str],
    listed_on: Ints,
) -> NDArray[np.uint64]:
    """For each row, the sum of a hash of every symbol that has been listed by then."""
    rows = len(stored["raw_close"])
    keys, label_keys = _keys(symbols), {name: _keys([*texts, ""]) for name, texts in labels.items()}
    digests = np.zeros(rows, np.uint64)
    step = max(1, _BLOCK_CELLS // max(len(symbols), 1))
    for first in range(0, rows, step):
        block = np.arange(first, min(first + step, rows))[:, None]
        state = np.tile(keys, (len(block), 1))
        for name, array in sorted(stored.items()):
            if isinstance(array, Packed):
                values = array.at(block, slice(None))
            else:
                values = array[first : first + step]
            state ^= label_keys[name][values] if name in labels else _bits(values)
            state *= keys
            state ^= state >> _SHIFT
        state *= keys
        digests[first : first + step] = state.sum(axis=1, where=block >= listed_on)
    return digests


def _keys(names: Sequence[str]) -> NDArray[np.uint64]:
    """An odd number for each name. Multiplying by one loses nothing."""
    return np.array([int(digest(name)[:16], 16) | 1 for name in names], np.uint64)


def _bits(values: NDArray[np.generic]) -> NDArray[np.unsignedinteger]:
    if values.dtype.kind not in "biufmM":
        return _keys(values.astype(str).ravel().tolist()).reshape(values.shape)
    return values.view(f"u{values.itemsize}")
