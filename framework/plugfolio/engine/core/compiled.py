"""How the account's arithmetic is compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit, typeof

_SOURCES = ("compiled.py", "state.py", "accounting.py", "rebalancing.py", "bar_loop.py")
_VERSION = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in _SOURCES)
).hexdigest()[:8]
# Nothing here allocates, so reference counting is off: it would cost more than the arithmetic.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

# For a function that only other compiled functions call.
inner = njit(no_cpython_wrapper=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep it on disk.

    numba's cache notices no change to another file, so the name carries a digest of them all.
    """
    function.__qualname__ += f"_{_VERSION}"
    return njit(cache=True, nogil=True, **_OPTIONS)(function)


def for_arguments_like(function: Any, *examples: Any) -> Callable[..., Any]:
    """A kernel's code for these types. Finding them at each call takes longer than a fill does."""
    if not hasattr(function, "compile"):  # NUMBA_DISABLE_JIT is set.
        return function
    return function.compile(tuple(map(typeof, examples)))
