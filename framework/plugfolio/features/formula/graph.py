"""A parsed formula: a graph in which equal subexpressions are equal nodes."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

from plugfolio.errors import InputError, suggest

OperatorKind = Literal["elementwise", "time-series", "cross-section"]
# Arguments with these names are numbers, written in the formula. Any other is a series.
NUMBER_ARGUMENTS = ("window", "lag", "span", "share", "number")


@dataclass(frozen=True, eq=False)
class Operator:
    """A function that formulas can call. `arguments` names what it takes, with the series first.

    An argument named "window" is a count of bars, "number" is any number, and "group" may be a
    text column. Series are float arrays in which NaN is a blank. By `kind` they hold:

    - "elementwise": cells in no particular order.
    - "time-series": (bars, symbols), without the bars on which a symbol did not trade. Row t of
      the result may read the last `window` rows up to t.
    - "cross-section": (dates, symbols), blank where a symbol is not eligible.
    """

    function: Callable[..., Any]
    kind: OperatorKind = "elementwise"
    arguments: Sequence[str] = ("x",)

    def __post_init__(self) -> None:
        if self.kind not in (kinds := get_args(OperatorKind)):
            raise InputError(f'An operator cannot be "{self.kind}". {suggest(self.kind, kinds)}')
        is_number = [name in NUMBER_ARGUMENTS for name in self.arguments]
        if isinstance(self.arguments, str) or all(is_number) or is_number != sorted(is_number):
            raise InputError(
                "An operator's arguments are a list of names, with its series before its numbers, "
                f'such as ["x", "window"], not {self.arguments!r}.'
            )
        if self.kind == "time-series" and not {"window", "lag", "span"} & {*self.arguments}:
            raise InputError('A time-series operator needs an argument named "window".')


@dataclass(frozen=True)
class Node:
    """A column, a number, a read of later rows, or an operator applied to other nodes."""

    kind: Literal["column", "group", "number", "ahead"] | OperatorKind
    function: Any = None
    inputs: tuple[Node, ...] = ()
    # What the function takes after its series. For a column, its name; for a number, its value.
    constants: tuple[Any, ...] = ()
    # The earlier bars that this node itself reads, and the first bars that it leaves blank.
    reach: int = 0
    waits: int = 0
    # Whether it gives several arrays, of which other nodes pick one each.
    is_stacked: bool = False
    # Where a column stands in the text, for messages.
    place: tuple[int, int] = field(default=(0, 0), compare=False)

    def __post_init__(self) -> None:
        # Worked out now, from the inputs' own, so that a deep graph needs no deep recursion.
        _ = self._hash, self.depth, self.warmup, self.lookback, self.lookahead, self.reaches

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.kind, self.function, self.inputs, self.constants))

    @cached_property
    def depth(self) -> int:
        return 1 + max((node.depth for node in self.inputs), default=0)

    @cached_property
    def warmup(self) -> int:
        """How many of a symbol's first bars are blank for want of a full window."""
        return self.waits + max((node.warmup for node in self.inputs), default=0)

    @cached_property
    def lookback(self) -> int:
        return self.reach + max((node.lookback for node in self.inputs), default=0)

    @cached_property
    def lookahead(self) -> int:
        own = self.constants[0] if self.kind == "ahead" else 0
        return own + max((node.lookahead for node in self.inputs), default=0)

    @cached_property
    def reaches(self) -> frozenset[tuple[int, ...]]:
        """The look-back of each path to a column, split at each cross-section, outermost first.

        Each part begins from the earliest row that any symbol needed for the part before.
        """
        paths = {path for node in self.inputs for path in node.reaches} or {(0,)}
        if self.kind == "cross-section":
            return frozenset((0, *path) for path in paths)
        return frozenset((self.reach + path[0], *path[1:]) for path in paths)


def in_order(roots: Iterable[Node], known: Container[Node] = ()) -> list[Node]:
    """The nodes that `roots` need, once each and after their inputs, down to the `known` ones."""
    ordered: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in ordered and node not in known:
            for child in node.inputs:
                visit(child)
            ordered[node] = None

    for root in roots:
        visit(root)
    return list(ordered)
