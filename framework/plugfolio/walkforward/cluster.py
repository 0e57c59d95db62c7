"""Runs work on a Dask cluster."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

from plugfolio.errors import InputError
from plugfolio.walkforward.workers import Work, WorkerDied, attempt, in_order, portable

_SECONDS_TO_CONNECT = 10
_SECONDS_FOR_A_WORKER = 60
_SECONDS_BETWEEN_LOOKS = 2
# Plugins may draw from global generators, so a process runs only one at a time.
_GLOBAL_STATE = threading.Lock()


def on_cluster(
    address: str, works: Sequence[Work[Any]], is_wanted: Callable[[Any], bool]
) -> Generator[tuple[Any, Any], None, None]:
    """The same service as `in_processes`, from the scheduler at `address`."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            'A scheduler needs Dask. Run `pip install ".[cluster]"` in Plugfolio\'s folder.'
        ) from None
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, "
            "and give its address as tcp://HOST:8786."
        ) from None

    def submit(work: Work[Any]) -> Work[Any]:
        if (call := portable(work)) is None:
            return partial(attempt, work)
        with warnings.catch_warnings():
            # A fold's data is sent with it, since no other fold needs the same.
            warnings.filterwarnings("ignore", "Sending large graph")
            return partial(result, client.submit(_run_alone, call, pure=False))

    def result(future: Any) -> Any:
        while True:
            try:
                with suppress(TimeoutError):
                    return future.result(_SECONDS_BETWEEN_LOOKS)
            except distributed.KilledWorker:
                raise WorkerDied("on the cluster") from None
            _threads(client, address)

    try:
        yield from in_order(submit, filter(is_wanted, works), 2 * _threads(client, address))
    except (OSError, CancelledError, distributed.client.ClosedClientError):
        raise InputError(
            f"The Dask scheduler at {address} was lost. Start it and run again: "
            "the folds that were cached are not fitted again."
        ) from None
    finally:
        with suppress(OSError):
            client.close(_SECONDS_BETWEEN_LOOKS)


def _threads(client: Any, address: str) -> int:
    """How much the cluster can do at once, after a wait for its first worker."""
    if client.status != "running":
        raise ConnectionError
    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
    except TimeoutError:
        raise InputError(
            f"The cluster at {address} has no workers. Start one with `dask worker ADDRESS` and "
            "run again: the folds that were cached are not fitted again."
        ) from None
    return max(1, sum(client.nthreads().values()))


def _run_alone(work: Work[Any]) -> Any:
    with _GLOBAL_STATE:
        return work()
