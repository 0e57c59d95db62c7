"""What a fold is given, and what a day, a listing or a revision makes it do again."""

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.data.limits import LIMITS
from plugfolio.host.registry import Registry
from plugfolio.plugins.plugin import build
from plugfolio.walkforward import chain, windows
from plugfolio.walkforward.blocks import compute_block
from plugfolio.walkforward.features import FeatureOptions

MARKET = plugfolio.simulate(14, 420, seed=2, events=True)
MODELS = {
    "trees": {"forecaster": {"use": "boosted-trees", "trees": 5}},
    "per symbol": {"forecaster": "ridge", "features": ["ohlcv"], "per_symbol": True},
    "formula": {"forecaster": "ridge", "features": ["rank(delta(close, 5) / close)", "ohlcv"]},
    "formulas alone": {"forecaster": "ridge", "features": ["rank(stddev(returns, 20))", "KMID"]},
    "whole history": {"forecaster": "ridge", "features": ["ohlcv"], "reducers": ["svd"]},
    "from its training rows": {"forecaster": "arima", "features": ["ohlcv"], "reducers": ["pca"]},
    "reduced": {"forecaster": "grnn", "reducers": ["z-score", "pca"], "features": ["ohlcv"]},
}


@pytest.fixture
def fits(monkeypatch):
    """The fit date's row in the market, for each chain that has been fitted."""
    rows, fit = [], chain.Chain.__init__

    def counted(self, model, fold, *arguments):
        rows.append(fold.start)
        fit(self, model, fold, *arguments)

    monkeypatch.setattr(chain.Chain, "__init__", counted)
    return rows


@pytest.fixture
def in_blocks(monkeypatch):
    monkeypatch.setattr(windows, "MOST_CELLS_AT_ONCE", 0)
    monkeypatch.setattr(windows, "CELLS_A_BLOCK", 1000)


def study_of(market, model):
    study = plugfolio.Study(market, start=MARKET.dates[200], train=100, refit=100)
    return study.add("m", **model)


def scores_of(market, model, cache=True):
    return study_of(market, model).signals(jobs=1, cache=cache)["m"].scores


def with_prices(market, change):
    names = ("open", "high", "low", "close")
    tables = {name: change(market.frame(f"raw_{name}")) for name in names}
    return plugfolio.Market.from_arrays(market.dates, tables["close"].columns, **tables)


@pytest.mark.parametrize("name", MODELS)
def test_an_appended_day_fits_nothing_and_gives_what_a_fresh_run_gives(fits, name):
    scores_of(MARKET.cut(419), MODELS[name])
    fits.clear()
    appended = scores_of(MARKET, MODELS[name])

    assert fits == []
    np.testing.assert_array_equal(appended, scores_of(MARKET, MODELS[name], cache=False))


def test_an_appended_day_computes_no_features_for_the_training_rows(monkeypatch):
    scores_of(MARKET.cut(419), MODELS["trees"])
    firsts, compute = [], windows.compute_block
    monkeypatch.setattr(windows, "compute_block", lambda *a: firsts.append(a[3]) or compute(*a))
    scores_of(MARKET, MODELS["trees"])

    assert firsts == [400]


@pytest.mark.parametrize("kind", ["feature", "universe filter", "reducer", "forecaster"])
def test_every_built_in_declares_its_lookback(kind):
    registry = Registry()
    names = [entry.name for entry in registry.entries if entry.kind == kind and not entry.missing]
    settings = {"factor": {"formula": "close"}}
    built = [build(kind, {"use": name, **settings.get(name, {})}, registry) for name in names]

    assert built
    assert [plugin.name for plugin in built if not windows.declares_lookback(plugin)] == []


def test_features_that_would_not_fit_in_memory_are_refused_before_any_fit(monkeypatch, fits):
    # There is room for every block, and for the first fold but not the last.
    monkeypatch.setitem(LIMITS, "bytes of features", 4 * 14 * 350)
    monkeypatch.setattr(windows, "MOST_CELLS_AT_ONCE", 0)
    monkeypatch.setattr(windows, "CELLS_A_BLOCK", 1000)
    model = {"forecaster": "ridge", "features": ["delta(close, 1)"], "train": "all"}

    with pytest.raises(plugfolio.InputError, match=r"420 dates, 14 symbols .* shorter `train`"):
        scores_of(MARKET, model)
    assert fits == []


def test_days_that_open_a_new_fold_fit_that_fold_alone(fits):
    scores_of(MARKET.cut(395), MODELS["trees"])
    fits.clear()
    appended = scores_of(MARKET, MODELS["trees"])

    assert fits == [400]
    np.testing.assert_array_equal(appended, scores_of(MARKET, MODELS["trees"], cache=False))


@pytest.mark.parametrize("name", MODELS)
def test_a_new_listing_refits_no_finished_fold(fits, name):
    def listing(table):
        return table.assign(AAA=np.where(table.index == table.index[-1], 20.0, np.nan))

    scores_of(with_prices(MARKET.cut(419), lambda table: table), MODELS[name])
    fits.clear()
    appended = scores_of(listed := with_prices(MARKET, listing), MODELS[name])

    assert set(fits) <= {400}
    np.testing.assert_array_equal(appended, scores_of(listed, MODELS[name], cache=False))


def test_a_revised_price_refits_the_folds_after_it_and_is_mentioned(fits):
    def revise(table):
        table.iloc[350] *= 1.01
        return table

    model = {"forecaster": "ridge", "features": ["ohlcv"]}
    scores_of(with_prices(MARKET, lambda table: table), model)
    fits.clear()
    result = study_of(with_prices(MARKET, revise), model).run(jobs=1)

    assert fits == [300, 400]
    said = " ".join(str(result).split())
    assert f"The data up to {MARKET.dates[399].date()} has been revised" in said


def test_a_stage_gets_its_lookback_and_the_symbols_alive_in_it_or_else_everything():
    close = np.full((300, 3), 10.0)
    close[150:, 0], close[:280, 2] = np.nan, np.nan
    market = plugfolio.Market.from_arrays(MARKET.dates[:300], ["A", "B", "C"], close=close)
    seen = []

    class Spy:
        uses_features = False

        def forecast(self, panel, start):
            seen.append((panel.market.dates[0], start, panel.market.symbols))
            return np.ones(panel.market.shape)[start:]

    class Declares(Spy):
        lookback = 20

    plugfolio.Study(market, start=market.dates[200], refit=50).add("m", Declares()).signals(jobs=1)
    assert (market.dates[180], 20, ("B",)) in seen and (market.dates[230], 20, ("B", "C")) in seen

    seen.clear()
    plugfolio.Study(market, start=market.dates[200], refit=50).add("m", Spy()).signals(jobs=1)
    assert (market.dates[0], 250, ("A", "B", "C")) in seen


def test_features_in_blocks_equal_features_at_once(request):
    whole = scores_of(MARKET, MODELS["formula"], cache=False)
    request.getfixturevalue("in_blocks")

    np.testing.assert_allclose(scores_of(MARKET, MODELS["formula"], cache=False), whole, atol=1e-7)


def test_in_blocks_a_feature_that_reads_from_the_first_bar_is_computed_once(request):
    def since_listing(market):
        return market.frame("close") / market.frame("close").expanding().max()

    features = [since_listing, "ohlcv", {"use": "cluster", "clusters": 2, "every": 50}]
    model = {"forecaster": "ridge", "features": features}
    whole = scores_of(MARKET, model, cache=False)
    request.getfixturevalue("in_blocks")
    made, make = [], windows.FeatureSource
    request.getfixturevalue("monkeypatch").setattr(
        windows, "FeatureSource", lambda one, *rest: made.append(one.name) or make(one, *rest)
    )

    np.testing.assert_allclose(scores_of(MARKET, model, cache=False), whole, atol=1e-6)
    assert made.count("since_listing") == made.count("cluster") == 1 < made.count("ohlcv")


@pytest.mark.parametrize("name", ["technical", "alpha158", "alpha101"])
def test_formulas_from_a_later_row_are_the_same_to_the_bit(name):
    market = plugfolio.simulate(12, 1400, seed=5, events=True)
    features = [build("feature", name, Registry())]
    whole = compute_block(market, features, FeatureOptions()).planes

    for first in (1, 700, 1250, 1399):
        later = compute_block(market, features, FeatureOptions(), first).planes
        np.testing.assert_array_equal(later, whole[:, first:])


def test_in_blocks_a_feature_gets_its_window_and_a_day_fits_nothing(in_blocks, fits):
    lengths = []

    def recent(market):
        lengths.append(len(market))
        return market.frame("close").pct_change(5)

    recent.lookback = 5
    scores_of(MARKET, {"forecaster": "ridge", "features": [recent]})
    assert max(lengths) < 100

    scores_of(MARKET.cut(419), MODELS["formula"])
    fits.clear()
    appended = scores_of(MARKET, MODELS["formula"])
    assert fits == []
    np.testing.assert_array_equal(appended, scores_of(MARKET, MODELS["formula"], cache=False))


class Returns:
    """A forecaster that relabels its table of returns."""

    uses_features = False

    def __init__(self, relabel):
        self.relabel = relabel

    def forecast(self, panel, start):
        return self.relabel(panel.market.frame("returns").iloc[start:])


@pytest.mark.parametrize(
    "relabel",
    [
        lambda table: table.iloc[::-1, ::-1],
        lambda table: table.iloc[::-1].rename(index=lambda day: str(day.date())),
        lambda table: table.iloc[::-1].rename(index=pd.Timestamp.date),
        lambda table: table.iloc[::-1].to_period("D"),
        lambda table: table.stack().iloc[::-1],
        lambda table: table.T.stack(),
        lambda table: pd.DataFrame(table.to_numpy()),
    ],
)
def test_labelled_scores_are_matched_by_their_labels(relabel):
    plain = scores_of(MARKET, {"forecaster": Returns(lambda table: table)})

    np.testing.assert_array_equal(scores_of(MARKET, {"forecaster": Returns(relabel)}), plain)


@pytest.mark.parametrize(
    ("relabel", "message"),
    [
        (lambda table: table.rename(columns=str.lower), 'sim0000.* Did you mean "SIM0000"'),
        (lambda table: table.rename(columns={"SIM0001": "SIM0000"}), "two columns for SIM0000"),
        (lambda table: table.set_axis(range(14, 0, -1), axis=1), "no symbols of its market: 14"),
        (lambda table: table.shift(1, "h"), "no dates of its market"),
    ],
)
def test_scores_with_the_wrong_labels_are_refused(relabel, message):
    with pytest.raises(plugfolio.PluginError, match=message):
        scores_of(MARKET, {"forecaster": Returns(relabel)})


def test_two_features_with_one_name_keep_their_own_values_and_get_their_own_names():
    def constant(value):
        return {"use": lambda market, n: np.full(market.shape, value * n), "n": 1}

    class Sums:
        def forecast(self, panel, start):
            assert len(set(panel.names)) == len(panel.names)
            return panel.x[start:].sum(axis=2)

    study = plugfolio.Study(MARKET).add("one", Sums(), features=[constant(1)])
    study.add("ten", Sums(), features=[constant(10)])
    study.add("all", Sums(), features=[constant(1), constant(10), constant(100)])

    assert [np.nanmax(own.scores) for own in study.signals(jobs=1).values()] == [1, 10, 111]
