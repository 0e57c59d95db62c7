"""Orders factors by strength, and finds those that are near copies of a stronger one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from plugfolio.arrays import Floats, Ints
from plugfolio.evaluation.factor_measures import Labels
from plugfolio.evaluation.significance import diebold_mariano
from plugfolio.features.formula.evaluate import on_all_cores
from plugfolio.features.panel import Panel, Target

NEAR_COPY = 0.8
_CELLS_AT_ONCE = 20_000


class Strength(NamedTuple):
    """The mean daily rank IC, that over its deviation, and a test that allows for overlap."""

    rank_ic: float = np.nan
    icir: float = np.nan
    t: float = np.nan
    # Two-sided, since a factor is as useful with its sign turned.
    p_value: float = np.nan

    @classmethod
    def of(cls, daily: Floats, horizon: int) -> "Strength":
        if not len(known := daily[np.isfinite(daily)]):
            return cls()
        mean, sign = known.mean(), np.copysign(1, known.mean())
        icir = mean / known.std(ddof=1) if np.ptp(known) else np.nan
        # That test is one of a positive mean, whatever the terms are.
        test = diebold_mariano(sign * known, horizon)
        return cls(mean, icir, sign * test.statistic, 2 * test.p_value)


def correlations(samples: Sequence[Floats]) -> Floats:
    """Between each two factors' `sample`, over the cells that both have."""
    products, squares = np.zeros((2, len(samples), len(samples)))
    # The products are small, and more threads would spend longer waiting than working.
    with threadpool_limits(1, "blas"):
        for first in range(0, len(samples[0]), _CELLS_AT_ONCE):
            ranks = np.array([sample[first : first + _CELLS_AT_ONCE] for sample in samples])
            known = np.isfinite(ranks)
            ranks[~known] = 0
            products += ranks @ ranks.T
            squares += np.square(ranks) @ known.T.astype(ranks.dtype)
    with np.errstate(all="ignore"):
        return np.clip(products / np.sqrt(squares * squares.T), -1, 1)


def leaders(correlation: Floats, near: float) -> Ints:
    """The head of each factor's cluster, given them strongest first.

    A factor joins the closest earlier head with which it correlates by `near` or more, of either
    sign. If there is none, it is a head itself.
    """
    closeness, leader = np.nan_to_num(np.abs(correlation)), np.arange(len(correlation))
    for factor in range(1, len(leader)):
        heads = np.flatnonzero(leader[:factor] == np.arange(factor))
        closest = heads[closeness[factor, heads].argmax()]
        if closeness[factor, closest] >= near:
            leader[factor] = closest
    return leader


def screen_factors(panel: Panel, target: Target, near: float = NEAR_COPY) -> pd.DataFrame:
    """The panel's features against `target`, strongest first, indexed by their position.

    The columns are factor, rank_ic, icir, t, p_value, and cluster: its own name, or that of a
    stronger feature with which its rank correlation is `near` or more.
    """
    known, rows = target.known, slice(target.start, None)
    labels = Labels(known[rows], {target.horizon: target.values[rows]})

    def measured(position: int) -> tuple[Strength, Floats]:
        measures = labels.measure(panel.x[rows, :, position])
        return Strength.of(measures.daily[target.horizon].rank_ic, target.horizon), measures.sample

    strengths, samples = zip(*on_all_cores(measured, range(len(panel.names))), strict=True)
    table = pd.DataFrame(strengths)
    table.insert(0, "factor", panel.names)
    table = strongest_first(table)
    heads = leaders(correlations([samples[position] for position in table.index]), near)
    return table.assign(cluster=table["factor"].to_numpy()[heads])


def strongest_first(table: pd.DataFrame) -> pd.DataFrame:
    """In order of the size of t. An IC that never varies has none, and comes first if perfect."""
    strength = table["t"].abs().mask(table["rank_ic"].abs() > 1 - 1e-9, np.inf)
    keys = pd.DataFrame({"t": strength, "rank_ic": table["rank_ic"].abs()})
    return table.loc[keys.sort_values(["t", "rank_ic"], ascending=False, kind="stable").index]
