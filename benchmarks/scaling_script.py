"""An ordinary backtrader script: a moving-average cross on each symbol of a Parquet file."""

import sys

import backtrader as bt
import pandas as pd

MOST_SYMBOLS = 500


class Cross(bt.Strategy):
    def __init__(self):
        self.crosses = [
            bt.ind.CrossOver(bt.ind.SMA(feed, period=10), bt.ind.SMA(feed, period=30))
            for feed in self.datas
        ]

    def prenext(self):
        self.next()

    def next(self):
        for feed, cross in zip(self.datas, self.crosses, strict=True):
            if len(feed) > 30 and cross[0]:
                self.order_target_percent(feed, (cross[0] > 0) * 0.9 / len(self.datas))


def prices_of(path):
    """A table for each of the first symbols that have a year of bars."""
    tables = pd.read_parquet(path).dropna(subset="close").groupby("symbol", observed=True)
    long_enough = [(symbol, table) for symbol, table in tables if len(table) > 250]
    return {
        symbol: table.set_index(pd.to_datetime(table["date"]))
        for symbol, table in long_enough[:MOST_SYMBOLS]
    }


def run_script(cerebro, prices):
    for symbol, table in prices.items():
        cerebro.adddata(bt.feeds.PandasData(dataname=table), name=symbol)
    cerebro.addstrategy(Cross)
    cerebro.broker.setcash(10_000_000)
    cerebro.run()


if __name__ == "__main__":
    run_script(bt.Cerebro(), prices_of(sys.argv[1]))
