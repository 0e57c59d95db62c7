"""`sign`: in while the forecast is up."""

from dataclasses import dataclass

from pydantic import FiniteFloat

import plugfolio
from plugfolio_strategies.selection import equally


@dataclass
class AboveThreshold(plugfolio.TableAllocator):
    """Holds every symbol that scores above `threshold`, in equal weights that sum to 1.

    With `short`, those that score below minus `threshold` are shorted and share that weight.
    A symbol without a score is not held: no forecast, no position.
    """

    threshold: FiniteFloat = 0.0
    short: bool = False
    needs_scores = True

    def weight_table(self, scores: plugfolio.Floats, slots: plugfolio.Ints) -> plugfolio.Floats:
        up = scores > self.threshold
        if not self.short:
            return equally(up)
        down = ~up & (scores < -self.threshold)
        return equally(up | down) * (1 - 2 * down)


Sign = plugfolio.SignalStrategy.wrapping(AboveThreshold, "Sign", when_silent="cash")
