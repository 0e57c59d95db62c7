"""An adjustment factor from what happened on each day: splits, dividends and reference prices."""

import numpy as np

from plugfolio.arrays import Floats
from plugfolio.data.listings import CENT, LARGE_STEP, Listings
from plugfolio.data.symbols import a_share
from plugfolio.errors import InputError

_SMALLEST_DIVIDEND = 1e-4
# Two columns that differ by less than this share of the price may only be rounded differently.
_LEAST_CONFLICT = 0.002
_LARGE_DIVIDEND = 1.03
_LARGE_SPLIT = 1.45
_MOST_DAYS_LOST = 3
_MONTHS_WITHOUT_CHINESE_HOLIDAYS = (3, 7, 8, 11)


def from_events(bars: Listings) -> Floats:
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
        if (np.abs(implied - 1) * close > 2 * CENT).any():
            bars.shown.add("none")
        # Many a "previous close" is just that, and knows of no split.
        steps = np.where(np.isnan(implied) | (implied == 1), steps, implied)
    return bars.running(steps)


def _splits(bars: Listings) -> Floats:
    """New shares for each old one, unless the file's large splits all show another convention."""
    ratios = np.where(bars["split"] > 0, bars["split"], 1)
    ratios[bars.starts] = 1
    at = np.flatnonzero(ratios != 1)
    powers = bars.powers_shown(ratios, _LARGE_SPLIT)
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
    return steps


def _leave_out_lost_days(bars: Listings, steps: Floats) -> None:
    """After rows that the file has lost, a reference price shows their move and no dividend."""
    at = np.flatnonzero((np.abs(np.log(steps)) < np.log(LARGE_STEP)) & (steps != 1))
    days = bars.dates.to_numpy().astype("M8[D]")
    if not len(at) or np.median(np.diff(days).astype(int)) > _MOST_DAYS_LOST:
        return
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
    doubtful &= steps[at] > _LARGE_DIVIDEND
    doubtful &= np.array([bool(a_share(bars.symbols[one])) for one in bars.columns[at]], bool)
    if doubtful.any() and bars.stated != "none":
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


def refuse_unnamed_return(bars: Listings) -> None:
    """A column of returns that is the change in price but for some gains shows lost dividends."""
    change = bars["close"] / bars.before(bars["close"]) - 1
    rounding = _LEAST_CONFLICT + CENT / bars["close"]
    for unit in (1, 0.01):
        excess = (bars["file_return"] * unit - change) / rounding
        more, less = np.flatnonzero(excess > 1), (excess < -1).sum()
        agreed = ((np.abs(excess) < 0.2) & (np.abs(change) > rounding)).sum()
        if len(more) > 3 * less and agreed > 4 * len(more):
            raise InputError(
                f"{bars.place(more[0])} has a return on {bars.day(more[0])} that its prices "
                "lack, as on a dividend or a split. To count those, set columns = { total_return = "
                '"<its header>" }, or percent_change if in percent. If not, set adjusted = "all".'
            )
