import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import plugfolio
from plugfolio import home
from plugfolio.cache import Cache
from plugfolio.home import cache_folder
from plugfolio.host.registry import Registry
from plugfolio.plugins.identity import cache_key, identity
from plugfolio.plugins.plugin import build
from plugfolio_plugins.baselines import Momentum
from tests.walkforward.dropped_in import fitting_processes, write_plugin

MARKET = plugfolio.simulate(8, 300, events=True)


@pytest.fixture
def folder(tmp_path):
    return write_plugin(tmp_path)


def study_in(folder, market=MARKET, days=5, **settings):
    study = plugfolio.Study(market, plugins=[folder], refit=50, **settings)
    return study.add("mine", {"use": "logged", "folder": str(folder), "days": days})


def fits_and_scores(folder, *arguments, cache=True, **settings):
    before = len(fitting_processes(folder))
    scores = study_in(folder, *arguments, **settings).signals(jobs=1, cache=cache)["mine"].scores
    return len(fitting_processes(folder)) - before, scores


def test_cold_warm_and_shuffled_runs_make_the_same_trades(folder):
    prices = MARKET.frame("close").stack().dropna().rename("close").reset_index()
    runs, fits = [study_in(folder, prices).run(jobs=1)], len(fitting_processes(folder))
    runs += [study_in(folder, p).run(jobs=1) for p in (prices, prices.sample(frac=1))]

    assert len(fitting_processes(folder)) == fits
    for run in runs[1:]:
        pd.testing.assert_frame_equal(run.orders, runs[0].orders)
        assert run.run["models"]["mine"]["audit"] == runs[0].run["models"]["mine"]["audit"]


def test_a_new_strategy_or_cost_refits_nothing(folder):
    fits_and_scores(folder)

    assert fits_and_scores(folder, strategy={"k": 2}, commission_bps=20)[0] == 0


@pytest.mark.parametrize(
    "change",
    [
        {"days": 6},
        {"seed": 1},
        {"horizon": 2},
        {"market": plugfolio.simulate(8, 300)},
        {"cache": False},
    ],
)
def test_other_settings_or_data_refit(folder, change):
    fits_and_scores(folder)

    assert fits_and_scores(folder, **change)[0] == 3


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("logged.py", "self.scale_ * trailing", "self.scale_ *-trailing"),
        ("signal_helpers.py", "+market", "-market"),
        ("scale.txt", "1", "-9"),
    ],
)
def test_editing_the_plugin_its_module_or_its_data_recomputes(folder, file, old, new):
    _, before = fits_and_scores(folder)
    (folder / file).write_text((folder / file).read_text().replace(old, new))
    fits, after = fits_and_scores(folder)

    assert fits == 3
    np.testing.assert_array_equal(np.sign(after), -np.sign(before))


def test_code_edited_after_it_was_imported_is_not_cached_as_the_new_code(folder):
    stale = study_in(folder)
    helpers = folder / "signal_helpers.py"
    helpers.write_text(helpers.read_text().replace("+market", "-market"))
    os.utime(helpers)
    old = stale.signals(jobs=1)["mine"].scores

    np.testing.assert_array_equal(fits_and_scores(folder)[1], -old)


def test_a_scripts_own_object_is_never_served_from_the_cache():
    sign = [1]

    class ReadsAVariable:
        def forecast(self, panel, start):
            return sign[0] * panel.market.array("returns")[start:]

    study = plugfolio.Study(MARKET).add("mine", ReadsAVariable())
    before = study.signals(jobs=1)["mine"].scores
    sign[0] = -1

    np.testing.assert_array_equal(study.signals(jobs=1)["mine"].scores, -before)


def test_a_plugin_that_does_not_declare_it_is_not_cached_and_a_slow_one_is_told_how(
    folder, monkeypatch
):
    plugin = folder / "logged.py"
    plugin.write_text(plugin.read_text().replace("cacheable = True", ""))
    monkeypatch.setattr("plugfolio.walkforward.job._SECONDS_WORTH_CACHING", 0)
    fits_and_scores(folder)

    assert fits_and_scores(folder)[0] == 3
    assert "`cacheable = True`" in " ".join(str(study_in(folder).run(jobs=1)).split())


class Mine(Ridge):
    pass


@pytest.mark.parametrize(
    ("forecaster", "is_cached"),
    [
        ("ridge", True),
        (Ridge(), True),
        (make_pipeline(FunctionTransformer(np.tanh), Ridge()), True),
        (make_pipeline(FunctionTransformer(lambda rows: rows), Ridge()), False),
        (Mine(), False),
        (type("Subclass", (Momentum,), {"__module__": __name__})(), False),
    ],
)
def test_only_installed_code_is_cached_without_a_word(forecaster, is_cached):
    assert (cache_key(build("forecaster", forecaster, Registry())) is not None) == is_cached


def test_plugins_are_the_same_if_their_code_and_settings_are():
    def of(choice):
        return identity(build("forecaster", choice, Registry()))

    assert of(Ridge(2)) == of(Ridge(2)) != of(Ridge(3))
    assert (
        of("momentum") == of({"use": "momentum", "days": 20}) != of({"use": "momentum", "days": 5})
    )
    first, second = (lambda panel, start: 1), (lambda panel, start: 2)
    assert of(first) == of(first) != of(second)


def test_a_read_only_install_with_no_home_gives_numba_a_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PLUGFOLIO_HOME", str(tmp_path / "file"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")
    monkeypatch.setattr("os.access", lambda *_: False)
    monkeypatch.delitem(sys.modules, "numba", raising=False)
    home.place_compiled_code()

    assert Path(os.environ["NUMBA_CACHE_DIR"]).is_dir()


def test_a_damaged_entry_or_index_is_a_miss_and_the_cache_recovers():
    Cache().put("large", bytes(range(256)) * 1000)
    (entry,) = cache_folder().rglob("*.val")
    entry.write_bytes(entry.read_bytes()[:5000] + b"?" + entry.read_bytes()[5001:])
    assert Cache().get("large") is None

    next(cache_folder().rglob("cache.db")).write_bytes(b"not a database" * 100)
    assert Cache().get("large") is None
    Cache().put("large", 1)
    assert Cache().get("large") == 1


def test_the_cache_drops_what_was_used_longest_ago():
    cache = Cache(most_bytes=4_500_000)
    for key in "abcd":
        cache.put(key, bytes(1_000_000))
    cache.get("a")
    cache.put("e", bytes(1_000_000))

    assert [key for key in "abcde" if cache.get(key)] == ["a", "d", "e"]


def test_caches_that_share_a_folder_never_see_half_a_value():
    def churn(fill):
        store, seen = Cache(most_bytes=300_000), set()
        for turn in range(100):
            store.put(str(turn % 4), bytes([fill]) * 100_000)
            seen.add(store.get(str((turn + 3) % 4)))
        return seen

    with ThreadPoolExecutor(2) as pool:
        seen = set().union(*pool.map(churn, [1, 2]))

    assert set() < seen - {None} <= {b"\x01" * 100_000, b"\x02" * 100_000}


def test_a_cache_that_cannot_be_written_costs_no_result(folder, monkeypatch):
    monkeypatch.setenv("PLUGFOLIO_HOME", str(folder / "scale.txt"))

    assert fits_and_scores(folder)[0] == 3
