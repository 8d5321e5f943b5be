"""Run tasks on the Dask cluster that joblib was given. Only this needs Dask."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from pkgutil import resolve_name
from typing import Any

from distributed import KilledWorker, as_completed, get_worker, wait

from densa.errors import DensaError
from densa.version import VERSION

Call = Callable[[Any], tuple[int, Any]]
OnResult = Callable[[int, Any], None]

# Read through the standard library, as another release may lack any function of ours.
_VERSION_NAME = "densa.version:VERSION"
_FETCH_SECONDS = 20
_REPLACEMENT_SECONDS = 300
_NO_WORKER_HAS = {"densa-keeps-its-data": 1}


def run_on_cluster(backend: Any, tasks: Sequence[Call], data: Any, on_result: OnResult) -> None:
    """Dask blames every task that a dead worker held, though it may have been pre-empted. So those
    that it gives up on are sent again, for as long as any of them then ends."""
    check_cluster(backend)
    waiting = _run_once(backend, tasks, data, on_result)
    while count := len(waiting):
        with suppress(TimeoutError):
            backend.client.wait_for_workers(1, timeout=_REPLACEMENT_SECONDS)
        if backend.client.nthreads():
            waiting = _run_once(backend, waiting, data, on_result)
        if len(waiting) == count:
            raise DensaError(
                "one fit killed every worker that took it, or each was stopped before the fit "
                "could end. Give the workers more memory or time, or try smaller networks."
            )


def _run_once(backend: Any, tasks: Sequence[Call], data: Any, on_result: OnResult) -> list[Call]:
    """Returns the tasks that Dask gave up on, because workers died with them."""
    client, options, lost = backend.client, backend.submit_kwargs, []
    with shared_by_workers(client, data) as shared:
        sent = {client.submit(task, shared, pure=False, **options): task for task in tasks}
        try:
            for future in as_completed(sent, loop=client.loop):
                try:
                    result = future.result()
                except KilledWorker:
                    lost.append(sent[future])
                except (CancelledError, OSError) as error:
                    reason = str(error).partition("\n")[0] or type(error).__name__
                    raise DensaError(
                        f"the cluster gave up on a fit ({reason}). Check its logs."
                    ) from None
                else:
                    on_result(*result)
                future.release()
        finally:
            for future in sent:
                future.release()
    return lost


@contextmanager
def shared_by_workers(client: Any, data: Any) -> Iterator[Any]:
    """Gives what stands for the `data` in a task's arguments."""
    # Scattered data dies with the workers that hold it. As a task's result it can be made again.
    shared = client.submit(pickle.loads, pickle.dumps(data), pure=False)
    fetch, workers = partial(client.submit, id, shared, pure=False), client.nthreads()
    # Dask drops the copies that no task waits for. No worker can run these, so they wait.
    claims = [fetch(resources=_NO_WORKER_HAS) for _ in workers]
    try:
        # Dask sends tasks to where their data is, and would heap the first ones on one worker.
        # A worker that is busy with other work fetches its copy later.
        with client.as_current(), suppress(TimeoutError):
            wait([fetch(workers=[w], allow_other_workers=True) for w in workers], _FETCH_SECONDS)
        yield shared
    finally:
        for future in (*claims, shared):
            future.release()


def threads_to_use(backend: Any) -> int:
    """All the cluster's; but none from within a task, which must not wait for other tasks."""
    with suppress(ValueError):
        get_worker()
        return 0
    check_cluster(backend)
    return sum(backend.client.nthreads().values())


def check_cluster(backend: Any) -> None:
    """Refuse a cluster with no worker, or with another release of densa anywhere in it."""
    try:
        found = backend.client.run_on_scheduler(resolve_name, _VERSION_NAME)
    except ImportError:
        found = None
    _check_version("the scheduler", found)
    try:
        backend.effective_n_jobs(-1)
    except TimeoutError:
        address = backend.client.scheduler.address
        raise DensaError(
            f"the cluster has no worker. Start one with: dask worker {address}"
        ) from None
    versions = backend.client.run(resolve_name, _VERSION_NAME, on_error="return")
    for address, found in versions.items():
        if not isinstance(found, OSError):  # A worker that has just died does no harm.
            _check_version(f"the worker at {address}", found)


def _check_version(who: str, found: object) -> None:
    if found != VERSION:
        has = f"densa {found}" if isinstance(found, str) else "no densa"
        raise DensaError(f"{who} has {has}, and this run has {VERSION}. Install the same there.")
