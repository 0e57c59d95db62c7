from itertools import groupby, permutations

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio_plugins.sliding_cart import Search, SlidingCart
from plugfolio_plugins.sliding_cart.descriptors import describe, shape_agreement


def on_last_day(returns, **settings):
    wanted = np.zeros(returns.shape, bool)
    wanted[-1] = True
    return pd.concat(Search(refresh=1, **settings).matches(returns, wanted))


def fitted(market, start, horizon=1, **settings):
    panel = plugfolio.Panel.of(market)
    history = panel.cut(start + 1)
    return SlidingCart(**settings).fit(history, plugfolio.Target.of(history.market, horizon)), panel


def exact_follower(opens=True, lag=3):
    moves = np.random.default_rng(0).normal(0, 0.02, (400, 3))
    moves[lag:, 1] = moves[:-lag, 0]
    close = 10 * (1 + moves).cumprod(axis=0)
    columns = {"close": close, "open": close} if opens else {"close": close}
    return plugfolio.Market.from_arrays(pd.bdate_range("2020", periods=400), list("ABC"), **columns)


def longest_run(same):
    return max((len(list(run)) for equal, run in groupby(same) if equal), default=0)


def test_the_search_over_all_pairs_equals_a_pandas_loop():
    frame = plugfolio.simulate(9, 320).frame("returns")
    frame.iloc[-15, 2] = np.nan
    expected = {}
    for target, leader in permutations(range(9), 2):
        own, other = frame.iloc[-10:, target], frame.iloc[:, leader]
        by_lag = pd.Series({n: own.corr(other.shift(n), min_periods=10) for n in range(1, 11)})
        if by_lag.max() >= 0.5:
            expected[target, leader, by_lag.idxmax()] = by_lag.max()
    found = on_last_day(frame.to_numpy(), history_threshold=-1, window_threshold=0.5)
    assert found.set_index(["target", "leader", "lag"])["similarity"].to_dict() == pytest.approx(
        expected
    )


def test_about_a_fifth_of_independent_pairs_match_by_chance():
    noise = np.random.default_rng(0).normal(size=(100, 150))
    found = on_last_day(noise, history_threshold=-1, max_leaders=150)
    assert len(found) / (150 * 149) == pytest.approx(0.19, abs=0.015)


def test_candidates_are_the_most_similar_stocks_over_the_threshold():
    frame = plugfolio.simulate(24, 400).frame("returns")
    similar = frame.tail(300).corr().where(~np.eye(24, dtype=bool))
    chosen = (similar >= 0.42) & (similar.rank(axis=1, ascending=False) <= 3)
    found = on_last_day(
        frame.to_numpy(), history_threshold=0.42, max_leaders=3, window_threshold=-1
    )
    assert sorted(found[["target", "leader"]].to_numpy().tolist()) == np.argwhere(chosen).tolist()


def test_the_default_threshold_falls_only_where_pairs_are_scarce():
    loose = plugfolio.simulate(24, 400).array("returns")
    tight = loose + np.random.default_rng(0).normal(0, 0.013, (400, 1))
    scarce, plenty = (on_last_day(r, window_threshold=-1) for r in (loose, tight))
    assert len(scarce) == 2 * 24
    assert len(plenty) == len(on_last_day(tight, window_threshold=-1, history_threshold=0.6)) > 48


def test_descriptors_and_labels_follow_their_definitions():
    market, search = plugfolio.simulate(8, 330), Search(history_threshold=-1, refresh=1)
    returns, volume = market.frame("returns"), market.frame("volume").pct_change()
    shapes = (returns > 0.01).astype(int) - (returns < -0.01)
    matches = on_last_day(market.array("returns")[:311], history_threshold=-1)
    table = describe(market, matches, search, 0.01)
    shares = shape_agreement(market.array("returns"), matches, 0.01)
    window, history = slice(301, 311), slice(11, 311)
    assert len(matches) > 3
    for i, (own, other, lag) in enumerate(matches[["target", "leader", "lag"]].to_numpy()):
        r, s, v = (
            (f.iloc[:, own], f.iloc[:, other], f.iloc[:, other].shift(lag))
            for f in (returns, shapes, volume)
        )
        expected = {
            "lag": lag,
            "similarity": r[0][window].corr(r[2]),
            "historical similarity": r[0][history].corr(r[1]),
            "lagged historical similarity": r[0][history].corr(r[2]),
            "forecast variance": r[1][311 - lag : 311].var(ddof=0),
            "window variance": r[0][window].var(ddof=0),
            "window mean": r[0][window].mean(),
            "sliding similar days": longest_run((s[0] == s[2])[window]),
            "similar days": longest_run((s[0] == s[1])[history]),
            "volume similarity": v[0][window].corr(v[2]),
        }
        assert table.iloc[i].to_dict() == pytest.approx(expected, rel=1e-4, abs=1e-7)
        assert shares[i] == (s[0] == s[2])[311 : 311 + lag].mean()


def test_a_label_that_runs_past_the_data_is_unknown():
    returns = exact_follower().array("returns")
    matches = pd.DataFrame({"row": [396, 397], "target": 1, "leader": 0, "lag": 3})
    np.testing.assert_array_equal(shape_agreement(returns, matches, 0.01), [1, np.nan])


@pytest.mark.parametrize(
    ("opens", "horizon", "first", "last"),
    [(True, 1, 0, 1), (True, 2, 0, 2), (True, 9, 0, 3), (False, 1, 1, 2), (False, 9, 1, 3)],
)
def test_an_exact_follower_is_forecast_exactly_over_the_labels_span(opens, horizon, first, last):
    model, panel = fitted(exact_follower(opens), 300, horizon)
    scores, close = model.forecast(panel, 300), panel.market.array("close")[300:, 1]
    np.testing.assert_allclose(scores[:90, 1], close[last:][:90] / close[first:][:90] - 1)
    assert np.isnan(scores[:, [0, 2]]).all()
    assert model.abstentions_.total() == 200
    leads = model.leads(panel, 300)
    assert leads[["symbol", "leader", "lag"]].drop_duplicates().to_numpy().tolist() == [
        ["B", "A", 3]
    ]


def test_the_papers_own_history_filter_misses_a_pure_follower():
    with pytest.raises(plugfolio.Abstain, match="no symbol had a leader"):
        fitted(exact_follower(), 300, lagged_history=False)


def test_a_lead_that_is_over_before_the_fill_is_not_followed():
    with pytest.raises(plugfolio.Abstain, match="no symbol had a leader"):
        fitted(exact_follower(opens=False, lag=1), 300)


@pytest.mark.parametrize(("pairs", "low", "high"), [(5, 0.75, 1), (0, -0.08, 0.08)])
def test_it_finds_planted_pairs_and_nothing_in_noise(pairs, low, high):
    market = plugfolio.simulate(30, 900, pairs=pairs, events=True)
    model, panel = fitted(market, 400)
    scores, labels = model.forecast(panel, 400), plugfolio.Target.of(market).values[400:]
    spoke = np.isfinite(scores + labels)
    assert spoke.sum() > 500
    assert low < np.corrcoef(scores[spoke], labels[spoke])[0, 1] < high


def test_forecasts_ignore_later_rows_and_symbols_not_yet_listed():
    market = plugfolio.simulate(40, 700, pairs=3, events=True)
    model, panel = fitted(market, 250)
    scores = model.forecast(panel, 250)
    listed = market.traded[:333].any(axis=0)
    early = market.cut(333).select(np.array(market.symbols)[listed])
    again, early_panel = fitted(early, 250)
    assert not listed.all()
    np.testing.assert_array_equal(again.forecast(early_panel, 250), scores[:83, listed])


def test_the_tree_reads_numeric_and_text_columns_and_every_leaf_is_drawn():
    model, panel = fitted(plugfolio.simulate(30, 500, pairs=3), 400, columns=("roe", "sector"))
    model.forecast(panel, 400)
    latest, drawing, _ = model.explain().values()
    assert {"roe", "sector is Sector 2"} < set(model.tree_.feature_names_in_)
    assert 1 < model.tree_.get_depth() <= 5
    assert len(drawing["data"][1]["x"]) == model.tree_.get_n_leaves()
    assert latest["date"].iloc[0] == panel.market.dates[-1]


@pytest.mark.parametrize("close", [np.ones((200, 3)), np.arange(1.0, 201)[:, None]])
def test_constant_prices_or_a_single_stock_abstain(close):
    dates = pd.bdate_range("2020", periods=200)
    market = plugfolio.Market.from_arrays(dates, list("ABC")[: close.shape[1]], close=close)
    with pytest.raises(plugfolio.Abstain):
        fitted(market, 150)


@pytest.mark.parametrize(
    "bad", [{"window": 2}, {"max_lag": 0}, {"window_threshold": 65}, {"columns": ("roee",)}]
)
def test_bad_settings_are_refused(bad):
    with pytest.raises(plugfolio.InputError, match=next(iter(bad)).removesuffix("s")):
        fitted(plugfolio.simulate(4, 200), 150, **bad)
