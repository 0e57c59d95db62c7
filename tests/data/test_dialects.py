import bz2
import gzip
import lzma
import random
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import plugfolio
from tests.data.markets import FIELDS, assert_holds, long_table, values

JANUARY = list(pd.to_datetime(["2020-01-13", "2020-01-14"]))

# Every file holds closes of 1210.5 and 1220.25 on those two days.
FILES = {
    "alpha vantage": """
        timestamp,open,high,low,close,adjusted_close,volume,dividend_amount,split_coefficient
        2020-01-14,1211,1230,1200,1220.25,610.125,900,0.0,1.0
        2020-01-13,1201,1230,1200,1210.5,605.25,800,0.0,1.0""",
    "numbered headers": """
        date,1. open,2. high,3. low,4. close,5. volume
        2020-01-13,1201,1230,1200,1210.5,800
        2020-01-14,1211,1230,1200,1220.25,900""",
    "tiingo": """
        date,close,adjClose,adjOpen,divCash
        2020-01-13T00:00:00.000Z,1210.5,605.25,600,0
        2020-01-14T00:00:00.000Z,1220.25,610.125,605,0""",
    "polygon": """
        v,vw,o,c,h,l,t,n
        800,1205,1201,1210.5,1230,1200,1578891600000,5
        900,1215,1211,1220.25,1230,1200,1578978000000,6""",
    "binance without a header": """
        1578873600000,1201,1230,1200,1210.5,80.5,1578959999999,97000.1,5,40.2,48000.5,0
        1578960000000,1211,1230,1200,1220.25,90.5,1579046399999,99000.1,6,41.2,49000.5,0""",
    "metastock without a header": """
        ABC,20200113,1201,1230,1200,1210.5,800
        ABC,20200114,1211,1230,1200,1220.25,900""",
    "metatrader 5": "<DATE>\t<OPEN>\t<CLOSE>\t<TICKVOL>\n"
    "2020.01.13\t1201\t1210.5\t8\n2020.01.14\t1211\t1220.25\t9\n",
    "crsp": """
        PERMNO,date,TICKER,PRC,VOL,RET,CFACPR
        10107,20200113,MSFT,1210.5,800,C,2
        10107,20200114,MSFT,-1220.25,900,0.008,2""",
    "bloomberg": """
        Security,ABC US Equity,
        Start Date,1/13/2020,
        End Date,1/14/2020,
        Period,D,
        ,,
        Date,PX_LAST,PX_VOLUME
        1/14/2020,1220.25,#N/A N/A
        1/13/2020,1210.5,800""",
    "ricequant": """
        order_book_id,date,close,total_turnover,volume,limit_up
        000001.XSHE,2020-01-13,1210.5,968400,800,1300
        000001.XSHE,2020-01-14,1220.25,1098225,900,1331.55""",
    "german": """
        Datum;Eröffnung;Schlusskurs;Stück
        13.01.2020;1.201,00;1.210,50;1.800
        14.01.2020;1.211,00;1.220,25;900""",
    "french with spaces": "Date;Clôture\n13/01/20;1\u00a0210,5 €\n14/01/20;1\u00a0220,25 €\n",
    "quoted with month names": """
        "Date","Price","Vol."
        "Jan 14, 2020","1,220.25","1.5K"
        "Jan 13, 2020","1,210.50","-"
        """,
    "indian": """
        SYMBOL,SERIES,TIMESTAMP,LAST,CLOSE,TOTTRDQTY
        ABC,EQ,13-JAN-2020,1,1210.5,"1,00,800"
        ABC,EQ,14-JAN-2020,1,1220.25,9900""",
    "eastmoney": """
        时间,收盘,总手,金额
        "2020-01-13,一",1210.5,8,96.84万
        "2020-01-14,二",1220.25,9,1.2亿""",
    "chinese dates": "交易日期,收盘价(元)\n2020年1月13日,1210.5\n2020年1月14日,1220.25\n",
    "wordy headers": """
        Market Date,Last,dailyClose_USD,Volume USD
        2020-01-13,1,1210.5,9
        2020-01-14,1,1220.25,9""",
    "resset": "日期_Date,日收盘价(元)_Clpr\n2020-01-13,1210.5\n2020-01-14,1220.25\n",
    "hours in words": "Date,Close\n2020-01-13 02-PM,1210.5\n2020-01-14 02-PM,1220.25\n",
    "taiwan": "日期,成交股數,收盤價\n109/01/13,5,1210.5\n109/01/14,5,1220.25\n",
    "russian": "Дата;Цена;Откр.\n13.01.2020;1210,50;1,5\n14.01.2020;1220,25;1,5\n",
    "serial dates": "Date,Close\n43843,1210.5\n43844,1220.25\n",
    "yfinance history": """
        Date,Close,Dividends,Stock Splits
        2020-01-13 00:00:00+08:00,1210.5,0,0
        2020-01-14 00:00:00+08:00,1220.25,0,2""",
    "three header rows": """
        Price,Close,Volume
        Ticker,ABC,ABC
        Date,,
        2020-01-13,1210.5,800
        2020-01-14,1220.25,900""",
    "symbols above fields": """
        Ticker,ABC,ABC,XYZ,XYZ
        Price,Open,Close,Open,Close
        Date,,,,
        2020-01-13,1,1210.5,1,2
        2020-01-14,1,1220.25,1,2""",
    "quantmod": """
        "","ABC.Open","ABC.Close","ABC.Adjusted"
        "2020-01-13",1201,1210.5,605.25
        "2020-01-14",1211,1220.25,610.125""",
    "dates across the top": "symbol,2020-01-13,2020-01-14\nABC,1210.5,1220.25\nXYZ,3,4\n",
    "aligned with spaces": "date        close\n2020-01-13  1210.5\n2020-01-14 1220.25\n",
    "titles, units, totals": """
        Daily prices
        Exported:,2021-03-04

        Date,Open,Close
        ,USD,USD
        2020-01-13,1201,1210.5
        ,,
        2020-01-14,1211,1220.25
        Total,2412,2430.75
        Source: a vendor""",
    "two files joined": "date,close\n2020-01-13,1210.5\ndate,close\n2020-01-14,1220.25\n",
    "comments and trailing commas": "# note\ndate,close\n2020-01-13,1210.5,\n2020-01-14,1220.25,\n",
    "old mac line ends": "date,close\r2020-01-13,1210.5\r2020-01-14,1220.25\r",
    "semicolons in a name": "date,name,close\n2020-01-13,a;b,1210.5\n2020-01-14,a;b,1220.25\n",
}


@pytest.mark.parametrize("dialect", FILES)
def test_dialect_loads_with_no_options(write, dialect):
    market = plugfolio.load(write(FILES[dialect]))
    assert list(market.dates) == JANUARY
    assert values(market, "raw_close") == [1210.5, 1220.25]


HEADERS = [
    ["date", "symbol", "open", "high", "low", "close", "volume"],
    ["Trade Date", "Ticker", "Open Price", "High Price", "Low Price", "Close Price", "Vol."],
    ["<DATE>", "<TICKER>", "<OPEN>", "<HIGH>", "<LOW>", "<CLOSE>", "<VOL>"],
    ["交易日期", "证券代码", "开盘价(元)", "最高价(元)", "最低价(元)", "收盘价(元)", "成交量(股)"],
]
DATE_FORMATS = ["%Y-%m-%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%Y", "%B %d, %Y"]
DATE_FORMATS += ["%Y/%m/%d 15:00", "%Y-%m-%dT00:00:00-05:00", "%m/%d/%y 4:00 PM"]
OPENERS = {"": open, ".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@pytest.mark.parametrize("seed", range(80))
def test_a_market_in_a_random_dialect_reads_back(tmp_path, seed):
    pick = random.Random(seed).choice
    symbols = pick([("AAA", "BBB", "NA"), ("000001", "002415", "600015"), ("BF-B", "C", "LOW")])
    rows = long_table(symbols, seed=seed % 5)
    separator, marks = pick([(",", ".,"), (";", ",."), ("\t", ".,"), ("|", ". "), (",", ",.")])
    grouping, sign = pick([",", ""]), pick(["", "", "$"])
    written = rows[["date", "symbol", *FIELDS]].assign(
        date=rows["date"].dt.strftime(pick(DATE_FORMATS))
    )
    for field in FIELDS:
        style = f"{{:{grouping}.0f}}" if field == "volume" else f"{sign}{{:{grouping}.2f}}"
        written[field] = rows[field].map(style.format).str.translate(str.maketrans(".,", marks))
    written.columns = headers = pick(HEADERS)
    written = written.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    files = {"all": written}
    if pick([True, False]):
        files = {name: part.drop(columns=headers[1]) for name, part in written.groupby(headers[1])}
    suffix, encoding = pick(list(OPENERS)), pick(["utf-8", "utf-8-sig", "utf-16", "gbk"])
    title, quoting, newline = pick(["", "Prices\n\n"]), pick([0, 1]), pick(["\n", "\r\n"])
    for name, part in files.items():
        text = title + part.to_csv(sep=separator, index=pick([True, False]), quoting=quoting)
        with OPENERS[suffix](tmp_path / f"{name}.csv{suffix}", "wb") as file:
            file.write(text.replace("\n", newline).encode(encoding))
    assert_holds(plugfolio.load(tmp_path), rows)


def two_level(rows):
    return rows.pivot(index="date", columns="symbol", values=FIELDS).rename(
        columns=str.title, level=0
    )


FRAMES = {
    "long": lambda rows: rows,
    "indexed": lambda rows: rows.set_index(["symbol", "date"]),
    "indexed and kept": lambda rows: rows.set_index("date", drop=False),
    "unnamed index": lambda rows: rows.set_index(["date", "symbol"]).rename_axis([None, None]),
    "filtered": lambda rows: rows.set_axis(rows.index[::-1] * 3),
    "fields over symbols": two_level,
    "symbols over fields": lambda rows: two_level(rows).swaplevel(axis=1),
    "flattened": lambda rows: two_level(rows).pipe(
        lambda f: f.set_axis(f.columns.map("_".join), axis=1)
    ),
    "zoned": lambda rows: rows.assign(date=rows["date"].dt.tz_localize("Asia/Shanghai")),
    "shanghai in utc": lambda rows: rows.assign(
        date=rows["date"].dt.tz_localize("Asia/Shanghai").dt.tz_convert("UTC")
    ),
    "date objects": lambda rows: rows.assign(date=rows["date"].dt.date),
    "integer dates": lambda rows: rows.assign(date=rows["date"].dt.strftime("%Y%m%d").astype(int)),
    "periods": lambda rows: rows.assign(date=rows["date"].dt.to_period("D")),
    "objects": lambda rows: rows.astype(object),
    "categories": lambda rows: rows.astype({"symbol": "category"}),
    "nullable": lambda rows: rows.convert_dtypes(),
    "arrow": lambda rows: rows.convert_dtypes(dtype_backend="pyarrow"),
    "text": lambda rows: rows.astype(str),
    "list": lambda rows: [part for _, part in rows.groupby("symbol")],
    "mapping": lambda rows: {
        symbol: part.drop(columns="symbol").set_index("date")
        for symbol, part in rows.groupby("symbol")
    },
}


@pytest.mark.parametrize("shape", FRAMES)
def test_dataframes_load_in_any_shape_and_stay_unchanged(shape):
    rows = long_table()
    assert_holds(plugfolio.load(FRAMES[shape](rows)), long_table())
    pd.testing.assert_frame_equal(rows, long_table())


def write_sheets(rows, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Prices for a test"]}).to_excel(book, sheet_name="Notes")
        for symbol, part in rows.groupby("symbol"):
            part.drop(columns="symbol").to_excel(book, sheet_name=symbol, index=False, startrow=2)


def write_archive(rows, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("__MACOSX/._AAA.csv", b"\0\5")
        for symbol, part in rows.groupby("symbol"):
            archive.writestr(f"daily/{symbol}.csv", part.drop(columns="symbol").to_csv())


def write_zstd(rows, path):
    with pa.output_stream(str(path), compression="zstd") as stream:
        stream.write(rows.to_csv().encode())


CONTAINERS = {
    "a.parquet": lambda rows, path: rows.to_parquet(path, row_group_size=20),
    "indexed.parquet": lambda rows, path: rows.set_index(["date", "symbol"]).to_parquet(path),
    "two-level.parquet": lambda rows, path: two_level(rows).to_parquet(path),
    "partitioned": lambda rows, path: rows.to_parquet(path, partition_cols=["symbol"]),
    "a.feather": lambda rows, path: rows.to_feather(path),
    "a.xlsx": lambda rows, path: rows.to_excel(path),
    "two-level.xlsx": lambda rows, path: two_level(rows).to_excel(path),
    "sheets.xlsx": write_sheets,
    "two-level.csv": lambda rows, path: two_level(rows).to_csv(path),
    "a.zip": write_archive,
    "a.csv.zst": write_zstd,
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_containers_hold_the_same_market(tmp_path, name):
    rows = long_table()
    CONTAINERS[name](rows, tmp_path / name)
    assert_holds(plugfolio.load(tmp_path / name), rows)


@pytest.mark.parametrize(
    "symbols",
    [
        ("AAPL", "DAY", "LOW", "OPEN", "XOM"),
        ("C", "H", "L", "O", *"ABEFGJKMNP"),
        ("C", "H", "L", "O", "V"),
        ("HD", "LOW"),
        ("000001", "600015"),
    ],
)
@pytest.mark.parametrize("label", ["date", None])
def test_a_wide_table_is_closes_even_when_tickers_look_like_headers(tmp_path, symbols, label):
    rows = long_table(symbols)
    wide = rows.pivot(index="date", columns="symbol", values="close").rename_axis(label)
    wide.to_csv(tmp_path / "wide.csv")
    for source in (wide, tmp_path / "wide.csv"):
        market = plugfolio.load(source)
        assert_holds(market, rows, ["close"])
        assert not market.has("open")


def test_a_wide_table_of_company_names_loads_once_the_user_says_so(write):
    path = write("Date,Apple,Microsoft\n2020-01-13,1.5,2\n")
    with pytest.raises(plugfolio.InputError, match='close = "\\*"'):
        plugfolio.load(path)
    assert plugfolio.load(path, columns={"close": "*"}).symbols == ("Apple", "Microsoft")


@pytest.mark.parametrize(
    "text",
    [
        "Datum;Schlusskurs;Stuecke;Volumen\n2020-01-13;2.830,00;1.500;4.245.000",
        "date,close,Volume USDT,Volume BTC\n2020-01-13,2830,4245000,1500",
        "time,close,tick_volume,real_volume\n2020-01-13,2830,7,1500",
        "TradDt,TckrSymb,LastPric,ClsPric,TtlTradgVol\n2020-01-13,ABC,1,2830,1500",
        "Date,Close Close price adjusted for splits.,Volume\n2020-01-13,2830,1500",
        '日付,終値,売買高(株)\n2020/1/13,"2,830","1,500"',
    ],
)
def test_volume_is_the_column_that_counts_shares(write, text):
    market = plugfolio.load(write(text))
    assert values(market, "close") + values(market, "volume") == [2830, 1500]


def test_a_file_for_each_day_takes_its_date_from_its_name(write, tmp_path):
    write("code,close\nA,1\nB,2\n", "20200113.csv")
    write("code,close\nA,3\n", "20200114.csv")
    market = plugfolio.load(tmp_path / "*.csv")
    assert list(market.dates) == JANUARY
    assert values(market, "close", "B") == [2, None]


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("AAPL Historical Data.csv", "AAPL"),
        ("yahoo_2016_CBA.AX.csv", "CBA.AX"),
        ("BRK_B.csv", "BRK_B"),
        ("EURUSD1440.csv", "EURUSD"),
        ("aapl.csv", "aapl"),
        ("stock_1.csv", "stock_1"),
        ("Stock_A.csv", "Stock_A"),
        ("F Historical Data.csv", "F"),
        ("PETR4 Dados Históricos.csv", "PETR4"),
        ("BTCUSDT-1d-2021-03.csv", "BTCUSDT"),
        ("NASDAQ_AAPL, 1D.csv", "AAPL"),
        ("aapl_price-history-03-17-2021.csv", "aapl"),
        ("Download Data - STOCK_US_XNAS_AAPL.csv", "AAPL"),
        ("EURUSD_Daily_202103100000_202103160000.csv", "EURUSD"),
    ],
)
def test_the_file_name_gives_the_symbol(write, name, symbol):
    assert plugfolio.load(write("date,close\n2020-01-13,1\n", name)).symbols == (symbol,)


def test_symbols_keep_their_spelling_and_lose_a_spreadsheets_marks(write):
    cells = ["NA", "TRUE", "'=A1", "''B", "'600520", '"=""000001"""', "1E5"]
    path = write("date,symbol,close\n" + "".join(f"2020-01-13,{cell},1\n" for cell in cells))
    assert set(plugfolio.load(path).symbols) == {
        "NA",
        "TRUE",
        "=A1",
        "'B",
        "600520",
        "000001",
        "1E5",
    }


def test_our_own_csv_files_read_back_with_their_symbols(tmp_path):
    rows = long_table(("=A1", "'B", "-C", "@D", "+E", "NA"))
    wide = rows.pivot(index="date", columns="symbol", values="close").reset_index()
    assert_holds(plugfolio.load(rows), rows)
    for table in (rows, wide):
        plugfolio.write_csv(table, tmp_path / "a.csv")
        assert_holds(plugfolio.load(tmp_path / "a.csv"), rows, ["close"])


def test_codes_that_a_spreadsheet_made_numbers_get_their_zeros_back():
    def symbols(codes):
        return plugfolio.load(
            pd.DataFrame({"date": "2020-01-13", "code": codes, "close": 1})
        ).symbols

    assert symbols([1, 2415, 600015]) == ("000001", "002415", "600015")
    assert symbols([7203, 6758]) == ("6758", "7203")


@pytest.mark.parametrize("other", ["000001", "600015.SH"])
def test_a_short_code_gets_no_zeros_beside_one_that_was_never_a_number(write, other):
    path = write(f"date,symbol,close\n2020-01-13,1234,1\n2020-01-13,{other},2\n")
    assert set(plugfolio.load(path).symbols) == {"1234", other}


def test_two_spellings_of_a_stock_are_one_symbol(write):
    path = write("date,symbol,close\n2020-01-13,sh.600015,1\n2020-01-14,600015.XSHG,2\n")
    assert plugfolio.load(path).frame("close").to_dict("list") == {"sh.600015": [1, 2]}


@pytest.mark.parametrize(
    "text",
    [
        "date,time,close\n20200113,093000,1\n20200113,093500,2\n",
        "Date,Time,Close\n01/13/2020,9:30 AM,1\n01/13/2020,9:35 AM,2\n",
        "date,time,close\n2020-01-13,20200113093000000,1\n2020-01-13,20200113093500000,2\n",
        "time,close\n2020-01-13T09:30:00-05:00,1\n2020-01-13T09:35:00-05:00,2\n",
        "2020.01.13,09:30,1,1,1,1,5\n2020.01.13,09:35,2,2,2,2,5\n",
    ],
)
def test_intraday_bars_keep_the_exchanges_clock(write, text):
    assert list(plugfolio.load(write(text)).dates.strftime("%d %H:%M")) == ["13 09:30", "13 09:35"]


def test_other_files_of_a_folder_settle_a_short_files_dates(write, tmp_path):
    write("date,close\n02/01/2020,1\n13/01/2020,1\n", "OLD.csv")
    write("date,close\n03/01/2020,1\n", "NEW.csv")
    assert list(plugfolio.load(tmp_path).dates.day) == [2, 3, 13]


def test_a_folders_other_files_are_left_out_and_named(write, tmp_path):
    write("date,close\n2020-01-13,1\n", "A.csv")
    write("", "B.csv")
    write("symbol,sector\nA,Banks\n", "sectors.csv")
    write(
        "These are prices, from a vendor.\nUse them as you like.\n\nAsk us, or them, why.",
        "README.txt",
    )
    market = plugfolio.load(tmp_path)
    assert market.symbols == ("A",)
    assert "B.csv, README.txt, sectors.csv" in market.notes[-1]


def test_vendor_files_match_their_manifest(real_data):
    folder = real_data / "vendor-files"
    for entry in pd.read_csv(folder / "manifest.csv", dtype={"symbol": str}).itertuples():
        closes = plugfolio.load(folder / entry.file).frame("raw_close")
        # Nasdaq's file names its stock nowhere.
        closes = (closes.iloc[:, 0] if "nasdaq" in entry.file else closes[entry.symbol]).dropna()
        if "multiheader" in entry.file:
            # The manifest counts three header rows, but the third line is a bar.
            assert closes["2023-01-03"] == 123.33064270019531
            closes = closes.iloc[1:]
        assert len(closes) == entry.rows_with_price, entry.file
        assert list(closes.index[[0, -1]].astype(str)) == [entry.first_date, entry.last_date]
        np.testing.assert_allclose(closes.iloc[[0, -1]], [entry.first_close, entry.last_close])


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("77.03M", 77_030_000),
        ("96.84万", 968_400),
        ("1,00,800", 100_800),
        ("1'234.5", 1234.5),
        ("(1,234.50)", -1234.5),
        ("-$3", -3),
        ("−2.5%", -0.025),
        ("１２.５", 12.5),
        ("1.5e3 USD", 1500),
        ("#DIV/0!", None),
        ("--", None),
    ],
)
def test_numbers_as_people_write_them(write, cell, number):
    market = plugfolio.load(write(f'date,close,x\n20200113,1.5,"{cell}"\n20200114,1.5,1\n'))
    assert values(market, "x") == [pytest.approx(number), 1]
    assert not market.notes


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accents_at_the_start_of_a_header_are_kept(write, encoding):
    market = plugfolio.load(write("größe,date,close\n5,2020-01-13,10\n", encoding=encoding))

    assert market.has("größe")


def test_a_mappings_keys_are_its_symbols_as_written_and_keep_their_order():
    frame = pd.DataFrame({"date": JANUARY, "close": 1.0})
    market = plugfolio.load({"ES_front": frame, "ES_back": frame})
    assert (market.symbols, market.given_order) == (
        ("ES_back", "ES_front"),
        ("ES_front", "ES_back"),
    )


def test_a_bond_of_the_same_name_is_another_symbol(write):
    path = write(
        "SYMBOL, SERIES, DATE1, PREV_CLOSE, CLOSE_PRICE\nA, EQ, 30-Aug-2019, 4, 4.5\n"
        "A, N1, 30-Aug-2019, 900, 902\n"
    )
    assert plugfolio.load(path).frame("close").to_dict("list") == {"A": [4.5], "A-N1": [902]}


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("header", [("Дата", "Цена"), ("日付", "終値"), ("Date", "Close (€)")])
def test_utf_8_is_read_as_such_whatever_its_script(write, header, quote, separator):
    rows = [[*header, "name"], ["2020-01-13", "12.5", "Łódź"]]
    lines = [separator.join(quote + cell + quote for cell in row) for row in rows]
    assert plugfolio.load(write("\n".join(lines))).labels["name"] == ("Łódź",)


def test_a_symbol_with_a_common_accent_loads_from_windows_1252(write):
    path = write("date,symbol,close\n2020-01-13,Nestlé,1\n", encoding="cp1252")
    assert plugfolio.load(path).symbols == ("Nestlé",)


def test_a_no_break_space_does_not_make_another_label(write):
    path = write("date,sector,close\n2020-01-13,Real Estate,1\n2020-01-14,Real\xa0Estate,1\n")
    assert plugfolio.load(path).labels["sector"] == ("Real Estate",)
