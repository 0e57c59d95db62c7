"""The two maximal planar graphs: the exact PMFG, and the TMFG that approximates it."""

from collections.abc import Iterator
from heapq import heappop, heappush, heappushpop
from itertools import combinations, islice
from typing import Any

import networkx as nx
import numpy as np
from numba import njit

import plugfolio
from plugfolio_plugins.networks.faces import may_join, reach
from plugfolio_plugins.networks.matrix import Matrix, planar_size
from plugfolio_plugins.networks.planarity import PlanarGraph


def pmfg(similarity: Any) -> nx.Graph:
    """The planar maximally filtered graph (Tumminello, Aste, Di Matteo and Mantegna, 2005).

    Pairs are tried from the most similar down, ties by position, and each is kept if the graph
    stays planar. The result is exactly that: a pair is skipped only where it is sure to fail.
    """
    matrix = Matrix.checked(similarity)
    return matrix.graph(islice(_planar_pairs(matrix), planar_size(len(matrix))))


def _planar_pairs(matrix: Matrix) -> Iterator[tuple[int, int]]:
    graph, neighbours = PlanarGraph(len(matrix)), [frozenset[int]()] * len(matrix)
    # Ties give many stocks the same neighbours, and what fails for one fails for all.
    refused: set[tuple[int, frozenset[int]]] = set()
    known, grown = reach(graph), False
    for first, second in matrix.ranked_batches():
        possible = may_join(known, first, second)
        for i, j in zip(first[possible].tolist(), second[possible].tolist(), strict=True):
            if (i, neighbours[j]) in refused or not graph.add(i, j):
                refused.add((i, neighbours[j]))
                continue
            neighbours[i], neighbours[j], grown = neighbours[i] | {j}, neighbours[j] | {i}, True
            yield i, j
        # Finding the faces afresh costs about as much as one refusal for each stock.
        if grown and len(refused) > len(matrix):
            known, grown = reach(graph), False
            refused.clear()


def tmfg(similarity: Any) -> nx.Graph:
    """The triangulated maximally filtered graph (Massara, Di Matteo and Aste, 2016).

    From a tetrahedron of the four strongest stocks, it keeps placing a stock in the triangle to
    whose corners it is most similar. It is planar and chordal, and is not the PMFG.
    """
    matrix = Matrix.checked(similarity)
    values = matrix.values
    strength = np.sum(values, axis=1, where=values > values.mean())
    strongest = np.argsort(-strength, kind="stable")[:4]
    edges = list(combinations(strongest.tolist(), 2))
    if len(matrix) > 4:
        triangles = np.array(list(combinations(strongest, 3)))
        left = np.setdiff1d(np.arange(len(matrix)), strongest)
        for stock, *corners in _placed(np.ascontiguousarray(values), triangles, left).tolist():
            edges += [(corner, stock) for corner in corners]
    return matrix.graph(edges)


@njit(cache=True, nogil=True)
def _placed(
    values: plugfolio.Floats, first_triangles: plugfolio.Ints, left: plugfolio.Ints
) -> plugfolio.Ints:
    """Each of the stocks that are `left`, in the order of placing, with its triangle's corners."""
    placings = np.empty((len(left), 4), np.int64)
    triangles = np.empty((4 + 2 * len(left), 3), np.int64)
    triangles[:4] = first_triangles
    # A gain can only fall, so it is worked out again only when it seems the best.
    is_left, best_stock = np.ones(len(values) + 1, np.bool_), np.full(len(triangles), len(values))
    is_left[-1] = False
    waiting = [(-np.inf, face) for face in range(4)]
    for step in range(len(placings)):
        face = heappop(waiting)[1]
        while not is_left[best_stock[face]]:
            a, b, c = triangles[face]
            gain = -np.inf
            for stock in left:
                own = values[a, stock] + values[b, stock] + values[c, stock]
                if own > gain:
                    gain, best_stock[face] = own, stock
            face = heappushpop(waiting, (-gain, face))[1]
        stock, (a, b, c) = best_stock[face], triangles[face]
        placings[step], is_left[stock], left = (stock, a, b, c), False, left[left != stock]
        new = 4 + 2 * step
        triangles[face], triangles[new], triangles[new + 1] = (
            (a, b, stock),
            (a, c, stock),
            (b, c, stock),
        )
        for changed in (face, new, new + 1):
            heappush(waiting, (-np.inf, changed))
    return placings
