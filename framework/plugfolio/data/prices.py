"""Puts the rows of every file on one calendar, as a `Market`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.data.adjustment import find_factor
from plugfolio.data.bars import PriceRows
from plugfolio.data.description import Fact
from plugfolio.data.grid import Grid
from plugfolio.data.limits import refuse_over
from plugfolio.data.listings import Listings
from plugfolio.data.market import PRICES, Market
from plugfolio.data.packed import Cells, Column, stepped
from plugfolio.data.symbols import COIN
from plugfolio.errors import InputError

_ZERO_IS_BLANK = (*PRICES, "pre_close", "limit_up", "limit_down")
_CORE = ("close", "volume", "amount", "suspended")
_MOST_NOTES = 8
# What a total loss leaves of a price, which has to stay positive.
_ALL_BUT_NOTHING = 1e-9
_VALUATION = re.compile(
    r"(?i)(pe|pb|ps|pcf|eps|bps|roe|roa|dv)(_\w+|ttm|mrq|ncfttm)?|市[盈净销现]率.*"
)


def assemble(parts: Sequence[PriceRows], source: str) -> Market:
    """The market of `parts`, whose columns it takes over one at a time to keep memory low."""
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"There are {len(notes) - _MOST_NOTES} more notes like these."]
    grid = Grid(parts, source, notes)
    names = list(dict.fromkeys(name for part in parts for name in part.numbers))
    texts = list(dict.fromkeys(name for part in parts for name in part.texts if name not in names))
    core = {name: grid.numbers(name) for name in _CORE if name in names}
    kinds = dict.fromkeys(kind for part in parts for kind in part.evidence)
    evidence = {kind: grid.numbers(kind, evidence=True) for kind in kinds}
    last = _LastBars(grid, core["close"], evidence.get("delisting_return"))
    cells = Cells(grid.shape, *last.places(grid))
    refuse_over("values", cells.size * len(names + texts), source)
    stored = last.stored(grid, cells.packed)
    stored["factor"], true_levels = _factor(parts, grid, core | evidence, cells.packed)
    stored["traded"] = cells.column(last.joined(_traded(grid, core), True), False)
    stored["member"] = stepped(grid.shape, [], [], np.zeros(0, bool), True, cells.packed)
    del evidence
    for name in names:
        values = core.pop(name) if name in core else grid.numbers(name)
        if name in _ZERO_IS_BLANK and (values <= 0).any():
            values = np.where(values > 0, values, np.nan)
        if name == "suspended" or np.isnan(values).all():
            continue
        if name == "is_st":
            stored[name] = cells.column(last.joined(values > 0, False), False)
        elif name in PRICES:
            stored[f"raw_{name}"] = cells.column(last.joined(values, last.prices), np.nan)
        else:
            stored[name] = cells.column(last.joined(values, np.nan), np.nan)
    labels, pairs, ticker = {}, {}, parts[0].roles.get("ticker", "")
    for name in texts:
        codes, labels[name] = grid.texts(name)
        stored[name] = cells.column(last.joined(codes, -1), -1)
        if name in ("currency", ticker):
            pairs[name] = _pairs(grid, codes, labels[name])
    return Market(grid.dates, tuple(grid.symbols), {}).with_columns(
        stored,
        labels=labels,
        fundamentals=tuple(name for name in names if name in stored and _VALUATION.fullmatch(name)),
        notes=tuple(dict.fromkeys(notes)),
        details=tuple(dict.fromkeys(filter(None, (part.description.summary for part in parts)))),
        true_levels=true_levels or all(COIN.fullmatch(symbol.upper()) for symbol in grid.symbols),
        region=_agreed(part.region for part in parts if part.region) or "",
        currencies=_currencies(parts, grid, pairs.get("currency")),
        tickers=_tickers(pairs.get(ticker)),
        utc_offsets=grid.utc_offsets,
    )


def _factor(
    parts: Sequence[PriceRows], grid: Grid, values: dict[str, Floats], packed: bool
) -> tuple[Column, bool]:
    """The adjustment factor, and whether the prices are as they traded."""
    bars = Listings(
        *(grid.rows, grid.columns, values, grid.dates, grid.symbols, grid.source, grid.notes),
        chinese=all(part.region == "cn" for part in parts),
        basis=_agreed(part.description.basis("adjusted") for part in parts),
        adjusted=_agreed(part.description["adjusted"] for part in parts),
        vendor=parts[0].description.vendor if parts[0].description["vendor"] else None,
    )
    bars = bars.only(values["close"] > 0) if values.keys() - _CORE else bars
    factor = find_factor(bars)
    at = np.zeros(0, int) if factor is None else np.flatnonzero(bars.steps(factor) != 1)
    levels = np.zeros(0) if factor is None else factor[at]
    column = stepped(grid.shape, bars.rows[at], bars.columns[at], levels, 1.0, packed)
    if "all" in bars.shown:
        grid.notes.append(
            "The factor is not applied: the prices hold it, so they are not as traded."
        )
    for described in (part.description for part in parts):
        if held := bars.shown - {"none"}:
            described.facts["adjusted"] = Fact(
                min(held), "the prices do not show the file's actions"
            )
        elif "none" in bars.shown:
            described.settle("adjusted", "none", "its factor or previous close shows it")
    return column, all(part.description["adjusted"] == "none" for part in parts)


class _LastBars:
    """One more bar for each symbol with a delisting return, at what its holders received."""

    def __init__(self, grid: Grid, close: Floats, returns: Floats | None) -> None:
        at = np.zeros(0, int) if returns is None else np.flatnonzero(returns >= -1)
        priced = np.flatnonzero(close > 0) if len(at) else at
        before = priced[priced.searchsorted(at, "right") - 1]
        rows = grid.rows[at] + (before == at)
        # It must follow a price of the same symbol, and the next row must not be another.
        after = np.minimum(at + 1, len(close) - 1)
        goes_on = (grid.columns[after] == grid.columns[at]) & (close[after] > 0) & (after > at)
        kept = (grid.columns[before] == grid.columns[at]) & (before <= at) & ~goes_on
        self.rows, self.columns = rows[kept], grid.columns[at[kept]]
        self.returns = np.zeros(0) if returns is None else returns[at[kept]]
        self.prices = close[before[kept]] * np.maximum(1 + self.returns, _ALL_BUT_NOTHING)

    def places(self, grid: Grid) -> tuple[Ints, Ints]:
        return self.joined(grid.rows, self.rows), self.joined(grid.columns, self.columns)

    def joined(self, values: Any, own: Any) -> Any:
        """`values` for the rows of the files, and then `own` for these bars."""
        if not len(self.rows):
            return values
        return np.concatenate([values, np.broadcast_to(own, len(self.rows)).astype(values.dtype)])

    def stored(self, grid: Grid, packed: bool) -> dict[str, Any]:
        marks = np.ones(len(self.rows), bool)
        stored = {"delisted": stepped(grid.shape, self.rows, self.columns, marks, False, packed)}
        if len(self.rows):
            cells = Cells(grid.shape, self.rows, self.columns, packed)
            stored["delisting_return"] = cells.column(self.returns, np.nan)
        return stored


def _agreed(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _traded(grid: Grid, core: Mapping[str, Floats]) -> Bools:
    halted = core["suspended"] > 0 if "suspended" in core else np.zeros(len(grid.rows), bool)
    if "volume" in core and len(empty := np.flatnonzero(core["volume"] == 0)):
        # Zero volume is a halt only once a symbol has shown that it has volume data at all.
        first = np.full(grid.shape[1], never := grid.shape[0], np.int32)
        np.minimum.at(first, grid.columns, np.where(core["volume"] > 0, grid.rows, never))
        halted[empty] |= grid.rows[empty] > first[grid.columns[empty]]
    return (core["close"] > 0) & ~halted


def _pairs(grid: Grid, codes: Ints, labels: Sequence[str]) -> pd.Series:
    """Each symbol's distinct labels in a text column, by symbol."""
    pairs = pd.unique((grid.columns.astype(np.int64) * len(labels) + codes)[codes >= 0])
    columns, codes = np.divmod(pairs, max(len(labels), 1))
    return pd.Series([labels[at] for at in codes], [grid.symbols[at] for at in columns], object)


def _tickers(pairs: pd.Series | None) -> dict[str, str]:
    """The permanent id of each ticker that only one has had."""
    if pairs is None:
        return {}
    alone = pairs[~pairs.duplicated(keep=False)]
    return dict(zip(alone, alone.index, strict=True))


def _currencies(parts: Sequence[PriceRows], grid: Grid, pairs: pd.Series | None) -> dict[str, str]:
    stated = {
        grid.symbols[column]: part.description["currency"]
        for part, columns in zip(parts, grid.columns_by_part, strict=True)
        if part.description["currency"]
        for column in columns[columns >= 0]
    }
    if pairs is None:
        return stated
    # Yahoo's spelling for pence differs from pounds only in its case.
    pairs = pairs[~pairs.index.isin(list(stated))].replace("GBp", "GBX").map(str.upper)
    pairs = pairs[~pairs.reset_index().duplicated().to_numpy()]
    if pairs.index.has_duplicates:
        symbol = pairs.index[pairs.index.duplicated()][0]
        raise InputError(
            f"{grid.source}: {symbol} changes currency ({', '.join(pairs[symbol])}), "
            'which would count as a return. Convert the prices, and set currency = "USD".'
        )
    return {**dict(zip(pairs.index, pairs, strict=True)), **stated}
