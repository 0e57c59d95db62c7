import numpy as np
import pytest

import plugfolio
from plugfolio_plugins.baselines import Momentum, NoChange, TrainingMean


@pytest.fixture(scope="module")
def panel():
    return plugfolio.Panel.of(plugfolio.simulate(12, 200, events=True))


@pytest.mark.parametrize(("days", "skip", "start"), [(20, 0, 0), (60, 5, 100), (500, 0, 50)])
def test_momentum_is_the_past_return_through_halts(panel, days, skip, start):
    close = panel.market.frame("close").ffill()
    expected = (close / close.shift(days) - 1).shift(skip).iloc[start:]
    np.testing.assert_allclose(Momentum(days, skip).forecast(panel, start), expected)


@pytest.mark.parametrize("bad", [{"days": 0}, {"skip": -1}, {"days": 2.5}])
def test_momentum_refuses_settings_that_would_look_ahead_or_mean_nothing(bad):
    with pytest.raises(plugfolio.InputError, match=next(iter(bad))):
        Momentum(**bad)


def test_no_change_forecasts_zero(panel):
    np.testing.assert_array_equal(NoChange().forecast(panel, 150), np.zeros((50, 12)))


def test_momentum_needs_only_its_lookback_even_inside_a_halt(panel):
    momentum, market = Momentum(3, 1), panel.market
    whole = momentum.forecast(panel, 0)
    for start in range(4, 200):
        window = plugfolio.Panel.of(market.window(start - momentum.lookback, start + 1))
        np.testing.assert_array_equal(momentum.forecast(window, momentum.lookback)[0], whole[start])


@pytest.mark.parametrize(("half_life", "mean"), [(None, 0.025), (1, 0.03)])
def test_the_training_mean_is_each_symbols_own(half_life, mean):
    panel = plugfolio.Panel.of(plugfolio.simulate(3, 40))
    labels = np.array([[0.01, np.nan, np.nan], [0.04, -0.02, np.nan], [np.nan] * 3])
    model = TrainingMean()
    model.fit(panel.cut(3), plugfolio.Target(labels, half_life=half_life))

    np.testing.assert_allclose(model.forecast(panel, 38), [[mean, -0.02, np.nan]] * 2)
