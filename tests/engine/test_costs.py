"""Fees, slippage, the volume cap, shorts and ruin."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import plugfolio
from tests.engine.markets import NAN, fills, market, run, targets

ROUND_TRIP = {0: lambda s: s.buy(size=50), 1: lambda s: s.close()}


@pytest.mark.parametrize(
    ("keys", "fees"),
    [
        ({"commission_bps": 10}, [5, 5]),
        ({"commission_bps": {"buy": 5, "sell": 15}}, [2.5, 7.5]),
        ({"flat_fee": 4.95}, [4.95, 4.95]),
        ({"commission_bps": {"buy": 5, "sell": 15}, "min_fee": 5}, [5, 7.5]),
    ],
)
def test_each_order_pays_its_fee_once(keys, fees):
    result = run(market([100] * 3), ROUND_TRIP, **keys)
    assert result.orders.fee.tolist() == pytest.approx(fees)
    assert result.equity.iloc[-1] == pytest.approx(10_000 - sum(fees))


def test_half_of_equity_in_a_stock_is_not_leveraged():
    steps = {0: lambda s: s.order_target_percent(target=0.5)}
    assert run(market([100, 100, 110]), steps).equity.iloc[-1] == 10_500


def test_slippage_is_paid_on_flat_bars_too():
    prices = market([100] * 3, high=[100] * 3, low=[100] * 3)
    assert fills(run(prices, ROUND_TRIP, slippage_bps=100)) == [
        (1, "A", 50, 101),
        (2, "A", -50, 99),
    ]


def test_slippage_stops_at_a_limit_orders_price():
    steps = {0: lambda s: s.buy(size=5, price=100.25, exectype=bt.Order.Limit)}
    assert fills(run(market([100, 100]), steps, slippage_bps=100)) == [(1, "A", 5, 100.25)]


@pytest.mark.parametrize("strategy", [{0: lambda s: s.buy(size=100)}, targets({0: {"A": 0.1}})])
def test_volume_cap_reads_only_earlier_bars_and_the_rest_waits(strategy):
    prices = market([10] * 4, volume=[100, 300, 1e6, 1e6])
    result = run(
        prices, strategy, {} if isinstance(strategy, dict) else {"every": 9}, volume_cap=0.25
    )
    assert fills(result) == [(1, "A", 25, 10), (2, "A", 50, 10), (3, "A", 25, 10)]
    assert result.orders.reason.tolist() == ["volume cap", "volume cap", ""]


def test_volume_cap_averages_twenty_bars_and_is_shared_by_a_bars_orders():
    prices = market([1] * 23, volume=[1e6] + [400] * 22)
    result = run(prices, {20: lambda s: [s.buy(size=70), s.buy(size=70)]}, volume_cap=0.25)
    assert [shares for _, _, shares, _ in fills(result)] == [70, 30, 40]


def test_short_is_cut_to_the_gross_limit_and_ruin_stops_the_account():
    steps = {0: lambda s: s.sell(size=10_000), 3: lambda s: s.buy(size=1)}
    result = run(market([100, 100, 300, 900, 50]), steps)
    assert fills(result) == [(1, "A", -200, 100)]
    assert result.orders.reason.tolist() == ["gross exposure limit"]
    assert result.equity.tolist() == [10_000, 10_000, -30_000, -30_000, -30_000]
    assert result.settlements.reason.tolist() == ["ruin"]
    assert any("Ruin" in note and "2024-01-03" in note for note in result.notes)


def test_borrowing_is_charged_by_the_calendar_day():
    over_a_weekend = market([100] * 3, first="2024-01-04")
    result = run(over_a_weekend, {0: lambda s: s.sell(size=73)}, borrow_bps=500)
    assert result.equity.iloc[-1] == pytest.approx(10_000 - 7_300 * 0.05 * 3 / 365)


def test_free_borrowing_is_pointed_out():
    result = run(market([100] * 2), {0: lambda s: s.sell(size=5)})
    assert any("borrow_bps" in note for note in result.notes)


def test_without_shorts_a_sale_stops_at_flat():
    steps = {0: lambda s: s.buy(size=5), 1: lambda s: s.sell(size=8)}
    result = run(market([10] * 3), steps, shorts=False)
    assert result.orders[["shares", "reason"]].to_numpy().tolist() == [[5, ""], [-5, "no shorting"]]


def test_fractional_account_trades_fractions():
    steps = {0: lambda s: s.order_target_percent(target=0.5)}
    assert fills(run(market([40_000] * 2), steps, fractional=True)) == [(1, "A", 0.125, 40_000)]


def test_free_account_keeps_the_rules_and_drops_every_cost():
    account = plugfolio.Account(cash=10_000, flat_fee=1).free()
    result = plugfolio.backtest(
        market({"600000.SH": [10] * 3}),
        targets({0: {"600000.SH": 0.55}, 1: {}}),
        **account.model_dump(),
    )
    assert result.orders.shares.tolist() == [500, -500]
    assert result.equity.iloc[-1] == 10_000


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"comission_bps": 3}, 'Did you mean "commission_bps"'),
        ({"commission_bps": -1}, "commission_bps is -1"),
        ({"commission_bps": {"buy": 5}}, "both sides"),
        ({"volume_cap": True}, "false for no cap"),
        ({"volume_cap": 0}, "false for no cap"),
        ({"cash": float("nan")}, "cash is nan"),
        ({"rules": "cnn"}, 'Did you mean "cn"'),
        ({"rules": {"lots": 100}}, "rules.lots"),
        ({"rules": {"symbols": "("}}, "regular expression"),
        ({"start": "2030-01-01"}, "no bars"),
        ({"end": "soon"}, "Give a date"),
        ({"analyzers": ["sharpe"]}, "Give a class"),
    ],
)
def test_bad_settings_are_named(keys, message):
    with pytest.raises(plugfolio.InputError, match=message):
        run(market([10, 10]), {}, **keys)


def test_fractional_position_closes_exactly():
    prices = market([10, 7.3, 6.1, 6.1], factor=[1, 1.37, 1.37 * 1.19, 1.37 * 1.19])
    result = run(prices, {0: lambda s: s.buy(size=3.3), 2: lambda s: s.close()}, fractional=True)
    assert result.next_orders.empty
    assert not result.strategy.position


ROTATING = {0: {"A": -0.6}, 1: {"B": -0.6}}


def own_targets(weights):
    return lambda s: [s.order_target_percent(d, weights.get(d._name, 0)) for d in s.datas]


@pytest.mark.parametrize(
    "strategy", [targets(ROTATING), {bar: own_targets(day) for bar, day in ROTATING.items()}]
)
@pytest.mark.parametrize(("old_price", "new_short"), [(10, -600), (NAN, -400)])
def test_gross_limit_leaves_out_a_short_that_is_covered_at_the_same_open(
    strategy, old_price, new_short
):
    result = run(market({"A": [10, 10, old_price], "B": [10] * 3}), strategy, max_gross=1)
    assert (2, "B", new_short, 10) in fills(result)


def test_impact_is_volatility_times_the_root_of_the_share_of_volume():
    prices = market([100, 102, 99.96, 100], volume=[400, 400, 400, 1e9])
    order = run(prices, {2: lambda s: s.buy(size=25)}, impact=2, slippage_bps=10).orders.iloc[0]
    assert order.price == pytest.approx(100 * (1 + 0.001 + 2 * 0.02 * (25 / 400) ** 0.5))
    assert order.slippage == pytest.approx(25 * (order.price - 100))


def test_an_order_that_is_cut_has_the_impact_of_what_filled():
    prices = market([100, 102, 99.96, 100], volume=[400] * 4)
    order = run(prices, {2: lambda s: s.buy(size=90)}, impact=1, volume_cap=0.04).orders.iloc[0]
    assert (order.wanted, order.shares, order.price) == (90, 16, pytest.approx(100.4))


def test_impact_without_volumes_is_refused():
    with pytest.raises(plugfolio.InputError, match="needs volumes"):
        run(market([1, 1]), {}, impact=1)


@pytest.mark.parametrize(("size", "status"), [(1.9, "cut"), (2, "filled"), (2 - 1e-9, "filled")])
def test_a_dropped_fraction_of_a_share_is_a_cut(size, status):
    orders = run(market([10, 10]), {0: lambda s: s.buy(size=size)}).orders
    assert (orders.status[0], orders.wanted[0]) == (status, size)


def test_a_refused_order_keeps_its_side_and_size():
    orders = run(market([10, np.nan]), {0: lambda s: s.sell(size=7)}).orders
    assert orders[["shares", "wanted", "slippage"]].to_numpy().tolist() == [[0, -7, 0]]


def test_risk_free_rates_hold_from_their_dates():
    days = pd.bdate_range("2024-01-01", periods=5)
    account = plugfolio.Account(risk_free=pd.Series([0.03, 0.02, 0.02], days[[3, 1, 2]]))
    assert account.risk_free_on(days).tolist() == [0.02, 0.02, 0.02, 0.03, 0.03]
    assert plugfolio.Account.model_validate_json(account.model_dump_json()) == account
    with pytest.raises(plugfolio.InputError, match="risk_free is 5"):
        plugfolio.Account.of(risk_free=5)
