"""Normalised spectral clustering (Shi and Malik, 2000), and the eigengap that suggests its k."""

from functools import partial
from typing import Any, TypeAlias

import networkx as nx
import numpy as np
import pandas as pd
from pydantic import PositiveInt
from scipy import linalg, sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, eigsh

import plugfolio
from plugfolio_plugins.networks.matrix import Matrix, adjacency, numbered_by_size

# Above this many stocks Lanczos iteration is faster than a dense solver.
_MOST_DENSE = 300
_FEWEST_BY_GAP, _MOST_BY_GAP = 3, 20

_Links: TypeAlias = plugfolio.Floats | sparse.csr_array


@plugfolio.checked
def spectral(network: Any, clusters: PositiveInt | None = None) -> pd.Series:
    """Each stock's cluster, from 0 for the largest. By default the eigengap sets their number.

    As in the paper, a graph's edges all weigh 1, and a similarity matrix is a weighted graph.
    """
    if clusters is not None and clusters > len(network):
        raise plugfolio.InputError(f"`clusters` is {clusters}, for {len(network)} stocks.")
    spectrum = Spectrum.of(network, clusters or _MOST_BY_GAP)
    return spectrum.clusters(clusters or spectrum.suggested())


class Spectrum:
    """The lowest solutions of L v = lambda D v, enough for any number of clusters up to `most`.

    Each component is solved alone, so that the eigenvalues 0 of a disconnected graph have definite
    vectors, the largest component's first. A stock with no edge has none, and lies at the origin.
    """

    def __init__(self, weights: _Links, stocks: pd.Index, most: int) -> None:
        self.stocks, component = stocks, _components(weights)
        values, vectors = [np.empty(0)], [np.empty((len(component), 0))]
        for number in np.flatnonzero(np.bincount(component) > 1)[: most + 1]:
            members = np.flatnonzero(component == number)
            part = weights if len(members) == len(component) else weights[members][:, members]
            scale = part.sum(axis=1)[:, None] ** -0.5
            largest, directions = leading_eigenpairs(part * scale * scale.T, most + 1)
            values.append(np.append(0, 1 - largest[1:]))
            vectors.append(np.zeros((len(component), len(largest))))
            vectors[-1][members] = scale * directions
        lowest = np.argsort(np.concatenate(values), kind="stable")[: most + 1]
        self.values = np.concatenate(values)[lowest]
        self.vectors = np.hstack(vectors)[:, lowest]

    @classmethod
    def of(cls, network: Any, most: int) -> "Spectrum":
        """Of a graph, whose edges all weigh 1, or of a similarity matrix."""
        if isinstance(network, nx.Graph):
            return cls(*adjacency(network, weighted=False), most)
        matrix = Matrix.checked(network, signed=False)
        return cls(matrix.values, pd.Index(matrix.stocks), most)

    def gaps(self) -> pd.Series:
        """By number of clusters k, how far eigenvalue k + 1 lies above eigenvalue k."""
        gaps = np.diff(self.values)
        return pd.Series(gaps, pd.RangeIndex(1, len(gaps) + 1, name="k"), name="gap")

    def suggested(self) -> int:
        """The k at the largest gap. The paper ignores 1 and 2, as the market itself opens those."""
        gaps = self.gaps().loc[_FEWEST_BY_GAP:]
        return int(gaps.idxmax()) if len(gaps) else 1

    def clusters(self, count: int) -> pd.Series:
        """k-means on the rows of the `count` lowest eigenvectors, with no random start."""
        # A tenth of a second, which a study that picks by centrality need not spend.
        from scipy.cluster import vq

        points = self.vectors[:, :count]
        labels = np.zeros(len(points), int)
        if points.size:
            points = points / np.abs(points).max()
            # Pivoted QR picks rows that point as far apart as can be (Damle, Minden and Ying).
            pivots = linalg.qr(points.T, mode="r", pivoting=True, check_finite=False)[1][
                : points.shape[1]
            ]
            centres, _ = vq.kmeans(points, _first_centres(points, pivots), thresh=1e-9)
            labels, _ = vq.vq(points, centres)
        return pd.Series(numbered_by_size(labels), self.stocks, name="cluster")


def _components(weights: _Links) -> plugfolio.Ints:
    # scipy would take seconds to read a full matrix as a graph.
    if isinstance(weights, np.ndarray) and np.count_nonzero(weights[0]) == len(weights) - 1:
        return np.zeros(len(weights), int)
    return numbered_by_size(csgraph.connected_components(sparse.csr_array(weights), False)[1])


def _first_centres(points: plugfolio.Floats, pivots: plugfolio.Ints) -> plugfolio.Floats:
    """The mean of the points that lie most nearly along each pivot."""
    axes, _ = linalg.polar(points[pivots].T)
    nearest = np.abs(points @ axes).argmax(axis=1)
    members = np.unique(nearest)[:, None] == nearest
    return members @ points / members.sum(axis=1, keepdims=True)


def leading_eigenpairs(matrix: _Links, count: int) -> tuple[plugfolio.Floats, plugfolio.Floats]:
    """Up to `count` of a symmetric matrix's eigenvalues, largest first, and their vectors."""
    size = matrix.shape[0]
    if size <= max(_MOST_DENSE, 4 * count):
        dense = matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
        values, vectors = linalg.eigh(dense, driver="evd")
    else:
        if isinstance(matrix, np.ndarray):
            product = partial(linalg.blas.dsymv, 1.0, matrix.T)  # It reads only half of the matrix.
        else:
            product = matrix.tocsr().dot
        start = np.random.default_rng(0).random(size)
        operator = LinearOperator(matrix.shape, product, dtype=float)
        values, vectors = eigsh(operator, count, which="LA", v0=start, tol=1e-10)
    return values[::-1][:count], vectors[:, ::-1][:, :count]
