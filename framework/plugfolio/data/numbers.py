"""The one path from text to numbers."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plugfolio.arrays import Bools, Floats

MISSING = r"(?i)^(|-+|—+|\.|null|none|nan|nat|n/?a|n\.a\.|<na>|\\n|(-?1\.)?#[a-z/0 ]+[!?]?)$"
CURRENCY = r"(?:US|HK|NT|A|C|R)?\$|[€£¥₹₩元]|USD|EUR|GBP|GBX|CNY|RMB|JPY|HKD|AUD|CAD|CHF|INR"
_MULTIPLES = {"": 1, "%": 0.01, "k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12, "万": 1e4, "亿": 1e8}
# A mark is the decimal one unless it could be grouping thousands; two of a kind must be grouping.
_SHOWS = (
    r"^\D*(?:(?:0|\d{{4,}}|[\d{other}\s']+[{other}\s']\d+){mark}\d+|\d+{mark}(?:\d\d?|\d{{4,}})"
)
_SHOWS += r"|\d{{1,3}}(?:{other}\d{{3}}){{2,}})(?:[eE][+-]?\d+)?\D*$"
_MARKS = {".": {"mark": r"\.", "other": ","}, ",": {"mark": ",", "other": r"\."}}
_EVIDENCE = {mark: re.compile(_SHOWS.format(**marks)) for mark, marks in _MARKS.items()}
_NUMBER = (
    r"^(?P<sign>[-+(]?)(?P<digits>(?:\d+|[1-9]\d{{0,2}}(?:{other}\d\d)*(?:{other}\d{{3}})+)?"
    r"(?:{mark}\d*)?(?:[eE][+-]?\d+)?)(?P<multiple>[%kKmMbBT万亿]?)\)?$"
)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the first telling cell shows to be the decimal one; "1,234" tells nothing."""
    for cell in cells:
        for mark, evidence in _EVIDENCE.items():
            if evidence.match(cell):
                return mark
    return None


def read_numbers(cells: pa.ChunkedArray, decimal: str) -> tuple[Floats, Bools | None]:
    """Each cell's number, NaN for a blank, and a mask of the cells that are neither, if any."""
    # Beside a decimal comma a point groups digits, which no plain number does.
    if decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        pointed = cells if decimal == "." else pc.replace_substring(cells, decimal, ".")
        for strip in (lambda same: same, _without_blanks):
            with suppress(pa.ArrowInvalid):
                return strip(pointed).cast(pa.float64()).to_numpy(), None
    distinct = cells.combine_chunks().dictionary_encode(null_encoding="encode")
    values, unread = _decorated(distinct.dictionary.fill_null(""), decimal)
    codes = distinct.indices.to_numpy()
    return values[codes], unread[codes] if unread.any() else None


def _without_blanks(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    trimmed = pc.ascii_trim(cells, " $")
    return pc.if_else(pc.is_in(trimmed, pa.array(["", "null", "None", "NA"])), None, trimmed)


def _decorated(cells: pa.Array, decimal: str) -> tuple[Floats, Bools]:
    """Reads numbers with currency signs, grouped digits, brackets and suffixes such as 77.03M."""
    cells = pc.utf8_trim(pc.utf8_normalize(cells, "NFKC"), ' \t"\0')
    missing = pc.match_substring_regex(cells, MISSING).to_numpy(zero_copy_only=False)
    bare = pc.replace_substring_regex(cells, rf"{CURRENCY}|[\s'’]", "")
    parts = pc.extract_regex(
        pc.replace_substring(bare, "−", "-"), _NUMBER.format(**_MARKS[decimal])
    )
    sign, digits, multiple = parts.flatten()
    digits = pc.replace_substring_regex(digits, _MARKS[decimal]["other"], "")
    digits = pc.replace_substring(digits, decimal, ".")
    digits = pc.if_else(pc.match_substring_regex(digits, r"^\.?\d"), digits, None)
    values = digits.cast(pa.float64()).to_numpy(zero_copy_only=False)
    multiples = pc.index_in(pc.utf8_lower(multiple), pa.array(list(_MULTIPLES))).fill_null(0)
    negative = pc.is_in(sign, pa.array(["-", "("])).to_numpy(zero_copy_only=False)
    values = values * np.array(list(_MULTIPLES.values()))[multiples] * np.where(negative, -1, 1)
    return values, np.isnan(values) & ~missing
