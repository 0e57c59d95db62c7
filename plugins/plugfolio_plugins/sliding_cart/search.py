"""Finds, day by day, the stocks whose recent returns another stock has been repeating."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, PositiveInt

import plugfolio
from plugfolio import Bools, Floats, Ints

# With fewer returns than this, chance alone gives a high correlation.
_FEWEST_RETURNS = 50
_PAPER_THRESHOLD, _LOWEST_THRESHOLD, _CANDIDATES_A_STOCK = 0.6, 0.4, 2
_MOST_BARS = 250
_CELLS_AT_ONCE = 2**22
_WINDOWS_AT_ONCE = 2**14


@plugfolio.checked
@dataclass(kw_only=True)
class Search:
    """The two steps of the search.

    Every `refresh` bars, each stock gets up to `max_leaders` candidates, whose returns correlate
    with its own at `history_threshold` or more over `history` bars. The paper asks that of the
    same day's returns, which a pure follower fails, so with `lagged_history` a candidate may also
    qualify at a lag, and is then tried at that lag. The default threshold is the paper's 0.6. Where
    that leaves under two candidates a stock, as in a small market, it falls for same-day pairs
    until there are two, but not below 0.4.

    Every day, each candidate's last `window` returns are slid back 1 to `max_lag` bars. Its best
    lag is a match if the correlation there reaches `window_threshold`.
    """

    history: Annotated[int, Field(ge=10, le=100 * _MOST_BARS)] = 300
    window: Annotated[int, Field(ge=3, le=_MOST_BARS)] = 10
    max_lag: Annotated[int, Field(ge=1, le=_MOST_BARS)] = 10
    history_threshold: Annotated[float, Field(ge=-1, le=1)] | None = None
    window_threshold: Annotated[float, Field(ge=-1, le=1)] = 0.65
    lagged_history: bool = True
    max_leaders: PositiveInt = 20
    refresh: Annotated[int, Field(ge=1, le=_MOST_BARS)] = 60

    def matches(self, returns: Floats, wanted: Bools, min_lag: int = 1) -> Iterator[pd.DataFrame]:
        """The matches of the `wanted` cells of (dates, symbols) returns, a refresh at a time.

        `row`, `target` and `leader` are positions; the others are `lag`, `similarity`, and the
        `historical similarity` and `lagged historical similarity` at the row `refreshed`.
        """
        rows = np.flatnonzero(wanted.any(axis=1))
        for refreshed in np.unique(rows - rows % self.refresh):
            days = rows[(refreshed <= rows) & (rows < refreshed + self.refresh)]
            targets, leaders, by_lag, allowed = self._candidates(returns, refreshed)
            allowed[:, :min_lag] = False
            asked = wanted[days[0] : days[-1] + 1].T
            pairs = np.flatnonzero(asked[targets].any(axis=1) & allowed.any(axis=1))
            if not len(pairs):
                continue
            lags, best = self._slide(returns, days, targets[pairs], leaders[pairs], allowed[pairs])
            found = np.nonzero((best >= self.window_threshold) & asked[targets[pairs]])
            pair, lag = pairs[found[0]], lags[found]
            if len(pair):
                yield pd.DataFrame(
                    {
                        "refreshed": refreshed,
                        "row": days[0] + found[1],
                        "target": targets[pair],
                        "leader": leaders[pair],
                        "lag": lag,
                        "similarity": best[found],
                        "historical similarity": by_lag[pair, 0],
                        "lagged historical similarity": by_lag[pair, lag],
                    }
                )

    def _candidates(self, returns: Floats, row: int) -> tuple[Ints, Ints, Floats, Bools]:
        """The pairs of `_closest`, and the lags at which each may be tried."""
        targets, leaders, by_lag = self._closest(returns, row)
        same_day = at_a_lag = self.history_threshold
        if same_day is None or at_a_lag is None:
            enough = np.sort(by_lag[:, 0])[-_CANDIDATES_A_STOCK * len(np.unique(targets)) :]
            same_day = max(enough.min(initial=_PAPER_THRESHOLD), _LOWEST_THRESHOLD)
            at_a_lag = _PAPER_THRESHOLD
        allowed = (by_lag[:, :1] >= same_day) | ((by_lag >= at_a_lag) & self.lagged_history)
        return targets, leaders, by_lag, allowed

    def _closest(self, returns: Floats, row: int) -> tuple[Ints, Ints, Floats]:
        """Each stock with its `max_leaders` most alike, and their correlations from lag 0 up."""
        lags, length = self.max_lag + 1, min(self.history, row + 1)
        past = trailing(returns, row, length + self.max_lag)
        known = np.isfinite(past[:, -length:]).sum(axis=1)
        live = np.flatnonzero(known >= min(_FEWEST_RETURNS, self.history // 2))
        count = len(live)
        lagged = np.empty((lags, count, length), np.float32)
        for lag in range(lags):
            lagged[lag] = _unit_with_gaps(past[live, self.max_lag - lag :][:, :length])
        parts = [(np.zeros(0, int), np.zeros(0, int), np.zeros((0, lags), np.float32))]
        step = max(_CELLS_AT_ONCE // (lags * count + 1), 64)
        most = min(self.max_leaders, count - 1)
        for first in range(0, count if most > 0 else 0, step):
            table = lagged[0, first : first + step] @ lagged.reshape(-1, length).T
            table = table.reshape(-1, lags, count)
            best = table.max(axis=1) if self.lagged_history else table[:, 0].copy()
            np.fill_diagonal(best[:, first:], -np.inf)
            target = np.arange(len(best)).repeat(most)
            leader = best.argpartition(-most, axis=1)[:, -most:].ravel()
            parts.append((live[first + target], live[leader], table[target, :, leader]))
        targets, leaders, by_lag = map(np.concatenate, zip(*parts, strict=True))
        return targets, leaders, by_lag.clip(-1, 1)

    def _slide(
        self, returns: Floats, days: Ints, targets: Ints, leaders: Ints, allowed: Bools
    ) -> tuple[Ints, Floats]:
        """Each pair's best allowed lag and its correlation, from the first day to the last."""
        span = days[-1] - days[0] + 1
        recent = trailing(returns, days[-1], span + self.max_lag + self.window - 1)
        windows = unit(sliding_window_view(recent, self.window, axis=1))
        lags, best = np.zeros((len(targets), span), int), np.full((len(targets), span), -np.inf)
        step = max(_WINDOWS_AT_ONCE // span, 1)
        for first in range(0, len(targets), step):
            part = slice(first, first + step)
            own, other = windows[targets[part], self.max_lag :], windows[leaders[part]]
            for lag in np.flatnonzero(allowed[part].any(axis=0)):
                slid = other[:, self.max_lag - lag :][:, :span]
                similarity = np.einsum("pdw,pdw->pd", own, slid)
                # Strictly better beyond rounding, so that the shortest lag wins a tie.
                better = (similarity > best[part] + 1e-12) & allowed[part, lag, None]
                np.copyto(best[part], similarity, where=better)
                np.copyto(lags[part], lag, where=better)
        return lags, best


def trailing(values: Floats, row: int, length: int) -> Floats:
    """Each symbol's `length` values up to `row`, as (symbols, length); NaN before the first bar."""
    block = np.full((values.shape[1], length), np.nan)
    part = values[max(row + 1 - length, 0) : row + 1]
    block[:, length - len(part) :] = part.T
    return block


def unit(windows: Floats) -> Floats:
    """Each window centred and of length 1, so that the product of two is their correlation.

    NaN for a window that has a gap or does not vary.
    """
    centred = np.ascontiguousarray(windows - windows.mean(axis=-1, keepdims=True))
    length = np.sqrt(np.einsum("...w,...w->...", centred, centred))
    centred /= np.where(length > 1e-12, length, np.nan)[..., None]
    return centred


def _unit_with_gaps(rows: Floats) -> Floats:
    """As `unit`, but a gap adds nothing to a product, so halts weaken a correlation."""
    known = np.isfinite(rows)
    mean = rows.sum(axis=1, where=known) / np.maximum(known.sum(axis=1), 1)
    return np.nan_to_num(unit(np.where(known, rows, mean[:, None])), copy=False)
