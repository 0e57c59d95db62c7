"""Cells as text, and where in a file they are."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, SupportsIndex

import numpy as np
import pyarrow as pa

from plugfolio.arrays import Ints

_WRAPPED = re.compile(r"""=?"([^"]*)"|'(\d+)""")


def clean(value: object) -> str:
    """A cell as text, without padding or the marks that keep a code's leading zeros."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    text = unicodedata.normalize("NFC", str(value)).replace("\xa0", " ").strip().strip("\0\ufeff")
    if text.startswith(("'", '"', "=")) and (bare := _WRAPPED.fullmatch(text)):
        return bare[1] or bare[2] or ""
    return text


# The files of a folder share their headers and their dates.
@lru_cache(maxsize=65_536)
def unescaped(cell: object) -> str:
    """A sheet's cell as text, without the apostrophe that keeps a spreadsheet from acting on it."""
    return clean(cell).removeprefix("'")


class TextColumn(NamedTuple):
    """A text column, as each row's position in `names`. A blank is the name ""."""

    codes: Ints
    names: list[str]

    def spelt_out(self) -> np.ndarray:
        return np.array(self.names, dtype=object)[self.codes]


@dataclass(frozen=True)
class Places:
    """Where each row of a table is in its source, for messages."""

    source: str
    lines: Sequence[int] | Ints
    word: str = "line"

    def __getitem__(self, row: SupportsIndex) -> str:
        # A wide table's symbols are stacked, so that they share its lines.
        return f"{self.source}, {self.word} {self.lines[int(row) % len(self.lines)]}"


def as_numpy(cells: pa.ChunkedArray, kind: pa.DataType) -> np.ndarray:
    """A copy outside Arrow's pool, which can then use one column's memory again for the next."""
    cells = cells if cells.type == kind else cells.cast(kind, safe=False)
    chunks = cells.chunks or [pa.array([], kind)]
    return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in chunks])


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string()) or pa.types.is_dictionary(kind)
