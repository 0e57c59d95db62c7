"""`cost-aware`: expected return less risk and costs, from what is held, within limits."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import numpy as np
from pydantic import Field

import plugfolio
from plugfolio import DecisionDay, Floats, InputError, Ints
from plugfolio_strategies.cost_aware.baselines import Baseline, baseline_weights, index_basis
from plugfolio_strategies.cost_aware.mandate import Conflict, Mandate
from plugfolio_strategies.cost_aware.risk import FactorRisk, risk_on
from plugfolio_strategies.cost_aware.skill import expected_returns, worth_on
from plugfolio_strategies.cost_aware.solver import Lots, Problem


@dataclass
class NetReturn(Mandate, plugfolio.Allocator):
    """Maximises expected return, less `risk_aversion` times variance, less the account's costs.

    Risk and limits are measured from `baseline`: by default the benchmark's weights if a limit
    refers to an index, and else buy-and-hold. What a score is worth is learned as it goes.
    """

    risk_aversion: Annotated[float, Field(ge=0.01, le=10_000)] = 10.0
    baseline: Baseline | None = None
    risk: plugfolio.RiskChoice = None
    needs_scores = sized = True

    def __post_init__(self) -> None:
        super().__post_init__()
        indexed = (self.max_active, self.max_sector, self.tracking_error) != (None, None, None)
        self._baseline: Baseline = self.baseline or ("benchmark" if indexed else "buy-and-hold")
        self._risk = self.risk or FactorRisk()
        self._conflicts: dict[datetime, Conflict] = {}
        self._rebalances, self._had_a_view, self._index_basis = 0, False, ""

    def allocate(self, day: DecisionDay) -> Floats:
        weights = np.zeros(len(day.symbols))
        if np.isnan(day.scores).all():
            return weights
        if not self._rebalances:
            self._check(day)
        self._rebalances += 1
        centre = weights if self.market_neutral else baseline_weights(day, self._baseline)
        columns = np.flatnonzero(day.eligible | (centre != 0) | (day.weights != 0))
        costs, problem = day.costs, self._problem(day, columns, centre[columns])
        lots = Lots(
            costs.lot[columns],
            costs.min_order[columns],
            costs.min_fee[columns],
            costs.flat_fee,
            costs.commission,
        )
        weights[columns], conflict = self.best_weights(problem, lots, day.tradable[columns])
        if conflict:
            self._conflicts[day.date] = conflict
        return weights

    def notes(self) -> list[str]:
        notes = []
        if self._rebalances and not self._had_a_view:
            stayed = "in cash" if self.market_neutral else f"near its baseline, {self._baseline}"
            notes.append(
                "The model's earlier scores never proved to be worth anything, so cost-aware "
                f"stayed {stayed}. It needs at least 20 bars of scores for three symbols."
            )
        if self._index_basis:
            notes.append(
                f"The index's weights were taken to be {self._index_basis}, and the limits are "
                "measured from those. If the real index differs, so will the tracking error. "
                "A `weight` column in the membership file gives the real ones."
            )
        return notes + self._about_conflicts()

    def _about_conflicts(self) -> list[str]:
        if not (conflicts := self._conflicts.values()):
            return []
        broken = Counter(name for conflict in conflicts for name in conflict.broken)
        causes = Counter(name for it in conflicts for name in it.causes if name not in broken)
        limits = " or ".join(f"{name} ({count:,})" for name, count in broken.most_common())
        beside = f", together with {', '.join(causes)}" if causes else ""
        return [
            f"Warning: limits conflict on {len(conflicts):,} of {self._rebalances:,} rebalances, "
            f"first on {min(self._conflicts).date()}. It could not keep to {limits}{beside}, and "
            "came as near as it could."
        ]

    def _check(self, day: DecisionDay) -> None:
        if self.market_neutral and not day.shortable.any():
            raise InputError(
                "market_neutral needs short sales, and the rules allow none. "
                "Set shorts = true in the account."
            )
        if self.max_sector is not None and day.column("sector") is None:
            raise InputError('max_sector needs sectors. Add sectors = "sectors.csv" to the study.')
        if self._baseline == "benchmark" and not self.market_neutral:
            self._index_basis = index_basis(day)

    def _problem(self, day: DecisionDay, columns: Ints, centre: Floats) -> Problem:
        """Over the life of a position, for the symbols in `columns`."""
        costs, held, free = day.costs, day.weights[columns], day.tradable[columns]
        buy, sell = costs.buy[columns], costs.sell[columns]
        loadings, specific = risk_on(day, self._risk, day.row).of(columns)
        gain, life = expected_returns(
            worth_on(day, self._risk),
            day.scores[columns],
            np.sqrt(specific),
            cost=(buy + sell).mean(),
            shortest=day.bars_held,
        )
        self._had_a_view |= bool(gain.any())

        # What has left the index may be kept. What a universe filter leaves out has to go.
        eligible = day.eligible[columns]
        kept = held * (eligible | ~day.column("member")[columns])
        lower, upper = self.bounds(centre, kept, eligible, eligible & day.shortable[columns])
        sectors = np.full(len(columns), -1)
        if self.max_sector is not None:
            sectors[:] = day.column("sector")[columns]
        floors, ceilings = self.ranges(centre, held, sectors)
        return Problem(
            gain=gain,
            held=held,
            centre=centre,
            lower=np.where(free, lower, held),
            upper=np.where(free, upper, held),
            buy=buy,
            sell=sell,
            impact=costs.impact[columns],
            borrow=costs.borrow * life,
            loadings=loadings,
            specific=specific,
            aversion=self.risk_aversion * life,
            sectors=sectors,
            floors=floors,
            ceilings=ceilings,
            risk_scale=self.risk_scale(day.periods_per_year),
        )


CostAware = plugfolio.SignalStrategy.wrapping(NetReturn, "CostAware")
