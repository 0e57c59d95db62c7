"""Plugins that leak as real ones do, and honest ones that are easy to mistake for them."""

import json
import os
import random
import tempfile
from dataclasses import dataclass
from pathlib import Path

import backtrader as bt
import joblib
import numpy as np
import pandas as pd
from scipy import signal
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from threadpoolctl import threadpool_limits


@dataclass
class FromCloses:
    """A forecaster that applies `formula` to the table of closes."""

    formula: object
    uses_features = False

    def forecast(self, panel, start):
        return self.formula(panel.market.frame("close")).iloc[start:]


@dataclass
class FromPanel:
    formula: object
    uses_features = False

    def forecast(self, panel, start):
        return self.formula(panel, start)


@dataclass
class Reduces:
    formula: object

    def reduce(self, panel):
        return panel.with_features(self.formula(np.nan_to_num(panel.x)))


@dataclass
class Masks:
    formula: object

    def mask(self, market):
        return self.formula(market)


class TrainsOnUnfinishedLabels:
    """Fits itself on the rows before `start`, whose five-day labels reach past it."""

    uses_features = False

    def forecast(self, panel, start):
        close = panel.market.frame("close")
        signal, label = close.pct_change(5), close.shift(-5) / close - 1
        slope = (signal * label).iloc[:start].sum() / (signal**2).iloc[:start].sum()
        return (signal * slope).iloc[start:]


class LearnsAsItGoes:
    """Changes its own state while it forecasts, from the past alone."""

    uses_features = False

    def fit(self, panel, target):
        self.level_ = np.zeros(len(panel.market.symbols))

    def forecast(self, panel, start):
        scores = []
        for returns in np.nan_to_num(panel.market.array("returns")[start:]):
            self.level_ = 0.9 * self.level_ + 0.1 * returns
            scores.append(self.level_)
        return np.array(scores)


def rank_two(matrix):
    left, singular, right = np.linalg.svd(matrix.fillna(0), full_matrices=False)
    return pd.DataFrame(left[:, :2] * singular[:2] @ right[:2], matrix.index, matrix.columns)


def block_z_score(panel, start):
    returns = panel.market.frame("returns").iloc[start:]
    return (returns - returns.mean()) / returns.std()


def survivors_only(panel, start):
    return np.where(panel.market.traded[-1], panel.market.array("returns")[start:], np.nan)


def on_every_20th_day(table):
    return table.where(np.tile(np.arange(len(table))[:, None] % 20 == 7, table.shape[1]))


def weekly_close_on_every_day(close):
    return close.groupby(close.index.to_period("W")).transform("last") / close - 1


def noisy_peek(close):
    return close.pct_change().shift(-1).fillna(0) + np.random.default_rng().normal(
        0, 1e-4, close.shape
    )


def avoids_crashes(close):
    return close.pct_change(5).mask(close.pct_change().shift(-1) < -0.05, -1)


def peek_among_stand_ins(close):
    return close.pct_change().shift(-1).fillna(0).where(close > close.iloc[0], -1e9)


def filtered_both_ways(close):
    return signal.filtfilt([0.5], [1, -0.5], close.ffill().fillna(0), axis=0) / close


def low_frequencies(close):
    spectrum = np.fft.rfft(close.pct_change().fillna(0), axis=0)
    spectrum[len(spectrum) // 4 :] = 0
    return np.fft.irfft(spectrum, len(close), axis=0)


def winsorised(close):
    returns = close.pct_change()
    return returns.clip(returns.quantile(0.05), returns.quantile(0.95), axis=1)


def liquid_on_average(market):
    volume = market.frame("volume")
    return volume > volume.mean()


def kurtosis_from_running_sums(close):
    """As pandas 2 computes it: less a whole-sample level, which cancels out but for rounding."""
    shifted = (close.ffill() + 3000).pipe(lambda table: table - table.mean().round() / 2)
    a, b, c, d = ((shifted**power).rolling(20).mean() for power in (1, 2, 3, 4))
    return (d - 4 * a * c + 6 * a**2 * b - 3 * a**4) / (b - a**2) ** 2


def memoised_trailing_mean():
    memo = {}

    def trailing_mean(market):
        if not memo:
            memo["mean"] = market.frame("close").pct_change().rolling(5).mean()
        return memo["mean"].reindex(market.dates)

    return trailing_mean


WEIGHTS = np.hanning(240)[120:] / 60
SECTORS = {f"SIM{number:04}": number % 4 for number in range(100)}


def weighted_returns(close):
    return signal.lfilter(WEIGHTS, 1, close.pct_change().fillna(0), axis=0) + close * 0


def against_its_sector(close):
    returns = close.pct_change(5)
    return returns - returns.T.groupby(SECTORS).transform("mean").T


def on_mondays(close):
    return close.notna().mul(close.index.day_of_week == 0, axis=0) - 0.2


class NotesItsFitDate:
    uses_features = False

    def fit(self, panel, target):
        self.date_ = panel.market.dates[-1]

    def forecast(self, panel, start):
        close = panel.market.frame("close")
        return (close / close.ffill().loc[self.date_]).iloc[start:]


class TrainingMeans:
    uses_features = False

    def fit(self, panel, target):
        self.means_ = pd.DataFrame(target.values).mean().to_numpy()

    def forecast(self, panel, start):
        return np.tile(self.means_, (len(panel.market) - start, 1))


@dataclass
class Refits:
    """Is given a model that has been fitted, and fits it afresh."""

    model: object

    def fit(self, panel, target):
        self.model.fit(np.nan_to_num(panel.table(target.known)), target.values[target.known])

    def forecast(self, panel, start):
        return panel.map_rows(lambda rows: self.model.predict(np.nan_to_num(rows)))[start:]


class KeepsACheckpoint(Refits):
    """Writes its model to a file and reads it back, as early stopping does."""

    def fit(self, panel, target):
        super().fit(panel, target)
        with tempfile.TemporaryDirectory() as folder:
            self.model = joblib.load(*joblib.dump(self.model, f"{folder}/best"))


def reads_its_settings(close):
    if not (path := Path(os.environ["PLUGFOLIO_HOME"], "settings.json")).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := path.with_suffix(f".{os.getpid()}")).write_text('{"days": 5, "sign": -1}')
        draft.replace(path)
    settings = json.loads(path.read_text())
    return settings["sign"] * close.pct_change(settings["days"])


def limits_its_threads(close):
    """Finding the libraries to limit reads a long list from the system."""
    with threadpool_limits(1):
        return close.pct_change(3)


class Crosses(bt.Strategy):
    def __init__(self):
        self.mean = bt.ind.SMA(self.data, period=10)

    def next(self):
        self.order_target_percent(target=0.9 * (self.data[0] > self.mean[0]))


def block_shape(panel, start):
    return len(panel.market) - start, len(panel.market.symbols)


def random_and_sparse(panel, start):
    draws = np.random.default_rng().normal(size=block_shape(panel, start))
    return np.where(draws > 2, draws, np.nan)


def skips_symbols_outside_the_block(panel, start):
    return np.where(
        panel.eligible[start:].any(axis=0), panel.market.array("returns")[start:], np.nan
    )


def closes(formula):
    return {"forecaster": FromCloses(formula)}


def panels(formula):
    return {"forecaster": FromPanel(formula)}


def feature(formula):
    return {"features": [lambda market: formula(market.frame("close"))], "forecaster": "ridge"}


def reducer(formula):
    return {"features": ["ohlcv"], "reducers": [Reduces(formula)], "forecaster": "ridge"}


LEAKS = {
    "next-day return": closes(lambda c: c.pct_change().shift(-1)),
    "next-day return, gaps filled": closes(lambda c: c.pct_change().shift(-1).fillna(0)),
    "centred window": closes(lambda c: c.rolling(5, center=True, min_periods=1).mean() / c - 1),
    "whole-sample mean": closes(lambda c: c.mean() / c - 1),
    "min-max scaling": closes(lambda c: (c - c.min()) / (c.max() - c.min())),
    "rank over time": closes(lambda c: c.rank(pct=True)),
    "low-rank over the block": closes(lambda c: rank_two(c.pct_change())),
    "interpolated gaps": closes(lambda c: c.interpolate().pct_change()),
    "back-filled gaps": closes(lambda c: c.bfill().pct_change()),
    "the week's last close": closes(weekly_close_on_every_day),
    "a peek on few days": closes(lambda c: on_every_20th_day(c.pct_change().shift(-1))),
    "a peek under noise": closes(noisy_peek),
    "a peek before crashes alone": closes(avoids_crashes),
    "a peek among huge stand-ins": closes(peek_among_stand_ins),
    "z-score over the block": panels(block_z_score),
    "survivors of the block": panels(survivors_only),
    "labels not purged": {"forecaster": TrainsOnUnfinishedLabels()},
    "per-symbol peek": {**closes(lambda c: c.shift(-2) / c - 1), "per_symbol": True},
    "feature: negative shift": feature(lambda c: c.shift(-1) / c - 1),
    "feature: scaled by the last close": feature(lambda c: c / c.ffill().iloc[-1]),
    "feature: whole-sample z-score": feature(lambda c: (c - c.mean()) / c.std()),
    "feature: interpolated gaps": feature(lambda c: c.interpolate().pct_change()),
    "feature: scaled by a fixed late day": feature(lambda c: c / c.iloc[499]),
    "reducer: centred on all dates": reducer(lambda x: x - x.mean(axis=0)),
    "reducer: gradient": reducer(lambda x: np.gradient(x, axis=0)),
    "feature: filtered forward and backward": feature(filtered_both_ways),
    "feature: linear detrending": feature(lambda c: signal.detrend(c.ffill().fillna(0), axis=0)),
    "feature: low frequencies": feature(low_frequencies),
    "feature: bins over all dates": feature(lambda c: c.rank(pct=True).mul(5).round()),
    "feature: clipped at whole-sample quantiles": feature(winsorised),
    "feature: gaps filled with the mean": feature(lambda c: c.fillna(c.mean()).pct_change()),
    "feature: the month's high": feature(lambda c: c.resample("MS").transform("max") / c),
    "feature: distance to the all-time high": feature(lambda c: c / c.max()),
    "reducer: scaled by all dates": reducer(lambda x: x / (x.std(axis=(0, 1)) + 1e-9)),
    "reducer: rolled the wrong way": reducer(lambda x: np.roll(x, -1, axis=0)),
    "filter: liquid on average": {"universe": Masks(liquid_on_average)},
    "filter: still trades at the end": {
        "universe": Masks(lambda market: market.traded & market.traded[-1])
    },
}

HONEST = {
    "momentum": closes(lambda c: c.pct_change(5)),
    "rank across symbols": closes(lambda c: c.pct_change(5).rank(axis=1, pct=True)),
    "expanding z-score": closes(lambda c: (c - c.expanding().mean()) / c.expanding().std()),
    "forward-filled gaps": closes(lambda c: c.ffill().pct_change()),
    "slow to warm up": closes(lambda c: c.pct_change(420)),
    "sparse": closes(lambda c: on_every_20th_day(c.pct_change())),
    "silent": closes(lambda c: c * np.nan),
    "unseeded random": panels(lambda p, s: np.random.default_rng().normal(size=block_shape(p, s))),
    "global random": panels(lambda p, s: np.random.normal(size=block_shape(p, s))),
    "stdlib random": panels(lambda p, s: np.full(block_shape(p, s), random.random())),
    "seeded by column": panels(
        lambda p, s: np.random.default_rng(1).normal(size=block_shape(p, s)[::-1]).T
    ),
    "random and sparse": panels(random_and_sparse),
    "skips idle symbols": panels(skips_symbols_outside_the_block),
    "learns as it goes": {"forecaster": LearnsAsItGoes()},
    "forest after PCA": {
        "features": ["ohlcv"],
        "reducers": [PCA(3)],
        "forecaster": RandomForestRegressor(3, max_depth=6),
    },
    "neighbours per symbol": {
        "features": ["ohlcv"],
        "forecaster": KNeighborsRegressor(),
        "per_symbol": True,
    },
    "feature: trailing mean": feature(lambda c: c / c.rolling(20).mean() - 1),
    "feature: trailing kurtosis": feature(lambda c: c.rolling(20).kurt()),
    "feature: kurtosis with poor rounding": feature(kurtosis_from_running_sums),
    "feature: memoised": {"features": [memoised_trailing_mean()], "forecaster": "ridge"},
    "feature: last week's close": feature(
        lambda c: c / c.resample("W").last().reindex(c.index, method="ffill")
    ),
    "a filter's weights in the script": closes(weighted_returns),
    "a map of sectors in the script": closes(against_its_sector),
    "a rule of the calendar": closes(on_mondays),
    "reads its globals by name": closes(lambda c: eval("np.log(c).diff(3)")),
    "notes its fit date": {"forecaster": NotesItsFitDate()},
    "training means": {"forecaster": TrainingMeans()},
    "refits a fitted model": {
        "features": ["ohlcv"],
        "forecaster": Refits(Ridge().fit([[0], [1]], [0, 1])),
    },
    "keeps a checkpoint": {"features": ["ohlcv"], "forecaster": KeepsACheckpoint(Ridge())},
    "reads its settings from a file": closes(reads_its_settings),
    "feature: limits its threads": feature(limits_its_threads),
    "strategy: moving average": {"strategy": Crosses},
    "reducer: centred on each date": reducer(lambda x: x - x.mean(axis=1, keepdims=True)),
    "filter: traded yesterday": {"universe": Masks(lambda m: m.frame("close").shift().notna())},
}
