"""`Reader`: opens files under a study's settings."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import PurePath
from typing import TYPE_CHECKING

import pyarrow as pa

from plugfolio.data.bars import PriceRows, has_prices, price_table, read_bars
from plugfolio.data.description import SET_BY_USER, Description, Fact
from plugfolio.data.market import Market
from plugfolio.data.prices import assemble
from plugfolio.data.sources import Data, DataFile, find_sources
from plugfolio.data.stamps import AmbiguousDates
from plugfolio.data.table import InputTable
from plugfolio.data.vendors import Vendors, installed_vendors
from plugfolio.errors import InputError, listed
from plugfolio.host.registry import Registry

if TYPE_CHECKING:
    from plugfolio.data.settings import ReadSettings

_MOST_THREADS = 4
# At the top of a study these speak of the prices alone. The next are how its text files are saved.
_OF_PRICES = ("vendor", "units", "adjusted", "currency")
_OF_TEXT = ("encoding", "separator", "decimal")


class Reader:
    """`headers` collects those of every table that it has opened."""

    def __init__(self, settings: ReadSettings | None, registry: Registry | None = None) -> None:
        self.headers: set[str] = set()
        self._vendors = Vendors(registry) if registry else installed_vendors()
        self._given = settings.given() if settings else {}
        self._by_name = settings.files if settings else {}

    def describe(self, name: str, prices: bool) -> Description:
        """What the settings say of the file `name`."""
        given, likely = dict(self._given), {}
        if not prices:
            likely = {key: given.pop(key) for key in _OF_TEXT if key in given}
            given = {
                key: value
                for key, value in given.items()
                if key not in _OF_PRICES and not isinstance(value, list)
            }
        # A file's own name outranks a pattern.
        for pattern in sorted(self._by_name, key=lambda pattern: "*" not in pattern):
            if PurePath(name).match(pattern):
                given |= self._by_name[pattern].given()
        facts = {key: Fact(value, SET_BY_USER) for key, value in given.items()}
        return Description(self._vendors, facts, likely)

    def open(self, file: DataFile, prices: bool = False) -> list[InputTable]:
        tables = file.tables(self.describe(file.name, prices))
        self.headers.update(header for table in tables for header in table.headers)
        return tables

    def tables(self, data: Data, may_be_empty: bool = False) -> list[InputTable]:
        """Every table of a companion file, folder or DataFrame."""
        tables = [table for file in find_sources(data) for table in self.open(file)]
        return tables if may_be_empty else list(map(_with_rows, tables))

    def prices(
        self, files: Sequence[DataFile], main: bool = True
    ) -> tuple[Market, list[PriceRows]]:
        """The market in `files`, and the tables that it came from, emptied of their columns.

        What lay in a folder and holds no prices is noted and left out.
        """
        with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
            # Memory that another thread took is slow to come back, so one file is read on this one.
            spread = pool.map if len(files) > 1 else map
            read = [
                one for some in spread(lambda file: self._read(file, main), files) for one in some
            ]
        # A short file may not show whether days come first, where the others of its set do.
        orders = {one.description["date_format"] for one in read if isinstance(one, PriceRows)} - {
            None
        }
        parts = []
        for one in read:
            if isinstance(one, InputTable) and len(orders) == 1:
                one.description.settle("date_format", min(orders), "from the other files")
            if not isinstance(one, str):
                parts.append(read_bars(one) if isinstance(one, InputTable) else one)
        name = listed([file.name for file in files], most=2)
        if not parts:
            raise InputError(f"No prices were found in {name}. A table needs a date and a close.")
        # Arrow keeps the memory that it read with, and the market's arrays are about to need it.
        pa.default_memory_pool().release_unused()
        market = assemble(parts, name)
        if skipped := [one for one in read if isinstance(one, str)]:
            market = replace(
                market, notes=(*market.notes, f"No prices in, so left out: {listed(skipped)}.")
            )
        return market, parts

    def _read(self, file: DataFile, main: bool) -> list[PriceRows | InputTable | str]:
        """For each table: its rows; itself, if its dates are in doubt; or else its name."""
        tables = self.open(file, prices=main)
        read: list[PriceRows | InputTable | str] = []
        for table in map(price_table, tables):
            if (not file.named or len(tables) > 1) and not (table.length and has_prices(table)):
                read.append(table.name)
                continue
            self.headers.update(table.headers)
            try:
                read.append(read_bars(_with_rows(table)))
            except AmbiguousDates:
                read.append(table)
        return read


def _with_rows(table: InputTable) -> InputTable:
    if not table.length:
        raise InputError(f"{table.source} has no rows of data. Check the export.")
    return table
