"""`GRNN`: the network as a scikit-learn regressor, for use outside a study."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

import plugfolio
from plugfolio_plugins.grnn.network import Network

_PRECISIONS = [np.float64, np.float32]


@dataclass(eq=False, repr=False)
class GRNN(RegressorMixin, BaseEstimator, Network):
    """A general regression neural network. `Network` describes its settings.

    A given `spread` applies to the inputs as passed; None scales them and cross-validates.
    """

    def fit(self, X: Any, y: Any) -> Self:
        # scikit-learn wants settings checked here, and not when they are set.
        Network(**self.get_params())
        return super().fit(*validate_data(self, X, y, dtype=_PRECISIONS, y_numeric=True))

    def predict(self, X: Any) -> plugfolio.Floats:
        check_is_fitted(self)
        return super().predict(validate_data(self, X, dtype=_PRECISIONS, reset=False))
