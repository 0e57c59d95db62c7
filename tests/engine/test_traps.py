"""What stock backtrader gets wrong in silence, and every ordinary route to a later bar."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import plugfolio
from tests.engine.markets import NAN, fills, market, run

RISING = market([10, 11, 12, 13, 14, 15])


def built(build, read=lambda line: line[0], prices=RISING, **keys):
    """What `read` sees, bar by bar, of a line that `build` makes in `__init__`."""

    class Reader(bt.Strategy):
        def __init__(self):
            self.made, self.seen = build(self), []

        def prenext(self):
            self.next()

        def next(self):
            self.seen.append(read(self.made))

    return run(prices, Reader, **keys).strategy.seen


class PeeksInNext(bt.Indicator):
    lines = ("peek",)

    def __init__(self):
        self.mean = bt.ind.SMA(period=2)

    def next(self):
        self.lines.peek[0] = self.mean[1]


class PeeksInOnce(bt.Indicator):
    lines = ("peek",)

    def once(self, start, end):
        for row in range(start, end):
            self.lines.peek.array[row] = self.data.array[row + 1]


@pytest.mark.parametrize(
    ("build", "read"),
    [
        (lambda s: s.data.close, lambda line: line[1]),
        (lambda s: s.data, lambda feed: feed[1]),
        (lambda s: s.data, lambda feed: feed.lines.high[2]),
        (lambda s: s.data, lambda feed: feed.get(ago=1)),
        (lambda s: s.data, lambda feed: feed.datetime.date(1)),
        (lambda s: s.data.score, lambda line: line[1]),
        (lambda s: s.data.close, list),
        (lambda s: bt.ind.SMA(period=2), lambda mean: mean[1]),
        (lambda s: bt.ind.SMA(period=2), lambda mean: mean.sma.get(1, 2)),
        (lambda s: s.data.close - s.data.open, lambda line: line[1]),
        (lambda s: s.data.close(1), lambda line: line[0]),
        (lambda s: bt.ind.SMA(s.data(2), period=2), lambda line: line[0]),
        (lambda s: np.array(s.data.close.array), len),
        (lambda s: PeeksInNext(), lambda line: line[0]),
        (lambda s: PeeksInOnce(), lambda line: line[0]),
    ],
)
def test_reading_a_later_bar_is_an_error(build, read):
    with pytest.raises(plugfolio.LookAheadError):
        built(build, read)


def test_looking_back_past_the_first_bar_does_not_wrap_round():
    np.testing.assert_equal(built(lambda s: s.data.close, lambda line: line[-1])[:2], [NAN, 10])
    windows = built(lambda s: s.data.close, lambda line: list(line.get(size=3)))
    assert windows[:3] == [[], [], [10, 11, 12]]
    assert np.isnan(built(lambda s: s.data.close[0], lambda early: early)[0])


def test_array_ends_at_the_current_bar():
    assert built(lambda s: s.data, lambda feed: list(feed.close.array))[1] == [10, 11]
    assert built(lambda s: bt.ind.SMA(period=2), lambda mean: mean.array[-1])[2] == 11.5


def test_indicator_that_rewrites_its_past_is_not_seen_early():
    class Hindsight(bt.Indicator):
        lines = ("tomorrow",)

        def next(self):
            self.lines.tomorrow[-1] = self.data[0]

    assert np.isnan(built(lambda s: bt.ind.SMA(Hindsight(), period=1))).all()
    assert built(lambda s: Hindsight(), lambda line: line[-1])[1:3] == [11, 12]


def test_ichimoku_works_but_its_lagging_span_shows_no_future():
    def build(_):
        return bt.ind.Ichimoku(tenkan=2, kijun=2, senkou=2, senkou_lead=1, chikou=2)

    seen = built(
        build, lambda cloud: (cloud.tenkan_sen[0], cloud.chikou_span[0], cloud.chikou_span[-2])
    )
    np.testing.assert_equal(seen[3], (12.5, NAN, 13))


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda s: s.broker.set_coc(True), "set_coc"),
        (lambda s: s.broker.set_coo(True), "set_coo"),
        (lambda s: s.broker.setcommission(0.1), "commission_bps"),
        (lambda s: s.broker.add_cash(5), "add_cash"),
        (lambda s: s.add_timer(bt.timer.SESSION_START, cheat=True), "cheat"),
        (lambda s: s.buy(price=1, exectype=bt.Order.Historical), "Historical"),
    ],
)
def test_cheating_and_changing_the_account_are_refused_by_name(call, name):
    with pytest.raises(plugfolio.InputError, match=name):
        run(RISING, {0: call})


def test_next_open_is_refused_by_name():
    class Early(bt.Strategy):
        def next_open(self):
            self.buy()

    with pytest.raises(plugfolio.InputError, match="next_open"):
        run(RISING, Early)


def test_cash_is_checked_only_at_the_fill():
    result = run(market([100, 90]), {0: lambda s: s.buy(size=101)})
    assert fills(result) == [(1, "A", 101, 90)]


def test_refused_order_costs_the_others_nothing():
    prices = market({"A": [20_000] * 2, "B": [10] * 2})
    result = run(prices, {0: lambda s: (s.buy("A", 1), s.buy("B", 1))})
    assert fills(result) == [(1, "B", 1, 10)]
    assert result.strategy.heard[-2:] == ["Margin", "Completed"]


def test_cut_order_completes_and_leaves_nothing_behind():
    result = run(market([100, 102, 1, 1]), {0: lambda s: s.buy(size=100)})
    order = result.strategy.results[0]
    assert (order.getstatusname(), order.executed.size) == ("Completed", 98)
    assert order.info.reason == "not enough cash"
    assert len(result.orders) == 1


def test_cancel_works_on_the_bar_of_the_order():
    result = run(RISING, {0: lambda s: s.cancel(s.buy())})
    assert (fills(result), result.strategy.heard) == ([], ["Submitted", "Canceled"])


def test_sizes_keep_backtraders_meaning():
    result = run(RISING, {0: lambda s: s.buy(size=-7), 1: lambda s: s.buy()})
    assert result.orders.shares.tolist() == [7, 1]


def bracket(s, size=10):
    return s.buy_bracket(size=size, price=100, stopprice=95, limitprice=105)


@pytest.mark.parametrize(
    ("opening", "high", "low", "price"), [(80, 80, 80, 80), (100, 110, 90, 95), (108, 110, 90, 108)]
)
def test_bracket_exits_in_the_order_of_time_and_else_at_the_stop(opening, high, low, price):
    prices = market(
        [100, 100, low], open=[100, 100, opening], high=[100, 100, high], low=[100, 100, low]
    )
    assert fills(run(prices, {0: bracket})) == [(1, "A", 10, 100), (2, "A", -10, price)]


def test_bracket_takes_no_profit_from_before_its_entry():
    prices = market([107, 101], open=[107, 107], high=[107, 109], low=[107, 99])
    assert fills(run(prices, {0: bracket})) == [(1, "A", 10, 100)]


def test_bracket_exits_cover_only_what_was_bought():
    result = run(market([100, 100, 90]), {0: lambda s: bracket(s, 150)})
    assert fills(result) == [(1, "A", 100, 100), (2, "A", -100, 90)]


def test_sale_later_in_the_day_does_not_pay_for_a_buy_at_the_open():
    prices = market({"A": [100, 100, 90], "B": [100] * 3}, open=[100] * 3)

    def swap(s):
        return s.sell("A", 100, 95, exectype=bt.Order.Stop), s.buy("B", 50)

    result = run(prices, {0: lambda s: s.buy("A", 100), 1: swap})
    assert fills(result) == [(1, "A", 100, 100), (2, "A", -100, 95)]


def test_order_prices_are_adjusted_and_the_record_is_raw():
    prices = market([100, 100, 50, 44], open=[100, 100, 50, 50], factor=[1, 1, 2, 2])
    steps = {
        0: lambda s: s.buy(size=10),
        1: lambda s: s.sell(size=10, price=90, exectype=bt.Order.Stop),
    }
    result = run(prices, steps)
    assert fills(result) == [(1, "A", 10, 100), (3, "A", -20, 45)]
    assert result.strategy.results[1].executed.price == 90


def test_stop_on_a_delisted_symbol_is_dropped():
    prices = market([10, 10, NAN, NAN, 5])
    steps = {
        0: lambda s: s.buy(size=9),
        1: lambda s: s.sell(size=9, price=8, exectype=bt.Order.Stop),
    }
    assert fills(run(prices, steps, settle_after=2)) == [(1, "A", 9, 10)]


def test_indicator_longer_than_the_data_never_starts():
    assert np.isnan(built(lambda s: bt.ind.SMA(period=50))).all()


def test_indicators_survive_a_halt():
    prices = market([10, 12, NAN, NAN, NAN, 12, 15])
    assert np.isfinite(built(lambda s: bt.ind.EMA(period=2), prices=prices)[1:]).all()
    assert built(lambda s: bt.ind.WilliamsR(period=2), prices=prices)[-1] == 0


def test_line_across_two_feeds_starts_with_the_later_one():
    prices = market({"A": [1, 2, 3, 4, 5], "B": [NAN, NAN, 10, 20, 30]})
    spread = built(lambda s: bt.ind.EMA(s.data1 - s.data0, period=2), prices=prices)
    np.testing.assert_allclose(spread, [NAN, NAN, NAN, 11.5, 20.5])


def test_feeds_at_one_price_are_told_apart():
    prices = market({"A": [10, 10], "B": [10, 10]})
    result = run(prices, {0: lambda s: (s.datas.index(s.data1), s.data1 in [s.data0])})
    assert result.strategy.results[0] == (1, False)


def test_feeds_run_forwards_on_local_dates_whatever_the_files_order():
    dates = pd.date_range("2024-01-02", periods=3, tz="Asia/Shanghai")[::-1]
    prices = plugfolio.load(pd.DataFrame({"date": dates, "symbol": "A", "close": [3.0, 2, 1]}))
    seen = built(lambda s: s.data, lambda feed: (feed.datetime.date().day, feed[0]), prices)
    assert seen == [(2, 1), (3, 2), (4, 3)]


def test_timer_at_the_sessions_end_fires_on_daily_bars():
    class AtTheClose(bt.Strategy):
        def __init__(self):
            self.add_timer(bt.timer.SESSION_END)
            self.days = []

        def notify_timer(self, timer, when):
            self.days.append(when.day)

    assert run(RISING, AtTheClose).strategy.days == [1, 2, 3, 4, 5, 8]


def test_signals_and_market_columns_are_lines():
    prices = market([10, 11, 12], pe=[5, 6, 7])
    scores = pd.DataFrame({"A": [0.5, NAN, -1]}, prices.dates)
    np.testing.assert_equal(
        built(lambda s: s.data.score, prices=prices, signals=scores), [0.5, NAN, -1]
    )
    assert built(lambda s: bt.ind.SMA(s.data.pe, period=2), prices=prices)[1:] == [5.5, 6.5]
    assert built(lambda s: s.data, lambda feed: feed.pe > 5, prices) == [False, True, True]


def test_runstop_ends_the_trading_but_not_the_valuation():
    result = run(
        RISING, {0: lambda s: s.buy(size=10), 2: lambda s: s.env.runstop(), 3: lambda s: s.close()}
    )
    assert result.equity.iloc[-1] == 10_040


def test_misspelt_parameter_is_refused():
    class Plain(bt.Strategy):
        params = (("period", 5),)

    with pytest.raises(plugfolio.InputError, match='Did you mean "period"'):
        run(RISING, Plain, {"perod": 3})


def test_high_and_low_are_readable_without_opens():
    prices = market([10, 10], open=None, high=[11, 12], low=[9, 8])
    assert built(lambda s: s.data.high - s.data.low, prices=prices) == [2, 4]


def test_indicator_may_hand_over_a_whole_array():
    class Centred(bt.Indicator):
        lines = ("gap",)

        def once(self, start, end):
            prices = np.array(self.data.array)
            self.lines.gap.array = prices - prices.mean()

    assert built(lambda s: Centred())[:3] == [0, 0.5, 1]


def test_trades_are_kept_for_a_strategy_that_listens_only_to_them():
    class Quiet(bt.Strategy):
        def next(self):
            self.close() if self.position else self.buy(size=3)

        def notify_trade(self, trade):
            self.profit = getattr(self, "profit", 0) + trade.pnl

    assert run(RISING, Quiet).strategy.profit == 6


def test_backtraders_list_of_trades_is_kept_for_a_strategy_that_reads_it():
    class Counts(bt.Strategy):
        def next(self):
            self.close() if self.position else self.buy()
            self.counts = [len(self._trades[feed][0]) for feed in self.datas]

    assert run(RISING, Counts).strategy.counts == [3]


def test_smoothed_stochastic_recovers_from_a_halt():
    prices = market([10, 11, 12, NAN, NAN, NAN, 11, 10])
    seen = built(
        lambda s: bt.ind.EMA(bt.ind.StochasticFast(period=2, period_dfast=1), period=3),
        prices=prices,
    )
    assert seen[3:] == [100, 100, 100, 50, 25]


class Unhooked(bt.Strategy):
    """Has no hook for its orders, and looks at backtrader's own lists on one bar."""

    params = (("looks_on", 0),)

    def next(self):
        self.close() if self.position else self.buy(size=len(self))
        if len(self) >= self.p.looks_on:
            self.seen = history_of(self)


def history_of(strategy):
    orders = strategy._orders + strategy._orderspending
    trades = strategy._trades[strategy.data][0]
    return (
        [(order.status, order.size, order.executed.size, order.executed.dt) for order in orders],
        [(trade.baropen, trade.barclose, trade.dtopen, trade.pnl) for trade in trades],
        len(strategy._orderspending),
        len(strategy._tradespending),
    )


@pytest.mark.parametrize("bar", [2, 5, 6])
def test_orders_and_trades_are_the_same_whenever_they_are_first_read(bar):
    early, late = (run(RISING, Unhooked, {"looks_on": n}).strategy.seen for n in (1, bar))
    assert late == early
    assert [trade[:2] for trade in late[1]] == [(2, 3), (4, 5), (6, 0)]


def test_a_hook_given_during_the_run_hears_from_then_on():
    heard = []

    class Late(bt.Strategy):
        def next(self):
            self.buy()
            if len(self) == 4:
                self.notify_order = lambda order: heard.append((len(self), order.status))

    run(RISING, Late)
    assert heard == [(bar, status) for bar in (5, 6) for status in (1, 2, 4)]


def test_an_operand_given_by_keyword_waits_for_its_indicator():
    class Doubled(bt.Indicator):
        lines = ("twice",)

        def next(self):
            self.lines.twice[0] = 2 * self.data[0]

    assert built(lambda s: bt.If(s.data > 11, a=Doubled(), b=0))[:4] == [0, 0, 24, 26]
