"""The workloads of the speed benchmarks, and how a time is taken."""

import os
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

# It can hold BLAS, and so the peers, below what the CPU allows. Import this before NumPy.
if "DENSA_CPU_NAME" not in os.environ:  # Else densa is held back too.
    os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_NUM_THREADS", None)

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from densa.errors import DensaWarning

warnings.simplefilter("ignore", ConvergenceWarning)
warnings.simplefilter("ignore", DensaWarning)

_BLAS_SIDE = 1024


class Workload(NamedTuple):
    rows: int
    columns: int
    hidden: tuple[int, ...]
    batch: int
    epochs: int
    # Plain descent on sigmoid units, in place of Adam on ReLU.
    classic: bool = False

    def data(self, dtype: Any) -> tuple[np.ndarray, np.ndarray]:
        X = np.random.default_rng(0).standard_normal((self.rows, self.columns), dtype=dtype)
        return X, (X[:, 0] * X[:, 1] + X[:, 2] > 0).astype(int)

    def arguments(self) -> dict[str, Any]:
        classic = {"activation": "logistic", "solver": "sgd", "momentum": 0}
        return {
            "hidden_layer_sizes": self.hidden,
            "batch_size": self.batch,
            "max_iter": self.epochs,
            "n_iter_no_change": 10**6,
            "random_state": 0,
            **({**classic, "learning_rate_init": 0.1} if self.classic else {}),
        }

    def operations(self) -> int:
        """Three products a layer, but none that passes blame to the inputs."""
        sizes = np.array([self.columns, *self.hidden, 1])
        weights = sizes[:-1] * sizes[1:]
        return int(2 * (3 * weights.sum() - weights[0])) * self.rows * self.epochs


HEADLINE = {
    "online": Workload(398, 30, (15,), 1, 20, classic=True),
    "lesson": Workload(640, 14, (16, 8), 200, 200),
    "small-batch": Workload(20_000, 50, (64, 32), 32, 2),
    "default": Workload(20_000, 50, (100,), 200, 5),
    "wide": Workload(20_000, 100, (256, 256, 256), 256, 1),
}
LARGE = {
    "512x512": Workload(8_192, 100, (512, 512), 512, 1),
    "1024x32": Workload(2_048, 100, (1024, 1024), 32, 1),
    "1024x256": Workload(4_096, 100, (1024, 1024), 256, 1),
    "1024x1024": Workload(8_192, 100, (1024, 1024), 1024, 1),
}


def best_times(
    jobs: dict[Any, Callable[[], Any]],
    repeats: int,
    clock: Callable[[], float] = time.perf_counter,
    seconds: float = np.inf,
) -> dict[Any, float]:
    """Each job's best time in seconds. They take turns, so a busy spell falls on all alike.

    A job drops out once it has used `seconds`, not counting its first run, which may compile.
    """
    times: dict[Any, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            if sum(times[name][1:]) < seconds:
                started = clock()
                job()
                times[name].append(clock() - started)
    return {name: min(own) for name, own in times.items()}


def blas_rate(dtype: str, clock: Callable[[], float]) -> float:
    a, b, out = np.random.default_rng(0).standard_normal((3, _BLAS_SIDE, _BLAS_SIDE), dtype=dtype)
    seconds = best_times({"blas": lambda: np.matmul(a, b, out=out)}, 10, clock)["blas"]
    return 2 * _BLAS_SIDE**3 / seconds / 1e9


def print_row(*cells: str) -> None:
    print("| " + " | ".join(f"{cell:<11}" for cell in cells) + " |", flush=True)
