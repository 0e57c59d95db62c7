"""Runs each script of backtrader's suite under Python and under `plugfolio script`.

`python suite.py FILE...` prints JSON. Each run is a fork of this process, which saves its imports.
"""

import json
import os
import random
import runpy
import sys
import tempfile
import time
import traceback
from pathlib import Path

import backtrader as bt

import plugfolio.scripts.plot  # noqa: F401
from plugfolio.cli.app import main
from plugfolio.engine.adapter.fast.cerebro import FastCerebro

# The samples that cannot run without arguments, or that would run for long.
ARGUMENTS = {
    "macd-settings.py": "--dataset orcl",
    "optimization.py": "--ma_high 12 --m1_high 14 --m2_high 27 --m3_high 10",
    "order_target.py": "--target-percent",
    "stop-loss-approaches.py": "auto",
}
# One sample times itself with a function that Python has since dropped.
time.clock = time.perf_counter


def arguments(script):
    return ARGUMENTS.get(script.name, "").split()


def on_stock(script, _):
    # Its own plot needs a display.
    bt.Cerebro.plot = lambda *args, **keys: None
    sys.argv, sys.path[0] = [script.name, *arguments(script)], str(script.parent)
    runpy.run_path(str(script), run_name="__main__")


def on_ours(script, loops):
    explain = FastCerebro._explain

    def noting(cerebro, reason):
        os.write(loops.fileno(), f"{reason or 'fast'}\n".encode())
        explain(cerebro, reason)

    FastCerebro._explain = noting
    sys.argv = ["plugfolio", "script", script.name, *arguments(script)]
    main()


def forked(run, script):
    with (
        tempfile.TemporaryFile() as out,
        tempfile.TemporaryFile() as err,
        tempfile.TemporaryFile() as loops,
    ):
        if not (child := os.fork()):
            status = 1
            try:
                os.dup2(out.fileno(), 1)
                os.dup2(err.fileno(), 2)
                os.chdir(script.parent)
                random.seed(0)
                run(script, loops)
                status = 0
            except SystemExit as stopped:
                status = int(bool(stopped.code))
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                os._exit(status)
        status = os.waitpid(child, 0)[1]
        texts = [(file.seek(0), file.read().decode())[1] for file in (out, err, loops)]
    return {"status": status, **dict(zip(("out", "err", "loops"), texts, strict=True))}


if __name__ == "__main__":
    scripts = [Path(name) for name in sys.argv[1:]]
    found = {str(s): [forked(on_stock, s), forked(on_ours, s)] for s in scripts}
    print(json.dumps(found))
