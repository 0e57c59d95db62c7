"""Principal components of the correlation matrix, after Yu, Qin, Zhao and Wen.

The paper fits on all of its data; `PCA` fits on each training window and clips outliers first.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

import plugfolio
from plugfolio_plugins.scaling import Scaler

# Relative to the largest eigenvalue. Below it, a component is float32 rounding.
_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class Components:
    """The principal axes of a finite table, which is centred but not scaled.

    `variances` has every eigenvalue, largest first; `axes` has a column for each one in use.
    """

    mean: plugfolio.Floats
    variances: plugfolio.Floats
    axes: plugfolio.Floats

    @classmethod
    def fit(cls, rows: plugfolio.Floats) -> Components:
        """Every axis along which the rows vary. There must be one."""
        # Imported late, so that reading a study does not wait for it.
        from sklearn import decomposition

        mean = rows.mean(axis=0, dtype=float)
        # Centred first, since this solver loses digits far from the origin.
        fitted = decomposition.PCA(svd_solver="covariance_eigh").fit(rows - mean)
        found = fitted.explained_variance_
        axes = fitted.components_[found > _NEGLIGIBLE * found[0]].T
        # With fewer rows than columns, the last eigenvalues are 0 and are not listed.
        variances = np.pad(found, (0, len(mean) - len(found)))
        # Signs are arbitrary, so fix them. Unequal weights keep (1, -1) from being a tie.
        leaning = np.sqrt(np.arange(2, len(mean) + 2)) @ axes
        return cls(mean, variances, np.where(leaning < 0, -axes, axes))

    @property
    def cumulative(self) -> plugfolio.Floats:
        """The share of the variance that the first 1, 2, ... components explain."""
        return self.variances.cumsum() / self.variances.sum()

    def needed_for(self, share: float) -> int:
        """The fewest components that explain `share` of the variance."""
        return int(np.searchsorted(self.cumulative, share - _NEGLIGIBLE)) + 1

    def first(self, count: int) -> Components:
        """Only the first `count` axes, or all of them if there are fewer."""
        return Components(self.mean, self.variances, self.axes[:, :count])

    def transform(self, rows: plugfolio.Floats) -> plugfolio.Floats:
        """Each row's scores on the axes in use."""
        return (rows - self.mean) @ self.axes


def kmo(correlation: plugfolio.Floats) -> tuple[float, plugfolio.Floats]:
    """Kaiser-Meyer-Olkin sampling adequacy, overall and by variable, of an invertible matrix."""
    precision = np.linalg.inv(correlation)
    others = ~np.eye(len(correlation), dtype=bool)
    plain = (correlation**2 * others).sum(axis=1)
    diagonal = precision.diagonal()
    total = plain + (precision**2 / np.outer(diagonal, diagonal) * others).sum(axis=1)
    return float(plain.sum() / total.sum()), plain / total


def bartlett(correlation: plugfolio.Floats, rows: int) -> tuple[float, int, float]:
    """Bartlett's test that no variables are correlated: chi-squared, degrees of freedom and p."""
    from scipy.special import chdtrc

    width = len(correlation)
    statistic = -(rows - 1 - (2 * width + 5) / 6) * np.linalg.slogdet(correlation).logabsdet
    freedom = width * (width - 1) // 2
    return float(statistic), freedom, float(chdtrc(freedom, statistic))


@plugfolio.checked
@dataclass
class PCA:
    """Replaces the features with their leading standardised principal components.

    `components` is a count or a rule: "eigenvalue" keeps those above 1, "variance" the fewest that
    explain the share `variance`, and "both" enough to satisfy each.
    """

    components: PositiveInt | Literal["both", "eigenvalue", "variance"] = "both"
    variance: Annotated[float, Field(gt=0, le=1)] = 0.85

    feature_lookback: ClassVar[int] = 0
    lookback: ClassVar[int] = 0
    releases_gil: ClassVar[bool] = True

    def fit(self, panel: plugfolio.Panel, target: plugfolio.Target) -> PCA:
        rows = panel.table(panel.informed(target.known))
        self.scaler_ = Scaler.fit(rows)
        self.rows_ = len(rows)
        self.all_ = Components.fit(self.scaler_.transform(rows))
        self.kept_ = self.all_.first(self._count(self.all_))
        return self

    def reduce(self, panel: plugfolio.Panel) -> plugfolio.Panel:
        """The scores `pc1`, `pc2`, ...; NaN where a cell has no feature at all."""
        scores = panel.map_rows(self._scores, panel.informed(panel.wanted))
        return panel.with_features(scores, [f"pc{i + 1}" for i in range(scores.shape[2])])

    def explain(self) -> dict[str, Any]:
        variances = self.all_.variances
        numbers = np.arange(1, len(variances) + 1)
        table = pd.DataFrame(
            {
                "component": numbers,
                "eigenvalue": variances,
                "cumulative share": self.all_.cumulative,
            }
        )
        kept = self.kept_.axes.shape[1]
        return {
            f"Explained variance ({kept} of {len(variances)} kept)": table.head(kept + 3),
            "Sampling adequacy": self._adequacy(),
        }

    def _count(self, components: Components) -> int:
        if not isinstance(self.components, str):
            return self.components
        # The mean eigenvalue is 1, or a little less where gaps were filled.
        large = max(1, int((components.variances > components.variances.mean()).sum()))
        enough = components.needed_for(self.variance)
        return {"eigenvalue": large, "variance": enough}.get(self.components, max(large, enough))

    def _scores(self, rows: plugfolio.Floats) -> plugfolio.Floats:
        return self.kept_.transform(self.scaler_.transform(rows))

    def _adequacy(self) -> str:
        from scipy.linalg import qr

        width, rank = self.all_.axes.shape
        if rank < 2 or self.rows_ <= width:
            return "KMO and Bartlett's test need two or more features, and more rows than features."
        # Both need an invertible matrix, so features that are blends of others are left out.
        axes = self.all_.axes[qr(self.all_.axes.T, mode="r", pivoting=True)[1][:rank]]
        covariance = axes * self.all_.variances[:rank] @ axes.T
        deviation = np.sqrt(covariance.diagonal())
        correlation = covariance / np.outer(deviation, deviation)
        statistic, freedom, p = bartlett(correlation, self.rows_)
        return (
            f"KMO is {kmo(correlation)[0]:.3f}; above 0.5 the features suit PCA. Bartlett's "
            f"chi-squared is {statistic:,.1f} on {freedom} degrees of freedom (p = {p:.3g})."
            + (f" Left out as blends of others: {width - rank}." if rank < width else "")
        )
