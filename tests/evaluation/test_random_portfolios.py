import numpy as np
import pytest

import plugfolio
from plugfolio.cache import Cache
from plugfolio.engine.replay import Replay
from plugfolio.evaluation.metrics import returns_of
from plugfolio.evaluation.random_portfolios import RandomPortfolios, rank_among
from plugfolio_strategies.equal_weight import EqualWeight
from plugfolio_strategies.sign import Sign
from plugfolio_strategies.top_k import TopK
from tests.evaluation.comparing import compared, momentum

START = 60
MARKET = plugfolio.simulate(12, 160)
COSTLY = plugfolio.Account(commission_bps=30)


class Best(plugfolio.SignalStrategy):
    def weights(self, scores):
        return {scores.idxmax(): 1}


def drawn(market, scores, strategy=TopK, threads=1):
    free = Replay(market, START, COSTLY.free())
    signals = plugfolio.Signals.of(market, scores)
    portfolios = RandomPortfolios(free, START, 20, 0, Cache(False))
    return portfolios.returns(strategy, {}, signals, threads)


def test_draws_that_are_decided_in_python_are_the_same_on_any_number_of_cores():
    class Best(plugfolio.SignalStrategy):
        def weights(self, scores):
            return {scores.idxmax(): 1.0}

    market = plugfolio.simulate(5, 120)
    study = plugfolio.Study(market).add("m", "momentum", strategy=Best)
    one, two = (study.run(jobs=jobs, cache=False).tables["random"] for jobs in (1, 2))
    assert one["sharpe"].nunique() > 10 and one.equals(two)


def test_on_noise_slow_and_crowded_models_rank_high_one_time_in_twenty():
    ranks = []
    for seed in range(100):
        market = plugfolio.simulate(16, 260, seed=seed)
        free, costly = Replay(market, START, COSTLY.free()), Replay(market, START, COSTLY)
        fixed = np.tile(np.random.default_rng(seed).normal(size=16), (260, 1))
        theirs = drawn(market, fixed)
        for scores in (fixed, -fixed, momentum(market, START), -momentum(market, START)):
            signals = plugfolio.Signals.of(market, scores)
            gross, net = (returns_of(replay.equity(TopK, {}, signals)) for replay in (free, costly))
            ranks.append(rank_among(theirs, gross, net, 252, 0).figures["random_rank"])
    # Beating all of 20 draws has a chance of 1 in 21.
    assert 0.02 <= np.mean(np.array(ranks) == 1) <= 0.08
    assert np.mean(ranks) == pytest.approx(0.5, abs=0.04)


def test_models_with_one_strategy_share_their_draws(monkeypatch):
    calls, equity = [], Replay.equity
    monkeypatch.setattr(Replay, "equity", lambda *given: calls.append(1) or equity(*given))
    scores = {str(bars): momentum(MARKET, bars) for bars in (1, 5, 20)}
    found = compared(MARKET, scores, start=START, random_portfolios=50)
    assert found.tables["random"].groupby("name").size().tolist() == [50] * 3
    assert len(calls) < 2 * 50


@pytest.mark.parametrize("strategy", [TopK, Sign])
def test_draws_do_not_depend_on_the_number_of_threads(strategy):
    scores = momentum(MARKET, 5)
    assert (drawn(MARKET, scores, strategy) == drawn(MARKET, scores, strategy, threads=3)).all()


def test_draws_for_a_timing_model_are_in_the_market_as_often_as_it_is():
    market = plugfolio.simulate(1, 400)
    scores = np.random.default_rng(0).random(market.shape) - 0.2
    # A position is exposed on the day that it is bought and on the day that it is sold.
    assert np.mean(drawn(market, scores, Sign) == 0) == pytest.approx(0.2**2, abs=0.025)


def test_draws_are_silent_where_a_sparse_model_is():
    scores = momentum(MARKET, 5).copy()
    scores[: START + 50] = np.nan
    returns = drawn(MARKET, scores)
    assert not returns[:50].any()
    assert returns[50:].all()


def test_a_strategy_that_ignores_scores_has_no_rank():
    found = compared(MARKET, {"m": momentum(MARKET, 5)}, EqualWeight, random_portfolios=5)
    assert np.isnan(found.metrics.loc["m", "random_rank"])
    assert "trade alike" in found.notes["m"][0]


class Sticky(plugfolio.Allocator):
    def allocate(self, day):
        return 0.9 * day.weights + 0.1 * (day.scores == np.nanmax(day.scores))


class ReadsTheBroker(plugfolio.SignalStrategy):
    def weights(self, scores):
        held = [feed._name for feed in self.datas if self.getposition(feed)]
        return {scores[held].idxmax() if held else scores.idxmin(): 0.5, scores.idxmax(): 0.5}


@pytest.mark.parametrize("strategy", [Sticky, ReadsTheBroker])
def test_a_strategy_that_reads_its_holdings_gets_the_ladder_and_fewer_draws(strategy):
    found = compared(MARKET, {"m": momentum(MARKET, 5)}, strategy)
    assert found.tables["ladder"].step.tolist() == ["forecast", "delay", "rules", "costs"]
    assert len(found.tables["random"]) == 20


def test_on_a_large_market_a_slow_strategy_is_ranked_on_request(monkeypatch):
    monkeypatch.setattr("plugfolio.evaluation.replays._SMALL_MARKET", 1000)
    scores = {"m": momentum(MARKET, 5)}
    assert "random_portfolios" in compared(MARKET, scores, Best).notes["m"][0]
    assert len(compared(MARKET, scores, Best, random_portfolios=3).tables["random"]) == 3


def test_a_slow_strategy_that_rebalances_often_is_ranked_only_if_it_has_a_lead(monkeypatch):
    monkeypatch.setattr("plugfolio.evaluation.replays._MANY_REBALANCES", 5)
    foresight = np.nan_to_num(plugfolio.Target.of(MARKET).values)
    found = compared(MARKET, {"ahead": foresight, "behind": -foresight}, Best)

    assert set(found.tables["random"]["name"]) == set(found.tables["starts"]["name"]) == {"ahead"}
    assert "random_portfolios" in " ".join(found.notes["behind"])


def test_a_strategy_that_fails_on_random_scores_keeps_its_result():
    class Picky(Best):
        def weights(self, scores):
            assert scores.max() > 1
            return super().weights(scores)

    found = compared(MARKET, {"m": 5 + momentum(MARKET, 5)}, Picky, random_portfolios=3)
    assert np.isfinite(found.metrics.loc["m", "sharpe"])
    assert "AssertionError" in found.notes["m"][0]
