"""A checked similarity matrix, and the ways between it and a graph."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy import linalg, sparse

import plugfolio
from plugfolio_plugins.networks.table import checked_table


@dataclass(eq=False)
class Matrix:
    """Finite, exactly symmetric `values` with a zero diagonal, and the names of their `stocks`."""

    values: plugfolio.Floats
    stocks: list[Any]

    @classmethod
    def checked(cls, similarity: Any, *, signed: bool = True) -> "Matrix":
        """From a square array or DataFrame, whose diagonal is ignored."""
        if isinstance(similarity, Matrix):
            return similarity
        values, stocks = checked_table(similarity, "similarity matrix")
        if len(values) != len(stocks):
            raise plugfolio.InputError(
                f"The similarity matrix must be square, not {len(values)} by {len(stocks)}. "
                "To make one from returns, call nmi, pearson or spearman."
            )

        def refuse(faulty: plugfolio.Bools, fault: str, remedy: str) -> None:
            np.fill_diagonal(faulty, False)
            if faulty.any():
                row, column = np.unravel_index(faulty.argmax(), faulty.shape)
                raise plugfolio.InputError(
                    f"The similarity of {stocks[row]} and {stocks[column]} is "
                    f"{values[row, column]:g}, which {fault}. {remedy}"
                )

        refuse(~np.isfinite(values), "is not a finite number", "Set it to 0, or drop one of them.")
        symmetric = np.array(values, order="C")
        if values.diagonal().any() or not linalg.issymmetric(symmetric):
            upper = np.triu(values, 1)
            symmetric = upper + upper.T
            refuse(
                np.abs(values - symmetric) > 1e-6 * np.abs(upper).max(),
                "differs from its mirror image",
                "Pass a symmetric matrix, with its rows in the order of its columns.",
            )
        if not signed:
            refuse(symmetric < 0, "is negative", "Clip the matrix at 0, or pass (1 + matrix) / 2.")
        return cls(symmetric, stocks)

    def __len__(self) -> int:
        return len(self.stocks)

    def subset(self, chosen: plugfolio.Ints) -> "Matrix":
        """The stocks at these rising positions. Their pairs need no sorting again."""
        part = Matrix(self.values[np.ix_(chosen, chosen)], [self.stocks[stock] for stock in chosen])
        place = np.full(len(self), -1, np.int32)
        place[chosen] = np.arange(len(chosen))
        first, second = (place[ends] for ends in self.ranked_pairs)
        kept = (first >= 0) & (second >= 0)
        part.ranked_pairs = first[kept], second[kept]
        return part

    @cached_property
    def ranked_pairs(self) -> tuple[plugfolio.Ints, plugfolio.Ints]:
        """Both ends of every pair i < j, the most similar first. Ties go by i, then by j."""
        first, second = (ends.astype(np.int32) for ends in np.triu_indices(len(self), 1))
        distances = -self.values[first, second]
        # A stable sort takes three times as long, so only the ties are put back in order.
        order = np.argsort(distances)
        same = np.diff(distances[order]) == 0
        tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
        by_position = np.sort(order[tied])
        order[tied] = by_position[np.argsort(distances[by_position], kind="stable")]
        return first[order], second[order]

    def ranked_batches(self) -> Iterator[tuple[plugfolio.Ints, plugfolio.Ints]]:
        """`ranked_pairs` in batches small enough to turn into Python numbers."""
        first, second = self.ranked_pairs
        for start in range(0, len(first), len(self)):
            batch = slice(start, start + len(self))
            yield first[batch], second[batch]

    def graph(self, edges: Iterable[Iterable[int]]) -> nx.Graph:
        """Every stock, joined at these positions, with the similarity as each edge's `weight`."""
        graph = nx.Graph()
        graph.add_nodes_from(self.stocks)
        graph.add_weighted_edges_from(
            (self.stocks[i], self.stocks[j], float(self.values[i, j])) for i, j in edges
        )
        return graph


def planar_size(stocks: int) -> int:
    """The most edges that a planar graph can have: 3n - 6, or every pair of under 3 stocks."""
    return max(3 * stocks - 6, stocks - 1)


def adjacency(network: Any, *, weighted: bool = True) -> tuple[sparse.csr_array, pd.Index]:
    """The sparse weights and the stocks of a graph, or of a similarity matrix taken as one.

    Unless `weighted`, a graph's edges all weigh 1; a matrix always keeps its values. A graph's
    negative weights count as 0.
    """
    if not isinstance(network, nx.Graph):
        matrix = Matrix.checked(network, signed=False)
        return sparse.csr_array(matrix.values), pd.Index(matrix.stocks)
    if not len(network):
        raise plugfolio.InputError("The graph has no stocks.")
    weights = nx.to_scipy_sparse_array(network, weight="weight" if weighted else None, dtype=float)
    return weights.maximum(0), pd.Index(list(network))


def numbered_by_size(labels: plugfolio.Ints) -> plugfolio.Ints:
    """The same groups, numbered from 0 for the largest. Ties go to the one met first."""
    codes, _ = pd.factorize(labels)
    return np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]
