"""The weights that `cost-aware` holds when it has no view, and measures its risk against."""

from functools import partial
from typing import Literal

import numpy as np

import plugfolio
from plugfolio import Floats

Baseline = Literal["buy-and-hold", "benchmark", "equal-weight"]
_FLOATING_VALUES = ("float_value", "circ_mv")
# A halted member keeps the floating shares that it last had within this many bars.
_LONGEST_HALT = 1000


def baseline_weights(day: plugfolio.DecisionDay, baseline: Baseline) -> Floats:
    """They sum to 1, unless there is nothing to hold."""
    sizes: Floats | None = None
    if baseline == "buy-and-hold":
        sizes = day.remember(("bought", day.first_row), partial(_bought, day)) * day.prices()
    elif baseline == "benchmark":
        sizes = _index_sizes(day)
    held = np.where(day.listed, 0 if sizes is None else np.nan_to_num(sizes), 0)
    if not held.any():
        held = day.listed * day.column("member")
    return held / (held.sum() or 1)


def index_basis(day: plugfolio.DecisionDay) -> str:
    """What stands in for the index's weights, in words; nothing if the data has them."""
    if day.column("weight") is not None:
        return ""
    return "equal" if _floating_shares(day, day.row) is None else "in proportion to floating value"


def _bought(day: plugfolio.DecisionDay) -> Floats:
    """Adjusted shares, for equal amounts of each symbol eligible on the first decision day."""
    first, columns = day.window(1, day.first_row)
    eligible = np.zeros(len(day.symbols))
    eligible[columns] = first.eligible[0]
    return eligible / day.prices(day.first_row)


def _index_sizes(day: plugfolio.DecisionDay) -> Floats | None:
    """From the membership file's weights, or else from floating value."""
    if (weights := day.column("weight")) is not None and (weights > 0).any():
        return weights.astype(float)
    if (shares := _floating_shares(day, day.row)) is None:
        return None
    members, prices = day.listed & day.column("member"), day.prices()
    for column in np.flatnonzero(members & ~day.tradable).tolist():
        # The price stands still through one halt, and so names it.
        halt = "floating", column, prices[column]
        shares[column] = day.remember(halt, partial(_last_known, day, column))
    values = np.where(members, shares * prices, 0)
    if (values > 0).any() and np.isnan(values).any():
        values[np.isnan(values)] = np.median(values[values > 0])
    return values


def _floating_shares(day: plugfolio.DecisionDay, row: int) -> Floats | None:
    """In adjusted shares, which a split leaves as they are."""
    if (shares := day.column("float_shares", row)) is not None:
        return shares * day.column("raw_close", row) / day.prices(row)
    for name in _FLOATING_VALUES:
        if (values := day.column(name, row)) is not None:
            return values / day.prices(row)
    return None


def _last_known(day: plugfolio.DecisionDay, column: int) -> float:
    for row in range(day.row - 1, max(day.row - _LONGEST_HALT, -1), -1):
        if day.column("traded", row)[column] and (shares := _floating_shares(day, row)) is not None:
            return shares[column]
    return np.nan
