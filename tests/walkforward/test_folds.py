from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import plugfolio

MARKET = plugfolio.simulate(12, 400, seed=1, events=True)


def scores_of(forecaster, market=MARKET, jobs=1, study=None, **model):
    settings = {"start": market.dates[200], "refit": 100, "features": ["ohlcv"], **(study or {})}
    made = plugfolio.Study(market, **settings).add("model", forecaster, **model)
    return made.signals(jobs=jobs, cache=False)["model"].scores


def spy():
    fits = []

    class Spy:
        def fit(self, panel, target):
            fits.append((panel, target))

        def forecast(self, panel, start):
            return np.ones(panel.market.shape)[start:]

    return Spy(), fits


def test_only_labels_complete_by_the_fit_date_are_trained_on():
    market = plugfolio.simulate(3, 160)
    forecaster, fits = spy()
    scores_of(forecaster, plugfolio.simulate(3, 260), study={"start": market.dates[100]}, horizon=5)

    panel, target = fits[0]
    opens = panel.market.array("open")
    assert panel.market.dates[-1] == market.dates[100]
    assert np.flatnonzero(target.known.any(axis=1))[-1] == 94
    np.testing.assert_allclose(target.values[94], opens[100] / opens[95] - 1)


def test_the_training_window_is_the_last_train_bars_and_moves_with_each_refit():
    forecaster, fits = spy()
    scores_of(forecaster, train=50)

    spans = [np.flatnonzero(target.known.any(axis=1))[[0, -1]].tolist() for _, target in fits]
    assert spans == [[151, 198], [251, 298]]


def test_labels_use_closes_where_there_are_no_opens():
    market = plugfolio.Market.from_arrays(MARKET.dates[:4], ["A"], close=[10, 20, 30, 60])

    np.testing.assert_allclose(plugfolio.Target.of(market).values[:, 0], [0.5, 1, np.nan, np.nan])


def test_a_pooled_estimator_equals_a_fit_by_hand():
    def last_return(market):
        return market.array("returns")

    scores = scores_of(LinearRegression(), features=[last_return], refit=1000)

    x, opens = MARKET.array("returns"), MARKET.array("open")
    label = opens[2:201] / opens[1:200] - 1
    rows = np.isfinite(label) & np.isfinite(x[:199])
    slope, intercept = np.polyfit(x[:199][rows], label[rows], 1)
    np.testing.assert_allclose(scores[200:], slope * x[200:] + intercept, atol=1e-8)


@pytest.mark.parametrize("label", ["return", "rank"])
def test_sharing_out_the_symbols_changes_no_score(monkeypatch, label):
    market = plugfolio.simulate(12, 400, events=True)
    study = plugfolio.Study(market, features=["ohlcv"], label=label, train=150, refit=100)
    study.add("m", "ridge", per_symbol=True)
    together = study.signals(jobs=1, cache=False)["m"].scores
    monkeypatch.setattr("plugfolio.walkforward.job._SYMBOLS_A_TASK", 5)
    # The second run reads each share from the cache.
    for _ in range(2):
        np.testing.assert_array_equal(study.signals(jobs=1)["m"].scores, together)
    assert np.isfinite(together).any(axis=0).sum() > 10


def test_a_per_symbol_model_equals_that_symbol_studied_alone():
    def last_return(market):
        return market.array("returns")

    model = {"features": [last_return], "per_symbol": True}
    together = scores_of(ExtraTreesRegressor(3), **model)
    alone = scores_of(ExtraTreesRegressor(3), MARKET.select(["SIM0005"]), **model)

    np.testing.assert_array_equal(together[:, 5], alone[:, 0])


def test_a_stage_that_works_across_symbols_sees_them_all_before_the_split():
    class Width:
        cross_sectional = True

        def reduce(self, panel):
            return panel.with_features(np.full((*panel.market.shape, 1), panel.x.shape[1]))

    class Echo:
        def forecast(self, panel, start):
            return panel.x[start:, :, 0] + len(panel.market.symbols) / 10

    scores = scores_of(Echo(), reducers=[Width()], per_symbol=True)

    np.testing.assert_allclose(scores[200:][MARKET.eligible[200:]], 12.1, rtol=1e-6)
    with pytest.raises(plugfolio.InputError, match="must come before"):
        scores_of(Echo(), reducers=["pca", Width()], per_symbol=True)


@pytest.mark.parametrize(
    ("estimator", "unit"),
    [
        (LogisticRegression(), "probability"),
        (RidgeClassifier(), "score"),
        (HistGradientBoostingRegressor(max_iter=20), "return"),
        (
            make_pipeline(StandardScaler(), SelectKBest(f_regression, k=2), LinearRegression()),
            "return",
        ),
        (
            make_pipeline(
                make_column_transformer((StandardScaler(), ["today"])), LinearRegression()
            ),
            "return",
        ),
    ],
)
def test_any_scikit_learn_estimator_finds_a_planted_trend(estimator, unit):
    def with_gaps(market):
        returns = market.frame("returns")
        return {"today": returns, "late": returns.shift(150), "never": returns * np.nan}

    market = plugfolio.simulate(12, 400, trend=0.5, sectors=0, factors=0, events=True)
    study = plugfolio.Study(market, features=[with_gaps]).add("model", estimator)
    signals = study.signals(jobs=1)["model"]

    label = plugfolio.Target.of(market).values
    assert signals.unit == unit
    assert pd.Series(signals.scores.ravel()).corr(pd.Series(label.ravel())) > 0.25
    assert np.nanmin(signals.scores) < 0 < np.nanmax(signals.scores)


def test_the_filter_sees_only_the_past_and_masks_rather_than_drops():
    class Rotates:
        def select(self, history):
            return [history.symbols[(len(history) - 1) // 100]]

    class Width:
        def forecast(self, panel, start):
            return np.full(panel.market.shape, len(panel.market.symbols))[start:]

    scores = scores_of(Width(), plugfolio.simulate(6, 400), universe=Rotates())

    assert (scores[200:300, 2] == 6).all() and (scores[300:, 3] == 6).all()
    assert np.isfinite(scores).sum() == 200


def test_a_table_with_its_columns_in_another_order_is_matched_by_symbol():
    @dataclass
    class Returns:
        step: int

        def forecast(self, panel, start):
            return panel.market.frame("returns").iloc[start:, :: self.step]

    np.testing.assert_array_equal(scores_of(Returns(-1)), scores_of(Returns(1)))


@pytest.mark.parametrize("per_symbol", [False, True])
def test_results_do_not_depend_on_the_number_of_workers(per_symbol):
    class Noisy(ExtraTreesRegressor):
        def predict(self, table):
            return super().predict(table) + np.random.normal()

    serial, parallel = (scores_of(Noisy(3), jobs=n, per_symbol=per_symbol) for n in (1, 2))

    np.testing.assert_array_equal(parallel, serial)


def test_another_seed_gives_other_fits_and_the_callers_generator_is_left_alone():
    np.random.seed(5)
    first, second = (scores_of(ExtraTreesRegressor(3), study={"seed": seed}) for seed in (0, 1))

    assert not np.array_equal(first, second, equal_nan=True)
    assert np.random.random() == np.random.RandomState(5).random()


def test_a_failure_names_plugin_fold_and_symbol_and_keeps_the_traceback():
    class Fragile:
        def forecast(self, panel, start):
            return panel.x[start:, :, 0] + 1 // (
                panel.market.symbols != ("SIM0004",) or start < 300
            )

    with pytest.raises(plugfolio.PluginError) as caught:
        scores_of(Fragile(), per_symbol=True)

    assert 'forecaster "Fragile" failed in fold 2' in str(caught.value)
    assert "on SIM0004: ZeroDivisionError" in str(caught.value)
    assert "test_folds.py" in str(caught.value)


def test_a_forecast_of_the_wrong_shape_is_explained():
    class Whole:
        def forecast(self, panel, start):
            return np.zeros(panel.market.shape)

    with pytest.raises(plugfolio.PluginError, match=r"shape \(300, 12\), not \(100, 12\)"):
        scores_of(Whole())


def test_an_abstention_is_counted_with_its_reason():
    class Shy:
        def forecast(self, panel, start):
            if start < 300:
                raise plugfolio.Abstain("not sure yet")
            return np.ones(panel.market.shape)[start:]

    result = plugfolio.Study(MARKET, refit=100).add("shy", Shy()).run(jobs=1)

    assert result.signals["date"].min() == MARKET.dates[300]
    assert "Abstained once: not sure yet." in result.run["models"]["shy"]["notes"]


def test_windows_hold_each_cells_last_rows():
    x = np.random.default_rng(0).normal(size=(*MARKET.shape, 2))
    panel = plugfolio.Panel.of(MARKET, x)

    np.testing.assert_array_equal(panel.windows(3)[10, 4], x[8:11, 4])
    np.testing.assert_array_equal(
        panel.windows(3, panel.eligible), panel.windows(3)[panel.eligible]
    )
    assert np.isnan(panel.windows(3)[1, 0, 0]).all()


def test_settings_named_like_the_hosts_attributes_are_the_plugins_own():
    @dataclass
    class Smoothed:
        lookback: int = 2
        features: tuple = ("mine",)
        fit: bool = True

        def forecast(self, panel, start):
            return panel.x[start - 30 : -30, :, 0]

    def unnamed(panel, start, lag):
        return panel.x[start - lag : -lag, :, 0]

    scores = scores_of(Smoothed(), reducers=["pca"])

    assert np.isfinite(scores[200]).any()
    np.testing.assert_array_equal(scores, scores_of({"use": unnamed, "lag": 30}, reducers=["pca"]))


def test_a_constructor_that_draws_is_seeded_too():
    class Drawn:
        def __init__(self):
            self.weight = np.random.random()

        def forecast(self, panel, start):
            return self.weight * panel.x[start:, :, 0]

    np.testing.assert_array_equal(scores_of(Drawn), scores_of(Drawn))
