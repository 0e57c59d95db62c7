"""Draws a fitted decision tree as a plotly figure, from its root on the left to its leaves."""

from typing import Any

import numpy as np

_ACCEPTED, _REJECTED, _BRANCH = "#2a9d8f", "#c8553d", "#9aa3ad"
_LABEL = {"showarrow": False, "xanchor": "left", "font": {"size": 11}}
# In pixels: a letter of a label, and the line from a fork to the next label.
_LETTER, _STEM = 6, 12


def draw_tree(classifier: Any, accept: float) -> dict[str, Any]:
    """Each question's "yes" branch is the upper one. A leaf is green if it reaches `accept`."""
    tree = classifier.tree_
    chances = tree.value[:, 0] @ classifier.classes_
    texts = [_text(classifier, node, chances[node]) for node in range(tree.node_count)]
    # Each level is as wide as its longest label, so that no two labels overlap.
    widths = np.zeros(tree.max_depth + 2)
    np.maximum.at(widths, tree.compute_node_depths(), [_LETTER * len(t) + 2 * _STEM for t in texts])
    lefts = widths.cumsum().tolist()
    leaves: list[tuple[float, float]] = []
    branches: dict[str, list[float | None]] = {"x": [], "y": []}
    labels: list[dict[str, Any]] = []

    def place(node: int, depth: int) -> float:
        left, right = lefts[depth : depth + 2]
        if tree.children_left[node] < 0:
            height: float = len(leaves)
            leaves.append((left, chances[node]))
            shift = {"xshift": 7}
        else:
            yes = place(tree.children_left[node], depth + 1)
            no = place(tree.children_right[node], depth + 1)
            height, fork = (yes + no) / 2, right - _STEM
            branches["x"] += [right, fork, fork, right, None, left, fork, None]
            branches["y"] += [yes, yes, no, no, None, height, height, None]
            shift = {"yshift": 8}
        labels.append({**_LABEL, **shift, "x": left, "y": height, "text": texts[node]})
        return height

    place(0, 0)
    dots = {
        "mode": "markers",
        "x": [left for left, _ in leaves],
        "y": list(range(len(leaves))),
        "marker": {
            "size": 10,
            "color": [_ACCEPTED if p >= accept else _REJECTED for _, p in leaves],
        },
    }
    traces: list[dict[str, Any]] = [
        {"mode": "lines", "line": {"color": _BRANCH, "width": 1}, **branches},
        dots,
    ]
    return {
        "data": [{"type": "scatter", "hoverinfo": "skip", **trace} for trace in traces],
        "layout": {
            "annotations": labels,
            "xaxis": {"visible": False, "range": [-_STEM, lefts[-1]]},
            "yaxis": {"visible": False, "range": [len(leaves), -1]},
            "height": 120 + 22 * len(leaves),
            "showlegend": False,
            "meta": {"min_width": lefts[-1] + 3 * _STEM},
        },
    }


def _text(classifier: Any, node: int, chance: float) -> str:
    tree = classifier.tree_
    if tree.children_left[node] < 0:
        return f"{chance:.0%} of {tree.n_node_samples[node]:,}"
    name, cut = classifier.feature_names_in_[tree.feature[node]], tree.threshold[node]
    return f"{name} is known" if cut == float("inf") else f"{name} ≤ {cut:.3g}"
