"""Recognises one security under the different spellings that vendors give it."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import PurePath

import numpy as np

from plugfolio.arrays import Ints
from plugfolio.data.conventions import bundled

_BY_SUFFIX = bundled("exchanges.toml")
_EXCHANGES = {
    **dict.fromkeys(["SH", "SS", "XSHG", "SSE", "SHSE"], "SH"),
    **dict.fromkeys(["SZ", "XSHE", "SZSE"], "SZ"),
    **dict.fromkeys(["BJ", "BJSE"], "BJ"),
}
_CODE = re.compile(r"(?:([A-Z]+)[._#:-]?)?(\d{6})(?:[._-]?([A-Z]+))?")
_STOCK_PREFIXES = {"SH": ("60", "68"), "SZ": ("00", "30"), "BJ": ("43", "83", "87", "88", "92")}
_VENUE = re.compile(
    r"^(?:NYSE|NASDAQ|AMEX|ASX|LSE|TSX|HKEX|NSE|BSE):"
    r"|\.(?:US|AX|AU|L|UK|TO|HK|T|JP|DE|PA|AS|MI|MC|SW|NS|BO|KS|TW|SI|SA|N|O|OQ|SH|SZ|BJ)$"
    r"|(?: [A-Z]{2})? (?:EQUITY|INDEX)$"
)
# On US tapes a small letter marks a preferred share, a warrant or a right: BCpC is not BCPC.
_CASE_MATTERS = re.compile(r"[A-Z]{2,}[pwr][A-Z]?")
_METATRADER = re.compile(r"([A-Z]{6})_?(?:1|5|15|30|60|240|1440|10080|43200)")
_FILLER = re.compile(
    r"[A-Za-z][a-zà-ÿ]{2,}\d*|(?:19|20)\d\d(?:-?\d\d-?\d\d(?:\d{4})?)?|\d+[dmhwy]|\(\d+\)|[a-z-]"
)
# Around the ticker in a download's name: a venue before it; the bars' length and dates after it.
_TRIMMINGS = re.compile(
    r"^[A-Z]+(?:_DLY)?_(?=.+, \d)|STOCK_[A-Z]{2}_X[A-Z]{3}_"
    r"|(?:, \d|-\d+[dmhw]-|_(?:daily_)?(?:price|historical)-).*"
)
_DOLLARS = "USDT|USDC|BUSD|FDUSD"
_MONEY = "USD|EUR|GBP|JPY|CHF|AUD|CAD|NZD|CNY|KRW"
_NO_COIN = f"{_MONEY}|XAU|XAG|XPT|XPD|BRL|CNH|DKK|HKD|INR|MXN|NOK|PLN|RUB|SEK|SGD|TRY|ZAR"
_LARGE_COINS = "BTC|XBT|ETH|SOL|XRP|ADA|DOGE|LTC|BNB|BCH|DOT|AVAX|LINK|SHIB|XLM|XMR|TRX"
# BTC-USD, ETH/BTC, BTCUSDT, XBTUSD or KRW-BTC, but not EUR/USD. The group is what it is quoted in.
COIN = re.compile(
    r"(?:[A-Z]+:)?(?:"
    rf"(?!(?:{_NO_COIN})[-/_])[A-Z\d]{{2,}}[-/_]({_DOLLARS}|{_MONEY}|BTC|ETH)(?:[-:].*)?"
    rf"|[A-Z\d]{{2,}}?({_DOLLARS})(?:\.P)?"
    rf"|T?(?:{_LARGE_COINS})({_MONEY}|BTC)"
    rf"|(KRW)-(?!{_NO_COIN})[A-Z]{{3,}})"
)
_PARTITION = re.compile(r"(?i)\b(?:symbol|ticker|code)=([^/\\]+)")
_NAMELESS = re.compile(r"(?i)prices?|data|daily|history|bars|ohlcv?|quotes")
_TICKER = re.compile(r"[A-Z]{1,6}(?:[.-][A-Z]{1,2})?")


@lru_cache(maxsize=16_384)
def a_share(symbol: str) -> str | None:
    """`symbol` spelt as `600015.SH` if it could be an A-share, and None for anything else."""
    digits, tag = chinese_code(symbol)
    for exchange, prefixes in _STOCK_PREFIXES.items():
        if digits.startswith(prefixes) and tag in ("", exchange):
            return f"{digits}.{exchange}"
    return None


def currency_and_zone(symbol: str) -> list[str]:
    """Those of the exchange that `symbol` names, as in VOD.L, or two blanks."""
    suffix = re.search(r"\.([A-Z]+)$| ([A-Z]{2}) EQUITY$", symbol.upper())
    venue = chinese_code(symbol)[1] or (suffix and (suffix[1] or suffix[2]))
    return _BY_SUFFIX.get(venue or "", ["", ""])


def chinese_code(symbol: str) -> tuple[str, str]:
    """The six digits of `sh.510300` and its exchange, "SH", if named. Both "" for anything else."""
    match = _CODE.fullmatch(symbol.strip().upper())
    tag = match and (match[1] or match[3])
    if not match or (tag and tag not in _EXCHANGES):
        return "", ""
    return match[2], _EXCHANGES.get(tag or "", "")


def tidied(symbol: str) -> str:
    """`symbol` without slips of typing: small or full-width letters, spaces, a full stop."""
    text = unicodedata.normalize("NFKC", symbol).strip().rstrip(".")
    return text if _CASE_MATTERS.fullmatch(text) else text.upper()


@lru_cache(maxsize=16_384)
def match_key(symbol: str) -> str:
    """Equal for two spellings of one symbol."""
    text = tidied(symbol)
    digits, exchange = chinese_code(text)
    return f"{digits}.{exchange}" if exchange else a_share(text) or text


def locate(wanted: Iterable[str], symbols: Sequence[str]) -> Ints:
    """The position in `symbols` of each of `wanted`, or -1.

    Failing `match_key`, BRK-B or BRKB finds BRK.B and CBA finds CBA.AX, if only one symbol fits.
    """
    exact = {match_key(symbol): position for position, symbol in enumerate(symbols)}
    similar: dict[str, list[tuple[str, int]]] = {}
    for key, position in exact.items():
        code, venue = _code_and_venue(key)
        similar.setdefault(code, []).append((venue, position))
        if re.fullmatch(r"[A-Z]+\.[A-C]", code):
            similar.setdefault(code.replace(".", ""), []).append((venue, position))

    def position_of(key: str) -> int:
        if key in exact:
            return exact[key]
        code, venue = _code_and_venue(key)
        fits = [
            at for other, at in similar.get(code, ()) if other == venue or not (other and venue)
        ]
        return fits[0] if len(fits) == 1 else -1

    return np.array([position_of(match_key(symbol)) for symbol in wanted], dtype=np.int32)


def with_zeros(codes: Sequence[str], chinese: bool) -> list[str]:
    """`codes` with the leading zeros that a spreadsheet took from Shenzhen's."""
    short = [code for code in codes if re.fullmatch(r"[1-9]\d{0,3}", code)]
    others = [code for code in codes if code and code not in short] if short else []
    # A code that still has its zeros, or a suffix, shows that no spreadsheet took any.
    stripped = others and all(re.fullmatch(r"[1-9]\d{5}", one) and a_share(one) for one in others)
    if not short or not (chinese or stripped):
        return list(codes)
    return [code.zfill(6) if code in short else code for code in codes]


def symbol_in_path(stem: PurePath) -> str:
    """The part of a path that names its symbol: `symbol=AAPL`, `AAPL/prices`, or else the last."""
    if partition := _PARTITION.search(str(stem)):
        return partition[1]
    folder = stem.parent.name
    in_own_folder = _NAMELESS.fullmatch(stem.name) and (
        _TICKER.fullmatch(folder) or a_share(folder)
    )
    return folder if in_own_folder else stem.name


def symbol_in_title(title: str) -> str:
    """The ticker in a file's name, such as "AAPL Historical Data"; else the whole name."""
    title = _TRIMMINGS.sub("", title)
    words = [word for word in re.split(r"[ _]+", title) if not _FILLER.fullmatch(word)]
    # A last letter, as in Stock_A, is part of the name.
    if len(words) != 1 or not (
        re.search(r"[A-Z]{2}|\d{6}|[a-z]\.[a-z]", words[0])
        or (re.fullmatch("[A-Z]", words[0]) and not title.endswith(words[0]))
    ):
        return title
    return pair[1] if (pair := _METATRADER.fullmatch(words[0])) else words[0]


def _code_and_venue(key: str) -> tuple[str, str]:
    venue = _VENUE.search(key)
    code = re.sub(r"[-/_ ]", ".", _VENUE.sub("", key))
    return code.lstrip("0") if code.isdigit() else code, venue[0].strip(" .:")[:2] if venue else ""
