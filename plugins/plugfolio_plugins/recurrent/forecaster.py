"""`Lstm` and `Rnn`: their settings, and the sequences and labels that they learn from."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

import plugfolio

from ..figures import lines
from ..scaling import Scaler, outlier_bounds
from .sequences import Sequences
from .settings import RecurrentSettings

_FEWEST_ROWS = 30


@plugfolio.checked
@dataclass(kw_only=True)
class Recurrent(RecurrentSettings):
    """One network for all symbols, which reads each symbol's last `steps` bars of features.

    It learns whether the label is positive ("classify") or the label itself ("regress"); with
    `relative`, the label is first taken less its date's median. The last `validation` share of the
    training dates is held out, and training stops `patience` epochs after the least loss on it. An
    epoch is a fresh sample of at most `rows` sequences, or all of them if that is 0.
    """

    def __post_init__(self) -> None:
        if find_spec("torch") is None:
            raise plugfolio.InputError("lstm and rnn need torch. Add it with `pip install torch`.")

    @property
    def unit(self) -> str:
        if self.relative:
            return "score"
        return "probability" if self.task == "classify" else "return"

    @property
    def feature_lookback(self) -> int:
        return self.steps - 1

    lookback = feature_lookback

    def fit(self, panel: plugfolio.Panel, target: plugfolio.Target) -> None:
        from .network import train

        if not panel.names:
            raise plugfolio.InputError('This model needs features. Set features = ["technical"].')
        cells = panel.informed(target.known)
        training, validation = self._split(np.nonzero(cells)[0], target)
        self.scaler_ = Scaler.fit(panel.table(cells))
        sequences = Sequences.of(panel, cells, self.steps, self.scaler_)
        labels = self._labels(target, cells, training)
        self.network_, history = train(self, sequences, labels, training, validation)
        self.history_ = pd.DataFrame(history, pd.RangeIndex(1, len(history) + 1, name="epoch"))

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        """P(up) less one half, or the return. NaN on cells not eligible or with no feature."""
        from .network import predict

        asked = panel.eligible.copy()
        asked[:start] = False
        cells = panel.informed(asked)
        scores = np.full(cells[start:].shape, np.nan)
        if cells.any():
            sequences = Sequences.of(panel, cells, self.steps, self.scaler_)
            outputs = predict(self.network_, sequences, self.device)
            # tanh(x / 2) / 2 is the sigmoid less one half.
            scores[cells[start:]] = (
                np.tanh(outputs / 2) / 2 if self.task == "classify" else outputs * self.scale_
            )
        return scores

    def explain(self) -> dict[str, Any]:
        exhibits = {}
        for score in ("loss", "accuracy"):
            table = self.history_.filter(like=score).rename(columns=lambda name: name.split("_")[0])
            title = score.capitalize()
            exhibits[f"{title} by epoch"] = lines(table, "Epoch", title, "lines+markers")
        return exhibits

    def _split(
        self, dates: plugfolio.Ints, target: plugfolio.Target
    ) -> tuple[plugfolio.Ints, plugfolio.Ints]:
        """The sequences to train on and to validate on, with no overlap between their labels."""
        training, validation = np.arange(len(dates)), np.arange(0)
        distinct = np.unique(dates)
        if held := int((target.validation or self.validation) * len(distinct)):
            training = np.flatnonzero(dates + target.horizon < distinct[-held])
            validation = np.flatnonzero(dates >= distinct[-held])
        if len(training) < _FEWEST_ROWS:
            raise plugfolio.Abstain(f"fewer than {_FEWEST_ROWS} rows to train the network on")
        return training, validation

    def _labels(
        self, target: plugfolio.Target, cells: plugfolio.Bools, training: plugfolio.Ints
    ) -> plugfolio.Floats:
        """0 or 1, or else returns without their outliers, in units of `scale_`."""
        returns = target.values[cells]
        if self.relative:
            by_date = pd.Series(returns).groupby(np.nonzero(cells)[0])
            returns = returns - by_date.transform("median").to_numpy()
        if self.task == "classify":
            labels = (returns > 0).astype(float)
        else:
            labels = np.clip(returns, *outlier_bounds(returns[training, None]))
            self.scale_ = float(labels[training].std())
            labels /= self.scale_ or 1
        if np.ptp(labels[training]) == 0:
            raise plugfolio.Abstain("the training labels are all alike")
        return labels


class Lstm(Recurrent):
    """A long short-term memory network. The defaults are the paper's 2 x 45 units over 5 steps."""

    gated = True


class Rnn(Recurrent):
    """A plain recurrent network, the paper's baseline for the LSTM."""

    gated = False
