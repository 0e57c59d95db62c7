"""The `ohlcv` features."""

from collections.abc import Sequence

import plugfolio

from .bars import BarFormulas

_FORMULAS = {
    **{f"{price}_change": f"$bar_return + $bar_{price}" for price in ("open", "high", "low")},
    "close_change": "$bar_return",
    "volume_change": "Log($bar_volume / Mean($bar_volume, 20))",
}


@plugfolio.checked
class Ohlcv(BarFormulas):
    """The log of each price over the last traded close, and of the volume over its 20-bar mean.

    A column that the market lacks is left out. NaN where a symbol did not trade.
    """

    def __init__(self, only: Sequence[str] | None = None) -> None:
        super().__init__(_FORMULAS, only=only)
