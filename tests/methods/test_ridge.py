import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn import linear_model

import plugfolio
from plugfolio_plugins.ridge import Ridge
from tests.methods.ranking import fitted, random_panel


def test_it_equals_scikit_learn_on_centred_features_and_ranked_labels():
    panel, noise = random_panel()
    labels = panel.x @ [0.3, -0.1, 0] + noise
    x = panel.x[:200].astype(float)
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=(0, 1), ddof=1)
    ranks = ((rankdata(labels[:200], axis=1) - 0.5) / 20 - 0.5) * 12**0.5
    reference = linear_model.Ridge(0.5 * ranks.size).fit(x.reshape(-1, 3), ranks.ravel())
    ours = fitted(Ridge(penalty=0.5), panel, labels)
    np.testing.assert_allclose(ours.weights_, reference.coef_, atol=1e-5)
    (table,) = ours.explain().values()
    assert table["feature"].tolist() == ["x0", "x1", "x2"]


@pytest.mark.parametrize("symbols", [3, 40])
def test_the_forecast_is_on_the_scale_of_the_return(symbols):
    panel, noise = random_panel(symbols, days=1100)
    expected = 0.003 + 0.01 * panel.x[..., 0]
    model = fitted(Ridge(), panel, expected + 0.02 * noise, stop=1000)
    slope, level = np.polyfit(panel.x[1000:, :, 0].ravel(), model.forecast(panel, 1000).ravel(), 1)
    assert (slope, level) == pytest.approx((0.01, 0.003), abs=0.001)


def test_cross_validation_shrinks_noise_away_and_leaves_a_signal():
    panel, noise = random_panel(features=30)
    assert fitted(Ridge(), panel, noise).penalty_ > 1
    assert fitted(Ridge(), panel, panel.x[..., 0] + noise).penalty_ < 0.1


def test_with_weights_it_equals_scikit_learns_weighted_fit():
    panel, noise = random_panel()
    target = plugfolio.Target(panel.x @ [0.3, -0.1, 0] + noise, half_life=40)
    x = panel.x.astype(float)
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=(0, 1), ddof=1)
    ranks = ((rankdata(target.values, axis=1) - 0.5) / 20 - 0.5) * 12**0.5
    weights = np.repeat(2 ** (np.arange(300) / 40), 20)
    reference = linear_model.Ridge(0.5 * weights.sum()).fit(
        x.reshape(-1, 3), ranks.ravel(), weights
    )
    ours = Ridge(penalty=0.5)
    ours.fit(panel, target)
    np.testing.assert_allclose(ours.weights_, reference.coef_, atol=1e-5)


def test_validation_shrinks_an_effect_that_the_last_dates_lack():
    panel, noise = random_panel()
    labels = panel.x[..., 0] * np.where(np.arange(300) < 240, 1, -0.2)[:, None] + noise
    plain, validated = Ridge(), Ridge()
    plain.fit(panel, plugfolio.Target(labels))
    validated.fit(panel, plugfolio.Target(labels, validation=0.2))
    assert plain.penalty_ < 1 and validated.penalty_ == 1000
