"""Intervals for the five metrics, and the test of a lead, by the circular block bootstrap."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from plugfolio.arrays import Floats, Ints
from plugfolio.evaluation.metrics import FLAT, Rate, five_metrics

FEWEST_BARS = 10
_CONFIDENCE = 0.95
# Returns resampled at a time: few enough to stay in the processor's cache.
_BATCH_CELLS = 100_000


def resample(
    returns: Floats, draws: int, seed: int, periods_per_year: float, risk_free: Rate
) -> pd.DataFrame:
    """The five metrics of `draws` histories pieced together from blocks of `returns`.

    Curves of one length get the same blocks from one seed, so their draws can be subtracted.
    """
    bars = len(returns)
    length = round(bars ** (1 / 3))

    def blocks_of(values: Floats) -> Floats:
        return sliding_window_view(np.concatenate([values, values[: length - 1]]), length)

    def pieced(blocks: Floats, firsts: Ints) -> Floats:
        return blocks[firsts].reshape(len(firsts), -1)[:, :bars].T

    blocks = blocks_of(returns)
    rates = blocks_of(risk_free) if isinstance(risk_free, np.ndarray) else None
    rng = np.random.default_rng(seed)
    batch = max(1, _BATCH_CELLS // bars)
    parts = []
    for done in range(0, draws, batch):
        firsts = rng.integers(bars, size=(min(batch, draws - done), -(-bars // length)))
        # Each return keeps the rate of its own date.
        rate = risk_free if rates is None else pieced(rates, firsts)
        parts.append(five_metrics(pieced(blocks, firsts), periods_per_year, rate))
    return pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def intervals(figures: pd.Series, draws: pd.DataFrame) -> pd.DataFrame:
    """metric, value, low, high: the central 95% of each column of `draws`."""
    tail = (1 - _CONFIDENCE) / 2
    low, high = draws.quantile([tail, 1 - tail]).to_numpy()
    values = [figures[metric] for metric in draws]
    return pd.DataFrame({"metric": draws.columns, "value": values, "low": low, "high": high})


def lead_p_values(arr: pd.Series, draws: pd.DataFrame, baseline: str) -> pd.DataFrame:
    """The chance of so large a lead over `baseline` by luck, for each other name in `arr`.

    `draws` holds each name's resampled ARR. `lead_p` judges a name alone. `lead_p_adjusted` allows
    for having compared them all, by the step-down method of Romano and Wolf (2005).
    """
    growth, resampled = _log_growth(arr), _log_growth(draws)
    leads = resampled.sub(resampled[baseline], axis=0)
    leads = leads.loc[:, leads.std() > FLAT]
    observed = ((growth - growth[baseline]) / leads.std()).dropna().sort_values(kind="stable")
    luck = ((leads - leads.mean()) / leads.std())[observed.index]

    def chance(lucky: pd.DataFrame) -> pd.Series:
        return (lucky.ge(observed).sum() + 1) / (len(lucky) + 1)

    # Each name faces the luckiest of itself and those that did worse.
    adjusted = chance(luck.cummax(axis=1))[::-1].cummax()
    return pd.DataFrame({"lead_p": chance(luck), "lead_p_adjusted": adjusted})


def _log_growth(arr: Any) -> Any:
    """Logarithms make a lead's luck symmetric. Ruin is kept finite."""
    return np.log((1 + arr).clip(lower=FLAT))
