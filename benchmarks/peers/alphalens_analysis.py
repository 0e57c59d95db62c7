"""IC, quantile returns and turnover in alphalens. Usage: ARRAYS.npz.

The arrays are dates x symbols: `factor`, and a label for each horizon, named as in `5D`.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from alphalens import performance, utils

arrays, figures = dict(np.load(sys.argv[1])), {}
days = pd.bdate_range("2000-01-03", periods=len(arrays["factor"]), name="date")
long = {
    name: pd.DataFrame(values, days).rename_axis(columns="asset").stack().dropna()
    for name, values in arrays.items()
}
factor = long.pop("factor")
began = time.process_time()
# One horizon at a time, or alphalens would drop each cell that lacks a label at any of them.
for period, label in long.items():
    data = utils.get_clean_factor(factor, label.to_frame(period), quantiles=5, max_loss=1)
    data.index.levels[0].freq = "B"
    bars = int(period.removesuffix("D"))
    turnover = [performance.quantile_turnover(data["factor_quantile"], q, bars) for q in (1, 5)]
    figures[period] = {
        "rank_ic": performance.factor_information_coefficient(data)[period].dropna().to_list(),
        "returns": performance.mean_return_by_quantile(data, demeaned=False)[0][period].to_list(),
        "turnover": [shares.mean() for shares in turnover],
    }
print(json.dumps({"seconds": time.process_time() - began, **figures}))
