"""Runs formulas on a market: each shared part once, in blocks that fit the cache, on every core."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, islice
from typing import Any, Literal, TypeVar

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.data.market import Market
from plugfolio.features import history
from plugfolio.features.formula import columns
from plugfolio.features.formula.graph import Node, in_order
from plugfolio.features.formula.layout import Layout, SymbolBlock, gather, scatter

# Memory is bounded by these: the results that wait to be read, in arrays and in cells, and the
# shared parts that wait for a later formula. Beyond the last, a part is computed again.
_BATCH, _BATCH_CELLS = 16, 50_000_000
_MOST_KEPT = 64
# Threads beyond these mostly wait for the interpreter.
_MOST_THREADS = 8
_FEWEST_CELLS_A_THREAD = 500_000
_BY_SYMBOL = ("elementwise", "time-series", "number")

_Part = TypeVar("_Part")
_Value = TypeVar("_Value")


@cache
def _threads() -> int:
    return min(cpu_count(), _MOST_THREADS)


def on_all_cores(work: Callable[[_Part], _Value], parts: Sequence[_Part]) -> list[_Value]:
    """`work` on each part, for work that spends its time in numpy. Its warnings are silenced."""

    def quietly(part: _Part) -> _Value:
        with np.errstate(all="ignore"):
            return work(part)

    if min(len(parts), _threads()) < 2:
        return [quietly(part) for part in parts]
    with ThreadPoolExecutor(_threads()) as pool:
        return list(pool.map(quietly, parts))


@dataclass
class _Step:
    """Nodes that are computed block by block, one node of the whole market, or one result."""

    kind: Literal["blocks", "whole", "result"]
    nodes: list[Node]
    reads: set[Node]
    # The nodes that a later step reads, each with whether it is read only as a result.
    keeps: dict[Node, bool] = field(default_factory=dict)
    frees: set[Node] = field(default_factory=set)


def evaluate(
    roots: Sequence[Node],
    market: Market,
    outs: Iterable[Floats],
    working_type: Any = np.float64,
    first: int = 0,
    symbols: Ints | None = None,
) -> Iterator[Floats]:
    """Each of the (dates, symbols) arrays `outs` in turn, filled with its root's values.

    They are C-ordered and all of one type. They hold the rows from `first` on, and the columns in
    `symbols` or all. Bars that those values do not depend on are never worked through.
    """
    outs = iter(outs)
    if (out := next(outs, None)) is None:
        return
    traded = _needed(roots, market.traded, first) if first else market.traded
    if origin := min(first, int(traded.any(axis=1).argmax())):
        market, traded = market.window(origin, len(market)), traded[origin:]
    run, outs = _Workspace(market, traded, out.dtype, working_type), chain([out], outs)
    cells = run.layout.positions[first - origin :]
    cells = cells if symbols is None else cells.take(symbols, axis=1)
    batch = min(_BATCH, 1 + _BATCH_CELLS // (1 + run.layout.size))
    for step in _with_lifetimes(_steps(roots, batch)):
        if step.kind == "result":
            yield run.unpacked(next(iter(step.reads)), cells, next(outs))
        elif step.kind == "whole":
            run.whole(*step.nodes)
        else:
            run.by_blocks(step)
        for node in step.frees:
            run.free(node)


def _needed(roots: Sequence[Node], traded: Bools, row: int) -> Bools:
    """A cross-section needs whole rows, and what lies beneath the last only each symbol's own."""
    paths = {path for root in roots for path in root.reaches}
    whole_from = history.first_row_through(traded, row, (path[:-1] for path in paths))
    return history.needed(traded, whole_from, max(path[-1] for path in paths))


def _batches(roots: Sequence[Node], most: int) -> Iterator[list[Node]]:
    """Runs of roots to compute together. Cross-sections are stored whole, so they end a run."""
    batch: list[Node] = []
    for root in roots:
        batch.append(root)
        if len(batch) == most or any(len(path) > 1 for path in root.reaches):
            yield batch
            batch = []
    yield batch


def _steps(roots: Sequence[Node], batch_size: int) -> list[_Step]:
    batches = list(_batches(roots, batch_size))
    last_batch = {node: i for i, batch in enumerate(batches) for node in in_order(batch)}
    steps: list[_Step] = []
    known: dict[Node, None] = {}

    def add(kind: Literal["blocks", "whole"], nodes: list[Node]) -> None:
        nodes = [node for node in nodes if node.kind != "number"]
        reads = {child for node in nodes for child in node.inputs if child in known}
        if nodes:
            steps.append(_Step(kind, nodes, reads))
        for node in (*reads, *nodes):
            known.pop(node, None)
            if not node.is_stacked:
                known[node] = None

    for number, batch in enumerate(batches):
        for node in in_order(batch, known):
            if node.kind not in _BY_SYMBOL:
                add("blocks", in_order(node.inputs, known))
                add("whole", [node])
        add("blocks", in_order(batch, known))
        steps += [_Step("result", [], {root}) for root in batch]
        latest_first = (node for node in reversed(known) if last_batch[node] > number)
        known = dict.fromkeys(reversed(list(islice(latest_first, _MOST_KEPT))))
    return steps


def _with_lifetimes(steps: list[_Step]) -> list[_Step]:
    needed: dict[Node, bool] = {}
    for step in reversed(steps):
        step.keeps = {node: needed.pop(node) for node in step.nodes if node in needed}
        step.frees = {node for node in step.reads if node not in needed}
        needed |= {node: needed.get(node, True) and step.kind == "result" for node in step.reads}
    return steps


class _Workspace:
    """The packed arrays of one evaluation."""

    def __init__(self, market: Market, traded: Bools, result_type: Any, working_type: Any) -> None:
        self.market, self.result_type, self.working_type = market, result_type, working_type
        self.layout = Layout(market, traded)
        self.stored: dict[Node, Floats] = {}
        # Arrays that are free to be used again, which is much cheaper than new memory.
        self._spare: dict[np.dtype[Any], list[Floats]] = defaultdict(list)

    def free(self, node: Node) -> None:
        packed = self.stored.pop(node)
        self._spare[packed.dtype].append(packed)

    def unpacked(self, node: Node, cells: Ints, out: Floats) -> Floats:
        with np.errstate(over="ignore"):
            packed = self.stored[node].astype(out.dtype, copy=False)
        # One read in order brings it into the cache, much sooner than the scattered reads would.
        packed[::16].max()
        step = max(_FEWEST_CELLS_A_THREAD // max(1, out.shape[1]), -(-len(out) // _threads()), 1)
        parts = [slice(first, first + step) for first in range(0, len(out), step)]
        on_all_cores(lambda rows: gather(packed, cells[rows], out[rows]), parts)
        return out

    def whole(self, node: Node) -> None:
        if node.kind == "cross-section":
            self.stored[node] = self._across(node)
        elif node.kind == "ahead":
            later, (rows,) = np.full(self.market.shape, np.nan), node.constants
            gather(self.stored[node.inputs[0]], self.layout.positions[rows:], later[:-rows])
            self.stored[node] = self._packed(later)
        else:
            reader = columns.reader(self.market, node.constants[0], node.kind == "group")
            with np.errstate(all="ignore"):
                self.stored[node] = reader(lambda name: self._packed(self.market.array(name)))

    def by_blocks(self, step: _Step) -> None:
        for node, is_result in step.keeps.items():
            self.stored[node] = self._array(self.result_type if is_result else self.working_type)
        # Nodes become numbered slots, which are quicker to look up for each block.
        children = [child for node in step.nodes for child in node.inputs]
        slots = {node: at for at, node in enumerate(dict.fromkeys([*step.nodes, *children]))}
        inputs = [[slots[child] for child in node.inputs] for node in step.nodes]
        last_reader = {slot: at for at, read in enumerate(inputs) for slot in (at, *read)}
        numbers = {at: node.constants[0] for node, at in slots.items() if node.kind == "number"}
        reads = {slots[node]: self.stored[node] for node in step.reads}
        keeps = {slots[node]: self.stored[node] for node in step.keeps}

        def compute(block: SymbolBlock) -> None:
            values = numbers | {at: block.of(packed) for at, packed in reads.items()}
            for at, node in enumerate(step.nodes):
                values[at] = self._applied(node, [values[slot] for slot in inputs[at]])
                if at in keeps:
                    block.of(keeps[at])[...] = values[at]
                # Freed at once, so that the next array reuses memory that is still in the cache.
                for slot in (at, *inputs[at]):
                    if last_reader[slot] == at:
                        values.pop(slot, None)

        on_all_cores(compute, self.layout.blocks)

    def _applied(self, node: Node, series: list[Floats | float]) -> Floats:
        values = node.function(*series, *node.constants).astype(self.working_type, copy=False)
        if node.waits:
            values[..., : node.warmup] = np.nan
        return values

    def _array(self, dtype: Any) -> Floats:
        """A packed array whose last cell is blank, and whose others hold anything."""
        spare = self._spare[np.dtype(dtype)]
        return spare.pop() if spare else np.full(self.layout.size + 1, np.nan, dtype)

    def _packed(self, values: NDArray[Any]) -> Floats:
        packed = self._array(self.working_type)
        scatter(values, self.layout.positions, packed)
        return packed

    def _across(self, node: Node) -> Floats:
        out = self._array(self.working_type)

        def compute(section: tuple[Ints, Bools]) -> None:
            positions, eligible = section
            series = (gather(self.stored[child], positions) for child in node.inputs)
            scatter(node.function(eligible, *series, *node.constants), positions, out)

        on_all_cores(compute, self.layout.sections)
        return out
