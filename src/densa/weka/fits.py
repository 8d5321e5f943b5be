"""Train on the whole table and on every fold, side by side."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from densa.engine.learner import compile_for
from densa.engine.threads import cores_allowed
from densa.limits import check_memory
from densa.network.checks import check_sizes
from densa.weka.instances import Instances
from densa.weka.perceptron import input_names
from densa.weka.settings import Settings
from densa.weka.training import Trained, train_perceptron
from densa.wording import warn

# The inputs before and after scaling, and what NumPy makes on the way.
_BYTES_PER_INPUT = 4 * 8


class Fit(NamedTuple):
    trained: Trained
    began: float
    ended: float


def fit_each(data: Instances, row_sets: Sequence[np.ndarray], settings: Settings) -> list[Fit]:
    """A fit has its own generator and buffers, so the number of threads changes no result."""
    threads = min(len(row_sets), cores_allowed()) if len(row_sets) > 1 else 1
    _check_size(data, settings, threads, len(row_sets))
    compile_for(np.dtype(np.float64))
    abandoned = threading.Event()

    def fit(rows: np.ndarray) -> Fit:
        began = time.perf_counter()
        trained = train_perceptron(
            data.take(rows), settings, lambda *_: "interrupted" if abandoned.is_set() else None
        )
        return Fit(trained, began, time.perf_counter())

    with ThreadPoolExecutor(threads) as pool:
        try:
            fits = []
            for future in [pool.submit(fit, rows) for rows in row_sets]:
                # On Windows, Ctrl-C cannot end a wait that has no timeout.
                while not wait([future], timeout=0.1).done:
                    pass
                fits.append(future.result())
        finally:
            abandoned.set()  # After Ctrl-C or one fit's failure, the others stop too.
            pool.shutdown(cancel_futures=True)
    _warn_of_restarts([fit.trained.rate for fit in fits], settings.rate)
    if any(fit.trained.is_runaway for fit in fits):
        warn("training is diverging, and its results mean nothing. Lower -L or -M.")
    return fits


def _check_size(data: Instances, settings: Settings, threads: int, fits: int) -> None:
    inputs, outputs = len(input_names(data.header, settings.one_hot)), len(data.header.classes) or 1
    # Those in training take float64, and the finished ones are kept.
    copies = 2 * threads + fits // 2
    check_sizes([inputs, *settings.widths(inputs, outputs), outputs], copies)
    check_memory(threads * len(data) * (inputs + outputs) * _BYTES_PER_INPUT)


def _warn_of_restarts(rates: list[float], asked: float) -> None:
    if lowered := [rate for rate in rates if rate < asked]:
        where = f" in {len(lowered)} of {len(rates)} fits" if len(rates) > 1 else ""
        warn(
            f"training diverged at -L {asked:g}{where}, and started again at half the rate, "
            f"down to {min(lowered):g}. Lower -L or -M."
        )
