"""Computes features once for all folds, and audits them so that folds may share them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plugfolio.arrays import Floats, Ints
from plugfolio.data.market import Market
from plugfolio.errors import Abstain, InputError, LookAheadError
from plugfolio.features.panel import Panel
from plugfolio.plugins.identity import is_built_in
from plugfolio.plugins.plugin import Plugin
from plugfolio.walkforward import outside
from plugfolio.walkforward.audit import Auditor, AuditResult, Depth, Output
from plugfolio.walkforward.calls import as_grid, blamed, seed_globals
from plugfolio.walkforward.copies import Snapshot, Unspoilt
from plugfolio.walkforward.cuts import THOROUGH, early_cut, feature_cuts
from plugfolio.walkforward.model import Model
from plugfolio.walkforward.tampering import scrambled, truncated
from plugfolio.walkforward.workers import apart, here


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
                given = self.plugin.fresh(self.seed)(self.market)
        except Abstain as reason:
            raise InputError(f"The {self.plugin}: {reason}") from None
        self._given = given if isinstance(given, Mapping) else {self.plugin.name: given}
        self._names = dict.fromkeys(self._given)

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
            return as_grid(self._given[name], self.market)

    def output(self, name: str, values: Floats) -> Output:
        column = "" if name == self.plugin.name else f' (column "{name}")'
        return Output(f"{self.plugin}{column}", self.market.symbols, 0, values)


class _Source:
    """One plugin's columns on one market. They have been audited once all have been read."""

    def __init__(self, plugin: Plugin, market: Market, options: FeatureOptions) -> None:
        self.plugin, self.findings = plugin, AuditResult()
        self._market, self._options = market, options
        self._seed = Model("", seed=options.seed).seed_for(plugin.name)
        self._built_in = is_built_in(plugin)
        self._columns: _Columns | dict[str, NDArray[Any]]
        if self._built_in and options.depth < Depth.FULL:
            self._columns = _Columns(plugin, market, self._seed)
        elif options.isolates and not self._built_in:
            self._columns, self.findings = apart(self._audited, str(plugin))
        else:
            self._columns, self.findings = self._audited()

    def __len__(self) -> int:
        return len(self._columns)

    def __iter__(self) -> Iterator[tuple[str, NDArray[Any]]]:
        columns, self._columns = self._columns, {}  # It may hold arrays as large as the features.
        if isinstance(columns, dict):
            yield from columns.items()
            return
        # A built-in passes the full audit in the project's tests, and here gets one early cut.
        probed = self._options.depth > Depth.NONE and not self.plugin.traits.causal
        cut, baseline = early_cut(0, len(self._market) - 1), {}
        for name in columns:
            yield name, (grid := columns.grid(name))
            if probed:
                baseline[name] = columns.output(name, _single(grid[: cut + 1]))
        del columns
        if probed:
            auditor = Auditor(Panel.of(self._market), baseline, partial(self._run, baseline))
            auditor.probe(truncated, cut)
            self.findings = auditor.findings

    def _run(
        self, expected: Mapping[str, Output], panel: Panel, _: int, plugin: Plugin | None = None
    ) -> Mapping[str, Output]:
        return _Columns(plugin or self.plugin, panel.market, self._seed, expected)

    def _audited(self) -> tuple[dict[str, NDArray[Any]], AuditResult]:
        plugin, market, options = self.plugin, self._market, self._options
        # Both are taken before the plugin has seen any data.
        unspoilt = Unspoilt(plugin, lambda: plugin)
        without = None if self._built_in else outside.without_its_data(plugin, market, False)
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
                self._audit(auditor, without)
        except LookAheadError:
            if not options.strict:
                raise
            for row in range(len(market)):
                known = run(auditor.panel.cut(row + 1), row)
                for name, output in baseline.items():
                    output.values[row] = known[name].values[row]
        grids = {name: o.values > 0 if name in flags else o.values for name, o in baseline.items()}
        return grids, replace(auditor.findings, evidence={})

    def _audit(self, auditor: Auditor, without: Snapshot[Plugin] | None) -> None:
        who, options, baseline = str(self.plugin), self._options, auditor.baseline
        thorough = options.depth > Depth.STUDY or options.strict
        columns, rng = [o.values for o in baseline.values()], np.random.default_rng(self._seed)
        cuts = feature_cuts(self._market, columns, options.start, thorough, rng)
        last = len(self._market) - 1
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
                outside.probe_decoy(auditor, self._seed, reads_dates)
                auditor.findings = outside.weighed(auditor.findings)


@dataclass(frozen=True, eq=False)
class FeatureBlock:
    """Features for some of a market's columns, from its row `first` on."""

    first: int
    columns: Ints
    # Stored feature by feature, which is how they arrive.
    planes: Floats
    names: list[str]
    categorical: list[bool]
    findings: AuditResult

    @property
    def stop(self) -> int:
        return self.first + self.planes.shape[1]


def compute_block(
    market: Market,
    features: Sequence[Plugin],
    options: FeatureOptions,
    first: int = 0,
    columns: Ints | None = None,
) -> FeatureBlock:
    """The features of `market`, kept from row `first` on. Raises LookAheadError if one leaks."""
    return here(partial(_block, market, features, options, first, columns))


def build_panel(
    market: Market, features: Sequence[Plugin], start: int = 0, seed: int = 0
) -> tuple[Panel, AuditResult]:
    """The features over the whole market. Raises LookAheadError if one of them leaks."""
    block = compute_block(market, features, FeatureOptions(start, seed))
    x = np.moveaxis(block.planes, 0, 2)
    return Panel.of(market, x, block.names, block.categorical), block.findings


def _block(
    market: Market,
    features: Sequence[Plugin],
    options: FeatureOptions,
    first: int,
    columns: Ints | None,
) -> FeatureBlock:
    sources = [_Source(plugin, market, options) for plugin in features]
    kept = np.arange(len(market.symbols)) if columns is None else columns
    planes = np.empty((sum(map(len, sources)), len(market) - first, len(kept)), np.float32)
    names: list[str] = []
    categorical, findings = [], AuditResult()
    for source in sources:
        for name, grid in source:
            rows = grid[first:]
            _single(rows if columns is None else rows.take(columns, axis=1), planes[len(names)])
            choices = (str(name), f"{source.plugin.name}.{name}", f"{name}.{len(names) + 1}")
            names.append(next(choice for choice in choices if choice not in names))
            categorical.append(grid.dtype == bool)
        findings += source.findings
    return FeatureBlock(first, kept, planes, names, categorical, findings)


def _single(grid: NDArray[Any], into: Floats | None = None) -> Floats:
    """`grid` in single precision, with NaN for what is infinite."""
    into = np.empty(grid.shape, np.float32) if into is None else into
    with np.errstate(over="ignore"):
        into[...] = grid
    if (infinite := np.isinf(into)).any():
        into[infinite] = np.nan
    return into
