"""Prepares a market's `BarArrays`, and shares them among the accounts that trade it."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numba import njit
from numpy.typing import NDArray

from plugfolio.arrays import Bools, Floats, Ints, carry_forward
from plugfolio.data.market import Market
from plugfolio.data.packed import row_blocks
from plugfolio.engine.core.accounting import Reason
from plugfolio.engine.core.state import fixed

_RECENT_BARS = 20
_Value = TypeVar("_Value")
# From a market and its columns in the whole, some of the `BarArrays` by name.
Maker = Callable[[Market, Ints], dict[str, Floats]]
_SHARED: WeakKeyDictionary[Market, dict[str, tuple[object, Any]]] = WeakKeyDictionary()


def shared(market: Market, name: str, key: object, make: Callable[[], _Value]) -> _Value:
    """`make()`, or what it last gave for this market and name if the key is the same."""
    known = _SHARED.setdefault(market, {})
    last = known.get(name)
    if last is None or last[0] != key:
        last = known[name] = key, make()
    return last[1]


class BarLayout:
    """Where each date and symbol lies in an array. See `BarArrays`."""

    def __init__(self, market: Market, packed: bool) -> None:
        self._market, self.packed = market, packed

    @cached_property
    def spans(self) -> Ints:
        if not self.packed:
            return fixed(np.empty((0, 3)), np.int64)
        first, stop = self._market.spans
        # One more cell at each end holds what comes before and after.
        first = np.maximum(first - 1, 0)
        last = np.clip(stop, first, len(self._market) - 1)
        return fixed(np.c_[np.cumsum(last - first + 1) - 1 - last, first, last], np.int64)

    def cells(self, rows: Any, symbols: Any) -> tuple[Any, Any]:
        """The index of these rows and symbols, which broadcast against each other."""
        if not self.packed:
            return rows, symbols
        origin, first, last = self.spans[symbols].T
        return 0, origin + np.clip(rows, first, last)

    def arrays(self, make: Maker) -> dict[str, Floats]:
        """What `make` gives for the market. Packed, it gets a few columns at a time."""
        market, (dates, symbols) = self._market, self._market.shape
        if not self.packed:
            return {name: fixed(array) for name, array in make(market, np.arange(symbols)).items()}
        origin, first, last = self.spans.T
        packed: dict[str, Floats] = defaultdict(lambda: np.empty((1, origin[-1] + last[-1] + 1)))
        for block in row_blocks((symbols, dates)):
            columns, rows = np.arange(symbols)[block], np.arange(dates)
            live = (rows >= first[block, None]) & (rows <= last[block, None])
            begin = origin[block.start] + first[block.start]
            for name, part in make(market.window(0, dates, columns), columns).items():
                packed[name][0, begin : begin + np.count_nonzero(live)] = part.T[live]
        return {name: fixed(array) for name, array in packed.items()}


def closes(market: Market) -> tuple[Floats, Floats]:
    """The raw close and the adjustment factor, each carried through halts."""
    close, factor, traded = market.array("raw_close"), market.array("factor"), market.traded
    if traded.all():
        return close, factor
    return carry_forward(np.where(traded, close, np.nan)), carry_forward(factor, traded)


def opens(market: Market) -> Floats:
    return _or_close(market, market.array("raw_open"))


def ranges(market: Market) -> dict[str, Floats]:
    opening, close = market.array("raw_open"), market.array("raw_close")
    high = market.array("raw_high") if market.has("high") else np.fmax(opening, close)
    low = market.array("raw_low") if market.has("low") else np.fmin(opening, close)
    return {"high": _or_close(market, high), "low": _or_close(market, low)}


def _or_close(market: Market, prices: Floats) -> Floats:
    """A bar without an open fills at its close, after its range."""
    missing = np.isnan(market.array("raw_open")) & market.traded
    return np.where(missing, market.array("raw_close"), prices) if missing.any() else prices


def usual_volume(market: Market) -> Floats:
    """The mean of each symbol's last 20 volumes up to each close; infinite if it has had none."""
    volume = market.array("volume")
    return _recent_mean(fixed(volume), fixed(market.traded & (volume > 0), bool), np.inf)


def impact_scale(market: Market) -> Floats:
    """Recent volatility over the root of the usual volume, at each close. See `price_impact`."""
    close = market.array("raw_close") * market.array("factor")
    returns = np.full(market.shape, np.nan)
    returns[1:] = close[1:] / carry_forward(np.where(market.traded, close, np.nan))[:-1] - 1
    known = fixed(market.traded & ~np.isnan(returns), bool)
    variance = _recent_mean(fixed(returns**2), known, 0.0)
    return np.sqrt(np.maximum(variance, 0) / usual_volume(market))


def closures(market: Market, settle_after: Ints) -> Ints:
    """0 where a symbol can be traded, and else the `Reason` why not."""
    closed = _halts(fixed(market.traded, bool), settle_after)
    closed[market.array("delisted")] = Reason.DELISTED
    if market.has("delisting_return"):
        for rows in row_blocks(market.shape):
            closed[rows][np.isfinite(market.block("delisting_return", rows))] = Reason.PAID_OUT
    return fixed(closed, np.int8)


@njit(cache=True, nogil=True)
def _halts(traded: Bools, settle_after: Ints) -> NDArray[np.int8]:
    closed, last = np.zeros(traded.shape, np.int8), np.zeros(traded.shape[1], np.int64)
    for row in range(len(traded)):
        for symbol in range(len(last)):
            if traded[row, symbol]:
                last[symbol] = row
            elif row - last[symbol] < settle_after[symbol]:
                closed[row, symbol] = Reason.HALTED.value
            else:
                closed[row, symbol] = Reason.NO_PRICE.value
    return closed


@njit(cache=True, nogil=True, error_model="numpy")
def _recent_mean(values: Floats, known: Bools, blank: float) -> Floats:
    """The mean of each column's last 20 known values up to each row; `blank` before the first."""
    rows, symbols = values.shape
    mean, recent = np.empty((rows, symbols)), np.zeros((_RECENT_BARS, symbols))
    total, seen = np.zeros(symbols), np.zeros(symbols, np.int64)
    for row in range(rows):
        for symbol in range(symbols):
            if known[row, symbol]:
                oldest = seen[symbol] % _RECENT_BARS
                total[symbol] += values[row, symbol] - recent[oldest, symbol]
                recent[oldest, symbol] = values[row, symbol]
                seen[symbol] += 1
            count = min(seen[symbol], _RECENT_BARS)
            mean[row, symbol] = total[symbol] / count if count else blank
    return mean
