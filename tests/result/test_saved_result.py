import csv
import json

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugfolio import InputError, Result, write_csv
from plugfolio.result.spreadsheet import read_csv
from plugfolio.result.storage import FORMAT
from tests.report.made_up import AWKWARD, made_up


def cells(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture
def saved(tmp_path):
    made_up(bars=20).save(tmp_path)
    return tmp_path


@pytest.mark.parametrize("freq", ["B", "5min"])
def test_a_result_reads_back_whole(tmp_path, freq):
    result = made_up([*AWKWARD, "date", "NA", "007"], bars=30, freq=freq)
    result.tables["no_rows"] = result.orders.iloc[:0]
    result.tables["nothing"] = pd.DataFrame()
    result.save(tmp_path)
    loaded = Result.load(tmp_path)
    for name in ("metrics", "equity", "orders", "signals", "holdings"):
        pd.testing.assert_frame_equal(
            getattr(loaded, name), getattr(result, name), check_exact=True, check_freq=False
        )
    assert loaded.tables.keys() == result.tables.keys()
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table, check_exact=True)
    assert loaded.run == result.run | {"format": FORMAT}


def test_exhibits_read_back(tmp_path):
    table = pd.DataFrame(
        {"code": ["001", "NA"], "gain": [0.1, np.nan], "count": [1, 2], "kept": [True, False]},
        pd.MultiIndex.from_arrays(
            [pd.to_datetime(["2020-01-02", None]), ["a", "b"]], names=["on", None]
        ),
    )
    result = made_up(bars=20)
    result.exhibits["ridge"] = {
        "table": table,
        "text": "=1+1",
        "dict": {"data": [{"y": np.array([1, np.inf]), "x": [pd.Timestamp("2020-01-02"), pd.NaT]}]},
        "figure": go.Figure(go.Bar(y=[1, 2])),
    }
    result.save(tmp_path)
    loaded = Result.load(tmp_path).exhibits["ridge"]
    pd.testing.assert_frame_equal(loaded["table"], table)
    assert loaded["text"] == "=1+1"
    assert loaded["dict"] == {"data": [{"y": [1, None], "x": ["2020-01-02T00:00:00", None]}]}
    assert go.Figure(loaded["figure"]).data[0].y == (1, 2)


def test_the_files_have_the_promised_columns(saved):
    assert cells(saved / "metrics.csv")[0][:6] == [
        "name",
        "cr",
        "arr",
        "sharpe",
        "volatility",
        "mdd",
    ]
    assert cells(saved / "equity.csv")[:2] == [
        ["date", "ridge", "arima", "buy-and-hold"],
        ["2015-01-05", "10000", "10000", "10000"],
    ]
    assert (
        ",".join(cells(saved / "orders.csv")[0])
        == "name,date,symbol,shares,price,fee,status,reason,wanted,slippage"
    )
    assert list(pd.read_parquet(saved / "signals.parquet")) == ["name", "date", "symbol", "score"]


def test_run_json_is_strict(tmp_path):
    result = made_up(bars=20)
    result.record.study |= {
        "alpha": np.float32("nan"),
        "cap": np.inf,
        "k": np.int64(3),
        "in": tmp_path,
    }
    result.save(tmp_path)
    run = json.loads((tmp_path / "run.json").read_bytes(), parse_constant=pytest.fail)
    assert [run["study"][key] for key in ("alpha", "cap", "k", "in")] == [
        None,
        None,
        3,
        str(tmp_path),
    ]


def test_a_newer_format_is_refused(saved):
    (saved / "run.json").write_text('{"format": 3}')
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        Result.load(saved)


def test_a_folder_without_a_result_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a result folder"):
        Result.load(tmp_path / "missing")


@pytest.mark.parametrize("name", ["run.json", "equity.csv", "signals.parquet", "exhibits.json"])
def test_a_damaged_file_is_a_plain_error(saved, name):
    (saved / name).write_text("[1, 2")
    with pytest.raises(InputError, match=f"{name} is damaged"):
        Result.load(saved)


def test_one_changed_digit_or_a_lost_file_is_refused_by_name(saved):
    for path in sorted(set(saved.glob("[!.]*")) - {saved / "report.html"}):
        whole = path.read_bytes()
        # The file still parses, so only its checksum can tell.
        at = whole.find(b"750") if path.name == "run.json" else whole.rfind(b"0")
        path.write_bytes(whole[:at] + b"9" + whole[at + 1 :] if at > 0 else whole + b" ")
        with pytest.raises(InputError, match=f"{path.name} is damaged: it has changed"):
            Result.load(saved)
        path.unlink()
        with pytest.raises(InputError, match=f"{path.name} is damaged: it is miss|no {path.name}"):
            Result.load(saved)
        path.write_bytes(whole)


def test_a_folder_opens_without_its_page_and_with_its_record_laid_out_anew(saved):
    (saved / "report.html").unlink()
    record = json.loads((saved / "run.json").read_bytes())
    (saved / "run.json").write_text(json.dumps(record, indent=8, sort_keys=True))
    assert Result.load(saved).record.study["train"] == 750


def test_text_is_guarded_and_numbers_are_not(tmp_path):
    frame = pd.DataFrame(
        {"=head": ["=1+1", "'a", "-1"], "loss": [-1.5, np.nan, 2], "mixed": [-1, "@x", None]},
        pd.Index(["+a", "000001", "NA"], name="symbol"),
    )
    write_csv(frame, tmp_path / "t.csv")
    assert cells(tmp_path / "t.csv") == [
        ["symbol", "'=head", "loss", "mixed"],
        ["'+a", "'=1+1", "-1.5", "-1"],
        ["000001", "''a", "", "'@x"],
        ["NA", "'-1", "2", ""],
    ]


TEXT = st.text(alphabet="=+-@'\",\r\n 0.NAé银", max_size=5)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(heading=st.tuples(TEXT, TEXT), rows=st.lists(st.tuples(st.none() | TEXT, st.floats())))
def test_any_text_and_number_survives_a_csv(tmp_path_factory, heading, rows):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    frame = pd.DataFrame(rows, columns=[0, 1]).astype({0: "string", 1: float})
    frame.columns = list(heading)
    loaded = read_csv(path, write_csv(frame, path))
    assert tuple(loaded.columns) == heading
    assert [None if pd.isna(text) else text for text in loaded.iloc[:, 0]] == [r[0] for r in rows]
    np.testing.assert_array_equal(loaded.iloc[:, 1], frame.iloc[:, 1])
