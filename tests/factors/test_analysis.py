import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.multitest import multipletests

import plugfolio
from plugfolio.evaluation.factor_screen import Strength
from tests.factors.markets import market_of
from tests.factors.peers import reference

NAN = np.nan
FORMULAS = {
    "trend": "returns",
    "copy": "-3 * returns - 0.001 * rank(volume)",
    "slow": "stddev(returns, 30)",
}
FREE = {"commission_bps": 0, "slippage_bps": 0}


@pytest.fixture(scope="module")
def market():
    market = plugfolio.simulate(33, 400, trend=0.15, events=True)
    member = np.random.default_rng(0).random((10, 33)).repeat(40, axis=0) < 0.85
    return market.with_columns({"member": member})


@pytest.fixture(scope="module")
def analysis(market):
    return plugfolio.factors(market, FORMULAS, statistics={"trial_log": False})


def rows(table, factor, horizon):
    return table[(table["factor"] == factor) & (table["horizon"] == horizon)]


def frames(market, text, horizon):
    """The factor, and the return from the next open, where both are known."""
    opens = market.frame("open")
    label = (opens.shift(-1 - horizon) / opens.shift(-1) - 1).where(market.eligible)
    factor = pd.DataFrame(plugfolio.compute(market, text).x[..., 0], opens.index, opens.columns)
    return factor.astype(float).where(label.notna()), label.where(factor.notna())


@pytest.mark.parametrize("horizon", [1, 5])
def test_the_summary_equals_pandas(market, analysis, horizon):
    factor, label = frames(market, FORMULAS["slow"], horizon)
    factor, label = factor.dropna(how="all"), label.dropna(how="all")
    rank_ic = factor.rank(axis=1).corrwith(label.rank(axis=1), axis=1)
    fifth = factor.apply(lambda day: pd.qcut(day, 5, labels=False), axis=1)
    ends = [fifth == number for number in (0, 4)]
    new = [
        ((end & ~end.shift(horizon, fill_value=True)).sum(axis=1) / end.sum(axis=1)) for end in ends
    ]
    known = np.isfinite(plugfolio.Formula(FORMULAS["slow"])(market))
    options = {"maxlags": horizon - 1, "kernel": "uniform"}
    fit = sm.OLS(rank_ic, np.ones(len(rank_ic))).fit(cov_type="HAC", cov_kwds=options)
    (row,) = rows(analysis.summary, "slow", horizon).to_dict("records")
    assert row == {
        "factor": "slow",
        "horizon": horizon,
        "ic": pytest.approx(factor.corrwith(label, axis=1).mean()),
        "rank_ic": pytest.approx(rank_ic.mean()),
        "icir": pytest.approx(rank_ic.mean() / rank_ic.std()),
        "t": pytest.approx(fit.tvalues.iloc[0], rel=0.02),
        "spread": pytest.approx((label[ends[1]].mean(axis=1) - label[ends[0]].mean(axis=1)).mean()),
        "turnover": pytest.approx(np.mean([shares[horizon:] for shares in new])),
        "coverage": pytest.approx(known[market.eligible].mean()),
    }
    by_year = rank_ic.groupby(rank_ic.index.year).mean()
    assert rows(analysis.by_year, "slow", horizon)["rank_ic"].to_list() == pytest.approx(by_year)


def test_ic_quantiles_and_turnover_equal_alphalens(tmp_path):
    market = plugfolio.simulate(41, 90, events=True)
    text = "floor(returns * 2000)"  # With ties.
    labels = {f"{h}D": plugfolio.Target.of(market, h).values for h in (1, 5)}
    np.savez(tmp_path / "arrays.npz", factor=plugfolio.Formula(text)(market), **labels)
    theirs = reference("alphalens_analysis", tmp_path / "arrays.npz", environment="factors")
    ours = plugfolio.factors(market, {"f": text}, (1, 5))
    for horizon in (1, 5):
        expected, quantiles = theirs[f"{horizon}D"], rows(ours.quantiles, "f", horizon)
        assert rows(ours.ic, "f", horizon)["rank_ic"].to_list() == pytest.approx(
            expected["rank_ic"]
        )
        assert quantiles["mean_return"].to_list() == pytest.approx(expected["returns"])
        assert quantiles["turnover"].iloc[[0, 4]].to_list() == pytest.approx(expected["turnover"])


def test_costs_and_curves_by_hand():
    # The best symbol gains 10% a bar, and the order turns over after each decision.
    score = np.array([[1, 2, 3, 4, 5], [5, 4, 3, 2, 1]] * 3, float)
    close = np.vstack([np.ones((2, 5)), np.cumprod(1 + 0.1 * (score[:4] == 5), axis=0)])
    market = market_of(close=close, score=score)
    analysis = plugfolio.factors(market, "$score", 1, commission_bps=20, slippage_bps=30)
    top = analysis.quantiles.iloc[-1]
    assert [top.mean_return, top.turnover, top.net_return] == pytest.approx([0.1, 1, 0.1 - 0.0075])
    curves = analysis.curves("$score").iloc[-1]
    assert curves["before costs", "quantile 5"] == pytest.approx(1.1**4)
    assert curves["after costs", "long-short"] == pytest.approx(1.1 * 1.08**3)


def test_a_planted_factor_is_found_with_its_copy_and_its_decay(analysis):
    ranking = analysis.ranking.set_index("factor")
    assert ranking["p_value"].lt(0.05).to_dict() == {"trend": True, "copy": True, "slow": False}
    assert ranking.loc["copy", "cluster"] == ranking.loc["trend", "cluster"] != "slow"
    assert analysis.decay.loc["trend"].is_monotonic_decreasing
    assert (rows(analysis.by_sector, "trend", 1)["rank_ic"] > 0.03).all()


def test_the_correlation_is_the_mean_of_each_dates_rank_correlation(market, analysis):
    a, b = (
        pd.DataFrame(plugfolio.Formula(FORMULAS[name])(market)).where(market.eligible)[40:]
        for name in ("trend", "copy")
    )
    expected = a.rank(axis=1).corrwith(b.rank(axis=1), axis=1).mean()
    assert analysis.correlation.loc["trend", "copy"] == pytest.approx(expected, abs=1e-3)


def test_slow_factors_on_overlapping_labels_are_not_found_in_noise():
    slow = {f"f{n}": f"mean(noise{n}, 60)" for n in range(40)}
    rng, market = np.random.default_rng(0), plugfolio.simulate(30, 900, sectors=0, factors=0)
    market = market.with_columns({f"noise{n}": rng.normal(size=market.shape) for n in range(40)})
    figures = plugfolio.factors(market, slow, [20]).figures
    naive = figures["icir"] * np.sqrt(820)
    assert 0.75 < figures["t"].std() < 1.35 < naive.std() / 2
    assert figures["p_value"].min() > 0.05


def test_p_values_allow_for_all_the_trials_of_this_run_and_of_earlier_ones(market, analysis):
    raw = [
        Strength.of(measures.daily[horizon].rank_ic, horizon).p_value
        for measures in analysis.measures.values()
        for horizon in analysis.horizons
    ]
    assert analysis.figures["p_value"].to_numpy() == pytest.approx(
        multipletests(raw, method="holm")[1]
    )
    counts = [plugfolio.factors(market, text).trials for text in ("-close", "-open", "-close")]
    assert counts == [3, 6, 6]


def test_neutralising_takes_out_what_sector_and_size_explain():
    rng, shape = np.random.default_rng(0), (200, 40)
    sector, size, own = np.arange(40) % 4, rng.normal(size=40), rng.normal(size=shape)
    moves = 0.002 * (sector + size) + rng.normal(0, 0.01, shape)
    market = market_of(
        close=np.exp(moves.cumsum(axis=0)),
        market_cap=np.exp(size) + 0 * own,
        proxy=sector + size + 0.2 * own,
    ).with_columns({"sector": np.tile(sector, (200, 1))}, labels={"sector": tuple("ABCD")})
    t = [
        plugfolio.factors(market, "$proxy", 1, by).summary.loc[0, "t"]
        for by in ((), "sector", ["sector", "size"])
    ]
    assert t[0] > t[1] > 8 > 3 > abs(t[2])


def test_no_price_after_the_end_is_read_and_the_start_keeps_the_history(market):
    start, end = market.dates[[100, 200]]
    ours = plugfolio.factors(market, FORMULAS, start=start, end=end)
    cut = plugfolio.factors(market.cut(201), FORMULAS, start=start)
    pd.testing.assert_frame_equal(ours.summary, cut.summary)
    dates = rows(ours.ic, "slow", 5)["date"]
    assert (dates.min(), dates.max()) == (start, market.dates[194])


def test_the_label_follows_the_fill(market):
    peeking = market.with_columns({"later": plugfolio.Target.of(market, fill="close").values})
    for fill, is_perfect in {"close": True, "open": False}.items():
        summary = plugfolio.factors(peeking, "$later", 1, fill=fill).summary
        assert (summary.loc[0, "rank_ic"] > 0.999) == is_perfect


def test_a_feature_that_looks_ahead_is_refused(market):
    with pytest.raises(plugfolio.LookAheadError):
        plugfolio.factors(market, lambda market: market.frame("returns").shift(-2))


def test_a_restated_price_level_is_not_ranked(market):
    texts = {"level": "rank(close)", "ratio": "Sum($returns, 20)"}
    restated = plugfolio.factors(market.with_columns({}, true_levels=False), texts, 1)
    assert restated.summary["t"].isna().to_list() == [True, False]
    assert "look-ahead: level." in repr(restated)
    assert plugfolio.factors(market, texts, 1).summary["t"].notna().all()


@pytest.mark.filterwarnings("error")
def test_constant_blank_and_binary_factors_and_long_horizons_give_no_error(market, tmp_path):
    texts = {"constant": "1", "blank": "close * nan", "rare": "rank(returns) > 0.1"}
    analysis = plugfolio.factors(market, texts, [1, 5000])
    assert analysis.summary["spread"].notna().to_list() == [False] * 4 + [True, False]
    assert analysis.ranking["factor"].iloc[0] == "rare"
    assert analysis.save(tmp_path).exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"horizons": [0]}, "horizons"),
        ({"horizons": []}, "horizons"),
        ({"neutralise": "sectr"}, 'Did you mean "sector"'),
        ({"start": "2030-01-01"}, "after the last bar"),
        ({"symbols": ["SIM0001"]}, "3 eligible"),
    ],
)
def test_a_mistake_is_named(market, settings, words):
    with pytest.raises(plugfolio.InputError, match=words):
        plugfolio.factors(market, "-close", **settings)


def test_each_chart_can_be_plotted(analysis):
    assert len(analysis.plot().data[0].x) == 3
    assert len(analysis.plot("trend").data) == 5
    assert list(analysis.plot("slow", 5, "decay").data[0].y) == analysis.decay.loc["slow"].to_list()
    with pytest.raises(plugfolio.InputError, match='Did you mean "trend"'):
        analysis.plot("trnd")


def test_what_the_market_has_no_columns_for_is_named():
    closes = market_of(close=plugfolio.simulate(5, 40).array("close"))
    assert "lacks their columns: KMID, KLEN" in repr(plugfolio.factors(closes, "alpha158", 1))
