"""The graphs that need no planarity test: proportional degree, and the spanning tree."""

from itertools import islice
from typing import Annotated, Any

import networkx as nx
import numpy as np
from pydantic import Field

import plugfolio
from plugfolio_plugins.networks.matrix import Matrix, planar_size
from plugfolio_plugins.networks.table import MOST_STOCKS

MOST_EDGES = MOST_STOCKS**2 // 2
# Shares that are equal on paper must stay equal, whatever the matrix's scale.
_DECIMALS = 9


@plugfolio.checked
def proportional_degree(
    similarity: Any,
    edges: Annotated[int, Field(ge=0, le=MOST_EDGES)] | None = None,
    *,
    top_up: bool = False,
) -> nx.Graph:
    """The proportional degree (PD) network of Hosseini, Wormald and Tian (arXiv 1904.06007).

    Each stock gets a `target` degree in proportion to its total similarity, out of a budget of
    `edges`, by default 3n - 6. Pairs are then joined from the most similar down, while both ends
    are below their targets. The graph need not be connected or planar, and may fall short of
    `graph.graph["budget"]`; `top_up` spends the rest on the most similar unused pairs.
    """
    matrix = Matrix.checked(similarity, signed=False)
    budget = planar_size(len(matrix)) if edges is None else edges
    targets = _target_degrees(matrix.values.sum(axis=1), budget)
    room = targets.copy()
    joined = []
    for first, second in matrix.ranked_batches():
        both_open = (room[first] > 0) & (room[second] > 0)
        for i, j in zip(first[both_open].tolist(), second[both_open].tolist(), strict=True):
            if room[i] and room[j]:
                room[i] -= 1
                room[j] -= 1
                joined.append((i, j))
    if top_up:
        used = set(joined)
        unused = (pair for pair in zip(*matrix.ranked_pairs, strict=True) if pair not in used)
        joined += islice(unused, budget - len(joined))

    graph = matrix.graph(joined)
    graph.graph["budget"] = budget
    nx.set_node_attributes(graph, dict(zip(matrix.stocks, targets.tolist(), strict=True)), "target")
    return graph


def _target_degrees(strength: plugfolio.Floats, budget: int) -> plugfolio.Ints:
    """Degrees that sum to twice the budget, by rounding the running total, strongest first."""
    targets = np.zeros(len(strength), int)
    if strength.any():
        shares = 2 * budget * (strength / strength.sum())
        order = np.argsort(-shares.round(_DECIMALS), kind="stable")
        running = np.floor(shares[order].cumsum().round(_DECIMALS) + 0.5)
        targets[order] = np.diff(running, prepend=0)
    return targets


def mst(similarity: Any) -> nx.Graph:
    """The spanning tree of the greatest similarity, which is that of the least distance.

    Ties go as in `pmfg`, so that the PMFG always contains this tree.
    """
    matrix = Matrix.checked(similarity)
    tree, joined = np.arange(len(matrix)), []
    for first, second in matrix.ranked_batches():
        apart = tree[first] != tree[second]
        for i, j in zip(first[apart].tolist(), second[apart].tolist(), strict=True):
            if tree[i] != tree[j]:
                tree[tree == tree[j]] = tree[i]
                joined.append((i, j))
        if len(joined) == len(matrix) - 1:
            break
    return matrix.graph(sorted(joined))
