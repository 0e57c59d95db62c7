"""`plugfolio new`."""

import json
import keyword
import os
import re
from pathlib import Path
from typing import Annotated

import typer

from plugfolio.cli.samples import copy_sample_prices, render
from plugfolio.errors import InputError, listed, suggest

# By what the user types: the host's name for the kind, and how a model uses one.
_KINDS = {
    "feature": ("feature", 'features = ["{}"]'),
    "filter": ("universe filter", 'universe = "{}"'),
    "reducer": ("reducer", 'reducers = ["{}"]'),
    "forecaster": ("forecaster", 'forecaster = "{}"'),
    "strategy": ("strategy", 'strategy = "{}"'),
}


def new(
    kind: Annotated[str, typer.Argument(help=f"One of: study, {', '.join(_KINDS)}.")],
    name: Annotated[str, typer.Argument(help="Its name, such as my-idea.")],
    package: Annotated[
        bool, typer.Option("--package", help="Write a plugin as an installable package.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where to write. Default: here, or plugins/ for a plugin."
        ),
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A study's prices. Default: the demo's.")
    ] = None,
) -> None:
    """Write a working study or plugin, with its test."""
    kind = re.sub(r"^universe([-_ ]filter)?$", "filter", kind.casefold())
    if kind != "study" and kind not in _KINDS:
        raise InputError(f'There is no kind "{kind}". {suggest(kind, ["study", *_KINDS])}')
    name = name.removesuffix(".toml" if kind == "study" else ".py")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,59}", name):
        raise InputError(f'"{name}" cannot name a file. Use letters, digits and hyphens: my-idea.')
    if kind == "study":
        _study(name, out or Path(), data)
    else:
        _plugin(kind, name, out or Path("." if package else "plugins"), package)


def _study(name: str, folder: Path, data: Path | None) -> None:
    if data is not None and not data.exists():
        raise InputError(f"There are no prices at {data}. Check --data.")
    study, sample = folder / f"{name}.toml", folder / f"{name}-prices.csv.gz"
    prices = json.dumps(
        Path(os.path.relpath(data or sample, folder)).as_posix(), ensure_ascii=False
    )
    values = {"name": name, "prices": prices, "sample": data is None}
    test = folder / f"test_{name.replace('-', '_')}_study.py"
    files = {study: render("study.toml", **values), test: render("test_study.py", **values)}
    _write(files if data else {**files, sample: None})
    typer.echo(f"Run it:  plugfolio run {study} --out {name}-results\nTest it: pytest {test}")


def _plugin(kind: str, name: str, folder: Path, package: bool) -> None:
    from plugfolio.host.hooks import HOOK_BY_KIND
    from plugfolio.host.registry import Registry

    full_kind, usage = _KINDS[kind]
    if any((e.kind, e.name) == (full_kind, name.casefold()) for e in Registry().entries):
        raise InputError(f'The {full_kind} "{name}" is already registered. Choose another name.')
    module = name.replace("-", "_").lower()
    title = "".join(word.capitalize() for word in module.split("_"))
    values = {
        "name": name,
        "title": f"{title}Plugin" if keyword.iskeyword(title) else title,
        "kind": full_kind,
        "hook": HOOK_BY_KIND[full_kind],
        "module": f"plugfolio_{module}" if package else module,
        "package": package,
    }
    root = folder / name if package else folder
    source = root / (f"src/{values['module']}/__init__.py" if package else f"{module}.py")
    test = root / (f"tests/test_{module}.py" if package else f"test_{module}.py")
    files = {source: render(f"{kind}.py", **values), test: render("test_plugin.py", **values)}
    if package:
        files[root / "pyproject.toml"] = render("pyproject.toml", **values)
    _write(files)
    first = f"pip install -e {root.resolve()}" if package else f'plugins = ["{folder.as_posix()}"]'
    typer.echo(f"{'Install it:' if package else 'In a study:'} {first}")
    typer.echo(f"In a model: {usage.format(name)}\nTest it:    pytest {test}")


def _write(files: dict[Path, str | None] | dict[Path, str]) -> None:
    """Write each text; None stands for the sample prices. Nothing is ever overwritten."""
    if taken := [path for path in files if path.exists()]:
        raise InputError(f"{listed(taken)} already exists. Choose another name, or use --out.")
    for path, text in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                copy_sample_prices(path)
            else:
                path.write_text(text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Use --out.") from None
        typer.echo(f"Wrote {path}")
