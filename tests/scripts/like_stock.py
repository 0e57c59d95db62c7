"""Runs one set-up on stock backtrader and on `plugfolio.Cerebro`, and demands the same floats."""

import itertools
import random
from datetime import timedelta

import backtrader as bt
import numpy as np
import pandas as pd
from backtrader.order import OrderBase

import plugfolio


def frame(seed=0, bars=150, first="2020-01-01", freq="B"):
    rng = np.random.default_rng(seed)
    close = (50 * np.exp(rng.normal(0, 0.02, bars).cumsum())).round(2)
    opening = (np.append(50, close[:-1]) * np.exp(rng.normal(0, 0.005, bars))).round(2)
    columns = {
        "Open": opening,
        "High": (np.maximum(opening, close) + rng.exponential(0.4, bars)).round(2),
        "Low": (np.minimum(opening, close) - rng.exponential(0.4, bars)).round(2),
        "Close": close,
        "Volume": rng.integers(20, 400, bars),
    }
    return pd.DataFrame(columns, pd.date_range(first, periods=bars, freq=freq))


def add_feeds(cerebro, *frames, **keys):
    for place, table in enumerate(frames or [frame()]):
        cerebro.adddata(bt.feeds.PandasData(dataname=table, **keys), name=f"F{place}")


def public(thing, *names):
    """Everything that can be read of an order, a trade or a position, as text."""
    names = names or [name for name in vars(thing) if name[0] != "_"]
    return {name: repr(getattr(thing, name, "absent")) for name in sorted(names)}


ORDER = """ref status ordtype size price pricelimit plimit exectype valid tradeid oco trailamount
    trailpercent transmit simulated histnotify triggered dteos plen pannotated position broker
    info"""
TERMS = """dt size remsize price pricelimit plimit pclose value comm pnl margin psize pprice p1 p2
    trailamount trailpercent"""
TRADE = """ref size price value commission pnl pnlcomm justopened isopen isclosed baropen dtopen
    barclose dtclose barlen status long tradeid historyon"""
POSITION = "size price price_orig adjbase upopened upclosed datetime updt"


def about(order):
    return (
        public(order, *ORDER.split()),
        public(order.p, "size", "price", "exectype", "valid", "simulated", "oco"),
        [public(terms, *TERMS.split()) for terms in (order.created, order.executed)],
        [public(bit) for bit in order.executed.getpending()],
        (len(order.executed), order.alive(), order.active(), order.isbuy(), order.comminfo is None),
        (isinstance(order, bt.BuyOrder), type(order).__name__, getattr(order.parent, "ref", None)),
    )


class Logged(bt.Strategy):
    """Writes down all that it can see, at every call."""

    def start(self):
        self.log = []

    def note(self, call, *more):
        broker = self.broker
        values = [broker.getvalue(mkt=mkt, lever=lever) for mkt in (0, 1) for lever in (0, 1)]
        feeds = [(len(d), d[0], d.datetime[0], getattr(d, "tick_open", None)) for d in self.datas]
        self.log.append(
            repr(
                (
                    (call, len(self), more, values, broker.getcash(), broker.fundvalue, feeds),
                    (broker.get_leverage(), [order.ref for order in broker.get_orders_open()]),
                    [(len(one), one[0]) for one in self.getindicators()],
                    [public(held, *POSITION.split()) for held in broker.positions.values() if held],
                )
            )
        )

    def notify_order(self, order):
        self.note("order", about(order))

    def notify_trade(self, trade):
        self.note("trade", public(trade, *TRADE.split()), len(trade.history))

    def notify_fund(self, *values):
        self.log.append(repr(values))

    def notify_timer(self, timer, when):
        self.note("timer", when)

    def prenext(self):
        self.note("prenext")

    def nextstart(self):
        self.note("nextstart")

    def next_open(self):
        self.note("open")

    def next(self):
        self.note("next", self.datetime.datetime(), self.data.datetime.date(-1))
        self.act()

    def act(self):
        pass

    def stop(self):
        self.note("stop")


class Monkey(Logged):
    """Places random orders. `plain` of them are market orders and targets with nothing attached."""

    params = (("seed", 0), ("plain", 0.6))

    def __init__(self):
        self.dice, self.made = random.Random(self.p.seed), []
        self.means = [bt.ind.SMA(feed, period=3) for feed in self.datas]

    def act(self):
        for _ in range(self.dice.choice([0, 0, 1, 1, 3])):
            feed, size = self.dice.choice(self.datas), self.dice.choice([1, 7, 2.5, 60, 150])
            # The later kinds wait, so that they meet orders that were made the quick way.
            is_plain = self.dice.random() < self.p.plain or len(self) < 20
            made = self.dice.choice(
                self.plain(feed, size) if is_plain else self.fancy(feed, size)
            )()
            self.made += made if isinstance(made, list) else [made] * isinstance(made, bt.Order)

    def plain(self, feed, size):
        return [
            lambda: self.buy(feed, size),
            lambda: self.sell(feed, size),
            lambda: self.buy(feed),
            lambda: self.sell(feed, size, tradeid=1, note="x"),
            lambda: self.close(feed),
            lambda: self.order_target_percent(feed, self.dice.choice([0, 0.3, 1, -0.2])),
            lambda: self.order_target_size(feed, size),
            lambda: self.buy(feed, size, exectype=bt.Order.Market),
        ]

    def fancy(self, feed, size):
        price, side = (
            feed[0] * self.dice.uniform(0.97, 1.03),
            self.dice.choice([self.buy, self.sell]),
        )
        old = self.made[-self.dice.randint(1, min(len(self.made), 4))] if self.made else None
        valid = self.dice.choice([None, timedelta(days=3), bt.Order.DAY])
        return [
            lambda: side(feed, size, price, exectype=bt.Order.Limit, valid=valid),
            lambda: side(feed, size, price, exectype=bt.Order.Stop, oco=old),
            lambda: side(feed, size, price, price * 1.01, exectype=bt.Order.StopLimit),
            lambda: side(feed, size, exectype=bt.Order.StopTrail, trailpercent=0.03),
            lambda: side(feed, size, exectype=bt.Order.Close),
            lambda: side(feed, size, oco=old),
            lambda: self.buy_bracket(feed, size, price, stopprice=price - 1, limitprice=price + 1),
            lambda: old and self.cancel(old),
        ]

    def stop(self):
        super().stop()
        self.log.append(repr([about(order) for order in self.made]))


def everything(cerebro, strategies):
    """What a script can read after the run."""
    broker = cerebro.broker
    found = [broker.getvalue(), broker.getcash(), [about(order) for order in broker.orders]]
    for strategy in strategies:
        nodes = [strategy, *strategy.datas, *strategy.getindicators(), *strategy.getobservers()]
        found += getattr(strategy, "log", [])
        found += [(len(line), list(line.array)) for node in nodes for line in node.lines]
        found += [analyzer.get_analysis() for analyzer in strategy.analyzers]
        found += [(order.ref, order.status) for order in strategy._orders]
        found += [[type(node) is getattr(node, "original", type(node)) for node in nodes]]
    return [repr(item) for item in found]


def both(set_up, why_slow="", **settings):
    """Our finished strategies, once all that they saw and left is found to equal stock's."""
    seen = []
    for kind in (bt.Cerebro, plugfolio.Cerebro):
        OrderBase.refbasis, bt.Trade.refbasis = itertools.count(1), itertools.count(1)
        set_up(cerebro := kind(**settings))
        seen.append(everything(cerebro, strategies := cerebro.run()))
    for theirs, ours in zip(*seen, strict=False):
        assert ours == theirs, f"\n{theirs[:2000]}\n{ours[:2000]}"
    assert len(seen[0]) == len(seen[1])
    assert why_slow in cerebro.why_slow
    assert bool(why_slow) == bool(cerebro.why_slow)
    return strategies
