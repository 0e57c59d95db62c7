"""Reads the tables of facts that come with the package."""

import tomllib
from importlib.resources import files
from typing import Any, Literal

# What the open, high, low and close are adjusted for already.
Adjusted = Literal["none", "splits", "all"]


def bundled(name: str) -> dict[str, Any]:
    return tomllib.loads(files("plugfolio.data").joinpath(name).read_text("utf-8"))
