"""The part of the market that a fold needs, and the features on it."""

from __future__ import annotations

import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from plugfolio.arrays import Ints
from plugfolio.data.market import Market
from plugfolio.features.formula import FormulaSet
from plugfolio.features.panel import Panel
from plugfolio.plugins.identity import is_built_in
from plugfolio.plugins.plugin import Plugin
from plugfolio.walkforward.audit import AuditResult, Depth
from plugfolio.walkforward.features import FeatureBlock, FeatureOptions, compute_block

# Features of a market with more cells than this are computed a block of rows at a time.
MOST_CELLS_AT_ONCE = 20_000_000
# A block has this many traded cells, and at least as many rows as its features look back.
CELLS_A_BLOCK = 1_800_000


def is_huge(market: Market) -> bool:
    return len(market) * len(market.symbols) > MOST_CELLS_AT_ONCE


def declares_lookback(plugin: Plugin) -> bool:
    return plugin.traits.lookback is not None or plugin.has("first_row")


def needs_every_symbol(plugins: Sequence[Plugin]) -> bool:
    """A plugin that declares no look-back is promised even the symbols that have no bar."""
    return not all(declares_lookback(plugin) or is_built_in(plugin) for plugin in plugins)


@dataclass(frozen=True, eq=False)
class Window:
    """The rows from `first` up to `stop`, of the symbols with a price in them."""

    market: Market
    first: int
    stop: int
    # It keeps every symbol if at least this share of them has a price in it.
    whole_from: float = 1

    @cached_property
    def columns(self) -> Ints:
        every = np.arange(len(self.market.symbols))
        alive = self.market.alive(self.first, self.stop) if self.whole_from else every
        return every if len(alive) >= self.whole_from * len(every) else alive

    @property
    def cells(self) -> int:
        return (self.stop - self.first) * len(self.columns)

    def cut_out(self) -> Market:
        return self.market.window(self.first, self.stop, self.columns)


class FeatureStore:
    """Holds the features of the rows that the folds at work need, and no others.

    Blocks end where earlier rows alone say, so a bar that is appended moves none of them.
    """

    def __init__(
        self, market: Market, features: Sequence[Plugin], options: FeatureOptions, whole: bool
    ) -> None:
        self._market, self._features, self._options = market, features, options
        self._blocks: dict[int, FeatureBlock] = {}
        self.findings, self.seconds = AuditResult(), 0.0
        self._starts = [0]
        if is_huge(market) and features and not whole and all(map(declares_lookback, features)):
            self._starts = self._block_starts()

    def block_of(self, row: int) -> int:
        return bisect_right(self._starts, row) - 1

    def origins(self, stop: int) -> list[int]:
        """The rows from which the features up to `stop` are computed, which rounding depends on."""
        return self._origins[: self.block_of(stop - 1) + 1]

    def hold(self, first: int, stop: int) -> None:
        """Have the features of these rows ready, and let all earlier ones go."""
        needed = range(self.block_of(first), self.block_of(stop - 1) + 1)
        self._blocks = {number: self._blocks[number] for number in needed if number in self._blocks}
        for number in needed:
            if self._features and number not in self._blocks:
                began = time.perf_counter()
                self._blocks[number] = self._computed(number, first)
                self.seconds += time.perf_counter() - began
                self.findings += self._blocks[number].findings

    def release(self) -> None:
        self._blocks = {}

    def bytes_to_copy(self, window: Window) -> int:
        width = max((len(block.names) for block in self._blocks_in(window)), default=0)
        return 0 if not width or self._is_shared(window) else 4 * width * window.cells

    def _is_shared(self, window: Window) -> bool:
        """Whether the window's features are a view of those held here, and not a copy."""
        blocks = self._blocks_in(window)
        return len(blocks) == 1 and np.array_equal(blocks[0].columns, window.columns)

    def panel(self, window: Window) -> Panel:
        market, blocks = window.cut_out(), self._blocks_in(window)
        if not blocks:
            return Panel.of(market)
        flags = {n: flag for b in blocks for n, flag in zip(b.names, b.categorical, strict=True)}
        if self._is_shared(window):
            planes = blocks[0].planes[:, window.first - blocks[0].first :][:, : len(market)]
        else:
            planes = np.empty((len(flags), *market.shape), np.float32)
            for block in blocks:
                _copy(block, window, dict(zip(flags, planes, strict=True)))
        return Panel.of(market, np.moveaxis(planes, 0, 2), list(flags), list(flags.values()))

    def _blocks_in(self, window: Window) -> list[FeatureBlock]:
        blocks = self._blocks.values()
        return [
            block for block in blocks if block.first < window.stop and block.stop > window.first
        ]

    @cached_property
    def _origins(self) -> list[int]:
        return [0, *map(self._first_row, self._starts[1:])]

    def _first_row(self, row: int) -> int:
        return min(plugin.first_row(self._market, row) for plugin in self._features)

    def _block_starts(self) -> list[int]:
        cells = self._market.traded.sum(axis=1).cumsum()
        fewest_rows = max(plugin.traits.lookback or 1 for plugin in self._features)
        starts, before = [0], 0
        while True:
            row = max(int(cells.searchsorted(before + CELLS_A_BLOCK)), starts[-1] + fewest_rows)
            if row >= len(cells):
                return starts
            starts.append(row)
            before = cells[row - 1]

    def _computed(self, number: int, first: int) -> FeatureBlock:
        market, options = self._market, self._options
        start, stop = [*self._starts, len(market)][number : number + 2]
        if self.findings.probes and not self._audits_always:
            options = replace(options, depth=Depth.NONE)
        if len(self._starts) == 1:
            # A formula's values are the same to the bit on a window, so earlier rows are left out.
            origin = self._first_row(first) if all(map(_is_formula, self._features)) else 0
            options = replace(options, start=max(options.start - origin, 0))
            rows = market.window(origin, stop) if origin else market
            return replace(
                compute_block(rows, self._features, options, first - origin), first=first
            )
        origin, first = self._origins[number], max(first, start)
        window = Window(market, origin, stop)
        kept = window.columns.searchsorted(market.alive(start, stop))
        options = replace(options, start=max(options.start, start) - origin)
        block = compute_block(window.cut_out(), self._features, options, first - origin, kept)
        # Whether a symbol is kept depends on its later bars, so until its first it gets nothing.
        priced = np.isfinite(market.block("raw_close", slice(start, stop), window.columns[kept]))
        block.planes[:, ~np.logical_or.accumulate(priced)[first - start :]] = np.nan
        return replace(block, first=first, columns=window.columns[kept])

    @property
    def _audits_always(self) -> bool:
        """Built-in features are probed on one block alone."""
        return self._options.depth == Depth.FULL or not all(map(is_built_in, self._features))


@dataclass(frozen=True, eq=False)
class FoldPanel:
    """Makes a fold's panel in the process that needs it. Another machine is sent only the panel."""

    store: FeatureStore
    window: Window

    def __call__(self) -> Panel:
        return self.store.panel(self.window)

    def __reduce__(self) -> Any:
        # Arrays come out of a pickle writable, and a cut seals them again.
        return partial, (Panel.cut, self(), self.window.stop - self.window.first)


def _is_formula(plugin: Plugin) -> bool:
    """Whether it is made of the host's formulas, and does nothing else."""
    return plugin.traits.causal and type(plugin.prototype).__call__ is FormulaSet.__call__


def _copy(block: FeatureBlock, window: Window, planes: dict[str, Any]) -> None:
    first, stop = max(block.first, window.first), min(block.stop, window.stop)
    columns = block.columns.searchsorted(window.columns).clip(max=len(block.columns) - 1)
    absent = np.flatnonzero(block.columns[columns] != window.columns)
    own = dict(zip(block.names, block.planes, strict=True))
    for name, plane in planes.items():
        rows = plane[first - window.first : stop - window.first]
        if name in own:
            source = own[name][first - block.first : stop - block.first]
            source.take(columns, axis=1, out=rows, mode="clip")
            rows[:, absent] = np.nan
        else:
            rows[:] = np.nan
