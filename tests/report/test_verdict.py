import numpy as np
import pandas as pd
import pytest

from plugfolio.evaluation.verdict import awaiting_audit, judge
from plugfolio.result.formats import chance
from plugfolio.result.record import AuditRecord, ModelRecord, SweepRecord
from tests.report.made_up import AWKWARD, made_up


def with_returns(**annual):
    result = made_up([name for name in annual if name != "hold"])
    for name, value in annual.items():
        result.metrics.loc["buy-and-hold" if name == "hold" else name, "arr"] = value
    return result


def test_a_lead_that_passes_every_check_is_convincing():
    verdict = judge(with_returns(a=0.15, b=0.02, hold=0.05))
    assert verdict.headline == (
        "a beat buy-and-hold by 10.0% a year, and luck is an unlikely explanation."
    )
    assert verdict.grades == {"a": "convincing", "b": "behind"}
    assert "Of 2 models, 1 finished ahead" in verdict.summary


@pytest.mark.parametrize(
    ("figures", "doubt"),
    [
        ({"lead_p": 0.01, "lead_p_adjusted": 0.06}, "could be luck"),
        ({"dsr": 0.949}, "could be luck"),
        ({"random_rank": 0.9}, "could be luck"),
        ({"suspect_share": 0.6}, "suspect data"),
        ({"lead_p_adjusted": np.nan}, "luck was not ruled out"),
        ({"dsr": np.nan}, "luck was not ruled out"),
        ({"skill": 0.3, "skill_limit": 0.2}, "too good to be true"),
    ],
)
def test_one_doubt_is_enough(figures, doubt):
    verdict = judge(made_up(**figures))
    assert set(verdict.grades.values()) == {"unproven"}
    assert doubt in verdict.headline


def test_an_interval_that_spans_zero_could_be_luck():
    result = made_up()
    result.tables["intervals"]["low"] = -0.01
    assert "could be luck" in judge(result).headline


def test_forecasts_that_nothing_probed_are_not_convincing():
    result = made_up(["imported"])
    result.record.models["imported"] = ModelRecord(audit={"probes": 0})
    assert "not audited for look-ahead" in judge(result).headline


@pytest.mark.parametrize(
    ("audit", "doubt", "awaits"),
    [
        ({"full": False}, "not fully audited", ["a"]),
        ({"doubted": True}, "not audited for look-ahead", []),
        ({"doubted": True, "on_levels": True}, "restated for later splits", []),
    ],
)
def test_only_a_clean_full_audit_convinces(audit, doubt, awaits):
    result = made_up(["a"])
    result.record.models["a"].audit = AuditRecord(**{"probes": 6, "full": True} | audit)
    assert doubt in judge(result).headline
    assert awaiting_audit(result) == awaits


@pytest.mark.parametrize(("worst", "grade"), [(0.01, "convincing"), (-0.01, "unproven")])
def test_a_lead_must_hold_from_every_starting_bar(worst, grade):
    result = made_up(["a"])
    result.tables["starts"] = pd.DataFrame({"name": "a", "lead": [0.3, worst, 0.2]})
    assert judge(result).grade == grade


@pytest.mark.parametrize(
    ("pbo", "ahead", "grade"),
    [(0.1, 3, "convincing"), (0.6, 3, "unproven"), (0.6, 8, "convincing")],
)
def test_overfitting_counts_unless_every_variant_has_a_lead(pbo, ahead, grade):
    result = made_up(["walk-forward"])
    result.record.sweep = SweepRecord(variants=8, rivals=8, pbo=pbo, ahead=ahead)
    assert judge(result).grade == grade


def test_a_model_that_never_traded_is_not_the_best_of_several():
    result = with_returns(idle=0.0, busy=-0.1, hold=-0.2)
    result.metrics["turnover"] = [0, 3, 0.1]
    verdict = judge(result)
    assert verdict.headline.startswith("busy beat") and verdict.grades["idle"] == "behind"


def test_a_short_test_is_neither_convincing_nor_annualised():
    result = made_up(["a"], bars=40)
    result.metrics["cr"] = [0.07, 0.03]
    assert judge(result).headline == (
        "a beat buy-and-hold by 4.0% over 40 bars, but that could be luck."
    )


def test_a_sound_lead_is_named_before_a_larger_lucky_one():
    result = with_returns(lucky=0.5, sound=0.2, hold=0.1)
    result.metrics.loc["lucky", "dsr"] = 0.5
    assert judge(result).headline.startswith("sound beat")


@pytest.mark.parametrize("best", [0.04, 0.0501, np.nan])
def test_no_lead_is_said_plainly(best):
    assert judge(with_returns(a=best, b=-0.1, hold=0.05)).headline == "No model beat buy-and-hold."


def test_a_simulated_market_is_in_the_headline():
    result = made_up()
    result.record.data.simulated = True
    assert "on this simulated market" in judge(result).headline


def test_failed_and_leaking_models_are_named_and_not_ranked(tmp_path):
    result = made_up([])
    result.record.models = {
        "peek": ModelRecord(status="leak", error="peek read tomorrow's close."),
        "crash": ModelRecord(status="failed", error="ZeroDivisionError"),
    }
    verdict = judge(result)
    assert verdict.headline == "No model has a result."
    assert verdict.cautions == [
        "Looked ahead, and so not ranked: peek.",
        "Failed, and so not ranked: crash.",
    ]
    assert result.failures == {"peek": "peek read tomorrow's close.", "crash": "ZeroDivisionError"}
    assert "ZeroDivisionError" in result.save(tmp_path).read_text(encoding="utf-8")


def test_a_probability_is_never_rounded_up():
    assert [chance(p) for p in (0.9499, 0.95, 0.29, 1, np.nan)] == [
        "94%",
        "95%",
        "29%",
        ">99%",
        "n/a",
    ]


def test_the_terminal_shows_names_as_they_are():
    text = repr(made_up([*AWKWARD, "[/red]", "a\x1b[2Jb"]))
    assert all(name in text for name in [*AWKWARD, "[/red]"])
    assert "\x1b" not in text


def test_the_terminal_gives_the_convention_and_the_reason_for_a_gap():
    text = " ".join(repr(made_up(sharpe=np.nan)).split())
    assert "sample deviation, annualised at 252 bars a year" in text
    assert "n/a for Sharpe: the account's value never varied" in text
    assert "nan" not in text
