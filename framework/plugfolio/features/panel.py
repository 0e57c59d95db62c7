"""`Panel` and `Target`: what a reducer or a forecaster is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plugfolio.arrays import Bools, Floats, Ints, sealed
from plugfolio.data.market import Market

_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True, eq=False)
class Panel:
    """A market with its features `x`, of shape (dates, symbols, features), from its first bar.

    `categorical` flags the 0/1 features. `eligible` marks what the model may trade. `wanted`
    marks the cells that a later stage will read: a slow reducer may leave the others NaN.
    """

    market: Market
    x: Floats
    names: tuple[str, ...]
    categorical: Bools
    eligible: Bools
    wanted: Bools

    @classmethod
    def of(
        cls,
        market: Market,
        x: Floats | None = None,
        names: Sequence[str] | None = None,
        categorical: Any = None,
    ) -> Panel:
        """A panel over the whole of `market`, with the features `x` or with none."""
        nothing = np.empty((*market.shape, 0), np.float32)
        panel = cls(market, nothing, (), np.zeros(0, bool), sealed(market.eligible), market.traded)
        return panel if x is None else panel.with_features(x, names, categorical)

    def with_features(
        self, x: Floats, names: Sequence[str] | None = None, categorical: Any = None
    ) -> Panel:
        """The same panel with other features. One that keeps its name keeps its flag."""
        x = np.asarray(x)
        if x.ndim != 3 or x.shape[:2] != self.market.shape:
            raise ValueError(
                f"Features must have shape {(*self.market.shape, 'F')}, not {x.shape}."
            )
        names = tuple(f"x{i}" for i in range(x.shape[2])) if names is None else tuple(names)
        if len(names) != x.shape[2]:
            raise ValueError(f"{len(names)} names were given for {x.shape[2]} features.")
        if categorical is None:
            flags = dict(zip(self.names, self.categorical, strict=True))
            categorical = [flags.get(name, False) for name in names]
        x = x if x.dtype.kind == "f" else x.astype(np.float32)
        return replace(self, x=sealed(x), names=names, categorical=np.asarray(categorical, bool))

    def table(self, mask: Bools | None = None) -> Floats:
        """The features of the cells in `mask` (default: the eligible), one row each, by date."""
        return self.x[self.eligible if mask is None else mask]

    def informed(self, mask: Bools | None = None) -> Bools:
        """The cells in `mask` (default: the eligible) that have any feature yet."""
        informed = np.zeros(self.market.shape, bool)
        dates, symbols = np.nonzero(self.eligible if mask is None else mask)
        for feature in range(len(self.names)):
            known = np.isfinite(self.x[dates, symbols, feature])
            informed[dates[known], symbols[known]] = True
            dates, symbols = dates[~known], symbols[~known]
        return informed

    def windows(self, k: int, mask: Bools | None = None) -> Floats:
        """Each cell's last `k` rows of features, oldest first; NaN before the first bar.

        Shape (dates, symbols, k, features), or (cells, k, features) for the cells in `mask`.
        """
        if mask is None:
            padding = np.full((k - 1, *self.x.shape[1:]), np.nan, self.x.dtype)
            padded = np.concatenate([padding, self.x])
            return np.lib.stride_tricks.sliding_window_view(padded, k, axis=0).swapaxes(2, 3)
        dates, symbols = np.nonzero(mask)
        rows = dates[:, None] + np.arange(1 - k, 1)
        windows = self.x[np.maximum(rows, 0), symbols[:, None]]
        windows[rows < 0] = np.nan
        return windows

    def map_rows(self, transform: Callable[[Floats], Any], mask: Bools | None = None) -> Floats:
        """Apply `transform` to the table of the cells in `mask` (default: the wanted), in batches.

        Returns (dates, symbols, outputs), or (dates, symbols) if `transform` gives one number a
        row, with NaN outside the mask.
        """
        dates, symbols = np.nonzero(self.wanted if mask is None else mask)
        mapped = None
        for first in range(0, len(dates), _ROWS_AT_ONCE):
            cells = dates[first : first + _ROWS_AT_ONCE], symbols[first : first + _ROWS_AT_ONCE]
            rows = np.asarray(transform(self.x[cells]))
            mapped = self._blank(rows) if mapped is None else mapped
            mapped[cells] = rows
        if mapped is None:
            # No cell is wanted, but later stages still need to know the width.
            return self._blank(np.asarray(transform(np.zeros((1, len(self.names)), self.x.dtype))))
        return mapped

    def cut(self, stop: int) -> Panel:
        """The first `stop` bars, with no way back to the rest."""
        return self._taken(self.market.cut(stop), np.s_[:stop])

    def only(self, position: int) -> Panel:
        """The symbol in this column, alone."""
        market = self.market.select([self.market.symbols[position]])
        return self._taken(market, np.s_[:, position : position + 1])

    def _taken(self, market: Market, part: Any) -> Panel:
        x, eligible, wanted = (
            sealed(array[part]) for array in (self.x, self.eligible, self.wanted)
        )
        return replace(self, market=market, x=x, eligible=eligible, wanted=wanted)

    def _blank(self, rows: Floats) -> Floats:
        dtype = np.float64 if rows.ndim == 1 else self.x.dtype
        return np.full((*self.market.shape, *rows.shape[1:]), np.nan, dtype)


@dataclass(frozen=True, eq=False)
class Target:
    """Training labels of shape (dates, symbols). Row t is known `horizon` + 1 bars after t.

    By default a label is the return over `horizon` bars from the next fill. It is NaN where it is
    not yet known at the fit date, before row `start`, where the training window opens, and on
    cells that are not to be trained on. `validation` and `half_life` are the study's.
    """

    values: Floats
    horizon: int = 1
    start: int = 0
    validation: float = 0
    half_life: float | None = None
    # The price of the next bar at which the label starts: "open" or "close".
    fill: str = "open"

    @property
    def known(self) -> Bools:
        """The cells to train on: `panel.table(known)` goes with `values[known]`."""
        return np.isfinite(self.values)

    @property
    def weights(self) -> Floats:
        """Shaped like `values`: 1 for the latest labels, halved for each `half_life` of age."""
        rows = np.arange(len(self.values))
        ages = (rows[self.known.any(axis=1)].max(initial=0) - rows).clip(0)
        weights = 0.5 ** (ages / (self.half_life or np.inf))
        return np.broadcast_to(weights[:, None], self.values.shape)

    def split(
        self, dates: Ints | None = None, share: float | None = None
    ) -> tuple[slice, slice] | None:
        """The rows of `panel.table(known)` to train on, and those of the last dates to hold out.

        Rows whose labels are not known by the first held-out date are in neither. For another
        table, `dates` gives each of its rows' row in the panel, in order. `share` defaults to
        `validation`. None if that is 0, or if nothing would be left to train on.
        """
        dates = np.nonzero(self.known)[0] if dates is None else dates
        share = self.validation if share is None else share
        days = np.unique(dates)
        if (position := int(len(days) * (1 - share))) >= len(days):
            return None
        stop, first = dates.searchsorted([days[position] - self.horizon, days[position]]).tolist()
        return (slice(0, stop), slice(first, len(dates))) if stop else None

    @classmethod
    def of(
        cls,
        market: Market,
        horizon: int = 1,
        start: int = 0,
        mask: Bools | None = None,
        fill: str = "open",
    ) -> Target:
        """The labels that `market` alone can give, on the cells in `mask` (default: eligible).

        Row t is open(t + 1 + horizon) / open(t + 1) - 1, or the same of the closes if `fill` is
        "close" or there are no opens.
        """
        fill = fill if market.has(fill) else "close"
        price = market.array(fill)
        values = np.full(market.shape, np.nan)
        stop = max(start, len(market) - 1 - horizon)
        values[start:stop] = price[start + 1 + horizon :] / price[start + 1 : stop + 1] - 1
        values[start:][~(market.eligible if mask is None else mask)[start:]] = np.nan
        return cls(sealed(values), horizon, start, fill=fill)
