"""Low-rank approximation by singular values, factor analysis and principal component regression.

"Simulations for Data of Stock Market in Low-Dimensions" proves that the three give one matrix,
A V V', where V holds the leading eigenvectors of S = A'A / (n - 1). Each is computed here by its
own route. The paper fits on its whole sample; the reducers fit only on the past.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt

import plugfolio

from .figures import lines
from .preprocessing import mad_bounds
from .scaling import Scaler

_FEWEST_BARS = 20
_ROWS_AT_ONCE = 1_000
# In MADs of all the window's returns: wide enough to catch only false prices and rare crashes.
_OUTLIER_WIDTH = 20
# An eigenvalue this small beside the largest is rounding.
_NEGLIGIBLE = 1e-14
_KINDS = {"low-rank": ("low_rank",), "residual": ("residual",), "both": ("low_rank", "residual")}

RankRule = Callable[[plugfolio.Floats], int]


class Factors(NamedTuple):
    """A table's factors are `table @ weights`, and its approximation is those times `loadings`.

    `variances` has every eigenvalue of S, largest first.
    """

    weights: plugfolio.Floats
    loadings: plugfolio.Floats
    variances: plugfolio.Floats

    def rebuild(self, table: plugfolio.Floats) -> plugfolio.Floats:
        return table @ self.weights @ self.loadings


def _by_singular_values(table: plugfolio.Floats, freedom: int, rank: RankRule) -> Factors:
    _, singular, right = np.linalg.svd(table, full_matrices=False)
    variances = singular**2 / freedom
    leading = right[: rank(variances)]
    return Factors(leading.T, leading, variances)


def _by_factor_analysis(table: plugfolio.Floats, freedom: int, rank: RankRule) -> Factors:
    """Principal-component loadings L, and regression scores F = A S^-1 L."""
    covariance = table.T @ table / freedom
    variances, axes = _leading_axes(covariance, rank)
    loadings = axes * np.sqrt(variances[: axes.shape[1]])
    weights = np.linalg.pinv(covariance, _NEGLIGIBLE, hermitian=True) @ loadings
    return Factors(weights, loadings.T, variances)


def _by_regression(table: plugfolio.Floats, freedom: int, rank: RankRule) -> Factors:
    """Every column regressed on the principal components Y = A V, with no intercept."""
    variances, axes = _leading_axes(table.T @ table / freedom, rank)
    return Factors(axes, np.linalg.lstsq(table @ axes, table)[0], variances)


def _leading_axes(
    covariance: plugfolio.Floats, rank: RankRule
) -> tuple[plugfolio.Floats, plugfolio.Floats]:
    """Every eigenvalue, largest first, and the leading eigenvectors as columns."""
    variances, axes = np.linalg.eigh(covariance)
    variances = variances[::-1].clip(min=0)
    return variances, axes[:, ::-1][:, : rank(variances)]


_ROUTES = {"svd": _by_singular_values, "fa": _by_factor_analysis, "pcr": _by_regression}


def factorise(table: plugfolio.Floats, method: str, rank: RankRule) -> Factors:
    """The factors of a finite table by `method`; `rank` turns the eigenvalues into their number."""
    freedom = max(len(table) - 1, 1)
    table = _shortened(table)
    if table.shape[1] <= len(table):
        return _ROUTES[method](table, freedom, rank)
    # The rows of a wide table span few directions, and no route minds a rotation onto them.
    basis, triangle = np.linalg.qr(table.T)
    weights, loadings, variances = _ROUTES[method](triangle.T, freedom, rank)
    return Factors(basis @ weights, loadings @ basis.T, variances)


def _shortened(table: plugfolio.Floats) -> plugfolio.Floats:
    """A float64 table with the same A'A, whose earlier rows are rotated into a triangle."""
    step = max(_ROWS_AT_ONCE, 4 * table.shape[1])
    short = table[:step].astype(float)
    for first in range(step, len(table), step):
        short = np.vstack([np.linalg.qr(short, mode="r"), table[first : first + step]])
    return short


@plugfolio.checked
def approximate(
    matrix: Any, rank: PositiveInt, method: Literal["svd", "fa", "pcr"] = "svd"
) -> plugfolio.Floats:
    """The best least-squares fit of this `rank` to `matrix`, by "svd", "fa" or "pcr".

    The matrix is used as given; the paper's has column means of zero. Every row of the result
    depends on every row of the matrix, so this is a reconstruction and never a forecast.
    """
    try:
        table = np.asarray(matrix, float)
    except (TypeError, ValueError) as error:
        raise plugfolio.InputError(f"The matrix must hold only numbers: {error}") from error
    if table.ndim != 2 or not table.size:
        raise plugfolio.InputError(f"The matrix needs rows and columns, not shape {table.shape}.")
    if len(gaps := np.argwhere(~np.isfinite(table))):
        raise plugfolio.InputError(
            f"The matrix has NaN or infinity, first in row {gaps[0, 0]}, column {gaps[0, 1]}. "
            "Fill or drop those cells."
        )
    if rank > min(table.shape):
        raise plugfolio.InputError(f"`rank` is {rank}. This matrix has at most {min(table.shape)}.")
    return factorise(table, method, lambda _: rank).rebuild(table)


@plugfolio.checked
@dataclass
class _LowRank:
    """Splits the features, or the matrix of returns, into a low-rank part and a residual.

    On "features", the standardised features are replaced, by a fit to the training rows. On
    "returns", new features are added, by a fit made `every` so many bars to the `window` bars
    before; residuals are also summed over `days` bars. Without a `rank`, it is the fewest
    components that explain the share `variance`.
    """

    rank: PositiveInt | None = None
    variance: Annotated[float, Field(gt=0, le=1)] = 0.85
    on: Literal["features", "returns"] = "features"
    output: Literal["low-rank", "residual", "both"] | None = None
    window: Annotated[int, Field(ge=_FEWEST_BARS)] = 250
    every: PositiveInt = 20
    days: Annotated[int, Field(ge=2)] = 5

    method: ClassVar[str]
    feature_lookback: ClassVar[int] = 0
    releases_gil: ClassVar[bool] = True

    @property
    def cross_sectional(self) -> bool:
        return self.on == "returns"

    def first_row(self, market: plugfolio.Market, row: int) -> int:
        if self.on == "features":
            return row
        # On a multiple of `every`, so that the fits fall on the same days in any fold.
        first = row - self.days - self.every - self.window
        return max(0, first - first % self.every)

    def fit(self, panel: plugfolio.Panel, target: plugfolio.Target) -> None:
        if self.on == "returns":
            # Only for `explain`: `reduce` makes its own fits as the window rolls.
            latest = self._fit_returns(panel.market.array("returns")[-self.window :])
            if latest is None:
                raise plugfolio.Abstain(f"no two symbols have {_FEWEST_BARS} returns that vary")
            self.factors_ = latest.factors
        elif not panel.names:
            raise plugfolio.InputError(f'{self.method} has no features. Set on = "returns".')
        else:
            rows = panel.table(target.known)
            self.scaler_ = Scaler.fit(rows)
            self.factors_ = factorise(self.scaler_.transform(rows), self.method, self._rank)

    def reduce(self, panel: plugfolio.Panel) -> plugfolio.Panel:
        """Features named `<name>_low_rank` and `<name>_residual`; NaN where there is no input."""
        if self.on == "returns":
            return self._with_returns(panel)
        kinds = _KINDS[self.output or "low-rank"]

        def split(rows: plugfolio.Floats) -> plugfolio.Floats:
            scaled = self.scaler_.transform(rows).astype(float)
            low_rank = self.factors_.rebuild(scaled)
            parts = {"low_rank": low_rank, "residual": _residual(scaled, low_rank)}
            return np.hstack([parts[kind] for kind in kinds])

        names = [f"{panel.names[column]}_{kind}" for kind in kinds for column in self.scaler_.kept]
        return panel.with_features(panel.map_rows(split, panel.informed(panel.wanted)), names)

    def explain(self) -> dict[str, Any]:
        variances, rank = self.factors_.variances, len(self.factors_.loadings)
        left = np.append(variances[:0:-1].cumsum()[::-1], 0) / variances.sum()
        table = pd.DataFrame({"residual": left}, index=np.arange(1, len(left) + 1))
        title = f"Variance left by rank ({rank} of {len(variances)} kept)"
        return {title: lines(table, "Rank", "Share of variance in the residual")}

    def _rank(self, variances: plugfolio.Floats) -> int:
        wanted = self.rank or int((variances.cumsum() < self.variance * variances.sum()).sum()) + 1
        return min(wanted, int((variances > _NEGLIGIBLE * variances[0]).sum()))

    def _fit_returns(self, past: plugfolio.Floats) -> _ReturnsFit | None:
        """A fit to the symbols with returns on half of these bars, or None if there are too few."""
        symbols = np.flatnonzero(np.isfinite(past).sum(axis=0) >= max(_FEWEST_BARS, len(past) / 2))
        if len(symbols) < 2:
            return None
        bounds = mad_bounds(past[:, symbols].reshape(-1, 1), _OUTLIER_WIDTH)
        clipped = np.clip(past[:, symbols], *bounds)
        mean = np.nanmean(clipped, axis=0)
        centred = np.nan_to_num(clipped - mean)
        if not centred.any():
            return None
        return _ReturnsFit(symbols, bounds, mean, factorise(centred, self.method, self._rank))

    def _with_returns(self, panel: plugfolio.Panel) -> plugfolio.Panel:
        returns = panel.market.array("returns")
        begin = max(0, int(panel.wanted.any(axis=1).argmax()) - self.days + 1)
        # Fits fall on fixed rows, so that a day's features do not depend on the rows asked for.
        begin -= begin % self.every
        low_rank, residual = np.full((2, *returns[begin:].shape), np.nan)
        for first in range(begin, len(returns), self.every):
            if fit := self._fit_returns(returns[max(0, first - self.window) : first]):
                cells = np.s_[first - begin : first - begin + self.every, fit.symbols]
                low_rank[cells], residual[cells] = fit.split(returns[first : first + self.every])
        kinds = _KINDS[self.output or "both"]
        added = {}
        if "low_rank" in kinds:
            added["return_low_rank"] = low_rank
        if "residual" in kinds:
            summed = pd.DataFrame(residual).rolling(self.days, min_periods=1).sum().to_numpy()
            added["return_residual"] = residual
            added[f"return_residual_{self.days}"] = np.where(np.isnan(residual), np.nan, summed)
        x = np.full((*returns.shape, len(panel.names) + len(added)), np.nan, panel.x.dtype)
        x[begin:] = np.dstack([panel.x[begin:], *(part.astype(x.dtype) for part in added.values())])
        return panel.with_features(x, [*panel.names, *added])


class _ReturnsFit(NamedTuple):
    symbols: plugfolio.Ints
    bounds: tuple[plugfolio.Floats, plugfolio.Floats]
    mean: plugfolio.Floats
    factors: Factors

    def split(self, returns: plugfolio.Floats) -> tuple[plugfolio.Floats, plugfolio.Floats]:
        """The low-rank part and the residual of `symbols`' returns, which add up to them."""
        own = returns[:, self.symbols]
        centred = np.clip(own, *self.bounds) - self.mean
        low_rank = self.mean + self.factors.rebuild(np.nan_to_num(centred))
        return np.where(np.isnan(own), np.nan, low_rank), _residual(own, low_rank)


def _residual(table: plugfolio.Floats, low_rank: plugfolio.Floats) -> plugfolio.Floats:
    # At full rank only rounding is left, which a later stage would scale up into a feature.
    return (table - low_rank).round(12)


class SVD(_LowRank):
    """The low-rank part by the singular value decomposition."""

    method = "svd"


class FA(_LowRank):
    """The low-rank part by the paper's factor analysis, which is not scikit-learn's."""

    method = "fa"


class PCR(_LowRank):
    """The low-rank part by principal component regression."""

    method = "pcr"
