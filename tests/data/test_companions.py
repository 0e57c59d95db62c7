import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.data.load import load_signals, read_holdings
from plugfolio.data.settings import ReadSettings
from plugfolio.data.symbols import locate
from tests.data.markets import flat_market, values

WEEK = flat_market(["A", "B", "C"], "2020-01-13", "2020-01-17")
YEAR = flat_market(["A", "B"])


def days(market, name):
    return ["".join(str(int(cell)) for cell in column) for column in market.array(name).T]


def changes(market, name, symbol="A"):
    """The value from each day on which it changes."""
    column = market.frame(name)[symbol].astype(object).fillna("none")
    column = column[column != column.shift(fill_value="none")]
    return {f"{day:%m-%d}": value for day, value in column.items()}


@pytest.mark.parametrize(
    "text",
    [
        "symbol,start_date,end_date\nA,,2020-01-15\nB,2020-01-15\nA,2020-01-17,\nZ,2020-01-01,\n",
        "代码;纳入日期;剔除日期\na;01.01.2019;15.01.2020\nb;15.01.2020;31.12.9999\na;17.01.2020;\n",
        "date,symbol\n2020-01-01,A\n2020-01-15,B\n2020-01-17,A\n2020-01-17,B\n2020-02-03,C\n",
        'date,tickers\n2020-01-01,"A,Z"\n2020-01-15,B\n2020-01-17,"A,B"\n',
        "A\t2019-01-01\t2020-01-15\nB\t2020-01-15\t2099-12-31\nA\t2020-01-17\t2099-12-31\n",
        "date,A,B,C\n2020-01-01,1,0,0\n2020-01-15,0,1,\n2020-01-17,1,1,0\n",
        "date,symbol,action\n2020-01-15,A,removed\n2020-01-15,B,added\n2020-01-17,A,added\n",
    ],
)
def test_membership_in_any_form_applies_from_its_date(write, text):
    assert days(plugfolio.load(WEEK, membership=write(text)), "member") == [
        "11001",
        "00111",
        "00000",
    ]


def test_a_list_says_nothing_of_the_days_before_it(write):
    market = plugfolio.load(WEEK, membership=write("date,symbol\n2020-01-16,A\n2020-01-16,Z\n"))
    assert days(market, "member")[0] == "00011"
    assert "no member before 2020-01-16" in market.notes[0]
    assert "1 of the 2 members" in market.notes[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("symbol,start_date,end_date\nA,2020-01-15,2020-01-14\n", "line 2: the spell ends"),
        ("symbol,start_date\nZ,2020-01-15\n", "No symbol in .* is in the prices"),
        ("symbol,since when\nA,2020-01-15\nB,2020-01-16\n", "joining dates"),
        ("symbol,start_date,gone\nA,2020-01-13,\nB,2020-01-13,2020-01-15\n", "end_date"),
        ("symbol,start_date,end_date\nA,2020-01-13,\nB,2020-01-13,unknown\n", "line 3.*not a date"),
        ("date,symbol\n" + "".join(f"2020-01-{day},S{day}\n" for day in range(10, 25)), "once"),
    ],
)
def test_doubtful_membership_is_refused(write, text, message):
    with pytest.raises(plugfolio.InputError, match=message):
        plugfolio.load(WEEK, membership=write(text))


def test_spellings_match_between_files_but_not_between_exchanges():
    symbols = ["000001.SZ", "600015.SH", "BRK.B", "CBA.AX", "RIO.AX", "RIO.L", "510300.SH", "AAPL"]
    wanted = {"sh.600015": 1, "600015.XSHG": 1, "600015": 1, "1": 0, "000001.SH": -1, "BRK-B": 2}
    wanted |= {"BRK": -1, "cba": 3, "CBA.L": -1, "RIO": -1, "sh510300": 6, "AAPL US Equity": 7}
    assert dict(zip(wanted, locate(wanted, symbols), strict=True)) == wanted


def test_a_delisting_counts_from_its_date(write):
    market = plugfolio.load(WEEK, delistings=write("symbol,date\nA,2020-01-16\nB,\nZ,2020-01-13\n"))
    assert days(market, "delisted") == ["00011", "00000", "00000"]


def test_a_list_of_delistings_may_be_empty(write):
    prices = write("date,symbol,close\n2020-01-13,A,1\n")
    market = plugfolio.load(prices, delistings=write("symbol,date\n", "delistings.csv"))
    assert not market.array("delisted").any()


def test_undated_sectors_hold_throughout_and_several_are_joined(write):
    market = plugfolio.load(WEEK, sectors=write("Ticker,GICS Sector\nA,Oil\nB,Oil\nA,Banks\n"))
    assert market.frame("sector").iloc[0].fillna("none").tolist() == ["Banks | Oil", "Oil", "none"]
    assert "no dates" in market.notes[0]


def test_a_dated_sector_holds_until_the_next(write):
    path = write("symbol,start_date,sector\nA,2020-06-01,Oil\nA,2020-03-01,Banks\nA,2020-09-01,\n")
    expected = {"03-02": "Banks", "06-01": "Oil", "09-01": "none"}
    assert changes(plugfolio.load(YEAR, sectors=path), "sector") == expected


def test_spells_in_boards_may_overlap(write):
    path = write("symbol,board,in_date,out_date\nA,5G,20200302,20200901\nA,AI,20200601,\n")
    expected = {"03-02": "5G", "06-01": "5G | AI", "09-01": "AI"}
    assert changes(plugfolio.load(YEAR, sectors=path), "sector") == expected


def test_fundamentals_appear_when_published_and_old_periods_do_not_replace_new(write):
    path = write("""
        date,symbol,period,roe,sales
        2020-04-25,A,202001,2,
        2020-04-25,A,201904,1,10
        2020-08-03,A,202002,3,
        2020-08-20,A,202001,9,99
        2020-09-01,A,202002,4,
        """)
    market = plugfolio.load(YEAR, fundamentals=[path])
    assert changes(market, "roe") == {"04-27": 2, "08-03": 3, "09-01": 4}
    assert changes(market, "sales") == {"04-27": 10}
    assert market.fundamentals == ("roe", "sales")
    assert market.array("roe").dtype == np.float32


@pytest.mark.parametrize(
    "text",
    [
        "symbol,quarter_end,roe\nA,2020-03-31,1\n",
        "symbol,date,roe\nA,2020-03-31,1\nA,2020-04-30,\n",
        "symbol,books closed,roe\nA,2020-03-31,1\nB,2020-03-28,1\n",
        "symbol,period,roe\nA,2020Q1,1\n",
        "symbol,period,roe\nA,202001,1\n",
        "symbol,year,quarter,roe\nA,2020,1,1\n",
        "symbol,date,period,roe\nA,2020-03-31,Q1,1\n",
        "symbol,date,period,roe\nA,2020-03-31,2020Q1,1\n",
        "ts_code,ann_date,end_date,roe\nA,,20200331,1\n",
    ],
)
def test_a_period_end_is_lagged(write, text):
    assert changes(plugfolio.load(YEAR, fundamentals=write(text)), "roe") == {"07-30": 1}
    sooner = plugfolio.load(YEAR, fundamentals=write(text), publication_lag_days=45)
    assert changes(sooner, "roe") == {"05-15": 1}


@pytest.mark.parametrize(("day", "known"), [(31, "06-01"), (21, "01-21")])
def test_fiscal_quarters_are_lagged_and_publication_dates_are_not(write, day, known):
    text = f"symbol,date,roe\nA,2019-07-{day},\nA,2019-10-{day},\nA,2020-01-{day},1\n"
    (first,) = changes(plugfolio.load(YEAR, fundamentals=write(text)), "roe")
    assert first == known


def test_a_blank_in_a_daily_series_is_not_filled(write):
    path = write("date,symbol,pe\n2020-01-13,A,5\n2020-01-15,A,\n2020-01-17,A,6\n")
    assert values(plugfolio.load(WEEK, fundamentals=path), "pe") == [5, 5, None, None, 6]


def test_a_days_figure_reaches_intraday_bars_the_next_day(write):
    market = flat_market(["A"], "2020-01-13 10:00", "2020-01-14 10:00", "12h")
    path = write("date,symbol,pe\n2020-01-13,A,5\n")
    assert values(plugfolio.load(market, fundamentals=path), "pe") == [None, None, 5]


def test_fundamentals_never_replace_another_column(write):
    first = write("date,symbol,pe,close\n2020-01-13,A,5,7\n", "first.csv")
    second = write("date,symbol,pe\n2020-01-13,A,6\n", "second.csv")
    market = plugfolio.load(WEEK, fundamentals=[first, second])
    assert [values(market, name)[0] for name in ("pe", "pe_second", "close")] == [5, 6, 1]


def test_fundamentals_that_disagree_are_refused(write):
    with pytest.raises(plugfolio.InputError, match=r"line 3.*disagrees"):
        plugfolio.load(WEEK, fundamentals=write("date,symbol,pe\n20200113,A,5\n20200113,A,6\n"))


@pytest.mark.parametrize("seed", range(5))
def test_fundamentals_agree_with_a_search_of_what_was_known_each_day(seed):
    rng = np.random.default_rng(seed)
    period = pd.DatetimeIndex(rng.choice(pd.date_range("2019-09-30", periods=5, freq="QE"), 25))
    published = period + pd.to_timedelta(rng.permutation(200)[:25] + 1, "D")
    reports = pd.DataFrame({"published": published, "period": period, "roe": np.arange(25.0)})
    market = plugfolio.load(YEAR, fundamentals=reports.assign(symbol="A"))
    ordered = reports.sort_values(["period", "published"])
    for day, found in list(zip(market.dates, values(market, "roe"), strict=True))[::7]:
        known = ordered["roe"][ordered["published"] <= day]
        assert found == (known.iloc[-1] if len(known) else None)


def test_a_benchmark_is_adjusted_and_never_filled_backwards(write):
    path = write("date,close,adj_close,volume\n2020-01-14,10,5,9\n2020-01-16,6,6,0\n")
    market = plugfolio.load(WEEK, benchmark=path)
    np.testing.assert_array_equal(market.benchmark, [np.nan, 10, 10, 12, 12])
    assert market.benchmark_has_dividends
    assert np.isnan(plugfolio.load(YEAR, benchmark=path).benchmark[-1])


def test_a_benchmark_of_two_series_is_refused(write):
    with pytest.raises(plugfolio.InputError, match="one series"):
        plugfolio.load(WEEK, benchmark=write("date,SPY,QQQ\n2020-01-14,10,5\n"))


@pytest.mark.parametrize(
    "text",
    [
        "date,symbol,score\n2020-01-14,b,-0.5\n2020-01-14,Z,1\n2020-01-15,C,0\n2020-01-20,A,1\n",
        "datetime,instrument,lgbm\n2020-01-14 15:00,B,-0.5\n2020-01-15 15:00,C,0\n",
        "date,B,C\n2020-01-14,-0.5,\n2020-01-15,,0\n",
    ],
)
def test_signals_sit_on_their_own_day_and_a_missing_row_abstains(write, text):
    expected = np.full(WEEK.shape, np.nan)
    expected[1, 1], expected[2, 2] = -0.5, 0
    np.testing.assert_array_equal(load_signals(write(text), WEEK), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,symbol,score\n2020-01-14,A,1\n2020-01-14,A,2\n", "disagrees"),
        ("date,symbol,score\n2021-01-14,A,1\n", "no score on any date"),
        ("name,date,symbol,score\nx,2020-01-14,A,1\ny,2020-01-14,A,2\n", "disagrees"),
    ],
)
def test_doubtful_signals_are_refused(write, text, message):
    with pytest.raises(plugfolio.InputError, match=message):
        load_signals(write(text), WEEK)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("symbol,shares\na,100\nB,-5\nA,50\nC,0\n", ({"A": 150, "B": -5}, None)),
        ('Ticker,Quantity\nA,100\nCASH,"2,500.75"\n', ({"A": 100}, 2500.75)),
        ("symbol,shares,cash\nA,100,20\nB,1,20\n", ({"A": 100, "B": 1}, 20)),
        ("symbol,shares\nA,100\ncash,0\n", ({"A": 100}, 0)),
        ("symbol,shares\n", ({}, None)),
    ],
)
def test_holdings_are_summed_by_symbol_with_any_cash(write, text, expected):
    assert read_holdings(write(text), WEEK)[:2] == expected


def test_a_brokers_export_gives_shares_cash_and_what_is_outside_the_study(write):
    path = write("""
        Symbol,Description,Quantity,Last Price,Current Value
        A,ALPHA INC,100,$10.00,"$1,000.00"
        SPAXX**,HELD IN MONEY MARKET,,,$250.50
        CASHX,BANK DEPOSIT SWEEP,"2,000",$1.00,"$2,000.00"
        COWZ,PACER US CASH COWS 100,7,$50.00,$350.00
        Pending Activity,,,,-$50.00
        Account Total,,,,"$3,550.50"
        """)
    assert read_holdings(path, WEEK) == ({"A": 100}, 2200.5, {"COWZ": 7})


def test_the_real_index_has_its_members_every_day(real_data):
    folder = real_data / "cn"
    spells = pd.read_csv(folder / "membership.csv")
    market = flat_market(sorted(set(spells["symbol"])), "2009-01-05", "2020-12-31")
    member = plugfolio.load(market, membership=folder / "membership.csv").frame("member")
    for day in market.dates[::50].strftime("%Y-%m-%d"):
        inside = (spells["start_date"].fillna("") <= day) & (day < spells["end_date"].fillna("9"))
        assert set(member.columns[member.loc[day]]) == set(spells["symbol"][inside])


@pytest.mark.parametrize(
    "text",
    [
        "symbol,start,end\nA,2020-01-01,2020-01-14\nB,2020-01-15,2020-01-16\nB,2020-01-17,2020-01-17\n",
        "symbol,start,end\nA,2020-01-01,2020-01-15\nB,2020-01-15,2020-01-16\nB,2020-01-17,\n",
        'date,add,remove\n2020-01-15,"B,Z",A\n',
    ],
)
def test_inclusive_and_abutting_spells_leave_no_empty_day(write, text):
    assert days(plugfolio.load(WEEK, membership=write(text)), "member") == [
        "11000",
        "00111",
        "00000",
    ]


def test_a_members_weight_holds_until_the_next_list(write):
    path = write("con_code,trade_date,weight\nA,20200110,60\nB,20200110,40\nA,20200116,100\n")
    market = plugfolio.load(WEEK, membership=path)
    assert values(market, "weight", "A") == [60, 60, 60, 100, 100]
    assert values(market, "weight", "B") == [40, 40, 40, None, None]


def test_a_class_share_is_found_without_its_dot_unless_that_is_a_symbol_too():
    assert locate(["BRKB", "BFB"], ["BRK-B", "BF.B", "BFB"]).tolist() == [0, 2]


def test_a_report_dated_on_its_periods_last_day_waits(write):
    path = write(
        "ticker,datekey,reportperiod,eps\nA,2020-03-31,2020-03-31,1\nB,2020-04-20,2020-03-31,2\n"
    )
    market = plugfolio.load(YEAR, fundamentals=path)
    assert (changes(market, "eps"), changes(market, "eps", "B")) == ({"07-30": 1}, {"04-20": 2})


def test_settings_reach_signals_and_holdings(write):
    settings = ReadSettings(data=None, date_format="%d/%m/%Y", decimal=",", encoding="shift_jis")
    market = flat_market(["トヨタ"], "2020-02-03", "2020-02-04")
    scores = write("date;symbol;score\n04/02/2020;トヨタ;1,500\n", "s.csv", "shift_jis")
    held = write("symbol;shares\nトヨタ;1.500\n", "h.csv", "shift_jis")
    assert load_signals(scores, market, settings)[1, 0] == 1.5
    assert read_holdings(held, market, settings).shares == {"トヨタ": 1500}


def test_a_companion_may_be_saved_otherwise_than_the_prices(write):
    prices = write("日付;コード;終値\n2020-01-13;A;1,500\n", encoding="shift_jis")
    reports = write("date,symbol,sector,roe\n2020-01-13,A,銀行,0.25\n", "reports.csv")
    keys = {"encoding": "shift_jis", "decimal": ",", "separator": ";"}
    market = plugfolio.load(prices, sectors=reports, fundamentals=reports, **keys)
    assert [values(market, name)[0] for name in ("close", "sector", "roe")] == [1.5, "銀行", 0.25]
    sectors = write("symbol,sector\nA,Банки\n", "sectors.csv", "cp1251")
    market = plugfolio.load(
        prices, sectors=sectors, files={"sec*.csv": {"encoding": "cp1251"}}, **keys
    )
    assert values(market, "sector") == ["Банки"]
