"""What the commands that take a study have in common."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import plugfolio

if TYPE_CHECKING:
    from plugfolio.report.result import Result
    from plugfolio.study.study import Study

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's .toml file.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report and tables.")]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Workers. Default: one a core.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run the folds on this Dask cluster.")
]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither read nor write cached folds.")]


def opened(path: Path) -> Study:
    """The study in a file, after a warning for each plugin that did not load."""
    study = plugfolio.Study.from_file(path)
    for problem in study.registry.problems:
        typer.echo(f"Warning: {problem}", err=True)
    return study


def deliver(result: Result, out: Path) -> None:
    """Save and show a result. A failed model makes the exit status 1."""
    from plugfolio.report.terminal import show

    page = result.save(out)
    show(result)
    typer.echo(f"\nReport: {page}")
    for name, message in result.failures.items():
        typer.echo(f'\nThe model "{name}" failed. {message}', err=True)
    if result.failures:
        raise typer.Exit(1)
