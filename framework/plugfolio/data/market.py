"""`Market`: every column of every symbol, on one calendar."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from plugfolio.arrays import Bools, Floats, Ints, carry_forward, sealed
from plugfolio.data.fingerprint import digest, row_digests
from plugfolio.data.packed import PACK_ABOVE, Column, Packed, row_blocks
from plugfolio.errors import InputError, listed, suggest

PRICES = ("open", "high", "low", "close")
# A packed market keeps whole columns that were asked for only up to this many bytes.
_MOST_KEPT = 2**30


@dataclass(frozen=True, eq=False, repr=False)
class Market:
    """Read-only arrays of shape (dates, symbols). Row t is known at the close of bar t.

    Make one with `plugfolio.load`, `plugfolio.simulate` or `Market.from_arrays`. A large market
    whose symbols come and go is stored packed; read it by `window` or `cells` to keep it small.
    """

    dates: pd.DatetimeIndex
    symbols: tuple[str, ...]
    stored: Mapping[str, Column]
    # A text column is stored as positions in its tuple of labels, with -1 for none.
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    fundamentals: tuple[str, ...] = ()
    benchmark: Floats | None = None
    simulated: bool = False
    # Sentences for the report: what a reader should keep in mind, and how the prices were read.
    notes: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    # Whether raw prices and volumes are as they traded. If not, their levels may foretell splits.
    true_levels: bool = True
    # "cn" or "crypto" where the files show it; another word where they rule both out.
    region: str = ""
    # By symbol, where a file or a setting states it.
    currencies: Mapping[str, str] = field(default_factory=dict)
    # The symbols as the user listed them; empty if they came in no particular order.
    given_order: tuple[str, ...] = ()
    # The symbol that each ticker stands for, where the symbols are permanent ids.
    tickers: Mapping[str, str] = field(default_factory=dict)
    # How far ahead of UTC the time of each intraday bar is, if the files say.
    utc_offsets: NDArray[np.timedelta64] | None = None
    # Whether the benchmark's file had dividends or splits to adjust its close for.
    benchmark_has_dividends: bool = False
    # For a window, each symbol's last adjusted close before it, or NaN.
    close_before: Floats | None = None
    _derived: dict[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def from_arrays(
        cls, dates: Any, symbols: Sequence[str], *, close: Any, **columns: Any
    ) -> Market:
        """Build a market from (dates, symbols) arrays of raw prices, NaN where there is no bar.

        `open`, `high`, `low`, `volume`, `factor` (raw times factor is adjusted) and the masks
        `suspended`, `member` and `delisted` have their meaning; other columns are kept as given.
        """
        dates, shape = pd.DatetimeIndex(dates, name="date"), (len(dates), len(symbols))
        if not (dates.is_monotonic_increasing and dates.is_unique):
            raise InputError("The dates must be in order, oldest first, and each there once.")
        order = np.argsort(np.asarray(symbols, dtype=str), kind="stable")
        in_order = bool((order == np.arange(len(order))).all())
        stored = {}
        for name, values in {"close": close, **columns}.items():
            array = np.asarray(values)
            if array.shape != shape and not (1 in shape and array.shape == (max(shape),)):
                raise InputError(f"{name} has shape {array.shape}, not (dates, symbols): {shape}.")
            array = array.reshape(shape)
            array = np.ascontiguousarray(array if in_order else array[:, order])
            if name in PRICES:
                stored[f"raw_{name}"] = np.where(array > 0, array, np.nan).astype(float, copy=False)
            else:
                stored[name] = array.astype(float, copy=False) if name == "volume" else array
        priced = np.isfinite(stored["raw_close"])
        stored["traded"] = priced & ~_halted(stored.pop("suspended", None), stored.get("volume"))
        stored["factor"] = _anchored(stored.get("factor"), priced)
        stored.setdefault("member", np.ones(priced.shape, bool))
        stored.setdefault("delisted", np.zeros(priced.shape, bool))
        return cls(dates, tuple(str(symbols[position]) for position in order), _sealed(stored))

    def __deepcopy__(self, memo: dict[int, Any]) -> Market:
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays come out of a pickle writable.
        self.__dict__.update(state)
        for name in ("stored", "_derived"):
            self.__dict__[name] = _sealed(state[name])

    def __len__(self) -> int:
        return len(self.dates)

    def __repr__(self) -> str:
        span = f", {self.dates[0].date()} to {self.dates[-1].date()}" if len(self) else ""
        kind = "simulated " if self.simulated else ""
        return f"<{kind}Market: {len(self.symbols)} symbols, {len(self)} bars{span}>"

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dates), len(self.symbols)

    @property
    def columns(self) -> tuple[str, ...]:
        """Every name that `array` and `frame` accept."""
        adjusted = [name for name in PRICES if f"raw_{name}" in self.stored]
        return (*adjusted, "returns", *self.stored)

    @property
    def traded(self) -> Bools:
        """True where there is a bar that is not marked as suspended or empty."""
        return self.array("traded")

    @property
    def eligible(self) -> Bools:
        """True where a symbol traded, is a member and has not been delisted."""
        return self.traded & self.array("member") & ~self.array("delisted")

    @property
    def packed(self) -> bool:
        """Whether whole columns have to be unpacked, at a cost of dates x symbols."""
        return isinstance(self.stored["raw_close"], Packed)

    @cached_property
    def spans(self) -> tuple[Ints, Ints]:
        """Each symbol's first row with a price, and the row after its last; (len, 0) if none."""
        first, stop = np.full(self.shape[1], len(self)), np.zeros(self.shape[1], int)
        for rows in row_blocks(self.shape):
            priced = np.isfinite(self.block("raw_close", rows))
            some = priced.any(axis=0)
            np.minimum(first, rows.start + priced.argmax(axis=0), out=first, where=some)
            np.maximum(stop, rows.stop - priced[::-1].argmax(axis=0), out=stop, where=some)
        return first, stop

    def has(self, name: str) -> bool:
        return name in self.columns

    def array(self, name: str) -> NDArray[Any]:
        """One column as a (dates, symbols) array.

        `open`, `high`, `low` and `close` are adjusted, and NaN where a symbol did not trade;
        `raw_close` and its like are the file's own. `returns` is each close over the last traded
        one, less 1. A text column comes as positions in `labels[name]`.
        """
        if isinstance(stored := self.stored.get(name), np.ndarray):
            return stored
        if (array := self._derived.get(name)) is None:
            array = sealed(self._derive(name))
            while self.packed and self._derived and self._kept() + array.nbytes > _MOST_KEPT:
                self._derived.pop(next(iter(self._derived)), None)
            self._derived[name] = array
        return array

    def block(self, name: str, rows: slice, columns: slice | Ints = slice(None)) -> NDArray[Any]:
        """`array(name)[rows, columns]` of a stored or price column, unpacking no more than that."""
        first, stop, _ = rows.indices(len(self))
        return self._read(name, lambda stored: np.asarray(_part(stored, first, stop, columns)))

    def cells(self, name: str, rows: Ints, columns: Ints) -> NDArray[Any]:
        """`array(name)[rows, columns]` of a stored or price column, unpacking no more than that."""
        return self._read(
            name,
            lambda stored: (
                stored.at(rows, columns) if isinstance(stored, Packed) else stored[rows, columns]
            ),
        )

    def frame(self, name: str) -> pd.DataFrame:
        """One column as a dates x symbols table of the caller's own; see `array`."""
        values = self.array(name)
        if name in self.labels:
            values = np.array([*self.labels[name], None], dtype=object)[values]
        return pd.DataFrame(values, self.dates, pd.Index(self.symbols, name="symbol"), copy=True)

    def cut(self, stop: int) -> Market:
        """The first `stop` bars, with no way back to the rest."""
        return self.window(0, stop)

    def select(self, symbols: Iterable[str]) -> Market:
        """These symbols alone, on the same calendar."""
        return self.window(0, len(self), sorted(set(self.positions(symbols))))

    def alive(self, first: int, stop: int) -> Ints:
        """The columns of the symbols that have a price on some row from `first` up to `stop`."""
        spanning = np.flatnonzero((self.spans[0] < stop) & (self.spans[1] > first))
        return spanning[np.isfinite(self.block("raw_close", slice(first, stop), spanning)).any(0)]

    def window(self, first: int, stop: int, columns: Sequence[int] | Ints | None = None) -> Market:
        """The rows from `first` up to `stop`, of the symbols in `columns` (ascending) or of all.

        Every column, `returns` too, has the values that it has in the whole market.
        """
        first, stop, _ = slice(first, stop).indices(len(self))
        stop = max(first, stop)
        chosen = _as_slice(columns)
        symbols = self.symbols if columns is None else tuple(self.symbols[at] for at in columns)
        stored = {name: _part(array, first, stop, chosen) for name, array in self.stored.items()}
        # A snapshot, since a fold on another thread may be deriving a column.
        derived: dict[str, Any] = {} if self.packed else self._derived.copy()
        derived = {name: _part(array, first, stop, chosen) for name, array in derived.items()}
        if (stop - first) * len(symbols) <= PACK_ABOVE:
            stored = {name: np.asarray(array) for name, array in stored.items()}
        return replace(
            self,
            dates=self.dates[first:stop].copy(deep=True),
            symbols=symbols,
            stored=_sealed(stored),
            benchmark=None if self.benchmark is None else sealed(self.benchmark[first:stop]),
            utc_offsets=None if self.utc_offsets is None else self.utc_offsets[first:stop].copy(),
            close_before=self._last_closes(first, chosen),
            _derived=_sealed(derived),
        )

    def positions(self, symbols: Iterable[str]) -> list[int]:
        """The column of each of `symbols`."""
        wanted = list(symbols)
        if unknown := [symbol for symbol in wanted if symbol not in self._position]:
            raise InputError(
                f"The prices have no symbol {listed(unknown)}. "
                + suggest(str(unknown[0]), self.symbols)
            )
        return [self._position[symbol] for symbol in wanted]

    def with_columns(self, columns: Mapping[str, Column], **fields: Any) -> Market:
        """A market with these stored columns added or replaced, and any `fields` changed."""
        return replace(self, stored={**self.stored, **_sealed(columns)}, _derived={}, **fields)

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever any date, symbol or listed symbol's value does."""
        return digest(self.symbols, self.fingerprint_until(len(self)))

    def fingerprint_until(self, stop: int) -> str:
        """A fingerprint of the first `stop` bars, which later bars and listings leave alone."""
        about = (sorted(self.stored), self.fundamentals, self.true_levels)
        benchmark = None if self.benchmark is None else self.benchmark[:stop]
        dates = self.dates[:stop].as_unit("us").asi8
        return digest(about, dates, benchmark, self.close_before, self._row_digests[:stop])

    @cached_property
    def _row_digests(self) -> Ints:
        return row_digests(self.stored, self.labels, self.symbols, self.spans[0])

    @cached_property
    def _position(self) -> dict[str, int]:
        return {symbol: position for position, symbol in enumerate(self.symbols)}

    def _kept(self) -> int:
        return sum(array.nbytes for array in self._derived.copy().values())

    def _read(self, name: str, part: Callable[[Column], NDArray[Any]]) -> NDArray[Any]:
        if name in self.stored:
            return part(self.stored[name])
        if name not in PRICES or f"raw_{name}" not in self.stored:
            raise InputError(f'The market has no column "{name}". {suggest(name, self.columns)}')
        raw, factor, traded = (
            part(self.stored[one]) for one in (f"raw_{name}", "factor", "traded")
        )
        return np.where(traded, raw * factor, np.nan)

    def _derive(self, name: str) -> NDArray[Any]:
        if name not in (*PRICES, "returns"):
            return self._read(name, np.asarray)
        values = np.empty(self.shape)
        last = np.full(self.shape[1], np.nan) if self.close_before is None else self.close_before
        for rows in row_blocks(self.shape):
            values[rows] = self.block("close" if name == "returns" else name, rows)
            if name == "returns":
                carried = carry_forward(np.vstack([last, values[rows]]))
                values[rows] = values[rows] / carried[:-1] - 1
                last = carried[-1]
        return values

    def _last_closes(self, row: int, columns: slice | Ints) -> Floats | None:
        """Each symbol's last adjusted close before `row`, looking back only as far as needed."""
        closes = None if self.close_before is None else self.close_before[columns].copy()
        if not row:
            return closes
        chosen = np.arange(self.shape[1])[columns]
        closes = np.full(len(chosen), np.nan) if closes is None else closes
        first, stop = self.spans[0][chosen], np.minimum(self.spans[1][chosen], row)
        wanted, step = np.flatnonzero(first < stop), 1
        while len(wanted):
            rows = np.maximum(stop[wanted] - 1 - np.arange(step)[:, None], first[wanted])
            earlier = self.cells("close", rows, chosen[wanted])
            found = np.isfinite(earlier).any(axis=0)
            closes[wanted[found]] = earlier[np.isfinite(earlier).argmax(axis=0)[found], found]
            stop[wanted] -= step
            wanted, step = wanted[~found & (stop[wanted] > first[wanted])], 4 * step
        return closes


def _sealed(columns: Mapping[str, Any]) -> dict[str, Any]:
    return {name: one if isinstance(one, Packed) else sealed(one) for name, one in columns.items()}


def _as_slice(columns: Sequence[int] | Ints | None) -> slice | Ints:
    """Neighbouring columns as a slice, which takes no copy."""
    if columns is None:
        return slice(None)
    if len(columns) and (np.diff(columns) == 1).all():
        return slice(int(columns[0]), int(columns[-1]) + 1)
    return np.asarray(columns, dtype=int)


def _part(array: Column, first: int, stop: int, columns: slice | Ints) -> Column:
    if isinstance(array, Packed):
        return array.part(first, stop, columns)
    rows = array[first:stop]
    return rows[:, columns] if isinstance(columns, slice) else rows.take(columns, axis=1)


def _halted(suspended: NDArray[Any] | None, volume: Floats | None) -> Bools | np.bool_:
    halted = np.False_ if suspended is None else suspended > 0
    if volume is None:
        return halted
    # Zero volume is a halt only once a symbol has shown that it has volume data at all.
    return halted | ((volume == 0) & np.logical_or.accumulate(volume > 0, axis=0))


def _anchored(factor: Floats | None, priced: Bools) -> Floats:
    """The factor on every row: 1 until a symbol's first is known, so it foretells no split."""
    if factor is None:
        return np.ones(priced.shape)
    known = priced & (factor > 0)
    anchored = np.where(known, factor, np.nan).astype(float, copy=False)
    anchored /= anchored[known.argmax(axis=0), np.arange(known.shape[1])]
    return np.nan_to_num(carry_forward(anchored), nan=1.0, copy=False)
