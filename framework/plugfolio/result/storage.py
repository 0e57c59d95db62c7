"""A result's folder: which file holds what, and how it reads back. Nothing in it is a pickle."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from plugfolio.errors import InputError
from plugfolio.result import strict_json
from plugfolio.result.data import ResultData
from plugfolio.result.files import finish_writing, table_file, write_folder
from plugfolio.result.record import RunRecord
from plugfolio.result.spreadsheet import read_csv, with_index, write_csv

FORMAT = 2
_RUN = "run.json"
_PAGE = "report.html"
_CHANGED = "it has changed since it was written, by its checksum"


def save(result: ResultData, folder: Path, page: str) -> Path:
    """Write the result and its `page`, or nothing. Returns the page's path."""
    sheets = {
        "metrics.csv": result.metrics.rename_axis("name"),
        "equity.csv": result.equity.rename_axis("date"),
        "orders.csv": result.orders,
    } | {table_file(name): table for name, table in result.tables.items()}
    types: dict[str, list[str]] = {}

    def write_sheet(path: Path) -> None:
        types[path.name] = write_csv(sheets[path.name], path)

    def write_run(path: Path) -> None:
        run = result.run | {"format": FORMAT, "tables": list(result.tables), "column_types": types}
        run = strict_json.plain(run)
        # The page is drawn from the other files and never read back, so it needs no checksum.
        checked = [name for name in writers if name not in (_PAGE, _RUN)]
        sums = {name: _file_checksum(path.with_name(name)) for name in checked}
        run["checksums"] = sums | {_RUN: _record_checksum(run)}
        path.write_text(json.dumps(run, indent=2, ensure_ascii=False), "utf-8", "backslashreplace")

    exhibits = {
        name: {str(title): _pack(exhibit) for title, exhibit in shown.items()}
        for name, shown in result.exhibits.items()
    }
    writers: dict[str, Callable[[Path], object]] = dict.fromkeys(sheets, write_sheet)
    writers |= {
        "signals.parquet": partial(_write_parquet, result.signals),
        "holdings.parquet": partial(_write_parquet, result.holdings),
        "exhibits.json": lambda path: path.write_text(strict_json.dumps(exhibits)),
        _PAGE: lambda path: path.write_bytes(page.encode()),
        _RUN: write_run,
    }
    write_folder(folder, writers)
    return folder / _PAGE


def load(folder: Path) -> ResultData:
    """The result that was saved in `folder`."""
    finish_writing(folder)
    if not (folder / _RUN).is_file():
        raise InputError(
            f"{folder} is not a result folder: it has no run.json. "
            "Give a folder that `plugfolio run --out` wrote."
        )
    with _blamed(folder, _RUN):
        run = json.loads((folder / _RUN).read_bytes())
        if run["format"] > FORMAT:
            raise InputError(
                f"{folder} is in format {run['format']}, and this Plugfolio reads up to format "
                f"{FORMAT}. Upgrade Plugfolio to read it."
            )
        checksums = run.pop("checksums", {})
        if (checksums or run["format"] > 1) and checksums[_RUN] != _record_checksum(run):
            raise ValueError(_CHANGED)
        types, names = run.pop("column_types"), run.pop("tables")
        record = RunRecord.model_validate(run)

    def read(name: str, reader: Callable[[Path], Any]) -> Any:
        with _blamed(folder, name):
            if checksums and checksums[name] != _file_checksum(folder / name):
                raise ValueError(_CHANGED)
            return reader(folder / name)

    def sheet(path: Path) -> pd.DataFrame:
        return read_csv(path, types[path.name])

    equity = read("equity.csv", sheet)
    result = ResultData(
        read("metrics.csv", lambda path: sheet(path).set_index("name")),
        # By position, because a model may be called "date".
        equity.iloc[:, 1:].set_axis(pd.DatetimeIndex(equity.iloc[:, 0])),
        read("orders.csv", sheet),
        read("signals.parquet", pd.read_parquet),
        read("holdings.parquet", pd.read_parquet),
        {name: read(table_file(name), sheet) for name in names},
        read("exhibits.json", _read_exhibits),
        record,
    )
    if run["format"] == 1:
        _upgrade_format_1(result)
    return result


def _upgrade_format_1(result: ResultData) -> None:
    """Format 1 names a sweep's models and parameters only in the table of its variants."""
    if sweep := result.record.sweep:
        variants = result.tables["sweep"]
        sweep.models = variants["model"].unique().tolist()
        sweep.parameters = variants.loc[:, "model":"cr"].columns[1:-1].tolist()


@contextmanager
def _blamed(folder: Path, name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else str(error)
        raise InputError(
            f"{folder / name} is damaged: {' '.join(cause.split()).rstrip('.')}. "
            "Restore the file from a copy, or run its study again."
        ) from error


def _file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _record_checksum(run: dict[str, Any]) -> str:
    """Of the values and not the bytes, since the file that holds them also holds this."""
    return hashlib.sha256(json.dumps(run, sort_keys=True).encode()).hexdigest()


def _read_exhibits(path: Path) -> dict[str, dict[str, Any]]:
    return {
        name: {title: _unpack(packed) for title, packed in shown.items()}
        for name, shown in json.loads(path.read_bytes()).items()
    }


def _write_parquet(frame: pd.DataFrame, path: Path) -> None:
    # Without the schema, categorical columns read back as plain text in every tool.
    pq.write_table(
        pa.Table.from_pandas(frame, preserve_index=False, nthreads=1),
        path,
        use_dictionary=["name", "date", "symbol"],
        write_statistics=False,
        store_schema=False,
    )


def _pack(exhibit: object) -> dict[str, Any]:
    if isinstance(exhibit, str):
        return {"text": exhibit}
    if not isinstance(exhibit, pd.DataFrame):
        return {"figure": exhibit}
    flat = with_index(exhibit)
    return {
        "index": exhibit.index.names[: flat.shape[1] - exhibit.shape[1]],
        "table": [
            {"name": name, "type": str(values.dtype), "values": values}
            for name, values in flat.items()
        ],
    }


def _unpack(packed: dict[str, Any]) -> object:
    if "table" not in packed:
        return packed.get("text", packed.get("figure"))
    index = packed["index"]
    columns = [_restore(column["values"], column["type"]) for column in packed["table"]]
    frame = pd.DataFrame(dict(enumerate(columns)))
    if index:
        frame = frame.set_index(list(range(len(index)))).rename_axis(index)
    names = [column["name"] for column in packed["table"][len(index) :]]
    return frame.set_axis([tuple(n) if isinstance(n, list) else n for n in names], axis=1)


def _restore(values: list[Any], kind: str) -> pd.Series:
    if kind.startswith("datetime"):
        return pd.to_datetime(pd.Series(values), format="ISO8601")
    return pd.Series(values, dtype=float if kind.startswith("float") else None)
