"""Qlib's own Alpha158. Usage: BARS.npz OUT.npz, both holding arrays of dates x symbols."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import qlib
from qlib.contrib.data.loader import Alpha158DL
from qlib.data import D


def write_store(folder, bars, days, symbols):
    for column, symbol in enumerate(symbols):
        (folder / "features" / symbol).mkdir(parents=True)
        for field in ("open", "high", "low", "close", "vwap", "volume"):
            # A file opens with the row of its first day.
            values = np.r_[0, bars[field][:, column]].astype("<f4")
            values.tofile(folder / "features" / symbol / f"{field}.day.bin")
    listings = {
        "calendars/day.txt": days,
        "instruments/all.txt": [f"{symbol}\t{days[0]}\t{days[-1]}" for symbol in symbols],
    }
    for name, lines in listings.items():
        (folder / name).parent.mkdir()
        (folder / name).write_text("\n".join(lines))


bars = dict(np.load(sys.argv[1]))
days = pd.bdate_range("2000-01-03", periods=len(bars["close"])).strftime("%Y-%m-%d")
symbols = [f"s{column:05d}" for column in range(bars["close"].shape[1])]
fields, names = Alpha158DL.get_feature_config()
with tempfile.TemporaryDirectory() as store:
    write_store(Path(store), bars, days, symbols)
    qlib.init(provider_uri=store, kernels=1)
    began = time.process_time()
    table = D.features(symbols, fields, days[0], days[-1])
    seconds = time.process_time() - began
planes = table.to_numpy().reshape(len(symbols), len(days), len(names)).T
np.savez(sys.argv[2], **dict(zip(names, planes, strict=True)))
print(json.dumps({"seconds": seconds, "formulas": dict(zip(names, fields, strict=True))}))
