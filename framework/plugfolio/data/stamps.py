"""A table's dates and times, and what to do with the rows that have none."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plugfolio.arrays import Bools
from plugfolio.data.aliases import plain
from plugfolio.data.dates import Offsets, Stamps, Unsettled, read_dates, read_offsets, read_time
from plugfolio.data.numbers import MISSING
from plugfolio.data.table import InputTable
from plugfolio.data.text import as_numpy, clean
from plugfolio.errors import InputError

_OPEN_ENDS = ("present", "current", "now", "至今")
SUMMARY = re.compile(r"(?i)(grand |sub)?total|sum|average|avg|mean|median|m(in|ax)|[合总]计|平均")


class AmbiguousDates(InputError):
    """The file does not say whether days or months come first."""


def column_dates(table: InputTable, header: str, data: Bools | None = None) -> Stamps:
    """The column on its own zone's clock. NaT for a blank, or a caption above or below.

    `data` marks rows that cannot be captions.
    """
    cells = table.fetch(header)
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        cells = pc.local_timestamp(cells)
    if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
        return as_numpy(cells, pa.timestamp("us"))
    stamps = None if "%" in (table.description["date_format"] or "") else _iso_dates(cells)
    return _written_dates(table, header, data) if stamps is None else stamps


def utc_offsets(table: InputTable, stamps: Stamps) -> Offsets:
    """How far ahead of UTC each row's stamp is written; NaT where it does not say."""
    cells = table.fetch(table.header("date"))
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        return column_dates(table, table.roles["date"]) - cells.to_numpy().astype("M8[us]")
    offsets = np.full(table.length, "NaT", "m8[us]")
    for header in filter(None, map(table.roles.get, ("date", "time"))):
        cells = table.fetch(header)
        if not pa.types.is_temporal(cells.type) and _iso_dates(cells) is None:
            codes, names = table.labels(header)
            distinct = np.full(len(names), "NaT", stamps.dtype)
            distinct[codes] = stamps
            offsets = np.where(np.isnat(offsets), read_offsets(names, distinct)[codes], offsets)
    return offsets


def row_stamps(table: InputTable) -> Stamps:
    """Each row's date and time. NaT marks a row that is not data; no other may lack a date."""
    header = table.header("date")
    stamps = column_dates(table, header)
    if (undated := np.isnat(stamps)).any():
        _check_undated(table, undated, header)
    if "time" in table.roles:
        codes, names = table.labels(table.roles["time"])
        times = np.array([read_time(name) for name in names], "m8[us]")[codes]
        if (wrong := np.isnat(times) & ~undated).any():
            raise InputError(
                table.fault(wrong.argmax(), table.roles["time"], "is not a time of day")
                + " Write it as 09:30."
            )
        stamps = np.where(times > np.timedelta64(0), stamps.astype("M8[D]") + times, stamps)
    return stamps


def _written_dates(table: InputTable, header: str, data: Bools | None) -> Stamps:
    codes, names = table.labels(header)
    date_format = table.description["date_format"]
    try:
        distinct, order = read_dates(names, date_format)
    except Unsettled as doubt:
        raise AmbiguousDates(
            table.fault((codes == doubt.position).argmax(), header, str(doubt))
            + ' Set date_format to "%d/%m/%Y", "%m/%d/%Y" or whatever the file uses.'
        ) from None
    table.description.settle("date_format", order, "the only order that fits every date")
    stamps = distinct[codes]
    wrong = np.zeros(len(names), bool)
    caption = wrong.copy()
    for code in np.flatnonzero(np.isnat(distinct)):
        said = plain(names[code])
        if not re.match(MISSING, names[code]) and said not in (plain(header), *_OPEN_ENDS):
            wrong[code] = True
            caption[code] = not re.match(r"\d|[A-Za-z]{3,9}\W+\d+\W+\d", names[code])
    outside = _outside(table, np.isnat(stamps)) if data is None else ~data
    faults = wrong[codes] & ~(caption[codes] & outside)
    if faults.any():
        cause = "is not a date"
        if "%" in (date_format or ""):
            cause += f' in the format "{date_format}"'
        raise InputError(
            table.fault(faults.argmax(), header, cause)
            + ' Correct it, or give its format, as in date_format = "%d.%m.%Y".'
        )
    return stamps


def _outside(table: InputTable, undated: Bools) -> Bools:
    """Marks the rows above the first date and below the last; none if there is no date."""
    dated = ~undated.reshape(-1, len(table.places.lines))
    after_first = np.logical_or.accumulate(dated, axis=1)
    before_last = np.logical_or.accumulate(dated[:, ::-1], axis=1)[:, ::-1]
    return (after_first ^ before_last).ravel()


def _check_undated(table: InputTable, undated: Bools, header: str) -> None:
    outside = _outside(table, undated)
    for row in np.flatnonzero(outside) if "close" in table.roles else ():
        cells = {name: clean(table.fetch(name)[row].as_py()) for name in table.headers}
        priced = re.fullmatch(r"\$?\d[\d.,]*", cells[table.roles["close"]])
        if priced and not any(map(SUMMARY.match, (cells[header], cells[table.headers[0]]))):
            cause = "is not a date, though the row has a price"
            raise InputError(f"{table.fault(row, header, cause)} Correct it or drop the row.")
    for rows, is_fault in ((undated & ~outside, True), (outside, False)):
        part = table.where(rows)
        filled = np.zeros(part.length, bool)
        for other in table.headers if part.length else ():
            if other != table.roles.get("symbol"):
                codes, names = part.labels(other)
                said = [
                    not re.match(MISSING, name) and name.lower() != other.lower() for name in names
                ]
                filled |= np.array(said)[codes]
        if filled.any():
            place = part.places[filled.argmax()]
            if is_fault:
                raise InputError(f'{place} has no date in "{header}". Add it or drop the row.')
            table.notes.append(f"{place} has no date and was left out.")


def _iso_dates(cells: pa.ChunkedArray) -> Stamps | None:
    """The cells as dates if all are in ISO form with no zone, which needs no closer look."""
    try:
        return cells.cast(pa.timestamp("us")).to_numpy() if cells.type == pa.string() else None
    except pa.ArrowInvalid:
        return None
