import threading
import warnings
from concurrent.futures import CancelledError
from contextvars import Context

import pytest
from joblib import parallel_config

from densa.training.parallel import jobs_for, run_tasks


def test_a_result_is_handed_over_while_an_earlier_task_still_runs():
    handed_over, seen = threading.Event(), []

    def note(number, result):
        seen.append((number, result))
        handed_over.set()

    run_tasks([lambda data, _: handed_over.wait(30), lambda data, _: data], "rows", 2, note)
    assert seen == [(1, "rows"), (0, True)]


def test_ctrl_c_ends_the_fits_that_are_running():
    began, ended = threading.Event(), threading.Event()

    def endless(_, cancellation):
        began.set()
        with pytest.raises(CancelledError):
            for _ in range(3_000):
                cancellation(0.5, 1, 0.3)
                ended.wait(0.01)
        ended.set()

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_tasks([endless, lambda *_: began.wait(30)], None, 2, interrupt)
    assert ended.wait(30)


def test_joblibs_own_count_of_jobs_is_the_default():
    with parallel_config("threading", n_jobs=7):
        assert (jobs_for(None), jobs_for(3)) == (7, 3)


@pytest.mark.parametrize("jobs", [1, 2])
def test_only_the_tasks_own_warnings_are_hidden(jobs):
    def task(*_):
        warnings.warn("of a task", stacklevel=1)
        # Some builds of Python give a new thread its parent's context.
        bystander = threading.Thread(None, Context().run, args=[warnings.warn, "of another thread"])
        bystander.start()
        bystander.join(30)

    with warnings.catch_warnings(record=True, action="always") as caught:
        run_tasks([task] * 2, None, jobs, lambda *_: warnings.warn("of the caller", stacklevel=1))
    said = sorted(str(own.message) for own in caught)
    assert said == ["of another thread"] * 2 + ["of the caller"] * 2
