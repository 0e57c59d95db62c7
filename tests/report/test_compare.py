import pandas as pd
import pytest

from plugfolio import InputError, Result, compare
from plugfolio.cli.compare import compare as compare_command
from plugfolio.evaluation.verdict import judge
from plugfolio.result.record import DataRecord
from tests.report.made_up import made_up


def test_runs_under_the_same_conditions_share_one_baseline():
    first, second = made_up(["ridge", "arima"]), made_up(["ridge", "grnn"], seed=1)
    both = compare({"may": first, "june": second})
    names = ["ridge (may)", "arima", "buy-and-hold", "ridge (june)", "grnn"]
    assert list(both.metrics.index) == list(both.equity) == names
    assert both.orders["name"].value_counts().to_dict() == dict.fromkeys(names, 1500)
    assert both.equity["ridge (june)"].tolist() == second.equity["ridge"].tolist()
    assert not judge(both).cautions


def test_the_p_value_allows_for_the_other_runs():
    runs = [made_up(lead_p_adjusted=0.03, seed=seed) for seed in (0, 1)]
    assert [judge(result).grade for result in (*runs, compare(runs))] == [
        "convincing",
        "convincing",
        "unproven",
    ]


def dearer(result):
    result.record.study["account"]["slippage_bps"] = 50
    return result


def other_members(result):
    result.equity.iloc[1:, -1] *= 1.01
    return result


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        (lambda: made_up(bars=400), "dates"),
        (lambda: made_up(cash=5e4), "cash"),
        (lambda: dearer(made_up()), "costs or rules (slippage_bps)"),
        (lambda: other_members(made_up()), "what their baselines earned"),
    ],
)
def test_runs_that_differ_say_so_and_keep_their_own_baselines(other, difference):
    second = other()
    both = compare([made_up(), second])
    assert judge(both).cautions[0].startswith(f"These runs differ in {difference}.")
    assert both.run["models"]["ridge (run 2)"]["baseline"] == "buy-and-hold (run 2)"
    pd.testing.assert_series_equal(
        both.equity["buy-and-hold (run 2)"].dropna(),
        second.equity["buy-and-hold"],
        check_names=False,
        check_freq=False,
    )


def test_only_the_simulated_run_is_called_simulated():
    real, simulated = made_up(["best"]), made_up(["other"], dsr=0.1)
    simulated.record.data = DataRecord(simulated=True, fingerprint="other")
    verdict = judge(compare({"real": real, "toy": simulated}))
    assert "simulated" not in verdict.headline
    assert verdict.cautions[1].startswith("The market in toy is simulated")


def test_the_command_compares_folders(tmp_path, capsys):
    folders = [tmp_path / "short", tmp_path / "long"]
    for folder, bars in zip(folders, (30, 60), strict=True):
        made_up(["ridge"], bars).save(folder)
    compare_command(folders, tmp_path / "both")
    assert "These runs differ in dates" in capsys.readouterr().out
    assert Result.load(tmp_path / "both").equity.count().to_dict() == {
        "ridge (short)": 30,
        "buy-and-hold (short)": 30,
        "ridge (long)": 60,
        "buy-and-hold (long)": 60,
    }
    with pytest.raises(InputError, match="holds one of the runs"):
        compare_command(folders, folders[0])
    with pytest.raises(InputError, match="itself a comparison"):
        compare([folders[0], tmp_path / "both"])
    with pytest.raises(InputError, match="at least two"):
        compare(folders[0])
