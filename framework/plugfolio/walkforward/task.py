"""`Task`: one fold of one model, the unit of work that a worker runs and the cache stores."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plugfolio.arrays import Bools, Floats
from plugfolio.errors import PlugfolioError
from plugfolio.features.panel import Panel
from plugfolio.walkforward.audit import Auditor, AuditResult, Outputs
from plugfolio.walkforward.chain import Chain, Forecast
from plugfolio.walkforward.cuts import THOROUGH, spoken_cuts
from plugfolio.walkforward.model import Fold, Model
from plugfolio.walkforward.tampering import scrambled, truncated

_SYMBOLS_TO_PROBE = 6


@dataclass(eq=False)
class FoldOutput:
    """A task's result: the rows of its fold, in the columns of its symbols."""

    scores: Floats
    eligible: Bools
    unit: str
    abstentions: Counter[str]
    findings: AuditResult
    exhibits: dict[str, Any]
    fitted: bytes | None
    # The audit of the features that it was fitted on, so that a cached run can report it.
    feature_findings: AuditResult = field(default_factory=AuditResult)


@dataclass(frozen=True, eq=False)
class Task:
    model: Model
    fold: Fold
    columns: range
    cuts: tuple[int, ...] = ()
    thorough: bool = False
    # Whether to look for the days on which a sparse model spoke, and to ask for exhibits.
    listens: bool = True
    explains: bool = False

    def run(self, panel: Panel) -> FoldOutput | PlugfolioError:
        """Fit, forecast and audit. A plugin's failure is returned, so that other models go on."""
        try:
            return self._run(panel.cut(self.fold.stop))
        except PlugfolioError as error:
            return error

    def _run(self, panel: Panel) -> FoldOutput:
        span = slice(self.columns.start, self.columns.stop)
        active = panel.eligible[self.fold.start :, span].any(axis=0)
        columns = (self.columns.start + np.flatnonzero(active)).tolist()
        chain = self._fitted(panel, columns)
        if self.model.strict:
            forecast, findings = self._day_by_day(chain, panel), AuditResult()
        else:
            probed = self._columns_to_probe(panel, list(chain.by_column))
            # Forecasting may change a plugin, so probes start from a copy that never has.
            unused = chain.copy(probed) if self.cuts or self.listens else chain
            forecast = chain.run(panel, self.fold.start)
            findings = self._audit(unused, panel, forecast, probed)
        exhibits, fitted = (chain.exhibits(), chain.packed()) if self.explains else ({}, None)
        scores, eligible = forecast.scores[:, span].copy(), forecast.eligible[:, span].copy()
        return FoldOutput(
            scores, eligible, chain.unit, forecast.abstentions, findings, exhibits, fitted
        )

    def _fitted(self, panel: Panel, columns: list[int]) -> Chain:
        return Chain(self.model, self.fold, panel.cut(self.fold.start + 1), columns)

    def _day_by_day(self, chain: Chain, panel: Panel) -> Forecast:
        scores, eligible, abstentions = [], [], Counter[str]()
        for row in range(self.fold.start, self.fold.stop):
            day = chain.run(panel.cut(row + 1), row)
            scores.append(day.scores)
            eligible.append(day.eligible)
            abstentions |= day.abstentions
        return Forecast(self.fold.start, np.vstack(scores), np.vstack(eligible), {}, abstentions)

    def _columns_to_probe(self, panel: Panel, fitted: list[int]) -> list[int]:
        """Of a split model's symbols a study probes a few, halted and ending ones first."""
        if self.thorough:
            return fitted
        traded = panel.market.traded
        telling = ~traded[[*self.cuts, -1]].all(axis=0) & traded[self.fold.start]
        half = _SYMBOLS_TO_PROBE // 2
        first = [column for column in fitted if telling[column]][:half]
        return sorted({*first, *fitted[:: 1 + len(fitted) // half]})

    def _audit(
        self, chain: Chain, panel: Panel, forecast: Forecast, probed: list[int]
    ) -> AuditResult:
        start, baseline = self.fold.start, forecast.outputs

        def rerun(changed: Panel, cut: int) -> Outputs:
            return chain.copy().run(changed, start, baseline, cut).outputs

        def refit(changed: Panel, cut: int) -> Outputs:
            return self._fitted(changed, probed).run(changed, start, baseline, cut).outputs

        cuts = set(self.cuts)
        if self.listens:
            scores = forecast.scores[:, probed] if self.model.splits else forecast.scores
            rng = np.random.default_rng(self.model.seed_for(self.fold.number))
            cuts.update(spoken_cuts(scores, start, THOROUGH if self.thorough else 1, rng))
        auditor, refitting = Auditor(panel, baseline, rerun), Auditor(panel, baseline, refit)
        for cut in sorted(cuts):
            auditor.probe(truncated, cut)
            if self.thorough:
                auditor.probe(scrambled, cut)
        if self.thorough and start in cuts:
            refitting.probe(scrambled, start)
        return auditor.findings + refitting.findings
