"""Whole scripts, timed from the feeds to the final value: `whole_scripts.py ENGINE WORK...`.

ENGINE is plugfolio, backtrader, back_trader (the C++ port) or backtesting. It prints JSON.
"""

import importlib
import json
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[2]))
from benchmarks.workloads import CASH, COMMISSION, workload

ENGINE = sys.argv[1]
bt = importlib.import_module("back_trader" if ENGINE == "back_trader" else "backtrader")
GRID = {"fast": range(5, 25, 2), "slow": range(30, 80, 5)}
# Small enough for backtesting.py, which holds back no cash for fees, to fill as the others do.
SHARES = 100


class Counting(bt.Strategy):
    fills = 0

    def notify_order(self, order):
        self.fills += order.status == order.Completed


class Cross(Counting):
    params = (("fast", 10), ("slow", 30))

    def __init__(self):
        mean, periods = bt.indicators.SMA, (self.p.fast, self.p.slow)
        self.crosses = [
            bt.indicators.CrossOver(*(mean(feed.close, period=period) for period in periods))
            for feed in self.datas
        ]

    def next(self):
        for feed, cross in zip(self.datas, self.crosses):  # noqa: B905
            if self.getposition(feed).size:
                if cross[0] < 0:
                    self.close(data=feed)
            elif cross[0] > 0:
                self.buy(data=feed, size=SHARES)


class Brackets(Counting):
    def __init__(self):
        self.strength = bt.indicators.RSI(self.data.close, period=14)
        self.range = bt.indicators.ATR(self.data, period=14)
        self.open = set()

    def notify_order(self, order):
        if not order.alive():
            self.open.discard(order.ref)

    def next(self):
        if not self.open and self.strength[0] < 45:
            close, step = self.data.close[0], self.range[0]
            exits = {"stopprice": close - 2 * step, "limitprice": close + 3 * step}
            self.open = {o.ref for o in self.buy_bracket(size=SHARES, price=1.02 * close, **exits)}


class Gain(bt.Indicator):
    lines = ("gain",)

    def __init__(self):
        self.lines.gain = self.data.close / self.data.close(-20) - 1


class Rotation(Counting):
    def __init__(self):
        self.gains = [Gain(feed) for feed in self.datas]

    def next(self):
        if len(self) % 5:
            return
        ranked = sorted(range(len(self.datas)), key=lambda place: -self.gains[place][0])
        for place in ranked[3:]:
            if self.getposition(self.datas[place]).size:
                self.close(data=self.datas[place])
        for place in ranked[:3]:
            self.order_target_percent(data=self.datas[place], target=0.3)


def daily(count):
    work = workload(count)
    dates = work.dates.as_unit("ns")
    return [work.frame(n).set_axis(dates).assign(openinterest=0.0) for n in range(count)]


def minutes(count=200_000):
    close = 50 * np.exp(np.random.default_rng(0).normal(0, 5e-4, count).cumsum())
    opening = np.append(50, close[:-1])
    bars = {"open": opening, "close": close, "volume": 1e4}
    bars |= {"high": np.maximum(opening, close), "low": np.minimum(opening, close)}
    return [pd.DataFrame(bars, pd.date_range("2020-01-01", periods=count, freq="min"))]


def on_cerebro(strategy, frames, grid):
    cerebro = importlib.import_module(ENGINE).Cerebro()
    for place, frame in enumerate(frames):
        cerebro.adddata(bt.feeds.PandasData(dataname=frame), name=f"S{place}")
    cerebro.broker.setcash(CASH * (1 + len(frames) // 30))
    cerebro.broker.setcommission(commission=COMMISSION)
    if grid:
        cerebro.optstrategy(strategy, **grid)
        cerebro.addanalyzer(FinalValue)
        return max(run.analyzers[0].value for (run,) in cerebro.run())
    cerebro.addstrategy(strategy)
    cerebro.run()
    return cerebro.broker.getvalue()


class FinalValue(bt.Analyzer):
    def stop(self):
        self.value = self.strategy.broker.getvalue()


if ENGINE == "backtesting":
    import backtesting

    class Vectorised(backtesting.Strategy):
        fast, slow = 10, 30

        def init(self):
            close = pd.Series(self.data.Close)
            above = np.sign(close.rolling(self.fast).mean() - close.rolling(self.slow).mean())
            self.cross = self.I(above.diff)

        def next(self):
            if self.position:
                if self.cross[-1] < 0:
                    self.position.close()
            elif self.cross[-1] > 0:
                self.buy(size=SHARES)


def on_backtesting(_, frames, grid):
    bars = frames[0].rename(columns=str.title)
    test = backtesting.Backtest(bars, Vectorised, cash=CASH, commission=COMMISSION)
    stats = test.optimize(**grid, maximize="Equity Final [$]") if grid else test.run()
    return stats["Equity Final [$]"]


WORKS = {
    "cross-1": (Cross, partial(daily, 1), None),
    "brackets-1": (Brackets, partial(daily, 1), None),
    "indicator-10": (Rotation, partial(daily, 10), None),
    "cross-30": (Cross, partial(daily, 30), None),
    "cross-300": (Cross, partial(daily, 300), None),
    "minutes": (Cross, minutes, None),
    "grid": (Cross, partial(daily, 1), GRID),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run, found = on_backtesting if ENGINE == "backtesting" else on_cerebro, {}
    for name in sys.argv[2:]:
        strategy, make, grid = WORKS[name]
        frames, times = make(), []
        while len(times) < 2 or (len(times) < 7 and sum(times) < 2):
            began = time.perf_counter()
            value = run(strategy, frames, grid)
            times.append(time.perf_counter() - began)
        found[name] = {"seconds": min(times), "value": float(value)}
    print(json.dumps(found))
