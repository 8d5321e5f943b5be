"""Run fits side by side, through joblib: on threads, or on the backend in force.

joblib is imported where it is used, as that takes longer than a small fit.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar

import numpy as np

from densa.engine.learner import compile_for
from densa.engine.threads import cores_for
from densa.errors import DensaError
from densa.findings import muted
from densa.version import VERSION

Result = TypeVar("Result")
# (tasks done, tasks in all)
OnDone = Callable[[int, int], None]

_IS_IN_TASK = ContextVar("is_in_task", default=False)


class _AnyInTask(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _IS_IN_TASK.get()


class _TaskWarning(Warning, metaclass=_AnyInTask):
    """Warning filters are the whole process's. One for this category holds only within a task."""


class Cancellation:
    """A fit's progress callback, which ends the fit once nobody waits for it.

    A thread cannot be stopped from outside, and would train on after Ctrl-C.
    """

    asked = False

    def __call__(self, *_progress: Any) -> None:
        if self.asked:
            raise CancelledError


Task = Callable[[Any, Cancellation], Result]


def jobs_for(n_jobs: int | None) -> int:
    """None is what joblib's `parallel_config` says, or else every core."""
    from joblib.parallel import get_active_backend

    return cores_for(get_active_backend()[1] if n_jobs is None else n_jobs)


@contextmanager
def threads_or_cluster(cores: int, stay_local: bool) -> Iterator[int]:
    """Where the tasks of one fit run. Gives how many run at once."""
    from joblib.parallel import get_active_backend, parallel_config

    if hasattr(backend := get_active_backend()[0], "client") and not stay_local:
        from densa.training.cluster import threads_to_use

        if threads := threads_to_use(backend):
            yield threads
            return
    with parallel_config("threading"):
        yield cores


def run_tasks(
    tasks: Sequence[Task[Result]],
    data: Any,
    n_jobs: int | None,
    on_result: Callable[[int, Result], None],
) -> None:
    """Call each task on the `data`, and hand over its number and result as soon as it ends.

    A task is small, pickles and carries its own seed, so it can run anywhere. What goes wrong in
    one of many fits belongs in its result, so their warnings are not shown.
    """
    from joblib.parallel import Parallel, delayed, get_active_backend

    jobs, cancellation = jobs_for(n_jobs), Cancellation()
    calls = [partial(_run, VERSION, n, task, cancellation) for n, task in enumerate(tasks)]
    warnings.simplefilter("ignore", _TaskWarning)
    try:
        if hasattr(backend := get_active_backend()[0], "client"):
            from densa.training.cluster import run_on_cluster

            run_on_cluster(backend, calls, data, on_result)
            return
        compile_for(np.dtype(np.float32))
        options = {"prefer": "threads", "return_as": "generator_unordered", "batch_size": 1}
        parallel = Parallel(min(jobs, len(tasks)) or 1, **options)
        for done in parallel(delayed(call)(data) for call in calls):
            on_result(*done)
    finally:
        cancellation.asked = True


def _run(
    version: str, number: int, task: Task[Result], cancellation: Cancellation, data: Any
) -> tuple[int, Result]:
    if version != VERSION:  # A worker can join a cluster after it was checked.
        raise DensaError(
            f"a worker has densa {VERSION}, and this run has {version}. Install the same there."
        )
    with muted():
        context = copy_context()
        context.run(_IS_IN_TASK.set, True)
        return number, context.run(task, data, cancellation)
