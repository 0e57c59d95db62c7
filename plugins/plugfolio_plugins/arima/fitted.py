"""`ArimaFit`: an estimated model, its forecasts and its diagnostics."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pydantic import PositiveInt

import plugfolio
from plugfolio import Floats, InputError
from plugfolio_plugins.arima.likelihood import latest_shocks, polynomial


@dataclass(frozen=True, eq=False)
class ArimaFit:
    """(1 - ar(B)) (1 - B)^d (y - mean - slopes . regressors) = (1 + ma(B)) e, with Var e = sigma2.

    Signs are those of R and statsmodels. `mean` is 0 unless d is, and `aic` and `bic` count the
    variance as a parameter.
    """

    order: tuple[int, int, int]
    mean: float
    slopes: Floats
    sigma2: float
    loglik: float
    angles: Floats = field(repr=False)
    series: Floats = field(repr=False)
    regressors: Floats = field(repr=False)

    @property
    def ar(self) -> Floats:
        return -_lag_polynomial(self.angles[: self.order[0]])[1:]

    @property
    def ma(self) -> Floats:
        return _lag_polynomial(self.angles[self.order[0] :])[1:]

    @property
    def nobs(self) -> int:
        """The number of values left after differencing."""
        return len(self.series) - self.order[1]

    @property
    def aic(self) -> float:
        return 2 * self._parameter_count - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.nobs) * self._parameter_count - 2 * self.loglik

    @plugfolio.checked
    def forecast(self, steps: PositiveInt = 1, regressors: Any = None) -> Floats:
        """The next `steps` values. A fit with regressors needs their `steps` future rows."""
        future = checked_regressors(regressors, steps)
        if future.shape[1] != len(self.slopes):
            raise InputError(f"Give future `regressors` in {len(self.slopes)} columns, as fitted.")
        errors = self.series - self.regressors @ self.slopes
        return self._paths(errors, np.array([len(errors)]), steps)[0] + future @ self.slopes

    @plugfolio.checked
    def standard_errors(self, steps: PositiveInt = 1) -> Floats:
        """Of `forecast(steps)`, taking the parameters and the past shocks as known."""
        from scipy.signal import lfilter

        response = lfilter([1, *self.ma], self._integrated(), np.arange(steps) == 0)
        return np.sqrt(self.sigma2 * np.cumsum(response**2))

    @plugfolio.checked
    def rolling(self, series: Any, ends: Any, steps: PositiveInt = 1) -> Floats:
        """Row i forecasts the `steps` values after `series[: ends[i]]`, with these parameters.

        Each forecast reads as many values as the fit did, and none from `ends[i]` on.
        """
        values, ends = checked_series(series), np.array(ends, np.int64, ndmin=1)
        if len(self.slopes):
            raise InputError(
                "`rolling` cannot take regressors. Subtract their part before fitting."
            )
        if ((ends <= sum(self.order)) | (ends > len(values))).any():
            raise InputError(f"`ends` must be from {sum(self.order) + 1} to {len(values)}.")
        return self._paths(values, ends, steps)

    def diagnostics(self) -> dict[str, pd.DataFrame]:
        """The tables "Coefficients" and "Residual tests", by statsmodels at these estimates."""
        from statsmodels.tsa.arima.model import ARIMA

        p, d, q = self.order
        # Unit shocks, since statsmodels' numerical derivatives suffer on other scales.
        sigma = math.sqrt(self.sigma2)
        linear = np.array([self.mean] * (d == 0) + list(self.slopes))
        exog = np.diff(self.regressors, d, axis=0) if len(self.slopes) else None
        with warnings.catch_warnings(action="ignore"):
            model = ARIMA(np.diff(self.series, d) / sigma, exog, (p, 0, q), trend="n" if d else "c")
            result = model.smooth([*linear / sigma, *self.ar, *self.ma, 1])
            lags = min(p + q + 10, self.nobs - 1)
            tests = {
                "Ljung-Box: no autocorrelation": result.test_serial_correlation(
                    "ljungbox", df_adjust=False, lags=lags
                )[0, :, -1],
                "Jarque-Bera: normal": result.test_normality("jarquebera")[0, :2],
                "Break in variance: none": result.test_heteroskedasticity("breakvar")[0],
            }
        units = np.array([sigma] * len(linear) + [1] * (p + q) + [self.sigma2])
        coefficients = {
            "term": model.param_names,
            "estimate": result.params * units,
            "standard error": result.bse * units,
            "p": result.pvalues,
        }
        rows = [(name, *numbers) for name, numbers in tests.items()]
        return {
            "Coefficients": pd.DataFrame(coefficients),
            "Residual tests": pd.DataFrame(rows, columns=["test", "statistic", "p"]),
        }

    @property
    def _parameter_count(self) -> int:
        return len(self.angles) + len(self.slopes) + (self.order[1] == 0) + 1

    def _integrated(self) -> Floats:
        """The autoregressive polynomial times (1 - B)^d."""
        p, d, _ = self.order
        differences = [(-1) ** k * math.comb(d, k) for k in range(d + 1)]
        return np.convolve(_lag_polynomial(self.angles[:p]), differences)

    def _paths(self, series: Floats, ends: Any, steps: int) -> Floats:
        p, d, q = self.order
        centred, future = series - self.mean, np.zeros((len(ends), steps))
        shocks = latest_shocks(self.angles, np.diff(centred, d), p, q, ends - d, self.nobs)
        shocks = np.hstack([shocks, future])
        paths = np.hstack([centred[ends[:, None] + np.arange(-p - d, 0)], future])
        on_values, on_shocks = -self._integrated()[:0:-1], self.ma[::-1]
        for step in range(steps):
            paths[:, p + d + step] = (
                paths[:, step : step + p + d] @ on_values + shocks[:, step : step + q] @ on_shocks
            )
        return paths[:, p + d :] + self.mean


def checked_series(series: Any) -> Floats:
    values = _finite(series, "series")
    if values.ndim != 1:
        raise InputError(f"The series must have one dimension, not the shape {values.shape}.")
    return values


def checked_regressors(regressors: Any, rows: int) -> Floats:
    """A table with a column for each regressor; no columns for None."""
    if regressors is None:
        return np.zeros((rows, 0))
    table = _finite(regressors, "regressors")
    if table.ndim > 2 or len(table) != rows:
        raise InputError(f"The regressors must have {rows} rows, not the shape {table.shape}.")
    return table.reshape(rows, -1)


def _finite(numbers: Any, what: str) -> Floats:
    try:
        values = np.array(numbers, float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {what} must hold only numbers ({error}).") from error
    if not np.isfinite(values).all():
        position = np.argwhere(~np.isfinite(values))[0, 0]
        raise InputError(
            f"A value is missing or infinite at position {position} of the {what}. "
            "Drop such values first, as with `.dropna()`."
        )
    return values


def _lag_polynomial(angles: Floats) -> Floats:
    return polynomial(angles, len(angles))[0, : len(angles) + 1]
