"""`Measures`: what one part of the evaluation learned about one model."""

from __future__ import annotations

from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True, eq=False)
class Measures:
    """Figures for the model's row of the metrics, its rows of other tables, and sentences."""

    figures: dict[str, float] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    # What a reader may have to act on.
    notes: list[str] = field(default_factory=list)

    def __or__(self, other: Measures) -> Measures:
        return Measures(
            self.figures | other.figures, self.tables | other.tables, self.notes + other.notes
        )
