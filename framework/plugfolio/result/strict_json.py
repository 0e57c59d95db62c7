"""JSON that every parser accepts, from the values that numpy, pandas and plotly hand out."""

import math
from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pydantic_core


def dumps(value: object, indent: int | None = None) -> bytes:
    return pydantic_core.to_json(plain(value), indent=indent)


def for_script(value: object) -> str:
    """JSON that cannot end the <script> element that holds it."""
    return dumps(value).decode().replace("<", "\\u003c")


def plain(value: Any) -> Any:
    """`value` as it reads back: NaN and infinity are None, and what JSON lacks is its text."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if hasattr(value, "__array__"):
        return _plain_array(np.asarray(value))
    if hasattr(value, "to_plotly_json"):
        return plain(value.to_plotly_json())
    if value is pd.NA or value is pd.NaT:
        return None
    return value.isoformat() if isinstance(value, date) else str(value)


def _plain_array(array: np.ndarray) -> Any:
    if array.dtype.kind not in "fM":
        return plain(array.tolist())
    dated = array.dtype.kind == "M"
    items = np.array(np.datetime_as_string(array, unit="auto") if dated else array, dtype=object)
    items[~np.isfinite(array)] = None
    return items.tolist()
