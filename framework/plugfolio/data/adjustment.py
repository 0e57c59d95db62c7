"""The factor that turns raw prices into adjusted ones, from whatever a file offers."""

from itertools import pairwise

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats, Ints
from plugfolio.data.checks import HELD, RAW, UPSIDE_DOWN, by_amounts, readings_shown, settled
from plugfolio.data.description import BY_VENDOR, PRESUMED, SET_BY_USER
from plugfolio.data.events import from_events, from_unnamed_return
from plugfolio.data.listings import CENT, LARGE_STEP, Listings, or_one
from plugfolio.errors import InputError

# Single precision in both prices, and a vendor's own arithmetic, leave this much in their ratio.
_NOISE = 2e-6
_LARGEST_DIVIDEND = 1.1
_OTHER_READINGS = (
    'If the prices are adjusted already, set adjusted = "all", and if they are raw, adjusted = '
    '"none". Name the column adj_divisor if prices should be divided by it, or split if it gives '
    'each split on the first day of the new price, as in columns = { split = "<its header>" }.'
)


def find_factor(bars: Listings) -> Floats | None:
    """Each row's factor, from the best kind of evidence that its symbol has had by then."""
    factor, never = None, len(bars.dates)
    # Each symbol's last row that no better kind covers.
    until = np.full(len(bars.starts), never)
    for name, derive in _KINDS.items():
        if name not in bars.values or (until < 0).all():
            continue
        given = bars[name] > (-1 if name == "total_return" else 0)
        first = np.minimum.reduceat(np.where(given, bars.rows, never), bars.starts)
        has = (first < never) & (first <= until)
        lengths = np.diff(bars.starts, append=len(given))
        rows = bars.rows <= np.repeat(np.where(has, until, -1).astype(np.int32), lengths)
        if not rows.any() or (found := derive(bars.only(rows))) is None:
            continue
        if not rows.all():
            piece = np.full(len(rows), np.nan)
            piece[rows] = found
            found = or_one(bars.carried(piece))
        factor = found if factor is None else factor * found
        # A running factor says nothing of the rows before its first value.
        starts_late = (name in _RUNNING) & (first > bars.rows[bars.starts])
        until[has] = np.where(starts_late, first, -1)[has]
    return factor


def _from_factor(bars: Listings) -> Floats | None:
    level = bars["adj_factor"]
    steps = bars.steps(level)
    held = _held_already(bars, steps)
    _check_against_reference(bars, steps)
    steps[held] = 1
    _check_running(bars, level, steps)
    reading = settled(_judge_factor, bars, steps)
    if reading is None:
        raise InputError(
            f"{bars.source}: the other columns do not show that the prices lack the factor, which "
            f"first changes on {bars.day(bars.earliest(np.flatnonzero(steps != 1)))}. "
            + _OTHER_READINGS
        )
    if reading == HELD:
        bars.shown.add("all")
        return np.ones(len(steps))
    if reading == UPSIDE_DOWN:
        bars.notes.append("The adjusted close is used, since the factor does not fit the prices.")
        return None
    if not _is_confirmed(bars, steps):
        bars.notes.append(
            "The factor is applied, though nothing in the file shows that the prices lack it. Set "
            'adjusted = "none" if they are raw, or "all" if they hold it already.'
        )
    factor = bars.anchored(level)
    if len(held):
        return np.where(np.isin(bars.columns, bars.columns[held]), bars.running(steps), factor)
    return factor


def _judge_factor(bars: Listings, steps: Floats) -> int | None:
    if not (bars.declared_raw or bars.has_reference) and by_amounts(bars, "adj_factor") == HELD:
        return HELD
    shown = readings_shown(bars, steps, LARGE_STEP)
    against = (shown == UPSIDE_DOWN) | ((shown == HELD) & (not bars.declared_raw))
    # In Japan a factor marks only the day of a split, and is 1 again on the next.
    level, at = bars["adj_factor"], np.flatnonzero(steps[:-1] != 1)
    marks_days = (level[at - 1] == 1) & (level[at + 1] == 1) & (steps[at + 1] != 1)
    if against.sum() > (shown == RAW).sum() or 3 * marks_days.sum() > (steps != 1).sum():
        return UPSIDE_DOWN if "adj_close" in bars.values else None
    # The header says that prices are raw, but some vendors put it beside adjusted ones too.
    sends_both = bars.vendor and not bars.vendor.adjusted and bars.basis == PRESUMED
    return None if sends_both and not _is_confirmed(bars, steps) else RAW


def _is_confirmed(bars: Listings, steps: Floats) -> bool:
    """Whether more than its header says that the factor is still to be applied."""
    return bool(
        bars.basis in (SET_BY_USER, BY_VENDOR)
        or bars.has_reference
        or (steps == 1).all()
        or RAW in readings_shown(bars, steps, LARGE_STEP)
        # From an unknown source the volumes may have been adjusted along with the prices.
        or (bars.vendor and by_amounts(bars, "adj_factor") == RAW)
    )


def _check_against_reference(bars: Listings, steps: Floats) -> None:
    """Refuse a factor that misses most of the actions that the previous close marks."""
    if "pre_close" not in bars.values:
        return
    falls = bars["close"][:-1] - bars["pre_close"][1:]
    at = np.flatnonzero(falls > 2 * CENT) + 1
    at = at[(bars.columns[at] == bars.columns[at - 1]) & (bars["pre_close"][at] > 0)]
    at = at[bars.weekdays_before(at) == 0]
    missed = at[steps[at] == 1]
    if 2 * len(missed) > len(at):
        raise InputError(
            f"{bars.place(missed[0])} has a dividend or split on {bars.day(missed[0])} by its "
            "previous close, and none by its factor. Rename the one that is wrong to leave it "
            'unused, as in columns = { vendor_factor = "<its header>" }.'
        )


def _held_already(bars: Listings, steps: Floats) -> Ints:
    """The factor's steps that the exchange's reference price shows to be in the prices."""
    if not bars.has_reference:
        return np.zeros(0, int)
    at = np.flatnonzero(steps != 1)
    last, size = bars["close"][at - 1], np.abs(np.log(steps[at]))
    shown, due = np.abs(last - bars["pre_close"][at]), size * last
    # Once a symbol's reference price has stepped with its factor, its prices are known to be raw.
    raw = pd.Series(shown > 2 * CENT).groupby(bars.columns[at]).cummax().to_numpy(bool)
    held = (shown < CENT) & (shown < due / 2) & ~raw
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
    if (held & (due > 2 * CENT)).sum() > raw.sum():
        bars.shown.add("all")
    return at[held]


def _from_adjusted(bars: Listings) -> Floats:
    """The adjusted close over the close. A change that rounding could explain is ignored."""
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
    places = np.empty(len(prices))
    for first, stop in pairwise([*bars.starts, len(prices)]):
        for decimals in range(2, 8):
            places[first:stop] = 0.1**decimals
            # Most series show their last place within a few rows, so those are tried first.
            for end in (min(first + 64, stop), stop):
                scaled = prices[first:end] * 10**decimals
                if (finer := np.abs(scaled - scaled.round()) > scaled * 1e-7).any():
                    break
            else:
                break
            first += finer.argmax()
    return places


def _from_unnamed_factor(bars: Listings) -> Floats | None:
    """A column called just "factor" stands beside raw and adjusted prices, or is a score."""
    steps = bars.steps(bars["file_factor"])
    reading = HELD if bars.has_reference else settled(_judge_unnamed_factor, bars, steps)
    if reading is None:
        raise InputError(
            f'{bars.source}: the other columns do not show whether the prices hold "factor", which '
            f"first changes on {bars.day(bars.earliest(np.flatnonzero(steps != 1)))}. If they do, "
            'or it is no adjustment, set adjusted = "all". If they are raw, set columns = '
            '{ adj_factor = "factor" }, or adj_divisor if they should be divided by it.'
        )
    if reading == HELD:
        bars.notes.append(
            'The column "factor" is not applied. If the prices are raw and it adjusts them, set '
            'columns = { adj_factor = "factor" }.'
        )
        return None
    bars.shown.add("none")
    return bars.anchored(bars["file_factor"])


def _judge_unnamed_factor(bars: Listings, steps: Floats) -> int | None:
    changes = (steps != 1).sum()
    if not changes or (bars["file_factor"] <= 0).any():
        return HELD
    # A score changes on most rows, and so does a factor that was worked out from rounded prices.
    restless = changes > max(1, len(steps) / 2)
    if len(shown := readings_shown(bars, steps, LARGE_STEP)):
        if shown[0] != UPSIDE_DOWN and (shown == shown[0]).mean() > 0.5:
            return int(shown[0])
        return HELD if restless and shown[0] != RAW else None
    if restless or (bars.vendor and bars.vendor.adjusted == "all"):
        return HELD
    return RAW if bars.declared_raw else None


def _check_running(bars: Listings, levels: Floats, steps: Floats) -> None:
    """Refuse a running factor that comes late for a split, or that leaves out every dividend."""
    close = bars["close"]
    for at in np.flatnonzero((steps > LARGE_STEP) | (steps < 1 / LARGE_STEP)):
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
    if len(paid) and not ((steps > 1) & (steps < LARGE_STEP)).any() and (steps[paid] == 1).all():
        cause = f"has a dividend on {bars.day(paid[0])} that its factor or adjusted close lacks."
        remedy = (
            'If a factor covers splits only, set columns = { split_factor = "<its header>" }. If '
            'the prices hold the dividends, set columns = { vendor_dividend = "<its header>" }.'
        )
        if (steps != 1).any():
            raise InputError(f"{bars.place(paid[0])} {cause} {remedy}")
        bars.notes.append(f"{bars.symbols[bars.columns[paid[0]]]} {cause} {remedy}")


_RUNNING = ("adj_factor", "adj_close", "file_factor")
_EVENTS = (
    "total_return",
    "adj_divisor",
    "dividend_factor",
    "pre_close",
    "split",
    "split_divisor",
    "split_gain",
    "dividend",
)
_KINDS = {
    "adj_factor": _from_factor,
    "adj_close": _from_adjusted,
    "file_factor": _from_unnamed_factor,
    **dict.fromkeys(_EVENTS, from_events),
    "file_return": from_unnamed_return,
}
