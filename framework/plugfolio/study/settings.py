"""The keys of a study, checked the same way whether they come from a file or from a script."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

import pandas as pd
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from plugfolio.engine.core.account import Account
from plugfolio.errors import InputError, suggest
from plugfolio.evaluation.settings import Statistics

MOST_MODELS = 200
# The keys that are passed to `load`. The first six name files.
FILE_KEYS = ("data", "membership", "delistings", "sectors", "fundamentals", "benchmark")
READER_KEYS = ("symbols", "columns", "date_format", "encoding", "decimal", "publication_lag_days")
LOAD_KEYS = (*FILE_KEYS, *READER_KEYS)
# These describe the report as much as the account, so a file may give them in either place.
_CONVENTIONS = ("periods_per_year", "risk_free")


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | set | pd.Index) else [value]


def _as_moment(value: Any) -> dt.datetime:
    text = str(value).strip()
    if re.fullmatch(r"\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}", text) or not re.search(r"\d{4}", text):
        raise ValueError("write the date with its year first, as in 2017-01-03")
    try:
        return (
            pd.Timestamp(re.sub("[年月]", "-", text).rstrip("日")).tz_localize(None).to_pydatetime()
        )
    except ValueError:
        raise ValueError("it is not a date; write it as in 2017-01-03") from None


Many = Annotated[list[Any], BeforeValidator(_as_list)]
Moment = Annotated[dt.datetime, BeforeValidator(_as_moment)]
Bars = Annotated[int, Field(gt=0, le=10_000_000)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ModelSettings(_Table):
    """One `[models.NAME]` table. None takes the study's value."""

    universe: Any = None
    reducers: Many = []
    forecaster: Any = None
    signals: Any = None
    per_symbol: bool = False
    features: Many | None = None
    strategy: Any = None
    train: Bars | None = None
    refit: Bars | None = None
    horizon: Bars | None = None
    strict: bool | None = None


class Settings(_Table):
    data: Any
    membership: Any = None
    delistings: Any = None
    sectors: Any = None
    fundamentals: Many | None = None
    benchmark: Any = None
    symbols: Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)] | None = None
    columns: dict[str, str] | list[str] | None = None
    date_format: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    publication_lag_days: int | None = Field(None, ge=0)

    plugins: Many = []
    start: Moment | None = None
    end: Moment | None = None
    strategy: Any = None
    features: Many = ["technical"]
    train: Bars = 750
    refit: Bars = 250
    horizon: Bars = 1
    seed: int = Field(0, ge=0)
    strict: bool = False

    account: Account = Account()
    statistics: Statistics = Statistics()
    models: dict[str, ModelSettings] = Field({}, max_length=MOST_MODELS)
    sweep: dict[str, Any] = {}


_Checked = TypeVar("_Checked", bound=BaseModel)
_TABLES: dict[str, type[BaseModel]] = {
    "": Settings,
    "account": Account,
    "statistics": Statistics,
    "models": ModelSettings,
}


def study_settings(values: Mapping[str, Any], source: str = "") -> Settings:
    """The keys of the file `source`, or else of a script, which may give any account key bare."""
    given = {key: value for key, value in values.items() if value is not None}
    bare = _CONVENTIONS if source else Account.model_fields
    lifted = {key: given.pop(key) for key in bare if key in given}
    if lifted and isinstance(account := given.get("account", {}), Mapping | Account):
        given["account"] = {**dict(account), **lifted}
    return checked(Settings, given, source)


def checked(table: type[_Checked], values: Mapping[str, Any], source: str, *path: str) -> _Checked:
    """`values` as that table, or an InputError about the first fault in them."""
    try:
        return table.model_validate(values)
    except ValidationError as error:
        # A misspelt key also leaves its true name missing; the misspelling says more.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise InputError(_described(fault, source, (*path, *map(str, fault["loc"])))) from None


def place(source: str, *path: str) -> str:
    """Where in a study something is, to open a message: `study.toml, models.fast`."""
    return ", ".join(filter(None, [source, ".".join(path)])) or "Study"


def _described(fault: Mapping[str, Any], source: str, path: tuple[str, ...]) -> str:
    *parents, key = path or ("",)
    if fault["type"] == "extra_forbidden":
        hint = _key_hint(key, parents[0] if parents else "")
        if len(parents) == 2 and hint.startswith("Choose"):
            hint += (
                f' Quote a name that has a dot: [models."{parents[1]}.{key}"].'
                if isinstance(fault["input"], Mapping)
                else f' A plugin takes its settings as {{ use = "its-name", {key} = ... }}.'
            )
        return f'{place(source, *parents)}: unknown key "{key}". {hint}'
    if fault["type"] == "missing":
        return f'{place(source, *parents)}: `{key}` is missing. Add {key} = "prices.csv".'
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["type"] in ("model_type", "dict_type"):
        reason = f"it should be a table, as in [{'.'.join(path)}{'.NAME' * (key == 'models')}]"
    # Past its key, pydantic's path names the types that it tried.
    keys = path[: {"models": 3, "account": 2, "statistics": 2}.get(path[0], 1)] if path else ()
    given = "" if isinstance(fault["input"], Mapping) else f"{fault['input']!r} cannot be used: "
    return f"{place(source, *keys)}: {given}{reason.rstrip('.')}."


def _key_hint(key: str, table: str) -> str:
    homes = {
        "": "at the top of the study, above the first [table]",
        "models": "under [models.NAME]",
    }
    for name, keys in _TABLES.items():
        if name != table and key in keys.model_fields:
            return f"It belongs {homes.get(name, f'under [{name}]')}."
    return suggest(key, _TABLES.get(table, Settings).model_fields)
