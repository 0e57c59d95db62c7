"""`ridge` from file to report on a survivor-free history as large as that of the US market."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row
from benchmarks.studies import run_study

TICKERS, ALIVE, BARS = 16_000, 3_000, 25 * 252


def measure(share=1.0):
    tickers, alive = int(share * TICKERS), int(share * ALIVE)
    with tempfile.TemporaryDirectory() as name:
        write_market(prices := Path(name, "prices.parquet"), tickers, alive)
        study = f'data = "{prices.as_posix()}"\n[models.ridge]\nforecaster = "ridge"\n'
        seconds, peak = run_study(Path(name), study)
    work = f"`ridge`, file to report: {tickers:,} tickers over 25 years, {alive:,} alive at a time"
    yield Row(work, seconds, target=300)
    yield Row(work, peak, "GiB", target=6)


def write_market(path, tickers, alive, bars=BARS):
    """Each of `alive` places is held by one ticker after another, for a time drawn at random."""
    rng = np.random.default_rng(0)
    listings = np.zeros((alive, bars), bool)
    listings.flat[rng.choice(listings.size, tickers - alive, replace=False)] = True
    listings[:, 0] = True
    ticker = listings.ravel().cumsum() - 1
    moves = (rng.normal(0, 0.02, listings.shape) + rng.normal(0, 0.01, bars)).ravel().cumsum()
    close = 40 * np.exp(moves - moves[listings.ravel()][ticker])
    opening = close * np.exp(rng.normal(0, 0.01, len(close)))
    wick = np.exp(np.abs(rng.normal(0, 0.005, len(close))))
    names = [f"T{number:05}" for number in rng.permutation(ticker[-1] + 1)]
    table = {
        "date": np.tile(pd.bdate_range("2000-01-03", periods=bars), alive),
        "symbol": pd.Categorical.from_codes(ticker, names),
        "open": opening,
        "high": np.maximum(opening, close) * wick,
        "low": np.minimum(opening, close) / wick,
        "close": close,
        "volume": rng.lognormal(13, 1, len(close)).round(),
    }
    pd.DataFrame(table).to_parquet(path)


if __name__ == "__main__":
    for row in measure(*map(float, sys.argv[1:])):
        print(f"{row.work}: {row.ours:.1f} {row.unit}")
