"""`plugfolio script --out`, on scripts small enough to work out by hand."""

import json
import subprocess
import sys
from pathlib import Path
from textwrap import dedent, indent

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import plugfolio

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
EXCHANGE = "as the exchange would"
SCRIPT = """\
import backtrader as bt, pandas as pd

class Mine(bt.Strategy):
{body}

cerebro = bt.Cerebro({settings})
feed = bt.feeds.PandasData(dataname=pd.read_csv("bars.csv", index_col=0, parse_dates=True))
cerebro.adddata(feed, name="{name}")
{more}
if not cerebro.strats:
    cerebro.addstrategy(Mine)
cerebro.run()
print(f"{{cerebro.broker.getvalue():.2f}}")
{after}
"""
BUY_ONCE = "def nextstart(self):\n    self.buy(size=100)"


@pytest.fixture
def script(cli):
    """Writes bars and a script, runs it, and gives how it finished and its saved result."""

    def run(body, close, *options, more="", after="", settings="", name="A", **columns):
        bars = {"open": close, "high": close, "low": close, "close": close, "volume": 1e6} | columns
        pd.DataFrame(bars, pd.bdate_range("2021-01-04", periods=len(close))).to_csv("bars.csv")
        parts = {"body": indent(dedent(body), "    "), "settings": settings, "name": name}
        Path("mine.py").write_text(SCRIPT.format(**parts, more=more, after=after))
        done = cli("script", *options, "mine.py", "--out", "out")
        assert done.status == 0, done.err
        assert bt.Cerebro is not plugfolio.Cerebro
        return done, plugfolio.Result.load("out")

    return run


def steps(result):
    return result.tables["differences"].set_index("cause")


def test_an_order_dropped_in_silence_is_filled_by_the_exchange(script):
    done, result = script(BUY_ONCE, [100, 101, 120, 120])
    assert done.out == "10000.00\n"
    found = steps(result)
    assert found.loc["Dropped orders", ["orders", "cr"]].tolist() == pytest.approx(
        [1, 99 * 19 / 1e4]
    )
    # 5 bp of slippage and 3 bp of commission leave cash for only 98 shares.
    earned = 98 * (120 - 101 * 1.0005 * 1.0003) / 1e4
    assert result.metrics.loc[["as scripted", EXCHANGE], "cr"].tolist() == pytest.approx(
        [0, earned]
    )
    assert found["change"].sum() == pytest.approx(earned)
    assert result.metrics.loc["buy-and-hold", "cr"] == pytest.approx(120 / 101 - 1, abs=0.002)
    assert "dropped 1 order in silence" in done.err
    assert "Second opinion" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("body", "more", "settings"),
    [
        (BUY_ONCE, "cerebro.broker.set_coc(True)", ""),
        (f"def start(self):\n    self.broker.set_coc(True)\n{BUY_ONCE}", "", ""),
        (
            "def next_open(self):\n    if len(self) == 2: self.buy(size=100)",
            "",
            "cheat_on_open=True",
        ),
    ],
)
def test_cheating_is_priced(script, body, more, settings):
    close = [50, 50, 50, 55, 60] if settings else [50, 55, 60]
    done, result = script(body, close, more=more, settings=settings)
    assert done.out == "11000.00\n"
    assert steps(result).loc["Cheating", ["orders", "change"]].tolist() == pytest.approx([1, -0.05])
    assert steps(result).loc["The exchange's rules", "change"] == pytest.approx(0)


# The script's own feed keeps the clock going while HALTED has no bar on days 3 to 5.
HALTED_FEED = """
days = pd.bdate_range("2021-01-04", periods=7).delete([2, 3, 4])
prices = pd.DataFrame(dict.fromkeys(["open", "high", "low", "close"], [10, 10, 10, 12]), days)
cerebro.adddata(bt.feeds.PandasData(dataname=prices.assign(volume=1e6)), name="HALTED")
"""


@pytest.mark.parametrize(
    ("order", "on_days", "replaced"),
    [
        ("self.order_target_size(self.data1, 100)", (2, 3, 4, 5), 3),
        ("self.order_target_value(self.data1, 1000); " * 2, (5,), 1),
    ],
)
def test_targets_that_pile_up_are_their_own_cause(script, order, on_days, replaced):
    body = f"def next(self):\n    if len(self) in {on_days}: {order}"
    _, result = script(body, [50] * 7, more=HALTED_FEED)
    found, earned = steps(result), 100 * (12 - 10) / 1e4
    assert found.loc["As scripted", "cr"] == pytest.approx((1 + replaced) * earned)
    assert found.loc["Repeated targets", ["orders", "cr"]].tolist() == pytest.approx(
        [replaced, earned]
    )
    assert found.loc["The exchange's rules", "change"] == pytest.approx(0)


def test_plain_orders_repeated_in_a_halt_are_the_strategy_s_own(script):
    body = "def next(self):\n    if len(self) in (2, 3, 4): self.buy(self.data1, 100)"
    found = steps(script(body, [50] * 7, more=HALTED_FEED)[1])
    assert "Repeated targets" not in found.index
    assert found.loc["The exchange's rules", "cr"] == pytest.approx(300 * (12 - 10) / 1e4)


def test_a_fill_on_a_halted_bar_waits(script):
    _, result = script(BUY_ONCE, [50, 50, 58, 60], volume=[1e6, 0, 1e6, 1e6])
    rules = steps(result).loc["The exchange's rules"]
    assert (rules["orders"], rules["change"]) == (1, pytest.approx(-0.08))
    assert "on a halted bar" in set(result.orders["reason"])


def test_a_fill_at_a_locked_limit_waits_under_the_named_rules_alone(script):
    close = [50, 55, 58, 60]
    _, result = script(BUY_ONCE, close, "--rules", "cn", name="600000")
    assert steps(result).loc["The exchange's rules", "change"] == pytest.approx(-0.03)
    assert "at a locked price limit" in set(result.orders["reason"])
    _, result = script(BUY_ONCE, close)
    assert steps(result).loc["The exchange's rules", "change"] == pytest.approx(0)


def test_the_scripts_own_costs_are_kept(script):
    more = "cerebro.broker.setcommission(0.002)\ncerebro.broker.set_slippage_perc(0.01)"
    _, result = script(BUY_ONCE, [50, 50, 60], more=more, high=70)
    assert result.equity["as scripted"].tolist() == pytest.approx(result.equity[EXCHANGE].tolist())


WAVE = (100 + 10 * np.sin(np.arange(40))).round(2)
ACT = "self.order_target_size(target=10 * bool({}))"
PEEKS = {
    "line": ("pass", "len(self) < 39 and self.data.close[1] > self.data[0]"),
    "feed": ("pass", "len(self) < 39 and self.data[1] > self.data[0]"),
    "indicator": ("self.x = bt.ind.SMA(period=2)", "len(self) < 39 and self.x[1] > self.x[0]"),
    "window": ("pass", "max(self.data.get(ago=1, size=2)) > self.data[0]"),
    "shifted": ("self.x = bt.ind.SMA(self.data(1), period=1) > self.data", "self.x[0]"),
    "array": ("pass", "self.data.close.array[min(len(self), 39)] > self.data[0]"),
}


@pytest.mark.parametrize(
    ("name", "options"), [*((name, ()) for name in PEEKS), ("feed", ("--slow",))]
)
def test_a_read_of_the_future_is_named_with_its_line(script, name, options):
    built, test = PEEKS[name]
    body = f"def __init__(self):\n    {built}\ndef next(self):\n    {ACT.format(test)}"
    done, result = script(body, WAVE, *options)
    assert result.tables["future_reads"]["line"].tolist() == [7]
    assert EXCHANGE not in result.equity
    assert "mine.py, line 7" in result.failures[EXCHANGE]
    assert "looks ahead" in done.err


@pytest.mark.parametrize(
    ("test", "what"),
    [
        ("self.data[0] > self.data[-1]", "before the first bar"),
        ("len(self) < 39 and self.data.datetime.date(1).day % 2", "date"),
        ("self.data.close.array[len(self) - 1] > 100", "later bars included"),
        ("len(self) < 39 and [self.data[1], self.data[0] > 100][1]", "no order depends"),
        ("self.cloud.senkou_span_a[0] > self.data[0] > 0", None),
    ],
)
def test_a_harmless_read_still_gets_its_opinion(script, test, what):
    cloud = "self.cloud = bt.ind.Ichimoku(tenkan=2, kijun=2, senkou=2, senkou_lead=1, chikou=2)"
    built = "pass" if what else cloud
    body = f"def __init__(self):\n    {built}\ndef next(self):\n    {ACT.format(test)}"
    _, result = script(body, WAVE)
    assert [what in text for text in result.tables["future_reads"]["what"]] == [True] * bool(what)
    assert EXCHANGE in result.equity


INDICATORS = {
    "next": "def next(self): self.l.s[0] = self.data[1 * (len(self) < 40)] - self.data[0]",
    "init": "def __init__(self): self.l.s = self.data(1) - self.data",
    "once": "def once(self, a, b): self.l.s.array[:39] = array('d', diff(self.data.array))",
}


@pytest.mark.parametrize("name", INDICATORS)
def test_a_signal_that_reads_the_future_is_named(script, name):
    more = f"""
from array import array
from numpy import diff
class Peek(bt.Indicator):
    lines = ("s",)
    {INDICATORS[name]}
cerebro.add_signal(bt.SIGNAL_LONG, Peek)
cerebro.signal_strategy(bt.SignalStrategy)
"""
    _, result = script("pass", WAVE, more=more)
    assert INDICATORS[name] in result.failures[EXCHANGE]


def test_deposits_are_no_return(script):
    body = (
        "def next(self):\n    self.broker.add_cash(5000)\n    if len(self) == 2: self.buy(size=100)"
    )
    done, result = script(body, [50, 50, 50, 50, 80])
    assert done.out == "33000.00\n"
    assert result.metrics.loc["as scripted", "cr"] == pytest.approx(3000 / 30_000)
    assert result.metrics.loc[EXCHANGE, "cr"] == pytest.approx(0.1, abs=5e-4)
    assert "time-weighted" in done.err


def test_futures_are_beyond_the_model_and_still_reported(script):
    more = "cerebro.broker.setcommission(commission=2, margin=10, mult=10)"
    done, result = script(BUY_ONCE, [50, 50, 51], more=more)
    assert list(result.equity) == ["as scripted", "buy-and-hold"]
    assert result.tables["trades"].query("name == 'as scripted'")["profit"].tolist() == [800]
    assert "futures or margin, which is beyond" in " ".join(done.err.split())


def test_a_second_run_writes_and_prints_nothing(script):
    body = """
    def next(self):
        print("bar")
        with open("log.txt", "a") as log:
            log.write("x")
        self.buy()
    def stop(self):
        __import__("os").mkdir("once")
    """
    done, result = script(body, [50, 51, 52], more="cerebro.addanalyzer(bt.analyzers.AnnualReturn)")
    assert (done.out.count("bar"), Path("log.txt").read_text()) == (3, "xxx")
    assert not result.failures


def test_a_resampled_feed_beside_the_traded_one(script):
    more = "cerebro.resampledata(feed, timeframe=bt.TimeFrame.Weeks, compression=2)"
    body = f"def next(self):\n    {ACT.format('self.data0[0] > self.data1[0]')}"
    done, result = script(body, WAVE, more=more)
    assert "resampled" in " ".join(result.record.details)
    assert result.equity["as scripted"].iloc[-1] == pytest.approx(float(done.out))
    assert steps(result)["change"].iloc[1:-1].tolist() == pytest.approx([0])


def test_optstrategy_reports_its_best_and_counts_every_trial(script):
    body = "params = dict(size=1)\ndef nextstart(self):\n    self.buy(size=self.p.size)"
    more = "cerebro.optstrategy(Mine, size=[5, 50, 20])"
    _, result = script(body, [50, 50, 60], more=more, settings="maxcpus=1")
    assert result.equity["as scripted"].iloc[-1] == 10_500
    assert result.metrics.loc[EXCHANGE, "trials"] == 3


def test_plot_needs_no_display(script):
    body = """
    def __init__(self):
        bt.ind.SMA(bt.ind.RSI(period=9), period=2)
        bt.ind.EMA(period=3)
    def nextstart(self):
        self.buy()
    """
    script(body, WAVE, after="cerebro.plot(style='candlestick')[0][0].savefig('a.png')")
    assert Path("a.png.html").is_file()
    page = Path("out/plugfolio-plot.html").read_text()
    figure = json.loads(page.split('<script type="application/json">')[1].split("</script>")[0])
    axes = {trace["name"].split(" (")[0]: trace.get("yaxis", "y") for trace in figure["data"]}
    assert axes["Price"] == axes["Buy"] == axes["EMA"]
    assert axes["RSI"] == axes["SMA"] not in ("y", axes["Volume"], axes["value"])


def test_the_scripts_errors_arguments_and_status_are_its_own(cli):
    Path("fails.py").write_text("import sys\nprint(sys.argv[1:])\nsys.exit(3)\n")
    assert cli("script", "fails.py", "-x", "--out", "d", "--help")[:2] == (3, "['-x', '--help']\n")
    assert cli("script", "--out", "d", "fails.py", "--out", "e").out == "['--out', 'e']\n"
    Path("raises.py").write_text("x = 1\n1 / 0\n")
    done = cli("script", "raises.py")
    assert (done.status, done.err.count("File "), "line 2" in done.err) == (1, 1, True)
    assert "no file" in cli("script", "absent.py").err
    Path("idle.py").write_text("")
    assert "nothing to report" in cli("script", "idle.py", "--out", "d").err
    assert not Path("d").exists()


@pytest.mark.parametrize("options", [(), ("--slow",)])
def test_a_script_may_use_plugfolio_itself(script, options):
    after = """
import plugfolio
(own := plugfolio.Cerebro()).adddata(feed)
own.run()
print(len(plugfolio.backtest(plugfolio.simulate(1, 9), Mine).orders))
"""
    done, _ = script(BUY_ONCE, [50, 50, 51], *options, after=after)
    assert done.out == "10100.00\n1\n"


def test_optstrategy_in_spawned_workers(tmp_path):
    pd.DataFrame({"close": [50, 50, 60]}, pd.bdate_range("2021-01-04", periods=3)).to_csv(
        tmp_path / "b.csv"
    )
    (tmp_path / "spawns.py").write_text("""
import backtrader as bt, multiprocessing
class Mine(bt.Strategy):
    params = dict(size=1)
if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    cerebro = bt.Cerebro(maxcpus=2)
    columns = dict(open=1, high=1, low=1, close=1, volume=-1, openinterest=-1)
    cerebro.adddata(bt.feeds.GenericCSVData(dataname="b.csv", dtformat="%Y-%m-%d", **columns))
    cerebro.optstrategy(Mine, size=[5, 50])
    print([run.p.size for run, in cerebro.run()])
""")
    command = [sys.executable, "-m", "plugfolio", "script", "spawns.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.stdout == "[5, 50]\n", done.stderr
