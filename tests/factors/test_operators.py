"""Every operator against plain pandas."""

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.features.formula import Formula, operators
from plugfolio.features.formula.graph import in_order
from tests.factors.markets import awkward, market_of, values_of

NAN = np.nan


def rolled(series, n):
    return series.rolling(n, min_periods=1)


def each_window(function):
    """`function` of each window's known values and their positions from 0, and of its length."""

    def known_only(window):
        at = np.flatnonzero(np.isfinite(window))
        return function(window[at], at, len(window))

    return lambda x, y, n: rolled(x, n).apply(known_only, raw=True)


def paired(function):
    def over_windows(x, y, n):
        both = np.column_stack([x, y])
        windows = (both[max(0, row + 1 - n) : row + 1] for row in range(len(x)))
        known = (window[np.isfinite(window).all(axis=1)].T for window in windows)
        return pd.Series([function(*w) if w.shape[1] > 1 else NAN for w in known], x.index)

    return over_windows


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1] if np.ptp(a) and np.ptp(b) else NAN


def varying(statistic):
    return each_window(lambda v, at, size: statistic(pd.Series(v)) if np.ptp(v) else NAN)


def line_at_end(v, at, size):
    return np.polyval(np.polyfit(at, v, 1), size - 1) if len(v) > 1 else NAN


deviation = each_window(lambda v, at, size: NAN if len(v) < 2 else v.std(ddof=1) * bool(np.ptp(v)))
OVER_TIME = {
    "Ref($x, {n})": lambda x, y, n: x.shift(n),
    "Delta($x, {n})": lambda x, y, n: x.diff(n),
    "Sum($x, {n})": lambda x, y, n: rolled(x, n).sum(),
    "Mean($x, {n})": lambda x, y, n: rolled(x, n).mean(),
    "Product($x, {n})": each_window(lambda v, at, size: v.prod()),
    "Count($x, {n})": lambda x, y, n: rolled(x, n).count(),
    "Min($x, {n})": lambda x, y, n: rolled(x, n).min(),
    "Max($x, {n})": lambda x, y, n: rolled(x, n).max(),
    "IdxMin($x, {n})": each_window(lambda v, at, size: at[v.argmin()] + 1),
    "IdxMax($x, {n})": each_window(lambda v, at, size: at[v.argmax()] + 1),
    "Rank($x, {n})": lambda x, y, n: rolled(x, n).rank(pct=True),
    "Med($x, {n})": lambda x, y, n: rolled(x, n).median(),
    "Quantile($x, {n}, 0.2)": lambda x, y, n: rolled(x, n).quantile(0.2),
    "Quantile($x, {n}, 1)": lambda x, y, n: rolled(x, n).max(),
    "Std($x, {n})": deviation,
    "Var($x, {n})": lambda x, y, n: rolled(x, n).var(),
    "ts_zscore($x, {n})": lambda x, y, n: (
        (x - rolled(x, n).mean()) / deviation(x, y, n).replace(0, NAN)
    ),
    "Skew($x, {n})": varying(pd.Series.skew),
    "Kurt($x, {n})": varying(pd.Series.kurt),
    "Mad($x, {n})": each_window(lambda v, at, size: np.abs(v - v.mean()).mean()),
    "Slope($x, {n})": each_window(
        lambda v, at, size: np.polyfit(at, v, 1)[0] if len(v) > 1 else NAN
    ),
    "Rsquare($x, {n})": each_window(lambda v, at, size: correlation(at, v) ** 2),
    "Resi($x, {n})": lambda x, y, n: x - each_window(line_at_end)(x, y, n),
    "WMA($x, {n})": lambda x, y, n: each_window(
        lambda v, at, size: np.average(v, weights=at + 1 + n - size)
    )(x, y, n),
    "EMA($x, {n} + 1)": lambda x, y, n: x.ewm(span=n + 1).mean(),
    "EMA($x, 1 / ({n} + 2))": lambda x, y, n: x.ewm(alpha=1 / (n + 2)).mean(),
    "Smooth(FillNa($x, 0), {n})": lambda x, y, n: x.fillna(0).ewm(span=n, adjust=False).mean(),
    "Corr($x, $y, {n})": paired(correlation),
    "Cov($x, $y, {n})": paired(lambda a, b: np.cov(a, b)[0, 1]),
}


@pytest.mark.parametrize("n", [1, 2, 7, 100])
@pytest.mark.parametrize("text", OVER_TIME)
def test_a_window_equals_pandas_on_the_bars_that_traded(text, n):
    market = awkward(n, days=60, symbols=4)
    ours, x, y = values_of(text.format(n=n), market), market.frame("x"), market.frame("y")
    assert np.isnan(ours[~market.traded]).all()
    for column, traded in enumerate(market.traded.T):
        expected = OVER_TIME[text](x.iloc[traded, column], y.iloc[traded, column], n)
        np.testing.assert_allclose(ours[traded, column], expected, atol=1e-9)


def joined(statistic):
    """A rank that a symbol would have if it alone joined the peers."""
    return lambda own, peers, day: statistic(day.loc[peers.index.union([own.name])])[own.name]


def z_score(own, peers, day):
    return (own.x - peers.x.mean()) / peers.x.std() if peers.x.nunique() > 1 else NAN


def residual(own, peers, day):
    if (peers := peers.dropna(subset="y")).x.nunique() < 2:
        return own.y - peers.y.mean() + own.x * 0
    return own.y - np.polyval(np.polyfit(peers.x, peers.y, 1), own.x)


WITHIN = {
    ("rank(x)", "group_rank(x, sector)"): joined(lambda rows: rows.x.rank(pct=True)),
    ("cs_mean(x)", "group_mean(x, sector)"): lambda own, peers, day: peers.x.mean(),
    ("cs_std(x)", "group_std(x, sector)"): lambda own, peers, day: peers.x.std(),
    ("demean(x)", "indneutralize(x, IndClass.industry)"): lambda own, peers, day: (
        own.x - peers.x.mean()
    ),
    ("zscore(x)", "group_zscore(x, sector)"): z_score,
    ("scale(x)",): lambda own, peers, day: own.x / (peers.x.abs().sum() or NAN),
    ("scale(x, 3)",): lambda own, peers, day: 3 * own.x / (peers.x.abs().sum() or NAN),
    ("residual(y, x)",): residual,
}
ACROSS = {text: (grouped, WITHIN[texts]) for texts in WITHIN for grouped, text in enumerate(texts)}


@pytest.mark.parametrize("text", ACROSS)
def test_a_cross_section_equals_pandas_on_the_eligible_symbols(text):
    market, (grouped, expected) = awkward(len(text), symbols=14), ACROSS[text]
    ours = values_of(text, market)
    assert np.isnan(ours[~market.traded]).all()
    for row in range(0, len(market), 9):
        columns = {name: market.array(name)[row] for name in ("x", "y", "sector")}
        day = pd.DataFrame(columns | {"eligible": market.eligible[row]})[market.traded[row]]
        for symbol, own in day.iterrows():
            peers = day[day.eligible & day.x.notna() & ((day.sector == own.sector) | (not grouped))]
            assert ours[row, symbol] == pytest.approx(expected(own, peers, day), nan_ok=True)


@pytest.mark.parametrize("symbols", [12, 300])
def test_values_that_differ_only_in_their_last_bits_are_ranked_in_order(symbols):
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 1], (4, symbols)) * (1 + rng.integers(0, 9, (4, symbols)) * 2.0**-52)
    x[:, :4] = [0.0, -0.0, 5e-324, NAN]
    market = plugfolio.Market.from_arrays(
        pd.bdate_range("2020-01-01", periods=4),
        [f"{n:03}" for n in range(symbols)],
        close=np.ones(x.shape),
        x=x,
    )
    np.testing.assert_allclose(values_of("rank(x)", market), pd.DataFrame(x).rank(axis=1, pct=True))


def test_a_group_may_be_any_series():
    market = market_of(x=[[1, 2, 3, 10, 30]], y=[[0.5, 0.5, 7, 7, NAN]])
    assert values_of("group_mean(x, y * 2)", market).tolist() == [[1.5, 1.5, 6.5, 6.5, 30]]


def blank_if_any(values, *series):
    return values.astype(float).where(sum(series).notna())


ELEMENTWISE = {
    "x + y - 2 * x / y": lambda x, y: x + y - 2 * x / y,
    "-x ^ 2 + +y ** -1": lambda x, y: -(x**2) + y**-1,
    "signedpower(x, 0.5)": lambda x, y: np.sign(x) * x.abs() ** 0.5,
    "abs(x) * sign(y)": lambda x, y: x.abs() * np.sign(y),
    "log(x) + sqrt(y)": lambda x, y: np.log(x) + np.sqrt(y),
    "log1p(x) + exp(y) + tanh(x)": lambda x, y: np.log1p(x) + np.exp(y) + np.tanh(x),
    "floor(x) - ceil(y)": lambda x, y: np.floor(x) - np.ceil(y),
    "max(x, y) + 2 * min(x, 0)": lambda x, y: np.maximum(x, y) + 2 * x.clip(upper=0),
    "Greater($x, 3) + 2 * Less($x, $y)": lambda x, y: x.clip(3) + 2 * np.minimum(x, y),
    "clip(x, -1, 0.5)": lambda x, y: x.clip(-1, 0.5),
    "fillna(x, y) + isnan(x)": lambda x, y: x.fillna(y) + x.isna(),
    "x > 0 && y <= 0": lambda x, y: blank_if_any((x > 0) & (y <= 0), x, y),
    "x == y || !(x >= 1)": lambda x, y: blank_if_any((x == y) | (x < 1), x, y),
    "x != y and x < 0": lambda x, y: blank_if_any((x != y) & (x < 0), x, y),
    "x < 0 ? y : x > 1 ? nan : 5": lambda x, y: blank_if_any(
        y.where(x < 0, np.where(x > 1, NAN, 5)), x
    ),
    "($x > $y) + 2 * ($x < $y) + 4 * ($x != $y)": lambda x, y: (x > y) + 2 * (x < y) + 4 * (x != y),
    "If(Ge($x, 0) & ~Le($y, 0), 1, Eq($x, $y))": lambda x, y: ((x >= 0) & ~(y <= 0)) | (x == y),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("text", ELEMENTWISE)
def test_an_elementwise_operator_equals_pandas_with_blanks_for_infinities(text):
    market = awkward(3)
    expected = ELEMENTWISE[text](market.frame("x"), market.frame("y")).astype(float)
    expected = expected.where(market.traded & np.isfinite(expected))
    np.testing.assert_allclose(values_of(text, market), expected)


def test_every_operator_is_in_one_of_those_tests():
    texts = [*(text.format(n=3) for text in OVER_TIME), *ACROSS, *ELEMENTWISE]

    tested = {node.function for node in in_order(Formula(text).root for text in texts)}
    tables = (operators.QLIB, operators.ALPHAS)
    named = {one.function: name for table in tables for name in table for one in table[name]}
    assert [name for function, name in named.items() if function not in tested] == []


def test_the_alphas_wait_for_a_full_window_and_qlib_does_not():
    market = market_of(close=[1, 2, NAN, 3, 4, 5])
    assert values_of("Sum($close, 3)", market)[:, 0] == pytest.approx(
        [1, 3, NAN, 6, 9, 12], nan_ok=True
    )
    nested = values_of("sum(delay(close, 1), 3)", market)[:, 0]
    assert nested == pytest.approx([NAN, NAN, NAN, NAN, 6, 9], nan_ok=True)


def test_rank_min_and_max_differ_between_the_dialects():
    market = market_of(close=[[1, 9], [3, 4]])
    last = {
        "rank(close)": [0.5, 1],
        "Rank($close, 2)": [1, 0.5],
        "CSRank($close)": [0.5, 1],
        "max(close, 2)": [3, 9],
        "max(close, 7 - close)": [4, 4],
        "Min($close, 2)": [1, 4],
    }
    assert {text: values_of(text, market)[-1].tolist() for text in last} == last


def test_a_high_level_costs_no_digits():
    noise = np.random.default_rng(0).integers(0, 9, (2, 50)).astype(float)
    low, high = (market_of(x=noise[0] + level, y=noise[1] + level) for level in (0, 1e10))
    for text in ("stddev(x, 20)", "correlation(x, y, 20)", "slope(x, 20)"):
        np.testing.assert_allclose(values_of(text, high), values_of(text, low), rtol=1e-12)


def test_one_huge_value_is_forgotten_when_it_leaves_the_window():
    market = market_of(x=[1e300, np.inf, 1, 2, 3])
    assert values_of("mean(x, 2)", market)[2:, 0].tolist() == [1, 1.5, 2.5]
