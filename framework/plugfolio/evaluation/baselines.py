"""What a model is measured against: buy-and-hold, equal weights, or the user's benchmark."""

import numpy as np

from plugfolio.arrays import Floats, Ints
from plugfolio.data.market import Market
from plugfolio.data.packed import row_blocks
from plugfolio.engine.core.account import Account
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.core.periods import period_ends
from plugfolio.engine.core.schedule import Schedule
from plugfolio.engine.replay import Replay
from plugfolio.engine.trading import buy_and_hold, buy_and_hold_equity
from plugfolio.errors import InputError
from plugfolio.result.formats import counted
from plugfolio.result.roster import BENCHMARK, BUY_AND_HOLD, EQUAL_WEIGHT

# A step of the adjustment factor above this is taken for a split, in estimating a yield.
_LARGEST_DIVIDEND = 0.1
_NOTABLE_YIELD = 0.002


def check_baseline(baseline: str, market: Market, start: int) -> None:
    if baseline != BENCHMARK:
        return
    if market.benchmark is None:
        raise InputError('there is no benchmark to measure against. Add benchmark = "index.csv".')
    if gap := benchmark_gap(market, start):
        raise InputError(f"the benchmark cannot be used: {gap}")


def benchmark_gap(market: Market, start: int) -> str | None:
    """Why the benchmark does not cover the bars from `start`, and the remedy; None if it does."""
    assert market.benchmark is not None
    priced, days = np.isfinite(market.benchmark[start:]), market.dates[start:].date
    if priced.all():
        return None
    if not priced.any():
        return f"it has no price from {days[0]} to {days[-1]}. Give a file that covers those dates."
    if not priced[0]:
        return (
            f"its prices begin on {days[priced.argmax()]}, after the first decision day, "
            f"{days[0]}. Give a longer file or a later `start`."
        )
    first = priced.argmin()
    # The reader carries a price forward for some weeks, so the file stops where the price does.
    stopped = market.dates[_moves(market.benchmark[: start + first])[-1]].date()
    if priced[first:].any():
        again = days[first + priced[first:].argmax()]
        return f"it has no price between {stopped} and {again}. Fill that gap in its file."
    return (
        f"it ends on {stopped}, before the last bar, {days[-1]}. "
        "Give a longer file or an earlier `end`."
    )


def benchmark_notes(market: Market, start: int, periods_per_year: float) -> list[str]:
    """What makes a benchmark that covers the dates unfair to compare with."""
    assert market.benchmark is not None
    notes = _missing_dividends(market, start, periods_per_year)
    moves = _moves(market.benchmark)
    flat_bars = len(market) - 1 - moves[-1]
    if len(moves) > 1 and flat_bars > np.diff(moves).max():
        notes.append(
            f"The benchmark ends on {market.dates[moves[-1]].date()}, and is taken as flat for the "
            f"last {counted(flat_bars, 'bar')}. Give a longer file or an earlier `end`."
        )
    return notes


def benchmark_equity(market: Market, start: int, account: Account) -> Floats:
    assert market.benchmark is not None
    return account.cash * market.benchmark[start:] / market.benchmark[start]


def baseline_equity(baseline: str, market: Market, start: int, account: Account) -> Floats:
    if baseline == BENCHMARK:
        return benchmark_equity(market, start, account)
    if baseline == EQUAL_WEIGHT:
        return _equal_weight(market, start, account).equity.to_numpy()
    return buy_and_hold_equity(market, start, account)


def traded_baselines(
    baseline: str, market: Market, start: int, account: Account
) -> dict[str, BacktestData]:
    """Buy-and-hold, which every comparison shows, and equal weights if they are the baseline."""
    backtests = {BUY_AND_HOLD: buy_and_hold(market, start, account)}
    if baseline == EQUAL_WEIGHT:
        backtests[EQUAL_WEIGHT] = _equal_weight(market, start, account)
    return backtests


def _equal_weight(market: Market, start: int, account: Account) -> BacktestData:
    """Equal amounts of each eligible symbol, in fractional shares, restored every month."""
    due = period_ends(market.dates, "month")
    rows = np.union1d(start, start + np.flatnonzero(due[start:]))
    chosen = market.eligible[rows]
    weights = chosen / np.maximum(chosen.sum(axis=1, keepdims=True), 1)
    replay = Replay(market, start, account.model_copy(update={"fractional": True}))
    return replay.follow({start: Schedule.of(rows, weights)})


def _moves(index: Floats) -> Ints:
    """The rows on which it has a new price."""
    return np.flatnonzero(np.isfinite(index) & (np.diff(index, prepend=np.nan) != 0))


def _missing_dividends(market: Market, start: int, periods_per_year: float) -> list[str]:
    """A note if holdings earn dividends that the benchmark may lack."""
    if market.benchmark_has_dividends:
        return []
    paid = _dividend_yield(market, start) * periods_per_year
    if paid < _NOTABLE_YIELD and market.true_levels:
        return []
    size = f"of about {paid:.1%} a year" if paid >= _NOTABLE_YIELD else "if prices include them"
    return [
        f"The account earns dividends, {size}. If the benchmark is a price index it lacks them, "
        "and every return over it is too high by that much. Give a total-return index."
    ]


def _dividend_yield(market: Market, start: int) -> float:
    """A bar's yield on the average eligible symbol, from small steps in the adjustment factor."""
    total = cells = 0.0
    for block in row_blocks((len(market) - start, len(market.symbols))):
        rows = slice(start + block.start, start + block.stop + 1)
        factor = market.block("factor", rows)
        steps = (factor[1:] / factor[:-1] - 1)[market.eligible[rows][1:]]
        total += steps[np.abs(steps) < _LARGEST_DIVIDEND].sum()
        cells += len(steps)
    return total / max(cells, 1)
