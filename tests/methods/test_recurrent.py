import pickle
import sys
from functools import partial

import numpy as np
import pytest

import plugfolio
from plugfolio_plugins import recurrent
from tests.methods.reduction import (
    audited,
    example_page,
    fitted,
    flat_market,
    planted,
    walk_forward_ic,
)

torch = pytest.importorskip("torch")

Lstm, Rnn = (
    partial(kind, units=12, epochs=8, learning_rate=0.01, seed=0)
    for kind in (recurrent.Lstm, recurrent.Rnn)
)


def correlation(scores, labels):
    return np.corrcoef(scores.ravel(), labels.ravel())[0, 1]


def test_our_cell_with_tanh_is_torchs_lstm():
    from plugfolio_plugins.recurrent.network import ReluLstm

    cell, inputs = ReluLstm(7, 5, 2).double(), torch.randn(4, 9, 7, dtype=torch.float64)
    assert (torch.stack(cell(inputs)[0]) >= 0).all()
    cell.squash = torch.tanh
    torch.testing.assert_close(torch.stack(cell(inputs)[0]), torch.nn.LSTM.forward(cell, inputs)[0])


def test_the_default_is_two_layers_of_45_units():
    network = fitted(recurrent.Lstm(epochs=1), *planted(days=20, width=6)).network_
    layers = 4 * 45 * (10 + 45 + 2) + 4 * 45 * (45 + 45 + 2)
    assert sum(parameter.numel() for parameter in network.parameters()) == layers + 46


@pytest.mark.parametrize("kind", [Lstm, Rnn])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_it_learns_from_two_bars_ago_only_if_it_reads_that_far(kind, activation):
    panel, labels = planted()
    labels = np.roll(labels, 2, axis=0)
    for steps, learns in ((3, True), (2, False)):
        network = fitted(kind(steps=steps, activation=activation, epochs=15), panel, labels, 90)
        found = correlation(network.forecast(panel, 90), labels[90:])
        assert found > 0.5 if learns else abs(found) < 0.15


def test_a_probability_is_calibrated_and_less_one_half():
    panel, labels = planted()
    network = fitted(Lstm(), panel, labels + 0.01, 90)
    scores = network.forecast(panel, 90)
    assert network.unit == "probability"
    assert np.abs(scores).max() <= 0.5
    assert scores.mean() + 0.5 == pytest.approx((labels[90:] > -0.01).mean(), abs=0.04)


def test_regression_forecasts_in_returns_despite_a_false_label():
    panel, labels = planted()
    labels[3, 3] = 1000
    network = fitted(Rnn(task="regress"), panel, labels, 90)
    assert network.unit == "return"
    assert ((network.forecast(panel, 90) - labels[90:]) ** 2).mean() < 0.65 * labels[90:].var()


def test_relative_labels_ignore_the_markets_own_move():
    panel, labels = planted()
    moved = labels + np.random.default_rng(0).normal(size=(len(labels), 1))
    networks = [fitted(Rnn(relative=True), panel, values, 90) for values in (labels, moved)]
    np.testing.assert_array_equal(*(network.forecast(panel, 90) for network in networks))
    assert networks[0].unit == "score"


def test_shuffled_labels_stop_early_keep_the_best_epoch_and_show_no_skill():
    panel, labels = planted()
    labels = np.random.default_rng(0).permutation(labels.ravel()).reshape(labels.shape)
    network = fitted(Lstm(epochs=50, patience=3), panel, labels, 90)
    losses = network.history_["validation_loss"]
    assert len(losses) == losses.idxmin() + 3 < 50
    held_out = network.forecast(panel.cut(90), 72) + 0.5
    loss = -np.log(np.where(labels[72:90] > 0, held_out, 1 - held_out)).mean()
    assert loss == pytest.approx(losses.min(), abs=1e-5)
    assert abs(correlation(network.forecast(panel, 90), labels[90:])) < 0.12
    assert list(network.explain()) == ["Loss by epoch", "Accuracy by epoch"]


def test_labels_that_overlap_the_validation_dates_are_not_trained_on():
    panel, labels = planted(days=50)
    changed = labels.copy()
    changed[35:40] *= -1
    forecasts = []
    for values in (labels, changed):
        network = Rnn(epochs=1)
        network.fit(panel, plugfolio.Target(values, horizon=5))
        forecasts.append(network.forecast(panel, 45))
    np.testing.assert_array_equal(*forecasts)


def test_a_seed_repeats_on_any_number_of_threads_and_leaves_torch_as_it_was():
    panel, labels = planted()
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    first = fitted(Lstm(epochs=2), panel, labels, 90).forecast(panel, 90)
    torch.set_num_threads(3)
    second = pickle.loads(pickle.dumps(fitted(Lstm(epochs=2), panel, labels, 90)))
    assert torch.get_num_threads() == 3
    torch.set_num_threads(threads)
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_array_equal(second.forecast(panel, 90), first)
    assert (fitted(Lstm(epochs=2, seed=1), panel, labels, 90).forecast(panel, 90) != first).all()


def test_a_day_alone_gets_the_forecast_that_it_gets_in_a_block():
    panel, labels = planted()
    network = fitted(Lstm(epochs=2), panel, labels, 90)
    np.testing.assert_allclose(
        network.forecast(panel.cut(101), 100)[0], network.forecast(panel, 90)[10], atol=1e-12
    )


def test_it_abstains_only_on_halts_and_on_cells_without_features():
    panel, labels = planted(families=())
    close, x = np.full(labels.shape, 10.0), panel.x.copy()
    close[100, 1] = x[105, 2] = x[:, :, 3] = np.nan
    x[107, 4, 0], x[30, 5, 1] = np.inf, 1e30
    panel = plugfolio.Panel.of(flat_market(120, 20, close=close), x)
    scores = fitted(Rnn(), panel, labels, 90).forecast(panel, 90)
    assert np.argwhere(np.isnan(scores)).tolist() == [[10, 1], [15, 2]]
    assert correlation(np.nan_to_num(scores), labels[90:]) > 0.5


def test_degenerate_training_abstains_with_its_reason():
    panel, labels = planted(families=())
    for network, features, values, reason in (
        (Lstm(), panel, np.abs(labels), "all alike"),
        (Lstm(task="regress"), panel, labels * 0, "all alike"),
        (Lstm(), panel, labels[:1], "fewer than 30"),
        (Lstm(), panel.with_features(panel.x * 0), labels, "no feature varies"),
        (Rnn(task="regress", learning_rate=1e12), panel, labels, "diverged"),
    ):
        with pytest.raises(plugfolio.Abstain, match=reason):
            fitted(network, features, values)


def test_missing_torch_is_reported_when_the_model_is_made(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(plugfolio.InputError, match="pip install torch"):
        recurrent.Lstm()


def test_cuda_is_used_if_there_is_one_and_else_refused():
    panel, labels = planted()
    if torch.cuda.is_available():
        scores = fitted(Lstm(device="cuda"), panel, labels, 90).forecast(panel, 90)
        assert correlation(scores, labels[90:]) > 0.5
    else:
        with pytest.raises(plugfolio.InputError, match="no GPU"):
            fitted(Lstm(device="cuda"), panel, labels)


def test_the_papers_model_finds_a_planted_signal_and_none_in_noise():
    model = {"forecaster": {"use": "lstm", "patience": 2}}
    model["reducers"] = [{"use": "lle-pca-rf", "landmarks": 1000, "trees": 10}]
    ic, error = walk_forward_ic(plugfolio.simulate(20, 500, trend=0.4, events=True), **model)
    assert ic > 4 * error
    ic, error = walk_forward_ic(plugfolio.simulate(20, 500, events=True), **model)
    assert abs(ic) < 3 * error


@pytest.mark.parametrize("name", ["lstm", "rnn"])
def test_the_audit_finds_no_leak(name):
    assert "no leak" in audited({"use": name, "epochs": 1})


def test_the_example_draws_the_papers_figures(tmp_path):
    page = example_page("paper_b", tmp_path)
    for figure in ("Reconstruction error", "Cumulative variance", "Importance", "over P and G"):
        assert figure in page


def test_the_steps_are_those_of_torchs_adam_class():
    from plugfolio_plugins.recurrent.network import _descent

    ours, theirs = (torch.linspace(-3, 3, 7).requires_grad_() for _ in range(2))
    descend, optimiser = _descent([ours], 0.1), torch.optim.Adam([theirs], 0.1)
    for _ in range(20):
        descend((ours - 1).square().sum())
        optimiser.zero_grad()
        (theirs - 1).square().sum().backward()
        torch.nn.utils.clip_grad_norm_([theirs], 1.0)
        optimiser.step()
    torch.testing.assert_close(ours, theirs)
