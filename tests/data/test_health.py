import tomllib

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import plugfolio
from plugfolio.cli.data import data
from plugfolio.data.health import SUSPECT_KINDS, check, suspect_bars

CLEAN = plugfolio.simulate(12, 200)
PRICES = ("open", "high", "low", "close")


def damaged(change, symbols=CLEAN.symbols):
    columns = {name: CLEAN.array(name).copy() for name in (*PRICES, "volume", "factor")}
    change(columns)
    return plugfolio.Market.from_arrays(CLEAN.dates, symbols, **columns)


def scaled(rows, by, names=PRICES, symbols=3):
    def change(columns):
        for name in names:
            columns[name][rows, symbols] *= by

    return change


def copied(rows, origin):
    def change(columns):
        for name in PRICES:
            columns[name][rows, 3] = columns[name][origin]

    return change


@pytest.mark.parametrize("seed", range(5))
def test_halts_adjusted_splits_and_ordinary_moves_are_not_suspect(seed):
    market = plugfolio.simulate(30, 600, seed=seed, events=True)
    assert check(plugfolio.simulate(30, 600, seed=seed)).empty
    assert not suspect_bars(market, check(market)).any()


@pytest.mark.parametrize(
    ("change", "kind", "row"),
    [
        (scaled(np.s_[50:], 1 / 2), "unadjusted split", 50),
        (scaled(np.s_[50:], 10), "unadjusted split", 50),
        (scaled(np.s_[50:], 2.4), "jump", 50),
        (scaled(np.s_[50:], 1.5, ["factor"]), "false adjustment", 50),
        (scaled(50, 0.9, ["high"]), "impossible bar", 50),
        (scaled(np.s_[50:53], np.nan), "gap", 50),
        (scaled(np.s_[50:53], 0, ["volume"]), "zero volume", 50),
        (scaled(np.s_[150:], np.nan), "early end", 149),
        (scaled(np.s_[:180], np.nan), "late start", 180),
        (copied(np.s_[50:65], np.s_[50, 3]), "stale", 51),
        (copied(np.s_[:], np.s_[:, 1]), "duplicate", None),
    ],
)
def test_a_planted_fault_is_found_where_it_is(change, kind, row):
    market = damaged(change)
    findings = check(market)
    assert findings[["kind", "symbol"]].to_numpy().tolist() == [[kind, "SIM0003"]]
    assert findings["date"][0] is pd.NaT if row is None else findings["date"][0] == CLEAN.dates[row]
    assert np.argwhere(suspect_bars(market, findings)).tolist() == [[row, 3]] * (
        kind in SUSPECT_KINDS
    )


def test_every_bar_of_a_corrupt_symbol_is_suspect():
    market = damaged(scaled(np.s_[::20], 50))
    assert check(market)["kind"].tolist() == ["corrupt"]
    assert suspect_bars(market, check(market)).sum(axis=0).tolist() == [0] * 3 + [200] + [0] * 8


def test_a_crash_of_the_whole_market_is_no_split():
    assert check(damaged(scaled(np.s_[50:], 2 / 3, symbols=np.s_[:]))).empty


def test_a_fall_past_the_limit_is_a_fault_only_where_there_is_one():
    fall = scaled(np.s_[50:], 0.74)
    assert check(damaged(fall)).empty
    a_shares = [f"6000{number:02d}.SH" for number in range(12)]
    assert check(damaged(fall, a_shares))["kind"].tolist() == ["unadjusted split"]


def test_years_in_which_nothing_stops_trading_suggest_survivors():
    closes = plugfolio.simulate(12, 800).frame("close")
    assert check(plugfolio.load(closes))["kind"].tolist() == ["survivorship"]
    closes.iloc[500:, 0] = np.nan
    assert check(plugfolio.load(closes))["kind"].tolist() == ["early end"]


def test_the_known_faults_of_the_real_us_file_are_found(real_data):
    folder = real_data / "us"
    market = plugfolio.load(folder / "daily.parquet", sectors=folder / "sectors.csv")
    found = check(market).groupby("kind")["symbol"].agg(set)
    expected = {
        "corrupt": {"TT"},
        "false adjustment": {"DHR", "ETN"},
        "unadjusted split": {"WY", "UA"},
        "jump": {"HWM"},
        "gap": {"HWM", "TT"},
        "impossible bar": {"DXC"},
        "duplicate": {"BF.B", "BRK.B"},
        "zero volume": {"AMCR", "TT"},
        "late start": {"EOG", "NLOK", "VIAC"},
        "spelling": {"tsla"},
        "no sector": {"BIO", "HP", "TDY", "TYL"},
        "survivorship": {""},
    }
    assert {kind: symbols & found[kind] for kind, symbols in expected.items()} == expected


def test_real_limit_moves_and_dividends_are_not_suspect(real_data):
    market = plugfolio.load(real_data / "cn" / "daily.parquet")
    assert not suspect_bars(market, check(market)).any()


def run(*arguments):
    app = typer.Typer()
    app.command()(data)
    return CliRunner().invoke(app, list(map(str, arguments)))


def printed_settings(path):
    lines = run(path).output.splitlines()
    return tomllib.loads("\n".join(line for line in lines if "[files." in line or "  # " in line))


def test_the_command_shows_how_each_file_of_a_folder_was_read(write, tmp_path):
    write("日期,收盘\n2020-01-13,10\n2020-01-14,5\n2020-01-15,5.1\n", "ABC.csv", "gbk")
    write("ticker,from,to\nABC,2020-01-14,\n", "list.csv")
    write("symbol,industry\nABC,Banks\n", "groups.csv")
    write("symbol,quarter_end,roe\nABC,2019-03-31,0.1\n", "reports.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(tmp_path)
    assert result.exit_code == 0
    for expected in ('close = "收盘"', "gb18030", "unadjusted split", "2020-01-14", "membership",
                     'start_date = "from"', "sectors", "fundamentals", "121 days"):  # fmt: skip
        assert expected in result.output
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_command_checks_a_membership_file_on_its_own(write):
    assert "membership, 1 rows" in run(write("symbol,start_date\nA,2020-01-14\n")).output
    refusal = run(write("symbol,start_date\nA,01/02/2020\n")).exception
    assert isinstance(refusal, plugfolio.InputError)
    assert "date_format" in str(refusal)


def test_the_command_takes_the_options_that_its_messages_name(write):
    path = write("day;Kurs\n01/02/2020;1.234\n")
    result = run(path, "--columns", "close=Kurs", "--date-format", "%d/%m/%Y", "--decimal", ",")
    assert "2020-02-01 to 2020-02-01" in result.output


def test_a_price_in_the_wrong_unit_is_found_but_a_wild_day_is_not():
    findings = check(damaged(scaled(50, 0.01, ["open", "low"])))
    assert findings.iloc[:, :3].to_numpy().tolist() == [["stray price", "SIM0003", CLEAN.dates[50]]]
    assert check(damaged(scaled(50, 0.7, ["open", "low"]))).empty


def test_halts_do_not_bury_the_findings():
    market = plugfolio.simulate(60, 300, events=True)
    everyone = (check(market, everything=True)["kind"] == "gap").sum()
    gaps = check(market).query("kind == 'gap'")
    assert everyone > 30 and len(gaps) == 11
    assert gaps["detail"].iloc[-1].startswith(f"{everyone - 10} more symbols")


@pytest.mark.parametrize(("first_covered", "kinds"), [(4, 1), (0, 0)])
def test_fundamentals_of_survivors_alone_are_a_finding(first_covered, kinds):
    closes = CLEAN.frame("close")
    closes.iloc[100:, :4] = np.nan
    reports = pd.DataFrame(
        {"date": "2015-01-06", "symbol": CLEAN.symbols[first_covered:], "roe": 1}
    )
    assert (
        check(plugfolio.load(closes, fundamentals=reports))["kind"] == "survivorship"
    ).sum() == kinds


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Datum;Schlusskurs;Stück\n02.01.20;1.210,50;1.800\n13.01.20;1.220,25;900\n", "cp1252"),
        (
            "ts_code,trade_date,close,pre_close,vol,amount\n600015.SH,20200113,10,10,5,5\n600015.SH,20200114,9,9,5,4.5\n",
            "utf-8-sig",
        ),
        ("date,A,B\n2020-01-13,1.5,2\n", "utf-16"),
        ("date,close,split\n2020-01-13,10,1\n2020-01-14,5,0.5\n", "utf-8"),
        ("date,close,split\n2020-01-13,10,1\n2020-01-14,10,2\n", "utf-8"),
        ("2020-01-13,10,12,9,11,500\n", "utf-8"),
    ],
)
def test_the_printed_description_can_be_pasted_into_a_study(write, text, encoding):
    path = write(text, encoding=encoding)
    settings = printed_settings(path)
    assert settings["files"]["prices.csv"].keys() >= {"encoding", "separator"}
    assert plugfolio.load(path, **settings).fingerprint == plugfolio.load(path).fingerprint
