import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from plugfolio import InputError, write_folder
from plugfolio.result.files import check_folder

NAMES = ("a.csv", "b.csv", "run.json")


def writers(text, names=NAMES):
    return dict.fromkeys(names, lambda path: path.write_text(text))


def visible(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


def test_a_new_set_replaces_the_old_one_whole_and_leaves_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_folder(tmp_path, writers("net", ["network.html"]))
    write_folder(tmp_path, writers("old"))
    write_folder(tmp_path, writers("new", ["a.csv"]))
    assert visible(tmp_path) == {"notes.txt": "mine", "network.html": "net", "a.csv": "new"}
    assert all(path.is_file() for path in tmp_path.iterdir())


@pytest.mark.parametrize("name", ["orders.csv", "signals.parquet", "run.json"])
def test_a_users_own_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    for attempt in (check_folder, lambda folder: write_folder(folder, writers("new", [name]))):
        with pytest.raises(InputError, match=f"already holds {name}"):
            attempt(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert (tmp_path / name).read_text() == "mine"


def test_a_name_that_we_gave_up_is_the_users_again(tmp_path):
    write_folder(tmp_path, writers("old"))
    write_folder(tmp_path, writers("new", ["a.csv"]))
    (tmp_path / "b.csv").write_text("mine")
    with pytest.raises(InputError, match=r"b\.csv"):
        write_folder(tmp_path, writers("newer"))


def test_checking_creates_nothing(tmp_path):
    check_folder(tmp_path / "deep" / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("below", ["", "out"])
def test_a_file_in_place_of_the_folder_is_a_plain_error(tmp_path, below):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(InputError, match="taken is not a folder"):
        check_folder(tmp_path / "taken" / below)


@pytest.mark.parametrize("name", ["../a.csv", "sub/a.csv", ".plugfolio-files", ""])
def test_only_plain_names_are_written(tmp_path, name):
    with pytest.raises(InputError, match="plain file names"):
        write_folder(tmp_path / "out", writers("new", [name]))


def test_a_full_disk_is_a_plain_error_and_keeps_the_old_set(tmp_path):
    def full(path):
        raise OSError(28, "No space left on device")

    write_folder(tmp_path, writers("old"))
    with pytest.raises(InputError, match="No space left"):
        write_folder(tmp_path, writers("new") | {"run.json": full})
    assert visible(tmp_path) == dict.fromkeys(NAMES, "old")


@pytest.mark.parametrize("step", range(10))
def test_an_interruption_at_any_rename_restores_the_old_set(tmp_path, monkeypatch, step):
    write_folder(tmp_path, writers("old"))
    before = {path.name: path.read_text() for path in tmp_path.iterdir()}
    steps, rename = iter(range(100)), Path.rename

    def interrupted(source, target):
        if next(steps) == step:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_folder(tmp_path, writers("new"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


KILLED_AT_EACH_RENAME = """
import itertools, os, pathlib, signal, sys
from plugfolio import write_folder

def rename(source, target, steps=itertools.count(), real=pathlib.Path.rename):
    if next(steps) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(source, target)

pathlib.Path.rename = rename
for fatal, folder in enumerate(sys.argv[1:]):
    if not os.fork():
        names = ("a.csv", "b.csv", "run.json")
        write_folder(folder, dict.fromkeys(names, lambda path: path.write_text("new")))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the writer is killed in forked children")
def test_a_kill_at_any_rename_never_mixes_two_sets(tmp_path):
    folders = [tmp_path / str(step) for step in range(10)]
    for folder in folders:
        write_folder(folder, writers("old"))
    command = [sys.executable, "-c", KILLED_AT_EACH_RENAME, *folders]
    statuses = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert statuses.split() == [str(-signal.SIGKILL)] * len(folders)

    for step, folder in enumerate(folders):
        found = visible(folder)
        assert len(set(found.values())) <= 1
        assert "run.json" not in found or len(found) == len(NAMES)
        check_folder(folder, NAMES)
        assert visible(folder) == dict.fromkeys(NAMES, "new" if step else "old")
        write_folder(folder, writers("newer"))
        assert all(path.is_file() for path in folder.iterdir())


def test_writers_that_share_a_folder_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: write_folder(tmp_path, writers(str(number))), range(12)))
    found = visible(tmp_path)
    assert set(found) == set(NAMES)
    assert len(set(found.values())) == 1


def test_files_that_another_writer_adds_during_the_check_are_not_foreign(tmp_path, monkeypatch):
    lexists, pending = os.path.lexists, [writers("theirs")]

    def after_their_write(path):
        if Path(path).name in NAMES and pending:
            write_folder(tmp_path, pending.pop())
        return lexists(path)

    monkeypatch.setattr(os.path, "lexists", after_their_write)
    write_folder(tmp_path, writers("ours"))
    assert not pending
    assert set(visible(tmp_path).values()) == {"ours"}
