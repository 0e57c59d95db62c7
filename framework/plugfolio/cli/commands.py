"""Gathers the commands."""

from importlib.metadata import entry_points
from typing import Annotated

import typer

import plugfolio
from plugfolio.cli.audit import audit
from plugfolio.cli.compare import compare
from plugfolio.cli.data import data
from plugfolio.cli.demo import demo
from plugfolio.cli.factors import factors
from plugfolio.cli.fetch import fetch
from plugfolio.cli.new import new
from plugfolio.cli.orders import orders
from plugfolio.cli.plugins import plugins
from plugfolio.cli.run import run
from plugfolio.cli.script_command import SETTINGS, script
from plugfolio.cli.sweep import sweep
from plugfolio.cli.trials import trials


def command_app() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_options)
    for command in (
        demo,
        run,
        sweep,
        factors,
        audit,
        orders,
        compare,
        trials,
        fetch,
        data,
        plugins,
        new,
    ):
        app.command()(command)
    app.command(context_settings=SETTINGS)(script)
    for point in entry_points(group="plugfolio.commands"):
        try:
            app.command(point.name)(point.load())
        except Exception as error:  # A broken plugin must not stop the other commands.
            typer.echo(f'Warning: the command "{point.name}" failed to load: {error!r}', err=True)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"plugfolio {plugfolio.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Backtest forecasting plugins against buy-and-hold. Start with `plugfolio demo`."""
