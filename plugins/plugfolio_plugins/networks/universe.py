"""The `network-clusters` universe filter."""

from dataclasses import dataclass
from math import ceil
from typing import Any, ClassVar, Literal

import pandas as pd
from pydantic import PositiveInt

import plugfolio
from plugfolio_plugins.networks.centrality import peripherality
from plugfolio_plugins.networks.drawing import draw, lay_out
from plugfolio_plugins.networks.modularity import louvain
from plugfolio_plugins.networks.recipe import Recipe
from plugfolio_plugins.networks.spectrum import spectral


@plugfolio.checked
@dataclass(kw_only=True)
class NetworkClusters(Recipe):
    """Picks the most "peripheral" or "central" stocks of the network of that day's members.

    It takes `count` stocks, by default a third, or else `per_cluster` from each cluster. Louvain
    finds the clusters, or spectral clustering if their number is given in `clusters`.

    The picking is our extension: Hosseini, Wormald and Tian build the network but trade nothing.
    """

    pick: Literal["peripheral", "central"] = "peripheral"
    count: PositiveInt | None = None
    per_cluster: PositiveInt | None = None
    clusters: PositiveInt | None = None
    seed: int | None = None

    releases_gil: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.count and self.per_cluster:
            raise plugfolio.InputError("Give either `count` or `per_cluster`, not both.")
        if self.clusters and not self.per_cluster:
            raise plugfolio.InputError(
                "`clusters` needs `per_cluster`: how many to take from each."
            )

    @property
    def lookback(self) -> int:
        return self.window

    def select(self, history: plugfolio.Market) -> list[str]:
        self.graph_ = self.network(history, len(history) - 1)
        stocks = peripherality(self.graph_).rename_axis("symbol").to_frame()
        if self.per_cluster:
            stocks["cluster"] = self._clusters()
        ranked = stocks.sort_values(
            "peripherality", ascending=self.pick == "central", kind="stable"
        )
        if self.per_cluster:
            self.picked_ = ranked.groupby("cluster").head(self.per_cluster)
        else:
            self.picked_ = ranked.head(self.count or ceil(len(ranked) / 3))
        return sorted(self.picked_.index)

    def explain(self) -> dict[str, Any]:
        stocks = pd.Index(list(self.graph_))
        groups = pd.Series("left out", stocks).mask(stocks.isin(self.picked_.index), "picked")
        return {
            f"The last {self.graph.upper()} network": draw(
                self.graph_, lay_out(self.graph_), groups, muted="left out"
            ),
            "The last stocks picked": self.picked_.reset_index(),
        }

    def _clusters(self) -> pd.Series:
        if self.clusters:
            return spectral(self.graph_, min(self.clusters, len(self.graph_)))
        return louvain(self.graph_, self.seed or 0)
