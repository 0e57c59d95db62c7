"""`python -m benchmarks.scaling_calls [SIZE ...]` times the Python API, as `scaling` does commands.

Each call has a process of its own, and is timed once the imports and the prices are in place.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import plugfolio
from benchmarks.harness import run_command
from benchmarks.scaling import head_of, main
from benchmarks.scaling_script import Cross, prices_of, run_script

SIZES = ("20", "us", "5000")
FORMULA = "rank(-delta(close, 5) / close)"
GRID = {"strategy.every": [1, 5, 20], "account.commission_bps": [0, 5, 20]}


class Best(plugfolio.SignalStrategy):
    def weights(self, scores):
        return dict.fromkeys(scores.nlargest(10).index, 0.09)


class Reversal:
    uses_features = False
    lookback = 5

    def forecast(self, panel, start):
        return -panel.market.frame("close").pct_change(5).iloc[start:]


def trailing_range(market):
    close = market.frame("close")
    return close.rolling(20).max() / close.rolling(20).min()


def run(study, forecaster, **settings):
    return partial(study.add("m", forecaster, **settings).run, cache=False)


def saved(study):
    study.add("m", "momentum").run().save("out")
    return "out"


def cached(study):
    study.add("m", "ridge").signals()
    return study


def first_decision(study):
    return study.market.dates[study.start]


# Each prepares its inputs, and gives the call to time.
CALLS = {
    "`load`": lambda study: partial(plugfolio.load, study.settings.data),
    "`compute`: `technical`": lambda study: partial(plugfolio.compute, study.market, "technical"),
    "`compute`: a formula": lambda s: partial(plugfolio.compute, s.market, {"f": FORMULA}),
    "`factors`: a formula": lambda s: partial(plugfolio.factors, s.market, {"f": FORMULA}),
    "`run`: ridge": lambda study: run(study, "ridge"),
    "`run`: rank labels, `half_life`": lambda s: run(s, "ridge", label="rank", half_life=250),
    "`run`: a forecaster of your own": lambda study: run(study, Reversal()),
    "`run`: a feature of your own": lambda study: run(study, "ridge", features=[trailing_range]),
    "`run`: your own `weights`": lambda study: run(study, "momentum", strategy=Best),
    "`run`: `cost-aware`": lambda study: run(study, "momentum", strategy="cost-aware"),
    "`audit`: a forecaster of your own": lambda study: study.add("m", Reversal()).audit,
    "`orders`, folds cached": lambda study: cached(study).orders,
    "`sweep`: 9 variants, folds cached": lambda study: partial(cached(study).sweep, GRID),
    "`Result.save`": lambda study: partial(study.add("m", "momentum").run().save, "out"),
    "`Result.load`": lambda study: partial(plugfolio.Result.load, saved(study)),
    "`backtest`: a cross on every symbol": lambda study: partial(
        plugfolio.backtest, study.market, Cross, start=first_decision(study)
    ),
    "`Cerebro`: the same, on up to 500": lambda study: partial(
        run_script, plugfolio.Cerebro(), prices_of(study.settings.data)
    ),
}


def timings(folder, size):
    (folder / "study.toml").write_text(head_of(folder, size))
    environment = {**os.environ, "PLUGFOLIO_HOME": str(folder / "home")}
    for name in CALLS:
        command = sys.executable, "-m", "benchmarks.scaling_calls", "--call", folder, name
        _, peak, text = run_command(*command, env=environment)
        yield name, (float(text.splitlines()[-1]), peak)


def time_call(folder, name):
    os.chdir(folder)
    study = plugfolio.Study.from_file(Path("study.toml"))
    print(study.market)
    call = CALLS[name](study)
    began = time.perf_counter()
    call()
    print(time.perf_counter() - began)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        time_call(*sys.argv[2:])
    else:
        main(timings, sys.argv[1:] or SIZES)
