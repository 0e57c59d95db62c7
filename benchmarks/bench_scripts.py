"""Whole backtrader scripts, beside stock backtrader, its C++ port and backtesting.py."""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import PLUGFOLIO, ROOT, Row, run_command, run_peer
from benchmarks.workloads import workload

# By peer: its engine's name, and each work's title and the ratio to reach.
PEERS = {
    "backtrader": (
        "backtrader",
        {
            "cross-1": ("One stock, SMA cross", 20),
            "brackets-1": ("One stock, with brackets", 10),
            "indicator-10": ("Ten stocks, with an indicator of the user's own", 25),
        },
    ),
    "back-trader-cpp": (
        "back_trader",
        {"cross-30": ("30 stocks, SMA cross", 1), "cross-300": ("300 stocks, SMA cross", 2)},
    ),
    "backtesting.py": (
        "backtesting",
        {"minutes": ("200,000 minute bars", 2), "grid": ("100 parameter sets", 2)},
    ),
}
TINY = """\
import backtrader as bt

cerebro = bt.Cerebro()
cerebro.adddata(bt.feeds.GenericCSVData(dataname={bars!r}, dtformat="%Y-%m-%d", openinterest=-1))
cerebro.addstrategy(bt.strategies.MA_CrossOver)
cerebro.run()
print(cerebro.broker.getvalue())
"""


def here(engine, works):
    script = ROOT / "benchmarks/peers/whole_scripts.py"
    return json.loads(run_command(sys.executable, script, engine, *works)[2])


def tiny_script(bars):
    with tempfile.TemporaryDirectory() as folder:
        prices, script = Path(folder, "bars.csv"), Path(folder, "tiny.py")
        workload(1, bars).frame(0).to_csv(prices)
        script.write_text(TINY.format(bars=str(prices)))
        commands = (PLUGFOLIO, "script", script), (sys.executable, script)
        runs = [[run_command(*command) for command in commands] for _ in range(7)]
    ours, stock = (min(column) for column in zip(*runs, strict=True))
    assert ours[2] == stock[2]
    work = f"A tiny script's whole process, {bars:,} bars"
    return Row(work, ours[0], "s", "backtrader", stock[0], target=1, note="same final value")


def measure():
    for peer, (engine, works) in PEERS.items():
        ours = here("plugfolio", works)
        if engine == "backtrader":
            theirs = here(engine, works)
        else:
            theirs = run_peer("whole_scripts", engine, *works, environment="scripts")
        for name, (title, target) in works.items():
            gap = abs(ours[name]["value"] / theirs[name]["value"] - 1)
            assert gap <= (0 if engine == "backtrader" else 0.01), (title, ours, theirs)
            note = f"final values within {gap:.3%}" if gap else "same final value"
            times = ours[name]["seconds"], "s", peer, theirs[name]["seconds"]
            yield Row(title, *times, target, note=note)
    yield tiny_script(252)
    yield tiny_script(2520)
