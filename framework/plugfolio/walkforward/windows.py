"""The part of the market that a fold needs, and the features on it."""

from __future__ import annotations

import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from plugfolio.arrays import Ints
from plugfolio.data.market import Market
from plugfolio.features.panel import Panel
from plugfolio.plugins.identity import is_built_in
from plugfolio.plugins.plugin import Plugin
from plugfolio.walkforward.audit import AuditResult, Depth
from plugfolio.walkforward.blocks import BlockPart, FeatureBlock, compute_block, empty_planes
from plugfolio.walkforward.features import FeatureOptions, FeatureSource
from plugfolio.walkforward.workers import here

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
    """The rows from `first` up to `stop`, of the symbols in `columns`."""

    market: Market
    first: int
    stop: int
    columns: Ints

    @classmethod
    def of(cls, market: Market, first: int, stop: int, whole_from: float = 1) -> Window:
        """Of the symbols with a price in it; or of all, if the share `whole_from` has one."""
        every = np.arange(len(market.symbols))
        alive = market.alive(first, stop) if whole_from else every
        return cls(market, first, stop, every if len(alive) >= whole_from * len(every) else alive)

    @property
    def shape(self) -> tuple[int, int]:
        return self.stop - self.first, len(self.columns)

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
        self._windowed: list[Plugin] = []
        # A feature that reads from the first bar is computed once, and cut up for the blocks.
        self._from_first: dict[Plugin, FeatureSource] = {}
        if is_huge(market) and not whole:
            self._windowed = [one for one in features if one.first_row(market, len(market))]
        if self._windowed:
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
        self._blocks, self._from_first = {}, {}

    @property
    def width(self) -> int:
        return max((len(block.names) for block in self._blocks.values()), default=0)

    def bytes_to_copy(self, window: Window) -> int:
        return 0 if self._is_shared(window) else 4 * self.width * prod(window.shape)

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
            planes = empty_planes(len(flags), *market.shape)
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
        return min(plugin.first_row(self._market, row) for plugin in self._windowed)

    def _block_starts(self) -> list[int]:
        cells = self._market.traded.sum(axis=1).cumsum()
        fewest_rows = max(plugin.traits.lookback or 1 for plugin in self._windowed)
        starts, before = [0], 0
        while True:
            row = max(int(cells.searchsorted(before + CELLS_A_BLOCK)), starts[-1] + fewest_rows)
            if row >= len(cells):
                return starts
            starts.append(row)
            before = cells[row - 1]

    def _computed(self, number: int, first: int) -> FeatureBlock:
        if len(self._starts) == 1:
            return compute_block(self._market, self._features, self._options, first)
        return here(partial(self._one_of_many, number, first))

    def _one_of_many(self, number: int, first: int) -> FeatureBlock:
        market = self._market
        start, stop = [*self._starts, len(market)][number : number + 2]
        window, first = Window.of(market, self._origins[number], stop), max(first, start)
        origin, columns, own_market = window.first, market.alive(start, stop), window.cut_out()
        options = replace(self._options, start=max(self._options.start, start) - origin)
        parts = []
        for plugin in self._features:
            if plugin in self._windowed:
                # Built-in features are probed on one block alone.
                spared = self.findings.probes and is_built_in(plugin)
                depth = Depth.NONE if spared else options.depth
                source = FeatureSource(plugin, own_market, replace(options, depth=depth))
                rows = slice(first - origin, None)
                parts.append(BlockPart(source, rows, window.columns.searchsorted(columns)))
                continue
            if plugin in self._from_first:
                self._from_first[plugin].findings = AuditResult()  # They have been counted.
            else:
                self._from_first[plugin] = FeatureSource(plugin, market, self._options)
            parts.append(BlockPart(self._from_first[plugin], slice(first, stop), columns))
        block = FeatureBlock.of(parts, first, stop, columns)
        # Whether a symbol is kept depends on its later bars, so until its first it gets nothing.
        priced = np.isfinite(market.block("raw_close", slice(start, stop), columns))
        block.planes[:, ~np.logical_or.accumulate(priced)[first - start :]] = np.nan
        return block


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
