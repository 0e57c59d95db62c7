"""Tests of whether a Sharpe ratio or a forecast could be luck. NaN where a test is undefined."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.evaluation.metrics import FLAT

# Fewer separate outcomes than this say nothing about their own variance.
_FEWEST_OUTCOMES = 4
# Calls are slow when the share of them that are up has a greater autocorrelation than this.
_SLOW = 0.25
_NORMAL = NormalDist()


class TestOutcome(NamedTuple):
    """A test's statistic, and the chance of one at least as high if there is no skill."""

    statistic: float = math.nan
    p_value: float = math.nan


class Moments(NamedTuple):
    """Of excess returns: the Sharpe ratio a bar, not annualised, and raw kurtosis (normal is 3)."""

    sharpe: float
    skewness: float
    kurtosis: float
    bars: int

    @classmethod
    def of(cls, excess: Floats) -> "Moments":
        if len(excess) < 2 or excess.std() <= FLAT:
            return cls(math.nan, math.nan, math.nan, len(excess))
        standard = (excess - excess.mean()) / excess.std()
        sharpe = excess.mean() / excess.std(ddof=1)
        squared, bars = standard**2, len(excess)
        return cls(float(sharpe), squared @ standard / bars, squared @ squared / bars, bars)


class Directions(NamedTuple):
    """For each date, how many outcomes are known, were called up, went up, and did both."""

    known: Ints
    calls: Ints
    rises: Ints
    both: Ints

    @classmethod
    def of(cls, called_up: Bools, went_up: Bools, known: Bools) -> "Directions":
        """From arrays of shape (dates, symbols)."""
        kinds = known, called_up, went_up, called_up & went_up
        return cls(*((cells & known).sum(axis=1) for cells in kinds))


def probabilistic_sharpe(moments: Moments, hurdle: float = 0.0) -> float:
    """Confidence that the true Sharpe ratio a bar is above `hurdle`.

    Bailey and Lopez de Prado (2012).
    """
    sharpe, skewness, kurtosis, bars = moments
    variance = 1 - skewness * sharpe + (kurtosis - 1) * sharpe**2 / 4
    if not variance > 0:
        return math.nan
    return _NORMAL.cdf((sharpe - hurdle) * math.sqrt((bars - 1) / variance))


def luckiest_sharpe(trials: int, variance: float) -> float:
    """The Sharpe ratio expected of the best of `trials` without skill, given their `variance`.

    As the hurdle of `probabilistic_sharpe` it gives the deflated Sharpe ratio of Bailey and Lopez
    de Prado (2014).
    """
    if trials < 2:
        return 0.0
    near, far = _NORMAL.inv_cdf(1 - 1 / trials), _NORMAL.inv_cdf(1 - 1 / (trials * math.e))
    return math.sqrt(variance) * ((1 - np.euler_gamma) * near + np.euler_gamma * far)


def diebold_mariano(saved_loss: Floats, horizon: int = 1) -> TestOutcome:
    """Whether a forecast's loss is below its rival's, given their difference on each date.

    With the small-sample correction of Harvey, Leybourne and Newbold (1997).
    """
    from scipy.special import stdtr

    dates = len(saved_loss)
    if dates < _FEWEST_OUTCOMES * horizon or not np.ptp(saved_loss):
        return TestOutcome()
    variance = _variance_of_sum(saved_loss - saved_loss.mean(), horizon)
    correction = (dates + 1 - 2 * horizon + horizon * (horizon - 1) / dates) / dates
    statistic = saved_loss.sum() * math.sqrt(correction / variance)
    return TestOutcome(float(statistic), float(stdtr(dates - 1, -statistic)))


def pesaran_timmermann(directions: Directions, horizon: int = 1) -> TestOutcome:
    """Whether directions were called better than by chance, on dates that each have an outcome.

    For independent calls this is the test of Pesaran and Timmermann (1992). Stocks move together
    and longer labels overlap, so its variance is scaled by how much more the sums by date vary
    than independent calls would.
    """
    counts, calls, rises, both = directions
    if len(counts) < _FEWEST_OUTCOMES * horizon:
        return TestOutcome()
    called, rose = calls.sum() / counts.sum(), rises.sum() / counts.sum()
    if not (0 < called < 1 and 0 < rose < 1):
        return TestOutcome()
    surplus = calls - counts * called
    if slow := surplus[1:] @ surplus[:-1] > _SLOW * (surplus @ surplus):
        # Slow calls remember past returns, which the whole period's share of rises holds too, so a
        # contrarian would pass twice as often as it should. Past calls and later rises share none.
        called = calls.cumsum() / counts.cumsum()
        rose = (rises[::-1].cumsum() / counts[::-1].cumsum())[::-1]
    # The sum over a date's symbols of (called up - called) * (went up - rose).
    by_date = both - called * rises - rose * calls + called * rose * counts
    variance = _variance_of_sum(by_date, horizon)
    if not slow:
        independent = counts.sum() * called * (1 - called) * rose * (1 - rose)
        # The four kinds of cell, by call and then by outcome, and the product in each.
        cells = [[counts - calls - rises + both, rises - both], [calls - both, both]]
        products = np.outer([-called, 1 - called], [-rose, 1 - rose])
        variance *= independent / (np.sum(cells, axis=2) * products**2).sum()
    if variance <= FLAT:
        return TestOutcome()
    statistic = float(by_date.sum() / math.sqrt(variance))
    return TestOutcome(statistic, _NORMAL.cdf(-statistic))


def _variance_of_sum(terms: Floats, horizon: int) -> float:
    """For terms of mean zero that are correlated over fewer than `horizon` dates."""
    lags = np.arange(1, horizon)
    own, shared = terms @ terms, np.array([terms[lag:] @ terms[:-lag] for lag in lags])
    variance = own + 2 * shared.sum()
    # Equal weights can give a negative sum; Bartlett's cannot.
    return float(variance if variance > 0 else own + 2 * shared @ (1 - lags / horizon))
