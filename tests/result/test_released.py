"""What users stored with each released version still opens whole. The prices are simulated."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from plugfolio import Result, Study, compare
from plugfolio.result.storage import FORMAT

RELEASED = Path(__file__).parents[1] / "released"
FOLDERS = sorted(path.parent for path in RELEASED.glob("*/*/run.json"))


def is_within(old, new):
    if isinstance(old, dict):
        return all(is_within(value, new[key]) for key, value in old.items())
    return old == new


def assert_holds_the_files(result, folder):
    stored = json.loads((folder / "run.json").read_bytes())
    tables = {f"table-{name}": table for name, table in result.tables.items()}
    tables |= {name: getattr(result, name).reset_index() for name in ("metrics", "equity")}
    tables["orders"] = result.orders
    assert set(tables) == {path.stem for path in folder.glob("*.csv")}
    for name, table in tables.items():
        plain = pd.read_csv(folder / f"{name}.csv").rename(columns=lambda c: c.removeprefix("'"))
        assert table.shape == plain.shape
        numbers = table.select_dtypes(float)
        np.testing.assert_allclose(numbers, plain[numbers.columns].astype(float), rtol=1e-10)
    for name in ("signals", "holdings"):
        assert getattr(result, name).equals(pd.read_parquet(folder / f"{name}.parquet"))
    exhibits = json.loads((folder / "exhibits.json").read_bytes())
    assert {n: list(e) for n, e in result.exhibits.items()} == {
        n: list(e) for n, e in exhibits.items()
    }
    for key in stored.keys() - {"format", "tables", "column_types"}:
        assert is_within(stored[key], result.run[key]), key


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_released_folder_opens_whole_and_can_be_saved_over(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    result = Result.load(copy)
    assert_holds_the_files(result, folder)
    assert "buy-and-hold" in repr(result)

    page = result.save(copy).read_text(encoding="utf-8").split("</main>")[0]
    assert "<h3>Equity</h3>" in page
    assert not any(word in page for word in (">nan", "nan%", ">None<"))
    again = Result.load(copy)
    assert again.record.format == FORMAT
    assert_holds_the_files(again, folder)


def test_released_study_files_run_and_compare_with_their_released_results(tmp_path):
    release = shutil.copytree(RELEASED / "c1c9aa6", tmp_path / "release")
    run = Study.from_file(release / "study.toml").run(jobs=1)
    sweep = Study.from_file(release / "sweep.toml").sweep(jobs=1)
    for name, new in {"run": run, "sweep": sweep}.items():
        old = Result.load(release / name)
        pd.testing.assert_frame_equal(new.equity, old.equity, rtol=0, atol=0.005, check_freq=False)
        both = compare({"old": release / name, "new": new})
        assert both.record.differences == []
        assert len(both.orders) == len(old.orders) + (new.orders["name"] != "buy-and-hold").sum()
        assert both.save(tmp_path / name).exists()


def test_released_folders_compare_with_each_other():
    both = compare([RELEASED / "c1c9aa6" / name for name in ("run", "sweep")])
    assert both.record.differences == ["dates"]
    assert {"momentum (run)", "walk-forward (sweep)"} <= set(both.equity)


def test_a_sweep_in_format_1_gains_its_models_and_parameters():
    record = Result.load(RELEASED / "c1c9aa6" / "sweep").record
    assert (record.format, record.sweep.models) == (1, ["momentum"])
    assert record.sweep.parameters == ["strategy.k", "strategy.every"]
