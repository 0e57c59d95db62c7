"""The roles that a header can have, and the units that a header can state."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from plugfolio.data.conventions import bundled

ALIASES = {role: tuple(headers.split()) for role, headers in bundled("headers.toml").items()}
BAR_ROLES = ("open", "high", "low", "close", "adj_close", "volume")
# These are tickers too, so they count only as a set, in a narrow table, small or in a bar's order.
_LETTERS = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
_MOST_LETTERED_COLUMNS = 12

_RANKED: dict[str, list[tuple[str, int]]] = {}
for _role, _headers in ALIASES.items():
    for _rank, _header in enumerate(_headers):
        _RANKED.setdefault(_header, []).append((_role, _rank))

_BRACKETS = re.compile(r"[(\[].*?[)\]]")
_FILLER = re.compile(
    r"(?i)(?<=close )(adjusted )?close price adjusted for .*"
    r"|(?<=^volume )(?!usd|eur|gbp|jpy|krw)(?-i:[A-Z]{3,4})$"
    r"|\b(daily|day|eod|bar|stock|share|security|market|trade|trading|traded|total|price|px"
    r"|official|unadjusted|unadj|raw)\b"
    r"|(?<!volume )(?<!vol )\b(usd|eur|gbp|cny|jpy|hkd|aud|cad|inr)\b"
    r"|^当?日(?!期)|(?<=[\u4e00-\u9fff]) ?[a-z][a-z ]*$"
)
_RANKS_BEHIND = 15
_BY_CORE_WORD = (*BAR_ROLES, "date")
_UNITS = {
    r"百万|million|\bmn?\b": 1e6,
    r"(?<!百)万": 1e4,
    r"亿": 1e8,
    r"千|thousand|\b000s?\b|\bk\b": 1e3,
    r"billion|\bbn\b": 1e9,
    r"手|\blots?\b": 100.0,
    r"股|元|shares": 1.0,
}


@lru_cache(maxsize=16_384)
def plain(header: str) -> str:
    """`header` without case, spaces, punctuation or a number before it, as in "4. close"."""
    folded = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"^\s*\d\w?\.\s|[\W_]", "", folded)


@lru_cache(maxsize=16_384)
def meanings(header: str) -> tuple[tuple[str, int], ...]:
    """Each role that `header` can have, with its rank among that role's aliases."""
    without_unit = _BRACKETS.sub("", unicodedata.normalize("NFKC", header))
    if exact := _RANKED.get(plain(header)) or _RANKED.get(plain(without_unit)):
        return tuple(exact)
    # "Daily Close USD" is a close too, ranked behind the plain names but ahead of "last".
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", without_unit)
    core = _RANKED.get(plain(_FILLER.sub("", words)), ())
    return tuple((role, rank + _RANKS_BEHIND) for role, rank in core if role in _BY_CORE_WORD)


@lru_cache(maxsize=16_384)
def is_bar_field(header: str) -> bool:
    return any(role in BAR_ROLES for role, _ in meanings(header))


def assign(headers: Iterable[str]) -> dict[str, str]:
    """The best of `headers` for each role that any of them can have."""
    return dict(_assigned(tuple(headers)))


# The files of a folder share their headers.
@lru_cache(maxsize=64)
def _assigned(names: tuple[str, ...]) -> dict[str, str]:
    claims = [(rank, role, header) for header in names for role, rank in meanings(header)]
    roles: dict[str, str] = {}
    for _, role, header in sorted(claims, key=lambda claim: claim[0]):
        roles.setdefault(role, header)
    lettered = {_LETTERS[name.lower()]: name for name in names if name.lower() in _LETTERS}
    if lettered.keys() >= {"open", "high", "low", "close"} and len(names) <= _MOST_LETTERED_COLUMNS:
        in_bar_order = "OHL" in "".join(name for name in names if name != "C")
        return lettered | roles if in_bar_order or lettered["close"] == "c" else roles
    return roles


@lru_cache(maxsize=1024)
def stated_unit(header: str) -> float | None:
    """What a header such as "成交量(手)" says to multiply by; None if it does not say."""
    folded = unicodedata.normalize("NFKC", header).casefold()
    words = "手" if folded == "总手" else " ".join(_BRACKETS.findall(folded))
    unit = None
    for pattern, multiple in _UNITS.items():
        if re.search(pattern, words):
            unit = multiple * (unit or 1)
    return unit
