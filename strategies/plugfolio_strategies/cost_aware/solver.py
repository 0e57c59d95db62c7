"""Solves one rebalance, by Newton's method on the prices of its limits.

Given a price for each risk factor and each limit, every weight has a closed form. So the search
has a few dozen unknowns however many symbols there are, and a trade that does not pay is exactly 0.
All of it stays in one file because numba's cache does not notice a change to another.
"""

from math import ceil, floor, inf, sqrt
from typing import NamedTuple

import numpy as np
from numba import njit

from plugfolio import Bools, Floats, Ints

_compiled = njit(cache=True, nogil=True, error_model="numpy")

# The places of the limits in `floors` and `ceilings`. Each sector has one from SECTORS on.
NET, TURNOVER, GROSS, RISK, SECTORS = range(5)
# A limit gives way by its price times this, so that conflicting limits still have a solution.
_GIVE = 1e-5
# The sum of the weights all but never does. Risk, which is only an estimate, does first.
_NET_GIVE = 1e-11
_RISK_GIVE = 1e-6
_TOLERANCE = 1e-9
_MOST_STEPS = 300
_MOST_TRIALS = 60
# Keeps a step finite when no symbol responds to a price.
_DAMPING = 1e-11
# Weights this close are the same.
_ROUNDING = 1e-12
# The search for the price of cash: its first and its largest shift, and its relative precision.
_FIRST_SHIFT, _MOST_SHIFT, _SHIFT_ERROR = 1e-5, 1e4, 1e-3


class Problem(NamedTuple):
    """Maximise `gain` . w, less `aversion` times the variance of w - `centre`, less costs.

    Arrays have a value for each symbol, and money is in fractions of equity.
    """

    gain: Floats
    held: Floats
    centre: Floats
    lower: Floats
    upper: Floats
    # A trade of size x costs `buy` or `sell` times x, plus `impact` times x ** 1.5.
    buy: Floats
    sell: Floats
    impact: Floats
    borrow: float
    # The covariance is loadings @ loadings.T + diag(specific).
    loadings: Floats
    specific: Floats
    aversion: float
    # Each symbol's sector, or -1.
    sectors: Ints
    # The range of: the sum of w, of |w - held| and of |w|; the variance times `risk_scale`; and
    # each sector's sum of w.
    floors: Floats
    ceilings: Floats
    risk_scale: float


class Lots(NamedTuple):
    """For each symbol, in fractions of equity. A `lot` of 0 allows any size."""

    lot: Floats
    min_order: Floats
    # An order of size x costs max(flat_fee, min_fee - commission * x) on top of its rates.
    min_fee: Floats
    flat_fee: float
    commission: float


@_compiled
def solve(problem: Problem) -> tuple[Floats, Floats]:
    """The best weights, and the prices of the limits and then of the factors."""
    symbols, size = len(problem.gain), len(problem.floors) + problem.loadings.shape[1]
    prices, trial, usage = np.zeros(size), np.zeros(size), np.zeros(size)
    weights, response = np.zeros(symbols), np.zeros(symbols)
    _respond(problem, prices, weights, response, usage)
    for _ in range(_MOST_STEPS):
        bounds, excess = _pressing(problem, prices, usage)
        if np.abs(excess).max() < _TOLERANCE:
            break
        step = _newton_step(problem, prices, weights, response, bounds, excess)
        longest, blocking = inf, -1
        for limit in range(len(problem.floors)):
            if step[limit] * prices[limit] < 0 and -prices[limit] / step[limit] < longest:
                longest, blocking = -prices[limit] / step[limit], limit
        first_slope = (step * excess).sum()
        # The slope falls along the step. Find a length at which most of it is gone.
        short, short_slope, far, far_slope, length = 0.0, first_slope, inf, 0.0, min(1.0, longest)
        for attempt in range(_MOST_TRIALS):
            for place in range(size):
                trial[place] = prices[place] + length * step[place]
            if length == longest:
                trial[blocking] = 0.0
            _respond(problem, trial, weights, response, usage)
            slope = 0.0
            for place in range(size):
                if step[place]:
                    slope += step[place] * (usage[place] - bounds[place])
            if slope < -0.05 * first_slope:
                far, far_slope = length, slope
            elif slope > 0.5 * first_slope and length < longest:
                short, short_slope = length, slope
            else:
                break
            if far == inf:
                length = min(4 * length, longest)
            elif attempt % 2 == 0:
                length = short + (far - short) * short_slope / (short_slope - far_slope)
            else:
                length = sqrt(short * far) if short else far / 16
        prices, trial = trial, prices
    return weights, prices


@_compiled
def _give(limit: int, price: float) -> tuple[float, float]:
    """How far a limit gives way at this price, and how fast that grows."""
    if limit == RISK:
        return _GIVE * price + _RISK_GIVE * price**4, _GIVE + 4 * _RISK_GIVE * price**3
    rate = _NET_GIVE if limit == NET else _GIVE
    return rate * price, rate


@_compiled
def _aversion(problem: Problem, prices: Floats) -> float:
    return problem.aversion + prices[RISK] * problem.risk_scale


@_compiled
def _pulls(problem: Problem, prices: Floats) -> Floats:
    """What one more unit of each symbol is worth, before its own risk and costs."""
    pulls, factors = problem.gain - prices[NET], prices[len(problem.floors) :]
    loadings, sectors = problem.loadings, problem.sectors
    for symbol in range(len(pulls)):
        charge = prices[SECTORS + sectors[symbol]] if sectors[symbol] >= 0 else 0.0
        for factor in range(len(factors)):
            charge += factors[factor] * loadings[symbol, factor]
        pulls[symbol] -= charge
    return pulls


@_compiled
def _best_trade(
    pull: float, buy: float, sell: float, impact: float, curvature: float
) -> tuple[float, float]:
    """The best trade for this pull on the weight held, and how fast it grows with the pull."""
    surplus = max(pull - buy, -pull - sell)
    if surplus <= 0:
        return 0.0, 0.0
    root = 2 * surplus / (1.5 * impact + sqrt(2.25 * impact**2 + 4 * curvature * surplus))
    return root**2 if pull > 0 else -(root**2), 1 / (curvature + 0.75 * impact / root)


@_compiled
def _best_weights(
    problem: Problem, prices: Floats, pulls: Floats, weights: Floats, response: Floats
) -> None:
    """Fill in each symbol's best weight, and its response: 0 where it rests at a kink or bound."""
    aversion, long_charge = _aversion(problem, prices), prices[GROSS]
    for symbol in range(len(weights)):
        held, curvature = problem.held[symbol], 2 * aversion * problem.specific[symbol]
        pull = pulls[symbol] - curvature * (held - problem.centre[symbol])
        buy, sell = problem.buy[symbol] + prices[TURNOVER], problem.sell[symbol] + prices[TURNOVER]
        impact, lower, upper = problem.impact[symbol], problem.lower[symbol], problem.upper[symbol]
        trade, rate = _best_trade(pull - long_charge, buy, sell, impact, curvature)
        if held + trade < 0 and lower < 0:
            pull += long_charge + problem.borrow
            trade, rate = _best_trade(pull, buy, sell, impact, curvature)
            if held + trade > 0:
                trade, rate = -held, 0.0
        weights[symbol] = min(max(held + trade, lower), upper)
        response[symbol] = rate if lower < held + trade < upper else 0.0


@_compiled
def usage_of(problem: Problem, weights: Floats) -> Floats:
    """Each limit's value and then each factor's exposure. Risk leaves out the factors' part."""
    limits, loadings = len(problem.floors), problem.loadings
    usage = np.zeros(limits + loadings.shape[1])
    exposures = usage[limits:]
    for symbol in range(len(weights)):
        weight = weights[symbol]
        active = weight - problem.centre[symbol]
        usage[NET] += weight
        usage[TURNOVER] += abs(weight - problem.held[symbol])
        usage[GROSS] += abs(weight)
        usage[RISK] += problem.risk_scale * problem.specific[symbol] * active**2
        if problem.sectors[symbol] >= 0:
            usage[SECTORS + problem.sectors[symbol]] += weight
        for factor in range(len(exposures)):
            exposures[factor] += loadings[symbol, factor] * active
    return usage


@_compiled
def _respond(
    problem: Problem, prices: Floats, weights: Floats, response: Floats, usage: Floats
) -> None:
    """Fill in the weights at these prices, and what they use beyond what the prices allow."""
    _best_weights(problem, prices, _pulls(problem, prices), weights, response)
    used, limits, aversion = (
        usage_of(problem, weights),
        len(problem.floors),
        _aversion(problem, prices),
    )
    for limit in range(limits):
        usage[limit] = used[limit] - _give(limit, prices[limit])[0]
    for place in range(limits, len(prices)):
        priced_exposure = prices[place] / (2 * aversion)
        usage[place] = used[place] - priced_exposure
        usage[RISK] += problem.risk_scale * priced_exposure**2


@_compiled
def _pressing(problem: Problem, prices: Floats, usage: Floats) -> tuple[Floats, Floats]:
    """The bound that each price answers to, NaN if none, and how far its usage is from that."""
    bounds, excess = np.zeros(len(prices)), usage.copy()
    for limit in range(len(problem.floors)):
        if prices[limit] > 0 or (prices[limit] == 0 and usage[limit] > problem.ceilings[limit]):
            bounds[limit] = problem.ceilings[limit]
        elif prices[limit] < 0 or usage[limit] < problem.floors[limit]:
            bounds[limit] = problem.floors[limit]
        else:
            bounds[limit], excess[limit] = np.nan, 0.0
            continue
        excess[limit] -= bounds[limit]
    return bounds, excess


@_compiled
def _newton_step(
    problem: Problem,
    prices: Floats,
    weights: Floats,
    response: Floats,
    bounds: Floats,
    excess: Floats,
) -> Floats:
    """The change of prices that would remove the excess, if the same symbols kept responding."""
    curvature = _curvature(problem, prices, weights, response)
    moving, step, left = ~np.isnan(bounds), np.zeros(len(prices)), excess.copy()
    while True:
        change, share, blocking = _solve_among(curvature, left, moving), 1.0, -1
        for limit in range(len(problem.floors)):
            # A limit's price keeps its sign, or from 0 takes that of its excess.
            if change[limit] * (prices[limit] or excess[limit]) < 0:
                reach = -(prices[limit] + step[limit]) / change[limit]
                if reach < share:
                    share, blocking = reach, limit
        step += share * change
        if blocking < 0:
            return step
        left *= 1 - share
        step[blocking], moving[blocking] = -prices[blocking], False


@_compiled
def _curvature(problem: Problem, prices: Floats, weights: Floats, response: Floats) -> Floats:
    """How fast each usage falls as each price rises: the lower triangle."""
    limits, factors = len(problem.floors), problem.loadings.shape[1]
    size, aversion, scale = len(prices), _aversion(problem, prices), problem.risk_scale
    matrix, places, slopes = np.zeros((size, size)), np.arange(size), np.ones(size)
    # A symbol's `slopes` are those of the four totals, of its own sector and of the factors.
    first_factor, most_response = SECTORS + (limits > SECTORS), 0.0
    for factor in range(factors):
        places[first_factor + factor] = limits + factor
    for symbol in range(len(weights)):
        most_response += 1 / (2 * aversion * problem.specific[symbol])
        if response[symbol] == 0:
            continue
        weight, sector = weights[symbol], problem.sectors[symbol]
        slopes[TURNOVER] = 1.0 if weight > problem.held[symbol] else -1.0
        slopes[GROSS] = 1.0 if weight > 0 else -1.0
        slopes[RISK] = 2 * scale * problem.specific[symbol] * (weight - problem.centre[symbol])
        if limits > SECTORS:
            places[SECTORS], slopes[SECTORS] = SECTORS + max(sector, 0), sector >= 0
        for factor in range(factors):
            slopes[first_factor + factor] = problem.loadings[symbol, factor]
        for one in range(first_factor + factors):
            row, scaled = matrix[places[one]], response[symbol] * slopes[one]
            for other in range(one + 1):
                row[places[other]] += scaled * slopes[other]
    for limit in range(limits):
        damping = 0.0 if limit == RISK else _DAMPING * most_response
        matrix[limit, limit] += _give(limit, prices[limit])[1] + damping
    for place in range(limits, size):
        lean = scale * prices[place] / aversion
        matrix[place, place] += 1 / (2 * aversion)
        matrix[place, RISK] -= lean / (2 * aversion)
        matrix[RISK, RISK] += lean**2 / (2 * aversion)
    return matrix


@_compiled
def _solve_among(matrix: Floats, target: Floats, chosen: Bools) -> Floats:
    """Solve the `chosen` rows and columns of a lower triangle by Cholesky; the others get 0."""
    places = np.flatnonzero(chosen)
    root, answer = np.zeros((len(places), len(places))), np.zeros(len(target))
    for one, place in enumerate(places):
        forward = target[place]
        for other in range(one + 1):
            total = matrix[place, places[other]]
            for inner in range(other):
                total -= root[one, inner] * root[other, inner]
            if other < one:
                root[one, other] = total / root[other, other]
                forward -= root[one, other] * answer[places[other]]
            else:
                root[one, one] = sqrt(max(total, _ROUNDING * matrix[place, place]))
        answer[place] = forward / root[one, one]
    for one in range(len(places) - 1, -1, -1):
        for other in range(one + 1, len(places)):
            answer[places[one]] -= root[other, one] * answer[places[other]]
        answer[places[one]] /= root[one, one]
    return answer


@_compiled
def in_lots(problem: Problem, prices: Floats, lots: Lots) -> Floats:
    """Weights that whole lots reach, without the trades that do not pay their fixed fees.

    Each symbol picks its best order at the solution's prices. If the sum then leaves its range,
    the price of cash moves until it is back, or as near under its ceiling as lots allow.
    """
    pulls, least, most = _pulls(problem, prices), problem.floors[NET], problem.ceilings[NET]
    weights = _best_lots(problem, prices, pulls, lots)
    if least - _TOLERANCE <= weights.sum() <= most + _TOLERANCE:
        return weights
    direction = -1.0 if weights.sum() > most else 1.0
    near, far, before, after = 0.0, inf, weights, weights
    shift = _FIRST_SHIFT
    for _ in range(_MOST_TRIALS):
        weights = _best_lots(problem, prices, pulls + direction * shift, lots)
        if least <= weights.sum() <= most:
            return weights
        if (weights.sum() > most) == (direction > 0):
            far, after = shift, weights
        else:
            near, before = shift, weights
        if far - near < _SHIFT_ERROR * shift or shift > _MOST_SHIFT:
            break
        shift = 4 * shift if far == inf else (near + far) / 2
    if far == inf:
        return before
    under, over = (before, after) if direction > 0 else (after, before)
    room = most - under.sum()
    for symbol in range(len(under)):
        if over[symbol] - under[symbol] <= room:
            room -= over[symbol] - under[symbol]
            under[symbol] = over[symbol]
    return under


@_compiled
def _best_lots(problem: Problem, prices: Floats, pulls: Floats, lots: Lots) -> Floats:
    """For each symbol the best of no order, closing it, and the orders nearest its ideal."""
    weights, aversion = np.zeros(len(pulls)), _aversion(problem, prices)
    _best_weights(problem, prices, pulls, weights, np.zeros(len(pulls)))
    for symbol in range(len(pulls)):
        ideal, held, lot = weights[symbol], problem.held[symbol], lots.lot[symbol]
        if ideal == held:
            continue
        # An order through zero closes the holding as it is, and goes on in lots.
        base = held if ideal * held >= 0 else 0.0
        side, less = 1.0 if ideal > base else -1.0, abs(ideal - base)
        more = less
        if lot:
            more = max(ceil(less / lot) * lot, lots.min_order[symbol])
            less = floor(less / lot + _TOLERANCE) * lot
            less = less if less >= lots.min_order[symbol] - _ROUNDING else 0.0
        best, least_outside = -inf, inf
        for weight in (held, 0.0, base + side * less, base + side * more):
            if abs(weight) < _ROUNDING or (weight * base < 0):
                weight = 0.0
            size = abs(weight - held)
            outside = max(problem.lower[symbol] - weight, weight - problem.upper[symbol], _ROUNDING)
            # Where lots allow neither bound to be kept, hold too little rather than too much.
            outside += abs(weight) > max(problem.upper[symbol], -problem.lower[symbol]) + _ROUNDING
            rate = problem.buy[symbol] if weight > held else problem.sell[symbol]
            worth = (
                pulls[symbol] * weight
                - aversion * problem.specific[symbol] * (weight - problem.centre[symbol]) ** 2
                - (rate + prices[TURNOVER] + problem.impact[symbol] * sqrt(size)) * size
                - prices[GROSS] * abs(weight)
                - problem.borrow * max(-weight, 0.0)
            )
            if size:
                worth -= max(lots.flat_fee, lots.min_fee[symbol] - lots.commission * size)
            if outside < least_outside or (outside == least_outside and worth > best):
                weights[symbol], best, least_outside = weight, worth, outside
    return weights
