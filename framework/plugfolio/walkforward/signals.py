"""`Signals`: what a model hands to a strategy."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from plugfolio.arrays import Bools, Floats, Ints
from plugfolio.data.market import Market
from plugfolio.plugins.traits import Unit as Unit


@dataclass(frozen=True, eq=False)
class Signals:
    """Scores of shape (dates, symbols), row t known at t's close. Positive is up.

    A score is NaN where the model abstains, where the symbol is not `eligible`, and before the
    first decision day. A probability is stored less one half, so that its sign is its direction.
    """

    scores: Floats
    eligible: Bools
    unit: Unit = "score"
    horizon: int = 1
    dates: pd.DatetimeIndex | None = None
    symbols: tuple[str, ...] | None = None

    @classmethod
    def of(cls, market: Market, scores: Floats, unit: Unit = "score", horizon: int = 1) -> Signals:
        """Scores made elsewhere, kept where the market's symbols are eligible."""
        eligible = market.eligible
        kept = np.where(eligible, scores, np.nan)
        return cls(kept, eligible, unit, horizon, market.dates, market.symbols)

    def cut(self, stop: int) -> Signals:
        dates = None if self.dates is None else self.dates[:stop]
        return replace(self, scores=self.scores[:stop], eligible=self.eligible[:stop], dates=dates)

    def select(self, columns: Ints) -> Signals:
        symbols = self.symbols and tuple(self.symbols[column] for column in columns)
        scores, eligible = self.scores[:, columns], self.eligible[:, columns]
        return replace(self, scores=scores, eligible=eligible, symbols=symbols)

    def frame(self) -> pd.DataFrame:
        """The scores as a dates x symbols table of the caller's own."""
        table = pd.DataFrame(self.scores, self.dates, self.symbols, copy=True)
        return table.rename_axis(columns="symbol")

    def table(self, market: Market) -> pd.DataFrame:
        """One row a score: date, symbol, score."""
        dates, symbols = np.nonzero(~np.isnan(self.scores))
        return pd.DataFrame(
            {
                "date": market.dates[dates],
                "symbol": pd.Index(market.symbols).take(symbols),
                "score": self.scores[dates, symbols],
            }
        )
