"""The walk-forward: the audit's cost, an appended day, ten times the bars, a second Dask worker."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import distributed
import numpy as np
import pandas as pd

import plugfolio
from benchmarks.harness import Row, best_of, data_folder
from benchmarks.studies import real_study, run_plugfolio, run_study, simulated_study
from plugfolio.walkforward import outside, runner, task
from plugfolio.walkforward.audit import Auditor
from plugfolio.walkforward.features import FeatureSource

# Every part of a study's audit. One that runs inside another is counted once.
AUDITS = [
    (Auditor, "probe"),
    (task._FoldAudit, "__init__"),
    (task._FoldAudit, "of"),
    (FeatureSource, "_audit"),
    (outside, "probe_dates"),
    (runner, "_levels"),
]
AUDITED = {
    "ridge": {"forecaster": "ridge"},
    "arima": {"forecaster": "arima"},
    "per-symbol pca+grnn": {"forecaster": "grnn", "reducers": ["pca"], "per_symbol": True},
    "sliding-cart": {"forecaster": "sliding-cart"},
}
FOREST = {"use": "sklearn.ensemble:RandomForestRegressor", "n_estimators": 3, "max_depth": 6}


def slow_range(market):
    return market.frame("close").pct_change().rolling(20).apply(np.ptp, raw=True)


class SlowRange:
    """Works through all of history on each call, which is the worst case for a probe."""

    uses_features = False

    def forecast(self, panel, start):
        return slow_range(panel.market).iloc[start:]


ON_SMALL_MARKETS = {
    "ridge": AUDITED["ridge"],
    "a slow feature": {"forecaster": "ridge", "features": [slow_range]},
    "a slow forecaster": {"forecaster": SlowRange()},
}


def measure():
    with tempfile.TemporaryDirectory() as name, mock.patch.dict("os.environ", PLUGFOLIO_HOME=name):
        path = Path(name, "study.toml")
        path.write_text(real_study())
        for label, model in AUDITED.items():
            yield _audit_share(f"{label} on the CSI 300", path, model)
        for symbols in (4, 40):
            path.write_text(simulated_study(Path(name), symbols))
            for label, model in ON_SMALL_MARKETS.items():
                yield _audit_share(f"{label} on {symbols} stocks", path, model)
        yield from _appended_day(Path(name))
        yield _ten_times_the_bars(Path(name))
        yield _second_worker()


def _audit_share(label, path, model):
    """Timed inside one run, since two runs differ by more than the audit takes."""
    spans, entered = [], []

    def timed(audit):
        def timed_audit(*arguments):
            entered.append(time.perf_counter())
            try:
                return audit(*arguments)
            finally:
                began = entered.pop()
                spans.append(0 if entered else time.perf_counter() - began)

        return timed_audit

    def run():
        spans.clear()
        study = plugfolio.Study.from_file(path).add("model", **model)
        study.run(jobs=1, cache=False).save(path.parent / "out")

    with ExitStack() as patches:
        for owner, name in AUDITS:
            patches.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        run()  # Imports and compiles.
        seconds, _ = best_of(run, repeats=1)
    share = 100 * sum(spans) / (seconds - sum(spans))
    note = f"{sum(spans):.2f} s of {seconds:.1f} s, one core"
    return Row(f"The audit adds to {label}", share, "%", target=15, note=note)


def _appended_day(folder):
    source, prices = data_folder() / "cn" / "daily.parquet", folder / "daily.parquet"
    bars, study = pd.read_parquet(source), folder / "evening.toml"
    head = real_study().replace(source.as_posix(), prices.as_posix())
    study.write_text(head + '[models.trees]\nforecaster = "boosted-trees"\n')
    bars[bars["date"] < bars["date"].max()].to_parquet(prices)
    first, _ = run_plugfolio(folder, "orders", study)
    bars.to_parquet(prices)
    again, _ = run_plugfolio(folder, "orders", study)
    work = "`orders` after one appended day, CSI 300, `boosted-trees`"
    yield Row(work, again, target=5)
    yield Row(work, again, peer="the first run", theirs=first, target=4)


def _ten_times_the_bars(folder, most=200_000):
    seconds = {}
    for bars in (1000, most // 10, most):  # The first compiles.
        close = 50 * np.exp(np.random.default_rng(0).normal(0, 0.001, bars).cumsum())
        minutes = pd.date_range("2020-01-01", periods=bars, freq="min", name="date")
        pd.DataFrame({"close": close}, minutes).to_parquet(prices := folder / "minutes.parquet")
        study = f'data = "{prices.as_posix()}"\n[models.ridge]\nforecaster = "ridge"\n'
        seconds[bars], _ = run_study(folder, study)
    note = f"{seconds[most]:.1f} s against {seconds[most // 10]:.1f} s"
    work = f"`ridge` on {most:,} minute bars, against a tenth of them"
    return Row(work, seconds[most] / seconds[most // 10], "x", target=12, note=note)


def _second_worker():
    study = plugfolio.Study(plugfolio.simulate(100, 1750), refit=125).add("forest", FOREST)
    seconds, results = {}, {}
    for workers in (1, 2):
        local = {"n_workers": workers, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
        with distributed.LocalCluster(host="127.0.0.1", **local) as cluster:
            seconds[workers], results[workers] = best_of(
                lambda: study.run(scheduler=cluster.scheduler_address, cache=False)
            )
    assert results[1].equity.equals(results[2].equity)
    work = "A random forest in 8 folds, on two Dask workers"
    return Row(work, seconds[2], peer="one worker", theirs=seconds[1], target=1.7)
