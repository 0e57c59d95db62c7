"""The jobs that grow fastest with the number of stocks, on 5,000 of them over ten years."""

import tempfile
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.scaling import LAST_YEAR
from benchmarks.studies import run_plugfolio, run_study, simulated_study

PREPROCESSED = '[models.m]\nreducers = ["mad-clip", "fill", "z-score"]\nforecaster = "ridge"\n'


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        head = simulated_study(folder, 5000) + LAST_YEAR
        _, peak = run_study(folder, head + PREPROCESSED)
        yield Row("Three preprocessing reducers on 5,000 stocks", peak, "GiB", target=4)
        seconds, peak = run_plugfolio(
            folder, "network", folder / "study.toml", "--out", folder / "net"
        )
        yield Row("`plugfolio network` on 5,000 stocks", seconds, target=60, note=f"{peak:.1f} GiB")
