"""The pieces of a comparison that are repeated on other samples, so that they can run apart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

import plugfolio
from plugfolio_plugins.networks.matrix import Matrix
from plugfolio_plugins.networks.measures import adjusted_rand, clique_homogeneity
from plugfolio_plugins.networks.modularity import louvain
from plugfolio_plugins.networks.recipe import GraphName, Recipe
from plugfolio_plugins.networks.spectrum import Spectrum

# Cliques multiply too fast to count in a graph that is denser than this.
MOST_EDGES_A_STOCK = 10
FEWEST_CLUSTERS = 4

# The clusters at each k.
Partitions = dict[int, pd.Series]


@dataclass(frozen=True)
class Draws:
    """`sectors` has every stock of the whole sample."""

    recipe: Recipe
    graphs: Sequence[GraphName]
    sectors: pd.Series
    most_clusters: int
    seed: int

    def networks(self, similarity: Matrix) -> dict[str, nx.Graph]:
        # A subset of the stocks gets its share of the budget.
        share = len(similarity) / len(self.sectors)
        budget = self.recipe.edges and max(1, round(self.recipe.edges * share))
        recipes = (
            replace(self.recipe, graph=name, edges=budget if name == "pd" else None)
            for name in self.graphs
        )
        return {recipe.graph: recipe.join(similarity) for recipe in recipes}

    def partitions(self, spectrum: Spectrum) -> Partitions:
        most = min(self.most_clusters, len(spectrum.stocks) // 2)
        return {k: spectrum.clusters(k) for k in range(min(FEWEST_CLUSTERS, most), most + 1)}

    def cliques(self, networks: dict[str, nx.Graph]) -> pd.DataFrame:
        tables = {}
        for name, graph in networks.items():
            countable = graph.number_of_edges() <= MOST_EDGES_A_STOCK * len(graph)
            table = clique_homogeneity(graph if countable else nx.Graph(), self.sectors)
            tables[name] = table if countable else table.iloc[:0]
        return pd.concat(tables, names=["graph"]).reset_index()

    def thinned(
        self, graph: nx.Graph, share: float, draws: int, full: Partitions
    ) -> list[tuple[int, float]]:
        """For each draw and k, the agreement with `full` once a share of the edges is removed."""
        rng, stocks, rows = np.random.default_rng(self.seed), pd.Index(list(graph)), []
        edges = stocks.get_indexer([end for edge in graph.edges for end in edge]).reshape(-1, 2)
        for _ in range(draws):
            kept = edges[rng.permutation(len(edges))[round(share * len(edges)) :]]
            links = sparse.csr_array((np.ones(len(kept)), kept.T), (len(stocks), len(stocks)))
            rows += self._agreement(Spectrum(links + links.T, stocks, self.most_clusters), full)
        return rows

    def subset(
        self, similarity: Matrix, chosen: plugfolio.Ints
    ) -> tuple[dict[str, list[tuple[int, float]]], pd.DataFrame]:
        """Each graph's agreement with the full graph, and its cliques, on these stocks alone."""
        part = similarity.subset(chosen)
        networks, most = self.networks(part), self.most_clusters
        full = self.partitions(Spectrum.of(part, most))
        agreement = {
            name: self._agreement(Spectrum.of(graph, most), full)
            for name, graph in networks.items()
        }
        return agreement, self.cliques(networks)

    def clusters(self, returns: pd.DataFrame) -> dict[str, pd.Series]:
        """Louvain's clusters in each graph of these returns."""
        networks = self.networks(Matrix.checked(self.recipe.measure(returns)))
        return {name: louvain(graph, self.seed) for name, graph in networks.items()}

    def _agreement(self, spectrum: Spectrum, full: Partitions) -> list[tuple[int, float]]:
        found = self.partitions(spectrum)
        return [(k, adjusted_rand(found[k], full[k])) for k in full]
