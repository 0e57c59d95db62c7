"""`TreeTables`: LightGBM's trees as arrays, which give its forecasts several times faster."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numba
import numpy as np

import plugfolio

# The time taken grows with the number of leaves, and LightGBM's only with the trees' depth.
MOST_LEAVES = 256
_ROWS_AT_ONCE = 512
# Two bits of LightGBM's `decision_type`.
_GAPS_GO_LEFT = 2
_TRAINED_ON_GAPS = 8


@dataclass(frozen=True, eq=False)
class TreeTables:
    """The splits of all trees, one after another. A split comes before its children."""

    # Where each tree's splits begin, and where the last tree's end.
    edges: plugfolio.Ints
    features: plugfolio.Ints
    thresholds: plugfolio.Floats
    gaps_go_left: plugfolio.Bools
    # A child is a split's position in its tree, or -1 less a leaf's.
    left: plugfolio.Ints
    right: plugfolio.Ints
    leaf_values: plugfolio.Floats

    @classmethod
    def of(cls, model: str) -> TreeTables:
        """From `Booster.model_to_string()`, of a regression on numeric features."""

        def read(key: str, dtype: type) -> np.ndarray:
            return np.array(" ".join(re.findall(f"\n{key}=(.*)", model)).split(), dtype)

        exact, kinds = read("threshold", float), read("decision_type", int)
        with np.errstate(over="ignore"):
            nearest = exact.astype(np.float32)
        # Rounded down, a threshold divides float32 values just as the exact one does.
        thresholds = np.where(nearest > exact, np.nextafter(nearest, -np.inf), nearest)
        # A feature that had no gaps in training has them read as zeros.
        gaps_go_left = np.where(kinds & _TRAINED_ON_GAPS, kinds & _GAPS_GO_LEFT > 0, exact >= 0)
        return cls(
            np.cumsum([0, *read("num_leaves", int) - 1]),
            read("split_feature", int),
            thresholds,
            gaps_go_left,
            read("left_child", np.int32),
            read("right_child", np.int32),
            read("leaf_value", float),
        )

    def predict(self, x: plugfolio.Floats) -> plugfolio.Floats:
        """The sum of the trees for each row of a float32 table."""
        total = np.zeros(len(x))
        for first in range(0, len(x), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            _add_trees(total[rows], np.ascontiguousarray(x[rows].T), **vars(self))
        return total


@numba.njit(cache=True, nogil=True)
def _add_trees(
    total: plugfolio.Floats,
    columns: plugfolio.Floats,
    edges: plugfolio.Ints,
    features: plugfolio.Ints,
    thresholds: plugfolio.Floats,
    gaps_go_left: plugfolio.Bools,
    left: plugfolio.Ints,
    right: plugfolio.Ints,
    leaf_values: plugfolio.Floats,
) -> None:
    """Tries every split on every row, with no branch, so that many rows go in one instruction."""
    nodes = np.empty(len(total), np.int32)
    for tree in range(len(edges) - 1):
        first, stop = edges[tree], edges[tree + 1]
        nodes[:] = 0 if stop > first else -1
        for split in range(first, stop):
            values, threshold = columns[features[split]], thresholds[split]
            node, gap_left = np.int32(split - first), gaps_go_left[split]
            to_left, to_right = left[split], right[split]
            for row in range(len(nodes)):
                value, current = values[row], nodes[row]
                child = (
                    to_left if (value <= threshold) | (gap_left & (value != value)) else to_right
                )
                nodes[row] = child if current == node else current
        # Each earlier tree has one more leaf than it has splits.
        for row in range(len(nodes)):
            total[row] += leaf_values[first + tree - 1 - nodes[row]]
