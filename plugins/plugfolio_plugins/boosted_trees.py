"""The `boosted-trees` forecaster."""

from dataclasses import dataclass
from typing import Annotated, Any

import lightgbm
import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat, NonNegativeInt

import plugfolio

from .ranked import RankModel, Rows

_SHOWN = 20
_FIXED = {
    # Thresholds drawn at random, among few bins, fit less of the noise and cost less.
    "extra_trees": True,
    "max_bin": 31,
    "bin_construct_sample_cnt": 20_000,
    # The same trees on any number of threads.
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


@plugfolio.checked
@dataclass
class BoostedTrees(RankModel):
    """LightGBM's gradient-boosted trees, on ranked returns and the features as they are.

    The features are not scaled date by date, since their level tells the trees what kind of day
    the whole market had. `penalty` shrinks each leaf as that many more rows of zeros would, which
    lets one setting serve a single stock and a whole market. Folds already run side by side, so
    more `threads` help only a study with fewer folds than cores.
    """

    trees: Annotated[int, Field(ge=1, le=100_000)] = 100
    leaves: Annotated[int, Field(ge=2, le=4096)] = 48
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.15
    feature_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    penalty: Annotated[FiniteFloat, Field(ge=0)] = 2000
    threads: Annotated[int, Field(ge=1, le=256)] = 1
    seed: NonNegativeInt | None = None

    def learn(self, rows: Rows, ranks: plugfolio.Floats) -> None:
        settings = {
            **_FIXED,
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "feature_fraction": self.feature_share,
            "lambda_l2": self.penalty,
            "num_threads": self.threads,
            "seed": (self.seed or 0) % 2**31,
        }
        self.booster_ = lightgbm.train(settings, lightgbm.Dataset(rows.x, ranks), self.trees)
        if not self.booster_.feature_importance().any():
            raise plugfolio.Abstain("no feature splits the training rows")

    def predict(self, rows: Rows) -> plugfolio.Floats:
        return np.asarray(self.booster_.predict(rows.x, num_threads=self.threads))

    def explain(self) -> dict[str, Any]:
        gains = self.booster_.feature_importance("gain")
        table = pd.DataFrame({"feature": self.names_, "share of gain": gains / gains.sum()})
        ordered = table.sort_values("share of gain", ascending=False, ignore_index=True)
        return {"Most used features": ordered.head(_SHOWN)}
