"""A result's folder: which file holds what, and how it reads back. Nothing in it is a pickle."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from plugfolio.errors import InputError
from plugfolio.result import strict_json
from plugfolio.result.data import ResultData
from plugfolio.result.files import RESULT_FILES, finish_writing, table_file, write_folder
from plugfolio.result.record import RunRecord
from plugfolio.result.spreadsheet import read_csv, with_index, write_csv

FORMAT = 1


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
        path.write_text(json.dumps(strict_json.plain(run), indent=2, ensure_ascii=False), "utf-8")

    exhibits = {
        name: {str(title): _pack(exhibit) for title, exhibit in shown.items()}
        for name, shown in result.exhibits.items()
    }
    writers: dict[str, Callable[[Path], object]] = dict.fromkeys(sheets, write_sheet)
    writers |= {
        "signals.parquet": partial(_write_parquet, result.signals),
        "holdings.parquet": partial(_write_parquet, result.holdings),
        "exhibits.json": lambda path: path.write_text(strict_json.dumps(exhibits)),
        "report.html": lambda path: path.write_bytes(page.encode()),
        "run.json": write_run,
    }
    write_folder(folder, writers)
    return folder / "report.html"


def load(folder: Path) -> ResultData:
    """The result that was saved in `folder`."""
    finish_writing(folder)
    if not (folder / "run.json").is_file():
        raise InputError(
            f"{folder} is not a result folder: it has no run.json. "
            "Give a folder that `plugfolio run --out` wrote."
        )
    try:
        return _read(folder)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"The result in {folder} is damaged ({type(error).__name__}: {error}). "
            "Run its study again."
        ) from error


def _read(folder: Path) -> ResultData:
    run = json.loads((folder / "run.json").read_bytes())
    if run["format"] > FORMAT:
        raise InputError(
            f"{folder} is in format {run['format']}, and this Plugfolio reads up to format "
            f"{FORMAT}. Upgrade Plugfolio to read it."
        )
    types, names = run.pop("column_types"), run.pop("tables")
    sheets = {
        file: read_csv(folder / file, types[file])
        for file in (*RESULT_FILES, *map(table_file, names))
        if file.endswith(".csv")
    }
    equity = sheets["equity.csv"]
    exhibits = json.loads((folder / "exhibits.json").read_bytes())
    return ResultData(
        sheets["metrics.csv"].set_index("name"),
        # By position, because a model may be called "date".
        equity.iloc[:, 1:].set_axis(pd.DatetimeIndex(equity.iloc[:, 0])),
        sheets["orders.csv"],
        pd.read_parquet(folder / "signals.parquet"),
        pd.read_parquet(folder / "holdings.parquet"),
        {name: sheets[table_file(name)] for name in names},
        {
            name: {title: _unpack(packed) for title, packed in shown.items()}
            for name, shown in exhibits.items()
        },
        RunRecord.model_validate(run),
    )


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
