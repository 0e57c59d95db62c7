import json
from pathlib import Path

import pandas as pd
import pytest

import plugfolio
from tests.tables import long_table

PRICES = long_table(plugfolio.simulate(8, 200, events=True))
MODEL = '[models.fast]\nforecaster = "momentum"\n'
STUDY = f'data = "prices.csv"\n{MODEL}'
PEEK = """
import plugfolio


class Peek:
    def forecast(self, panel, start):
        return panel.market.frame("returns").shift(-1).iloc[start:]


@plugfolio.hookimpl
def register_forecasters(register):
    register("crystal-ball", Peek)
"""


@pytest.fixture(autouse=True)
def files(cli):
    PRICES.to_csv("prices.csv", index=False)
    Path("study.toml").write_text(STUDY)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_a_run_prints_the_table_and_writes_every_file(cli):
    status, out, _ = cli("run", "study.toml", "--out", "out")

    assert status == 0
    assert "buy-and-hold" in out and "Sharpe" in out
    metrics, equity = pd.read_csv("out/metrics.csv"), pd.read_csv("out/equity.csv")
    assert list(metrics)[:6] == ["name", "cr", "arr", "sharpe", "volatility", "mdd"]
    assert list(equity) == ["date", "fast", "buy-and-hold"]
    assert metrics["cr"][0] == pytest.approx(equity["fast"].iloc[-1] / 1_000_000 - 1)
    header = "name,date,symbol,shares,price,fee,status,reason,wanted,slippage"
    assert ",".join(pd.read_csv("out/orders.csv")) == header
    assert list(pd.read_parquet("out/signals.parquet")) == ["name", "date", "symbol", "score"]
    run = json.loads(Path("out/run.json").read_text())
    assert run["study"]["models"]["fast"]["forecaster"]["use"] == "momentum"
    assert (
        run["versions"]["backtrader"]
        and run["data"]["fingerprint"]
        and run["seconds"]["trade"] >= 0
    )
    assert "fast" in Path("out/report.html").read_text(encoding="utf-8")


def test_paths_are_taken_from_the_studys_own_folder(cli):
    Path("studies").mkdir()
    Path("studies/one.toml").write_text(STUDY.replace("prices", "../prices"))

    assert cli("run", "studies/one.toml", "--out", "out").status == 0


def test_a_study_file_is_utf_8_and_nothing_else():
    text = "# Moë Râtä-Doçlôdä\n" + STUDY + '\n[models."größe"]\nforecaster = "momentum"'
    Path("study.toml").write_text(text, encoding="utf-8")
    assert "größe" in plugfolio.Study.from_file("study.toml").settings.models

    Path("study.toml").write_text(text, encoding="utf-16")
    with pytest.raises(plugfolio.InputError, match="Save it as UTF-8"):
        plugfolio.Study.from_file("study.toml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8"])
@pytest.mark.parametrize("start", ["2015-06-01", '"2015/6/1"', "20150601", '"1 June 2015"'])
def test_a_study_file_reads_however_it_was_saved(encoding, start):
    Path("study.toml").write_text(f"start = {start}\n{STUDY}", encoding=encoding, newline="\r\n")
    study = plugfolio.Study.from_file("study.toml")

    assert study.market.dates[study.start] == pd.Timestamp("2015-06-01")


@pytest.mark.parametrize(
    ("study", "message"),
    [
        (STUDY.replace("prices", "missing"), "missing.csv"),
        (STUDY.replace("prices", "no-close"), "close"),
        (STUDY.replace("prices", "twice"), "SIM0000"),
        (STUDY.replace("prices", "short").replace("momentum", "ridge"), "Too little history"),
        (STUDY.replace("data", "date"), 'unknown key "date". Did you mean "data"?'),
        (MODEL, "`data` is missing"),
        ('data = "prices.csv"', "no model to run"),
        (
            STUDY + "trian = 5",
            'study.toml, models.fast: unknown key "trian". Did you mean "train"?',
        ),
        (STUDY + "seed = 5", "It belongs at the top"),
        ("cash = 5\n" + STUDY, "It belongs under [account]"),
        (STUDY + "[account]\ncash = -5", "study.toml, account.cash: -5 cannot be used"),
        (STUDY + "refit = 0", "study.toml, models.fast.refit: 0 cannot be used"),
        (STUDY.replace("momentum", "grn"), 'models.fast: no forecaster named "grn". Did you mean'),
        (STUDY.replace("fast", "buy-and-hold"), "another name"),
        (STUDY + 'strategy = { use = "top-k", evry = 3 }', '"every"'),
        ('start = "01/06/2015"\n' + STUDY, "year first"),
        ("start = 2030-01-01\n" + STUDY, "`start` is 2030-01-01, after the last bar"),
        ("start = 2015-06-01\nend = 2015-05-01\n" + STUDY, "`start`, 2015-06-01, is after it"),
        ("end = 2001-01-01\n" + STUDY, "before the data"),
        ('membership = "late.csv"\n' + STUDY, "the first day with one is 2015-09-01"),
        ('plugins = ["nowhere"]\n' + STUDY, "nowhere does not exist"),
        ("data = prices.csv", "not valid TOML"),
        (f"```toml\n{STUDY}```", "code fence"),
        (STUDY.replace("data ", "data\u00a0"), "no-break"),
    ],
)
def test_a_mistake_gets_one_plain_message_and_leaves_earlier_results_alone(cli, study, message):
    PRICES.drop(columns="close").to_csv("no-close.csv", index=False)
    pd.concat([PRICES, PRICES[:1].assign(close=1.0)]).to_csv("twice.csv", index=False)
    PRICES[:60].to_csv("short.csv", index=False)
    Path("late.csv").write_text("date,symbol\n2015-09-01,SIM0000\n")
    cli("run", "study.toml", "--out", "out")
    before = contents("out")
    Path("study.toml").write_text(study)

    status, out, err = cli("run", "study.toml", "--out", "out")

    assert (status, out) == (2, "")
    assert message in err and err.count("\n") == 1
    assert contents("out") == before


def test_a_leak_fails_the_run_and_the_audit_and_names_the_plugin(cli):
    Path("mine").mkdir()
    Path("mine/peek.py").write_text(PEEK)
    assert cli("audit", "study.toml").status == 0
    Path("study.toml").write_text(
        f'plugins = ["mine"]\n{STUDY}[models.b]\nforecaster = "crystal-ball"'
    )

    audit, run = cli("audit", "study.toml"), cli("run", "study.toml", "--out", "out")

    assert audit.status == run.status == 1
    assert "crystal-ball" in audit.out and "crystal-ball" in run.err
    assert "fast: No leak found in" in audit.out
    assert list(pd.read_csv("out/metrics.csv")["name"]) == ["fast", "buy-and-hold"]


def test_orders_are_printed_and_written_from_a_file_of_holdings(cli):
    Path("held.csv").write_text("symbol,shares\nsim0000,100\nSIM0001,100\nCASH,5000\n")

    status, out, _ = cli("orders", "study.toml", "--holdings", "held.csv", "--now", "--out", "next")

    orders = pd.read_csv("next/next-orders.csv").set_index("symbol")
    assert status == 0
    assert orders.loc[["SIM0000", "SIM0001"], "held"].tolist() == [100, 100]
    assert orders["weight"].sum() == pytest.approx(1, abs=0.01)
    assert "sell 100" in out
