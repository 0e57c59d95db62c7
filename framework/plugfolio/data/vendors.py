"""`Vendor`: the conventions of one provider's files, and how such files are recognised."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache

from pydantic import BaseModel, ConfigDict, ValidationError

from plugfolio.data.aliases import plain
from plugfolio.data.conventions import bundled
from plugfolio.data.settings import Adjusted, Multiple, Zone
from plugfolio.errors import InputError, PluginError, suggest
from plugfolio.host.registry import Registry


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class _AdjustedBy(_Entry):
    column: str
    values: dict[str, Adjusted]


class _SymbolSuffix(_Entry):
    column: str
    plain: list[str]


class Vendor(_Entry):
    """What a provider's files mean. Every field is optional.

    Headers are written without spaces or punctuation, several to a string with spaces between.
    One in small letters matches any spelling; in `signs`, any other matches only itself.
    """

    # A file is this vendor's if it has every header of one of these,
    signs: list[str] = []
    # or if it has no header and its name fits this regular expression.
    file_name: str | None = None
    # For each role, its headers in order of preference.
    columns: dict[str, str] = {}
    # Headers that are kept as extra columns whatever they look like, and headers not kept at all.
    kept: str = ""
    dropped: str = ""
    # These five mean what the settings of the same name do.
    units: dict[str, Multiple] = {}
    adjusted: Adjusted | None = None
    date_format: str | None = None
    timezone: Zone | None = None
    currency: str | None = None
    # A column that says what the prices are adjusted for, and the meaning of its values.
    adjusted_by: _AdjustedBy | None = None
    # A column that tells a symbol's listings apart. Values other than `plain` join the symbol.
    symbol_suffix: _SymbolSuffix | None = None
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
        self.by_name = {}
        for entry in registry.entries:
            if entry.kind == "vendor":
                try:
                    self.by_name[entry.name.casefold()] = Vendor.model_validate(entry.load())
                except ValidationError as error:
                    raise PluginError(f'The vendor "{entry.name}" is not valid: {error}') from None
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


@cache
def installed_vendors() -> Vendors:
    return Vendors(Registry())


@cache
def _built_in() -> dict[str, Vendor]:
    return {name: Vendor(**entry) for name, entry in bundled("vendors.toml").items()}
