"""`InputTable`: one file's columns, with their roles, read as dates, numbers or text on demand."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any, SupportsIndex

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plugfolio.arrays import Bools, Floats
from plugfolio.data.aliases import ALIASES, assign, plain
from plugfolio.data.dates import is_full_date
from plugfolio.data.description import DETECTED, SET_BY_USER, Description
from plugfolio.data.numbers import MISSING, decimal_mark, read_numbers
from plugfolio.data.symbols import with_zeros
from plugfolio.data.text import Places, TextColumn, as_numpy, clean, is_text
from plugfolio.errors import InputError, listed

_SAMPLE = 2000
_TICKERS = ("DAY", "DT", "TS", "TIME", "DATA")
_CHINESE_CODES = ("stkcd", "股票代码", "证券代码", "代码")
_NOT_NUMBERS = ("date", "time", "symbol", "name", "sector", "start_date", "end_date", "period")
# Files in any other old encoding are rare enough that the detection is as likely to be at fault.
_USUAL_ENCODINGS = ("gb18030", "cp1252")
_YES = re.compile(r"(?i)-?1(\.0*)?|true|t|yes|y|是")
_NO = re.compile(r"(?i)0(\.0*)?|false|f|no|n|否")
_HALTED = re.compile(r"(?i).*停牌.*|suspended|halted")
_TRADING = re.compile(r"(?i)交易|正常.*|复牌|xd|xr|dr|trading|active|normal")


@dataclass
class InputTable:
    """`fetch` gives the cells under a header, so that a large file is read a column at a time."""

    places: Places
    headers: list[str]
    fetch: Callable[[str], pa.ChunkedArray]
    length: int
    description: Description
    # What the file's name or title says, for a table with no symbol column.
    title: str = ""
    # Roles that the layout settled, by their headers.
    found: Mapping[str, str] = field(default_factory=dict)
    as_text: Callable[[object], str] = clean
    # The marks that, before three digits, might be decimal or might group thousands.
    doubtful_marks: str = ","
    notes: list[str] = field(default_factory=list)

    @property
    def source(self) -> str:
        return self.places.source

    @property
    def name(self) -> str:
        """The source without its folder, for notes that end up in a report."""
        return PurePath(self.source).name

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The `columns` option as {name: header}, for the headers that this table has."""
        given = self.description["columns"]
        if not isinstance(given, Mapping):
            return {}
        by_plain = {plain(header): header for header in self.headers}
        renamed = {}
        for name, header in given.items():
            # Either way round will do, since pandas' rename takes {header: name}.
            either = name in ALIASES and plain(header) in by_plain
            if header in ALIASES and plain(name) in by_plain and not either:
                name, header = header, name
            if plain(header) in by_plain:
                renamed[name] = header if header in self.headers else by_plain[plain(header)]
        return renamed

    @cached_property
    def roles(self) -> dict[str, str]:
        """The header that plays each role."""
        self.description.recognise(self.headers)
        vendor, given = self.description.vendor, {**self.found, **self.renamed}
        free = [header for header in self.headers if header not in given.values()]
        for role, spellings in vendor.columns.items():
            if role not in given and (header := self.spelt(spellings)) in free:
                given[role] = header
        aside = f"{vendor.kept} {vendor.dropped}".split()
        free = [name for name in free if name not in given.values() and plain(name) not in aside]
        roles = assign(free) | given
        if "ticker" in roles and "symbol" not in given:
            roles["symbol"] = roles.pop("ticker")
        # DAY and TIME are tickers too, in a wide table whose dates have no header.
        if "date" not in roles or ("date" not in self.renamed and roles["date"] in _TICKERS):
            unknown = [header for header in free[:3] if header not in roles.values()]
            if dated := [header for header in unknown if self._starts_with_dates(header)]:
                roles["date"] = dated[0]
        time, date = roles.get("time"), roles.get("date", "")
        if time == date or (time in _TICKERS and not date.isupper()):
            roles.pop("time", None)
        # R's name for the adjusted close is other people's for a flag.
        if plain(header := roles.get("adj_close", "")) == "adjusted":
            names = self.labels(header).names
            if not any(re.search(r"[2-9]|1\d|\.\d*1", name) for name in names):
                del roles["adj_close"]
        return roles

    def spelt(self, spellings: str) -> str:
        """The first header that is one of `spellings`, which have spaces between them, or ""."""
        by_plain = {plain(header): header for header in self.headers}
        return next((by_plain[one] for one in map(plain, spellings.split()) if one in by_plain), "")

    def header(self, *roles: str) -> str:
        """The header of the first of `roles` that the table has."""
        for role in roles:
            if role in self.roles:
                return self.roles[role]
        wide = ' If each column is a symbol, set columns = { close = "*" }.' * (roles[0] == "close")
        if wide and not "".join(self.headers).isascii():
            wide += ' If they look garbled, set encoding, as in encoding = "shift_jis".'
        raise InputError(
            f"{self.source} has no {roles[0]} column. Its columns are: "
            f'{listed(self.headers, most=15)}. Name it with columns = {{ {roles[0]} = "..." }}.'
            + wide
        )

    def fault(self, row: SupportsIndex, header: str, cause: str) -> str:
        """A sentence that names a cell, its value and what is wrong with it."""
        value = self.fetch(header)[int(row)].as_py()
        text = "" if value is None else str(value).strip()[:60]
        return f'{self.places[row]}, column "{header}": "{text}" {cause}.'

    def labels(self, header: str) -> TextColumn:
        cells = self.fetch(header)
        if cells.type == pa.null():
            cells = cells.cast(pa.string())
        if not pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_encode()
        distinct = cells.unify_dictionaries().combine_chunks()
        cleaned = [self.as_text(value) for value in distinct.dictionary.to_pylist()]
        names, merged = np.unique(np.array([*cleaned, ""], dtype=object), return_inverse=True)
        codes = distinct.indices.cast(pa.int32()).fill_null(len(cleaned)).to_numpy()
        return TextColumn(merged.astype(np.int32)[codes], list(names))

    def symbols(self, header: str) -> TextColumn:
        codes, names = self.texts(header)
        return TextColumn(codes, with_zeros(names, plain(header) in _CHINESE_CODES))

    def texts(self, header: str) -> TextColumn:
        """As `labels`, for names that people will read."""
        labels = self.labels(header)
        self.confirm_spelling(labels.names, lambda at: self.places[(labels.codes == at).argmax()])
        return labels

    def confirm_spelling(self, names: Sequence[str], place: Callable[[int], str]) -> None:
        """Text in an old encoding is valid in several. Only a known header confirms one."""
        encoding = self.description["encoding"]
        if self.description.basis("encoding") != DETECTED or encoding.startswith("utf"):
            return
        doubtful = [at for at, name in enumerate(names) if not name.isascii()]
        if not doubtful or not "".join(self.roles.values()).isascii():
            return
        name = names[doubtful[0]]
        if encoding not in _USUAL_ENCODINGS:
            raise InputError(
                f'{place(doubtful[0])}: "{name}" was read as {encoding}, which the file does not '
                f'confirm. If it is spelt right, set encoding = "{encoding}". If not, name the '
                'true encoding, such as "gbk" or "cp1252".'
            )
        self.notes.append(
            f'{self.name} is read as {encoding}. Set encoding if "{name}" is garbled.'
        )

    def refuse_unknown_dates(self, role: str) -> None:
        """Stop at a column of dates with no known role, since ignoring it could look ahead."""
        for header in self.headers:
            if header not in self.roles.values():
                names = self.labels(header).names[1:6]
                if names and all(map(is_full_date, names)):
                    self.header(role)

    def numbers(self, header: str) -> Floats:
        """The column as floats, with NaN for a blank. Anything else in it is an error."""
        values, unread = self.read_numbers(header)
        wrong = np.isinf(values) if unread is None else unread | np.isinf(values)
        if wrong.any():
            raise InputError(
                self.fault(wrong.argmax(), header, "is not a number")
                + " Correct it or leave it blank."
            )
        return values

    def numbers_if_any(self, header: str) -> Floats | None:
        """As `numbers`, for a column that may be text: None if it mostly is."""
        values, unread = self.read_numbers(header)
        if unread is not None:
            if unread.sum() >= np.isfinite(values).sum():
                return None
            self.notes.append(self.fault(unread.argmax(), header, "is no number, so it is blank"))
        infinite = np.isinf(values)
        return np.where(infinite, np.nan, values) if infinite.any() else values

    def flags(self, role: str) -> Floats:
        """1 for yes, 0 for no and NaN for a blank."""
        codes, names = self.labels(self.roles[role])
        answers = {_YES: 1.0, _NO: 0.0, re.compile(MISSING): np.nan}
        if role in ("suspended", "trading"):
            answers |= {_HALTED: float(role == "suspended"), _TRADING: float(role == "trading")}
        values = np.empty(len(names))
        for code, name in enumerate(names):
            fitting = [answer for words, answer in answers.items() if words.fullmatch(name)]
            if not fitting:
                row = (codes == code).argmax()
                raise InputError(
                    self.fault(row, self.roles[role], "is neither yes nor no") + " Write 1 or 0."
                )
            values[code] = fitting[0]
        return values[codes]

    def halts(self, header: str) -> Floats:
        """1 where a column of free text says that trading was suspended, and 0 elsewhere."""
        codes, names = self.labels(header)
        return np.array([bool(_HALTED.fullmatch(name)) for name in names], float)[codes]

    def where(self, keep: Bools) -> InputTable:
        """The rows that `keep` marks."""
        if keep.all():
            return self
        rows, lines = np.flatnonzero(keep), np.asarray(self.places.lines)
        return replace(
            self,
            places=replace(self.places, lines=lines[rows % len(lines)]),
            fetch=lambda header: self.fetch(header).take(rows),
            length=len(rows),
        )

    def _starts_with_dates(self, header: str) -> bool:
        cells = self.fetch(header)
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            return True
        sample = [clean(value) for value in cells[:5].to_pylist()]
        return 2 * sum(is_full_date(text) for text in sample) > len(sample)

    def read_numbers(self, header: str) -> tuple[Floats, Bools | None]:
        """The column as floats, and a mask of the cells that are neither numbers nor blank."""
        cells = self.fetch(header)
        if not is_text(cells.type):
            try:
                return as_numpy(cells, pa.float64()), None
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                return np.full(len(cells), np.nan), np.ones(len(cells), bool)
        cells = cells.cast(pa.string())
        if self._decimal is None and self.doubtful_marks:
            doubtful = pc.match_substring_regex(
                cells, rf"^\D*\d+[{self.doubtful_marks}]\d{{3}}\D*$"
            )
            if (row := pc.index(doubtful, True).as_py()) >= 0:
                raise InputError(
                    self.fault(row, header, "could have a decimal mark or a thousands separator")
                    + ' Set decimal = "." or decimal = ",".'
                )
        return read_numbers(cells, self._decimal or ".")

    @cached_property
    def _decimal(self) -> Any:
        described = self.description
        shown = described["decimal"] or decimal_mark(self._number_cells())
        described.settle("decimal", shown, "from the numbers")
        return described.settle("decimal", described.likely.get("decimal"), SET_BY_USER)

    def _number_cells(self) -> Iterator[str]:
        others = {self.roles.get(role) for role in _NOT_NUMBERS}
        first = [self.roles[role] for role in ("close", "adj_close") if role in self.roles]
        for header in dict.fromkeys([*first, *self.headers]):
            if header not in others and is_text((cells := self.fetch(header)).type):
                yield from (clean(cell.as_py()) for cell in cells[:_SAMPLE])
