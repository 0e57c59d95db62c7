"""A network as a plotly figure, in a plain dict."""

from itertools import cycle
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from scipy.sparse import csgraph

import plugfolio
from plugfolio_plugins.networks.matrix import adjacency

_LAYOUT_STEPS = 150
_MOST_LANDMARKS = 400
_MOST_LABELS = 160
# There are more sectors than colours that can be told apart.
_SHAPES = ("circle", "square", "diamond", "triangle-up", "cross")
_HIDDEN_AXIS = {"visible": False}


def lay_out(graph: nx.Graph) -> plugfolio.Floats:
    """(n, 2) places, about as far apart as the stocks are in steps along edges.

    Stress majorisation from classical scaling. A large graph is fitted to a sample of landmarks
    and to its own edges, which keeps the work in proportion to its size.
    """
    # Slow to import, and a study whose folds are cached draws nothing.
    from scipy.spatial.distance import cdist

    links, _ = adjacency(graph, weighted=False)
    rng = np.random.default_rng(0)
    landmarks = rng.permutation(len(graph))[:_MOST_LANDMARKS]
    steps = csgraph.dijkstra(links, indices=landmarks).T
    steps[np.isinf(steps)] = steps.max(where=np.isfinite(steps), initial=1)
    squares = steps**2 - (steps**2).mean(axis=0)
    places = np.linalg.svd(squares - squares.mean(axis=1, keepdims=True), full_matrices=False)[0]
    places = places[:, :2] * steps.max() + rng.normal(0, 0.01, (len(graph), 2))

    pull = (steps > 0) / np.maximum(steps, 1) ** 2 * (len(graph) / len(landmarks))
    total = (pull.sum(axis=1) + links.sum(axis=1))[:, None]
    for _ in range(_LAYOUT_STEPS):
        anchors = places[landmarks]
        push = pull * steps / np.maximum(cdist(places, anchors), 1e-9)
        wanted = (pull - push) @ anchors + push.sum(axis=1)[:, None] * places + links @ places
        places = wanted / total
    return places


def draw(
    graph: nx.Graph,
    places: plugfolio.Floats,
    groups: pd.Series,
    muted: str = "",
    names: pd.Series | None = None,
) -> dict[str, Any]:
    """The graph, with a colour for each of the stocks' `groups`, and grey for the `muted` one.

    A large graph labels its best connected stocks. A search finds any, by its entry in `names`.
    """
    labels = len(graph) if len(graph) <= _MOST_LABELS else _MOST_LABELS // 3
    hubs = set(sorted(graph, key=graph.degree, reverse=True)[:labels])
    at = dict(zip(graph, places.round(2).tolist(), strict=True))
    path = [point for a, b in graph.edges for point in (at[a], at[b], (None, None))]
    edges = {
        "type": "scatter",
        "mode": "lines",
        "x": [x for x, _ in path],
        "y": [y for _, y in path],
        "line": {"width": 0.6, "color": "rgba(128, 128, 128, 0.4)"},
        "hoverinfo": "skip",
        "showlegend": False,
    }
    scale = min(3.0, 40 / len(graph) ** 0.5)
    stocks = [
        {
            "type": "scatter",
            "mode": "markers+text",
            "name": str(group),
            "x": [at[stock][0] for stock in members.index],
            "y": [at[stock][1] for stock in members.index],
            "text": list(members.index if names is None else names[members.index]),
            "customdata": [stock if stock in hubs else " " for stock in members.index],
            "texttemplate": "%{customdata}",
            "textposition": "top center",
            "textfont": {"size": 9},
            "hoverinfo": "text+name",
            "marker": {
                "symbol": shape,
                "size": [round(3 + scale * graph.degree[s] ** 0.5, 1) for s in members.index],
                **({"color": "#b0b0b0"} if group == muted else {}),
            },
        }
        for (group, members), shape in zip(groups.groupby(groups, observed=True), cycle(_SHAPES))
    ]
    layout = {
        "height": 620,
        "meta": {"search": "Find a stock"},
        "hovermode": "closest",
        "legend": {"itemsizing": "constant"},
        "xaxis": _HIDDEN_AXIS,
        "yaxis": _HIDDEN_AXIS,
    }
    return {"data": [edges, *stocks], "layout": layout}
