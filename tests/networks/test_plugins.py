import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import plugfolio
from plugfolio_plugins import networks
from plugfolio_plugins.networks import planar
from plugfolio_plugins.networks.feature import ClusterLabels
from plugfolio_plugins.networks.recipe import GRAPHS, Recipe
from plugfolio_plugins.networks.universe import NetworkClusters


def market_of(returns, **columns):
    days, stocks = returns.shape
    return plugfolio.Market.from_arrays(
        pd.bdate_range("2020-01-01", periods=days),
        [f"S{stock:02d}" for stock in range(stocks)],
        close=np.exp(np.nan_to_num(returns).cumsum(axis=0)) + 0 * returns,
        **columns,
    )


def labels_of(feature, market):
    columns = np.stack(list(feature(market).values()), axis=-1)
    assert columns.sum(axis=-1).max() <= 1
    return pd.DataFrame(columns @ np.arange(1, columns.shape[-1] + 1), columns=market.symbols)


@pytest.mark.parametrize(
    ("graph", "similarity"),
    [*((graph, "pearson") for graph in GRAPHS), ("pd", "nmi"), ("pd", "spearman")],
)
def test_the_ends_of_a_chain_of_influence_are_peripheral_and_its_middle_central(graph, similarity):
    shocks = np.random.default_rng(0).normal(0, 0.01, (800, 30))
    market = market_of(lfilter([1], [1, -0.85], shocks)[:, 9:])

    def picked(pick):
        chooser = NetworkClusters(
            pick=pick, count=2, graph=graph, similarity=similarity, window=750
        )
        return np.array(market.positions(chooser.select(market)))

    assert np.abs(picked("peripheral") - 10).min() > 5
    assert np.abs(picked("central") - 10).max() < 5


def test_stocks_that_ignore_the_market_are_peripheral_by_default():
    rng = np.random.default_rng(0)
    common = rng.normal(0, 0.015, (300, 1)) * (np.arange(21) < 17)
    market = market_of(common + rng.normal(0, 0.01, (300, 21)))
    assert set(NetworkClusters().select(market)) >= set(market.symbols[17:])


@pytest.mark.parametrize("clusters", [None, 4])
def test_two_from_each_cluster_are_two_from_each_planted_sector(clusters):
    market = plugfolio.simulate(32, 1000)
    picked = NetworkClusters(per_cluster=2, clusters=clusters, window=1000).select(market)
    assert np.bincount(np.array(market.positions(picked)) % 4).tolist() == [2, 2, 2, 2]


def test_the_default_takes_a_third_and_never_runs_the_planarity_test(monkeypatch):
    monkeypatch.delattr(planar, "PlanarGraph")
    chooser = NetworkClusters()
    picked = chooser.select(plugfolio.simulate(20, 300))
    figure, table = chooser.explain().values()
    assert len(picked) == 7
    assert sorted(table["symbol"]) == picked
    assert next(t["text"] for t in figure["data"] if t.get("name") == "picked") == picked


def test_only_that_days_members_with_a_full_enough_history_join_the_network():
    returns = np.random.default_rng(0).normal(0, 0.01, (300, 10))
    member = np.ones(returns.shape, bool)
    member[-1, 0] = member[:-1, 4] = False
    returns[-1, 1] = returns[:200, 2] = returns[100:110, 5] = np.nan
    returns[:, 3] = 0
    sample, left_out = Recipe().sample(market_of(returns, member=member), 299)
    assert left_out["reason"].to_dict() == {
        "S00": "not a member on the last day",
        "S01": "did not trade on the last day",
        "S02": "too few returns in the window",
        "S03": "constant returns",
    }
    np.testing.assert_allclose(sample["S04"], returns[-250:, 4], atol=1e-12)
    # The return on reopening spans the halt, so it goes too.
    assert sample["S05"].isna().sum() == 11


@pytest.mark.parametrize(("stocks", "days"), [(3, 300), (10, 15), (10, 1)])
def test_the_filter_abstains_with_too_few_stocks_or_days(stocks, days):
    with pytest.raises(plugfolio.Abstain, match="needs 4 stocks"):
        NetworkClusters().select(plugfolio.simulate(stocks, 300).cut(days))


@pytest.mark.parametrize(
    ("plugin", "settings", "message"),
    [
        (NetworkClusters, {"graph": "pmgf"}, 'Did you mean "pmfg"'),
        (NetworkClusters, {"pick": "centre"}, 'Did you mean "central"'),
        (NetworkClusters, {"window": 5}, "equal to 20"),
        (NetworkClusters, {"count": 0.3}, "integer"),
        (NetworkClusters, {"count": 5, "per_cluster": 2}, "not both"),
        (NetworkClusters, {"clusters": 5}, "needs `per_cluster`"),
        (NetworkClusters, {"graph": "mst", "edges": 50}, "only to the graph"),
        (NetworkClusters, {"similarity": "pearson", "bins": 5}, "only to the similarity"),
        (ClusterLabels, {"clusters": 1}, "equal to 2"),
        (ClusterLabels, {"every": 0}, "greater than 0"),
    ],
)
def test_bad_settings_are_refused_at_once(plugin, settings, message):
    with pytest.raises(plugfolio.InputError, match=message):
        plugin(**settings)


def test_the_feature_finds_the_sectors_and_keeps_their_labels():
    feature = ClusterLabels(clusters=4, similarity="pearson", every=250)
    labels = labels_of(feature, plugfolio.simulate(40, 1300))
    assert not labels[:250].to_numpy().any()
    assert networks.adjusted_rand(labels.iloc[-1], np.arange(40) % 4) > 0.9
    assert (labels.iloc[250] == labels.iloc[-1]).mean() > 0.9


@pytest.mark.parametrize("stop", [30, 100, 101, 237])
def test_the_feature_ignores_later_rows_and_stocks_that_have_not_listed(stop):
    market = plugfolio.simulate(40, 600, events=True)
    listed = np.array(market.symbols)[market.traded[:stop].any(axis=0)].tolist()
    assert len(listed) < 40
    feature = ClusterLabels(every=50)
    cut = labels_of(feature, market.cut(stop).select(listed))
    pd.testing.assert_frame_equal(cut, labels_of(feature, market).iloc[:stop][listed])


def test_the_feature_has_all_its_columns_even_with_no_network():
    columns = ClusterLabels()(plugfolio.simulate(2, 300))
    assert len(columns) == 8
    assert not np.any(list(columns.values()))


def test_a_study_runs_the_filter_alone_and_with_a_forecaster_that_reads_the_feature():
    study = plugfolio.Study(plugfolio.simulate(24, 500, events=True), train=300, refit=100)
    universe = {"use": "network-clusters", "count": 6}
    study.add("alone", universe=universe)
    study.add("ridge", "ridge", universe=universe, features=["ohlcv", "cluster"])
    result = study.run(jobs=1)
    assert not result.failures
    first_day = result.orders[result.orders["date"] == result.orders["date"].min()]
    held = first_day.groupby("name")["symbol"].agg(set)
    history = study.market.cut(study.market.dates.get_loc(result.equity.index[0]) + 1)
    assert held["ridge"] <= held["alone"] == set(NetworkClusters(count=6).select(history))


def test_a_study_survives_a_filter_that_abstains_in_its_last_fold():
    returns = np.random.default_rng(0).normal(0, 0.01, (300, 6))
    returns[220:, 3:] = np.nan
    study = plugfolio.Study(market_of(returns), train=100, refit=150)
    study.add("alone", universe="network-clusters")
    result = study.run(jobs=1)
    assert not result.failures
    assert "needs 4 stocks" in " ".join(result.run["models"]["alone"]["notes"])


@pytest.mark.parametrize("name", ["network-clusters", "cluster"])
def test_the_full_audit_finds_no_leak(name):
    assert plugfolio.check_plugin(name).startswith("No leak found")
