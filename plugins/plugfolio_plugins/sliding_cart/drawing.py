"""Draws a fitted decision tree as a plotly figure, from its root on the left to its leaves."""

from typing import Any

_ACCEPTED, _REJECTED, _BRANCH = "#2a9d8f", "#c8553d", "#9aa3ad"
_LABEL = {"showarrow": False, "xanchor": "left", "font": {"size": 11}}
_PIXELS_A_LETTER = 6.5


def draw_tree(classifier: Any, accept: float) -> dict[str, Any]:
    """Each question's "yes" branch is the upper one. A leaf is green if it reaches `accept`."""
    tree = classifier.tree_
    leaves: list[tuple[int, float]] = []
    branches: dict[str, list[float | None]] = {"x": [], "y": []}
    labels: list[dict[str, Any]] = []

    def place(node: int, depth: int) -> float:
        if tree.children_left[node] < 0:
            height: float = len(leaves)
            chance = float(tree.value[node, 0] @ classifier.classes_)
            leaves.append((depth, chance))
            text = f"{chance:.0%} of {tree.n_node_samples[node]:,}"
        else:
            yes = place(tree.children_left[node], depth + 1)
            no = place(tree.children_right[node], depth + 1)
            height = (yes + no) / 2
            branches["x"] += [depth + 1, depth + 0.9, depth + 0.9, depth + 1, None]
            branches["y"] += [yes, yes, no, no, None]
            branches["x"] += [depth, depth + 0.9, None]
            branches["y"] += [height, height, None]
            name, cut = classifier.feature_names_in_[tree.feature[node]], tree.threshold[node]
            text = f"{name} is known" if cut == float("inf") else f"{name} ≤ {cut:.3g}"
        shift = {"xshift": 7} if tree.children_left[node] < 0 else {"yshift": 8}
        labels.append({**_LABEL, **shift, "x": depth, "y": height, "text": text})
        return height

    place(0, 0)
    dots = {
        "mode": "markers",
        "x": [depth for depth, _ in leaves],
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
    # Each level is as wide as the longest question, or labels would overlap on a narrow screen.
    levels = tree.max_depth + 1
    level_width = _PIXELS_A_LETTER * max(len(label["text"]) for label in labels) / 0.9
    return {
        "data": [{"type": "scatter", "hoverinfo": "skip", **trace} for trace in traces],
        "layout": {
            "annotations": labels,
            "xaxis": {"visible": False, "range": [-0.05, levels - 0.2]},
            "yaxis": {"visible": False, "range": [len(leaves), -1]},
            "height": 120 + 22 * len(leaves),
            "showlegend": False,
            "meta": {"min_width": round(levels * level_width)},
        },
    }
