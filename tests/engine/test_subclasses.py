"""A subclass of `SignalStrategy` that only sets weights is replayed, whatever it then reads."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import trade
from plugfolio_strategies.top_k import TopK
from tests.engine.markets import noise, rough_market

MARKET = rough_market(0, days=70)
SIGNALS, ACCOUNT, START = noise(MARKET), plugfolio.Account(rules="cn", settle_after=9), 5
# Each gives a number, or does something, that needs backtrader.
READS = {
    "value": lambda self: self.broker.getvalue() / 1e6,
    "position": lambda self: sum(self.getposition(feed).price for feed in self.datas),
    "price": lambda self: np.nan_to_num(self.data.close[-1]),
    "length": len,
    "line": lambda self: self.lines[0][0] / 7,
    "date": lambda self: self.datetime.date().day / 31,
    "observer": lambda self: self.stats.broker.value[0] / 1e3,
    "orders": lambda self: (len(self._orders) + 2 * len(self._orderspending)) / 7,
    "own order": lambda self: self.order_target_size(self.datas[1], 100 * len(self)) is None,
}


def same_as_in_backtraders_loop(strategy, params):
    expected = trade(MARKET, strategy, params, SIGNALS, START, ACCOUNT)
    replay = Replay(MARKET, START, ACCOUNT)
    assert replay.supports(strategy)
    assert expected.equity.nunique() > 10
    np.testing.assert_array_equal(replay.equity(strategy, params, SIGNALS), expected.equity)
    found = replay.backtest(strategy, params, SIGNALS)
    for table in ("orders", "holdings", "next_orders"):
        pd.testing.assert_frame_equal(getattr(found, table), getattr(expected, table))
    assert found.notes == expected.notes
    for ours, theirs in zip(
        replay.schedule(strategy, params, SIGNALS)[:5], replay.copied(expected), strict=False
    ):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("since", [0, 7])
def test_weights_may_read_backtrader_from_any_rebalance_on(read, since):
    class Reads(plugfolio.SignalStrategy):
        calls = 0

        def weights(self, scores):
            self.calls += 1
            seen = READS[read](self) if self.calls > since else 0
            return dict.fromkeys(scores.nlargest(3).index, 0.2 + seen % 0.1)

    same_as_in_backtraders_loop(Reads, {"every": 3, "stop_loss": 0.04})


@pytest.mark.parametrize("above", [-9, 2.3])
def test_a_table_that_reads_the_account_gets_that_of_each_day(above):
    class Reads(TopK):
        def weight_table(self, scores, slots):
            stake = 0.3 + self.broker.getvalue() % 0.5 if (scores > above).any() else 0.5
            return stake * super().weight_table(scores, slots)

    assert np.nanmax(SIGNALS.scores[START]) < 2.3 < np.nanmax(SIGNALS.scores[START:])
    same_as_in_backtraders_loop(Reads, {"every": 1})


def test_slots_may_read_the_feeds():
    class Third(TopK):
        def slots(self, eligible):
            return np.full_like(eligible, len(self.datas) // 3)

    same_as_in_backtraders_loop(Third, {})


def test_backtrader_is_built_only_if_it_is_read_and_no_day_is_asked_twice(monkeypatch):
    asked = Counter()

    class Late(plugfolio.SignalStrategy):
        params = (("since", 0),)

        def weights(self, scores):
            asked[len(self.history)] += 1
            return {scores.idxmax(): 0.9 if len(asked) > self.p.since and self.position else 0.5}

    replay = Replay(MARKET, START, ACCOUNT)
    replay.equity(Late, {"since": 9}, SIGNALS)
    assert asked == Counter(range(START + 1, len(MARKET) + 1))
    monkeypatch.setattr("plugfolio.engine.adapter.replayed.MarketCerebro", None)
    assert np.ptp(replay.equity(Late, {"since": 999}, SIGNALS)) > 0


def test_a_subclass_with_a_table_is_asked_for_many_days_at_once():
    days = []

    class Halved(TopK):
        def weight_table(self, scores, slots):
            days.append(len(scores))
            return super().weight_table(scores, slots) / 2

    found = Replay(MARKET, START, ACCOUNT).equity(Halved, {"every": 1}, SIGNALS)
    assert len(days) < 6 < max(days)
    expected = trade(MARKET, Halved, {"every": 1}, SIGNALS, START, ACCOUNT).equity
    np.testing.assert_array_equal(found, expected)
