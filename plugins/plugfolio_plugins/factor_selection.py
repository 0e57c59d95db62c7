"""The `select-factors` reducer."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat, PositiveInt

import plugfolio


@plugfolio.checked
@dataclass
class SelectFactors:
    """Keeps up to `count` features, by the t-statistic of their rank IC on the training window.

    It passes over one whose t is smaller in size than `min_t`, or whose rank correlation with a
    stronger choice is `max_correlation` or more, of either sign. Categorical features all stay.
    """

    count: PositiveInt = 20
    max_correlation: Annotated[float, Field(gt=0, le=1)] = 0.7
    min_t: Annotated[FiniteFloat, Field(ge=0)] = 0

    cross_sectional: ClassVar[bool] = True
    feature_lookback: ClassVar[int] = 0
    lookback: ClassVar[int] = 0

    def fit(self, panel: plugfolio.Panel, target: plugfolio.Target) -> None:
        table = plugfolio.screen_factors(panel, target, self.max_correlation)
        if table.empty or table["rank_ic"].isna().all():
            raise plugfolio.Abstain("no feature tells the symbols of a training date apart")
        is_head = (table["cluster"] == table["factor"]) & table["rank_ic"].notna()
        self.chosen_ = table[is_head & ~(table["t"].abs() < self.min_t)].head(self.count)
        if self.chosen_.empty:
            raise plugfolio.Abstain(f"no feature's rank IC has a t of {self.min_t:g} or more")

    def reduce(self, panel: plugfolio.Panel) -> plugfolio.Panel:
        kept = np.union1d(self.chosen_.index, np.flatnonzero(panel.categorical))
        return panel.with_features(panel.x[..., kept], [panel.names[column] for column in kept])

    def explain(self) -> dict[str, pd.DataFrame]:
        return {"Chosen factors": self.chosen_.set_index("factor")[["rank_ic", "icir", "t"]]}
