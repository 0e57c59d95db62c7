"""The `cluster` feature."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt
from scipy.optimize import linear_sum_assignment

import plugfolio
from plugfolio_plugins.networks.recipe import Recipe
from plugfolio_plugins.networks.spectrum import spectral

_NO_LABEL = -1


@plugfolio.checked
@dataclass(kw_only=True)
class ClusterLabels(Recipe):
    """One true-or-false column for each of `clusters` spectral clusters of the market's network.

    The network is rebuilt at every multiple of `every` bars from the market's first, and its
    labels hold until the next. A stock that is not in it is false in every column.
    """

    clusters: Annotated[int, Field(ge=2, le=100)] = 8
    every: PositiveInt = 125

    def first_row(self, market: plugfolio.Market, row: int) -> int:
        """Each network's labels follow on from the one before, back to the market's first."""
        return 0

    def __call__(self, market: plugfolio.Market) -> dict[str, plugfolio.Bools]:
        labels = np.full(market.shape, _NO_LABEL, np.int8)
        latest = np.full(len(market.symbols), _NO_LABEL)
        for row in range(self.every, len(market), self.every):
            try:
                graph = self.network(market, row)
            except plugfolio.Abstain:
                continue
            stocks = market.positions(graph)
            found = spectral(graph, min(self.clusters, len(graph) // 2)).to_numpy()
            latest[stocks] = self._renamed(found, latest[stocks])
            labels[row : row + self.every, stocks] = latest[stocks]
        return {f"cluster_{label + 1}": labels == label for label in range(self.clusters)}

    def _renamed(self, found: plugfolio.Ints, before: plugfolio.Ints) -> plugfolio.Ints:
        """The clusters `found`, labelled so that the most stocks keep the label that they had."""
        overlap = np.zeros((self.clusters, self.clusters))
        labelled = before != _NO_LABEL
        np.add.at(overlap, (found[labelled], before[labelled]), 1)
        return linear_sum_assignment(overlap, maximize=True)[1][found]
