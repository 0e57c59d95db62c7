"""The 101 alphas, or an analysis, in qweave on one thread. Usage: alphas|analysis BARS.npz."""

import json
import os
import sys
import time

os.environ |= {"POLARS_MAX_THREADS": "1", "RAYON_NUM_THREADS": "1"}

import numpy as np
import polars as pl
import qweave

work, bars = sys.argv[1], dict(np.load(sys.argv[2]))
symbol, date = np.indices(bars["close"].T.shape).reshape(2, -1)
table = pl.DataFrame(
    {"symbol": symbol, "date": date, **{name: values.T.ravel() for name, values in bars.items()}}
)
if work == "alphas":
    sector = pl.col("sector").fill_nan(-1).cast(pl.Int32)
    table = table.with_columns(sector=sector, industry=sector, subindustry=sector)
    alphas = qweave.worldquant_alpha101({})
    began = time.process_time()
    qweave.compute_alphas(table, "symbol", "date", alphas)
else:
    table = table.filter(pl.col("close").is_not_nan()).with_columns(pl.col("date").cast(pl.Date))
    began = time.process_time()
    labelled = qweave.with_labels(table, "symbol", "date", [1, 5, 20], entry_lag=1)
    qweave.evaluate(labelled, "symbol", "date", [n for n in bars if n != "close"], quantiles=5)
print(json.dumps({"seconds": time.process_time() - began}))
