import networkx as nx
import numpy as np
import pytest
from scipy import linalg
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import plugfolio
from plugfolio_plugins import networks
from plugfolio_plugins.networks.centrality import centralities
from plugfolio_plugins.networks.recipe import GRAPHS
from plugfolio_plugins.networks.spectrum import Spectrum
from tests.networks.matrices import similarity


@pytest.mark.parametrize("build", [*GRAPHS.values(), np.asarray])
@pytest.mark.parametrize("cluster", [networks.louvain, lambda graph: networks.spectral(graph, 5)])
def test_planted_sectors_are_recovered_and_none_are_found_in_noise(build, cluster):
    def agreement(**structure):
        returns = plugfolio.simulate(50, 1500, **structure).array("returns")
        return networks.adjusted_rand(cluster(build(networks.nmi(returns))), np.arange(50) % 5)

    assert agreement(sectors=5) > 0.8
    assert abs(agreement(sectors=0, factors=0)) < 0.1


@pytest.mark.parametrize("sectors", [3, 7])
def test_the_eigengap_counts_the_planted_sectors(sectors):
    matrix = networks.nmi(plugfolio.simulate(70, 1500, sectors=sectors).array("returns"))
    assert networks.spectral(matrix).nunique() == sectors


@pytest.mark.parametrize("size", [60, 350])
def test_the_spectrum_solves_the_generalised_eigenproblem(size):
    graph = networks.proportional_degree(similarity("random", size))
    links = nx.to_numpy_array(graph, weight=None)
    degrees = np.diag(links.sum(axis=1))
    values, vectors = linalg.eigh(degrees - links, degrees, subset_by_index=(0, 8))
    spectrum = Spectrum.of(graph, 8)
    np.testing.assert_allclose(spectrum.values, values, atol=1e-9)
    np.testing.assert_allclose(np.abs(spectrum.vectors), np.abs(vectors), atol=1e-6)


@pytest.mark.parametrize("count", [4, 9, 15])
def test_k_means_fits_about_as_well_as_ten_random_starts(count):
    spectrum = Spectrum.of(networks.pmfg(similarity("geometric", 120)), count)
    points, labels = spectrum.vectors[:, :count], spectrum.clusters(count).to_numpy()
    ours = sum(points[labels == k].var(axis=0).sum() * (labels == k).sum() for k in range(count))
    assert ours < 1.1 * KMeans(count, n_init=10, random_state=0).fit(points).inertia_


@pytest.mark.parametrize("network", ["sparse", "complete"])
def test_louvain_reaches_the_modularity_of_networkx(network):
    matrix = similarity("market", 60) ** 4
    graph = networks.pmfg(matrix) if network == "sparse" else nx.from_numpy_array(matrix)
    ours, theirs = [], []
    for seed in range(8):
        labels = networks.louvain(graph, seed)
        ours.append(nx.community.modularity(graph, labels.groupby(labels).groups.values()))
        found = nx.community.louvain_communities(graph, seed=seed)
        theirs.append(nx.community.modularity(graph, found))
    assert np.mean(ours) == pytest.approx(np.mean(theirs), abs=0.005)


def test_a_disconnected_graph_is_clustered_by_its_components():
    graph = nx.disjoint_union_all(nx.complete_graph(size) for size in (4, 6, 5))
    by_size = [2] * 4 + [0] * 6 + [1] * 5
    assert networks.spectral(graph).tolist() == by_size
    graph.add_node("alone")
    assert networks.louvain(graph).tolist() == [*by_size, 3]
    assert networks.spectral(graph, 3).iloc[:15].groupby(by_size).nunique().eq(1).all()
    assert networks.peripherality(graph).idxmax() == "alone"


def test_a_graph_without_edges_has_no_structure():
    graph = nx.empty_graph(4)
    assert networks.louvain(graph).nunique() == 4
    assert networks.spectral(graph).nunique() == 1
    assert networks.peripherality(graph).eq(1).all()


def test_centralities_equal_networkx():
    graph = networks.pmfg(similarity("random", 40))
    for _, _, edge in graph.edges(data=True):
        edge.update(strength=1 + edge["weight"], length=np.sqrt(2 * (1 - edge["weight"])))
    ours = centralities(graph)
    for kind, strength, length in [("plain", None, None), ("weighted", "strength", "length")]:
        closeness = nx.closeness_centrality(graph, distance=length)
        expected = {
            "degree": dict(graph.degree(weight=strength)),
            "betweenness": nx.betweenness_centrality(graph, normalized=False, weight=length),
            "eccentricity": {v: -far for v, far in nx.eccentricity(graph, weight=length).items()},
            "closeness": {v: -1 / near for v, near in closeness.items()},
            "eigenvector": nx.eigenvector_centrality_numpy(graph, weight=strength),
        }
        for measure, values in expected.items():
            assert ours[kind, measure].to_dict() == pytest.approx(values)
    assert networks.peripherality(graph).mean() == pytest.approx(1)


def test_the_hub_of_a_star_is_central_and_its_leaves_tie():
    graph = nx.star_graph(4)
    nx.set_edge_attributes(graph, 0.5, "weight")
    assert networks.peripherality(graph).tolist() == [0, 1.25, 1.25, 1.25, 1.25]


def test_adjusted_rand_equals_scikit_learn_and_skips_missing_labels():
    rng = np.random.default_rng(0)
    for size, first, second in rng.integers((2, 1, 1), (40, 9, 9), (100, 3)):
        a, b = rng.integers(0, first, size), rng.integers(0, second, size)
        assert networks.adjusted_rand(a, b) == pytest.approx(adjusted_rand_score(a, b))
    assert networks.adjusted_rand([0, 0, 1, 1, 0], ["x", "x", "y", "y", None]) == 1
    assert np.isnan(networks.adjusted_rand([0, 1], [None, None]))


def test_clique_homogeneity_by_hand():
    graph = nx.compose_all(map(nx.complete_graph, ["abcd", "def", "fgh"]))
    sectors = dict(zip("abcdefg", "XXXYYYY", strict=True))
    table = networks.clique_homogeneity(graph, sectors)
    assert table.loc["maximal"].tolist() == [3, 2, 1, 0.5]
    assert table.loc["3-cliques"].tolist() == [6, 5, 2, 0.4]
    assert table.loc["4-cliques"].tolist() == [1, 1, 0, 0]
