"""`Perceptrons`: the neural member of the `ensemble` forecaster."""

from dataclasses import dataclass

import numpy as np
from sklearn.neural_network import MLPRegressor

import plugfolio

from .ranked import RankModel, Rows

_LAYERS = (128, 64)
_LEARNING_RATE = 2e-3
_PASSES = 4
_ROUNDS = 20
_LARGEST_BATCH = 1024
_FEWEST_STEPS = 200
# Over the root of the number of rows, this is the weight decay: fewer rows need more.
_DECAY = 0.4


@dataclass
class Perceptrons(RankModel):
    """The mean of several small networks, each of which sees the features plain and centred.

    A network's weights are averaged over the second half of its training, which removes most of
    the noise that the last few batches would leave in them.
    """

    networks: int = 1
    seed: int | None = None

    def learn(self, rows: Rows, ranks: plugfolio.Floats) -> None:
        self.scaler_ = rows.scaler()
        x, generator = self._inputs(rows), np.random.default_rng(self.seed or 0)
        self.networks_ = [_trained(x, ranks, rows.weights, generator) for _ in range(self.networks)]

    def predict(self, rows: Rows) -> plugfolio.Floats:
        # In double precision, so that a row's result does not depend on the size of its batch.
        x = self._inputs(rows).astype(float)
        return np.mean([network.predict(x) for network in self.networks_], axis=0)

    def _inputs(self, rows: Rows) -> plugfolio.Floats:
        x = self.scaler_.transform(rows.x)
        return np.hstack([x, rows.centred(x)]) if rows.across_symbols else x


def _trained(
    x: plugfolio.Floats,
    ranks: plugfolio.Floats,
    row_weights: plugfolio.Floats | None,
    generator: np.random.Generator,
) -> MLPRegressor:
    batch = min(_LARGEST_BATCH, 32 + _PASSES * len(x) // _FEWEST_STEPS)
    steps = max(_FEWEST_STEPS, _PASSES * len(x) // batch)
    network = MLPRegressor(
        hidden_layer_sizes=_LAYERS,
        # scikit-learn divides this by the batch size.
        alpha=batch * _DECAY / np.sqrt(len(x)),
        batch_size=batch,
        learning_rate_init=_LEARNING_RATE,
        shuffle=False,
        random_state=int(generator.integers(2**31)),
    )
    chances = None if row_weights is None else row_weights / row_weights.sum()
    snapshots = []
    for _ in range(_ROUNDS):
        drawn = generator.choice(len(x), steps // _ROUNDS * batch, p=chances)
        network.partial_fit(x[drawn], ranks[drawn])
        weights = network.coefs_ + network.intercepts_
        snapshots.append([array.copy() for array in weights])
    for array, *history in zip(weights, *snapshots[_ROUNDS // 2 :], strict=True):
        array[:] = np.mean(history, axis=0)
    return network
