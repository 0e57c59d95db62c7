"""The `technical` features: what prices and volumes alone can say."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import plugfolio

from .bars import BarFormulas, WindowBars

# A smaller move than this is rounding in the adjustment factor, not a rise.
_FLAT = 1e-6
# The longest fixed window. The exponential means have forgotten all that is older.
_USUAL_BARS = 480

_VOLATILITY = "Sqrt(Mean($bar_return * $bar_return, {n}))"
_BETA = "(Mean($bar_return * $bar_market, 120) / Mean($bar_market * $bar_market, 120))"
_DIF = "(Smooth($bar_level, 10) - Smooth($bar_level, 30))"
_RANGE = "($bar_high - $bar_low)"


@plugfolio.checked
@dataclass(eq=False, repr=False)
class Technical(BarFormulas):
    """Returns, risk, oscillators, the shape of the bars and trading activity, all free of scale.

    A number in a name counts the symbol's own traded bars; `windows` are those of the slow
    returns, volatilities and turnovers. A feature whose columns the market lacks is left out. NaN
    where a symbol did not trade, and on its first few bars. `only` picks some by name.
    """

    windows: Sequence[WindowBars] = (20, 60, 120, 240)
    # Marked as newer, so that a trial that was logged without it keeps its identity.
    only: Sequence[str] = field(default=(), metadata={"newer": True})

    def __post_init__(self) -> None:
        self.windows = tuple(self.windows)
        super().__init__(_formulas(self.windows), only=self.only)

    @property
    def lookback(self) -> int:
        return min(super().lookback, max((_USUAL_BARS, *self.windows)))


# Every model of a study builds its features anew, and parsing them is most of that.
@lru_cache(maxsize=16)
def _formulas(windows: Sequence[int]) -> dict[str, plugfolio.Formula]:
    texts = {
        **_over("return_{n}", "Sum($bar_return, {n})", 1, 2, 5, *windows),
        **_over("return_lag_{n}", "Ref($bar_return, {n})", 1, 2),
        **_over("volatility_{n}", _VOLATILITY, 5, *windows),
        "shock_1": f"$bar_return / ({_VOLATILITY.format(n=20)} + {_FLAT})",
        "market_1": "$bar_market",
        "beta_120": _BETA,
        "beta_move_1": f"({_BETA} - 1) * $bar_market",
        "alpha_120": f"Mean($bar_return, 120) - {_BETA} * Mean($bar_market, 120)",
        **_over("residual_{n}", f"Mean($bar_return - {_BETA} * $bar_market, {{n}})", 1, 5),
        "psy_20": f"Mean(Ceil(Clip($bar_return - {_FLAT}, 0, 1)), 20)",
        "rsi_20": (
            f"0.5 + 0.5 * Mean($bar_return, 20) / Greater(Mean(Abs($bar_return), 20), {_FLAT})"
        ),
        "bias_20": "$bar_level / Mean($bar_level, 20) - 1",
        "dif": f"{_DIF} / $bar_level",
        "dea": f"Smooth({_DIF}, 15) / $bar_level",
        "macd": f"2 * ({_DIF} - Smooth({_DIF}, 15)) / $bar_level",
        **_over("above_low_{n}", "$bar_level / Min($bar_level, {n}) - 1", 5, 20),
        **_over("overnight_{n}", "Mean($bar_return + $bar_open, {n})", 1, 20),
        **_over("intraday_{n}", "Mean(-$bar_open, {n})", 1, 5),
        "intraday_lag_1": "Ref(-$bar_open, 1)",
        "high_1": "$bar_high",
        "low_1": "$bar_low",
        "range_1_20": f"{_RANGE} / Mean({_RANGE}, 20)",
        "volume_1_20": "Log($bar_volume / Mean($bar_volume, 20))",
        **_over("volume_{n}_480", "Log(Mean($bar_volume, {n}) / Mean($bar_volume, 480))", 20, 60),
        "volume_tilt_5": (
            "Mean($bar_level * $bar_volume, 5) / Mean($bar_volume, 5) / Mean($bar_level, 5) - 1"
        ),
        **_over("vwap_{n}", "Mean($bar_vwap, {n})", 1, 5),
        "vwap_lag_1": "Ref($bar_vwap, 1)",
        "vwap_skew_1": "$bar_vwap - ($bar_high + $bar_low) / 2",
        **_over("turnover_{n}", "Log(Mean($bar_turnover, {n}))", *windows),
    }
    return {name: plugfolio.Formula(text, name=name) for name, text in texts.items()}


def _over(name: str, formula: str, *windows: int) -> dict[str, str]:
    return {name.format(n=n): formula.format(n=n) for n in windows}
