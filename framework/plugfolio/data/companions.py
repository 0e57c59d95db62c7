"""Delistings and sectors, and what every file that goes with the prices needs."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Ints
from plugfolio.data.aliases import meanings
from plugfolio.data.dates import Stamps, shown
from plugfolio.data.layout import UNNAMED
from plugfolio.data.market import Market
from plugfolio.data.packed import row_blocks, stepped
from plugfolio.data.stamps import column_dates, row_stamps
from plugfolio.data.symbols import locate
from plugfolio.data.table import InputTable
from plugfolio.errors import InputError, listed

ALWAYS = np.datetime64("1700-01-01", "us")
FOREVER = np.datetime64("9999-12-31", "us")
# Prices that start again this many bars after a delisting are another company's.
_BARS_BEFORE_REUSE = 5


def find_symbols(names: Iterable[str], market: Market) -> Ints:
    """The market's column for each name, or -1. A ticker finds its permanent id."""
    names = list(names)
    columns = locate(names, market.symbols)
    if market.tickers:
        owners = np.array([*market.positions(market.tickers.values()), -1], np.int32)
        columns = np.where(columns < 0, owners[locate(names, list(market.tickers))], columns)
    return columns


def symbol_header(table: InputTable, market: Market) -> str:
    """The table's column of symbols. Of several, the first that names any of the market's."""
    best = table.header("symbol", "name")
    others = [name for name in table.headers if name != best and "symbol" in dict(meanings(name))]
    if others and "symbol" not in table.renamed:
        for header in (best, *others):
            if (find_symbols(table.symbols(header).names, market) >= 0).any():
                return header
    return best


def symbol_columns(tables: Sequence[InputTable], market: Market) -> list[Ints]:
    """For each table, the market's column for each row, or -1. Some row must find one."""
    labels = [table.symbols(symbol_header(table, market)) for table in tables]
    columns = [find_symbols(names, market)[codes] for codes, names in labels]
    if not any((found >= 0).any() for found in columns):
        refuse_strangers(tables[0].source, labels[0].names[1:], market)
    return columns


def value_header(table: InputTable, role: str) -> str:
    """The one column that is no date or symbol; of several, the one with this role."""
    keys = {table.roles.get(key) for key in ("date", "time", "symbol", "name")}
    others = [name for name in table.headers if name not in keys and not UNNAMED.fullmatch(name)]
    return others[0] if len(others) == 1 else table.header(role)


def with_delistings(market: Market, tables: Sequence[InputTable]) -> Market:
    """Marks each symbol from its delisting date on, or until its ticker is used again."""
    pairs = set()
    for table in tables:
        codes, names = table.symbols(symbol_header(table, market))
        dates = column_dates(table, table.header("delisted", "end_date", "date"))
        rows = market.dates.searchsorted(np.where(np.isnat(dates), FOREVER, dates))
        pairs |= set(zip(rows, find_symbols(names, market)[codes], strict=True))
    marks = changes_in(market, "delisted")
    # A delisting return in the prices has settled its symbol already.
    settled, reused = {column for _, column, _ in marks}, set()
    for row, column in sorted(pairs):
        if row < len(market) and column >= 0 and column not in settled:
            marks.append((row, column, True))
            later = np.arange(row + 1, market.spans[1][column])
            later = later[np.isfinite(market.cells("raw_close", later, column))]
            if len(later) and later[0] - row >= _BARS_BEFORE_REUSE:
                marks.append((later[0], column, False))
                reused.add(market.symbols[column])
    notes = market.notes
    if reused:
        notes += (
            f"Prices start again after a delisting for {listed(sorted(reused))}. Each can be "
            "traded again, but features mix the two companies unless the later has its own symbol.",
        )
    rows, columns, values = np.array(marks, int).reshape(-1, 3).T
    delisted = stepped(market.shape, rows, columns, values > 0, False, market.packed)
    return market.with_columns({"delisted": delisted}, notes=notes)


def changes_in(market: Market, name: str, blank: Any = False) -> list[tuple[int, int, Any]]:
    """The row, column and value wherever a stored column differs from the row before."""
    changes: list[tuple[int, int, Any]] = []
    last = np.full((1, len(market.symbols)), blank)
    for rows in row_blocks(market.shape):
        values = market.block(name, rows)
        at, columns = np.nonzero(values != np.vstack([last, values[:-1]]))
        changes += zip(at + rows.start, columns, values[at, columns], strict=True)
        last = values[-1:]
    return changes


def with_sectors(market: Market, tables: Sequence[InputTable]) -> Market:
    """The text column `sector`: on each day, the labels then in force, joined with " | "."""
    columns = symbol_columns(tables, market)
    rows = pd.concat([_sector_rows(*pair) for pair in zip(tables, columns, strict=True)])
    dated = (rows["start"] > ALWAYS).any()
    if (rows["end"] < FOREVER).any():
        rows = _snapshots(rows)
    rows = rows.drop_duplicates(["symbol", "start", "sector"]).sort_values(["start", "sector"])
    several = rows.duplicated(["symbol", "start"], keep=False)
    joined = rows[several].groupby(["symbol", "start"])["sector"]
    sector = rows["sector"].to_numpy(object, copy=True)
    sector[several] = joined.transform(lambda names: " | ".join(filter(None, names)))
    # Labels are numbered from the sector file alone, so that cutting the prices keeps the codes.
    codes, labels = pd.factorize(np.where(sector == "", None, sector))
    at = market.dates.searchsorted(rows["start"])
    sectors = stepped(market.shape, at, rows["column"], codes.astype(np.int32), -1, market.packed)
    undated = f"{tables[0].name} has no dates, so its sectors are used for earlier years too."
    return market.with_columns(
        {"sector": sectors},
        labels={**market.labels, "sector": tuple(labels)},
        notes=(*market.notes, *tables[0].notes) + (() if dated else (undated,)),
    )


def refuse_strangers(source: str, names: Sequence[str], market: Market) -> None:
    raise InputError(
        f"No symbol in {source} is in the prices. It has {listed(names, 3) or 'none'}; the prices "
        f"have {listed(market.symbols, 3)}. Check that both are of one market."
    )


def spell_dates(table: InputTable, data: Bools) -> tuple[Stamps, Stamps]:
    """Each row's start and end, where a blank or a missing column leaves that side open."""
    blank = np.full(table.length, "NaT", "M8[us]")
    if "start_date" in table.roles or ("date" in table.roles and "end_date" in table.roles):
        start = column_dates(table, table.header("start_date", "date"), data)
    else:
        start = row_stamps(table) if "date" in table.roles else blank
    closing = table.roles.get("end_date") or table.roles.get("delisted")
    end = column_dates(table, closing, data) if closing else blank
    if (backwards := end < start).any():
        row = int(backwards.argmax())
        raise InputError(
            f"{table.places[row]}: the spell ends on {shown(end[row])}, before it starts on "
            f"{shown(start[row])}. Correct the dates."
        )
    return np.where(np.isnat(start), ALWAYS, start), np.where(np.isnat(end), FOREVER, end)


def _sector_rows(table: InputTable, columns: Ints) -> pd.DataFrame:
    start, end = spell_dates(table, columns >= 0)
    # Symbols outside the market keep their own rows, which fall in a spare column.
    spelt = table.symbols(table.header("symbol", "name")).spelt_out()
    symbol = np.where(columns >= 0, columns.astype(str), "? " + spelt)
    sector = table.texts(table.header("sector")).spelt_out()
    return pd.DataFrame(
        {"symbol": symbol, "column": columns, "start": start, "end": end, "sector": sector}
    )


def _snapshots(spells: pd.DataFrame) -> pd.DataFrame:
    """For each day on which a spell starts or ends, the symbol's sectors from then on."""
    days = spells.melt(["symbol", "column"], ["start", "end"], value_name="day")
    pairs = days.drop(columns="variable").drop_duplicates().merge(spells, on=["symbol", "column"])
    in_force = (pairs["start"] <= pairs["day"]) & (pairs["day"] < pairs["end"])
    return pairs.assign(start=pairs["day"], sector=pairs["sector"].where(in_force, ""))
