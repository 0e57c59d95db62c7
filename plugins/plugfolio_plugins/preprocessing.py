"""The preprocessing of Zhao, Qin, Liu and Zhou (2023), date by date across symbols.

Each date's statistics come from the symbols that are eligible on it, its peers, and apply to every
symbol that traded. Categorical features pass through.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field, FiniteFloat, NonNegativeInt

import plugfolio

_VALUES_AT_ONCE = 2_000_000
# A spread this small beside the mean is rounding.
_FLAT = 1e-9
# A feature of which size explains more than this is size under another name.
_SIZE_ITSELF = 0.999
_SIZE_COLUMNS = ("market_cap", "total_shares", "float_shares")
# Marks a setting that came after its plugin's release, so that logged trials keep their identity.
_NEWER = {"newer": True}

# "size", and text columns such as "sector". One may be given without a list.
Exposures = Annotated[
    Sequence[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]


@dataclass(frozen=True)
class Sections:
    """The cross-sections of some consecutive dates. Arrays are (dates, symbols, 1 or features)."""

    panel: plugfolio.Panel
    rows: slice
    symbols: plugfolio.Ints
    names: Sequence[str]

    @cached_property
    def peers(self) -> plugfolio.Bools:
        return self.panel.eligible[self.rows, self.symbols, None]

    @cached_property
    def size(self) -> plugfolio.Floats:
        """The log of market value."""
        market, cells = self.panel.market, np.s_[self.rows, self.symbols, None]
        column = next(filter(market.has, _SIZE_COLUMNS))
        value = market.array(column)[cells].astype(float)
        if column != "market_cap":
            value *= market.array("raw_close")[cells]
        return np.log(np.where(value > 0, value, np.nan))

    def groups(self, columns: Sequence[str]) -> plugfolio.Ints:
        """(dates, symbols): a number for each date and combination of these text columns."""
        market = self.panel.market
        codes = [market.array(column)[self.rows, self.symbols] + 1 for column in columns]
        dates = np.arange(len(self.peers))[:, None]
        sizes = [len(dates), *(len(market.labels[column]) + 1 for column in columns)]
        groups = np.ravel_multi_index((dates, *codes), sizes)
        if len(columns) > 1:
            # Most combinations never occur.
            groups = np.unique(groups, return_inverse=True)[1]
        return groups

    def among_peers(self, values: plugfolio.Floats) -> plugfolio.Floats:
        return np.where(self.peers, values, np.nan)


class PreprocessingStep:
    """A reducer that changes each continuous feature in place, by `apply`."""

    cross_sectional: ClassVar[bool] = True
    releases_gil: ClassVar[bool] = True

    @property
    def feature_lookback(self) -> int:
        return 0

    @property
    def lookback(self) -> int:
        return self.feature_lookback

    def apply(self, values: plugfolio.Floats, sections: Sections) -> plugfolio.Floats:
        raise NotImplementedError

    def reduce(self, panel: plugfolio.Panel) -> plugfolio.Panel:
        continuous = np.flatnonzero(~panel.categorical)
        # No later stage reads the rows before the first wanted one. Left as zeros that were never
        # written, they take no memory.
        x = np.zeros(panel.x.shape, panel.x.dtype)
        x[panel.wanted.any(axis=1).argmax() if len(x) else 0 :] = np.nan
        for cells, table in preprocessed(panel, [self], continuous, panel.wanted):
            rows = panel.x[cells]
            rows[:, continuous] = table
            x[cells] = rows
        return panel.with_features(x, panel.names)


@plugfolio.checked
@dataclass
class MadClip(PreprocessingStep):
    """Clips to the date's median, plus or minus `width` median absolute deviations (MAD).

    A feature whose MAD is zero on a date is left alone.
    """

    width: Annotated[FiniteFloat, Field(gt=0)] = 5.0

    def apply(self, values: plugfolio.Floats, sections: Sections) -> plugfolio.Floats:
        return np.clip(values, *mad_bounds(sections.among_peers(values), self.width))


@plugfolio.checked
@dataclass
class FillGaps(PreprocessingStep):
    """Fills a gap with the last value of the past `limit` bars, or else with the date's median.

    The paper averages the values before and after a gap, which looks ahead. A feature that no
    symbol has yet stays NaN.
    """

    limit: NonNegativeInt = 20

    @property
    def feature_lookback(self) -> int:
        return self.limit

    def apply(self, values: plugfolio.Floats, sections: Sections) -> plugfolio.Floats:
        # Its blocks are long, to cover the look-back, so it takes a few features at a time.
        count = 1 + min(values.size // _VALUES_AT_ONCE, values.shape[2])
        parts = np.array_split(values, count, axis=2)
        return np.concatenate([self._filled(part, sections) for part in parts], axis=2)

    def _filled(self, values: plugfolio.Floats, sections: Sections) -> plugfolio.Floats:
        row = np.arange(len(values), dtype=np.int32)[:, None, None]
        last_known = np.maximum.accumulate(np.where(np.isnan(values), np.int32(0), row), axis=0)
        source = np.where(row - last_known <= self.limit, last_known, row)
        carried = np.take_along_axis(values, source, axis=0)
        return np.where(np.isnan(carried), _median(sections.among_peers(carried)), carried)


@plugfolio.checked
@dataclass
class Neutralise(PreprocessingStep):
    """Keeps the residual of the date's regression of a feature on all of `by`.

    "size" is the log of market value, and any other name a text column, such as "sector", whose
    groups each get a mean of their own. A symbol of unknown size counts as of its group's average.
    Where size is in `by`, its measures are left alone: those named in `exempt`, and with
    `spare_size` those that it explains in full. Without `spare_size`, these become 0.
    """

    exempt: Sequence[str] = ("log_market_value", "log_float_value")
    by: Annotated[Exposures, Field(min_length=1)] = field(default=("size",), metadata=_NEWER)
    spare_size: bool = field(default=True, metadata=_NEWER)

    def reduce(self, panel: plugfolio.Panel) -> plugfolio.Panel:
        market = panel.market
        if "size" in self.by and not has_size(market):
            raise plugfolio.InputError(
                f"Neutralising by size needs one of the columns {', '.join(_SIZE_COLUMNS)}, and "
                "the market has none. Add one to the data, or leave size out."
            )
        for column in self._text_columns:
            if column not in market.labels:
                hint = plugfolio.suggest(column, ["size", *market.labels])
                hint = 'Add sectors = "sectors.csv" to the study.' if column == "sector" else hint
                raise plugfolio.InputError(
                    f'The market has no text column "{column}" to neutralise by. {hint}'
                )
        return super().reduce(panel)

    def apply(self, values: plugfolio.Floats, sections: Sections) -> plugfolio.Floats:
        groups = sections.groups(self._text_columns) if self._text_columns else None
        known = sections.peers & ~np.isnan(values)
        if "size" not in self.by:
            return _centred(values, known, groups)
        paired = known & ~np.isnan(sections.size)
        x = np.nan_to_num(_centred(sections.size, paired, groups))
        y = _centred(values, paired, groups)
        xx, xy, yy = (_mean(product, paired) for product in (x * x, x * y, y * y))
        slope = np.divide(xy, xx, out=np.zeros_like(xy), where=xx > 0)
        residual = np.where(np.isnan(y), _centred(values, known, groups), y - slope * x)
        is_size = slope * xy > _SIZE_ITSELF * yy
        residual = np.where(is_size, values if self.spare_size else residual * 0, residual)
        return np.where(np.isin(sections.names, self.exempt), values, residual)

    @property
    def _text_columns(self) -> list[str]:
        return [name for name in self.by if name != "size"]


@dataclass
class ZScore(PreprocessingStep):
    """Standardises by the date's mean and sample deviation. A constant feature becomes 0."""

    def apply(self, values: plugfolio.Floats, sections: Sections) -> plugfolio.Floats:
        known = sections.peers & ~np.isnan(values)
        centred = _centred(values, known)
        deviation = np.sqrt(_mean(centred**2, known, lost=1))
        return centred / np.where(deviation > 0, deviation, np.inf)

    def reduce(self, panel: plugfolio.Panel) -> plugfolio.Panel:
        if not (panel.eligible.sum(axis=1) > 1).any():
            raise plugfolio.Abstain("z-score compares symbols, and no date has two eligible ones")
        return super().reduce(panel)


def preprocessed(
    panel: plugfolio.Panel,
    steps: Sequence[PreprocessingStep],
    columns: plugfolio.Ints,
    mask: plugfolio.Bools,
) -> Iterator[tuple[tuple[plugfolio.Ints, plugfolio.Ints], plugfolio.Floats]]:
    """The cells of `mask`, some dates at a time, each with its table of `columns` after `steps`."""
    names = [panel.names[column] for column in columns]
    lookback = sum(step.feature_lookback for step in steps)
    dates = np.flatnonzero(mask.any(axis=1))
    at_once = max(3 * lookback, 1, _VALUES_AT_ONCE // max(1, mask.shape[1] * len(columns)))
    for first in range(dates[0], dates[-1] + 1, at_once) if len(dates) else ():
        rows = slice(max(0, first - lookback), min(first + at_once, dates[-1] + 1))
        asked = mask[first : rows.stop]
        if not asked.any():
            continue
        symbols = np.flatnonzero(asked.any(axis=0) | panel.eligible[rows].any(axis=0))
        values = panel.x[rows, symbols].take(columns, axis=2).astype(float, order="C")
        values[np.isinf(values) | ~panel.market.traded[rows, symbols, None]] = np.nan
        sections = Sections(panel, rows, symbols, names)
        for step in steps:
            values = step.apply(values, sections)
        date, position = np.nonzero(asked[:, symbols])
        yield (first + date, symbols[position]), values[first - rows.start + date, position]


def has_size(market: plugfolio.Market) -> bool:
    """Whether the market has what `Neutralise` needs."""
    return any(map(market.has, _SIZE_COLUMNS))


def mad_bounds(values: plugfolio.Floats, width: float) -> tuple[plugfolio.Floats, plugfolio.Floats]:
    """The median less and plus `width` MADs, over the last axis but one; infinite if MAD is 0."""
    median = _median(values)
    reach = width * _median(np.abs(values - median))
    return np.where(reach > 0, median - reach, -np.inf), np.where(reach > 0, median + reach, np.inf)


def _median(values: plugfolio.Floats) -> plugfolio.Floats:
    # Sorting puts NaN last, and is many times faster than numpy's nanmedian along an axis.
    ordered = np.sort(values, axis=-2)
    count = (~np.isnan(values)).sum(axis=-2, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, at // 2, axis=-2) for at in (count - 1, count))
    return (lower + upper) / 2


def _mean(values: plugfolio.Floats, counted: plugfolio.Bools, lost: int = 0) -> plugfolio.Floats:
    """Each date's sum over the `counted` symbols, divided by their number less `lost`, or NaN."""
    count = counted.sum(axis=1, keepdims=True) - lost
    return np.where(counted, values, 0).sum(axis=1, keepdims=True) / np.where(
        count > 0, count, np.nan
    )


def _group_mean(
    values: plugfolio.Floats, counted: plugfolio.Bools, groups: plugfolio.Ints
) -> plugfolio.Floats:
    features = counted.shape[2]
    keys = groups[..., None] * features + np.arange(features)
    sums = np.bincount(keys.ravel(), np.where(counted, values, 0).ravel())
    counts = np.bincount(keys.ravel(), counted.ravel())
    return (sums / np.where(counts > 0, counts, np.nan))[keys]


def _centred(
    values: plugfolio.Floats, counted: plugfolio.Bools, groups: plugfolio.Ints | None = None
) -> plugfolio.Floats:
    mean = _mean(values, counted) if groups is None else _group_mean(values, counted, groups)
    centred = values - mean
    centred[np.abs(centred) <= _FLAT * np.abs(mean)] = 0
    return centred
