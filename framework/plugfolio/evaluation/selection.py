"""Walk-forward selection: one account that follows whichever variant has done best so far."""

from collections.abc import Mapping

import numpy as np

from plugfolio.arrays import Floats, Ints
from plugfolio.engine.adapter.strategy import NO_LIMIT
from plugfolio.engine.core.ledger import Ledger
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.engine.replay import Replay
from plugfolio.evaluation.course import Course
from plugfolio.evaluation.overfitting import sharpe_from
from plugfolio.evaluation.turnover import traded_values


def choose(excess: Floats, every: int) -> tuple[Ints, Ints]:
    """Every `every` bars, the variant with the best Sharpe ratio up to then.

    `excess` holds excess returns of shape (bars, variants). Gives how many of them were known at
    each choice, and the column chosen.
    """
    known = np.arange(every, len(excess), every)
    periods = excess[: known[-1]].reshape(len(known), every, -1)
    mean, square = (part.sum(axis=1).cumsum(axis=0) for part in (periods, periods**2))
    sharpe = sharpe_from(mean / known[:, None], square / known[:, None])
    return known, sharpe.argmax(axis=1)


def follow_choices(replay: Replay, courses: Mapping[int, Course]) -> BacktestData:
    """Trade each course from its row until the next, in one account that pays for each switch.

    The first row must be the replay's first decision day.
    """
    context, ledger = replay.context, Ledger(replay.context)
    course = None
    for row in range(context.start, len(context.market)):
        if row > context.start:
            ledger.open(row)
        ledger.close(row)
        if switches := row in courses and courses[row] is not course:
            course = courses[row]
            course.set_terms(ledger.book)
            rows, weights, scores, slots = course.plan
        turn = rows.searchsorted(row, side="right") - 1
        if turn >= 0 and (switches or rows[turn] == row):
            ledger.rebalance(row, weights[turn], scores[turn], int(slots[turn]))
        elif switches:
            in_cash = np.zeros(len(context.market.symbols))
            ledger.rebalance(row, in_cash, in_cash, NO_LIMIT)
    return ledger.outcome()


def switch_costs(backtest: BacktestData, slippage_bps: float) -> Floats:
    """For each bar, the fees and slippage paid on the next one, as a fraction of equity."""
    orders, equity = backtest.orders, backtest.equity
    paid = orders["fee"] + traded_values(orders).abs() * slippage_bps / 1e4
    by_bar = paid.groupby(orders["date"]).sum().reindex(equity.index, fill_value=0)
    return (by_bar.shift(-1) / equity.where(equity > 0)).to_numpy()
