"""Computes one feature plugin's columns, and audits them so that folds may share them."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plugfolio.arrays import Floats, Ints
from plugfolio.data.market import Market
from plugfolio.errors import Abstain, InputError, LookAheadError
from plugfolio.features.formula import FormulaValues
from plugfolio.features.panel import Panel
from plugfolio.plugins.identity import is_built_in
from plugfolio.plugins.plugin import Plugin
from plugfolio.plugins.protocols import Feature
from plugfolio.walkforward import outside
from plugfolio.walkforward.audit import Auditor, AuditResult, Depth, Output
from plugfolio.walkforward.calls import as_grid, blamed, seed_globals
from plugfolio.walkforward.copies import Snapshot, Unspoilt
from plugfolio.walkforward.cuts import THOROUGH, early_cut, feature_cuts, is_large, sample
from plugfolio.walkforward.model import Model
from plugfolio.walkforward.reads import probe_reads
from plugfolio.walkforward.tampering import scrambled, truncated
from plugfolio.walkforward.workers import apart


@dataclass(frozen=True)
class FeatureOptions:
    """How to compute and audit features. Cuts favour the rows from `start` on."""

    start: int = 0
    seed: int = 0
    strict: bool = False
    depth: Depth = Depth.STUDY
    # Whether a plugin that is not built in gets a process of its own.
    isolates: bool = True


@dataclass(eq=False)
class _Columns(Mapping[str, Output]):
    """What one feature plugin gives on one market, taken a column at a time to keep memory low."""

    plugin: Plugin
    market: Market
    seed: int
    # The columns of the whole market: one that is missing here was not known to be needed.
    expected: Mapping[str, Output] | None = None

    def __post_init__(self) -> None:
        seed_globals(self.seed)
        try:
            with blamed(self.plugin):
                feature: Feature = self.plugin.fresh(self.seed)
                given = feature(self.market)
        except Abstain as reason:
            raise InputError(f"The {self.plugin}: {reason}") from None
        self.given = given if isinstance(given, Mapping) else {self.plugin.name: given}
        self._names = dict.fromkeys(self.given)

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.expected or self._names)

    def __getitem__(self, name: str) -> Output:
        if name in self._names or self.expected is None:
            values = _single(self.grid(name))
        else:
            values = self.expected[name].values[: len(self.market)] * 0
        return self.output(name, values)

    def grid(self, name: str) -> NDArray[Any]:
        with blamed(self.plugin):
            return as_grid(self.given[name], self.market)

    def output(self, name: str, values: Floats) -> Output:
        column = "" if name == self.plugin.name else f' (column "{name}")'
        return Output(f"{self.plugin}{column}", self.market.symbols, 0, values)


class FeatureSource:
    """One plugin's columns on one market. `findings` is complete once they have been written."""

    def __init__(self, plugin: Plugin, market: Market, options: FeatureOptions) -> None:
        self.plugin, self.findings = plugin, AuditResult()
        self._market, self._options = market, options
        self._seed = Model("", seed=options.seed).seed_for(plugin.name)
        self._built_in = is_built_in(plugin)
        self._columns: _Columns | dict[str, NDArray[Any]]
        if not self._built_in:
            work = partial(self._audited, market)
            self._columns, self.findings = apart(work, str(plugin)) if options.isolates else work()
        elif options.depth == Depth.FULL and not is_large(market):
            self._columns, self.findings = self._audited(market)
        else:
            self._columns = _Columns(plugin, market, self._seed)

    def __len__(self) -> int:
        return len(self._columns)

    def write(self, planes: Floats, rows: slice, symbols: Ints | None) -> dict[str, bool]:
        """Fill a plane for each column, and give the names, each with whether it is categorical."""
        columns, market, options = self._columns, self._market, self._options
        if isinstance(columns, dict):
            return {
                name: _write(grid, plane, rows, symbols)
                for (name, grid), plane in zip(columns.items(), planes, strict=True)
            }
        flags = dict.fromkeys(columns, False)
        cut, baseline = early_cut(0, len(market) - 1), {}
        if isinstance(columns.given, FormulaValues):
            with blamed(self.plugin):
                columns.given.write(planes, rows.start, symbols)
        else:
            for name, plane in zip(columns, planes, strict=True):
                flags[name] = _write(grid := columns.grid(name), plane, rows, symbols)
                if options.depth == Depth.STUDY:
                    baseline[name] = columns.output(name, _single(grid[: cut + 1]))
        # A study spends no probe on formulas, which cannot read a later bar.
        if baseline:
            auditor = Auditor(Panel.of(market), baseline, partial(self._run, baseline))
            auditor.probe(truncated, cut)
            self.findings = auditor.findings
        elif options.depth == Depth.FULL:
            few = market.window(0, len(market), sample(market, options.start))
            self.findings = self._audited(few)[1]
        self._options = replace(options, depth=Depth.NONE)
        return flags

    def _run(
        self, expected: Mapping[str, Output], panel: Panel, _: int, plugin: Plugin | None = None
    ) -> Mapping[str, Output]:
        return _Columns(plugin or self.plugin, panel.market, self._seed, expected)

    def _audited(self, market: Market) -> tuple[dict[str, NDArray[Any]], AuditResult]:
        plugin, options = self.plugin, self._options
        # Both are taken before the plugin has seen any data.
        unspoilt = Unspoilt(plugin, lambda: plugin, self._built_in)
        without = None if self._built_in else outside.without_its_data(plugin, market, False)
        began = time.process_time()
        columns, baseline, flags = _Columns(plugin, market, self._seed), {}, set()
        for name in columns:
            baseline[name] = columns.output(name, _single(grid := columns.grid(name)))
            flags |= {name} if grid.dtype == bool else set()
        del columns

        def run(panel: Panel, cut: int) -> Mapping[str, Output]:
            return unspoilt.lend(partial(self._run, baseline, panel, cut))

        auditor = Auditor(Panel.of(market), baseline, run)
        try:
            if options.depth > Depth.NONE and baseline and len(market) > 1:
                self._audit(auditor, without, time.process_time() - began)
        except LookAheadError:
            if not options.strict:
                raise
            for row in range(len(market)):
                known = run(auditor.panel.cut(row + 1), row)
                for name, output in baseline.items():
                    output.values[row] = known[name].values[row]
        grids = {name: o.values > 0 if name in flags else o.values for name, o in baseline.items()}
        return grids, replace(auditor.findings, evidence={})

    def _audit(self, auditor: Auditor, without: Snapshot[Plugin] | None, seconds: float) -> None:
        who, options, baseline = str(self.plugin), self._options, auditor.baseline
        thorough = options.depth > Depth.STUDY or options.strict
        columns, rng = [o.values for o in baseline.values()], np.random.default_rng(self._seed)
        cuts = feature_cuts(auditor.panel.market, columns, options.start, thorough, seconds, rng)
        last = len(auditor.panel.market) - 1
        if without:

            def run_without(panel: Panel, cut: int) -> Mapping[str, Output]:
                return self._run(baseline, panel, cut, without.copy())

            outside.probe_carried(auditor, who, run_without, last)
        for cut in cuts:
            auditor.probe(truncated, cut)
        for cut in cuts[:THOROUGH] if thorough else []:
            auditor.probe(scrambled, cut)
        outside.doubt_if_unprobed(auditor, who)
        if not self._built_in:
            reads_dates = outside.probe_dates(auditor, who, [auditor.run], max(cuts))
            if thorough:
                probe_reads(auditor, who)
                outside.probe_decoy(auditor, self._seed, reads_dates)
                auditor.findings = outside.weighed(auditor.findings)


def _write(grid: NDArray[Any], plane: Floats, rows: slice, symbols: Ints | None) -> bool:
    _single(grid[rows] if symbols is None else grid[rows].take(symbols, axis=1), plane)
    return bool(grid.dtype == bool)


def _single(grid: NDArray[Any], into: Floats | None = None) -> Floats:
    """`grid` in single precision, with NaN for what is infinite."""
    into = np.empty(grid.shape, np.float32) if into is None else into
    with np.errstate(over="ignore"):
        into[...] = grid
    if (infinite := np.isinf(into)).any():
        into[infinite] = np.nan
    return into
