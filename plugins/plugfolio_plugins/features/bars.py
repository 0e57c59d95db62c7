"""The scale-free series that `technical` and `ohlcv` are made from."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

import plugfolio

WindowBars = Annotated[int, Field(ge=1, le=10_000)]

# A mean price this far from the close, in logs, shows that amount and volume have unlike units.
_FURTHEST_VWAP = 0.5
_SHARE_COUNTS = ("float_shares", "total_shares")


class BarFormulas(plugfolio.FormulaSet):
    """Formulas in float32 that read the columns of `scale_free`."""

    optional = True
    working_type = np.float32

    def __call__(self, market: plugfolio.Market) -> Any:
        with np.errstate(all="ignore"):
            return super().__call__(market.with_columns(scale_free(market)))


def scale_free(market: plugfolio.Market) -> dict[str, plugfolio.Floats]:
    """The series that the market's columns allow, in float32."""
    has, column = market.has, market.array

    def ratio(above: plugfolio.Floats, below: plugfolio.Floats) -> plugfolio.Floats:
        return np.divide(above, below, out=np.empty(market.shape, np.float32))

    close, change = column("close"), np.log1p(column("returns"), dtype=np.float32)
    moved = np.isfinite(change)
    counted = moved & market.eligible
    means = np.where(counted, change, 0).sum(axis=1, dtype=float) / counted.sum(axis=1)
    series = {
        # The log return from the last traded close, and its mean over the eligible symbols.
        "bar_return": change,
        "bar_market": np.where(moved, means.astype(np.float32)[:, None], np.nan),
        # The adjusted close over the symbol's first.
        "bar_level": ratio(close, close[market.traded.argmax(axis=0), np.arange(close.shape[1])]),
    }
    # The log of each price over the same bar's close.
    for price in filter(has, ("open", "high", "low")):
        series[f"bar_{price}"] = np.log(ratio(column(f"raw_{price}"), column("raw_close")))
    # Where levels are restated, setting one column against another would foretell splits.
    has_true_volume = has("volume") and market.true_levels
    if has_true_volume and has("amount"):
        mean_price = ratio(column("amount"), column("volume"))
        vwap = np.log(mean_price / column("raw_close").astype(np.float32))
        series["bar_vwap"] = np.where(np.abs(vwap) < _FURTHEST_VWAP, vwap, np.nan)
    if has("volume"):
        # Adjusted, so that a split is no surge.
        series["bar_volume"] = ratio(column("volume"), column("factor"))
    if has("turnover"):
        series["bar_turnover"] = column("turnover")
    elif has_true_volume and (shares := next(filter(has, _SHARE_COUNTS), None)):
        series["bar_turnover"] = ratio(column("volume"), column(shares))
    return series
