"""The cache on disk: bounded, checksummed, and safe for several runs at once."""

from __future__ import annotations

import hashlib
import pickle
import shutil
import site
import sqlite3
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import diskcache
import numpy as np

from plugfolio.home import cache_folder

BUILT_IN_PACKAGES = ("plugfolio", "plugfolio_plugins", "plugfolio_strategies")
MOST_BYTES = 2**30
STARTED = time.time()

_CHECKSUM_BYTES = 32
_SECONDS_TO_WAIT = 10

_Value = TypeVar("_Value")


class Cache:
    """Values by key, for as long as Plugfolio and the installed libraries stay as they are.

    An entry that cannot be read, or is damaged, is a miss and never a failure.
    """

    def __init__(self, enabled: bool = True, most_bytes: int = MOST_BYTES) -> None:
        self.enabled = enabled and _installation() is not None
        # A folder of its own, since a damaged one is deleted.
        self._folder, self._most_bytes = cache_folder().absolute() / "plugfolio-entries", most_bytes
        self._recalled: dict[str, Any] = {}

    def get(self, key: str) -> Any | None:
        if self.enabled:
            with self._forgiving():
                entry = self._disk.get(digest(_installation(), key), b"")
                checksum, content = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
                if checksum == _checksum(key, content):
                    return pickle.loads(content)
        return None

    def put(self, key: str, value: Any) -> None:
        if self.enabled:
            with self._forgiving():
                content = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
                self._disk.set(digest(_installation(), key), _checksum(key, content) + content)

    def recall(self, compute: Callable[[], _Value], *inputs: object) -> _Value:
        """What `compute` gives, which must depend on `inputs` and on installed code alone.

        Even a cache that is not enabled computes it only once.
        """
        if (key := digest(*inputs)) not in self._recalled:
            if (value := self.get(key)) is None:
                self.put(key, value := compute())
            self._recalled[key] = value
        return self._recalled[key]

    @cached_property
    def _disk(self) -> diskcache.Cache:
        # Entries are pickles, so no other user may write them.
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        disk = diskcache.Cache(
            self._folder,
            _SECONDS_TO_WAIT,
            size_limit=self._most_bytes,
            eviction_policy="least-recently-used",
            cull_limit=2,
            # The checksums catch what a power cut leaves behind.
            sqlite_synchronous=0,
        )
        weakref.finalize(self, disk.close)
        return disk

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        # A damaged index can raise anything.
        with suppress(Exception):
            try:
                yield
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                    vars(self).pop("_disk", None)
                    shutil.rmtree(self._folder)


def digest(*parts: object) -> str:
    """A hash of arrays and bytes by their content, and of anything else by its repr."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(np.ascontiguousarray(part).data)
        else:
            hashed.update(part if isinstance(part, bytes) else repr(part).encode())
    return hashed.hexdigest()


def source_digest(files: Iterable[Path], imported_at: float = STARTED) -> str | None:
    """A hash of these source files; None if one was edited after it may have been imported."""
    ordered = sorted(files)
    if any(file.stat().st_mtime > imported_at for file in ordered):
        return None
    return digest(*(file.read_bytes() for file in ordered))


def _checksum(key: str, content: bytes) -> bytes:
    return bytes.fromhex(digest(key, content))


@cache
def _installation() -> str | None:
    """Changes with Plugfolio's code, with Python, and whenever a library is added or replaced."""
    specs = filter(None, map(find_spec, BUILT_IN_PACKAGES))
    code = source_digest(f for spec in specs for f in Path(str(spec.origin)).parent.rglob("*.py"))
    places = map(Path, [*site.getsitepackages(), site.getusersitepackages()])
    # Installing, upgrading or removing a library changes the time of the folder that holds it.
    libraries = [(place, place.stat().st_mtime_ns) for place in places if place.is_dir()]
    return code and digest(code, sys.version, libraries)
