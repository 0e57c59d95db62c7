"""One market with dividends, splits and halts, written as each vendor writes it."""

import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio.data.load import read_market
from plugfolio.data.reader import Reader
from plugfolio.data.settings import ReadSettings
from plugfolio.data.sources import find_sources
from plugfolio.data.vendors import Vendors, _checked, installed_vendors
from plugfolio.errors import PluginError
from plugfolio.host.registry import Registry
from tests.data.test_health import printed_settings

PRICES = ["open", "high", "low", "close"]


def truth(seed, actions=True, days=40):
    """Raw bars. `splits` and `total` are the running factors, and `pre` is the reference price."""
    rng = np.random.default_rng(seed)
    parts = []
    for number in range(3):
        dates = pd.bdate_range("2021-04-05", periods=days)[3 * number :]
        split, dividend = np.ones(len(dates)), np.zeros(len(dates))
        if actions:
            split[rng.integers(2, 12)], split[rng.integers(20, 30)] = 2, 1.05
            dividend[rng.choice(range(12, 20)) + np.array([0, 18 - number])[: 2 - number // 2]] = (
                0.8
            )
        close = (80 * np.exp(rng.normal(0, 0.02, len(dates)).cumsum()) / split.cumprod()).round(2)
        steps = split * (1 + dividend / close)
        part = pd.DataFrame({"date": dates, "id": 600001 + number, "close": close})
        part = part.assign(
            open=(close * 0.995).round(2), high=close + 0.3, low=(close * 0.99).round(2)
        )
        part = part.assign(
            volume=rng.integers(5, 90, len(dates)) * 1000.0, split=split, dividend=dividend
        )
        part = part.assign(splits=split.cumprod(), total=steps.cumprod())
        for name in ("splits", "total"):
            part[f"to_last_{name}"] = part[name] / part[name].iloc[-1]
        # The first stock has a halt.
        parts.append(part.drop(index=[1] if actions and not number else []))
    rows = pd.concat(parts, ignore_index=True)
    rows["ret"] = (rows["close"] * rows["total"]).groupby(rows["id"]).pct_change()
    rows["pre"] = (rows["close"] / (1 + rows["ret"])).round(2)
    rows["amount"] = rows["volume"] * rows["close"]
    rows["ticker"] = "T" + rows["id"].astype(str).str[-1] + "X"
    rows["code"] = rows["id"].astype(str) + ".SH"
    rows["coin"] = rows["ticker"] + "USDT"
    rows["compact"] = rows["date"].dt.strftime("%Y%m%d")
    rows["unix"] = rows["date"].dt.as_unit("s").astype(int)
    rows["roc"] = "110" + rows["date"].dt.strftime("/%m/%d")
    return rows


def bar(rows, headers, scale=None):
    return {
        name: rows[price] * (1 if scale is None else rows[scale])
        for name, price in zip(headers.split(), PRICES, strict=True)
    }


def layout(text, **more):
    """A writer from "header=expression, ..."; `prices` names the four, "
    "and `scale` restates them."""

    def write(rows):
        pairs = (pair.split("=", 1) for pair in text.split(", "))
        columns = {name: rows[said] if said in rows else rows.eval(said) for name, said in pairs}
        prices = bar(rows, more.get("prices", "open high low close"), more.get("scale"))
        return pd.DataFrame(columns | prices)

    return write


TITLED = "Open High Low Close"
ADJUSTED = "close * to_last_total"
LOTS = "volume / 100"
TUSHARE = f"ts_code=code, trade_date=compact, vol={LOTS}, amount=amount / 1000"
AKSHARE = f"日期=date, 股票代码=id, 成交量={LOTS}, 成交额=amount, 振幅=1"
BAOSTOCK = "date=date, code=code, volume=volume, amount=amount"
# The vendor; its layout; whether it can tell of corporate actions; and whether levels are true.
FILES = [
    (
        "yfinance",
        layout(
            "Date=date, Ticker=ticker, Dividends=dividend, Stock Splits=split * (split > 1)",
            prices=TITLED,
            scale="to_last_total",
        ),
        True,
        False,
    ),
    (
        "yahoo",
        layout(
            f"Date=date, Ticker=ticker, Adj Close={ADJUSTED}, Dividends=dividend, "
            "Stock Splits=split",
            prices=TITLED,
            scale="to_last_splits",
        ),
        True,
        False,
    ),
    (
        "alpha-vantage",
        layout(
            "timestamp=date, symbol=ticker, volume=volume, dividend_amount=dividend, "
            "split_coefficient=split"
        ),
        True,
        True,
    ),
    (
        "tiingo",
        layout(
            f"date=date, ticker=ticker, volume=volume, adjClose={ADJUSTED}, divCash=dividend, "
            "splitFactor=split"
        ),
        True,
        True,
    ),
    (
        "quandl-wiki",
        layout("ticker=ticker, date=date, ex-dividend=dividend, split_ratio=split"),
        True,
        True,
    ),
    (
        "sharadar",
        layout(
            f"ticker=ticker, date=date, volume=volume / to_last_splits, closeadj={ADJUSTED}, "
            "closeunadj=close",
            scale="to_last_splits",
        ),
        True,
        True,
    ),
    (
        "crsp",
        layout(
            "PERMNO=id, date=compact, TICKER=ticker, VOL=volume, RET=ret, DIVAMT=dividend, "
            "CFACPR=1 / to_last_splits",
            prices="OPENPRC ASKHI BIDLO PRC",
        ),
        True,
        True,
    ),
    (
        "crsp",
        layout(
            "permno=id, date=date, divamt=dividend, cfacpr=1 / to_last_splits",
            prices="openprc askhi bidlo prc",
        ),
        True,
        True,
    ),
    (
        "crsp-ciz",
        layout(
            "PERMNO=id, DlyCalDt=date, DlyVol=volume, DlyRet=ret",
            prices="DlyOpen DlyHigh DlyLow DlyPrc",
        ),
        True,
        True,
    ),
    (
        "compustat",
        layout(
            "gvkey=id, iid=1, datadate=date, tic=ticker, cshtrd=volume, "
            "ajexdi=1 / to_last_splits, trfd=total / splits, div=dividend",
            prices="prcod prchd prcld prccd",
        ),
        True,
        True,
    ),
    (
        "stooq",
        layout(
            "<TICKER>=ticker, <PER>=1, <DATE>=compact, <OPENINT>=0",
            prices="<OPEN> <HIGH> <LOW> <CLOSE>",
            scale="to_last_total",
        ),
        True,
        False,
    ),
    (
        "nasdaq",
        layout("Date=date, Symbol=ticker, Volume=volume", prices="Open High Low Close/Last"),
        False,
        False,
    ),
    (
        "investing",
        layout("Date=date, Symbol=ticker, Vol.=volume", prices="Open High Low Price"),
        False,
        False,
    ),
    ("tushare", layout(f"{TUSHARE}, pre_close=pre"), True, True),
    ("tushare", layout(f"{TUSHARE}, pct_chg=100 * ret"), True, True),
    ("tushare", layout(f"{TUSHARE}, pre_close=pre, adj_factor=7 * total"), True, True),
    (
        "tushare",
        layout(
            f"{TUSHARE}, pre_close=pre * to_last_total, adj_factor=total", scale="to_last_total"
        ),
        True,
        False,
    ),
    (
        "tushare-legacy",
        layout(f"date=date, code=id, volume={LOTS}, price_change=0.5, v_ma5=1"),
        False,
        False,
    ),
    ("akshare", layout(f"{AKSHARE}, 涨跌额=close - pre", prices="开盘 最高 最低 收盘"), True, True),
    (
        "akshare",
        layout(f"{AKSHARE}, 涨跌额=0.5", prices="开盘 最高 最低 收盘", scale="to_last_total"),
        True,
        False,
    ),
    ("baostock", layout(f"{BAOSTOCK}, preclose=pre, adjustflag=3"), True, True),
    (
        "baostock",
        layout(f"{BAOSTOCK}, preclose=pre * total, adjustflag=1", scale="total"),
        True,
        False,
    ),
    (
        "netease",
        layout(
            "日期=date, 股票代码=id, 前收盘=pre, 成交量=volume, 成交金额=amount",
            prices="开盘价 最高价 最低价 收盘价",
        ),
        True,
        True,
    ),
    (
        "wind",
        layout(
            f"S_INFO_WINDCODE=code, TRADE_DT=compact, S_DQ_VOLUME={LOTS}, S_DQ_ADJFACTOR=total",
            prices="S_DQ_OPEN S_DQ_HIGH S_DQ_LOW S_DQ_CLOSE",
        ),
        True,
        True,
    ),
    (
        "csmar",
        layout(
            "Stkcd=id, Trddt=date, Dnshrtrd=volume, Dretwd=ret", prices="Opnprc Hiprc Loprc Clsprc"
        ),
        True,
        True,
    ),
    (
        "joinquant",
        layout(
            "time=date, code=code, volume=volume / to_last_total, money=amount, "
            "factor=to_last_total",
            scale="to_last_total",
        ),
        True,
        False,
    ),
    (
        "qlib",
        layout(
            "instrument=code, datetime=date, $volume=volume / total, $amount=amount, $factor=total",
            prices="$open $high $low $close",
            scale="total",
        ),
        True,
        True,
    ),
    (
        "j-quants",
        layout(
            "Date=date, Code=id, Volume=volume, "
            "AdjustmentFactor=1 / split / (1 + dividend / close)",
            prices=TITLED,
        ),
        True,
        True,
    ),
    (
        "nse",
        layout(
            "SYMBOL=ticker, SERIES='EQ', DATE1=date, PREV_CLOSE=pre, TTL_TRD_QNTY=volume, "
            "TURNOVER_LACS=amount / 100000"
        ),
        False,
        True,
    ),
    (
        "twse",
        layout("日期=roc, 證券代號=ticker, 成交股數=volume", prices="開盤價 最高價 最低價 收盤價"),
        False,
        True,
    ),
    (
        "twstock",
        layout("date=date, code=ticker, capacity=volume, turnover=amount, transaction=7"),
        False,
        True,
    ),
    (
        "coingecko",
        layout("snapped_at=date, symbol=ticker, total_volume=amount", prices="open high low price"),
        False,
        True,
    ),
    (
        "coinmarketcap",
        layout("timeOpen=date, timeClose=date, symbol=ticker, volume=amount"),
        False,
        True,
    ),
    (
        "cryptodatadownload",
        layout("unix=unix, date=date, symbol=coin, Volume BTC=volume, Volume USDT=amount"),
        False,
        True,
    ),
    ("huobi", layout("id=unix, symbol=coin, amount=volume, vol=amount, count=3"), False, True),
    (
        "poloniex",
        layout("date=unix, symbol=coin, volume=amount, quoteVolume=volume, weightedAverage=close"),
        False,
        True,
    ),
    (
        "eodhd",
        layout(f"Date=date, Ticker=ticker, Adjusted_close={ADJUSTED}", prices=TITLED),
        True,
        True,
    ),
    (
        "norgate",
        layout("Date=date, Symbol=ticker, Unadjusted Close=close", prices=TITLED, scale="total"),
        True,
        True,
    ),
    (
        "j-quants",
        layout(
            "Date=date, Code=id, Vo=volume, UL=0, AdjFactor=1 / split / (1 + dividend / close)",
            prices="O H L C",
        ),
        True,
        True,
    ),
    (
        "binance",
        layout(
            "open_time=unix * 1000, close_time=unix * 1000 + 86399999, symbol=coin, volume=volume"
        ),
        False,
        True,
    ),
]
EVERY_FILE = pytest.mark.parametrize(
    ("vendor", "write", "actions", "true_levels"), FILES, ids=[one[0] for one in FILES]
)


def wide(rows, values):
    return rows.assign(value=values).pivot(index="date", columns="id", values="value").to_numpy()


def test_every_vendor_is_tested():
    # Kraken's files have no header, so it has a test of its own.
    assert {"kraken", *(one[0] for one in FILES)} == set(installed_vendors().by_name)


@EVERY_FILE
def test_a_vendors_file_gives_the_true_returns(tmp_path, vendor, write, actions, true_levels):
    rows = truth(0, actions)
    write(rows).to_csv(tmp_path / "prices.csv", index=False)
    market, parts = Reader(None).prices(find_sources(tmp_path / "prices.csv"))
    assert parts[0].description["vendor"] == vendor
    assert list(market.dates) == sorted(set(rows["date"]))
    np.testing.assert_allclose(market.array("returns"), wide(rows, rows["ret"]), atol=3e-4)
    assert market.true_levels == true_levels
    pasted = plugfolio.load(tmp_path / "prices.csv", **printed_settings(tmp_path / "prices.csv"))
    assert (pasted.fingerprint, pasted.tickers) == (market.fingerprint, market.tickers)
    if true_levels:
        np.testing.assert_allclose(market.array("raw_open"), wide(rows, rows["open"]))
    if true_levels and market.has("volume"):
        np.testing.assert_allclose(market.array("volume"), wide(rows, rows["volume"]))


@EVERY_FILE
def test_appending_rows_changes_nothing_earlier(vendor, write, actions, true_levels):
    for seed in range(1, 3):
        rows = truth(seed, actions)
        file = write(rows)
        whole = plugfolio.load(file)
        for stop in [1, 2, *np.random.default_rng(seed).choice(range(3, len(whole)), 4)]:
            part = plugfolio.load(file[rows["date"] <= whole.dates[stop - 1]])
            expected = whole.cut(stop).select(part.symbols)
            assert part.dates.equals(expected.dates)
            assert part.region == whole.region
            for name in part.stored:
                np.testing.assert_array_equal(part.array(name), expected.array(name), err_msg=name)


def test_krakens_candles_are_known_by_their_name(write):
    path = write(
        "1616976000,100,104,99,103,12.5,40\n1617062400,103,106,102,105,8.25,31\n", "SOLEUR_1440.csv"
    )
    market = plugfolio.load(path)
    assert (market.region, market.array("volume")[:, 0].tolist()) == ("crypto", [12.5, 8.25])


@pytest.mark.parametrize("seed", range(3))
def test_appending_krakens_candles_changes_nothing_earlier(write, seed):
    rows = truth(seed, actions=False).query("id == 600001").assign(trades=40)
    rows["volume"] /= 7

    def loaded(stop):
        lines = rows[["unix", *PRICES, "volume", "trades"]][:stop].to_csv(header=False, index=False)
        return plugfolio.load(write(lines, "SOLEUR_1440.csv"))

    whole = loaded(len(rows))
    for stop in [1, 2, *np.random.default_rng(seed).choice(range(3, len(rows)), 4)]:
        assert loaded(stop).fingerprint == whole.cut(stop).fingerprint


def test_a_qlib_store_gives_prices_as_traded_and_inclusive_spells(tmp_path):
    rows = truth(0)
    dates = sorted(set(rows["date"]))
    for folder in ("calendars", "instruments"):
        (tmp_path / folder).mkdir()
    (tmp_path / "calendars/day.txt").write_text("".join(f"{day.date()}\n" for day in dates))
    (tmp_path / "instruments/some.txt").write_text(
        f"SH600001\t{dates[1].date()}\t{dates[2].date()}\n"
    )
    for code, part in rows.groupby("id"):
        first = dates.index(part["date"].iloc[0])
        part = part.set_index("date").reindex(dates[first:])
        factor = part["total"] / part["close"].iloc[0]
        fields = {
            "close": part["close"] * factor,
            "volume": part["volume"] / factor,
            "factor": factor,
        }
        (tmp_path / f"features/sh{code}").mkdir(parents=True)
        for name, values in fields.items():
            np.array([first, *values], "<f4").tofile(tmp_path / f"features/sh{code}/{name}.day.bin")
    market = plugfolio.load(tmp_path, membership=tmp_path / "instruments/some.txt")
    assert market.symbols == ("SH600001", "SH600002", "SH600003")
    np.testing.assert_allclose(market.array("returns"), wide(rows, rows["ret"]), atol=1e-5)
    np.testing.assert_allclose(market.array("raw_close"), wide(rows, rows["close"]), rtol=1e-6)
    np.testing.assert_allclose(market.array("volume"), wide(rows, rows["volume"]), rtol=1e-6)
    assert market.array("member")[:4, 0].tolist() == [False, True, True, False]


def test_a_plugin_adds_a_vendor_with_an_entry(write, tmp_path):
    plugin = write(
        """
        import plugfolio

        @plugfolio.hookimpl
        def register_vendors(register):
            columns = {"close": "slutkurs", "volume": "omsatt"}
            rest = {"units": {"volume": 10}, "currency": "SEK", "adjusted": "none"}
            register("acme", {"signs": ["slutkurs"], "columns": columns, **rest})
        """,
        "acme.py",
    )
    settings = ReadSettings(data=write("date,slutkurs,omsatt\n2020-01-13,5,7\n", "ABC.csv"))
    market = read_market(settings, Registry([plugin]))
    assert (market.array("volume").item(), market.currencies, market.true_levels) == (
        70,
        {"ABC": "SEK"},
        True,
    )
    with pytest.raises(plugfolio.InputError, match="no close column"):
        read_market(settings)


@pytest.mark.parametrize(
    "entry", ['{"sign": []}', '{"timezone": "Mars"}', 'plugfolio.Vendor(adjusted="some")', "3"]
)
def test_a_plugins_vendor_is_checked(write, entry):
    hook = f'def register_vendors(register):\n    register("acme", {entry})'
    plugin = write(f"import plugfolio\n@plugfolio.hookimpl\n{hook}", "acme.py")
    with pytest.raises(PluginError, match='"acme" is not valid'):
        Vendors(Registry([plugin]))


def test_the_built_in_vendors_pass_the_check_of_a_plugins():
    assert all(_checked(name, one) == one for name, one in installed_vendors().by_name.items())


def test_a_named_vendor_outranks_the_headers_and_a_setting_outranks_the_vendor():
    rows = pd.DataFrame({"date": ["2020-01-13"], "code": "600015", "close": 10, "volume": 5})
    volumes = [
        plugfolio.load(rows, **keys).array("volume").item()
        for keys in ({}, {"vendor": "Tushare"}, {"vendor": "tushare", "units": {"volume": 2}})
    ]
    assert volumes == [5, 500, 10]
    with pytest.raises(plugfolio.InputError, match='Did you mean "tushare"'):
        plugfolio.load(rows, vendor="tushar")
