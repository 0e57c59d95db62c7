"""Starts a command, and turns our errors into one plain message and an exit status."""

import gc
import io
import sys

from plugfolio.cli.script import run_script
from plugfolio.errors import InputError, PlugfolioError


def command_line() -> None:
    """The program's entry point."""
    # Imports make a million lasting objects, and searching them for garbage takes a second.
    gc.set_threshold(100_000)
    # A name that the console cannot show is printed as an escape; the files have it whole.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        main()
    finally:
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
