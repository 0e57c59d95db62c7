"""The factor that turns raw prices into adjusted ones, from whatever a file offers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.data.dates import shown
from plugfolio.errors import InputError

# Single precision in both prices, and a vendor's own arithmetic, leave this much in their ratio.
_NOISE = 2e-6
_SMALLEST_DIVIDEND = 1e-4
_LARGEST_DIVIDEND = 1.1
_CENT = 0.0101
# No day's trading imitates or hides a step this large, so prices can be checked against it.
_LARGE_STEP = 1.25
_LARGE_SPLIT = 1.45
_DAYS_MOVE = 0.15
_MOST_DAYS_LOST = 3
_MONTHS_WITHOUT_CHINESE_HOLIDAYS = (3, 7, 8, 11)
_OTHER_READINGS = (
    'If the prices are adjusted already, set adjusted = "all". Name the column adj_divisor if '
    "prices should be divided by it, or split if it gives each split on the first day of the new "
    'price, as in columns = { split = "<its header>" }.'
)
_UNAPPLIED = (
    'The column "factor" is not applied, since prices beside it are usually adjusted already. '
    'If these are raw, set columns = { adj_factor = "factor" }.'
)


@dataclass
class Listings:
    """The rows that have a price, by symbol and then by date. Every array has a value for each."""

    rows: Ints
    columns: Ints
    values: dict[str, Floats]
    dates: pd.DatetimeIndex
    symbols: Sequence[str]
    source: str
    notes: list[str]
    chinese: bool
    # What the user or the vendor says that the prices are adjusted for; and what else shows it.
    stated: str | None
    adjusted: str | None
    # What the checks here find them to be adjusted for.
    shown: set[str] = field(default_factory=set)

    def __getitem__(self, name: str) -> Floats:
        return self.values[name]

    @cached_property
    def starts(self) -> Ints:
        """Where each symbol's rows begin."""
        return np.flatnonzero(np.append(True, self.columns[1:] != self.columns[:-1]))

    def only(self, kept: Bools) -> "Listings":
        if kept.all():
            return self
        values = {name: column[kept] for name, column in self.values.items()}
        return replace(self, rows=self.rows[kept], columns=self.columns[kept], values=values)

    def before(self, values: Floats | Ints) -> Floats:
        """The value on the symbol's previous row; NaN on its first."""
        shifted = np.empty(len(values))
        shifted[1:] = values[:-1]
        shifted[self.starts] = np.nan
        return shifted

    def carried(self, values: Floats) -> Floats:
        """Positive values, each standing in for the symbol's later blanks. NaN before its first."""
        known = values > 0
        if known.all():
            return values
        return pd.Series(np.where(known, values, np.nan)).groupby(self.columns).ffill().to_numpy()

    def steps(self, levels: Floats) -> Floats:
        """Each of a running factor's values over the one before; 1 where either is unknown."""
        levels = self.carried(levels)
        return np.nan_to_num(levels / self.before(levels), nan=1.0, copy=False)

    def running(self, steps: Floats) -> Floats:
        """Each symbol's running product of `steps`, from 1 on its first row."""
        steps[self.starts] = 1
        return np.concatenate([part.cumprod() for part in np.split(steps, self.starts[1:])])

    def anchored(self, levels: Floats) -> Floats:
        """A running factor as 1 until its first value, so that its level foretells no split."""
        levels = self.carried(levels)
        first = np.isnan(self.before(levels)) & ~np.isnan(levels)
        anchors = np.ones(len(self.symbols))
        anchors[self.columns[first]] = levels[first]
        return np.nan_to_num(levels / anchors[self.columns], nan=1.0, copy=False)

    def earliest(self, at: Ints) -> int:
        return int(at[self.rows[at].argmin()])

    def day(self, at: int) -> str:
        return shown(self.dates[self.rows[at]].to_datetime64())

    def place(self, at: int) -> str:
        return f"{self.source}: {self.symbols[self.columns[at]]}"


def find_factor(bars: Listings) -> Floats | None:
    """Each row's factor, from the first kind of evidence that its symbol has. None if none has."""
    factor, waiting = None, np.ones(len(bars.symbols), bool)
    for name, derive in _KINDS.items():
        if name not in bars.values or not waiting.any():
            continue
        has = np.zeros(len(bars.symbols), bool)
        given = bars[name] > (-1 if name == "total_return" else 0)
        has[bars.columns[bars.starts]] = np.logical_or.reduceat(given, bars.starts)
        rows = (has & waiting)[bars.columns]
        if rows.any() and (found := derive(bars.only(rows))) is not None:
            factor = np.ones(len(rows)) if factor is None else factor
            factor[rows] = found
            waiting &= ~has
    return factor


def _from_factor(bars: Listings) -> Floats | None:
    steps = bars.steps(bars["adj_factor"])
    held = _held_already(bars, steps)
    steps, given = steps.copy(), steps
    steps[held] = 1
    _check_running(bars, bars["adj_factor"], steps)
    powers = _powers_shown(bars, steps, _LARGE_STEP)
    against = (powers == -1) | ((powers == 0) & (bars.stated != "none"))
    # In Japan a factor marks only the day of a split, and is 1 again on the next.
    level = bars["adj_factor"]
    marks_days = (steps[1:-1] != 1) & (level[:-2] == 1) & (level[2:] == 1) & (steps[2:] != 1)
    if against.sum() > (powers == 1).sum() or 3 * marks_days.sum() > (steps != 1).sum():
        doubt = "the close does not offset the factor's changes"
        if "adj_close" not in bars.values:
            raise InputError(f"{bars.source}: {doubt}. {_OTHER_READINGS}")
        bars.notes.append(f"The adjusted close is used in place of the factor: {doubt}.")
        return None
    return bars.anchored(level) * bars.running(steps / given) if len(held) else bars.anchored(level)


def _held_already(bars: Listings, steps: Floats) -> Ints:
    """The factor's steps that the exchange's reference price shows to be in the prices."""
    if not (bars.chinese and "pre_close" in bars.values):
        return np.zeros(0, int)
    at = np.flatnonzero(steps != 1)
    last, size = bars["close"][at - 1], np.abs(np.log(steps[at]))
    held = (np.abs(last - bars["pre_close"][at]) < _CENT) & (size * last > 2 * _CENT)
    if bars.values.keys() >= {"amount", "volume"}:
        # Some shares were handed out with no new reference price. Prices as traded then go on
        # matching amount over volume.
        with np.errstate(divide="ignore", invalid="ignore"):
            paid = [
                bars["amount"][row] / bars["volume"][row] / bars["close"][row]
                for row in (at - 1, at)
            ]
            held &= ~(
                (size > np.log(_LARGEST_DIVIDEND)) & (np.abs(np.log(paid[1] / paid[0])) < size / 2)
            )
    return at[held]


def _from_adjusted(bars: Listings) -> Floats:
    """adjusted / close, held still until it moves by more than rounding can explain."""
    known = bars["adj_close"] > 0
    stated = bars.only(known)
    adjusted = stated["adj_close"]
    ratio = adjusted / stated["close"]
    doubt = _last_place(stated, adjusted) * (1 + ratio) / (2 * adjusted) + _NOISE / 2
    doubt[1:] += doubt[:-1]
    # Every symbol's second row at once, then every third row, and so on.
    at, stops = stated.starts + 1, np.append(stated.starts[1:], len(ratio))
    for length in np.diff(np.unique(np.append(stops - at, 0))):
        at, stops = at[at < stops], stops[at < stops]
        for _ in range(length):
            last, now = ratio[at - 1], ratio[at]
            ratio[at] = np.where(np.abs(now / last - 1) > doubt[at], now, last)
            at += 1
    levels = np.full(len(known), np.nan)
    levels[known] = ratio
    _check_running(bars, levels, bars.steps(levels))
    return bars.anchored(levels)


def _last_place(bars: Listings, prices: Floats) -> Floats:
    """The finest decimal place, from 0.01 down, that each symbol's prices have used so far."""
    # Counting on from the symbol before makes one running maximum serve them all.
    base = bars.columns * 8
    places = np.full(len(prices), 2, np.int8)
    for decimals in range(2, 7):
        scaled = prices * 10**decimals
        places[np.abs(scaled - scaled.round()) > scaled * 1e-7] = decimals + 1
    return (0.1 ** np.arange(8))[np.maximum.accumulate(base + places) - base]


def _from_unnamed_factor(bars: Listings) -> Floats | None:
    """A column called just "factor" counts only where the closes show that they are raw."""
    level = bars["file_factor"]
    powers = _powers_shown(bars, bars.steps(level), _LARGE_STEP)
    if (level <= 0).any() or 2 * (powers == 1).sum() <= len(powers):
        bars.notes.append(_UNAPPLIED)
        return None
    return bars.anchored(level)


def _from_events(bars: Listings) -> Floats:
    """The running product of each day's split and reinvested dividend."""
    close, steps = bars["close"], np.ones(len(bars.rows))
    if "adj_divisor" in bars.values:
        steps /= bars.steps(bars["adj_divisor"])
    elif "split_divisor" in bars.values:
        steps /= np.where(bars["split_divisor"] > 0, bars["split_divisor"], 1)
    elif "split" in bars.values:
        steps *= _splits(bars)
    if "dividend_factor" in bars.values:
        steps *= bars.steps(bars["dividend_factor"])
    elif "dividend" in bars.values:
        steps *= 1 + _dividends(bars) / close
    if "total_return" in bars.values:
        earned = np.where(bars["total_return"] > -1, 1 + bars["total_return"], np.nan)
        # After rows that were filtered out, a return is not since the row before.
        if "adj_divisor" in bars.values:
            earned[bars.rows - bars.before(bars.rows) > 1] = np.nan
        implied = _reference_steps(bars, close / earned, "total_return")
        steps = np.where(np.isnan(implied), steps, implied)
    elif "pre_close" in bars.values:
        implied = _reference_steps(bars, bars["pre_close"], "pre_close")
        _leave_out_lost_days(bars, implied)
        # In adjusted prices, the previous close follows on to within rounding.
        if (np.abs(implied - 1) * close > 2 * _CENT).any():
            bars.shown.add("none")
        # Many a "previous close" is just that, and knows of no split.
        steps = np.where(np.isnan(implied) | (implied == 1), steps, implied)
    return bars.running(steps)


def _splits(bars: Listings) -> Floats:
    """New shares for each old one, unless the file's large splits all show another convention."""
    ratios = np.where(bars["split"] > 0, bars["split"], 1)
    ratios[bars.starts] = 1
    at = np.flatnonzero(ratios != 1)
    powers = _powers_shown(bars, ratios, _LARGE_SPLIT)
    implied = set(powers[~np.isnan(powers)]) - ({0} if bars.stated == "none" else set())
    if implied <= {1}:
        return ratios
    first = bars.earliest(at)
    if len(implied) > 1 or abs(np.log(ratios[first])) < np.log(_LARGE_SPLIT):
        raise InputError(
            f"{bars.place(first)} has a split on {bars.day(first)}, and the file's large splits do "
            'not all fit its prices. Set adjusted = "splits" if the prices hold them already, or '
            'columns = { split_divisor = "<its header>" } if two for one is written 0.5.'
        )
    if implied == {0}:
        bars.notes.append("The splits are not applied: the prices hold them already.")
        bars.shown.add("splits")
    return ratios ** implied.pop()


def _dividends(bars: Listings) -> Floats:
    paid = np.nan_to_num(bars["dividend"])
    second = bars.starts[np.diff(bars.starts, append=len(paid)) > 1] + 1
    yearly = bars.columns[second[(paid[second] > 0) & (paid[second - 1] > 0)]]
    if len(yearly):
        bars.notes.append(
            f"The dividend of {bars.symbols[yearly[0]]} is not applied: it is on row after row, so "
            "it is a yearly rate and no payment."
        )
    return np.where(np.isin(bars.columns, yearly), 0, paid)


def _reference_steps(bars: Listings, reference: Floats, role: str) -> Floats:
    """The last close over the price that each row counts its change from; NaN if unknown."""
    last = bars.before(bars["close"])
    steps = last / np.where(reference > 0, reference, np.nan)
    if role == "pre_close":
        # Within a day, vendors repeat the day's reference price on every bar.
        steps[bars.dates.normalize().duplicated()[bars.rows]] = np.nan
    rounding = _CENT / last if bars.adjusted == "all" else 0
    steps[np.abs(steps - 1) <= np.maximum(_SMALLEST_DIVIDEND, rounding)] = 1
    compared = np.isfinite(steps).sum()
    # A fund's monthly returns may hold a dividend on every row, but never a negative one.
    daily = role == "pre_close" and (np.abs(steps - 1) > 0).sum() > max(3, compared / 2)
    if daily or (steps < 1).sum() > max(3, compared / 4):
        kind = "previous close differs from" if role == "pre_close" else "return is not since"
        raise InputError(
            f"{bars.source}: the {kind} the row before on many rows, so it cannot be marking "
            "dividends. To leave it unused, rename it: "
            f'columns = {{ vendor_{role} = "<its header>" }}.'
        )
    return steps


def _leave_out_lost_days(bars: Listings, steps: Floats) -> None:
    """After rows that the file has lost, a reference price shows their move and no dividend."""
    at = np.flatnonzero((np.abs(np.log(steps)) < np.log(_LARGE_STEP)) & (steps != 1))
    days = bars.dates.to_numpy().astype("M8[D]")
    missing = np.busday_count(days[bars.rows[at - 1]] + 1, days[bars.rows[at]])
    at, missing = at[missing > 0], missing[missing > 0]
    rows = bars.rows[at]
    stepping, priced = (np.bincount(some, minlength=len(days))[rows] for some in (rows, bars.rows))
    # A dividend cannot be negative, and companies do not all pay on one day.
    lost = (steps[at] < 1) | ((stepping > 1) & (2 * stepping > priced))
    steps[at[lost]] = 1
    if lost.any():
        day = bars.day(bars.earliest(at[lost]))
        bars.notes.append(f"Rows before {day} are missing. Their move is no dividend.")
    no_holiday = np.isin(bars.dates[rows].month, _MONTHS_WITHOUT_CHINESE_HOLIDAYS)
    doubtful = ~lost & (rows == bars.rows[at - 1] + 1) & (missing <= _MOST_DAYS_LOST) & no_holiday
    if doubtful.any() and bars.chinese and bars.stated != "none":
        first = at[doubtful][0]
        raise InputError(
            f"{bars.place(first)} has a new reference price on {bars.day(first)}, after a trading "
            "day that is missing from the file. That is a dividend after a halt, or the move of a "
            'lost row. Add the row, or set adjusted = "none" if the rows are complete.'
        )
    if (~lost).any():
        bars.notes.append(
            f"Dividends that follow a holiday or a halt: {(~lost).sum():,}, from "
            f"{bars.day(bars.earliest(at[~lost]))}. If rows are lost there instead, their move "
            "counts as one."
        )


def _powers_shown(bars: Listings, steps: Floats, large: float) -> Floats:
    """For each large step, what the close does: offsets it (1), ignores it (0) or repeats it (-1).

    NaN where the close does none of these to within a day's move.
    """
    at = np.flatnonzero((steps >= large) | (steps <= 1 / large))
    size, move = np.log(steps[at]), np.log(bars["close"][at] / bars["close"][at - 1])
    powers = np.clip((-move / size).round(), -1, 1)
    fits = np.abs(move + powers * size) < np.minimum(_DAYS_MOVE, np.abs(size) * 0.45)
    return np.where(fits, powers, np.nan)


def _check_running(bars: Listings, levels: Floats, steps: Floats) -> None:
    """Refuse a running factor that comes late for a split, or that leaves out every dividend."""
    close = bars["close"]
    for at in np.flatnonzero((steps > _LARGE_STEP) | (steps < 1 / _LARGE_STEP)):
        first = at
        while not levels[first - 1] > 0:
            first -= 1
        moves = np.log(close[first : at + 1] / close[first - 1 : at]) / -np.log(steps[at])
        if (split := first + np.abs(moves - 1).argmin()) < at and moves[split - first] > 0.5:
            raise InputError(
                f"{bars.place(split)} has a split on {bars.day(split)}, but no adjusted close or "
                "factor on that row, so it would count as a change in price. Fill that cell, or "
                "drop the row."
            )
    if "dividend" not in bars.values:
        return
    paid = np.flatnonzero((bars["dividend"] > close / 500) & np.isfinite(bars.before(close)))
    if len(paid) and not ((steps > 1) & (steps < _LARGE_STEP)).any() and (steps[paid] == 1).all():
        cause = f"has a dividend on {bars.day(paid[0])} that its factor or adjusted close lacks."
        remedy = (
            'If a factor covers splits only, set columns = { split_factor = "<its header>" }. If '
            'the prices hold the dividends, set columns = { vendor_dividend = "<its header>" }.'
        )
        if (steps != 1).any():
            raise InputError(f"{bars.place(paid[0])} {cause} {remedy}")
        bars.notes.append(f"{bars.symbols[bars.columns[paid[0]]]} {cause} {remedy}")


_EVENTS = (
    "total_return",
    "adj_divisor",
    "dividend_factor",
    "pre_close",
    "split",
    "split_divisor",
    "dividend",
)
_KINDS = {
    "adj_factor": _from_factor,
    "adj_close": _from_adjusted,
    "file_factor": _from_unnamed_factor,
    **dict.fromkeys(_EVENTS, _from_events),
}
