"""Where to cut the data, so that a few probes catch the most leaks."""

from collections import defaultdict

import numpy as np

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.data.market import Market
from plugfolio.walkforward.model import Fold

# How many cuts of each kind the full audit makes; a study makes one.
THOROUGH = 4
# A study's cuts may take this share of the plugin's own time, and a few tenths of a second more.
SHARE_OF_TIME = 0.1
# A cut in a small market compares few cells and costs little, so a study makes more.
_CELLS_OF_A_SMALL_MARKET = 10_000
_CELLS_OF_A_LARGE_MARKET = 200_000
_MOST_FEATURE_CUTS = 8
_DAYS_A_WEEK = 5
# A probe works through its bars again up to the cut, so in a large market a study cuts early.
_EARLY_BARS = 40
_EARLY_SHARE = 16
_FEWEST_TO_COMPARE = 5
_SYMBOLS_OF_A_SAMPLE = 24
# A leak may pay on the next bar, or only over a week or a month.
HOLDING_BARS = (1, 4, 16)


def is_small(market: Market) -> bool:
    return len(market) * len(market.symbols) <= _CELLS_OF_A_SMALL_MARKET


def is_large(market: Market) -> bool:
    """Whether probes cost enough to be rationed."""
    return len(market) * len(market.symbols) > _CELLS_OF_A_LARGE_MARKET


def spare_seconds(market: Market) -> float:
    return 0.5 if is_small(market) else 0.2


def sample(market: Market, start: int) -> Ints:
    """A few columns for a large market's built-ins to be probed on, from row `start`.

    Half are the symbols that are eligible on the most days. The others halt, list or end.
    """
    days = market.eligible[start:].sum(axis=0)
    steady = np.argsort(-days, kind="stable")[: _SYMBOLS_OF_A_SAMPLE // 2]
    others = np.setdiff1d(np.flatnonzero(days), steady)
    others = np.random.default_rng(0).permutation(others)
    broken_first = others[market.traded[start:, others].all(axis=0).argsort(kind="stable")]
    return np.union1d(steady, broken_first[: _SYMBOLS_OF_A_SAMPLE // 2])


def early_bars(market: Market, thorough: bool) -> int:
    """How many of a block's bars a cut may fall on."""
    return len(market) if thorough or is_small(market) else _EARLY_BARS


def early_cut(first: int, stop: int) -> int:
    """A row from `first` up to `stop` that costs a small part of working through them all."""
    return first + (stop - first) // _EARLY_SHARE


def earnable(market: Market, fill: str = "open") -> Floats:
    """For each bar, the log return that an order placed at its close makes over its first bar."""
    price = market.array("open" if fill == "open" and market.has("open") else "close")
    returns = np.full(market.shape, np.nan)
    returns[:-2] = np.log(price[2:] / price[1:-1])
    return returns


def feature_cuts(
    market: Market,
    columns: list[Floats],
    start: int,
    thorough: bool,
    seconds: float,
    rng: np.random.Generator,
) -> list[int]:
    """The rows at which to probe a feature that gave `columns` in `seconds`, the best first."""
    last = len(market) - 2
    gaps = np.flatnonzero(_halts(market.traded, market.traded)[: last + 1].any(axis=1))
    sample = [columns[i] for i in _pick(rng, np.arange(len(columns)), 4 * THOROUGH)]
    returns = earnable(market)

    def profitable(rows: Ints, count: int) -> list[int]:
        # A model may use a feature either way round.
        days = [
            (profits[day], int(rows[day]))
            for column in sample
            for profits in map(np.abs, _profits(column[rows], returns[rows]))
            for day in profits.argsort()[-count:]
        ]
        return [row for _, row in sorted(days, reverse=True)]

    is_slow = seconds * _MOST_FEATURE_CUTS > spare_seconds(market)
    if not thorough and (is_slow or len(columns) * market.traded.size > _CELLS_OF_A_LARGE_MARKET):
        warm = min(max(int(np.isfinite(column).any(axis=1).argmax()) for column in sample), last)
        days = np.arange(warm, early_cut(warm, last) + 1)
        gap = gaps[(gaps >= warm) & (gaps <= warm + 3 * len(days))][:1].tolist()
        return list(dict.fromkeys([*gap, *profitable(days, 1)[:1], int(days[-1])]))[:2]
    days, count = np.arange(min(start, last), last + 1), THOROUGH if thorough else 1
    listings = np.intersect1d(_listings(market), np.arange(1, last + 1))
    rows = [*_pick(rng, gaps, count), *_pick(rng, days, 1), *_pick(rng, listings, 1)]
    rows += [*profitable(days, count)[: 2 * count], *jump_cuts(market, days, 1)]
    rows += _pick(rng, days, _MOST_FEATURE_CUTS)
    return list(dict.fromkeys(rows))[: 5 * THOROUGH if thorough else _MOST_FEATURE_CUTS]


def block_cuts(
    market: Market, folds: list[Fold], thorough: bool, rng: np.random.Generator
) -> dict[int, list[int]]:
    """By fold number: rows of each kind of telling day, and some at random."""
    count = THOROUGH if thorough else 1
    edges = np.array([fold.start for fold in folds])
    inside = np.setdiff1d(np.arange(edges[0], folds[-1].stop), [fold.stop - 1 for fold in folds])
    firsts = np.intersect1d(edges, inside)
    traded, eligible = market.traded, market.eligible
    halts = np.flatnonzero(_halts(traded, eligible).any(axis=1))
    last_bars = len(market) - 1 - traded[::-1].argmax(axis=0)
    endings = last_bars[eligible[last_bars, np.arange(len(last_bars))]]
    depths = inside - edges[np.searchsorted(edges, inside, side="right") - 1]
    cheap = inside[depths < early_bars(market, thorough)]
    # A plugin that trains on unfinished labels shows only on a block's first days.
    rows = _pick(rng, firsts, count)
    for candidates in (np.setdiff1d(halts, edges), endings):
        preferred = _pick(rng, np.intersect1d(candidates, cheap), count)
        rows += preferred or _pick(rng, np.intersect1d(candidates, inside), count)
    if thorough or is_small(market):
        rows += _pick(rng, np.intersect1d(_listings(market), inside), count)
        # Some leaks show on one day of the week alone. A block's first days are the cheapest.
        rows += inside[:_DAYS_A_WEEK].tolist()
    rows += _pick(rng, np.setdiff1d(cheap, rows), max(2 * (count - 1), 3 * count - len(set(rows))))
    cuts = defaultdict(list)
    for row in sorted(set(rows)):
        cuts[folds[np.searchsorted(edges, row, side="right") - 1].number].append(row)
    return dict(cuts)


def profit_cuts(scores: Floats, returns: Floats, rows: Ints, count: int) -> list[int]:
    """Of `rows`, those on which the scores did best: a leak that matters earns where it leaks."""
    return [
        int(row)
        for profits in _profits(scores, returns)
        for row in rows[profits.argsort()[-count:]]
    ]


def jump_cuts(market: Market, rows: Ints, count: int) -> list[int]:
    """The days before the largest falls and rises, which a rare peek is most likely to be for."""
    moves = np.nan_to_num(market.array("returns")[rows + 1]) * market.eligible[rows]
    extremes = (moves.min(axis=1), -moves.max(axis=1))
    return [int(row) for extreme in extremes for row in rows[extreme.argsort()[:count]]]


def scored_cuts(scores: Floats, start: int, count: int, rng: np.random.Generator) -> list[int]:
    """Days on which a sparse model gave scores, since a cut on any other day would see nothing."""
    scored = (np.nan_to_num(scores[:-1]) != 0).any(axis=1)
    sparse = len(scored) and scored.mean() < 0.5
    return _pick(rng, start + np.flatnonzero(scored), count) if sparse else []


def _halts(traded: Bools, eligible: Bools) -> Bools:
    """The first day of each halt that interrupts an eligible symbol, and ends."""
    resumes = np.logical_or.accumulate(traded[::-1], axis=0)[::-1]
    halts = np.zeros_like(traded)
    halts[1:] = eligible[:-1] & ~traded[1:] & resumes[1:]
    return halts


def _listings(market: Market) -> Ints:
    """Each symbol's first bar, where a gap that is filled from later rows would be."""
    return np.asarray(market.traded.argmax(axis=0))


def _profits(scores: Floats, returns: Floats) -> list[Floats]:
    """Each day's profit, both as how well it told the symbols apart and as money.

    `returns` may run on past the scores. A day counts with the holding period that suits it best.
    """
    across, days = scores.shape[1] >= _FEWEST_TO_COMPARE, np.arange(len(scores))
    scores = np.where(np.isfinite(returns[days]), scores, np.nan)
    totals = np.pad(np.nan_to_num(returns).cumsum(axis=0), ((1, 0), (0, 0)))
    held = [totals[np.minimum(days + bars, len(returns))] - totals[days] for bars in HOLDING_BARS]

    def profit(by_date: bool) -> Floats:
        bets = _standardised(scores, by_date)
        return np.max([(bets * _standardised(gains, by_date)).mean(axis=1) for gains in held], 0)

    return [profit(across), profit(False)]


def _standardised(values: Floats, by_date: bool) -> Floats:
    """With a mean of 0 and a spread of 1, on each date or over all, and 0 where it has no value."""
    masked, axis = np.ma.masked_invalid(values.astype(float)), 1 if by_date else None
    centred = masked - masked.mean(axis, keepdims=True)
    return np.ma.filled(centred / centred.std(axis, keepdims=True), 0)


def _pick(rng: np.random.Generator, rows: Ints, count: int) -> list[int]:
    return rng.choice(rows, min(count, len(rows)), replace=False).tolist()
