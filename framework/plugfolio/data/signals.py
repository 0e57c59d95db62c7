"""Reads scores that were made elsewhere."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats, Ints
from plugfolio.data.calendar import is_intraday
from plugfolio.data.companions import symbol_columns, value_header
from plugfolio.data.dates import DAY, Stamps
from plugfolio.data.layout import long_form, with_constant
from plugfolio.data.market import Market
from plugfolio.data.reader import Reader
from plugfolio.data.sources import Data
from plugfolio.data.stamps import row_stamps, utc_offsets
from plugfolio.data.table import InputTable
from plugfolio.data.zones import on_clock_of
from plugfolio.errors import InputError

if TYPE_CHECKING:
    from plugfolio.data.settings import ReadSettings

_LONG_WEEKEND = 3 * DAY


def load_signals(source: Data, market: Market, settings: ReadSettings | None = None) -> Floats:
    """Scores as (dates, symbols). NaN where there is no row, which abstains.

    The table is long (date, symbol, score) or has a column for each symbol. A score dated when
    the market was closed counts at the next bar, unless that bar has a later one.
    """
    tables = [long_form(table, "score") for table in Reader(settings).tables(source)]
    if len(market.symbols) == 1:
        tables = [
            table if "symbol" in table.roles else with_constant(table, "symbol", market.symbols[0])
            for table in tables
        ]
    parts = []
    for number, (table, columns) in enumerate(
        zip(tables, symbol_columns(tables, market), strict=True)
    ):
        stamps, rows = _bars_of(table, market)
        used = np.flatnonzero((rows >= 0) & (columns >= 0))
        values = table.where((rows >= 0) & (columns >= 0)).numbers(value_header(table, "score"))
        cells = rows[used] * len(market.symbols) + columns[used]
        part = {"cell": cells, "stamp": stamps[used], "score": values, "table": number}
        parts.append(pd.DataFrame(part, used).dropna())
    given = pd.concat(parts)
    if given.empty:
        raise InputError(
            f"{tables[0].source} has no score on any date of the prices, which run from "
            f"{market.dates[0].date()} to {market.dates[-1].date()}. Date each by its decision day."
        )
    filled = np.zeros(market.shape, bool)
    filled.ravel()[given["cell"]] = True
    if filled.sum() < len(given):
        given = given.drop_duplicates(["cell", "stamp", "score"]).sort_values(
            "stamp", kind="stable"
        )
        for row in given[given.duplicated(["cell", "stamp"])].head(1).itertuples():
            table, symbol = tables[row.table], market.symbols[row.cell % len(market.symbols)]
            cause = f"disagrees with another row of {symbol} on that date"
            fault = table.fault(row.Index, value_header(table, "score"), cause)
            raise InputError(f"{fault} Keep one score for each.")
    scores = np.full(market.shape, np.nan)
    scores.ravel()[given["cell"]] = given["score"]
    return scores


def _bars_of(table: InputTable, market: Market) -> tuple[Stamps, Ints]:
    """Each row's time, and the bar at whose close it counts, or -1."""
    stamps, dates = row_stamps(table), market.dates.to_numpy()
    days = stamps.astype("M8[D]")
    if not is_intraday(market.dates):
        stamps = days.astype(stamps.dtype)
    elif (stamps != days)[~np.isnat(stamps)].any():
        stamps = on_clock_of(market.dates, market.utc_offsets, stamps, utc_offsets(table, stamps))
    elif not np.isin(stamps, dates).any():
        # A score dated only by its day may have used that day's close.
        last = dates[dates.searchsorted(days + DAY) - 1]
        stamps = np.where(last.astype("M8[D]") == days, last, stamps)
    rows = dates.searchsorted(stamps)
    inside = (rows < len(dates)) & (stamps >= dates[0] - _LONG_WEEKEND)
    return stamps, np.where(inside, rows, -1)
