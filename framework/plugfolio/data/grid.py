"""`Grid`: the calendar and symbols of some tables, and their rows in one order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats, Ints, concatenated
from plugfolio.data.bars import PriceRows
from plugfolio.data.dates import shown
from plugfolio.data.limits import refuse_over
from plugfolio.data.symbols import match_key, tidied
from plugfolio.data.zones import on_one_clock
from plugfolio.errors import InputError

_USUAL_DATES = 10_000


class Grid:
    """One entry for each date and symbol that has a row.

    A date counts if some row has a close, even of zero, or a halt on it; a symbol, if it has a
    positive close. `rows` and `columns` give each entry's place in the market. If there is
    evidence of corporate actions, the entries are in order of symbol and then date.
    """

    def __init__(self, parts: Sequence[PriceRows], source: str, notes: list[str]) -> None:
        self._parts, self.source, self.notes = parts, source, notes
        self.symbols, self.columns_by_part = _symbols(parts)
        if not self.symbols:
            raise InputError(f"{source} has no row with a price. Check the export.")
        pairs = zip(parts, self.columns_by_part, strict=True)
        columns = concatenated([found[part.symbols.codes] for part, found in pairs])
        stamps, clock = on_one_clock(
            [one.times for one in parts], columns, self.symbols, source, notes
        )
        # Left to itself, pandas sizes its table for as many dates as rows.
        codes, distinct = pd.factorize(stamps.view("i8"), size_hint=_USUAL_DATES)
        stamps = distinct.view("M8[us]")
        priced = np.zeros(len(stamps), bool)
        priced[codes[concatenated([_counts_as_a_bar(part) for part in parts])]] = True
        if len(blank := np.sort(stamps[~priced & ~np.isnat(stamps)])):
            notes.append(
                f"Dates with only blank rows are left out: {len(blank)}, from {shown(blank[0])}."
            )
        self.dates = pd.DatetimeIndex(np.sort(stamps[priced & ~np.isnat(stamps)]), name="date")
        # What holders received after the very last bar still needs a bar of its own.
        if any(_delists_on(part, self.dates[-1]) for part in parts):
            self.dates = self.dates.insert(len(self.dates), self.dates[-1] + pd.offsets.BDay())
        self.shape = len(self.dates), len(self.symbols)
        refuse_over("dates x symbols", self.shape[0] * self.shape[1], source)
        self.utc_offsets = (
            None if clock is None else clock.reindex(self.dates, method="nearest").to_numpy()
        )
        rows = self.dates.get_indexer(stamps).astype(np.int32)[codes]
        self._sort(rows, columns)

    def numbers(self, name: str, evidence: bool = False) -> Floats:
        """A column of the parts, which give it up. Rows that repeat must agree."""
        pieces = [
            (part.evidence if evidence else part.numbers).pop(name, None) for part in self._parts
        ]
        values = self._gathered(pieces, np.nan)
        if self._firsts is None:
            return values
        least, most = (way.reduceat(values, self._firsts) for way in (np.fmin, np.fmax))
        vendor = self._parts[0].description.vendor
        if vendor.row_for_each_payment and name in ("dividend", "split_gain"):
            # Files that overlap repeat a payment, which is still one.
            again = (values == np.roll(values, 1)) & ~np.isin(np.arange(len(values)), self._firsts)
            return np.add.reduceat(np.nan_to_num(values) * ~again, self._firsts)
        if (differs := most - least > 1e-9 * np.abs(most)).any():
            self._refuse_repeat(name, values, int(differs.argmax()))
        return most

    def texts(self, name: str) -> tuple[Ints, tuple[str, ...]]:
        """Codes and labels, numbered by first use so that later rows cannot renumber them."""
        pieces = [part.texts.pop(name, None) for part in self._parts]
        names = pd.Index(sorted({"", *(label for one in pieces if one for label in one.names)}))
        codes = self._gathered(
            [one and names.get_indexer(one.names).astype(np.int32)[one.codes] for one in pieces],
            np.int32(0),
        )
        codes = codes if self._firsts is None else np.maximum.reduceat(codes, self._firsts)
        never = self.shape[0] * self.shape[1]
        first = np.full(len(names), never, np.int32)
        np.minimum.at(first, codes, self.rows * self.shape[1] + self.columns)
        used = [code for code in first.argsort(kind="stable") if code and first[code] < never]
        renumbered = np.full(len(names), -1, np.int32)
        renumbered[used] = np.arange(len(used))
        return renumbered[codes], tuple(names[used])

    def _gathered(self, pieces: Sequence[Any], blank: Any) -> np.ndarray:
        """Each part's piece of a column, or `blank` if it has none, in the order of the entries."""
        filled = [
            np.full(len(part.symbols.codes), blank) if piece is None else piece
            for part, piece in zip(self._parts, pieces, strict=True)
        ]
        return concatenated(filled)[self._order]

    def _sort(self, rows: Ints, columns: Ints) -> None:
        self._order: slice | Ints = slice(None)
        self._firsts: Ints | None = None
        keys = columns * self.shape[0] + rows
        inside = (rows >= 0) & (columns >= 0)
        order_matters = any(part.evidence for part in self._parts)
        if inside.all() and (
            (keys[1:] > keys[:-1]).all() or (not order_matters and self._are_distinct(keys))
        ):
            self.rows, self.columns = rows, columns
            return
        # Sorting each key with its position attached is several times faster than argsort.
        both = keys.astype(np.int64) << 32
        both |= np.arange(len(both))
        both = both if inside.all() else both[inside]
        both.sort()
        self._order, keys = both & 0xFFFFFFFF, (both >> 32).astype(np.int32)
        if (keys[1:] == keys[:-1]).any():
            self._firsts = np.flatnonzero(np.diff(keys, prepend=-1))
            keys = keys[self._firsts]
        self.columns, self.rows = np.divmod(keys, self.shape[0])

    def _are_distinct(self, keys: Ints) -> bool:
        filled = np.zeros(self.shape[0] * self.shape[1], bool)
        filled[keys] = True
        return np.count_nonzero(filled) == len(keys)

    def _refuse_repeat(self, name: str, values: Floats, entry: int) -> None:
        assert self._firsts is not None and not isinstance(self._order, slice)
        first, stop = np.append(self._firsts, len(values))[entry : entry + 2]
        starts = np.cumsum([0, *(len(part.symbols.codes) for part in self._parts)])
        sides = []
        for at in sorted(first + way(values[first:stop]) for way in (np.nanargmin, np.nanargmax)):
            part = starts.searchsorted(self._order[at], "right") - 1
            sides.append(
                f"{values[at]:.10g} ({self._parts[part].places[self._order[at] - starts[part]]})"
            )
        unnamed = all("symbol" not in part.roles for part in self._parts)
        raise InputError(
            f"{self.symbols[self.columns[entry]]} has two rows for "
            f"{shown(self.dates[self.rows[entry]].to_datetime64())} that disagree: {name} is "
            f"{' and '.join(sides)}. Keep one row for each date and symbol"
            + (', or name the symbols\' column: columns = { symbol = "..." }.' if unnamed else ".")
        )


def _delists_on(part: PriceRows, day: pd.Timestamp) -> bool:
    if "delisting_return" not in part.evidence:
        return False
    paid = (part.evidence["delisting_return"] >= -1) & (part.numbers["close"] > 0)
    return bool((part.times.stamps[paid] >= day).any())


def _counts_as_a_bar(part: PriceRows) -> Bools:
    counts = part.numbers["close"] >= 0
    if "suspended" in part.numbers:
        counts |= part.numbers["suspended"] > 0
    if "delisting_return" in part.evidence:
        counts |= part.evidence["delisting_return"] >= -1
    return counts


def _symbols(parts: Sequence[PriceRows]) -> tuple[list[str], list[Ints]]:
    """The sorted symbols, each in its earliest spelling, and the column of each part's names."""
    earliest: dict[str, tuple[int, str]] = {}
    never = np.iinfo(np.int64).max
    for part in parts:
        stamps = np.where(part.numbers["close"] > 0, part.times.stamps.view("i8"), never)
        first = np.full(len(part.symbols.names), never)
        np.minimum.at(first, part.symbols.codes, stamps)
        for stamp, name in zip(first.tolist(), part.symbols.names, strict=True):
            if stamp < never:
                key = match_key(name)
                earliest[key] = min(earliest.get(key, (stamp, name)), (stamp, name))
    spellings = {name for part in parts for name in part.symbols.names}
    symbols = sorted(
        tidy if (tidy := tidied(name)) in spellings else name for _, name in earliest.values()
    )
    position = {match_key(symbol): at for at, symbol in enumerate(symbols)}
    return symbols, [
        np.array([position.get(match_key(name), -1) for name in part.symbols.names], np.int32)
        for part in parts
    ]
