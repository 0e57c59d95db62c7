import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.evaluation.round_trips import round_trips, trip_summary
from plugfolio.evaluation.symbol_bars import symbol_bars
from plugfolio.report.price_chart import PlotLine, price_chart
from plugfolio_strategies.long_short import LongShort
from tests.engine.markets import NAN, market, noise, rough_market, run


def orders(*sizes):
    """Order these signed sizes on successive bars."""

    def order(size):
        return lambda s: s.buy(size=size) if size > 0 else s.sell(size=-size)

    return {bar: order(size) for bar, size in enumerate(sizes) if size}


def test_adding_reversing_and_staying_open_by_hand():
    prices = market([10, 10, 12, 15, 16, 20, 23])
    trips = round_trips(run(prices, orders(10, 10, -30, 10, 5), flat_fee=3))
    assert trips["shares"].tolist() == [20, -10, 5]
    # The reversal's fee of 3 is shared two to one.
    assert trips["profit"].tolist() == pytest.approx([300 - 220 - 8, -10 - 4, 15 - 3])
    assert trips["return"].tolist() == pytest.approx([72 / 220, -14 / 150, 12 / 100])
    assert trips["bars"].tolist() == [2, 1, 1]
    assert trips["opened"].tolist() == list(prices.dates[[1, 3, 5]])
    assert trips["closed"].tolist() == [*prices.dates[[3, 4]], pd.NaT]
    assert trip_summary(trips) == pytest.approx(
        {
            "trades": 2,
            "win_rate": 0.5,
            "profit_factor": 72 / 14,
            "expectancy": 29,
            "holding_bars": 1.5,
        }
    )


def test_a_split_is_no_profit_and_a_settlement_closes_a_trip():
    prices = market([100, 100, 50, 55, NAN, NAN, 1], factor=[1, 1, 2, 2, 2, 2, 2])
    trip, reopened = round_trips(run(prices, orders(10), settle_after=2)).itertuples()
    assert (reopened.profit, reopened.closed) == (20 * (1 - 55), pd.NaT)
    assert (trip.profit, trip.closed) == (100, prices.dates[5])


def test_no_orders_give_an_empty_table():
    trips = round_trips(run(market([1, 2]), {}))
    assert list(trips) == ["symbol", "opened", "closed", "shares", "profit", "return", "bars"]
    assert trip_summary(trips)["trades"] == len(trips) == 0


@pytest.mark.parametrize("seed", range(3))
def test_profits_sum_to_the_change_in_equity(seed):
    prices = rough_market(seed)
    result = plugfolio.backtest(
        prices, LongShort, {"k": 3, "every": 2}, signals=noise(prices, seed)
    )
    trips = round_trips(result)
    assert trips["profit"].sum() == pytest.approx(result.equity.iloc[-1] - 1e6, abs=1e-4)
    still_held = result.holdings["date"] == prices.dates[-1]
    assert trips["closed"].isna().sum() == still_held.sum() > 0


def test_trips_are_backtraders_own_trades():
    rng = np.random.default_rng(0)
    steps = orders(*rng.integers(-2, 3, 150).tolist())
    result = run(plugfolio.simulate(1, 150), steps, commission_bps=10, analyzers=[bt.analyzers.SQN])
    theirs = [t for t in result.strategy._trades[result.strategy.data][0] if t.isclosed]
    ours = round_trips(result).dropna(subset="closed")
    assert len(ours) > 3
    assert ours["profit"].tolist() == pytest.approx([trade.pnlcomm for trade in theirs])
    assert ours["bars"].tolist() == [trade.barlen for trade in theirs]


def test_the_chart_marks_fills_on_the_adjusted_candles():
    prices = market([100, 100, 50, 55], high=[101] * 4, low=[49] * 4, factor=[1, 1, 2, 2])
    bars = symbol_bars(prices, "A")
    line = PlotLine("<b>", bars["close"], "Own")
    figure = price_chart("A", bars, run(prices, orders(10)).orders, [line]).figure
    candles, own, buys = figure["data"]
    assert candles["close"] == [50, 50, 50, 55]
    assert (buys["x"], buys["y"], buys["text"]) == (["2024-01-02"], [50], ["10 at 100"])
    assert (own["name"], own["yaxis"]) == ("&lt;b&gt;", "y2")


def test_merged_candles_keep_the_extremes():
    bars = symbol_bars(plugfolio.simulate(1, 1000), plugfolio.simulate(1, 5).symbols[0])
    candles, volume = price_chart("A", bars, most_bars=100).figure["data"]
    assert len(candles["x"]) == 100
    assert max(candles["high"]) == pytest.approx(bars["high"].max(), rel=1e-5)
    assert sum(volume["y"]) == pytest.approx(bars["volume"].sum(), rel=1e-5)
