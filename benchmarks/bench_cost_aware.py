"""What `cost-aware` keeps of `boosted-trees`' forecasts from 2017, under the default costs."""

import plugfolio
from benchmarks.harness import Row, data_folder

INDEX_LIMITS = {"tracking_error": 0.04, "max_active": 0.01, "max_sector": 0.03}
STRATEGIES = {
    "top-k": "top-k",
    "cost-aware": "cost-aware",
    "with an index's limits": {"use": "cost-aware", **INDEX_LIMITS},
}


def measure():
    for market in ("cn", "us"):
        metrics = run(data_folder() / market)
        for name, row in metrics.iterrows():
            target = 20 if (market, name) == ("cn", "cost-aware") else None
            note = f"information ratio {row['benchmark_ir']:.2f}, rank IC {row['rank_ic']:.3f}"
            work = f"{market}, {name}"
            yield Row(work, 100 * row["arr"], "%", target=target, higher_is_better=True, note=note)


def run(folder):
    files = {"membership": "membership.csv", "sectors": "sectors.csv", "benchmark": "index.csv"}
    study = plugfolio.Study(
        folder / "daily.parquet",
        **{key: folder / file for key, file in files.items()},
        start="2017-01-03",
        cash=100_000_000,
        horizon=[1, 5, 20],
        statistics={"random_portfolios": 0, "trial_log": False},
    )
    for name, strategy in STRATEGIES.items():
        study.add(name, "boosted-trees", strategy=strategy)
    return study.run(cache=False).metrics
