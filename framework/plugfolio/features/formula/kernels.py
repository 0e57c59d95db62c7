"""The compiled loops behind the windows, on C-ordered float64 arrays of (symbols, bars).

There are no running sums: each value is worked out from its own window in a fixed order, so it is
the same to the last bit wherever the history starts. Inner loops count from zero over slices and
do not branch, since only then does the compiler vectorise them.
"""

import math

import numba
import numpy as np

from plugfolio.arrays import Floats

# A deviation this small beside the mean is rounding, and the window counts as constant.
FLAT = 1e-12
COUNT, SUM, MEAN, PRODUCT, LOWEST, HIGHEST = range(6)
VARIANCE, COVARIANCE, CORRELATION, LINEAR_MEAN, REGRESSION = range(5)
# The bars that are summed together: few enough to stay in the processor's fastest cache.
_TILE = 256
_LAGS_AT_ONCE = 5

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


@kernel
def fold(xs: Floats, window: int, statistic: int, decay: float, out: Floats) -> None:
    """Joins each window from runs of 1, 2, 4 ... bars. A sum's terms shrink by `decay` a bar."""
    symbols, bars = xs.shape
    blank = (0.0, 0.0, 0.0, 1.0, np.inf, -np.inf)[statistic]
    run, spare = np.empty(bars), np.empty(bars)
    # How many values were known before each bar's window, and by its end.
    before = np.zeros(min(window, bars) + bars, np.int32)
    by_now = before[min(window, bars) :]
    for symbol in range(symbols):
        x, folded, known = xs[symbol], out[symbol], 0
        for i in range(bars):
            known += x[i] == x[i]
            by_now[i] = known
        for i in range(bars):
            run[i], folded[i] = x[i] if x[i] == x[i] else blank, blank
        covered, length = 0, 1
        while covered < window and statistic != COUNT:
            if window & length:
                into, weight = folded[covered:], decay**covered
                for i in range(len(into)):
                    into[i] = _joined(statistic, into[i], run[i], weight)
                covered += length
            if covered < window:
                for i in range(min(length, bars)):
                    spare[i] = run[i]
                recent, into, weight = run[length:], spare[length:], decay**length
                for i in range(len(into)):
                    into[i] = _joined(statistic, recent[i], run[i], weight)
                run, spare, length = spare, run, 2 * length
        for i in range(bars):
            count = by_now[i] - before[i]
            value = folded[i] / count if statistic == MEAN else folded[i]
            folded[i] = count if statistic == COUNT else value if count else np.nan


@numba.njit(inline="always")
def _joined(statistic: int, new: float, old: float, weight: float) -> float:
    if statistic <= MEAN:
        return new + weight * old
    if statistic == PRODUCT:
        return new * old
    return new if (new < old) == (statistic == LOWEST) else old


@kernel
def moments(xs: Floats, ys: Floats, window: int, statistic: int, out: Floats) -> None:
    """`out` is (results, symbols, bars). A regression has three: slope, residual and R squared.

    Sums are of distances from the latest known pair, so that a high level costs no digits.
    """
    symbols, bars = xs.shape
    lags = min(window, bars)
    # After a margin of `lags`: the latest known x and y, and how many pairs have been known.
    length = lags + bars + _LAGS_AT_ONCE
    latest_x, latest_y, seen = np.zeros(length), np.zeros(length), np.zeros(length, np.int64)
    sum_x, sum_y = np.empty(_TILE), np.empty(_TILE)
    sum_xx, sum_yy, sum_xy = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE)
    for symbol in range(symbols):
        all_x, all_y, last_x, last_y, count = xs[symbol], ys[symbol], 0.0, 0.0, 0
        base_x, base_y, by_now = latest_x[lags:], latest_y[lags:], seen[lags:]
        for i in range(bars):
            if all_x[i] == all_x[i] and all_y[i] == all_y[i]:
                last_x, last_y, count = all_x[i], all_y[i], count + 1
            base_x[i], base_y[i], by_now[i] = last_x, last_y, count
        for first in range(0, bars, _TILE):
            size, today = min(_TILE, bars - first), first + lags
            base_x, base_y, by_now = latest_x[today:], latest_y[today:], seen[today:]
            for i in range(size):
                sum_x[i] = sum_y[i] = sum_xx[i] = sum_yy[i] = sum_xy[i] = 0.0
            for at in range(first + 1, today, _LAGS_AT_ONCE):
                old_x, old_y, known = latest_x[at:], latest_y[at:], seen[at - 1 :]
                if statistic == VARIANCE:
                    for i in range(size):
                        x, xx = sum_x[i], sum_xx[i]
                        for k in range(_LAGS_AT_ONCE):
                            counts = (known[i + k + 1] > known[i + k]) & (at + k < today)
                            dx = old_x[i + k] - base_x[i]
                            dx = dx if counts else 0.0
                            x, xx = x + dx, xx + dx * dx
                        sum_x[i], sum_xx[i] = x, xx
                    continue
                for i in range(size):
                    x, y, xx, yy, xy = sum_x[i], sum_y[i], sum_xx[i], sum_yy[i], sum_xy[i]
                    for k in range(_LAGS_AT_ONCE):
                        counts = (known[i + k + 1] > known[i + k]) & (at + k < today)
                        dx, dy = old_x[i + k] - base_x[i], old_y[i + k] - base_y[i]
                        dx, dy = dx if counts else 0.0, dy if counts else 0.0
                        x, y, xx, yy, xy = x + dx, y + dy, xx + dx * dx, yy + dy * dy, xy + dx * dy
                    sum_x[i], sum_y[i], sum_xx[i], sum_yy[i], sum_xy[i] = x, y, xx, yy, xy
            before, into = seen[first:], out[0, symbol, first:]
            if statistic == VARIANCE:
                for i in range(size):
                    n = by_now[i] - before[i]
                    xx = _unless_flat(sum_xx[i] - sum_x[i] * sum_x[i] / n, n, base_x[i])
                    into[i] = xx / (n - 1) if n > 1 else np.nan
                continue
            # The sums become means, and sums about the means.
            for i in range(size):
                n = by_now[i] - before[i]
                x, y = sum_x[i] / n, sum_y[i] / n
                xx = _unless_flat(sum_xx[i] - sum_x[i] * x, n, base_x[i])
                yy = _unless_flat(sum_yy[i] - sum_y[i] * y, n, base_y[i])
                xy = sum_xy[i] - sum_x[i] * y if (xx > 0) & (yy > 0) else 0.0
                sum_x[i], sum_y[i], sum_xx[i], sum_yy[i], sum_xy[i] = x, y, xx, yy, xy
            today_x, today_y = all_x[first:], all_y[first:]
            if statistic == COVARIANCE:
                for i in range(size):
                    n = by_now[i] - before[i]
                    into[i] = sum_xy[i] / (n - 1) if n > 1 else np.nan
            elif statistic == CORRELATION:
                for i in range(size):
                    into[i] = _exact_at_one(sum_xy[i] / math.sqrt(sum_xx[i] * sum_yy[i]))
            elif statistic == LINEAR_MEAN:
                for i in range(size):
                    weights = (by_now[i] - before[i]) * (base_y[i] - today_y[i] + window + sum_y[i])
                    into[i] = base_x[i] + sum_x[i] + sum_xy[i] / weights
            else:
                residuals, fits = out[1, symbol, first:], out[2, symbol, first:]
                for i in range(size):
                    into[i] = slope = sum_xy[i] / sum_yy[i]
                    residuals[i] = today_x[i] - base_x[i] - sum_x[i] + slope * sum_y[i]
                    fits[i] = _exact_at_one(slope * sum_xy[i] / sum_xx[i])


@numba.njit(inline="always")
def _unless_flat(squares: float, count: int, level: float) -> float:
    return squares if squares > count * (FLAT * level) ** 2 else 0.0


@numba.njit(inline="always")
def _exact_at_one(value: float) -> float:
    """Points on a line give exactly 1 or -1, so that they tie when ranked."""
    return 1.0 if value > 1 - FLAT else -1.0 if value < FLAT - 1 else value


@kernel
def add_places(xs: Floats, window: int, places: Floats) -> None:
    """Add to `places` the earlier values of the window that are below today's; a tie is a half."""
    for symbol in range(len(xs)):
        x = xs[symbol]
        for lag in range(1, min(window, len(x))):
            today, into = x[lag:], places[symbol, lag:]
            for i in range(len(today)):
                into[i] += (0.5 if x[i] < today[i] else 0.0) + (0.5 if x[i] <= today[i] else 0.0)


@kernel
def find(xs: Floats, sought: Floats, window: int, positions: Floats) -> None:
    """Where in each window the `sought` value first stands, from 1."""
    symbols, bars = xs.shape
    lags = min(window, bars)
    padded = np.empty(lags + bars + _LAGS_AT_ONCE)
    for i in range(len(padded)):
        padded[i] = np.nan
    for symbol in range(symbols):
        x, wanted, into, own = xs[symbol], sought[symbol], positions[symbol], padded[lags - 1 :]
        for i in range(bars):
            own[i], into[i] = x[i], np.inf
        for at in range(0, lags, _LAGS_AT_ONCE):
            old = padded[at:]
            for i in range(bars):
                first = into[i]
                for k in range(_LAGS_AT_ONCE):
                    first = at + k if (old[i + k] == wanted[i]) & (at + k < first) else first
                into[i] = first
        for i in range(bars):
            into[i] = into[i] + min(i + 2 - lags, 1) if into[i] < lags else np.nan


@kernel
def quantiles(xs: Floats, counts: Floats, window: int, share: float, out: Floats) -> None:
    """Keeps each window sorted, between a lower and an upper sentinel. Blanks come as infinity."""
    symbols, bars = xs.shape
    size = min(window, bars)
    # Two versions of each symbol's window, which take turns to be the newer.
    windows = np.empty((2, symbols, size + 2))
    for symbol in range(symbols):
        for i in range(size + 2):
            windows[0, symbol, i] = windows[1, symbol, i] = np.inf if i else -np.inf
    for bar in range(bars):
        ordered, updated = windows[bar % 2], windows[1 - bar % 2]
        for symbol in range(symbols):
            new, old = xs[symbol, bar], xs[symbol, bar - size] if bar >= size else np.inf
            # Each place takes its own value or a neighbour's, as `old` leaves and `new` comes in.
            for i in range(size):
                left, own = ordered[symbol, i], ordered[symbol, i + 1]
                right = ordered[symbol, i + 2]
                below, kept = left if left < old else own, own if own < old else right
                nearer = kept if kept < new else new
                updated[symbol, i + 1] = below if below > nearer else nearer
        for symbol in range(symbols):
            at = share * max(counts[symbol, bar] - 1, 0.0)
            lower, rest = updated[symbol, int(at) + 1], at - int(at)
            value = lower + rest * (updated[symbol, int(at) + 2] - lower) if rest else lower
            out[symbol, bar] = value if counts[symbol, bar] else np.nan
