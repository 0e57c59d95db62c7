"""Writing into a user's folder: all or nothing, and never over a file that is not ours."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from plugfolio.errors import InputError, listed

# What every saved result holds. run.json is last: a folder that has it is whole.
RESULT_FILES = (
    "metrics.csv",
    "equity.csv",
    "orders.csv",
    "signals.parquet",
    "holdings.parquet",
    "exhibits.json",
    "report.html",
    "run.json",
)

# The names that we wrote here, one list for each set of files that belong together.
_MANIFEST = ".plugfolio-files"
_LOCK = ".plugfolio-lock"
# A set is written in _STAGING, which becomes _READY once it is complete.
_STAGING = ".plugfolio-staging"
_READY = ".plugfolio-ready"

Writers = Mapping[str, Callable[[Path], object]]


def table_file(name: str) -> str:
    """The file of one of `Result.tables`. The prefix keeps it clear of a user's own inputs."""
    return f"table-{name}.csv"


def file_of(table: str) -> str:
    """The file of any of a result's tables, such as "orders" or "trades"."""
    return next((name for name in RESULT_FILES if Path(name).stem == table), table_file(table))


def check_folder(folder: str | Path, names: Iterable[str] = RESULT_FILES) -> None:
    """Raise InputError if `write_folder` would refuse these files. Creates nothing."""
    folder = Path(folder).expanduser()
    with _plain_errors(folder):
        nearest = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
        if not nearest.is_dir():
            raise InputError(f"Cannot write to {folder}: {nearest} is not a folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write to {folder}: {nearest} is read-only.")
        finish_writing(folder)
        foreign = _foreign(folder, names)
        if foreign and any((folder / mark).exists() for mark in (_LOCK, _MANIFEST, _READY)):
            # Another writer may have been half way through its swap.
            with FileLock(folder / _LOCK):
                _install(folder)
                foreign = _foreign(folder, foreign)
    if foreign:
        raise InputError(
            f"{folder} already holds {listed(foreign)}, which Plugfolio did not write there. "
            "Choose another output folder, or move what is in the way."
        )


def write_folder(folder: str | Path, writers: Writers) -> None:
    """Write a set of files, each by calling its writer with a path: all of them, or none.

    The set replaces, as a whole, any earlier set with which it shares a name. No other file is
    touched. The last file named is the last to appear and the first to go.
    """
    folder = Path(folder).expanduser()
    if bad := [name for name in writers if not _is_plain(name)]:
        raise InputError(f"Cannot write {listed(bad)} in {folder}: use plain file names.")
    check_folder(folder, writers)
    with _plain_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            _install(folder)
            staging = folder / _STAGING
            shutil.rmtree(staging, ignore_errors=True)
            try:
                _stage(folder, staging, writers)
                staging.rename(folder / _READY)
                _install(folder)
            except BaseException:
                _roll_back(folder)
                raise
            finally:
                shutil.rmtree(staging, ignore_errors=True)


def finish_writing(folder: Path) -> None:
    """Put in place a complete set whose writer was killed while moving it."""
    if (folder / _READY).exists():
        with _plain_errors(folder), FileLock(folder / _LOCK):
            _install(folder)


def _foreign(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of `names` that are there, and that we did not write."""
    ours = {name for group in _groups(folder) for name in group if (folder / name).is_file()}
    return [name for name in names if name not in ours and os.path.lexists(folder / name)]


def _stage(folder: Path, staging: Path, writers: Writers) -> None:
    """Write the new files, and the plan of renames that swaps them for the old ones."""
    (staging / "new").mkdir(parents=True)
    (staging / "old").mkdir()
    for name, write in writers.items():
        write(staging / "new" / name)
    groups = _groups(folder)
    kept = [group for group in groups if writers.keys().isdisjoint(group)]
    (staging / "new" / _MANIFEST).write_text(json.dumps([*kept, list(writers)]))
    leaving = [name for group in groups if group not in kept for name in reversed(group)]
    leaving = [name for name in (*leaving, _MANIFEST) if (folder / name).is_file()]
    (staging / "plan").write_text(json.dumps([leaving, [_MANIFEST, *writers]]))


def _install(folder: Path) -> None:
    if (folder / _READY).exists():
        for source, target, done in _plan(folder):
            if not done:
                source.rename(target)
        _discard(folder)


def _roll_back(folder: Path) -> None:
    if (folder / _READY).exists():
        for source, target, done in reversed(_plan(folder)):
            if done:
                target.rename(source)
        _discard(folder)


def _plan(folder: Path) -> list[tuple[Path, Path, bool]]:
    """Each rename of the swap, and whether it has been made."""
    leaving, arriving = json.loads((folder / _READY / "plan").read_text())
    old, new = folder / _READY / "old", folder / _READY / "new"
    # Every old file leaves before a new one arrives, so two sets are never seen mixed.
    return [(folder / name, old / name, (old / name).exists()) for name in leaving] + [
        (new / name, folder / name, not (new / name).exists()) for name in arriving
    ]


def _discard(folder: Path) -> None:
    # Renamed first, because a half-deleted plan must never be followed.
    shutil.rmtree((folder / _READY).rename(folder / _STAGING))


def _groups(folder: Path) -> list[list[str]]:
    try:
        groups = json.loads((folder / _MANIFEST).read_bytes())
    except (FileNotFoundError, ValueError):
        return []
    return [[name for name in group if _is_plain(name)] for group in groups]


def _is_plain(name: str) -> bool:
    return name == Path(name).name and name[:1] not in ("", ".")


@contextmanager
def _plain_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from error
