"""`plugfolio script`, as the command line's help shows it."""

from pathlib import Path
from typing import Annotated

import typer

from plugfolio.cli.script import run_script

# Everything after the script's name is the script's own.
SETTINGS = {"allow_interspersed_args": False}


def script(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A backtrader script.")],
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGS]", help="The script's own arguments.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder for the report. It may also follow ARGS."),
    ] = None,
    rules: Annotated[
        str, typer.Option(metavar="NAME", help="The exchange's rules, such as cn or plain.")
    ] = "auto",
    slow: Annotated[bool, typer.Option("--slow", help="Use backtrader's own loop.")] = False,
) -> None:
    """Run a backtrader script unchanged, and show what the exchange would have made of it."""
    run_script(file, arguments or [], out, rules, slow)
