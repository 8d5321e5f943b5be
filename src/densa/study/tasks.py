"""Run a study's fits side by side, through joblib."""

import warnings
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed

from densa.engine.learner import compile_for
from densa.model.fitting import cores_for

# (tasks done, tasks in all)
OnDone = Callable[[int, int], None]
Result = TypeVar("Result")


def run_tasks(
    tasks: Sequence[Callable[[], Result]], n_jobs: int | None, on_done: OnDone | None
) -> list[Result]:
    """The results, in order. A task pickles and carries its own seed, so it can run anywhere.

    What goes wrong in one of many fits belongs in its result, so their warnings are not shown.
    """
    threads = min(cores_for(n_jobs), len(tasks))
    compile_for(np.dtype(np.float32))
    results: list[Result] = []
    with warnings.catch_warnings(action="ignore"):
        parallel = Parallel(threads, prefer="threads", return_as="generator")
        for result in parallel(delayed(task)() for task in tasks):
            results.append(result)
            if on_done:
                on_done(len(results), len(tasks))
    return results
