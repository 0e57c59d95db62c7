"""A sweep's grid: which settings it varies, and the variants that they make."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from plugfolio.errors import InputError, suggest
from plugfolio.study.file import beside
from plugfolio.study.settings import CONVENTIONS, FILE_KEYS, TRADING_KEYS, ModelSettings, Settings

MOST_VARIANTS = 10_000
_NOT_SWEPT = ("plugins", "statistics", "sweep", "baseline")
_PLUGIN_KEYS = ("strategy", "universe", "forecaster", "reducers", "features", "sizer")

# The keys that lead to a setting, such as ("strategy", "k").
Keys = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Variant:
    """One model, with a value for each swept setting that reaches it."""

    name: str
    model: str
    values: dict[Keys, Any]
    labels: dict[Keys, str]


def variants_of(settings: Settings, grid: Mapping[str, Any], source: str) -> list[Variant]:
    """Every combination in `grid`, for each model. Paths are taken from the `source` file."""
    axes = {_keys(dotted, settings): values for dotted, values in _flattened(grid)}
    if not axes:
        raise InputError('there is nothing to sweep. Add a line such as "strategy.k" = [10, 30].')
    reach = {
        model: [keys for keys in axes if _reaches(keys, model, settings)]
        for model in settings.models
    }
    if idle := axes.keys() - {keys for reached in reach.values() for keys in reached}:
        dotted = ".".join(min(idle))
        raise InputError(
            f'"{dotted}" would change nothing, as every model has its own `{min(idle)[0]}`. '
            f'Write "models.{next(iter(reach))}.{dotted}".'
        )
    count = sum(math.prod(len(axes[keys]) for keys in reached) for reached in reach.values())
    if count > MOST_VARIANTS:
        raise InputError(
            f"the grid makes {count:,} variants, and the most is {MOST_VARIANTS:,}. "
            "Use fewer values, or sweep fewer settings at once."
        )
    options = {keys: _options(keys, values, source) for keys, values in axes.items()}
    endings = Counter(keys[-1] for keys in axes)
    titles = {keys: keys[-1] if endings[keys[-1]] == 1 else ".".join(keys) for keys in axes}
    variants = []
    for model, reached in reach.items():
        for chosen in product(*(options[keys].items() for keys in reached)):
            pairs = list(zip(reached, chosen, strict=True))
            name = " ".join([model, *(f"{titles[keys]}={label}" for keys, (label, _) in pairs)])
            values = {keys: value for keys, (_, value) in pairs}
            labels = {keys: label for keys, (label, _) in pairs}
            variants.append(Variant(name, model, values, labels))
    return variants


def applied(settings: Settings, values: Mapping[Keys, Any]) -> dict[str, Any]:
    """The top-level settings that `values` change, as they then stand."""
    tree = dict(settings)
    # A model's settings come last, and a plugin before its own settings, which build on them.
    for keys in sorted(values, key=lambda keys: (keys[0] == "models", len(keys))):
        if keys[0] == "models" and len(keys) > 3 and keys[2] in tree:
            own = dict(tree["models"][keys[1]]).get(keys[2])
            tree = _with(tree, keys[:3], tree[keys[2]] if own is None else own)
        tree = _with(tree, keys, values[keys])
    return {keys[0]: tree[keys[0]] for keys in values}


def only_trades(keys: Keys) -> bool:
    """Whether the setting leaves every forecast as it is. Labels follow the account's `fill`."""
    if keys[0] == "account":
        return keys[1:2] not in ((), ("fill",))
    return keys[2 if keys[0] == "models" else 0] in TRADING_KEYS


def label_of(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}={label_of(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(label_of, value))}]"
    if hasattr(value, "shape"):
        return type(value).__name__
    return getattr(value, "__name__", str(value))


def _flattened(grid: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, values in grid.items():
        dotted = f"{prefix}{key}"
        if isinstance(values, Mapping):
            yield from _flattened(values, f"{dotted}.")
        elif isinstance(values, list | tuple | range | np.ndarray) and len(values):
            yield dotted, values
        else:
            raise InputError(f'"{dotted}" is {values!r}. Give a list of values, such as [10, 30].')


def _keys(dotted: str, settings: Settings) -> Keys:
    first, *rest = dotted.split(".")
    if first in CONVENTIONS:
        return ("account", first, *rest)
    if first not in (known := Settings.model_fields.keys() - _NOT_SWEPT):
        homes = {"account": settings.account, "models.NAME": ModelSettings()}
        hints = (f'Write "{home}.{dotted}".' for home, own in homes.items() if first in dict(own))
        raise InputError(f'"{dotted}" cannot be swept. {next(hints, suggest(first, known))}')
    if first != "models":
        return (first, *rest)
    # A model's name may itself hold a dot.
    for length in range(len(rest) - 1, 0, -1):
        if (model := ".".join(rest[:length])) in settings.models:
            if rest[length] not in ModelSettings.model_fields:
                hint = suggest(rest[length], ModelSettings.model_fields)
                raise InputError(f'"{dotted}": a model has no key "{rest[length]}". {hint}')
            return (first, model, *rest[length:])
    raise InputError(
        f'"{dotted}" names no setting of a model, as "models.NAME.forecaster.alpha" would. '
        + suggest("".join(rest[:1]), settings.models)
    )


def _reaches(keys: Keys, model: str, settings: Settings, within: Keys = ()) -> bool:
    """Whether the setting bears on the model, or on the forecasts that it blends."""
    if (own := settings.models.get(model)) is None or model in within:
        return False  # Its plan will report the mistake.
    key = keys[2] if keys[0] == "models" else keys[0]
    inner = (*within, model)
    if own.blend and key not in TRADING_KEYS and keys[:3] != ("models", model, "blend"):
        return any(_reaches(keys, part, settings, inner) for part in own.blend)
    if within and key in TRADING_KEYS:
        return False
    return keys[1] == model if keys[0] == "models" else key not in own.model_fields_set


def _options(keys: Keys, values: Sequence[Any], source: str) -> dict[str, Any]:
    """The values by label, each once."""
    names_file = keys[0] in FILE_KEYS or keys[::2] == ("models", "signals")
    options: dict[str, Any] = {}
    for given in values:
        value = given.item() if isinstance(given, np.generic) else given
        label = label_of(value)
        if label in options and not isinstance(value, int | float | str):
            label = f"{label}#{len(options) + 1}"
        from_file = source and names_file and isinstance(value, str | list)
        options[label] = beside(Path(source), keys[-1], value) if from_file else value
    return options


def _with(node: Any, keys: Keys, value: Any, holder: str = "") -> Any:
    """A copy of `node`, which stands under the key `holder`, with `value` at `keys`."""
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    if isinstance(node, BaseModel):
        node = {name: getattr(node, name) for name in node.model_fields_set}
    if isinstance(node, Mapping):
        return {**node, key: _with(node.get(key), rest, value, key)}
    if isinstance(node, list):
        names = [item.get("use") if isinstance(item, Mapping) else item for item in node]
        places = [at for at, name in enumerate(names) if key in (str(at), label_of(name))]
        if not places:
            hint = suggest(key, map(label_of, names))
            raise InputError(f'`{holder}` has no "{key}" to vary. {hint}')
        at = places[0]
        return [*node[:at], _with(node[at], rest, value, holder), *node[at + 1 :]]
    if holder in _PLUGIN_KEYS and (isinstance(node, str | type) or hasattr(node, "__code__")):
        return _with({"use": node}, keys, value)
    if node is None and holder not in ("reducers", "features"):
        return _with({}, keys, value)
    return _rebuilt(node, keys, value, holder)


def _rebuilt(plugin: Any, keys: Keys, value: Any, holder: str) -> Any:
    """An object that a script passed in, with another setting."""
    try:
        if hasattr(plugin, "set_params"):
            return copy.deepcopy(plugin).set_params(**{"__".join(keys): value})
        if dataclasses.is_dataclass(plugin) and not isinstance(plugin, type):
            return dataclasses.replace(plugin, **{".".join(keys): value})
    except (TypeError, ValueError) as error:
        raise InputError(f"`{holder}` refuses {keys[0]} = {value!r}: {error}") from error
    raise InputError(
        f'`{holder}` is {plugin!r}, which has no "{keys[0]}" to vary. List whole values for '
        f"`{holder}`, or name the plugin in the study."
    )
