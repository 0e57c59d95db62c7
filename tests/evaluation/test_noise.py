"""On noise, every test must reject about 5% of the time."""

import numpy as np
import pandas as pd
import pytest

from plugfolio.evaluation.bootstrap import lead_p_values, resample
from plugfolio.evaluation.metrics import five_metrics
from plugfolio.evaluation.significance import (
    Directions,
    Moments,
    diebold_mariano,
    luckiest_sharpe,
    pesaran_timmermann,
    probabilistic_sharpe,
)

DATES, MEMORY = 500, 120


def rejected(p_values):
    return np.mean(np.array(p_values) < 0.05)


def correlated_walk(rng, stocks, horizon):
    shape = (MEMORY + DATES + horizon + 1, stocks)
    return (rng.normal(size=shape) + rng.normal(size=(shape[0], 1))).cumsum(axis=0)


def past_move(walk, bars):
    return walk[MEMORY : MEMORY + DATES] - walk[MEMORY - bars : MEMORY - bars + DATES]


def labels_of(walk, horizon):
    return walk[MEMORY + 1 + horizon :] - walk[MEMORY + 1 : MEMORY + 1 + DATES]


SCORES = {
    "fresh": lambda walk, other: past_move(other, 1),
    "slow": lambda walk, other: past_move(other, MEMORY),
    "momentum": lambda walk, other: past_move(walk, MEMORY),
    "contrarian": lambda walk, other: -past_move(walk, MEMORY),
}


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize(("stocks", "horizon"), [(1, 1), (12, 1), (12, 10)])
def test_pesaran_timmermann(kind, stocks, horizon):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(500):
        walk, other = (correlated_walk(rng, stocks, horizon) for _ in range(2))
        called, went = SCORES[kind](walk, other) > 0, labels_of(walk, horizon) > 0
        directions = Directions.of(called, went, np.ones_like(went))
        p_values.append(pesaran_timmermann(directions, horizon).p_value)
    # Momentum with overlapping labels errs on the safe side, at about 2%.
    assert (0.01 if kind == "momentum" else 0.025) <= rejected(p_values) <= 0.08


@pytest.mark.parametrize("memory", [1, MEMORY])
@pytest.mark.parametrize(("stocks", "horizon"), [(1, 1), (12, 1), (12, 10)])
def test_diebold_mariano(memory, stocks, horizon):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(500):
        walk, other = (correlated_walk(rng, stocks, horizon) for _ in range(2))
        labels, forecast = labels_of(walk, horizon), past_move(other, memory)
        # A useless forecast and its opposite are equally accurate.
        saved = ((labels + forecast) ** 2 - (labels - forecast) ** 2).mean(axis=1)
        p_values.append(diebold_mariano(saved, horizon).p_value)
    assert 0.02 <= rejected(p_values) <= 0.08


def test_probabilistic_sharpe_with_fat_tails():
    histories = np.random.default_rng(0).standard_t(4, (2000, DATES))
    doubts = [1 - probabilistic_sharpe(Moments.of(returns)) for returns in histories]
    assert 0.035 <= rejected(doubts) <= 0.065


def test_deflation_stops_the_best_of_many_from_passing():
    plain, deflated = [], []
    for trials in np.random.default_rng(0).normal(size=(200, 30, 250)):
        sharpes = trials.mean(axis=1) / trials.std(axis=1, ddof=1)
        best = Moments.of(trials[sharpes.argmax()])
        plain.append(1 - probabilistic_sharpe(best))
        deflated.append(1 - probabilistic_sharpe(best, luckiest_sharpe(30, sharpes.var(ddof=1))))
    assert rejected(plain) > 0.6
    assert rejected(deflated) <= 0.05


def test_leads_alone_and_among_several_models():
    rng, alone, any_of_four = np.random.default_rng(0), [], []
    for seed in range(250):
        # The baseline is as volatile as the models, so that all compound alike.
        returns = 0.01 * (rng.standard_t(5, (250, 5)) + rng.normal(size=(250, 1)))
        arr = pd.Series(five_metrics(returns, 252, 0)["arr"])
        draws = pd.DataFrame(
            {n: resample(returns[:, n], 99, seed, 252, 0)["arr"] for n in range(5)}
        )
        p_values = lead_p_values(arr, draws, baseline=0)
        assert (p_values["lead_p_adjusted"] >= p_values["lead_p"]).all()
        alone += list(p_values["lead_p"])
        any_of_four.append(p_values["lead_p_adjusted"].min())
    assert 0.025 <= rejected(alone) <= 0.08
    assert 0.015 <= rejected(any_of_four) <= 0.09


def test_intervals_cover_the_true_sharpe_ratio():
    rng, covered = np.random.default_rng(0), []
    for seed in range(300):
        sharpes = resample(rng.normal(0.0005, 0.01, 250), 200, seed, 252, 0)["sharpe"]
        low, high = sharpes.quantile([0.025, 0.975])
        covered.append(low < 0.05 * np.sqrt(252) < high)
    assert 0.90 <= np.mean(covered) <= 0.98
