"""Every figure taken from an equity curve, computed here alone and through empyrical.

Figures are fractions, annualised by `periods_per_year`. One that is undefined is NaN, never inf.
"""

from typing import Any

import numpy as np
import pandas as pd

from plugfolio.arrays import Floats
from plugfolio.engine.core.account import Account

FIVE = ("cr", "arr", "sharpe", "volatility", "mdd")
# A deviation of returns below this is rounding, and a ratio over it would be noise.
FLAT = 1e-12

# An annual rate: one for all bars, or one for each return.
Rate = float | Floats


def summary(
    equity: pd.Series | Floats, periods_per_year: float, risk_free: Rate = 0.0
) -> dict[str, float]:
    """CR, ARR, Sharpe, volatility and MDD of a curve that starts at the opening cash.

    Sharpe is the mean excess return over its sample deviation, annualised. `risk_free` is annual.
    """
    figures = five_metrics(returns_of(equity), periods_per_year, risk_free)
    return {name: float(value) for name, value in figures.items()}


def five_metrics(returns: Floats, periods_per_year: float, risk_free: Rate) -> dict[str, Floats]:
    """The figures of `summary` for returns of shape (bars,), or for each of (bars, curves)."""
    # Imported late: it loads scipy.stats, which a fully cached study can do without.
    import empyrical

    if not len(returns):
        return {name: np.full(returns.shape[1:], np.nan) for name in FIVE}
    rate = np.asarray(per_period(risk_free, periods_per_year))
    excess = returns - (rate[:, None] if returns.ndim == 2 and rate.ndim == 1 else rate)
    with np.errstate(all="ignore"):
        figures = {
            "cr": empyrical.cum_returns_final(returns),
            "arr": empyrical.annual_return(returns, annualization=periods_per_year),
            "sharpe": empyrical.sharpe_ratio(excess, annualization=periods_per_year),
            "volatility": empyrical.annual_volatility(returns, annualization=periods_per_year),
            "mdd": empyrical.max_drawdown(returns),
        }
    figures["sharpe"] = np.where(figures["volatility"] > FLAT, figures["sharpe"], np.nan)
    return {name: _defined(value) for name, value in figures.items()}


def further_metrics(
    returns: Floats, baseline: Floats, periods_per_year: float, risk_free: Rate
) -> dict[str, float]:
    """Sortino and Calmar, and alpha, beta and the information ratio against `baseline` returns."""
    import empyrical

    if len(returns) < 2:
        return {}
    rate = per_period(risk_free, periods_per_year)
    with np.errstate(all="ignore"):
        alpha, beta = empyrical.alpha_beta_aligned(
            returns - rate, baseline - rate, annualization=periods_per_year
        )
        figures = {
            "sortino": empyrical.sortino_ratio(returns - rate, annualization=periods_per_year),
            "calmar": empyrical.calmar_ratio(returns, annualization=periods_per_year),
            "alpha": alpha,
            "beta": beta,
            "information_ratio": five_metrics(returns - baseline, periods_per_year, 0)["sharpe"],
        }
    if returns.std() <= FLAT:
        figures["sortino"] = np.nan
    return {name: float(_defined(value)) for name, value in figures.items()}


def against_benchmark(
    returns: Floats, benchmark: Floats, periods_per_year: float
) -> dict[str, float]:
    """Excess annual return, tracking error, information ratio and active drawdown."""
    with np.errstate(all="ignore"):
        relative = (1 + returns) / (1 + benchmark) - 1
    curves = np.column_stack([returns, benchmark, returns - benchmark, relative])
    ours, theirs, active, ratio = pd.DataFrame(
        five_metrics(curves, periods_per_year, 0)
    ).itertuples()
    return {
        "excess": ours.arr - theirs.arr,
        "tracking_error": active.volatility,
        "benchmark_ir": active.sharpe,
        "active_mdd": ratio.mdd,
    }


def returns_of(equity: pd.Series | Floats) -> Floats:
    """Each bar's return, along the first axis. Ruin is a loss of 100%, and nothing follows it."""
    values = np.asarray(equity, dtype=float)
    values = np.where(np.logical_or.accumulate(values <= 0, axis=0), 0.0, values)
    before = values[:-1]
    return np.divide(values[1:], before, out=np.ones_like(before), where=before != 0) - 1


def risk_free_rate(account: Account, dates: pd.DatetimeIndex) -> Rate:
    """For the returns between `dates`: the rate that was known as each began."""
    return account.risk_free_on(dates[:-1])


def per_period(annual_rate: Rate, periods_per_year: float) -> Rate:
    """The rate a bar that compounds to `annual_rate`."""
    return (1 + annual_rate) ** (1 / periods_per_year) - 1


def _defined(value: Any) -> Floats:
    return np.where(np.isfinite(value), value, np.nan)
