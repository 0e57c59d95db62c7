import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import Field, FiniteFloat, PositiveInt
from sklearn.linear_model import Ridge

import plugfolio
from plugfolio.host.registry import Registry
from plugfolio.plugins.plugin import build
from plugfolio.plugins.settings import checked
from plugfolio.plugins.traits import Traits


def forecaster(*bases, **attributes):
    body = {"forecast": lambda self, panel, start: None, "__module__": __name__, **attributes}
    return build("forecaster", type("Mine", bases, body), Registry())


def test_traits_are_read_from_optional_attributes():
    plugin = forecaster(unit="return", lookback=np.int64(5), cacheable=True, inputs="rates.csv")

    assert forecaster().traits == Traits()
    assert plugin.traits == Traits(
        "return", lookback=5, cacheable=True, inputs=(Path("rates.csv"),)
    )


@pytest.mark.parametrize(
    ("attributes", "meant"),
    [
        ({"use_features": False}, "`uses_features`"),
        ({"crosssectional": True}, "`cross_sectional`"),
        ({"features_lookback": property(lambda self: 3)}, "`feature_lookback`"),
        ({"release_GIL": True}, "`releases_gil`"),
        ({"cachable": True}, "`cacheable`"),
        ({"units": "return"}, "`unit`"),
        ({"explains": lambda self: {}}, "`explain`"),
        ({"unit": "returns"}, '"return"'),
    ],
)
def test_a_near_miss_is_reported(attributes, meant):
    with pytest.raises(plugfolio.InputError, match=f"Did you mean {meant}"):
        forecaster(**attributes)


def test_a_plugins_own_attributes_are_not_accused():
    library = type("Base", (), {"use_features": True, "__module__": "library.base"})
    estimator = Ridge()
    estimator.use_features = True

    assert forecaster(units=45, explained=0.9, used_features=["a"], inputs=8).traits == Traits()
    assert forecaster(library).traits == Traits()
    assert build("forecaster", estimator, Registry()).traits.uses_features


def test_a_setting_named_lookback_promises_nothing():
    @dataclass
    class Smoothed:
        lookback: int = 20

        def __call__(self, market):
            return market.frame("close").ewm(span=self.lookback).mean()

    assert build("feature", Smoothed, Registry()).traits.lookback is None


@pytest.mark.parametrize("kind", ["feature", "forecaster"])
def test_a_function_declares_traits_as_its_attributes(kind):
    def plain(data, start=0, days=5): ...

    plain.lookback = 9
    assert build(kind, {"use": plain, "days": 3}, Registry()).traits.lookback == 9


@checked
@dataclass
class Limited:
    days: Annotated[int, Field(ge=1, le=99)] = 5
    width: Annotated[FiniteFloat, Field(gt=0)] | None = None
    rule: PositiveInt | Literal["variance", "both"] = "both"

    def forecast(self, panel, start): ...


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"days": 0}, "days = 0. It should be greater than or equal to 1."),
        ({"days": 2.5}, "days = 2.5. It should be a valid integer"),
        ({"days": True}, "days = True. It should be a number."),
        ({"width": float("inf")}, "width = inf. It should be a finite number."),
        ({"rule": 0}, "rule = 0. It should be greater than 0."),
        ({"rule": "varience"}, 'Did you mean "variance"?'),
    ],
)
def test_limits_in_hints_hold_in_a_study_and_outside_one(settings, message):
    with pytest.raises(plugfolio.InputError, match=re.escape(message)):
        build("forecaster", {"use": Limited, **settings}, Registry())
    with pytest.raises(plugfolio.InputError, match=re.escape(message)):
        Limited(**settings)


def test_a_checked_function_checks_by_position_too():
    @checked
    def last(values: plugfolio.Floats, count: PositiveInt = 1):
        return values[-count:]

    assert last(np.arange(4), np.int64(2)).tolist() == [2, 3]
    with pytest.raises(plugfolio.InputError, match='"last" cannot take count = 0'):
        last(np.arange(4), 0)


def test_a_cell_is_informed_once_it_has_any_feature():
    x = np.full((40, 2, 2), np.nan)
    x[1, 0, 1] = x[2, :, 0] = 1
    panel = plugfolio.Panel.of(plugfolio.simulate(2, 40), x)

    assert np.argwhere(panel.informed()).tolist() == [[1, 0], [2, 0], [2, 1]]
    assert np.argwhere(panel.informed(x[:, :, 1] == 1)).tolist() == [[1, 0]]
