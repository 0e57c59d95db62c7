import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import plugfolio
from plugfolio.evaluation.metrics import FIVE, summary
from plugfolio.study.grid import applied, variants_of

MARKET = plugfolio.simulate(12, 400, trend=0.3, events=True)
QUICK = {"bootstrap": 0, "random_portfolios": 0}
FITS = []


@dataclass
class Trend:
    sign: int = 1
    uses_features: ClassVar = False
    releases_gil: ClassVar = True

    def fit(self, panel, target):
        FITS.append(self.sign)
        if not self.sign:
            raise ZeroDivisionError("no direction")

    def forecast(self, panel, start):
        return self.sign * panel.market.array("returns")[start:]


class BuysOnce(bt.Strategy):
    params = (("feed", 0),)

    def next(self):
        if not self.getposition(self.datas[self.p.feed]):
            self.order_target_percent(self.datas[self.p.feed], 0.5)


def study_of(market=MARKET, **settings):
    defaults = {"train": 100, "refit": 1000, "strategy": {"every": 1}, "statistics": QUICK}
    return plugfolio.Study(market, **defaults | settings).add("trend", Trend())


def swept(grid, study=None):
    return (study or study_of()).sweep(grid, jobs=1, cache=False)


def test_each_variant_equals_a_study_with_its_settings():
    table = swept({"strategy.k": [2, 4], "account": {"commission_bps": [3, 20]}}).tables["sweep"]
    alone = study_of(strategy={"every": 1, "k": 4}, commission_bps=20).run(jobs=1).metrics
    assert table["variant"].tolist()[-1] == "trend k=4 commission_bps=20"
    assert table.iloc[-1][list(FIVE)].tolist() == pytest.approx(alone.loc["trend", FIVE].tolist())
    assert alone.loc["trend", "trials"] == 4


def test_changing_a_strategy_or_a_cost_refits_nothing():
    FITS.clear()
    swept({"models.trend.forecaster.sign": [1, -1]})
    fits = FITS.copy()
    FITS.clear()
    swept(
        {
            "models.trend.forecaster.sign": [1, -1],
            "strategy.k": [2, 3],
            "models.trend.strategy.every": [1, 5],
            "account.slippage_bps": [0, 5],
        }
    )
    assert fits == FITS


def test_a_swept_fill_is_trained_for():
    def study(**keys):
        return plugfolio.Study(MARKET, features=["ohlcv"], statistics=QUICK, **keys).add(
            "m", "ridge"
        )

    table = swept({"fill": ["open", "close"]}, study()).tables["sweep"]
    assert table["cr"][1] == pytest.approx(study(fill="close").run(jobs=1).metrics.loc["m", "cr"])


def test_a_planted_edge_is_chosen_and_is_not_overfitted():
    result = swept({"models.trend.forecaster.sign": [-1, 1], "strategy.k": [2, 4]})
    assert result.tables["selection"]["variant"].str.contains("sign=1").all()
    assert result.run["sweep"]["pbo"] < 0.05
    assert result.metrics.loc["walk-forward", "lead"] > 0.2
    assert result.metrics.loc["walk-forward", "trials"] == 4


def test_a_sweep_by_rank_ic_uses_only_outcomes_that_were_known():
    noise, statistics = plugfolio.simulate(12, 300, seed=3), {"choose_by": "rank_ic"}
    study = study_of(noise, horizon=5, statistics=QUICK | statistics | {"choose_every": 20})
    result = swept({"models.trend.forecaster.sign": [1, -1], "strategy.k": [2, 4]}, study)

    opens = noise.frame("open")
    outcomes = opens.shift(-6) / opens.shift(-1) - 1
    daily = noise.frame("returns").corrwith(outcomes, axis=1, method="spearman").iloc[100:]
    selection = result.tables["selection"].set_index("date")
    known = daily.expanding().mean().shift(6)[selection.index]
    assert selection["past_rank_ic"].tolist() == pytest.approx(known.abs().tolist())
    assert selection["variant"].str.contains("sign=1").tolist() == (known > 0).tolist()
    assert result.tables["sweep"]["rank_ic"][0] == pytest.approx(daily.mean())


def test_the_record_names_each_model_followed_and_buy_and_hold_over_the_variants_dates():
    study = study_of(plugfolio.simulate(12, 400, seed=3), statistics=QUICK | {"choose_every": 5})
    result = swept({"strategy.k": [1, 2, 3]}, study.add("momentum", "momentum"))
    sweep, entry = result.record.sweep, result.record.models["walk-forward"]
    held = study.run(jobs=1).metrics.loc["buy-and-hold"]

    assert set(entry.followed) == set(sweep.models) == {"trend", "momentum"}
    assert set(entry.forecaster.split(" or ")) == {"Trend", "momentum"}
    assert sweep.parameters == ["strategy.k"]
    assert sweep.buy_and_hold == pytest.approx(held[list(FIVE)].to_dict())
    assert sweep.ahead == (result.tables["sweep"]["cr"] > held["cr"]).sum()


def test_choices_and_equity_do_not_change_when_later_data_is_cut():
    noise, grid = plugfolio.simulate(12, 400, seed=3), {"strategy.k": [1, 2, 3, 6]}
    settings = {"statistics": {**QUICK, "choose_every": 10}}
    whole, cut = (swept(grid, study_of(m, **settings)) for m in (noise, noise.cut(305)))
    assert cut.tables["selection"]["variant"].nunique() > 1
    pd.testing.assert_frame_equal(whole.equity.iloc[: len(cut.equity)], cut.equity)
    pd.testing.assert_frame_equal(whole.tables["selection"].iloc[:20], cut.tables["selection"])


def test_a_switch_is_traded_at_the_next_open_and_paid_for():
    # A leads for ten bars and then falls behind B for good.
    wobble = 0.002 * (-1) ** np.arange(40)
    moves = np.where(np.arange(40)[:, None] <= 10, [0.01, 0], [-0.02, 0.01]) + wobble[:, None]
    close = 100 * np.cumprod(1 + moves, axis=0)
    dates = pd.bdate_range("2021-01-04", periods=40)
    market = plugfolio.Market.from_arrays(dates, ["A", "B"], open=close, close=close)
    study = plugfolio.Study(
        market,
        start=dates[0],
        strategy={"k": 1, "every": 1000},
        statistics={**QUICK, "choose_every": 10},
        account={"commission_bps": 10, "slippage_bps": 0},
    )
    for name, scores in {"a": [1, 0], "b": [0, 1]}.items():
        study.add(name, signals=pd.DataFrame([scores] * 40, dates, ["A", "B"]))
    result = swept({"strategy.invested": [0.9]}, study)
    selection, orders = result.tables["selection"], result.orders.query("name == 'walk-forward'")
    assert selection["variant"].str[0].tolist() == ["a", "b", "b"]
    assert orders["date"].tolist() == dates[[11, 21, 21]].tolist()
    assert np.sign(orders["shares"]).tolist() == [1, -1, 1]
    assert selection["switch_cost"].tolist() == pytest.approx([0.0009, 0.0018, 0], rel=0.05)
    assert result.equity.index[0] == dates[10]


def test_following_one_variant_equals_trading_it_from_the_first_choice():
    strategy = {"every": 1, "k": 3, "stop_loss": 0.02}
    result = swept({"strategy.k": [3]}, study_of(strategy=strategy))
    alone = study_of(strategy=strategy, start=result.equity.index[0]).run(jobs=1).equity
    assert result.equity.to_numpy() == pytest.approx(alone.to_numpy())


@pytest.mark.filterwarnings("ignore:The model")
def test_one_failing_variant_loses_only_that_trial():
    result = swept(
        {"models.trend.forecaster.sign": [0, 1], "strategy.k": [0, 2], "train": [5, 100]}
    )
    table = result.tables["sweep"].set_index("variant")
    assert table["sharpe"].dropna().index.tolist() == [
        "trend sign=1 k=2 train=5",
        "trend sign=1 k=2 train=100",
    ]
    assert "no direction" in table.loc["trend sign=0 k=2 train=100", "error"]
    assert "greater than 0" in table.loc["trend sign=1 k=0 train=100", "error"]
    assert result.metrics.loc["walk-forward", "trials"] == 8
    assert result.failures


def test_a_window_too_short_for_one_variant_spares_the_others():
    with pytest.warns(UserWarning, match="train=2"):
        table = swept({"train": [2, 100]}).tables["sweep"]
    assert "Too little history" in table["error"][0]
    assert np.isfinite(table["sharpe"][1])


def test_variants_with_different_windows_trade_the_same_dates():
    table = swept({"train": [30, 150]}).tables["sweep"]
    assert table["cr"][0] == table["cr"][1]


@pytest.mark.parametrize(
    ("grid", "own"),
    [
        ({"account.commission_bps": [0, 3]}, "trend commission_bps=3"),
        ({"start": ["2015-06-01", "2015-09-01"]}, "trend start=2015-09-01"),
    ],
)
def test_costs_and_dates_are_reported_but_never_chosen(grid, own):
    result = swept(grid, study_of(start="2015-09-01"))
    assert result.tables["sweep"]["cr"].nunique() == 2
    assert set(result.tables["selection"]["variant"]) == {own}


def test_models_fitted_in_batches_give_the_same_result(monkeypatch):
    grid = {"models.trend.forecaster.sign": [1, -1], "horizon": [1, 2]}
    together = swept(grid)
    monkeypatch.setattr("plugfolio.study.variants._MOST_SCORES", 1)
    pd.testing.assert_frame_equal(swept(grid).equity, together.equity)


def test_a_plain_backtrader_strategy_is_swept_and_followed():
    market = plugfolio.simulate(2, 300)
    study = plugfolio.Study(market, train=100, statistics=QUICK).add("bt", strategy=BuysOnce)
    result = swept({"models.bt.strategy.feed": [0, 1]}, study)
    alone = plugfolio.backtest(market, BuysOnce, {"feed": 1}, start=market.dates[100])
    assert result.tables["sweep"]["cr"][1] == pytest.approx(summary(alone.equity, 252)["cr"])
    held = result.holdings.query("name == 'walk-forward'").iloc[-1]
    assert held["symbol"][-1] == result.run["sweep"]["latest_choice"][-1]


def test_a_strategy_is_followed_at_the_size_that_its_sizer_gave():
    class Buys(bt.Strategy):
        def next(self):
            if not self.position:
                self.buy()

    study = plugfolio.Study(plugfolio.simulate(1, 300), train=100, statistics=QUICK)
    study.add("bt", strategy=Buys, sizer="PercentSizer")
    result = swept({"models.bt.sizer.percents": [40, 50]}, study)
    assert 0.3 < result.metrics.loc["walk-forward", "invested"] < 0.7


def test_a_weight_table_that_reads_later_rows_gains_nothing_by_it():
    class Peeks(plugfolio.SignalStrategy):
        params = (("ahead", 0),)

        def weight_table(self, scores, slots):
            return (np.roll(scores, -self.p.ahead, axis=0) > 0) / scores.shape[1]

    table = swept({"strategy.ahead": [0, 1]}, study_of(strategy=Peeks)).tables["sweep"]
    assert table["cr"][0] == table["cr"][1]


def test_an_allocator_that_draws_lots_gives_the_same_sweep_again():
    class Lottery(plugfolio.Allocator):
        def allocate(self, day):
            return np.random.dirichlet(np.ones(len(day.symbols)))

    grid = {"strategy.every": [5, 10]}
    first, second = (swept(grid, study_of(strategy=Lottery)).tables["sweep"] for _ in range(2))
    assert first["cr"].tolist() == second["cr"].tolist()


def test_settings_are_reached_in_lists_names_and_objects():
    study = plugfolio.Study(MARKET, strategy={"use": "top-k", "every": 2})
    study.add("v1.2", Ridge(), reducers=["pca"])
    grid = {"forecaster.alpha": [7], "reducers.pca.components": [2], "strategy.k": [3]}
    (variant,) = variants_of(study.settings, {"models": {"v1.2": grid}}, "")
    model = applied(study.settings, variant.values)["models"]["v1.2"]
    assert model["forecaster"].alpha == 7
    assert model["reducers"] == [{"use": "pca", "components": 2}]
    assert model["strategy"] == {"use": "top-k", "every": 2, "k": 3}
    assert study.settings.models["v1.2"].forecaster.alpha == 1


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({}, "nothing to sweep"),
        ({"strategy.k": 3}, "Give a list"),
        ({"strategy.k": []}, "Give a list"),
        ({"stratgy.k": [3]}, 'Did you mean "strategy"'),
        ({"strategy.evry": [3]}, 'Did you mean "every"'),
        ({"commission_bps": [3]}, 'Write "account.commission_bps"'),
        ({"account.comission_bps": [3]}, 'Did you mean "commission_bps"'),
        ({"models.trnd.train": [30]}, 'Did you mean "trend"'),
        ({"models.trend.forecaster.sing": [1]}, "sing"),
        ({"models.trend.reducers.pca.components": [1]}, "reducers"),
        ({"train.bars": [30]}, "`train` is 100"),
        ({"strategy.k": range(1, 10**6), "strategy.every": range(1, 10**6)}, "most is 10,000"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_fitted(grid, message):
    FITS.clear()
    with pytest.raises(plugfolio.InputError, match=message):
        swept(grid)
    assert not FITS


def test_a_setting_that_every_model_overrides_is_refused():
    study = plugfolio.Study(MARKET).add("trend", Trend(), strategy="sign")
    with pytest.raises(plugfolio.InputError, match=r"models\.trend\.strategy\.every"):
        swept({"strategy.every": [1, 2]}, study)


def test_the_command_writes_a_result_that_reads_back(tmp_path):
    closes = MARKET.frame("close")
    closes.stack().dropna().rename("close").to_csv(tmp_path / "prices.csv")
    for name, bars in {"fast": 1, "slow": 20}.items():
        closes.pct_change(bars).stack().dropna().rename("score").to_csv(tmp_path / f"{name}.csv")
    (tmp_path / "study.toml").write_text(
        'data = "prices.csv"\n[models.mine]\nsignals = "fast.csv"\n[sweep]\n'
        'strategy = [{ k = 2 }, "sign"]\n"models.mine.signals" = ["fast.csv", "slow.csv"]\n'
    )
    command = Path(sys.executable).with_name("plugfolio")
    subprocess.run([command, "sweep", tmp_path / "study.toml", "--out", tmp_path / "o"], check=True)
    result = plugfolio.Result.load(tmp_path / "o")
    assert result.tables["sweep"]["cr"].nunique() == 4
    assert result.metrics.index.tolist() == ["walk-forward", "buy-and-hold"]
    assert "could not be audited" in result.run["models"]["walk-forward"]["audit"]["text"]
