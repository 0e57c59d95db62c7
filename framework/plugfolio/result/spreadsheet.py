"""CSV files in which text stays text: a spreadsheet runs none of it, and it reads back whole."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_GUARDED = ("=", "+", "-", "@", "'")


def write_csv(frame: pd.DataFrame, path: str | Path) -> list[str]:
    """Write `frame` in UTF-8, with its index if that is named. Returns each column's type.

    Text that starts with =, +, -, @ or an apostrophe gets an apostrophe before it.
    """
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_column(values) for _, values in frame.items()]
    heading = io.StringIO()
    # Ending the row with both characters makes the writer quote a heading that holds either.
    csv.writer(heading, lineterminator="\r\n").writerow(map(_guard, frame.columns))
    table = pa.table([_printable(column) for column in columns], names=[""] * len(columns))
    with Path(path).open("wb") as file:
        file.write(heading.getvalue().removesuffix("\r\n").encode() + b"\n")
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
    return [str(column.type) for column in columns]


def read_csv(path: Path, types: Sequence[str]) -> pd.DataFrame:
    """What `write_csv` wrote, given the types that it returned."""
    if not types:
        return pd.DataFrame()
    with path.open(encoding="utf-8-sig", newline="") as file:
        heading = [name.removeprefix("'") for name in next(csv.reader(file), [])]
    # Numbered, because a heading may occur twice.
    numbered = {str(position): pa.type_for_alias(kind) for position, kind in enumerate(types)}
    table = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=list(numbered), skip_rows_after_names=1),
        pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(
            column_types=numbered,
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )
    columns = [
        pc.replace_substring_regex(column, "^'", "") if column.type == pa.string() else column
        for column in table.columns
    ]
    return pa.table(columns, names=list(numbered)).to_pandas().set_axis(heading, axis=1)


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with its index as leading columns, unless that merely numbers the rows."""
    index = frame.index
    if index.names == [None] and index.dtype.kind == "i":
        return frame
    names = ["" if name is None else name for name in index.names]
    return frame.reset_index(names=names, allow_duplicates=True)


def _guard(value: object) -> str:
    return f"'{value}" if isinstance(value, str) and value.startswith(_GUARDED) else str(value)


def _column(values: pd.Series) -> pa.Array:
    if values.dtype == object:
        values = values.infer_objects()
    if values.dtype.kind == "M":
        return pa.array(values.dt.tz_localize(None))
    if values.dtype.kind in "biuf":
        return pa.array(values)
    if values.dtype == object:
        return pa.array(values.map(_guard, na_action="ignore"), pa.string(), from_pandas=True)
    # Names, symbols and reasons repeat, so each distinct one is guarded once.
    codes, distinct = values.factorize()
    guarded = pa.array([_guard(value) for value in distinct], pa.string())
    return guarded.take(pa.array(codes, mask=codes < 0))


def _printable(column: pa.Array) -> pa.Array:
    """Times without the trailing zeros of daily or whole-second bars."""
    if pa.types.is_timestamp(column.type):
        for unit, coarse in (("day", pa.date32()), ("second", pa.timestamp("s"))):
            if pc.floor_temporal(column, unit=unit).equals(column):
                return column.cast(coarse)
    return column
