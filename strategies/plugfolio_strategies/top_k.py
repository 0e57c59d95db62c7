"""`top-k`: the best scores, in equal weights."""

from dataclasses import dataclass

from pydantic import NonNegativeInt

import plugfolio
from plugfolio_strategies.selection import Count, best, equally, slots_for


@dataclass
class BestScores(plugfolio.TableAllocator):
    """Holds up to `k` symbols in equal weights that sum to 1. Ties break by symbol.

    With `replace`, a rebalance sells at most that many of the holdings that have left the best
    `k`, worst first, and fills the free slots with the best of the others.
    """

    k: Count | None = None
    replace: NonNegativeInt | None = None
    needs_scores = True

    def slots(self, eligible: plugfolio.Ints) -> plugfolio.Ints:
        return slots_for(self.k, eligible)

    def swaps(self) -> int | None:
        return self.replace

    def weight_table(self, scores: plugfolio.Floats, slots: plugfolio.Ints) -> plugfolio.Floats:
        return equally(best(scores, slots))


TopK = plugfolio.SignalStrategy.wrapping(BestScores, "TopK", every=5)
