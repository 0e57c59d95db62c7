import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.data.health import check
from tests.data.markets import long_table, values


def bars(**columns):
    days = len(next(iter(columns.values())))
    return pd.DataFrame({"date": pd.bdate_range("2020-01-06", periods=days), **columns})


@pytest.mark.parametrize(
    "evidence",
    [
        {"adj_factor": [3, 3, 6, 6]},
        {"adj_close": [5, 5.5, 6, 6.5]},
        {"pre_close": [9, 10, 5.5, 6]},
        {"cfacpr": [2, 2, 1, 1]},
        {"factor": [1, 1, 2, 2]},
        {"split_ratio": [1, 1, 2, 1]},
        {"split": [0, 0, 0.5, 0]},
        {"AdjustmentFactor": [1, 1, 0.5, 1], "AdjustmentClose": [5, 5.5, 6, 6.5]},
    ],
)
def test_a_split_is_adjusted_from_the_first_bar(evidence):
    market = plugfolio.load(bars(close=[10, 11, 6, 6.5], open=[10, 10, 5.5, 6], **evidence))
    assert values(market, "close") == [10, 11, 12, 13]
    assert values(market, "open") == [10, 10, 11, 12]
    assert values(market, "raw_close") == [10, 11, 6, 6.5]
    assert not market.has("adj_close")


@pytest.mark.parametrize(
    "column",
    [
        {"$factor": [0.1, 0.2, 0.21]},
        {"factor": [0.3, -1, 2]},
        {"split": [1, 2, 1]},
        {"adjusted": [1, 1, 1]},
        {"adjusted": ["qfq"] * 3},
        {"split": ["train", "valid", "test"]},
    ],
)
def test_prices_that_are_adjusted_already_are_not_adjusted_again(column):
    assert values(plugfolio.load(bars(close=[10, 11, 12], **column)), "close") == [10, 11, 12]


@pytest.mark.parametrize(
    "evidence", [{"adj_close": [5, 5.5, None, None, 7]}, {"adj_factor": [1, 1, None, None, 2]}]
)
def test_a_split_on_a_row_with_no_adjustment_is_refused(evidence):
    with pytest.raises(plugfolio.InputError, match="ABC has a split on 2020-01-08, but no adjust"):
        plugfolio.load(bars(symbol=["ABC"] * 5, close=[10, 11, 6, 6.5, 7], **evidence))


@pytest.mark.parametrize(
    "evidence", [{"adj_close": [5, None, 6, None, 7]}, {"adj_factor": [1, None, 2, None, None]}]
)
def test_blank_adjustments_on_other_rows_change_nothing(evidence):
    market = plugfolio.load(bars(close=[10, 11, 6, 6.5, 7], **evidence))
    assert values(market, "close") == [10, 11, 12, 13, 14]


@pytest.mark.parametrize(
    ("folders", "symbols"),
    [(["BRK-B", "600015.SH"], ("600015.SH", "BRK-B")), (["2019", "2020"], ("prices",))],
)
def test_a_folder_named_for_a_ticker_names_the_nameless_file_in_it(tmp_path, folders, symbols):
    for day, folder in enumerate(folders, 1):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "prices.csv").write_text(f"date,close\n2020-01-0{day},10\n")
    assert plugfolio.load(tmp_path).symbols == symbols


def test_dividends_beside_splits_are_reinvested():
    market = plugfolio.load(bars(close=[100, 50, 49], dividend=[0, 0, 1], split=[1, 2, 1]))
    assert values(market, "close") == pytest.approx([100, 100, 100])


def test_each_file_of_a_set_is_adjusted_by_what_it_has():
    market = plugfolio.load(
        {
            "A": bars(close=[10, 5], adj_factor=[1, 2]),
            "B": bars(close=[10, 5], adj_close=[5, 5]),
            "C": bars(close=[10, 5]),
        }
    )
    assert market.array("close")[1].tolist() == [10, 10, 5]


def test_adjusted_prices_alone_serve_as_the_prices():
    market = plugfolio.load(bars(adj_open=[1, 2], adj_close=[3, 4]))
    assert (values(market, "open"), values(market, "close")) == ([1, 2], [3, 4])


@pytest.mark.parametrize("decimals", [2, 4, 6])
def test_rounding_in_adj_close_is_no_dividend(decimals):
    close = (40 * np.exp(np.random.default_rng(0).normal(0, 0.01, 300).cumsum())).round(2)
    factor = np.where(np.arange(300) < 200, 0.81234, 0.82)
    market = plugfolio.load(bars(close=close, adj_close=(close * factor).round(decimals)))
    found = market.array("factor")[:, 0]
    assert np.flatnonzero(np.diff(found)).tolist() == [199]
    assert found[-1] == pytest.approx(0.82 / 0.81234, abs=10**-decimals)


def test_interest_too_small_to_see_in_a_day_still_adds_up():
    accrued = 50 * 1.00005 ** np.arange(400)
    market = plugfolio.load(bars(close=np.full(400, 50.0), adj_close=accrued.round(2)))
    assert values(market, "close")[-1] == pytest.approx(accrued[-1], abs=0.02)


def test_a_factor_that_the_prices_already_hold_is_refused():
    rows = bars(close=[10, 10.1, 10, 10.2], adj_factor=[1, 2, 4, 8])
    with pytest.raises(plugfolio.InputError, match="adjusted already"):
        plugfolio.load(rows)
    unused = plugfolio.load(rows, columns={"vendor_factor": "adj_factor"})
    assert values(unused, "close") == [10, 10.1, 10, 10.2]


def test_a_factor_to_divide_by_is_not_multiplied_by():
    rows = bars(close=[8, 4, 2, 1], adj_factor=[8, 4, 2, 1])
    with pytest.raises(plugfolio.InputError, match="divided by"):
        plugfolio.load(rows)
    assert values(plugfolio.load(rows, columns={"adj_divisor": "adj_factor"}), "close") == [8] * 4


def test_a_previous_close_of_days_not_in_the_file_is_refused():
    close = np.arange(10.0, 40)
    with pytest.raises(plugfolio.InputError, match="previous close differs"):
        plugfolio.load(bars(close=close, pre_close=close - 0.1))


def test_a_daily_previous_close_on_intraday_bars_is_no_dividend():
    dates = pd.to_datetime(["2020-01-06 10:00", "2020-01-06 11:00", "2020-01-07 10:00"])
    rows = pd.DataFrame({"date": dates, "close": [11, 12, 6], "pre_close": [10, 10, 6]})
    assert values(plugfolio.load(rows), "close") == [11, 12, 12]


@pytest.mark.parametrize(
    ("symbol", "columns"),
    [
        ("600015", {"volume": 500, "amount": 5000}),
        ("600015", {"volume": 5, "amount": 5000}),
        ("600015", {"volume": 5, "amount": 5}),
        ("600015", {"volume": 5, "amount": 0.5}),
        ("AAPL", {"volume": 500, "amount": 5}),
        ("600015", {"成交量(手)": 5, "成交额(万元)": 0.5}),
        ("600015", {"成交量(万股)": 0.05, "成交额": 5000}),
        ("AAPL", {"成交量": 500, "成交额": 5000, "振幅": 1}),
        ("AAPL", {"volume": 500, "turnover": 5000}),
    ],
)
def test_volume_comes_in_shares_and_amount_in_currency(symbol, columns):
    market = plugfolio.load(bars(close=[10.1], high=10.2, low=9.9, symbol=symbol, **columns))
    assert values(market, "volume") + values(market, "amount") == pytest.approx([500, 5000])


def test_a_sources_own_units_hold_when_its_prices_are_adjusted():
    rows = bars(close=[100.0], high=101, low=99, ts_code="600015.SH", vol=5, amount=5)
    assert values(plugfolio.load(rows), "volume") == [500]


def test_placeholders_are_halts_and_blank_rows_are_dropped(write):
    market = plugfolio.load(
        write("""
        date,open,close,volume,tradestatus
        2020-01-06,10,10,100,1
        2020-01-07,0,0,0,1
        2020-01-08,null,null,null,null
        2020-01-09,10,10,100,0
        2020-01-10,10,10,0,1
        2020-01-13,7,7,100,1
        """)
    )
    assert list(market.dates.day) == [6, 7, 9, 10, 13]
    assert values(market, "raw_close") == [10, None, 10, 10, 7]
    assert values(market, "close") == [10, None, None, None, 7]
    assert values(market, "returns")[-1] == pytest.approx(-0.3)


@pytest.mark.parametrize(
    "columns",
    [
        {"close": [10, None, 12], "suspended": [0, 1, 0]},
        {"close": [10, 10, 12], "status": ["listed", "Suspended", "listed"]},
    ],
)
def test_a_day_marked_as_suspended_stays_on_the_calendar_as_a_halt(columns):
    assert values(plugfolio.load(bars(**columns)), "close") == [10, None, 12]


def test_negative_adjusted_prices_are_refused_with_symbol_date_and_advice():
    with pytest.raises(plugfolio.InputError, match=r"ABC on 2020-01-06.*adjusted by ratio"):
        plugfolio.load(bars(close=[-1, 0, 1], symbol="ABC"))


def test_two_level_columns_load_and_a_missing_day_is_reported_and_untradable():
    columns = pd.MultiIndex.from_product([["Open", "Close"], ["A", "B"]])
    frame = pd.DataFrame(10.0, pd.bdate_range("2020-01-06", periods=5), columns)
    frame.loc["2020-01-08", (slice(None), "B")] = np.nan
    market = plugfolio.load(frame)
    assert market.traded.T.tolist() == [[True] * 5, [True, True, False, True, True]]
    assert check(market).iloc[:, :3].to_numpy().tolist() == [
        ["gap", "B", pd.Timestamp("2020-01-08")]
    ]


def test_extra_columns_are_kept():
    rows = bars(close=[1, 2], pe_ttm=[8.5, None], rating=["buy", None], returns=[7, 7], isST=[0, 1])
    market = plugfolio.load(rows)
    assert values(market, "pe_ttm") == [8.5, None]
    assert values(market, "rating") == ["buy", None]
    assert values(market, "is_st") == [False, True]
    assert (values(market, "returns"), values(market, "file_returns")) == ([None, 1], [7, 7])
    assert market.fundamentals == ("pe_ttm",)


def test_repeated_rows_that_agree_are_one_row():
    rows = long_table()
    twice = plugfolio.load([rows, rows.tail(30).drop(columns="amount")])
    assert twice.fingerprint == plugfolio.load(rows).fingerprint


def test_the_order_of_rows_changes_nothing():
    rows = long_table().assign(name=lambda rows: rows["symbol"] + " Inc")
    shuffled = rows.sample(frac=1, random_state=0)
    assert plugfolio.load(shuffled).fingerprint == plugfolio.load(rows).fingerprint


def test_symbols_are_chosen_in_any_spelling_and_start_at_their_first_price():
    rows = long_table(("600000.SH", "600015.SH", "600016.SH"))
    market = plugfolio.load(rows, symbols=["sh600016"])
    assert market.symbols == ("600016.SH",)
    assert market.dates[0] == rows["date"][rows["symbol"] == "600016.SH"].min() > rows["date"].min()


@pytest.mark.parametrize("evidence", ["adj_factor", "adj_close", "pre_close"])
@pytest.mark.parametrize("seed", range(3))
def test_a_file_cut_at_any_date_gives_the_earlier_rows_of_the_whole(evidence, seed):
    rows = long_table([f"60000{digit}" for digit in range(6)], days=30, seed=seed)
    adjusted = rows["close"] * rows["adj_factor"]
    rows["adj_close"] = (adjusted * 0.731).round(2 + seed)
    rows["pre_close"] = (adjusted.groupby(rows["symbol"]).shift() / rows["adj_factor"]).round(2)
    rows = rows.drop(columns=list({"adj_factor", "adj_close", "pre_close"} - {evidence}))
    rows = rows.assign(
        volume=rows["volume"] / 100, name=rows["date"].dt.strftime("%U") + rows["symbol"]
    )
    whole = plugfolio.load(rows)
    for stop, date in enumerate(whole.dates, 1):
        part = plugfolio.load(rows[rows["date"] <= date])
        expected = whole.cut(stop).select(part.symbols)
        for name in part.stored:
            np.testing.assert_array_equal(part.array(name), expected.array(name), err_msg=name)


def test_pre_close_gives_the_same_factor_as_the_real_files_own(real_data):
    rows = pd.read_parquet(real_data / "cn" / "paper_stocks.parquet")
    derived = plugfolio.load(rows.drop(columns="adj_factor"))
    np.testing.assert_allclose(derived.array("factor"), plugfolio.load(rows).array("factor"), 1e-5)
