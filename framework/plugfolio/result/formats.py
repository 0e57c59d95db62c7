"""How figures are written, the same in the verdict, the page and the terminal."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

MISSING = "n/a"
Format = Callable[[Any], str]


def _style(spec: str, huge: str = ".2e", suffix: str = "") -> Format:
    def write(value: Any) -> str:
        if pd.isna(value) or math.isinf(value):
            return MISSING
        return format(value, spec if abs(value) < 1e13 else huge) + suffix

    return write


percent = _style("z,.1%")
fine_percent = _style("z,.2%")
signed_percent = _style("+z,.1%")
whole_percent = _style(".0%")
ratio = _style("z,.2f")
correlation = _style("z.3f")
whole = _style("z,.0f")
price = _style("z,.6g")
significant = _style("z.4g")
basis_points = _style("z,.0f", suffix=" bp")


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else correlation(value)


def chance(value: float) -> str:
    """A probability, never rounded up to certainty or across the 95% mark."""
    if value > 0.99:
        return ">99%"
    return whole_percent(np.floor(value * 100 + 1e-9) / 100)


def moment(value: Any) -> str:
    """A date, with its time of day if it has one."""
    return pd.Timestamp(value).isoformat(" ", "minutes").removesuffix(" 00:00")


def anything(value: Any) -> str:
    """A cell of a table whose columns we do not know."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return whole(value) if abs(float(value)) >= 1000 else significant(value)
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    return moment(value) if isinstance(value, pd.Timestamp) else str(value)


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"
