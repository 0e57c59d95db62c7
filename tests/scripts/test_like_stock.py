"""`plugfolio.Cerebro` gives stock backtrader's results, to the last bit."""

import io
import math
import pickle
import subprocess
import sys
from datetime import datetime, time

import backtrader as bt
import numpy as np
import pytest

import plugfolio
from plugfolio.engine.adapter.primitives import _window_sums
from tests.scripts.like_stock import Logged, Monkey, add_feeds, both, frame

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class PerTicket(bt.CommInfoBase):
    params = (("stocklike", True), ("commtype", bt.CommInfoBase.COMM_FIXED))

    def _getcommission(self, size, price, pseudoexec):
        self.calls = getattr(self, "calls", 0) + 1
        return max(1.0, 0.005 * abs(size)) + self.calls % 3 / 100


BROKERS = {
    "free": lambda broker: broker.setcash(10_000),
    "percent": lambda broker: broker.setcommission(0.001),
    "own scheme": lambda broker: broker.addcommissioninfo(PerTicket(), name="F1"),
    "leverage": lambda broker: broker.setcommission(0.001, leverage=3, mult=2, stocklike=True),
    "futures": lambda broker: broker.setcommission(2, margin=100, mult=10),
    "interest": lambda broker: broker.setcommission(interest=0.05, interest_long=True),
    "slippage": lambda broker: broker.set_slippage_perc(0.005, slip_match=False),
    "fixed slippage": lambda broker: broker.set_slippage_fixed(0.1, slip_out=True),
    "cheat on close": lambda broker: broker.set_coc(True),
    "filler": lambda broker: broker.set_filler(bt.broker.fillers.FixedBarPerc(perc=30)),
    "unchecked": lambda broker: broker.set_checksubmit(False),
    "no short cash": lambda broker: broker.set_shortcash(False),
    "fund": lambda broker: broker.set_fundmode(True, 10),
}


@pytest.mark.parametrize("plain", [1, 0.6])
@pytest.mark.parametrize(("seed", "name"), list(enumerate(BROKERS)))
def test_random_orders_under_each_broker_setting(seed, name, plain):
    def set_up(cerebro):
        add_feeds(cerebro, frame(seed, 70), frame(seed + 50, 70))
        BROKERS[name](cerebro.broker)
        cerebro.addstrategy(Monkey, seed=seed, plain=plain)

    (monkey,) = both(set_up)
    assert sum(order.status == order.Completed for order in monkey.made) > 3


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"cheat_on_open": True},
        {"quicknotify": True, "tradehistory": True},
        {"oldbuysell": True},
    ],
)
def test_feeds_on_different_calendars_with_two_strategies_and_all_the_trimmings(settings):
    written = []

    def set_up(cerebro):
        gaps = frame(1, 90).iloc[np.arange(90) % 7 != 3]
        add_feeds(cerebro, frame(0, 80), gaps, frame(2, 40, "2020-02-03", "D"), frame(3, 80))
        cerebro.addstrategy(Monkey, seed=1, plain=1)
        cerebro.addstrategy(Monkey, seed=2, plain=0.9)
        cerebro.addsizer(bt.sizers.PercentSizer, percents=5)
        for analyzer in ("TradeAnalyzer", "TimeReturn", "DrawDown", "Transactions", "SQN"):
            cerebro.addanalyzer(getattr(bt.analyzers, analyzer))
        cerebro.addobserver(bt.observers.DrawDown)
        cerebro.addobserver(bt.observers.TimeReturn)
        cerebro.add_timer(bt.timer.SESSION_START, weekdays=[1], strats=True)
        cerebro.add_timer(bt.timer.SESSION_START, monthdays=[1], strats=True, cheat=True)
        written.append(io.StringIO())
        cerebro.addwriter(bt.WriterFile, csv=True, out=written[-1])

    both(set_up, **settings)
    assert written[0].getvalue() == written[1].getvalue() != ""


MEDDLING = {
    "deposit": lambda s: s.broker.add_cash(500),
    "set cash": lambda s: s.broker.setcash(20_000),
    "commission": lambda s: s.broker.setcommission(0.002, interest=0.1, interest_long=True),
    "rate": lambda s: setattr(s.broker.comminfo[None].p, "commission", 0.01),
    "cheat": lambda s: s.broker.set_coc(True),
    "position": lambda s: s.getposition(s.data1).update(5, 50.0, s.datetime.datetime()),
    "stop": lambda s: s.env.runstop(),
    "new next": lambda s: setattr(s, "next", s.prenext),
    "late child": lambda s: s.sell(size=1, price=1, exectype=bt.Order.Stop, parent=s.buy(size=1)),
    "resize": lambda s: setattr(s.buy(size=1).executed, "remsize", 3),
}


@pytest.mark.parametrize("name", MEDDLING)
def test_changes_made_during_the_run(name):
    class Meddler(Monkey):
        def act(self):
            super().act()
            if len(self) == 30:
                MEDDLING[name](self)

    def set_up(cerebro):
        add_feeds(cerebro, frame(0, 45), frame(1, 45))
        cerebro.broker.setcommission(0.001)
        cerebro.addstrategy(Meddler, plain=1)

    both(set_up)


@pytest.mark.parametrize("seed", range(4))
def test_a_strategy_that_hears_only_of_orders(seed):
    class Deaf(Monkey):
        notify_fund = bt.Strategy.notify_fund

    def set_up(cerebro):
        add_feeds(cerebro, frame(seed, 80), frame(9, 70), frame(8, 80))
        cerebro.broker.setcommission(0.001, leverage=1 + seed % 2)
        for analyzer in ("TradeAnalyzer", "SharpeRatio", "DrawDown", "PyFolio")[: 2 * seed]:
            cerebro.addanalyzer(getattr(bt.analyzers, analyzer))
        if seed == 2:
            cerebro.addobserver(bt.observers.DrawDown)
        if seed == 3:
            cerebro.datas[2].compensate(cerebro.datas[0])
        cerebro.addstrategy(Deaf, seed=seed, plain=0.9)

    both(set_up)


def test_every_built_in_indicator():
    needs_more = "Cointn OLS Apply Reduce Find Pivot Heikin haD Dynamic Plotter Base Signal"
    kinds = [
        kind
        for name, kind in sorted(bt.Indicator._indcol.items())
        if kind.__module__.startswith("backtrader.ind")
        and kind.lines.getlinealiases()
        and not any(word.lower() in name.lower() for word in [*needs_more.split(), "Hurst"])
    ]

    class All(bt.Strategy):
        def __init__(self):
            for kind in kinds:
                first = bt.ind.SMA(period=3) if kind is bt.ind.Oscillator else self.data
                kind(*[first, self.data.open][: kind._mindatas])

    assert len(kinds) > 100
    both(lambda cerebro: (add_feeds(cerebro, frame(0, 400)), cerebro.addstrategy(All)))


class Stepped(bt.Indicator):
    lines = ("total", "seen")

    def __init__(self):
        self.mean = bt.ind.SMA(self.data, period=4)
        self.gap = self.data - self.mean

    def prenext(self):
        self.lines.seen[0] = self.data[-1]

    def nextstart(self):
        self.lines.total[0] = 0

    def next(self):
        self.lines.total[0] = self.lines.total[-1] + self.gap[0] + self.datas[-1][0]
        self.lines.seen[-1] = len(self.data) + sum(self.mean.get(size=2))


class Nested(bt.Indicator):
    lines = ("inner",)

    def __init__(self):
        self.part = Stepped(self.data.high)
        self.lines.inner = self.part.total * 2


LINES = {
    "stepped": lambda s: [Stepped(), Stepped(s.data.low), Stepped(bt.ind.EMA(period=3))],
    "one input twice": lambda s: Stepped(s.data0, s.data1),
    "nested": lambda s: bt.ind.SMA(Nested().part.total, period=2),
    "on the strategy's clock": lambda s: [bt.Max(50, s.data.close), bt.Or(0, s.data > 50)],
    "logic": lambda s: bt.If(bt.And(s.data > s.data(-1), s.data.volume), 1, s.data**0.5),
    "two feeds": lambda s: bt.ind.SumN(abs(s.data0 / s.data1 - 1) // 0.01, period=3),
    "ahead": lambda s: bt.ind.Highest(s.data.close(2), period=3),
    "a NaN line": lambda s: [bt.ind.SMA(s.data.openinterest), bt.ind.Lowest(s.data.openinterest)],
    "a constant": lambda s: bt.ind.CrossOver(s.data, 50),
    "ties": lambda s: bt.ind.CrossOver(s.data // 2, s.data(-1) // 2),
    "time": lambda s: s.data.datetime > time(12),
}


@pytest.mark.parametrize("name", LINES)
def test_lines_of_every_make(name):
    class Builder(Logged):
        def __init__(self):
            LINES[name](self)

    both(lambda c: (add_feeds(c, frame(0, 50), frame(1, 50)), c.addstrategy(Builder)))


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda s: s.data / (s.data - s.data), ZeroDivisionError),
        (lambda s: bt.ind.SMA(period=500), IndexError),
        (lambda s: (s.data - 100) ** 0.5, TypeError),
        (lambda s: s.data0 - s.data1, IndexError),
    ],
)
def test_what_stops_stock_stops_us(build, error):
    class Builder(bt.Strategy):
        def __init__(self):
            build(self)

    for cerebro in (bt.Cerebro(), plugfolio.Cerebro()):
        add_feeds(cerebro, frame(0, 50), frame(1, 40))
        cerebro.addstrategy(Builder)
        with pytest.raises(error):
            cerebro.run()


@pytest.mark.parametrize("seed", range(4))
def test_window_sums_are_rounded_as_fsum_rounds_them(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-2, 3, 3000) * 10.0 ** (5 * seed)
    expected = [math.fsum(values[row : row + 30]) for row in range(2971)]
    assert _window_sums(values, 30).tolist() == expected
    assert _window_sums(np.array([1e30, 1.1, -1e30]), 3) is None


class WithRatio(bt.feeds.PandasData):
    lines = ("ratio",)
    params = (("ratio", -1),)


MINUTES = frame(0, 60, "2021-03-12 09:30:07.25", "137min")
FEEDS = {
    "minutes": lambda: bt.feeds.PandasData(dataname=MINUTES, timeframe=bt.TimeFrame.Minutes),
    "zoned": lambda: bt.feeds.PandasData(
        dataname=MINUTES.tz_localize("Asia/Tokyo"), tz="US/Eastern"
    ),
    "dates in a column": lambda: bt.feeds.PandasData(dataname=frame().reset_index(), datetime=0),
    "a span": lambda: bt.feeds.PandasData(
        dataname=frame(), fromdate=datetime(2020, 2, 1), todate=datetime(2020, 4, 1)
    ),
    "extra line": lambda: WithRatio(dataname=frame(0, 40).assign(ratio=True)),
    "objects": lambda: bt.feeds.PandasData(dataname=frame(0, 40).astype(object)),
    "a gap": lambda: bt.feeds.PandasData(
        dataname=frame(0, 40).replace(frame().Close.iloc[30], np.nan)
    ),
    "backwards": lambda: bt.feeds.PandasData(dataname=frame(0, 40)[::-1]),
    "text": lambda: text_feed(frame(0, 60), dtformat="%Y-%m-%d", todate=datetime(2020, 3, 2)),
    "text by the minute": lambda: text_feed(
        MINUTES, "%d/%m/%y %H%M", dtformat="%d/%m/%y %H%M", timeframe=bt.TimeFrame.Minutes
    ),
    "text in seconds": lambda: text_feed(frame(0, 40).set_axis(np.arange(40) * 90_000), dtformat=1),
}


def text_feed(table, date_format=None, **keys):
    text = table.assign(blank=np.nan).to_csv(date_format=date_format)
    return bt.feeds.GenericCSVData(dataname=io.StringIO(text), name="text", nullvalue=0, **keys)


@pytest.mark.parametrize("name", FEEDS)
def test_feeds_are_loaded_as_stock_loads_them(name):
    class Simple(Monkey):
        def plain(self, feed, size):
            return super().plain(feed, size)[:5]

    both(lambda c: (c.adddata(FEEDS[name]()), c.addstrategy(Simple, plain=1)))


def test_signals_and_a_clone():
    def set_up(cerebro):
        add_feeds(cerebro)
        cerebro.adddata(cerebro.datas[0].clone(), name="again")
        cerebro.add_signal(bt.SIGNAL_LONGSHORT, bt.ind.Momentum, period=5)

    assert both(set_up)[0].broker.orders


class Heikin(Monkey):
    def __init__(self):
        super().__init__()
        bt.ind.HeikinAshi()


class Clears(Monkey):
    def clear(self):
        super().clear()


@pytest.mark.parametrize(
    ("strategy", "settings", "why"),
    [
        (Monkey, {"runonce": False}, "runonce=False"),
        (Monkey, {"preload": False}, "preload=False"),
        (Monkey, {"oldsync": True}, "oldsync"),
        (Monkey, {"exactbars": -1}, "exactbars"),
        (Heikin, {}, "bar by bar"),
        (Clears, {}, "Clears overrides clear"),
    ],
)
def test_backtraders_own_loop_runs_with_one_line_that_says_why(strategy, settings, why, capsys):
    class Quiet(strategy):
        def note(self, *_):
            pass

    Quiet.__name__ = strategy.__name__
    for _ in range(2):
        both(lambda c: (add_feeds(c, frame(0, 30)), c.addstrategy(Quiet)), why, **settings)
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), why in err) == ("", 1, True)


@pytest.mark.parametrize("on_the_class", [True, False])
def test_a_patched_broker_is_heeded(monkeypatch, on_the_class):
    def at_the_high(broker, order, opening, high, low):
        broker._execute(order, ago=0, price=high)

    def set_up(cerebro):
        add_feeds(cerebro, frame(0, 30))
        cerebro.addstrategy(Monkey, plain=1)
        if not on_the_class:
            cerebro.broker._try_exec_market = at_the_high.__get__(cerebro.broker)

    if on_the_class:
        monkeypatch.setattr(bt.brokers.BackBroker, "_try_exec_market", at_the_high)
    both(set_up, "BackBroker._try_exec_market" * on_the_class)


class Cross(bt.Strategy):
    params = (("period", 5),)

    def __init__(self):
        self.above = self.data.close > bt.ind.SMA(period=self.p.period)

    def next(self):
        self.order_target_size(target=100 * self.above[0])


@pytest.mark.parametrize(
    "settings", [{"maxcpus": 1}, {"maxcpus": 2}, {"maxcpus": 2, "optreturn": False}]
)
def test_optstrategy(settings):
    def results(cerebro):
        add_feeds(cerebro)
        cerebro.optstrategy(Cross, period=[3, 8, 20])
        cerebro.addanalyzer(bt.analyzers.Returns)
        return [(run.p.period, run.analyzers.returns.get_analysis()) for (run,) in cerebro.run()]

    assert results(plugfolio.Cerebro(**settings)) == results(bt.Cerebro(**settings))


def test_a_finished_run_pickles_and_runs_again():
    add_feeds(cerebro := plugfolio.Cerebro())
    cerebro.addstrategy(Cross)
    first = pickle.loads(pickle.dumps(cerebro.run()[0]))
    cerebro.run()
    assert cerebro.broker.getvalue() == first.broker.getvalue() != 10_000
    assert [order.size for order in first.broker.orders] == [o.size for o in cerebro.broker.orders]


def test_moving_a_line_by_hand_is_refused_with_the_remedy():
    class Mover(bt.Strategy):
        def next(self):
            self.data.advance()

    add_feeds(cerebro := plugfolio.Cerebro())
    cerebro.addstrategy(Mover)
    with pytest.raises(plugfolio.InputError, match="fast=False"):
        cerebro.run()


def test_a_small_script_imports_no_numerical_library(tmp_path):
    frame().assign(interest=0).to_csv(tmp_path / "bars.csv")
    (tmp_path / "tiny.py").write_text(
        "import sys, backtrader as bt\n"
        "cerebro = bt.Cerebro()\n"
        "cerebro.adddata(bt.feeds.GenericCSVData(dataname='bars.csv', dtformat='%Y-%m-%d'))\n"
        "cerebro.addstrategy(bt.strategies.MA_CrossOver)\n"
        "cerebro.run()\n"
        "heavy = {'numpy', 'numba', 'pandas', 'pydantic', 'plotly'} & set(sys.modules)\n"
        "print(type(cerebro).__module__, repr(cerebro.why_slow), heavy, sys.argv)\n"
    )
    command = [sys.executable, "-m", "plugfolio", "script", "tiny.py", "--size", "3"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout == "plugfolio.scripts.runner '' set() ['tiny.py', '--size', '3']\n"
