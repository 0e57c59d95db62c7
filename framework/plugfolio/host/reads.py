"""Notes which data files a plugin opens, so that the cache can tell when one has changed."""

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

Stamp = tuple[int, int] | None

_CODE_SUFFIXES = (".py", ".pyc", ".nbi", ".nbc")
_SYSTEM_FOLDERS = (sys.prefix, sys.base_prefix, "/proc/", "/sys/", "/dev/")
_current = threading.local()


@contextmanager
def watched() -> Iterator[dict[str, Stamp]]:
    """Collect the stamp of each data file that this thread opens to read."""
    _listen()
    outer = getattr(_current, "files", None)
    files: dict[str, Stamp] = {}
    _current.files = files
    try:
        yield files
    finally:
        _current.files = outer


def unchanged(files: Mapping[str, Stamp]) -> bool:
    return all(stamp(path) == earlier for path, earlier in files.items())


def stamp(path: str | Path) -> Stamp:
    try:
        stat = Path(path).stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (files := getattr(_current, "files", None)) is None:
        return
    path, _, flags = arguments
    if isinstance(path, int) or flags & (os.O_WRONLY | os.O_RDWR):
        return
    name = str(Path(os.fsdecode(path)).absolute())
    if not name.endswith(_CODE_SUFFIXES) and not name.startswith(_SYSTEM_FOLDERS):
        files.setdefault(name, stamp(name))
