"""Statistics of trailing windows, on (symbols, bars) arrays from which halts have been removed.

A window is shorter until there have been enough bars, and blanks in it are skipped.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plugfolio.arrays import Floats
from plugfolio.features.formula import kernels

# An exponential mean leaves out the bars that together weigh less than this.
_NEGLIGIBLE = 1e-17


def _double(x: NDArray[Any]) -> Floats:
    """`x` in the one array type that the kernels are compiled for."""
    return np.ascontiguousarray(x, np.float64)


def _fold(statistic: int, x: Floats, window: int, decay: float = 1) -> Floats:
    out = np.empty(x.shape)
    kernels.fold(_double(x), window, statistic, float(decay), out)
    return out


def _moments(statistic: int, x: Floats, y: Floats, window: int) -> Floats:
    """A statistic of the bars on which both `x` and `y` are known."""
    results = 3 if statistic == kernels.REGRESSION else 1
    out = np.empty((results, *x.shape))
    kernels.moments(_double(x), _double(y), window, statistic, out)
    return out if results > 1 else out[0]


def _trend(statistic: int, x: Floats, window: int) -> Floats:
    """A statistic of `x` against the number of the bar."""
    bars = np.broadcast_to(np.arange(x.shape[1], dtype=float), x.shape)
    return _moments(statistic, x, bars.copy(), window)


count = partial(_fold, kernels.COUNT)
total = partial(_fold, kernels.SUM)
mean = partial(_fold, kernels.MEAN)
product = partial(_fold, kernels.PRODUCT)
lowest = partial(_fold, kernels.LOWEST)
highest = partial(_fold, kernels.HIGHEST)
covariance = partial(_moments, kernels.COVARIANCE)
correlation = partial(_moments, kernels.CORRELATION)
# The slope, today's residual and R squared, stacked.
regression = partial(_trend, kernels.REGRESSION)
linear_mean = partial(_trend, kernels.LINEAR_MEAN)


def delay(x: Floats, lag: int) -> Floats:
    delayed = np.empty_like(x)
    delayed[:, :lag] = np.nan
    delayed[:, lag:] = x[:, : max(0, x.shape[1] - lag)]
    return delayed


def delta(x: Floats, lag: int) -> Floats:
    return x - delay(x, lag)


def variance(x: Floats, window: int) -> Floats:
    return _moments(kernels.VARIANCE, x, x, window)


def deviation(x: Floats, window: int) -> Floats:
    return np.sqrt(variance(x, window))


def z_score(x: Floats, window: int) -> Floats:
    deviations = deviation(x, window)
    return (x - mean(x, window)) / np.where(deviations > 0, deviations, np.nan)


def exponential_reach(span: float) -> int:
    """How many earlier bars an exponential mean reads."""
    decay = _decay(span)
    return math.ceil(math.log(_NEGLIGIBLE, decay)) if decay else 1


def exponential_mean(x: Floats, span: float, recursive: bool = False) -> Floats:
    """As pandas' `ewm(span)`, or `ewm(alpha)` below 1. `recursive` is its `adjust=False`."""
    decay, window = _decay(span), exponential_reach(span)
    weights = _double(x) * 0 + 1
    if recursive:
        # The first bar stands for all of those before it.
        weights[:, 0] /= 1 - decay
    return total(x * weights, window, decay) / total(weights, window, decay)


def _decay(span: float) -> float:
    return 1 - span if span < 1 else 1 - 2 / (span + 1)


def mean_deviation(x: Floats, window: int) -> Floats:
    return _central(x, window, np.abs)


def skewness(x: Floats, window: int) -> Floats:
    n, ratio = _standardised(x, window, 3)
    return ratio * n * n / ((n - 1) * (n - 2))


def kurtosis(x: Floats, window: int) -> Floats:
    n, ratio = _standardised(x, window, 4)
    return (ratio * n * n * (n + 1) - 3 * (n - 1) ** 3) / ((n - 1) * (n - 2) * (n - 3))


def _central(x: Floats, window: int, function: Callable[[Floats], Floats]) -> Floats:
    """The window's mean of `function` of each value's distance from the window's mean."""
    means, sums = mean(x, window), np.zeros(x.shape)
    for lag in range(min(window, x.shape[1])):
        terms = function(x[:, : x.shape[1] - lag] - means[:, lag:])
        np.add(sums[:, lag:], terms, out=sums[:, lag:], where=terms == terms)
    return sums / count(x, window)


def _standardised(x: Floats, window: int, power: int) -> tuple[Floats, Floats]:
    """The count, and a central moment in units of the sample deviation. It needs `power` values."""
    n, deviations = count(x, window), deviation(x, window)
    central = _central(x, window, lambda distance: distance**2 * distance ** (power - 2))
    return n, np.where((n >= power) & (deviations > 0), central / deviations**power, np.nan)


def rank(x: Floats, window: int) -> Floats:
    """Today's rank in its window over the count of known values, with ties averaged."""
    places = _double(x) * 0 + 1  # Blank where today is.
    kernels.add_places(_double(x), window, places)
    return np.divide(places, count(x, window), out=places)


def position(extreme: Callable[[Floats, int], Floats], x: Floats, window: int) -> Floats:
    """Where the window's `extreme` first stands, counting its oldest bar as 1."""
    positions = np.empty(x.shape)
    kernels.find(_double(x), extreme(x, window), window, positions)
    return positions


def quantile(x: Floats, window: int, share: float = 0.5) -> Floats:
    out = np.empty(x.shape)
    kernels.quantiles(np.fmin(_double(x), np.inf), count(x, window), window, float(share), out)
    return out


@cache
def load_kernels() -> None:
    """Compile every window now, if this installation has not, so that no later formula waits."""
    for function in (deviation, rank, quantile, partial(position, lowest)):
        function(np.ones((1, 2)), 2)
