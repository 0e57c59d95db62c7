import lightgbm
import numpy as np
import pytest

import plugfolio
from plugfolio_plugins.boosted_trees import BoostedTrees
from plugfolio_plugins.tree_tables import TreeTables
from tests.methods.ranking import correlation, fitted, random_panel


def test_it_learns_an_effect_whose_sign_the_markets_state_decides():
    panel, noise = random_panel(days=700)
    x = panel.x.copy()
    x[..., 1] = x[:, :1, 1]
    panel, effect = panel.with_features(x), x[..., 0] * np.sign(x[..., 1])
    model = fitted(BoostedTrees(feature_share=1), panel, effect + noise, stop=600)
    assert correlation(model.forecast(panel, 600), effect[600:]) > 0.8
    (table,) = model.explain().values()
    assert table["feature"].iloc[-1] == "x2"


def test_the_seed_decides_the_trees():
    panel, labels = random_panel()
    first, again, other = (
        fitted(BoostedTrees(trees=10, seed=seed), panel, labels).forecast(panel, 200)
        for seed in (2**40, 2**40, 1)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_the_number_of_workers_changes_nothing():
    study = plugfolio.Study(plugfolio.simulate(15, 400, events=True), refit=70)
    study.add("trees", {"use": "boosted-trees", "trees": 10})
    one, two = (study.signals(jobs=jobs, cache=False)["trees"].scores for jobs in (1, 2))
    assert np.isfinite(one).any()
    np.testing.assert_array_equal(one, two)


def test_the_number_of_threads_changes_nothing():
    panel, labels = random_panel(symbols=150)
    one, two = (
        fitted(BoostedTrees(trees=3, threads=threads), panel, labels).forecast(panel, 200)
        for threads in (1, 2)
    )
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("seed", range(5))
def test_the_tables_forecast_what_lightgbm_does_to_the_bit(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3000, 5)).astype(np.float32)
    x[:, 3] = x[:, 3].round()
    x[rng.random(x.shape) < [0.2, 0.5, 0, 0.1, 0]] = np.nan
    labels = np.nansum(x, axis=1) + np.isnan(x[:, 1]) + rng.normal(size=len(x))
    settings = {"num_leaves": 2 + 20 * seed, "extra_trees": seed < 3, "verbosity": -1}
    booster = lightgbm.train({**settings, "num_threads": 1}, lightgbm.Dataset(x, labels), 20)
    tables = TreeTables.of(booster.model_to_string())
    # Unseen gaps, infinities, and values at and beside the thresholds.
    beside = [np.nextafter(tables.thresholds, np.float32(side)) for side in (-np.inf, np.inf)]
    odd = np.concatenate([tables.thresholds, *beside, [np.nan, np.inf, -np.inf, 0] * 20])
    x = np.vstack([x, rng.choice(odd[~(np.abs(odd) < 1e-30) | (odd == 0)], (2000, 5))], dtype="f4")

    np.testing.assert_array_equal(tables.predict(x), booster.predict(x, num_threads=1))


def test_validation_stops_early_on_noise_and_goes_on_with_a_signal():
    panel, noise = random_panel()
    counts = []
    for labels in (noise, panel.x[..., 0] + noise):
        model = BoostedTrees(trees=300, penalty=100, leaves=8)
        model.fit(panel, plugfolio.Target(labels, validation=0.2))
        counts.append(model.booster_.num_trees())

    assert counts[0] < 15 and 30 < counts[1] < 300
    assert f"chose {counts[1]} of 300" in model.explain()["Early stopping"]
