"""Finds the header of a sheet of text, and turns wide and two-level tables into long ones."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from plugfolio.data.aliases import assign, is_bar_field, meanings, plain
from plugfolio.data.dates import is_full_date
from plugfolio.data.description import Description
from plugfolio.data.limits import refuse_over
from plugfolio.data.numbers import CURRENCY, MISSING
from plugfolio.data.table import InputTable
from plugfolio.data.text import Places, clean, is_text, unescaped
from plugfolio.errors import InputError

TOP_ROWS = 100
UNNAMED = re.compile(r"column \d+|Unnamed: \d+|__index_level_\d+__|level_\d+|index")
_TICKER = re.compile(
    r"[\^=@+$-]?[A-Z\d][A-Z\d .&/=#:_^-]*( Equity| Index)?|[a-z]{1,5}(_[a-zA-Z])?|\S*[\d.]\S*"
    r"|[Bb]enchmark"
)
_FIELD_WORDS = re.compile(r"(?i)open|clos|high|low|vol|price|prc|amount")
_CLOSES = {"close", "adj_close"}


@dataclass(frozen=True)
class SheetLayout:
    headers: list[str]
    first_row: int
    # With two header rows, the symbol of each column.
    symbols: list[str] | None = None
    title: str = ""
    guessed: bool = False

    def table(
        self, columns: Sequence[pa.ChunkedArray], places: Places, description: Description
    ) -> InputTable:
        """The table of `columns`, which hold the sheet's cells from `first_row` on."""
        headers = distinct_headers(self.headers, places.source, strict=self.symbols is None)
        cells = dict(zip(headers, columns, strict=False))
        table = InputTable(
            places, list(cells), cells.__getitem__, len(places.lines), description, self.title
        )
        table.as_text = unescaped
        if self.guessed:
            description.recognise([], table.name)
            table.notes.append(f"{table.name} has no header; read as {', '.join(headers)}.")
        if self.symbols is None or not table.length:
            return table
        pairs = zip(self.headers, self.symbols, strict=True)
        return stacked(table, dict(list(zip(headers, pairs, strict=True))[1:]))


def find_layout(
    rows: Sequence[Sequence[str]], source: str, description: Description
) -> SheetLayout:
    """Where the header and the data are, from the first rows of a sheet."""
    listed_by_user = isinstance(description["columns"], list) and description["columns"]
    if not listed_by_user and (headers := _plain_header(rows)):
        return SheetLayout(headers, 1)
    rows = [[unescaped(cell) for cell in row] for row in rows]
    filled = [position for position, row in enumerate(rows) if any(row)]
    if not filled:
        return SheetLayout([], len(rows))
    widths = {position: sum(map(bool, rows[position])) for position in filled}
    usual = Counter(widths.values()).most_common(1)[0][0]
    full = [position for position in filled if 2 * widths[position] > usual]
    dated = next((at for at in full if widths[at] >= usual and _is_data(rows[at])), len(rows))
    known = {at: len(assign(rows[at])) for at in filled if not _is_data(rows[at])}
    # Details of an export can have dates in them, so a plain header counts even below one.
    candidates = [at for at, roles in known.items() if roles > 1 or (at < dated and at in full)]
    position = max(candidates, key=lambda at: (known[at], widths[at], -at), default=None)
    if position is not None and not known[position] and dated < len(rows):
        position = candidates[-1] if widths[candidates[-1]] >= usual - 1 else position
    if listed_by_user:
        return SheetLayout(listed_by_user, dated if dated < len(rows) else filled[0] + 1)
    if position is None:
        first = next((at for at in full if _is_data(rows[at])), filled[0])
        names = _by_position(rows[first:], f"{source}, line {first + 1}")
        return SheetLayout(names, first, guessed=True)
    fields = _unmerged(["date", *rows[position][1:]])
    for other in (position + 1, position - 1):
        if 0 <= other < len(rows) and (symbols := _symbol_row(fields, rows[other])):
            return SheetLayout(fields, max(position, other) + 1, symbols)
    code = re.match(r"\d{6}\b", rows[filled[0]][0]) if filled[0] < position else None
    return SheetLayout(rows[position], position + 1, title=code[0] if code else "")


def distinct_headers(headers: Sequence[object], source: str, strict: bool = True) -> list[str]:
    """Headers as text, with a name for each blank one and a number for each repeat."""
    names = [clean(header) or f"column {at + 1}" for at, header in enumerate(headers)]
    seen: Counter[str] = Counter()
    for position, name in enumerate(names):
        key = name.casefold() if is_bar_field(name) else name
        seen[key] += 1
        if seen[key] > 1:
            if strict and (is_bar_field(name) or _TICKER.fullmatch(name)):
                raise InputError(f'{source} has two columns named "{name}". Keep one of them.')
            names[position] = f"{name} #{seen[key]}"
    return names


def stacked(
    table: InputTable, parts: Mapping[str, tuple[str, str]], by: str = "symbol"
) -> InputTable:
    """A long table from one with a column for each (field, symbol) in `parts`."""
    groups: dict[str, dict[str, str]] = {}
    for header, (name, symbol) in parts.items():
        groups.setdefault(symbol, {})[name] = header
    refuse_over("rows", len(groups) * table.length, table.source)
    shared = [header for header in table.headers if header not in parts]
    fields = list(dict.fromkeys(name for name, _ in parts.values()))

    def fetch(name: str) -> pa.ChunkedArray:
        if name == by:
            codes = np.repeat(np.arange(len(groups), dtype=np.int32), table.length)
            return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, list(groups))])
        if name in shared:
            cells = table.fetch(name)
            return pa.chunked_array(cells.chunks * len(groups), cells.type)
        blank = pa.chunked_array([pa.nulls(table.length)])
        pieces = [table.fetch(group[name]) if name in group else blank for group in groups.values()]
        kind = pa.string() if any(is_text(piece.type) for piece in pieces) else pa.float64()
        chunks = [chunk for piece in pieces for chunk in piece.cast(kind, safe=False).chunks]
        return pa.chunked_array(chunks, kind)

    headers = [by, *shared, *fields]
    # Symbols that were headers have lost their apostrophe already.
    as_text = clean if by == "symbol" else table.as_text
    length = len(groups) * table.length
    return replace(table, headers=headers, fetch=fetch, length=length, as_text=as_text)


def with_constant(table: InputTable, header: str, value: str) -> InputTable:
    """`table` with one more column, which has `value` in every row."""
    cells = pa.chunked_array([pa.repeat(value, table.length)])
    return replace(
        table,
        headers=[header, *table.headers],
        fetch=lambda name: cells if name == header else table.fetch(name),
    )


def long_form(table: InputTable, value: str) -> InputTable:
    """`table` with a row for each date and symbol. A wide table's cells become `value`."""
    roles = table.roles
    if "date" not in roles:
        days = {header: (value, header) for header in table.headers[1:] if is_full_date(header)}
        if len(days) < 2:
            return table
        found = {"symbol": roles.get("symbol", table.headers[0])}
        return stacked(replace(table, found=found), days, by="date")
    keys = {roles["date"]} | {roles[role] for role in ("time",) if role in roles}
    others = [name for name in table.headers if name not in keys and not UNNAMED.fullmatch(name)]
    given = table.description["columns"]
    told = isinstance(given, Mapping) and given.get(value) == "*"
    is_long = value in table.renamed or ("symbol" in roles and _holds_words(table, roles["symbol"]))
    is_long |= bool(table.description["vendor"]) and "close" in roles
    if told or (not is_long and _are_symbols(others)):
        table.description.settle("columns", {value: "*"}, "the headers are symbols")
        others = [name for name in others if value == "member" or not _holds_words(table, name)]
        narrowed = replace(table, headers=[*keys, *others])
        return stacked(narrowed, {header: (value, header) for header in others})
    if not roles.keys() & {"symbol", *_CLOSES}:
        split = {header: pair for header in others if (pair := _field_and_symbol(header))}
        if (
            len(split) == len(others)
            and _CLOSES & assign(name for name, _ in split.values()).keys()
        ):
            return stacked(table, split)
    return table


def _plain_header(rows: Sequence[Sequence[str]]) -> list[str] | None:
    """The first row, if it names a date and a close and data follows, which needs no search."""
    if len(rows) < 2:
        return None
    headers = [unescaped(cell) for cell in rows[0]]
    named = assign(headers).keys() >= {"date", "close"}
    return headers if named and any(map(is_full_date, rows[1][:6])) else None


def _is_data(row: Sequence[str]) -> bool:
    dates = [is_full_date(cell) for cell in row[:6]]
    # A header of dates, over a row for each symbol, is no data.
    return any(dates) and not (len(dates) > 2 and all(dates[1:]) and _heads_symbols(row[0]))


def _heads_symbols(cell: str) -> bool:
    return not cell or "symbol" in dict(meanings(cell))


def _unmerged(row: Sequence[str]) -> list[str]:
    """A merged cell is written once, and blank in the other columns that it spans."""
    cells = list(row)
    for position in range(1, len(cells)):
        cells[position] = cells[position] or cells[position - 1]
    return cells


def _heads_labels(cell: str) -> bool:
    return not cell or bool(dict(meanings(cell)).keys() & {"symbol", "name", "date"})


def _symbol_row(fields: Sequence[str], row: Sequence[str]) -> list[str] | None:
    """Each column's symbol, if `row` is a second header that names them and not, say, units."""
    if not any(row[1:]) or "symbol" in assign(fields[1:]) or not _heads_labels(row[0]):
        return None
    symbols = _unmerged(["", *row[1:], *[""] * len(fields)][: len(fields)])
    by_symbol: dict[str, list[str]] = {}
    for name, symbol in zip(fields[1:], symbols[1:], strict=True):
        by_symbol.setdefault(symbol, []).append(name)
    if not all(symbol and _CLOSES & assign(names).keys() for symbol, names in by_symbol.items()):
        return None
    named = _TICKER.fullmatch(symbols[1]) and not re.fullmatch(f"{CURRENCY}|[a-z]+", symbols[1])
    labelled = row[0] and _heads_symbols(row[0])
    return symbols if len(by_symbol) > 1 or labelled or named else None


def _are_symbols(headers: Sequence[str]) -> bool:
    """LOW is a common ticker; rarer ones such as OPEN may pass among many other names."""
    known = [name for name in headers if meanings(name) or _FIELD_WORDS.search(name)]
    known = [name for name in known if name != "LOW"]
    telling = [name for name in known if is_bar_field(name) or len(name) > 4 or not name.isupper()]
    if any(not name.isupper() or plain(name) in ("close", "symbol", "ticker") for name in telling):
        return False
    if 2 * len(telling) > len(headers) - 1 or "close" in assign(
        name for name in headers if name not in known
    ):
        return False
    return 2 * sum(bool(_TICKER.fullmatch(name)) for name in headers) > len(headers)


def _holds_words(table: InputTable, header: str) -> bool:
    cells = table.fetch(header)
    if not is_text(cells.type):
        return False
    said = [text for text in map(clean, cells[:20].to_pylist()) if not re.match(MISSING, text)]
    return bool(said) and not re.search(r"\d", "".join(said))


def _field_and_symbol(header: str) -> tuple[str, str] | None:
    """The two halves of "AAPL.Close", "Close_AAPL" or "('Close', 'AAPL')"."""
    text = re.sub(r"[()']", "", header)
    halves = [(text[: gap.start()], text[gap.end() :]) for gap in re.finditer(r"[ ,._|:]+", text)]
    pairs = [pair for half in halves for pair in (half, half[::-1]) if is_bar_field(pair[0])]
    return max(pairs, key=lambda pair: (not pair[0].isupper(), len(pair[0])), default=None)


def _by_position(rows: Sequence[Sequence[str]], place: str) -> list[str]:
    """Names for a file without a header: [symbol,] date, [time,] then a close or an OHLCV bar."""
    first = list(rows[0])
    while first and not first[-1]:
        first.pop()
    names = ["date"] if is_full_date(first[0]) else ["symbol", "date"]
    following = "".join(first[len(names) : len(names) + 1])
    if re.fullmatch(r"\d\d?:\d\d(:\d\d)?|0\d{5}", following):
        names.append("time")
    elif names == ["date"] and re.match(r"[A-Za-z^]|\d{6}\.[A-Z]", following):
        names.append("symbol")
    values = first[len(names) :]
    if names == ["symbol", "date"] and len(values) == 1 and is_full_date(values[0]):
        return ["symbol", "start_date", "end_date"]
    if len(values) <= 1:
        return names + ["close"] * len(values)
    bars = [row[len(names) : len(first)] for row in rows if len(row) >= len(first) and any(row)]
    # Of six numbers the fifth might be an adjusted close, but not in an exchange's candles.
    if _are_bars(bars, candles=bool(re.fullmatch(r"\d{10}(\d{3})*(\.0)?", first[0]))):
        return [*names, "open", "high", "low", "close", "volume", *[""] * len(values)][: len(first)]
    raise InputError(
        f"{place}: the file has no header, and its columns are not plainly date, open, high, low, "
        'close and volume. Add a header, or list them in order: columns = ["date", "close", ...].'
    )


def _are_bars(rows: Sequence[Sequence[str]], candles: bool) -> bool:
    """True if the numbers are surely open, high, low, close and then any volume."""
    try:
        bars = np.char.replace(np.array(rows), ",", ".").astype(float)
    except ValueError:
        return False
    if bars.shape[1] < 4:
        return False
    ranged = (bars[:, 1] == bars[:, :4].max(axis=1)) & (bars[:, 2] == bars[:, :4].min(axis=1))
    fifth = bars[:, 4:5].T
    # Kraken's interface puts the mean price there.
    candles &= not ((fifth >= bars[:, 2]) & (fifth <= bars[:, 1])).all()
    sure = bars.shape[1] < 6 or candles or (fifth % 1 == 0).all()
    return bool(ranged.mean() > 0.9 and sure)
