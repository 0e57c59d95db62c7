"""`Sequences`: each cell's last few bars of features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import plugfolio

from ..scaling import Scaler


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence i is the rows `steps[i]` of `table`, oldest first, so no row is stored twice."""

    table: plugfolio.Floats
    steps: plugfolio.Ints

    @classmethod
    def of(
        cls, panel: plugfolio.Panel, cells: plugfolio.Bools, length: int, scaler: Scaler
    ) -> Sequences:
        """The sequences that end on `cells`, by date. A step without a bar is all zeros."""
        read = cells.copy()
        for back in range(1, length):
            read[:-back] |= cells[back:]
        read &= panel.market.traded
        scaled = scaler.transform(panel.table(read))
        # Row 0 of the table is the zeros, and the rows before the first bar point to it too.
        position = np.zeros((length - 1 + len(read), read.shape[1]), np.int32)
        position[length - 1 :][read] = np.arange(1, len(scaled) + 1)
        dates, symbols = np.nonzero(cells)
        steps = position[dates[:, None] + np.arange(length), symbols[:, None]]
        return cls(np.pad(scaled, ((1, 0), (0, 0))), steps)

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, chosen: plugfolio.Ints) -> plugfolio.Floats:
        """Shape (steps, sequences, features)."""
        return self.table.take(self.steps[chosen].T, axis=0)
