import numpy as np
import pandas as pd
import pytest

import plugfolio
from benchmarks.bench_factors import bars_of
from plugfolio_plugins.features.alpha101 import Alpha101
from plugfolio_plugins.features.alpha158 import Alpha158
from tests.factors.markets import market_of
from tests.factors.peers import reference


@pytest.fixture(scope="module")
def market():
    return plugfolio.simulate(20, 400, events=True)


def test_alpha158_and_qlibs_own_formulas_equal_qlib_on_unbroken_windows(tmp_path):
    simulated = plugfolio.simulate(3, 300, events=True)
    # Qlib stores float32, so both start from values that it holds exactly.
    bars = {name: values.astype("f4") for name, values in bars_of(simulated).items()}
    market = market_of(**bars)
    np.savez(tmp_path / "bars.npz", **bars)
    paths = tmp_path / "bars.npz", tmp_path / "qlib.npz"
    pasted = reference("qlib_alpha158", *paths, environment="qlib")["formulas"]
    theirs = np.load(tmp_path / "qlib.npz")
    unbroken = (pd.DataFrame(market.traded).rolling(61).sum() == 61).to_numpy()
    assert 300 < unbroken.sum() < market.traded.sum()
    for features in (Alpha158(), plugfolio.FormulaSet(pasted)):
        ours = features(market)
        assert list(ours) == list(theirs)
        for name, values in ours.items():
            expected = theirs[name][unbroken]
            np.testing.assert_allclose(values[unbroken], expected, 1e-4, 1e-4, err_msg=name)


def test_alpha158_is_hardly_ever_blank_on_real_traded_days(real_data):
    market = plugfolio.load(real_data / "cn" / "daily.parquet")
    market = market.select(market.symbols[::20])
    assert np.isnan(plugfolio.compute(market, "alpha158").table(market.traded)).mean() < 0.002


def test_each_of_the_101_tells_symbols_apart_once_it_has_its_history(market):
    panel = plugfolio.compute(market, "alpha101")
    assert panel.names == tuple(f"alpha{number:03d}" for number in range(1, 102))
    late = pd.DataFrame(panel.table(market.traded & (market.traded.cumsum(axis=0) > 252)))
    # Among so few symbols ranks often stand still, and then have no correlation.
    assert late.notna().mean().min() > 0.1
    assert late.notna().mean().mean() > 0.9
    # The seventh sets money against shares, as the paper has it, and is nearly always -1.
    assert {panel.names[column] for column in late if late[column].nunique() < 2} <= {"alpha007"}


def test_some_of_the_101_equal_the_papers_formulas_in_pandas():
    market = plugfolio.simulate(12, 80)
    o, h, lo, c, v = map(market.frame, ("open", "high", "low", "close", "volume"))
    returns = c.pct_change()

    def rank(frame):
        return frame.rank(axis=1, pct=True)

    powered = returns.rolling(20).std().where(returns < 0, c) ** 2
    drift = (c.shift(20) - c.shift(10)) / 10 - (c.shift(10) - c) / 10
    expected = {
        "alpha001": rank(powered.rolling(5).apply(np.argmax, raw=True) + 1) - 0.5,
        "alpha006": -o.rolling(10).corr(v),
        "alpha020": -rank(o - h.shift()) * rank(o - c.shift()) * rank(o - lo.shift()),
        "alpha040": -rank(h.rolling(10).std()) * h.rolling(10).corr(v),
        "alpha049": (-c.diff()).mask(drift < -0.1, 1),
        "alpha101": (c - o) / (h - lo + 0.001),
    }
    for name, values in Alpha101(only=list(expected))(market).items():
        np.testing.assert_allclose(values[30:], expected[name][30:], atol=1e-5, err_msg=name)


@pytest.mark.parametrize("features", [Alpha158(), Alpha101()], ids=repr)
def test_an_appended_day_needs_only_the_look_back(market, features):
    row = len(market) - 1
    first = features.first_row(market, row)
    assert 0 < first <= row - features.lookback
    whole, tail = features(market), features(market.window(first, len(market)))
    for name in whole:
        np.testing.assert_array_equal(tail[name][-1], whole[name][-1], err_msg=name)


def test_a_feature_that_lacks_its_columns_is_left_out_unless_it_was_asked_for():
    closes = market_of(close=np.ones((3, 2)))
    assert (len(Alpha158()(closes)), len(Alpha158(windows=[7])(closes))) == (75, 15)
    with pytest.raises(plugfolio.InputError, match=r'"alpha101".*no column "open"'):
        plugfolio.compute(closes, "alpha101.alpha101")
    with pytest.raises(plugfolio.InputError, match='Did you mean "KMID"'):
        Alpha158(only=["KMD"])
