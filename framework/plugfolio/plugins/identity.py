"""A digest of a plugin's settings and code, so that the cache never serves a stale fold."""

from __future__ import annotations

import hashlib
import inspect
import io
import pickle
import re
import sys
import time
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from typing import Any

from plugfolio.host import folders, reads
from plugfolio.plugins.plugin import Plugin

_STARTED = time.time()
_IMPORT = re.compile(
    rb"(?:^|[:;])[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))|import_module\(['\"](\w+)",
    re.MULTILINE,
)
_HOST = "plugfolio"


class _Unknowable(Exception):
    """The code or state behind a plugin cannot be pinned down."""


class _Recorder(pickle.Pickler):
    """Pickles settings, and notes the top-level module of each class and function in them."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.fast = True  # With a memo, equal settings could pickle differently.
        self.packages: set[str] = set()

    def persistent_id(self, value: Any) -> str | None:
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            return None
        package = value.__module__.partition(".")[0]
        # A closure, or the leftover of an earlier import, is not what its file now says.
        current = attrgetter(value.__qualname__)(sys.modules.get(value.__module__))
        if current is not value:
            raise _Unknowable
        self.packages.add(package)
        return f"{value.__module__}:{value.__qualname__}"


def identity(plugins: Iterable[Plugin]) -> str | None:
    """Changes with the plugins' settings, their source, or any installed library's version.

    None where that cannot be known: for a script's own objects, which may read its variables,
    and for source that was edited after it was imported.
    """
    digest = hashlib.sha256(_environment().encode())
    packages = {_HOST}
    try:
        for plugin in plugins:
            recorder = _Recorder(pickled := io.BytesIO())
            recorder.dump((plugin.kind, plugin.name, plugin.prototype))
            own = {name for name in recorder.packages - {_HOST} if not _is_library(name)}
            if "__main__" in own or (own and plugin.settings is None):
                return None
            digest.update(pickled.getvalue())
            packages |= recorder.packages
        for source in _sources(packages):
            digest.update(source)
    except (_Unknowable, pickle.PicklingError, AttributeError, TypeError, ValueError, OSError):
        return None
    return digest.hexdigest()


def own_modules(plugins: Iterable[Plugin]) -> set[str]:
    """The modules that define these plugins, if they are not installed where workers run."""
    inner = [getattr(p.prototype, "estimator", getattr(p.prototype, "func", None)) for p in plugins]
    things = [*(plugin.prototype for plugin in plugins), *inner]
    names = {getattr(thing, "__module__", _HOST) for thing in things}
    return {
        name
        for name in names | set(folders.dropped_in)
        if name in sys.modules
        and not name.startswith(_HOST)
        and not _is_library(name.partition(".")[0])
    }


def _sources(packages: set[str]) -> list[bytes]:
    """The code of these packages, and of the user's own modules that they import."""
    sources: dict[str, bytes] = {}
    waiting = set(packages) - sys.stdlib_module_names
    while waiting:
        package = waiting.pop()
        files = _files(package)
        if _is_library(package):
            sources[package] = repr([reads.stamp(file) for file in files]).encode()
            continue
        imported_at = folders.dropped_in.get(package, _STARTED)
        if package in sys.modules and any(file.stat().st_mtime > imported_at for file in files):
            raise _Unknowable
        sources[package] = b"\n".join(file.read_bytes() for file in files)
        if package != _HOST:
            imported = _imported_by(sources[package]) - sources.keys()
            waiting |= {name for name in imported if not _is_library(name)}
    return [sources[package] for package in sorted(sources)]


@lru_cache(maxsize=8)
def _imported_by(source: bytes) -> set[str]:
    clauses = (b"".join(match).decode().split(",") for match in _IMPORT.findall(source))
    return {re.split(r"[. ]", name.strip())[0] for clause in clauses for name in clause} - {""}


def _places(package: str) -> list[Path]:
    spec = getattr(sys.modules[package], "__spec__", None) if package in sys.modules else None
    if (spec := spec or (None if package in sys.modules else find_spec(package))) is None:
        return []
    return [Path(place) for place in spec.submodule_search_locations or [spec.origin or ""]]


def _files(package: str) -> list[Path]:
    found = (place.rglob("*.py") if place.is_dir() else [place] for place in _places(package))
    return sorted(file for files in found for file in files)


def _is_library(package: str) -> bool:
    if package in sys.stdlib_module_names:
        return True
    return any({"site-packages", "dist-packages"} & set(place.parts) for place in _places(package))


@cache
def _environment() -> str:
    """Python's version and every installed distribution's, read from their folder names."""
    names = (info.name for place in sys.path for info in Path(place).glob("*.dist-info"))
    return repr((sys.version, sorted(names)))
