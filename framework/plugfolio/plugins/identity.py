"""When two plugins are the same, whose code a plugin runs, and whether it may be cached."""

from __future__ import annotations

import inspect
import io
import pickle
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from plugfolio.cache import BUILT_IN_PACKAGES, STARTED, digest, source_digest
from plugfolio.host import folders
from plugfolio.plugins.plugin import Plugin

# What a built-in's settings may be made of.
_PLAIN_PACKAGES = {*sys.stdlib_module_names, "numpy", "pandas"}
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_STDLIB = str(Path(inspect.__file__).parent)


class _Contents(pickle.Pickler):
    """Pickles an object's state, and notes where each class and function in it comes from."""

    def __init__(self, thing: Any) -> None:
        super().__init__(file := io.BytesIO())
        self.fast = True  # With a memo, equal settings could pickle differently.
        self.modules: set[str] = set()
        # False if a part is known only by its address, which means nothing to another process.
        self.lasts = True
        try:
            self.dump(thing)
        except Exception:  # A plugin's own state can raise anything as it is pickled.
            self.lasts = False
            file.write(str(id(getattr(thing, "prototype", thing))).encode())
        self.digest = digest(file.getvalue())

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Plugin):
            return value.kind, value.name, value.prototype
        wraps = callable(value) and hasattr(value, "__wrapped__") and not inspect.ismethod(value)
        if not (inspect.isclass(value) or inspect.isfunction(value) or wraps):
            return None
        self.modules.add(value.__module__)
        found: Any = sys.modules.get(value.__module__)
        for name in value.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is value or value.__module__ == "builtins":
            return f"{value.__module__}:{value.__qualname__}"
        # A lambda, a closure or the leftover of an earlier import has no name of its own.
        self.lasts = False
        return str(id(value))


def identity(thing: Any) -> str:
    """Equal for plugins, strategies or tuples of them that have the same code and settings."""
    return _Contents(thing).digest


def is_built_in(thing: Any) -> bool:
    """Whether a plugin or strategy runs Plugfolio's code alone."""
    contents = _Contents(prototype := getattr(thing, "prototype", thing))
    packages = set(map(_package, contents.modules)) - _PLAIN_PACKAGES
    only_ours = bool(packages) and packages.issubset(BUILT_IN_PACKAGES)
    return only_ours and contents.lasts and getattr(prototype, "cacheable", None) is not False


def cache_key(plugin: Plugin) -> str | None:
    """Changes with all that the plugin's output depends on, besides the data; None if unknown.

    It is known for built-ins, for installed libraries' estimators, and where a plugin declares it.
    """
    contents, prototype = _Contents(plugin), plugin.prototype
    modules = [sys.modules[name] for name in contents.modules if name in sys.modules]
    own = [module for module in modules if _is_own(module)]
    # The host adapts an estimator, so that its class too is a built-in one.
    adapted = _package(type(prototype).__module__) in BUILT_IN_PACKAGES and not own
    declared = getattr(prototype, "cacheable", None)
    if not contents.lasts or not (plugin.traits.cacheable or (adapted and declared is not False)):
        return None
    try:
        code = _own_source(own) if own else "installed"
        return code and digest(contents.digest, code, *_input_digests(plugin.traits.inputs))
    except OSError:
        return None


def own_modules() -> list[ModuleType]:
    """The user's imported modules, which are installed neither as a library nor with Plugfolio."""
    return [module for name, module in list(sys.modules.items()) if _is_own(module, name)]


def is_from_library(thing: Any) -> bool:
    module = sys.modules.get(type(thing).__module__)
    return (
        _is_installed(_file(module)) and _package(type(thing).__module__) not in BUILT_IN_PACKAGES
    )


def _own_source(defining: list[ModuleType]) -> str | None:
    """A digest of the modules that define a plugin, and of any that it may import."""
    if not all(map(_file, defining)):
        return None  # It was typed into a notebook.
    imported = {*defining, *(m for m in own_modules() if _file(m) and m.__name__ != "__main__")}
    parts = [
        source_digest([Path(_file(module))], folders.dropped_in.get(module.__name__, STARTED))
        for module in sorted(imported, key=_file)
    ]
    # A neighbour may be imported only once the plugin is at work.
    places = {Path(_file(module)).parent for module in defining if module.__name__ != "__main__"}
    parts.append(source_digest((f for place in places for f in place.glob("*.py")), time.time()))
    return digest(*parts) if all(parts) else None


def _input_digests(inputs: Iterable[Path]) -> list[str]:
    digests = []
    for place in inputs:
        files = sorted(place.rglob("*")) if place.is_dir() else [place]
        digests += [digest(file, file.read_bytes()) for file in files if not file.is_dir()]
    return digests


def _is_own(module: Any, name: str | None = None) -> bool:
    if not isinstance(module, ModuleType) or name not in (None, vars(module).get("__name__")):
        return False
    package, file = _package(module.__name__), _file(module)
    if package in sys.stdlib_module_names or package in BUILT_IN_PACKAGES:
        return False
    # A script or a notebook is run in its module, not imported.
    if package == "__main__" or (not file and "__builtins__" in vars(module)):
        return True
    return file.endswith(".py") and not (_is_installed(file) or file.startswith(_STDLIB))


def _is_installed(file: str) -> bool:
    return any(folder in file for folder in _LIBRARY_FOLDERS)


def _file(module: ModuleType | None) -> str:
    return str(getattr(module, "__dict__", {}).get("__file__") or "")


def _package(module: str) -> str:
    return module.partition(".")[0]
