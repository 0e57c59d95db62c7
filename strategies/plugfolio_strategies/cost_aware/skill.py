"""What a score is worth, and for how long, learned from how the model's earlier scores fared.

The measure is the information coefficient at each lag: the slope of a symbol's own return, in
units of its volatility, on the normal rank of its score so many bars before. Its own return is
what the risk factors leave. Taking them out removes most of the noise, and so of the wait.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from plugfolio import DecisionDay, Floats, RiskModel
from plugfolio_strategies.cost_aware.risk import risk_on

# The estimate is brought up to date every so many bars.
_BLOCK = 10
_LAGS = 60
_MEMORY_BARS, _HALF_LIFE = 1500, 500
_OUTLIER = 4
_FEWEST_SYMBOLS = 3
# An estimate within this many standard errors of zero counts as none.
_DOUBT = 2.0
# Until returns show otherwise, skill fades as the scores change, give or take this share of it.
_FADE_DOUBT = 0.5
# The mean lives that a position may have, in bars. A row of `_SURVIVAL` has its share left by lag.
_LIVES = np.array([1, 2, 3, 5, 8, 12, 20, 30])
_SURVIVAL = (1 - 1 / _LIVES[:, None]) ** np.arange(_LAGS)
_TINY = 1e-100


def expected_returns(
    worth: Floats, scores: Floats, volatility: Floats, cost: float, shortest: float
) -> tuple[Floats, float]:
    """Each symbol's expected return over a position's life, and that life in bars.

    The life, of at least `shortest`, is the one in which swapping two symbols earns most per bar,
    whenever their scores differ by enough to pay the `cost` of a sale and a purchase.
    """
    lives = np.maximum(_LIVES, shortest)
    if not worth.any():
        return np.zeros(len(scores)), float(lives[-1])
    spread = np.sqrt(2) * volatility.mean() * worth + _TINY
    hurdle = np.minimum(cost / spread, 30)
    profit = spread * (np.exp(-(hurdle**2) / 2) / np.sqrt(2 * np.pi) - hurdle * ndtr(-hurdle))
    best = (profit / lives).argmax()
    return worth[best] * volatility * normal_ranks(scores), float(lives[best])


def normal_ranks(scores: Floats) -> Floats:
    """One day's ranks as standard normal quantiles. Ties share a rank, and no score is 0."""
    known = np.flatnonzero(~np.isnan(scores))
    order = known[scores[known].argsort()]
    ordered, ranks = scores[order], np.zeros(len(scores))
    twice = ordered.searchsorted(ordered) + ordered.searchsorted(ordered, side="right")
    quantiles = ndtri((twice + 1) / (2 * len(order) + 2))
    if len(order) and twice[0] != twice[-1]:
        ranks[order] = quantiles - quantiles.mean()
    return ranks


def worth_on(day: DecisionDay, model: RiskModel) -> Floats:
    """For each life: a position's whole return, per unit of volatility and of normal rank."""
    row = day.row - day.row % _BLOCK
    return day.remember(("worth", row), partial(_worth, day, model, row))


class _Evidence(NamedTuple):
    """Each is (bars, lags), latest bar first: sums over symbols, and 0 without scores."""

    # Of rank times return, and of rank squared, both net of the factors.
    products: Floats
    squares: Floats
    # Of rank times the bar's latest rank.
    overlaps: Floats


def _worth(day: DecisionDay, model: RiskModel, row: int) -> Floats:
    blocks = [
        day.remember(("evidence", last), partial(_evidence, day, model, last))
        for last in range(row, max(row - _MEMORY_BARS, 0), -_BLOCK)
    ]
    known = [block for block in blocks if block is not None]
    if not known:
        return np.zeros(len(_LIVES))
    recency = 0.5 ** (np.arange(len(known) * _BLOCK)[:, None] / _HALF_LIFE)
    products, squares, overlaps = (np.vstack(part) * recency for part in zip(*known, strict=True))
    bars = np.count_nonzero(squares[:, 0])
    if bars <= _BLOCK:
        return np.zeros(len(_LIVES))
    totals = squares.sum(axis=0) + _TINY
    by_lag = products.sum(axis=0) / totals
    measured = _SURVIVAL @ by_lag
    # One bar's returns serve every lag, so errors are summed over lags before they are squared.
    errors = ((products - by_lag * squares) / totals) @ _SURVIVAL.T
    variance = (errors**2).sum(axis=0) * (1 + _BLOCK / bars)
    # Skill is judged on the first bar, where the evidence is sharpest, or else over a long life.
    proven = (measured - _DOUBT**2 * variance / np.maximum(measured, _TINY)).clip(0) * (
        measured > 0
    )
    lasting = _SURVIVAL @ overlaps.sum(axis=0).clip(0) / (overlaps[:, 0].sum() + _TINY)
    prior = proven[0] * lasting
    prior_variance = (_FADE_DOUBT * (prior - proven[0])) ** 2
    trust = prior_variance / (prior_variance + variance + _TINY)
    return np.maximum(prior + trust * (measured - prior), proven)


def _evidence(day: DecisionDay, model: RiskModel, last: int) -> _Evidence | None:
    """From the returns of the block that ends on row `last`. None without scores."""
    # A score trades on the next bar, and so its first return ends on the bar after that.
    rows = np.arange(last - 2, max(last - 1 - _BLOCK - _LAGS, -1), -1)
    scores = np.where(day.signals.eligible[rows], day.signals.scores[rows], np.nan)
    if np.isnan(scores).all():
        return None
    history, columns = day.window(_BLOCK + 1, last)
    prices = history.array(
        "open" if day.account.fill == "open" and history.has("open") else "close"
    )
    returns = (prices[1:] / prices[:-1] - 1)[::-1]
    scored = np.flatnonzero(
        np.isfinite(returns).any(axis=0) & ~np.isnan(scores[:, columns]).all(axis=0)
    )
    if len(scored) < _FEWEST_SYMBOLS:
        return None
    returns, columns = returns[:, scored], columns[scored]
    loadings, specific = risk_on(day, model, max(last - _BLOCK, 0)).of(columns)
    volatility, exposures = np.sqrt(specific), np.c_[np.ones(len(columns)), loadings]
    factors = np.linalg.qr(exposures[:, : len(columns) // 2] / volatility[:, None])[0]

    def own(table: Floats) -> Floats:
        return table - table @ factors @ factors.T

    known = np.isfinite(returns)
    average = np.nansum(returns, axis=1, keepdims=True) / np.maximum(known.sum(axis=1)[:, None], 1)
    outcomes = own(np.nan_to_num(returns - average) / volatility).clip(-_OUTLIER, _OUTLIER) * known
    ranks = np.array([normal_ranks(one_day) for one_day in scores[:, columns]])
    net = own(ranks)
    tables = outcomes @ net.T, known @ (net**2).T, ranks[:_BLOCK] @ ranks.T
    evidence = np.zeros((3, _BLOCK, _LAGS))
    for bar in range(min(len(outcomes), len(rows))):
        for sums, table in zip(evidence, tables, strict=True):
            lagged = table[bar, bar : bar + _LAGS]
            sums[bar, : len(lagged)] = lagged
    return _Evidence(*evidence)
