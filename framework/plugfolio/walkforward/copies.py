"""`Snapshot`: an object with the user's code and variables behind it, as they were at one time."""

from __future__ import annotations

import io
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Generic, TypeVar

import cloudpickle

from plugfolio.errors import PluginError
from plugfolio.plugins.identity import own_modules

_Thing = TypeVar("_Thing")
_Value = TypeVar("_Value")
_MEMOISED = type(lru_cache(print))
# cloudpickle's list of the modules to pickle by value is one for the whole process.
_PICKLING = threading.Lock()


class Pickler(cloudpickle.Pickler):
    """Pickles the user's classes and functions by value, with their closures and globals."""

    def __init__(self, file: io.BytesIO, modules: set[str]) -> None:
        super().__init__(file)
        self._modules = modules
        # Objects that a subclass's `persistent_id` keeps out of the pickle, by position.
        self.set_aside: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _MEMOISED) and value.__module__ in self._modules:
            return _memoised, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if isinstance(reduced, tuple) and reduced[0].__name__ == "_make_skeleton_class":
            # With its tracking id, loading a class would overwrite the original's methods.
            return reduced[0], (*reduced[1][:4], None, *reduced[1][5:]), *reduced[2:]
        return reduced


class Snapshot(Generic[_Thing]):
    """Gives copies that share no memory with the original, and that other machines can load.

    Raises `pickle.PicklingError` for a thing that cannot be copied so, such as an open file.
    """

    def __init__(self, thing: _Thing, pickler: Callable[..., Pickler] = Pickler) -> None:
        modules, file = own_modules(), io.BytesIO()
        with _PICKLING:
            for module in modules:
                cloudpickle.register_pickle_by_value(module)
            try:
                writer = pickler(file, {module.__name__ for module in modules})
                writer.dump(thing)
            except Exception as error:  # A plugin's own state can raise anything.
                raise pickle.PicklingError(f"{type(error).__name__}: {error}") from error
            finally:
                for module in modules:
                    cloudpickle.unregister_pickle_by_value(module)
        self._content, self.set_aside = file.getvalue(), writer.set_aside

    def copy(self) -> _Thing:
        try:
            return _Unpickler(self._content, self.set_aside).load()
        except Exception as error:
            raise PluginError(
                f"The model cannot be loaded in another process: {type(error).__name__}: {error}. "
                "Install what it needs there, or run with jobs = 1."
            ) from error


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, set_aside: list[Any]) -> None:
        super().__init__(io.BytesIO(content))
        self._set_aside = set_aside

    def persistent_load(self, position: Any) -> Any:
        return self._set_aside[position]


class Unspoilt(Generic[_Thing]):
    """Lends out a plugin as it was at one time, so that it remembers no data that it saw later.

    Where no such copy can be made or will run, it lends what `otherwise` gives. So it does for
    a built-in, which remembers nothing, and whose plain copies may share work, as `arima`'s do.
    """

    def __init__(
        self, thing: _Thing, otherwise: Callable[[], _Thing], built_in: bool = False
    ) -> None:
        self._otherwise = otherwise
        self._snapshot: Snapshot[_Thing] | None = None
        with suppress(pickle.PicklingError):
            self._snapshot = None if built_in else Snapshot(thing)
        self._has_run = False

    def lend(self, use: Callable[[_Thing], _Value]) -> _Value:
        if self._snapshot:
            try:
                value = use(self._snapshot.copy())
                self._has_run = True
                return value
            except PluginError:
                # A copy lacks the globals that its code reaches only by name, as `eval` does.
                if self._has_run:
                    raise
        return use(self._otherwise())


def pickled(thing: Any) -> bytes | None:
    """For `pickle.loads`: classes by name if all have one, else by value. None if neither works."""
    with suppress(Exception):
        return pickle.dumps(thing)
    with suppress(Exception):
        Pickler(file := io.BytesIO(), set()).dump(thing)
        return file.getvalue()
    return None


def _memoised(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
