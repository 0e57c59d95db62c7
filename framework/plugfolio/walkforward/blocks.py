"""`FeatureBlock`: the columns of all of a model's features, in one array."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from plugfolio.arrays import Floats, Ints
from plugfolio.data.limits import refuse_over
from plugfolio.data.market import Market
from plugfolio.features.panel import Panel
from plugfolio.plugins.plugin import Plugin
from plugfolio.walkforward.audit import AuditResult
from plugfolio.walkforward.features import FeatureOptions, FeatureSource
from plugfolio.walkforward.workers import here


class BlockPart(NamedTuple):
    """A source, and where a block's rows and columns lie in that source's own market."""

    source: FeatureSource
    rows: slice
    columns: Ints | None = None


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

    @classmethod
    def of(cls, parts: list[BlockPart], first: int, stop: int, columns: Ints) -> FeatureBlock:
        """Empties `parts` as it goes, since each may hold arrays as large as its features."""
        planes = empty_planes(sum(len(part.source) for part in parts), stop - first, len(columns))
        names: list[str] = []
        categorical, findings = [], AuditResult()
        while parts:
            source, rows, symbols = parts.pop(0)
            own = planes[len(names) : len(names) + len(source)]
            for name, is_flag in source.write(own, rows, symbols).items():
                choices = (str(name), f"{source.plugin.name}.{name}", f"{name}.{len(names) + 1}")
                names.append(next(choice for choice in choices if choice not in names))
                categorical.append(is_flag)
            findings += source.findings
        return cls(first, columns, planes, names, categorical, findings)


def compute_block(
    market: Market, features: Sequence[Plugin], options: FeatureOptions, first: int = 0
) -> FeatureBlock:
    """The features of `market`, kept from row `first` on. Raises LookAheadError if one leaks."""
    rows, columns = slice(first, None), np.arange(len(market.symbols))
    parts = [
        BlockPart(here(partial(FeatureSource, one, market, options)), rows) for one in features
    ]
    return here(partial(FeatureBlock.of, parts, first, len(market), columns))


def build_panel(
    market: Market, features: Sequence[Plugin], start: int = 0
) -> tuple[Panel, AuditResult]:
    """The features over the whole market. Raises LookAheadError if one of them leaks."""
    block = compute_block(market, features, FeatureOptions(start))
    x = np.moveaxis(block.planes, 0, 2)
    return Panel.of(market, x, block.names, block.categorical), block.findings


def empty_planes(features: int, dates: int, symbols: int) -> Floats:
    refuse_too_many(features, dates, symbols)
    return np.empty((features, dates, symbols), np.float32)


def refuse_too_many(features: int, dates: int, symbols: int) -> None:
    table = f"A table of {dates:,} dates, {symbols:,} symbols and {features:,} features"
    refuse_over("bytes of features", 4 * features * dates * symbols, table)
