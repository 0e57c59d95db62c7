"""`python -m benchmarks.scaling [SIZE ...]` times every plugin and command on four markets.

It has no peers and no targets: it shows where time or memory grows faster than the job.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.studies import real_study, run_plugfolio, run_study, simulated_study

SIZES = ("1", "20", "cn", "5000")
# One fold, the last of the ten years, or the widest market would take an hour.
LAST_YEAR = "start = 2023-09-18\n"
MODELS = {
    "momentum": 'forecaster = "momentum"',
    "ridge": 'forecaster = "ridge"',
    "svd + ridge": 'reducers = ["svd"]\nforecaster = "ridge"',
    "pca + grnn, per symbol": 'reducers = ["pca"]\nforecaster = "grnn"\nper_symbol = true',
    "arima": 'forecaster = "arima"',
    "sliding-cart": 'forecaster = "sliding-cart"',
    "boosted-trees": 'forecaster = "boosted-trees"',
    "ensemble": 'forecaster = "ensemble"',
    "network-clusters": 'universe = "network-clusters"',
    "liquidity + momentum": 'universe = "liquidity"\nforecaster = "momentum"',
    "momentum, `optimised`": 'forecaster = "momentum"\nstrategy = "optimised"',
    "momentum, `cost-aware`": 'forecaster = "momentum"\nstrategy = "cost-aware"',
    "ridge at three horizons": 'forecaster = "ridge"\nhorizon = [1, 5, 20]',
    "a formula": 'forecaster = { use = "factor", formula = "rank(-delta(close, 5) / close)" }',
}
SCRIPT = Path(__file__).with_name("scaling_script.py")
SWEEP = '[sweep]\n"strategy.every" = [1, 5, 20]\n"account.commission_bps" = [0, 5, 20]\n'


def head_of(folder, size):
    """The first lines of a study of a real market, or of so many simulated stocks."""
    head = simulated_study(folder, int(size)) if size.isdigit() else real_study(size)
    return head + LAST_YEAR * (size == "5000")


def timings(folder, size):
    """Seconds and peak GiB, by the work's name."""
    head = head_of(folder, size)
    for name, model in MODELS.items():
        if size != "1" or not name.startswith("network"):
            yield f"`run`: {name}", run_study(folder, f"{head}[models.m]\n{model}\n")
    study = folder / "study.toml"
    study.write_text(f"{head}[models.m]\n{MODELS['ridge']}\n{SWEEP}")
    prices = head.split('"')[1]
    commands = {
        "`audit`: ridge": ("audit", study),
        "`orders`: ridge": ("orders", study),
        "`sweep`: 9 variants of it, folds cached": ("sweep", study, "--out", folder / "sweep"),
        "`compare`": ("compare", folder / "out", folder / "sweep", "--out", folder / "both"),
        "`data`": ("data", prices),
        "`script --out`: a cross, on up to 500": ("script", SCRIPT, prices, "--out", folder / "s"),
    }
    if size != "1":
        commands["`factors`: `technical`"] = ("factors", study, "--out", folder / "factors")
    for name, command in commands.items():
        yield name, run_plugfolio(folder, *command)


def main(timings, sizes):
    rows = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, (seconds, peak) in timings(Path(folder), size):
                digits = 2 if seconds < 1 else 1 if seconds < 10 else 0
                rows.setdefault(name, {})[size] = f"{seconds:.{digits}f}, {peak:.1f}"
                print(size, name, rows[name][size], file=sys.stderr)
    print(f"| Work | {' | '.join(sizes)} |\n|---|{'---|' * len(sizes)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells.get(size, '') for size in sizes)} |")


if __name__ == "__main__":
    main(timings, sys.argv[1:] or SIZES)
