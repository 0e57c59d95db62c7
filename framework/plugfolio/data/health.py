"""Looks for faults in a market. It reads all dates at once, so it informs and never trades."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Ints
from plugfolio.data.calendar import periods_per_year
from plugfolio.data.instruments import instruments
from plugfolio.data.market import Market
from plugfolio.errors import listed

# A kind, a column or None, a row or None, and a sentence.
Finding = tuple[str, Any, Any, str]

SUSPECT_KINDS = ("corrupt", "false adjustment", "unadjusted split", "jump", "impossible bar")
SUSPECT_KINDS += ("stray price",)  # type: ignore[assignment]
# These are everyday in a large market, so only the longest of each are listed.
_COMMON_KINDS = ("stale", "zero volume", "gap", "late start", "early end")
_KINDS = (*SUSPECT_KINDS, "duplicate", "survivorship", *_COMMON_KINDS, "spelling", "no sector")
_MOST_OF_A_COMMON_KIND = 10
_CELLS_AT_ONCE = 4_000_000
_NOTABLE, _JUMP, _CORRUPT_JUMPS = 1.28, 1.8, 10
_SPLITS = np.array([1.5, 2, 3, 4, 5, 7, 8, 10, 15, 20])
_SPLIT_TOLERANCE = 0.03
_FREE_BARS_AFTER_LISTING = 5
_STALE_BARS = 10
_ENOUGH_BARS = 20
_ENOUGH_ENDED = 3
_LONGEST_HOLIDAY = pd.Timedelta(days=21)


def check(market: Market, everything: bool = False) -> pd.DataFrame:
    """One row for each finding: `kind`, `symbol`, `date` and `detail`, the gravest kinds first.

    `symbol` is empty and `date` is NaT where a finding is not about one. Halts and the like are
    listed for the first few symbols and counted for the rest, unless `everything` is asked for.
    """
    whole = (_twins, _survivorship, _lost_fundamentals, _closures, _coverage, _labels)
    found = [_named(market, finding) for look in whole for finding in look(market)]
    for part in _parts(market):
        for look in (_jumps, _impossible_bars, _stray_prices, _stale, _gaps):
            found += [_named(part, finding) for finding in look(part)]
    rows = []
    for kind in _KINDS:
        alike = [finding for finding in found if finding[0] == kind]
        if kind in _COMMON_KINDS and len(alike) > _MOST_OF_A_COMMON_KIND + 1 and not everything:
            rest = f"{len(alike) - _MOST_OF_A_COMMON_KIND:,} more symbols have this finding."
            alike[_MOST_OF_A_COMMON_KIND:] = [(kind, "", pd.NaT, rest)]
        rows += alike
    findings = pd.DataFrame(rows, columns=["kind", "symbol", "date", "detail"])
    return findings.astype({"kind": str, "symbol": str, "date": market.dates.dtype, "detail": str})


def _named(market: Market, finding: Finding) -> Finding:
    kind, column, row, detail = finding
    symbol = "" if column is None else market.symbols[column]
    return kind, symbol, pd.NaT if row is None else market.dates[row], detail


def _parts(market: Market) -> Iterator[Market]:
    """The market itself or, if it is large, some symbols at a time over their own years."""
    count = -(-len(market) * len(market.symbols) // _CELLS_AT_ONCE)
    if count <= 1:
        yield market
        return
    first, stop = market.spans
    # Symbols that start and end at about the same time go together.
    order = np.lexsort((stop, first * int(count**0.5) // len(market)))
    for columns in np.array_split(order, min(count, len(order))):
        yield market.window(first[columns].min(), stop[columns].max(), np.sort(columns))


def suspect_bars(market: Market, findings: pd.DataFrame) -> Bools:
    """True on each bar whose price, or return since the bar before, is in doubt."""
    suspect = np.zeros(market.shape, bool)
    findings = findings[findings["kind"].isin(SUSPECT_KINDS)]
    rows = market.dates.get_indexer(pd.DatetimeIndex(findings["date"]))
    columns = pd.Index(market.symbols).get_indexer(findings["symbol"])
    inside = (rows >= 0) & (columns >= 0)
    suspect[rows[inside], columns[inside]] = True
    corrupt = columns[(findings["kind"] == "corrupt").to_numpy() & (columns >= 0)]
    suspect[:, corrupt] = market.block("traded", slice(None), corrupt)
    return suspect


def _jumps(market: Market) -> Iterator[Finding]:
    returns = market.array("returns")
    daily = periods_per_year(market.dates) > 200
    jump = _JUMP if daily else _JUMP**2
    rows, columns = _marks((returns > _NOTABLE - 1) | (returns < 1 / _NOTABLE - 1))
    sizes = np.abs(np.log1p(returns[rows, columns]))
    counts = np.bincount(columns[sizes > np.log(jump)], minlength=len(market.symbols))
    for column in np.flatnonzero(counts >= _CORRUPT_JUMPS):
        moves = returns[:, column]
        detail = (
            f"{counts[column]} jumps, from {np.nanmin(moves):+.0%} to {np.nanmax(moves):+,.0%}."
        )
        yield "corrupt", column, int(np.nanargmax(moves)), detail
    # What the holders of a delisted stock received is no fault, however little.
    sound = (counts[columns] < _CORRUPT_JUMPS) & ~market.cells("delisted", rows, columns)
    # Beijing's limit of 30% is too wide to tell a split by.
    limited = [
        daily and one.kind == "cn-stock" and one.code[-2:] != "BJ" for one in instruments(market)
    ]
    for row, column in zip(rows[sound], columns[sound], strict=True):
        if finding := _judge_move(market, row, column, daily, limited[column]):
            yield finding


def _judge_move(
    market: Market, row: int, column: int, daily: bool, limited: bool
) -> Finding | None:
    jump = _JUMP if daily else _JUMP**2
    earlier = np.flatnonzero(market.traded[:row, column])
    before, missed = earlier[-1], row - 1 - earlier[-1]
    raw = market.array("raw_close")[:, column]
    ratio, raw_ratio = 1 + market.array("returns")[row, column], raw[row] / raw[before]
    size = max(ratio, 1 / ratio)
    move = f"The adjusted close moves {ratio - 1:+,.0%}"
    if abs(np.log(raw_ratio)) < abs(np.log(ratio)) / 2:
        return (
            "false adjustment",
            column,
            row,
            f"{move} while the close moves {raw_ratio - 1:+.0%}.",
        )
    if limited and (len(earlier) < _FREE_BARS_AFTER_LISTING or (missed and ratio > 1)):
        # New and restructured A-shares trade without a limit, and do double.
        return None
    others = market.array("returns")[row]
    crash = np.count_nonzero(others < -0.05) > max(5, np.isfinite(others).sum() / 2)
    if crash and not missed and 1 / jump**2 < ratio < 1:
        return None
    # A split is all there at the open, whereas news goes on moving the price through the day.
    opening = market.array("raw_open")[row, column] if market.has("raw_open") else np.nan
    overnight = ratio * opening / raw[row] if opening > 0 else ratio
    quiet = abs(np.log(overnight / ratio)) < 0.1
    splits = _SPLITS if ratio < 1 else _SPLITS[1:]
    is_round = np.abs(np.log(max(overnight, 1 / overnight) / splits)).min() < _SPLIT_TOLERANCE
    if not missed and ratio < 1 and limited:
        return "unadjusted split", column, row, f"{move}, past any price limit."
    if not missed and quiet and ((is_round and (daily or size > _JUMP)) or ratio < 1 / jump):
        return "unadjusted split", column, row, f"{move} overnight, as on a split or a spin-off."
    if size > jump:
        return "jump", column, row, move + (" after a gap." if missed else ".")
    return None


def _impossible_bars(market: Market) -> Iterator[Finding]:
    if not (market.has("raw_high") and market.has("raw_low")):
        return
    close, high, low = (market.array(f"raw_{name}") for name in ("close", "high", "low"))
    opening = market.array("raw_open") if market.has("raw_open") else close
    wrong = (close > high) | (close < low) | (opening > high) | (opening < low)
    for row, column in zip(*_marks(wrong & market.traded), strict=True):
        bar = [prices[row, column] for prices in (opening, high, low, close)]
        if np.nanmax(bar) > bar[1] * 1.0001 or np.nanmin(bar) < bar[2] / 1.0001:
            detail = "Open {:g}, high {:g}, low {:g} and close {:g} cannot all hold.".format(*bar)
            yield "impossible bar", column, row, detail


def _stray_prices(market: Market) -> Iterator[Finding]:
    """An open, high or low far from both that bar's close and the one before."""
    if not (names := [name for name in ("open", "high", "low") if market.has(name)]):
        return
    close, found = market.array("raw_close"), set()
    jump = _JUMP if periods_per_year(market.dates) > 200 else _JUMP**2
    for name in names:
        ratios = market.array(f"raw_{name}") / close
        far = ((ratios > jump) | (ratios < 1 / jump)) & market.traded
        for row, column in zip(*_marks(far), strict=True):
            # A first day has no close before it, and can be wild.
            overnight = ratios[row, column] * (1 + market.array("returns")[row, column])
            size = abs(
                np.log(ratios[row, column]) / 2 if np.isnan(overnight) else np.log(overnight)
            )
            if size > np.log(jump) and (row, column) not in found:
                found.add((row, column))
                price = market.array(f"raw_{name}")[row, column]
                detail = f"The {name} is {price:g} and the close {close[row, column]:g}."
                yield "stray price", column, row, detail


def _twins(market: Market) -> Iterator[Finding]:
    """Symbols with the same return on some sampled days are compared in full."""
    alike: Counter[tuple[int, int]] = Counter()
    for row in np.unique(np.linspace(1, len(market) - 1, min(100, len(market) - 1)).astype(int)):
        before, close = market.block("close", slice(row - 1, row + 1))
        order = np.argsort(close / before, kind="stable")
        ordered = (close / before)[order]
        for at in np.flatnonzero((np.diff(ordered) < 1e-7) & (ordered[1:] != 1)):
            alike[min(order[at : at + 2]), max(order[at : at + 2])] += 1
    for first, second in sorted(pair for pair, days in alike.items() if days > 2):
        one, other = market.window(0, len(market), [first, second]).array("returns").T
        same = np.abs(one - other)[(one != 0) & np.isfinite(one + other)] < 1e-5
        if len(same) >= _ENOUGH_BARS and same.mean() > 0.9:
            detail = f"Has the returns of {market.symbols[first]}: one stock under two symbols."
            yield "duplicate", second, None, detail


def _survivorship(market: Market) -> Iterator[Finding]:
    symbols, years = len(market.symbols), (market.dates[-1] - market.dates[0]).days / 365.25
    ended = int((~market.block("traded", slice(-_ENOUGH_BARS, None)).any(axis=0)).sum())
    if not market.simulated and symbols >= 10 and years >= 2 and ended < symbols / 100:
        detail = (
            f"{ended or 'None'} of {symbols} symbols stopped trading in {years:.0f} years. "
            "If these are today's survivors, every result is too good."
        )
        yield "survivorship", None, None, detail


def _lost_fundamentals(market: Market) -> Iterator[Finding]:
    """Figures that the symbols which stopped trading mostly lack, and the others mostly have."""
    last = np.maximum(market.spans[1] - 1, 0)
    ended, columns = last < len(market) - _ENOUGH_BARS, np.arange(len(last))
    if min(ended.sum(), (~ended).sum()) < _ENOUGH_ENDED:
        return
    lacking = {}
    for name in market.fundamentals:
        known = np.isfinite(market.cells(name, last, columns))
        if known[ended].mean() < known[~ended].mean() / 3:
            lacking[name] = known[ended].sum(), known[~ended].mean()
    for had, share in list(lacking.values())[:1]:
        detail = (
            f"{listed(lacking, 3)}: known for {had} of the {ended.sum()} symbols that stopped "
            f"trading, and for {share:.0%} of the rest. A model that needs them picks survivors."
        )
        yield "survivorship", None, None, detail


def _stale(market: Market) -> Iterator[Finding]:
    for column, _, length, first in _longest_runs(market.array("returns") == 0):
        if length >= _STALE_BARS:
            yield "stale", column, first, f"The close does not move for {length} bars."
    if market.has("volume"):
        volume = market.array("volume")
        empty = (volume == 0) & np.isfinite(market.array("raw_close")) & (volume > 0).any(axis=0)
        for column, total, _, first in _longest_runs(empty):
            yield "zero volume", column, first, f"Bars with a price but no volume: {total:,}."


def _gaps(market: Market) -> Iterator[Finding]:
    priced = np.isfinite(market.array("raw_close"))
    first, stop = market.spans
    rows = np.arange(len(market))[:, None]
    for column, total, length, row in _longest_runs(~priced & (rows > first) & (rows < stop)):
        yield "gap", column, row, f"Missing bars: {total:,}, of which {length:,} from this date."


def _closures(market: Market) -> Iterator[Finding]:
    steps = market.dates[1:] - market.dates[:-1]
    for row in np.flatnonzero(steps > max(_LONGEST_HOLIDAY, 3 * steps.median())).tolist():
        yield "gap", None, row, f"No symbol has a bar for the next {steps[row].days} days."


def _coverage(market: Market) -> Iterator[Finding]:
    first, stop = market.spans
    member = market.array("member")
    has_membership = not member.all()
    late = np.flatnonzero((first >= _ENOUGH_BARS) & (first < stop))
    waits = {at: int(member[: first[at], at].sum()) if has_membership else 0 for at in late}
    for column in sorted(late, key=lambda at: (-waits[at], -first[at])):
        if waits[column] >= _ENOUGH_BARS:
            detail = f"A member for {waits[column]:,} bars without prices."
            yield "late start", column, first[column], detail
        elif first[column] > 0.8 * len(market):
            yield "late start", column, first[column], "Its prices start only here."
    delisted = market.block("delisted", slice(-1, None))[0]
    for column in np.flatnonzero((first < stop) & (stop <= len(market) - _ENOUGH_BARS) & ~delisted):
        yield "early end", column, stop[column] - 1, "Its prices end here, with no delisting date."


def _labels(market: Market) -> Iterator[Finding]:
    small = [column for column, symbol in enumerate(market.symbols) if symbol.islower()]
    if 2 * len(small) < len(market.symbols):
        for column in small:
            yield "spelling", column, None, "In lower case, unlike the other symbols."
    if "sector" in market.labels:
        blank = np.flatnonzero(market.block("sector", slice(-1, None))[0] < 0)
        for column in blank.tolist():
            if market.block("sector", slice(None), slice(column, column + 1)).max() < 0:
                yield "no sector", column, None, "Has no sector on any date."


def _longest_runs(marked: Bools) -> list[list[int]]:
    """The columns with marks, most first: each, its count, and its longest run's length and row."""
    by_column = np.pad(marked.T, ((0, 0), (1, 1)))
    columns, edges = _marks(by_column[:, 1:] != by_column[:, :-1])
    columns, firsts, lengths = columns[::2], edges[::2], edges[1::2] - edges[::2]
    longest_first = np.lexsort((-lengths, columns))
    longest = longest_first[np.unique(columns, return_index=True)[1]]
    counts = np.bincount(columns, lengths).astype(int)[columns[longest]]
    runs = np.column_stack([columns[longest], counts, lengths[longest], firsts[longest]])
    return runs[np.argsort(-counts, kind="stable")].tolist()


def _marks(marked: Bools) -> tuple[Ints, Ints]:
    """As `np.nonzero`, which is many times slower on a table with few marks."""
    return np.divmod(np.flatnonzero(marked), marked.shape[1])
