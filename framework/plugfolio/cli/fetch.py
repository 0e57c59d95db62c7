"""`plugfolio fetch`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import plugfolio
from plugfolio.errors import listed

_WORDS = {
    "new": "{added:,} bars, to {last}",
    "appended": "{added:,} more, to {last}",
    "unchanged": "nothing after {last}",
    "replaced": "its past had changed, so it was downloaded afresh, to {last}",
    "failed": "failed. {reason}",
}


def fetch(
    symbols: Annotated[
        list[str], typer.Argument(metavar="SYMBOL...", help="As the source spells them.")
    ],
    source: Annotated[
        str, typer.Option(metavar="NAME", help="yfinance, baostock, or a plugin's.")
    ] = "yfinance",
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder of prices.")] = Path(
        "prices"
    ),
    start: Annotated[
        str | None, typer.Option(metavar="DATE", help="The first day. Default: all there is.")
    ] = None,
    plugins: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Also load the plugins in this folder.")
    ] = None,
) -> None:
    """Download daily prices. Run again, it appends."""
    table = plugfolio.fetch(
        symbols, out, source, start=start, plugins=plugins or (), on_symbol=_print
    )
    if len(failed := table.index[table["status"] == "failed"]):
        typer.echo(f"\nNot updated, and left as they were: {listed(failed, most=20)}.", err=True)
        raise typer.Exit(1)


def _print(download: Any) -> None:
    words = _WORDS[download.status].format(**download._asdict())
    typer.echo(f"{download.symbol}: {words}", err=download.status == "failed")
