"""`load`: from the files that a user has to a `Market`; and signals and holdings for one."""

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from plugfolio.arrays import Floats, sealed
from plugfolio.data.aliases import plain
from plugfolio.data.bars import Bars, has_prices, price_table, read_bars
from plugfolio.data.calendar import is_intraday
from plugfolio.data.companions import symbol_columns, with_delistings, with_membership, with_sectors
from plugfolio.data.fundamentals import with_fundamentals
from plugfolio.data.layout import UNNAMED, long_form, with_constant
from plugfolio.data.market import Market
from plugfolio.data.prices import assemble
from plugfolio.data.settings import ReadSettings
from plugfolio.data.sources import Data, Source, find_sources
from plugfolio.data.symbols import locate
from plugfolio.data.table import AmbiguousDates, Options, Table
from plugfolio.errors import InputError, listed, suggest

_MOST_THREADS = 4
# Enough for a monthly series; a benchmark that has stopped must not pass for a flat one.
_LONGEST_CARRY = pd.Timedelta(days=35)
_CASH = ("cash", "现金", "资金余额")


def load(
    data: Data | Market,
    *,
    membership: Data | None = None,
    delistings: Data | None = None,
    sectors: Data | None = None,
    fundamentals: Data | None = (),
    benchmark: Data | None = None,
    symbols: Iterable[str] | None = None,
    columns: Mapping[str, str] | Sequence[str] | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    publication_lag_days: int | None = None,
) -> Market:
    """Read prices, and what goes with them, onto one calendar. Nothing is filled backwards.

    `data` and each companion is a file, a folder, a glob, a DataFrame, a list of those, or a
    mapping from symbols to them. The last five options settle what a file leaves open:

    - `columns`: `{"close": "its header"}`, or every name in order for a file with no header.
    - `date_format`: as for `strptime`. `decimal`: "." or ",". `encoding`: that of the prices.
    - `publication_lag_days`: when a figure dated only by its period's end counts as known.
    """
    if publication_lag_days is not None and publication_lag_days < 0:
        raise InputError("publication_lag_days cannot be negative: that would look ahead.")
    options = Options(columns, date_format, encoding, decimal)
    market = data if isinstance(data, Market) else read_prices(find_sources(data), options)
    others = replace(
        options, columns=columns if isinstance(columns, Mapping) else None, encoding=None
    )
    if membership is not None:
        market = with_membership(market, read_tables(membership, others))
    if delistings is not None:
        market = with_delistings(market, _tables(delistings, others))
    if sectors is not None:
        market = with_sectors(market, read_tables(sectors, others))
    if not (fundamentals is None or (isinstance(fundamentals, list | tuple) and not fundamentals)):
        market = with_fundamentals(market, read_tables(fundamentals, others), publication_lag_days)
    if benchmark is not None:
        market = _with_benchmark(market, find_sources(benchmark), others)
    if symbols is not None:
        market = _only(market, [symbols] if isinstance(symbols, str) else list(map(str, symbols)))
    elif isinstance(data, Mapping):
        found = locate(map(str, data), market.symbols)
        market = replace(market, given_order=tuple(market.symbols[at] for at in found if at >= 0))
    options.refuse_unused()
    pa.default_memory_pool().release_unused()
    return market


def read_market(settings: ReadSettings) -> Market:
    """`load`, for settings that are checked already."""
    later = {"vendor", "separator", "timezone", "units", "currency", "adjusted", "files"}
    return load(**{key: getattr(settings, key) for key in ReadSettings.model_fields.keys() - later})


def read_prices(sources: Sequence[Source], options: Options) -> Market:
    """The market in `sources`. What lay in a folder and holds no prices is noted and left out."""
    with ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1)) as pool:
        # Memory that another thread took is slow to come back, so one file is read on this one.
        spread = pool.map if len(sources) > 1 else map
        read = [one for some in spread(partial(_read, options=options), sources) for one in some]
    parts = [one for one in read if isinstance(one, Bars)]
    # A short file may not show whether days come first, where the others of its set do.
    orders = {part.date_order for part in parts} - {None}
    for doubt in (one for one in read if isinstance(one, AmbiguousDates)):
        if len(orders) != 1:
            raise doubt
        settled = replace(doubt.table.options, date_format=next(iter(orders)))
        parts.append(read_bars(replace(doubt.table, options=settled)))
    skipped = [one for one in read if isinstance(one, str)]
    name = listed([source.name for source in sources], most=2)
    if not parts:
        raise InputError(f"No prices were found in {name}. A table needs a date and a close.")
    market = assemble(parts, name)
    if skipped:
        return replace(
            market, notes=(*market.notes, f"No prices in, so left out: {listed(skipped)}.")
        )
    return market


def read_tables(data: Data, options: Options) -> list[Table]:
    """Every table of a companion file, folder or DataFrame. None may be empty."""
    return [_with_rows(table) for table in _tables(data, options)]


def load_signals(source: Data, market: Market, settings: ReadSettings | None = None) -> Floats:
    """Scores made elsewhere, as (dates, symbols). NaN where there is no row, which abstains.

    The table is long (date, symbol, score) or has a column for each symbol.
    """
    tables = [long_form(table, "score") for table in read_tables(source, Options())]
    if len(market.symbols) == 1:
        tables = [
            table if "symbol" in table.roles else with_constant(table, "symbol", market.symbols[0])
            for table in tables
        ]
    daily = not is_intraday(market.dates)
    scores = np.full(market.shape, np.nan)
    for table, columns in zip(tables, symbol_columns(tables, market), strict=True):
        header, stamps = _score_header(table), table.stamps()
        rows = market.dates.get_indexer(
            pd.DatetimeIndex(stamps.astype("M8[D]") if daily else stamps)
        )
        used = (rows >= 0) & (columns >= 0)
        table, rows, columns = table.where(used), rows[used], columns[used]
        values = table.numbers(header)
        earlier, given = scores[rows, columns], ~np.isnan(values)
        scores[rows[given], columns[given]] = values[given]
        differs = (np.abs(scores[rows, columns] - values) > 0) | (np.abs(earlier - values) > 0)
        if differs.any():
            row = differs.argmax()
            cause = f"disagrees with another row of {market.symbols[columns[row]]} on that date"
            raise InputError(f"{table.fault(row, header, cause)} Keep one score for each.")
    if np.isnan(scores).all():
        raise InputError(
            f"{tables[0].source} has no score on any date of the prices, which run from "
            f"{market.dates[0].date()} to {market.dates[-1].date()}. Date each by its decision day."
        )
    return scores


def load_holdings(source: Data, market: Market) -> tuple[dict[str, float], float | None]:
    """Raw shares by symbol, summed over rows, and the cash if a row or a column gives it."""
    holdings: dict[str, float] = {}
    cash: list[float] = []
    for table in _tables(source, Options()):
        codes, names = table.symbols(table.header("symbol"))
        columns = locate(names, market.symbols)[codes]
        shares = table.numbers(table.header("shares"))
        for row in np.flatnonzero(codes):
            name = names[codes[row]]
            # CASH is a ticker too, so where it has prices, money is written as $CASH.
            is_cash = columns[row] < 0 and plain(name) in _CASH
            if shares[row] == 0 and not is_cash:
                continue
            if columns[row] < 0 and not is_cash:
                raise InputError(
                    f'{table.places[row]}: the prices have no symbol "{name}", so it cannot be '
                    f"valued. {suggest(name, market.symbols)}"
                )
            if np.isnan(shares[row]):
                if is_cash and "cash" in table.roles:
                    continue
                raise InputError(f"{table.places[row]} does not say how much of {name} is held.")
            if is_cash:
                cash.append(shares[row])
            else:
                symbol = market.symbols[columns[row]]
                holdings[symbol] = holdings.get(symbol, 0.0) + float(shares[row])
        if "cash" in table.roles:
            balances = table.numbers(table.roles["cash"])
            cash.extend(np.unique(balances[~np.isnan(balances)]))
    return holdings, float(sum(cash)) if cash else None


class Holdings(NamedTuple):
    """A real account. `cash` is None if the file gives none."""

    shares: dict[str, float]
    cash: float | None
    # Positions that have no prices in the market, by their names in the file.
    outside: dict[str, float]


def read_holdings(source: Data, market: Market, settings: ReadSettings | None = None) -> Holdings:
    """The raw shares by symbol, summed over rows, and the cash."""
    return Holdings(*load_holdings(source, market), {})


def load_rates(source: Data, market: Market, settings: ReadSettings | None = None) -> Floats:
    """An annual rate for each bar, as a fraction: the last one dated on or before it."""
    table = read_tables(source, Options())[0]
    rates = pd.Series(table.numbers(_score_header(table)), table.stamps()).dropna().sort_index()
    return rates.reindex(market.dates, method="ffill").to_numpy()


def _read(source: Source, options: Options) -> list[Bars | AmbiguousDates | str]:
    """For each table: its bars, the doubt that holds it up, or its name if it has no prices."""
    tables = source.tables(options)
    may_skip = not source.named or len(tables) > 1
    read: list[Bars | AmbiguousDates | str] = []
    for table in map(price_table, tables):
        if may_skip and not (table.length and has_prices(table)):
            read.append(table.name)
            continue
        try:
            read.append(read_bars(_with_rows(table)))
        except AmbiguousDates as doubt:
            read.append(doubt)
    return read


def _tables(data: Data, options: Options) -> list[Table]:
    return [table for source in find_sources(data) for table in source.tables(options)]


def _with_rows(table: Table) -> Table:
    if not table.length:
        raise InputError(f"{table.source} has no rows of data. Check the export.")
    return table


def _score_header(table: Table) -> str:
    keys = {table.roles.get(role) for role in ("date", "time", "symbol", "name")}
    others = [name for name in table.headers if name not in keys and not UNNAMED.fullmatch(name)]
    return others[0] if len(others) == 1 else table.header("score")


def _with_benchmark(market: Market, sources: Sequence[Source], options: Options) -> Market:
    index, name = read_prices(sources, options), sources[0].name
    if len(index.symbols) > 1:
        raise InputError(f"{name} has {listed(index.symbols)}. A benchmark must be one series.")
    # An index's volume is often zero for want of data, so every close counts.
    closes = pd.Series(
        (index.array("raw_close") * index.array("factor"))[:, 0], index.dates
    ).dropna()
    if is_intraday(market.dates) and not is_intraday(index.dates):
        # A day's close is not known during that day.
        closes.index += pd.Timedelta(days=1)
    benchmark = closes.reindex(market.dates, method="ffill", tolerance=_LONGEST_CARRY).to_numpy()
    notes = market.notes
    if (lacking := np.isnan(benchmark)).any():
        first, last = (day.date() for day in market.dates[lacking][[0, -1]])
        notes += (f"The benchmark has no price on {lacking.sum():,} bars from {first} to {last}.",)
    return replace(market, benchmark=sealed(benchmark), notes=notes)


def _only(market: Market, symbols: Sequence[str]) -> Market:
    """These symbols, in any spelling, from the first day on which one of them has a price."""
    if not symbols:
        raise InputError("symbols is empty. Leave it out to use every symbol.")
    columns = locate(symbols, market.symbols)
    spelt = [
        market.symbols[at] if at >= 0 else name for name, at in zip(symbols, columns, strict=True)
    ]
    chosen = market.select(spelt)
    first = int(np.isfinite(chosen.array("raw_close")).any(axis=1).argmax())
    return replace(chosen.window(first, len(chosen)), given_order=tuple(dict.fromkeys(spelt)))
