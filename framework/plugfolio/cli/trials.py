"""`plugfolio trials`."""

from pathlib import Path
from typing import Annotated

import typer

from plugfolio.cli.options import opened


def trials(
    study: Annotated[
        Path | None, typer.Argument(metavar="[STUDY]", help="Only the trials on this study's data.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Forget them.")] = False,
) -> None:
    """Show or clear the log of trials that the deflated Sharpe ratio counts."""
    from plugfolio.evaluation.trials import clear_trials, log_path, logged_trials
    from plugfolio.result.formats import counted, ratio, whole

    market = opened(study).market if study else None
    where = f"on the data of {study}" if study else f"in {log_path()}"
    if clear:
        typer.echo(f"Cleared {counted(clear_trials(market), 'trial')} {where}.")
        return
    log = logged_trials(market)
    typer.echo(f"{counted(len(log), 'trial')} {where}.")
    for _, own in log.groupby("data", sort=False):
        about = next(iter(own["market"].dropna()), "Data that was not described")
        typer.echo(f"\n{about}: {counted(len(own), 'trial')}")
        typer.echo(f"{'Logged':<10} {'Bars':>9} {'Lead (t)':>8}  Name")
        for trial in own.fillna({"logged": "", "name": "(not recorded)"}).itertuples():
            figures = f"{whole(trial.bars):>9} {ratio(trial.lead_t):>8}"
            typer.echo(f"{trial.logged:<10} {figures}  {trial.name}")
