"""`Listings`: each symbol's priced rows in order, on which adjustments are worked out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.data.dates import shown
from plugfolio.data.description import SET_BY_USER
from plugfolio.data.vendors import Vendor

CENT = 0.0101
# No day's trading imitates or hides a step this large, so prices can be checked against it.
LARGE_STEP = 1.25
_LONGEST_DAILY_STEP = 3


@dataclass
class Listings:
    """The rows that have a price, by symbol and then by date. Every array has a value for each."""

    rows: Ints
    columns: Ints
    values: dict[str, Floats]
    dates: pd.DatetimeIndex
    symbols: Sequence[str]
    source: str
    notes: list[str]
    chinese: bool
    # What the prices are adjusted for, as far as is known before the checks here, and how.
    adjusted: str | None
    basis: str | None
    vendor: Vendor | None
    # What the checks here find them to be adjusted for.
    shown: set[str] = field(default_factory=set)

    def __getitem__(self, name: str) -> Floats:
        return self.values[name]

    @cached_property
    def starts(self) -> Ints:
        """Where each symbol's rows begin."""
        return np.flatnonzero(np.append(True, self.columns[1:] != self.columns[:-1]))

    @property
    def declared_raw(self) -> bool:
        return (self.adjusted, self.basis) == ("none", SET_BY_USER)

    @property
    def has_reference(self) -> bool:
        """China's previous close is the exchange's reference price, which marks every action."""
        return self.chinese and "pre_close" in self.values

    def has(self, name: str) -> bool:
        """False too for a column that only the files of other symbols have."""
        return name in self.values and not np.isnan(self[name]).all()

    def weekdays_before(self, at: Ints) -> Ints:
        """How many weekdays have no row just before each of these; 0 if the bars are longer."""
        days = self.dates.to_numpy().astype("M8[D]")
        if len(days) < 2 or np.median(np.diff(days).astype(int)) > _LONGEST_DAILY_STEP:
            return np.zeros(len(at), int)
        return np.busday_count(days[self.rows[at - 1]] + 1, days[self.rows[at]]).clip(0)

    def so_far(self, marks: Bools) -> Ints:
        """How many of its symbol's rows are marked, up to each row."""
        return pd.Series(marks).groupby(self.columns).cumsum().to_numpy()

    def only(self, kept: Bools) -> "Listings":
        if kept.all():
            return self
        values = {name: column[kept] for name, column in self.values.items()}
        return replace(self, rows=self.rows[kept], columns=self.columns[kept], values=values)

    def before(self, values: Floats | Ints) -> Floats:
        """The value on the symbol's previous row; NaN on its first."""
        shifted = np.empty(len(values))
        shifted[1:] = values[:-1]
        shifted[self.starts] = np.nan
        return shifted

    def carried(self, values: Floats) -> Floats:
        """Positive values, each standing in for the symbol's later blanks. NaN before its first."""
        known = values > 0
        if known.all():
            return values
        blanked = pd.Series(np.where(known, values, np.nan))
        return blanked.groupby(self.columns).ffill().to_numpy(copy=True)

    def steps(self, levels: Floats) -> Floats:
        """Each of a running factor's values over the one before; 1 where either is unknown."""
        levels = self.carried(levels)
        return or_one(levels / self.before(levels))

    def running(self, steps: Floats) -> Floats:
        """Each symbol's running product of `steps`, from 1 on its first row."""
        steps[self.starts] = 1
        return np.concatenate([part.cumprod() for part in np.split(steps, self.starts[1:])])

    def anchored(self, levels: Floats) -> Floats:
        """A running factor as 1 until its first value, so that its level foretells no split."""
        levels = self.carried(levels)
        known = np.flatnonzero(~np.isnan(levels))
        # A symbol with no value at all gets a later one's, and stays NaN.
        firsts = np.append(known, 0)[known.searchsorted(self.starts)]
        return or_one(levels / np.repeat(levels[firsts], np.diff(self.starts, append=len(levels))))

    def earliest(self, at: Ints) -> int:
        return int(at[self.rows[at].argmin()])

    def day(self, at: int) -> str:
        return shown(self.dates[self.rows[at]].to_datetime64())

    def place(self, at: int) -> str:
        return f"{self.source}: {self.symbols[self.columns[at]]}"


def or_one(factors: Floats) -> Floats:
    """`factors` itself, with 1 for each NaN."""
    factors[np.isnan(factors)] = 1
    return factors
