"""Each kind of instrument gets its own rules."""

from dataclasses import replace

import numpy as np
import pytest

import plugfolio
from tests.engine.markets import fills, market, run

ROUND_TRIP = {0: lambda s: s.buy(size=1050.5), 1: lambda s: s.close()}


@pytest.mark.parametrize(
    ("symbol", "rules", "shares", "tax_bps"),
    [
        ("510300.SH", "auto", 1000, 0),
        ("510300", "cn", 1000, 0),
        ("sz159915", "auto", 1000, 0),
        ("600000.SH", "auto", 1000, 5.1),
        ("900901.SH", "auto", 1000, 5),
        ("000300.SH", "auto", 1050.5, 0),
        ("BTC-USD", "auto", 1050.5, 0),
        ("BRK-B", "auto", 1050, 0),
    ],
)
def test_lots_and_taxes(symbol, rules, shares, tax_bps):
    sale = run(market({symbol: [5] * 3}), ROUND_TRIP, rules=rules, min_fee=0).orders.iloc[-1]
    assert (sale.shares, sale.fee) == (-shares, pytest.approx(5 * shares * tax_bps / 1e4))


def test_six_digits_alone_are_not_taken_for_an_a_share():
    prices, buy = market({"005000": [700, 700], "000660": [900, 900]}), {0: lambda s: s.buy(size=3)}
    with pytest.raises(plugfolio.InputError, match='rules = "plain"'):
        run(prices, buy)
    assert [len(fills(run(prices, buy, rules=rules))) for rules in ("plain", "cn")] == [1, 0]


def test_two_currencies_are_refused():
    with pytest.raises(plugfolio.InputError, match="two currencies"):
        run(market({"BP.L": [1, 1], "7203.T": [1, 1]}), {})


def locked_opens_bought(closes, true_levels):
    """The last bar opens one cent under the limit that raw prices would have."""
    prices = replace(market({"600000.SH": closes}), true_levels=true_levels)
    return len(fills(run(prices, {len(closes) - 2: lambda s: s.buy(size=100)})))


def test_limits_are_found_in_adjusted_and_rounded_prices():
    assert locked_opens_bought([3.0, 3.0, 3.29], true_levels=True) == 1
    assert locked_opens_bought([3.0, 3.0, 3.29], true_levels=False) == 0
    assert locked_opens_bought([3.0, 3.0, 3.25], true_levels=False) == 1


def test_an_earlier_close_just_past_its_limit_shows_that_prices_were_adjusted():
    assert locked_opens_bought([2.72, 3.0, 3.0, 3.29], true_levels=True) == 0
    assert locked_opens_bought([2.73, 3.0, 3.0, 3.29], true_levels=True) == 1


def test_every_lock_survives_adjusting_and_rounding():
    rng = np.random.default_rng(0)
    raw, scale = rng.uniform(4, 60, 300).round(2), rng.uniform(0.2, 3, 300)
    pairs = (np.c_[raw, np.floor(raw * 110 + 0.5) / 100] * scale[:, None]).round(2)
    prices = market({f"600{n:03}.SH": pair for n, pair in enumerate(pairs)})
    everything = {0: lambda s: [s.buy(feed, size=100) for feed in s.datas]}
    orders = run(replace(prices, true_levels=False), everything, cash=1e8).orders
    assert (orders.reason == "limit up").all()
