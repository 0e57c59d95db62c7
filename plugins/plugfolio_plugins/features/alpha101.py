"""The `alpha101` features of Kakushadze, "101 Formulaic Alphas" (2016, arXiv:1601.00991)."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files

import plugfolio


@plugfolio.checked
class Alpha101(plugfolio.FormulaSet):
    """`alpha001` to `alpha101`. One whose columns the market lacks is left out.

    `only` picks some by name.
    """

    optional = True

    def __init__(self, only: Sequence[str] | None = None) -> None:
        text = files(__package__).joinpath("alpha101.toml").read_text(encoding="utf-8")
        super().__init__(tomllib.loads(text), only=only)
