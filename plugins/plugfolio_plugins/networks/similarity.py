"""How alike each two stocks' returns are, over the days on which both traded.

Each function takes a dates x stocks table, NaN where there is no return, and gives a symmetric
matrix: a DataFrame for a DataFrame, else an array. The diagonal is 0, and so is the similarity of
a constant series, or of a pair with no days in common.
"""

from concurrent.futures import ThreadPoolExecutor
from math import isqrt
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from joblib import cpu_count
from numba import njit
from pydantic import Field

import plugfolio
from plugfolio_plugins.networks.table import checked_table

Binning = Literal["width", "count"]
Bins = Annotated[int, Field(ge=2, le=100)] | None

_PAPER_BINS = 20
# Counting into several tables at once keeps the processor from waiting on one busy cell.
_TABLES = 4
_STOCKS_A_THREAD = 500


@plugfolio.checked
def nmi(returns: Any, bins: Bins = None, binning: Binning = "width") -> Any:
    """Normalised mutual information, 2 I(X; Y) / (H(X) + H(Y)), from 0 to 1.

    Each stock's own returns are cut into `bins` of equal "width" or equal "count". The default
    is the paper's 20, or fewer for under 1,000 days. The fewer days a pair shares, the higher its
    NMI by chance, so compare only stocks with histories of about the same length.
    """
    values = _checked_returns(returns)
    bins = default_bins(len(values)) if bins is None else bins
    days, stocks = values.shape
    # The code `bins` marks a missing day. Rows of it pad the last group of tables.
    codes = np.full((stocks + _TABLES, days), bins, np.uint8)
    for stock, series in enumerate(np.ascontiguousarray(values.T)):
        known = ~np.isnan(series)
        if known.any():
            codes[stock, known] = _bin_numbers(series[known], bins, binning)

    counts = np.arange(days + 1)
    count_log_count = counts * np.log(np.maximum(counts, 1))
    matrix = np.zeros((stocks, stocks))

    def fill(rows: plugfolio.Ints) -> None:
        tables, totals = np.zeros((_TABLES, (bins + 1) ** 2), np.uint32), np.zeros(bins, np.uint32)
        _fill_nmi(matrix, rows, codes, int(bins), count_log_count, tables, totals)

    threads = min(cpu_count(), 1 + stocks // _STOCKS_A_THREAD)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, (np.arange(first, stocks, threads) for first in range(threads))))
    return _labelled(matrix, returns)


def default_bins(days: int) -> int:
    """As many bins as leave two and a half days to a cell of the joint table, up to 20."""
    return min(_PAPER_BINS, max(2, isqrt(2 * days // 5)))


def pearson(returns: Any) -> Any:
    """Linear correlation, from -1 to 1."""
    return _labelled(_correlation(_checked_returns(returns)), returns)


def spearman(returns: Any) -> Any:
    """The correlation of ranks. A stock is ranked once over its own days, not for each pair."""
    ranks = pd.DataFrame(_checked_returns(returns)).rank().to_numpy()
    return _labelled(_correlation(ranks), returns)


def _checked_returns(returns: Any) -> plugfolio.Floats:
    values, stocks = checked_table(returns, "table of returns")
    if (infinite := np.isinf(values).any(axis=0)).any():
        raise plugfolio.InputError(
            f"The returns of {stocks[infinite.argmax()]} include an infinite one, as after a price "
            "of 0. Replace it with NaN."
        )
    return values


def _labelled(matrix: plugfolio.Floats, returns: Any) -> Any:
    if isinstance(returns, pd.DataFrame):
        return pd.DataFrame(matrix, returns.columns, returns.columns, copy=False)
    return matrix


def _bin_numbers(series: plugfolio.Floats, bins: int, binning: str) -> plugfolio.Ints:
    if binning == "width":
        edges = np.linspace(series.min(), series.max(), bins + 1)
    else:
        edges = np.quantile(series, np.linspace(0, 1, bins + 1))
    return np.searchsorted(edges[1:-1], series, side="right")


@njit(cache=True, nogil=True)
def _fill_nmi(
    matrix: plugfolio.Floats,
    rows: plugfolio.Ints,
    codes: plugfolio.Ints,
    bins: int,
    count_log_count: plugfolio.Floats,
    tables: plugfolio.Ints,
    column_totals: plugfolio.Ints,
) -> None:
    stocks, width = len(matrix), np.uint64(bins + 1)
    for i in rows:
        for group in range(i + 1, stocks, _TABLES):
            for table in range(_TABLES):
                for cell in range(tables.shape[1]):
                    tables[table, cell] = 0
            for day in range(codes.shape[1]):
                row_start = codes[i, day] * width
                for table in range(_TABLES):
                    tables[table, row_start + codes[np.uint64(group + table), day]] += 1
            for j in range(group, min(group + _TABLES, stocks)):
                value = _table_nmi(tables[j - group], count_log_count, column_totals)
                matrix[i, j] = matrix[j, i] = value


@njit(cache=True, nogil=True)
def _table_nmi(
    table: plugfolio.Ints, count_log_count: plugfolio.Floats, column_totals: plugfolio.Ints
) -> float:
    """The NMI of a flat table of joint counts, leaving out its last row and column: missing days.

    With n days, n times an entropy is n ln n less the sum of c ln c over the counts c.
    """
    bins = len(column_totals)
    days, joint, margins = 0, 0.0, 0.0
    for row in range(bins):
        row_total, row_joint = 0, 0.0
        for column in range(bins):
            count = table[np.uint64(row * (bins + 1) + column)]
            row_total += count
            column_totals[column] += count
            row_joint += count_log_count[count]
        days += row_total
        joint += row_joint
        margins += count_log_count[row_total]
    for column in range(bins):
        margins += count_log_count[column_totals[column]]
        column_totals[column] = 0
    information = count_log_count[days] + joint - margins
    # Rounding leaves a trace of information where a series is constant.
    if information <= 1e-12 * count_log_count[days]:
        return 0.0
    return min(1.0, 2 * information / (2 * count_log_count[days] - margins))


def _correlation(values: plugfolio.Floats) -> plugfolio.Floats:
    known = (~np.isnan(values)).astype(float)
    means = np.nansum(values, axis=0) / np.maximum(known.sum(axis=0), 1)
    centred = np.nan_to_num(values - means)
    # Cell (i, j) of each sum covers stock i on the days that it shares with stock j.
    days = np.maximum(known.T @ known, 1)
    sums, squares = centred.T @ known, (centred**2).T @ known
    spread = squares - sums**2 / days
    # What rounding leaves of a constant series must not pass for variance.
    spread[spread <= 1e-10 * squares] = np.inf
    matrix = (centred.T @ centred - sums * sums.T / days) / np.sqrt(spread * spread.T)
    np.fill_diagonal(matrix, 0)
    return matrix.clip(-1, 1)
