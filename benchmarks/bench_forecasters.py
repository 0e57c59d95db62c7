"""ARIMA, GRNN and the lead-lag search beside their peers, and each in a whole CSI 300 study."""

import json
import subprocess
import sys
import tempfile
import warnings
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.preprocessing import minmax_scale
from statsmodels.tsa.arima.model import ARIMA

import plugfolio
from benchmarks.harness import Row, best_of, data_folder, run_peer
from benchmarks.studies import real_study, run_study
from plugfolio_plugins.arima import fit_arima
from plugfolio_plugins.grnn import GRNN
from plugfolio_plugins.grnn.patterns import SPREADS
from plugfolio_plugins.sliding_cart import Search

SERIES_A_MARKET, LENGTH = 34, 500
MODELS = {
    "arima": 'forecaster = "arima"',
    "per-symbol pca + grnn": 'reducers = ["pca"]\nforecaster = "grnn"\nper_symbol = true',
    "sliding-cart": 'forecaster = "sliding-cart"',
}


def measure():
    markets = [plugfolio.load(data_folder() / m / "daily.parquet") for m in ("us", "cn", "au")]
    series = np.vstack([stretches(market) for market in markets])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for order in [(1, 1, 1), (2, 1, 2), (1, 3, 1)]:
            yield arima_beside_peer(series, order, folder)
            yield likelihood_beside_statsmodels(series, order)
        yield arima_beside_peer(series[::3], None, folder)
        yield first_search_beside_statsmodels_kpss()
        yield from (spread_search_beside_peer(rows) for rows in (750, 3000))
        yield lead_lag_beside_peer(
            markets[0].frame("returns").tail(300).dropna(axis=1).iloc[:, :40]
        )
        yield from whole_studies(folder)


def stretches(market):
    """Closes of random stocks over random dates, every other one in logarithms."""
    rng, close = np.random.default_rng(1), market.array("close")
    rows = []
    for column in rng.choice(np.flatnonzero(market.traded.sum(axis=0) > LENGTH), SERIES_A_MARKET):
        series = close[market.traded[:, column], column]
        series = series[rng.integers(len(series) - LENGTH) :][:LENGTH]
        rows.append(np.log(series) if len(rows) % 2 else series)
    return rows


def arima_beside_peer(series, order, folder):
    seconds, fits = best_of(lambda: [fit_arima(row, order) for row in series])
    np.save(folder / "series.npy", series)
    peer = run_peer(
        "statsforecast_arima", folder / "series.npy", json.dumps(order), environment="statsforecast"
    )
    same_d = np.mean([fit.order[1] == d for fit, d in zip(fits, peer["d"], strict=True)])
    assert same_d > 0.9
    return Row(
        f"fit_arima, {f'order {order}' if order else 'order search'}, {LENGTH} real closes",
        1000 * seconds / len(series),
        "ms",
        "statsforecast",
        1000 * peer["seconds"] / len(series),
        target=20,
        note="" if order else f"the same d for {same_d:.0%} of series",
    )


def likelihood_beside_statsmodels(series, order):
    with warnings.catch_warnings(action="ignore"):
        theirs = [ARIMA(row, order=order).fit(cov_type="none").llf for row in series]
    gains = np.array([fit_arima(row, order).loglik for row in series]) - theirs
    return Row(
        f"fit_arima, order {order}: log-likelihood at most 0.05 below statsmodels'",
        100 * np.mean(gains >= -0.05),
        "% of series",
        target=95,
        higher_is_better=True,
        note=f"{len(series)} series; more than 0.05 above on {np.mean(gains > 0.05):.0%}",
    )


def first_search_beside_statsmodels_kpss():
    """What our own KPSS statistic saves a script, and each worker of a study."""

    def seconds(setup):
        script = (
            "import numpy as np\nfrom plugfolio_plugins.arima import estimation\n"
            f"{setup}\nestimation.fit_arima(np.random.default_rng(0).normal(size=500).cumsum())"
        )
        command = [sys.executable, "-W", "ignore", "-c", script]
        return best_of(lambda: subprocess.run(command, check=True, capture_output=True))[0]

    theirs = (
        "from statsmodels.tsa.stattools import kpss\n"
        "estimation.kpss = lambda series: kpss(series, nlags=5)[0]"
    )
    work = "fit_arima, one order search in a new process"
    return Row(work, seconds(""), peer="the same with statsmodels' KPSS", theirs=seconds(theirs))


def spread_search_beside_peer(rows):
    rng = np.random.default_rng(0)
    x = minmax_scale(rng.normal(size=(rows, 8)), (-1, 1))
    y = np.sin(3 * x[:, 0]) + rng.normal(0, 0.5, rows)
    grid = GridSearchCV(
        GRNN(), {"spread": SPREADS}, scoring="neg_mean_squared_error", cv=TimeSeriesSplit(4)
    )
    seconds, network = best_of(lambda: GRNN().fit(x, y), 5)
    theirs, _ = best_of(lambda: grid.fit(x, y))
    assert network.spread_ == grid.best_params_["spread"]
    work = f"GRNN's search for its spread, {rows:,} x 8"
    return Row(work, seconds, peer="GridSearchCV", theirs=theirs, target=10)


def lead_lag_beside_peer(returns):
    """One day's search over every pair and lag."""
    stocks = returns.shape[1]
    search = Search(history_threshold=-1, max_leaders=stocks, refresh=1)
    today = np.zeros(returns.shape, bool)
    today[-1] = True
    seconds, found = best_of(lambda: pd.concat(search.matches(returns.to_numpy(), today)), 5)
    theirs, expected = best_of(lambda: pandas_loop(returns, search), 1)
    assert set(found[["target", "leader", "lag"]].itertuples(index=False, name=None)) == expected
    work = f"Lead-lag search, all pairs of {stocks} stocks"
    return Row(work, seconds, peer="a pandas loop", theirs=theirs, target=100)


def pandas_loop(returns, search):
    lags = range(search.max_lag + 1)
    slid = [[column.shift(n).tail(search.window) for n in lags] for _, column in returns.items()]
    found = set()
    for target, leader in permutations(range(returns.shape[1]), 2):
        by_lag = pd.Series({n: slid[target][0].corr(slid[leader][n]) for n in lags[1:]})
        if by_lag.max() >= search.window_threshold:
            found.add((target, leader, by_lag.idxmax()))
    return found


def whole_studies(folder):
    for name, model in MODELS.items():
        seconds, peak = run_study(folder, f"{real_study()}[models.model]\n{model}\n")
        work = f"{name}, CSI 300 members, 2017 to 2020"
        yield Row(work, seconds, target=30, note="from file to report")
        yield Row(f"{work}: peak memory", peak, "GiB", target=3)
