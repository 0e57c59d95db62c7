"""Keeps the garbage collector from slowing a run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collections() -> Iterator[None]:
    """A run keeps nearly all that it makes, so searching it often for garbage only costs time."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], 500_000))
    try:
        yield
    finally:
        gc.set_threshold(*before)
