"""Louvain clustering (Blondel, Guillaume, Lambiotte and Lefebvre, 2008), on sparse matrices.

The paper also runs it on the complete graph, for each of 100 seeds. networkx takes seconds a run
for a few hundred stocks, and gigabytes for a few thousand.
"""

from typing import Any

import numpy as np
import pandas as pd
from numba import njit
from pydantic import NonNegativeInt
from scipy import sparse

import plugfolio
from plugfolio_plugins.networks.matrix import adjacency, numbered_by_size


@plugfolio.checked
def louvain(network: Any, seed: NonNegativeInt = 0) -> pd.Series:
    """Each stock's cluster, from 0 for the largest, in a weighted graph or a similarity matrix.

    The resolution is 1. `seed` sets the order of visits. A stock with no edge is its own cluster.
    """
    weights, stocks = adjacency(network)
    return pd.Series(louvain_labels(weights, seed), stocks, name="cluster")


def louvain_labels(weights: sparse.csr_array, seed: int) -> plugfolio.Ints:
    """`louvain` on weights from `adjacency`, for those who try many seeds."""
    rng = np.random.default_rng(seed)
    labels = np.arange(weights.shape[0])
    while weights.nnz:
        size = weights.shape[0]
        moved, share = np.arange(size), weights.sum(axis=1) / weights.sum()
        rows = weights.indptr.astype(np.int64), weights.indices.astype(np.int32, copy=False)
        _move_nodes(moved, rng.permutation(size), *rows, weights.data, share, share.copy())
        moved = numbered_by_size(moved)
        if moved.max() == size - 1:
            break
        labels = moved[labels]
        membership = sparse.csr_array((np.ones(size), (np.arange(size), moved)))
        weights = sparse.csr_array(membership.T @ (weights @ membership))
    return numbered_by_size(labels)


@njit(cache=True, nogil=True)
def _move_nodes(
    cluster: plugfolio.Ints,
    order: plugfolio.Ints,
    starts: plugfolio.Ints,
    neighbours: plugfolio.Ints,
    weights: plugfolio.Floats,
    share: plugfolio.Floats,
    cluster_share: plugfolio.Floats,
) -> None:
    """Move each node to the neighbouring cluster that most raises modularity, until none does.

    `share` and `cluster_share` are each node's and each cluster's part of all the weight.
    """
    links = np.zeros(len(cluster))
    settled = False
    while not settled:
        settled = True
        for node in order:
            edges = range(starts[node], starts[node + 1])
            strength = 0.0
            for edge in edges:
                strength += weights[edge]
                if neighbours[edge] != node:
                    links[cluster[neighbours[edge]]] += weights[edge]
            best = cluster[node]
            cluster_share[best] -= share[node]
            # The margin keeps rounding from moving a node to and fro for ever.
            best_gain = links[best] - strength * (cluster_share[best] - 1e-12)
            for edge in edges:
                other = cluster[neighbours[edge]]
                gain = links[other] - strength * cluster_share[other]
                if gain > best_gain:
                    best, best_gain, settled = other, gain, False
            for edge in edges:
                links[cluster[neighbours[edge]]] = 0.0
            cluster_share[best] += share[node]
            cluster[node] = best
