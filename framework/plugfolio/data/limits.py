"""The most that the reader accepts. Every US stock over 25 years is well inside it."""

import os

from plugfolio.errors import InputError

# Windows does not tell this way, and there only the fixed limits hold.
_MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if os.name == "posix" else 2**40
LIMITS = {
    "files": 100_000,
    "bytes of text": 4 * 2**30,
    "bytes of workbook": 256 * 2**20,
    "characters in a line": 2**20,
    "rows": 100_000_000,
    "dates x symbols": 250_000_000,
    # A value takes 8 bytes, and is there twice while it is read.
    "values": min(1_000_000_000, _MEMORY // 16),
    "bytes of features": _MEMORY // 2,
}


def refuse_over(unit: str, amount: int, source: object) -> None:
    """Stop before input that would take all the machine's memory."""
    if amount > LIMITS[unit]:
        raise InputError(
            f"{source} is too large: the limit is {LIMITS[unit]:,} {unit}, and it has at least "
            f"{amount:,}. Keep only the dates, symbols and columns that the study needs."
        )
