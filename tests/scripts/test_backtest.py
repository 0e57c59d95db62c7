"""`plugfolio.backtest` as a whole tool, and the feeds that it gives a strategy."""

import datetime as dt

import backtrader as bt
import pandas as pd
import pytest

import plugfolio
from tests.engine.markets import market, run

PRICES = market([100, 100, 110, 99, 120], high=[125] * 5, low=[95] * 5)
STEPS = {0: lambda s: s.buy(size=500), 1: lambda s: s.close(), 2: lambda s: s.buy(size=10)}


def test_metrics_trades_and_repr_by_hand():
    result = run(PRICES, STEPS, flat_fee=10)
    assert result.metrics["cr"].to_dict() == pytest.approx(
        {"Scripted": (970 + 200) / 10_000, "buy-and-hold": 0.999 * 1.2 - 1}
    )
    assert list(result.metrics) == ["cr", "arr", "sharpe", "volatility", "mdd"]
    assert result.trades["profit"].tolist() == [970, 200]
    assert result.trade_summary[["trades", "win_rate", "expectancy"]].tolist() == [1, 1, 970]
    text = repr(result)
    assert "10,000.00 became 11,170.00" in text
    assert "Costs: 30.00 in taxes and commission" in text
    assert "Orders cut: 1 of 3 (not enough cash 1)." in text


def test_plot_and_save(tmp_path):
    class Averaging(bt.Strategy):
        def __init__(self):
            self.means = [bt.ind.SMA(feed, period=2) for feed in self.datas]

        def nextstart(self):
            self.buy("B")

    result = run(market({"A": [1, 2, 3, 4], "B": [5, 7, 9, 11]}), Averaging, start="2024-01-02")
    traces = {one.name: list(one.y if "y" in one else one.close) for one in result.plot().data}
    assert (traces["Price"], traces["SMA (2)"], traces["Buy"]) == ([7, 9, 11], [6, 8, 10], [9])
    assert "Buy" not in [trace.name for trace in result.plot("A").data]
    with pytest.raises(plugfolio.InputError, match="No feed"):
        result.plot("C")
    assert "Prices" in result.save(tmp_path).read_text()
    saved = plugfolio.Result.load(tmp_path)
    pd.testing.assert_frame_equal(saved.metrics[list(result.metrics)], result.metrics)


def bars(close, dates=None):
    dates = pd.bdate_range("2024-01-22", periods=len(close)) if dates is None else dates
    return pd.DataFrame({"open": close, "close": close}, dates.rename("date"))


def test_feeds_keep_the_order_given():
    prices = plugfolio.load({"SPY": bars([100, 100, 200]), "AGG": bars([100, 100, 100])})
    steps = {
        0: lambda s: [
            s.order_target_percent(*pair) for pair in zip(s.datas, (0.6, 0.4), strict=True)
        ]
    }
    assert run(prices, steps).equity.iloc[-1] == 16_000


def test_timers_know_the_sessions_hours():
    days = [pd.date_range(f"2024-01-0{day} 09:30", periods=14, freq="30min") for day in (2, 3)]
    fired = []

    class Timed(bt.Strategy):
        def __init__(self):
            self.add_timer(bt.timer.SESSION_START, offset=dt.timedelta(minutes=30))
            self.add_timer(bt.timer.SESSION_END, offset=dt.timedelta(minutes=-30))

        def notify_timer(self, *_):
            fired.append(f"{self.data.datetime.time():%H:%M}")

    run(plugfolio.load({"A": bars([100] * 28, days[0].append(days[1]))}), Timed)
    assert fired == ["10:00", "15:30"] * 2


def test_a_column_is_a_line_in_every_spelling_and_hides_no_method():
    def read(s):
        feed = s.data
        return feed.pe[0], feed.lines.pe[0], feed.l.pe[0], s.data_pe[0], s.data0_pe[0], feed.size[0]

    result = run(market([1, 2], pe=[10, 12], size=[3, 4], forward=[0, 0]), {1: read})
    assert result.strategy.results[1] == (12, 12, 12, 12, 12, 4)


def test_a_strategy_can_ask_whether_today_ends_the_week_or_month():
    ask = dict.fromkeys(range(10), lambda s: (s.data.week_end[0], s.data.month_end[0]))
    told = run(plugfolio.load({"A": bars([1] * 10)}), ask).strategy.results
    assert [[bar for bar in told if told[bar][which]] for which in (0, 1)] == [[4, 9], [7]]


@pytest.mark.parametrize(("owner", "name", "word"), [("p", "coc", "set_coc"), ("", "cash", "cash")])
def test_a_setting_written_directly_is_refused_too(owner, name, word):
    def cheat(s):
        setattr(getattr(s.broker, owner, s.broker), name, 1)
        s.buy()

    with pytest.raises(plugfolio.InputError, match=word):
        run(PRICES, {0: cheat})
