"""`equal-weight`: the whole universe, whatever its scores."""

import numpy as np

import plugfolio
from plugfolio_strategies.selection import equally


class AllScored(plugfolio.TableAllocator):
    """Holds every symbol that has a score, in equal weights. With no model, each eligible one."""

    def weight_table(self, scores: plugfolio.Floats, slots: plugfolio.Ints) -> plugfolio.Floats:
        return equally(~np.isnan(scores))


EqualWeight = plugfolio.SignalStrategy.wrapping(AllScored, "EqualWeight", every=5)
