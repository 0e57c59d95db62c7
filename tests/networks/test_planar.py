from itertools import combinations

import networkx as nx
import numpy as np
import pytest
import rustworkx

import plugfolio
from plugfolio_plugins import networks
from plugfolio_plugins.networks.faces import may_join, reach
from plugfolio_plugins.networks.planarity import PlanarGraph
from tests.networks.matrices import KINDS, WORKED, edge_set, pairs, similarity


def is_planar(edges):
    graph = rustworkx.PyGraph()
    graph.extend_from_edge_list([tuple(edge) for edge in edges])
    return rustworkx.is_planar(graph)


def plain_pmfg(matrix):
    kept = []
    for pair in sorted(combinations(range(len(matrix)), 2), key=lambda pair: -matrix[pair]):
        if is_planar([*kept, pair]):
            kept.append(pair)
    return set(kept)


def accepts_all(size, edges):
    graph = PlanarGraph(size)
    return all(graph.add(*edge) for edge in edges)


def test_planarity_agrees_with_networkx_on_every_graph_of_up_to_seven_vertices():
    rng = np.random.default_rng(0)
    for graph in nx.graph_atlas_g():
        edges = rng.permutation(list(graph.edges)).tolist()
        assert accepts_all(len(graph), edges) == nx.is_planar(graph)


def test_planarity_agrees_with_networkx_on_graphs_near_the_boundary():
    rng = np.random.default_rng(0)
    answers = []
    for seed in range(150):
        size = int(rng.integers(8, 60))
        whole = rng.permutation(list(networks.tmfg(similarity("random", size, seed)).edges))
        graph = nx.Graph(whole[: rng.integers(size, 2 * size)].tolist())
        graph.add_edge(*rng.choice(size, 2, replace=False).tolist())
        answers.append(nx.is_planar(graph))
        assert accepts_all(size, rng.permutation(list(graph.edges)).tolist()) == answers[-1]
    assert 0.2 < np.mean(answers) < 0.9


def test_a_deep_graph_needs_no_recursion():
    graph = PlanarGraph(2400)
    assert all(graph.add(*edge) for edge in nx.ladder_graph(1200).edges)
    assert graph.add(0, 1199) and graph.add(1200, 2399)
    assert not graph.add(0, 1800)
    assert not may_join(reach(graph), np.array([0]), np.array([1800]))


@pytest.mark.parametrize("seed", range(12))
def test_no_pair_that_can_be_joined_is_ever_ruled_out(seed):
    """Two graphs that share a hub grow in any order, so they pass through every kind of joint."""
    rng = np.random.default_rng(seed)
    first, second = (networks.pmfg(similarity(KINDS[seed % 7], size, seed)) for size in (16, 12))
    hub = max(first, key=first.degree)
    whole = nx.compose(first, nx.relabel_nodes(second, lambda v: v + 15 if v else hub))
    edges, every_pair = rng.permutation(list(whole.edges)).tolist(), np.triu_indices(27, 1)
    graph, count = PlanarGraph(27), 0
    for added, edge in enumerate(edges, 1):
        assert graph.add(*edge)
        ruled_out = np.transpose(every_pair)[~may_join(reach(graph), *every_pair)].tolist()
        assert not any(is_planar([*edges[:added], pair]) for pair in ruled_out)
        count += len(ruled_out)
    assert count > 1000


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("size", "seed"), [(20, 0), (45, 1), (45, 2), (90, 3)])
def test_pmfg_equals_a_planarity_test_of_every_pair(kind, size, seed):
    matrix = similarity(kind, size, seed)
    assert edge_set(networks.pmfg(matrix)) == plain_pmfg(matrix)


def test_pmfg_equals_the_plain_method_on_real_stocks(real_data):
    returns = plugfolio.load(real_data / "au/daily.parquet").array("returns")[:, :125]
    matrix = networks.nmi(np.log1p(returns), 20)
    assert edge_set(networks.pmfg(matrix)) == plain_pmfg(matrix)


@pytest.mark.parametrize("kind", ["random", "all equal", "market"])
def test_most_pairs_are_ruled_out_in_bulk(kind, monkeypatch):
    tried, add = [], PlanarGraph.add
    monkeypatch.setattr(PlanarGraph, "add", lambda *given: tried.append(1) or add(*given))
    networks.pmfg(similarity(kind, 200))
    assert len(tried) < 0.12 * 200 * 199 / 2


def test_pmfg_of_the_worked_example():
    assert edge_set(nx.complement(networks.pmfg(WORKED))) == pairs("14 15 25")


@pytest.mark.parametrize("kind", KINDS)
def test_pmfg_is_maximal_planar_holds_the_tree_and_depends_only_on_order(kind):
    matrix = similarity(kind, 40)
    graph = networks.pmfg(matrix)
    assert nx.is_planar(graph)
    assert graph.number_of_edges() == 3 * 40 - 6
    assert edge_set(networks.mst(matrix)) <= edge_set(graph)
    assert edge_set(networks.pmfg(np.exp(matrix) - 5)) == edge_set(graph)


@pytest.mark.parametrize("kind", ["random", "hubs", "market"])
def test_tmfg_equals_a_search_of_every_stock_and_triangle(kind):
    matrix = similarity(kind, 25) * (1 - np.eye(25))
    first = np.argsort(-(matrix * (matrix > matrix.mean())).sum(axis=1))[:4].tolist()
    expected, triangles = nx.complete_graph(first), set(combinations(first, 3))
    while waiting := set(range(25)) - set(expected):
        _, stock, triangle = max((matrix[s, t].sum(), s, t) for s in waiting for t in triangles)
        expected.add_edges_from((stock, corner) for corner in triangle)
        triangles ^= {triangle, *((*side, stock) for side in combinations(triangle, 2))}
    graph = networks.tmfg(matrix)
    assert edge_set(graph) == edge_set(expected)
    assert nx.is_planar(graph)
    assert nx.is_chordal(graph)
