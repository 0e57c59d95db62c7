"""Turns paths, folders, globs, archives, workbooks and DataFrames into `InputTable`s."""

import bz2
import csv
import glob
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path, PurePath
from typing import IO, Any, TypeAlias

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from plugfolio.data.aliases import is_bar_field
from plugfolio.data.delimited import read_delimited
from plugfolio.data.description import Description
from plugfolio.data.layout import TOP_ROWS, distinct_headers, find_layout, stacked
from plugfolio.data.limits import LIMITS, refuse_over
from plugfolio.data.qlib import is_store, read_store
from plugfolio.data.symbols import symbol_in_path, symbol_in_title
from plugfolio.data.table import InputTable
from plugfolio.data.text import Places, clean, is_text
from plugfolio.errors import InputError, suggest

Data: TypeAlias = (
    str | os.PathLike[str] | pd.DataFrame | pd.Series | Sequence[Any] | Mapping[str, Any]
)

# Detecting an encoding is ten times slower than parsing, which adds up over a folder's files.
_HEAD_BYTES, _HEAD_BYTES_IN_A_FOLDER = 262_144, 4096
_MOST_COLUMNS_READ_APART = 100
_FIRST_COMPACT_DATE = 19_000_000
_TEXT = {".csv", ".tsv", ".txt", ".dat", ".prn"}
_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq", ".parq"}
_ARROW = {".feather", ".arrow"}
_UNREAD = {".pkl", ".pickle", ".h5", ".hdf5", ".json", ".db", ".sqlite", ".tar", ".7z", ".rar"}
_COMPRESSED: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
}
_KNOWN = {*_TEXT, *_WORKBOOKS, *_PARQUET, *_ARROW, *_COMPRESSED, ".zip"}
_DAMAGE = (
    *(OSError, EOFError, UnicodeError, csv.Error, pa.ArrowException, CalamineError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


@dataclass(frozen=True)
class DataFile:
    """A file, a DataFrame or a Qlib store. `named` is false for what merely lay in a folder."""

    name: str
    content: Callable[[], IO[bytes]] | pd.DataFrame | Path
    named: bool = True
    title: str = ""

    def tables(self, description: Description) -> list[InputTable]:
        """Its tables: one, or a workbook's sheets."""
        if isinstance(self.content, pd.DataFrame):
            return [replace(_from_frame(self.content, self.name, description), title=self.title)]
        if isinstance(self.content, Path):
            with reading(self.name):
                return [read_store(self.content, description)]
        path = PurePath(self.name)
        path = path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
        kind = path.suffix.lower()
        if kind in _UNREAD:
            raise InputError(f"{self.name}: {kind} files are not read. Save it as CSV or Parquet.")
        with reading(self.name):
            if kind in _PARQUET:
                tables = [_from_parquet(self.content, self.name, description)]
            elif kind in _ARROW:
                with self.content() as stream:
                    tables = [_from_frame(pd.read_feather(stream), self.name, description)]
            elif kind in _WORKBOOKS:
                tables = _from_workbook(self.content, self.name, description)
            else:
                head = _HEAD_BYTES if self.named else _HEAD_BYTES_IN_A_FOLDER
                tables = [read_delimited(self.content, self.name, description, head)]
        title = symbol_in_path(path.with_suffix("") if kind in _KNOWN else path)
        for table in tables:
            table.title = self.title or symbol_in_title(table.title or title)
        return tables


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Report a damaged or locked file as the user's to mend."""
    try:
        yield
    except _DAMAGE as error:
        cause = str(error).splitlines()[0][:200] if str(error) else type(error).__name__
        remedy = "Save or download it again"
        if isinstance(error, UnicodeError) or "UTF8" in cause:
            remedy = 'Save it as UTF-8, or name its encoding, as in encoding = "cp1252" or "gbk"'
        if name.lower().endswith(".xls"):
            remedy += '. If it is text, as Tonghuashun\'s exports are, end its name with ".csv"'
        raise InputError(f"{name} could not be read: {cause}. {remedy}.") from None


def find_sources(data: Data) -> list[DataFile]:
    """Every file or DataFrame that `data` names, in a fixed order."""
    sources = list(islice(_sources(data), LIMITS["files"] + 1))
    refuse_over("files", len(sources), "The data")
    if not sources:
        raise InputError(f"{data} holds no CSV, Parquet or Excel file.")
    return sources


def _sources(data: Data) -> Iterator[DataFile]:
    if isinstance(data, pd.Series):
        data = data.to_frame("close" if data.name is None else data.name)
    if isinstance(data, pd.DataFrame):
        yield DataFile("The DataFrame", data)
    elif isinstance(data, str | os.PathLike):
        yield from _at_path(Path(data).expanduser())
    elif isinstance(data, Mapping):
        for symbol, part in data.items():
            for source in _sources(part):
                framed = isinstance(source.content, pd.DataFrame)
                name = f"The DataFrame of {symbol}" if framed else source.name
                yield replace(source, name=name, title=str(symbol))
    elif isinstance(data, Sequence) and not isinstance(data, bytes):
        for part in data:
            yield from _sources(part)
    else:
        raise InputError(
            f"Data must be a path, a DataFrame or a list of them, not {type(data).__name__}."
        )


def _at_path(path: Path) -> Iterator[DataFile]:
    if is_store(path):
        yield DataFile(str(path), path)
    elif path.is_dir():
        for found in sorted(islice(_data_files(path), LIMITS["files"] + 1)):
            yield from _in_file(found, named=False)
    elif path.exists():
        yield from _in_file(path, named=True)
    elif matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
        for match in map(Path, matches):
            yield from _in_file(match, named=False) if match.is_file() else ()
    else:
        beside = [other.name for other in path.parent.glob("*")]
        raise InputError(f"{path} does not exist. {suggest(path.name, beside)}".strip())


def _data_files(folder: Path) -> Iterator[Path]:
    return (
        path for path in folder.rglob("*") if _is_data(path.relative_to(folder)) and path.is_file()
    )


def _is_data(path: PurePath) -> bool:
    hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.parts)
    return path.suffix.lower() in _KNOWN and not hidden


def _in_file(path: Path, named: bool) -> Iterator[DataFile]:
    kind = path.suffix.lower()
    if kind == ".zip":
        with reading(str(path)):
            archive = zipfile.ZipFile(path)
        members = [item for item in archive.infolist() if _is_data(PurePath(item.filename))]
        for item in sorted(members, key=lambda item: item.filename):
            name = f"{path}/{item.filename}"
            refuse_over("bytes of text", item.file_size, name)
            if item.flag_bits & 1:
                raise InputError(f"{name} needs a password. Unpack it first.")
            yield DataFile(name, partial(archive.open, item), named and len(members) == 1)
        return
    if kind not in _PARQUET | _ARROW:
        unit = "bytes of workbook" if kind in _WORKBOOKS else "bytes of text"
        refuse_over(unit, path.stat().st_size, path)
    opener = (
        partial(_COMPRESSED[kind], str(path)) if kind in _COMPRESSED else partial(path.open, "rb")
    )
    yield DataFile(str(path), opener, named)


def _from_workbook(
    opener: Callable[[], IO[bytes]], name: str, description: Description
) -> list[InputTable]:
    with opener() as stream:
        book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
    sheets = {
        sheet: book.get_sheet_by_name(sheet, load_merged_cells=False) for sheet in book.sheet_names
    }
    sheets = {title: sheet for title, sheet in sheets.items() if sheet.height}
    tables = []
    # Cells that are numbers become text with the decimal mark that the cells of text have.
    mark = description["decimal"] or "."
    for title, sheet in sheets.items():
        source = name if len(sheets) == 1 else f'{name}, sheet "{title}"'
        rows = [[_written(cell, mark) for cell in row] for row in sheet.to_python(False)]
        layout = find_layout(rows[:TOP_ROWS], source, description)
        data = rows[layout.first_row :]
        columns = [pa.chunked_array([cells], pa.string()) for cells in zip(*data, strict=True)]
        places = Places(source, range(layout.first_row + 1, len(rows) + 1), "row")
        table = layout.table(columns, places, replace(description, facts={**description.facts}))
        table.title = table.title or (title if len(sheets) > 1 else "")
        tables.append(table)
    return tables


def _written(cell: object, mark: str = ".") -> str:
    return clean(cell).replace(".", mark) if isinstance(cell, float) else str(cell)


def _from_parquet(
    opener: Callable[[], IO[bytes]], name: str, description: Description
) -> InputTable:
    # It is slow to import, and text files do not need it.
    import pyarrow.parquet as pq

    origin = name
    if not Path(name).is_file():
        with opener() as member:
            origin = pa.BufferReader(member.read())
    with pq.ParquetFile(origin) as file:
        schema, length = file.schema_arrow, file.metadata.num_rows
    refuse_over("rows", length, name)
    refuse_over("values", length * len(schema), name)
    about = schema.pandas_metadata or {}
    if len(about.get("column_indexes", ())) > 1 or len(schema) > _MOST_COLUMNS_READ_APART:
        return _from_frame(pd.read_parquet(origin), name, description)
    text = [column.name for column in schema if is_text(column.type)]
    stored = dict(zip(distinct_headers(schema.names, name), schema.names, strict=True))

    @lru_cache(maxsize=1)
    def fetch(header: str) -> pa.ChunkedArray:
        with reading(name), pq.ParquetFile(origin, read_dictionary=text) as file:
            return file.read([stored[header]], use_threads=False).column(0)

    return InputTable(
        Places(name, range(1, length + 1), "row"), list(stored), fetch, length, description
    )


def _from_frame(frame: pd.DataFrame, name: str, description: Description) -> InputTable:
    refuse_over("rows", len(frame), name)
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    fields = _fields_and_symbols(frame.columns, name)
    levels = [level for level in levels if _is_a_column(level, frame.columns)]
    pairs = [*((clean(level.name), "") for level in levels), *fields]
    series = [*map(pd.Series, levels), *(column for _, column in frame.items())]
    two_level = frame.columns.nlevels > 1
    headers = distinct_headers([field for field, _ in pairs], name, strict=not two_level)
    columns = dict(zip(headers, series, strict=True))
    places = Places(name, range(1, len(frame) + 1), "row")
    table = InputTable(
        places, headers, lambda header: _cells(columns[header]), len(frame), description
    )
    parts = {header: pair for header, pair in zip(headers, pairs, strict=True) if pair[1]}
    return stacked(table, parts) if parts else table


def _is_a_column(level: pd.Index, columns: pd.Index) -> bool:
    """False for an index that only counts the rows, or repeats a column."""
    if level.name is None:
        return level.dtype.kind not in "iu" or level.min() > _FIRST_COMPACT_DATE
    return level.name not in columns


def _fields_and_symbols(columns: pd.Index, name: str) -> list[tuple[str, str]]:
    if columns.nlevels == 1:
        return [(clean(header), "") for header in columns]
    if columns.nlevels > 2:
        raise InputError(f"{name} has {columns.nlevels} levels of columns. Keep field and symbol.")
    pairs = [(clean(first), clean(second)) for first, second in columns]
    fields = [sum(is_bar_field(pair[level]) for pair in pairs) for level in (0, 1)]
    return [pair[::-1] if all(pair) and fields[1] > fields[0] else pair for pair in pairs]


def _cells(column: pd.Series) -> pa.ChunkedArray:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.end_time.dt.normalize()
    elif column.dtype in (object, complex) or isinstance(column.dtype, pd.CategoricalDtype):
        # Mixed types and mixed zones survive only as text, which the one path then reads.
        if pd.api.types.infer_dtype(column).startswith("mixed"):
            column = column.map(_written, na_action="ignore")
        codes, distinct = pd.factorize(column)
        texts = pa.array([_written(value) for value in distinct], pa.string())
        return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, texts, mask=codes < 0)])
    # Arrow takes a bare array of numbers several times faster than a Series.
    cells = pa.array(column.to_numpy() if column.dtype == float else column, from_pandas=True)
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
