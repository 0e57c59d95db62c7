"""A result of any size that follows the contract, without the cost of running a study."""

import numpy as np
import pandas as pd

from plugfolio import Result
from plugfolio.evaluation.metrics import FIVE, summary
from plugfolio.result.record import AuditRecord, DataRecord, ModelRecord, RunRecord

AWKWARD = ["=SUM(A1)", "</script><b>x</b>", "[bold]'q\", %{x} &lt;", "模型"]
SYMBOLS = ["000001", "NA", "-1", "@home", "<i>S</i>"]
PASSING = {"lead_p_adjusted": 0.004, "dsr": 0.99, "random_rank": 0.99, "trials": 4.0}


def made_up(names=("ridge", "arima"), bars=300, *, held=5, freq="B", cash=1e4, seed=0, **figures):
    """Each model gains 0.2% a bar on buy-and-hold, and passes every check but for `figures`."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2015-01-05", periods=bars, freq=freq, name="date", unit="us")
    rows = [*names, "buy-and-hold"]
    market = np.random.default_rng(0).normal(0, 0.01, bars)
    moves = {name: market + rng.normal(0.002, 0.002, bars) for name in names}
    growth = np.exp(pd.DataFrame(moves | {"buy-and-hold": market}, dates).cumsum())
    equity = cash * growth / growth.iloc[0]
    metrics = pd.DataFrame(
        [summary(equity[name], 252) for name in rows], pd.Index(rows, name="name")
    )
    metrics["lead"] = metrics["arr"] - metrics.at["buy-and-hold", "arr"]
    metrics = metrics.assign(**{"coverage": 1.0, "rank_ic": 0.02} | PASSING | figures)

    symbols = [*SYMBOLS, *(f"S{number}" for number in range(held))][:held]

    def every(**levels):
        return pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)

    def noise(frame, *columns):
        return frame.assign(**{column: rng.normal(0, 0.1, len(frame)) for column in columns})

    cells = every(name=rows, date=dates, symbol=symbols)
    refused = np.arange(len(cells)) % 7 == 0
    ends = metrics[[*FIVE, "lead"]].rename_axis(columns="metric").stack().reset_index(name="value")
    tables = {
        "intervals": ends.assign(low=ends["value"] - 0.05, high=ends["value"] + 0.05),
        "ic": noise(every(name=names, date=dates), "ic", "rank_ic"),
        "quantiles": noise(every(name=names, quantile=range(1, 6)), "mean_return"),
        "random": noise(every(name=names, draw=range(200)), "arr", "sharpe"),
        "ladder": noise(every(name=names, step=["forecast", "delay", "rules", "costs"]), "arr"),
        "health": every(kind=["gap"], symbol=symbols).assign(date=dates[0], detail="+3 bars"),
        "next_orders": every(name=rows, symbol=symbols).assign(
            weight=1 / held, held=100.0, shares=-100.0, price=10.25
        ),
        "symbols": pd.DataFrame(
            {"symbol": symbols, "name": "平安银行", "sector": "银行 | <b>IT</b>"}
        ),
    }
    audit = AuditRecord(probes=6, text="No leak found in 6 probes.", full=True)
    return Result(
        metrics,
        equity,
        cells.assign(
            shares=np.where(refused, 0.0, -100.0),
            price=np.where(refused, np.nan, 10.25),
            fee=0.5,
            status=np.where(refused, "refused", "filled"),
            reason=np.where(refused, "halted, no bar", ""),
            wanted=-100.0,
            slippage=np.where(refused, 0.0, 0.25),
        ),
        noise(cells, "score"),
        cells.assign(shares=100.0, value=cash / held),
        tables,
        record=RunRecord(
            study={"train": 750, "account": {"cash": cash, "slippage_bps": 5}},
            data=DataRecord(fingerprint="f00d", symbols=held),
            notes=["Fills are at the next close."],
            models={name: ModelRecord(forecaster=name, audit=audit) for name in names},
        ),
    )
