"""The keys of a study, checked the same way whether they come from a file or from a script."""

# pydantic copies the mutable defaults of a model.
# ruff: noqa: RUF012

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import pandas as pd
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from plugfolio.data.settings import ReadSettings
from plugfolio.engine.core.account import Account
from plugfolio.errors import InputError, suggest
from plugfolio.evaluation.settings import Statistics
from plugfolio.walkforward.training import TrainingSettings

MOST_MODELS = 200
LOAD_KEYS = tuple(ReadSettings.model_fields)
FILE_KEYS = (*ReadSettings.FILE_KEYS, "risk_free")
# These describe the study as much as the account, so a file may give them in either place.
CONVENTIONS = ("periods_per_year", "risk_free", "fill")
# The keys of a model that say how its scores are traded, and not how they are made.
TRADING_KEYS = ("strategy", "sizer", "analyzers")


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


def _as_weights(value: Any) -> Any:
    """Names alone weigh alike."""
    return dict.fromkeys(map(str, value), 1) if isinstance(value, list | tuple) else value


Many = Annotated[list[Any], BeforeValidator(_as_list)]
Moment = Annotated[dt.datetime, BeforeValidator(_as_moment)]


class ModelSettings(TrainingSettings):
    """One `[models.NAME]` table. A key that it does not set takes the study's value."""

    universe: Any = None
    reducers: Many = []
    forecaster: Any = None
    signals: Any = None
    # The weight of each of the study's other models, whose scores it combines.
    blend: Annotated[dict[str, FiniteFloat], BeforeValidator(_as_weights)] | None = None
    per_symbol: bool = False
    features: Many | None = None
    strategy: Any = None
    sizer: Any = None
    analyzers: Many = []

    @model_validator(mode="before")
    @classmethod
    def _without_none(cls, keys: Any) -> Any:
        return _given(keys) if isinstance(keys, Mapping) else keys

    def training(self, study: TrainingSettings) -> TrainingSettings:
        own = self.model_fields_set
        keys = TrainingSettings.model_fields
        return TrainingSettings(**{k: getattr(self if k in own else study, k) for k in keys})


class Settings(ReadSettings, TrainingSettings):
    plugins: Many = []
    start: Moment | None = None
    end: Moment | None = None
    strategy: Any = None
    features: Many = ["technical"]
    formulas: dict[str, str] = {}
    seed: int = Field(0, ge=0)
    baseline: Literal["buy-and-hold", "benchmark", "equal-weight"] = "buy-and-hold"
    # A file or table of rates by date. One rate for all dates is kept in `account`.
    risk_free: Any = None

    account: Account = Account()
    statistics: Statistics = Statistics()
    models: dict[str, ModelSettings] = Field({}, max_length=MOST_MODELS)
    sweep: dict[str, Any] = {}

    @field_validator("end")
    @classmethod
    def _after_start(cls, end: dt.datetime | None, info: ValidationInfo) -> dt.datetime | None:
        start = info.data.get("start")
        if start and end and end.date() < start.date():
            raise ValueError(f"`start`, {start.date()}, is after it. Swap them, or change one")
        return end


_Checked = TypeVar("_Checked", bound=BaseModel)
_TABLES: dict[str, type[BaseModel]] = {
    "": Settings,
    "account": Account,
    "statistics": Statistics,
    "models": ModelSettings,
}


def study_settings(values: Mapping[str, Any], source: str = "") -> Settings:
    """The keys of the file `source`, or else of a script, which may give any account key bare."""
    given = _given(values)
    bare = CONVENTIONS if source else Account.model_fields
    lifted = {key: given.pop(key) for key in bare if key in given}
    if isinstance(account := given.get("account", {}), Mapping | Account):
        given["account"] = account = {**dict(account), **lifted}
        if is_dated(account.get("risk_free")):
            given["risk_free"] = account.pop("risk_free")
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


def is_dated(rate: Any) -> bool:
    """A table of rates, or a file's name. Text such as "0.02" is neither."""
    if isinstance(rate, str):
        return any(map(str.isalpha, rate))
    return isinstance(rate, Path | pd.Series | pd.DataFrame)


def _given(keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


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
    value = fault["input"]
    shown = value if isinstance(value, dt.date) else repr(value)
    given = "" if isinstance(value, Mapping) else f"{shown} cannot be used: "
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
