"""`Task`: one fold of one model, the unit of work that a worker runs and the cache stores."""

from __future__ import annotations

import pickle
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plugfolio.arrays import Bools, Floats
from plugfolio.data.market import Market
from plugfolio.features.panel import Panel
from plugfolio.plugins.identity import is_built_in
from plugfolio.walkforward import cuts, outside
from plugfolio.walkforward.audit import Auditor, AuditResult, Output, Outputs
from plugfolio.walkforward.chain import Chain, Forecast
from plugfolio.walkforward.copies import Snapshot, Unspoilt
from plugfolio.walkforward.model import Fold, Model
from plugfolio.walkforward.reads import probe_reads
from plugfolio.walkforward.tampering import scrambled, truncated
from plugfolio.walkforward.windows import FoldPanel

_SYMBOLS_TO_PROBE = 6


@dataclass(eq=False)
class FoldOutput:
    """A task's result: the rows of its fold, for the `symbols` that were eligible in it."""

    symbols: tuple[str, ...]
    scores: Floats
    eligible: Bools
    unit: str
    abstentions: Counter[str]
    findings: AuditResult
    exhibits: dict[str, Any] = field(default_factory=dict)
    fitted: bytes | None = None
    # Fitted, and yet to forecast.
    chain: Snapshot[Chain] | None = None
    # Whether its chain came from the cache.
    reused: bool = False
    seconds: float = 0
    # The audit of the features that it was fitted on, so that a cached run can report it.
    feature_findings: AuditResult = field(default_factory=AuditResult)


class Budget(NamedTuple):
    """What a fold's cuts may take: a multiple of its time to fit and forecast, and some seconds."""

    share: float = 0
    seconds: float = np.inf
    # Whether one cut is made whatever it takes.
    cuts_once: bool = True


@dataclass(frozen=True, eq=False)
class Probes:
    """How one fold is audited. Rows count from the first of its panel."""

    cuts: tuple[int, ...] = ()
    thorough: bool = False
    # How many cuts of each kind to choose by the forecast, among the block's first `early` bars.
    aimed: int = 0
    early: int = 0
    # Whether to look for the days on which a sparse model gave a score.
    sparse: bool = False
    # The plugins that are not built in, where this fold tests them for outside data.
    suspects: str = ""
    without_data: Snapshot[Model] | None = None
    budget: Budget = field(default_factory=Budget)

    def __bool__(self) -> bool:
        return bool(self.cuts or self.aimed or self.sparse or self.suspects)


@dataclass(frozen=True, eq=False)
class Task:
    model: Model
    fold: Fold
    panel: FoldPanel
    # The fold's first row in its panel, and the panel's columns that this task forecasts.
    start: int
    share: slice
    # Its place among the tasks that share out the fold's symbols.
    part: int = 0
    probes: Probes = field(default_factory=Probes)
    # The last fold gives its exhibits and fitted plugins.
    is_last: bool = False
    saves_chain: bool = False
    saved: Snapshot[Chain] | None = None

    def __call__(self) -> FoldOutput:
        """Fit, forecast and audit."""
        clock, began = time.perf_counter(), time.process_time()
        panel, share = self.panel(), self.share
        symbols = panel.market.symbols
        columns = self.active(panel.market) if self.model.splits else []
        # Taken before the fit, which may leave what it saw or read in its module's variables.
        unfitted = Unspoilt(self.model, lambda: self.model) if self.probes else None
        chain = self.saved.copy() if self.saved else self.fit(panel, columns)
        saved = None
        if self.saves_chain and not self.saved:
            with suppress(pickle.PicklingError):
                saved = Snapshot(chain)
        audit = _FoldAudit(self, unfitted, chain, panel, began) if unfitted else None
        strict = self.model.strict
        forecast = self._day_by_day(chain, panel) if strict else chain.run(panel, self.start)
        kept = share.start + np.flatnonzero(forecast.eligible[:, share].any(axis=0))
        output = FoldOutput(
            tuple(symbols[column] for column in kept),
            forecast.scores[:, kept],
            forecast.eligible[:, kept],
            chain.unit,
            forecast.abstentions,
            audit.of(forecast) if audit else AuditResult(),
            chain=saved,
            reused=self.saved is not None,
        )
        if self.is_last:
            output.exhibits = {} if self.part else chain.exhibits()
            output.fitted = chain.packed()
        output.seconds = time.perf_counter() - clock
        return output

    def active(self, market: Market) -> list[int]:
        """The columns of its share that are eligible during the fold, in its panel's `market`."""
        eligible = market.eligible[self.start :, self.share]
        return (self.share.start + np.flatnonzero(eligible.any(axis=0))).tolist()

    def fit(self, panel: Panel, columns: list[int], model: Model | None = None) -> Chain:
        return Chain(model or self.model, self.fold, panel.cut(self.start + 1), columns)

    def _day_by_day(self, chain: Chain, panel: Panel) -> Forecast:
        scores, eligible, abstentions = [], [], Counter[str]()
        for row in range(self.start, len(panel.market)):
            day = chain.run(panel.cut(row + 1), row)
            scores.append(day.scores)
            eligible.append(day.eligible)
            abstentions |= day.abstentions
        return Forecast(self.start, np.vstack(scores), np.vstack(eligible), {}, abstentions)


class _FoldAudit:
    """Made before the chain forecasts, so that probes get copies that never saw the block."""

    def __init__(
        self, task: Task, model: Unspoilt[Model], chain: Chain, panel: Panel, began: float
    ) -> None:
        self._task, self._probes, self._panel, self._start = task, task.probes, panel, task.start
        self._model, self._began = model, began
        self._columns = self._columns_to_probe(list(chain.by_column))
        unused = chain.copy(self._columns)
        built_in = all(map(is_built_in, task.model.fitted_plugins))
        self._chain = Unspoilt(unused, unused.copy, built_in)
        self._fitted = time.process_time()

    def of(self, forecast: Forecast) -> AuditResult:
        findings = AuditResult() if self._task.model.strict else self._cut(forecast)
        return findings + self._look_outside(forecast) if self._probes.suspects else findings

    def _rerun(self, panel: Panel, *pinned: Any) -> Forecast:
        return self._chain.lend(lambda chain: chain.run(panel, self._start, *pinned))

    def _refit(self, panel: Panel, *pinned: Any) -> Forecast:
        return self._model.lend(partial(self._fit_and_run, panel, pinned))

    def _fit_and_run(self, panel: Panel, pinned: Any, model: Model) -> Forecast:
        return self._task.fit(panel, self._columns, model).run(panel, self._start, *pinned)

    def _cut(self, forecast: Forecast) -> AuditResult:
        baseline, thorough = forecast.outputs, self._probes.thorough

        def auditor_of(run: Callable[..., Forecast]) -> Auditor:
            return Auditor(self._panel, baseline, lambda p, cut: run(p, baseline, cut).outputs)

        auditor, refitting = auditor_of(self._rerun), auditor_of(self._refit)
        began, budget = time.process_time(), self._probes.budget
        deadline = began + budget.share * (began - self._began) + budget.seconds
        # A cut takes no longer than the forecast did.
        deadline -= began - self._fitted
        for cut in dict.fromkeys([*self._aimed_cuts(forecast), *self._probes.cuts]):
            if time.process_time() > deadline and (auditor.findings.probes or not budget.cuts_once):
                break
            auditor.probe(truncated, cut)
            if thorough and cut in self._probes.cuts:
                auditor.probe(scrambled, cut)
        if thorough and self._start in self._probes.cuts:
            refitting.probe(scrambled, self._start)
        if self._probes.suspects:
            outside.doubt_if_unprobed(auditor, self._probes.suspects)
        return auditor.findings + refitting.findings

    def _aimed_cuts(self, forecast: Forecast) -> list[int]:
        probes, model, start = self._probes, self._task.model, self._start
        market = self._panel.market
        columns = self._columns if model.splits else slice(None)
        scores, rows = forecast.scores[:, columns], []
        if probes.sparse:
            rng = np.random.default_rng(model.seed_for(self._task.fold.number))
            rows += cuts.scored_cuts(scores, start, max(probes.aimed, 1), rng)
        days = np.arange(start, min(start + probes.early, len(market) - 1))
        if probes.aimed and len(days) and scores.size:
            returns = cuts.earnable(market.window(start, len(market)), model.fill)
            # A filter alone scores every symbol alike, and earns by what it leaves out.
            bets = (scores if model.forecaster else np.nan_to_num(scores))[: len(days)]
            best = cuts.profit_cuts(bets, returns[:, columns], days, probes.aimed)
            jumps = cuts.jump_cuts(market, days, 1)
            rows += [*best, *jumps] if probes.early >= len(market) else best[:1]
        return rows

    def _look_outside(self, forecast: Forecast) -> AuditResult:
        probes, task, who = self._probes, self._task, self._probes.suspects
        last = len(self._panel.market) - 1
        cut = last if probes.thorough else min(last, self._start + probes.early // 2)

        def outputs(run: Callable[[Panel], Forecast], panel: Panel, _: int) -> Outputs:
            return self._outputs(run(panel))

        rerun, refit = partial(outputs, self._rerun), partial(outputs, self._refit)
        # Day by day, the chain's scores need not be what it gives for the block at once.
        baseline = rerun(self._panel, last) if task.model.strict else self._outputs(forecast)
        auditor, refitting = (Auditor(self._panel, baseline, run) for run in (rerun, refit))
        if without := probes.without_data:
            run = partial(outputs, lambda panel: self._fit_and_run(panel, (), without.copy()))
            outside.probe_carried(refitting, who, run, last)
        if probes.thorough and task.fold.number == 1:
            probe_reads(refitting, who)
        auditor.findings += refitting.findings
        # An honest plugin may have noted a date as it was fitted, so a refit has the last word.
        reads_dates = outside.probe_dates(auditor, who, [rerun, refit], cut)
        if probes.thorough:
            seed = task.model.seed_for("decoy", task.fold.number, task.part)
            outside.probe_decoy(auditor, seed, reads_dates, task.model.fill)
        return replace(auditor.findings, random=set())

    def _outputs(self, forecast: Forecast) -> Outputs:
        """The scores and the universe, which is where outside data would show."""
        scores = forecast.scores
        if self._task.model.splits:
            scores = np.where(np.isin(np.arange(scores.shape[1]), self._columns), scores, np.nan)
        output = partial(Output, self._probes.suspects, self._panel.market.symbols, self._start)
        outputs: Outputs = {"scores": output(scores)}
        if self._task.model.universe:
            outputs["universe"] = output(forecast.eligible.astype(float))
        return outputs

    def _columns_to_probe(self, fitted: list[int]) -> list[int]:
        """Of a split model's symbols a study probes a few, halted and ending ones first."""
        if self._probes.thorough:
            return fitted
        traded = self._panel.market.traded
        telling = ~traded[[*self._probes.cuts, -1]].all(axis=0) & traded[self._start]
        half = _SYMBOLS_TO_PROBE // 2
        first = [column for column in fitted if telling[column]][:half]
        return sorted({*first, *fitted[:: 1 + len(fitted) // half]})
