"""Alpha158 in KunQuant, in its fastest layout and on one thread. Usage: BARS.npz. Needs g++."""

import json
import sys
import time

import numpy as np
from KunQuant.Driver import KunCompilerConfig
from KunQuant.jit import cfake
from KunQuant.Op import Builder, Input, Output
from KunQuant.predefined import Alpha158
from KunQuant.runner import KunRunner
from KunQuant.Stage import Function

FIELDS, LANES = ("open", "high", "low", "close", "volume", "amount"), 8

with (builder := Builder()):
    data = Alpha158.AllData(**{field: Input(field) for field in FIELDS})
    prices = [(name, getattr(data, name.lower())) for name in ("OPEN", "HIGH", "LOW", "VWAP")]
    kinds = {"kbar": {}, "price": {"windows": [0], "feature": prices}, "rolling": {}}
    for value, name in zip(*data.build(kinds), strict=True):
        Output(value, name)
layouts = KunCompilerConfig(dtype="float", input_layout="STs", output_layout="STs")
library = cfake.compileit(
    [("alphas", Function(builder.ops), layouts)], "alphas", cfake.CppCompilerConfig()
)

bars, arrays = np.load(sys.argv[1]), {}
for field in FIELDS:
    values = bars[field].astype("f4")
    padded = np.pad(values, ((0, 0), (0, -values.shape[1] % LANES)), constant_values=np.nan)
    arrays[field] = padded.reshape(len(values), -1, LANES).transpose(1, 0, 2).copy()
executor, times = KunRunner.createSingleThreadExecutor(), []
for _ in range(3):
    began = time.process_time()
    count = len(KunRunner.runGraph(executor, library.getModule("alphas"), arrays, 0, len(values)))
    times.append(time.process_time() - began)
print(json.dumps({"seconds": min(times), "factors": count}))
