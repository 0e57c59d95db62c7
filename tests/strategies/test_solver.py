"""The cost-aware solver, against Clarabel through cvxpy."""

import cvxpy as cp
import numpy as np
import pytest

from plugfolio_strategies.cost_aware import solver
from plugfolio_strategies.cost_aware.solver import GROSS, NET, RISK, SECTORS, TURNOVER


def random_problem(seed, symbols=40):
    """Each limit, cost and kind of portfolio is there about half the time."""
    rng = np.random.default_rng(seed)
    neutral, turnover, risk, sectors, impact, costs, skill = rng.random(7) < [
        0.3,
        *[0.5] * 3,
        0.5,
        0.9,
        0.9,
    ]
    centre = rng.dirichlet(np.full(symbols, 3.0)) * (not neutral)
    held = centre + (drift := rng.normal(0, 0.1 / symbols, symbols)) - drift.mean()
    held = held if neutral else held.clip(0) / held.clip(0).sum()
    cap = rng.uniform(1, 4) / symbols
    lower, upper = np.maximum(centre - cap, -1 if neutral else 0), centre + cap
    frozen = rng.random(symbols) < 0.05
    lower[frozen] = upper[frozen] = held[frozen]
    groups = rng.integers(-1, 6, symbols) if sectors else np.full(symbols, -1)
    shares = np.array([centre[groups == group].sum() for group in range(groups.max() + 1)])
    loadings = rng.normal(0, 0.004, (symbols, rng.integers(0, 6)))
    loadings[:, :1] += 0.012
    most_turnover = 0.2 if turnover else np.inf
    return solver.Problem(
        gain=rng.normal(0, 10 ** rng.uniform(-4, -2), symbols) * skill,
        held=held,
        centre=centre,
        lower=lower,
        upper=upper,
        buy=np.full(symbols, 0.001 * costs),
        sell=np.full(symbols, 0.002 * costs),
        impact=rng.uniform(0, 0.02, symbols) * impact,
        borrow=0.0005,
        loadings=loadings,
        specific=rng.uniform(0.01, 0.03, symbols) ** 2,
        aversion=10 ** rng.uniform(0, 2.5),
        sectors=groups,
        floors=np.r_[0.995 * (not neutral), [-np.inf] * 3, shares - 0.03],
        ceilings=np.r_[
            not neutral,
            most_turnover,
            1 if neutral else np.inf,
            0.05 if risk else np.inf,
            shares + 0.03,
        ],
        risk_scale=0.05 / (0.012**2 / symbols),
    )


def reference(problem):
    weights = cp.Variable(len(problem.gain))
    trade, active = weights - problem.held, weights - problem.centre
    spread = np.c_[problem.loadings, np.diag(np.sqrt(problem.specific))].T @ active
    costs = problem.buy @ cp.pos(trade) + problem.sell @ cp.neg(trade)
    costs += problem.impact @ cp.abs(trade) ** 1.5 + problem.borrow * cp.sum(cp.neg(weights))
    floors, ceilings = problem.floors, problem.ceilings
    limits = [weights >= problem.lower, weights <= problem.upper]
    sums = {NET: cp.sum(weights)}
    for place in range(SECTORS, len(floors)):
        sums[place] = (problem.sectors == place - SECTORS) @ weights
    limits += [total >= floors[place] for place, total in sums.items()]
    sums |= {TURNOVER: cp.norm1(trade), GROSS: cp.norm1(weights)}
    sums[RISK] = cp.sum_squares(np.sqrt(problem.risk_scale) * spread)
    limits += [
        total <= ceilings[place] for place, total in sums.items() if ceilings[place] < np.inf
    ]
    worth = problem.gain @ weights - costs
    risk = cp.sum_squares(np.sqrt(1e3 * problem.aversion) * spread)
    cp.Problem(cp.Maximize(1e3 * worth - risk), limits).solve(
        "CLARABEL", tol_gap_rel=1e-10, tol_gap_abs=1e-10
    )
    return weights.value


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(30))
def test_weights_equal_a_general_solvers(seed):
    problem = random_problem(seed)
    np.testing.assert_allclose(solver.solve(problem)[0], reference(problem), atol=2e-5)


def test_a_trade_that_does_not_pay_is_exactly_zero():
    problem = random_problem(0)
    problem = problem._replace(
        gain=problem.gain * 0, centre=problem.held, ceilings=problem.ceilings + 1e-9
    )
    assert (solver.solve(problem)[0] == problem.held).all()


@pytest.mark.parametrize("seed", range(40))
def test_it_converges_from_cash_under_many_tight_sectors(seed):
    rng, problem = np.random.default_rng(seed), random_problem(seed, symbols=300)
    centre, sectors = rng.dirichlet(np.ones(300)), rng.integers(0, 28, 300)
    shares = np.bincount(sectors, centre)
    problem = problem._replace(
        centre=centre,
        held=centre * (seed % 2),
        lower=(centre - 0.01).clip(0),
        upper=centre + 0.01,
        sectors=sectors,
        floors=np.r_[0.995, [-np.inf] * 3, shares - 0.01],
        ceilings=np.r_[1, np.inf, np.inf, 0.05, shares + 0.01],
    )
    weights = solver.solve(problem)[0]
    assert 0.995 - 1e-8 < weights.sum() < 1 + 1e-8
    assert np.abs(np.bincount(sectors, weights) - shares).max() < 0.01 + 1e-6
