"""Starts a command, and turns our errors into one plain message and an exit status."""

import gc
import io
import sys

from plugfolio.cli.script import run_script
from plugfolio.engine.adapter.collector import rare_collections
from plugfolio.errors import InputError, PlugfolioError


def command_line() -> None:
    """The program's entry point."""
    # A name that the console cannot show is printed as an escape; the files have it whole.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with rare_collections():
        try:
            main()
        finally:
            # Or Python would search all that was imported for garbage as it exits.
            gc.freeze()


def main() -> None:
    try:
        match sys.argv[1:]:
            case ["script", file, *arguments] if not file.startswith("-"):
                # Loading the other commands would take longer than a small script's whole run.
                run_script(file, arguments)
            case _:
                from plugfolio.cli.commands import command_app

                command_app()()
    except PlugfolioError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
