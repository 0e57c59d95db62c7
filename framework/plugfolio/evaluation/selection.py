"""Walk-forward selection: one account that follows whichever variant has done best so far."""

import numpy as np

from plugfolio.arrays import Floats, Ints
from plugfolio.engine.core.outcome import BacktestData
from plugfolio.evaluation.overfitting import sharpe_from
from plugfolio.evaluation.turnover import costs_of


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


def switch_costs(backtest: BacktestData) -> Floats:
    """For each bar, the fees and slippage paid on the next one, as a fraction of equity."""
    orders, equity = backtest.orders, backtest.equity
    by_bar = costs_of(orders).groupby(orders["date"]).sum().reindex(equity.index, fill_value=0)
    return (by_bar.shift(-1) / equity.where(equity > 0)).to_numpy()
