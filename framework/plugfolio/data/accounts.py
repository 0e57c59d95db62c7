"""Reads what belongs to an account: its holdings, and the rate that its cash is judged against."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.data.aliases import plain
from plugfolio.data.companions import find_symbols, value_header
from plugfolio.data.market import Market
from plugfolio.data.reader import Reader
from plugfolio.data.sources import Data
from plugfolio.data.stamps import SUMMARY, row_stamps
from plugfolio.data.table import InputTable
from plugfolio.errors import InputError

if TYPE_CHECKING:
    from plugfolio.data.settings import ReadSettings

_CASH = re.compile(
    r"cash|cash(and|balance|investments|equivalents).*|pendingactivity|现金|资金余额|可用资金"
)
_SWEEP = re.compile(r"(?i)\bsweep\b|money market|bank deposit|\bcash\b|\*\*")
_IN_PERCENT = re.compile(r"(?i).*(%|percent|pct).*|DGS\w+|DTB\w+|TB\dMS|FEDFUNDS|DFF|SOFR")
_HIGHEST_RATE = 0.6
_LONGEST_WAIT = pd.Timedelta(days=35)


class Holdings(NamedTuple):
    """A real account. `cash` is None if the file gives none."""

    shares: dict[str, float]
    cash: float | None
    # Positions that have no prices in the market, by their names in the file.
    outside: dict[str, float]


def read_holdings(source: Data, market: Market, settings: ReadSettings | None = None) -> Holdings:
    """Raw shares by symbol, summed over rows, and the cash that rows or a column give."""
    held: dict[str, float] = {}
    outside: dict[str, float] = {}
    cash: list[float] = []
    for table in Reader(settings).tables(source, may_be_empty=True):
        names, about = table.symbols(table.header("symbol")).spelt_out(), _descriptions(table)
        columns = find_symbols(names, market)
        totals = [bool(SUMMARY.fullmatch(name.split()[-1] if name else "")) for name in names]
        kept = (columns >= 0) | ~np.array(totals, bool)
        table, names, about, columns = table.where(kept), names[kept], about[kept], columns[kept]
        shares = table.numbers(table.header("shares"))
        worth, price = (_optional(table, role) for role in ("value", "close"))
        for row, (name, column) in enumerate(zip(names, columns, strict=True)):
            # A sweep is a fund or a deposit whose unit is worth 1, or that has no units.
            swept = _SWEEP.search(f"{name} {about[row]}") and (
                price[row] == 1 or not price[row] > 0
            )
            # CASH is a ticker too, so where it has prices, money is written as $CASH.
            if column < 0 and (_CASH.fullmatch(plain(name or about[row])) or swept):
                amount = shares[row] if np.isnan(worth[row]) else worth[row]
                if np.isnan(amount) and "cash" not in table.roles and name:
                    raise InputError(f"{table.places[row]} does not say how much {name} there is.")
                cash += [] if np.isnan(amount) else [amount]
            elif np.isnan(shares[row]) and column >= 0:
                raise InputError(f"{table.places[row]} does not say how much of {name} is held.")
            elif abs(shares[row]) > 0 and (name or about[row]):
                book, key = (
                    (held, market.symbols[column]) if column >= 0 else (outside, name or about[row])
                )
                book[key] = book.get(key, 0.0) + float(shares[row])
        if "cash" in table.roles:
            balances = table.numbers(table.roles["cash"])
            cash.extend(np.unique(balances[~np.isnan(balances)]))
    return Holdings(held, float(sum(cash)) if cash else None, outside)


def load_rates(source: Data, market: Market, settings: ReadSettings | None = None) -> Floats:
    """An annual rate for each bar, as a fraction: the last one dated on or before it."""
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "rate")
    rates = pd.concat([_rates(table) for table in Reader(settings).tables(source)]).sort_index()
    if rates.empty or rates.index[0] > market.dates[0] + _LONGEST_WAIT:
        raise InputError(
            f"risk_free has no rate as early as {market.dates[0].date()}, where the prices start. "
            "Add the earlier rates, or give one number."
        )
    return rates.to_numpy()[np.maximum(rates.index.searchsorted(market.dates, "right") - 1, 0)]


def _rates(table: InputTable) -> pd.Series:
    header, stamps = value_header(table, "rate"), row_stamps(table)
    table, stamps = table.where(~np.isnat(stamps)), stamps[~np.isnat(stamps)]
    signed = any("%" in name for name in table.labels(header).names)
    usual = 0.01 if _IN_PERCENT.fullmatch(header) and not signed else 1
    unit = (table.description["units"] or {}).get("rate")
    rates = table.numbers(header) * (unit or usual)
    if not (unit or signed) and (high := np.abs(rates) > _HIGHEST_RATE).any():
        cause = "is too high for an annual rate as a fraction, where 0.02 is 2%"
        raise InputError(
            table.fault(high.argmax(), header, cause) + " Divide it by 100, or put % in its header."
        )
    return pd.Series(rates, stamps).dropna()


def _descriptions(table: InputTable) -> np.ndarray:
    header = table.roles.get("description") or table.roles.get("name")
    return table.labels(header).spelt_out() if header else np.full(table.length, "", object)


def _optional(table: InputTable, role: str) -> Floats:
    return (
        table.read_numbers(table.roles[role])[0]
        if role in table.roles
        else np.full(table.length, np.nan)
    )
