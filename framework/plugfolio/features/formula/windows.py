"""Statistics of trailing windows, on (symbols, bars) arrays from which halts have been removed.

A window is shorter until there have been enough bars, and blanks in it are skipped. There are no
running sums: each value is worked out from its own window in a fixed order, so it is the same to
the last bit wherever the history starts.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from plugfolio.arrays import Floats, Ints

# A deviation this small beside the mean is rounding, and the window counts as constant.
FLAT = 1e-12
# An exponential mean leaves out the bars that together weigh less than this.
_NEGLIGIBLE = 1e-17
# The bars that are summed together: few enough to stay in the processor's fastest cache.
_TILE = 256
VARIANCE, DEVIATION, COVARIANCE, CORRELATION, SLOPE, R_SQUARED, RESIDUAL, LINEAR_MEAN = range(8)

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")


def delay(x: Floats, lag: int) -> Floats:
    delayed = np.empty_like(x)
    delayed[:, :lag] = np.nan
    delayed[:, lag:] = x[:, : max(0, x.shape[1] - lag)]
    return delayed


def delta(x: Floats, lag: int) -> Floats:
    return x - delay(x, lag)


def count(x: Floats, window: int) -> Ints:
    return _fold((x == x).astype(np.int16), window, np.add)


def total(x: Floats, window: int) -> Floats:
    sums = _fold(_filled(x, 0), window, np.add)
    np.copyto(sums, np.nan, where=count(x, window) == 0)
    return sums


def mean(x: Floats, window: int) -> Floats:
    sums = _fold(_filled(x, 0), window, np.add)
    return np.divide(sums, count(x, window), out=sums)


def product(x: Floats, window: int) -> Floats:
    return np.where(count(x, window) > 0, _fold(_filled(x, 1), window, np.multiply), np.nan)


def lowest(x: Floats, window: int) -> Floats:
    return _fold(x, window, np.fmin)


def highest(x: Floats, window: int) -> Floats:
    return _fold(x, window, np.fmax)


def exponential_reach(span: float) -> int:
    """How many earlier bars an exponential mean reads."""
    decay = _decay(span)
    return math.ceil(math.log(_NEGLIGIBLE, decay)) if decay else 1


def exponential_mean(x: Floats, span: float, recursive: bool = False) -> Floats:
    """As pandas' `ewm(span)`, or `ewm(alpha)` below 1. `recursive` is its `adjust=False`."""
    decay, window = _decay(span), exponential_reach(span)
    weights = (x == x).astype(float)
    if recursive:
        # The first bar stands for all of those before it.
        weights[:, 0] /= 1 - decay
    sums = _fold(_filled(x, 0) * weights, window, np.add, decay)
    return sums / _fold(weights, window, np.add, decay)


def moment(statistic: int, x: Floats, y: Floats, window: int) -> Floats:
    """A statistic of the bars on which both `x` and `y` are known."""
    out = np.empty(x.shape)
    _moments(_double(x), _double(y), window, statistic, out)
    return out


def spread(statistic: int, x: Floats, window: int) -> Floats:
    return moment(statistic, x, x, window)


def trend(statistic: int, x: Floats, window: int) -> Floats:
    """A statistic of `x` against the number of the bar."""
    return moment(statistic, x, np.broadcast_to(np.arange(x.shape[1]), x.shape), window)


def z_score(x: Floats, window: int) -> Floats:
    deviation = spread(DEVIATION, x, window)
    return (x - mean(x, window)) / np.where(deviation > 0, deviation, np.nan)


def mean_deviation(x: Floats, window: int) -> Floats:
    return _central(x, window, np.abs)


def skewness(x: Floats, window: int) -> Floats:
    n, ratio = _standardised(x, window, 3)
    return ratio * n * n / ((n - 1) * (n - 2))


def kurtosis(x: Floats, window: int) -> Floats:
    n, ratio = _standardised(x, window, 4)
    return (ratio * n * n * (n + 1) - 3 * (n - 1) ** 3) / ((n - 1) * (n - 2) * (n - 3))


def rank(x: Floats, window: int) -> Floats:
    """Today's rank in its window over the count of known values, with ties averaged."""
    places = _double(x) * 0 + 1  # Blank where today is.
    _count_below(_double(x), window, places)
    return np.divide(places, count(x, window), out=places)


def position(extreme: Callable[[Floats, int], Floats], x: Floats, window: int) -> Floats:
    """Where the window's `extreme` first stands, counting its oldest bar as 1."""
    positions = np.full(x.shape, np.nan)
    _find(_double(x), _double(extreme(x, window)), window, positions)
    return positions


def quantile(x: Floats, window: int, share: float = 0.5) -> Floats:
    out = np.empty(x.shape)
    _quantiles(_filled(x, np.inf), count(x, window), window, float(share), out)
    return out


def _double(x: NDArray[Any]) -> Floats:
    """`x` in the one array type that the kernels are compiled for."""
    return np.ascontiguousarray(x, np.float64)


def _filled(x: Floats, blank: float) -> Floats:
    filled = x.astype(np.float64)
    np.copyto(filled, blank, where=x != x)
    return filled


def _decay(span: float) -> float:
    return 1 - span if span < 1 else 1 - 2 / (span + 1)


def _fold(x: NDArray[Any], window: int, combine: np.ufunc, decay: float = 1) -> NDArray[Any]:
    """Combine each window from runs of 1, 2, 4 ... bars, in about log(window) passes."""

    def joined(recent: NDArray[Any], older: NDArray[Any], lag: int) -> NDArray[Any]:
        if lag >= x.shape[1]:
            return recent
        out = np.empty(x.shape, x.dtype)
        before = older.ravel()[:-lag] if decay == 1 else older.ravel()[:-lag] * decay**lag
        # One flat pass is faster than one for each symbol. It runs over from one symbol into the
        # first bars of the next, which are then put right.
        combine(recent.ravel()[lag:], before, out=out.ravel()[lag:])
        out[:, :lag] = recent[:, :lag]
        return out

    folded = run = x
    covered, length = 0, 1
    while covered < window:
        if length > 1:
            run = joined(run, run, length // 2)
        if window & length:
            folded = joined(folded, run, covered) if covered else run
            covered += length
        length *= 2
    return x.copy() if folded is x else folded


def _central(x: Floats, window: int, function: Callable[[Floats], Floats]) -> Floats:
    """The window's mean of `function` of each value's distance from the window's mean."""
    means, sums = mean(x, window), np.zeros(x.shape)
    for lag in range(min(window, x.shape[1])):
        terms = function(x[:, : x.shape[1] - lag] - means[:, lag:])
        np.add(sums[:, lag:], terms, out=sums[:, lag:], where=terms == terms)
    return sums / count(x, window)


def _standardised(x: Floats, window: int, power: int) -> tuple[Floats, Floats]:
    """The count, and a central moment in units of the sample deviation. It needs `power` values."""
    n, deviation = count(x, window).astype(float), spread(DEVIATION, x, window)
    central = _central(x, window, lambda distance: distance**2 * distance ** (power - 2))
    return n, np.where((n >= power) & (deviation > 0), central / deviation**power, np.nan)


@kernel
def _moments(xs: Floats, ys: Floats, window: int, statistic: int, out: Floats) -> None:
    """Sums are of distances from the latest known pair, so that a high level costs no digits."""
    symbols, bars = xs.shape
    lags = min(window, bars)
    series, latest = np.zeros((3, lags + bars)), np.zeros((3, bars))
    sums = np.zeros((5, _TILE))
    sum_x, sum_y, sum_xx, sum_yy, sum_xy = sums[0], sums[1], sums[2], sums[3], sums[4]
    for symbol in range(symbols):
        last_x = last_y = n = 0.0
        for bar in range(bars):
            x, y = xs[symbol, bar], ys[symbol, bar]
            known = 1.0 if x == x and y == y else 0.0
            if known:
                last_x, last_y = x, y
            n += known - series[2, bar]
            series[0, lags + bar], series[1, lags + bar] = last_x, last_y
            series[2, lags + bar] = known
            latest[0, bar], latest[1, bar], latest[2, bar] = last_x, last_y, n
        for first in range(0, bars, _TILE):
            size = min(_TILE, bars - first)
            base_x, base_y, counts = latest[0, first:], latest[1, first:], latest[2, first:]
            for i in range(size):
                sum_x[i] = sum_y[i] = sum_xx[i] = sum_yy[i] = sum_xy[i] = 0.0
            for at in range(first + lags, first, -1):
                old_x, old_y, weights = series[0, at:], series[1, at:], series[2, at:]
                for i in range(size):
                    dx, dy = (
                        (old_x[i] - base_x[i]) * weights[i],
                        (old_y[i] - base_y[i]) * weights[i],
                    )
                    sum_x[i] += dx
                    sum_y[i] += dy
                    sum_xx[i] += dx * dx
                    sum_yy[i] += dy * dy
                    sum_xy[i] += dx * dy
            today_x, today_y, into = xs[symbol, first:], ys[symbol, first:], out[symbol, first:]
            for i in range(size):
                n = counts[i]
                mean_x, mean_y = sum_x[i] / n, sum_y[i] / n
                xx, yy = sum_xx[i] - sum_x[i] * mean_x, sum_yy[i] - sum_y[i] * mean_y
                xy = sum_xy[i] - sum_x[i] * mean_y
                flat_x, flat_y = (
                    xx <= n * (FLAT * base_x[i]) ** 2,
                    yy <= n * (FLAT * base_y[i]) ** 2,
                )
                xy = 0.0 if flat_x or flat_y else xy
                # Today's y, measured from the window's mean.
                ahead = today_y[i] - base_y[i] - mean_y
                if statistic == LINEAR_MEAN:
                    value = base_x[i] + mean_x + xy / (n * (window - ahead))
                elif statistic == SLOPE:
                    value = xy / yy
                elif statistic == RESIDUAL:
                    value = today_x[i] - base_x[i] - mean_x - xy / yy * ahead
                elif statistic == CORRELATION or statistic == R_SQUARED:  # noqa: SIM109
                    value = np.nan if flat_x or flat_y else xy / math.sqrt(xx * yy)
                    # Points on a line give exactly 1 or -1, so that they tie when ranked.
                    value = math.copysign(1.0, value) if abs(value) > 1 - FLAT else value
                    value = value * value if statistic == R_SQUARED else value
                else:
                    value = xy / (n - 1) if n > 1 else np.nan
                    value = math.sqrt(value) if statistic == DEVIATION else value
                into[i] = value


@kernel
def _count_below(xs: Floats, window: int, places: Floats) -> None:
    """Add to `places` the earlier values of the window that are below today's; a tie is a half."""
    for symbol in range(len(xs)):
        x = xs[symbol]
        for lag in range(1, min(window, len(x))):
            today, into = x[lag:], places[symbol, lag:]
            for i in range(len(today)):
                into[i] += (0.5 if x[i] < today[i] else 0.0) + (0.5 if x[i] <= today[i] else 0.0)


@kernel
def _find(xs: Floats, sought: Floats, window: int, positions: Floats) -> None:
    for symbol in range(len(xs)):
        x = xs[symbol]
        for lag in range(min(window, len(x))):
            wanted, into = sought[symbol, lag:], positions[symbol, lag:]
            for i in range(len(wanted)):
                into[i] = window - lag if x[i] == wanted[i] else into[i]
        for bar in range(min(window, len(x))):
            positions[symbol, bar] -= window - 1 - bar


@kernel
def _quantiles(xs: Floats, counts: Ints, window: int, share: float, out: Floats) -> None:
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
