"""Runs work in other processes, where a plugin can crash or change folder and harm nothing."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from types import ModuleType
from typing import Any, TypeVar

import joblib
from joblib.externals.loky.backend import get_context
from threadpoolctl import ThreadpoolController

from plugfolio.errors import InputError, PlugfolioError, PluginError
from plugfolio.host import folders
from plugfolio.plugins.identity import own_modules
from plugfolio.walkforward.calls import globals_restored
from plugfolio.walkforward.copies import Snapshot

_Value = TypeVar("_Value")
Work = Callable[[], _Value]

_MOST_DEFAULT_JOBS = 8
# Their threads do not survive a fork.
_UNFORKABLE = ("polars", "jax", "tensorflow", "duckdb")
# In a forked worker, the work of its pool.
_inherited: Sequence[Work[Any]] = ()


class WorkerDied(Exception):
    """A worker's process ended in the middle of its work. The text says how."""

    def blaming(self, who: str) -> PluginError:
        return PluginError(
            f"A worker died {self} while running the {who}. If memory ran out, use fewer jobs."
        )


def default_jobs() -> int:
    return min(int(joblib.cpu_count()), _MOST_DEFAULT_JOBS)


def here(work: Work[_Value]) -> _Value:
    """Run `work` in this process, as a worker would."""
    # Sums in BLAS and OpenMP depend on the number of threads.
    with globals_restored(), _thread_pools(len(sys.modules)).limit(limits=1):
        return work()


def attempt(work: Work[_Value]) -> _Value | PlugfolioError:
    """As `here`, but a plugin's failure is returned, so that other models go on."""
    try:
        return here(work)
    except PlugfolioError as error:
        return error
    finally:
        sys.stdout.flush()  # A worker is killed with no chance to.


def apart(work: Work[_Value], who: str) -> _Value:
    """Run `work` in a process of its own. If that dies, the error names `who`."""
    return _unless_failed(*_from_processes([work], 1, who))


def side_by_side(works: Sequence[Work[_Value]], jobs: int, who: str) -> list[_Value]:
    """As `outcomes`, but the first error is raised."""
    with closing(outcomes(works, jobs, who)) as found:
        return [_unless_failed(outcome) for outcome in found]


def outcomes(
    works: Sequence[Work[_Value]], jobs: int, who: str
) -> Generator[_Value | PlugfolioError, None, None]:
    """Each work's result or error, for work that is too short to be sent to a new process."""
    if jobs == 1 or len(works) < 2 or not can_fork():
        return (attempt(work) for work in works)
    return _from_processes(works, jobs, who)


def _from_processes(
    works: Sequence[Work[_Value]], jobs: int, who: str
) -> Generator[_Value | PlugfolioError, None, None]:
    try:
        with closing(in_processes(works, jobs)) as results:
            yield from (result for _, result in results)
    except WorkerDied as death:
        raise death.blaming(who) from None


def _unless_failed(outcome: _Value | PlugfolioError) -> _Value:
    if isinstance(outcome, PlugfolioError):
        raise outcome
    return outcome


def in_processes(
    works: Sequence[Work[_Value]], jobs: int, is_wanted: Callable[[Any], bool] = lambda _: True
) -> Generator[tuple[Any, _Value | PlugfolioError], None, None]:
    """Yield each work that is still wanted, in order, with its result or error.

    A forked worker shares this process's memory. Any other is sent each work with its code.
    """
    forks, others = can_fork(), set(multiprocessing.active_children())
    if multiprocessing.current_process().daemon:  # Such a process may start no other.
        yield from ((work, attempt(work)) for work in works if is_wanted(work))
        return
    context = multiprocessing.get_context("fork") if forks else get_context("loky")
    jobs, workers = min(jobs, len(works)), set[Any]()
    with _starting():
        lifeline, held = context.Pipe(duplex=False)
        settle_in = partial(_settle_in, lifeline, *((works, held) if forks else ((), None)))
        pool = ProcessPoolExecutor(jobs, context, settle_in)
    positions = {id(work): position for position, work in enumerate(works)}

    def submit(work: Work[Any]) -> Work[Any]:
        call = partial(_run_inherited, positions[id(work)]) if forks else portable(work)
        if call is None:
            return partial(attempt, work)
        with _starting():
            future = pool.submit(call)
        workers.update(set(multiprocessing.active_children()) - others)
        return future.result

    try:
        _thread_pools(len(sys.modules))  # Or each forked worker would import for itself.
        yield from in_order(submit, filter(is_wanted, works), 2 * jobs)
    except BrokenExecutor:
        pool.shutdown()
        raise WorkerDied(_cause(worker.exitcode for worker in workers)) from None
    finally:
        held.close()
        for worker in workers:
            worker.terminate()
        pool.shutdown(cancel_futures=True)


def in_order(
    submit: Callable[[Work[_Value]], Work[_Value]], works: Iterator[Work[_Value]], ahead: int
) -> Iterator[tuple[Work[_Value], _Value]]:
    """Keep `ahead` works under way. `submit` starts one, and gives the call that waits for it."""
    running: deque[tuple[Work[_Value], Work[_Value]]] = deque()
    while True:
        running.extend((work, submit(work)) for work in islice(works, ahead - len(running)))
        if not running:
            return
        work, result = running.popleft()
        yield work, result()


def portable(work: Work[_Value]) -> Work[_Value] | None:
    """`work` with the code of plugins that a worker has not installed; None if it cannot move."""
    packages = {m.__name__: list(m.__path__) for m in own_modules() if hasattr(m, "__path__")}
    with suppress(pickle.PicklingError):
        return partial(_run_sent, Snapshot(work), folders.search_path, packages)
    return None


@lru_cache(maxsize=1)
def _thread_pools(modules: int) -> ThreadpoolController:
    """Finding the libraries is slow, so it is done again only once more modules are imported."""
    import_module("scipy.linalg")  # It has a BLAS of its own, which must be loaded to be limited.
    return ThreadpoolController()


@contextmanager
def _starting() -> Iterator[None]:
    try:
        # Python warns of any fork beside threads. `can_fork` knows those that matter.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            yield
    except OSError as error:
        raise InputError(
            f"No worker process could be started: {error}. Free some memory or room in /dev/shm, "
            "or set jobs to 1, which needs none."
        ) from error


def can_fork() -> bool:
    uses_gpu = "torch" in sys.modules and sys.modules["torch"].cuda.is_initialized()
    return sys.platform == "linux" and not uses_gpu and not sys.modules.keys() & _UNFORKABLE


def _cause(exit_codes: Iterable[int | None]) -> str:
    # The pool itself terminates the workers that are left.
    code = next((code for code in exit_codes if code != -signal.SIGTERM), None)
    if code is None:
        return "by a signal"
    return f"by {signal.Signals(-code).name}" if code < 0 else f"with exit status {code}"


def _settle_in(lifeline: Any, works: Sequence[Work[Any]], held: Any) -> None:
    global _inherited
    _inherited = works
    # Ctrl-C is for the main process, which then stops its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # A progress bar's lock may have been held at the fork.
    sys.stdout, sys.stderr = (getattr(s, "rich_proxied_file", s) for s in (sys.stdout, sys.stderr))
    if held:
        held.close()
    threading.Thread(target=_exit_when_cut, args=(lifeline,), daemon=True).start()


def _exit_when_cut(lifeline: Any) -> None:
    """A run that is killed cannot stop its workers, but its end of this pipe closes."""
    with suppress(OSError):
        lifeline.poll(None)
    os._exit(1)


def _run_inherited(position: int) -> Any:
    # The thread that forked would wait for ever on OpenMP threads that only the parent has.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(attempt, _inherited[position]).result()


def _run_sent(work: Snapshot[Work[Any]], search_path: list[str], packages: dict[str, Any]) -> Any:
    # So that a plugin can still import its neighbours as it works.
    sys.path.extend(folder for folder in search_path if folder not in sys.path)
    for name, path in packages.items():
        if name not in sys.modules and "." not in name and find_spec(name) is None:
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__path__ = path
    try:
        return attempt(work.copy())
    except PluginError as error:
        return error
