"""T+1, lots, price limits and taxes."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.engine.trading import buy_and_hold, trade
from plugfolio_strategies.sign import Sign
from plugfolio_strategies.top_k import TopK
from tests.engine.markets import NAN, fills, market, run, targets
from tests.engine.reference import check_against_exchange

MAIN, CHINEXT, STAR, BEIJING = "600000.SH", "300001.SZ", "688001.SH", "830001.BJ"
BUY = {0: lambda s: s.buy(size=200)}


def reasons(result):
    return result.orders.reason.tolist()


@pytest.mark.parametrize("symbol", [MAIN, "sh600000", "600000.XSHG", "SZ.000001", "600000"])
def test_a_shares_get_their_rules_in_any_spelling(symbol):
    result = run(market({symbol: [10, 10]}), {0: lambda s: s.buy(size=137)})
    assert fills(result) == [(1, symbol, 100, 10)]
    assert reasons(result) == ["lot size"]
    assert (result.details[0], result.periods_per_year) == ('Trading rules: "cn".', 243)


def test_other_symbols_in_the_same_market_stay_plain():
    prices = market({MAIN: [10, 10], "SPY": [10, 10]})
    result = run(prices, {0: lambda s: [s.buy(feed, 137) for feed in s.datas]})
    assert result.orders.shares.tolist() == [100, 137]


@pytest.mark.parametrize(
    ("symbol", "asked", "filled"),
    [(STAR, 199, 0), (STAR, 237, 237), (BEIJING, 99, 0), (BEIJING, 101, 101)],
)
def test_lots_by_board(symbol, asked, filled):
    result = run(market({symbol: [10, 10]}), {0: lambda s: s.buy(size=asked)})
    assert result.orders.shares.tolist() == [filled]


@pytest.mark.parametrize(
    "strategy", [{1: lambda s: s.order_target_percent(target=1)}, targets({0: {}, 1: {MAIN: 1}})]
)
def test_lots_are_counted_at_the_raw_price(strategy):
    prices = market({MAIN: [200, 10, 10]}, factor=[1, 20, 20])
    untaxed = plugfolio.Account(cash=5_000).free().model_dump()
    assert fills(run(prices, strategy, **untaxed)) == [(2, MAIN, 500, 10)]


def test_limit_up_blocks_a_buy_but_not_a_sale():
    prices = market({MAIN: [10, 10, 11]})
    result = run(prices, {**BUY, 1: lambda s: (s.buy(size=100), s.sell(size=100))})
    assert result.orders[["shares", "status", "reason"]].to_numpy().tolist()[1:] == [
        [-100, "filled", ""],
        [0, "refused", "limit up"],
    ]


def test_limit_down_holds_a_sale_over_to_the_next_day():
    result = run(market({MAIN: [10, 10, 9, 8.5]}), targets({0: {MAIN: 0.5}, 1: {}}))
    assert reasons(result) == ["", "limit down", ""]


@pytest.mark.parametrize(
    ("opening", "side", "blocked"),
    [(1.16, 1, True), (1.15, 1, False), (0.95, -1, True), (0.96, -1, False)],
)
@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_limit_prices_round_half_up(opening, side, blocked, precision):
    prices = market({MAIN: np.array([1.05, opening], precision)})
    result = run(prices, {0: lambda s: s.order_target_size(target=100 * side)}, shorts=True)
    assert (fills(result) == []) == blocked


def test_fill_at_the_open_ignores_the_rest_of_the_day():
    closes_locked = market({MAIN: [10, 11]}, open=[10, 10.2])
    opens_locked = market({MAIN: [10, 10.2]}, open=[10, 11])
    assert [reasons(run(prices, BUY)) for prices in (closes_locked, opens_locked)] == [
        [""],
        ["limit up"],
    ]


@pytest.mark.parametrize(
    ("symbol", "first", "move", "columns", "blocked"),
    [
        (CHINEXT, "2020-08-21", 12, {}, False),
        (CHINEXT, "2020-08-20", 12, {}, True),
        (CHINEXT, "2020-08-20", 12, {"limit_up": [NAN, 12]}, False),
        (CHINEXT, "2020-08-21", 12, {"limit_up": [NAN, 11.2]}, True),
        (CHINEXT, "2020-08-21", 12, {"is_st": [1, 1]}, False),
        (STAR, "2020-01-06", 19, {}, False),
        (STAR, "2020-01-06", 20, {}, True),
        (BEIJING, "2022-01-04", 29, {}, False),
        (BEIJING, "2022-01-04", 30, {}, True),
        (MAIN, "2026-07-02", 5, {"is_st": [1, 1]}, True),
        (MAIN, "2026-07-03", 5, {"is_st": [1, 1]}, False),
        (MAIN, "1996-01-02", 25, {}, False),
        (MAIN, "2020-01-06", -1, {"pre_close": [10, 9]}, True),
        (MAIN, "2020-01-06", -45, {"factor": [1, 2]}, True),
        ("SPY", "2020-01-06", 3, {"limit_up": [NAN, 10.3]}, True),
    ],
)
def test_limits_by_date_board_and_status(symbol, first, move, columns, blocked):
    result = run(market({symbol: [10, 10 + move / 10]}, first, **columns), BUY)
    assert reasons(result) == ["limit up" if blocked else ""]


def test_open_beyond_the_band_is_a_data_warning():
    def warned(first):
        notes = run(market({CHINEXT: [10, 11.2]}, first), BUY).notes
        return any("Data warning" in note and CHINEXT in note for note in notes)

    assert (warned("2020-08-20"), warned("2020-08-21")) == (True, False)


def test_first_bar_far_above_its_issue_price_is_no_warning():
    prices = market({MAIN: [10, 10], CHINEXT: [NAN, 30]}, pre_close=[10, 10])
    assert not any("Data warning" in note for note in run(prices, {}).notes)


def test_new_listing_is_free_of_limits_for_five_days():
    closes = {MAIN: [10] * 7, STAR: [NAN, 10, 10, 10, 10, 15, 20]}
    result = run(market(closes), dict.fromkeys([4, 5], lambda s: s.buy(STAR, 200)))
    assert reasons(result) == ["", "limit up"]


@pytest.mark.parametrize(("opening", "reason"), [(3.66, "limit up"), (3.62, "")])
def test_prices_adjusted_elsewhere_still_lock(opening, reason):
    # 3.33 goes limit-up at 3.66, which is only 9.91% higher.
    prices = market({MAIN: np.array([3.33, opening]) * 1.23457})
    assert reasons(run(prices, BUY)) == [reason]


def test_slippage_never_crosses_the_limit():
    result = run(market({MAIN: [10, 10.98]}), BUY, slippage_bps=100)
    assert fills(result) == [(1, MAIN, 200, 10.99)]


@pytest.mark.parametrize(
    ("symbol", "first", "fees"),
    [
        (MAIN, "2024-03-01", [5.10, 10.10]),
        (MAIN, "2018-03-01", [5.20, 15.20]),
        (MAIN, "2012-03-01", [5.30, 15.30]),
        ("000001.SZ", "2012-03-01", [5.255, 15.255]),
        (MAIN, "2007-06-01", [35.30, 35.30]),
    ],
)
def test_fees_by_date(symbol, first, fees):
    steps = {0: lambda s: s.buy(size=1000), 1: lambda s: s.close()}
    result = run(market({symbol: [10] * 3}, first), steps, cash=20_000, commission_bps=2.5)
    assert result.orders.fee.tolist() == pytest.approx(fees)


def bracket(s):
    return s.buy_bracket(size=100, exectype=bt.Order.Market, stopprice=95, limitprice=120)


@pytest.mark.parametrize("by_bracket", [True, False])
@pytest.mark.parametrize(("rules", "leaves"), [("plain", (1, 95)), ("cn", (2, 97))])
def test_stop_on_the_entry_day_exits_or_waits_for_t_plus_one(by_bracket, rules, leaves):
    prices = market([100, 96, 98], open=[100, 100, 97], low=[100, 90, 96], high=[100, 100, 99])
    how = (
        ({0: bracket},)
        if by_bracket
        else (targets({0: {"A": 0.5}}), {"every": 9, "stop_loss": 0.05})
    )
    result = run(prices, *how, rules=rules, cash=20_000)
    assert fills(result) == [(1, "A", 100, 100), (leaves[0], "A", -100, leaves[1])]
    assert any("T+1" in note for note in result.notes) == (rules == "cn")


def test_t_plus_one_locks_only_that_days_shares_on_intraday_bars():
    times = pd.to_datetime([f"2024-01-0{day} {hour}:00" for day in (2, 3) for hour in (10, 11, 14)])
    prices = plugfolio.Market.from_arrays(times, [MAIN], close=np.full(6, 10.0))
    result = run(prices, {**BUY, 2: lambda s: s.buy(size=100), 3: lambda s: s.close()})
    assert result.orders.shares.tolist() == [200, 100, -200, 0]
    assert reasons(result)[2:] == ["T+1", "T+1"]


def test_stop_that_is_locked_limit_down_waits():
    prices = market({MAIN: [10, 10, 9, 9.8]})
    result = run(prices, {**BUY, 1: lambda s: s.sell(size=200, price=9.5, exectype=bt.Order.Stop)})
    assert reasons(result) == ["", "limit down", ""]
    assert fills(result)[-1] == (3, MAIN, -200, 9.8)


def test_own_rules_are_dated_data():
    rules = {
        "name": "hk",
        "symbols": r".*\.HK",
        "lot": 500,
        "taxes": [{"buy_bps": 13}, {"since": "2024-01-03", "buy_bps": 10}],
    }
    steps = dict.fromkeys([0, 1], lambda s: s.buy(size=700))
    result = run(market({"0005.hk": [2] * 3}), steps, rules=[rules])
    assert result.orders.shares.tolist() == [500, 500]
    assert result.orders.fee.tolist() == pytest.approx([1.3, 1])


def test_no_fill_in_the_2015_crash_is_one_the_exchange_would_refuse(real_data):
    bars = pd.read_parquet(real_data / "cn/daily.parquet").astype({"date": "datetime64[us]"})
    bars = bars[bars.date.between("2015-01-01", "2016-02-29")]
    prices = plugfolio.load(bars, membership=real_data / "cn/membership.csv")
    # Chasing the day's move runs into the most limits.
    signals = plugfolio.Signals.of(prices, prices.array("returns"))
    account = plugfolio.Account(cash=2e9)
    for strategy, params in [
        (TopK, {"k": 30, "every": 1, "stop_loss": 0.05}),
        (TopK, {"k": 50, "replace": 5, "every": 1}),
        (Sign, {"every": 10}),
    ]:
        result = trade(prices, strategy, params, signals, 40, account)
        assert {"halted", "limit up", "limit down"} <= set(result.orders.reason)
        check_against_exchange(bars, result, lots=True)
    check_against_exchange(bars, buy_and_hold(prices, 40, account), lots=False)


def test_plain_rules_ignore_limits_in_the_data():
    prices = market({"SPY": [10, 11]}, limit_up=[NAN, 11])
    assert reasons(run(prices, BUY)) == ["limit up"]
    assert reasons(run(prices, BUY, rules="plain")) == [""]
