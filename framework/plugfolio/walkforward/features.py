"""Computes features once over all dates, and audits them so that folds may share them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.errors import Abstain, InputError, LookAheadError
from plugfolio.features.panel import Panel
from plugfolio.plugins.plugin import Plugin
from plugfolio.walkforward.audit import Auditor, AuditResult, Output
from plugfolio.walkforward.calls import as_grid, blamed, seed_globals
from plugfolio.walkforward.cuts import THOROUGH, feature_cuts
from plugfolio.walkforward.model import Model
from plugfolio.walkforward.tampering import scrambled, truncated

# A study probes a feature this many cells' worth, but at least once and at most `_MOST_CUTS` times.
_CELLS_TO_PROBE = 15_000_000
_MOST_CUTS = 8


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


def build_panel(
    market: Market, model: Model, start: int, thorough: bool
) -> tuple[Panel, AuditResult]:
    """The model's features over the whole market. Raises LookAheadError if one of them leaks."""
    bare, findings = Panel.of(market), AuditResult()
    sources = [_Columns(p, market, model.seed_for(p.name)) for p in model.features]
    # Stored feature by feature, which is how they arrive and how the audit compares them.
    planes = np.empty((sum(map(len, sources)), *market.shape), np.float32)
    names: list[str] = []
    categorical = []
    while sources:
        source, baseline = sources.pop(0), {}
        for name in source:
            grid, plane = source.grid(name), planes[len(names)]
            baseline[name] = source.output(name, _single(grid, plane))
            names.append(f"{source.plugin.name}.{name}" if name in names else str(name))
            categorical.append(grid.dtype == bool)
        plugin, seed = source.plugin, source.seed
        del source  # It may hold working arrays as large as the features.
        try:
            findings += _audit(plugin, seed, bare, baseline, start, thorough or model.strict)
        except LookAheadError:
            if not model.strict:
                raise
            _recompute_day_by_day(plugin, seed, market, baseline)
    return bare.with_features(np.moveaxis(planes, 0, 2), names, categorical), findings


def _audit(
    plugin: Plugin, seed: int, bare: Panel, baseline: dict[str, Output], start: int, thorough: bool
) -> AuditResult:
    auditor = Auditor(
        bare, baseline, lambda panel, _: _Columns(plugin, panel.market, seed, baseline)
    )
    cells = max(1, len(baseline) * bare.eligible.size)
    count = 3 * THOROUGH if thorough else min(max(_CELLS_TO_PROBE // cells, 1), _MOST_CUTS)
    cuts = feature_cuts(bare.market, start, count, np.random.default_rng(seed))
    for cut in cuts:
        auditor.probe(truncated, cut)
    for cut in cuts[:THOROUGH] if thorough else ():
        auditor.probe(scrambled, cut)
    return auditor.findings


def _recompute_day_by_day(
    plugin: Plugin, seed: int, market: Market, baseline: dict[str, Output]
) -> None:
    for row in range(len(market)):
        known = _Columns(plugin, market.cut(row + 1), seed, baseline)
        for name, output in baseline.items():
            output.values[row] = known[name].values[row]


def _single(grid: NDArray[Any], into: Floats | None = None) -> Floats:
    """`grid` in single precision, with NaN for what is infinite."""
    into = np.empty(grid.shape, np.float32) if into is None else into
    with np.errstate(over="ignore"):
        into[...] = grid
    into[np.isinf(into)] = np.nan
    return into
