"""The `liquidity` filter: the exclusions of Zhao, Qin, Liu and Zhou (2023), judged day by day."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, FiniteFloat, PositiveInt

import plugfolio

_Fraction = Annotated[float, Field(ge=0, le=1)]


@plugfolio.checked
@dataclass
class Liquidity:
    """Drops a symbol on each day that it is ST, newly listed, halted or thin.

    - ST: the market's `is_st` column is set, unless `keep_st`.
    - New: its first price is under `listed_days` calendar days old. A symbol priced on the market's
      first bar counts as old.
    - Halted: it has no bar today, or traded on under `min_traded` of the last `window` bars.
    - Thin: its mean traded value over those bars is under `min_amount`, or is among the `thinnest`
      share of the symbols that pass the other rules. A symbol without volume data is not thin.

    The paper appears to drop such stocks for its whole period, which looks ahead.
    """

    keep_st: bool = False
    listed_days: Annotated[int, Field(ge=0, le=36_500)] = 90
    window: PositiveInt = 20
    min_traded: _Fraction = 0.75
    min_amount: Annotated[FiniteFloat, Field(ge=0)] = 0.0
    thinnest: _Fraction = 0.1

    cacheable: ClassVar[bool] = True

    def first_row(self, market: plugfolio.Market, row: int) -> int:
        """The earliest bar that the mask from `row` on is made from."""
        dates = market.dates.values
        old = dates.searchsorted(dates[row] - np.timedelta64(self.listed_days, "D"), "right") - 1
        return max(min(int(old), row - self.window), 0)

    def mask(self, market: plugfolio.Market) -> plugfolio.Bools:
        """True, in shape (dates, symbols), where a symbol may be traded on that close."""
        listed = np.logical_or.accumulate(np.isfinite(market.array("raw_close")), axis=0)
        if market.close_before is not None:
            listed |= np.isfinite(market.close_before)
        first = listed.argmax(axis=0)
        dates = market.dates.values
        old = (first == 0) | (
            dates[:, None] - dates[first] >= np.timedelta64(self.listed_days, "D")
        )
        steady = self._recent(market.traded) >= self.min_traded * self._recent(listed)
        passed = market.eligible & old & steady
        if market.has("is_st") and not self.keep_st:
            passed &= ~(market.array("is_st") > 0)
        return passed & ~self._thin(market, passed)

    def _thin(self, market: plugfolio.Market, passed: plugfolio.Bools) -> plugfolio.Bools:
        amount = np.full(market.shape, np.nan)
        if market.has("volume"):
            amount = market.array("volume") * market.array("raw_close")
        if market.has("amount"):
            amount = np.where(market.array("amount") > 0, market.array("amount"), amount)
        elif self.min_amount and not market.has("volume"):
            raise plugfolio.InputError(
                "liquidity: min_amount needs a volume or amount column, and the market has neither."
            )
        known = amount > 0
        bars = self._recent(known)
        mean = self._recent(np.where(known, amount, 0)) / np.where(bars > 0, bars, np.nan)
        ranked = np.sort(np.where(passed, mean, np.nan), axis=1)
        counts = (~np.isnan(ranked)).sum(axis=1, keepdims=True)
        dropped = np.minimum((self.thinnest * counts).astype(int), counts - 1)
        return (mean < self.min_amount) | (mean < np.take_along_axis(ranked, dropped, axis=1))

    def _recent(self, values: plugfolio.Floats | plugfolio.Bools) -> plugfolio.Floats:
        """Each column's sum over its last `window` rows."""
        totals = values.cumsum(axis=0, dtype=float)
        totals[self.window :] -= totals[: -self.window].copy()
        return totals
