"""The recurrent network and its training. The only module that imports torch."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.optim.adam import adam

import plugfolio

from .sequences import Sequences
from .settings import RecurrentSettings

_ROWS_AT_ONCE = 2048
_GRADIENT_NORM = 1.0
# The defaults of `torch.optim.Adam`, which its functional form needs to be told.
_ADAM = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0, "amsgrad": False}


class ReluLstm(nn.LSTM):
    """An LSTM with ReLU for tanh in the candidate and in the cell's output, as Keras builds it."""

    squash = staticmethod(torch.relu)

    def forward(self, inputs: torch.Tensor) -> tuple[list[torch.Tensor], None]:
        # With the batch last, each gate is one contiguous block, which torch is faster on.
        steps, ones = list(inputs.transpose(1, 2)), inputs.new_ones(1, inputs.shape[1])
        for from_input, from_hidden, input_bias, hidden_bias in self.all_weights:
            # One product a step: the bias is the weight of a row of ones.
            first = torch.cat([from_input, (input_bias + hidden_bias)[:, None]], 1)
            later, cell = torch.cat([first, from_hidden], 1), None
            outputs: list[torch.Tensor] = []
            for step in steps:
                gates = (later if outputs else first) @ torch.cat([step, ones, *outputs[-1:]])
                enter, keep, candidate, show = gates.chunk(4)
                new = enter.sigmoid() * self.squash(candidate)
                cell = new if cell is None else new.addcmul(keep.sigmoid(), cell)
                outputs.append(show.sigmoid() * self.squash(cell))
            steps = outputs
        return [step.T for step in steps], None


class RecurrentNetwork(nn.Module):
    """Recurrent layers, then one linear output from the last step: a logit or a scaled return."""

    def __init__(
        self, settings: RecurrentSettings, features: int, base: float, rng: np.random.Generator
    ) -> None:
        super().__init__()
        shape = (features, settings.units, settings.layers)
        # Made without values, so that torch's global random generator is left as it was.
        with torch.device("meta"):
            if not settings.gated:
                self.body = nn.RNN(*shape, nonlinearity=settings.activation)
            else:
                self.body = (ReluLstm if settings.activation == "relu" else nn.LSTM)(*shape)
            self.head = nn.Linear(settings.units, 1)
        reach = settings.units**-0.5
        values = {
            name: torch.tensor(rng.uniform(-reach, reach, parameter.shape), dtype=torch.float32)
            for name, parameter in self.named_parameters()
        }
        self.load_state_dict({**values, "head.bias": torch.tensor([base])}, assign=True)

    def forward(self, sequences: plugfolio.Floats) -> torch.Tensor:
        inputs = torch.from_numpy(sequences).to(self.head.bias)
        return self.head(self.body(inputs)[0][-1]).squeeze(1)

    @torch.no_grad()
    def outputs(self, sequences: Sequences, chosen: plugfolio.Ints) -> torch.Tensor:
        return torch.cat([self(sequences[batch]) for batch in _batches(chosen, _ROWS_AT_ONCE)])


def train(
    settings: RecurrentSettings,
    sequences: Sequences,
    labels: plugfolio.Floats,
    training: plugfolio.Ints,
    validation: plugfolio.Ints,
) -> tuple[RecurrentNetwork, list[dict[str, float]]]:
    """The network of the epoch with the least validation loss, and every epoch's scores.

    With no `validation` sequences, the network of the last epoch.
    """
    rng = np.random.default_rng(settings.seed)
    classify = settings.task == "classify"
    loss_of = functional.binary_cross_entropy_with_logits if classify else functional.mse_loss
    mean = float(labels[training].mean())
    base = float(np.log(mean / (1 - mean))) if classify else mean
    validation = rng.permutation(validation)[: settings.rows or None]
    device = _device(settings.device)
    network = RecurrentNetwork(settings, sequences.table.shape[1], base, rng).to(device)
    descend = _descent(list(network.parameters()), settings.learning_rate)
    answers = torch.tensor(labels, dtype=torch.float32, device=device)

    def scores(part: str, outputs: torch.Tensor, chosen: plugfolio.Ints) -> dict[str, float]:
        hits = (outputs > 0) == (answers[chosen] > 0)
        loss = loss_of(outputs, answers[chosen])
        return {f"{part}_loss": loss.item(), f"{part}_accuracy": hits.float().mean().item()}

    best, best_epoch, least_loss, history = None, 0, np.inf, []
    with _repeatable():
        for epoch in range(settings.epochs):
            order, seen = rng.permutation(training)[: settings.rows or None], []
            for batch in _batches(order, settings.batch_size):
                outputs = network(sequences[batch])
                descend(loss_of(outputs, answers[batch]))
                seen.append(outputs.detach())
            row = scores("training", torch.cat(seen), order)
            if len(validation):
                row |= scores("validation", network.outputs(sequences, validation), validation)
            history.append(row)
            if not np.isfinite(list(row.values())).all():
                break
            if not len(validation) or row["validation_loss"] < least_loss:
                best, best_epoch = copy.deepcopy(network), epoch
                least_loss = row.get("validation_loss", np.inf)
            if epoch - best_epoch >= settings.patience:
                break
    if best is None:
        raise plugfolio.Abstain("the network's training diverged; lower its learning_rate")
    # In double precision, a forecast does not change with the size of its batch.
    return best.cpu().double(), history


def predict(network: RecurrentNetwork, sequences: Sequences, device: str) -> plugfolio.Floats:
    """The network's output for every sequence."""
    with _repeatable():
        moved = copy.deepcopy(network).to(_device(device))
        return moved.outputs(sequences, np.arange(len(sequences))).cpu().numpy()


def _descent(weights: list[torch.Tensor], rate: float) -> Callable[[torch.Tensor], None]:
    """Takes one step of torch's Adam on a loss. Its `Adam` class spends a second on imports."""
    gradients, means, squares = ([torch.zeros_like(one) for one in weights] for _ in range(3))
    steps = [weight.new_zeros(()) for weight in weights]
    step = partial(adam, fused=True, maximize=False, **_ADAM)

    def descend(loss: torch.Tensor) -> None:
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.zero_()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, _GRADIENT_NORM, foreach=True)
        with torch.no_grad():
            step(weights, gradients, means, squares, [], steps, lr=rate)

    return descend


def _batches(chosen: plugfolio.Ints, size: int) -> list[plugfolio.Ints]:
    return np.array_split(chosen, -(-len(chosen) // size))


def _device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise plugfolio.InputError('device is "cuda", but torch finds no GPU. Use "auto" or "cpu".')
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def _repeatable() -> Iterator[None]:
    """One thread and no cuDNN, since each would vary the order of sums from run to run."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.backends.cudnn.flags(enabled=False):
            yield
    finally:
        torch.set_num_threads(threads)
