"""An adjustment factor from what happened on each day: splits, dividends and reference prices."""

import numpy as np

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.data.checks import HELD, RAW, UPSIDE_DOWN, readings_shown, settled
from plugfolio.data.description import BY_VENDOR
from plugfolio.data.listings import CENT, LARGE_STEP, Listings, or_one
from plugfolio.data.symbols import a_share
from plugfolio.errors import InputError

_SMALLEST_DIVIDEND = 1e-4
# Smaller steps after a gap are left to a note: after a real halt, they are common enough.
_DOUBTFUL_ALONE, _DOUBTFUL_AMONG_OTHERS = 1.03, 1.05
_LARGE_SPLIT = 1.45
_MOST_DAYS_LOST = 3
_MOST_INTEREST_A_DAY = 0.001
_WORKING_WEEK = np.timedelta64(5, "D")
# The starts and ends, as month and day, of the spans in which China has no holiday.
_NO_HOLIDAYS = (108, 121, 227, 402, 410, 429, 510, 526, 701, 903, 1013, 1229)


def from_events(bars: Listings) -> Floats:
    """The running product of each day's split and reinvested dividend."""
    close, steps = bars["close"], np.ones(len(bars.rows))
    if bars.has("adj_divisor"):
        steps /= bars.steps(bars["adj_divisor"])
    elif bars.has("split_divisor"):
        steps /= np.where(bars["split_divisor"] > 0, bars["split_divisor"], 1)
    elif bars.has("split_gain"):
        steps *= np.where(bars["split_gain"] > -1, 1 + bars["split_gain"], 1)
    elif "split" in bars.values:
        steps *= _splits(bars)
    paid = 1 + _dividends(bars) / close if "dividend" in bars.values else 1
    if "dividend_factor" in bars.values:
        running = bars["dividend_factor"]
        paid = np.where(bars.before(bars.carried(running)) > 0, bars.steps(running), paid)
    steps *= paid
    if bars.has("total_return"):
        earned = np.where(bars["total_return"] > -1, 1 + bars["total_return"], np.nan)
        implied = _reference_steps(bars, close / earned, "total_return")
    elif "pre_close" in bars.values:
        implied = _reference_steps(bars, bars["pre_close"], "pre_close")
        # Many a "previous close" is just that, and knows of no split.
        implied[implied == 1] = np.nan
        # In adjusted prices, it follows on to within rounding.
        if (np.abs(implied - 1) * close > 2 * CENT).any():
            bars.shown.add("none")
        elif not bars.adjusted:
            bars.notes.append(
                "The prices count as adjusted until the previous close marks a dividend. To "
                'settle it from the first row, set adjusted = "none" if they are as traded.'
            )
    else:
        return bars.running(steps)
    return bars.running(np.where(np.isnan(implied), steps, implied))


def from_unnamed_return(bars: Listings) -> Floats | None:
    """A column that earlier rows show to be the bar's return gives the gains that prices lack."""
    close = bars["close"]
    change, rounding = close / bars.before(close), 2 * _SMALLEST_DIVIDEND + CENT / close
    steps = np.ones(len(close))
    for unit in (1, 0.01):
        earned = 1 + bars["file_return"] * unit
        implied = earned / change
        differs = np.abs(implied - 1) > rounding
        agrees = (np.abs(implied - 1) <= rounding) & (np.abs(change - 1) > 2 * rounding)
        confirmed = bars.so_far(agrees) > 4 * bars.so_far(differs)
        reverse_split = (implied < 1 / _LARGE_SPLIT) & (earned > 1 / LARGE_STEP)
        steps = np.where(confirmed & differs & ((implied > 1) | reverse_split), implied, steps)
    _leave_out_lost_days(bars, steps)
    if (or_one(steps) == 1).all():
        return None
    bars.notes.append(
        "The file's returns have dividends or splits that its prices lack, which are counted. "
        'To leave them out, set adjusted = "all".'
    )
    bars.shown.add("none")
    return bars.running(steps)


def _splits(bars: Listings) -> Floats:
    """New shares for each old one, unless the file's first split shows another convention."""
    ratios = np.where(bars["split"] > 0, bars["split"], 1)
    # No stock splits twice running, so a ratio that repeats is the running product.
    if ((ratios != 1) & (ratios == bars.before(ratios))).any():
        ratios = bars.steps(ratios)
    ratios[bars.starts] = 1
    reading = settled(_judge_splits, bars, ratios)
    if reading is None:
        first = bars.earliest(np.flatnonzero(ratios != 1))
        raise InputError(
            f"{bars.place(first)} has a split on {bars.day(first)}, and the file's splits do not "
            'all fit its prices. Set adjusted = "splits" or "all" if they are adjusted, or '
            'columns = { split_divisor = "<its header>" } if two for one is written 0.5.'
        )
    if reading == HELD:
        bars.notes.append("The splits are not applied: the prices hold them already.")
        bars.shown.add("splits")
    elif reading == UPSIDE_DOWN:
        bars.notes.append("The splits are read as old shares for each new one, as the prices show.")
    return ratios**reading


def _judge_splits(bars: Listings, ratios: Floats) -> int | None:
    shown = set(readings_shown(bars, ratios, _LARGE_SPLIT))
    if bars.declared_raw:
        shown.discard(HELD)
    if len(shown) > 1 or (HELD in shown and bars.basis == BY_VENDOR):
        return None
    return int(shown.pop()) if shown else RAW


def _dividends(bars: Listings) -> Floats:
    paid = np.nan_to_num(bars["dividend"])
    if (impossible := paid > np.maximum(bars.before(bars["close"]), bars["close"])).any():
        row = int(impossible.argmax())
        raise InputError(
            f"{bars.place(row)} has a dividend on {bars.day(row)} of more than its price. If it "
            "is in another unit, say what to multiply it by, as in units = { dividend = 0.01 }."
        )
    at = np.flatnonzero((paid > bars["close"] * _MOST_INTEREST_A_DAY) & (paid == bars.before(paid)))
    at = at[bars.dates[bars.rows[at]] - bars.dates[bars.rows[at - 1]] < _WORKING_WEEK]
    if not len(at):
        return paid
    bars.notes.append(
        f"The dividend of {bars.symbols[bars.columns[at[0]]]} is not applied from "
        f"{bars.day(at[0])} on: it is on row after row, so it is a rate and no payment."
    )
    return np.where(bars.so_far(np.isin(np.arange(len(paid)), at)), 0, paid)


def _reference_steps(bars: Listings, reference: Floats, role: str) -> Floats:
    """The last close over the price that each row counts its change from; NaN if unknown."""
    last = bars.before(bars["close"])
    steps = last / np.where(reference > 0, reference, np.nan)
    if role == "pre_close":
        # Within a day, vendors repeat the day's reference price on every bar.
        steps[bars.dates.normalize().duplicated()[bars.rows]] = np.nan
    rounding = CENT / last if bars.adjusted == "all" else 0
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
    _leave_out_lost_days(bars, steps)
    return steps


def _leave_out_lost_days(bars: Listings, steps: Floats) -> None:
    """After rows that the file has lost, a reference price shows their move and no dividend."""
    at = np.flatnonzero((np.abs(np.log(steps)) < np.log(LARGE_STEP)) & (steps != 1))
    missing = bars.weekdays_before(at)
    at, missing = at[missing > 0], missing[missing > 0]
    # The file's own dividends tell which it was.
    if not len(at) or bars.values.keys() & {"dividend", "dividend_factor"}:
        steps[at] = np.nan
        return
    rows = bars.rows[at]
    stepping, priced = (np.bincount(some)[rows] for some in (rows, bars.rows))
    # A dividend cannot be negative, and companies do not all pay on one day.
    lost = (steps[at] < 1) | ((stepping > 1) & (2 * stepping > priced))
    steps[at[lost]] = np.nan
    if lost.any():
        day = bars.day(bars.earliest(at[lost]))
        bars.notes.append(f"Rows before {day} are missing. Their move is no dividend.")
    alone, was_open = rows - bars.rows[at - 1] > 1, _follows_open_days(bars, at)
    least = np.where(alone, _DOUBTFUL_AMONG_OTHERS, _DOUBTFUL_ALONE)
    doubtful = ~lost & was_open & (missing <= _MOST_DAYS_LOST)
    # A missing row passes for a halt only in a file that has shown halts, and has lost no rows.
    if doubtful.any() and not (lost & alone).any():
        unmoved = (steps == 1) & (bars.rows <= rows[doubtful].min())
        unmoved[bars.starts] = False
        if _follows_open_days(bars, np.flatnonzero(unmoved)).any():
            doubtful &= steps[at] > least
    if bars.declared_raw:
        return
    if doubtful.any():
        first = bars.earliest(at[doubtful])
        raise InputError(
            f"{bars.place(first)} has a new reference price on {bars.day(first)}, after a trading "
            "day that is missing from the file. That is a dividend after a halt, or the move of a "
            'lost row. Add the row, or set adjusted = "none" if the rows are complete.'
        )
    # A weekday that every symbol lacks was a holiday, if the others' prices follow on.
    if len(unsure := at[~lost & (alone | (priced == 1))]):
        largest = unsure[steps[unsure].argmax()]
        bars.notes.append(
            f"Dividends that follow a weekday with no row: {len(unsure):,}. The largest is "
            f"{steps[largest] - 1:.1%}, for {bars.symbols[bars.columns[largest]]} on "
            f"{bars.day(largest)}. If rows were lost there, add them: their move counts as one."
        )


def _follows_open_days(bars: Listings, at: Ints) -> Bools:
    """Whether the symbol lacks a row before each of these, on a day when the market was open.

    It was if other symbols have the day or, in China, if no holiday falls then.
    """
    days = bars.dates[bars.rows[at]]
    chinese = np.array([bool(a_share(symbol)) for symbol in bars.symbols])[bars.columns[at]]
    in_term = np.searchsorted(_NO_HOLIDAYS, 100 * days.month + days.day, "right") % 2 == 1
    alone = bars.rows[at] - bars.rows[at - 1] > 1
    return alone | (chinese & in_term & (bars.weekdays_before(at) > 0))
