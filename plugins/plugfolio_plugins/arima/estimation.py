"""`fit_arima`: chooses what is left open of the order, and maximises the exact likelihood."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from operator import attrgetter
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

import plugfolio
from plugfolio import Floats, InputError
from plugfolio_plugins.arima.fitted import ArimaFit, checked_regressors, checked_series
from plugfolio_plugins.arima.likelihood import climb, evaluate


def _three(order: Any) -> Any:
    if np.shape(order) != (3,):
        raise ValueError("it should be p, d and q, such as (1, 1, 1)")
    return order


_Lags = Annotated[int, Field(ge=0, le=100)] | None
Differences = Annotated[int, Field(ge=0, le=10)] | None
ArimaOrder = Annotated[tuple[_Lags, Differences, _Lags], BeforeValidator(_three)] | None
Criterion = Literal["aic", "bic"]
MaxOrder = Annotated[int, Field(ge=0, le=20)]

_KPSS_AT_5_PERCENT = 0.463
# Variation below this share of the series' size is rounding.
_ROUNDING = 1e-12
# Gains in log L at which a climb stops: from each start, and then from the best peak.
_ROUGH, _FINE = 1e-3, 1e-6
# A mixed model has a peak wherever an AR root nearly cancels an MA root. So climbs start from
# white noise and also from such pairs, given here as the angles that both polynomials share.
_REAL_PAIRS = ((1.1,), (-0.8,))
_COMPLEX_PAIRS = ((0.8, -1.1), (0.0, -1.1), (-0.5, -1.1))


@plugfolio.checked
def fit_arima(
    series: Any,
    order: ArimaOrder = None,
    *,
    criterion: Criterion = "aic",
    max_order: MaxOrder = 3,
    regressors: Any = None,
) -> ArimaFit:
    """Fit ARIMA(p, d, q) to a series without gaps. A mean is fitted only when d is 0.

    `order` is (p, d, q), where None leaves a part, or all, to be chosen: d as the fewest
    differences, up to 2, that pass the KPSS test at 5%, and p and q up to `max_order` by
    `criterion`, "aic" or "bic". With `regressors`, a row for each value, the errors are ARIMA.
    """
    p, d, q = order or (None, None, None)
    values = checked_series(series)
    table = checked_regressors(regressors, len(values))
    changes = _Differenced(values, table, p or 0, d or 0, q or 0)
    while d is None and changes.d < 2 and kpss(changes.standard) > _KPSS_AT_5_PERCENT:
        changes = _Differenced(values, table, p or 0, changes.d + 1, q or 0)
    if p is None or q is None:
        choices = product(*(range(max_order + 1) if n is None else [n] for n in (p, q)))
        rough = (changes.fit(*pair, thorough=False) for pair in choices if changes.allows(*pair))
        p, _, q = min(rough, key=attrgetter(criterion)).order
    return changes.fit(p, q, thorough=True)


def kpss(series: Floats) -> float:
    """The KPSS statistic against a stationary level, over 3 sqrt(n) / 13 lags as R's auto.arima.

    statsmodels has the same, but takes longer to import than hundreds of searches take to run.
    """
    centred = series - series.mean()
    lags = int(3 * math.sqrt(len(series)) / 13)
    long_run = centred @ centred + 2 * sum(
        (1 - lag / (lags + 1)) * (centred[lag:] @ centred[:-lag]) for lag in range(1, lags + 1)
    )
    return float((centred.cumsum() ** 2).mean() / long_run) if long_run > 0 else 0.0


class _Differenced:
    """A series differenced d times and made easy to climb on, for an order of at least (p, q).

    `standard` is what least squares leaves of it, at unit scale; `basis` holds the mean and the
    regressors, made orthonormal.
    """

    def __init__(self, series: Floats, regressors: Floats, p: int, d: int, q: int) -> None:
        self.series, self.regressors, self.d = series, regressors, d
        self.n, self.linear_terms = len(series) - d, regressors.shape[1] + (d == 0)
        if not self.allows(p, q):
            raise InputError(
                f"The series has {len(series)} values, too few for ARIMA({p}, {d}, {q}). "
                "Give more, or lower the order."
            )
        left = np.diff(series, d)
        self.basis = np.zeros((0, self.n))
        if self.linear_terms:
            design = np.diff(regressors, d, axis=0) if d else np.c_[np.ones(self.n), regressors]
            basis, self.triangle = np.linalg.qr(design)
            if (abs(self.triangle.diagonal()) <= _ROUNDING * np.linalg.norm(design, axis=0)).any():
                raise InputError("A regressor is constant or a blend of the others. Drop it.")
            self.least_squares = left @ basis
            left = left - basis @ self.least_squares
            self.basis = np.ascontiguousarray(basis.T) * math.sqrt(self.n)
        self.scale = math.sqrt(left @ left / self.n)
        if not _ROUNDING * abs(series).max() < self.scale < math.inf:
            raise InputError(
                f"The series has no variation that ARIMA could model with d = {d}. "
                "Check that it is not constant or an exact line."
            )
        self.standard = left / self.scale

    def allows(self, p: int, q: int) -> bool:
        return self.n > p + q + self.linear_terms + 1

    def fit(self, p: int, q: int, *, thorough: bool) -> ArimaFit:
        """The highest peak found. Unless `thorough`, just a rough climb from white noise."""
        data = self.standard, self.basis, p, q
        starts = self._starts(p, q)
        if thorough:
            point = min(starts, key=lambda start: climb(start, *data, _ROUGH))
        else:
            point = next(starts)
        climb(point, *data, _FINE if thorough else _ROUGH)
        cost, variance, _ = evaluate(point, *data, point[:0])
        linear = point[p + q :]
        if self.linear_terms:
            coordinates = self.least_squares + linear * self.scale * math.sqrt(self.n)
            linear = np.linalg.solve(self.triangle, coordinates)
        return ArimaFit(
            order=(p, self.d, q),
            mean=0.0 if self.d else float(linear[0]),
            slopes=linear if self.d else linear[1:],
            sigma2=variance * self.scale**2,
            loglik=-self.n * (cost + math.log(self.scale) + math.log(2 * math.pi * math.e) / 2),
            angles=point[: p + q],
            series=self.series,
            regressors=self.regressors,
        )

    def _starts(self, p: int, q: int) -> Iterator[Floats]:
        pairs = _COMPLEX_PAIRS if min(p, q) > 1 else _REAL_PAIRS if min(p, q) else ()
        for shared in ((), *pairs):
            start = np.zeros(p + q + self.linear_terms)
            start[: len(shared)] = start[p : p + len(shared)] = shared
            yield start
