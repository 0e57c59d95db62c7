import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA

import plugfolio
from plugfolio_plugins.lowrank import FA, PCR, SVD, approximate, factorise
from tests.methods.reduction import (
    audited,
    example_page,
    fitted,
    flat_market,
    planted,
    walk_forward_ic,
)

METHODS = ("svd", "fa", "pcr")
seeded = settings(max_examples=40, deadline=None, derandomize=True)


@st.composite
def centred_matrices(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    rows, columns = draw(st.integers(3, 40)), draw(st.integers(2, 12))
    matrix = rng.normal(size=(rows, columns)) * rng.uniform(0.2, 5, columns)
    return matrix - matrix.mean(axis=0), draw(st.integers(1, min(rows, columns)))


@pytest.mark.parametrize("method", METHODS)
def test_four_rows_by_hand(method):
    matrix = np.array([[2, 1], [-2, -1], [1, 2], [-1, -2]])
    fit = approximate(matrix, 1, method)
    np.testing.assert_allclose(fit, 1.5 * np.array([[1, 1], [-1, -1], [1, 1], [-1, -1]]))
    assert ((matrix - fit) ** 2).sum() / (3 * 2) == pytest.approx(1 / 3)


@seeded
@given(centred_matrices())
def test_the_three_routes_give_the_best_fit_of_their_rank(case):
    matrix, rank = case
    pca = PCA(rank, svd_solver="full").fit(matrix)
    for method in METHODS:
        np.testing.assert_allclose(
            approximate(matrix, rank, method),
            pca.inverse_transform(pca.transform(matrix)),
            atol=1e-10,
        )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rows", [1_001, 4_321])
def test_a_table_too_tall_to_take_at_once_gives_the_same_factors(method, rows):
    matrix = np.random.default_rng(rows).normal(size=(rows, 9)) * np.arange(1, 10)
    matrix -= matrix.mean(axis=0)
    pca, factors = PCA(4, svd_solver="full").fit(matrix), factorise(matrix, method, lambda _: 4)
    np.testing.assert_allclose(factors.variances[:4], pca.explained_variance_)
    np.testing.assert_allclose(
        factors.rebuild(matrix), pca.inverse_transform(pca.transform(matrix)), atol=1e-10
    )


@seeded
@given(centred_matrices(), st.sampled_from(METHODS))
def test_error_is_the_mean_of_the_dropped_eigenvalues_and_never_rises(case, method):
    matrix, _ = case
    rows, columns = matrix.shape
    eigenvalues = np.linalg.eigvalsh(np.cov(matrix.T))[::-1]
    ranks = range(1, min(rows, columns) + 1)
    errors = [((matrix - approximate(matrix, rank, method)) ** 2).sum() for rank in ranks]
    errors = np.array(errors) / ((rows - 1) * columns)
    np.testing.assert_allclose(errors, [eigenvalues[s:].sum() / columns for s in ranks], atol=1e-10)
    assert (np.diff(errors) < 1e-12).all()


def test_factor_scores_are_uncorrelated_and_unique_variances_average_to_the_error():
    matrix = np.random.default_rng(0).normal(size=(200, 6)).cumsum(axis=1)
    matrix -= matrix.mean(axis=0)
    factors = factorise(matrix, "fa", lambda _: 2)
    np.testing.assert_allclose(np.cov((matrix @ factors.weights).T), np.eye(2), atol=1e-12)
    unique = matrix.var(axis=0, ddof=1) - (factors.loadings**2).sum(axis=0)
    assert unique.mean() == pytest.approx(((matrix - factors.rebuild(matrix)) ** 2).sum() / 199 / 6)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [0, 1e-8, 1, 1e8])
def test_a_singular_matrix_is_rebuilt_exactly(method, scale):
    column = np.random.default_rng(0).normal(size=(30, 1)) + 3
    matrix = scale * np.hstack([column, 2 * column, 0 * column, column**2])
    for rank in (2, 3, 4):
        np.testing.assert_allclose(approximate(matrix, rank, method), matrix, atol=1e-9 * scale)


@pytest.mark.parametrize(
    ("matrix", "rank", "method", "message"),
    [
        (np.eye(3), 4, "svd", "at most 3"),
        (np.eye(3), 1.5, "svd", "integer"),
        (np.eye(3), 1, "pca", 'Did you mean "pcr"'),
        ([[1, 2], [3, np.nan]], 1, "fa", "row 1, column 1"),
        ([1, 2, 3], 1, "fa", "rows and columns"),
        (pd.DataFrame({"a": ["x"]}), 1, "fa", "only numbers"),
    ],
)
def test_bad_arguments_are_refused(matrix, rank, method, message):
    with pytest.raises(plugfolio.InputError, match=message):
        approximate(matrix, rank, method)


def test_the_reducers_agree_on_features_and_find_the_planted_rank():
    panel, labels = planted(families=())
    reduced = [
        fitted(kind(output="both"), panel, labels, 80).reduce(panel) for kind in (SVD, FA, PCR)
    ]
    for other in reduced[1:]:
        np.testing.assert_allclose(other.x, reduced[0].x, atol=1e-5)
    assert reduced[0].names[::8] == ("f0_low_rank", "f0_residual")
    low_rank, residual = np.split(reduced[0].table(), 2, axis=1)
    assert np.linalg.matrix_rank(low_rank, tol=1e-3) == 2
    training = panel.x[:80].reshape(-1, 8)
    standardised = (panel.table() - training.mean(axis=0)) / training.std(axis=0, ddof=1)
    np.testing.assert_allclose(low_rank + residual, standardised, atol=1e-4)


def test_gaps_constant_columns_and_too_high_a_rank_are_handled():
    panel, labels = planted(families=())
    x = panel.x.copy()
    x[..., 0], x[..., 1], x[5, :, 2], x[6, 3] = np.nan, 7, np.inf, np.nan
    panel = panel.with_features(x, panel.names)
    reduced = fitted(FA(rank=50, output="residual"), panel, labels).reduce(panel)
    assert len(reduced.names) == 6
    assert np.argwhere(np.isnan(reduced.x).any(axis=2)).tolist() == [[6, 3]]
    assert np.nanmax(np.abs(reduced.x)) == 0


@pytest.mark.parametrize("kind", [SVD, FA, PCR])
def test_residual_returns_come_from_the_window_before_each_day(kind):
    market = plugfolio.simulate(8, 90)
    reduced = kind(on="returns", rank=2, window=60, every=1).reduce(plugfolio.Panel.of(market))
    assert reduced.names == ("return_low_rank", "return_residual", "return_residual_5")
    returns = market.array("returns")
    pca = PCA(2).fit(returns[20:80])
    expected = returns[80] - pca.inverse_transform(pca.transform(returns[80:81]))[0]
    np.testing.assert_allclose(reduced.x[80, :, 1], expected, atol=1e-8)
    np.testing.assert_allclose(reduced.x[80, :, :2].sum(axis=1), returns[80], atol=1e-8)
    np.testing.assert_allclose(reduced.x[80, :, 2], reduced.x[76:81, :, 1].sum(axis=0), atol=1e-8)


def test_residual_returns_ignore_later_bars_unlisted_symbols_and_what_is_wanted():
    market = plugfolio.simulate(60, 200, events=True)
    reducer, panel = FA(on="returns", window=40), plugfolio.Panel.of(market)
    whole = reducer.reduce(panel).x
    listed = np.flatnonzero(market.traded[:70].any(axis=0))
    assert len(listed) < 60
    early = market.cut(70).select(market.symbols[i] for i in listed)
    np.testing.assert_array_equal(reducer.reduce(plugfolio.Panel.of(early)).x, whole[:70, listed])
    late = replace(panel, wanted=panel.wanted & (np.arange(200) >= 121)[:, None])
    np.testing.assert_allclose(reducer.reduce(late).x[121:], whole[121:], atol=1e-9)
    assert np.isfinite(whole[121:, 0]).all()


def test_one_false_price_does_not_become_the_only_factor():
    close = plugfolio.simulate(12, 300).frame("close").to_numpy(copy=True)
    clean = plugfolio.Panel.of(flat_market(300, 12, close=close))
    close[200, 0] *= 100
    corrupt = plugfolio.Panel.of(flat_market(300, 12, close=close))
    a, b = (SVD(on="returns").reduce(panel).x[220:, 1:, 0].ravel() for panel in (clean, corrupt))
    assert np.corrcoef(a, b)[0, 1] > 0.95


def test_flat_prices_abstain_and_no_features_is_explained():
    panel = plugfolio.Panel.of(flat_market(60, 4))
    with pytest.raises(plugfolio.Abstain, match="returns that vary"):
        fitted(SVD(on="returns"), panel, np.zeros((60, 4)))
    with pytest.raises(plugfolio.InputError, match='on = "returns"'):
        fitted(SVD(), panel, np.zeros((60, 4)))


@pytest.mark.parametrize("reducer", ["svd", {"use": "pcr", "on": "returns"}])
def test_a_study_finds_a_planted_signal_and_none_in_noise(reducer):
    ic, error = walk_forward_ic(
        plugfolio.simulate(20, 500, trend=-0.3), "ridge", reducers=[reducer]
    )
    assert ic > 4 * error
    ic, error = walk_forward_ic(plugfolio.simulate(20, 500), "ridge", reducers=[reducer])
    assert abs(ic) < 3 * error


@pytest.mark.parametrize("reducer", ["fa", {"use": "svd", "on": "returns", "window": 40}])
def test_the_audit_finds_no_leak(reducer):
    assert "no leak" in audited(reducer, features=["ohlcv"] if reducer == "fa" else [])


def test_the_example_checks_the_theorem(tmp_path):
    gap = re.search(r"differ by more than (\S+) at any rank", example_page("paper_a", tmp_path))
    assert float(gap[1]) < 1e-12
