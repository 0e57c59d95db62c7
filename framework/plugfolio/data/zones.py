"""Gives a daily bar its exchange's day, and puts intraday bars on one clock."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Ints, concatenated
from plugfolio.data.dates import DAY, Offsets, Stamps, shown
from plugfolio.data.stamps import utc_offsets
from plugfolio.data.symbols import currency_and_zone
from plugfolio.data.table import InputTable
from plugfolio.data.text import TextColumn
from plugfolio.errors import InputError, listed

_DAY_IN_US = 86_400_000_000
_HOUR = np.timedelta64(1, "h")
# From this time of day in UTC, it may be midnight of the next day somewhere.
_EASTERN_MIDNIGHT = 10 * _HOUR
_INDIAN_MIDNIGHT = np.timedelta64(18 * 60 + 30, "m")
_RIYADH_CLOSE = 15 * _HOUR
_OPEN_ON_SUNDAYS = ("Africa/Cairo", "Asia/Jerusalem", "Asia/Qatar", "Asia/Riyadh")
_FRIDAY, _SUNDAY = 4, 6


class Times:
    """Each row's time on its own clock, how far that is ahead of UTC, and whether it is in UTC.

    A time in UTC, unlike the others, does not tell which day it was at the exchange.
    """

    def __init__(self, table: InputTable, stamps: Stamps, symbols: TextColumn) -> None:
        self.stamps = stamps
        self.offsets: Offsets | None = None
        self.in_utc: Bools | None = None
        # Dividing is several times faster than taking the remainder.
        timed = stamps.view("i8") // _DAY_IN_US * _DAY_IN_US != stamps.view("i8")
        if not timed.any():
            return
        self.stamps, self.offsets = stamps.copy(), utc_offsets(table, stamps)
        self.in_utc = self.offsets == 0 * _HOUR
        # A symbol whose every time is midnight has dates alone, which no zone may move.
        has_times = np.bincount(symbols.codes, timed, len(symbols.names))[symbols.codes] > 0
        zones = _zones(table, symbols.names)
        for zone in set(zones) - {""}:
            rows = (np.array(zones) == zone)[symbols.codes] & has_times
            self.stamps[rows], self.offsets[rows] = _in_zone(stamps[rows], self.offsets[rows], zone)
            self.in_utc[rows] = False


def on_one_clock(
    times: Sequence[Times], columns: Ints, symbols: Sequence[str], source: str, notes: list[str]
) -> tuple[Stamps, pd.Series | None]:
    """Each row's place on the calendar, NaT to leave it out, and the calendar's offset from UTC."""
    stamps = concatenated([one.stamps for one in times])
    if all(one.offsets is None for one in times):
        return stamps, None
    stamps = stamps.copy()
    offsets, in_utc = np.full(len(stamps), "NaT", "m8[us]"), np.zeros(len(stamps), bool)
    for one, stop in zip(times, np.cumsum([len(one.stamps) for one in times]), strict=True):
        if one.offsets is not None:
            rows = slice(stop - len(one.stamps), stop)
            offsets[rows], in_utc[rows] = one.offsets, one.in_utc
    quotes = _live_quotes(stamps, columns)
    if quotes is None:
        _refuse_unknown_zones(stamps, np.isnat(offsets), columns, symbols, source)
        return _by_instant(stamps, offsets)
    if quotes.any():
        notes.append(
            f"Quotes taken during a day that also has a bar are left out: {quotes.sum():,}, from "
            f"{shown(stamps[quotes].min())}."
        )
    in_utc |= _eastern_midnights(stamps, np.isnat(offsets), columns, symbols, notes)
    in_utc &= (stamps != stamps.astype("M8[D]")) & (columns >= 0) & ~quotes
    stamps[in_utc] = _at_the_exchange(stamps[in_utc], columns[in_utc], symbols, source)
    return np.where(quotes, np.datetime64("NaT"), stamps.astype("M8[D]")).astype("M8[us]"), None


def on_clock_of(
    dates: pd.DatetimeIndex, clock: Offsets | None, stamps: Stamps, offsets: Offsets | None
) -> Stamps:
    """`stamps` of another file on the clock of `dates`, where both know their offsets from UTC."""
    if clock is None or offsets is None:
        return stamps
    rows = (dates.to_numpy() - clock).searchsorted(stamps - offsets, "right") - 1
    return np.where(np.isnat(offsets), stamps, stamps - offsets + clock[np.maximum(rows, 0)])


def _zones(table: InputTable, symbols: Sequence[str]) -> list[str]:
    """The zone that `timezone` gives each symbol: that of the longest pattern that fits, or ""."""
    given = table.description["timezone"] or {}
    patterns = given if isinstance(given, Mapping) else {"*": given}
    ordered = sorted(patterns, key=len, reverse=True)
    return [
        next((patterns[key] for key in ordered if fnmatchcase(name, key)), "") for name in symbols
    ]


def _in_zone(stamps: Stamps, offsets: Offsets, zone: str) -> tuple[Stamps, Offsets]:
    """The same instants on the clock of `zone`. Times with no offset are on it already."""
    bare = pd.DatetimeIndex(stamps).tz_localize(zone, np.ones(len(stamps), bool), "shift_forward")
    instants = np.where(np.isnat(offsets), bare.tz_convert(None), stamps - offsets)
    local = pd.DatetimeIndex(instants, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()
    return local, local - instants


def _live_quotes(stamps: Stamps, columns: Ints) -> Bools | None:
    """Marks the odd second row of a day among daily bars. None if the bars are intraday."""
    rows = pd.DataFrame({"column": columns, "day": stamps.astype("M8[D]"), "stamp": stamps})
    # Most intraday files show it at once.
    if (rows[:1000].drop_duplicates().groupby(["column", "day"]).size() > 2).any():
        return None
    days = rows.groupby(["column", "day"])["stamp"]
    first, last = days.transform("min"), days.transform("max")
    bars = np.where(first == rows["day"], first, last)
    several = (first != last).to_numpy()
    between = ((stamps != first) & (stamps != last)).any()
    return None if between or several.sum() > len(stamps) / 2 else stamps != bars


def _may_be_midnight(times: Offsets) -> Bools:
    on_the_hour = times % _HOUR == 0 * _HOUR
    return (times >= _EASTERN_MIDNIGHT) & (on_the_hour | (times == _INDIAN_MIDNIGHT))


def _eastern_midnights(
    stamps: Stamps, bare: Bools, columns: Ints, symbols: Sequence[str], notes: list[str]
) -> Bools:
    """Marks the daily bars with no zone that are in UTC, as no exchange of theirs has Sundays."""
    times, weekdays = stamps - stamps.astype("M8[D]"), pd.DatetimeIndex(stamps).day_of_week
    late = bare & (columns >= 0) & _may_be_midnight(times)
    behind = np.setdiff1d(columns[late & (weekdays == _SUNDAY)], columns[weekdays == _FRIDAY])
    zones = np.array([currency_and_zone(symbol)[1] for symbol in symbols])
    if unplaced := [symbols[column] for column in behind if not zones[column]]:
        notes.append(
            f"{listed(unplaced, 3)}: bars from Sunday to Thursday keep their days up to 15:00, and "
            "are midnights in UTC if later. Set timezone if the times are the exchange's own."
        )
    shut = np.where((zones == "")[columns], times > _RIYADH_CLOSE, True)
    return late & shut & np.isin(columns, behind[~np.isin(zones[behind], _OPEN_ON_SUNDAYS)])


def _at_the_exchange(stamps: Stamps, columns: Ints, symbols: Sequence[str], source: str) -> Stamps:
    """Daily bars that are timed in UTC, moved to the day that it was at their exchange."""
    zones = np.array([currency_and_zone(symbol)[1] for symbol in symbols])[columns]
    for zone in set(np.unique(zones)) - {""}:
        rows = zones == zone
        stamps[rows] = _in_zone(stamps[rows], np.zeros(rows.sum(), "m8[us]"), zone)[0]
    times = stamps - stamps.astype("M8[D]")
    late = np.flatnonzero((zones == "") & _may_be_midnight(times))
    rows = pd.DataFrame({"stamp": stamps[late], "time": times[late]}, late).sort_values("stamp")
    # Such a time is a close on its own day if Fridays trade, and else midnight of the next day.
    usual = rows.groupby(columns[rows.index])["time"].transform("first")
    for _, alike in rows.groupby(usual):
        weekdays = set(alike["stamp"].dt.day_of_week)
        if _FRIDAY in weekdays:
            continue
        if _SUNDAY not in weekdays:
            raise InputError(
                f"{source}: {symbols[columns[alike.index[0]]]} has a daily bar at "
                f"{shown(stamps[alike.index[0]])} UTC, which is that day or the next, depending on "
                'its time zone. Name the zone, as in timezone = "Asia/Tokyo".'
            )
        stamps[alike.index] += DAY
    return stamps


def _refuse_unknown_zones(
    stamps: Stamps, bare: Bools, columns: Ints, symbols: Sequence[str], source: str
) -> None:
    """Times with no zone may share a row only if their symbols could be of one place."""
    if not bare.any() or len(symbols) == 1:
        return
    # A ticker of letters alone is taken for American, and anything else with no suffix for local.
    zones = {
        currency_and_zone(f"{symbol}.US" if symbol.isalpha() and len(symbol) < 6 else symbol)[1]
        for symbol in symbols
    }
    # The offsets of a winter's day stand for the zones, so that Paris goes with Frankfurt.
    places = {pd.Timestamp("2020-01-15", tz=zone).utcoffset() for zone in zones - {""}}
    times = stamps - stamps.astype("M8[D]")
    sessions = {(times[rows].min(), times[rows].max()) for rows in (bare, ~bare) if rows.any()}
    if len(places) > 1 or len(sessions) > 1:
        raise InputError(
            f"{source}: the times of {symbols[columns[bare].max()]} have no zone, and "
            f"{listed(symbols, 3)} may trade in different ones. Name each, as in timezone = "
            '{ "*" = "America/New_York", "*.L" = "Europe/London" }, or one for all.'
        )


def _by_instant(stamps: Stamps, offsets: Offsets) -> tuple[Stamps, pd.Series | None]:
    """Intraday bars on the clock of the earliest one, which follows daylight saving overnight."""
    known = ~np.isnat(offsets)
    if not known.any():
        return stamps, None
    instants = stamps[known] - offsets[known]
    distinct, first, codes = np.unique(instants, return_index=True, return_inverse=True)
    clock, own = np.empty(len(distinct), "m8[us]"), offsets[known][first]
    sessions = np.flatnonzero(np.diff(distinct) >= 2 * _HOUR) + 1
    offset = own[0]
    for start, stop in zip([0, *sessions], [*sessions, len(distinct)], strict=True):
        offset = own[start] if abs(own[start] - offset) <= _HOUR else offset
        clock[start:stop] = offset
    stamps[known] = instants + clock[codes]
    return stamps, pd.Series(clock, distinct + clock)
