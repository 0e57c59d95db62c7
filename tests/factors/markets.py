"""Small markets with halts, blanks, ties and constant stretches."""

import numpy as np
import pandas as pd

import plugfolio


def market_of(**columns):
    """Each column is a list by date, or an array of (dates, symbols). `close` defaults to 10."""
    columns = {k: np.array(v, float).reshape(len(v), -1) for k, v in columns.items()}
    shape = next(iter(columns.values())).shape
    columns.setdefault("close", np.full(shape, 10.0))
    dates = pd.bdate_range("2020-01-01", periods=shape[0])
    return plugfolio.Market.from_arrays(dates, [f"S{i:02d}" for i in range(shape[1])], **columns)


def awkward(seed, days=70, symbols=9):
    """The columns `x` and `y`, a `sector` that changes, and members that come and go."""
    rng, shape = np.random.default_rng(seed), (days, symbols)

    def series():
        values = np.where(
            rng.random(shape) < 0.5, rng.integers(-2, 3, shape), rng.normal(size=shape)
        )
        for symbol, first in enumerate(rng.integers(0, days, symbols)):
            values[first : first + 12, symbol] = 0.1 * symbol
        values[rng.random(shape) < 0.1] = np.nan
        values[20:35, 2] = np.nan
        return values

    close = np.where(rng.random(shape) < 0.1, np.nan, np.exp(rng.normal(size=shape)))
    close[:25, 0] = close[30:45, 1] = close[50:, 3] = np.nan
    market = market_of(close=close, x=series(), y=series())
    sector = rng.integers(-1, 3, (2, symbols)).repeat(days // 2 + 1, axis=0)[:days]
    columns = {"member": rng.random(shape) < 0.8, "sector": sector}
    return market.with_columns(columns, labels={"sector": ("A", "B", "C")})


def values_of(text, market, **options):
    return plugfolio.Formula(text, **options)(market)
