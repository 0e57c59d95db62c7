"""What each symbol is, as far as its spelling and its file show."""

import re
from typing import NamedTuple

import numpy as np

from plugfolio.data.market import Market
from plugfolio.data.symbols import chinese_code

# For each kind, the codes that each exchange gives it.
_CHINESE = {
    "cn-stock": {"SH": "60[0135]|68[89]", "SZ": "00[0-4]|30[0-2]", "BJ": "43|8[378]|92"},
    "cn-fund": {"SH": "5[0-8]", "SZ": "1[568]"},
    "cn-b-share": {"SH": "900", "SZ": "20[01]"},
    "cn-index": {"SH": "000", "SZ": "399", "BJ": "899"},
}
_B_SHARE_CURRENCIES = {"SH": "USD", "SZ": "HKD"}
_SUFFIX_CURRENCIES = {
    **dict.fromkeys(["DE", "F", "PA", "AS", "MI", "MC", "BR", "LS", "VI", "HE", "IR"], "EUR"),
    "US": "USD",
    "L": "GBP",
    "UK": "GBP",
    "AX": "AUD",
    "TO": "CAD",
    "HK": "HKD",
    "T": "JPY",
    "SW": "CHF",
    "ST": "SEK",
    "OL": "NOK",
    "CO": "DKK",
    "NS": "INR",
    "BO": "INR",
    "SA": "BRL",
    "KS": "KRW",
    "KQ": "KRW",
    "TW": "TWD",
    "SI": "SGD",
    "SR": "SAR",
    "JO": "ZAR",
    "MX": "MXN",
}
_DOLLAR_COINS = "USDT|USDC|BUSD|FDUSD"
_MONEY = "USD|EUR|GBP|JPY|CHF|AUD|CAD|NZD|CNY|KRW"
# BTC-USD, ETH/BTC, BTCUSDT, XBTUSD or BTC; but not EUR/USD.
_COIN = re.compile(
    rf"(?!(?:{_MONEY})[-/_])[A-Z\d]{{2,}}[-/_]({_DOLLAR_COINS}|{_MONEY}|BTC|ETH)(?:[-:].*)?"
    rf"|[A-Z\d]{{2,}}?({_DOLLAR_COINS})(?:\.P)?|(?:BTC|XBT|ETH)({_MONEY}|BTC)"
)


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
    coin = _COIN.fullmatch(symbol)
    if coin or market.region == "crypto":
        quoted = coin[coin.lastindex or 0] if coin else ""
        return Instrument("coin", symbol, currency or re.sub(_DOLLAR_COINS, "USD", quoted))
    digits, tag = chinese_code(symbol)
    for kind, codes in _CHINESE.items():
        for exchange, pattern in codes.items():
            if tag in ("", exchange) and re.match(pattern, digits):
                own = _B_SHARE_CURRENCIES[exchange] if kind == "cn-b-share" else "CNY"
                if tag or market.region == "cn" or currency == own or _in_fen(market, column, kind):
                    return Instrument(kind, f"{digits}.{exchange}", currency or own)
                elsewhere = currency or market.region or kind != "cn-stock"
                return Instrument("" if elsewhere else "unsure", symbol, currency)
    suffix = symbol.rpartition(".")[2] if "." in symbol else ""
    return Instrument("", symbol, currency or _SUFFIX_CURRENCIES.get(suffix, ""))


def _in_fen(market: Market, column: int, kind: str) -> bool:
    """Korea has the codes of A-shares too, but its prices are whole won, and in the hundreds."""
    if kind != "cn-stock" or market.region or market.currencies:
        return False
    first = min(market.spans[0][column], len(market) - 1)
    close = market.cells("raw_close", np.array([first]), np.array([column]))[0]
    return bool(close < 100 or close % 1)
