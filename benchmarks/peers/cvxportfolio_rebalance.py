"""cvxportfolio on portfolio_problem. Arguments: folder, count, "plain" or "all"."""

import json
import sys
import tempfile
import time
from pathlib import Path

import cvxportfolio as cvx
import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[2]))
from benchmarks import portfolio_problem as spec

WORK, EVERY_LIMIT = spec.rebalances(sys.argv[1], int(sys.argv[2])), sys.argv[3] == "all"
NAMES, SECONDS = WORK.returns.columns, []


class Timed(cvx.SinglePeriodOptimization):
    def values_in_time_recursive(self, **known):
        began = time.perf_counter()
        weights = super().values_in_time_recursive(**known)
        SECONDS.append(time.perf_counter() - began)
        return weights


def risk():
    rows = pd.MultiIndex.from_product([WORK.days, range(spec.FACTORS)])
    loadings = pd.DataFrame(np.vstack(WORK.loadings.transpose(0, 2, 1)), rows, NAMES)
    return cvx.FactorModelCovariance(F=loadings, d=pd.DataFrame(WORK.specific, WORK.days, NAMES))


def policy(equal):
    limits, impact, options = [cvx.LongOnly(), cvx.NoCash(), cvx.MaxWeights(spec.CAP)], {}, {}
    if EVERY_LIMIT:
        shares, volatility = WORK.sectors.mean(), pd.Series(np.sqrt(WORK.specific[0]), NAMES)
        impact = {"b": 1.0, "volume_hat": pd.Series(spec.DAILY_VALUE, NAMES), "sigma": volatility}
        limits += [
            cvx.FactorMaxLimit(WORK.sectors, shares + spec.SECTOR),
            cvx.FactorMinLimit(WORK.sectors, shares - spec.SECTOR),
            cvx.TurnoverLimit(spec.TURNOVER),
            (1 / spec.VARIANCE) * risk() <= 1,
        ]
        options["benchmark"] = equal
    gains = cvx.ReturnsForecast(pd.DataFrame(WORK.gains, WORK.days, NAMES))
    objective = (
        gains - spec.AVERSION * risk() - cvx.TransactionCost(spec.COST, **{"b": None} | impact)
    )
    # The solver's tolerances are absolute, and a day's objective is only about a thousandth.
    return Timed(1000 * objective, limits, include_cash_return=False, solver="CLARABEL", **options)


with tempfile.TemporaryDirectory() as folder:
    market = cvx.UserProvidedMarketData(
        WORK.returns.assign(cash=0.0), cash_key="cash", base_location=Path(folder)
    )
    costs = [cvx.TransactionCost(spec.COST, b=None)]
    simulator = cvx.MarketSimulator(market_data=market, costs=costs, base_location=Path(folder))
    equal = pd.Series(1 / spec.STOCKS, NAMES).reindex([*NAMES, "cash"], fill_value=0.0)
    result = simulator.backtest(policy(equal), WORK.days[0], WORK.days[-1], h=spec.CASH * equal)
steps = len(SECONDS)
tables = {"before": result.w, "after": result.w_plus}
weights = {name: table[NAMES].to_numpy()[:steps].tolist() for name, table in tables.items()}
print(json.dumps({"seconds": np.median(SECONDS), "equity": result.v.tolist()[:steps], **weights}))
