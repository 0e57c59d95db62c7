"""How far from a network's centre each stock lies (Pozzi, Di Matteo and Aste, 2013)."""

import networkx as nx
import numpy as np
import pandas as pd
from numba import njit
from scipy import sparse

import plugfolio
from plugfolio_plugins.networks.matrix import adjacency
from plugfolio_plugins.networks.spectrum import leading_eigenpairs

# Two listings of one stock still need an edge with a length between them.
_LEAST_DISSIMILARITY = 1e-9


def peripherality(graph: nx.Graph) -> pd.Series:
    """Pozzi's X + Y for each stock: 0 is the most central, 2 the most peripheral, the mean 1.

    X averages the ranks of degree and betweenness, Y those of eccentricity, closeness and
    eigenvector centrality, each with and without weights. Weights must be at most 1.
    """
    scores = centralities(graph)
    # Rounding must not rank stocks whose places in the graph are alike.
    scores = (scores / scores.abs().max()).fillna(0).round(9)
    ranks = (scores.rank(ascending=False) - 1) / max(len(graph) - 1, 1)
    in_x = ranks.columns.get_level_values("measure").isin(["degree", "betweenness"])
    total = ranks.loc[:, in_x].mean(axis=1) + ranks.loc[:, ~in_x].mean(axis=1)
    return total.round(12).rename("peripherality")


def centralities(graph: nx.Graph) -> pd.DataFrame:
    """The five measures, "plain" and "weighted", signed so that larger is more central.

    With similarity s, an edge has strength 1 + s and length sqrt(2 (1 - s)).
    """
    links, stocks = adjacency(graph, weighted=False)
    similarity = nx.to_scipy_sparse_array(graph, dtype=float)
    if np.abs(similarity.data).max(initial=0) > 1 + _LEAST_DISSIMILARITY:
        raise plugfolio.InputError("Peripherality needs edge weights from -1 to 1. Scale them.")
    strengths, lengths = similarity.copy(), similarity.copy()
    strengths.data += 1
    lengths.data = np.sqrt(2 * np.maximum(1 - similarity.data, _LEAST_DISSIMILARITY))
    both = {"plain": _measures(links, links), "weighted": _measures(strengths, lengths)}
    return pd.concat(both, axis=1, names=["weights", "measure"]).set_axis(stocks)


def _measures(strengths: sparse.csr_array, lengths: sparse.csr_array) -> pd.DataFrame:
    size = lengths.shape[0]
    rows = lengths.indptr.astype(np.int64), lengths.indices.astype(np.int64), lengths.data
    betweenness, furthest, total, unreached = np.zeros((4, size))
    for stock in range(size):
        distance = _distances(stock, *rows)
        reached = np.argsort(distance)[: np.isfinite(distance).sum()]
        _add_betweenness(betweenness, distance, reached, *rows)
        furthest[stock], total[stock] = distance[reached[-1]], distance[reached].sum()
        unreached[stock] = size - len(reached)
    # A stock that cannot be reached is one step beyond the furthest that can.
    beyond = furthest.max() + 1
    leading = leading_eigenpairs(strengths, 1)[1][:, 0] if strengths.nnz else 0.0
    return pd.DataFrame(
        {
            "degree": strengths.sum(axis=1),
            "betweenness": betweenness / 2,
            "eccentricity": -np.where(unreached, beyond, furthest),
            "closeness": -(total + unreached * beyond) / max(size - 1, 1),
            "eigenvector": np.abs(leading),
        }
    )


@njit(cache=True, nogil=True)
def _distances(
    source: int, starts: plugfolio.Ints, neighbours: plugfolio.Ints, lengths: plugfolio.Floats
) -> plugfolio.Floats:
    """Breadth first, revisiting a stock whose way gets shorter.

    Edges differ little in length, so few are revisited, and this is faster than Dijkstra's heap.
    """
    size = len(starts) - 1
    distance, is_queued = np.full(size, np.inf), np.zeros(size, np.bool_)
    now, later, count = np.full(size, source), np.empty(size, np.int64), 1
    distance[source] = 0.0
    while count:
        due, count = now[:count], 0
        for stock in due:
            is_queued[stock] = False
            for edge in range(starts[stock], starts[stock + 1]):
                beyond, through = neighbours[edge], distance[stock] + lengths[edge]
                if through < distance[beyond]:
                    distance[beyond] = through
                    if not is_queued[beyond]:
                        is_queued[beyond], later[count], count = True, beyond, count + 1
        now, later = later, now
    return distance


@njit(cache=True, nogil=True)
def _add_betweenness(
    betweenness: plugfolio.Floats,
    distance: plugfolio.Floats,
    reached: plugfolio.Ints,
    starts: plugfolio.Ints,
    neighbours: plugfolio.Ints,
    lengths: plugfolio.Floats,
) -> None:
    """Brandes' (2001) count over the shortest paths from one stock. `reached` is nearest first."""
    paths, dependency = np.zeros(len(distance)), np.zeros(len(distance))
    paths[reached[0]] = 1.0
    for stock in reached:
        for edge in range(starts[stock], starts[stock + 1]):
            if distance[stock] + lengths[edge] == distance[neighbours[edge]]:
                paths[neighbours[edge]] += paths[stock]
    for position in range(len(reached) - 1, 0, -1):
        stock = reached[position]
        for edge in range(starts[stock], starts[stock + 1]):
            beyond = neighbours[edge]
            if distance[stock] + lengths[edge] == distance[beyond]:
                dependency[stock] += paths[stock] / paths[beyond] * (1 + dependency[beyond])
        betweenness[stock] += dependency[stock]
