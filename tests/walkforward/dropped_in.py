"""A dropped-in forecaster, with a module and a data file of its own, that logs each fit."""

PLUGIN = """
import os
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import plugfolio
from signal_helpers import trailing


@cache
def log_in(folder):
    return Path(folder, "fits.log")


@dataclass
class Logged:
    folder: str
    days: int = 5
    pause: float = 0.0
    dies_from: int = 10_000

    uses_features = False
    cacheable = True

    @property
    def inputs(self):
        return [Path(self.folder, "scale.txt")]

    def fit(self, panel, target):
        with log_in(self.folder).open("a") as log:
            print(os.getpid(), file=log)
        if len(panel.market) > self.dies_from:
            os._exit(1)
        time.sleep(self.pause)
        self.scale_ = float(Path(self.folder, "scale.txt").read_text()) + np.random.random()

    def forecast(self, panel, start):
        return self.scale_ * trailing(panel.market, self.days).iloc[start:]


@plugfolio.hookimpl
def register_forecasters(register):
    register("logged", Logged)
"""
HELPERS = "def trailing(market, days):\n    return +market.frame('close').pct_change(days)\n"


def write_plugin(folder):
    (folder / "logged.py").write_text(PLUGIN)
    (folder / "signal_helpers.py").write_text(HELPERS)
    (folder / "scale.txt").write_text("1")
    (folder / "fits.log").touch()
    return folder


def fitting_processes(folder):
    """The process of each fit so far."""
    return [int(line) for line in (folder / "fits.log").read_text().split()]
