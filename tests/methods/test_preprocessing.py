from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import plugfolio
from plugfolio_plugins import preprocessing
from plugfolio_plugins.preprocessing import FillGaps, MadClip, Neutralise, ZScore
from tests.methods.reduction import audited, flat_market

NAN = np.nan
STEPS = [MadClip(), FillGaps(5), Neutralise(), ZScore()]


def applied(step, values, name="factor", **columns):
    """One feature of shape (dates, symbols) after the step."""
    values = np.atleast_2d(np.array(values, float))
    panel = plugfolio.Panel.of(flat_market(*values.shape, **columns), values[..., None], [name])
    return step.reduce(panel).x[..., 0]


@pytest.fixture(scope="module")
def messy():
    market, rng = plugfolio.simulate(30, 120, events=True), np.random.default_rng(0)
    x = rng.standard_t(2, (*market.shape, 4)).astype(np.float32)
    x[rng.random(x.shape) < 0.2] = NAN
    x[rng.random(x.shape) < 0.01] = np.inf
    x[..., 3] = rng.random(market.shape) < 0.1
    return plugfolio.Panel.of(market, x, categorical=[False, False, False, True])


def test_clip_pulls_an_outlier_to_five_mads():
    assert applied(MadClip(), [1, 2, 3, 4, 100]).tolist() == [[1, 2, 3, 4, 8]]


def test_clip_skips_a_date_whose_mad_is_zero():
    assert applied(MadClip(), [0, 0, 0, 0, 9]).tolist() == [[0, 0, 0, 0, 9]]


def test_clip_matches_scipy():
    values = np.random.default_rng(0).standard_t(1, (20, 14))
    values[::3, :3] = NAN
    median = np.nanmedian(values, axis=1, keepdims=True)
    reach = 2 * stats.median_abs_deviation(values, axis=1, nan_policy="omit")[:, None]
    np.testing.assert_allclose(
        applied(MadClip(2), values), np.clip(values, median - reach, median + reach)
    )


def test_fill_uses_the_past_then_the_median_and_never_the_next_value():
    values = [[NAN] * 3, [NAN, 2, 4], [7, 2, 6], [NAN, 2, 8], [NAN, 2, 10], [99, 2, NAN]]
    filled = applied(FillGaps(limit=1), values)
    np.testing.assert_array_equal(filled[:, 0], [NAN, 3, 7, 7, 6, 99])
    assert filled[-1, 2] == 10


def test_neutralise_keeps_the_least_squares_residual():
    rng = np.random.default_rng(0)
    cap = rng.lognormal(20, 1, (3, 40))
    values = 2 * np.log(cap) + rng.normal(size=cap.shape)
    values[:, 0] = NAN
    residuals = applied(Neutralise(), values, market_cap=cap)
    assert np.isnan(residuals[:, 0]).all()
    for size, value, residual in zip(
        np.log(cap[:, 1:]), values[:, 1:], residuals[:, 1:], strict=True
    ):
        np.testing.assert_allclose(residual, value - np.polyval(np.polyfit(size, value, 1), size))
        assert np.corrcoef(residual, size)[0, 1] == pytest.approx(0, abs=1e-10)


def test_neutralise_spares_measures_of_size():
    shares = np.array([[1e6, 3e7, 2e8, 5e6]])
    assert applied(Neutralise(), [1, 5, 2, 4], "log_float_value", total_shares=shares).sum() == 12
    np.testing.assert_array_equal(
        applied(Neutralise(), np.log(shares), total_shares=shares), np.log(shares)
    )


def test_neutralise_only_centres_where_size_is_unknown():
    cap = np.array([[1, np.e, np.e**2, NAN], [NAN] * 4])
    residuals = applied(Neutralise(), [[0, 3, 3, 7], [1, 2, 3, 6]], market_cap=cap)
    np.testing.assert_allclose(residuals, [[-0.5, 1, -0.5, 5], [-2, -1, 0, 3]])


def test_neutralise_says_which_column_it_needs():
    with pytest.raises(plugfolio.InputError, match="market_cap"):
        applied(Neutralise(), [1, 2, 3])


def test_z_score_uses_the_sample_deviation_and_makes_constants_zero():
    values = [[1, 2, 6, NAN], [0.1, 0.1, 0.1, NAN]]
    expected = [stats.zscore(values[0], ddof=1, nan_policy="omit"), [0, 0, 0, NAN]]
    np.testing.assert_allclose(applied(ZScore(), values), expected)


def test_z_score_abstains_on_a_single_symbol():
    with pytest.raises(plugfolio.Abstain, match="two eligible"):
        applied(ZScore(), [[1], [2]])


def test_a_symbol_that_is_not_eligible_is_scored_but_sets_no_statistic():
    member = np.array([[True, True, True, False]])
    assert applied(ZScore(), [1, 2, 3, 50], member=member).tolist() == [[-1, 0, 1, 48]]


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_categories_pass_through(step, messy):
    reduced = step.reduce(messy)
    np.testing.assert_array_equal(reduced.table()[:, 3], messy.table()[:, 3])
    assert reduced.categorical.tolist() == [False, False, False, True]
    assert not np.isinf(reduced.x).any()


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_later_bars_and_unlisted_symbols_change_nothing(step, messy):
    listed = np.flatnonzero(messy.market.traded[:30].any(axis=0))
    assert len(listed) < 30
    market = messy.market.cut(30).select(pd.Index(messy.market.symbols)[listed])
    early = plugfolio.Panel.of(market, messy.x[:30, listed], categorical=messy.categorical)
    np.testing.assert_array_equal(step.reduce(early).x, step.reduce(messy).x[:30, listed])


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_batches_and_the_wanted_cells_change_nothing(step, messy, monkeypatch):
    whole = step.reduce(messy).x
    monkeypatch.setattr(preprocessing, "_VALUES_AT_ONCE", 1)
    wanted = messy.wanted & (np.random.default_rng(0).random(messy.wanted.shape) < 0.02)
    np.testing.assert_array_equal(
        step.reduce(replace(messy, wanted=wanted)).x[wanted], whole[wanted]
    )


@pytest.mark.parametrize("name", ["mad-clip", "fill", "neutralise", "z-score"])
def test_the_audit_finds_no_leak(name):
    assert "no leak" in audited(name, features=["fundamental"])
