"""Keeps the garbage collector from slowing a run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collections() -> Iterator[None]:
    """Imports and runs keep nearly all that they make, so a search for garbage only costs time."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], 1_000_000))
    try:
        yield
    finally:
        gc.set_threshold(*before)
