"""Whole commands, from start to exit: the light ones, the demo, the main job, 5,000 stocks."""

import tempfile
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.studies import real_study, run_plugfolio, run_study, simulated_study

RIDGE = '[models.ridge]\nforecaster = "ridge"\n'
MAIN_JOB = f"""{RIDGE}
[models.arima]
forecaster = "arima"

[models.pca-grnn]
reducers = ["pca"]
forecaster = "grnn"
per_symbol = true
"""


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for command in ("--help", "plugins"):
            seconds = min(run_plugfolio(folder, command)[0] for _ in range(5))
            yield Row(f"`plugfolio {command}`", seconds, target=0.3)
        yield from _demo(folder)
        seconds, peak = run_study(folder, real_study() + MAIN_JOB)
        yield Row("pca+grnn, arima and ridge on the CSI 300", seconds)
        yield Row("The same: peak memory", peak, unit="GiB", target=2)
        seconds, peak = run_study(folder, simulated_study(folder, 5000) + RIDGE)
        yield Row("`ridge` on 5,000 stocks x 10 years", seconds, target=120)
        yield Row("The same: peak memory", peak, unit="GiB", target=6)


def _demo(folder):
    demo, compiled = ("demo", "--out", folder / "demo"), {"NUMBA_CACHE_DIR": str(folder / "numba")}
    seconds, _ = run_plugfolio(folder, *demo, **compiled)
    yield Row("The demo's first run, compiling", seconds, target=60)
    seconds, _ = run_plugfolio(folder, *demo, "--no-cache", **compiled)
    yield Row("The demo, compiled, with no fold cached", seconds, target=15)
    seconds = min(run_plugfolio(folder, *demo, **compiled)[0] for _ in range(3))
    yield Row("The demo again, fully cached", seconds, target=3)
