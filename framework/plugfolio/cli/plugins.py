"""`plugfolio plugins`."""

from __future__ import annotations

import inspect
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from plugfolio.cli.options import opened
from plugfolio.errors import InputError, suggest

if TYPE_CHECKING:
    from plugfolio.host.registry import Registration

_HEADINGS = {
    "feature": "Features",
    "universe filter": "Universe filters",
    "reducer": "Reducers",
    "forecaster": "Forecasters",
    "strategy": "Strategies",
    "risk model": "Risk models",
    "operator": "Operators for formulas",
    "vendor": "Vendors",
    "source": "Sources of prices",
}


def plugins(
    name: Annotated[
        str | None, typer.Argument(help="Show this plugin's settings, defaults and source.")
    ] = None,
    folder: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Also load the plugins in this folder.")
    ] = None,
    study: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also load the plugins this study names.")
    ] = None,
) -> None:
    """List what is registered, by kind, with its origin."""
    from plugfolio.host.registry import Registry

    registry = opened(study).registry if study else Registry(folder or ())
    if not study:
        for problem in registry.problems:
            typer.echo(f"Warning: {problem}", err=True)
    if name is None:
        _list(registry.entries)
        return
    named = [entry for entry in registry.entries if entry.name.casefold() == name.casefold()]
    if not named and ":" not in name:
        known = (entry.name for entry in registry.entries)
        raise InputError(f'There is no plugin named "{name}". {suggest(name, known)}')
    for entry in named or [registry.find("plugin", name)]:
        _describe(entry)


def _list(entries: list[Registration]) -> None:
    name_width = max((len(entry.name) for entry in entries), default=0)
    for kind, heading in _HEADINGS.items():
        of_kind = sorted((e for e in entries if e.kind == kind), key=lambda e: e.name)
        if of_kind:
            typer.secho(heading, bold=True)
        for entry in of_kind:
            needs = f" (needs {', '.join(entry.missing)})" if entry.missing else ""
            origin = typer.style(f"[{entry.origin}]", dim=True)
            typer.echo(f"  {entry.name:{name_width}}  {entry.summary}{needs}  {origin}")


def _describe(entry: Registration) -> None:
    target = entry.load()
    typer.secho(f"{entry.name} ({entry.kind}, from {entry.origin or 'its module'})", bold=True)
    typer.echo(inspect.cleandoc(target.__doc__ or entry.summary))
    settings = [f"  {name}{default}" for name, default in _defaults(entry.kind, target).items()]
    typer.echo("\nSettings:\n" + ("\n".join(settings) or "  none"))
    # A strategy that wraps an allocator has no code of its own.
    target = getattr(target, "__dict__", {}).get("allocator_class", target)
    with suppress(OSError, TypeError):
        typer.echo(f"\nSource: {inspect.getsourcefile(target)}:{inspect.getsourcelines(target)[1]}")


def _defaults(kind: str, target: Any) -> dict[str, str]:
    if kind == "strategy" and hasattr(target, "params"):
        return {name: f" = {value!r}" for name, value in target.params._getitems()}
    if not (inspect.isclass(target) or inspect.isfunction(target)):
        return {}  # An object is already built.
    # A function's first arguments are its data.
    data = 0 if inspect.isclass(target) else 2 if kind == "forecaster" else 1
    parameters = list(inspect.signature(target).parameters.values())[data:]
    return {
        p.name: " (required)" if p.default is p.empty else f" = {p.default!r}"
        for p in parameters
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
