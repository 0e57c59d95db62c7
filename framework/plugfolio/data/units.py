"""Checks volume and amount against each other: one over the other is a price of that day."""

from collections.abc import Mapping

import numpy as np

from plugfolio.arrays import Floats
from plugfolio.data.aliases import stated_unit
from plugfolio.data.dates import Stamps
from plugfolio.data.description import BY_VENDOR, SET_BY_USER
from plugfolio.data.table import InputTable

# The units that volume and amount are found in.
_ANYWHERE = [(1, 1), (100, 1), (100, 1e3), (1, 1e3), (1, 1e4), (1, 1e5), (1, 1e6)]
# Elsewhere this ratio means prices in pence and amounts in pounds.
_IN_CHINA = [(100, 1e4)]
_LOOSELY = 3
_SLACK = 1.005
_SLACK_WITHOUT_RANGE = 1.2


def find_units(
    table: InputTable, columns: Mapping[str, Floats], stamps: Stamps, chinese: bool
) -> dict[str, tuple[float, str]]:
    """For each role that needs it, what to multiply its column by, and how that is known.

    Only the first day of trading is consulted, so that later rows cannot change earlier ones.
    """
    given, usual = table.description["units"] or {}, table.description.vendor.units
    units = {role: (unit, BY_VENDOR) for role, unit in usual.items()}
    stated = {
        role: (unit, "from the headers")
        for role in ("volume", "amount", "total_shares", "float_shares", "market_cap")
        if (unit := stated_unit(table.roles.get(role, "")))
    } | {role: (unit, SET_BY_USER) for role, unit in given.items()}
    lots, money = (stated.get(role, (None,))[0] for role in ("volume", "amount"))
    least, most = first_day_bounds(columns, stamps)
    fitting = [
        pair
        for pair in _ANYWHERE + _IN_CHINA * chinese
        if least <= pair[0] / pair[1] <= most
        and lots in (None, pair[0])
        and money in (None, pair[1])
    ]
    found: tuple[float, ...] = ()
    if (1, 1) in fitting or (not chinese and least < _LOOSELY and most > 1 / _LOOSELY):
        found = (1, 1)
    elif "volume" not in usual:
        # Adjusted prices blur the ratio, though seldom fiftyfold.
        found = next(iter(fitting), (100 if chinese and least * (money or 1) > 50 else 1, 1))
    for role, unit in zip(("volume", "amount"), found, strict=False):
        units[role] = (unit, "amount over volume is a price of that day")
    return {
        role: unit for role, unit in (units | stated).items() if role in columns and unit[0] != 1
    }


def first_day_bounds(columns: Mapping[str, Floats], stamps: Stamps) -> tuple[float, float]:
    """The range of amount / (volume x price) on the first day with volume; NaN if unknown."""
    if not {"volume", "amount", "close"} <= columns.keys():
        return np.nan, np.nan
    traded = (columns["volume"] > 0) & (columns["close"] > 0)
    rows = np.flatnonzero(traded & (stamps == stamps.min(where=traded, initial=stamps.max())))
    rows = rows[columns["amount"][rows] > 0]
    if not len(rows):
        return np.nan, np.nan
    close, paid = columns["close"][rows], columns["amount"][rows] / columns["volume"][rows]
    high, low = (columns.get(name, columns["close"])[rows] for name in ("high", "low"))
    slack = _SLACK if "high" in columns else _SLACK_WITHOUT_RANGE
    least, most = paid / np.fmax(high, close), paid / np.where(low > 0, low, close)
    return float(np.median(least) / slack), float(np.median(most) * slack)


def give_a_price(columns: Mapping[str, Floats], stamps: Stamps) -> bool:
    """Whether amount over volume is roughly a price of the first day."""
    least, most = first_day_bounds(columns, stamps)
    return least < _LOOSELY and most > 1 / _LOOSELY
