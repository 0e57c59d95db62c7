"""The paper's measures of how well a network keeps the market's groups."""

from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import plugfolio


def adjusted_rand(first: Any, second: Any) -> float:
    """Hubert and Arabie's agreement of two labellings, in one order: 1 is equal, 0 is chance.

    Stocks that lack either label are left out. NaN if fewer than two remain. The comparison calls
    this thousands of times, and scikit-learn's checks take longer than the clustering.
    """
    rows, columns = (pd.factorize(pd.Index(labels))[0] for labels in (first, second))
    if len(rows) != len(columns):
        raise plugfolio.InputError(
            f"The labellings cover {len(rows)} and {len(columns)} stocks. Label the same ones."
        )
    known = (rows >= 0) & (columns >= 0)
    rows, columns, size = rows[known], columns[known], int(known.sum())
    if size < 2:
        return np.nan
    in_first, in_second = _pairs_together(rows), _pairs_together(columns)
    in_both = _pairs_together(rows * len(known) + columns)
    expected = in_first * in_second / (size * (size - 1) / 2)
    room = (in_first + in_second) / 2 - expected
    return (in_both - expected) / room if room else 1.0


def _pairs_together(labels: plugfolio.Ints) -> int:
    sizes = np.unique(labels, return_counts=True)[1]
    return int(sizes @ (sizes - 1)) // 2


def clique_homogeneity(graph: nx.Graph, sectors: Mapping[Any, Any] | pd.Series) -> pd.DataFrame:
    """For maximal cliques of three or more, and for all 3- and 4-cliques: the share in one sector.

    `judged` counts the cliques whose stocks all have a sector; the `share` is of those.
    """
    sector_of = pd.Series(sectors, dtype=object).dropna().to_dict()
    triangles, tetrahedra = _small_cliques(graph)
    kinds = {
        "maximal": [clique for clique in nx.find_cliques(graph) if len(clique) >= 3],
        "3-cliques": triangles,
        "4-cliques": tetrahedra,
    }
    table = pd.DataFrame(
        [_tally(cliques, sector_of) for cliques in kinds.values()],
        pd.Index(kinds, name="cliques"),
        ["count", "judged", "one_sector"],
    )
    return table.assign(share=table["one_sector"] / table["judged"])


def _small_cliques(graph: nx.Graph) -> tuple[list[list[Any]], list[list[Any]]]:
    """Those of 3 and of 4, each found from its least connected stock, so that hubs cost little."""
    place = {stock: at for at, stock in enumerate(sorted(graph, key=graph.degree))}
    later = {a: {b for b in graph[a] if place[b] > place[a]} for a in graph}
    triangles = [[a, b, c] for a in graph for b in later[a] for c in later[a] & later[b]]
    return triangles, [
        [a, b, c, d] for a, b, c in triangles for d in later[a] & later[b] & later[c]
    ]


def _tally(cliques: Iterable[list[Any]], sector_of: dict[Any, Any]) -> tuple[int, int, int]:
    met = [{sector_of.get(stock) for stock in clique} for clique in cliques]
    judged = [sectors for sectors in met if None not in sectors]
    return len(met), len(judged), sum(len(sectors) == 1 for sectors in judged)
