"""Adds behaviour to objects that backtrader builds itself, with no hook to choose their class."""

from functools import cache
from typing import Any


def mix_in(target: Any, mixin: type) -> None:
    """Put `mixin`'s methods in front of `target`'s own. `target.original` is its class before."""
    bases: Any = mixin, type(target)
    target.__class__ = _mixed(bases)


@cache
def _mixed(bases: tuple[type, type]) -> type:
    original = bases[1]
    members = {"original": original, "__module__": original.__module__}
    # Not through backtrader's metaclass, which would add lines and register the class by name.
    return type.__new__(type(original), original.__name__, bases, members)


def mix_out(target: Any) -> None:
    target.__class__ = target.original


def inherits(target: Any, base: type, *methods: str) -> bool:
    """Whether `target` has these methods from `base`, with none overridden."""
    kind, own = type(target), vars(target)
    return all(name not in own and getattr(kind, name) is getattr(base, name) for name in methods)
