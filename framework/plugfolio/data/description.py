"""`Description`: what one file is, part by part, and how each part is known."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from plugfolio.data.vendors import Vendor, Vendors

SET_BY_USER = "your setting"
BY_VENDOR = "the vendor's convention"
PRESUMED = "presumed, since a factor or splits stand beside the prices"
DETECTED = "detected"
_NO_VENDOR = Vendor()


class Fact(NamedTuple):
    value: Any
    basis: str


@dataclass
class Description:
    """The keys are those of `FileSettings`. The first to state one stands.

    So the user's settings are put in first, then the vendor's, and then what the file shows.
    """

    vendors: Vendors
    facts: dict[str, Fact] = field(default_factory=dict)
    # The study's settings for text, which hold for a companion file unless it cannot be so read.
    likely: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Any:
        return self.facts[key].value if key in self.facts else None

    @property
    def vendor(self) -> Vendor:
        return self.vendors.find(self["vendor"]) if self["vendor"] else _NO_VENDOR

    @property
    def summary(self) -> str:
        """A sentence on the parts that bear on a result, or "" if there are none."""
        keys = [key for key in ("vendor", "adjusted", "units", "timezone") if key in self.facts]
        parts = [f"{key} = {as_toml(self[key])} ({self.facts[key].basis})" for key in keys]
        return f"Prices are read with {', '.join(parts)}." if parts else ""

    def settle(self, key: str, value: Any, basis: str) -> Any:
        """Note `value`, unless it is None or `key` is settled already. Returns what stands."""
        if value is not None:
            self.facts.setdefault(key, Fact(value, basis))
        return self[key]

    def basis(self, key: str) -> str | None:
        return self.facts[key].basis if key in self.facts else None

    def recognise(self, headers: list[str], file_name: str = "") -> None:
        """Take on the conventions of the vendor that wrote these headers, if one did."""
        found = self.vendors.recognise(tuple(headers), file_name)
        self.settle("vendor", found, "from the file's name" if file_name else "from the headers")
        for key in ("date_format", "timezone", "currency"):
            self.settle(key, getattr(self.vendor, key), BY_VENDOR)


def as_toml(value: Any) -> str:
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    keys = [key if key.isidentifier() and key.isascii() else as_toml(key) for key in value]
    pairs = [f"{key} = {as_toml(item)}" for key, item in zip(keys, value.values(), strict=True)]
    return f"{{ {', '.join(pairs)} }}"
