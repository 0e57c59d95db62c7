import ctypes
import faulthandler
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import backtrader as bt
import dask
import distributed
import lightgbm
import numpy as np
import psutil
import pytest

import plugfolio
from plugfolio.walkforward.cluster import on_cluster
from tests.walkforward.dropped_in import fitting_processes, write_plugin

MARKET = plugfolio.simulate(8, 300, events=True)
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
}


def study_in(folder, **settings):
    study = plugfolio.Study(MARKET, plugins=[folder], refit=15)
    return study.add("mine", {"use": "logged", "folder": str(folder), **settings})


def test_a_dropped_in_plugin_gives_the_serial_result_on_workers(tmp_path):
    study = study_in(write_plugin(tmp_path))
    spawned = study.signals(jobs=2, cache=False)["mine"].scores
    processes = set(fitting_processes(tmp_path))

    assert len(processes) == 2 and os.getpid() not in processes
    np.testing.assert_array_equal(spawned, study.signals(jobs=1, cache=False)["mine"].scores)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("interrupted", [True, False])
def test_a_stopped_run_leaves_no_worker_file_or_traceback(tmp_path, interrupted):
    folder, temporary = write_plugin(tmp_path), tmp_path / "temporary"
    temporary.mkdir()
    MARKET.frame("close").to_csv(folder / "prices.csv")
    (folder / "study.toml").write_text(
        'data = "prices.csv"\nplugins = ["."]\nrefit = 15\n'
        '[models.mine]\nforecaster = { use = "logged", folder = ".", pause = 60 }'
    )
    # A test runner in the background passes on an ignored Ctrl-C.
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from plugfolio.cli.app import main; main()"
    )
    run = subprocess.Popen(
        [sys.executable, "-c", script, "run", "study.toml", "--jobs", "2"],
        cwd=folder,
        env={**os.environ, "TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    while len(fitting_processes(folder)) < 2 and run.poll() is None:
        time.sleep(0.05)
    os.killpg(run.pid, signal.SIGINT) if interrupted else run.kill()

    # The pipe stays open for as long as any worker lives.
    assert b"Traceback" not in run.communicate(timeout=30)[1]
    assert not list(temporary.iterdir())


def test_a_plugin_that_kills_its_worker_loses_only_its_own_model(tmp_path):
    study = study_in(write_plugin(tmp_path), dies_from=280).add("other", "momentum")

    with pytest.warns(UserWarning, match='died with exit status 1 .* forecaster "logged"'):
        result = study.run(jobs=2)

    assert list(result.failures) == ["mine"]
    assert "other" in result.metrics.index


class Segfaults:
    uses_features = False

    def forecast(self, panel, start):
        faulthandler.disable()
        ctypes.string_at(0)


def runs_out_of_memory(market):
    os.kill(os.getpid(), signal.SIGKILL)  # As the kernel ends such a process.


class Exits(bt.Strategy):
    def next(self):
        os._exit(3)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_by_default_a_crash_of_any_kind_of_plugin_costs_only_its_own_model():
    study = plugfolio.Study(MARKET).add("a", Segfaults()).add("good", "momentum")
    study.add("b", "ridge", features=[runs_out_of_memory]).add("c", strategy=Exits)

    with pytest.warns(UserWarning):
        result = study.run()

    assert "good" in result.metrics.index
    assert 'by SIGSEGV while running the forecaster "Segfaults"' in result.failures["a"]
    assert 'by SIGKILL while running the feature "runs_out_of_memory"' in result.failures["b"]
    assert 'exit status 3 while running the strategy "Exits"' in result.failures["c"]


@pytest.mark.parametrize("jobs", [None, 1])
def test_a_plugin_that_changes_folder_leaves_the_runs_alone(tmp_path, jobs):
    def wanders(market):
        os.chdir(tmp_path)
        return market.array("returns")

    folder = Path.cwd()
    plugfolio.Study(MARKET).add("m", "ridge", features=[wanders]).signals(jobs=jobs)

    assert Path.cwd() == folder


def test_workers_need_no_temporary_disk(tmp_path, monkeypatch):
    study = study_in(write_plugin(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scale.txt"))

    assert np.isfinite(study.signals(jobs=2, cache=False)["mine"].scores).any()


def test_a_worker_may_use_threads_that_the_script_has_used():
    rows = np.random.default_rng(0).normal(size=(500, 3))
    estimator = lightgbm.LGBMRegressor(n_estimators=2, n_jobs=2, verbosity=-1).fit(rows, rows[:, 0])
    study = plugfolio.Study(MARKET, features=["ohlcv"]).add("m", estimator)

    assert np.isfinite(study.signals(jobs=2)["m"].scores).any()


def test_where_there_is_no_fork_a_worker_is_sent_its_fold_and_its_code(tmp_path, monkeypatch):
    study = study_in(write_plugin(tmp_path))
    serial = study.signals(jobs=1, cache=False)["mine"].scores
    monkeypatch.setattr("plugfolio.walkforward.workers.can_fork", lambda: False)
    monkeypatch.setattr("plugfolio.walkforward.runner.default_jobs", lambda: 1)

    np.testing.assert_array_equal(study.signals(cache=False)["mine"].scores, serial)
    assert len(set(fitting_processes(tmp_path))) == 2


def test_a_scheduler_that_is_lost_midway_is_a_plain_error(monkeypatch):
    monkeypatch.setattr("plugfolio.walkforward.cluster._SECONDS_TO_CONNECT", 1)
    here = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "1s"})
    with impatient, distributed.LocalCluster(**here, **LOOPBACK) as cluster:
        results = on_cluster(cluster.scheduler_address, [partial(time.sleep, 0.1)] * 9, bool)
        next(results)
        cluster.sync(cluster.scheduler.close)
        with pytest.raises(plugfolio.InputError, match=r"scheduler at .* was lost"):
            list(results)


def test_a_cluster_that_loses_a_worker_midway_gives_the_serial_result(tmp_path):
    plugins = tmp_path / "plugins"
    plugins.mkdir()
    write_plugin(plugins)
    serial = study_in(plugins).run(jobs=1, cache=False)
    serial_fits, killed = len(fitting_processes(plugins)), []

    def kill_a_worker():
        for _ in range(1200):
            if len(workers := fitting_processes(plugins)[serial_fits:]) >= 3:
                killed.append(workers[-1])
                psutil.Process(workers[-1]).kill()
                return
            time.sleep(0.05)

    study = study_in(plugins, pause=0.2)
    # The workers must get the code from us, as they would on another machine.
    for module in plugins.glob("*.py"):
        module.unlink()
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        threading.Thread(target=kill_a_worker, daemon=True).start()
        remote = study.run(scheduler=cluster.scheduler_address, cache=False)

    assert killed and os.getpid() not in killed
    assert remote.signals.equals(serial.signals)
    assert remote.equity.equals(serial.equity)


def test_a_scheduler_that_does_not_answer_is_a_plain_error(monkeypatch):
    monkeypatch.setattr("plugfolio.walkforward.cluster._SECONDS_TO_CONNECT", 0.3)
    # Bound but not listening, so that the port is ours and nothing answers on it.
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(plugfolio.InputError, match="No Dask scheduler answers"):
            plugfolio.Study(MARKET).add("m", "momentum").run(scheduler=address)
