"""The experiment of Hosseini, Wormald and Tian, for any market and any of the graphs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Annotated, Any, get_args

import networkx as nx
import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed
from pydantic import Field, NonNegativeInt

import plugfolio
from plugfolio_plugins.networks.centrality import peripherality
from plugfolio_plugins.networks.drawing import lay_out
from plugfolio_plugins.networks.draws import FEWEST_CLUSTERS, Draws, Partitions
from plugfolio_plugins.networks.draws import MOST_EDGES_A_STOCK as MOST_EDGES_A_STOCK
from plugfolio_plugins.networks.matrix import Matrix, adjacency
from plugfolio_plugins.networks.measures import adjusted_rand
from plugfolio_plugins.networks.modularity import louvain, louvain_labels
from plugfolio_plugins.networks.recipe import FEWEST_STOCKS, GraphName, Recipe
from plugfolio_plugins.networks.spectrum import Spectrum

# The name of the complete graph, whose weights are the similarity matrix.
FULL = "full"
REMOVED_SHARES = (0.2, 0.3, 0.4)
SUBSET_SHARES = (4 / 5, 3 / 4, 2 / 3, 1 / 2)
_MOST_CLUSTERS = 100
_MOST_DRAWS = 10_000
_SHUFFLES = 199
# Fewer stocks are done before workers could start. Each worker holds its own matrices.
_FEWEST_STOCKS_FOR_WORKERS, _MOST_WORKERS = 500, 4


@plugfolio.checked
@dataclass
class Comparison:
    """Tables that compare `graphs` on a market's last day. Each is computed when first read.

    `recipe` gives the window, the similarity and PD's budget. Louvain's scores are means over
    `seeds` runs. Spectral clustering is scored at each k from 4 to `most_clusters`, or to half the
    number of stocks. Every score but the cliques' is an adjusted Rand index (ARI).
    """

    market: plugfolio.Market
    recipe: Recipe
    graphs: Sequence[GraphName] = get_args(GraphName)
    most_clusters: Annotated[int, Field(ge=FEWEST_CLUSTERS, le=_MOST_CLUSTERS)] = 20
    seeds: Annotated[int, Field(ge=1, le=_MOST_DRAWS)] = 100
    edge_draws: Annotated[int, Field(ge=0, le=_MOST_DRAWS)] = 100
    subset_draws: Annotated[int, Field(ge=0, le=_MOST_DRAWS)] = 10
    seed: NonNegativeInt = 0

    def __post_init__(self) -> None:
        if self.recipe.edges and "pd" not in self.graphs:
            raise plugfolio.InputError('`edges` applies only to the graph "pd". Add that graph.')
        try:
            self.returns, self.left_out = self.recipe.sample(self.market, len(self.market) - 1)
        except plugfolio.Abstain as reason:
            raise plugfolio.InputError(
                f"No network can be built on {self.market.dates[-1].date()}: {reason}. "
                "Give more symbols or a longer history, or set the study's `end` to another day."
            ) from None
        self._draws = Draws(self.recipe, self.graphs, self.sectors, self.most_clusters, self.seed)

    @cached_property
    def sectors(self) -> pd.Series:
        """Each stock's sector on the last day, missing where it has none."""
        stocks = self.returns.columns
        if "sector" not in self.market.labels:
            return pd.Series(None, stocks, object, "sector")
        names = np.array([*self.market.labels["sector"], None], object)
        codes = self.market.array("sector")[-1, self.market.positions(stocks)]
        return pd.Series(names[codes], stocks, name="sector")

    @cached_property
    def similarity(self) -> pd.DataFrame:
        return self.recipe.measure(self.returns)

    @cached_property
    def networks(self) -> dict[str, nx.Graph]:
        return self._draws.networks(self._matrix)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each graph: its size, and its mean score on each of the other tables."""
        by_graph = {
            "homogeneity": self.cliques.query("cliques == 'maximal'").set_index("graph")["share"],
            "spectral_sectors": self.spectral.groupby("graph")["sectors"].mean(),
            "spectral_full": self.spectral.groupby("graph")["full"].mean(),
            "edges_removed": self.removal.query("removed > 0").groupby("graph")["full"].mean(),
            "subsets": self.subsets.groupby("graph")["full"].mean(),
        }
        shapes = pd.DataFrame({name: _shape(graph) for name, graph in self.networks.items()}).T
        parts = [shapes.astype("Int64"), self._louvain_scores(), self._repeatability()]
        return pd.concat(parts, axis=1).assign(**by_graph).rename_axis("graph")

    @cached_property
    def cliques(self) -> pd.DataFrame:
        return self._draws.cliques(self.networks)

    @cached_property
    def eigengaps(self) -> pd.DataFrame:
        return self._spectra[FULL].gaps().reset_index()

    @property
    def suggested_clusters(self) -> int:
        """The k at the full graph's largest eigengap."""
        return self._spectra[FULL].suggested()

    @cached_property
    def spectral(self) -> pd.DataFrame:
        """At each k, the agreement of a graph's clusters with the sectors and the full graph's."""
        rows = [
            (name, k, adjusted_rand(found, self.sectors), adjusted_rand(found, self._benchmark[k]))
            for name, spectrum in self._spectra.items()
            for k, found in self._draws.partitions(spectrum).items()
        ]
        table = pd.DataFrame(rows, columns=["graph", "k", "sectors", "full"])
        return table.assign(full=table["full"].mask(table["graph"] == FULL))

    @cached_property
    def removal(self) -> pd.DataFrame:
        """Mean agreement with the intact full graph, once a share of the edges is `removed`."""
        intact = self.spectral[self.spectral["graph"] != FULL]
        rows = [(row.graph, 0.0, row.k, row.full) for row in intact.itertuples()]
        cases = list(product(self.networks, REMOVED_SHARES))
        tasks = [
            (self.networks[name], share, self.edge_draws, self._benchmark) for name, share in cases
        ]
        for case, drawn in zip(cases, self._on_all_cores(self._draws.thinned, tasks), strict=True):
            rows += [(*case, *row) for row in drawn]
        return _means(rows, ["graph", "removed", "k"], "full")

    @property
    def removal_variance(self) -> pd.DataFrame:
        """At each k, the variance of that agreement over the four states, 0% included."""
        by_k = self.removal.groupby(["graph", "k"], sort=False)["full"]
        return by_k.var().rename("variance").reset_index()

    @cached_property
    def subsets(self) -> pd.DataFrame:
        """Mean agreement with the full graph, all rebuilt on a random share of the stocks."""
        rows = [
            (name, share, *row)
            for share, (agreement, _) in self._drawn_subsets
            for name, drawn in agreement.items()
            for row in drawn
        ]
        return _means(rows, ["graph", "kept", "k"], "full")

    @cached_property
    def subset_cliques(self) -> pd.DataFrame:
        """The mean homogeneity of cliques on those same subsets."""
        rows = [
            (row.graph, share, row.cliques, row.share)
            for share, (_, cliques) in self._drawn_subsets
            for row in cliques.itertuples()
        ]
        return _means(rows, ["graph", "kept", "cliques"], "share")

    @cached_property
    def stocks(self) -> pd.DataFrame:
        """Each stock's place in each graph. `spectral` uses the suggested number of clusters."""
        places = self._on_all_cores(peripherality, zip(self.networks.values()))
        tables = {
            name: self.sectors.to_frame().assign(
                degree=pd.Series(dict(graph.degree)),
                louvain=louvain(graph, self.seed),
                spectral=self._spectra[name].clusters(self.suggested_clusters),
                peripherality=place,
            )
            for (name, graph), place in zip(self.networks.items(), places, strict=True)
        }
        return pd.concat(tables, names=["graph"]).reset_index()

    @cached_property
    def layouts(self) -> dict[str, plugfolio.Floats]:
        """Where to draw each stock of each graph."""
        places = self._on_all_cores(lay_out, zip(self.networks.values()))
        return dict(zip(self.networks, places, strict=True))

    @property
    def edges(self) -> pd.DataFrame:
        rows = [
            (name, *edge)
            for name, graph in self.networks.items()
            for edge in graph.edges(data="weight")
        ]
        return pd.DataFrame(rows, columns=["graph", "first", "second", "similarity"])

    def _on_all_cores(self, work: Callable[..., Any], tasks: Iterable[Iterable[Any]]) -> list[Any]:
        large = len(self.sectors) >= _FEWEST_STOCKS_FOR_WORKERS
        workers = Parallel(min(cpu_count(), _MOST_WORKERS) if large else 1)
        return workers(delayed(work)(*task) for task in tasks)

    @cached_property
    def _matrix(self) -> Matrix:
        return Matrix.checked(self.similarity)

    @cached_property
    def _spectra(self) -> dict[str, Spectrum]:
        networks = {**self.networks, FULL: self._matrix}
        return {name: Spectrum.of(one, self.most_clusters) for name, one in networks.items()}

    @cached_property
    def _benchmark(self) -> Partitions:
        return self._draws.partitions(self._spectra[FULL])

    @cached_property
    def _drawn_subsets(self) -> list[tuple[float, Any]]:
        """For each draw, the share of stocks kept and what `Draws.subset` gives."""
        rng, size = np.random.default_rng(self.seed), len(self.similarity)
        shares, tasks = [], []
        for share, _ in product(SUBSET_SHARES, range(self.subset_draws)):
            chosen = np.sort(rng.permutation(size)[: int(share * size)])
            if len(chosen) >= FEWEST_STOCKS:
                shares.append(round(share, 2))
                tasks.append((self._matrix, chosen))
        return list(zip(shares, self._on_all_cores(self._draws.subset, tasks), strict=True))

    def _louvain_scores(self) -> pd.DataFrame:
        runs = {}
        for name, network in {**self.networks, FULL: self._matrix}.items():
            weights, _ = adjacency(network)
            seeds = range(self.seed, self.seed + self.seeds)
            runs[name] = self._on_all_cores(louvain_labels, [(weights, seed) for seed in seeds])
        rows = [
            (name, found.max() + 1, adjusted_rand(found, self.sectors), adjusted_rand(found, full))
            for name in runs
            for found, full in zip(runs[name], runs[FULL], strict=True)
        ]
        columns = ["graph", "louvain_clusters", "louvain_sectors", "louvain_full"]
        scores = pd.DataFrame(rows, columns=columns).groupby("graph", sort=False).mean()
        scores.loc[FULL, "louvain_full"] = np.nan
        return scores

    def _repeatability(self) -> pd.DataFrame:
        """Louvain's agreement between the odd and the even days, and its p-value by shuffling.

        Not in the paper. Louvain finds clusters in any sparse graph; this tells them from noise.
        """
        halves = self._on_all_cores(
            self._draws.clusters, [[self.returns[odd::2]] for odd in (0, 1)]
        )
        rng = np.random.default_rng(self.seed)
        rows = {}
        for name in self.networks:
            even, odd = (half[name].to_numpy() for half in halves)
            seen = adjusted_rand(even, odd)
            matched = sum(
                adjusted_rand(even, rng.permutation(odd)) >= seen for _ in range(_SHUFFLES)
            )
            rows[name] = {"repeatability": seen, "repeatability_p": (matched + 1) / (_SHUFFLES + 1)}
        return pd.DataFrame(rows).T


def _shape(graph: nx.Graph) -> dict[str, int]:
    degrees = [degree for _, degree in graph.degree]
    edges = graph.number_of_edges()
    return {
        "edges": edges,
        "shortfall": graph.graph.get("budget", edges) - edges,
        "components": nx.number_connected_components(graph),
        "least_degree": min(degrees),
        "most_degree": max(degrees),
    }


def _means(rows: list[Any], keys: list[str], value: str) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=[*keys, value]).astype({value: float})
    return table.groupby(keys, sort=False, as_index=False).mean()
