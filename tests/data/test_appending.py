"""Files that leave their factor in doubt: a cut of one is refused, or agrees with every other."""

import numpy as np
import pandas as pd
import pytest

import plugfolio
from tests.data.markets import values
from tests.data.test_actions import gain
from tests.data.test_prices import bars

DAYS = 24


def stock(seed):
    """Raw closes with two dividends and a split, in any order, and their running factor."""
    rng = np.random.default_rng(seed)
    steps = np.ones(DAYS)
    steps[rng.choice(range(2, DAYS), 3, replace=False)] = 1.01, 1.04, 2
    total = steps.cumprod()
    close = (80 * np.exp(rng.normal(0, 0.01, DAYS).cumsum()) / total).round(2)
    paid = close * np.exp(rng.normal(0, 0.005, DAYS))
    return pd.DataFrame({"close": close, "total": total, "steps": steps, "amount": 100 * paid})


def held(rows):
    return (rows["close"] * rows["total"] / rows["total"].iloc[-1]).round(2)


LAYOUTS = {
    "bare factor": lambda rows: {"factor": rows["total"]},
    "bare factor, held": lambda rows: {"close": held(rows), "factor": rows["total"]},
    "factor": lambda rows: {"adj_factor": rows["total"]},
    "factor, held": lambda rows: {"close": held(rows), "adj_factor": rows["total"]},
    "factor and amounts, held": lambda rows: {
        "close": held(rows),
        "adj_factor": rows["total"],
        "volume": 100,
        "amount": rows["amount"],
    },
    "divisor and adjusted close": lambda rows: {
        "adj_factor": 1 / rows["total"],
        "adj_close": held(rows),
    },
    "factor that starts late": lambda rows: {
        "adj_factor": rows["total"].where(rows.index > 14),
        "adj_close": held(rows),
    },
    "splits upside down": lambda rows: {"split": 1 / rows["steps"]},
    "splits, held": lambda rows: {"close": held(rows), "split": rows["steps"]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(4))
def test_appending_rows_never_changes_a_return(layout, seed):
    rows = stock(seed)
    file, before = bars(**{"close": rows["close"]} | LAYOUTS[layout](rows)), []
    for stop in range(1, DAYS + 1):
        try:
            closes = values(plugfolio.load(file[:stop]), "close")
        except plugfolio.InputError as refusal:
            assert "adjusted = " in str(refusal)
            continue
        assert closes[: len(before)] == before
        before = closes
    # A file that loads whole has its true returns.
    if len(before) == DAYS:
        true = (rows["close"] * rows["total"]).to_numpy()
        np.testing.assert_allclose(np.array(before) / before[0], true / true[0], rtol=1e-3)


def test_a_bare_factor_of_dividends_is_asked_about_until_something_shows_what_it_is():
    rows = bars(close=[10, 9.8, 9.8, 4.9], factor=[0.98, 1, 1, 2])
    with pytest.raises(plugfolio.InputError, match='adj_factor = "factor"'):
        plugfolio.load(rows[:3])
    assert gain(rows) == 0
    assert gain(rows[:3], adjusted="none") == 0
    assert gain(rows[:3].assign(pre_close=[10, 9.8, 9.8])) == 0
    assert gain(rows[:3], adjusted="all") == -0.02


@pytest.mark.parametrize("factor", [[0.5, 0.52, 0.51, 0.53], [0.3, 0.3, -0.3, -0.3], [2, 2, 2, 2]])
def test_a_bare_factor_that_is_a_score_or_never_changes_is_only_kept(factor):
    market = plugfolio.load(bars(close=[10, 10, 10, 10], factor=factor))
    assert (values(market, "close"), values(market, "file_factor")) == ([10] * 4, factor)


def test_closes_that_are_cents_only_without_the_factor_hold_it():
    raw, factor = np.array([10.01, 10.03, 9.82, 9.83]), np.array([0.9791, 0.9791, 1, 1])
    assert gain(bars(close=raw * factor, factor=factor)) == 9.83 / 10.01 / 0.9791 - 1
    with pytest.raises(plugfolio.InputError, match='adjusted = "all"'):
        plugfolio.load(bars(close=raw * factor, adj_factor=factor))


def test_a_factor_with_nothing_to_check_it_by_is_not_applied_in_silence():
    rows = bars(close=[10, 9.8], adj_factor=[0.98, 1])
    assert 'or "all" if they hold it' in plugfolio.load(rows).notes[0]
    assert not plugfolio.load(rows, adjusted="none").notes
    assert not plugfolio.load(rows.assign(pre_close=[10, 9.8])).notes
    # Tushare sends its factor beside adjusted prices too.
    with pytest.raises(plugfolio.InputError, match='adjusted = "all"'):
        plugfolio.load(rows.assign(ts_code="600015.SH"))
    assert gain(rows.assign(ts_code="600015.SH"), adjusted="none") == 0


def test_a_factor_that_is_blank_at_first_keeps_the_earlier_dividends():
    rows = bars(close=[100, 98, 49, 49], dividend=[0, 2, 0, 0], split=[1, 1, 2, 1])
    assert gain(rows.assign(adj_factor=[None, None, 7, 7])) == 0


def test_each_file_of_a_set_keeps_its_own_kind_of_split():
    files = {"A": bars(close=[10, 5], cfacpr=[2, 1]), "B": bars(close=[10, 5], split=[1, 2])}
    assert [gain(files, symbol) for symbol in files] == [0, 0]


def test_amounts_do_not_vouch_for_a_factor_where_volumes_may_be_adjusted_too():
    rows = stock(0).query("total < 1.5")
    volume = (100 * rows["close"] / held(rows)).round()
    file = bars(close=held(rows), adj_factor=rows["total"], volume=volume, amount=rows["amount"])

    assert rows["total"].nunique() > 1
    assert any('"all" if they hold it' in note for note in plugfolio.load(file).notes)
