import numpy as np
import pytest
from scipy import stats

from plugfolio.evaluation.significance import (
    Directions,
    Moments,
    diebold_mariano,
    luckiest_sharpe,
    pesaran_timmermann,
    probabilistic_sharpe,
)


@pytest.mark.parametrize(
    ("moments", "published"),
    [
        (Moments(0.458, 0, 3, 24), 0.98167),
        (Moments(0.458, -2.448, 10.164, 24), 0.91336),
        (Moments(0.458, -2.448, 10.164, 36), 0.95351),
    ],
)
def test_probabilistic_sharpe_matches_its_paper(moments, published):
    assert probabilistic_sharpe(moments) == pytest.approx(published, abs=1e-5)


@pytest.mark.parametrize(
    ("trials", "skewness", "kurtosis", "published"),
    [(100, -3, 10, 0.9004), (46, -3, 10, 0.9505), (88, 0, 3, 0.9505)],
)
def test_deflated_sharpe_matches_its_paper(trials, skewness, kurtosis, published):
    moments = Moments(2.5 / np.sqrt(250), skewness, kurtosis, 1250)
    hurdle = luckiest_sharpe(trials, 0.5 / 250)
    assert probabilistic_sharpe(moments, hurdle) == pytest.approx(published, abs=1e-4)


def test_one_trial_is_not_deflated():
    assert luckiest_sharpe(1, 0.3) == 0


def test_moments_match_scipy():
    excess = np.random.default_rng(0).lognormal(size=200)
    expected = (
        1 / stats.variation(excess, ddof=1),
        stats.skew(excess),
        stats.kurtosis(excess, fisher=False),
        200,
    )
    assert Moments.of(excess) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("horizon", "statistic", "two_sided"), [(1, 2.676268, 0.031710), (2, 2.871700, 0.023934)]
)
def test_diebold_mariano_matches_the_worked_example(horizon, statistic, two_sided):
    rival, ours = np.array([[1, -2, 3, -1, 2, -3, 2, 1], [1, -1, 1, 0, 1, -2, 2, 0]], float)
    verdict = diebold_mariano(rival**2 - ours**2, horizon)
    assert verdict == pytest.approx((statistic, two_sided / 2), abs=1e-6)


def test_diebold_mariano_for_one_step_is_a_paired_t_test():
    saved = np.random.default_rng(1).normal(0.1, 1, 90)
    expected = stats.ttest_1samp(saved, 0, alternative="greater")
    assert diebold_mariano(saved) == pytest.approx((expected.statistic, expected.pvalue))


def test_diebold_mariano_survives_a_negative_variance_estimate():
    assert diebold_mariano(np.tile([2.0, -1.0], 20), horizon=2).statistic > 0


def test_equal_losses_cannot_be_tested():
    assert np.isnan(diebold_mariano(np.zeros(50))).all()


def directions():
    pairs = np.repeat([[1, 1], [0, 1], [1, 0], [0, 0]], [40, 20, 15, 25], axis=0) > 0
    called, went = np.hsplit(np.random.default_rng(0).permutation(pairs), 2)
    return called, went, np.ones_like(called)


def test_pesaran_timmermann_matches_the_worked_example():
    assert pesaran_timmermann(Directions.of(*directions())) == pytest.approx(
        (2.872135, 0.002039), abs=1e-6
    )


def test_copies_of_one_stock_add_no_evidence():
    copies = (np.tile(part, 50) for part in directions())
    assert pesaran_timmermann(Directions.of(*copies)) == pytest.approx(
        pesaran_timmermann(Directions.of(*directions()))
    )


def test_calls_of_one_direction_cannot_be_tested():
    _, went, known = directions()
    assert np.isnan(pesaran_timmermann(Directions.of(known, went, known))).all()
