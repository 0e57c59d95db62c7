"""The one path from cells to dates."""

import re
import unicodedata
from calendar import monthrange
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

Stamps = NDArray[np.datetime64]
Offsets = NDArray[np.timedelta64]

DAY = np.timedelta64(1, "D")
_ORDERS = ("dmy", "mdy", "ymd")
_NO_DATE = np.iinfo(np.int64).min
_UNREAD = (_NO_DATE,) * len(_ORDERS)
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_MICROSECONDS_A_DAY = 86_400_000_000
_SERIAL_OF_EPOCH = 25_569
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(星期|周).|(?<=\d)(st|nd|rd|th)\b")
_CLOCK = re.compile(
    r"(?:^|[t\s,_]+)(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([ap]m\b)?"
    r"\s*(?:[a-z]{1,4}|[a-z]+/[a-z_]+)?\s*(?:[+-]\d\d?:?(?:\d\d)?)?$"
)
_UNIX = r"\d{9,11}|\d{13}|\d{15,16}|\d{18,19}"
_OFFSET = re.compile(
    rf"(?i)^(?:{_UNIX}|(?!19|20)\d{{12}})(?:\.\d+)?$"
    r"|:\d\d(?:\.\d+)?\s*(?:z|utc|gmt|(?:utc|gmt)?\s*([+-])(\d\d?):?(\d\d)?)$"
)
_NAMED_ZONE = re.compile(r":\d\d(?: ?[AP]M)? ([A-Z][A-Za-z_/]+)$")
# Hours ahead of UTC. CST, IST and the like stand for several zones, and are left out.
_ABBREVIATIONS = {"EST": -5, "EDT": -4, "CDT": -5, "PST": -8, "PDT": -7, "BST": 1, "CET": 1}
_ABBREVIATIONS |= {"CEST": 2, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9}
_ABBREVIATIONS |= {"AEST": 10, "AEDT": 11}
# Taiwan counts its years from 1912.
_ROC_YEAR = re.compile(r"^\d{2,3}(?=[/年]\d\d?[/月]\d\d?日?$)")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:[t ]?(\d\d)(\d\d)(\d\d)?(?:000)?z?)?")
_QUARTER = re.compile(r"(\d{4})\W?q([1-4])|q([1-4])\W?(\d{4})")


class Unsettled(Exception):
    """Day-first and month-first both fit, or each fails somewhere. Carries a cell that shows it."""

    def __init__(self, position: int, cause: str) -> None:
        super().__init__(cause)
        self.position = position


def read_dates(texts: Sequence[str], date_format: str | None) -> tuple[Stamps, str | None]:
    """The date of each text, NaT where it is none, and the order ("dmy") if one had to be found."""
    if date_format == "roc":
        texts = [_ROC_YEAR.sub(lambda year: str(int(year[0]) + 1911), text) for text in texts]
    elif date_format and date_format not in _ORDERS:
        return _stamps([_by_format(text, date_format) for text in texts]), None
    readings = np.array([_readings(text) for text in texts], np.int64).reshape(-1, len(_ORDERS)).T
    valid = readings != _NO_DATE
    dated = valid.any(axis=0)
    fitting = [order for order in range(len(_ORDERS)) if valid[order, dated].all()]
    if not fitting:
        raise Unsettled(
            int(np.flatnonzero(dated & ~valid[valid.sum(axis=1).argmax()])[0]),
            "has its day and month in another order than the other dates",
        )
    # With two-digit years, taking days for years scatters the dates over decades.
    if len(fitting) > 1 and _ORDERS[fitting[-1]] == "ymd" and dated.any():
        spans = np.ptp(readings[fitting][:, dated], axis=1)
        fitting = fitting[:-1] if spans[-1] > spans[:-1].min() else fitting
    differing = np.flatnonzero((readings[fitting] != readings[fitting[0]]).any(axis=0))
    if len(differing):
        fitting = [order for order in fitting if _ORDERS[order] == date_format]
        if not fitting:
            raise Unsettled(int(differing[0]), "could have its day or its month first")
    return _stamps(readings[fitting[0]]), _ORDERS[fitting[0]] if len(fitting) == 1 else None


def read_offsets(texts: Sequence[str], stamps: Stamps) -> Offsets:
    """The offset from UTC that each stamp's text states, 0 for Unix time, and else NaT."""
    offsets = np.full(len(texts), "NaT", "m8[m]")
    for at, text in enumerate(texts):
        if stated := _OFFSET.search(text):
            sign, hours, minutes = stated.groups("0")
            offsets[at] = (int(hours) * 60 + int(minutes)) * (-1 if sign == "-" else 1)
        elif named := _NAMED_ZONE.search(text):
            if named[1] in _ABBREVIATIONS:
                offsets[at] = 60 * _ABBREVIATIONS[named[1]]
            elif "/" in named[1]:
                with suppress(ZoneInfoNotFoundError, ValueError):
                    ahead = ZoneInfo(named[1]).utcoffset(stamps[at].item()) or timedelta()
                    offsets[at] = ahead // timedelta(minutes=1)
    return offsets.astype("m8[us]")


def is_full_date(text: str) -> bool:
    """True for a date that could not as well be a price, a volume or a stock's code."""
    if re.fullmatch(r"\d{0,7}(\.\d*)?", text.strip()):
        return False
    return _readings(text) != _UNREAD or bool(_ROC_YEAR.match(text))


def read_time(text: str) -> np.timedelta64:
    """The time of day in "9:30", "093000" or a whole timestamp; NaT if there is none."""
    text = text.strip().lower() or "0"
    if re.fullmatch(r"\d{1,6}", text):
        digits = text.zfill(4) + "00" if len(text) <= 4 else text.zfill(6)
        text = f"{digits[:2]}:{digits[2:4]}:{digits[4:]}"
    if clock := _CLOCK.match(text):
        return np.timedelta64(_since_midnight(clock), "us")
    stamp = _stamps([max(_readings(text))])[0]
    return stamp - stamp.astype("M8[D]")


def shown(stamp: np.datetime64) -> str:
    """A date as messages give it, with its time only if it has one."""
    return str(stamp.astype("M8[s]")).replace("T", " ").removesuffix(" 00:00:00")


def _stamps(microseconds: Sequence[int] | NDArray[np.int64]) -> Stamps:
    return np.asarray(microseconds, np.int64).view("M8[us]")


def _by_format(text: str, date_format: str) -> int:
    try:
        return (datetime.strptime(text, date_format).replace(tzinfo=None) - _EPOCH) // _MICROSECOND
    except (ValueError, re.error):
        # One format serves all of a study's files, and some of them may need none.
        readings = _readings(text)
        return readings[0] if len(set(readings)) == 1 else _NO_DATE


@lru_cache(maxsize=65_536)
def _readings(text: str) -> tuple[int, ...]:
    """Microseconds since 1970 under each of `_ORDERS`."""
    text = _WEEKDAY.sub("", unicodedata.normalize("NFKC", text).lower()).strip(" ,")
    text = re.sub(r"(?<= \d\d)-(?=[ap]m$)", ":00 ", text)
    if compact := _COMPACT.fullmatch(text):
        year, month, day, hour, minute, second = compact.groups("00")
        text = f"{year}-{month}-{day} {hour}:{minute}:{second}"
    elif re.fullmatch(r"\d{5}(\.\d+)?|\d{9,19}(\.\d+)?", text):
        return (_counted(float(text)),) * len(_ORDERS)
    clock = _CLOCK.search(text)
    offset = _since_midnight(clock) if clock else 0
    days = _days(text[: clock.start()] if clock else text)
    return tuple(_NO_DATE if day is None else day * _MICROSECONDS_A_DAY + offset for day in days)


def _counted(number: float) -> int:
    """A spreadsheet's serial day, or Unix time in the unit that its size shows."""
    if number < 100_000:
        return round((number - _SERIAL_OF_EPOCH) * 86_400) * 1_000_000
    while number >= 1e10:
        number /= 1000
    return round(number * 1000) * 1000


def _since_midnight(clock: re.Match[str]) -> int:
    hour = int(clock[1]) % 12 + 12 * (clock[4] == "pm") if clock[4] else int(clock[1])
    return round((hour * 3600 + int(clock[2]) * 60 + float(clock[3] or 0)) * 1e6)


@lru_cache(maxsize=4096)
def _days(text: str) -> tuple[int | None, ...]:
    """Days since 1970 under each of `_ORDERS`. A month or a quarter stands for its last day."""
    if quarter := _QUARTER.fullmatch(text):
        text = f"{quarter[1] or quarter[4]}-{3 * int(quarter[2] or quarter[3])}"
    text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)?$", r"\1-\2-\3", text)
    parts = re.findall(r"[a-z]+|\d+", text)
    names = [part for part in parts if part.isalpha()]
    numbers = [part for part in parts if part.isdigit()]
    if names:
        if len(names) > 1 or names[0][:3] not in _MONTHS or not numbers:
            return (None,) * len(_ORDERS)
        parts = [numbers[0], str(_MONTHS.index(names[0][:3]) + 1), *numbers[1:]]
    if len(parts) == 2 and len(max(parts, key=len)) == 4:
        month, year = sorted(parts, key=len)
        return (_day(year, month, None),) * len(_ORDERS)
    if len(parts) != 3:
        return (None,) * len(_ORDERS)
    first, second, third = parts
    if len(first) == 4:
        return (_day(first, second, third),) * len(_ORDERS)
    if names:
        return (_day(third, second, first),) * len(_ORDERS)
    return _day(third, second, first), _day(third, first, second), _day(first, second, third)


def _day(year: str, month: str, day: str | None) -> int | None:
    if len(year) not in (2, 4) or max(len(month), len(day or "")) > 2:
        return None
    number = int(year) if len(year) == 4 else 1950 + (int(year) - 50) % 100
    try:
        found = date(number, int(month), int(day or monthrange(number, int(month))[1]))
    except ValueError:
        return None
    return (found - _EPOCH.date()).days if number >= 1700 else None
