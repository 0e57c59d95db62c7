"""Reads a store in Qlib's format: a calendar, and a binary file for each symbol and field."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from plugfolio.data.description import Description
from plugfolio.data.limits import refuse_over
from plugfolio.data.table import InputTable
from plugfolio.data.text import Places
from plugfolio.errors import InputError


def is_store(folder: Path) -> bool:
    return (folder / "calendars").is_dir() and (folder / "features").is_dir()


def read_store(folder: Path, description: Description) -> InputTable:
    """Its daily bars or, if it has none, those of its first calendar."""
    calendars = [path.stem for path in sorted(folder.glob("calendars/*.txt"))]
    frequency = "day" if "day" in calendars or not calendars else calendars[0]
    dates = pd.read_csv(folder / "calendars" / f"{frequency}.txt", header=None, dtype=str)[0]
    ending = f".{frequency}.bin"
    # A file is a list of floats, of which the first is the row of the calendar where it starts.
    spans = {}
    for path in sorted(folder.glob(f"features/*/close{ending}")):
        if (length := path.stat().st_size // 4 - 1) > 0:
            first = int(np.fromfile(path, "<f4", count=1)[0])
            spans[path.parent] = np.arange(first, first + length, dtype=np.int32)
            if first < 0 or first + length > len(dates):
                raise InputError(f"{path} runs past the store's calendar. Dump the store again.")
    if not spans:
        raise InputError(f"{folder} has no features/*/close{ending}. Dump the store again.")
    rows = np.concatenate(list(spans.values()))
    refuse_over("rows", len(rows), folder)
    codes = np.repeat(np.arange(len(spans), dtype=np.int32), [len(one) for one in spans.values()])
    # Qlib puts this before a name that Windows forbids, such as PRN.
    symbols = [place.name.removeprefix("_qlib_").upper() for place in spans]
    keys = {"date": (rows, dates.tolist()), "symbol": (codes, symbols)}

    def fetch(header: str) -> pa.ChunkedArray:
        if header in keys:
            return pa.chunked_array([pa.DictionaryArray.from_arrays(*keys[header])])
        files = [(place / f"{header}{ending}", span) for place, span in spans.items()]
        return pa.chunked_array([_values(*one) for one in files])

    fields = sorted(
        {path.name.removesuffix(ending) for path in folder.glob(f"features/*/*{ending}")}
    )
    description.settle("vendor", "qlib", "from the folder's layout")
    places = Places(str(folder), range(1, len(rows) + 1), "row")
    return InputTable(places, [*keys, *fields], fetch, len(rows), description)


def _values(path: Path, rows: np.ndarray) -> np.ndarray:
    """The file's values on these rows of the calendar, and NaN where it has none."""
    stored = np.fromfile(path, "<f4") if path.exists() else np.zeros(1, "<f4")
    positions = rows - int(stored[0]) + 1
    return np.where(
        (positions > 0) & (positions < len(stored)), stored.take(positions, mode="clip"), np.nan
    )
