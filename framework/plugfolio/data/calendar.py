"""How long a bar is, and how many make a year."""

import numpy as np
import pandas as pd

_YEAR = 365.25
_ORDINARY_COUNTS = (52, 26, 12, 4, 2, 1)
# Holidays take this much from an ordinary year at most, over half a year or more.
_HOLIDAYS = 1.1
_HALF_A_YEAR = 180


def periods_per_year(dates: pd.DatetimeIndex, trading_days: int = 252) -> float:
    """Bars in a year: the usual count for an ordinary calendar, and else by the time elapsed."""
    days = dates.normalize().unique()
    if len(days) < 2:
        return float(trading_days * max(len(dates), 1))
    gaps = np.diff(days.to_numpy()) / np.timedelta64(1, "D")
    spacing, elapsed = np.median(gaps), gaps.sum()
    bars_a_day = float(np.median(dates.normalize().value_counts()))
    if spacing > 4:
        usual: float = min(_ORDINARY_COUNTS, key=lambda count: abs(np.log(count * spacing / _YEAR)))
    else:
        usual = (365 if np.mean(days.day_of_week >= 5) > 0.25 else trading_days) * bars_a_day
    actual = float(len(dates) / len(days) * len(gaps) * _YEAR / elapsed)
    # A weekend or a holiday sways a short run of daily bars.
    telling = elapsed >= _HALF_A_YEAR or (spacing > 1 and len(gaps) > 4)
    return actual if telling and max(usual / actual, actual / usual) > _HOLIDAYS else usual


def is_intraday(dates: pd.DatetimeIndex) -> bool:
    return not dates.is_normalized
