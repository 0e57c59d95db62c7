import gzip
import random

import pandas as pd
import pytest

import plugfolio
from plugfolio.data.limits import LIMITS
from tests.data.markets import long_table, values

REFUSALS = {
    "": "no rows of data",
    "date,close\n": "no rows of data",
    "date,close\n2020-01-13,\n": "no row with a price",
    "date,open,high\n2020-01-13,1,2\n": 'no close column.*date, open, high.*columns = { close = "',
    "symbol,close\nA,1\n": "no date column",
    "date,close,Close\n2020-01-13,1,2\n": "two columns",
    "date,close\n2020-01-13,1\n\n2020-01-14,abc\n": 'line 4, column "close": "abc" is not a number',
    "date,close\n2020-01-13,1.5\n2020-01-14,inf\n": "line 3.*not a number",
    'date,close\n2020-01-13,1.5\n2020-01-14,"1,5"\n': "line 3.*not a number",
    "date,close\n2020-01-13,1\n2020-02-30,2\n": 'line 3, column "date": "2020-02-30" is not a date',
    "date,close\n2020-01-13,1\nsoon,2\n2020-01-15,3\n": "line 3.*not a date",
    "date,close\n2020-01-13,1\n,2\n2020-01-15,3\n": "line 3 has no date",
    "date,close\n01/02/2020,1\n01/03/2020,2\n": 'line 2.*"01/02/2020".*month first.*date_format',
    "date,close\n13/01/2020,1\n01/14/2020,2\n15/01/2020,2\n": "line 3.*another order",
    "date;close\n2020-01-13;1.234\n": 'line 2.*"1.234".*decimal = ',
    "date\tclose\n2020-01-13\t1,234\n": 'line 2.*"1,234".*decimal = ',
    "date,close\n2020-01-13,1\nsoon,2\n": 'line 3.*"soon" is not a date',
    "date,close\n2020-01-13,1\n,2\n": "line 3.*not a date",
    "date,close,adj_factor\n2020-01-13,8,1\n2020-01-14,4,0.5\n2020-01-15,4,1\n": "or split if",
    "date,close,volume\n2020-01-13,1,500\n2020-01-14,2\n": "line 3 has 2 fields",
    "date,close\n2020-01-13,1,5\n2020-01-14,1,6\n": "line 2 has 3 fields",
    'date,symbol,close\n2020-01-13,A,1\n2020-01-14,"A,2\n2020-01-15,A,3\n': "line 3",
    "date,symbol,close\n2020-01-13,A,1\n2020-01-13,,2\n": "line 3 has a price but no symbol",
    "date,close,volume\n2020-01-13,1,-5\n": "line 2.*negative",
    "date,close,paused\n2020-01-13,1,maybe\n": "line 2.*neither yes nor no",
    "date,time,close\n2020-01-13,noon,1\n": "line 2.*not a time",
    "2020-01-13,10,11,12,9,500\n": "no header.*columns = ",
    "2020-01-13,10,12,9,11,5.5,500\n": "no header.*columns = ",
    "date,symbol,close\n2020-01-13,A,1\n2020-01-13,A,2\n": "A has two rows.*-13.*line 2.*line 3",
}


@pytest.mark.parametrize("text", REFUSALS)
def test_a_bad_file_is_refused_with_its_name_place_and_cause(write, text):
    with pytest.raises(plugfolio.InputError, match=REFUSALS[text]) as refusal:
        plugfolio.load(write(text))
    assert "prices.csv" in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("date,close\n01/02/2020,1234\n", {"date_format": "%d/%m/%Y"}),
        ("date,close\n2020-02-01,1234\n", {"date_format": "%d/%m/%Y"}),
        ("date,close\n2020-01-02,1234\n", {"date_format": "%Y-%d-%m"}),
        ("date;close\n2020-02-01;1.234\n", {"decimal": ","}),
        ("when,Kurs,close\n2020-02-01,1234,5\n", {"columns": {"close": "kurs"}}),
        ("when,Kurs,close\n2020-02-01,1234,5\n", {"columns": {"Kurs": "close"}}),
        ("2020-02-01,7,1234\n", {"columns": ["date", "volume", "close"]}),
        ("a,b,c\n2020-02-01,7,1234\n", {"columns": ["date", "volume", "close"]}),
        ("日付,終値\n2020-02-01,1234\n", {"encoding": "shift_jis"}),
    ],
)
def test_an_option_settles_it(write, text, options):
    market = plugfolio.load(write(text, encoding=options.get("encoding", "utf-8")), **options)
    assert market.frame("close").iloc[:, 0].to_dict() == {pd.Timestamp("2020-02-01"): 1234}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"close": "Kurs"}}, 'no file has a column "Kurs"'),
        ({"encoding": "klingon"}, "no encoding"),
        ({"decimal": ";"}, "decimal must be"),
        ({"date_format": "%m/%d/%Y"}, "line 2.*in the format"),
        ({"symbols": ["ABD"]}, 'Did you mean "ABC"'),
        ({"symbols": []}, "symbols is empty"),
        ({"publication_lag_days": -1}, "look ahead"),
    ],
)
def test_a_bad_option_is_refused(write, options, message):
    with pytest.raises(plugfolio.InputError, match=message):
        plugfolio.load(write("date,close\n13/01/2020,1\n", "ABC.csv"), **options)


def test_a_missing_file_gets_the_nearest_name(write, tmp_path):
    write("date,close\n2020-01-13,1\n")
    with pytest.raises(plugfolio.InputError, match=r'does not exist. Did you mean "prices.csv"'):
        plugfolio.load(tmp_path / "price.csv")


def test_a_file_of_prices_in_a_folder_is_never_skipped_for_a_fault(write, tmp_path):
    write("date,open,close\n2020-01-13,1,1\n", "A.csv")
    write("date,open,clse\n2020-01-13,1,1\n", "B.csv")
    with pytest.raises(plugfolio.InputError, match=r"B\.csv has no close column"):
        plugfolio.load(tmp_path)


@pytest.mark.parametrize(
    "name", ["a.csv", "a.parquet", "a.xlsx", "a.zip", "a.csv.gz", "a.csv.xz", "a.feather", "a.pkl"]
)
def test_a_damaged_file_gets_a_message(tmp_path, name):
    (tmp_path / name).write_bytes(random.Random(0).randbytes(3000))
    with pytest.raises(plugfolio.InputError, match=name):
        plugfolio.load(tmp_path / name)


@pytest.mark.parametrize("seed", range(4))
def test_random_damage_to_a_file_never_gives_a_traceback(tmp_path, seed):
    rng = random.Random(seed)
    text = long_table().head(8).to_csv(index=False, header=seed > 0)
    loaded = 0
    for _ in range(100):
        damaged = list(text)
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(damaged))
            damaged[at : at + rng.choice([0, 1, 9, 200])] = rng.choice(["", *',;"\n\r\t -.:e9\0é'])
            damaged = damaged or ["x"]
        (tmp_path / "a.csv").write_bytes("".join(damaged).encode())
        try:
            loaded += len(plugfolio.load(tmp_path / "a.csv")) > 0
        except plugfolio.InputError as refusal:
            assert "a.csv" in str(refusal)
    assert loaded < 100


def test_a_sparse_table_that_would_fill_memory_is_refused():
    rows = pd.DataFrame({"date": pd.date_range("1960-01-01", periods=20_000), "close": 1.0})
    with pytest.raises(plugfolio.InputError, match="limit is 250,000,000 dates x symbols"):
        plugfolio.load(rows.assign(symbol=[f"S{row}" for row in rows.index]))


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(LIMITS["bytes of text"] + 1)
    with pytest.raises(plugfolio.InputError, match=r"huge\.csv is too large"):
        plugfolio.load(tmp_path / "huge.csv")


def test_a_compressed_file_is_limited_by_what_it_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "bytes of text", 10_000)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"date,close\n" + b"2020-01-13,1\n" * 5000))
    with pytest.raises(plugfolio.InputError, match="too large"):
        plugfolio.load(tmp_path / "a.csv.gz")


def test_a_stray_word_in_an_extra_column_is_blank_and_noted(write):
    market = plugfolio.load(write("date,close,beta\n20200113,1,1\n20200114,1,x\n20200115,1,3\n"))
    assert values(market, "beta") == [1, None, 3]
    assert 'line 3, column "beta"' in market.notes[0]


NAMES = {
    "cp1252": ["Münchener Rück", "Nestlé", "Ørsted", "Moody’s"],
    "gbk": ["平安银行", "万科A", "贵州茅台", "银行"],
    "big5": ["台積電", "鴻海", "半導體"],
    "shift_jis": ["トヨタ", "任天堂"],
    "euc_kr": ["삼성전자", "현대차"],
    "cp1251": ["Роснефть", "Газпром"],
    "cp1250": ["Łódź", "ČEZ"],
}


@pytest.mark.parametrize("role", ["symbol", "name", "header"])
@pytest.mark.parametrize("encoding", NAMES)
def test_a_name_in_an_old_encoding_is_right_or_refused(write, role, encoding):
    for name in NAMES[encoding]:
        header, cell = (name, 1) if role == "header" else (role, name)
        path = write(f"date,close,{header}\n2020-01-13,1,{cell}\n", encoding=encoding)
        try:
            market = plugfolio.load(path)
            assert "Set encoding" in market.notes[0]
        except plugfolio.InputError as refusal:
            assert "encoding =" in str(refusal)
            market = plugfolio.load(path, encoding=encoding)
        assert name in (*market.symbols, *market.labels.get("name", ()), *market.columns)


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        ("日期,收盘", "gbk"),
        ("日期,收盤價", "big5"),
        ("日付,終値", "shift_jis"),
        ("Дата,Цена", "cp1251"),
    ],
)
def test_a_known_header_confirms_an_old_encoding(write, header, encoding):
    name = NAMES[encoding][0]
    market = plugfolio.load(write(f"{header},name\n2020-01-13,1,{name}\n", encoding=encoding))
    assert (market.labels["name"], market.notes) == ((name,), ())


def test_a_late_name_is_read_in_utf_8_and_asked_about_in_an_old_encoding(write):
    text = "date,symbol,close\n" + "2020-01-13,A,1\n" * 20_000 + "2020-01-13,Nestlé,1\n"
    assert plugfolio.load(write(text)).symbols == ("A", "Nestlé")
    with pytest.raises(plugfolio.InputError, match='encoding = "cp1252"'):
        plugfolio.load(write(text, encoding="cp1252"))


def test_valid_utf_8_is_always_read_as_such(write):
    rng = random.Random(0)
    words = ["Дата1", "Откр.", "終値1", "€", "£", "é", "Łódź", "™", "종가1", "Ø", "–", "平安"]
    for _ in range(60):
        header = "".join(rng.sample(words, rng.randint(1, 3))) + "x"
        assert plugfolio.load(write(f"{header},date,close\n5,2020-01-13,1\n")).has(header)


@pytest.mark.parametrize("grouped", ["1234,5", "1.234,5", "1 234,5 €"])
def test_decimal_commas_read_alike_with_or_without_grouping(write, grouped):
    path = write(f"date;close;beta\n2020-01-13;13,51;-0,5\n2020-01-14;{grouped};\n")
    market = plugfolio.load(path)
    assert values(market, "close") == [13.51, 1234.5]
    assert values(market, "beta")[0] == -0.5


def test_a_setting_outranks_what_the_numbers_suggest(write):
    path = write("date;close;beta\n2020-01-13;1.234;0.5\n")
    assert values(plugfolio.load(path), "close") == [1.234]
    assert values(plugfolio.load(path, decimal=","), "close") == [1234]


@pytest.mark.parametrize(
    "fault",
    [{"close": [[1, 2, 3], [4, 5, 6]]}, {"dates": ["2020-01-03", "2020-01-02", "2020-01-01"]}],
)
def test_arrays_in_the_wrong_shape_or_order_are_refused(fault):
    given = {"dates": pd.date_range("2020-01-01", periods=3), "close": [[1, 2]] * 3} | fault
    with pytest.raises(plugfolio.InputError, match=r"shape|order"):
        plugfolio.Market.from_arrays(symbols=["A", "B"], **given)
