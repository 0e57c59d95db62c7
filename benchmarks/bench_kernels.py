"""Hand-written parts that no whole job isolates, each beside the library call that it replaces."""

import tempfile
from pathlib import Path

import lightgbm
import networkx as nx
import numpy as np

import plugfolio
from benchmarks.bench_networks import widest_similarity
from benchmarks.harness import Row, best_of, data_folder, run_peer
from plugfolio_plugins import networks
from plugfolio_plugins.boosted_trees import BoostedTrees
from plugfolio_plugins.networks.centrality import centralities
from plugfolio_plugins.ranked import Rows
from plugfolio_plugins.tree_tables import TreeTables

FORECAST_ROWS = 300_000


def measure():
    similarity = widest_similarity()
    yield planarity_beside_peer(similarity)
    yield louvain_beside_peer(similarity)
    yield centralities_beside_peer(networks.pmfg(similarity))
    yield trees_beside_peer(plugfolio.load(data_folder() / "cn" / "daily.parquet"))


def planarity_beside_peer(similarity):
    """No pruning could ask rustworkx about fewer pairs than those that are kept."""
    seconds, graph = best_of(lambda: networks.pmfg(similarity))
    with tempfile.TemporaryDirectory() as folder:
        np.save(file := Path(folder) / "kept.npy", nx.to_numpy_array(graph))
        peer = run_peer("rustworkx_pmfg", file)
    assert sorted(map(sorted, graph.edges)) == peer["edges"]
    name = "rustworkx, asked only about the edges that are kept"
    return Row("Exact PMFG, 1,000 stocks", seconds, peer=name, theirs=peer["seconds"])


def louvain_beside_peer(similarity):
    graph = nx.from_numpy_array(similarity)
    seconds, clusters = best_of(lambda: networks.louvain(similarity))
    theirs, expected = best_of(lambda: nx.community.louvain_communities(graph, seed=0), 1)
    ours = [set(members) for members in clusters.groupby(clusters).groups.values()]
    modularities = [nx.community.modularity(graph, found) for found in (ours, expected)]
    note = "modularity {:.4f} against {:.4f}".format(*modularities)
    work = "Louvain, the complete graph of 1,000 stocks"
    return Row(work, seconds, peer="networkx", theirs=theirs, note=note)


def centralities_beside_peer(graph):
    for *_, edge in graph.edges(data=True):
        edge["length"] = (2 * (1 - edge["weight"])) ** 0.5
    seconds, ours = best_of(lambda: centralities(graph))
    theirs, expected = best_of(
        lambda: nx.betweenness_centrality(graph, normalized=False, weight="length"), 1
    )
    np.testing.assert_allclose(ours["weighted", "betweenness"], list(expected.values()))
    work, name = "Ten centralities of that PMFG", "networkx, weighted betweenness alone"
    return Row(work, seconds, peer=name, theirs=theirs)


def trees_beside_peer(market):
    panel, target = plugfolio.compute(market, "technical"), plugfolio.Target.of(market)
    model = BoostedTrees(seed=0)
    model.fit(panel, target)
    x = Rows.of(panel, np.flatnonzero(target.known)[-FORECAST_ROWS:], True).x
    tables, booster = TreeTables.of(model.text_), lightgbm.Booster(model_str=model.text_)
    seconds, ours = best_of(lambda: tables.predict(x))
    theirs, expected = best_of(lambda: booster.predict(x, num_threads=1))
    np.testing.assert_allclose(ours, expected, atol=1e-12)
    work = f"`boosted-trees` forecasts {FORECAST_ROWS:,} rows, on one core"
    return Row(work, seconds, peer="LightGBM", theirs=theirs)
