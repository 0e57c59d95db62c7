"""The exact PMFG beside a loop over rustworkx, and mutual information beside scikit-learn."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import plugfolio
from benchmarks.harness import Row, best_of, data_folder, run_command, run_peer
from plugfolio_plugins import networks

DAYS, BINS = 1013, 20
SAMPLED_PAIRS = 500

# In a process of its own, so that the peak is this job's alone.
WHOLE_JOB = """
import sys
import numpy as np
from plugfolio_plugins import networks

graph = networks.proportional_degree(networks.nmi(np.load(sys.argv[1]), 20))
planted = np.arange(len(graph)) % 11
for clusters in (networks.louvain(graph), networks.spectral(graph)):
    assert networks.adjusted_rand(clusters, planted) > 0.99
"""


def measure():
    real = log_returns(plugfolio.load(data_folder() / "us/daily.parquet"))
    real = real[:, np.isfinite(real).all(axis=0)][:, :300]
    networks.louvain(networks.pmfg(networks.nmi(real[:, :20], BINS)))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "input.npy"
        yield pmfg_beside_peer("S&P 500 mutual information", networks.nmi(real, BINS), file)
        yield pmfg_beside_peer("S&P 500 correlation", networks.pearson(real), file)
        yield pmfg_beside_peer("random matrix", unstructured(300), file)
        yield from large_pmfgs()
        yield nmi_beside_peer(real)
        yield adjusted_rand_beside_peer()
        np.save(file, log_returns(plugfolio.simulate(3000, DAYS + 1, sectors=11)))
        seconds, peak, _ = run_command(sys.executable, "-c", WHOLE_JOB, file)
    work = "NMI, PD, Louvain and spectral clusters, 3,000 stocks"
    yield Row(work, seconds, target=15, note="simulated; imports included")
    yield Row(f"{work}: peak memory", peak, unit="GiB", target=2)


def log_returns(market):
    return np.diff(np.log(market.array("close")), axis=0)[-DAYS:]


def unstructured(size):
    upper = np.triu(np.random.default_rng(0).random((size, size)), 1)
    return upper + upper.T


def pmfg_beside_peer(kind, similarity, file):
    seconds, graph = best_of(partial(networks.pmfg, similarity))
    np.save(file, similarity)
    peer = run_peer("rustworkx_pmfg", file)
    assert sorted(map(sorted, graph.edges)) == peer["edges"]
    work = f"Exact PMFG, 300 stocks, {kind}"
    return Row(work, seconds, peer="rustworkx loop", theirs=peer["seconds"], target=10)


def widest_similarity():
    """No one market here has 1,000 stocks, so two stand side by side, on their own last days."""
    markets = [plugfolio.load(data_folder() / name / "daily.parquet") for name in ("us", "cn")]
    real = np.hstack([log_returns(market) for market in markets])
    fullest = np.argsort(np.isnan(real).sum(axis=0), kind="stable")[:1000]
    return networks.nmi(real[:, fullest], BINS)


def large_pmfgs():
    matrices = {
        "S&P 500 and CSI 300 mutual information": widest_similarity(),
        "random matrix": unstructured(1000),
    }
    for kind, similarity in matrices.items():
        seconds, graph = best_of(partial(networks.pmfg, similarity), repeats=1)
        assert graph.number_of_edges() == 3 * 1000 - 6
        yield Row(f"Exact PMFG, 1,000 stocks, {kind}", seconds, target=30)


def nmi_beside_peer(returns):
    seconds, ours = best_of(partial(networks.nmi, returns, BINS))
    codes = [np.digitize(x, np.histogram_bin_edges(x, BINS)[1:-1]) for x in returns.T]
    pairs = np.transpose(np.triu_indices(len(codes), 1))
    sample = np.random.default_rng(0).choice(pairs, SAMPLED_PAIRS, replace=False)
    sample_seconds, theirs = best_of(
        lambda: [normalized_mutual_info_score(codes[i], codes[j]) for i, j in sample]
    )
    np.testing.assert_allclose(ours[tuple(sample.T)], theirs, atol=1e-12)
    return Row(
        "NMI, 300 stocks, 1,013 days",
        seconds,
        peer="scikit-learn, pair by pair",
        theirs=sample_seconds * len(pairs) / SAMPLED_PAIRS,
        target=500,
        note=f"the peer's time is scaled from {SAMPLED_PAIRS} pairs",
    )


def adjusted_rand_beside_peer():
    pairs = np.random.default_rng(0).integers(10, size=(1000, 2, 300))
    seconds, ours = best_of(lambda: [networks.adjusted_rand(*pair) for pair in pairs])
    theirs, expected = best_of(lambda: [adjusted_rand_score(*pair) for pair in pairs])
    np.testing.assert_allclose(ours, expected, atol=1e-12)
    work = "Adjusted Rand index of 300 stocks, 1,000 times"
    return Row(work, seconds, peer="scikit-learn", theirs=theirs)
