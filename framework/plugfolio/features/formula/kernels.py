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
COVARIANCE, CORRELATION, SLOPE, RESIDUAL, LINEAR_MEAN = range(5)
# The bars that are summed together: few enough to stay in the processor's fastest cache.
_TILE = 256
_LAGS_AT_ONCE = 5

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


@kernel
def fold(xs: Floats, window: int, statistic: int, decay: float, out: Floats) -> None:
    """Joins each window from runs of 1, 2, 4 ... bars. A sum's terms shrink by `decay` a bar."""
    symbols, bars = xs.shape
    blank = (0.0, 0.0, 0.0, 1.0, np.inf, -np.inf)[statistic]
    run, spare, counts = np.empty(bars), np.empty(bars), np.empty(bars)
    for symbol in range(symbols):
        x, folded, known = xs[symbol], out[symbol], 0
        for i in range(bars):
            known += (x[i] == x[i]) - (i >= window and x[i - window] == x[i - window])
            counts[i] = known
        for i in range(bars):
            run[i], folded[i] = x[i] if x[i] == x[i] else blank, blank
        covered, length = 0, 1
        while covered < window and statistic != COUNT:
            if window & length:
                _join(statistic, folded[covered:], run, decay**covered, folded[covered:])
                covered += length
            if covered < window:
                for i in range(min(length, bars)):
                    spare[i] = run[i]
                _join(statistic, run[length:], run, decay**length, spare[length:])
                run, spare, length = spare, run, 2 * length
        for i in range(bars):
            value = folded[i] / counts[i] if statistic == MEAN else folded[i]
            folded[i] = counts[i] if statistic == COUNT else value if counts[i] else np.nan


@kernel
def _join(statistic: int, recent: Floats, older: Floats, weight: float, out: Floats) -> None:
    for i in range(len(out)):
        new, old = recent[i], older[i]
        if statistic <= MEAN:
            out[i] = new + weight * old
        elif statistic == PRODUCT:
            out[i] = new * old
        else:
            out[i] = new if (new < old) == (statistic == LOWEST) else old


@kernel
def moments(xs: Floats, ys: Floats, window: int, statistic: int, out: Floats) -> None:
    """Sums are of distances from the latest known pair, so that a high level costs no digits."""
    symbols, bars = xs.shape
    lags = min(window, bars)
    # The latest known x and y, whether they are today's, and the window's count, after a margin.
    series, sums = np.zeros((4, lags + bars + _LAGS_AT_ONCE)), np.zeros((5, _TILE))
    sum_x, sum_y, sum_xx, sum_yy, sum_xy = sums[0], sums[1], sums[2], sums[3], sums[4]
    for symbol in range(symbols):
        last_x = last_y = count = 0.0
        for bar in range(bars):
            x, y = xs[symbol, bar], ys[symbol, bar]
            known = 1.0 if x == x and y == y else 0.0
            if known:
                last_x, last_y = x, y
            count += known - series[2, bar]
            series[0, lags + bar], series[1, lags + bar] = last_x, last_y
            series[2, lags + bar], series[3, lags + bar] = known, count
        for first in range(0, bars, _TILE):
            size, today = min(_TILE, bars - first), first + lags
            base_x, base_y, counts = series[0, today:], series[1, today:], series[3, today:]
            for i in range(size):
                sum_x[i] = sum_y[i] = sum_xx[i] = sum_yy[i] = sum_xy[i] = 0.0
            for oldest in range(first + 1, today + 1, _LAGS_AT_ONCE):
                old_x, old_y, weights = series[0, oldest:], series[1, oldest:], series[2, oldest:]
                for i in range(size):
                    x, y, xx, yy, xy = sum_x[i], sum_y[i], sum_xx[i], sum_yy[i], sum_xy[i]
                    for k in range(_LAGS_AT_ONCE):
                        weight = weights[i + k] if oldest + k < today else 0.0
                        dx, dy = old_x[i + k] - base_x[i], old_y[i + k] - base_y[i]
                        dx, dy = dx if weight else 0.0, dy if weight else 0.0
                        x, y, xx, yy, xy = x + dx, y + dy, xx + dx * dx, yy + dy * dy, xy + dx * dy
                    sum_x[i], sum_y[i], sum_xx[i], sum_yy[i], sum_xy[i] = x, y, xx, yy, xy
            for i in range(size):
                n = counts[i]
                mean_x, mean_y = sum_x[i] / n, sum_y[i] / n
                xx, yy = sum_xx[i] - sum_x[i] * mean_x, sum_yy[i] - sum_y[i] * mean_y
                flat = (xx <= n * (FLAT * base_x[i]) ** 2) | (yy <= n * (FLAT * base_y[i]) ** 2)
                sum_xy[i] = 0.0 if flat else sum_xy[i] - sum_x[i] * mean_y
                sum_x[i], sum_y[i], sum_xx[i], sum_yy[i] = mean_x, mean_y, 0.0 if flat else xx, yy
            mean_xs, mean_ys, xxs, yys, xys = sum_x, sum_y, sum_xx, sum_yy, sum_xy
            today_x, today_y, into = xs[symbol, first:], ys[symbol, first:], out[symbol, first:]
            if statistic == COVARIANCE:
                for i in range(size):
                    into[i] = xys[i] / (counts[i] - 1) if counts[i] > 1 else np.nan
            elif statistic == CORRELATION:
                for i in range(size):
                    value = xys[i] / math.sqrt(xxs[i] * yys[i])
                    # Points on a line give exactly 1 or -1, so that they tie when ranked.
                    into[i] = 1.0 if value > 1 - FLAT else -1.0 if value < FLAT - 1 else value
            elif statistic == SLOPE:
                for i in range(size):
                    into[i] = xys[i] / yys[i]
            elif statistic == RESIDUAL:
                for i in range(size):
                    fitted = mean_xs[i] - xys[i] / yys[i] * mean_ys[i]
                    into[i] = today_x[i] - base_x[i] - fitted
            else:
                for i in range(size):
                    mean_weight = window - (today_y[i] - base_y[i] - mean_ys[i])
                    into[i] = base_x[i] + mean_xs[i] + xys[i] / (counts[i] * mean_weight)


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
    for symbol in range(len(xs)):
        x = xs[symbol]
        for lag in range(min(window, len(x))):
            wanted, into = sought[symbol, lag:], positions[symbol, lag:]
            for i in range(len(wanted)):
                into[i] = window - lag if x[i] == wanted[i] else into[i]
        for bar in range(min(window, len(x))):
            positions[symbol, bar] -= window - 1 - bar


@kernel
def quantiles(xs: Floats, counts: Floats, window: int, share: float, out: Floats) -> None:
    """Keeps the window sorted, between a lower and an upper sentinel. Blanks come as infinity."""
    symbols, bars = xs.shape
    size = min(window, bars)
    ordered, updated = np.empty(size + 2), np.empty(size + 2)
    for symbol in range(symbols):
        for i in range(size + 2):
            ordered[i] = updated[i] = np.inf if i else -np.inf
        for bar in range(bars):
            new, old = xs[symbol, bar], xs[symbol, bar - size] if bar >= size else np.inf
            # Drops `old` and inserts `new` without a branch, which the compiler vectorises.
            for i in range(size):
                left, middle, right = ordered[i], ordered[i + 1], ordered[i + 2]
                below = left if left < old else middle
                above = middle if middle < old else right
                nearer = above if above < new else new
                updated[i + 1] = below if below > nearer else nearer
            ordered, updated = updated, ordered
            at = share * (counts[symbol, bar] - 1)
            lower, rest = ordered[int(at) + 1], at - int(at)
            value = lower + rest * (ordered[int(at) + 2] - lower) if rest else lower
            out[symbol, bar] = value if counts[symbol, bar] else np.nan
