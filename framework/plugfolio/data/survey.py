"""Sorts a heap of files by what they hold, and reads each set as a study would."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from plugfolio.data.bars import PRICE_ROLES, has_prices, price_table
from plugfolio.data.companions import with_delistings, with_sectors
from plugfolio.data.description import Description
from plugfolio.data.fundamentals import with_fundamentals
from plugfolio.data.market import Market
from plugfolio.data.membership import with_membership
from plugfolio.data.reader import Reader
from plugfolio.data.sources import DataFile
from plugfolio.data.table import InputTable
from plugfolio.errors import InputError

_SPELL_ROLES = ("symbol", "date", "start_date", "end_date")
_ROLES_OF_KIND = {
    "prices": PRICE_ROLES,
    "membership": (*_SPELL_ROLES, "action", "member", "weight"),
    "delistings": ("symbol", "date", "delisted"),
    "sectors": (*_SPELL_ROLES, "sector"),
    "signals": ("symbol", "date", "score"),
    "holdings": ("symbol", "shares", "cash"),
    "fundamentals": ("symbol", "date", "published", "period"),
}
_JOINS: dict[str, Callable[[Market, Sequence[InputTable]], Market]] = {
    "membership": with_membership,
    "delistings": with_delistings,
    "sectors": with_sectors,
    "fundamentals": partial(with_fundamentals, lag_days=None),
}
# What gives a file away: a word in its name, or else a role among its columns.
_WORDS = {"member": "membership", "constituent": "membership", "universe": "membership"}
_WORDS |= {"delist": "delistings", "sector": "sectors", "industr": "sectors"}
_ROLES = {"sector": "sectors", "start_date": "membership", "delisted": "delistings"}
_ROLES |= {"score": "signals", "action": "membership", "weight": "membership"}


@dataclass
class Reading:
    """Files of one kind and layout, and what came of reading them together."""

    kind: str
    first: InputTable
    description: Description
    files: list[DataFile] = field(default_factory=list)
    rows: int = 0
    market: Market | None = None
    notes: tuple[str, ...] = ()

    @property
    def roles(self) -> dict[str, str]:
        wanted = _ROLES_OF_KIND.get(self.kind, ())
        return {role: self.first.roles[role] for role in wanted if role in self.first.roles}


def survey(files: Sequence[DataFile], reader: Reader) -> tuple[list[Reading], list[str]]:
    """The readings, largest prices first, and the message of each file that could not be read.

    Membership and the like are joined to the largest set of prices, which its health then shows.
    """
    readings: dict[tuple[str, ...], Reading] = {}
    errors, done = [], []
    for file in files:
        try:
            tables = [price_table(table) for table in reader.open(file, prices=True)]
        except InputError as error:
            errors.append(str(error))
            continue
        if not any(table.length for table in tables):
            errors.append(f"{file.name} has no rows of data. Check the export.")
            continue
        table = max(tables, key=has_prices)
        kind = _kind(table)
        reading = readings.setdefault(
            (kind, *table.headers), Reading(kind, table, table.description)
        )
        reading.files.append(file)
        reading.rows += sum(table.length for table in tables)
    ordered = sorted(readings.values(), key=lambda one: (one.kind != "prices", -one.rows))
    for reading in ordered:
        try:
            _read(reading, ordered[0], reader)
            done.append(reading)
        except InputError as error:
            errors.append(str(error))
    return done, errors


def _kind(table: InputTable) -> str:
    roles = table.roles.keys()
    dated = roles & {"date", "period", "published"}
    if roles >= {"shares", "symbol"} and not dated:
        return "holdings"
    if has_prices(table):
        return "prices"
    if "symbol" not in roles:
        return "unknown"
    kinds = [kind for word, kind in _WORDS.items() if word in table.name.lower()]
    kinds += [kind for role, kind in _ROLES.items() if role in roles]
    if dated:
        keys = {table.roles.get(role) for role in ("name", *_ROLES_OF_KIND["fundamentals"])}
        kinds.append("fundamentals" if set(table.headers) - keys else "membership")
    return next(iter(kinds), "unknown")


def _read(reading: Reading, main: Reading, reader: Reader) -> None:
    if reading.kind == "prices" or (reading.kind == "unknown" and reading.files[0].named):
        reading.market, parts = reader.prices(reading.files)
        reading.notes, reading.description = reading.market.notes, parts[0].description
    elif reading.kind in _JOINS:
        tables = [table for file in reading.files for table in reader.open(file, prices=True)]
        joined = _JOINS[reading.kind](replace(main.market or _stand_in(tables), notes=()), tables)
        reading.description = tables[0].description
        if main.market:
            reading.notes, main.market = joined.notes, joined


def _stand_in(tables: Sequence[InputTable]) -> Market:
    """A market of the tables' own symbols, so that they are checked even without prices."""
    names = {name for table in tables for name in table.symbols(table.header("symbol")).names}
    return Market.from_arrays(["2000-01-03"], sorted(names), close=[1.0] * len(names))
