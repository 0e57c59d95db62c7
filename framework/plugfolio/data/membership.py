"""Who is a member of the universe on each bar, and with what weight."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd

from plugfolio.data.aliases import meanings
from plugfolio.data.companions import (
    ALWAYS,
    FOREVER,
    find_symbols,
    refuse_strangers,
    spell_dates,
    symbol_header,
)
from plugfolio.data.dates import DAY
from plugfolio.data.layout import long_form
from plugfolio.data.market import Market
from plugfolio.data.packed import stepped
from plugfolio.data.stamps import row_stamps
from plugfolio.data.table import InputTable
from plugfolio.errors import InputError, listed

_JOINS = re.compile(r"(?i)add.*|in|join.*|enter.*|include.*|\+|调入|纳入")
_LEAVES = re.compile(r"(?i)remov.*|del.*|out|drop.*|exit.*|le[af].*|exclude.*|-|调出|剔除")
_MOST_DATES_WITHOUT_REPEAT = 10


def with_membership(market: Market, tables: Sequence[InputTable]) -> Market:
    """Members from spells, dated lists, or a log of additions and removals."""
    rows = pd.concat([_spells(table, market) for table in tables], ignore_index=True)
    listed_on = np.unique(rows["start"][rows["on_list"]])
    following = np.append(listed_on, FOREVER)[listed_on.searchsorted(rows["start"], "right")]
    rows["end"] = np.where(rows["on_list"], following, rows["end"])
    codes, names = pd.factorize(rows["symbol"])
    rows["column"] = find_symbols(names, market)[codes]
    if (rows["column"] < 0).all():
        refuse_strangers(tables[0].source, list(names), market)
    rows["first"], rows["stop"] = (market.dates.searchsorted(rows[end]) for end in ("start", "end"))
    rows = rows[(rows["first"] < rows["stop"]) & (rows["symbol"] != "")].sort_values("start")
    found = rows[rows["column"] >= 0]
    # Every spell's end and then every start, so that a start on the same row counts.
    at, columns = np.append(found["stop"], found["first"]), np.tile(found["column"], 2)
    order = np.lexsort((at, columns))
    inside = np.repeat([-1, 1], len(found))[order].cumsum() > 0
    stored = {
        "member": stepped(market.shape, at[order], columns[order], inside, False, market.packed)
    }
    if found["weight"].notna().any():
        weights = np.append(np.full(len(found), np.nan), found["weight"]).astype(np.float32)
        stored["weight"] = stepped(market.shape, at, columns, weights, np.nan, market.packed)
    return market.with_columns(stored, notes=(*market.notes, *_notes(market, rows, tables[0].name)))


def _spells(table: InputTable, market: Market) -> pd.DataFrame:
    """A row for each spell. One that is `on_list` lasts until the date of the next list."""
    if table.roles.keys() >= {"date", "added", "removed"} and "symbol" not in table.roles:
        sides = [
            pd.DataFrame(
                {
                    "symbol": table.labels(table.roles[side]).spelt_out(),
                    "start": row_stamps(table),
                    "joins": side == "added",
                }
            )
            for side in ("added", "removed")
        ]
        return _from_log(_one_to_a_row(pd.concat(sides).dropna()))
    table = long_form(table, "member")
    roles = table.roles
    for side, others in (("start_date", {"date"}), ("end_date", {"delisted"})):
        if not roles.keys() & {side, *others}:
            table.refuse_unknown_dates(side)
    labels = table.symbols(symbol_header(table, market))
    known = find_symbols(labels.names, market)[labels.codes] >= 0
    start, end = spell_dates(table, known)
    is_list = "date" in roles and not roles.keys() & {"start_date", "end_date", "delisted"}
    rows = pd.DataFrame(
        {"symbol": labels.spelt_out(), "start": start, "end": end, "on_list": is_list}
    )
    rows["weight"] = np.nan
    if "weight" in roles:
        rows.loc[known, "weight"] = table.where(known).numbers(roles["weight"])
    if "action" in roles and (joins := _joins(table, rows)) is not None:
        return _from_log(rows.assign(joins=joins))
    if not is_list:
        return _with_last_days(rows, market, PurePath(table.source).parent.name == "instruments")
    if "member" in roles:
        rows.loc[~(table.flags("member") > 0), "symbol"] = ""
    else:
        rows = _one_to_a_row(rows)
        most = _MOST_DATES_WITHOUT_REPEAT if meanings(roles["date"]) else 1
        if rows["start"].nunique() > most and rows["symbol"].is_unique:
            raise InputError(
                f"{table.source} has each symbol once, so its dates can hardly be those of whole "
                f'lists. If they are joining dates, name "{roles["date"]}" start_date.'
            )
    return rows[rows["start"] > ALWAYS]


def _one_to_a_row(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(symbol=rows["symbol"].str.split(r"\s*,\s*", regex=True)).explode("symbol")


def _with_last_days(spells: pd.DataFrame, market: Market, in_qlib_store: bool) -> pd.DataFrame:
    """Ends that are a spell's last day, moved to the day after.

    They all are if spells more often start just after an end than on it, as in Qlib's lists.
    One is if the same symbol starts again just after it.
    """
    ends, starts = spells["end"].to_numpy(), np.unique(spells["start"])
    days = market.dates.to_numpy()
    next_bar = np.append(days, FOREVER)[days.searchsorted(ends + DAY)].astype("M8[D]")
    next_bar = np.where((ends >= days[0]) & (ends < days[-1]), next_bar, ends + DAY)
    follows = np.append(starts, FOREVER + 2 * DAY)[starts.searchsorted(ends, "right")] <= next_bar
    on_a_start = np.isin(ends, starts)
    inclusive = in_qlib_store or (follows & ~on_a_start).sum() > on_a_start.sum()
    own_next = spells.sort_values("start").groupby("symbol")["start"].shift(-1).sort_index()
    moved = (ends < FOREVER) & (inclusive | ((own_next > ends) & (own_next <= next_bar)))
    return spells.assign(end=np.where(moved, ends + DAY, ends))


def _joins(table: InputTable, rows: pd.DataFrame) -> np.ndarray | None:
    """Whether each row is an addition; None if the column of actions holds something else."""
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
    return joins


def _from_log(log: pd.DataFrame) -> pd.DataFrame:
    """Spells from additions and removals."""
    log = log.assign(on_list=False, weight=log.get("weight", np.nan)).sort_values(
        ["start", "joins"], ignore_index=True
    )
    log["end"] = log.groupby("symbol")["start"].shift(-1).fillna(FOREVER)
    # A symbol whose first event is a removal was there from the beginning.
    founders = log[~log.duplicated("symbol") & ~log["joins"]]
    founders = founders.assign(end=founders["start"], start=ALWAYS)
    return pd.concat([log[log["joins"]], founders]).drop(columns="joins")


def _notes(market: Market, rows: pd.DataFrame, source: str) -> list[str]:
    notes, firsts = [], rows["first"][rows["column"] >= 0]
    if not (firsts == 0).any():
        since = (
            f"before {market.dates[firsts.min()].date()}"
            if len(firsts)
            else "on any date with prices"
        )
        notes.append(f"{source} names no member {since}.")
    if len(absent := rows["symbol"][rows["column"] < 0].sort_index().unique()):
        notes.append(
            f"{len(absent)} of the {rows['symbol'].nunique()} members in {source} have no prices "
            f"({listed(absent, 3)}). If they left because they failed, results are too good."
        )
    return notes
