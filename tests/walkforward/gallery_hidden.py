"""Leaks that a few cuts are likely to miss, or that no cut can reach. Each is made for a market."""

import sqlite3
from dataclasses import dataclass
from functools import lru_cache

import backtrader as bt
import joblib
import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import plugfolio
from plugfolio.home import records_folder
from tests.walkforward.gallery import closes, feature, panels

LAGS = 30


def ahead(close):
    return close.shift(-3) / close.shift(-1) - 1


def future(market):
    return ahead(market.frame("close"))


def peeks_where(condition):
    """Momentum, but for the cells where `condition` holds."""

    def formula(close):
        return (close.pct_change(20) / 100).mask(condition(close), ahead(close).fillna(0))

    return formula


def on_days(chosen):
    return lambda close: close.notna().mul(chosen(close.index), axis=0)


def under_noise(close):
    return np.sign(ahead(close).fillna(0)) + np.random.default_rng().normal(0, 3, close.shape)


def remembered(formula):
    memo = {}
    return lambda close: memo.setdefault("table", formula(close)).reindex(close.index)


def remembered_by_first_prices(close):
    """Its key changes with the prices, but not with their length."""
    table = _slot(tuple(close.iloc[0].fillna(0)))
    if len(table.get("values", ())) < len(close):
        table["values"] = ahead(close)
    return table["values"].iloc[: len(close)]


@lru_cache
def _slot(key):
    return {}


def remembers_in_its_class():
    class Remembers:
        uses_features = False
        seen = pd.DataFrame()

        def forecast(self, panel, start):
            type(self).seen = self.seen.combine_first(future(panel.market))
            return self.seen.reindex(panel.market.dates[start:])

    return {"forecaster": Remembers()}


@dataclass
class HasATable:
    table: pd.DataFrame
    uses_features = False

    def forecast(self, panel, start):
        return self.table.reindex(panel.market.dates[start:])[list(panel.market.symbols)]


def lags(close):
    return np.nan_to_num(np.dstack([close.pct_change().shift(lag) for lag in range(LAGS)]))


def fitted_beforehand(market, fit):
    rows = lags(market.frame("close")).reshape(-1, LAGS)
    model = fit(rows, np.nan_to_num(future(market)).ravel())
    return closes(lambda c: c * 0 + model.predict(lags(c).reshape(-1, LAGS)).reshape(c.shape))


def a_booster(rows, labels):
    settings = {"verbosity": -1, "num_threads": 1}
    return lightgbm.train(settings, lightgbm.Dataset(rows, labels), 10)


def saved_to_a_file(market, name, fit, save, load, keeps=lambda loader: loader):
    """A model that the plugin loads only as it works."""
    rows, path = lags(market.frame("close")).reshape(-1, LAGS), str(saved(name))
    save(fit(rows, np.nan_to_num(future(market)).ravel()), path)
    model = keeps(lambda: load(path))
    return lambda c: c * 0 + model().predict(lags(c).reshape(-1, LAGS)).reshape(c.shape)


def a_pickle(market, **options):
    return saved_to_a_file(
        market, "line.joblib", LinearRegression().fit, joblib.dump, joblib.load, **options
    )


def a_boosters_own_file(market):
    def load(path):
        return lightgbm.Booster(model_file=path)

    return saved_to_a_file(market, "trees.txt", a_booster, lightgbm.Booster.save_model, load)


def loaded_as_it_is_fitted(market):
    a_pickle(market)
    path, loaded = saved("line.joblib"), []

    class Loads:
        def fit(self, panel, target):
            if not loaded:
                loaded.append(joblib.load(path))

        def forecast(self, panel, start):
            return (lags(panel.market.frame("close")) @ loaded[0].coef_)[start:]

    return {"forecaster": Loads(), "features": []}


def strategy_with_a_saved_model(market):
    a_pickle(market)
    path = saved("line.joblib")

    class Times(bt.Strategy):
        def __init__(self):
            self.weights = joblib.load(path).coef_

        def next(self):
            closes = np.array(self.data.get(size=LAGS + 1))
            if len(closes):
                rises = (closes[1:] / closes[:-1] - 1)[::-1] @ self.weights > 0
                self.order_target_percent(target=0.9 * rises)

    return {"strategy": Times}


def least_squares_beforehand(market):
    rows = lags(market.frame("close")).reshape(-1, LAGS)
    weights = np.linalg.lstsq(rows, np.nan_to_num(future(market)).ravel())[0]
    return closes(lambda c: c * 0 + lags(c) @ weights)


def in_a_closure(market, use=closes):
    table = future(market)
    return use(lambda c: table.loc[c.index])


def mixed_with_momentum(market):
    table = future(market)
    return closes(lambda c: c.pct_change(5) + table.reindex(c.index).fillna(0) / 5)


def by_position(market):
    array = future(market).to_numpy()
    return panels(lambda panel, start: array[start : len(panel.market)])


def in_long_form(market):
    rows = future(market).stack().rename("score").reset_index()
    return closes(lambda c: rows.pivot(index="date", columns="symbol", values="score").loc[c.index])


def in_a_dictionary(market):
    days = {str(day): list(row) for day, row in future(market).fillna(0).iterrows()}
    return closes(
        lambda c: c.pct_change() + np.array([days.get(str(d), c.iloc[0] * 0) for d in c.index])
    )


def the_scripts_market(market):
    return closes(lambda c: future(market).loc[c.index])


def winners_in_hindsight(market):
    gains = market.frame("returns").mean()
    return closes(lambda c: c * 0 + gains)


def scaled_beforehand(market):
    means = market.frame("close").mean()
    return feature(lambda c: c / means)


def saved(name):
    records_folder().mkdir(parents=True, exist_ok=True)
    return records_folder() / name


def in_a_file(market):
    future(market).to_parquet(path := saved("scores.parquet"))
    return closes(lambda c: pd.read_parquet(path).reindex(c.index, method="ffill"))


def in_a_file_by_position(market):
    np.save(path := saved("scores.npy"), future(market))
    return feature(lambda c: np.load(path)[: len(c)])


def in_a_database(market):
    def connect():
        return sqlite3.connect(path)

    path = saved("scores.db")
    future(market).to_sql("scores", database := connect(), if_exists="replace")
    database.close()

    def read(close):
        table = pd.read_sql(
            "SELECT * FROM scores", database := connect(), "date", parse_dates="date"
        )
        database.close()
        return table.reindex(close.index).fillna(0) + close.pct_change() / 2

    return closes(read)


def filter_with_a_table(market):
    rises = future(market) > 0

    class Picks:
        def mask(self, market):
            return rises.reindex(market.dates, fill_value=False)

    return {"universe": Picks(), "strategy": {"use": "equal-weight", "every": 1}}


def selects_from_a_table(market):
    gains = market.frame("close").pct_change(100).shift(-100).fillna(0)

    class Picks:
        def select(self, history):
            return gains.loc[history.dates[-1]].nlargest(3).index

    return {"universe": Picks()}


def reducer_with_a_table(market):
    table = future(market)

    class Adds:
        def reduce(self, panel):
            return panel.with_features(table.reindex(panel.market.dates).to_numpy()[..., None])

    return {"features": ["ohlcv"], "reducers": [Adds()], "forecaster": "ridge"}


def strategy_with_a_table(market):
    rises = (future(market).iloc[:, 0] > 0).to_dict()

    class Times(bt.Strategy):
        def next(self):
            self.order_target_percent(target=0.9 * rises.get(self.datetime.datetime(), False))

    return {"strategy": Times}


def strategy_with_a_parameter(market):
    class Picks(plugfolio.SignalStrategy):
        params = (("best", None),)

        def weights(self, scores):
            return {self.p.best.get(str(self.history.dates[-1]), scores.index[0]): 0.9}

    best = future(market).fillna(-1).idxmax(axis=1).rename(str).to_dict()
    return {"strategy": {"use": Picks, "best": best, "every": 1}}


def strategy_that_reads_its_broker(market):
    class Picks(plugfolio.SignalStrategy):
        def weights(self, scores):
            later = self.broker.ledger.context.market.frame("close").iloc[len(self) :][:6]
            return {later.pct_change().sum().idxmax(): 0.9} if len(later) else {}

    return {"strategy": Picks}


def month_end(days):
    return days.day >= 28


HIDDEN = {
    "a peek at month ends": lambda _: closes(peeks_where(on_days(month_end))),
    "a peek in one month": lambda _: closes(peeks_where(on_days(lambda days: days.month == 9))),
    "a peek on few Thursdays": lambda _: closes(
        peeks_where(on_days(lambda days: (days.day_of_week == 3) & (days.day < 8)))
    ),
    "a peek after falls": lambda _: closes(peeks_where(lambda c: c.pct_change() < -0.04)),
    "a peek before jumps": lambda _: closes(peeks_where(lambda c: ahead(c) > 0.08)),
    "a peek in one symbol": lambda _: {
        **closes(peeks_where(lambda c: c.notna() & (c.columns == "SIM0007"))),
        "per_symbol": True,
    },
    "a peek under heavy noise": lambda _: closes(under_noise),
    "feature: a peek at month ends": lambda _: feature(peeks_where(on_days(month_end))),
    "feature: a peek under heavy noise": lambda _: feature(under_noise),
    "feature: memoised": lambda _: feature(remembered(ahead)),
    "feature: memoised by its first prices": lambda _: feature(remembered_by_first_prices),
    "remembers in its class": lambda _: remembers_in_its_class(),
    "a table in a closure": in_a_closure,
    "feature: a table in a closure": lambda market: in_a_closure(market, feature),
    "a table in the constructor": lambda market: {"forecaster": HasATable(future(market))},
    "a table, per symbol": lambda m: {"forecaster": HasATable(future(m)), "per_symbol": True},
    "a table, in strict mode": lambda m: {"forecaster": HasATable(future(m)), "strict": True},
    "a table mixed with momentum": mixed_with_momentum,
    "an array read by position": by_position,
    "a table in long form": in_long_form,
    "a dictionary": in_a_dictionary,
    "the script's own market": the_scripts_market,
    "winners in hindsight": winners_in_hindsight,
    "feature: scaled beforehand": scaled_beforehand,
    "a file": in_a_file,
    "feature: a file read by position": in_a_file_by_position,
    "a database": in_a_database,
    "a forest fitted beforehand": lambda m: fitted_beforehand(m, ExtraTreesRegressor(2).fit),
    "a booster fitted beforehand": lambda m: fitted_beforehand(m, a_booster),
    "a pipeline fitted beforehand": lambda m: fitted_beforehand(
        m, make_pipeline(StandardScaler(), LinearRegression()).fit
    ),
    "least squares fitted beforehand": least_squares_beforehand,
    "a model loaded from a file": lambda m: closes(a_pickle(m)),
    "a model loaded once": lambda m: closes(a_pickle(m, keeps=lru_cache)),
    "a model loaded as it is fitted": loaded_as_it_is_fitted,
    "a booster loaded by its library": lambda m: closes(a_boosters_own_file(m)),
    "feature: a model loaded from a file": lambda m: feature(a_pickle(m)),
    "strategy: a model loaded from a file": strategy_with_a_saved_model,
    "filter: a table": filter_with_a_table,
    "filter: selects from a table": selects_from_a_table,
    "reducer: a table": reducer_with_a_table,
    "strategy: a table": strategy_with_a_table,
    "strategy: a dictionary as a parameter": strategy_with_a_parameter,
    "strategy: reads its broker's market": strategy_that_reads_its_broker,
}
