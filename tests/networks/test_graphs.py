from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import plugfolio
from plugfolio_plugins import networks
from plugfolio_plugins.networks.recipe import GRAPHS
from tests.networks.matrices import KINDS, WORKED, edge_set, pairs, similarity


def targets(graph):
    return [target for _, target in graph.nodes(data="target")]


def test_pd_of_the_worked_example_with_six_edges():
    graph = networks.proportional_degree(WORKED, edges=6)
    assert targets(graph) == [2, 3, 2, 2, 2, 1]
    assert edge_set(graph) == pairs("01 02 12 13 34 45")


def test_pd_of_the_worked_example_falls_one_short_of_the_default_budget():
    graph = networks.proportional_degree(WORKED)
    assert graph.graph["budget"] == 12
    assert targets(graph) == [5, 5, 4, 4, 4, 2]
    assert edge_set(nx.complement(graph)) == pairs("14 15 25 35")


def test_top_up_spends_the_shortfall_on_the_best_unused_pair():
    graph = networks.proportional_degree(WORKED, top_up=True)
    assert edge_set(nx.complement(graph)) == pairs("14 15 25")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("budget", [0, 25, 294, 6000])
def test_pd_keeps_its_promises(kind, budget):
    matrix = similarity(kind, 100, seed=budget)
    graph = networks.proportional_degree(matrix, budget)
    strength = matrix.sum(axis=1) - matrix.diagonal()
    wanted, degrees = np.array(targets(graph)), np.array(graph.degree)[:, 1]
    assert wanted.sum() == 2 * budget
    assert np.abs(wanted - 2 * budget * strength / strength.sum()).max() < 1
    assert (degrees <= wanted).all()
    assert all(graph.has_edge(*pair) for pair in combinations(np.flatnonzero(degrees < wanted), 2))
    assert edge_set(networks.proportional_degree(0.3 * matrix, budget)) == edge_set(graph)


def test_pd_leaves_alone_a_stock_that_is_similar_to_nothing():
    matrix = similarity("random", 12)
    matrix[3] = matrix[:, 3] = 0
    assert networks.proportional_degree(matrix).degree[3] == 0
    assert not networks.proportional_degree(np.zeros((5, 5))).edges


def test_the_tree_equals_networkx():
    matrix = similarity("random", 40)
    expected = nx.maximum_spanning_tree(nx.from_numpy_array(matrix))
    assert edge_set(networks.mst(matrix)) == edge_set(expected)


@pytest.mark.parametrize("build", GRAPHS.values())
def test_a_table_names_the_nodes_and_its_order_does_not_matter(build):
    names = list("abcdefghijkl")
    table = pd.DataFrame(similarity("random", 12), names, names)
    graph = build(table)
    assert list(graph) == names
    assert all(weight == table.loc[a, b] for a, b, weight in graph.edges(data="weight"))
    assert edge_set(build(table.iloc[::-1, ::-1])) == edge_set(graph)


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_a_few_stocks_are_all_joined(name, size):
    graph = GRAPHS[name](np.ones((size, size)))
    assert list(graph) == list(range(size))
    assert graph.number_of_edges() == (size - 1 if name == "mst" else size * (size - 1) // 2)


@pytest.mark.parametrize("build", GRAPHS.values())
def test_the_diagonal_is_ignored_and_the_input_is_left_as_it_was(build):
    matrix = WORKED + np.diag(np.full(6, np.nan))
    assert edge_set(build(matrix)) == edge_set(build(WORKED))
    assert np.isnan(matrix.diagonal()).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((5, 3)),), "square"),
        (([[0, np.nan], [np.nan, 0]],), "0 and 1 is nan"),
        (([[0, 1], [2, 0]],), "symmetric"),
        (([[0, -1], [-1, 0]],), "negative"),
        ((WORKED, -1), "edges = -1"),
    ],
)
def test_a_bad_matrix_or_budget_is_refused_plainly(arguments, message):
    with pytest.raises(plugfolio.InputError, match=message):
        networks.proportional_degree(*arguments)
