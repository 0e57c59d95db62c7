"""`Arima`: the forecaster, which gives each symbol its own model of its own closes."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import plugfolio
from plugfolio_plugins.arima.estimation import (
    ArimaOrder,
    Criterion,
    Differences,
    MaxOrder,
    fit_arima,
)
from plugfolio_plugins.arima.fitted import ArimaFit
from plugfolio_plugins.timing import bars_to_fill

_FEWEST_CLOSES = 30


class _SharedFits(dict[str, ArimaFit]):
    """By symbol. A fit follows from the training closes alone, so copies of a model share it."""

    def __deepcopy__(self, memo: dict[int, Any]) -> _SharedFits:
        return self


@plugfolio.checked
@dataclass
class Arima:
    """Forecasts the label's return from ARIMA of the adjusted close, or with `log` its logarithm.

    The other settings are those of `fit_arima`; `d` fixes the differences alone. Parameters stay
    fixed through a test block while each day's close updates the forecast. A halt counts as one
    step. Yu, Qin, Zhao and Wen use order (1, 3, 1) on the close itself, and forecast from one date.
    """

    order: ArimaOrder = None
    d: Differences = None
    criterion: Criterion = "aic"
    max_order: MaxOrder = 3
    log: bool = True

    unit: ClassVar[str] = "return"
    uses_features: ClassVar[bool] = False
    feature_lookback: ClassVar[int] = 0
    lookback: ClassVar[int] = 0
    releases_gil: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.order is not None and self.d is not None:
            raise plugfolio.InputError("Give `order` or `d`, not both: the order holds d.")

    def fit(self, panel: plugfolio.Panel, target: plugfolio.Target) -> Arima:
        """Keep each symbol's training closes, to be fitted when it is first asked about.

        So a symbol that joins the index in mid-block has a model, and one that stays out is free.
        """
        window = self._levels(panel.market.array("close")[target.start :])
        self.horizon_, self.delay_ = target.horizon, bars_to_fill(target)
        self.training_ = dict(zip(panel.market.symbols, window.T, strict=True))
        self.fits_ = _SharedFits()
        return self

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        """NaN where a symbol is not eligible or has no model; `abstentions_` counts the latter."""
        market, asked = panel.market, panel.eligible[start:]
        close, delay = market.array("close"), self.delay_
        scores = np.full(asked.shape, np.nan)
        self.abstentions_: Counter[str] = Counter()
        for column in np.flatnonzero(asked.any(axis=0)):
            try:
                fit = self._fitted(market.symbols[column])
            except plugfolio.Abstain as reason:
                self.abstentions_[str(reason)] += 1
                continue
            traded = np.isfinite(close[:, column])
            series, ends = self._levels(close[traded, column]), traded.cumsum()[start:]
            rows = asked[:, column] & (ends > sum(fit.order))
            latest = series[ends[rows] - 1]
            path = np.column_stack([latest, fit.rolling(series, ends[rows], delay + self.horizon_)])
            change = path[:, -1] - path[:, delay]
            scores[rows, column] = np.expm1(change) if self.log else change / latest
        return scores

    def explain(self) -> dict[str, Any]:
        if not self.fits_:
            return {}
        orders = Counter(str(fit.order) for fit in self.fits_.values()).most_common(10)
        symbol, fit = min(self.fits_.items())
        tables = {f"{title} of {symbol}, {fit.order}": t for title, t in fit.diagnostics().items()}
        return {"Commonest orders": pd.DataFrame(orders, columns=["p, d, q", "symbols"]), **tables}

    @property
    def _order(self) -> ArimaOrder:
        return (None, self.d, None) if self.order is None else self.order

    def _levels(self, close: plugfolio.Floats) -> plugfolio.Floats:
        return np.log(close) if self.log else close.copy()

    def _fitted(self, symbol: str) -> ArimaFit:
        if symbol not in self.fits_:
            series = self.training_.get(symbol, np.zeros(0))
            series = series[np.isfinite(series)]
            if len(series) < _FEWEST_CLOSES:
                raise plugfolio.Abstain(f"a symbol had fewer than {_FEWEST_CLOSES} training closes")
            try:
                self.fits_[symbol] = fit_arima(
                    series, self._order, criterion=self.criterion, max_order=self.max_order
                )
            except plugfolio.InputError as error:
                raise plugfolio.Abstain(
                    "a symbol's training closes were constant or too few for the order"
                ) from error
        return self.fits_[symbol]
