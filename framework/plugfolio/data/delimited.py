"""Reads delimited text into a layout and columns of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import webencodings
from pyarrow import csv as arrow_csv
from rs_chardet import detect_rs_enc_name

from plugfolio.data.aliases import assign, is_bar_field
from plugfolio.data.dates import is_full_date
from plugfolio.data.description import DETECTED, SET_BY_USER, Description
from plugfolio.data.layout import TOP_ROWS, find_layout
from plugfolio.data.limits import LIMITS, refuse_over
from plugfolio.data.numbers import decimal_mark
from plugfolio.data.table import InputTable
from plugfolio.data.text import Places
from plugfolio.errors import InputError

# Commas also turn up inside numbers and names, so the rarer separators go first.
_SEPARATORS = "\t;|, "
# A spreadsheet splits at commas where the point is the decimal mark, and else at semicolons.
_DOUBTFUL_MARKS = {",": "", ";": ".,"}
_BLOCK = 4 * LIMITS["characters in a line"]
# Arrow's own list has some that start with a digit, which slows the reading of every number.
_BLANKS = ["", "null", "NULL", "NA", "N/A", "n/a", "#N/A"]
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_DATE = re.compile(r"\d{8}|\d+[-/.]\w+[-/.]\d\d")


def read_delimited(
    opener: Callable[[], IO[bytes]], source: str, description: Description, head_bytes: int
) -> InputTable:
    """The table in a text file. Cells stay text, but for plain prices and their dates.

    Its encoding is that of the lines in its first `head_bytes`.
    """
    content = _content(opener, source)
    encoding = description["encoding"] or _encoding(content, head_bytes, description)
    with io.TextIOWrapper(pa.BufferReader(content), encoding) as text:
        lines = _top_lines(text, source)
    separator = description["separator"] or _separator(lines, description.likely.get("separator"))
    description.settle("separator", separator, "it splits the first lines evenly")
    rows = [_split(line, separator) for line in lines]
    # Some exports put tabs in the header and commas in the data.
    rows = [_split(row[0], "\t") if len(row) == 1 else row for row in rows]
    layout = find_layout(rows, source, description)
    data = [row for row in rows[layout.first_row :] if any(row)]
    if not data or not layout.headers:
        empty = [pa.chunked_array([], pa.string())] * len(layout.headers)
        return layout.table(empty, Places(source, []), description)
    width = len(layout.headers)
    if not "".join(data[0][width:]).strip():
        width = max(width, len(data[0]))
    parse = partial(_parse, content, encoding, separator, layout.first_row)
    plain = _plain_columns(layout.headers, data, description)
    try:
        cells, ragged = parse([plain.get(at, pa.string()) for at in range(width)])
    except pa.ArrowInvalid:
        cells, ragged = None, []
    if cells is None or (plain and ragged):
        cells, ragged = parse([pa.string()] * width)
    first_line = layout.first_row + 1
    places = Places(source, range(first_line, first_line + len(cells) + len(ragged)))
    if ragged:
        cells, places = _with_ragged(cells, places, ragged, layout.headers, separator)
    table = layout.table(cells.columns, places, description)
    table.doubtful_marks = _DOUBTFUL_MARKS.get(separator, ",")
    table.confirm_spelling(layout.symbols or layout.headers, lambda _: f"{source}, its header")
    return table


def _encoding(content: bytearray, head_bytes: int, description: Description) -> str:
    """What a browser would take it for. Valid UTF-8, and so ASCII, is always UTF-8."""
    stated = description.likely.get("encoding")
    # The study's encoding holds for a companion file unless all of that is Unicode.
    head = bytes(content if stated else content[: content.find(b"\n", head_bytes) + 1 or None])
    found = webencodings.decode(head, detect_rs_enc_name(head))[1].codec_info.name
    if stated and not found.startswith("utf"):
        return description.settle("encoding", stated, SET_BY_USER)
    # Browsers read GBK as its superset.
    return description.settle("encoding", found.replace("gbk", "gb18030"), DETECTED)


def _content(opener: Callable[[], IO[bytes]], source: str) -> bytearray:
    content = bytearray()
    with opener() as stream:
        while block := stream.read(_BLOCK // 16):
            content += block
            refuse_over("bytes of text", len(content), source)
    return content


def _plain_columns(
    headers: Sequence[str], rows: Sequence[Sequence[str]], description: Description
) -> dict[int, pa.DataType]:
    """The types of prices, volumes, symbols and ISO dates, if the first rows show a point."""
    columns = [at for at, header in enumerate(headers) if is_bar_field(header) and at]
    cells = (row[at] for row in rows for at in columns if at < len(row))
    if description.settle("decimal", decimal_mark(cells), "from the numbers") != ".":
        return {}
    types, roles = dict.fromkeys(columns, pa.float64()), assign(headers)
    day = None if description["date_format"] else roles.get("date")
    for at, (header, cell) in enumerate(zip(headers, rows[0], strict=False)):
        if header == day and _ISO_DAY.fullmatch(cell):
            types[at] = pa.date32()
        elif header == roles.get("symbol") and at not in types:
            types[at] = pa.dictionary(pa.int32(), pa.string())
    return types


def _parse(
    content: bytearray, encoding: str, separator: str, skipped: int, types: Sequence[pa.DataType]
) -> tuple[pa.Table, list[tuple[int, str]]]:
    """The rows with a field for each of `types`, and the line and text of every other."""
    ragged: list[tuple[int, str]] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append((row.number, row.text))
        return "skip"

    columns = {str(position): kind for position, kind in enumerate(types)}
    cells = arrow_csv.read_csv(
        pa.BufferReader(content),
        # On one thread, since only then does a row know its line.
        arrow_csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK,
            skip_rows=skipped,
            column_names=list(columns),
            encoding=encoding,
        ),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(column_types=columns, null_values=_BLANKS),
    )
    return cells, ragged


def _top_lines(text: IO[str], source: str) -> list[str]:
    """The first lines, until those with dates clearly outnumber any titles."""
    lines: list[str] = []
    dated = 0
    while len(lines) < TOP_ROWS and dated < 2 * (len(lines) - dated) + 5:
        if not (line := text.readline(LIMITS["characters in a line"] + 1)):
            break
        refuse_over("characters in a line", len(line), source)
        lines.append(line.lstrip("\ufeff"))
        dated += bool(_DATE.search(line, endpos=60))
    return lines


def _split(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line.rstrip("\r\n")
    if '"' not in line and separator != " ":
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _separator(lines: Sequence[str], likely: str | None) -> str:
    """The separator that gives the most lines one width."""
    filled = [line for line in lines if line.strip()]
    common = [
        mark
        for mark in (likely or "") + _SEPARATORS
        if 2 * sum(mark in line for line in filled) > len(filled)
    ]

    def evenness(mark: str) -> int:
        widths = Counter(len(_split(line, mark)) for line in filled)
        return max((count for width, count in widths.items() if width > 1), default=0)

    marks = [mark for mark in common if mark != " "]
    # Prose has spaces too, so they separate only lines that start with a date.
    if not marks and any(is_full_date(word) for line in filled[:10] for word in line.split()[:2]):
        marks = common
    return max(marks, key=evenness) if len(marks) > 1 else (marks or [","])[0]


def _with_ragged(
    cells: pa.Table,
    places: Places,
    ragged: list[tuple[int, str]],
    headers: list[str],
    separator: str,
) -> tuple[pa.Table, Places]:
    """Put back the rows that only lack or add blanks, drop captions, and refuse the rest."""
    lines = np.setdiff1d(places.lines, [line for line, _ in ragged], assume_unique=True)
    needed = len(headers)
    # People leave off the last comma of a spell that has not ended; a cut-off price is a fault.
    while needed and headers[needed - 1] in ("", assign(headers).get("end_date")):
        needed -= 1
    mended = {}
    for line, text in ragged:
        row = _split(text.replace("\r", " ").replace("\n", " "), separator)
        filled = [cell for cell in row if cell.strip()]
        if len(row) >= needed and not "".join(row[len(headers) :]).strip():
            mended[line] = (row + [""] * cells.num_columns)[: cells.num_columns]
        elif filled and not text.startswith(("#", "`")):
            is_footer = len(lines) and line > lines[-1] and not any(map(is_full_date, row[:2]))
            if not is_footer or (len(filled) > 1 and text[0].isdigit()) or "\n" in text:
                raise InputError(
                    f"{places.source}, line {line} has {len(row)} fields where the header has "
                    f'{len(headers)}: "{text[:60]}". Mend the row, and put quotes around any '
                    f'value with "{separator}" in it.'
                )
    if mended:
        columns = [pa.array(column, pa.string()) for column in zip(*mended.values(), strict=True)]
        lines = np.concatenate([lines, list(mended)])
        order = lines.argsort()
        cells = pa.concat_tables([cells, pa.table(columns, cells.column_names)]).take(order)
        lines = lines[order]
    return cells, Places(places.source, lines)
