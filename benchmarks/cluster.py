"""What a trial costs on a Dask worker, over what it costs on a local thread.

One worker process on loopback against one thread. The cost of a trial is the slope between a short
search and a long one, which leaves out what a search pays once.

python benchmarks/cluster.py
"""

from workloads import best_times  # isort: skip

import time
from functools import partial

from sklearn.datasets import load_breast_cancer

import densa
from densa.cli.cluster_flag import cluster_at

FEW, MANY = 10, 210
GRID = {"hidden": range(1, 31), "batch_size": range(30, 40), "epochs": 1}


def costs() -> tuple[float, float]:
    """Seconds for each trial, and for the search itself."""
    search = partial(densa.search, *load_breast_cancer(return_X_y=True), GRID, n_jobs=1)
    search(trials=2)
    seconds = best_times({count: partial(search, trials=count) for count in (FEW, MANY)}, 3)
    each = (seconds[MANY] - seconds[FEW]) / (MANY - FEW)
    return each, seconds[FEW] - FEW * each


if __name__ == "__main__":
    here, started = costs(), time.perf_counter()
    with cluster_at("local", 1):
        print(f"starting a local cluster: {time.perf_counter() - started:.1f} s")
        away = costs()
    for what, ours, theirs in zip(("trial", "search"), here, away, strict=True):
        print(
            f"per {what}: {1e3 * ours:.1f} ms on a thread, {1e3 * theirs:.1f} ms on a worker, "
            f"an overhead of {1e3 * (theirs - ours):.1f} ms"
        )
