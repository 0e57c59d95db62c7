"""`plugfolio factors`."""

from pathlib import Path
from typing import Annotated

import typer

from plugfolio.cli.options import Out, StudyFile, opened
from plugfolio.errors import InputError

Day = Annotated[str | None, typer.Option(metavar="DATE", help="In place of the study's own.")]


def factors(
    study: StudyFile,
    out: Out = Path("out"),
    horizons: Annotated[
        str | None, typer.Option(metavar="N,N", help="In bars. Default: 1, 5, 20 and the study's.")
    ] = None,
    neutralise: Annotated[
        str, typer.Option(metavar="A,B", help="What to take out first, as in sector,size.")
    ] = "",
    start: Day = None,
    end: Day = None,
) -> None:
    """Rank a study's features and formulas by how well each foretold returns."""
    from plugfolio.report.factor_analysis import FACTOR_FILES
    from plugfolio.result.files import check_folder
    from plugfolio.study.factors import analyse_study

    if horizons is not None and not all(bars.isdecimal() for bars in _listed(horizons)):
        raise InputError(f'--horizons takes counts of bars, as in 1,5,20, and not "{horizons}".')
    inputs = opened(study)
    check_folder(out, FACTOR_FILES)
    if dates := {key: day for key, day in {"start": start, "end": end}.items() if day}:
        inputs = inputs.with_settings(dates)
    bars = None if horizons is None else list(map(int, _listed(horizons)))
    analysis = analyse_study(inputs, bars, _listed(neutralise))
    page = analysis.save(out)
    analysis.show()
    typer.echo(f"\nReport: {page}")


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()
