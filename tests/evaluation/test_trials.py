import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import plugfolio
from plugfolio.evaluation.significance import Moments, luckiest_sharpe
from plugfolio.evaluation.trials import Trial, count_trials, log_path, logged_trials
from plugfolio.home import records_folder
from plugfolio.host.registry import Registry
from plugfolio.plugins.plugin import build
from plugfolio.study.record import plain

MARKET = plugfolio.simulate(8, 200, events=True)
RELEASED = Path(__file__).parents[1] / "released" / "c1c9aa6"


def lead(sharpe, bars=100):
    return Moments(sharpe, 0, 3, bars)


def tried(market=MARKET, log=True, bars=100, **sharpes):
    trials = {name: Trial(name, lead(sharpe, bars)) for name, sharpe in sharpes.items()}
    return count_trials(market, trials, log)


def test_trials_add_up_across_runs_and_a_rerun_counts_once():
    tried(a=0.15, b=0.0)
    trials = tried(b=0.0, c=0.075, failed=np.nan)
    assert trials.count == 4
    # Over 100 bars the leads are 1.5, 0 and 0.75 standard errors.
    assert trials.hurdle == pytest.approx(luckiest_sharpe(4, 0.75**2))


def test_a_short_wild_trial_raises_the_bar_as_one_trial_and_no_more():
    six_years = lead(0.06, 1500)
    alone = tried(bars=1500, long=0.06).deflated_sharpe(six_years)
    after = tried(bars=24, crash=-0.5).deflated_sharpe(six_years)
    assert norm.ppf(alone) - norm.ppf(after) == pytest.approx(0.52, abs=0.01)


def test_a_crowd_of_near_copies_does_not_hide_separate_trials():
    rng = np.random.default_rng(0)
    separate = tried(**{f"s{n}": rng.normal(0, 0.1) for n in range(10)}).hurdle
    assert tried(**{f"c{n}": 0.0 for n in range(1000)}).hurdle > separate


def test_the_best_of_many_trials_of_mixed_lengths_seldom_passes_on_noise():
    rng, passed = np.random.default_rng(0), []
    for _ in range(200):
        leads = [Moments.of(rng.normal(size=bars)) for bars in rng.choice([30, 250, 1000], 12)]
        trials = count_trials(MARKET, {n: Trial("", one) for n, one in enumerate(leads)}, False)
        passed.append(max(map(trials.deflated_sharpe, leads)) > 0.95)
    assert np.mean(passed) <= 0.05


def test_the_data_is_recognised_after_days_are_appended_and_prices_rescaled():
    tried(MARKET.cut(190), a=0.1)
    rescaled = MARKET.with_columns({"raw_close": MARKET.array("raw_close") / 3})
    assert tried(rescaled, b=0.1).count == 2


def test_other_data_has_its_own_count():
    tried(a=0.1)
    assert tried(plugfolio.simulate(8, 200, seed=1), b=0.1).count == 1


def test_runs_at_once_lose_no_trial():
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda n: tried(**{str(n): n}).count, range(12))
    assert sorted(counts) == list(range(1, 13))


def test_the_log_can_be_turned_off():
    assert tried(log=False, a=0.1, b=0.2).count == 2
    assert not records_folder().exists()


def test_a_folder_that_cannot_be_written_costs_only_a_note():
    records_folder().write_text("a file in the folder's place")
    trials = tried(a=0.1, b=0.2)
    assert trials.count == 2
    assert "only this run's trials" in trials.notes[0]


def test_a_newer_log_is_left_alone():
    tried(a=0.1)
    with closing(sqlite3.connect(log_path())) as log:
        log.execute("PRAGMA user_version = 3")
        assert "newer version" in tried(b=0.1).notes[0]
        assert log.execute("SELECT identity FROM trials").fetchall() == [("a",)]


def test_a_format_1_log_keeps_every_trial_and_knows_a_rerun():
    def rows():
        with closing(sqlite3.connect(log_path())) as log:
            return log.execute("SELECT data, identity, sharpe FROM trials").fetchall()

    records_folder().mkdir(parents=True)
    shutil.copyfile(RELEASED / "trials.sqlite", log_path())
    before = rows()

    assert len(logged_trials()) == len(before) == 10 and rows() == before
    study = plugfolio.Study.from_file(RELEASED / "study.toml")
    assert set(study.run(jobs=1).metrics["trials"].dropna()) == {10}
    plugfolio.Study.from_file(RELEASED / "sweep.toml").sweep(jobs=1)
    assert len(logged_trials()) == 10

    other = {"features": [{"use": "technical", "only": ["rsi_20"]}], "forecaster": "ridge"}
    assert study.with_settings({"models": {"other": other}}).run().metrics["trials"].max() == 11


def test_every_released_plugin_is_recorded_as_it_was_so_that_its_trials_keep_their_identity():
    registry = Registry()
    for kind, released in json.loads((RELEASED / "plugins.json").read_bytes()):
        if not registry.find(kind, released["use"]).missing:
            # The recurrent networks' default has changed, and with it their results.
            given = {"rows": released["rows"]} if "epochs" in released else {}
            plugin = build(kind, {"use": released["use"], **given}, registry)
            assert repr(plain(plugin)) == repr(released)
    by_sector = build("reducer", {"use": "neutralise", "by": "sector"}, registry)
    assert plain(by_sector)["by"] == ["sector"]


def test_the_command_shows_and_clears_the_trials_on_one_studys_data(cli):
    Path("study.toml").write_text('data = "prices.csv"')
    MARKET.frame("close").to_csv("prices.csv")
    tried(plugfolio.load("prices.csv"), mine=0.2, other=np.nan)
    tried(plugfolio.simulate(3, 50), elsewhere=0.1)

    shown = " ".join(cli("trials", "study.toml").out.split())
    assert "2 trials" in shown and "100 2.00 mine" in shown and "elsewhere" not in shown
    assert "Cleared 2 trials" in cli("trials", "study.toml", "--clear").out
    assert logged_trials()["name"].tolist() == ["elsewhere"]
    assert "Cleared 1 trial" in cli("trials", "--clear").out
    assert "0 trials" in cli("trials").out
