"""Reads a formula's text into a graph. Nothing in the text is ever run as Python."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from operator import getitem
from typing import NamedTuple, NoReturn

import numpy as np

from plugfolio.errors import InputError, suggest
from plugfolio.features.formula import operators, windows
from plugfolio.features.formula.graph import NUMBER_ARGUMENTS, Node, Operator

LONGEST_TEXT = 10_000
DEEPEST = 100
LONGEST_WINDOW = 10_000

_TOKEN = re.compile(
    r"""(?P<number> (?:[0-9]+\.?[0-9]*|\.[0-9]+) (?:[eE][-+]?[0-9]+)? (?![\w.]) )
    | (?P<name> \$*[^\W\d][\w.]* | \$\w+ | \$?`[^`]+` )
    | (?P<symbol> \*\* | [<>=!]= | && | \|\| | [-+*/^<>&|~!?:(),] )
    | (?P<other> [\w.]+ | \S )""",
    re.VERBOSE,
)
_CHOICE, _OR, _AND, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER = range(1, 9)
_BINDING = {
    "?": _CHOICE,
    **dict.fromkeys(("|", "||", "or"), _OR),
    **dict.fromkeys(("&", "&&", "and"), _AND),
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), _COMPARISON),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/"), _PRODUCT),
    **dict.fromkeys(("^", "**"), _POWER),
}
_AVERAGE_VOLUME = re.compile(r"adv([0-9]{1,9})")
_MEANT = {
    (False, "rank"): "For a rank over time, write ts_rank(x, window).",
    (True, "rank"): "For a rank across symbols, write CSRank(x).",
    (True, "max"): "For the larger of two values, write Greater(x, y).",
    (True, "min"): "For the smaller of two values, write Less(x, y).",
}
_SHOWN = 60


class _Token(NamedTuple):
    kind: str
    text: str
    place: tuple[int, int]


def pointed(text: str, place: tuple[int, int], problem: str) -> str:
    """`problem`, then the text around `place` with a mark under it."""
    start, stop = place
    first = max(0, start - _SHOWN)
    shown = "".join(c if c.isprintable() else " " for c in text[first : start + _SHOWN])
    mark = " " * (start - first) + "^" * min(max(stop - start, 1), _SHOWN)
    return f"at character {start + 1}: {problem}\n    {shown}\n    {mark}"


class Parser:
    """Parses one formula. `added` gives the plugins' operators, each to be loaded when needed."""

    def __init__(
        self, text: str, label: bool, added: Callable[[], dict[str, Callable[[], Operator]]]
    ) -> None:
        if len(text) > LONGEST_TEXT:
            raise InputError(
                f"it has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}. Shorten it."
            )
        self.text, self.label, self._added = text, label, added
        self.plugin_operators: dict[str, Operator] = {}
        tokens = [_Token(str(m.lastgroup), m.group(), m.span()) for m in _TOKEN.finditer(text)]
        self._tokens = [_Token("end", "", (len(text), len(text))), *reversed(tokens)]
        self._is_qlib = any(token.text.startswith("$") for token in tokens)
        self._operators = operators.QLIB if self._is_qlib else operators.ALPHAS
        self._nesting = 0

    def parse(self) -> Node:
        root = self._expression(0)
        if (token := self._tokens[-1]).text == ")":
            self._fail(token, "this bracket was never opened.")
        self._expect("", "an operator")
        return self._series(root)

    def _fail(self, token: _Token, problem: str) -> NoReturn:
        raise InputError(pointed(self.text, token.place, problem.strip()))

    def _expect(self, text: str, wanted: str) -> None:
        if (token := self._tokens.pop()).text != text:
            self._unexpected(token, wanted)

    def _unexpected(self, token: _Token, wanted: str) -> NoReturn:
        if token.kind == "end":
            self._fail(token, f"the formula ends where {wanted} should be.")
        hint = " To compare, write ==." if token.text == "=" else ""
        self._fail(token, f"{token.text[:_SHOWN]!r} stands where {wanted} should be.{hint}")

    def _expression(self, floor: int) -> Node:
        """The longest expression whose operators all bind more tightly than `floor`."""
        self._nesting += 1
        self._check_depth(self._tokens[-1], self._nesting)
        left, last = self._operand(), 0
        while (binding := _BINDING.get(self._tokens[-1].text.casefold(), 0)) > floor:
            token = self._tokens.pop()
            if binding == last == _COMPARISON:
                self._fail(token, "comparisons cannot be chained. Write (a < b) & (b < c).")
            if binding == _CHOICE:
                rest = [self._expression(0)]
                self._expect(":", '":"')
                rest.append(self._expression(0))
            else:
                # Powers group from the right, and all else from the left.
                rest = [self._expression(_SIGN if binding == _POWER else binding)]
            left, last = self._call(token, [left, *rest]), binding
        self._nesting -= 1
        return left

    def _check_depth(self, token: _Token, depth: int) -> None:
        if depth > DEEPEST:
            self._fail(token, f"operations are nested more than {DEEPEST} deep. Simplify them.")

    def _operand(self) -> Node:
        token = self._tokens.pop()
        if token.kind == "number":
            return self._number(token, float(token.text))
        if token.text in ("-", "+", "~", "!"):
            return self._call(token, [self._expression(_SIGN)])
        if token.text == "(":
            inner = self._expression(0)
            self._expect(")", 'an operator or ")"')
            return inner
        if token.kind != "name":
            self._unexpected(token, "a column, a number or a call")
        if self._tokens[-1].text != "(" or token.text[0] in "$`":
            return self._column(token)
        self._tokens.pop()
        arguments = [self._expression(0)]
        while self._tokens[-1].text == ",":
            self._tokens.pop()
            arguments.append(self._expression(0))
        self._expect(")", 'an operator, "," or ")"')
        return self._call(token, arguments)

    def _number(self, token: _Token, value: float) -> Node:
        if not math.isfinite(value):
            self._fail(token, "this gives no finite number.")
        return Node("number", constants=(value,))

    def _column(self, token: _Token) -> Node:
        if token.text.startswith("$$"):
            self._fail(token, "write one $. Every column already holds what was known that day.")
        name = token.text.lstrip("$").strip("`")
        folded = name.casefold()
        if folded.startswith("indclass."):
            name = name.partition(".")[2]
        if days := _AVERAGE_VOLUME.fullmatch(folded):
            amount = Node("column", constants=("amount",), place=token.place)
            window = self._number(token, float(days[1]))
            return self._call(token._replace(text="mean"), [amount, window])
        if folded == "nan":
            return Node("number", constants=(math.nan,))
        reach = int(folded == "returns")
        return Node("column", constants=(name,), reach=reach, waits=reach, place=token.place)

    def _series(self, node: Node) -> Node:
        """`node`, or if it is a number, that number on every bar."""
        if node.kind != "number":
            return node
        return Node("elementwise", np.multiply, (Node("column", constants=("traded",)), node))

    def _call(self, token: _Token, arguments: list[Node]) -> Node:
        operator = self._operator(token, arguments)
        named = list(zip(operator.arguments, arguments, strict=True))
        inputs = [
            replace(node, kind="group") if (name, node.kind) == ("group", "column") else node
            for name, node in named
            if name not in NUMBER_ARGUMENTS
        ]
        numbers = [(name, self._checked(token, name, node)) for name, node in named[len(inputs) :]]
        constants = tuple(value for _, value in numbers)
        self._check_depth(token, 1 + max(node.depth for node in inputs))
        if operator.kind == "elementwise":
            return self._elementwise(token, operator, inputs, constants)
        series = tuple(map(self._series, inputs))
        if operator.kind == "cross-section":
            return Node(operator.kind, operator.function, series, constants)
        sizes = dict(sorted(numbers))
        if sizes.get("lag", 0) < 0:
            later = Node("ahead", None, series[:1], (-constants[0],))
            is_delta = operator.function is windows.delta
            return Node("elementwise", np.subtract, (*series, later)) if is_delta else later
        reach = int(sizes.get("lag", sizes.get("window", 1) - 1))
        # Qlib takes a short window as it comes. The 101 alphas divide sums by the full length.
        waits = 0 if self._is_qlib else reach
        if "span" in sizes:
            reach = windows.exponential_reach(sizes["span"])
        part = operators.PARTS.get(operator)
        is_stacked = part is not None
        node = Node(operator.kind, operator.function, series, constants, reach, waits, is_stacked)
        return Node("elementwise", getitem, (node,), (part,)) if is_stacked else node

    def _elementwise(
        self, token: _Token, operator: Operator, inputs: list[Node], constants: tuple[float, ...]
    ) -> Node:
        if any(node.kind != "number" for node in inputs):
            return Node("elementwise", operator.function, tuple(inputs), constants)
        with np.errstate(all="ignore"):
            value = operator.function(*(node.constants[0] for node in inputs), *constants)
        return self._number(token, float(value))

    def _operator(self, token: _Token, arguments: list[Node]) -> Operator:
        name, last = token.text.casefold(), arguments[-1]
        if name in ("min", "max") and last.kind == "number" and last.constants[0] >= 2:
            name = f"ts_{name}"
        choices = self._operators.get(name) or [self._plugin_operator(token)]
        by_count = {len(operator.arguments): operator for operator in choices}
        if len(arguments) not in by_count:
            forms = " or ".join(f"{token.text}({', '.join(o.arguments)})" for o in choices)
            self._fail(token, f"write {forms}; it was given {len(arguments)}. {self._meant(token)}")
        return by_count[len(arguments)]

    def _plugin_operator(self, token: _Token) -> Operator:
        name, added = token.text.casefold(), self._added()
        if name not in added:
            known = [known for known in (*self._operators, *added) if known.isidentifier()]
            self._fail(token, f'there is no operator "{token.text}". {suggest(name, known)}')
        if name not in self.plugin_operators:
            self.plugin_operators[name] = added[name]()
        return operators.from_plugin(name, self.plugin_operators[name])

    def _meant(self, token: _Token) -> str:
        return _MEANT.get((self._is_qlib, token.text.casefold()), "")

    def _checked(self, token: _Token, name: str, node: Node) -> float:
        """The value of an argument that must be a number. A count of bars is rounded down."""
        title = f"the {name} of {token.text}"
        if node.kind != "number" or math.isnan(value := node.constants[0]):
            self._fail(token, f"{title} must be a number. {self._meant(token)}")
        is_plugin = token.text.casefold() in self.plugin_operators
        if name == "lag" and value < 0 and (is_plugin or not self.label):
            self._fail(token, "a negative lag reads the future, which only a label may do.")
        least, most = {
            "window": (1, LONGEST_WINDOW),
            "lag": (-LONGEST_WINDOW if self.label else 0, LONGEST_WINDOW),
            "span": (1 / LONGEST_WINDOW, LONGEST_WINDOW),
            "share": (0, 1),
        }.get(name, (-math.inf, math.inf))
        if not least <= value <= most:
            self._fail(token, f"{title} must be from {least:,} to {most:,}, not {value:g}.")
        return math.floor(value) if name in ("window", "lag") else value
