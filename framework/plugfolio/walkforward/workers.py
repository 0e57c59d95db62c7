"""Runs tasks on this machine's cores: on threads where that helps, and else in processes."""

from __future__ import annotations

import io
import os
import queue
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import joblib
from joblib.externals.loky import ProcessPoolExecutor, process_executor
from threadpoolctl import threadpool_limits

from plugfolio.errors import PlugfolioError, PluginError
from plugfolio.features.panel import Panel
from plugfolio.host import folders
from plugfolio.plugins.identity import own_modules
from plugfolio.walkforward.task import FoldOutput, Task

Outcome = FoldOutput | PlugfolioError

# A worker takes a second or two to start, so by default a study that is over sooner starts none.
_SECONDS_BEFORE_WORKERS = 1.0
_SECONDS_BETWEEN_LOOKS = 0.5
_MOST_DEFAULT_JOBS = 8
_PICKLING = threading.Lock()


def one_thread() -> threadpool_limits:
    """Hold BLAS and OpenMP to one thread, since their sums depend on how many there are."""
    import_module("scipy.linalg")  # It has a BLAS of its own, which must be loaded to be limited.
    return threadpool_limits(1)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A memoised function goes by name, which a worker may not know.
        if isinstance(value, type(_mapped)) and value.__module__ in {
            "__main__",
            *folders.dropped_in,
        }:
            return _memoised, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _memoised(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def packed(task: Task) -> bytes:
    """The task as bytes, carrying the code of plugins that a worker has not installed."""
    with _PICKLING:
        modules = [sys.modules[name] for name in own_modules(task.model.fitted_plugins)]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            packages = {m.__name__: list(m.__path__) for m in modules if hasattr(m, "__path__")}
            payload = io.BytesIO()
            _Pickler(payload).dump((task.for_worker(), folders.search_path, packages))
            return payload.getvalue()
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


def unpacked(payload: bytes) -> Task:
    task, search_path, packages = cloudpickle.loads(payload)
    # So that a plugin can still import its neighbours as it works.
    sys.path.extend(folder for folder in search_path if folder not in sys.path)
    for name, path in packages.items():
        if name not in sys.modules and "." not in name and find_spec(name) is None:
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__path__ = path
    one_thread()
    return task


def crashed(task: Task) -> PluginError:
    plugins = ", ".join(map(str, task.model.fitted_plugins))
    return PluginError(
        f"A worker died in fold {task.fold.number} while running the {plugins}. "
        "If memory ran out, use fewer jobs."
    )


class Workers:
    """`jobs` lanes that take tasks from one queue. None picks the number of cores."""

    def __init__(self, jobs: int | None = None) -> None:
        self._eager = jobs is not None and jobs > 1
        self._jobs = jobs or min(joblib.cpu_count(), _MOST_DEFAULT_JOBS)
        self._processes: dict[int, ProcessPoolExecutor] = {}
        self._lock = threading.RLock()
        self._folder: Path | None = None

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._jobs = 0
            for process in self._processes.values():
                process.shutdown(kill_workers=True)
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)

    def run(
        self, panel: Panel, tasks: list[Task], is_wanted: Callable[[Task], bool]
    ) -> Iterator[tuple[Task, Outcome | None]]:
        """Each task with its outcome as it finishes, or with None if it was no longer wanted."""
        batch = _Batch(panel, tasks, is_wanted)
        try:
            # An explicit number of jobs keeps plugins out of this process, and so their crashes.
            for lane in range(0 if self._eager else 1, min(self._jobs, len(tasks))):
                threading.Thread(target=self._serve, args=(lane, batch), daemon=True).start()
            for _ in tasks:
                if not self._eager and batch.finished.empty() and (own := batch.take()):
                    batch.complete(own, _run_here)
                task, outcome = batch.finished.get()
                if not isinstance(outcome, Outcome | None):
                    raise outcome
                yield task, outcome
        finally:
            batch.close()

    def _serve(self, lane: int, batch: _Batch) -> None:
        while task := batch.take(lambda task: task.model.suits_threads):
            batch.complete(task, _run_here)
        if not self._eager:
            if batch.closed.wait(0 if lane in self._processes else _SECONDS_BEFORE_WORKERS):
                return
            # Take no task before the worker is warm: the first lane may finish them all sooner.
            with suppress(Exception):
                self._submit(lane, batch, _warm_up, packed(batch.waiting[-1]))
        while task := batch.take():
            batch.complete(task, lambda task, _: self._run_apart(lane, batch, task))

    def _run_apart(self, lane: int, batch: _Batch, task: Task) -> Outcome:
        try:
            payload = packed(task)
        except (TypeError, cloudpickle.pickle.PicklingError):
            return _run_here(task, batch.panel)
        try:
            return self._submit(lane, batch, _run_packed, payload)
        except ImportError:  # It holds something that only this process can name.
            return _run_here(task, batch.panel)
        except BrokenExecutor:
            del self._processes[lane]
            return crashed(task)

    def _submit(self, lane: int, batch: _Batch, work: Callable[..., Any], payload: bytes) -> Any:
        with self._lock:
            if lane >= self._jobs:
                raise BrokenExecutor
            self._folder = self._folder or Path(tempfile.mkdtemp(prefix="plugfolio-"))
            if lane not in self._processes:
                # Ctrl-C is for the main process, which then stops its workers.
                self._processes[lane] = ProcessPoolExecutor(
                    1, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
                )
                self._processes[lane].submit(_settle_in, os.getpid(), self._folder)
            if batch.file is None:
                file = self._folder / f"panel-{len(list(self._folder.iterdir()))}"
                joblib.dump(batch.panel, file)
                batch.file = file
            future = self._processes[lane].submit(work, payload, batch.file)
        return future.result()


class _Batch:
    """The tasks on one panel, as the lanes share them."""

    def __init__(self, panel: Panel, tasks: list[Task], is_wanted: Callable[[Task], bool]) -> None:
        self.panel, self.waiting = panel, list(tasks)
        self.file: Path | None = None
        self.finished: queue.SimpleQueue[tuple[Task, Any]] = queue.SimpleQueue()
        self.closed = threading.Event()
        self._is_wanted = is_wanted
        self._lock = threading.Lock()

    def take(self, suits: Callable[[Task], bool] = lambda _: True) -> Task | None:
        with self._lock:
            if task := next(filter(suits, self.waiting), None):
                self.waiting.remove(task)
            return task

    def complete(self, task: Task, run: Callable[[Task, Panel], Outcome]) -> None:
        try:
            self.finished.put((task, run(task, self.panel) if self._is_wanted(task) else None))
        except Exception as error:  # Raised again by the caller, who would otherwise wait for ever.
            self.finished.put((task, error))

    def close(self) -> None:
        with self._lock:
            self.waiting.clear()
        self.closed.set()


def _run_here(task: Task, panel: Panel) -> Outcome:
    # OpenMP's limit holds for one thread only.
    with threadpool_limits(1, user_api="openmp"):
        return task.run(panel)


def _settle_in(parent: int, folder: Path) -> None:
    """Make this worker last as long as its run, and no longer."""
    # loky replaces a worker that grows by 300 MB, as one does on a large fold.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize

    def watch() -> None:
        # A run that is killed cannot stop its workers or delete their files.
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    if os.name == "posix":  # Elsewhere an orphan keeps its parent's number.
        threading.Thread(target=watch, daemon=True).start()


@lru_cache(maxsize=1)
def _mapped(file: Path) -> Panel:
    return joblib.load(file, mmap_mode="r")


def _warm_up(payload: bytes, file: Path) -> None:
    unpacked(payload)
    _mapped(file)


def _run_packed(payload: bytes, file: Path) -> Outcome:
    return unpacked(payload).run(_mapped(file))
