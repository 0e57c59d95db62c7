"""Windows, fingerprints and packed storage, against the plain whole market."""

import pickle

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.data import health, market, packed
from tests.data.markets import long_table

SYMBOLS = [f"S{number:02d}" for number in range(24)]


def files(seed):
    """Stocks that each live for a fifth of the dates, with every kind of companion."""
    rng = np.random.default_rng(seed)
    rows = long_table(SYMBOLS, 300, seed).assign(rating=lambda rows: rows["date"].dt.strftime("%b"))
    born = pd.Series(rng.choice(rows["date"].unique(), len(SYMBOLS)), SYMBOLS)
    age = (rows["date"] - rows["symbol"].map(born)).dt.days
    dated = pd.DataFrame({"symbol": SYMBOLS, "date": born.to_numpy() + np.timedelta64(9, "D")})
    spells = dated.assign(
        end_date=dated["date"] + pd.Timedelta(days=40), weight=rng.random(len(SYMBOLS))
    )
    return {
        "data": rows[age.between(0, 80)],
        "membership": spells,
        "delistings": dated[::2].assign(date=dated["date"] + pd.Timedelta(days=75)),
        "sectors": dated.assign(sector=rng.choice(["Oil", "Banks"], len(SYMBOLS))),
        "fundamentals": dated.assign(roe=rng.random(len(SYMBOLS))),
    }


@pytest.fixture(params=range(3))
def both(request, monkeypatch):
    keys = files(request.param)
    plain = plugfolio.load(**keys)
    for module in (packed, market):
        monkeypatch.setattr(module, "PACK_ABOVE", 2000)
    monkeypatch.setattr(packed, "_BLOCK_CELLS", 500)
    return plain, plugfolio.load(**keys)


def test_a_packed_market_is_the_plain_one_in_a_fraction_of_the_memory(both):
    plain, small = both
    assert small.packed and not plain.packed
    assert small.stored["raw_close"].values.size < plain.stored["raw_close"].size / 3
    for name in plain.columns:
        np.testing.assert_array_equal(small.array(name), plain.array(name), err_msg=name)
    assert pickle.loads(pickle.dumps(small)).fingerprint == plain.fingerprint


def test_a_window_has_the_values_of_the_whole_market(both):
    rng = np.random.default_rng(0)
    whole = {name: both[0].array(name) for name in both[0].columns}
    for one in both:
        for first in rng.integers(0, len(one) - 60, 8):
            columns = one.alive(first, first + 60)
            assert (
                columns.tolist()
                == np.flatnonzero(
                    np.isfinite(whole["raw_close"][first : first + 60]).any(0)
                ).tolist()
            )
            window = one.with_columns({}).window(first, first + 60, columns).window(7, 50)
            for name, values in whole.items():
                np.testing.assert_array_equal(
                    window.array(name), values[first + 7 : first + 50, columns], name
                )


def test_health_is_the_same_some_symbols_at_a_time(both, monkeypatch):
    expected = health.check(both[0], everything=True)
    monkeypatch.setattr(health, "_CELLS_AT_ONCE", 1000)
    found = health.check(both[1], everything=True)
    assert len(found) and sorted(map(str, found.to_numpy())) == sorted(
        map(str, expected.to_numpy())
    )


def test_later_bars_and_listings_leave_a_fingerprint_alone_and_a_revision_does_not():
    keys = files(0)
    rows, whole = keys["data"], plugfolio.load(**keys)
    early = plugfolio.load(**keys | {"data": rows[rows["date"] <= whole.dates[99]]})
    assert len(early.symbols) < len(whole.symbols)
    assert (
        early.fingerprint_until(100) == whole.fingerprint_until(100) != whole.fingerprint_until(99)
    )
    for name in ("open", "volume", "rating"):
        revised = rows.copy()
        revised.loc[revised.index[revised["date"] == whole.dates[50]][0], name] *= 2
        again = plugfolio.load(**keys | {"data": revised})
        same = [again.fingerprint_until(stop) == whole.fingerprint_until(stop) for stop in (50, 51)]
        assert same == [True, False]
