"""What a model's keys do: training settings, blends, sizers and analyzers."""

from dataclasses import dataclass
from typing import ClassVar

import backtrader as bt
import numpy as np
import pytest

import plugfolio
from plugfolio.walkforward.blend import blend

MARKET = plugfolio.simulate(12, 300, trend=0.2)
QUICK = {"random_portfolios": 0, "bootstrap": 0}
FITS = []


@dataclass
class Counted:
    days: int = 1
    uses_features: ClassVar = False
    releases_gil: ClassVar = True

    def fit(self, panel, target):
        FITS.append((self.days, target.horizon))

    def forecast(self, panel, start):
        return panel.market.frame("close").pct_change(self.days).iloc[start:]


class Peek:
    def forecast(self, panel, start):
        return panel.market.frame("returns").shift(-1).iloc[start:]


class BuysOnce(bt.Strategy):
    def next(self):
        if not self.position:
            self.buy()


def study_of(**keys):
    return plugfolio.Study(MARKET, **{"train": 150, "statistics": QUICK, **keys})


def test_a_model_takes_the_training_settings_that_it_does_not_set():
    study = study_of(horizon=5, refit=100).add("m", "momentum", horizon=1, train="all", refit=None)
    recorded = study.run(jobs=1).run["study"]["models"]["m"]

    assert (recorded["train"], recorded["refit"], recorded["horizon"]) == ("all", 100, 1)


def test_a_list_of_horizons_is_the_blend_of_a_model_for_each():
    study = study_of(features=["ohlcv"]).add("both", "ridge", horizon=[5, 1])
    signals = study.add("1", "ridge").add("5", "ridge", horizon=5).signals(jobs=1)

    expected = blend([(signals["1"], 1), (signals["5"], 1)])
    np.testing.assert_array_equal(signals["both"].scores, expected.scores)


def test_blends_and_other_strategies_fit_nothing_again():
    def fits(study):
        FITS.clear()
        return study.run(jobs=1, cache=False), FITS.copy()

    study = study_of().add("a", Counted(1)).add("b", Counted(5))
    _, alone = fits(study)
    study.add("both", blend={"a": 0.7, "b": 0.3}).add("signs", Counted(1), strategy="sign")
    result, together = fits(study)

    assert alone and together == alone
    assert result.record.models["both"].blend == {"a": 0.7, "b": 0.3}
    assert result.record.models["both"].audit.probes > result.record.models["a"].audit.probes


def test_a_blend_is_no_better_audited_than_its_parts():
    study = study_of().add("a", "momentum").add("peek", Peek())
    study.add("file", signals=MARKET.frame("returns"))
    study.add("leaky", blend=["a", "peek"]).add("unknown", blend=["a", "file"])
    with pytest.warns(UserWarning, match="peek|leaky"):
        models = study.run(jobs=1).record.models

    assert models["leaky"].status == "leak"
    assert "could not be audited" in models["unknown"].audit.text


def test_a_sweep_varies_a_blend_with_its_parts():
    study = study_of().add("a", Counted()).add("b", "momentum").add("both", blend=["a", "b"])
    grid = {"models.a.forecaster.days": [1, 3], "models.a.strategy.k": [2]}
    table = study.sweep(grid, jobs=1).tables["sweep"]

    assert table["variant"].tolist()[-3:] == ["b", "both days=1", "both days=3"]
    assert table["cr"].nunique() == 5


def test_a_formula_serves_as_a_feature_and_as_a_label():
    formulas = {
        "up": "close / delay(close, 1) - 1",
        "next": "delay(open, -2) / delay(open, -1) - 1",
    }
    study = study_of(formulas=formulas, features=["up"]).add("plain", "ridge")
    signals = study.add("labelled", "ridge", label="next").signals(jobs=1)

    assert np.isfinite(signals["plain"].scores[150:]).all()
    assert np.corrcoef(*(one.scores[150:].ravel() for one in signals.values()))[0, 1] > 0.99
    with pytest.raises(plugfolio.InputError, match=r"formulas: .*unused"):
        study_of(formulas={"unused": "close +"})


def test_a_sizer_sizes_the_orders_and_analyzers_are_shown():
    sizer = {"use": "FixedSize", "stake": 70}
    study = study_of().add("m", strategy=BuysOnce, sizer=sizer, analyzers=[bt.analyzers.DrawDown])
    result = study.run(jobs=1)

    assert result.orders.query("name == 'm'")["shares"].tolist() == [70]
    (table,) = result.exhibits["m"].values()
    assert table.loc["max drawdown", "value"] == pytest.approx(
        -100 * result.metrics.loc["m", "mdd"]
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"blend": {"momentun": 1}}, 'Did you mean "momentum"'),
        ({"blend": {"m": 1}}, "its own blend"),
        ({"blend": {"momentum": 0}}, "no weight"),
        ({"blend": {"momentum": 1}, "horizon": 5}, "takes no `horizon`"),
        ({"blend": {"plain": 1}}, "no scores to blend"),
        ({"forecaster": "momentum", "sizer": "FixedSize"}, "would change nothing"),
        ({"strategy": BuysOnce, "sizer": "FixedSise"}, 'Did you mean "FixedSize"'),
        ({"strategy": BuysOnce, "sizer": {"use": "FixedSize", "stak": 3}}, 'Did you mean "stake"'),
        ({"strategy": BuysOnce, "analyzers": [int]}, "is no analyzer"),
    ],
)
def test_a_mistake_in_a_model_is_named(keys, message):
    study = study_of().add("momentum", "momentum").add("plain", strategy=BuysOnce)
    with pytest.raises(plugfolio.InputError, match=message):
        study.add("m", **keys)
