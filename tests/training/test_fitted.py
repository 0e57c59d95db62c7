import threading

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression

import plugfolio
from plugfolio_plugins.features.ohlcv import Ohlcv
from tests.training.markets import MARKET, TRENDING, Keeper, fitted_of, study_of


def test_the_last_fitted_estimator_gives_the_last_scores_also_from_the_cache():
    study = study_of(
        {"use": "sklearn.linear_model:Ridge", "alpha": 1e-3}, features=["ohlcv"], refit=60
    )
    scores = study.signals(jobs=2)["model"].scores[-1]
    fitted = study.run().fitted["model"]
    x = np.stack([*Ohlcv()(MARKET).values()], axis=2)[-1, MARKET.eligible[-1]]

    assert fitted.date == MARKET.dates[260]
    np.testing.assert_allclose(fitted.forecaster.predict(x), scores[MARKET.eligible[-1]], atol=1e-7)


def test_a_chain_lists_its_stages_in_order():
    fitted = fitted_of(LinearRegression(), reducers=[PCA(1)])

    assert [type(stage) for stage in fitted] == [PCA, LinearRegression]
    assert fitted.importances.index.tolist() == ["pca0"]


@pytest.mark.parametrize("forecaster", ["ridge", "boosted-trees", LinearRegression()], ids=str)
def test_importances_put_the_feature_with_the_signal_first(forecaster):
    importances = fitted_of(forecaster, TRENDING).importances

    assert importances["last_return"] > 3 * abs(importances["noise"])


def test_each_symbol_and_each_horizon_has_its_own_chain():
    by_horizon = fitted_of(Keeper(), plugfolio.simulate(130, 230), per_symbol=True, horizon=[1, 5])

    assert list(by_horizon) == [1, 5]
    assert len(by_horizon[5].by_symbol) == 130
    assert by_horizon[5].by_symbol["SIM0129"].forecaster.target_.horizon == 5


def test_a_model_that_cannot_be_pickled_still_runs():
    class Locked(Keeper):
        def fit(self, panel, target):
            self.lock_ = threading.Lock()

    result = study_of(Locked()).run(jobs=1)

    assert "model" in result.metrics.index
    with pytest.raises(plugfolio.PlugfolioError, match="could not be pickled"):
        result.fitted["model"]
