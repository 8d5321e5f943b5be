"""Run tasks on the Dask cluster that joblib was given. Only this needs Dask."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pkgutil import resolve_name
from typing import Any

from distributed import KilledWorker, get_worker, wait
from joblib import Parallel
from joblib._dask import DaskDistributedBackend

from densa.errors import DensaError
from densa.version import VERSION

# Read through the standard library, as another release may lack any function of ours.
_VERSION_NAME = "densa.version:VERSION"
_FETCH_SECONDS = 20
_REPLACEMENT_SECONDS = 300
_NO_WORKER_HAS = {"densa-keeps-its-data": 1}


@contextmanager
def on_cluster(
    backend: Any, data: Any, options: dict[str, Any], is_retry: bool = False
) -> Iterator[tuple[Any, Parallel]]:
    """Gives what stands for the `data` in a task's arguments, and what runs the tasks.

    That yields None for a task that Dask gave up on because workers died with it.
    """
    if is_retry:
        try:
            backend.client.wait_for_workers(1, timeout=_REPLACEMENT_SECONDS)
        except TimeoutError:
            raise killed_workers() from None
    else:
        check_cluster(backend)
    # Scattered data dies with the workers that hold it. As a task's result it can be made again.
    shared = backend.client.submit(pickle.loads, pickle.dumps(data), pure=False)
    sturdy = _Backend(client=backend.client, **backend.submit_kwargs)
    claims = _claim_copies(backend.client, shared)
    try:
        _hand_round(backend.client, shared)
        yield shared, Parallel(-1, backend=sturdy, pre_dispatch="all", **options)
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


def killed_workers() -> DensaError:
    return DensaError(
        "one fit killed every worker that took it, or each was stopped before the fit could end. "
        "Give the workers more memory or time, or try smaller networks."
    )


def _claim_copies(client: Any, shared: Any) -> list[Any]:
    """Dask drops the copies that no task waits for. No worker can run these, so they wait."""
    return [
        client.submit(id, shared, resources=_NO_WORKER_HAS, pure=False) for _ in client.nthreads()
    ]


def _hand_round(client: Any, shared: Any) -> None:
    """Dask sends tasks to where their data is, and would heap the first ones on one worker."""
    fetches = [
        client.submit(id, shared, workers=[worker], allow_other_workers=True, pure=False)
        for worker in client.nthreads()
    ]
    # A worker that is busy with other work fetches its copy later.
    with client.as_current(), suppress(TimeoutError):
        wait(fetches, timeout=_FETCH_SECONDS)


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


class _Backend(DaskDistributedBackend):
    """joblib's own would wait for ever for a task that Dask has given up on."""

    def effective_n_jobs(self, n_jobs: int) -> int:
        return 2  # Told of only one thread, joblib would run the tasks here.

    def submit(self, func: Any, callback: Callable[[Any], None]) -> Future[Any]:
        def pass_on_failure(done: Future[Any]) -> None:
            if error := done.exception():
                callback(error)

        future = super().submit(func, callback)
        future.add_done_callback(pass_on_failure)
        return future

    def retrieve_result_callback(self, out: Any) -> list[Any]:
        """What a task itself raises comes wrapped. A bare exception is Dask's."""
        if isinstance(out, KilledWorker):
            return [None]
        if isinstance(out, BaseException):
            reason = str(out).partition("\n")[0] or type(out).__name__
            raise DensaError(f"the cluster gave up on a fit ({reason}). Check its logs.")
        return super().retrieve_result_callback(out)
