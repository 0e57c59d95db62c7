"""`load`: from the files that a user has to a `Market`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from plugfolio.data.accounts import Holdings as Holdings
from plugfolio.data.accounts import load_rates as load_rates
from plugfolio.data.accounts import read_holdings as read_holdings
from plugfolio.data.aliases import ALIASES, plain
from plugfolio.data.benchmark import with_benchmark
from plugfolio.data.companions import find_symbols, with_delistings, with_sectors
from plugfolio.data.fundamentals import with_fundamentals
from plugfolio.data.market import Market
from plugfolio.data.membership import with_membership
from plugfolio.data.reader import Reader
from plugfolio.data.signals import load_signals as load_signals
from plugfolio.data.sources import Data, find_sources
from plugfolio.data.symbols import currency_and_zone
from plugfolio.errors import InputError
from plugfolio.host.registry import Registry

if TYPE_CHECKING:
    from plugfolio.data.settings import ReadSettings

# Files with these roles are read after the market.
_READ_LATER = ("score", "shares", "cash", "value", "rate")


def load(data: Data | Market, **settings: Any) -> Market:
    """Read prices, and what goes with them, onto one calendar. Nothing is filled backwards.

    `data` is a file, a folder, a glob, a Qlib store, a DataFrame, a list of those, or a mapping
    from symbols to them. So are `membership`, `delistings`, `sectors`, `fundamentals` and
    `benchmark`. `symbols` keeps only some. The other keys settle what a file leaves open:

    - `vendor`: whose conventions it follows, such as "crsp".
    - `columns`: `{"close": "its header"}`, or every name in order for a file with no header.
    - `encoding`, `separator`, `decimal`, and `date_format` as for `strptime`.
    - `timezone`: the exchange's, or `{pattern of symbols: zone}`.
    - `units`: `{"volume": 100}`. `currency`: that of every price.
    - `adjusted`: what the prices are adjusted for already: "none", "splits" or "all".
    - `files`: any of the above for some files alone, as `{pattern of names: {key: value}}`.
    - `publication_lag_days`: when a figure dated only by its period's end counts as known.
    - `benchmark_dated_by`: "first day" or "last day", of a weekly or monthly benchmark's bars.
    """
    if not settings and not isinstance(data, Market):
        return _finished(_prices(data, Reader(None)))
    # Checking settings takes pydantic, whose import is slower than most files are to read.
    from plugfolio.data.settings import read_settings

    return read_market(read_settings(data=data, **settings))


def read_market(settings: ReadSettings, registry: Registry | None = None) -> Market:
    """`load`, for settings that are checked already. `registry` may hold more vendors."""
    reader, data = Reader(settings, registry), settings.data
    market = _as_stated(data, settings) if isinstance(data, Market) else _prices(data, reader)
    if settings.membership is not None:
        market = with_membership(market, reader.tables(settings.membership))
    if settings.delistings is not None:
        market = with_delistings(market, reader.tables(settings.delistings, may_be_empty=True))
    if settings.sectors is not None:
        market = with_sectors(market, reader.tables(settings.sectors))
    if settings.fundamentals:
        tables = reader.tables(settings.fundamentals)
        market = with_fundamentals(market, tables, settings.publication_lag_days)
    if settings.benchmark is not None:
        files = find_sources(settings.benchmark)
        index = reader.prices(files, main=False)[0]
        market = with_benchmark(market, index, files[0].name, settings.benchmark_dated_by)
    if settings.symbols is not None:
        market = _only(market, settings.symbols)
    _refuse_unused(settings.columns, reader.headers)
    return _finished(market)


def _prices(data: Data, reader: Reader) -> Market:
    market, parts = reader.prices(find_sources(data))
    if isinstance(data, Mapping | list | tuple):
        return _in_order(market, (name for part in parts for name in part.symbols.names))
    return market


def _finished(market: Market) -> Market:
    pa.default_memory_pool().release_unused()
    return replace(market, notes=tuple(dict.fromkeys([*market.notes, *_doubts(market)])))


def _as_stated(market: Market, settings: ReadSettings) -> Market:
    """What can still be said of a market that is loaded already."""
    if settings.adjusted:
        market = replace(market, true_levels=settings.adjusted == "none")
    if settings.currency:
        market = replace(market, currencies=dict.fromkeys(market.symbols, settings.currency))
    return market


def _doubts(market: Market) -> Iterator[str]:
    """What the files leave open, and a study would otherwise pass over."""
    figures = market.fundamentals or market.has("total_shares") or market.has("float_shares")
    if figures and not market.true_levels:
        yield (
            "Nothing shows that the prices are as they traded, so built-in features work out no "
            'yield, market value or turnover from them. If they are, set adjusted = "none".'
        )
    bare = [name for name in market.symbols if name.isalpha() and name not in market.currencies]
    by_currency = {currency_and_zone(name)[0]: name for name in market.symbols if "." in name}
    if bare and (currency := min(by_currency.keys() - {"", "USD"}, default="")):
        yield (
            f"{bare[0]} has no known currency, and is traded as if in {currency}, like "
            f"{by_currency[currency]}. If it is not, convert the prices or study them apart."
        )


def _refuse_unused(columns: Mapping[str, str] | list[str] | None, headers: set[str]) -> None:
    """A misspelt header would leave its role to be guessed, in spite of `columns`."""
    if not isinstance(columns, Mapping):
        return
    found = {*map(plain, headers), ""}
    for name, header in columns.items():
        # Either way round will do, so the header may be the key.
        turned = header in ALIASES and plain(name) in found
        if plain(header) not in found and not turned and name not in _READ_LATER:
            raise InputError(f'columns: no file has a column "{header}" to use as {name}.')


def _in_order(market: Market, names: Iterable[str]) -> Market:
    columns = dict.fromkeys(find_symbols(list(names), market).tolist())
    return replace(market, given_order=tuple(market.symbols[at] for at in columns if at >= 0))


def _only(market: Market, symbols: Sequence[str]) -> Market:
    """These symbols, in any spelling, from the first day on which one of them has a price."""
    columns = find_symbols(symbols, market)
    market.positions(name for name, at in zip(symbols, columns, strict=True) if at < 0)
    chosen = market.window(int(market.spans[0][columns].min()), len(market), np.unique(columns))
    return _in_order(replace(chosen, close_before=None), symbols)
