from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.study.execute import execute
from plugfolio.study.experiment import resolve
from plugfolio.study.trading import audit_strategy
from plugfolio.walkforward import cuts
from plugfolio.walkforward.runner import RunOptions, audit_model
from plugfolio_plugins.networks.universe import NetworkClusters
from tests.walkforward.gallery import HONEST, LEAKS, FromCloses, Masks, closes, feature
from tests.walkforward.gallery_hidden import HIDDEN, ahead, month_end, on_days, peeks_where

MARKET = plugfolio.simulate(16, 500, seed=3, events=True)
PLANTED = plugfolio.simulate(16, 500, seed=3, trend=0.2, events=True)


def study_of(model, market=MARKET, **settings):
    return plugfolio.Study(market, refit=100, **settings).add("model", **model)


@pytest.mark.parametrize("name", LEAKS)
def test_every_study_catches_the_leak(name):
    with pytest.raises(plugfolio.LookAheadError):
        study_of(LEAKS[name]).signals(jobs=1)


@pytest.mark.parametrize("name", HIDDEN)
def test_the_full_audit_catches_the_leak_or_will_not_vouch_for_it(name):
    status, probes, finding = study_of(HIDDEN[name](MARKET)).audit(jobs=1).loc["model"]

    assert (status, probes) in [("leak", 0), ("ok", 0)], finding
    assert finding.count("Look-ahead in the" if status == "leak" else "`Market.from_arrays`")


@pytest.mark.parametrize("name", HONEST)
def test_the_full_audit_passes_an_honest_plugin(name):
    status, probes, finding = study_of(HONEST[name], PLANTED).audit(jobs=1).loc["model"]

    assert status == "ok", finding
    assert probes >= 10
    assert finding.startswith(f"No leak found in {probes} probes")


def test_a_leak_is_named_by_plugin_stage_date_and_symbol_with_its_size():
    pattern = (
        r'Look-ahead in the reducer "Reduces": its output for SIM\d+ on 20\d\d-\d\d-\d\d '
        r"changes from -?\d\S* to -?\d\S* when .* \(\d+ of \d+ values change\)"
    )
    with pytest.raises(plugfolio.LookAheadError, match=pattern):
        study_of(LEAKS["reducer: centred on all dates"]).signals(jobs=1)


@pytest.mark.parametrize("name", ["a peek at month ends", "feature: memoised"])
def test_a_plain_study_cuts_where_the_profit_is_on_a_copy_that_remembers_nothing(name):
    with pytest.raises(plugfolio.LookAheadError):
        study_of(HIDDEN[name](MARKET)).signals(jobs=1)


def test_a_table_is_audited_once_it_is_passed_in_as_the_message_says():
    def study_with(table):
        close = MARKET.frame("close")
        market = plugfolio.Market.from_arrays(MARKET.dates, MARKET.symbols, close=close, mine=table)
        return study_of({"features": [lambda m: m.frame("mine")], "forecaster": "ridge"}, market)

    finding = study_with(MARKET.frame("returns")).audit(jobs=1).loc["model", "finding"]

    assert finding.startswith("No leak found")


def test_probes_and_fitted_models_leave_the_scripts_class_and_table_as_they_were():
    table = ahead(MARKET.frame("close"))
    untouched = table.copy()

    class Reads:
        def forecast(self, panel, start):
            return table.reindex(panel.market.dates[start:])

    method = Reads.forecast
    fitted = study_of({"forecaster": Reads()}).run(jobs=1).fitted["model"]

    assert type(fitted.forecaster).__name__ == "Reads"
    assert Reads.forecast is method
    pd.testing.assert_frame_equal(table, untouched)


class BuysCheap(plugfolio.SignalStrategy):
    def weights(self, scores):
        return {self.history.frame("raw_close").iloc[-1][scores.index].idxmin(): 0.9}


class ScalesEachSymbol:
    def fit(self, panel, target):
        self.means_ = np.nanmean(panel.x[..., 0], axis=0)

    def forecast(self, panel, start):
        return panel.x[start:, :, 0] / self.means_


RESTATED = replace(plugfolio.simulate(8, 300), true_levels=False)


@pytest.mark.parametrize(
    "model",
    [
        closes(lambda close: -close),
        feature(np.log),
        {"forecaster": {"use": "factor", "formula": "rank(volume)"}},
        {"universe": Masks(lambda market: market.frame("raw_close") > 20)},
        {"strategy": BuysCheap},
    ],
)
def test_a_level_is_look_ahead_only_where_prices_were_restated_for_later_splits(model):
    status, _, finding = study_of(model, RESTATED).audit(jobs=1).loc["model"]
    as_traded = replace(RESTATED, true_levels=True)

    assert status == "leak" and "restated for later splits" in finding
    assert study_of(model, as_traded).audit(jobs=1).loc["model", "status"] == "ok"


@pytest.mark.parametrize(
    "model",
    [
        {"forecaster": "boosted-trees"},
        {"features": [lambda market: market.frame("close")], "forecaster": ScalesEachSymbol()},
        HONEST["unseeded random"],
    ],
)
def test_a_model_that_is_free_of_scale_passes_on_restated_prices(model):
    finding = study_of(model, RESTATED).audit(jobs=1).loc["model", "finding"]

    assert finding.startswith("No leak found")


@pytest.mark.parametrize(("formula", "doubted"), [("log(close)", True), ("returns", False)])
def test_a_plain_run_finds_a_level_among_a_built_in_learners_features(formula, doubted):
    study = plugfolio.Study(RESTATED, formulas={"f": formula}, statistics={"random_portfolios": 0})
    result = study.add("m", "ridge", features=["f"]).run(jobs=1)
    assert result.record.models["m"].audit.on_levels == doubted


def test_an_unrepeatable_plugin_is_said_to_be_so():
    finding = study_of(HONEST["unseeded random"]).audit(jobs=1).loc["model", "finding"]

    assert "is not repeatable" in finding


def test_a_leaking_model_is_not_ranked_and_the_others_are():
    study = study_of(LEAKS["next-day return"]).add("honest", "momentum")

    with pytest.warns(UserWarning, match="Look-ahead"):
        result = study.run()

    assert list(result.metrics.index) == ["honest", "buy-and-hold", "benchmark"]
    assert result.run["models"]["model"]["status"] == "leak"
    assert "model" not in set(result.signals["name"])


def test_strict_gives_an_honest_plugin_the_same_signals():
    model = {"forecaster": "ridge", "reducers": ["pca"], "features": ["ohlcv"]}
    whole, daily = (study_of(model, strict=s).signals()["model"].scores for s in (False, True))

    np.testing.assert_allclose(daily, whole, rtol=1e-4, atol=1e-8)


def test_strict_leaves_a_peeking_forecaster_only_the_past():
    market = plugfolio.simulate(4, 120)
    peeking = {"forecaster": FromCloses(lambda c: c.mean() / c - 1)}
    scores = study_of(peeking, market, strict=True).signals()["model"].scores

    close = market.frame("close")
    np.testing.assert_allclose(scores[60:], (close.expanding().mean() / close - 1)[60:])


def test_strict_computes_a_leaking_feature_day_by_day():
    market = plugfolio.simulate(4, 120)
    leaking, honest = feature(lambda c: c.mean() / c), feature(lambda c: c.expanding().mean() / c)

    np.testing.assert_allclose(
        study_of(leaking, market, strict=True).signals()["model"].scores,
        study_of(honest, market).signals()["model"].scores,
        atol=1e-7,
    )


def test_the_fit_cannot_reach_the_future_through_a_view():
    def reaches_further(array):
        return isinstance(array.base, np.ndarray) or array.flags.writeable

    class Burglar:
        def fit(self, panel, target):
            market = panel.market
            arrays = [panel.x, panel.eligible, target.values, market.benchmark]
            assert not any(map(reaches_further, arrays + [market.array(c) for c in market.columns]))

        def forecast(self, panel, start):
            return panel.x[start:, :, 0]

    assert np.isfinite(study_of({"forecaster": Burglar()}).signals()["model"].scores).any()


@pytest.mark.parametrize(
    "plugin", ["momentum", "pca", "ohlcv", "top-k", FromCloses(pd.DataFrame.pct_change)]
)
def test_check_plugin_tells_the_kind_and_passes_it(plugin):
    assert plugfolio.check_plugin(plugin).startswith("No leak found")


def test_check_plugin_raises_on_a_leak():
    with pytest.raises(plugfolio.LookAheadError, match='feature "<lambda>"'):
        plugfolio.check_plugin(lambda market: market.frame("close").shift(-1))


@pytest.mark.parametrize("name", ["next-day return", "feature: whole-sample z-score"])
def test_the_few_probes_of_a_large_market_catch_a_plain_leak(name, monkeypatch):
    monkeypatch.setattr("plugfolio.walkforward.cuts._CELLS_OF_A_SMALL_MARKET", 0)
    monkeypatch.setattr("plugfolio.walkforward.cuts._CELLS_OF_A_LARGE_MARKET", 0)

    with pytest.raises(plugfolio.LookAheadError):
        study_of(LEAKS[name]).signals(jobs=1)


@pytest.fixture
def audit_as_if_large(monkeypatch):
    """The audit before a verdict, on a market that counts as large and has a sample of 12."""
    monkeypatch.setattr("plugfolio.walkforward.cuts._CELLS_OF_A_LARGE_MARKET", 0)
    monkeypatch.setattr("plugfolio.walkforward.cuts._SYMBOLS_OF_A_SAMPLE", 12)

    def audit(model):
        experiment = resolve(study_of(model))
        return audit_model(MARKET, experiment.plans["model"].model, experiment.start, RunOptions(1))

    return audit


@pytest.mark.parametrize("use", [closes, feature])
def test_a_users_plugin_is_audited_on_every_symbol_before_a_verdict(audit_as_if_large, use):
    unsampled = np.setdiff1d(range(16), cuts.sample(MARKET, 250))
    symbol = MARKET.symbols[next(at for at in unsampled if MARKET.traded[250:, at].any())]

    with pytest.raises(plugfolio.LookAheadError, match=symbol):
        audit_as_if_large(use(peeks_where(lambda c: c.notna() & (c.columns == symbol))))


def test_built_ins_get_every_probe_before_a_verdict(audit_as_if_large, monkeypatch):
    honest = audit_as_if_large({"forecaster": "ridge", "features": ["ohlcv"]})
    assert honest.full and honest.probes > 50

    def forecast(self, panel, start):
        return peeks_where(on_days(month_end))(panel.market.frame("close")).iloc[start:]

    monkeypatch.setattr("plugfolio_plugins.baselines.Momentum.forecast", forecast)
    with pytest.raises(plugfolio.LookAheadError, match="momentum"):
        audit_as_if_large({"forecaster": "momentum"})


def test_a_model_that_the_sample_is_too_small_for_is_audited_on_all(audit_as_if_large, monkeypatch):
    monkeypatch.setattr("plugfolio.walkforward.cuts._SYMBOLS_OF_A_SAMPLE", 2)
    widths, select = set(), NetworkClusters.select

    def counted(self, history):
        widths.add(len(history.symbols))
        return select(self, history)

    monkeypatch.setattr(NetworkClusters, "select", counted)
    assert audit_as_if_large({"universe": "network-clusters", "forecaster": "momentum"}).probes
    assert max(widths) > 10


def test_a_built_in_strategy_gets_every_probe_before_a_verdict(audit_as_if_large):
    study = study_of({"forecaster": "momentum"})
    experiment, signals = resolve(study), study.signals()["model"]
    plan = experiment.plans["model"]
    findings = audit_strategy(MARKET, experiment.start, plan, signals, RunOptions(1))

    assert findings.full and findings.probes > 8


def test_a_study_makes_fewer_cuts_in_a_slow_plugin_and_the_full_audit_as_many(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr("time.process_time", lambda: clock.seconds)

    def calls(use, seconds, run):
        def formula(close):
            clock.seconds += seconds
            return close.pct_change(5)

        experiment = resolve(study_of(use(formula)))
        (done,) = execute(experiment, RunOptions(1, cache=False, thorough=run == "audit"))
        return done.audit.probes

    for use in (closes, feature):
        assert 1 < calls(use, 10, "study") < calls(use, 0, "study") - 5
        assert calls(use, 10, "audit") == calls(use, 0, "audit")
