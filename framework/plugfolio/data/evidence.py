"""Finds the columns that tell of corporate actions, and whether the prices hold those already."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats, Ints
from plugfolio.data.aliases import plain
from plugfolio.data.dates import Stamps
from plugfolio.data.description import BY_VENDOR, PRESUMED
from plugfolio.data.market import PRICES
from plugfolio.data.table import InputTable
from plugfolio.data.units import first_day_bounds

_RETURNS = ("total_return", "delisting_return", "change", "percent_change")
# No header has these roles unless a vendor or the user says so.
_FACTORS = ("split_divisor", "split_gain", "split_factor", "dividend_factor", "applied_factor")
SPECIAL_ROLES = (*_RETURNS, *_FACTORS, "traded_close")
_RUNNING = ("adj_factor", "adj_close", "adj_divisor")
# What is still to be applied, by what the prices are adjusted for. A previous close is adjusted
# along with the close, so it can always be asked.
_ALWAYS = ("pre_close", "delisting_return")
_UNNAMED = ("file_factor", "file_return")
_DIVIDENDS = (*_ALWAYS, "adj_close", "total_return", "dividend", "dividend_factor", "adj_factor")
_SPLITS = ("adj_divisor", "split", "split_divisor", "split_gain")
_EVERYTHING = (*_DIVIDENDS, *_SPLITS, *_UNNAMED, "change")
_TO_APPLY = {"all": _ALWAYS, "splits": _DIVIDENDS, "none": _EVERYTHING, None: _EVERYTHING}
# How two of a kind combine.
_DAILY_EVENTS = {
    "dividend": np.add,
    "split_gain": np.add,
    "split": np.multiply,
    "split_divisor": np.multiply,
}
_COMPLETE = {"adj_close", "adj_factor", "total_return"}
_RETURN = re.compile(r"(daily|total)?ret(urns?)?|pctch(an)?ge?|change(pct|percent|ratio)|涨跌幅")
_LOOKALIKES = {
    "dividend": re.compile(
        r"(cash|ex)?div(?!is)(?!.*(yield|yld|ttm|rat|pay))|distrib|.*(分红|派息)"
    ),
    "split": re.compile(r"(stock|share)?split|retx$|stkdiv|(adj|cum).*fac|.*(送股|转增)"),
    "open": re.compile(r"(?!.*open(int|time)|timeopen).*(open|开盘)"),
    "volume": re.compile(r".*(volume|成交量)"),
}


def take_evidence(table: InputTable, numbers: dict[str, Floats]) -> dict[str, Floats]:
    """Those columns by role. Running factors leave `numbers`: their level foretells splits."""
    found = {role: numbers.pop(role) for role in _RUNNING if role in numbers}
    for role in sorted(table.roles.keys() & {"split", "dividend"}):
        # A column of words is something else, but "2:1" is a split that would be lost.
        if not found and re.search(r"\d", "".join(table.labels(table.roles[role]).names)):
            table.numbers(table.roles[role])
    units = table.description.vendor.units | (table.description["units"] or {})
    for role in numbers.keys() & {"pre_close", "split", "dividend"}:
        found[role] = numbers[role] * units[role] if role in units else numbers[role]
    for role in table.roles.keys() & SPECIAL_ROLES:
        found[role] = table.read_numbers(table.roles[role])[0] * units.get(role, 1)
    if "split_factor" in found:
        running = found.pop("split_factor")
        found["adj_divisor"] = 1 / np.where(running > 0, running, np.nan)
    close = numbers["close"]
    if "percent_change" in found:
        with np.errstate(divide="ignore", invalid="ignore"):
            found.setdefault(
                "change", close - (close / (1 + found["percent_change"] / 100)).round(3)
            )
        del found["percent_change"]
    if found.keys() <= {"delisting_return"}:
        alike = [name for name in numbers if _RETURN.fullmatch(plain(name).removeprefix("file"))]
        if alike and not table.description["vendor"]:
            found["file_return"] = numbers[alike[0]]
    if "delisting_row" in table.roles and "total_return" in found:
        last = table.flags("delisting_row") > 0
        found["delisting_return"] = np.where(last, found["total_return"], np.nan)
        numbers["close"] = np.where(last, np.nan, close)
    if "applied_factor" in found:
        numbers.pop("file_factor", None)
        _restore(table, numbers, found, found["applied_factor"])
    elif "traded_close" in found:
        scale = close / np.where(found["traded_close"] > 0, found["traded_close"], np.nan)
        if _restore(table, numbers, found, scale):
            table.description.settle("adjusted", "none", "restored from the close as traded")
    elif "file_factor" in numbers:
        found["file_factor"] = numbers["file_factor"]
    return found


def still_to_apply(
    table: InputTable,
    numbers: dict[str, Floats],
    found: dict[str, Floats],
    stamps: Stamps,
    region: str,
) -> dict[str, Floats]:
    """Settle what the prices are adjusted for, if anything tells, and keep the rest of `found`."""
    described, vendor = table.description, table.description.vendor
    for column, meaning in vendor.adjusted_by.items():
        if header := table.spelt(column):
            stated = filter(None, map(meaning.get, table.labels(header).names))
            described.settle("adjusted", min(stated, default=None), BY_VENDOR)
    # Chinese vendors adjust prices and leave volume and amount as they were.
    least, most = first_day_bounds(numbers, stamps) if region == "cn" else (np.nan, np.nan)
    factors = found.keys() - {"pre_close", "change", *_UNNAMED}
    if (least > 1 or most < 1) and ("pre_close" in found or not factors):
        described.settle("adjusted", "all", "amount over volume is no price of that day")
    # This is yfinance's header, and only prices that are off the tick can hold its dividends.
    if table.roles.get("dividend") == "Dividends" and found.keys() == {"dividend"}:
        cents = 100 * numbers["close"][stamps == stamps.min()]
        if not np.allclose(cents, cents.round(), 3e-7, 0, equal_nan=True):
            described.settle("adjusted", "all", "yfinance's header, and prices off the tick")
    # A vendor whose prices usually hold everything has sent others, if a factor comes with them.
    if vendor.adjusted != "all" or found.keys() <= {"pre_close"}:
        described.settle("adjusted", vendor.adjusted, BY_VENDOR)
    # Without a factor this proves nothing: adjusted prices pass it since their last dividend.
    if factors and least <= 1 <= most:
        described.settle("adjusted", "none", "amount over volume is a price of that day")
    if "adj_close" not in found and factors & {"adj_factor", "adj_divisor", "split"}:
        described.settle("adjusted", "none", PRESUMED)
    kept = {role: found[role] for role in _TO_APPLY[described["adjusted"]] if role in found}
    if "change" in kept:
        kept.setdefault("pre_close", (numbers["close"] - kept.pop("change")).round(6))
    _note_unused(table, kept)
    return kept


def move_to_priced_rows(
    found: dict[str, Floats], close: Floats, symbols: Ints, stamps: Stamps
) -> None:
    """A dividend or split on a row with no price counts at its symbol's next price."""
    for role in found.keys() & _DAILY_EVENTS:
        combine = _DAILY_EVENTS[role]
        happened = (found[role] > 0) & (found[role] != combine.identity)
        if not (stranded := happened & ~(close > 0)).any():
            continue
        rows = pd.DataFrame({"stamp": stamps, "symbol": symbols}).reset_index().sort_values("stamp")
        sides = rows[stranded[rows.index]], rows[close[rows.index] > 0]
        pairs = pd.merge_asof(*sides, on="stamp", by="symbol", direction="forward").dropna()
        values = np.where(happened & ~stranded, found[role], combine.identity)
        combine.at(values, pairs["index_y"].to_numpy(int), found[role][pairs["index_x"]])
        found[role] = values


def _restore(
    table: InputTable, numbers: dict[str, Floats], found: dict[str, Floats], scale: Floats
) -> bool:
    """Bring back prices and volumes as traded, from prices that were multiplied by `scale`."""
    if not (scale > 0)[numbers["close"] > 0].all():
        table.notes.append(
            f"{table.name} lacks a factor on some rows, so its prices stay adjusted."
        )
        return False
    scale = np.where(scale > 0, scale, np.nan)
    holds_splits_alone = table.description.vendor.adjusted == "splits"
    if "adj_close" not in found and "dividend" in found and holds_splits_alone:
        found["adj_divisor"], found["dividend"] = 1 / scale, found["dividend"] / scale
    else:
        found.setdefault("adj_close", numbers["close"])
    for name in numbers.keys() & {*PRICES, "vwap", "volume"}:
        values = numbers[name] * scale if name == "volume" else numbers[name] / scale
        # Single precision leaves a price just off its tick.
        numbers[name] = np.where(
            np.isclose(values, values.round(3), 3e-7, 0), values.round(3), values
        )
    return True


def _note_unused(table: InputTable, applied: Collection[str]) -> None:
    """Name each column that looks like a dividend, split, open or volume and plays no part."""
    complete = any(role in applied for role in table.roles.keys() & _COMPLETE)
    for role, pattern in _LOOKALIKES.items():
        is_action = role in ("dividend", "split")
        if (complete or role in applied) if is_action else role in table.roles:
            continue
        free = [name for name in table.headers if name not in table.roles.values()]
        alike = (name for name in free if pattern.match(plain(name)))
        if not (header := table.roles.get(role) or next(alike, None)):
            continue
        if is_action and role not in _TO_APPLY[table.description["adjusted"]]:
            table.notes.append(f'"{header}" is not applied: the prices hold it already.')
        elif role not in table.roles:
            table.notes.append(
                f'"{header}" is kept only as an extra column. If it is the {role}, set '
                f'columns = {{ {role} = "{header}" }}.'
            )
