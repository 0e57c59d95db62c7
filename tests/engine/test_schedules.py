"""Calendar schedules, a real account's orders, splicing, and packed markets."""

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.data.packed import Cells
from plugfolio.engine.core.periods import period_ends
from plugfolio.engine.core.schedule import Schedule
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import next_orders, orderable, trade
from plugfolio.evaluation.ladder import ladder
from plugfolio_strategies.top_k import TopK
from tests.engine.markets import FREE, NAN, fills, market, noise, rough_market, run

DAYS = pd.bdate_range("2024-01-01", "2024-07-31").drop("2024-03-29")
HOURS = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in DAYS for hour in (10, 15)])


def flat(dates):
    return plugfolio.Market.from_arrays(dates, ["A", "B"], close=np.ones((len(dates), 2)))


@pytest.mark.parametrize(("period", "code"), [("week", "W"), ("month", "M"), ("quarter", "Q")])
@pytest.mark.parametrize("dates", [DAYS, HOURS, pd.date_range("2024-01-01", "2024-07-31")])
def test_period_ends_are_those_of_pandas(dates, period, code):
    expected = ~dates.to_period(code).duplicated(keep="last")
    assert (period_ends(dates, period) == expected)[:-1].all()


@pytest.mark.parametrize("period", ["week", "month"])
@pytest.mark.parametrize("dates", [DAYS, HOURS])
def test_on_the_last_bar_only_a_holiday_is_unforeseen(dates, period):
    whole = period_ends(dates, period)
    wrong = [dates[n] for n in range(8, 140) if period_ends(dates[: n + 1], period)[-1] != whole[n]]
    assert [day.date().isoformat() for day in wrong] == ["2024-03-28"]


def test_a_week_from_sunday_ends_on_thursday():
    dates = pd.bdate_range("2024-01-07", periods=20, freq="C", weekmask="Sun Mon Tue Wed Thu")
    assert dates[period_ends(dates, "week")].day_name().tolist() == ["Thursday"] * 4


def test_monthly_orders_fill_at_the_next_months_first_open():
    prices = plugfolio.simulate(6, 70)
    orders = run(prices, TopK, {"k": 2, "every": "month"}, signals=noise(prices), cash=1e6).orders
    firsts = prices.dates[~prices.dates.to_period("M").duplicated()]
    assert orders.date.unique().tolist() == [prices.dates[1], *firsts[1:]]


@pytest.mark.parametrize(
    ("last", "every", "now", "due", "following"),
    [
        ("2024-01-15", 10, False, True, "2024-01-29"),
        ("2024-01-16", 10, False, False, "2024-01-29"),
        ("2024-01-16", 10, True, False, "2024-01-29"),
        ("2024-02-28", "month", False, False, "2024-02-29"),
        ("2024-02-29", "month", False, True, "2024-03-29"),
        ("2024-03-01", "month", False, False, "2024-03-29"),
        # Good Friday made the 28th the month's last bar, which was not known that evening.
        ("2024-04-01", "month", False, True, "2024-04-30"),
    ],
)
@pytest.mark.parametrize("strategy", [TopK, type("Mine", (TopK,), {})])
def test_a_real_account_keeps_to_the_tested_schedule(strategy, last, every, now, due, following):
    prices = flat(DAYS[last >= DAYS])
    signals = plugfolio.Signals.of(prices, np.tile([0.0, 1], (len(prices), 1)))
    job = strategy, {"k": 1, "every": every}, signals, plugfolio.Account(), {"A": 50}, 0
    orders = next_orders(prices, *job, start=0, now=now)
    assert (orders.due, orders.next_rebalance) == (due, pd.Timestamp(following))
    assert orders.table.shares.tolist() == ([-50, 50] if due or now else [0])


def test_netted_orders_are_cut_to_lots_but_may_close_an_odd_one():
    prices = market({"600000.SH": [9], "600001.SH": [9], "600002.SH": [9]})
    wanted = dict(zip(prices.symbols, [-130.5, 250, 99], strict=True))
    accepted = orderable(prices, plugfolio.Account(), {"600000.SH": 130.5}, wanted)
    assert list(accepted.values()) == [-130.5, 200, 0]


def test_a_switch_of_schedule_catches_up_and_a_later_one_waits_in_cash():
    prices = market({"A": [1] * 8, "B": [1] * 8})
    early = Schedule.of([0, 6], np.array([[1.0, 0], [0.5, 0]]))
    late = Schedule.of([4], np.array([[0, 1.0]]))
    replay = Replay(prices, 1, plugfolio.Account(**FREE))
    trades = fills(replay.follow({1: early, 2: late, 3: late, 5: early}))
    assert [(bar + 1, symbol, shares / 10_000) for bar, symbol, shares, _ in trades] == [
        *[(2, "A", 1), (3, "A", -1), (5, "B", 1)],
        *[(6, "B", -1), (6, "A", 1), (7, "A", -0.5)],
    ]


def test_the_ladders_first_step_cannot_sell_a_halted_stock_at_its_old_close():
    prices = market({"A": [10, 10, NAN, NAN, 5, 5]})
    schedule = Schedule.of([0, 3], np.array([[1.0], [0]]))
    curves = ladder(Replay(prices, 0, plugfolio.Account(**FREE)).context, schedule)
    assert [curve[-1] for curve in curves.values()] == [5_000] * 3


def test_a_packed_market_trades_as_the_plain_one_does(monkeypatch):
    rough, rng = rough_market(0, symbols=40, days=150), np.random.default_rng(0)
    first = rng.integers(-10, 140, 40)
    rows = np.arange(150)[:, None]
    alive = (rows >= first) & (rows < first + rng.integers(0, 70, 40))
    blanks = {"f": NAN, "b": False}
    columns = {
        n: np.where(alive, v, blanks[v.dtype.kind])
        for n, v in rough.stored.items()
        if v.dtype.kind in blanks
    }
    columns["factor"] = rough.array("factor")
    plain = rough.with_columns(columns)
    monkeypatch.setattr("plugfolio.data.packed.PACK_ABOVE", 0)
    monkeypatch.setattr("plugfolio.data.packed._BLOCK_CELLS", 1000)
    cells = Cells(plain.shape, *np.nonzero(alive))
    packed = plain.with_columns({"raw_close": cells.column(columns["raw_close"][alive], NAN)})
    assert packed.packed

    account = plugfolio.Account(rules="cn", impact=1, settle_after=4)
    job = TopK, {"k": 3, "every": 2, "stop_loss": 0.04, "volatility_target": 0.2}, noise(plain)
    ours, theirs = (Replay(prices, 3, account) for prices in (packed, plain))
    assert ours.context.bars.close.size < theirs.context.bars.close.size / 2
    result, expected = ours.backtest(*job), theirs.backtest(*job)
    assert len(expected.orders) > 100
    for table in ("orders", "holdings", "settlements", "next_orders"):
        pd.testing.assert_frame_equal(getattr(result, table), getattr(expected, table))
    np.testing.assert_array_equal(ours.equity(*job), expected.equity)
    np.testing.assert_equal(*(ladder(it.context, result.schedule) for it in (ours, theirs)))

    class ReadsTheBrokerLater(TopK):
        def weights(self, scores):
            rich = len(self.history) > 60 and self.broker.getvalue() > 1e6
            return super().weights(scores) / (1 + rich)

    job = ReadsTheBrokerLater, *job[1:]
    np.testing.assert_array_equal(ours.equity(*job), trade(plain, *job, 3, account).equity)
