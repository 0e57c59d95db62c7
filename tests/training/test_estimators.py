import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LassoCV, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import plugfolio
from tests.training.markets import (
    MARKET,
    TRENDING,
    fitted_of,
    last_return,
    signals_of,
    skill,
    study_of,
)

STOPPING = {"n_estimators": 500, "early_stopping_rounds": 5, "max_depth": 2, "n_jobs": 1}


def row(market):
    return np.broadcast_to(np.arange(len(market))[:, None], market.shape)


class Listener(BaseEstimator):
    def fit(self, x, y, sample_weight=None, eval_set=None):
        self.x_, self.weights_, self.held_ = x, sample_weight, eval_set and eval_set[0][0]

    def predict(self, x):
        return x[:, 0]


def test_the_held_out_rows_are_the_last_dates_with_a_gap_of_one_label():
    heard = fitted_of(Listener(), features=[row], horizon=10, validation=0.2).forecaster

    # Labels are known up to row 189. That of row 141 ends at the open of row 152.
    assert (heard.x_.max(), heard.held_.min(), heard.held_.max()) == (141, 152, 189)


def test_by_default_there_are_no_weights_and_nothing_is_held_out():
    heard = fitted_of(Listener(), features=[row]).forecaster

    assert (heard.x_.max(), heard.weights_, heard.held_) == (198, None, None)


def test_a_pipelines_last_step_gets_held_out_rows_scaled_by_the_training_rows():
    pipeline = make_pipeline(StandardScaler(), Listener())
    scaler, heard = fitted_of(pipeline, features=[row], validation=0.2, half_life=50).forecaster

    trained, held = (scaler.inverse_transform(x).round() for x in (heard.x_, heard.held_))
    assert (trained.max(), held.min()) == (157, 159)
    assert heard.x_.mean() == pytest.approx(0, abs=1e-9)
    assert heard.weights_.mean() == pytest.approx(1)
    assert heard.weights_[-1] / heard.weights_[0] == pytest.approx(2 ** (157 / 50))


@pytest.mark.parametrize("wrapped", [False, True])
def test_decaying_weights_give_the_weighted_fit_by_hand(wrapped):
    estimator = LinearRegression()
    if wrapped:
        estimator = GridSearchCV(make_pipeline(estimator), {}, cv=2)
    scores = signals_of(estimator, features=[last_return], half_life=30).scores

    x, label = MARKET.array("returns"), plugfolio.Target.of(MARKET.cut(201)).values
    rows = np.isfinite(label + x[:201])
    roots = np.sqrt(0.5 ** (-np.nonzero(rows)[0] / 30))
    slope, level = np.polyfit(x[:201][rows], label[rows], 1, w=roots)
    np.testing.assert_allclose(scores[200:], slope * x[200:] + level, atol=1e-8)


def test_an_estimator_without_weights_is_fitted_on_fewer_old_rows():
    plain, decayed = (
        fitted_of(KNeighborsRegressor(), half_life=bars).forecaster for bars in (None, 20)
    )

    assert decayed.n_samples_fit_ / plain.n_samples_fit_ == pytest.approx(29 / 198, abs=0.04)


@pytest.mark.parametrize(
    ("estimator", "settings"),
    [
        (lightgbm.LGBMRegressor(**STOPPING), {}),
        (lightgbm.LGBMClassifier(**STOPPING), {"validation": 0.3, "label": "excess"}),
        (lightgbm.LGBMRanker(**STOPPING), {"half_life": 100}),
        (xgboost.XGBRegressor(**STOPPING), {"half_life": 100}),
        (xgboost.XGBRanker(**STOPPING), {"half_life": 100}),
        (make_pipeline(StandardScaler(), xgboost.XGBClassifier(**STOPPING)), {}),
        (
            GridSearchCV(lightgbm.LGBMRegressor(**STOPPING), {"num_leaves": [2, 4]}),
            {"validation": 0.2},
        ),
    ],
)
def test_boosters_stop_early_and_find_a_planted_trend_in_silence(
    estimator, settings, capfd, recwarn
):
    result = study_of(estimator, TRENDING, **settings).run(jobs=1, cache=False, progress=False)
    chosen = next(table for title, table in result.exhibits["model"].items() if "Chosen" in title)

    assert int(chosen.set_index("setting")["value"]["boosting rounds"]) < 200
    assert result.metrics.loc["model", "rank_ic"] > 0.15
    assert result.fitted["model"].importances.index[0] == "last_return"
    assert capfd.readouterr() == ("", "") and not recwarn.list


def test_a_ranker_finds_nothing_in_noise():
    market = plugfolio.simulate(15, 500, sectors=0, factors=0)
    signals = signals_of(lightgbm.LGBMRanker(n_estimators=20, n_jobs=1), market)

    assert signals.unit == "score"
    assert abs(skill(signals, market)) < 0.05


def test_a_booster_that_does_not_stop_early_loses_no_rows():
    booster = lightgbm.LGBMRegressor(n_estimators=5, n_jobs=1)
    plain, validated = (signals_of(booster, validation=share).scores for share in (0, 0.3))

    np.testing.assert_array_equal(plain, validated)


def test_scikit_learns_booster_stops_on_the_last_dates_too():
    booster = HistGradientBoostingRegressor(max_iter=30, early_stopping=True, random_state=0)
    shuffled, by_date = (signals_of(booster, TRENDING, validation=share) for share in (0, 0.2))

    assert not np.allclose(shuffled.scores, by_date.scores, equal_nan=True)
    assert skill(by_date) > 0.2


@pytest.mark.parametrize("search", [GridSearchCV(Ridge(), {"alpha": [1, 10]}), LassoCV()])
def test_a_search_is_judged_on_the_purged_split(search):
    fitted = fitted_of(make_pipeline(search), features=[row], horizon=10, validation=0.2)
    dates = np.nonzero(plugfolio.Target.of(MARKET.cut(201), 10).known)[0]
    ((early, late),) = fitted.forecaster[-1].cv

    assert (dates[early].max(), dates[late].min(), dates[late].max()) == (141, 152, 189)


def test_a_search_by_groups_has_a_group_for_each_date():
    search = fitted_of(GridSearchCV(Ridge(), {}, cv=GroupKFold(3)), features=[row]).forecaster
    dates = np.nonzero(plugfolio.Target.of(MARKET.cut(201)).known)[0]

    assert [len({*dates[one]} & {*dates[other]}) for one, other in search.cv] == [0, 0, 0]


def test_a_search_keeps_its_own_splits_without_validation_and_may_name_columns():
    pipeline = make_pipeline(make_column_transformer((StandardScaler(), ["last_return"])), Ridge())
    fitted = fitted_of(GridSearchCV(pipeline, {"ridge__alpha": [1, 1e9]}, cv=3), TRENDING)

    assert (fitted.forecaster.n_splits_, fitted.forecaster.best_params_["ridge__alpha"]) == (3, 1)
    assert fitted.importances.index.tolist() == ["standardscaler__last_return"]


@pytest.mark.parametrize(
    ("estimator", "settings", "message"),
    [
        (lightgbm.LGBMRanker(), {"per_symbol": True}, "needs several"),
        (GridSearchCV(lightgbm.LGBMRanker(), {}), {}, "cannot score a ranker"),
        (
            GridSearchCV(make_pipeline(StandardScaler(), xgboost.XGBRegressor(**STOPPING)), {}),
            {},
            "Make the search the pipeline's last step",
        ),
    ],
)
def test_what_cannot_work_is_explained(estimator, settings, message):
    with pytest.raises(plugfolio.InputError, match=message):
        signals_of(estimator, **settings)
