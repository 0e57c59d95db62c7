"""The `ensemble` forecaster."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeInt
from scipy.optimize import nnls

import plugfolio

from .boosted_trees import BoostedTrees
from .perceptrons import Perceptrons
from .ranked import RankModel, Rows
from .ridge import Ridge


@plugfolio.checked
@dataclass
class Ensemble(RankModel):
    """A blend of ridge regression, boosted trees and small neural networks.

    Light versions of the three are fitted on the early part of the training window and tried on
    its last dates: the study's `validation` share, or else `holdout`. The best non-negative blend
    there is moved halfway to equal weights, since so short a trial is noisy. Then the three are
    fitted on the whole window.
    """

    holdout: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    networks: Annotated[int, Field(ge=1, le=100)] = 3
    seed: NonNegativeInt | None = None

    def fit(self, panel: plugfolio.Panel, target: plugfolio.Target) -> None:
        super().fit(panel, replace(target, validation=target.validation or self.holdout))

    def learn(self, rows: Rows, ranks: plugfolio.Floats) -> None:
        trees = BoostedTrees(trees=250, leaves=64, learning_rate=0.1, seed=self.seed)
        networks = Perceptrons(self.networks, self.seed)
        self.members_ = _learned(replace(rows, trial=None), ranks, trees, networks)
        if not self.members_:
            raise plugfolio.Abstain("no feature varies in the training rows")
        tried = self._trial_weights(rows, ranks).reindex(list(self.members_), fill_value=0)
        equal = 1 / len(tried)
        self.weights_ = ((tried / tried.sum()).fillna(equal) + equal) / 2

    def predict(self, rows: Rows) -> plugfolio.Floats:
        return _predictions(self.members_, rows) @ self.weights_.to_numpy()

    def importances(self) -> pd.Series:
        """The trees' shares of gain. The networks have no such measure."""
        trees = self.members_.get("trees")
        return trees.gains(self.names_) if isinstance(trees, BoostedTrees) else pd.Series()

    def explain(self) -> dict[str, Any]:
        return {"Weights": self.weights_.rename_axis("member").reset_index(name="weight")}

    def _trial_weights(self, rows: Rows, ranks: plugfolio.Floats) -> pd.Series:
        if rows.trial is None:
            return pd.Series(dtype=float)
        early, late = rows.trial
        light = BoostedTrees(seed=self.seed), Perceptrons(1, self.seed)
        members = _learned(rows[early], ranks[early], *light)
        if not members:
            return pd.Series(dtype=float)
        predictions = _predictions(members, rows[late])
        # On one scale, or a member that has shrunk itself to nothing would get a huge weight.
        sizes = np.linalg.norm(predictions, axis=0)
        weights, _ = nnls(predictions / np.where(sizes > 0, sizes, 1), ranks[late])
        return pd.Series(weights, list(members))


def _learned(
    rows: Rows, ranks: plugfolio.Floats, trees: BoostedTrees, networks: Perceptrons
) -> dict[str, RankModel]:
    """The members that find something to learn from in these rows."""
    members = {}
    for name, member in {"ridge": Ridge(), "trees": trees, "networks": networks}.items():
        with suppress(plugfolio.Abstain):
            member.learn(rows, ranks)
            members[name] = member
    return members


def _predictions(members: dict[str, RankModel], rows: Rows) -> plugfolio.Floats:
    return np.column_stack([rows.centred(member.predict(rows)) for member in members.values()])
