"""The `fundamental` features."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

import plugfolio

from .accounts import RECIPES, SPELLINGS

_LazyColumn = Callable[[], plugfolio.Floats]

_FAMILIES = {
    "value": """earnings_yield recurring_earnings_yield book_yield sales_yield cash_flow_yield
        operating_cash_yield dividend_yield growth_over_pe""",
    "quality": "roe roa gross_margin net_margin asset_turnover cash_to_profit",
    "growth": "revenue_growth profit_growth operating_cash_growth roe_growth",
    "leverage": """assets_to_equity long_term_debt_to_equity debt_to_assets market_leverage
        cash_ratio quick_ratio current_ratio""",
    "size": "log_market_value log_float_value",
    "other": "eps book_per_share inventory_turnover receivables_turnover",
}
# A vendor restates these after each later split, so their old values tell the future.
_RESTATED = re.compile("splitadjusted|splitfactor")


@dataclass
class Fundamental:
    """Value, quality, growth, leverage and size, as far as the market's columns give them.

    A fundamental column that none of these is made from is passed through under its own name.
    Each value is as published by that date; NaN before the first report. Nothing is worked out from
    the price unless the market's levels are true, since a restated price foretells splits.
    """

    cacheable: ClassVar[bool] = True

    def first_row(self, market: plugfolio.Market, row: int) -> int:
        """The earliest bar that the features from `row` on are made from."""
        return max(int(_year_before(market.dates)[row]), 0)

    def __call__(self, market: plugfolio.Market) -> Mapping[str, plugfolio.Floats]:
        books = _Books(market)
        names = " ".join(_FAMILIES.values()).split()
        figures = {name: figure for name in names if (figure := books.find(name))}
        used = set().union(*(figure.columns for figure in figures.values()))
        formulas = {name: figure.formula for name, figure in figures.items()}
        for column in market.fundamentals:
            if column not in used and not _RESTATED.search(_folded(column)):
                formulas.setdefault(column, partial(market.array, column))
        if not formulas:
            raise plugfolio.InputError(
                "The fundamental feature needs accounting figures or share counts, and the market "
                'has none. Add fundamentals = ["fundamentals.csv"] to the study.'
                + ("" if market.true_levels else ' Share counts also need adjusted = "none".')
            )
        return _LazyFeatures(formulas)


class _LazyFeatures(Mapping[str, plugfolio.Floats]):
    """Computes each feature when it is read. A division by zero gives NaN, never infinity."""

    def __init__(self, recipes: Mapping[str, _LazyColumn]) -> None:
        self._recipes = recipes

    def __getitem__(self, name: str) -> plugfolio.Floats:
        with np.errstate(all="ignore"):
            values = self._recipes[name]().astype(np.float32, copy=False)
        infinite = np.isinf(values)
        return np.where(infinite, np.nan, values) if infinite.any() else values

    def __contains__(self, name: object) -> bool:
        return name in self._recipes

    def __iter__(self) -> Iterator[str]:
        return iter(self._recipes)

    def __len__(self) -> int:
        return len(self._recipes)


class _Figure(NamedTuple):
    formula: _LazyColumn
    columns: frozenset[str]


class _Books:
    """Finds a figure among a market's columns, or else a way to work it out from them."""

    def __init__(self, market: plugfolio.Market) -> None:
        self._market = market
        numeric = [column for column in market.columns if column not in market.labels]
        self._columns = {_folded(column): column for column in reversed(numeric)}
        if not market.true_levels:
            del self._columns["rawclose"]

    def find(self, name: str) -> _Figure | None:
        for spelling in (*SPELLINGS.get(name, "").split(), _folded(name)):
            if column := self._columns.get(spelling):
                return _Figure(partial(self._market.array, column), frozenset([column]))
        recipes = RECIPES.get(name, [])
        if name.endswith("_growth"):
            recipes = [(self._growth, name.removesuffix("_growth"))]
        for combine, *inputs in recipes:
            parts = list(filter(None, map(self.find, inputs)))
            if len(parts) == len(inputs):
                return _Figure(
                    lambda: combine(*(part.formula() for part in parts)),  # noqa: B023
                    frozenset().union(*(part.columns for part in parts)),
                )
        return None

    def _growth(self, values: plugfolio.Floats) -> plugfolio.Floats:
        """The change on what was known a year before, as a share of that figure's size."""
        rows = _year_before(self._market.dates)
        before = np.where(rows[:, None] < 0, np.nan, values[rows])
        return (values - before) / np.abs(before)


def _year_before(dates: pd.DatetimeIndex) -> plugfolio.Ints:
    """For each date, the last row that is at least a year older, or -1."""
    return dates.searchsorted(dates - pd.DateOffset(years=1), side="right") - 1


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
