"""The two maximal planar graphs: the exact PMFG, and the TMFG that approximates it."""

from collections.abc import Iterator
from itertools import combinations, islice
from typing import Any

import networkx as nx
import numpy as np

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
    values, size = matrix.values, len(matrix)
    strength = np.sum(values, axis=1, where=values > values.mean())
    strongest = np.argsort(-strength, kind="stable")[:4].tolist()
    edges = list(combinations(strongest, 2))
    # Added to a gain, this rules out the stocks that are already placed.
    placed = np.zeros(size)
    placed[strongest] = -np.inf
    triangles = list(combinations(strongest, 3))
    # A gain can only fall, so it is worked out again only when it seems the best.
    best_stock, best_gain = np.full(2 * size, strongest[0]), np.full(2 * size, -np.inf)
    best_gain[:4] = np.inf
    while len(edges) < planar_size(size):
        face = int(best_gain.argmax())
        stock, (a, b, c) = int(best_stock[face]), triangles[face]
        if placed[stock]:
            gains = values[a] + values[b] + values[c] + placed
            best_stock[face] = gains.argmax()
            best_gain[face] = gains[best_stock[face]]
            continue
        placed[stock] = -np.inf
        edges += [(a, stock), (b, stock), (c, stock)]
        best_gain[[face, len(triangles), len(triangles) + 1]] = np.inf
        triangles[face] = (a, b, stock)
        triangles += [(a, c, stock), (b, c, stock)]
    return matrix.graph(edges)
