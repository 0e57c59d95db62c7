"""Reads a study file."""

import re
import tomllib
from pathlib import Path
from typing import Any

from plugfolio.errors import InputError
from plugfolio.study.settings import FILE_KEYS, is_dated

MOST_BYTES = 1_000_000
# What usually spoils a line that was pasted or typed.
_REMEDIES = {
    "```": "Delete the code fence (```) around the study.",
    "[\u00a0\u3000]": "The line has a no-break or wide space. Type a plain one.",
    "[“”‘’]": "The line has curly quotes. Type straight ones.",
    r"\\": "Write paths with forward slashes.",
}


def read_study(path: Path) -> dict[str, Any]:
    """The file's keys, with each path in it taken from the file's own folder."""
    if not path.is_file():
        raise InputError(
            f"There is no study file at {path}. Check the path, or write one with "
            "`plugfolio new study NAME`."
        )
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over 1 MB, so it is no study file. Give the .toml file.")
    try:
        values = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {_advice(text, error)}") from None
    models = values.get("models")
    tables = [values, values.get("account"), *(models.values() if isinstance(models, dict) else ())]
    for table in (table for table in tables if isinstance(table, dict)):
        for key in table.keys() & {*FILE_KEYS, "plugins", "signals"}:
            table[key] = beside(path, key, table[key])
    return values


def _advice(text: str, error: tomllib.TOMLDecodeError) -> str:
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1] if number else ""
    causes = (remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, line))
    return next(causes, "Text needs quotes, and dates are written 2017-01-03.")


def beside(study: Path, key: str, value: Any) -> Any:
    """The path or paths that `key` gives, taken from the study file's folder."""
    if isinstance(value, list):
        return [beside(study, key, item) for item in value]
    if key == "risk_free" and not is_dated(value):
        return value
    if not isinstance(value, str) or not value.strip():
        raise InputError(f'{study}, {key}: {value!r} is not a path. Write one as "prices.csv".')
    return study.parent / Path(value.replace("\\", "/")).expanduser()
