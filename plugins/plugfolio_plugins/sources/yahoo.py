"""The `yfinance` source."""

import datetime as dt

import pandas as pd
import yfinance
from yfinance.exceptions import YFRateLimitError

import plugfolio

_COLUMNS = ["Open", "High", "Low", "Close", "Adj Close", "Volume", "Dividends", "Stock Splits"]
# Quotes are delayed, and the closing auction's price comes after the bell.
_UNTIL_FINAL = pd.Timedelta(minutes=30)


class Yahoo:
    """Yahoo Finance's daily bars, with dividends and splits. Symbols are Yahoo's: BRK-B, BP.L."""

    _limited = False

    def bars(self, symbol: str, start: dt.date | None) -> pd.DataFrame:
        if self._limited:
            raise plugfolio.InputError("Not asked for, as Yahoo is limiting requests.")
        ticker = yfinance.Ticker(symbol)
        span = {"start": start.isoformat()} if start else {"period": "max"}
        try:
            bars = ticker.history(**span, auto_adjust=False, actions=True)
        except YFRateLimitError:
            self._limited = True
            raise plugfolio.InputError("Yahoo is limiting requests. Run again later.") from None
        # yfinance answers every other failure with an empty table.
        if bars.empty:
            return bars
        facts = ticker.history_metadata
        session = facts["currentTradingPeriod"]["regular"]
        if pd.Timestamp.now("UTC") < session["end"] + _UNTIL_FINAL:
            bars = bars[bars.index.date < session["start"].date()]
        return bars[_COLUMNS].assign(Ticker=symbol, Currency=facts["currency"])
