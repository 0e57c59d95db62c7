"""Small studies, and a forecaster that shows what it was trained on."""

import numpy as np
import pandas as pd

import plugfolio
from plugfolio.study.execute import all_succeeded, forecast, run_options
from plugfolio.study.experiment import resolve
from plugfolio.walkforward.fitted import FittedModels

MARKET = plugfolio.simulate(12, 300, seed=1, events=True)
TRENDING = plugfolio.simulate(15, 500, trend=0.5, sectors=0, factors=0, events=True)


def last_return(market):
    return market.array("returns")


def noise(market):
    return np.random.default_rng(0).normal(size=(2000, 40))[: len(market), : market.shape[1]]


def study_of(forecaster, market=MARKET, **settings):
    """One fit, at row 200."""
    settings = {"start": market.dates[200], "refit": 1000, **settings}
    model = {key: settings.pop(key) for key in ("per_symbol", "reducers") if key in settings}
    study = plugfolio.Study(market, **{"features": [last_return, noise], **settings})
    return study.add("model", forecaster, **model)


def signals_of(forecaster, market=MARKET, **settings):
    return study_of(forecaster, market, **settings).signals(jobs=1, cache=False)["model"]


def fitted_of(forecaster, market=MARKET, **settings):
    """What `result.fitted` would hold, without the cost of trading and judging the model."""
    experiment = resolve(study_of(forecaster, market, **settings))
    (run,) = all_succeeded(forecast(experiment, run_options(1, False), progress=False))
    return FittedModels({"model": run.forecast.fitted})["model"]


class Keeper:
    uses_features = False
    uses_weights = True

    def fit(self, panel, target):
        self.target_ = target

    def forecast(self, panel, start):
        return np.ones(panel.market.shape)[start:]


def target_of(market=MARKET, **settings):
    return fitted_of(Keeper(), market, **settings).forecaster.target_


def skill(signals, market=TRENDING):
    label = plugfolio.Target.of(market).values
    return pd.Series(signals.scores.ravel()).corr(pd.Series(label.ravel()), "spearman")
