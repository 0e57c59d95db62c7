"""The lead against the account's size, and against the starting bar."""

import pytest

import plugfolio
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import buy_and_hold
from plugfolio.evaluation.metrics import summary
from plugfolio_strategies.top_k import TopK
from tests.evaluation.comparing import compared, momentum

MARKET, START = plugfolio.simulate(12, 160), 60
SCORES = momentum(MARKET, 5)


def annual(backtest):
    return summary(backtest.equity, 252)["arr"]


def traded(start, account):
    signals = plugfolio.Signals.of(MARKET, SCORES)
    return annual(Replay(MARKET, start, account).backtest(TopK, {}, signals))


@pytest.fixture(scope="module")
def tables():
    return compared(MARKET, {"m": SCORES}, start=START, random_portfolios=0).tables


def test_each_size_is_a_backtest_with_impact_and_larger_ones_earn_less(tables):
    capacity = tables["capacity"]
    assert capacity.cash.tolist() == [1e5, 1e6, 1e7, 1e8, 1e9]
    assert capacity.lead[:3].is_monotonic_decreasing
    for row in capacity.itertuples():
        assert row.arr == pytest.approx(traded(START, plugfolio.Account(cash=row.cash, impact=1)))


def test_each_start_is_a_backtest_beside_buy_and_hold_from_that_bar(tables):
    account = plugfolio.Account()
    assert tables["starts"].date.tolist() == MARKET.dates[START : START + 5].tolist()
    for row in tables["starts"].itertuples():
        start = START + row.offset
        held = annual(buy_and_hold(MARKET, start, account))
        assert row.lead == pytest.approx(traded(start, account) - held)
