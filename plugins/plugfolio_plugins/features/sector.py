"""The `sector` features."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

import plugfolio

_SEPARATOR = " | "


@dataclass
class Sector:
    """One 0/1 feature for each value of the text column `column`, as it stood on each date.

    A symbol in several sectors or boards has several ones, and a symbol in none has only zeros.
    """

    column: str = "sector"

    lookback: ClassVar[int] = 0

    def __call__(self, market: plugfolio.Market) -> dict[str, plugfolio.Bools]:
        if self.column not in market.labels:
            raise plugfolio.InputError(
                f'The sector feature needs a text column "{self.column}", and the market has none. '
                'Add sectors = "sectors.csv" to the study, with the columns symbol and sector.'
            )
        memberships = [set(label.split(_SEPARATOR)) for label in market.labels[self.column]]
        codes = market.array(self.column)
        # The code -1, for no label, picks the False at the end.
        return {
            f"{self.column}_{name}": np.array([*(name in held for held in memberships), False])[
                codes
            ]
            for name in sorted(set().union(*memberships))
        }
