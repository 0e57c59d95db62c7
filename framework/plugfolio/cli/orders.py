"""`plugfolio orders`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import plugfolio
from plugfolio.cli.options import StudyFile, opened
from plugfolio.errors import InputError


def orders(
    study: StudyFile,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only this model.")] = None,
    holdings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Real holdings: symbol, shares.")
    ] = None,
    cash: Annotated[float | None, typer.Option(help="The cash beside the real holdings.")] = None,
    allocate: Annotated[
        str | None, typer.Option(metavar="A=0.6,B=0.4", help="Share the account among models.")
    ] = None,
    now: Annotated[bool, typer.Option("--now", help="Rebalance today, off the schedule.")] = False,
    confirm: Annotated[
        str | None, typer.Option(metavar="DATE", help="This last day is whole, however it looks.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write next-orders.csv here.")
    ] = None,
) -> None:
    """Print the targets and orders for the next open."""
    loaded, shares = opened(study), None if allocate is None else _allocation(allocate)
    table = loaded.orders(
        model, holdings=holdings, cash=cash, allocate=shares, now=now, confirm=confirm
    )
    source = "the backtest's own account" if holdings is cash is None else "your holdings"
    day = str(loaded.market.dates[-1]).removesuffix(" 00:00:00")
    typer.echo(f"Decided at the close of {day}, for the next open, from {source}.")
    only = "+".join(shares) if shares else model
    for name in [only] if only else loaded.settings.models:
        _print_model(name, table[table["name"] == name], loaded.market.dates[-1])
    typer.echo("\n".join(["", *table.attrs["notes"]]))
    if out is not None:
        plugfolio.write_folder(out, {"next-orders.csv": lambda to: plugfolio.write_csv(table, to)})


def _allocation(text: str) -> dict[str, float]:
    try:
        pairs = [part.rsplit("=", 1) for part in text.split(",")]
        shares = {name.strip(): float(share) for name, share in pairs}
        if len(shares) == len(pairs):
            return shares
    except ValueError:
        pass
    raise InputError(f'--allocate is "{text}". Give each model once, as in a=0.6,b=0.4.')


def _print_model(name: str, rows: Any, last_bar: Any) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    count = int((rows["shares"] != 0).sum())
    typer.echo(f"\n{name}: {count or 'no'} order{'' if count == 1 else 's'}")
    numbers = (
        Column(title, justify="right") for title in ("Target", "Held", "Order", "Last price")
    )
    table = Table("Symbol", *numbers, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows.itertuples():
        side = "buy" if row.shares > 0 else "sell"
        table.add_row(
            row.symbol,
            f"{row.weight:.2%}" if row.weight == row.weight else "",
            f"{round(row.held, 4):,.10g}",
            f"{side} {round(abs(row.shares), 4):,.10g}" if row.shares else "",
            f"{row.price:,.6g}" + (" (stale)" if row.priced < last_bar else ""),
        )
    if len(rows):
        Console(markup=False, emoji=False, highlight=False).print(table)
