"""When orders fill and what an account is worth, on markets small enough to check by hand."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.engine.trading import buy_and_hold, next_orders
from plugfolio_strategies.top_k import TopK
from tests.engine.markets import FREE, NAN, fills, market, noise, run, targets

ONCE = {"every": 1000}


def test_order_fills_at_the_next_open_and_the_last_bars_order_is_published():
    prices = market([100, 110, 120], open=[99, 105, 115])
    result = run(prices, {0: lambda s: s.buy(size=10), 2: lambda s: s.sell(size=4)})
    assert fills(result) == [(1, "A", 10, 105)]
    assert result.equity.tolist() == [10_000, 10_050, 10_150]
    assert result.next_orders[["symbol", "held", "shares"]].to_numpy().tolist() == [["A", 10, -4]]


def test_late_listing_is_invisible_and_stalls_nobody():
    class Watch(bt.Strategy):
        def __init__(self):
            self.means, self.seen = [bt.ind.SMA(feed, period=3) for feed in self.datas], []

        def next(self):
            late = self.getdatabyname("B")
            self.seen.append((len(self), len(late), late.close[0], self.means[1][0]))
            self.order_target_percent(late, 0.1)

    result = run(market({"A": [10] * 8, "B": [NAN] * 4 + [50, 60, 70, 80]}), Watch)
    expected = [
        (3, 0, NAN, NAN),
        (4, 0, NAN, NAN),
        (5, 1, 50, NAN),
        (6, 2, 60, NAN),
        (7, 3, 70, 60),
    ]
    np.testing.assert_equal(result.strategy.seen[:5], expected)
    assert fills(result)[0] == (5, "B", 20, 60)


def test_order_before_a_listing_is_rejected():
    prices = market({"A": [10] * 4, "B": [NAN, NAN, 50, 60]})
    result = run(prices, {0: lambda s: s.buy("B", 5, 55, exectype=bt.Order.Limit)})
    assert result.strategy.heard == ["Rejected"]
    assert result.orders.empty


def test_a_day_that_the_first_feed_lacks_occurs_once():
    prices = market({"A": [10, 11, NAN, 13], "B": [20, 21, 22, 23]})

    def read(s):
        return (
            s.data.datetime.date(0).day,
            s.datetime.date(0).day,
            s.data.close[0],
            s.data.traded[0],
        )

    seen = run(prices, dict.fromkeys(range(4), read)).strategy.results
    assert list(seen.values()) == [(1, 1, 10, 1), (2, 2, 11, 1), (3, 3, 11, 0), (4, 4, 13, 1)]


@pytest.mark.parametrize(
    ("delisted", "keys", "bar", "reason", "price"),
    [
        ([0] * 8, {"settle_after": 3}, 5, "no price", 8),
        ([0] * 4 + [1] * 4, {}, 4, "delisted", 8),
        ([0] * 4 + [1] * 4, {"delisting_recovery": 0.25}, 4, "delisted", 2),
    ],
)
def test_ended_data_is_a_halt_until_it_is_settled(delisted, keys, bar, reason, price):
    prices = market([10, 10, 8] + [NAN] * 5).with_columns({"delisted": np.c_[delisted] > 0})
    result = run(prices, {0: lambda s: s.buy(size=50), 7: lambda s: s.position.size}, **keys)
    assert result.equity.iloc[2:bar].eq(9_900).all()
    assert result.cash.iloc[bar - 1 : bar + 1].tolist() == [9_500, 9_500 + 50 * price]
    settled = [prices.dates[bar], "A", 50, price, reason, False]
    assert result.settlements.to_numpy().tolist() == [settled]
    assert result.strategy.results[7] == 0


def test_long_halt_takes_its_loss_when_it_reopens():
    prices = market([10, 10, NAN, NAN, NAN, 1.5, 2], factor=[1, 1, 1, 1, 1, 2, 2])
    result = run(prices, {0: lambda s: s.buy(size=500)}, settle_after=2, delisting_recovery=0.8)
    assert result.equity.tolist() == [10_000, 10_000, 10_000, 9_000, 9_000, 6_500, 7_000]
    assert result.settlements.reason.tolist() == ["no price", "reopened"]
    assert result.settlements.traded_again.all()


def test_reopened_holding_is_sold_if_its_cash_was_spent_meanwhile():
    prices = market({"A": [10, 10, NAN, NAN, NAN, 3], "B": [10] * 6})
    result = run(prices, targets({0: {"A": 1}, 3: {"B": 1}}), settle_after=2)
    assert fills(result)[-1] == (5, "A", -1000, 3)
    assert result.equity.iloc[-1] == 3_000


def test_delisted_symbol_stays_settled_when_its_ticker_is_used_again():
    columns = {"close": [10, 10, NAN, NAN, NAN, 3], "delisted": [0, 0, 0, 0, 1, 0]}
    arrays = {name: np.array(values)[:, None] for name, values in columns.items()}
    arrays["delisted"] = arrays["delisted"] > 0
    prices = plugfolio.Market.from_arrays(pd.bdate_range("2024-01-01", periods=6), ["A"], **arrays)
    assert run(prices, {0: lambda s: s.buy(size=500)}, settle_after=2).equity.iloc[-1] == 10_000


@pytest.mark.parametrize(("known", "equity"), [(-0.3, 8_500), (NAN, 6_750)])
def test_delisting_return_counts_once(known, equity):
    prices = market([10, 10, 7], delisting_return=[NAN, NAN, known])
    prices = prices.with_columns({"delisted": np.array([[False], [False], [True]])})
    result = run(prices, {0: lambda s: s.buy(size=500)}, delisting_recovery=0.5)
    assert result.equity.iloc[-1] == equity


def test_fill_at_the_close_ignores_the_open():
    result = run(market([100, 104], open=[100, 90]), {0: lambda s: s.buy(size=10)}, fill="close")
    assert fills(result) == [(1, "A", 10, 104)]
    assert not result.notes


def test_equity_is_finite_when_one_of_many_has_not_listed():
    closes = {f"S{n}": [10, 11, 12] for n in range(199)} | {"late": [NAN, NAN, 5]}

    def touch_all(s):
        return [s.order_target_percent(feed, 0.004) for feed in s.datas]

    assert np.isfinite(run(market(closes), dict.fromkeys(range(3), touch_all)).equity).all()


def test_close_only_data_fills_at_the_next_close_and_says_so():
    result = run(market([100, 104, 110], open=None), {0: lambda s: s.buy(size=10)})
    assert fills(result) == [(1, "A", 10, 104)]
    assert any("next close" in note for note in result.notes)


def test_one_missing_open_fills_at_that_close():
    result = run(market([100, 104], open=[100, NAN]), {0: lambda s: s.buy(size=10)})
    assert fills(result) == [(1, "A", 10, 104)]


@pytest.mark.parametrize(
    "strategy", [{0: lambda s: s.order_target_percent(target=1)}, targets({0: {"A": 1}})]
)
def test_buy_is_cut_to_the_cash(strategy):
    result = run(market([100, 102]), strategy)
    assert fills(result) == [(1, "A", 98, 102)]
    assert result.cash.iloc[-1] == 4
    assert result.orders[["status", "reason"]].to_numpy().tolist() == [["cut", "not enough cash"]]


def test_cut_leaves_room_for_fees():
    result = run(market([100, 100]), targets({0: {"A": 1}}), commission_bps=10, flat_fee=95)
    assert fills(result) == [(1, "A", 98, 100)]
    assert result.orders.fee[0] == pytest.approx(9.8 + 95)


def test_sales_go_first():
    def swap(s):
        return s.order_target_percent("A", 1), s.close("Z")

    prices = market({"A": [10] * 3, "Z": [20] * 3})
    expected = [(1, "Z", 500, 20), (2, "Z", -500, 20), (2, "A", 1000, 10)]
    assert fills(run(prices, {0: lambda s: s.buy("Z", 500), 1: swap})) == expected
    assert fills(run(prices, targets({0: {"Z": 1}, 1: {"A": 1}}))) == expected


def test_buy_shrinks_when_the_sale_that_pays_for_it_is_halted():
    prices = market({"A": [10] * 3, "Z": [20, 20, NAN]})
    last = run(prices, targets({0: {"Z": 0.9}, 1: {"A": 1}})).orders.iloc[1:]
    assert last[["symbol", "shares", "status", "reason"]].to_numpy().tolist() == [
        ["Z", 0, "refused", "halted"],
        ["A", 100, "cut", "not enough cash"],
    ]


def test_weights_are_shares_of_equity_not_of_leftover_cash():
    prices = market({name: [10, 10] for name in "ABCDE"})
    result = run(prices, targets({0: dict.fromkeys("ABCDE", 0.2)}))
    assert result.holdings.value.tolist() == [2_000] * 5


@pytest.mark.parametrize(
    "halt",
    [
        {"close": [100, 100, NAN, NAN, NAN, 70, 70]},
        {"close": [100] * 5 + [70, 70], "volume": [9, 9, 0, 0, 0, 9, 9]},
        {"close": [100] * 5 + [70, 70], "suspended": [0, 0, 1, 1, 1, 0, 0]},
    ],
)
@pytest.mark.parametrize(
    "leave",
    [
        {1: lambda s: s.close()},
        dict.fromkeys(range(1, 5), lambda s: s.close()),
        dict.fromkeys(range(1, 5), lambda s: s.order_target_percent(target=0)),
        {2: lambda s: s.sell(size=30, price=101, exectype=bt.Order.Stop)},
    ],
)
def test_nothing_fills_in_a_halt_and_orders_do_not_pile_up(halt, leave):
    result = run(market(**halt), {0: lambda s: s.buy(size=30), **leave})
    assert fills(result) == [(1, "A", 30, 100), (5, "A", -30, 70)]
    assert result.equity.tolist() == [10_000] * 5 + [9_100] * 2


def test_blocked_target_is_retried_until_the_next_rebalance():
    prices = market({"A": [10, NAN, NAN, 10, 10], "B": [10] * 5})
    assert fills(run(prices, targets({0: {"A": 0.5}}), ONCE)) == [(3, "A", 500, 10)]
    assert fills(run(prices, targets({0: {"A": 0.5}, 2: {}}), {"every": 2})) == []


def test_symbol_that_never_had_volume_trades():
    result = run(market([10, 10], volume=[0, 0]), {0: lambda s: s.buy(size=5)}, volume_cap=0.25)
    assert fills(result) == [(1, "A", 5, 10)]


def test_split_scales_the_shares_and_the_fraction_leaves_with_the_last_sale():
    prices = market([30, 30, 20, 20], factor=[1, 1, 1.5, 1.5])
    steps = {0: lambda s: s.buy(size=5), 2: lambda s: (s.data[0], s.position.size, s.close())[:2]}
    result = run(prices, steps)
    assert result.strategy.results[2] == (30, 5)
    assert fills(result) == [(1, "A", 5, 30), (3, "A", -7.5, 20)]
    assert result.equity.eq(10_000).all()


def test_selling_the_size_that_was_bought_leaves_no_crumb():
    prices = market([27.4, 20, 20, 10, 10], factor=[1, 1.37, 1.37, 2.74, 2.74])
    result = run(prices, {1: lambda s: s.buy(size=10), 3: lambda s: s.sell(size=10)})
    assert fills(result) == [(2, "A", 13, 20), (4, "A", -26, 10)]
    assert not result.strategy.position


def test_noise_in_a_factor_loses_no_share():
    prices = market([10, 10], factor=[1, 1 - 3e-7])
    assert fills(run(prices, targets({0: {"A": 0.5}}))) == [(1, "A", 500, 10)]


def test_buy_and_hold_shares_scarce_cash_equally_and_never_rebalances():
    prices = market({"A": [100, 110, 220], "B": [30, 33, 33], "late": [NAN, 5, 50]})
    result = buy_and_hold(prices, 0, plugfolio.Account(**FREE))
    assert (result.orders.shares * result.orders.price).tolist() == pytest.approx([5_000, 5_000])
    assert result.equity.tolist() == pytest.approx([10_000, 10_000, 15_000])


def test_start_and_end_bound_the_run_and_earlier_bars_warm_it_up():
    class Mean(bt.Strategy):
        def __init__(self):
            self.mean, self.seen = bt.ind.SMA(period=3), []

        def next(self):
            self.seen.append((self.mean[0], self.data.close[-2]))

    result = run(market([1, 2, 3, 4, 5, 6]), Mean, start="2024-01-04", end="2024-01-05")
    assert result.strategy.seen == [(3, 2), (4, 3)]
    assert result.equity.index.day.tolist() == [4, 5]


def test_next_orders_are_what_a_longer_run_then_does():
    prices = plugfolio.simulate(10, 30)
    signals, keys = noise(prices), {"params": {"k": 3, "invested": 0.9}, **FREE}
    short = plugfolio.backtest(prices, TopK, signals=signals, end=prices.dates[20], **keys)
    orders = plugfolio.backtest(prices, TopK, signals=signals, **keys).orders
    done = orders[orders.date == prices.dates[21]].set_index("symbol").shares
    planned = short.next_orders.set_index("symbol").shares
    pd.testing.assert_series_equal(planned[planned != 0], done.sort_index())


def test_next_orders_start_from_real_holdings():
    prices = market({"A": [10, 10], "B": [20, 20]})
    signals = plugfolio.Signals.of(prices, np.array([[1.0, 0], [0, 1]]))
    orders = next_orders(prices, TopK, {"k": 1}, signals, plugfolio.Account(), {"A": 70.5}, 300)
    assert orders.table[["symbol", "held", "shares"]].to_numpy().tolist() == [
        ["A", 70.5, -70.5],
        ["B", 0, 50],
    ]


def test_bar_without_an_open_fills_at_its_close_and_its_range_is_already_past():
    prices = market([100, 105], open=[100, NAN], high=[100, 106], low=[100, 90])
    bracket = {0: lambda s: s.buy_bracket(size=10, price=110, stopprice=95, limitprice=120)}
    assert fills(run(prices, bracket)) == [(1, "A", 10, 105)]
    stopped = run(prices, targets({0: {"A": 0.1}}), {"stop_loss": 0.05})
    assert fills(stopped) == [(1, "A", 10, 105)]


@pytest.mark.parametrize("low", [NAN, 99])
def test_close_reaches_a_stop_even_if_the_low_is_missing_or_wrong(low):
    prices = market([100, 100, 90], open=[100] * 3, low=[100, 100, low])
    result = run(prices, targets({0: {"A": 0.1}}), {"stop_loss": 0.05})
    assert fills(result)[-1] == (2, "A", -10, 95)


def test_target_buys_every_share_it_can_whatever_the_factor():
    for factor in np.arange(1.01, 1.5, 0.01):
        prices = market([12.5] * 3, factor=[1, factor, factor])
        result = run(prices, {1: lambda s: s.order_target_percent(target=1)})
        assert fills(result) == [(2, "A", 800, 12.5)]


def test_intraday_order_on_close_fills_at_that_sessions_close():
    hours = [f"2024-01-0{day} {hour}:00" for day in (2, 3, 4) for hour in (10, 11, 12)]
    closes = np.arange(10.0, 19)[:, None]
    prices = plugfolio.Market.from_arrays(pd.to_datetime(hours), ["A"], close=closes, open=closes)
    assert fills(run(prices, {3: lambda s: s.buy(exectype=bt.Order.Close)})) == [(5, "A", 1, 15)]


@pytest.mark.parametrize(("opening", "noted"), [(100, False), (90, True)])
def test_buy_and_hold_says_when_a_lower_open_leaves_cash_unspent(opening, noted):
    result = buy_and_hold(market([100, opening]), 0, plugfolio.Account(**FREE))
    assert ("left 10.0% of its cash" in " ".join(result.notes)) == noted


def test_buy_and_hold_names_the_fees_that_left_it_in_cash():
    prices = market({f"S{n}": [10, 10] for n in range(20)})
    note = buy_and_hold(prices, 0, plugfolio.Account(cash=100, flat_fee=20)).notes[-1]
    assert "100.0% of its cash unspent, because the fees" in note
    halted = buy_and_hold(market({"A": [10, 10], "B": [10, NAN]}), 0, plugfolio.Account())
    assert "1 of its 2 orders never filled in full (halted)" in halted.notes[-1]


def test_strategy_that_never_orders_is_told_why():
    class Slow(bt.Strategy):
        def __init__(self):
            self.mean = bt.ind.SMA(period=5)

    assert "need more bars" in run(market([10] * 3), Slow).notes[-1]
    too_dear = run(market([20_000] * 3), {0: lambda s: s.order_target_percent(target=1)})
    assert "under one lot" in too_dear.notes[-1]
