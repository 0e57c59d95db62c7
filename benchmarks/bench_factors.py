"""Formulas and factor analysis on all 707 A-shares, in CPU seconds, beside the fastest peers."""

import tempfile
import time
from pathlib import Path

import numpy as np

import plugfolio
from benchmarks.harness import Row, data_folder, run_peer

FIELDS = ("open", "high", "low", "close", "vwap", "volume", "amount", "cap")
WINDOWS = (2, 3, 5, 10, 15, 20, 30, 40, 50, 60)
TWENTY = {
    **{f"reversal_{n}": f"1 - close / delay(close, {n})" for n in WINDOWS},
    **{f"calm_{n}": f"-stddev(returns, {n + 3})" for n in WINDOWS},
}
NEW_FORMULAS = (
    "-correlation(rank(open), rank(volume), 10)",
    "Quantile($close, 40, 0.8) / $close - Rank($volume, 15)",
    "group_rank(decay_linear(returns, 8) / ts_argmax(high, 12), sector)",
)
UNLOGGED = {"statistics": {"trial_log": False}}


def timed(work, *arguments, repeats=3):
    """The least CPU seconds of all threads together, and a note of that run's wall time."""
    times = []
    for _ in range(repeats):
        began = time.process_time(), time.perf_counter()
        work(*arguments)
        times.append((time.process_time() - began[0], time.perf_counter() - began[1]))
    return min(times)[0], f"{min(times)[1]:.2g} s on the clock"


def bars_of(market, fields=FIELDS):
    """The adjusted arrays that a formula reads, for a peer to start from."""
    return {field: plugfolio.Formula(field)(market) for field in fields}


def analysed(market, features):
    analysis = plugfolio.factors(market, features, **UNLOGGED)
    return analysis.summary, analysis.quantiles, analysis.ic, analysis.correlation


def summarised(market, formula):
    return plugfolio.factors(market, formula, **UNLOGGED).summary


def measure(bars=None):
    cn = data_folder() / "cn"
    market = plugfolio.load(cn / "daily.parquet", sectors=cn / "sectors.csv")
    market = market.cut(bars or len(market))
    analysed(market.cut(100), ["alpha158", "alpha001"])  # Loads the compiled kernels.
    with tempfile.TemporaryDirectory() as folder:

        def peer(script, *arguments, **arrays):
            np.savez(path := Path(folder) / "arrays.npz", **arrays)
            return run_peer(script, *arguments, path, environment="factors")["seconds"]

        seconds, note = timed(plugfolio.compute, market, "alpha158")
        theirs = peer("kunquant_alpha158", **bars_of(market))
        note += "; KunQuant's C++ compiling is left out"
        yield Row("Alpha158", seconds, peer="KunQuant", theirs=theirs, target=2, note=note)

        seconds, note = timed(plugfolio.compute, market, "alpha101", repeats=2)
        theirs = peer(
            "qweave_factors", "alphas", **bars_of(market), sector=market.array("sector") * 1.0
        )
        yield Row("The 101 alphas", seconds, peer="qweave", theirs=theirs, target=2, note=note)

        values = dict(plugfolio.FormulaSet(TWENTY)(market))
        seconds, note = timed(analysed, market, TWENTY)
        doubles = {name: plane.astype(float) for name, plane in values.items()}
        theirs = peer("qweave_factors", "analysis", close=market.array("close"), **doubles)
        note += "; ours includes computing the factors"
        work = "Analysis of 20 factors at three horizons"
        yield Row(work, seconds, peer="qweave", theirs=theirs, target=2, note=note)

        seconds, note = timed(analysed, market, TWENTY["reversal_5"])
        labels = {f"{h}D": plugfolio.Target.of(market, h).values for h in (1, 5, 20)}
        theirs = peer("alphalens_analysis", factor=values["reversal_5"], **labels)
        work = "Analysis of one factor at three horizons"
        yield Row(work, seconds, peer="alphalens", theirs=theirs, note=note)

    seconds, note = max(timed(summarised, market, text, repeats=1) for text in NEW_FORMULAS)
    note += f"; the slowest of {len(NEW_FORMULAS)}"
    yield Row("A new formula, from text to its summary", seconds, target=0.5, note=note)
