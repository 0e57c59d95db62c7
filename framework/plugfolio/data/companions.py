"""Membership, delistings and sectors, laid on a market's dates and symbols."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Ints, carry_forward
from plugfolio.data.aliases import meanings
from plugfolio.data.dates import Stamps, shown
from plugfolio.data.layout import long_form
from plugfolio.data.market import Market
from plugfolio.data.packed import Cells, Column
from plugfolio.data.symbols import locate
from plugfolio.data.table import Table
from plugfolio.errors import InputError, listed

_ALWAYS = np.datetime64("1700-01-01", "us")
_FOREVER = np.datetime64("9999-12-31", "us")
_JOINS = re.compile(r"(?i)add.*|in|join.*|enter.*|include.*|\+|调入|纳入")
_LEAVES = re.compile(r"(?i)remov.*|del.*|out|drop.*|exit.*|le[af].*|exclude.*|-|调出|剔除")
_MOST_DATES_WITHOUT_REPEAT = 10


def symbol_columns(tables: Sequence[Table], market: Market) -> list[Ints]:
    """For each table, the market's column for each row, or -1. Some row must find one."""
    labels = [table.symbols(table.header("symbol", "name")) for table in tables]
    columns = [locate(names, market.symbols)[codes] for codes, names in labels]
    if not any((found >= 0).any() for found in columns):
        _refuse_strangers(tables[0].source, labels[0].names[1:], market)
    return columns


def with_membership(market: Market, tables: Sequence[Table]) -> Market:
    """Members from spells, dated lists, or a log of additions and removals."""
    rows = pd.concat([_membership_rows(long_form(table, "member"), market) for table in tables])
    listed_on = np.unique(rows["start"][rows["on_list"]])
    following = np.append(listed_on, _FOREVER)[listed_on.searchsorted(rows["start"], "right")]
    rows["end"] = np.where(rows["on_list"], following, rows["end"])
    codes, names = pd.factorize(rows["symbol"])
    rows["column"] = locate(names, market.symbols)[codes]
    if (rows["column"] < 0).all():
        _refuse_strangers(tables[0].source, list(names), market)
    rows["first"], rows["stop"] = (market.dates.searchsorted(rows[end]) for end in ("start", "end"))
    rows = rows[(rows["first"] < rows["stop"]) & (rows["symbol"] != "")]
    found = rows[rows["column"] >= 0]
    changes = np.zeros((len(market) + 1, len(market.symbols)), np.int16)
    np.add.at(changes, (found["first"], found["column"]), 1)
    np.add.at(changes, (found["stop"], found["column"]), -1)
    member = changes.cumsum(axis=0, dtype=np.int16)[:-1] > 0
    notes = _membership_notes(market, member, rows, tables[0].name)
    columns: dict[str, Any] = {"member": member}
    if found["weight"].notna().any():
        columns["weight"] = _weights(found, market.shape)
    return market.with_columns(columns, notes=(*market.notes, *notes))


def _weights(spells: pd.DataFrame, shape: tuple[int, int]) -> Column:
    """Each spell's weight, from its first row up to its stop."""
    spells = spells.sort_values("start")
    ends = spells[spells["stop"] < shape[0]]
    rows = np.concatenate([ends["stop"], spells["first"]])
    columns = np.concatenate([ends["column"], spells["column"]])
    values = np.concatenate([np.full(len(ends), np.nan), spells["weight"]]).astype(np.float32)
    return Cells(shape, rows, columns).column(values, np.nan, carry=True)


def with_delistings(market: Market, tables: Sequence[Table]) -> Market:
    """Marks each symbol from its delisting date on."""
    first = np.full(len(market.symbols) + 1, len(market))
    for table in tables:
        codes, names = table.symbols(table.header("symbol"))
        dates = table.dates(table.header("delisted", "end_date", "date"))
        rows = market.dates.searchsorted(np.where(np.isnat(dates), _FOREVER, dates))
        np.minimum.at(first, locate(names, market.symbols)[codes], rows)
    return market.with_columns({"delisted": np.arange(len(market))[:, None] >= first[:-1]})


def with_sectors(market: Market, tables: Sequence[Table]) -> Market:
    """The text column `sector`: on each day, the labels then in force, joined with " | "."""
    columns = symbol_columns(tables, market)
    rows = pd.concat([_sector_rows(*pair) for pair in zip(tables, columns, strict=True)])
    dated = (rows["start"] > _ALWAYS).any()
    if (rows["end"] < _FOREVER).any():
        rows = _snapshots(rows)
    rows = rows.drop_duplicates(["symbol", "start", "sector"]).sort_values(["start", "sector"])
    several = rows.duplicated(["symbol", "start"], keep=False)
    joined = rows[several].groupby(["symbol", "start"])["sector"]
    sector = rows["sector"].to_numpy(object, copy=True)
    sector[several] = joined.transform(lambda names: " | ".join(filter(None, names)))
    # Labels are numbered from the sector file alone, so that cutting the prices keeps the codes.
    codes, labels = pd.factorize(np.where(sector == "", None, sector))
    unset = -2
    grid = np.full((len(market) + 1, len(market.symbols) + 1), unset, np.int32)
    grid[0] = -1
    grid[market.dates.searchsorted(rows["start"]), rows["column"]] = codes
    grid = np.ascontiguousarray(grid[:-1, :-1])
    undated = f"{tables[0].name} has no dates, so its sectors are used for earlier years too."
    return market.with_columns(
        {"sector": carry_forward(grid, grid != unset)},
        labels={**market.labels, "sector": tuple(labels)},
        notes=market.notes if dated else (*market.notes, undated),
    )


def _refuse_strangers(source: str, names: Sequence[str], market: Market) -> None:
    raise InputError(
        f"No symbol in {source} is in the prices. It has {listed(names, 3) or 'none'}; the prices "
        f"have {listed(market.symbols, 3)}. Check that both are of one market."
    )


def _spell_dates(table: Table, data: Bools) -> tuple[Stamps, Stamps]:
    """Each row's start and end, where a blank or a missing column leaves that side open."""
    blank = np.full(table.length, "NaT", "M8[us]")
    if "start_date" in table.roles or ("date" in table.roles and "end_date" in table.roles):
        start = table.dates(table.header("start_date", "date"), data)
    else:
        start = table.stamps() if "date" in table.roles else blank
    closing = table.roles.get("end_date") or table.roles.get("delisted")
    end = table.dates(closing, data) if closing else blank
    if (backwards := end < start).any():
        row = int(backwards.argmax())
        raise InputError(
            f"{table.places[row]}: the spell ends on {shown(end[row])}, before it starts on "
            f"{shown(start[row])}. Correct the dates."
        )
    return np.where(np.isnat(start), _ALWAYS, start), np.where(np.isnat(end), _FOREVER, end)


def _membership_rows(table: Table, market: Market) -> pd.DataFrame:
    roles = table.roles
    for side, known in (("start_date", {"date"}), ("end_date", {"delisted"})):
        if not roles.keys() & {side, *known}:
            table.refuse_unknown_dates(side)
    labels = table.symbols(table.header("symbol"))
    start, end = _spell_dates(table, locate(labels.names, market.symbols)[labels.codes] >= 0)
    symbols = labels.spelt_out()
    is_list = "date" in roles and not roles.keys() & {"start_date", "end_date", "delisted"}
    rows = pd.DataFrame({"symbol": symbols, "start": start, "end": end, "on_list": is_list})
    rows["weight"] = table.numbers(roles["weight"]) if "weight" in roles else np.nan
    if "action" in roles and (log := _from_log(table, rows)) is not None:
        return log
    if is_list and "member" in roles:
        rows.loc[~(table.flags("member") > 0), "symbol"] = ""
    elif is_list:
        rows = rows.assign(symbol=rows["symbol"].str.split(r"\s*,\s*", regex=True)).explode(
            "symbol"
        )
        most = _MOST_DATES_WITHOUT_REPEAT if meanings(roles["date"]) else 1
        if rows["start"].nunique() > most and rows["symbol"].is_unique:
            raise InputError(
                f"{table.source} has each symbol once, so its dates can hardly be those of whole "
                f'lists. If they are joining dates, name "{roles["date"]}" start_date.'
            )
    return rows[rows["start"] > _ALWAYS] if is_list else rows


def _from_log(table: Table, rows: pd.DataFrame) -> pd.DataFrame | None:
    """Spells from additions and removals; None if the column of actions holds something else."""
    codes, names = table.labels(table.roles["action"])
    joins, leaves = (
        np.array([bool(words.fullmatch(name)) for name in names])[codes]
        for words in (_JOINS, _LEAVES)
    )
    if not (joins | leaves).any():
        return None
    if (unknown := ~joins & ~leaves & (rows["symbol"] != "").to_numpy()).any():
        cause = 'is neither "add" nor "remove"'
        raise InputError(table.fault(unknown.argmax(), table.roles["action"], cause))
    log = rows.assign(joins=joins, on_list=False).sort_values(["start", "joins"])
    log["end"] = log.groupby("symbol")["start"].shift(-1).fillna(_FOREVER)
    # A symbol whose first event is a removal was there from the beginning.
    founders = log[~log.duplicated("symbol") & ~log["joins"]]
    founders = founders.assign(end=founders["start"], start=_ALWAYS)
    return pd.concat([log[log["joins"]], founders]).drop(columns="joins")


def _membership_notes(market: Market, member: Bools, rows: pd.DataFrame, source: str) -> list[str]:
    notes = []
    if not member[0].any():
        days = np.flatnonzero(member.any(axis=1))
        since = f"before {market.dates[days[0]].date()}" if len(days) else "on any date with prices"
        notes.append(f"{source} names no member {since}.")
    if len(absent := rows["symbol"][rows["column"] < 0].unique()):
        notes.append(
            f"{len(absent)} of the {rows['symbol'].nunique()} members in {source} have no prices "
            f"({listed(absent, 3)}). If they left because they failed, results are too good."
        )
    return notes


def _sector_rows(table: Table, columns: Ints) -> pd.DataFrame:
    start, end = _spell_dates(table, columns >= 0)
    # Symbols outside the market keep their own rows, which fall in a spare column.
    spelt = table.symbols(table.header("symbol", "name")).spelt_out()
    symbol = np.where(columns >= 0, columns.astype(str), "? " + spelt)
    sector = table.labels(table.header("sector")).spelt_out()
    return pd.DataFrame(
        {"symbol": symbol, "column": columns, "start": start, "end": end, "sector": sector}
    )


def _snapshots(spells: pd.DataFrame) -> pd.DataFrame:
    """For each day on which a spell starts or ends, the symbol's sectors from then on."""
    days = spells.melt(["symbol", "column"], ["start", "end"], value_name="day")
    pairs = days.drop(columns="variable").drop_duplicates().merge(spells, on=["symbol", "column"])
    in_force = (pairs["start"] <= pairs["day"]) & (pairs["day"] < pairs["end"])
    return pairs.assign(start=pairs["day"], sector=pairs["sector"].where(in_force, ""))
