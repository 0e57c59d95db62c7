"""`ReadSettings`: every key that says which files to read, and how."""

import codecs
from typing import Annotated, Any, ClassVar, Literal
from zoneinfo import ZoneInfo

import pandas as pd
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from plugfolio.data.conventions import Adjusted
from plugfolio.errors import InputError, suggest


def _as_list(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple | set | pd.Index) else [value]


def _as_symbols(value: Any) -> list[str]:
    symbols = list(map(str, [value] if isinstance(value, str | int) else value))
    if not symbols:
        raise ValueError("symbols is empty. Leave it out to use every symbol")
    return symbols


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError('there is no encoding of that name. Try "gbk"') from None
    return codecs.lookup(name).name


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError('there is no such time zone. Write it as in "Europe/London"') from None
    return name


def _not_negative(days: int) -> int:
    if days < 0:
        raise ValueError("a negative lag would look ahead")
    return days


Zone = Annotated[str, AfterValidator(_known_zone)]
Multiple = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class FileSettings(BaseModel):
    """What a user can say of a file. It outranks whatever the reader would find out."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    vendor: str | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    columns: dict[str, str] | list[str] | None = None
    date_format: str | None = None
    decimal: Literal[".", ","] | None = None
    # One zone, or a zone for each pattern of symbols, such as "*.L".
    timezone: Zone | dict[str, Zone] | None = None
    # What to multiply a column by, such as { volume = 100 }.
    units: dict[str, Multiple] | None = None
    currency: str | None = None
    adjusted: Adjusted | None = None

    def given(self) -> dict[str, Any]:
        """The keys above that are set."""
        return self.model_dump(include=set(FileSettings.model_fields), exclude_none=True)


class ReadSettings(FileSettings):
    """The keys of `plugfolio.load`. Those of `FileSettings` hold for every file."""

    FILE_KEYS: ClassVar[tuple[str, ...]] = (
        "data",
        "membership",
        "delistings",
        "sectors",
        "fundamentals",
        "benchmark",
    )

    data: Any
    membership: Any = None
    delistings: Any = None
    sectors: Any = None
    fundamentals: Annotated[list[Any], BeforeValidator(_as_list)] | None = None
    benchmark: Any = None
    # Which day of its week or month dates a benchmark's bar, where the dates do not show it.
    benchmark_dated_by: Literal["first day", "last day"] | None = None
    symbols: Annotated[list[str], BeforeValidator(_as_symbols)] | None = None
    publication_lag_days: Annotated[int, AfterValidator(_not_negative)] | None = None
    # Settings for some files alone, by a pattern of their names.
    files: dict[str, FileSettings] = {}


def read_settings(**keys: Any) -> ReadSettings:
    """`keys` checked, or an InputError about the first fault in them."""
    try:
        return ReadSettings(**keys)
    except ValidationError as error:
        fault = error.errors()[0]
    key = str(fault["loc"][-1 if fault["type"] == "extra_forbidden" else 0])
    if fault["type"] == "extra_forbidden":
        raise InputError(f'There is no setting "{key}". {suggest(key, ReadSettings.model_fields)}')
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", f"{key} must")
    raise InputError(f"{key} = {fault['input']!r} cannot be used: {reason}.")
