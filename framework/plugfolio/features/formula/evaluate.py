"""Runs formulas on a market: each shared part once, in blocks that fit the cache, on every core."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from typing import Any, Literal, TypeVar

import numpy as np
from joblib import cpu_count

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.data.market import Market
from plugfolio.features.formula import columns
from plugfolio.features.formula.graph import Node, in_order
from plugfolio.features.formula.layout import Layout, SymbolBlock

# Memory is bounded by these counts of arrays: results that wait to be read, and shared parts that
# wait for a later formula. Beyond the second, a part is computed again.
_BATCH = 16
_MOST_KEPT = 64
# Threads beyond these mostly wait for the interpreter.
_MOST_THREADS = 8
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
    roots: Sequence[Node], market: Market, result_type: Any, working_type: Any = np.float64
) -> Iterator[Floats]:
    """The (dates, symbols) values of each root in turn."""
    run = _Run(market, result_type, working_type)
    for step in _with_lifetimes(_steps(roots)):
        if step.kind == "result":
            yield run.unpacked(next(iter(step.reads)), result_type)
        elif step.kind == "whole":
            run.whole(*step.nodes)
        else:
            run.by_blocks(step)
        for node in step.frees:
            del run.stored[node]


def _batches(roots: Sequence[Node]) -> Iterator[list[Node]]:
    """Runs of roots to compute together. Cross-sections are stored whole, so they end a run."""
    batch: list[Node] = []
    for root in roots:
        batch.append(root)
        if len(batch) == _BATCH or any(len(path) > 1 for path in root.reaches):
            yield batch
            batch = []
    yield batch


def _steps(roots: Sequence[Node]) -> list[_Step]:
    batches = list(_batches(roots))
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


class _Run:
    """The packed arrays of one evaluation."""

    def __init__(self, market: Market, result_type: Any, working_type: Any) -> None:
        self.market, self.result_type, self.working_type = market, result_type, working_type
        self.layout = Layout(market)
        self.stored: dict[Node, Floats] = {}

    def unpacked(self, node: Node, dtype: Any) -> Floats:
        with np.errstate(over="ignore"):
            packed = self.stored[node].astype(dtype, copy=False)
        out = np.empty(self.market.shape, dtype)
        on_all_cores(partial(self.layout.unpack, packed, out=out), self.layout.date_blocks)
        return out

    def whole(self, node: Node) -> None:
        if node.kind == "cross-section":
            self.stored[node] = self._across(node)
        elif node.kind == "ahead":
            values = self.unpacked(node.inputs[0], self.working_type)[node.constants[0] :]
            later = np.full(self.market.shape, np.nan)
            later[: len(values)] = values
            self.stored[node] = self.layout.pack(later, self.working_type)
        else:
            reader = columns.reader(self.market, node.constants[0], node.kind == "group")
            with np.errstate(all="ignore"):
                self.stored[node] = reader(self._column)

    def by_blocks(self, step: _Step) -> None:
        for node, is_result in step.keeps.items():
            dtype = self.result_type if is_result else self.working_type
            self.stored[node] = np.empty(self.layout.size + 1, dtype)
            self.stored[node][-1] = np.nan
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
            values[:, : node.warmup] = np.nan
        return values

    def _column(self, name: str) -> Floats:
        return self.layout.pack(self.market.array(name), self.working_type)

    def _across(self, node: Node) -> Floats:
        out = self.layout.blank(self.working_type)

        def compute(section: tuple[Ints, Bools]) -> None:
            positions, eligible = section
            series = (self.stored[child].take(positions) for child in node.inputs)
            out[positions] = node.function(eligible, *series, *node.constants)

        on_all_cores(compute, self.layout.sections)
        out[-1] = np.nan
        return out
