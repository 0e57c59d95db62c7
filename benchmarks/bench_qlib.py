"""The CSI 300 job of csi300.toml, beside pyqlib's Alpha158 and LightGBM.

`python -m benchmarks qlib` times `boosted-trees` and scores one seed. `python -m
benchmarks.bench_qlib 5` adds the `ensemble` and takes the mean of five seeds; it is much slower.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import plugfolio
from benchmarks.__main__ import cells
from benchmarks.harness import Row, data_folder, run_peer
from benchmarks.studies import run_study

STUDY = Path(__file__).with_name("csi300.toml")
QLIB = "pyqlib 0.9.7"
BARS_A_YEAR = 243


def measure(seeds=1):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "cn").symlink_to(data_folder() / "cn")
        labels = read_labels(folder)
        conversion, job = (
            run_peer("qlib_job", *arguments, environment="qlib")
            for arguments in [("convert", folder / "cn", folder), ("run", folder, *range(seeds))]
        )
        theirs = pd.DataFrame(qlib_skill(folder, seed, labels) for seed in range(seeds))
        # The first run also compiles, which a user pays for only once.
        runs = [run_ours(folder, "boosted-trees", seed, labels) for seed in [0, *range(seeds)]]
        trees = pd.DataFrame(runs[1:])
        note = f"Qlib's data conversion, {conversion['wall_seconds']:.0f} s, is not counted"
        work = "boosted-trees on cn, from file to report"
        yield Row(work, trees["seconds"][0], "s", QLIB, job["seconds"], target=10, note=note)
        note = f"{QLIB}: {job['peak_gib']:.2f} GiB"
        yield Row("The same, peak memory", trees["gib"].max(), "GiB", target=1.2, note=note)
        yield from beside_qlib("boosted-trees", trees, theirs, must_beat="rank IC")
        if seeds > 1:
            blend = pd.DataFrame(run_ours(folder, "ensemble", s, labels) for s in range(seeds))
            yield Row("ensemble on cn, from file to report", blend["seconds"].mean())
            rank_ic = blend["rank IC"].mean()
            yield Row("ensemble, rank IC", rank_ic, "", target=0.08, higher_is_better=True)
            yield from beside_qlib("ensemble", blend, theirs, must_beat="annual return")


def beside_qlib(model, ours, theirs, must_beat):
    for score in theirs:
        each = (" ".join(f"{value:.3f}" for value in side[score]) for side in (ours, theirs))
        yield Row(
            f"{model}, {score}",
            ours[score].mean(),
            "",
            QLIB,
            theirs[score].mean(),
            target=1 if score == must_beat else None,
            higher_is_better=True,
            note="by seed: " + "; Qlib ".join(each) if len(ours) > 1 else "",
        )


def read_labels(folder, fill="open"):
    """The return from bar t + 1 to bar t + 2, for the members that have a bar on day t."""
    market = plugfolio.load(folder / "cn/daily.parquet", membership=folder / "cn/membership.csv")
    labels = plugfolio.Target.of(market, fill=fill).values
    return pd.DataFrame(labels, market.dates, list(market.symbols))


def run_ours(folder, model, seed, labels, fill="open"):
    shared, *tables = STUDY.read_text().split("[models.")
    (table,) = (table for table in tables if table.startswith(f"{model}]"))
    seconds, gib = run_study(folder, f'seed = {seed}\nfill = "{fill}"\n{shared}[models.{table}')
    scores = pd.read_parquet(folder / "out/signals.parquet")
    equity = pd.read_csv(folder / "out/equity.csv")[model]
    return {"seconds": seconds, "gib": gib, **skill(scores, equity, labels)}


def qlib_skill(folder, seed, labels):
    scores = pd.read_parquet(folder / f"scores-{seed}.parquet")
    return skill(scores, pd.read_csv(folder / f"equity-{seed}.csv")["account"], labels)


def skill(scores, equity, labels):
    """Mean daily correlations with the label, and the compound return after costs, for either."""
    scores = scores.pivot(index="date", columns="symbol", values="score")
    scores, labels = scores.align(labels, join="inner")
    scores, labels = scores.where(labels.notna()), labels.where(scores.notna())
    growth = equity.iloc[-1] / equity.iloc[0]
    return {
        "IC": scores.corrwith(labels, axis=1).mean(),
        "rank IC": scores.rank(axis=1).corrwith(labels.rank(axis=1), axis=1).mean(),
        "annual return": growth ** (BARS_A_YEAR / (len(equity) - 1)) - 1,
    }


if __name__ == "__main__":
    for row in measure(int(sys.argv[1])):
        print("| " + " | ".join(cells(row)) + " |", flush=True)
