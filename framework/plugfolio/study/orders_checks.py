"""Whether the end of the data is fit to place real orders on."""

import datetime as dt

import numpy as np
import pandas as pd

from plugfolio.data.market import Market
from plugfolio.errors import InputError, listed

# The last bar is compared with this many before it, so that a second bad download is caught too.
_BARS_TO_COMPARE = 5
_MOST_MISSING = 0.1
# A half day trades about a third of the usual volume.
_LEAST_VOLUME = 0.15
_FEWEST_VOLUMES = 5
_LONG_WEEKEND = pd.Timedelta(days=5)


def refuse_partial_day(market: Market, confirm: dt.date | str | None) -> None:
    """A symbol without a price has no score, so a half-downloaded day would sell it."""
    day = market.dates[-1].date()
    recent = market.window(max(len(market) - 1 - _BARS_TO_COMPARE, 0), len(market))
    fault = len(recent) > 1 and (_missing_symbols(recent) or _missing_volume(recent))
    if fault and str(confirm)[:10] != str(day):
        raise InputError(
            f"The last day, {day}, looks partial: {fault}. Download it again. If the market really "
            f'was so, give --confirm {day} (in Python, confirm="{day}").'
        )


def last_priced(market: Market, symbols: pd.Series) -> pd.DatetimeIndex:
    """The last bar on which each of `symbols` traded."""
    traded = market.block("traded", slice(0, len(market)), np.array(market.positions(symbols), int))
    return market.dates[len(market) - 1 - traded[::-1].argmax(axis=0)]


def stale_data(market: Market, orders: pd.DataFrame) -> list[str]:
    """Sentences on a last bar that is not recent, and on prices from before it."""
    dates, notes = market.dates, []
    age = pd.Timestamp.now() - dates[-1]
    if age > _LONG_WEEKEND + (dates[-1] - dates[0]) / len(dates) and not market.simulated:
        notes.append(f"The data is old: its last bar was {age.days:,} days ago. Update it first.")
    stale = orders[orders["priced"] < dates[-1]].drop_duplicates("symbol")
    if len(stale):
        named = (f"{row.symbol} ({row.priced.date()})" for row in stale.itertuples())
        notes.append(f"Stale prices, from before the last bar: {listed(named, most=20)}.")
    return notes


def _missing_symbols(recent: Market) -> str:
    eligible = recent.eligible
    counts = eligible.sum(axis=1)
    fullest = counts.argmax()
    if counts[-1] >= (1 - _MOST_MISSING) * counts[fullest]:
        return ""
    gone = np.array(recent.symbols)[eligible[fullest] & ~eligible[-1]]
    return (
        f"{counts[-1]:,} symbols are members with a price, against {counts[fullest]:,} on "
        f"{recent.dates[fullest].date()} (missing: {listed(gone)})"
    )


def _missing_volume(recent: Market) -> str:
    is_daily = recent.dates.normalize().is_unique
    if not (is_daily and recent.has("volume")):
        return ""
    volume = recent.array("volume")
    volume = volume[:, (volume > 0).all(axis=0)]
    if volume.shape[1] < _FEWEST_VOLUMES:
        return ""
    share = np.median(volume[-1] / np.median(volume[:-1], axis=0))
    return f"volumes are {share:.0%} of the days' before" if share < _LEAST_VOLUME else ""
