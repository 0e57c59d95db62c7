import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import buy_and_hold
from plugfolio.evaluation.turnover import suspect_share
from plugfolio_strategies.top_k import TopK
from tests.evaluation.comparing import compared, momentum

FREE = {"cash": 10_000, "commission_bps": 0, "slippage_bps": 0}
QUICK = {"bootstrap": 0, "random_portfolios": 0}


def market_of(symbols, **columns):
    dates = pd.bdate_range("2021-03-01", periods=len(columns["close"]))
    return plugfolio.Market.from_arrays(dates, symbols, **columns)


def ladder(market, account):
    scores = {"m": np.ones(market.shape)}
    terms = {**FREE, "periods_per_year": len(market) - 1, **account}
    found = compared(market, scores, params={"every": 100}, account=terms, **QUICK)
    return found.tables["ladder"].set_index("step")["arr"].to_dict()


def test_the_ladder_takes_off_delay_then_rules_then_costs():
    # It is 10 at the signal, locked at its limit of 11 the next day, and 11.5 the day after.
    market = market_of(["600000.SH"], open=[10, 11, 11.5, 12], close=[10, 11, 12, 12])
    steps = ladder(market, {"commission_bps": 100})
    paid = 800 * 11.5
    assert steps == pytest.approx(
        {
            "forecast": 12 / 10 - 1,
            "delay": 12 / 11 - 1,
            "rules": 800 * 0.5 / 10_000,
            "costs": (800 * 0.5 - paid * 0.01002) / 10_000,
        },
        abs=1e-6,
    )


def test_the_ladder_follows_a_split_and_works_on_closes_alone():
    market = market_of(["A"], close=[10, 5.5, 6], factor=[1, 2, 2])
    steps = ladder(market, {})
    assert (steps["forecast"], steps["delay"]) == pytest.approx((12 / 10 - 1, 12 / 11 - 1))


def test_turnover_counts_a_purchase_and_a_sale_as_one_replacement():
    market = market_of(["A", "B"], open=np.full((6, 2), 10), close=np.full((6, 2), 10))
    alternating = {"m": np.tile(np.eye(2), (3, 1))}
    account = {**FREE, "periods_per_year": 5}
    found = compared(market, alternating, params={"every": 1}, account=account, **QUICK)
    assert found.metrics.loc["m", "turnover"] == 4.5


def test_at_its_break_even_cost_a_model_ends_level_with_buy_and_hold():
    market = plugfolio.simulate(20, 300, trend=0.2)
    scores, daily = {"m": momentum(market, 1)}, {"every": 1}
    found = compared(market, scores, params=daily, **QUICK)
    cost = found.metrics.loc["m", "break_even_bps"]
    account = {"commission_bps": cost, "slippage_bps": 0}
    level = compared(market, scores, params=daily, account=account, **QUICK).equity.iloc[-1]
    assert found.equity["m"].iloc[-1] > 1.3 * level["m"]
    assert level["m"] == pytest.approx(found.equity["buy-and-hold"].iloc[-1], rel=0.02)


def test_profit_on_a_suspect_bar():
    close = np.array([[10, 10], [10, 10], [16, 10], [16, 12]])
    market = market_of(["A", "B"], open=close, close=close)
    backtest = buy_and_hold(market, 0, plugfolio.Account(**FREE))
    suspect = np.zeros(market.shape, bool)
    suspect[2, 0] = True
    assert suspect_share(backtest, market, suspect) == pytest.approx(3000 / 4000)


def test_all_bars_together_hold_the_whole_profit():
    market = plugfolio.simulate(20, 300, events=True)
    account = plugfolio.Account(**FREE, settle_after=8)
    signals = plugfolio.Signals.of(market, momentum(market, 5))
    backtest = Replay(market, 10, account).backtest(TopK, {"k": 12}, signals)
    assert len(backtest.settlements)
    assert abs(suspect_share(backtest, market, np.ones(market.shape, bool))) == pytest.approx(1)


def test_a_false_jump_in_the_data_shows_in_the_metrics():
    clean = plugfolio.simulate(2, 200)
    factor = np.ones(clean.shape)
    factor[100:, 0] = 9
    found = compared(clean.with_columns({"factor": factor}), {}, **QUICK)
    assert len(found.tables["health"])
    assert found.metrics.loc["buy-and-hold", "suspect_share"] > 0.5
