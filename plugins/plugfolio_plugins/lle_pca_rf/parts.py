"""The unsupervised parts from which each reducer's first stage is made."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd

import plugfolio

from ..figures import lines
from ..pca import Components
from .embedding import Embedding, intrinsic_dimension, reconstruction_errors
from .inputs import SplitRows

_FEWEST_POINTS = 12
_POINTS_TO_CHOOSE_ON = 1000


class Part(Protocol):
    names: list[str]
    # Whether it is made from the 0/1 features, which the paper's ratio G counts apart.
    discrete: bool

    def transform(self, rows: SplitRows) -> plugfolio.Floats: ...

    def explain(self) -> dict[str, Any]: ...


class Unchanged:
    """The continuous features as they are."""

    discrete = False

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def transform(self, rows: SplitRows) -> plugfolio.Floats:
        return rows.continuous

    def explain(self) -> dict[str, Any]:
        return {}


class Manifold:
    """The embedding of the continuous features, fitted on the first `landmarks` distinct rows."""

    discrete = False

    def __init__(
        self, rows: SplitRows, landmarks: int, dimension: int | None, neighbours: Sequence[int]
    ) -> None:
        _, firsts = np.unique(rows.continuous, axis=0, return_index=True)
        points = rows.continuous[np.sort(firsts)[:landmarks]]
        if len(points) < _FEWEST_POINTS:
            raise plugfolio.Abstain(f"fewer than {_FEWEST_POINTS} distinct rows to embed")
        few = points[:_POINTS_TO_CHOOSE_ON]
        wanted = dimension or intrinsic_dimension(points)
        dimension = max(1, round(min(wanted, points.shape[1], len(few) // 4)))
        self.errors = reconstruction_errors(few, dimension, neighbours) if neighbours[1:] else {}
        best = min(self.errors, key=self.errors.__getitem__, default=neighbours[0])
        self.embedding = Embedding.of(points, dimension, best)
        self.names = [f"lle{axis + 1}" for axis in range(dimension)]

    def transform(self, rows: SplitRows) -> plugfolio.Floats:
        return self.embedding.map(rows.continuous)

    def explain(self) -> dict[str, Any]:
        points, width = self.embedding.points.shape
        exhibits: dict[str, Any] = {
            "Embedding": f"{width} continuous features in {len(self.names)} dimensions, by the "
            f"{self.embedding.neighbours} nearest of {points:,} training rows."
        }
        if self.errors:
            table = pd.Series(self.errors).sort_index().to_frame("error")
            figure = lines(table, "Neighbours", "Reconstruction error", "lines+markers")
            figure["layout"]["yaxis"] |= {"type": "log", "dtick": 1}
            exhibits["Reconstruction error by neighbours"] = figure
        return exhibits


class Categories:
    """PCA of each family of 0/1 features, then of their joined scores if there are several.

    A family shares the first word of its names, as `sector_Banks` and `sector_Steel` do.
    """

    discrete = True

    def __init__(self, rows: SplitRows, names: Sequence[str], variance: float) -> None:
        family = np.array([name.partition("_")[0] if "_" in name else "" for name in names])
        self.families = [
            (columns, _components(rows.categorical[:, columns], variance))
            for columns in (family == name for name in np.unique(family))
        ]
        self.joint = _components(self._joined(rows), variance) if self.families[1:] else None
        self.last = self.joint or self.families[0][1]
        self.names = [f"category{axis + 1}" for axis in range(self.last.axes.shape[1])]

    def transform(self, rows: SplitRows) -> plugfolio.Floats:
        return self.joint.transform(self._joined(rows)) if self.joint else self._joined(rows)

    def explain(self) -> dict[str, Any]:
        return _variance_exhibit("the categories", self.last)

    def _joined(self, rows: SplitRows) -> plugfolio.Floats:
        return np.hstack([pca.transform(rows.categorical[:, own]) for own, pca in self.families])


class Everything:
    """One PCA of the continuous and the 0/1 features together."""

    discrete = False

    def __init__(self, rows: SplitRows, variance: float) -> None:
        self.components = _components(np.hstack(rows), variance)
        self.names = [f"pc{axis + 1}" for axis in range(self.components.axes.shape[1])]

    def transform(self, rows: SplitRows) -> plugfolio.Floats:
        return self.components.transform(np.hstack(rows))

    def explain(self) -> dict[str, Any]:
        return _variance_exhibit("all features", self.components)


def _components(table: plugfolio.Floats, variance: float) -> Components:
    components = Components.fit(table)
    return components.first(components.needed_for(variance))


def _variance_exhibit(subject: str, components: Components) -> dict[str, Any]:
    shares = components.cumulative
    table = pd.DataFrame({"share": shares}, index=np.arange(1, len(shares) + 1))
    title = f"Cumulative variance of {subject} ({components.axes.shape[1]} components kept)"
    return {title: lines(table, "Components", "Share of variance", "lines+markers")}
