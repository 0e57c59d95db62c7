"""Locally linear embedding beside scikit-learn, and the whole of lle-pca-rf + lstm."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.manifold import LocallyLinearEmbedding

from benchmarks.harness import Row, best_of
from benchmarks.studies import real_study, run_study
from plugfolio_plugins.lle_pca_rf.embedding import Embedding

COLUMNS, DIMENSION, NEIGHBOURS = 66, 10, 6
MODEL = """
[models.lle-pca-rf-lstm]
features = ["technical", "sector"]
reducers = ["lle-pca-rf"]
forecaster = "lstm"
"""


def measure():
    for fitted, repeats in ((2000, 3), (5000, 1)):
        yield from _embedding(fitted, 20_000, repeats)
    with tempfile.TemporaryDirectory() as folder:
        seconds, peak = run_study(Path(folder), real_study() + MODEL)
    yield Row("lle-pca-rf + lstm on the CSI 300, 2017 to 2020", seconds, target=60)
    yield Row("Its peak memory", peak, unit="GiB", target=3)


def _embedding(fitted, mapped, repeats):
    points, rows = np.split(
        np.random.default_rng(0).normal(size=(fitted + mapped, COLUMNS)), [fitted]
    )
    peer = LocallyLinearEmbedding(n_neighbors=NEIGHBOURS, n_components=DIMENSION, random_state=0)
    Embedding.of(points[:100], DIMENSION, NEIGHBOURS)  # Compiles the kernels.

    ours, embedding = best_of(lambda: Embedding.of(points, DIMENSION, NEIGHBOURS), repeats)
    theirs, _ = best_of(lambda: peer.fit(points), repeats)
    np.testing.assert_allclose(embedding.error, peer.reconstruction_error_, rtol=1e-6)
    work = f"Fit LLE on {fitted:,} x {COLUMNS}"
    yield Row(work, ours, peer="scikit-learn", theirs=theirs, target=3)

    ours, placed = best_of(lambda: embedding.map(rows))
    theirs, expected = best_of(lambda: peer.transform(rows))
    np.testing.assert_allclose(
        placed * np.sign((placed * expected).sum(axis=0)), expected, atol=1e-5
    )
    yield Row(
        f"Map {mapped:,} rows onto {fitted:,}", ours, peer="scikit-learn", theirs=theirs, target=3
    )
