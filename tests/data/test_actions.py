"""Dividends, splits and delistings count exactly once, and a day's move decides nothing."""

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.data.instruments import instruments
from tests.data.markets import values
from tests.data.test_prices import bars


def gain(rows, symbol=None, **keys):
    closes = [close for close in values(plugfolio.load(rows, **keys), "close", symbol) if close]
    return pytest.approx(closes[-1] / closes[0] - 1, abs=1e-4)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"close": [50, 48], "dividend": [0, 2]}, 0),
        ({"close": [50, 48], "Dividends": [0, 2]}, 0),
        ({"close": [50.125, 48.12], "Dividends": [0, 2]}, -0.04),
        ({"close": [50, 48], "Dividends": [0, 2], "Stock Splits": 0}, -0.04),
        ({"close": [50, 48, 48, 48], "dividend": [None, 2, 2, 2]}, 0),
        ({"close": [100, 50, 50], "split": [1, 2, 2]}, 0),
        ({"close": [100, 100, 50], "split_factor": [0.5, 0.5, 1]}, 0),
        ({"PRC": [100, 49], "FACPR": [None, 1], "DIVAMT": [None, 1], "PERMNO": 1}, 0),
        ({"prccd": [100, 49], "ajexdi": [2, 1], "trfd": None, "div": [None, 1]}, 0),
        ({"prccm": [100, 49], "trt1m": [None, 2]}, 0.02),
        ({"close": [50, 24], "closeunadj": [100, 24], "dividends": [0, 26]}, 0),
        ({"Close": [48, 48], "Unadjusted Close": [50, 48], "Dividend": [0, 2]}, 0),
        ({"close": [100, None, 49], "split": [1, 2, 1], "dividend": [0, 1, 0]}, 0),
        ({"close": [100, 0, 0, 97], "dividend": [0, 1, 1.5, 0.5]}, 0),
        ({"close": [100, 100, 50], "volume": [1, 0, 1], "split": [1, 2, 1]}, 0),
        ({"close": [100, 100, 50], "volume": [1, 0, 1], "adj_factor": [1, 2, 2]}, 0),
        ({"close": [10, 10], "dlret": [None, -0.5]}, -0.5),
        ({"close": [50, 48, 48], "dividend": [2, 2, 2]}, -0.04),
        ({"close": [100, 108 / 1.05], "split": [1, 1.05]}, 0.08),
        ({"close": [100, 100 / 1.05 / 1.05], "split": [1, 1.05]}, 1 / 1.05 - 1),
        ({"close": [100, 73], "split": [1, 2]}, 0.46),
        ({"close": [100, 50], "prev_close": [100, 100], "split": [1, 2]}, 0),
        ({"close": [100, 49], "pre_close": [100, 49], "split": [1, 2], "dividend": [0, 1]}, 0),
        ({"close": [100, 50, 50 / 1.05], "split": [1, 0.5, 1 / 1.05]}, 0),
        ({"close": [100, 100, 99], "split": [1, 2, 1.05], "dividend": [0, 0, 1]}, 0),
    ],
)
def test_each_action_counts_once(columns, expected):
    assert gain(bars(**columns)) == expected


@pytest.mark.parametrize(("adjusted", "expected"), [("none", 1), ("splits", 0), ("all", -0.02)])
def test_the_user_says_what_the_prices_hold(adjusted, expected):
    rows = bars(close=[100, 100, 98], split=[1, 2, 1], dividend=[0, 0, 2])
    assert gain(rows, adjusted=adjusted) == expected
    assert plugfolio.load(rows, adjusted=adjusted).true_levels == (adjusted == "none")


@pytest.mark.parametrize(
    ("columns", "remedy"),
    [
        ({"close": [100, 50, 50, 50], "split": [1, 2, 1, 2]}, 'adjusted = "splits"'),
        ({"close": [100, 100, 100], "split": [1, 1.05, 2]}, 'adjusted = "splits"'),
        ({"close": [100, 100], "adj_factor": [1, 2]}, 'adjusted = "all"'),
        ({"close": [120, 110, 110], "adj_factor": [1, 11 / 12, 1]}, "or split if"),
        (
            {"close": [100, 50, 49], "adj_factor": [1, 2, 2], "dividend": [0, 0, 1]},
            "split_factor =",
        ),
        ({"close": [100, 100], "divCash": 0, "splitFactor": [1, 2]}, '"splits" or "all"'),
        ({"close": [10, 9], "pre_close": [10, 9], "adj_factor": 1}, "none by its factor"),
        ({"close": [2, 1.95], "dividend": [0, 5]}, "units = { dividend"),
        ({"close": [10, 11], "currency": ["USD", "EUR"]}, "changes currency"),
    ],
)
def test_evidence_that_conflicts_is_refused_with_the_line_to_add(columns, remedy):
    with pytest.raises(plugfolio.InputError, match=remedy):
        plugfolio.load(bars(**columns))


def test_a_factor_of_splits_alone_is_joined_with_the_dividends():
    rows = bars(close=[100, 50, 49], adj_factor=[0.5, 1, 1], dividend=[0, 0, 1])
    assert gain(rows, columns={"split_factor": "adj_factor"}) == 0


def test_a_column_that_looks_useful_and_is_not_used_is_named():
    notes = plugfolio.load(
        bars(close=[1, 2], div_paid=0, the_open=1, div_yield=2, open_interest=3)
    ).notes
    assert [note.split()[0] for note in notes] == ['"div_paid"', '"the_open"']


def after_a_gap(month, references, code="60000{}.SH"):
    """Closes of 10 on a Monday and a Wednesday, the second with each of these reference prices."""
    monday = pd.Timestamp(2021, month, 1) + pd.offsets.Week(weekday=0)
    days = [monday, monday + pd.Timedelta(days=2)]
    return [
        pd.DataFrame(
            {"date": days, "symbol": code.format(at), "close": 10, "pre_close": [10, price]}
        )
        for at, price in enumerate(references)
    ]


def test_a_day_lost_from_the_whole_file_is_no_dividend_but_one_stocks_after_a_holiday_is():
    assert gain(after_a_gap(6, [9.5, 9.6, 10])) == 0
    assert gain(after_a_gap(6, [10.5])) == 0
    assert gain(after_a_gap(6, [9.5, 10, 10])) == 10 / 9.5 - 1


def test_one_stocks_missing_trading_day_is_asked_about():
    with pytest.raises(plugfolio.InputError, match=r'missing from the file.*adjusted = "none"'):
        plugfolio.load(after_a_gap(8, [9.5]))
    assert gain(after_a_gap(8, [9.5]), adjusted="none") == 10 / 9.5 - 1


@pytest.mark.parametrize(
    "gone",
    [
        {"PRC": [10, -10], "DLRET": ["", "-0.3"]},
        {"PRC": [10, 10, None], "DLRET": ["", "", "-0.3"], "RET": ["C", "0", "B"]},
        {"DlyPrc": [10, 10, 0], "DlyRet": [0, 0, -0.3], "DlyDelFlg": ["N", "N", "Y"]},
    ],
)
def test_a_delisting_return_is_one_more_bar(gone):
    date, close = ("date", "PRC") if "PRC" in gone else ("DlyCalDt", "DlyPrc")
    rows = pd.concat([bars(**gone, PERMNO=1), bars(**{close: [5] * 4}, PERMNO=2)])
    market = plugfolio.load(rows.rename(columns={"date": date}))
    assert values(market, "close") == pytest.approx([10, 10, 7, None])
    assert values(market, "delisted") == [False, False, True, True]
    assert not market.array("delisted")[:, 1].any()


def test_crsps_repeated_rows_for_two_payments_are_one_bar():
    rows = bars(PRC=[10, 9], RET=[0, 0], DIVAMT=[0, 0.4], DISTCD=[0, 1232], PERMNO=1)
    assert gain(pd.concat([rows, rows[1:].assign(DIVAMT=0.6, DISTCD=1272)])) == 0


def test_a_permanent_id_outranks_a_ticker_which_still_finds_it():
    rows = bars(PRC=[10, 10, 16, 16, 3], PERMNO=[1, 1, 2, 2, 3], TICKER=[*["ABC"] * 4, "XYZ"])
    sectors = pd.DataFrame({"ticker": ["XYZ"], "sector": "Oil"})
    assert plugfolio.load(rows).symbols == ("1", "2", "3")
    assert plugfolio.load(rows, symbols="XYZ", sectors=sectors).frame("sector").to_dict("list") == {
        "3": ["Oil"]
    }
    assert plugfolio.load(rows, columns={"symbol": "TICKER"}).symbols == ("ABC", "XYZ")


@pytest.mark.parametrize(("gap", "last"), [(6, False), (0, True)])
def test_a_ticker_that_is_used_again_is_listed_again_but_one_that_trades_on_is_not(gap, last):
    rows = bars(A=[10, 10, *[np.nan] * gap, 16, 16], B=1)
    market = plugfolio.load(rows, delistings=pd.DataFrame({"symbol": ["A"], "date": "2020-01-08"}))
    assert values(market, "delisted")[1:3] + values(market, "delisted")[-1:] == [False, True, last]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"symbol": "sh600015"}, ("cn-stock", "600015.SH", "CNY")),
        ({"股票代码": "000660"}, ("cn-stock", "000660.SZ", "CNY")),
        ({"symbol": "000660", "close": 12.34}, ("cn-stock", "000660.SZ", "CNY")),
        ({"symbol": "000660"}, ("unsure", "000660", "")),
        ({"symbol": "000660", "currency": "KRW"}, ("", "000660", "KRW")),
        ({"symbol": "005930"}, ("", "005930", "")),
        ({"symbol": "510300.SS"}, ("cn-fund", "510300.SH", "CNY")),
        ({"symbol": "500325"}, ("", "500325", "")),
        ({"symbol": "900901.SH"}, ("cn-b-share", "900901.SH", "USD")),
        ({"symbol": "000300.SH"}, ("cn-index", "000300.SH", "CNY")),
        ({"symbol": "ETH/USDT"}, ("coin", "ETH/USDT", "USD")),
        ({"symbol": "X:SOLUSD"}, ("coin", "X:SOLUSD", "USD")),
        ({"symbol": "KRW-BTC"}, ("coin", "KRW-BTC", "KRW")),
        ({"symbol": "MXN/USD"}, ("", "MXN/USD", "")),
        ({"symbol": "000660", "close": 70_123.45}, ("unsure", "000660", "")),
        ({"symbol": "VOD LN Equity"}, ("", "VOD LN EQUITY", "GBP")),
        ({"symbol": "EUR/USD"}, ("", "EUR/USD", "")),
        ({"symbol": "VOD.L"}, ("", "VOD.L", "GBP")),
        ({"symbol": "L"}, ("", "L", "")),
    ],
)
def test_an_instrument_needs_more_evidence_than_six_digits(columns, expected):
    rows = pd.DataFrame({"date": ["2020-01-13"], "close": 70_000, **columns})
    assert instruments(plugfolio.load(rows)) == [expected]


def test_yahoo_gives_a_coins_volume_in_dollars():
    rows = pd.DataFrame(
        {
            "Date": "2020-01-13",
            "Ticker": ["AAPL", "BTC-USD"],
            "Close": 50,
            "Adj Close": 50,
            "Volume": 100,
        }
    )
    assert plugfolio.load(rows).array("volume").tolist() == [[100, 2]]


@pytest.mark.parametrize(
    ("columns", "keys", "coins", "note"),
    [
        ({"Volume": 5000}, {}, 100, "money"),
        ({"volume": 5e10}, {}, 1e9, "money"),
        ({"volume": 5000}, {}, 5000, "coins"),
        ({"volume": 5000}, {"vendor": "yahoo"}, 100, None),
        ({"Volume": 5000}, {"units": {"volume": 1}}, 5000, None),
        ({"Volume": 5000.25}, {}, 5000.25, None),
        ({"Volume": 5000, "symbol": "SOLUSDT"}, {}, 5000, None),
    ],
)
def test_the_unit_of_a_coins_volume_is_known_or_said(columns, keys, coins, note):
    market = plugfolio.load(bars(**{"Close": [50], "symbol": "SOL-USD"} | columns), **keys)
    assert values(market, "volume") == [coins]
    assert f"is read as {note}" in market.notes[0] if note else not market.notes


@pytest.mark.parametrize(
    "columns",
    [
        {"adj_close": [9, 9], "dividends": [0, 1], "stock_splits": 0},
        {"adj_factor": [0.9, 1], "volume": 1, "money": [10, 9]},
        {"TICKER": "ABC", "PRC": [10, 9], "RET": 0},
    ],
)
def test_a_vendors_file_with_columns_added_or_left_out_keeps_its_dividends(columns):
    market = plugfolio.load(bars(**{"PRC" if "PRC" in columns else "close": [10, 9]} | columns))
    assert values(market, "close") == pytest.approx([10, 10])
    assert market.symbols == (columns.get("TICKER", "ASSET"),)


def test_monthly_bars_may_all_have_a_dividend_in_one_month():
    rows = pd.DataFrame({"date": ["2021-06-30", "2021-07-30"], "close": 10, "pre_close": [10, 9.5]})
    assert gain({"600001": rows, "600002": rows}) == 10 / 9.5 - 1


def test_a_split_that_is_no_number_is_refused():
    with pytest.raises(plugfolio.InputError, match='"2:1" is not a number'):
        plugfolio.load(bars(close=[10, 5], split=["", "2:1"]))


@pytest.mark.parametrize("unit", [1, 100])
def test_a_column_that_earlier_rows_show_to_be_the_return_gives_its_dividends(unit):
    close = np.array([100.0, 102, 99, 101, 104, 100, 103, 98])
    returns = pd.Series(close).pct_change() * unit
    assert [gain(bars(close=close, ret=returns.shift(lag))) for lag in (0, -1)] == [-0.02] * 2
    rows = bars(close=close, ret=returns + np.array([0] * 7 + [2 / 103]) * unit)
    assert gain(rows) == 0
    assert gain(rows, adjusted="all") == -0.02


@pytest.mark.parametrize("unit", [1, 0.001])
@pytest.mark.parametrize("held", [False, True])
def test_amounts_show_whether_a_factor_is_in_the_prices(held, unit):
    raw, factor = np.array([10, 10, 9.5, 9.5]), np.array([0.95, 0.95, 1, 1])
    rows = bars(close=raw * factor**held, adj_factor=factor, volume=100, amount=100 * raw * unit)
    assert gain(rows) == 0
    assert plugfolio.load(rows).true_levels != held


def test_amounts_that_are_no_prices_leave_the_factor_alone():
    rows = bars(close=[10, 12, 15, 20], adj_factor=[1, 1.1, 1.2, 1.24], volume=1, amount=1)
    assert gain(rows) == 1.48


def among_others(*references):
    """Stocks that each lack a Tuesday which another has, and then have these reference prices."""
    other = pd.DataFrame(
        {"date": pd.date_range("2021-06-07", periods=3), "symbol": "Z", "close": 1}
    )
    return [*after_a_gap(6, [*references, 10, 10], "A{}"), other]


def test_a_step_after_one_stocks_missing_row_is_asked_about_if_large_or_if_rows_are_lost():
    assert gain(among_others(9.9)) == 10 / 9.9 - 1
    for references in ([9.1], [9.9, 10.2]):
        with pytest.raises(plugfolio.InputError, match="missing from the file"):
            plugfolio.load(among_others(*references))
    assert gain([rows.assign(dividend=0) for rows in among_others(9.1)]) == 0


@pytest.mark.parametrize("code", ["A{}", "60000{}.SH"])
def test_a_small_fall_from_a_lost_row_is_asked_about_in_a_file_that_has_shown_no_halt(code):
    rows = after_a_gap(8, [9.9], code)
    if code == "A{}":
        rows.append(
            bars(close=[1] * 3, symbol="Z").assign(date=pd.date_range("2021-08-02", periods=3))
        )
    with pytest.raises(plugfolio.InputError, match="missing from the file"):
        plugfolio.load(rows)
    assert gain(rows, adjusted="none") == 10 / 9.9 - 1


def test_a_dividend_after_what_may_be_a_halt_is_named():
    assert "1.0%, for A0 on 2021-06-09" in plugfolio.load(among_others(9.9)).notes[0]


def test_dividends_in_pence_count_once_their_unit_is_given():
    assert gain(bars(close=[2, 1.95], dividend=[0, 5]), units={"dividend": 0.01}) == 0


def test_a_ticker_of_unknown_currency_beside_a_foreign_one_gets_a_note():
    assert "as if in GBP" in plugfolio.load(bars(**{"AAPL": [1], "VOD.L": 2})).notes[0]
    assert not plugfolio.load(bars(**{"AAPL": [1], "BTC-USD": 2})).notes


def test_any_permanent_id_outranks_a_ticker():
    rows = bars(close=[10, 16], gvkey=[1, 2], ticker="ABC")
    assert plugfolio.load(rows).symbols == ("1", "2")


@pytest.mark.parametrize("names", [("Volume ETH", "Volume BTC"), ("Volume BTC", "Volume USD")])
@pytest.mark.parametrize("volumes", [(7, 700), (700, 7)])
def test_a_coins_volume_is_the_column_that_the_other_is_the_worth_of(names, volumes):
    rows = bars(close=[100], unix=0, symbol="X", **dict(zip(names, volumes, strict=True)))
    assert values(plugfolio.load(rows), "volume") == [7]


def test_figures_beside_prices_of_unknown_levels_get_a_note():
    rows = bars(close=[10, 11], eps=1)
    assert 'adjusted = "none"' in plugfolio.load(rows).notes[0]
    assert not plugfolio.load(rows, adjusted="none").notes


@pytest.mark.parametrize(("close", "true_levels"), [([10, 10, 10], False), ([10, 10, 9], True)])
def test_the_reference_price_shows_whether_a_chinese_factor_is_in_the_prices(close, true_levels):
    rows = bars(close=close, pre_close=close, adj_factor=[0.9, 0.9, 1], code="600015.SH")
    assert gain(rows) == 0
    assert plugfolio.load(rows).true_levels == true_levels
