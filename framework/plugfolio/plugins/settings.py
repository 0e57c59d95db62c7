"""The one way in which a plugin's settings are checked: by its type hints, with pydantic."""

from __future__ import annotations

import inspect
import re
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import lru_cache, wraps
from typing import Any, TypeVar

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from plugfolio.errors import InputError, suggest

_Target = TypeVar("_Target", bound=Callable[..., Any])


def checked(target: _Target) -> _Target:
    """Make a class or function check its arguments when it is called outside a study too.

    Limits are written in the hints, as in `days: Annotated[int, Field(ge=1)]`. Put this above
    `@dataclass`, and on each subclass that is a dataclass itself.
    """
    call = target.__init__ if isinstance(target, type) else target  # type: ignore[misc]
    positional = list(inspect.signature(call).parameters)

    @wraps(call)
    def checking(*values: Any, **named: Any) -> Any:
        by_position = _converted(target.__name__, target, dict(zip(positional, values)))  # noqa: B905
        extra = values[len(positional) :]
        return call(*by_position.values(), *extra, **_converted(target.__name__, target, named))

    if not isinstance(target, type):
        return typing.cast(_Target, checking)
    target.__init__ = checking  # type: ignore[misc]
    return typing.cast(_Target, target)


def checked_settings(
    name: str, target: Any, settings: Mapping[str, Any], **context: Any
) -> dict[str, Any]:
    """The settings, each known to `target` and converted to the type that it declares.

    `context` is handed to the types' validators.
    """
    if not settings:
        return {}
    try:
        parameters = inspect.signature(target).parameters
    except ValueError:
        return dict(settings)  # Compiled code may not say what it takes.
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for key in settings:
        if key not in parameters and not takes_any:
            hint = suggest(key, parameters) or "It takes none."
            raise InputError(f'"{name}" has no setting "{key}". {hint}')
    return _converted(name, target, settings, **context)


def checked_value(
    name: str, key: str, value: Any, adapter: TypeAdapter[Any], **context: Any
) -> Any:
    """`value` as the adapter's type, or an InputError that says what it should be."""
    try:
        converted = adapter.validate_python(value, context=context)
    except ValidationError as error:
        reason = _reason(error)
    else:
        if not isinstance(value, bool) or isinstance(converted, bool):
            return converted
        reason = "It should be a number."
    raise InputError(f'"{name}" cannot take {key} = {value!r}. {reason}')


def _converted(
    name: str, target: Any, settings: Mapping[str, Any], **context: Any
) -> dict[str, Any]:
    converted = dict(settings)
    for key, value in settings.items():
        if adapter := _adapter(target, key):
            converted[key] = checked_value(name, key, value, adapter, **context)
    return converted


@lru_cache(maxsize=1024)
def _adapter(target: Any, key: str) -> TypeAdapter[Any] | None:
    """None if the setting has no hint, or one that pydantic does not know."""
    hinted = target if inspect.isroutine(target) or is_dataclass(target) else target.__init__
    with suppress(KeyError, NameError, TypeError, PydanticUserError):
        return TypeAdapter(typing.get_type_hints(hinted, include_extras=True)[key])
    return None


def _reason(error: ValidationError) -> str:
    # A union fails once for each of its types. A broken limit says more than a list of choices,
    # and that says more than a wrong type.
    typed = [f for f in error.errors() if not f["type"].endswith(("_type", "_parsing"))]
    fault = min(typed or error.errors(), key=lambda f: f["type"] == "literal_error")
    if fault["type"] == "literal_error" and isinstance(fault["input"], str):
        return suggest(fault["input"], re.findall(r"'(.*?)'", fault["ctx"]["expected"]))
    reason = fault["msg"].removeprefix("Value error, ").replace("Input", "It")
    return f"{reason[0].upper()}{reason[1:].rstrip('.')}."
