import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.data.calendar import periods_per_year
from plugfolio.data.load import load_rates, load_signals
from tests.data.markets import flat_market

WEEK = pd.bdate_range("2024-01-08", periods=5)


def rows(symbol, stamps, close=None):
    """As text, since a column of a DataFrame has one zone."""
    close = np.arange(len(stamps)) + 10.0 if close is None else close
    return pd.DataFrame({"date": stamps.astype(str), "symbol": symbol, "close": close})


def hours(days, first, count, zone):
    stamps = [day + pd.Timedelta(hours=first + hour) for day in days for hour in range(count)]
    return pd.DatetimeIndex(stamps).tz_localize(zone)


def by_instant(symbol, stamps):
    """Closes that are the same wherever the instant is."""
    return rows(symbol, stamps, stamps.tz_convert("UTC").hour + 100.0)


@pytest.mark.parametrize("start", ["2024-01-08", "2024-03-06", "2024-03-27"])
@pytest.mark.parametrize("declared", [False, True])
def test_intraday_bars_align_by_instant_through_daylight_saving(start, declared):
    days = pd.bdate_range(start, periods=6)
    london, new_york = hours(days, 8, 9, "Europe/London"), hours(days, 10, 7, "America/New_York")
    table = pd.concat([by_instant("A.L", london), by_instant("A", new_york)])
    zones = None
    if declared:
        table["date"] = table["date"].str[:19]
        zones = {"*": "America/New_York", "*.L": "Europe/London"}
    close = plugfolio.load(table, timezone=zones).frame("close")
    assert len(close) == len(london.tz_convert("UTC").union(new_york.tz_convert("UTC")))
    assert (close["A"] - close["A.L"]).abs().max() == 0
    assert close["A.L"].dropna().index.equals(london.tz_localize(None))


def test_a_declared_zone_is_the_clock_of_bars_in_utc():
    table = rows("A", hours(WEEK, 10, 3, "America/New_York").tz_convert("UTC"))
    assert plugfolio.load(table).dates[0].hour == 15
    assert plugfolio.load(table, timezone="America/New_York").dates[0].hour == 10


@pytest.mark.parametrize(
    "zone", ["Asia/Tokyo", "Europe/London", "Europe/Berlin", "America/Chicago"]
)
@pytest.mark.parametrize("hour", [0, 16])
def test_daily_bars_in_utc_keep_their_exchanges_day(zone, hour):
    days = pd.bdate_range("2024-03-18", periods=20)
    table = pd.concat([rows("A", hours(days, hour, 1, zone).tz_convert("UTC")), rows("B", days)])
    assert plugfolio.load(table).dates.equals(days)


def test_a_few_daily_bars_in_utc_need_their_zone():
    table = rows("A", hours(WEEK[1:3], 0, 1, "Asia/Tokyo").tz_convert("UTC"))
    with pytest.raises(plugfolio.InputError, match=r"that day or the next.*timezone ="):
        plugfolio.load(table)
    assert plugfolio.load(table, timezone="Asia/Tokyo").dates.equals(WEEK[1:3])
    assert plugfolio.load(table.assign(symbol="7203.T")).dates.equals(WEEK[1:3])


def test_a_zone_does_not_move_a_plain_date():
    table = rows("A", WEEK.tz_localize("UTC"))
    assert plugfolio.load(table, timezone="America/New_York").dates.equals(WEEK)


@pytest.mark.parametrize(
    ("symbol", "zone"), [("X", None), ("X", "Asia/Riyadh"), ("2222.SR", "UTC")]
)
def test_a_market_from_sunday_to_thursday_keeps_its_days(symbol, zone):
    days = pd.bdate_range("2024-01-07", periods=10, freq="C", weekmask="Sun Mon Tue Wed Thu")
    assert plugfolio.load(rows(symbol, hours(days, 15, 1, zone))).dates.equals(days)


def test_a_live_quote_is_left_out_but_two_bars_every_day_are_intraday():
    quote = rows("A", WEEK[-1:] + pd.Timedelta("16:00:04"), 99.0)
    market = plugfolio.load(pd.concat([rows("A", WEEK), quote]))
    assert market.frame("close")["A"].to_dict() == dict(zip(WEEK, range(10, 15), strict=True))
    assert "Quotes taken during a day" in market.notes[0]
    assert len(plugfolio.load(rows("A", hours(WEEK, 10, 2, None)))) == 10


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (pd.date_range("2021-01-04", periods=120, freq="3D"), 121.75),
        (pd.date_range("2021-01-04", periods=60, freq="10D"), 36.525),
        (pd.bdate_range("2021-01-04", periods=313, freq="C", weekmask="Mon Wed Fri"), 156.5),
        (pd.bdate_range("2021-01-04", periods=500).delete(slice(None, None, 28)), 252),
    ],
)
def test_a_year_follows_elapsed_time_unless_the_calendar_is_ordinary(dates, expected):
    assert periods_per_year(dates) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("freq", "known_on"),
    [("MS", "02-28"), ("BME", "02-28"), ("W-MON", "01-17"), ("W-FRI", "01-10")],
)
def test_a_benchmarks_close_is_not_seen_before_its_period_ends(freq, known_on):
    index = rows("I", pd.date_range("2020-01-01", periods=4, freq=freq))
    market = plugfolio.load(flat_market(["A"]), benchmark=index)
    assert f"{market.dates[np.argmax(market.benchmark == 11)]:%m-%d}" == known_on


@pytest.mark.parametrize(
    ("dates", "last_day"),
    [
        (pd.date_range("2020-01-01", periods=4, freq="W-WED"), "2020-01-14"),
        (pd.to_datetime(["2020-01-10", "2020-02-10", "2020-03-10"]), "2020-03-09"),
    ],
)
def test_a_benchmark_dated_in_the_middle_of_weeks_or_months_is_asked_about(dates, last_day):
    def second_close_is_known(**keys):
        market = plugfolio.load(flat_market(["A"]), benchmark=rows("I", dates), **keys)
        return market.dates[np.argmax(market.benchmark == 11)]

    with pytest.raises(plugfolio.InputError, match="benchmark_dated_by"):
        second_close_is_known()
    assert second_close_is_known(benchmark_dated_by="first day") == pd.Timestamp(last_day)
    assert second_close_is_known(benchmark_dated_by="last day") == dates[1]
    alike = plugfolio.load(rows("A", dates), benchmark=rows("I", dates))
    assert alike.benchmark[:3].tolist() == [10, 11, 12]


def test_weeks_dated_by_their_mondays_line_up_with_weeks_dated_by_their_fridays():
    mondays = pd.date_range("2020-01-06", periods=4, freq="W-MON")
    market = plugfolio.load(rows("A", mondays + pd.Timedelta(days=4)), benchmark=rows("I", mondays))
    assert market.benchmark.tolist() == [10, 11, 12, 13]


def test_monthly_bars_keep_a_benchmark_that_is_dated_as_they_are():
    months = pd.date_range("2020-01-01", periods=4, freq="MS")
    assert plugfolio.load(rows("A", months), benchmark=rows("I", months)).benchmark.tolist() == [
        10,
        11,
        12,
        13,
    ]


def test_a_benchmark_and_scores_from_another_zone_align_by_instant():
    stamps = hours(WEEK, 10, 6, "America/New_York")
    elsewhere = by_instant("A", stamps.tz_convert("Asia/Tokyo"))
    market = plugfolio.load(by_instant("A", stamps), benchmark=elsewhere)
    scores = load_signals(elsewhere.rename(columns={"close": "score"}), market)
    assert (
        market.benchmark.tolist() == scores[:, 0].tolist() == market.array("close")[:, 0].tolist()
    )


def test_a_score_on_a_closed_day_counts_at_the_next_bar_unless_that_has_its_own():
    market = flat_market(["A", "B"], "2020-01-10", "2020-01-14")
    days = ["2019-12-02", "2020-01-11", "2020-01-12", "2020-01-12", "2020-01-13", "2020-01-15"]
    table = pd.DataFrame({"date": days, "symbol": list("AAABBA"), "score": range(6)})
    np.testing.assert_array_equal(load_signals(table, market), [[np.nan] * 2, [2, 4], [np.nan] * 2])


def test_a_days_score_counts_at_that_days_last_intraday_bar():
    market = plugfolio.load(rows("A", hours(WEEK[:2], 10, 3, None)))
    scores = load_signals(pd.DataFrame({"date": WEEK[:1], "symbol": "A", "score": 1}), market)
    assert np.flatnonzero(scores == 1).tolist() == [2]


@pytest.mark.parametrize(
    "text",
    [
        "date,rate\n2020-01-01,0.02\n2020-01-15,0.03\n",
        "date,yield\n2020-01-15,3%\n2020-01-01,2%\n",
        "observation_date,DGS3MO\n2020-01-10,2.00\n2020-01-14,.\n2020-01-15,3.00\n",
    ],
)
def test_a_rate_holds_from_its_date(write, text):
    market = flat_market(["A"], "2020-01-13", "2020-01-16")
    assert load_rates(write(text), market) == pytest.approx([0.02, 0.02, 0.03, 0.03])


@pytest.mark.parametrize(
    ("rates", "message"),
    [({"2020-01-01": 2.5}, "Divide it by 100"), ({"2020-06-01": 0.02}, "as early as")],
)
def test_doubtful_rates_are_refused(rates, message):
    with pytest.raises(plugfolio.InputError, match=message):
        load_rates(pd.Series(rates), flat_market(["A"]))


def test_bare_intraday_times_of_two_exchanges_need_their_zones():
    stamps = hours(WEEK, 10, 3, None)
    assert len(plugfolio.load([rows("A.PA", stamps), rows("B.DE", stamps)])) == 15
    for zones in (None, {"*.L": "Europe/London"}):
        with pytest.raises(plugfolio.InputError, match="have no zone"):
            plugfolio.load([rows("A.L", stamps), rows("B", stamps)], timezone=zones)
    assert len(plugfolio.load([rows("A.L", stamps), rows("B", stamps)], timezone="UTC")) == 15


@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M %Z", "%Y%m%d %H:%M:%S {}", "%Y-%m-%d %H:%M%z"])
@pytest.mark.parametrize("own_column", [False, True])
def test_a_zone_counts_however_it_is_written(form, own_column):
    parts = []
    for symbol, zone in (("A", "America/New_York"), ("B", "Europe/Berlin")):
        stamps = hours(WEEK, 10, 8, zone)
        parts.append(by_instant(symbol, stamps).assign(date=stamps.strftime(form.format(zone))))
    table = pd.concat(parts)
    if own_column:
        table[["date", "time"]] = table["date"].str.split(n=1, expand=True)
    close = plugfolio.load(table).frame("close")
    assert (close["A"] - close["B"]).abs().max() == 0


def test_bare_times_go_with_zoned_ones_only_if_their_hours_are_the_same():
    zoned = rows("A", hours(WEEK, 10, 3, "America/New_York"))
    assert len(plugfolio.load([zoned, rows("RY.TO", hours(WEEK, 10, 3, None))])) == 15
    with pytest.raises(plugfolio.InputError, match="have no zone"):
        plugfolio.load([zoned, rows("B", hours(WEEK, 8, 3, None))])


@pytest.mark.parametrize(("symbol", "zone"), [("7203.T", "Asia/Tokyo"), ("X", "Asia/Shanghai")])
def test_an_eastern_midnight_that_has_lost_its_mark_of_utc_keeps_its_day(symbol, zone):
    stamps = hours(WEEK, 0, 1, zone).tz_convert(None)
    assert plugfolio.load(rows(symbol, stamps)).dates.equals(WEEK)


def test_a_monthly_benchmark_may_start_in_the_middle_of_a_month():
    index = rows("I", pd.to_datetime(["2020-01-15", "2020-02-01", "2020-03-01", "2020-04-01"]))
    market = plugfolio.load(flat_market(["A"]), benchmark=index)
    assert f"{market.dates[np.argmax(market.benchmark == 11)]:%m-%d}" == "02-28"


@pytest.mark.parametrize(
    "days", [["2019-01-31", "2019-04-30"], ["2019-01-31", "2019-02-28", "2019-04-30", "2019-05-31"]]
)
def test_month_ends_that_could_be_periods_or_publications_are_asked_about(days):
    figures = pd.DataFrame({"symbol": "A", "date": days, "eps": 1})
    market = flat_market(["A"], "2019-01-31", "2019-06-28")
    with pytest.raises(plugfolio.InputError, match="published or period_end"):
        plugfolio.load(market, fundamentals=figures)
    for header, known in (("published", "2019-01-31"), ("period_end", "2019-06-03")):
        loaded = plugfolio.load(market, fundamentals=figures.rename(columns={"date": header}))
        assert loaded.frame("eps")["A"].first_valid_index() == pd.Timestamp(known)


@pytest.mark.parametrize(
    ("header", "days", "waits"),
    [
        ("date", ["2019-06-29", "2019-09-28", "2019-12-28"], True),
        ("datekey", ["2019-06-30", "2019-09-30", "2019-12-31"], True),
        ("date", ["2019-04-30", "2019-08-31", "2019-10-31"], False),
    ],
)
def test_figures_wait_if_their_dates_can_only_be_the_ends_of_periods(header, days, waits):
    figures = pd.DataFrame({"symbol": "A", header: days, "eps": [1, 2, 3]})
    market = plugfolio.load(flat_market(["A"], "2020-01-13", "2020-01-14"), fundamentals=figures)
    assert market.array("eps")[0, 0] == (1 if waits else 3)


def test_weekly_bars_dated_by_fridays_are_said_to_be_taken_for_whole_weeks():
    def notes(freq, **keys):
        index = rows("I", pd.date_range("2020-01-01", periods=4, freq=freq))
        return " ".join(plugfolio.load(flat_market(["A"]), benchmark=index, **keys).notes)

    assert "benchmark_dated_by" in notes("W-FRI")
    assert "benchmark_dated_by" not in notes("W-FRI", benchmark_dated_by="last day") + notes("B")
