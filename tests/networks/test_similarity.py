from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import normalized_mutual_info_score

import plugfolio
from plugfolio_plugins import networks
from plugfolio_plugins.networks.similarity import default_bins

MEASURES = (networks.nmi, networks.pearson, networks.spearman)


@pytest.fixture
def returns():
    """Ten stocks, with halts, a late listing and a delisting."""
    return plugfolio.simulate(10, 400, events=True).frame("returns")


@pytest.mark.parametrize(("binning", "bins"), [("width", 2), ("width", 20), ("count", 7)])
def test_nmi_equals_scikit_learn_on_the_days_that_a_pair_shares(returns, binning, bins):
    # A return on an edge goes in the bin above, and pandas puts it below: hence the sign.
    codes = (-returns).apply(pd.cut if binning == "width" else pd.qcut, args=(bins,), labels=False)
    matrix = networks.nmi(returns, bins, binning)
    for a, b in combinations(returns, 2):
        shared = codes[[a, b]].dropna().astype(int)
        expected = normalized_mutual_info_score(shared[a], shared[b])
        assert matrix.loc[a, b] == matrix.loc[b, a] == pytest.approx(expected, abs=1e-12)


def test_nmi_of_four_days_by_hand():
    table = np.array([[0, 0, 1, 1], [5, 5, 2, 2], [0, 1, 0, 1], [0, 0, 0, 1]]).T
    last = -(0.75 * np.log(0.75) + 0.25 * np.log(0.25))
    both = np.log(2) + last
    expected = [0, 1, 0, 2 * (both - 1.5 * np.log(2)) / both]
    assert networks.nmi(table, 2)[0] == pytest.approx(expected)


def test_chance_gives_the_known_nmi_and_default_bins_hold_it_down_in_short_windows():
    noise = np.random.default_rng(0).normal(size=(1013, 30))
    upper = np.triu_indices(30, 1)
    assert networks.nmi(noise)[upper].mean() == pytest.approx(0.055, abs=0.005)
    assert networks.nmi(noise[:250], 20)[upper].mean() > 0.18
    assert networks.nmi(noise[:250])[upper].mean() < 0.09
    assert [default_bins(days) for days in (1, 250, 1013, 9000)] == [2, 10, 20, 20]


def test_correlations_equal_pandas(returns):
    whole = returns.dropna()
    for ours, theirs in [
        (networks.pearson(returns), returns.corr()),
        (networks.spearman(whole), whole.corr("spearman")),
    ]:
        pd.testing.assert_frame_equal(ours, theirs - np.eye(10), atol=1e-12)


@pytest.mark.parametrize("measure", MEASURES)
def test_constant_empty_and_disjoint_series_are_similar_to_nothing(measure):
    table = np.random.default_rng(0).normal(size=(200, 5))
    table[:100, 0] = table[100:, 1] = table[:, 2] = np.nan
    table[:, 3] = 0.1
    matrix = measure(table)
    assert matrix[0, 1] == 0
    assert not matrix[2:4].any()
    assert matrix[0, 4] != 0


@pytest.mark.parametrize("measure", MEASURES)
def test_a_similarity_does_not_depend_on_the_other_columns(returns, measure):
    some = returns.columns[[7, 2, 4]]
    pd.testing.assert_frame_equal(measure(returns[some]), measure(returns).loc[some, some])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones(5), 4), "a column for each stock"),
        ((np.ones((5, 3)), 1), "equal to 2"),
        ((np.ones((5, 3)), 2.5), "integer"),
        ((np.ones((5, 3)), 4, "wdith"), 'Did you mean "width"'),
        ((np.ones((2, 10_001)), 4), "at most 10,000"),
        ((pd.DataFrame({"A": [0, 1], "B": [0, np.inf]}), 4), "B include an infinite"),
        ((pd.DataFrame({"A": [0, 1], "date": ["x", "y"]}), 4), "only numbers"),
        ((pd.DataFrame(np.eye(2), columns=["A", "A"]), 4), "two columns named A"),
    ],
)
def test_bad_input_is_refused_plainly(arguments, message):
    with pytest.raises(plugfolio.InputError, match=message):
        networks.nmi(*arguments)
