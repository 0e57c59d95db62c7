"""What whole studies conclude: honest skill convinces, and nothing else does."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.evaluation.verdict import judge

FREE = {"commission_bps": 0, "slippage_bps": 0}
FEW = {"random_portfolios": 20, "bootstrap": 200}
NONE = {"random_portfolios": 0, "bootstrap": 0}
YESTERDAY = {"use": "momentum", "days": 1}
TRENDING = plugfolio.simulate(30, 420, trend=0.3, seed=1)
NOISE = plugfolio.simulate(30, 420, seed=1)


@dataclass
class PeeksSometimes:
    """Reads two bars ahead on one day in ten, where the few probes of a run seldom fall."""

    peeks: bool = True
    uses_features: ClassVar = False

    def forecast(self, panel, start):
        close = panel.market.frame("close")
        scores = close.pct_change(20) / 1000
        if self.peeks:
            scores.iloc[::10] = (close.shift(-3) / close.shift(-1) - 1).iloc[::10]
        return scores.iloc[start:]


def study_of(market, **keys):
    usual = {"start": market.dates[30], "strategy": {"k": 6, "every": 1}, "statistics": FEW}
    return plugfolio.Study(market, **usual | FREE | keys)


def priced(close):
    days = pd.bdate_range("2020-01-01", periods=len(close))
    return plugfolio.Market.from_arrays(days, list("ABC")[: close.shape[1]], close=close)


def falling(levels, bars=300):
    wobble = np.random.default_rng(0).normal(-0.002, 0.01, (bars, len(levels)))
    return priced(np.array(levels) * np.exp(wobble.cumsum(axis=0)))


def test_only_a_lead_that_is_not_luck_has_the_full_audit():
    study = (
        study_of(TRENDING).add("skilled", YESTERDAY).add("none", {"use": "momentum", "days": 200})
    )
    result = study.run(jobs=1)

    assert judge(result).grades["skilled"] == "convincing"
    assert [model.audit.full for model in result.record.models.values()] == [True, False]


def test_built_ins_are_audited_side_by_side_with_the_same_result(monkeypatch):
    # So that each audit starts workers of its own, too.
    monkeypatch.setattr("plugfolio.walkforward.runner._SECONDS_BEFORE_WORKERS", 0)
    study = study_of(TRENDING, refit=100).add("skilled", YESTERDAY)
    alone, together = (
        study.run(jobs=jobs, cache=False).record.models["skilled"] for jobs in (1, 2)
    )

    assert together.audit == alone.audit and together.audit.full


def test_a_leak_that_the_full_audit_finds_leaves_the_comparison():
    study = study_of(NOISE, strategy={"k": 3, "every": 10}, refit=1000)
    with pytest.warns(UserWarning, match="peek"):
        result = study.add("peek", PeeksSometimes()).add("honest", "momentum").run(jobs=1)

    assert result.record.models["peek"].status == "leak"
    assert "peek" not in result.equity


def test_a_sweep_chooses_again_without_a_variant_that_leaked():
    study = study_of(NOISE, strategy={"every": 10}, refit=1000).add("m", PeeksSometimes())
    with pytest.warns(UserWarning, match="peeks=True"):
        result = study.sweep({"models.m.forecaster.peeks": [True, False], "strategy.k": [3, 4]})

    assert result.tables["selection"]["variant"].str.contains("peeks=False").all()
    assert result.record.sweep.failed == 2


def test_a_sweep_over_real_skill_is_convincing_once_audited():
    result = study_of(TRENDING).add("m", YESTERDAY).sweep({"strategy.k": [5, 6]}, jobs=1)
    verdict = judge(result)

    assert verdict.grade == "convincing" and result.record.models["walk-forward"].audit.full
    assert "Backtest overfitting" in [check.title for check in verdict.checks]


def test_skill_in_a_falling_market_is_still_skill():
    fall = np.exp(-0.008 * np.arange(len(TRENDING)))[:, None]
    prices = {name: TRENDING.frame(name) * fall for name in ("open", "close")}
    market = plugfolio.Market.from_arrays(TRENDING.dates, TRENDING.symbols, **prices)
    result = study_of(market).add("m", YESTERDAY).run(jobs=1)

    assert result.metrics.loc["m", "sharpe"] < 0
    assert judge(result).grade == "convincing"


@pytest.mark.parametrize("symbols", [1, 30])
def test_a_column_that_holds_the_future_is_too_good_to_be_true(symbols):
    class Reads:
        uses_features = False

        def forecast(self, panel, start):
            return panel.market.array("tip")[start:]

    market = plugfolio.simulate(symbols, 420)
    tipped = market.with_columns({"tip": np.array(plugfolio.Target.of(market).values)})
    result = study_of(tipped, strategy={"every": 1}).add("m", Reads()).run(jobs=1)

    assert "too good to be true" in judge(result).headline


def test_one_stock_with_a_strong_trend_is_plausible():
    market = plugfolio.simulate(1, 1500, trend=0.7, sectors=0, factors=0)
    study = study_of(market, strategy={"every": 1}, statistics=NONE, shorts=True)
    figures = study.add("m", YESTERDAY).run(jobs=1).metrics.loc["m"]

    assert 0.2 < figures["skill"] < figures["skill_limit"]


def test_a_model_that_never_traded_beat_nothing():
    study = study_of(falling([9e5, 9e5]), cash=10_000, strategy={"k": 1}, statistics=NONE)
    verdict = judge(study.add("m", "momentum").run(jobs=1))

    assert verdict.headline == "m never traded, so it beat nothing."
    assert "less than one lot" in verdict.cautions[0]


@pytest.mark.parametrize(("cash", "grade"), [(10_000, "behind"), (1e10, "unproven")])
def test_a_lead_from_cash_that_lots_left_idle_is_no_lead(cash, grade):
    market = falling([9e5, 10, 10])
    # Half of the account is meant to stay in cash, which is a lead in a falling market.
    strategy = {"use": "top-k", "k": 1, "invested": 0.5, "every": 1}
    scores = pd.DataFrame({"A": 1.0, "B": 0.0, "C": 0.0}, market.dates)
    scores.iloc[::4, 1] = 2
    study = study_of(market, cash=cash, strategy=strategy, statistics=NONE)
    study.add("m", signals=scores)

    for result in (study.run(jobs=1), study.sweep({"strategy.invested": [0.4, 0.5]}, jobs=1)):
        verdict = judge(result)
        assert verdict.grade == grade
        assert ("of its cash idle" in verdict.headline) == (grade == "behind")


@pytest.mark.parametrize(("bps", "said"), [(1, False), (25, True)])
def test_costs_that_take_half_of_a_lead_are_named_with_the_remedy(bps, said):
    study = study_of(TRENDING, slippage_bps=bps, statistics=NONE).add("m", YESTERDAY)
    result = study.run(jobs=1)

    assert any('"cost-aware"' in caution for caution in judge(result).cautions) == said
    assert result.metrics.loc["m", "paid_bps"] == pytest.approx(bps, rel=0.05)


@pytest.mark.parametrize(
    ("model", "horizon", "said"),
    [("ridge", 1, True), ("ridge", [1, 20], False), (YESTERDAY, 1, False)],
)
def test_longer_horizons_are_suggested_only_to_a_model_that_could_use_them(model, horizon, said):
    study = study_of(TRENDING, slippage_bps=40, statistics=NONE, horizon=horizon)
    cautions = " ".join(judge(study.add("m", model).run(jobs=1)).cautions)
    assert "Costs took" in cautions and ("longer horizons" in cautions) == said


@pytest.mark.parametrize("baseline", ["buy-and-hold", "benchmark", "equal-weight"])
def test_the_baseline_is_what_the_verdict_tests(baseline):
    soaring = NOISE.benchmark * np.exp(0.02 * np.arange(len(NOISE)))
    study = study_of(TRENDING.with_columns({}, benchmark=soaring), baseline=baseline)
    result = study.add("m", signals=TRENDING.frame("returns")).run(jobs=1)
    verdict, arr = judge(result), result.metrics["arr"]

    assert result.metrics.loc["m", "lead"] == arr["m"] - arr[baseline]
    assert list(verdict.grades) == ["m"] and "It trailed the benchmark by" in verdict.summary
    if baseline == "benchmark":
        assert verdict.headline.startswith("m did not beat the benchmark")
        assert "Buy-and-hold returned" in verdict.summary and result.metrics.loc["m", "dsr"] < 0.5
    else:
        assert f"m beat {baseline}" in verdict.headline and "trailed the" in verdict.headline


def test_equal_weights_are_restored_each_month():
    result = study_of(NOISE, baseline="equal-weight", statistics=NONE).add("m", "momentum").run()
    held = result.holdings.query("name == 'equal-weight'").pivot_table("value", "date", "symbol")
    traded = result.orders.query("name == 'equal-weight'")["date"].drop_duplicates()[1:]

    assert (traded == traded + pd.offsets.BMonthBegin(0)).all() and len(traded) > 15
    assert (held.loc[traded].div(held.loc[traded].mean(axis=1), axis=0) - 1).abs().max(
        axis=None
    ) < 0.1


def test_a_missing_benchmark_cannot_be_the_baseline():
    with pytest.raises(plugfolio.InputError, match="baseline: there is no benchmark"):
        study_of(falling([10, 10]), baseline="benchmark").add("m", "momentum").run()


@pytest.mark.parametrize(("step", "note"), [(1.02, "dividends, of about 2.0% a year"), (2, None)])
def test_dividends_that_an_index_may_lack_are_pointed_out(step, note):
    factor = np.where(np.arange(253) < 100, 1.0, step)[:, None]
    market = priced(10 / factor).with_columns({"factor": factor}, benchmark=np.ones(253))
    study = study_of(market, start=market.dates[0], strategy="sign", statistics=NONE)
    notes = [n for n in study.add("m", "momentum").run(jobs=1).record.notes if "dividends" in n]

    assert note in notes[0] if note else not notes


def test_a_file_of_rates_is_found_beside_the_study(tmp_path):
    NOISE.frame("close").to_csv(tmp_path / "prices.csv")
    pd.Series(0.04, NOISE.dates.rename("date"), name="rate").to_csv(tmp_path / "rates.csv")
    sharpes = []
    for rate in ('"rates.csv"', 0.04, 0):
        (tmp_path / "s.toml").write_text(
            f'data = "prices.csv"\nrisk_free = {rate}\n[models.m]\nforecaster = "momentum"\n'
            "[statistics]\nrandom_portfolios = 0\nbootstrap = 0"
        )
        result = plugfolio.Study.from_file(tmp_path / "s.toml").run(jobs=1)
        sharpes.append(result.metrics.loc["m", "sharpe"])

    assert sharpes[0] == pytest.approx(sharpes[1]) and sharpes[0] < sharpes[2]


def test_a_model_that_trains_nothing_says_how_long_it_waited():
    def notes(**keys):
        study = plugfolio.Study(NOISE, statistics=NONE, features=["ohlcv"], **keys)
        models = study.add("m", "momentum").add("r", "ridge").run(jobs=1).record.models
        return {name for name, model in models.items() if "sat out" in " ".join(model.notes)}

    assert notes() == {"m"} and not notes(start=NOISE.dates[210])


def test_a_plugin_that_changes_the_working_folder_moves_nothing(tmp_path):
    class Wanders:
        uses_features = False

        def forecast(self, panel, start):
            os.chdir(tmp_path)
            return panel.market.array("returns")[start:]

    before = Path.cwd()
    study_of(NOISE, statistics=NONE).add("m", Wanders()).run(jobs=1)
    assert Path.cwd() == before
