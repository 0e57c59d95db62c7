"""`cost-aware` learns what scores are worth, keeps to its limits and says when it cannot."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import plugfolio
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import buy_and_hold, next_orders, trade
from plugfolio.evaluation.turnover import turnover
from plugfolio_strategies.cost_aware.allocator import CostAware, NetReturn
from plugfolio_strategies.cost_aware.risk import FactorRisk, risk_on
from plugfolio_strategies.cost_aware.skill import expected_returns, worth_on
from plugfolio_strategies.top_k import TopK
from tests.engine.markets import noise, rough_market

START = 60
RICH = plugfolio.Account(cash=1e8)


def planted(ic=0.1, persistence=0.8, symbols=60, days=300, seed=0, names="S{:03}"):
    """A score of unit size adds `ic` deviations to the return of the bar after it can be traded."""
    rng = np.random.default_rng(seed)
    shocks = rng.normal(size=(3, days, symbols))
    scores = lfilter([np.sqrt(1 - persistence**2)], [1, -persistence], shocks[0], axis=0)
    sector = np.arange(symbols) % 4
    common = 0.01 * shocks[1][:, :1] + 0.006 * shocks[1][:, 1 + sector]
    returns = common + 0.015 * (shocks[2] + ic * np.roll(scores, 2, axis=0))
    close = rng.uniform(5, 40, symbols) * np.cumprod(1 + returns, axis=0)
    market = plugfolio.Market.from_arrays(
        pd.bdate_range("2020-01-01", periods=days),
        [names.format(n) for n in range(symbols)],
        close=close,
        volume=np.full(close.shape, 1e8),
        float_shares=np.tile(rng.uniform(1, 3, symbols) / close[0], (days, 1)),
    )
    sectors = {"sector": np.tile(sector, (days, 1))}
    market = market.with_columns(sectors, labels={"sector": tuple("abcd")})
    scores[:START] = np.nan
    return market, plugfolio.Signals.of(market, scores)


def watched(market, signals, account=RICH, **params):
    """The backtest, and each rebalance's day, weights before and weights after."""
    seen = []

    @dataclass
    class Watched(NetReturn):
        def allocate(self, day):
            seen.append((day, day.weights, super().allocate(day)))
            return seen[-1][-1]

    return Replay(market, START, account).backtest(Watched, params, signals), seen


def lead(result, market, account=RICH):
    return result.equity.iloc[-1] / buy_and_hold(market, START, account).equity.iloc[-1] - 1


@pytest.mark.parametrize("persistence", [0.0, 0.8])
def test_it_learns_the_planted_worth_and_how_fast_it_fades(persistence):
    day = watched(*planted(0.1, persistence, symbols=150, days=400), every=100)[1][-1][0]
    lives = np.array([1, 2, 3, 5, 8])
    expected = 0.1 / (1 - persistence * (1 - 1 / lives))
    np.testing.assert_allclose(worth_on(day, FactorRisk())[:5], expected, rtol=0.2)


def test_dearer_trading_lengthens_a_positions_life():
    worth = 0.05 / (1 - 0.9 * (1 - 1 / np.array([1, 2, 3, 5, 8, 12, 20, 30])))
    given = worth, np.arange(9.0), np.full(9, 0.02)
    lives = [expected_returns(*given, cost, 1)[1] for cost in (0, 0.002, 0.01)]
    assert 1 == lives[0] < lives[1] < lives[2]


def test_with_skill_and_high_costs_it_gains_where_top_k_loses():
    market, signals = planted(0.1)
    account = plugfolio.Account(cash=1e8, commission_bps=40)
    ours, theirs = (
        Replay(market, START, account).backtest(strategy, {"every": 1}, signals)
        for strategy in (CostAware, TopK)
    )
    assert lead(ours, market, account) > 0.02
    assert lead(theirs, market, account) < -0.02


@pytest.mark.parametrize("ic", [0, -0.1])
@pytest.mark.parametrize("seed", range(3))
def test_without_skill_it_sits_at_its_baseline(ic, seed):
    market, signals = planted(ic, seed=seed)
    result = watched(market, signals)[0]
    assert abs(lead(result, market)) < 0.02
    # Buying the first portfolio alone is a turnover of 0.53 a year here.
    assert turnover(result) < (1.5 if ic == 0 else 0.55)
    assert ic == 0 or "never proved" in " ".join(result.notes)


def test_every_limit_holds_at_every_rebalance():
    market, signals = planted(0.15)
    limits = {"max_weight": 0.05, "max_active": 0.025, "max_sector": 0.01, "max_turnover": 0.05}
    result, seen = watched(market, signals, **limits, tracking_error=0.02, risk_aversion=1)
    used = []
    for day, before, after in seen[1:]:
        index = market.array("float_shares")[day.row] * market.array("close")[day.row]
        active = after - index / index.sum()
        loadings, specific = risk_on(day, FactorRisk(), day.row).of(np.arange(len(after)))
        variance = active @ (loadings @ loadings.T + np.diag(specific)) @ active
        sectors = np.bincount(market.array("sector")[0], active)
        sizes = after, active, sectors, abs(after - before).sum() / 2, np.sqrt(252 * variance)
        used.append([np.abs(size).max() for size in sizes])
        assert after.min() >= 0
        assert 0.994 < after.sum() < 1 + 1e-9
    np.testing.assert_allclose(np.max(used, axis=0), [*limits.values(), 0.02], atol=2e-5)
    assert not any("conflict" in note for note in result.notes)


def test_the_membership_files_weights_outrank_floating_value():
    market, signals = planted(0, days=70)
    weights = np.tile(np.arange(1.0, 61), (70, 1))
    first = watched(market.with_columns({"weight": weights}), signals, max_active=0.001)[1][0]
    np.testing.assert_allclose(first[2], weights[0] / weights[0].sum(), atol=6e-4)


@pytest.mark.parametrize("more", [{}, {"max_turnover": 0.1, "max_sector": 0.03}])
def test_the_number_of_holdings_is_kept(more):
    market, signals = planted(0.1)
    result, seen = watched(market, signals, max_holdings=15, max_weight=0.1, **more)
    assert max(np.count_nonzero(after) for *_, after in seen) == 15
    assert lead(result, market) > 0.05
    assert not any("conflict" in note for note in result.notes)


def test_market_neutral_is_as_long_as_it_is_short():
    market, signals = planted(0.1)
    result, seen = watched(market, signals, market_neutral=True, max_weight=0.05)
    weights = np.array([after for *_, after in seen])
    assert np.abs(weights.sum(axis=1)).max() < 0.00251
    assert np.abs(weights).sum(axis=1).max() == pytest.approx(1, abs=2e-5)
    assert result.equity.iloc[-1] > 1.1e8
    assert abs(result.equity.pct_change().corr(market.frame("returns").mean(axis=1))) < 0.2


def test_a_small_account_is_invested_in_whole_lots_and_spares_its_fees():
    market, signals = planted(0.1, names="600{:03}.SH")
    account = plugfolio.Account(cash=60_000)
    result, seen = watched(market, signals, account)
    assert (result.orders.wanted % 100 == 0).all()
    assert (result.cash / result.equity).iloc[1:].mean() < 0.05
    assert lead(result, market, account) > 0.05
    ordered = result.orders[result.orders.date == market.dates[START + 1]]
    assert ordered.wanted @ ordered.price == pytest.approx(60_000 * seen[0][2].sum(), rel=0.02)
    dear = watched(market, signals, plugfolio.Account(cash=60_000, min_fee=50))[0]
    assert len(dear.orders) < len(result.orders) / 2


def test_a_large_account_trades_less_where_it_has_impact():
    market, signals = planted(0.1)
    small, large = (
        turnover(watched(market, signals, plugfolio.Account(cash=cash, impact=1))[0])
        for cash in (1e7, 1e10)
    )
    assert large < small / 2


def test_the_optimiser_expects_the_impact_that_the_broker_charges():
    market, signals = planted(0, days=62)
    account = plugfolio.Account(cash=1e10, impact=1, slippage_bps=0, fractional=True)
    result, seen = watched(market.cut(62), signals, account)
    day, _, weights = seen[0]
    orders = result.orders.query("status == 'filled'")
    columns = market.positions(orders.symbol)
    opened = orders.shares * orders.price - orders.slippage
    expected = (day.costs.impact * np.sqrt(weights))[columns]
    np.testing.assert_allclose(orders.slippage / opened, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("limits", "named"),
    [
        ({"max_weight": 0.01}, "full investment (40), together with max_weight"),
        ({"max_weight": 0.02, "max_active": 0.001}, "max_active"),
        (
            {"max_holdings": 5, "tracking_error": 0.01},
            "tracking_error (40), together with max_holdings",
        ),
        ({"max_turnover": 1e-4, "max_active": 0.002, "baseline": "equal-weight"}, "max_turnover"),
    ],
)
def test_a_conflict_of_limits_is_named(limits, named):
    result = watched(*planted(0.1, days=100), **limits)[0]
    assert any(f"could not keep to {named}" in note for note in result.notes)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"max_holdings": 10, "max_weight": 0.05}, "only 50% of the account"),
        ({"market_neutral": True}, "shorts = true"),
        ({"max_sector": 0.1}, "needs sectors"),
        ({"tracking_error": 4}, "tracking_error = 4"),
        ({"risk": "factr"}, 'Did you mean "factor"'),
        ({"risk": {"use": "factor", "factors": -1}}, "factors = -1"),
        ({"risk": object}, "estimate"),
    ],
)
def test_mistakes_are_named(params, message):
    market = rough_market(0, days=30)
    with pytest.raises(plugfolio.InputError, match=message):
        plugfolio.backtest(market, CostAware, params, signals=noise(market), rules="cn")


def test_the_risk_model_forecasts_the_variance_of_portfolios():
    market, _ = planted(0, days=500)
    loadings, specific = FactorRisk().estimate(market)
    sector = market.array("sector")[0]
    true = 0.01**2 + 0.006**2 * (sector[:, None] == sector) + 0.015**2 * np.eye(60)
    estimate = loadings @ loadings.T + np.diag(specific)
    for weights in (np.ones(60), (sector == 0) - 0.25, np.arange(60) // 4 % 2 - 0.5):
        assert weights @ estimate @ weights == pytest.approx(weights @ true @ weights, rel=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_on_a_rough_market_both_loops_a_shorter_run_and_a_real_account_agree(seed):
    market = rough_market(seed, symbols=25, days=90)
    ahead = market.frame("open").pct_change(fill_method=None).shift(-2).to_numpy()
    signals = plugfolio.Signals.of(market, 0.02 * noise(market, seed).scores + np.nan_to_num(ahead))
    account = plugfolio.Account(rules="cn", impact=1, settle_after=6, volume_cap=False)
    job = CostAware, {"max_active": 0.1, "max_turnover": 0.3}
    whole = Replay(market, 0, account).backtest(*job, signals)
    assert len(whole.orders) > 200
    pd.testing.assert_frame_equal(trade(market, *job, signals, 0, account).orders, whole.orders)
    part = Replay(market.cut(65), 0, account).backtest(*job, signals.cut(65))
    pd.testing.assert_series_equal(part.equity, whole.equity[:65], check_exact=True)
    held = part.next_orders.query("held > 0").set_index("symbol").held.to_dict()
    real = next_orders(
        market.cut(65), *job, signals.cut(65), account, held, part.cash.iloc[-1], start=0
    )
    pd.testing.assert_frame_equal(real.table, part.next_orders)


def test_it_never_asks_to_trade_a_halted_symbol():
    market = rough_market(1, symbols=25, days=120)
    for day, before, after in watched(market, noise(market), baseline="equal-weight")[1]:
        halted = ~market.traded[day.row]
        assert (after[halted] == before[halted]).all()


def test_a_study_audits_it_and_gives_it_every_table_with_a_dropped_in_risk_model(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np, plugfolio\n"
        "class Flat:\n"
        "    def __init__(self, deviation: float = 1): self.deviation = deviation\n"
        "    def estimate(self, history):\n"
        "        ones = np.ones(len(history.symbols))\n"
        "        return 0.01 * ones[:, None], self.deviation**2 * ones\n"
        "@plugfolio.hookimpl\n"
        "def register_risk_models(register): register('flat', Flat)\n"
    )
    market = plugfolio.simulate(30, 260, trend=0.4)
    market = market.with_columns({}, benchmark=market.array("close").mean(axis=1))
    strategy = {"use": "cost-aware", "risk": {"use": "flat", "deviation": 0.015}}
    study = plugfolio.Study(market, plugins=[tmp_path], strategy=strategy, baseline="benchmark")
    scores = market.frame("returns").rolling(2).mean()
    result = (
        study.add("m", {"use": "momentum", "days": 1}).add("i", signals=scores).run(progress=False)
    )
    assert not result.failures
    for table, rows in {"ladder": 4, "random": 20, "starts": 5, "capacity": 5}.items():
        assert (result.tables[table].name == "m").sum() == rows
    starts = result.tables["starts"].query("name == 'm'")
    assert starts.lead.iloc[0] == pytest.approx(result.metrics.loc["m", "lead"])
    assert "index's weights were taken to be equal" in str(result.run)
