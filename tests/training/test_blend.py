import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import plugfolio
from plugfolio.walkforward.blend import blend
from tests.training.markets import TRENDING, signals_of, skill


def signals(scores, horizon=1):
    scores = np.asarray(scores, float)
    return plugfolio.Signals(scores, np.ones(scores.shape, bool), horizon=horizon)


def random_scores(seed, symbols):
    rng = np.random.default_rng(seed)
    scores = rng.standard_t(2, size=(40, symbols))
    return np.where(rng.random(scores.shape) < 0.2, np.nan, scores)


def test_many_scores_count_by_their_ranks():
    first = np.arange(-5.0, 6)
    second = np.array([-1e9, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5])[::-1]
    blended = blend([(signals([first], 5), 3), (signals([second], 20), 1)])

    np.testing.assert_allclose(blended.scores[0], norm.ppf(np.arange(1, 12) / 12) / 2, atol=1e-12)
    assert (blended.unit, blended.horizon) == ("score", 5)


def test_few_scores_count_by_their_size_so_far():
    blended = blend(
        [(signals([[3], [-4], [np.nan]]), 1), (signals([[np.nan], [0.01], [np.nan]]), 1)]
    )

    expected = [0.5, (-4 / 12.5**0.5 + 1) / 2, np.nan]
    np.testing.assert_allclose(blended.scores[:, 0], expected)


@pytest.mark.parametrize("symbols", [1, 12, 50])
def test_a_blend_is_causal_and_free_of_its_parts_scales(symbols):
    first, second = random_scores(0, symbols), random_scores(1, symbols)
    whole = blend([(signals(first), 0.7), (signals(second), 0.3)]).scores
    early = blend([(signals(first[:25] * 1000), 7), (signals(second[:25]), 3)]).scores

    np.testing.assert_allclose(early, whole[:25], atol=1e-12)
    np.testing.assert_array_equal(np.isnan(whole), np.isnan(first) & np.isnan(second))


@pytest.mark.parametrize("symbols", [3, 50])
def test_a_part_alone_keeps_its_order_and_signs(symbols):
    scores = random_scores(2, symbols) + 1
    blended = blend([(signals(scores), 2), (signals(random_scores(3, symbols)), 0)]).scores

    np.testing.assert_array_equal(np.sign(blended), np.sign(scores))
    np.testing.assert_array_equal(*(pd.DataFrame(s).rank(axis=1) for s in (blended, scores)))


def test_a_list_of_horizons_is_the_equal_blend_of_each():
    parts = [(signals_of("ridge", TRENDING, horizon=bars), 1) for bars in (1, 5)]
    blended = signals_of("ridge", TRENDING, horizon=[5, 1])

    np.testing.assert_allclose(blended.scores, blend(parts).scores)
    assert skill(blended) > 0.15


def test_a_model_that_learns_nothing_is_run_once():
    np.testing.assert_array_equal(
        signals_of("momentum", horizon=[1, 5]).scores, signals_of("momentum").scores
    )
