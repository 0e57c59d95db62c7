"""What ridge, boosted-trees and ensemble all promise."""

from functools import partial

import numpy as np
import pytest

import plugfolio
from plugfolio_plugins import ranked
from plugfolio_plugins.boosted_trees import BoostedTrees
from plugfolio_plugins.ensemble import Ensemble
from plugfolio_plugins.ridge import Ridge
from tests.methods.ranking import correlation, fitted, random_panel, walk_forward_skill

NAMES = ["ridge", "boosted-trees", {"use": "ensemble", "networks": 1}]
MODELS = [Ridge, BoostedTrees, partial(Ensemble, networks=1)]


@pytest.mark.parametrize("forecaster", NAMES, ids=str)
@pytest.mark.parametrize(("trend", "least", "most"), [(0.25, 0.08, 1), (0, -0.03, 0.03)])
def test_it_finds_a_planted_trend_and_nothing_in_noise(forecaster, trend, least, most):
    market = plugfolio.simulate(30, 700, trend=trend, events=True)
    assert least < walk_forward_skill(forecaster, market) < most


@pytest.mark.parametrize("forecaster", NAMES, ids=str)
def test_it_finds_a_trend_in_one_symbols_closes(forecaster):
    full = plugfolio.simulate(1, 1500, trend=0.6, sectors=0, factors=0)
    market = plugfolio.Market.from_arrays(full.dates, full.symbols, close=full.array("close"))
    assert walk_forward_skill(forecaster, market) > 0.2


@pytest.mark.parametrize("forecaster", NAMES, ids=str)
def test_it_passes_the_audit(forecaster):
    market = plugfolio.simulate(14, 160, trend=0.1, events=True)
    assert "No leak" in plugfolio.check_plugin(forecaster, market, refit=100)


@pytest.mark.parametrize("model", MODELS)
def test_gaps_an_empty_feature_and_a_false_price_do_not_hide_the_signal(model):
    panel, noise = random_panel()
    x, labels = panel.x.copy(), panel.x[..., 0] + noise
    x[..., 1], x[::7, ::3, 0], x[5, 5, 0], labels[9, 9] = np.nan, np.nan, 1e30, 1e9
    panel = panel.with_features(x)
    scores = fitted(model(), panel, labels).forecast(panel, 200)
    assert np.isfinite(scores).all()
    assert correlation(scores, labels[200:]) > 0.6


@pytest.mark.parametrize("model", MODELS)
def test_it_abstains_with_too_few_labels_or_with_constant_features(model):
    panel, labels = random_panel()
    with pytest.raises(plugfolio.Abstain, match="fewer than 30"):
        fitted(model(), panel, labels, stop=1)
    with pytest.raises(plugfolio.Abstain, match="no feature"):
        fitted(model(), panel.with_features(panel.x * 0), labels)


@pytest.mark.parametrize(("across_symbols", "expected"), [(True, 0), (False, 1)])
def test_the_markets_own_move_is_learned_only_when_symbols_are_not_compared(
    across_symbols, expected
):
    panel, noise = random_panel()
    x = panel.x.copy()
    x[..., 0] = x[:, :1, 0]
    panel = panel.with_features(x)
    model = fitted(Ridge(across_symbols=across_symbols), panel, x[..., 0] + noise)
    assert correlation(model.forecast(panel, 200), x[200:, :, 0]) == pytest.approx(
        expected, abs=0.02
    )


def test_a_huge_window_is_sampled_and_forecasts_come_in_parts_unchanged(monkeypatch):
    panel, noise = random_panel()
    monkeypatch.setattr(ranked, "_MOST_TRAINING_ROWS", 1500)
    model = fitted(Ridge(), panel, panel.x[..., 0] + noise)
    whole = model.forecast(panel, 200)
    monkeypatch.setattr(ranked, "_CELLS_AT_ONCE", 130)
    np.testing.assert_allclose(model.forecast(panel, 200), whole)
    assert correlation(whole, panel.x[200:, :, 0]) > 0.95


@pytest.mark.parametrize(
    ("model", "setting", "value"),
    [
        (Ridge, "penalty", 0),
        (Ridge, "across_symbols", "yes"),
        (BoostedTrees, "trees", 0),
        (BoostedTrees, "leaves", 1),
        (BoostedTrees, "learning_rate", 2),
        (BoostedTrees, "feature_share", 0),
        (BoostedTrees, "seed", -1),
        (Ensemble, "holdout", 0.9),
        (Ensemble, "networks", 0),
    ],
)
def test_a_bad_setting_is_refused_by_name(model, setting, value):
    with pytest.raises(plugfolio.InputError, match=setting):
        model(**{setting: value})


@pytest.mark.parametrize("model", MODELS)
def test_with_a_half_life_it_follows_an_effect_that_has_turned(model):
    panel, noise = random_panel(days=400)
    labels = panel.x[..., 0] * np.where(np.arange(400) < 300, 1, -1)[:, None] + noise
    skills = []
    for half_life in (None, 30):
        forecaster = model(networks=1) if model is Ensemble else model()
        forecaster.fit(panel, plugfolio.Target(labels, half_life=half_life))
        skills.append(correlation(forecaster.forecast(panel, 300), -panel.x[300:, :, 0]))

    assert skills[0] < -0.7 and skills[1] > 0.7
