"""`plugfolio audit`."""

import typer

from plugfolio.cli.options import Jobs, StudyFile, opened

_COLOURS = {"ok": "green", "leak": "red", "failed": "yellow", "unaudited": "yellow"}


def audit(study: StudyFile, jobs: Jobs = None) -> None:
    """Probe every plugin in a study for look-ahead. Exit status 1 on a leak or a failure."""
    table = opened(study).audit(jobs=jobs)
    for name, status, probes, finding in table.itertuples():
        status = "unaudited" if status == "ok" and not probes else status
        typer.echo(f"{typer.style(status.ljust(9), fg=_COLOURS[status])} {name}: {finding}")
    if (table["status"] != "ok").any():
        raise typer.Exit(1)
