"""How many cores to use, and several cores for one wide network.

Each thread takes a share of the rows through the network; then each takes a share of the
weights, and sums their gradient over all rows. No sum is ever split between threads, so the
weights come out the same however many there are.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from densa.engine.kernels.records import CAPACITY
from densa.engine.simd.machine_code import LOCK
from densa.errors import DensaError

T = TypeVar("T")

# A thread pays for its overhead with this many multiplications a batch, and this many rows.
_WORK_PER_THREAD, _ROWS_PER_THREAD = 2_000_000, 16


def cores_for(n_jobs: object) -> int:
    """None or -1 is every core allowed; -2 is all but one, and so on, as in joblib."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise DensaError(f"the number of jobs must be 1 or more, or -1 for all, not {n_jobs!r}.")
    jobs = -1 if n_jobs is None else int(n_jobs)
    return jobs if jobs > 0 else max(1, cores_allowed() + 1 + jobs)


def cores_allowed() -> int:
    """The cores that this process may use, within any limit set by threadpoolctl or joblib."""
    cores, pools = _cores_and_pools()
    with LOCK:
        return min([cores, *(pool.num_threads for pool in pools)])


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For LAPACK, whose rounding depends on its threads. The limit is the whole process's."""
    pools = _cores_and_pools()[1]
    with LOCK:
        limited = [(pool, count) for pool in pools if (count := pool.num_threads) > 1]
        try:
            for pool, _ in limited:
                pool.set_num_threads(1)
            yield
        finally:
            for pool, count in limited:
                pool.set_num_threads(count)


@cache
def _cores_and_pools() -> tuple[int, list[Any]]:
    from joblib import cpu_count
    from threadpoolctl import ThreadpoolController

    controller = ThreadpoolController()
    if blas := controller.select(user_api="blas").lib_controllers:
        return cpu_count(), blas
    # threadpoolctl cannot see Apple's Accelerate, so read the limits that users and joblib set.
    settings = [os.environ.get(name, "") for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")]
    limits = [int(setting) for setting in settings if setting.isdecimal() and int(setting)]
    return min([cpu_count(), *limits]), controller.lib_controllers


def threads_for(weights: int, rows: int) -> int:
    """How many threads pay, for `rows` rows at a time through `weights` weights."""
    rows = min(rows, CAPACITY)
    useful = min(weights * rows // _WORK_PER_THREAD, rows // _ROWS_PER_THREAD)
    return min(useful, cores_allowed()) if useful > 1 else 1


def map_on_threads(
    work: Callable[[Any], T], items: Iterable[Any], threads: int, stop: Callable[[], object]
) -> list[T]:
    """After Ctrl-C or one call's failure, `stop` must make the running calls end soon."""
    with ThreadPoolExecutor(threads) as pool:
        try:
            results = []
            for future in [pool.submit(copy_context().run, work, item) for item in items]:
                while wait([future], timeout=0.1).not_done:
                    pass  # Ctrl-C cannot interrupt an endless wait on Windows.
                results.append(future.result())
            return results
        except BaseException:
            stop()
            pool.shutdown(cancel_futures=True)
            raise


def run_threads(calls: Sequence[Callable[[], int]], barrier: np.ndarray) -> list[int]:
    """Make the calls at once. No thread outlives the call, so forks are safe."""
    barrier[:] = 0
    with ThreadPoolExecutor(len(calls) - 1) as pool:
        try:
            others = [pool.submit(call) for call in calls[1:]]
            return [calls[0](), *(other.result() for other in others)]
        finally:
            barrier[1] = 1  # Releases any thread that waits for one that never came.
