import numpy as np
import pandas as pd
import pytest

import plugfolio
from tests.training.markets import MARKET, Keeper, fitted_of, signals_of, study_of, target_of

HISTORY = MARKET.cut(201)


def later_return(column, horizon):
    price = HISTORY.frame(column)
    return (price.shift(-1 - horizon) / price.shift(-1) - 1).where(HISTORY.eligible)


@pytest.mark.parametrize("fill", ["open", "close"])
def test_the_label_runs_from_the_price_at_which_orders_fill(fill):
    np.testing.assert_allclose(target_of(fill=fill, horizon=3).values, later_return(fill, 3))


def test_excess_and_rank_compare_the_symbols_of_each_date():
    returns = later_return("open", 1)
    excess, rank = (pd.DataFrame(target_of(label=label).values) for label in ("excess", "rank"))

    np.testing.assert_allclose(excess, returns.sub(returns.mean(axis=1), axis=0), atol=1e-15)
    np.testing.assert_array_equal(rank.rank(axis=1), returns.rank(axis=1))
    np.testing.assert_allclose(rank.mean(axis=1).dropna(), 0, atol=1e-15)
    assert -0.5 < rank.min(axis=None) < -0.45


@pytest.mark.parametrize(
    "label",
    ["Ref($close, -11) / Ref($close, -1) - 1", "delay(close, -11) / delay(close, -1) - 1", "ahead"],
)
def test_a_formula_is_purged_by_its_own_look_ahead(label):
    formulas = {"ahead": "delay(close, -11) / delay(close, -1) - 1"}
    target = target_of(label=label, formulas=formulas, validation=0.2)
    dates = np.nonzero(target.known)[0]
    early, late = (dates[part] for part in target.split())

    np.testing.assert_allclose(target.values, later_return("close", 10), atol=1e-12)
    assert (early[-1], late[0], late[-1]) == (141, 152, 189)


def test_a_formula_reads_back_before_a_short_window():
    label = "(delay(close, -2) / delay(close, -1) - 1) / stddev(returns, 60)"
    whole, short = (target_of(label=label, train=bars).values for bars in ("all", 30))

    np.testing.assert_array_equal(short[-30:], whole[-30:])
    assert np.isfinite(short).any(axis=1).sum() == 28


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("exess", 'Did you mean "excess"'),
        ("close / open - 1", "reads no later bar"),
        ("delay(clse, -2)", 'Did you mean "close"'),
        ("delay(close, -300)", "needs at least 302"),
    ],
)
def test_a_wrong_label_is_explained(label, message):
    with pytest.raises(plugfolio.InputError, match=message):
        signals_of("ridge", label=label)


def test_one_symbol_cannot_be_ranked():
    with pytest.raises(plugfolio.InputError, match="compares symbols"):
        signals_of("ridge", plugfolio.simulate(1, 300), label="rank")


def test_scores_of_another_label_are_not_called_returns():
    assert signals_of("ridge").unit == "return"
    assert signals_of("ridge", label="rank").unit == "score"


@pytest.mark.parametrize(("train", "first"), [(50, 151), ("all", 0)])
def test_the_window_is_the_last_bars_or_all_of_them(train, first):
    fitted = fitted_of(Keeper(), train=train)

    assert fitted.date == MARKET.dates[200]
    assert fitted.forecaster.target_.known.any(axis=1).sum() == 199 - first


def test_an_expanding_window_grows_past_the_default_one():
    market = plugfolio.simulate(3, 1000)
    target = target_of(market, train="all", refit=750)

    assert target.known.any(axis=1).sum() == 949


def test_weights_halve_with_each_half_life():
    target = target_of(half_life=20)
    weights = target.weights[target.known.any(axis=1), 0]

    np.testing.assert_allclose(weights[[-1, -21, -41]], [1, 0.5, 0.25])
    assert (target_of().weights == 1).all()


def test_a_learner_that_takes_no_weights_gets_fewer_old_labels():
    class Plain(Keeper):
        uses_weights = False

    market = plugfolio.simulate(200, 230)
    target = fitted_of(Plain(), market, half_life=50).forecaster.target_
    kept = target.known.mean(axis=1)[:199]

    np.testing.assert_allclose(kept, 0.5 ** (np.arange(198, -1, -1) / 50), atol=0.12)
    assert (target.weights == 1).all()


@pytest.mark.parametrize("seed", range(20))
def test_no_training_label_is_known_after_the_first_held_out_date(seed):
    rng = np.random.default_rng(seed)
    horizon, share = int(rng.integers(1, 30)), rng.uniform(0.05, 0.5)
    values = np.where(rng.random((200, 4)) < 0.4, 1.0, np.nan)
    target = plugfolio.Target(values, horizon, validation=share)
    dates = np.nonzero(target.known)[0]
    early, late = (dates[part] for part in target.split())

    assert late.tolist() == dates[dates >= late[0]].tolist()
    assert early.tolist() == dates[dates + horizon + 1 <= late[0]].tolist()
    assert len(set(late)) == pytest.approx(share * len(set(dates)), abs=1)


def test_there_is_no_split_without_a_share_or_without_room():
    assert plugfolio.Target(np.ones((30, 2))).split() is None
    assert plugfolio.Target(np.ones((30, 2)), horizon=24, validation=0.2).split() is None


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"train": "everything"}, 'a number of bars, or "all"'),
        ({"train": 0}, "greater than 0"),
        ({"horizon": []}, "from 1 to 12 horizons"),
        ({"horizon": [1, 1]}, "different numbers of bars"),
        ({"horizon": [1, 0]}, "greater than 0"),
        ({"validation": 20}, "less than or equal to 0.5"),
        ({"half_life": 0}, "half_life"),
    ],
)
def test_a_wrong_training_setting_is_explained(setting, message):
    with pytest.raises(plugfolio.InputError, match=message):
        study_of("ridge", **setting)
