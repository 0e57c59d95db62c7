"""The `boosted-trees` forecaster.

LightGBM takes half a second to import, and a model from the cache forecasts without it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat, NonNegativeInt

import plugfolio

from .ranked import RankModel, Rows, largest
from .tree_tables import MOST_LEAVES, TreeTables

# Trees that may be added with no gain on the held-out dates, before the trial stops.
_PATIENCE = 30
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

    With the study's `validation`, `trees` is the most: a trial stops early on the held-out dates,
    and that many trees are then fitted on the whole window.
    """

    trees: Annotated[int, Field(ge=1, le=100_000)] = 100
    leaves: Annotated[int, Field(ge=2, le=4096)] = 48
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.15
    feature_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    penalty: Annotated[FiniteFloat, Field(ge=0)] = 2000
    threads: Annotated[int, Field(ge=1, le=256)] = 1
    seed: NonNegativeInt | None = None

    def learn(self, rows: Rows, ranks: plugfolio.Floats) -> None:
        import lightgbm

        self.trees_ = self._best_count(rows, ranks, *rows.trial) if rows.trial else self.trees
        examples = lightgbm.Dataset(rows.x, ranks, weight=rows.weights)
        booster = lightgbm.train(self._settings, examples, self.trees_)
        self.gains_, self.text_ = booster.feature_importance("gain"), booster.model_to_string()
        if not self.gains_.any():
            raise plugfolio.Abstain("no feature splits the training rows")
        self.tables_ = TreeTables.of(self.text_)

    @cached_property
    def booster_(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text_)

    def predict(self, rows: Rows) -> plugfolio.Floats:
        if rows.x.dtype == np.float32 and self.leaves <= MOST_LEAVES:
            return self.tables_.predict(rows.x)
        return np.asarray(self.booster_.predict(rows.x, num_threads=self.threads))

    def importances(self) -> pd.Series:
        return self.gains(self.names_)

    def gains(self, names: tuple[str, ...]) -> pd.Series:
        return pd.Series(self.gains_ / self.gains_.sum(), names, name="share of gain")

    def explain(self) -> dict[str, Any]:
        shown: dict[str, Any] = {"Most used features": largest(self.importances())}
        if self.trees_ < self.trees:
            shown["Early stopping"] = (
                f"The held-out dates chose {self.trees_} of {self.trees} trees."
            )
        return shown

    @property
    def _settings(self) -> dict[str, Any]:
        return {
            **_FIXED,
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "feature_fraction": self.feature_share,
            "lambda_l2": self.penalty,
            "num_threads": self.threads,
            "seed": (self.seed or 0) % 2**31,
        }

    def _best_count(self, rows: Rows, ranks: plugfolio.Floats, early: slice, late: slice) -> int:
        """The number of trees, fitted on the early rows, with the least error on the late ones."""
        import lightgbm

        examples = lightgbm.Dataset(rows.x[early], ranks[early], weight=rows[early].weights)
        trial = lightgbm.train(
            {**self._settings, "metric": "l2"},
            examples,
            self.trees,
            valid_sets=[examples.create_valid(rows.x[late], ranks[late])],
            callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        )
        return trial.best_iteration or self.trees
