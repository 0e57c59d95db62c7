"""`Mandate`: the limits on a portfolio, and the search for the best weights within them."""

from dataclasses import dataclass
from math import inf
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from plugfolio import Bools, Floats, InputError, Ints
from plugfolio_strategies.cost_aware.solver import (
    GROSS,
    NET,
    RISK,
    SECTORS,
    TURNOVER,
    Lots,
    Problem,
    in_lots,
    solve,
    usage_of,
)

Share = Annotated[float, Field(gt=0, le=1)]
# Cash within this share of equity is left alone, so that drift alone causes no trade.
_SPARE_CASH = 0.005
# The ceiling of the scaled variance. It makes a breach of it about as large as another limit's.
_RISK_CEILING = 0.05
# A limit is broken if it is passed by more than this.
_SLACK = 1e-5
# When lots take a portfolio past a limit, each further try aims inside by this multiple of that.
_MARGINS = (2, 4, 16, 64)


class Conflict(NamedTuple):
    """The limits that gave way, and what else pressed on them."""

    broken: tuple[str, ...]
    causes: tuple[str, ...]


class _Solved(NamedTuple):
    problem: Problem
    weights: Floats
    prices: Floats
    excess: Floats


@dataclass
class Mandate:
    """Each is None for no limit. Weights and turnover are fractions of equity."""

    max_weight: Share | None = None
    # How far a symbol's weight, and a sector's, may be from the baseline's.
    max_active: Share | None = None
    max_sector: Annotated[float, Field(ge=0, le=1)] | None = None
    # Half of one rebalance's purchases and sales.
    max_turnover: Share | None = None
    # Annual, as the risk model expects it.
    tracking_error: Share | None = None
    max_holdings: Annotated[int, Field(gt=0)] | None = None
    market_neutral: bool = False

    def __post_init__(self) -> None:
        most = (self.max_weight or 1) * (self.max_holdings or inf)
        if most < 1 - _SPARE_CASH and not self.market_neutral:
            raise InputError(
                f"max_holdings = {self.max_holdings} and max_weight = {self.max_weight} conflict: "
                f"together they hold only {most:.0%} of the account. Raise one of them."
            )

    def bounds(self, centre: Floats, held: Floats, long: Bools, short: Bools) -> list[Floats]:
        """Each weight's range. Where it may not go `long` or `short`, it may not grow that way."""
        most, active = self.max_weight or 1.0, self.max_active or inf
        upper = np.where(long, most, held.clip(0, most))
        lower = np.where(short, -most, held.clip(-most, 0)) * self.market_neutral
        upper = np.minimum(upper, centre + active)
        return [np.minimum(np.maximum(lower, centre - active), upper), upper]

    def ranges(self, centre: Floats, held: Floats, sectors: Ints) -> list[Floats]:
        """The floors and ceilings of a `Problem`."""
        shares = np.bincount(sectors + 1, centre)[1:]
        floors, ceilings = np.full((2, SECTORS + len(shares)), [[-inf], [inf]])
        floors[NET], ceilings[NET] = 1 - _SPARE_CASH, 1.0
        if self.market_neutral:
            floors[NET], ceilings[NET], ceilings[GROSS] = -_SPARE_CASH / 2, _SPARE_CASH / 2, 1.0
        if self.max_turnover and held.any():
            ceilings[TURNOVER] = 2 * self.max_turnover
        if self.tracking_error:
            ceilings[RISK] = _RISK_CEILING
        floors[SECTORS:] = shares - (self.max_sector or 0)
        ceilings[SECTORS:] = shares + (self.max_sector or 0)
        return [floors, ceilings]

    def risk_scale(self, periods_per_year: float) -> float:
        limit = self.tracking_error
        return _RISK_CEILING * periods_per_year / limit**2 if limit else 0.0

    def best_weights(
        self, problem: Problem, lots: Lots, free: Bools
    ) -> tuple[Floats, Conflict | None]:
        """Weights that whole lots reach, and any conflict of limits. Only `free` symbols trade."""
        ideal = _solved(problem)
        if self.max_holdings and np.count_nonzero(ideal.weights) > self.max_holdings:
            ideal = _with_fewer_holdings(ideal, self.max_holdings, free)
        weights, excess = _rounded(ideal, lots)
        if self.max_holdings and np.count_nonzero(weights) > self.max_holdings:
            # Closing a small holding did not pay its fee, or a symbol's price gave it a lot.
            closed = free & (ideal.weights == 0)
            weights, excess = _rounded(_solved(_without(ideal.problem, closed)), lots)
        if not (broken := self._broken(problem, weights, excess, free)):
            return weights, None
        if not self._broken(problem, ideal.weights, ideal.excess, free):
            return weights, Conflict(broken, ("lot sizes",))
        # A negative slack finds the limits that are reached as well as those that are passed.
        causes = self._broken(problem, ideal.weights, 0 * excess, free, -_SLACK)
        causes += ("halts",) * bool((problem.held + problem.centre)[~free].any())
        return weights, Conflict(broken, tuple(name for name in causes if name not in broken))

    def _broken(
        self, problem: Problem, weights: Floats, excess: Floats, free: Bools, slack: float = _SLACK
    ) -> tuple[str, ...]:
        def passed(sizes: Floats, limit: float | None) -> bool:
            return limit is not None and np.abs(sizes[free]).max(initial=0) > limit + slack

        limits = {
            "max_weight": passed(weights, self.max_weight),
            "max_active": passed(weights - problem.centre, self.max_active),
            "max_sector": excess[SECTORS:].any(),
            "max_turnover": excess[TURNOVER],
            "tracking_error": excess[RISK],
            "max_holdings": np.count_nonzero(weights) > (self.max_holdings or inf) + slack,
            "market_neutral" if self.market_neutral else "full investment": excess[NET],
        }
        return tuple(name for name, broken in limits.items() if broken)


def _solved(problem: Problem) -> _Solved:
    weights, prices = solve(problem)
    return _Solved(problem, weights, prices, _excess(problem, weights))


def _excess(problem: Problem, weights: Floats) -> Floats:
    """How far each limit is above its ceiling, or below its floor if negative; else 0."""
    used, limits = usage_of(problem, weights), len(problem.floors)
    used[RISK] += problem.risk_scale * used[limits:] @ used[limits:]
    excess = used[:limits] - np.minimum(np.maximum(used[:limits], problem.floors), problem.ceilings)
    return excess * (np.abs(excess) > _SLACK)


def _rounded(ideal: _Solved, lots: Lots) -> tuple[Floats, Floats]:
    """The weights in lots, and their excess. The cash that lots leave over is no excess."""

    def nearest(aim: Problem, prices: Floats) -> tuple[Floats, Floats]:
        weights = in_lots(aim, prices, lots)
        excess = _excess(ideal.problem, weights)
        excess[NET] = ideal.excess[NET]
        return weights, excess

    aim, tries = ideal.problem, [nearest(ideal.problem, ideal.prices)]
    for margin in _MARGINS:
        if not (excess := tries[-1][1]).any() or ideal.excess.any():
            break
        lowest = np.where(np.isinf(aim.floors), aim.ceilings / 2, aim.floors)
        ceilings = np.maximum(aim.ceilings - margin * excess.clip(0), lowest)
        floors = np.minimum(aim.floors - margin * excess.clip(max=0), ceilings)
        aim = aim._replace(floors=floors, ceilings=ceilings)
        tries.append(nearest(aim, solve(aim)[1]))
    return min(tries, key=lambda found: np.abs(found[1]).sum())


def _with_fewer_holdings(relaxed: _Solved, most: int, free: Bools) -> _Solved:
    """The largest weights; or if that breaks a limit, today's holdings or the baseline's first."""
    held, centre = relaxed.problem.held, relaxed.problem.centre
    tries = []
    for favoured in (np.zeros(len(free), bool), held != 0, centre >= np.sort(centre)[-most]):
        tries.append(_pruned(relaxed, most, free, favoured))
        if not tries[-1].excess.any():
            break
    return min(tries, key=lambda found: np.abs(found.excess).sum())


def _pruned(found: _Solved, most: int, free: Bools, favoured: Bools) -> _Solved:
    """Drop the smallest weights a few at a time, solving again so that the rest can make up."""
    required = (found.problem.lower > 0) | (found.problem.upper < 0)
    precedence = 2 * favoured + 4 * required + 8 * (required & ~free)
    surplus = np.count_nonzero(found.weights) - most
    while surplus > 0:
        surplus //= 3
        standing = np.where(free | required, np.abs(found.weights) + precedence, -1)
        dropped = np.zeros(len(free), bool)
        dropped[np.argsort(-standing, kind="stable")[most + surplus :]] = True
        found = _solved(_without(found.problem, dropped & free))
    return found


def _without(problem: Problem, symbols: Bools) -> Problem:
    return problem._replace(lower=problem.lower * ~symbols, upper=problem.upper * ~symbols)
