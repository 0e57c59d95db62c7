"""`plugfolio data`."""

from __future__ import annotations

from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Annotated

import typer

from plugfolio.errors import InputError, listed

if TYPE_CHECKING:
    from plugfolio.data.market import Market
    from plugfolio.data.survey import Reading

_SHOWN_OF_A_KIND = 12


def data(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Files, folders or globs.")
    ],
    vendor: Annotated[str | None, typer.Option(metavar="NAME", help="Such as crsp.")] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=HEADER,...", help="Say which column is which."),
    ] = None,
    date_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="Such as %d/%m/%Y.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as big5.")] = None,
    separator: Annotated[str | None, typer.Option(metavar="MARK", help='Such as ";".')] = None,
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help='"." or ",".')] = None,
    timezone: Annotated[
        list[str] | None,
        typer.Option(metavar="ZONE", help="The exchange's, or PATTERN=ZONE for some symbols."),
    ] = None,
    units: Annotated[
        list[str] | None, typer.Option(metavar="ROLE=N,...", help="Such as volume=100.")
    ] = None,
    currency: Annotated[str | None, typer.Option(metavar="CODE", help="Such as USD.")] = None,
    adjusted: Annotated[
        str | None,
        typer.Option(metavar="FOR", help="What the prices hold already: none, splits or all."),
    ] = None,
    plugins: Annotated[
        list[Path] | None, typer.Option(metavar="FOLDER", help="Plugins that add vendors.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="List every finding.")] = False,
) -> None:
    """Show how files are read and what is wrong with them."""
    from plugfolio.data.reader import Reader
    from plugfolio.data.settings import read_settings
    from plugfolio.data.sources import find_sources
    from plugfolio.data.survey import survey
    from plugfolio.host.registry import Registry

    zones = _table(timezone)
    settings = read_settings(
        data=paths,
        vendor=vendor,
        columns=_table(columns),
        date_format=date_format,
        encoding=encoding,
        separator=separator,
        decimal=decimal,
        timezone=zones[0] if isinstance(zones, list) else zones,
        units=_table(units),
        currency=currency,
        adjusted=adjusted,
    )
    readings, errors = survey(find_sources(paths), Reader(settings, Registry(plugins or ())))
    for reading in readings:
        _show(reading)
        if reading.market:
            _show_health(reading.market, everything)
        typer.echo()
    if errors:
        raise InputError("\n".join(errors))


def _table(given: list[str] | None) -> dict[str, str] | list[str] | None:
    """`a=1,b=2` as a mapping, and `a,b` as a list."""
    items = [item.strip() for text in given or () for item in text.split(",")]
    if all("=" in item for item in items):
        return dict(item.split("=", 1) for item in items) or None
    return items


def _show(reading: Reading) -> None:
    first, market = reading.first, reading.market
    typer.secho(listed([file.name for file in reading.files], most=3), bold=True)
    if reading.kind == "unknown":
        _line("Read as", "nothing: it has no prices, and no symbols with dates or sectors")
        return
    _line("Read as", f"{reading.kind}, {reading.rows:,} rows")
    _line("Columns", ", ".join(reading.roles))
    if others := [header for header in first.headers if header not in reading.roles.values()]:
        _line("Others", listed(others, most=10))
    if market:
        _show_market(market, reading.description["adjusted"])
    for note in reading.notes:
        _line("Note", note)
    if lines := _as_settings(reading):
        _line("Description", "as settings, for the end of a study file")
        typer.echo("\n".join(f"    {line}" for line in lines))


def _show_market(market: Market, adjusted: str | None) -> None:
    from plugfolio.data.calendar import periods_per_year
    from plugfolio.data.companions import changes_in

    span = f"{market.dates[0].date()} to {market.dates[-1].date()}"
    _line("Symbols", f"{len(market.symbols):,}: {listed(market.symbols)}")
    _line("Bars", f"{len(market):,}, {span}, {periods_per_year(market.dates):,.0f} a year")
    changes = len(changes_in(market, "factor", 1.0))
    none = "none in the file; unless its prices are adjusted, dividends and splits are losses"
    none = "in the prices already" if adjusted == "all" else none
    _line("Adjustments", f"{changes:,} dividends and splits" if changes else none)
    restated = 'taken as restated for later splits; if they are as traded, set adjusted = "none"'
    restated = "restated for later splits" if adjusted else restated
    _line("Levels", "as traded" if market.true_levels else restated)


def _as_settings(reading: Reading) -> list[str]:
    """The description as a table of a study file, with the basis of each part beside it."""
    from plugfolio.data.description import Fact, as_toml
    from plugfolio.data.settings import FileSettings

    facts = dict(reading.description.facts)
    named = {role: header for role, header in reading.roles.items() if role != header.lower()}
    if named and "columns" not in facts:
        facts["columns"] = Fact(named, "from the headers")
    paths = [PurePath(file.name) for file in reading.files]
    pattern = paths[0].name
    if len(paths) > 1:
        folder = paths[0].parent.name if len({path.parent for path in paths}) == 1 else ""
        pattern = (PurePath(folder) / f"*{paths[0].suffix}").as_posix()
    lines = [
        f"{key} = {as_toml(facts[key].value)}  # {facts[key].basis}"
        for key in FileSettings.model_fields
        if key in facts
    ]
    return lines and [f"[files.{as_toml(pattern)}]", *lines]


def _show_health(market: Market, everything: bool) -> None:
    from plugfolio.data.health import check

    findings = check(market, everything)
    _line("Health", f"findings: {len(findings):,}" if len(findings) else "nothing found")
    findings["day"] = findings["date"].dt.strftime("%Y-%m-%d").fillna("")
    width = max(map(len, findings["symbol"]), default=0)
    for kind, group in findings.groupby("kind", sort=False):
        typer.secho(f"    {kind} ({len(group):,})", fg="yellow")
        shown = group if everything else group.head(_SHOWN_OF_A_KIND)
        for finding in shown.itertuples():
            typer.echo(f"      {finding.symbol:{width}}  {finding.day:10}  {finding.detail}")
        if len(shown) < len(group):
            typer.echo(f"      and {len(group) - len(shown):,} more; --all lists them")


def _line(label: str, text: str) -> None:
    typer.echo(f"  {label:12} {text}")
