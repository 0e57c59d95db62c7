"""The `factor` forecaster, neutralising by sector, and the `select-factors` reducer."""

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio_plugins.factor import Factor
from plugfolio_plugins.factor_selection import SelectFactors
from plugfolio_plugins.preprocessing import Neutralise
from tests.factors.markets import awkward
from tests.methods.reduction import audited, fitted, flat_market, walk_forward_ic


@pytest.mark.parametrize("by", [["sector"], ["sector", "size"], ["size", "sector", "board"]])
def test_neutralising_leaves_the_residual_of_a_regression_on_dummies(by):
    market = awkward(0, symbols=40)
    market = market.with_columns(
        {"market_cap": np.exp(market.array("y")) + 0 * market.array("x")}
        | {"board": np.tile(np.arange(40) % 2, (70, 1))},
        labels={**market.labels, "board": ("main", "new")},
    )
    x = np.where(np.isnan(market.array("y")), np.nan, market.array("x"))
    ours = Neutralise(by=by).reduce(plugfolio.Panel.of(market, x[..., None])).x[..., 0]
    for row in range(0, 70, 7):
        known = market.eligible[row] & np.isfinite(x[row])
        groups = market.array("sector")[row] * 2 + market.array("board")[row] * ("board" in by)
        design = pd.get_dummies(groups[known]).assign(size=market.array("y")[row, known])
        design = design.to_numpy(float)[:, : None if "size" in by else -1]
        fit = design @ np.linalg.lstsq(design, x[row, known])[0]
        np.testing.assert_allclose(ours[row, known], x[row, known] - fit, atol=1e-9)


def scores(market, forecaster, **settings):
    study = plugfolio.Study(market, start=market.dates[100], refit=40, **settings)
    return study.add("m", forecaster).signals(jobs=1, cache=False)["m"].scores[100:]


def test_the_scores_are_the_formula_or_the_feature_in_every_fold():
    market, text = plugfolio.simulate(12, 200, events=True), "ts_rank(rank(delta(close, 9)), 20)"
    expected = np.where(market.eligible, plugfolio.Formula(text)(market), np.nan)[100:]
    named = {"formulas": {"idea": text}}
    for settings, sign in [
        ({"formula": text}, 1),
        ({"formula": "idea", "sign": -1}, -1),
        ({"feature": "idea"}, 1),
    ]:
        ours = scores(market, {"use": "factor", **settings}, **named)
        np.testing.assert_allclose(ours, sign * expected, rtol=1e-6)


def test_neutral_scores_have_no_mean_in_any_sector_and_size_has_none_left():
    market = plugfolio.simulate(24, 140)
    value = scores(market, Factor("rank(1 / pe_ttm)", neutralise=["sector", "size"]))
    assert value.std() > 0.1
    assert np.abs(value[:, ::4].sum(axis=1)).max() < 1e-5
    assert not scores(market, Factor("-log(cap)", neutralise="size")).any()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "either a formula"),
        ({"formula": "close", "feature": "x"}, "either a formula"),
        ({"formula": "delay(close, -1)"}, "reads the future"),
        ({"formula": "close", "sign": 2}, "sign"),
    ],
)
def test_the_forecaster_refuses_bad_settings(settings, words):
    with pytest.raises(plugfolio.InputError, match=words):
        Factor(**settings)


def test_selection_keeps_the_strong_drops_copies_and_noise_and_spares_categories():
    rng, shape = np.random.default_rng(0), (150, 30)
    strong, weak, noise, blur, luck = rng.normal(size=(5, *shape))
    columns = {
        "noise": noise,
        "weak": -weak,
        "copy": -strong + 0.5 * blur,
        "strong": strong,
        "flag": noise > 1,
        "constant": 0 * noise,
    }
    x, flags = np.dstack(list(columns.values())), [name == "flag" for name in columns]
    panel = plugfolio.Panel.of(flat_market(*shape), x, list(columns), flags)
    labels = 0.5 * strong + 0.2 * weak + luck

    def kept(days=150, **settings):
        return fitted(SelectFactors(**settings), panel, labels, days).reduce(panel).names

    assert kept(min_t=4) == ("weak", "strong", "flag")
    assert kept(count=1) == ("strong", "flag")
    assert kept(count=2, max_correlation=1) == ("copy", "strong", "flag")
    labels[50:] = 9 * noise[50:]
    assert kept(50, count=1) == ("strong", "flag")
    with pytest.raises(plugfolio.Abstain, match="t of 500"):
        kept(50, min_t=500)


@pytest.mark.parametrize(("trend", "is_found"), [(0.2, True), (0, False)])
@pytest.mark.parametrize(
    "model",
    [
        {"forecaster": {"use": "factor", "formula": "returns", "neutralise": "sector"}},
        {"forecaster": "ridge", "reducers": [{"use": "select-factors", "count": 3}]},
    ],
    ids=["factor", "select-factors"],
)
def test_a_planted_signal_is_found_and_none_in_noise(model, trend, is_found):
    mean, error = walk_forward_ic(plugfolio.simulate(30, 500, trend=trend), **model)
    assert (mean > 3 * error) == is_found


@pytest.mark.parametrize(
    "plugin",
    [
        {"use": "factor", "formula": "rank(mean(returns, 9))", "neutralise": ["sector", "size"]},
        {"use": "neutralise", "by": ["sector", "size"]},
        "select-factors",
        "alpha101",
        "alpha158",
    ],
    ids=str,
)
def test_the_audit_finds_no_leak(plugin):
    assert "no leak" in audited(plugin)
