"""Imports the plugin files in the folders that a study names."""

import hashlib
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from plugfolio.errors import InputError

# Module name -> when it was imported. They are imported afresh for each study, so edits count.
dropped_in: dict[str, float] = {}
search_path: list[str] = []

_NOT_PLUGINS = ("_", ".", "test_", "conftest.", "setup.")


def plugin_files(place: Path) -> list[Path]:
    """The modules and packages in a folder, or the one file that `place` is."""
    if place.is_file():
        return [place]
    if not place.is_dir():
        raise InputError(f"The plugin folder {place} does not exist. Correct `plugins`.")
    found = [*place.glob("*.py"), *place.glob("*/__init__.py")]
    inner = (f for f in found if not f.relative_to(place).parts[0].startswith(_NOT_PLUGINS))
    return [*place.glob("__init__.py"), *sorted(inner)]


def make_importable(places: Iterable[Path]) -> None:
    """Forget earlier studies' plugins, and let those in `places` import their neighbours."""
    folders = [str((place.parent if place.is_file() else place).resolve()) for place in places]
    if not folders:
        return
    for name in dropped_in:
        sys.modules.pop(name, None)
    dropped_in.clear()
    for folder in search_path:
        if folder in sys.path:
            sys.path.remove(folder)
    search_path[:] = [folder for folder in folders if folder not in sys.path]
    # Last on the path, so that a plugin named random.py hides no library.
    sys.path.extend(search_path)
    invalidate_caches()


def import_file(file: Path) -> ModuleType:
    """Run a plugin file as a module with a name of its own, or as part of its folder's package."""
    file = file.resolve()
    place = file.parent if file.stem == "__init__" else file.with_suffix("")
    if (package := _name_of(place.parent / "__init__.py")) in dropped_in:
        with noting_imports(file.parent):
            return import_module(f"{package}.{place.name}")
    spec = spec_from_file_location(_name_of(file), file)
    if spec is None or spec.loader is None:
        raise ImportError("it is not a Python file")
    with noting_imports(file.parent):
        sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def _name_of(file: Path) -> str:
    stem = file.parent.name if file.stem == "__init__" else file.stem
    return f"{stem.replace('.', '_')}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"


@contextmanager
def noting_imports(*folders: Path) -> Iterator[None]:
    """Record in `dropped_in` each module that is imported from a plugin folder."""
    before, began, writing = set(sys.modules), time.time(), sys.dont_write_bytecode
    # Bytecode is checked to the second, so it would hide a quick edit.
    sys.dont_write_bytecode = writing or bool(folders or search_path)
    try:
        yield
    finally:
        sys.dont_write_bytecode = writing
        roots = (*map(str, folders), *search_path)
        for name in set(sys.modules) - before:
            file = str(vars(sys.modules[name]).get("__file__")) if sys.modules[name] else ""
            if file.startswith(roots) and "site-packages" not in file:
                dropped_in[name] = began
