"""The cost-aware solver beside cvxportfolio, and the strategy on markets of pure noise."""

from functools import partial

import numpy as np

import plugfolio
from benchmarks import portfolio_problem as spec
from benchmarks.harness import Row, best_of, data_folder, run_peer
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import buy_and_hold_equity
from plugfolio_strategies.cost_aware.allocator import CostAware
from plugfolio_strategies.cost_aware.solver import Problem, solve

_REBALANCES = 40


def rebalance(work, step, held, equity, every_limit):
    """From the same inputs as the peer's policy has, to the weights."""
    ones = np.ones(spec.STOCKS)
    floors, ceilings = [1, -np.inf, -np.inf, -np.inf], [1, np.inf, np.inf, np.inf]
    sectors, impact = np.full(spec.STOCKS, -1), 0 * ones
    if every_limit:
        sectors = work.sectors.to_numpy().argmax(axis=1)
        shares = np.bincount(sectors) / spec.STOCKS
        floors = [*floors, *(shares - spec.SECTOR)]
        ceilings = [1, 2 * spec.TURNOVER, np.inf, 0.05, *(shares + spec.SECTOR)]
        impact = np.sqrt(work.specific[0] * equity / spec.DAILY_VALUE)
    problem = Problem(
        gain=work.gains[step],
        held=held,
        centre=ones * every_limit / spec.STOCKS,
        lower=0 * ones,
        upper=spec.CAP * ones,
        buy=spec.COST * ones,
        sell=spec.COST * ones,
        impact=impact,
        borrow=0.0,
        loadings=np.ascontiguousarray(work.loadings[step]),
        specific=work.specific[step],
        aversion=spec.AVERSION,
        sectors=sectors,
        floors=np.array(floors, float),
        ceilings=np.array(ceilings, float),
        risk_scale=0.05 / spec.VARIANCE,
    )
    return solve(problem)[0]


def beside_cvxportfolio(name, every_limit, target, count=_REBALANCES):
    folder, kind = data_folder() / "cn", "all" if every_limit else "plain"
    work = spec.rebalances(folder, count)
    peer = run_peer("cvxportfolio_rebalance", folder, count, kind, environment="portfolios")
    times, gap = [], 0
    for step, (held, theirs) in enumerate(zip(peer["before"], peer["after"], strict=True)):
        given = work, step, np.array(held), peer["equity"][step], every_limit
        seconds, ours = best_of(partial(rebalance, *given), 2)
        times.append(seconds)
        gap = max(gap, np.abs(ours - theirs).max())
    assert gap < 1e-4, f"the weights differ by {gap}"
    ours, theirs = 1e3 * np.median(times), 1e3 * peer["seconds"]
    return Row(name, ours, "ms", "cvxportfolio", theirs, target, note=f"weights within {gap:.0e}")


def on_noise(seeds=20):
    """Random scores that change slowly, as a real model's do, for four years."""
    leads, account = [], plugfolio.Account()
    for seed in range(seeds):
        market = plugfolio.simulate(20 + 80 * (seed % 2), 1000, seed=seed)
        scores = market.frame("close").pct_change(5 + 5 * (seed % 4)).to_numpy()
        signals = plugfolio.Signals.of(market, scores * (-1) ** (seed // 4))
        ours = Replay(market, 30, account).equity(CostAware, {}, signals)
        ratio = ours[-1] / buy_and_hold_equity(market, 30, account)[-1]
        leads.append(100 * (ratio ** (252 / len(ours)) - 1))
    note = f"the worst of {seeds} markets; the mean lead is {np.mean(leads):+.2f}"
    return Row(
        "cost-aware on noise, behind buy-and-hold",
        -min(leads),
        "points a year",
        target=2,
        note=note,
    )


def measure():
    yield beside_cvxportfolio("One rebalance of 300 stocks", False, target=30)
    yield beside_cvxportfolio("The same with impact and every convex limit", True, target=10)
    yield on_noise()
