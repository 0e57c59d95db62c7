"""On rough random markets: the engine, a plain ledger, the replay and a shorter run all agree."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plugfolio
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import buy_and_hold, trade
from plugfolio_strategies.equal_weight import EqualWeight
from plugfolio_strategies.long_short import LongShort
from plugfolio_strategies.optimised import Optimised
from plugfolio_strategies.sign import Sign
from plugfolio_strategies.top_k import TopK
from tests.engine.markets import fills, noise, rough_market
from tests.engine.reference import PlainLedger


class Sticky(plugfolio.Allocator):
    def allocate(self, day):
        scores = np.nan_to_num(day.scores)
        return (day.weights + scores / (np.abs(scores).sum() + 1)) / 2


class Breakout(bt.Strategy):
    def __init__(self):
        self.tops = [bt.ind.Highest(feed.close(-1), period=5) for feed in self.datas]

    def next(self):
        for feed, top in zip(self.datas, self.tops, strict=True):
            if feed.close[0] > top[0] and not self.getposition(feed):
                price = feed.close[0]
                size = 0.2 * self.broker.getvalue() / price
                self.buy_bracket(feed, size, price, stopprice=0.97 * price, limitprice=1.03 * price)


@pytest.mark.parametrize("rules", ["plain", "cn"])
@pytest.mark.parametrize("seed", range(12))
def test_engine_agrees_with_a_plain_ledger_to_the_cent(seed, rules):
    market = rough_market(seed)
    signals, k, every = noise(market, seed), 2 + seed % 4, 1 + seed % 5
    account = plugfolio.Account(cash=500_000, rules=rules, settle_after=9)
    result = trade(market, TopK, {"k": k, "every": every}, signals, 0, account)
    plain = PlainLedger(market, signals.scores, k, every, rules == "cn", 500_000, 9)
    assert sorted(fill[:3] for fill in fills(result)) == sorted(plain.fills)
    np.testing.assert_allclose(result.equity, plain.equity, atol=0.005, rtol=0)


CHOICES = st.sampled_from(
    [
        (TopK, {}),
        (TopK, {"k": 4, "replace": 1}),
        (Sign, {"threshold": 0.5, "short": True}),
        (LongShort, {"k": 3, "replace": 2}),
        (EqualWeight, {}),
        (plugfolio.SignalStrategy.wrapping(Sticky), {}),
    ]
)
OVERLAYS = st.fixed_dictionaries(
    {"every": st.integers(1, 7) | st.just("week")},
    optional={
        "stop_loss": st.just(0.03),
        "take_profit": st.just(0.05),
        "volatility_target": st.just(0.1),
        "invested": st.floats(0.5, 3),
    },
)
ACCOUNTS = st.builds(
    plugfolio.Account,
    cash=st.sampled_from([3e4, 1e6]),
    rules=st.sampled_from(["plain", "cn"]),
    flat_fee=st.sampled_from([0, 2]),
    fractional=st.booleans(),
    impact=st.sampled_from([0, 1]),
    fill=st.sampled_from(["open", "close"]),
    borrow_bps=st.just(300),
    settle_after=st.just(8),
    delisting_recovery=st.just(0.5),
)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 99), CHOICES, OVERLAYS, ACCOUNTS)
def test_replay_equals_the_broker(seed, choice, overlays, account):
    market = rough_market(seed, days=70)
    job = choice[0], choice[1] | overlays, noise(market, seed)
    replay, result = Replay(market, 10, account), trade(market, *job, 10, account)
    assert replay.supports(job[0])
    np.testing.assert_allclose(replay.equity(*job), result.equity, atol=0.005, rtol=0)
    pd.testing.assert_frame_equal(replay.backtest(*job).orders, result.orders)

    worth = result.holdings.groupby("date").value.sum().reindex(result.cash.index, fill_value=0)
    np.testing.assert_allclose(result.cash + worth, result.equity, atol=0.005, rtol=0)
    broker = result.strategy.broker
    assert broker.getvalue(result.strategy.datas) == pytest.approx(result.equity.iloc[-1])


def test_replay_hands_a_strategy_that_needs_backtrader_to_it():
    class Idle(TopK):
        def next(self):
            if len(self) % 2:
                super().next()

    market, account = rough_market(0, days=40), plugfolio.Account()
    replay, signals = Replay(market, 5, account), noise(market)
    for strategy in (Idle, Breakout):
        assert not replay.supports(strategy)
        expected = trade(market, strategy, {}, signals, 5, account).equity
        assert expected.nunique() > 10
        np.testing.assert_array_equal(replay.equity(strategy, {}, signals), expected)


def test_one_replay_serves_many_threads():
    market = rough_market(1)
    replay = Replay(market, 5, plugfolio.Account())

    def equity(seed):
        return replay.equity(TopK, {"replace": 1}, noise(market, seed))

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal([*pool.map(equity, range(16))], [*map(equity, range(16))])


@pytest.mark.parametrize("rules", ["plain", "cn"])
@pytest.mark.parametrize(
    ("strategy", "params"),
    [
        (TopK, {"replace": 1, "stop_loss": 0.04, "volatility_target": 0.15, "every": 2}),
        (Optimised, {"k": 4, "every": 15}),
        (Breakout, {}),
        (None, {}),
    ],
)
def test_cutting_the_data_changes_nothing_earlier(strategy, params, rules):
    market = rough_market(3, symbols=20, days=90)
    scores = pd.DataFrame(noise(market).scores, columns=market.symbols)
    account = plugfolio.Account(rules=rules, settle_after=10)

    def run(stop):
        listed = np.array(market.symbols)[market.traded[:stop].any(axis=0)]
        known = market.cut(stop).select(listed)
        signals = plugfolio.Signals.of(known, scores.loc[: stop - 1, listed].to_numpy())
        if strategy is None:
            return buy_and_hold(known, 5, account)
        return trade(known, strategy, params, signals, 5, account)

    whole = run(len(market))
    halts = whole.orders.date[whole.orders.reason == "halted"][:2]
    for stop in (7, 20, 55, 80, *(market.dates.get_indexer(halts) + 1)):
        part = run(stop)
        pd.testing.assert_series_equal(part.equity, whole.equity[: stop - 5], check_exact=True)
        earlier = whole.orders[whole.orders.date < market.dates[stop]]
        pd.testing.assert_frame_equal(part.orders, earlier, check_exact=True)


def test_table_that_reads_down_its_columns_sees_no_later_day():
    class Peeks(plugfolio.TableAllocator):
        def weight_table(self, scores, slots):
            return (np.roll(scores, -1, axis=0) > 0) / scores.shape[1]

    market, account = rough_market(2, days=40), plugfolio.Account()
    job, replay = (Peeks, {}, noise(market)), Replay(market, 0, account)
    honest = trade(market, *job, 0, account).equity
    np.testing.assert_array_equal(replay.equity(*job), honest)
    np.testing.assert_array_equal(replay.backtest(*job).equity, honest)


class Erratic(bt.Strategy):
    """Orders of every kind at random, and checks backtrader's view of the account each bar."""

    params = (("seed", 0),)

    def start(self):
        self.rng, self.orders = np.random.default_rng(self.p.seed), [None]

    def next(self):
        assert self.broker.getvalue(self.datas) == pytest.approx(self.broker.getvalue())
        for column in self.rng.choice(len(self.datas), 3):
            feed, draw = self.datas[column], self.rng
            size, near = draw.uniform(1, 900), feed.close[0] * draw.normal(1, 0.02)
            place = [self.buy, self.sell][draw.integers(2)]
            match draw.integers(6):
                case 0:
                    self.order_target_percent(feed, draw.uniform(-0.2, 0.4))
                case 1:
                    self.close(feed)
                case 2:
                    self.cancel(self.orders[draw.integers(len(self.orders))])
                case 3:
                    exits = {"stopprice": 0.98 * near, "limitprice": 1.02 * near}
                    self.orders += self.buy_bracket(feed, size, near, **exits)
                case _:
                    terms = {"trailpercent": 0.02, "oco": self.orders[-1]}
                    self.orders.append(place(feed, size, near, near, draw.integers(7), **terms))


@pytest.mark.parametrize("rules", ["plain", "cn"])
@pytest.mark.parametrize("seed", range(6))
def test_orders_of_every_kind_stay_within_the_rules(seed, rules):
    market = rough_market(seed)
    result = plugfolio.backtest(
        market, Erratic, {"seed": seed}, rules=rules, settle_after=9, cash=3e5
    )
    done = result.orders[result.orders.shares != 0]
    cells = market.dates.get_indexer(done.date), market.positions(done.symbol)
    assert len(done) > 40
    assert market.traded[cells].all()
    low, high = market.array("raw_low")[cells], market.array("raw_high")[cells]
    assert done.price.between(low * 0.9994, high * 1.0006).all()
    spent = (done.shares * done.price + done.fee).sum()
    settled = (result.settlements.shares * result.settlements.price).sum()
    assert result.cash.iloc[-1] == pytest.approx(3e5 - spent + settled, abs=0.005, rel=0)
    if rules == "cn":
        assert (done.shares[done.shares > 0] % 100 == 0).all()
        assert result.holdings.shares.min() > 0
        assert result.cash.min() >= 0


def test_what_an_allocator_remembered_is_kept_with_its_backtest_but_never_pickled():
    class Learns(plugfolio.Allocator):
        def allocate(self, day):
            day.remember("unpicklable", lambda: lambda: None)
            return day.eligible / len(day.symbols)

    market = rough_market(0, days=20)
    result = Replay(market, 5, plugfolio.Account()).backtest(Learns, {}, None)
    assert list(result.memo) == ["unpicklable"]
    assert set(result.holdings.symbol) <= set(np.array(market.symbols)[market.eligible.any(axis=0)])
    assert pickle.loads(pickle.dumps(result)).memo == {}
