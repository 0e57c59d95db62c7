"""`long-short`: the best scores against the worst."""

import numpy as np

import plugfolio
from plugfolio_strategies.selection import best, equally
from plugfolio_strategies.top_k import BestScores


class BestAndWorst(BestScores):
    """Puts half of equity in the `k` best scores, and shorts as much of the `k` worst.

    With fewer than 2k scores each side gets half of them. `replace` counts on each side.
    """

    def weight_table(self, scores: plugfolio.Floats, slots: plugfolio.Ints) -> plugfolio.Floats:
        counts = np.minimum(slots, np.count_nonzero(~np.isnan(scores), axis=1) // 2)
        longs = best(scores, counts)
        shorts = best(np.where(longs, np.nan, -scores), counts)
        return (equally(longs) - equally(shorts)) / 2


LongShort = plugfolio.SignalStrategy.wrapping(BestAndWorst, "LongShort", every=5)
