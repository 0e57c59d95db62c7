"""Downloads, against stand-ins that answer as each client's source code does."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import plugfolio

NEW_YORK = "America/New_York"


def stand_in(monkeypatch, name, **members):
    module = ModuleType(name)
    vars(module).update(members, __spec__=ModuleSpec(name, None))
    monkeypatch.setitem(sys.modules, name, module)


@pytest.fixture(autouse=True)
def sources_import_their_clients_afresh():
    yield
    for name in ("yahoo", "a_shares"):
        sys.modules.pop(f"plugfolio_plugins.sources.{name}", None)


class RateLimit(Exception):
    pass


class Yahoo:
    """Closes of 100, 101, ... of which the first `days` have happened."""

    def __init__(self):
        self.days, self.dividend_on, self.split_on = 30, None, None
        self.failing, self.asked, self.earliest, self.still_open = {}, [], 0, False

    def table(self):
        dates = pd.bdate_range("2020-01-06", periods=self.days, tz=NEW_YORK, name="Date")
        close = 100.0 + np.arange(self.days)
        adjusted, dividends, splits = close.copy(), np.zeros(self.days), np.zeros(self.days)
        if day := self.dividend_on:
            dividends[day] = 2
            adjusted[:day] *= 1 - 2 / close[day - 1]
        if day := self.split_on:
            splits[day], close, adjusted = 2, close / 2, adjusted / 2
        prices = dict.fromkeys(["Open", "High", "Low", "Close"], close) | {"Adj Close": adjusted}
        events = {"Volume": 1000, "Dividends": dividends, "Stock Splits": splits}
        return pd.DataFrame(prices | events, dates).iloc[self.earliest :]

    def ticker(self, symbol):
        def history(start=None, period=None, auto_adjust=True, actions=True):
            assert not auto_adjust and (start or period == "max")
            self.asked.append((symbol, start))
            if isinstance(failure := self.failing.get(symbol), Exception):
                raise failure
            return self.table().loc[start:] if failure is None else failure

        opened = self.table().index[-1] + pd.Timedelta(hours=9.5)
        closes = pd.Timestamp.now("UTC") + pd.Timedelta(hours=1) if self.still_open else opened
        session = {"regular": {"start": opened, "end": closes}}
        facts = {"currency": "USD", "currentTradingPeriod": session}
        return SimpleNamespace(history=history, history_metadata=facts)


@pytest.fixture
def yahoo(monkeypatch):
    service = Yahoo()
    stand_in(monkeypatch, "yfinance", Ticker=service.ticker)
    stand_in(monkeypatch, "yfinance.exceptions", YFRateLimitError=RateLimit)
    return service


def test_downloads_load_with_no_setting(yahoo, cli):
    yahoo.dividend_on = 10
    status, out, _ = cli("fetch", "aapl", "^GSPC", "NA", "--out", "prices")

    assert status == 0 and "AAPL: 30 bars, to 2020-02-14" in out
    close = plugfolio.load("prices").frame("close")
    assert list(close) == ["AAPL", "NA", "^GSPC"]
    assert close["AAPL"].iloc[-1] / close["AAPL"].iloc[0] == pytest.approx(129 / 100 * 109 / 107)


def test_a_rerun_appends_and_asks_only_for_the_last_days(yahoo, tmp_path):
    plugfolio.fetch("A", tmp_path)
    before = (tmp_path / "A.csv").read_text()
    assert plugfolio.fetch("A", tmp_path).loc["A", "status"] == "unchanged"
    yahoo.days = 33

    row = plugfolio.fetch("A", tmp_path).loc["A"]

    assert (row["status"], row["added"]) == ("appended", 3)
    assert yahoo.asked[-1] == ("A", "2020-02-03")
    assert (tmp_path / "A.csv").read_text().startswith(before)


@pytest.mark.parametrize("event", ["dividend_on", "split_on"])
def test_a_readjusted_past_is_downloaded_afresh(yahoo, tmp_path, event):
    plugfolio.fetch("A", tmp_path / "daily")
    yahoo.days = 33
    setattr(yahoo, event, 31)

    assert plugfolio.fetch("A", tmp_path / "daily").loc["A", "status"] == "replaced"

    plugfolio.fetch("A", tmp_path / "fresh")
    assert (tmp_path / "daily/A.csv").read_text() == (tmp_path / "fresh/A.csv").read_text()


def test_an_earlier_start_extends_the_past(yahoo, tmp_path):
    assert plugfolio.fetch("A", tmp_path, start="2020-02-03").loc["A", "added"] == 10
    assert plugfolio.fetch("A", tmp_path, start="2019-01-01").loc["A", "added"] == 20
    assert len(plugfolio.load(tmp_path)) == 30


@pytest.mark.parametrize(
    ("failure", "named"), [(pd.DataFrame(), "empty"), (OSError("timed out"), "timed out")]
)
def test_a_failed_reply_loses_nothing_and_is_named(yahoo, cli, tmp_path, failure, named):
    cli("fetch", "A", "B")
    before = (tmp_path / "prices/A.csv").read_bytes()
    yahoo.days, yahoo.failing = 31, {"A": failure}

    status, out, err = cli("fetch", "A", "B")

    assert status == 1 and named in err and "B: 1 more" in out
    assert (tmp_path / "prices/A.csv").read_bytes() == before


def test_a_shortened_history_replaces_nothing(yahoo, tmp_path):
    plugfolio.fetch("A", tmp_path)
    yahoo.days, yahoo.split_on, yahoo.earliest = 33, 31, 15

    row = plugfolio.fetch("A", tmp_path).loc["A"]

    assert row["status"] == "failed" and "2020-01-06" in row["reason"]
    assert len(plugfolio.load(tmp_path)) == 30


def test_a_bar_whose_session_is_open_is_left_out(yahoo, tmp_path):
    yahoo.still_open = True
    assert plugfolio.fetch("A", tmp_path).loc["A", "added"] == 29


def test_a_rate_limit_stops_the_requests(yahoo, tmp_path):
    yahoo.failing = {"B": RateLimit()}
    assert list(plugfolio.fetch(["A", "B", "C"], tmp_path)["status"]) == ["new", "failed", "failed"]
    assert [symbol for symbol, _ in yahoo.asked] == ["A", "B"]


@pytest.mark.parametrize("text", ["my notes", "date,close\n2020-01-06,5\n", ""])
def test_a_users_own_file_is_never_overwritten(yahoo, tmp_path, text):
    (tmp_path / "A.csv").write_text(text)
    assert "A.csv" in plugfolio.fetch("A", tmp_path).loc["A", "reason"]
    assert (tmp_path / "A.csv").read_text() == text


@pytest.mark.parametrize("symbol", ["../A", "A,B", ".hidden", ""])
def test_what_cannot_be_a_symbol_is_refused_before_any_request(yahoo, tmp_path, symbol):
    with pytest.raises(plugfolio.InputError, match="cannot be a symbol"):
        plugfolio.fetch(["A", symbol], tmp_path)
    assert not yahoo.asked


@pytest.fixture
def baostock(monkeypatch):
    """Pages of 10 rows. The share stands at 20, and splits in two on its 13th day."""
    service = SimpleNamespace(failing_from="9999")

    def query(code, fields, start_date, frequency, adjustflag):
        if start_date >= service.failing_from:
            return SimpleNamespace(error_code="10002007", error_msg="No reply.")
        days = pd.bdate_range("2020-01-06", periods=25).strftime("%Y-%m-%d")
        price = np.where(np.arange(25) < 12, 20.0, 10.0)
        table = pd.DataFrame(dict.fromkeys(["open", "high", "low", "close", "preclose"], price))
        table = table.assign(date=days, code=code, volume=1000, amount=1000 * price, pctChg=0.0)
        table = table.assign(adjustflag=adjustflag, tradestatus=1, isST=0)
        page = table.loc[table["date"] >= start_date, fields.split(",")].head(10).astype(str)
        return SimpleNamespace(error_code="0", data=page.to_numpy().tolist(), per_page_count="10")

    def greet():
        return SimpleNamespace(error_code="0")

    stand_in(monkeypatch, "baostock", login=greet, logout=greet, query_history_k_data_plus=query)
    return service


def test_a_shares_come_in_pages_and_load_adjusted(baostock, tmp_path):
    table = plugfolio.fetch(["600000.SH", "sz.000001", "600001"], tmp_path, "baostock")

    assert list(table["added"]) == [25, 25, 0] and "exchange" in table.loc["600001", "reason"]
    market = plugfolio.load(tmp_path)
    assert market.symbols == ("sh.600000", "sz.000001")
    assert np.allclose(market.array("returns")[1:], 0)


def test_a_lost_page_saves_no_part_of_a_history(baostock, tmp_path):
    baostock.failing_from = "2020-01-15"
    assert "10002007" in plugfolio.fetch("600000.SH", tmp_path, "baostock")["reason"].item()
    assert not list(tmp_path.iterdir())


def test_a_dropped_in_source_is_used_by_name(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import pandas as pd, plugfolio\n"
        "class Mine:\n"
        "    def bars(self, symbol, start):\n"
        "        return pd.DataFrame({'close': [1, 2]}, pd.bdate_range('2020-01-06', periods=2))\n"
        "@plugfolio.hookimpl\n"
        "def register_sources(register):\n"
        "    register('mine', Mine)\n"
    )
    assert cli("fetch", "X", "--source", "mine", "--plugins", "mine.py").status == 0
    assert plugfolio.load("prices").frame("close")["X"].tolist() == [1, 2]
