"""`Formula`, a feature or a label written as text, and `FormulaSet`, several under their names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
from pydantic_core import CoreSchema, core_schema

from plugfolio.arrays import Floats, Ints
from plugfolio.data.market import Market
from plugfolio.errors import InputError, PluginError, suggest
from plugfolio.features import history
from plugfolio.features.formula import columns
from plugfolio.features.formula.evaluate import evaluate
from plugfolio.features.formula.graph import Node, Operator, in_order
from plugfolio.features.formula.parser import Parser, pointed
from plugfolio.host.registry import Registry


class Formula:
    """Text in Qlib's dialect if it has `$` fields, or else in that of the 101 formulaic alphas.

    Only a `label` may have a negative lag. `registry` supplies the operators of plugins; by
    default, those of the installed ones.
    """

    def __init__(
        self, text: str, *, label: bool = False, registry: Registry | None = None, name: str = ""
    ) -> None:
        self._parse(text, label, name, cache(partial(_registered, registry)))

    def _parse(
        self, text: str, label: bool, name: str, added: Callable[[], dict[str, Any]]
    ) -> None:
        self.text, self.label, self.name = text, label, name
        with self._named():
            if not isinstance(text, str):
                given = type(text).__name__
                raise InputError(f'text such as "rank(close)" is needed, and not a {given}.')
            parser = Parser(text, label, added)
            self.root = parser.parse()
        self.plugin_operators = parser.plugin_operators

    def __getstate__(self) -> tuple[Any, ...]:
        return self.text, self.label, self.name, self.plugin_operators

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        text, label, name, operators = state
        self._parse(
            text, label, name, lambda: {key: partial(operators.get, key) for key in operators}
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Formula:
        return self

    def __repr__(self) -> str:
        return f"Formula({self.text!r}{', label=True' * self.label})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self.__getstate__() == other.__getstate__()

    def __hash__(self) -> int:
        return hash(self.text)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> CoreSchema:
        """Lets a plugin's setting of this type be given as text."""

        def parsed(value: Any, info: core_schema.ValidationInfo) -> Formula:
            return _for_features(value, (info.context or {}).get("registry"))

        return core_schema.with_info_plain_validator_function(parsed)

    @property
    def lookback(self) -> int:
        """How many of a symbol's own earlier bars a value depends on."""
        return self.root.lookback

    @property
    def lookahead(self) -> int:
        """How many later rows of the calendar a label's value depends on."""
        return self.root.lookahead

    def first_row(self, market: Market, row: int) -> int:
        """The first row that the values from `row` on depend on, given the market's halts."""
        return _first_row([self.root], self.lookback, market, row)

    def check(self, market: Market) -> None:
        """Raise InputError if the market lacks a column that the formula reads."""
        for node in in_order([self.root]):
            if node.kind in ("column", "group"):
                with self._named(node.place):
                    columns.reader(market, node.constants[0], node.kind == "group")

    def __call__(self, market: Market) -> Floats:
        """The values, of shape (dates, symbols). NaN where a symbol did not trade."""
        self.check(market)
        values = next(evaluate([self.root], market, [np.empty(market.shape)]))
        values[max(0, len(market) - self.lookahead) :] = np.nan
        return values

    @contextmanager
    def _named(self, place: tuple[int, int] | None = None) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            problem = pointed(self.text, place, str(error)) if place else str(error)
            title = f'In the formula "{self.name}"' if self.name else "In the formula"
            raise InputError(f"{title}, {problem}") from None


class FormulaSet:
    """A feature plugin made of named formulas. Parts that they share are computed once.

    `only` picks some of them by name.
    """

    # Whether a formula that the market lacks the columns for is left out, and not refused.
    optional: ClassVar[bool] = False
    # The precision of every step. Results are always float32.
    working_type: ClassVar[Any] = np.float64

    def __init__(
        self,
        formulas: Mapping[str, str | Formula],
        registry: Registry | None = None,
        only: Sequence[str] | None = None,
    ) -> None:
        by_folded = {name.casefold(): name for name in formulas}
        for name in only or ():
            if name.casefold() not in by_folded:
                raise InputError(f'there is no feature "{name}". {suggest(name, formulas)}')
        names = [by_folded[name.casefold()] for name in only] if only else formulas
        self.formulas = {name: _for_features(formulas[name], registry, name) for name in names}
        self.only: Sequence[str] = tuple(only or ())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.formulas)} formulas>"

    @property
    def lookback(self) -> int:
        return max((formula.lookback for formula in self.formulas.values()), default=0)

    @property
    def causal(self) -> bool:
        """Whether it cannot look ahead. An operator from a plugin could."""
        return not any(formula.plugin_operators for formula in self.formulas.values())

    @property
    def cacheable(self) -> bool:
        return self.causal

    def first_row(self, market: Market, row: int) -> int:
        """The first row that the values from `row` on depend on, given the market's halts."""
        roots = [formula.root for formula in self.formulas.values()]
        return _first_row(roots, self.lookback, market, row)

    def __call__(self, market: Market) -> FormulaValues:
        """Each formula's float32 values, computed when read. Reading them in order is fastest."""
        return FormulaValues(self._roots(market), market, self.working_type)

    def _roots(self, market: Market) -> dict[str, Node]:
        roots = {}
        if self.optional and not self.only:
            for name, formula in self.formulas.items():
                with suppress(InputError):
                    formula.check(market)
                    roots[name] = formula.root
        if not roots:
            for name, formula in self.formulas.items():
                formula.check(market)
                roots[name] = formula.root
        return roots


class FormulaValues(Mapping[str, Floats]):
    """What a `FormulaSet` gives on one market."""

    def __init__(self, roots: dict[str, Node], market: Market, working_type: Any) -> None:
        self._roots, self._market, self._working_type = roots, market, working_type
        self._unread: list[str] = []

    def write(self, planes: Floats, first: int = 0, symbols: Ints | None = None) -> None:
        """Fill (formulas, dates, symbols) with the rows from `first` on, of `symbols` or of all."""
        roots = [*self._roots.values()]
        list(evaluate(roots, self._market, planes, self._working_type, first, symbols))

    def __getitem__(self, name: str) -> Floats:
        root = self._roots[name]
        if name == next(iter(self._roots)):
            self._unread, self._results = [*self._roots][::-1], self._run([*self._roots.values()])
        if self._unread[-1:] != [name]:
            return next(self._run([root]))
        self._unread.pop()
        values = next(self._results)
        if not self._unread:
            del self._results  # It holds working arrays.
        return values

    def _run(self, roots: list[Node]) -> Iterator[Floats]:
        shape = self._market.shape
        outs = (np.empty(shape, np.float32) for _ in roots)
        return evaluate(roots, self._market, outs, self._working_type)

    def __contains__(self, name: object) -> bool:
        return name in self._roots

    def __iter__(self) -> Iterator[str]:
        return iter(self._roots)

    def __len__(self) -> int:
        return len(self._roots)


def _for_features(given: str | Formula, registry: Registry | None, name: str = "") -> Formula:
    if isinstance(given, Formula) and not given.lookahead:
        return given
    return Formula(
        given.text if isinstance(given, Formula) else given, registry=registry, name=name
    )


def _first_row(roots: Iterable[Node], lookback: int, market: Market, row: int) -> int:
    paths = {path for root in roots for path in root.reaches}
    capped = ([min(bars, lookback) for bars in path] for path in paths)
    return history.first_row_through(market.traded, row, capped)


def _registered(registry: Registry | None) -> dict[str, Callable[[], Operator]]:
    known = registry or Registry()

    def load(name: str) -> Operator:
        operator = known.find("operator", name).load()
        if not isinstance(operator, Operator):
            raise PluginError(
                f'The operator "{name}" must be registered as a plugfolio.Operator, such as '
                'plugfolio.Operator(function, "time-series", ["x", "window"]).'
            )
        return operator

    names = [entry.name for entry in known.entries if entry.kind == "operator"]
    return {name.casefold(): partial(load, name) for name in names}
