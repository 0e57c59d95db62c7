"""`Vendor`: the conventions of one provider's files, and how such files are recognised."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from plugfolio.data.aliases import plain
from plugfolio.data.conventions import Adjusted, bundled
from plugfolio.errors import InputError, PluginError, suggest
from plugfolio.host.registry import Registry


@dataclass(frozen=True, kw_only=True)
class Vendor:
    """What a provider's files mean. Every field is optional.

    Headers are written without spaces or punctuation, several to a string with spaces between.
    One in small letters matches any spelling; in `signs`, any other matches only itself.
    """

    # A file is this vendor's if it has every header of one of these,
    signs: list[str] = field(default_factory=list)
    # or if it has no header and its name fits this regular expression.
    file_name: str | None = None
    # For each role, its headers in order of preference.
    columns: dict[str, str] = field(default_factory=dict)
    # Headers that are kept as extra columns whatever they look like, and headers not kept at all.
    kept: str = ""
    dropped: str = ""
    # These five mean what the settings of the same name do.
    units: dict[str, float] = field(default_factory=dict)
    adjusted: Adjusted | None = None
    date_format: str | None = None
    timezone: str | None = None
    currency: str | None = None
    # A column that says what the prices are adjusted for, and the meaning of its values.
    adjusted_by: dict[str, dict[str, Adjusted]] = field(default_factory=dict)
    # A column that tells a symbol's listings apart, and those values that add no suffix.
    symbol_suffix: dict[str, list[str]] = field(default_factory=dict)
    # "cn" if its six-digit codes are Chinese, "crypto" if its symbols are coins, or any other word.
    region: str = ""
    # A minus sign marks a price that is a quote and not a trade.
    negative_is_quote: bool = False
    # A day has a row for each of its dividends and splits, which add up.
    row_for_each_payment: bool = False
    coin_volume_in_currency: bool = False


class Vendors:
    """Those that plugins have registered, and then the built-in ones."""

    def __init__(self, registry: Registry) -> None:
        self.by_name = {
            entry.name.casefold(): _checked(entry.name, entry.load())
            for entry in registry.entries
            if entry.kind == "vendor"
        }
        self.by_name |= {name: one for name, one in _built_in().items() if name not in self.by_name}
        # The files of a folder share their headers.
        self.recognise = lru_cache(maxsize=64)(self._recognise)

    def find(self, name: str) -> Vendor:
        if name.casefold() not in self.by_name:
            raise InputError(f'There is no vendor "{name}". {suggest(name, self.by_name)}')
        return self.by_name[name.casefold()]

    def _recognise(self, headers: Sequence[str], file_name: str = "") -> str | None:
        """The vendor with the longest sign that `headers` hold, or whose `file_name` fits."""
        spellings = {*headers, *map(plain, headers)}
        fits = []
        for name, vendor in self.by_name.items():
            signs = map(str.split, vendor.signs)
            fits += [(len(sign), name) for sign in signs if spellings.issuperset(sign)]
            if vendor.file_name and re.fullmatch(vendor.file_name, file_name):
                fits.append((0, name))
        return max(fits, key=lambda fit: fit[0], default=(0, None))[1]


def _checked(name: str, entry: Any) -> Vendor:
    """A plugin's `Vendor`, or a dict of its fields."""
    # It is slow to import, and the built-in vendors are checked by the tests.
    from pydantic import TypeAdapter

    from plugfolio.data.settings import FileSettings

    try:
        given = entry if isinstance(entry, Vendor) else Vendor(**entry)
        vendor = TypeAdapter(Vendor).validate_python(vars(given))
        FileSettings(units=vendor.units, timezone=vendor.timezone)
    except (TypeError, ValueError) as error:
        raise PluginError(f'The vendor "{name}" is not valid: {error}') from None
    return vendor


@cache
def installed_vendors() -> Vendors:
    return Vendors(Registry())


@cache
def _built_in() -> dict[str, Vendor]:
    return {name: Vendor(**entry) for name, entry in bundled("vendors.toml").items()}
