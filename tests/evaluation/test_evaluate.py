import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.engine.replay import Replay
from plugfolio.evaluation.metrics import FIVE
from tests.evaluation.comparing import compared, momentum

MARKET = plugfolio.simulate(20, 260, trend=0.3, events=True)
SCORES = {"skilled": momentum(MARKET, 1), "backward": -momentum(MARKET, 1)}
DAILY = {"every": 1}


def test_a_planted_signal_passes_every_test_and_its_opposite_none():
    metrics = compared(MARKET, SCORES, params=DAILY, start=10, random_portfolios=20).metrics
    skilled, backward = metrics.loc["skilled"], metrics.loc["backward"]
    assert skilled[["lead_p", "lead_p_adjusted", "pt_p"]].max() < 0.05 < backward["lead_p"]
    assert (skilled["random_rank"], backward["random_rank"]) == (1, 0)
    assert skilled["dsr"] > 0.95 > backward["dsr"]
    assert skilled["trials"] == 2
    assert skilled["lead"] == skilled["arr"] - metrics.loc["buy-and-hold", "arr"]


def test_forty_bars_give_a_sharpe_ratio_with_a_wide_interval():
    market = plugfolio.simulate(5, 40)
    found = compared(market, {"model": momentum(market, 1)}, random_portfolios=0)
    row = found.tables["intervals"].set_index(["name", "metric"]).loc["model", "sharpe"]
    assert row["low"] < row["value"] == found.metrics.loc["model", "sharpe"] < row["high"]
    assert row["high"] - row["low"] > 6


def test_weekly_returns_that_compound_to_ten_percent_are_ten_percent_a_year():
    close = 100 * 1.1 ** (np.arange(53) / 52)
    weeks = pd.date_range("2020-01-03", periods=53, freq="W-FRI")
    market = plugfolio.Market.from_arrays(weeks, ["A"], open=np.r_[100, close[:-1]], close=close)
    found = compared(market, {}, account={"commission_bps": 0, "slippage_bps": 0})
    assert found.metrics.loc["buy-and-hold", "arr"] == pytest.approx(0.1)


def test_the_benchmark_starts_at_the_same_cash():
    equity = compared(MARKET, {}, start=100, account={"cash": 500}).equity
    index = MARKET.benchmark[100:]
    assert equity["benchmark"].to_numpy() == pytest.approx(500 * index / index[0])


@pytest.mark.parametrize(
    ("missing", "reason"),
    [
        (slice(20), f"begin on {MARKET.dates[20].date()}, after the first decision day"),
        (slice(200, None), f"ends on {MARKET.dates[199].date()}, before the last bar"),
        (slice(50, 99), f"between {MARKET.dates[49].date()} and {MARKET.dates[99].date()}"),
        (slice(5, None), "covers those dates"),
    ],
)
def test_a_benchmark_that_lacks_dates_is_left_out_with_the_true_reason(missing, reason):
    index = MARKET.benchmark.copy()
    index[missing] = np.nan
    found = compared(MARKET.with_columns({}, benchmark=index), {}, start=10, bootstrap=0)
    assert "benchmark" not in found.equity and "excess" not in found.metrics
    assert "benchmark is left out" in found.notes[""][0] and reason in found.notes[""][0]


@pytest.mark.parametrize(("bars", "step", "said"), [(100, 1, 1), (250, 1, 1), (260, 20, 0)])
def test_an_index_file_that_ends_early_is_named_by_its_last_date(bars, step, said):
    index = pd.DataFrame({"close": MARKET.benchmark}, MARKET.dates.rename("date"))[:bars:step]
    market = plugfolio.load(MARKET.frame("close"), benchmark=index, benchmark_dated_by="last day")
    notes = compared(market, {}, bootstrap=0).notes[""]
    assert sum(f"ends on {index.index[-1].date()}" in note for note in notes) == said


def test_figures_against_the_benchmark_match_plain_pandas():
    found = compared(MARKET, SCORES, start=10, bootstrap=0, random_portfolios=0)
    ours, index = found.equity["skilled"], found.equity["benchmark"]
    active, relative, years = ours.pct_change() - index.pct_change(), ours / index, 249 / 252
    expected = {
        "excess": (ours.iloc[-1] / 1e6) ** (1 / years) - (index.iloc[-1] / 1e6) ** (1 / years),
        "tracking_error": active.std() * 252**0.5,
        "benchmark_ir": active.mean() / active.std() * 252**0.5,
        "active_mdd": (relative / relative.cummax()).min() - 1,
    }
    assert found.metrics.loc["skilled", list(expected)].to_dict() == pytest.approx(expected)


def test_each_return_is_set_against_the_rate_known_when_it_began():
    rates = pd.Series(np.where(np.arange(len(MARKET)) < 130, 0.0, 0.2), MARKET.dates)
    found = compared(MARKET, SCORES, account={"risk_free": rates}, random_portfolios=5)
    excess = found.equity["skilled"].pct_change() - ((1 + rates.shift()) ** (1 / 252) - 1)
    sharpe = found.tables["intervals"].set_index(["name", "metric"]).loc["skilled", "sharpe"]

    assert sharpe["value"] == pytest.approx(excess.mean() / excess.std() * 252**0.5)
    assert sharpe["low"] < sharpe["value"] < sharpe["high"]


@pytest.mark.parametrize("bars", [2, 3, 12, 60])
def test_short_or_idle_histories_give_nothing_infinite(bars):
    market = plugfolio.simulate(4, 70)
    scores = {"silent": np.full(market.shape, np.nan), "active": momentum(market, 1)}
    found = compared(market, scores, start=70 - bars, random_portfolios=5, bootstrap=20)
    for table in (found.metrics, *found.tables.values()):
        assert not np.isinf(table.select_dtypes(float)).any(axis=None)
    assert np.isnan(found.metrics.loc["silent", "sharpe"])


def test_zero_turns_a_part_off():
    found = compared(MARKET, SCORES, start=10, bootstrap=0, random_portfolios=0)
    assert not {"intervals", "random"} & found.tables.keys()
    assert found.metrics[["lead_p", "random_rank"]].isna().all(axis=None)
    assert found.metrics[list(FIVE)].notna().all(axis=None)


def test_cached_results_equal_fresh_ones_and_follow_the_scores(monkeypatch):
    def run(scores, cache):
        return compared(MARKET, {"m": scores}, cache=cache, random_portfolios=5, trial_log=False)

    fresh, _ = run(SCORES["skilled"], cache=False), run(SCORES["skilled"], cache=True)
    assert run(SCORES["backward"], cache=True).metrics.loc["m", "ic"] < 0
    monkeypatch.delattr(Replay, "equity")
    warm = run(SCORES["skilled"], cache=True)
    pd.testing.assert_frame_equal(warm.metrics, fresh.metrics)
    for title, table in fresh.tables.items():
        pd.testing.assert_frame_equal(warm.tables[title], table)
