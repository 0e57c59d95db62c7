"""The unsupervised parts from which each reducer's first stage is made.

Each has the `names` of what it gives, a `transform` and an `explain`. It is `discrete` if it is
made from the 0/1 features alone, which the paper's ratio G counts apart.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

import plugfolio

from ..figures import lines
from ..pca import Components
from .embedding import Embedding, intrinsic_dimension, reconstruction_errors
from .inputs import SplitRows

_FEWEST_POINTS = 12
_POINTS_TO_CHOOSE_ON = 1000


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


class PrincipalScores:
    """PCA of each of `families` of columns, then of their joined scores if there are several.

    The columns are the 0/1 features. Without `families`, it is one PCA of all the features.
    """

    def __init__(self, rows: SplitRows, variance: float, families: Sequence[Any] = ()) -> None:
        self.discrete = bool(families)
        table = self._table(rows)
        families = families or [slice(None)]
        self.families = [(own, _components(table[:, own], variance)) for own in families]
        self.joint = _components(self._joined(rows), variance) if self.families[1:] else None
        self.last = self.joint or self.families[0][1]
        stem = "category" if self.discrete else "pc"
        self.names = [f"{stem}{axis + 1}" for axis in range(self.last.axes.shape[1])]

    def transform(self, rows: SplitRows) -> plugfolio.Floats:
        return self.joint.transform(self._joined(rows)) if self.joint else self._joined(rows)

    def explain(self) -> dict[str, Any]:
        shares = self.last.cumulative
        table = pd.DataFrame({"share": shares}, index=np.arange(1, len(shares) + 1))
        subject = "the categories" if self.discrete else "all features"
        title = f"Cumulative variance of {subject} ({len(self.names)} components kept)"
        return {title: lines(table, "Components", "Share of variance", "lines+markers")}

    def _table(self, rows: SplitRows) -> plugfolio.Floats:
        return rows.categorical if self.discrete else np.hstack(rows)

    def _joined(self, rows: SplitRows) -> plugfolio.Floats:
        table = self._table(rows)
        return np.hstack([pca.transform(table[:, own]) for own, pca in self.families])


Part = Unchanged | Manifold | PrincipalScores


def families_of(names: Sequence[str]) -> list[plugfolio.Bools]:
    """The 0/1 features that share their first word, as `sector_Banks` and `sector_Steel` do."""
    family = np.array([name.partition("_")[0] if "_" in name else "" for name in names])
    return [family == name for name in np.unique(family)]


def _components(table: plugfolio.Floats, variance: float) -> Components:
    components = Components.fit(table)
    return components.first(components.needed_for(variance))
