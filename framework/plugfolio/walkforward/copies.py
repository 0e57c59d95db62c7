"""`Snapshot`: an object with the user's code and variables behind it, as they were at one time."""

from __future__ import annotations

import io
import pickle
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Generic, TypeVar

import cloudpickle

from plugfolio.plugins.identity import own_modules

_Thing = TypeVar("_Thing")
_MEMOISED = type(lru_cache(print))
# cloudpickle's list of the modules to pickle by value is one for the whole process.
_PICKLING = threading.Lock()


class Pickler(cloudpickle.Pickler):
    """Pickles the user's classes and functions by value, with their closures and globals."""

    def __init__(self, file: io.BytesIO, modules: set[str]) -> None:
        super().__init__(file)
        self._modules = modules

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
                pickler(file, {module.__name__ for module in modules}).dump(thing)
            except Exception as error:  # A plugin's own state can raise anything.
                raise pickle.PicklingError(f"{type(error).__name__}: {error}") from error
            finally:
                for module in modules:
                    cloudpickle.unregister_pickle_by_value(module)
        self._content = file.getvalue()

    def copy(self) -> _Thing:
        return pickle.loads(self._content)  # type: ignore[no-any-return]


def _memoised(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
