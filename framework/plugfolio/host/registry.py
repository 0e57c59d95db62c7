"""Collects what plugins register. Light on purpose: listing plugins imports none of their work."""

from __future__ import annotations

import pkgutil
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pluggy

from plugfolio.errors import InputError, PluginError, suggest
from plugfolio.host import folders, hooks


@dataclass(frozen=True)
class Registration:
    """One registered name."""

    kind: str
    name: str
    target: Any
    summary: str = ""
    requires: tuple[str, ...] = ()
    origin: str = ""

    @property
    def missing(self) -> list[str]:
        """The required modules that are not installed."""
        return [module for module in self.requires if not _installed(module)]

    @property
    def remedy(self) -> str:
        """What to do about the missing modules."""
        modules = " ".join(self.missing)
        extra = ' (the extra "lstm" of Plugfolio)' if modules == "torch" else ""
        return f'"{self.name}" needs {modules}{extra}. Add it with `pip install {modules}`.'

    def load(self) -> Any:
        """The class or function itself."""
        if self.missing:
            raise InputError(self.remedy)
        if not isinstance(self.target, str):
            return self.target
        try:
            with folders.noting_imports():
                return pkgutil.resolve_name(self.target)
        except Exception as error:
            # A name written in the study itself is the user's slip; a registered one is a fault.
            kind = PluginError if self.origin else InputError
            raise kind(f'"{self.target}" cannot be imported: {_in_short(error)}') from error


class Registry:
    """Every installed plugin, and those in `places`. A broken one is noted in `problems`."""

    def __init__(self, places: Iterable[str | Path] = ()) -> None:
        self.entries: list[Registration] = []
        self.problems: list[str] = []
        self._broken: list[str] = []
        paths = [Path(place) for place in places]
        files = [file for path in paths for file in folders.plugin_files(path)]
        folders.make_importable(paths)
        for point in entry_points(group=hooks.PROJECT):
            self._add(point.dist.name if point.dist else point.name, point.load, point.value)
        # A plugin may change the working folder as it is imported.
        with chdir(Path.cwd()):
            for file in dict.fromkeys(files):
                self._add(str(file), partial(folders.import_file, file), str(file))

    def find(self, kind: str, name: str) -> Registration:
        """The entry of this kind and name. "module:Class" needs no registration."""
        named = [
            entry for entry in self.entries if entry.name.casefold() == name.strip().casefold()
        ]
        found = [entry for entry in named if entry.kind == kind]
        if len(found) > 1:
            raise InputError(_duplicate(*found[:2]))
        if found:
            return found[0]
        if ":" in name:
            return Registration(kind, name, name)
        hint = suggest(name, [entry.name for entry in self.entries if entry.kind == kind])
        if "." in name.strip("."):
            hint = 'Write an import path with a colon: "{}:{}".'.format(*name.rsplit(".", 1))
        if named:
            raise InputError(f'"{name}" is a {named[0].kind}, not a {kind}. {hint}')
        message = f'no {kind} named "{name}". {hint}'
        if self._broken and not hint.startswith("Did you mean"):
            raise PluginError(" ".join([message, *self._broken]))
        raise InputError(" ".join([message, *self._broken]))

    def _add(self, origin: str, load: Callable[[], Any], title: str) -> None:
        # A manager for each plugin, since one failure would abort a shared hook call.
        manager = pluggy.PluginManager(hooks.PROJECT)
        manager.add_hookspecs(hooks)
        try:
            plugin = load()
            plugin = plugin() if isinstance(plugin, type) else plugin
            manager.register(plugin)
            for kind, hook in hooks.HOOK_BY_KIND.items():
                getattr(manager.hook, hook)(register=partial(self._register, kind, origin))
            faults = _silent_hooks(manager, plugin)
        except (Exception, SystemExit) as error:
            faults = [f"failed to load: {_in_short(error)}"]
        for fault in faults:
            self._broken.append(f"The plugin {title} {fault}")
            self.problems.append(self._broken[-1])

    def _register(
        self,
        kind: str,
        origin: str,
        name: str,
        target: Any,
        *,
        summary: str = "",
        requires: Sequence[str] = (),
    ) -> None:
        if not isinstance(name, str):
            raise TypeError("register takes a name first, then the class or function")
        needs = (requires,) if isinstance(requires, str) else tuple(requires)
        entry = Registration(kind, name, target, summary, needs, origin)
        twins = [e for e in self.entries if (e.kind, e.name.casefold()) == (kind, name.casefold())]
        # A package may export the hook that one of its modules has too.
        if not any(twin.target is target for twin in twins):
            self.problems += [_duplicate(twin, entry) for twin in twins]
            self.entries.append(entry)


def _silent_hooks(manager: pluggy.PluginManager, plugin: Any) -> list[str]:
    """The slips that pluggy passes over: a misspelt hook, and one without its decorator."""
    known = hooks.HOOK_BY_KIND.values()
    faults = []
    for name in dir(plugin):
        marked = manager.parse_hookimpl_opts(plugin, name)
        if marked is not None and (marked.get("specname") or name) not in known:
            faults.append(f'has an unknown hook "{name}". {suggest(name, known)}')
        elif marked is None and name in known:
            faults.append(f"has {name} without its decorator. Put @plugfolio.hookimpl above it.")
    return faults


def _duplicate(first: Registration, second: Registration) -> str:
    return (
        f'The {first.kind} "{first.name}" is registered twice, by {first.origin} and by '
        f"{second.origin}. Rename one of them."
    )


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False


def _in_short(error: BaseException) -> str:
    """The error on one line, with the place in the plugin's own code where it arose."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(part in frame.filename for part in ("importlib", "pkgutil", "pluggy"))
        and Path(frame.filename).parent != Path(__file__).parent
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}."
