"""Joins fundamentals as of the day that each figure was known."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats, Ints
from plugfolio.data.aliases import meanings
from plugfolio.data.bars import RESERVED
from plugfolio.data.calendar import is_intraday
from plugfolio.data.companions import symbol_columns
from plugfolio.data.dates import DAY, Stamps, read_dates, shown
from plugfolio.data.layout import UNNAMED, with_constant
from plugfolio.data.limits import refuse_over
from plugfolio.data.market import PRICES, Market
from plugfolio.data.packed import Column, stepped
from plugfolio.data.stamps import column_dates, row_stamps
from plugfolio.data.table import InputTable
from plugfolio.errors import InputError

# The end of April, when the slowest annual reports of the main markets are due.
DEFAULT_LAG_DAYS = 121
_DATES = {"date", "time", "published", "period", "year"}
_KEYS = {"symbol", "name", *_DATES}
_DAILY_SPACING = 7 * DAY


def with_fundamentals(market: Market, tables: Sequence[InputTable], lag_days: int | None) -> Market:
    """Adds each numeric column. Files with the same columns are read as parts of one table."""
    groups: dict[frozenset[str], list[InputTable]] = {}
    for table in tables:
        if not table.roles.keys() & {"symbol", "name"}:
            alone = len(tables) == len(market.symbols) == 1
            symbol = market.symbols[0] if alone else table.title
            table = with_constant(table, "symbol", symbol)
        groups.setdefault(frozenset(_fields(table)), []).append(table)
    for parts in groups.values():
        market = _joined(market, parts, DEFAULT_LAG_DAYS if lag_days is None else lag_days)
    return market


def _fields(table: InputTable) -> list[str]:
    keys = {header for role, header in table.roles.items() if role in _KEYS}
    return [
        header
        for header in table.headers
        if header not in keys and not UNNAMED.fullmatch(header)
        if not _DATES & dict(meanings(header)).keys()
    ]


def _joined(market: Market, tables: Sequence[InputTable], lag_days: int) -> Market:
    source, fields = tables[0].name, _fields(tables[0])
    first, stop = market.spans if market.packed else (0, np.full(len(market.symbols), len(market)))
    refuse_over("values", int((stop - first).sum()) * (len(fields) + len(market.stored)), source)
    column = np.concatenate(symbol_columns(tables, market))
    published, period = (np.concatenate(part) for part in zip(*map(_dates, tables), strict=True))
    lagged = np.isnat(published) & ~np.isnat(period)
    known = np.where(lagged, period + lag_days * DAY, published)
    notes = list(market.notes)
    if lagged.any():
        notes.append(
            f"{source} has figures dated only by the end of their period. Each counts as known "
            f"{lag_days} days later (publication_lag_days)."
        )
    reports = _Reports(market, column, known, period)
    columns = {}
    for header in fields:
        parts = [part for table in tables if (part := table.numbers_if_any(header)) is not None]
        if len(parts) < len(tables):
            continue
        values = np.concatenate(parts)
        if (row := reports.first_disagreement(values)) is not None:
            _refuse_repeat(tables, row, header, market.symbols[column[row]], known[row])
        name = header
        if name in {*market.stored, *RESERVED, *PRICES, "volume", "sector"}:
            name = f"{header}_{PurePath(source).stem}"
            notes.append(f'"{header}" of {source} is named "{name}", since the name is taken.')
        columns[name] = reports.as_of(values)
    if not columns:
        raise InputError(f"{source} has no column of numbers to use as fundamentals.")
    notes += [note for table in tables for note in table.notes]
    return market.with_columns(
        columns, fundamentals=(*market.fundamentals, *columns), notes=tuple(dict.fromkeys(notes))
    )


class _Reports:
    """The rows that count, in the order that they became known, and the cell of each."""

    def __init__(self, market: Market, column: Ints, known: Stamps, period: Stamps) -> None:
        rows = np.flatnonzero((column >= 0) & ~np.isnat(known))
        rows = rows[np.lexsort((period[rows].view("i8"), known[rows].view("i8"), column[rows]))]
        # A report on an earlier period, published late, must not replace a newer one.
        periods = pd.Series(period[rows].view("i8"))
        newest = periods.groupby(column[rows]).cummax()
        rows = rows[(periods >= newest).to_numpy() | np.isnat(period[rows])]
        same_symbol = np.diff(column[rows]) == 0
        spacing = np.diff(known[rows])
        same_period = np.diff(period[rows].view("i8")) == 0
        self._repeats = np.flatnonzero(same_symbol & same_period & (spacing == 0 * DAY))
        # In a daily series a blank means "no value today"; in a report, "nothing new".
        daily = same_symbol & (spacing > 0 * DAY) & (spacing <= _DAILY_SPACING)
        self._blank_counts = np.append(False, daily)[: len(rows)] & np.isnat(period[rows])
        stamps = known[rows]
        if is_intraday(market.dates):
            # A figure dated only by its day may have come out after any of that day's bars.
            stamps = np.where(stamps == stamps.astype("M8[D]"), stamps + DAY, stamps)
        self._rows, self._market = rows, market
        self._bars, self._columns = market.dates.searchsorted(stamps), column[rows]

    def first_disagreement(self, values: Floats) -> int | None:
        earlier, later = self._rows[self._repeats], self._rows[self._repeats + 1]
        differing = later[np.abs(values[earlier] - values[later]) > 0]
        return int(differing[0]) if len(differing) else None

    def as_of(self, values: Floats) -> Column:
        values = values[self._rows].astype(np.float32)
        counts, market = ~np.isnan(values) | self._blank_counts, self._market
        cells = self._bars[counts], self._columns[counts]
        return stepped(market.shape, *cells, values[counts], np.nan, market.packed)


def _dates(table: InputTable) -> tuple[Stamps, Stamps]:
    """Each row's publication date and period end, either of which may be NaT."""
    roles, blank = table.roles, np.full(table.length, "NaT", "M8[us]")
    period = _period_ends(table) if roles.keys() & {"period", "year"} else blank
    dated = "date" in roles and roles["date"] not in (roles.get("period"), roles.get("published"))
    if "published" in roles:
        undated = dated and np.isnat(period).all()
        published = column_dates(table, roles["published"])
        days = pd.DatetimeIndex(published).dropna().unique()
        if np.isnat(period).all() and not dated and len(days) > 2 and days.is_quarter_end.all():
            period = published
        # No report is out as its period ends, so such a date is only the period's.
        at_the_end = (published <= period) & (published > period - 7 * DAY)
        published = np.where(at_the_end, blank, published)
        return published, column_dates(table, roles["date"]) if undated else period
    if not dated:
        if np.isnat(period).all():
            table.header("published")
        return blank, period
    dates = row_stamps(table)
    if not np.isnat(period).all():
        return np.where(dates <= period, blank, dates), period
    # A date of unknown meaning is taken for the kind that cannot look ahead.
    named = meanings(roles["date"]) or UNNAMED.fullmatch(roles["date"]) or "date" in table.renamed
    return (dates, blank) if named and not _are_period_ends(table, dates) else (blank, dates)


def _are_period_ends(table: InputTable, dates: Stamps) -> bool:
    """Publications are spread through the month; periods end with it, bar a few fiscal years."""
    codes, days = pd.factorize(pd.DatetimeIndex(dates).dropna())
    # A fiscal year of 52 weeks ends its quarters on the weekend nearest to a month's end.
    weekends = (days.day_of_week > 4) & ((days + 7 * DAY).month != (days - 4 * DAY).month)
    if not len(days) or (days.is_month_end | weekends)[codes].mean() <= 0.8:
        return False
    fiscal = len(days) > 2 and (weekends.all() or (days.month % 3).nunique() == 1)
    if days.is_quarter_end.any() or fiscal:
        return True
    # China's reports are due at the ends of April, August and October.
    if set(days.month) != {4, 8, 10} and days.is_month_end.any():
        raise InputError(
            f'{table.source}: "{table.roles["date"]}" has the ends of months, which could be when '
            "figures came out or when their periods ended. Rename it published or period_end."
        )
    return False


def _period_ends(table: InputTable) -> Stamps:
    """Besides dates, reads 2014, 2014Q3, 201403 where no month is past 4, and a year beside Q3."""
    roles = table.roles
    texts = pd.Series(table.labels(table.header("period", "year")).spelt_out(), dtype=str)
    if not texts.str.contains(r"\d\d").any():
        if "year" not in roles:
            return np.full(table.length, "NaT", "M8[us]")
        quarters = texts.str.extract("([1-4])", expand=False).fillna("4")
        texts = table.labels(roles["year"]).spelt_out() + "Q" + quarters
    elif texts.str.fullmatch(r"(\d{4}0?[1-4])?").all():
        texts = texts.str[:4] + "Q" + texts.str[-1:]
    elif texts.str.fullmatch(r"((FY)?\d{4})?").all():
        texts = texts.str[-4:] + "Q4"
    else:
        return column_dates(table, table.header("period", "year"))
    codes, names = pd.factorize(texts.fillna(""))
    return read_dates(list(names), None)[0][codes]


def _refuse_repeat(
    tables: Sequence[InputTable], row: int, header: str, symbol: str, known: np.datetime64
) -> None:
    for table in tables:
        if row < table.length:
            cause = f"disagrees with another row of {symbol} known on {shown(known)}"
            raise InputError(f"{table.fault(row, header, cause)} Keep one of them.")
        row -= table.length
