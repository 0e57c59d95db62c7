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
from plugfolio.errors import Abstain, InputError, LookAheadError, PluginError, listed, suggest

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
    if isinstance(values, pd.Series | pd.DataFrame):
        values = _by_label(values, market, start)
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


def _by_label(given: pd.Series | pd.DataFrame, market: Market, start: int) -> pd.DataFrame:
    """The table in the market's order. Only an axis without labels is taken by position."""
    table = _as_table(given, market)
    names = table.columns.map(str)
    if names.isin(market.symbols).all():
        if names.has_duplicates:
            raise ValueError(f"it returned two columns for {names[names.duplicated()][0]}.")
        table = table.set_axis(names, axis=1).reindex(columns=list(market.symbols))
    elif not (_counts_up(table.columns) or len(names) == len(market.symbols) == 1):
        unknown = names[~names.isin(market.symbols)]
        raise ValueError(
            f"it returned columns that are no symbols of its market: {listed(unknown)}. "
            + suggest(unknown[0], market.symbols)
        )
    if _counts_up(table.index):
        return table
    is_periods = isinstance(table.index, pd.PeriodIndex)
    dates = pd.DatetimeIndex(table.index.to_timestamp() if is_periods else table.index)
    if len(dates) and not dates.isin(market.dates).any():
        raise ValueError(
            f"its rows are labelled {table.index[0]} and so on, which are no dates of its market. "
            "Label them with `market.dates`."
        )
    return table.set_axis(dates).reindex(market.dates[start:])


def _as_table(given: pd.Series | pd.DataFrame, market: Market) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given
    if given.index.nlevels == 2:
        return given.unstack(int(isinstance(given.index.levels[0], pd.DatetimeIndex)))
    if len(market.symbols) == 1:
        return given.to_frame()
    raise ValueError("it returned one column, not a table with a column for each symbol.")


def _counts_up(labels: pd.Index) -> bool:
    """Whether these are only the numbers that pandas gives to rows or columns without labels."""
    return labels.dtype.kind in "iu" and bool((np.diff(labels) == 1).all())
