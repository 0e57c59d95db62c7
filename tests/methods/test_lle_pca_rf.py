import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio_plugins import lle_pca_rf
from plugfolio_plugins.preprocessing import FillGaps, MadClip, Neutralise, ZScore
from tests.methods.reduction import audited, fitted, planted, walk_forward_ic

Rf, PcaRf = (partial(kind, trees=10, seed=0) for kind in (lle_pca_rf.Rf, lle_pca_rf.PcaRf))
Lle, LlePca = (partial(kind, landmarks=200, seed=0) for kind in (lle_pca_rf.Lle, lle_pca_rf.LlePca))
LleRf, LlePcaRf = (
    partial(kind, landmarks=200, trees=10, seed=0)
    for kind in (lle_pca_rf.LleRf, lle_pca_rf.LlePcaRf)
)


def explained(reduced, labels, start):
    """The correlation of the labels from `start` on with their linear fit on the earlier bars."""
    x = np.dstack([np.nan_to_num(reduced.x), np.ones(labels.shape)])
    weights = np.linalg.lstsq(np.vstack(x[:start]), labels[:start].ravel())[0]
    return np.corrcoef(np.vstack(x[start:]) @ weights, labels[start:].ravel())[0, 1]


@pytest.mark.parametrize(
    ("kind", "families"),
    [
        (Lle, {"lle"}),
        (Rf, {"f"}),
        (LlePca, {"lle", "category"}),
        (PcaRf, {"pc"}),
        (LleRf, {"lle"}),
        (LlePcaRf, {"lle", "category"}),
    ],
)
def test_each_variant_keeps_the_signal_and_uses_its_own_parts(kind, families):
    panel, labels = planted()
    reducer = fitted(kind(), panel, labels, 80)
    reduced = reducer.reduce(panel)
    assert {name.rstrip("0123456789") for name in reduced.names} == families
    assert explained(reduced, labels, 80) > 0.55
    np.testing.assert_allclose(reduced.x[:80].std(axis=(0, 1)), 1, atol=0.01)
    assert reducer.explain()


def test_the_forest_ranks_the_informative_feature_first():
    panel, _ = planted(families=())
    x = np.random.default_rng(1).normal(size=panel.x.shape)
    panel = panel.with_features(x, panel.names)
    assert fitted(Rf(min_importance=0.1), panel, x[..., 5]).reduce(panel).names == ("f5",)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "cbadef"),
        ({"most": 2}, "cb"),
        ({"min_importance": 0.9}, "c"),
        ({"keep_share": 1 / 3}, "cba"),
        ({"keep_share": 1 / 3, "continuous_per_discrete": 2}, "cbe"),
        ({"keep_share": 4 / 9, "continuous_per_discrete": 0}, "cegi"),
    ],
)
def test_selection_by_the_one_percent_rule_or_by_p_and_g(settings, expected):
    features = pd.DataFrame(
        {
            "importance": [0.2, 0.25, 0.3, 0.15, 0.08, 0.01, 0.005, 0.003, 0.002],
            "discrete": [name in "egi" for name in "abcdefghi"],
        },
        index=list("abcdefghi"),
    )
    assert "".join(features.index[Rf(**settings).choose(features)]) == expected


def test_the_neighbours_with_the_least_error_are_used():
    manifold = fitted(Lle(neighbours=[8, 12, 20]), *planted()).parts_[0]
    assert list(manifold.errors) == [8, 12, 20]
    assert manifold.errors[manifold.embedding.neighbours] == min(manifold.errors.values())


def test_a_family_of_categories_that_repeats_another_adds_no_component():
    panel, labels = planted(families=("sector", "board"))
    x = panel.x.copy()
    x[..., 12:] = x[..., 8:12]
    for features, components in ((panel, 5), (panel.with_features(x, panel.names), 3)):
        names = fitted(LlePca(), features, labels).reduce(features).names
        assert sum(name.startswith("category") for name in names) == components


def test_its_own_preprocessing_is_the_four_reducers_in_turn():
    market, (panel, labels) = plugfolio.simulate(20, 120), planted()
    x = np.where(np.random.default_rng(0).random(panel.x.shape) < 0.1, np.nan, panel.x**3)
    panel = by_hand = plugfolio.Panel.of(market, x, panel.names, panel.categorical)
    for step in (MadClip(), FillGaps(), Neutralise(), ZScore()):
        by_hand = step.reduce(by_hand)
    own = fitted(Rf(), panel, labels).reduce(panel)
    chained = fitted(Rf(preprocess="pooled"), by_hand, labels).reduce(by_hand)
    np.testing.assert_allclose(
        own.x[..., np.argsort(own.names)], chained.x[..., np.argsort(chained.names)], atol=1e-4
    )


@pytest.mark.parametrize("stocks", [1, 3, 20])
def test_gaps_outliers_and_useless_columns_leave_the_signal(stocks):
    panel, labels = planted(days=2400 // stocks, stocks=stocks, width=12)
    x, rng = panel.x.copy(), np.random.default_rng(1)
    for spoiled in (np.nan, np.inf, 1e30):
        x[..., :12][rng.random((*labels.shape, 12)) < 0.003] = spoiled
    x[..., 0], x[..., 1], x[..., 2] = np.nan, 5, x[..., 2] * 1e6
    x[-1, 0, :12] = np.nan
    panel = panel.with_features(x, panel.names)
    start = len(labels) * 2 // 3
    reduced = fitted(LlePcaRf(), panel, labels, start).reduce(panel)
    assert np.argwhere(~np.isfinite(reduced.x).all(axis=2)).tolist() == [[len(labels) - 1, 0]]
    assert explained(reduced, labels, start) > 0.5


@pytest.mark.parametrize(("columns", "family"), [(slice(1), "lle"), (slice(8, None), "category")])
def test_one_column_or_only_categories_is_enough(columns, family):
    panel, labels = planted()
    panel = panel.with_features(panel.x[..., columns], panel.names[columns])
    reduced = fitted(LlePcaRf(), panel, labels).reduce(panel)
    assert reduced.names[0].startswith(family)
    assert np.isfinite(reduced.x).all()


def test_fewer_rows_than_features_still_reduces():
    panel, labels = planted(days=2, width=90)
    assert np.isfinite(fitted(LlePcaRf(), panel, labels).reduce(panel).x).all()


def test_degenerate_training_data_abstains_with_its_reason():
    panel, labels = planted(families=())
    for x, values, reason in (
        (panel.x, np.abs(labels), "same sign"),
        (panel.x, labels[:1], "training rows"),
        (panel.x * 0, labels, "no feature varies"),
        (panel.x * np.nan, labels, "no feature varies"),
        (panel.x[..., :1] > 0, labels, "distinct rows"),
    ):
        with pytest.raises(plugfolio.Abstain, match=reason):
            fitted(LlePcaRf(preprocess="pooled"), panel.with_features(x), values)


def test_a_seed_repeats_and_a_cell_depends_on_no_later_bar_or_other_wanted_cell():
    panel, labels = planted()
    whole = fitted(LlePcaRf(), panel, labels, 80).reduce(panel).x
    again = pickle.loads(pickle.dumps(fitted(LlePcaRf(), panel, labels, 80)))
    wanted = np.zeros(labels.shape, bool)
    wanted[90, 3] = True
    alone = again.reduce(replace(panel, wanted=wanted).cut(91)).x
    np.testing.assert_array_equal(alone[90, 3], whole[90, 3])
    assert np.isfinite(alone).any(axis=2).sum() == 1
    assert np.isnan(again.reduce(replace(panel, wanted=wanted).cut(90)).x).all()


@pytest.mark.parametrize(
    "settings",
    [{"neighbours": 1}, {"neighbours": []}, {"landmarks": 10**6}, {"keep_share": 13}, {"rows": 5}],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(plugfolio.InputError, match=next(iter(settings))):
        LlePcaRf(**settings)


def test_a_study_finds_a_planted_signal_and_none_in_noise():
    model = {"reducers": [{"use": "lle-pca-rf", "landmarks": 500, "trees": 10}]}
    ic, error = walk_forward_ic(plugfolio.simulate(20, 500, trend=0.4), "ridge", **model)
    assert ic > 4 * error
    ic, error = walk_forward_ic(plugfolio.simulate(20, 500), "ridge", **model)
    assert abs(ic) < 3 * error


@pytest.mark.parametrize("per_symbol", [False, True])
def test_the_audit_finds_no_leak(per_symbol):
    reducer = LlePcaRf(neighbours=8, trees=3, seed=None)
    assert "no leak" in audited(reducer, features=["technical", "sector"], per_symbol=per_symbol)
