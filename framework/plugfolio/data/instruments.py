"""What each symbol is, as far as its spelling and its file show."""

import re
from typing import NamedTuple

import numpy as np

from plugfolio.data.market import Market
from plugfolio.data.symbols import COIN, chinese_code, currency_and_zone

# For each kind, the codes that each exchange gives it.
_CHINESE = {
    "cn-stock": {"SH": "60[0135]|68[89]", "SZ": "00[0-4]|30[0-2]", "BJ": "43|8[378]|92"},
    "cn-fund": {"SH": "5[0-8]", "SZ": "1[568]"},
    "cn-b-share": {"SH": "900", "SZ": "20[01]"},
    "cn-index": {"SH": "000", "SZ": "399", "BJ": "899"},
}
_DEAREST_A_SHARE = 3000
_B_SHARE_CURRENCIES = {"SH": "USD", "SZ": "HKD"}


class Instrument(NamedTuple):
    """`kind` is one of:

    - "cn-stock", "cn-fund", "cn-b-share" or "cn-index", with `code` spelt as 510300.SH
    - "coin", which trades in fractions
    - "unsure": six digits that fit a Chinese stock or fund, with nothing to confirm it
    - "" for anything else

    `currency` is "" where it is not known.
    """

    kind: str
    code: str
    currency: str


def instruments(market: Market) -> list[Instrument]:
    """One for each symbol of `market`."""
    stated = market.currencies
    return [_instrument(market, at, stated.get(name, "")) for at, name in enumerate(market.symbols)]


def _instrument(market: Market, column: int, currency: str) -> Instrument:
    symbol = market.symbols[column].upper()
    coin = COIN.fullmatch(symbol)
    if coin or market.region == "crypto":
        quoted = coin[coin.lastindex or 0] if coin else ""
        return Instrument("coin", symbol, currency or ("USD" if "USD" in quoted else quoted))
    digits, tag = chinese_code(symbol)
    for kind, codes in _CHINESE.items():
        for exchange, pattern in codes.items():
            if tag in ("", exchange) and re.match(pattern, digits):
                own = _B_SHARE_CURRENCIES[exchange] if kind == "cn-b-share" else "CNY"
                if tag or market.region == "cn" or currency == own or _in_fen(market, column, kind):
                    return Instrument(kind, f"{digits}.{exchange}", currency or own)
                elsewhere = currency or market.region or kind != "cn-stock"
                return Instrument("" if elsewhere else "unsure", symbol, currency)
    return Instrument("", symbol, currency or currency_and_zone(symbol)[0])


def _in_fen(market: Market, column: int, kind: str) -> bool:
    """Korea has the codes of A-shares too, but its prices are whole won, and in the hundreds."""
    if kind != "cn-stock" or market.region or market.currencies:
        return False
    first = min(market.spans[0][column], len(market) - 1)
    close = market.cells("raw_close", np.array([first]), np.array([column]))[0]
    return bool(close < 100 or (close % 1 and close < _DEAREST_A_SHARE))
