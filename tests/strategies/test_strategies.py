"""What each built-in strategy holds."""

import backtrader as bt
import numpy as np
import pytest

import plugfolio
from plugfolio_strategies.equal_weight import EqualWeight
from plugfolio_strategies.long_short import LongShort
from plugfolio_strategies.optimised import Optimised
from plugfolio_strategies.selection import best
from plugfolio_strategies.sign import Sign
from plugfolio_strategies.top_k import TopK
from tests.engine.markets import NAN, fills, market, noise, run, targets


def held(strategy, scores, closes=None, **params):
    """The weights after each day's decision, on flat prices. Symbols are A, B, C and so on."""
    scores = np.array([*scores, scores[-1]], float)
    flat = {chr(65 + column): [1] * len(scores) for column in range(scores.shape[1])}
    result = run(market(flat | (closes or {})), strategy, {"every": 1, **params}, signals=scores)
    days = [result.holdings[result.holdings.date == day] for day in result.equity.index[1:]]
    return [dict(zip(day.symbol, (day.value / 10_000).round(2), strict=True)) for day in days]


def names(days):
    return ["".join(day) for day in days]


def test_best_matches_a_stable_sort():
    rng = np.random.default_rng(0)
    scores = rng.choice([-np.inf, -1, 0, 1, 2, np.inf, NAN], (300, 9))
    counts = rng.integers(0, 12, 300)
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    np.testing.assert_array_equal(
        best(scores, counts), (ranks < counts[:, None]) & ~np.isnan(scores)
    )


def test_top_k_holds_the_best_equally_and_ties_break_by_symbol():
    assert held(TopK, [[1, 3, 1, 0], [NAN, NAN, NAN, -5]], k=2) == [{"A": 0.5, "B": 0.5}, {"D": 1}]


def test_top_k_rebalances_every_so_many_bars():
    assert names(held(TopK, [[1, 0], [0, 1], [0, 1], [1, 0]], k=1, every=2)) == list("AABB")


@pytest.mark.parametrize(("listed", "expected"), [(3, 1), (24, 4), (300, 50)])
def test_default_k_is_a_fifth_of_the_eligible(listed, expected):
    prices = market({f"S{n}": [1, 1] if n < listed else [NAN, 1] for n in range(300)})
    assert len(run(prices, TopK, signals=noise(prices, abstain=0)).holdings) == expected


def test_k_that_covers_every_symbol_is_a_warning():
    prices = plugfolio.simulate(5, 20)

    def warned(k):
        notes = run(prices, TopK, {"k": k}, signals=noise(prices, abstain=0)).notes
        return any("cannot affect" in note for note in notes)

    assert (warned(50), warned(4)) == (True, False)


def test_replace_swaps_the_worst_holding_for_the_best_outsider():
    scores = [[6, 5, 4, 3, 2, 1]] + [[1, 2, 3, 4, 5, 6]] * 3
    days = held(TopK, scores, k=3, replace=1)
    assert names(days) == ["ABC", "BCF", "CEF", "DEF"]
    assert set(days[1].values()) == {0.33}


def test_holding_that_cannot_be_sold_keeps_its_slot_and_its_weight():
    scores = [[3, 2, 1, 0]] * 2 + [[0, 1, 3, 2]] * 3
    days = held(TopK, scores, {"A": [1, 1, NAN, NAN, 1, 1]}, k=2)
    assert days[2:] == [{"A": 0.5, "C": 0.5}, {"C": 0.5}, {"C": 0.5, "D": 0.5}]


def test_day_without_scores_puts_off_top_ks_rebalance():
    silent = [NAN, NAN]
    scores = [silent, [1, 0], silent, silent, [0, 1], [1, 0]]
    assert names(held(TopK, scores, k=1, every=3)) == ["", "A", "A", "A", "B", "B"]


def test_sign_holds_what_is_above_its_threshold_and_nothing_without_a_forecast():
    scores = [[0.3, 0.2, 0.1], [NAN] * 3, [0.3, -0.3, 0]]
    assert held(Sign, scores, threshold=0.1) == [{"A": 0.5, "B": 0.5}, {}, {"A": 1}]
    assert held(Sign, scores, threshold=0.1, short=True)[-1] == {"A": 0.5, "B": -0.5}


def test_long_short_is_half_long_and_half_short():
    days = held(LongShort, [[5, 4, 3, 2, 1], [1, NAN, 1, NAN, 1]], k=2)
    assert days == [{"A": 0.25, "B": 0.25, "D": -0.25, "E": -0.25}, {"A": 0.5, "C": -0.5}]


def test_equal_weight_needs_no_model_but_top_k_does():
    prices = market({"A": [1, 1], "B": [2, 2]})
    assert run(prices, EqualWeight).holdings.value.tolist() == [5_000, 5_000]
    with pytest.raises(plugfolio.InputError, match="needs scores"):
        run(prices, TopK)


def test_subclass_can_adjust_a_built_ins_weights():
    class Half(TopK):
        def weights(self, scores):
            return super().weights(scores) / 2

    class Reversed(TopK):
        params = (("k", 1),)

        def weight_table(self, scores, slots):
            return super().weight_table(-scores, slots) * self.p.k / 2

    assert held(Half, [[1, 2, 3]], k=2) == [{"B": 0.25, "C": 0.25}]
    assert held(Reversed, [[NAN, 2, 3]]) == [{"B": 0.5}]


@pytest.mark.parametrize(
    ("weight", "bar", "exit"),
    [
        (0.5, (100, 112, 99), (-50, 110, "take profit")),
        (0.5, (100, 112, 90), (-50, 95, "stop loss")),
        (0.5, (80, 112, 80), (-50, 80, "stop loss")),
        (-0.5, (100, 106, 99), (50, 105, "stop loss")),
        (-0.5, (100, 101, 85), (50, 90, "take profit")),
    ],
)
def test_exits(weight, bar, exit):
    columns = {name: [100, 100, at] for name, at in zip(("open", "high", "low"), bar, strict=True)}
    params = {"every": 9, "stop_loss": 0.05, "take_profit": 0.1}
    result = run(market([100] * 3, **columns), targets({0: {"A": weight}}), params)
    assert (*fills(result)[-1][2:], result.orders.reason.iloc[-1]) == exit


def test_volatility_target_is_met_and_never_borrows():
    prices = plugfolio.simulate(6, 600)

    def volatility(target):
        params = {"volatility_target": target}
        equity = run(prices, EqualWeight, params, start=prices.dates[60], cash=1e6).equity
        return equity.pct_change().std() * np.sqrt(252)

    assert volatility(0.05) == pytest.approx(0.05, rel=0.1)
    assert volatility(1) == volatility(None)


@pytest.mark.parametrize(
    ("method", "power"),
    [("inverse-volatility", 1), ("risk-parity", 1), ("minimum-variance", 2), ("hrp", 2)],
)
def test_optimised_weights_of_independent_stocks_follow_their_risk(method, power):
    risks = np.array([0.01, 0.015, 0.02])
    closes = 50 * np.exp((np.random.default_rng(0).normal(size=(3000, 3)) * risks).cumsum(axis=0))
    prices = market(dict(zip("ABC", closes.T, strict=True)) | {"new": [NAN] * 2995 + [9] * 5})
    params = {"k": 4, "method": method, "lookback": 3000}
    result = run(
        prices,
        Optimised,
        params,
        signals=noise(prices, abstain=0),
        start=prices.dates[-1],
        cash=1e8,
    )
    expected = 0.75 * risks**-power / (risks**-power).sum()
    np.testing.assert_allclose(result.next_orders.weight, [*expected, 0.25], atol=0.02)


def test_inverse_volatility_weights_are_skfolio_s():
    from skfolio.optimization import InverseVolatility

    prices = plugfolio.simulate(6, 300)
    scores, last = noise(prices, abstain=0), prices.dates[-1]
    result = run(prices, Optimised, {"k": 6}, signals=scores, start=last, fractional=True)
    expected = InverseVolatility().fit(prices.array("returns")[-250:]).weights_
    np.testing.assert_allclose(result.next_orders.weight, expected, rtol=1e-9)


def test_forecast_that_knows_the_future_wins_and_noise_does_not():
    prices = plugfolio.simulate(20, 200)
    tomorrow = prices.frame("open").pct_change().shift(-2).to_numpy()
    gains = [
        run(prices, TopK, {"every": 1}, signals=scores, cash=1e6).equity.iloc[-1] / 1e6
        for scores in (tomorrow, noise(prices))
    ]
    assert gains[0] > 10 > 1.5 > gains[1]


@pytest.mark.parametrize(
    ("strategy", "params", "message"),
    [
        (TopK, {"k": 0}, "k = 0"),
        (TopK, {"k": 2.5}, "k = 2.5"),
        (TopK, {"evry": 5}, 'Did you mean "every"'),
        (TopK, {"stop_loss": 5}, "stop_loss = 5"),
        (Sign, {"threshold": NAN}, "threshold = nan"),
        (Optimised, {"method": "magic"}, "risk-parity"),
        (plugfolio.SignalStrategy, {}, "must define weights"),
        (targets({0: {"A": NAN}}), {}, "not a finite number on 2024-01-01"),
        (targets({0: {"a": 1}}), {}, 'Did you mean "A"'),
        (targets({0: None}), {}, "returned NoneType"),
        (object, {}, "not a strategy"),
    ],
)
def test_mistakes_are_named(strategy, params, message):
    with pytest.raises(plugfolio.InputError, match=message):
        run(market([1, 1]), strategy, params, signals=np.ones((2, 1)))


def test_empty_universe_is_sold_but_a_silent_model_is_waited_for():
    scores = np.array([[1], [NAN], [NAN], [NAN]])
    silent = run(market([10] * 4), TopK, {"every": 1}, signals=scores)
    assert fills(silent) == [(1, "A", 1000, 10)]
    assert "3 of 4 rebalances had no score" in silent.notes[-1]
    filtered = plugfolio.Signals(scores, ~np.isnan(scores))
    assert fills(run(market([10] * 4), TopK, {"every": 1}, signals=filtered))[1:] == [
        (2, "A", -1000, 10)
    ]


class Best(plugfolio.SignalStrategy):
    def weights(self, scores):
        return {scores.idxmax(): 1}


def test_weights_is_not_asked_about_no_scores():
    assert names(held(Best, [[1], [NAN]], when_silent="cash")) == ["A", ""]


def test_first_rebalance_comes_as_soon_as_the_strategys_indicators_are_ready():
    class Warming(Best):
        def __init__(self):
            self.mean = bt.ind.SMA(period=3)

    assert fills(run(market([10] * 6), Warming, {"every": 100})) == [(3, "A", 1000, 10)]
