"""Calling into a plugin: seeding it, checking what it returns, and naming it when it fails."""

from __future__ import annotations

import random
import sys
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from plugfolio.data.market import Market
from plugfolio.errors import Abstain, InputError, LookAheadError, PluginError

_HOST_FOLDER = str(Path(__file__).parent)


@contextmanager
def blamed(who: object, where: str = "") -> Iterator[None]:
    """Name the plugin and the place in any failure, and keep the plugin's own traceback."""
    try:
        yield
    except Abstain:
        raise
    except (InputError, LookAheadError) as error:
        raise type(error)(f"The {who}{where}: {error}") from error
    except (Exception, SystemExit) as error:
        trace = traceback.TracebackException.from_exception(error)
        trace.stack[:] = [f for f in trace.stack if not f.filename.startswith(_HOST_FOLDER)]
        detail = "".join(trace.format()).rstrip() if trace.stack else ""
        message = f"The {who} failed{where}: {type(error).__name__}: {error}\n{detail}"
        raise PluginError(message.rstrip()) from error


def seed_globals(seed: int) -> None:
    """Make a plugin that draws from a global generator repeatable."""
    random.seed(seed)
    np.random.seed(seed)
    # Another thread may be half way through importing torch.
    if generator := getattr(sys.modules.get("torch"), "default_generator", None):
        generator.manual_seed(seed)


@contextmanager
def globals_restored() -> Iterator[None]:
    """Leave the calling script's own random sequences and working folder as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with chdir(Path.cwd()):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def as_grid(values: Any, market: Market, start: int = 0) -> NDArray[Any]:
    """What a plugin returned, as an array with the rows from `start` on and a column a symbol."""
    shape = (len(market) - start, len(market.symbols))
    if isinstance(values, pd.DataFrame):
        # A table is matched by its labels, so reordered or dropped columns cannot be misread.
        if values.columns.isin(market.symbols).all():
            values = values.reindex(columns=list(market.symbols))
        if isinstance(values.index, pd.DatetimeIndex):
            values = values.reindex(market.dates[start:])
        flags = len(values.columns) > 0 and all(dtype.kind == "b" for dtype in set(values.dtypes))
        values = values.to_numpy(bool) if flags else values.to_numpy(float, na_value=np.nan)
    grid = np.asarray(values)
    if grid.shape == shape[:1] and shape[1] == 1:
        grid = grid[:, None]
    if grid.shape != shape:
        got = "None" if values is None else f"shape {grid.shape}"
        rows = "each bar from `start` on" if start else "each bar"
        raise ValueError(f"it returned {got}, not {shape}: a row for {rows}, a column a symbol.")
    return grid if grid.dtype.kind in "bf" else grid.astype(float)
