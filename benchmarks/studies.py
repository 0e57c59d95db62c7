"""Study files and markets that the benchmarks of whole commands share."""

import json
import os

import pandas as pd

import plugfolio
from benchmarks.harness import PLUGFOLIO, data_folder, run_command


def real_study(market="cn"):
    """An index's dated members, traded from 2017 to 2020, with yearly refits."""
    files = {
        "data": "daily.parquet",
        "membership": "membership.csv",
        "sectors": "sectors.csv",
        "benchmark": "index.csv",
    }
    lines = (f"{key} = {json.dumps(str(data_folder() / market / f))}\n" for key, f in files.items())
    return "".join(lines) + "start = 2017-01-03\n"


def simulated_study(folder, symbols, days=2520):
    """Write a simulated market to a Parquet file, and give the first line of its study."""
    market = plugfolio.simulate(symbols, days, pairs=symbols // 10, events=symbols > 1)
    rows, columns = market.traded.nonzero()
    names = {f"raw_{name}": name for name in ("open", "high", "low", "close")}
    names |= {"volume": "volume", "factor": "adj_factor"}
    table = {new: market.array(old)[rows, columns] for old, new in names.items()}
    table["date"] = market.dates[rows]
    table["symbol"] = pd.Categorical.from_codes(columns, market.symbols)
    path = folder / f"simulated-{symbols}.parquet"
    pd.DataFrame(table).to_parquet(path)
    return f"data = {json.dumps(str(path))}\n"


def run_plugfolio(folder, *arguments, **variables):
    """Seconds and peak GiB of a command whose cache and trial log are in `folder`."""
    environment = {**os.environ, "PLUGFOLIO_HOME": str(folder / "home"), **variables}
    return run_command(PLUGFOLIO, *arguments, env=environment)[:2]


def run_study(folder, text, *arguments):
    """Seconds and peak GiB of `plugfolio run`, from file to report, with no cache."""
    (folder / "study.toml").write_text(text)
    command = ("run", folder / "study.toml", "--out", folder / "out", "--no-cache")
    return run_plugfolio(folder, *command, *arguments)
