"""Measures one factor after another against the same labels, date by date."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.features.formula.evaluate import on_all_cores
from plugfolio.features.formula.kernels import kernel
from plugfolio.features.formula.sections import count_below, levels, places

QUANTILES = 5
# Two points always lie on a line.
FEWEST_SYMBOLS = 3
_CELLS_AT_ONCE = 200_000
# Correlations between factors are taken on evenly spaced dates, within these limits.
_MOST_SAMPLED_DATES = 500
_MOST_SAMPLED_CELLS = 150_000


class Daily(NamedTuple):
    """One factor at one horizon. NaN on a date when it or the label told no symbols apart."""

    ic: Floats
    rank_ic: Floats
    # Of shape (dates, quantiles): the mean label, and the share of symbols that are new since one
    # horizon before.
    returns: Floats
    turnover: Floats
    # The rank IC within each sector, pooled over the dates.
    by_sector: Floats

    def mean_rank_ic(self, starts: Ints) -> Floats:
        """From each of these rows up to the next. NaN where there is none."""
        known = np.isfinite(self.rank_ic)
        sums = np.add.reduceat(np.where(known, self.rank_ic, 0), starts)
        with np.errstate(invalid="ignore"):
            return sums / np.add.reduceat(known, starts, dtype=int)


class FactorMeasures(NamedTuple):
    daily: dict[int, Daily]
    coverage: float
    # Its ranks on the sampled dates, centred and of length 1 on each. NaN where it is blank.
    sample: Floats


@dataclass(frozen=True)
class _Dates:
    """Some dates, with each one's eligible symbols moved to the left of (dates, most) arrays."""

    rows: Ints | slice
    # Positions in those rows' flattened cells, and which of them are eligible and not padding.
    cells: Ints
    eligible: Bools

    @classmethod
    def of(cls, eligible: Bools, rows: Ints | slice) -> "_Dates":
        mask = eligible[rows]
        counts = np.count_nonzero(mask, axis=1, keepdims=True)
        kept = np.arange(counts.max(initial=1)) < counts
        cells = np.zeros(kept.shape, np.uintp)
        cells[kept] = np.flatnonzero(mask)
        return cls(rows, cells, kept)

    def take(self, values: Floats | Ints) -> Floats:
        taken = values[self.rows].ravel().take(self.cells.view(np.intp)).astype(float, copy=False)
        taken[~self.eligible] = np.nan
        return taken


class Labels:
    """The labels by horizon, sorted once for all factors. Arrays are (dates, symbols).

    `sectors` holds codes below `sector_count`, with -1 for none.
    """

    def __init__(
        self,
        eligible: Bools,
        labels: Mapping[int, Floats],
        sectors: Ints | None = None,
        sector_count: int = 0,
    ) -> None:
        self.shape, self.horizons, self.sector_count = eligible.shape, list(labels), sector_count
        self._eligible_cells = max(1, int(np.count_nonzero(eligible)))
        dates, symbols = self.shape

        def prepared(rows: slice) -> tuple[_Dates, Ints, list[tuple[Floats, Ints]]]:
            part = _Dates.of(eligible, rows)
            codes = np.full(part.cells.shape, -1) if sectors is None else part.take(sectors)
            taken = [part.take(values) for values in labels.values()]
            groups = np.where(codes >= 0, codes, sector_count).astype(np.uint32)
            return part, groups, [(values, levels(values)) for values in taken]

        step = max(1, _CELLS_AT_ONCE // max(1, symbols))
        self._parts = on_all_cores(prepared, [slice(at, at + step) for at in range(0, dates, step)])
        active = np.flatnonzero(eligible.any(axis=1))
        most = min(_MOST_SAMPLED_DATES, _MOST_SAMPLED_CELLS * len(active) // self._eligible_cells)
        self._sampled = _Dates.of(
            eligible, active[:: max(1, math.ceil(len(active) / max(most, 1)))]
        )

    def measure(self, factor: Floats) -> FactorMeasures:
        tallies = {
            horizon: _Tallies.empty(self.shape, self.sector_count) for horizon in self.horizons
        }
        known = first = 0
        for part, groups, labels in self._parts:
            x = part.take(factor)
            x_levels = levels(x)
            known += int(np.count_nonzero(x_levels < x.shape[1]))
            for (horizon, into), (y, y_levels) in zip(tallies.items(), labels, strict=True):
                _tally(x, x_levels, y, y_levels, groups, part.cells, first, horizon, *into)
            first += len(x)
        with np.errstate(all="ignore"):
            daily = {horizon: tally.daily(horizon) for horizon, tally in tallies.items()}
            return FactorMeasures(daily, known / self._eligible_cells, self._sample(factor))

    def _sample(self, factor: Floats) -> Floats:
        x = self._sampled.take(factor)
        known = np.isfinite(x)
        centred = places(known, x) - (np.count_nonzero(known, axis=1, keepdims=True) + 1) / 2
        lengths = np.sqrt(np.square(np.where(known, centred, 0)).sum(axis=1, keepdims=True))
        return (centred / lengths)[self._sampled.eligible].astype(np.float32)


class _Tallies(NamedTuple):
    # For each date: the IC and the rank IC.
    correlations: Floats
    # For each date and quantile: the sum of labels, the count, and how many stayed.
    totals: Floats
    # For each sector: the sums of the squared ranks and of their products, about its daily means.
    within: Floats
    # Each cell's quantile from 1, or 0.
    quantiles: Ints

    @classmethod
    def empty(cls, shape: tuple[int, ...], sectors: int) -> "_Tallies":
        return cls(
            np.full((shape[0], 2), np.nan),
            np.zeros((shape[0], QUANTILES, 3)),
            np.zeros((sectors + 1, 3)),
            np.zeros(shape, np.int8),
        )

    def daily(self, horizon: int) -> Daily:
        sums, counts, stayed = np.moveaxis(self.totals, 2, 0)
        was_sorted = np.zeros((len(counts), 1), bool)
        was_sorted[horizon:, 0] = counts[:-horizon].any(axis=1)
        turnover = np.where(was_sorted, 1 - stayed / counts, np.nan)
        xx, yy, xy = self.within[:-1].T
        ic, rank_ic = self.correlations.T
        return Daily(ic, rank_ic, sums / counts, turnover, xy / np.sqrt(xx * yy))


@kernel
def _tally(
    xs: Floats,
    xs_levels: Ints,
    ys: Floats,
    ys_levels: Ints,
    groups: Ints,
    cells: Ints,
    first: int,
    horizon: int,
    correlations: Floats,
    totals: Floats,
    within: Floats,
    quantiles: Ints,
) -> None:
    """Tally the dates from row `first` on, over the symbols that have both a value and a label."""
    dates, width = xs.shape
    today = quantiles[first:].ravel()
    earlier, back = quantiles.ravel(), (first - horizon) * quantiles.shape[1]
    paired = np.empty(width, np.bool_)
    # For each sector: the count, the sums of the two ranks, of their squares, and of their product.
    sums = np.empty((len(within), 6), np.int64)
    below_x, below_y = np.empty(width + 2, np.int32), np.empty(width + 2, np.int32)
    up_to_x, up_to_y = below_x[1:], below_y[1:]
    for date in range(dates):
        x, y, level_x, level_y = xs[date], ys[date], xs_levels[date], ys_levels[date]
        for i in range(width):
            paired[i] = (level_x[i] < width) & (level_y[i] < width)
        count_below(level_x, paired, below_x)
        count_below(level_y, paired, below_y)
        n, one = below_x[width], 0
        if n < FEWEST_SYMBOLS:
            continue
        while not paired[one]:
            one += 1
        if up_to_x[level_x[one]] - below_x[level_x[one]] == n:
            continue
        for group in range(len(sums)):
            for k in range(6):
                sums[group, k] = 0
        total, cell, sector = totals[first + date], cells[date], groups[date]
        sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0.0
        for i in range(width):
            if not paired[i]:
                continue
            dx, dy = x[i] - x[one], y[i] - y[one]
            sum_x, sum_y = sum_x + dx, sum_y + dy
            sum_xx, sum_yy, sum_xy = sum_xx + dx * dx, sum_yy + dy * dy, sum_xy + dx * dy
            below, up_to = below_x[level_x[i]], up_to_x[level_x[i]]
            rank_x, rank_y = below + up_to - n, below_y[level_y[i]] + up_to_y[level_y[i]] - n
            own = sector[i]
            sums[own, 0] += 1
            sums[own, 1] += rank_x
            sums[own, 2] += rank_y
            sums[own, 3] += rank_x * rank_x
            sums[own, 4] += rank_y * rank_y
            sums[own, 5] += rank_x * rank_y
            # As pandas' qcut, but where ties would make it fail the highest value is on top.
            quantile = np.uintp(0)
            for edge in range(1, QUANTILES):
                quantile += np.uintp((below * QUANTILES > edge * (n - 1)) | (up_to == n))
            today[cell[i]] = number = np.int8(quantile) + 1
            total[quantile, 0] += y[i]
            total[quantile, 1] += 1
            if first + date >= horizon:
                total[quantile, 2] += earlier[np.uintp(back + np.intp(cell[i]))] == number
        spread = (sum_xx - sum_x * sum_x / n) * (sum_yy - sum_y * sum_y / n)
        correlations[first + date, 0] = (sum_xy - sum_x * sum_y / n) / math.sqrt(spread)
        sum_xx = sum_yy = sum_xy = 0.0
        for group in range(len(sums)):
            count, of_x, of_y = max(sums[group, 0], 1), float(sums[group, 1]), float(sums[group, 2])
            sum_xx, sum_yy = sum_xx + sums[group, 3], sum_yy + sums[group, 4]
            sum_xy += sums[group, 5]
            within[group, 0] += (sums[group, 3] - of_x * of_x / count) / n / n
            within[group, 1] += (sums[group, 4] - of_y * of_y / count) / n / n
            within[group, 2] += (sums[group, 5] - of_x * of_y / count) / n / n
        correlations[first + date, 1] = sum_xy / math.sqrt(sum_xx * sum_yy)
