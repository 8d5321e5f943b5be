"""Small calls, large tables and long runs of the MLP classes, on one thread.

python benchmarks/speed_calls.py [predict] [partial_fit] [rows] [copies] [denormals]
"""

from workloads import HEADLINE, Workload, best_times  # isort: skip

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import neural_network
from threadpoolctl import threadpool_limits

from densa.estimators import mlp

DEFAULT = HEADLINE["default"]
LIBRARIES = {"densa": mlp, "scikit-learn": neural_network}


def predict(dtype: str) -> None:
    X, y = DEFAULT._replace(rows=1_000_000).data(dtype)
    models = {
        name: library.MLPClassifier(**DEFAULT.arguments()).fit(X[:2000], y[:2000])
        for name, library in LIBRARIES.items()
    }
    for rows, calls in (1, 500), (32, 200), (len(X), 1):
        jobs = {name: partial(model.predict_proba, X[:rows]) for name, model in models.items()}
        compare(f"predict_proba on {rows:,} rows", jobs, calls)
    peaks = ", ".join(f"{name} {peak_bytes(job) / 1e6:.0f} MB" for name, job in jobs.items())
    print(f"  its peak memory: {peaks}")


def partial_fit(dtype: str) -> None:
    X, y = DEFAULT._replace(rows=32).data(dtype)
    for face, known in ("MLPClassifier", {"classes": [0, 1]}), ("MLPRegressor", {}):
        jobs = {}
        for name, library in LIBRARIES.items():
            model = getattr(library, face)(random_state=0).partial_fit(X, y, **known)
            jobs[name] = partial(model.partial_fit, X, y)
        compare(f"{face}.partial_fit on 32 rows", jobs, 200)


def rows(dtype: str) -> None:
    for count in 20_000, 100_000:
        sizes = {n: DEFAULT._replace(rows=n, epochs=2) for n in (count, 10 * count)}
        few, many = best_times({n: fit_of(w, dtype) for n, w in sizes.items()}, 5, CLOCK).values()
        print(f"ten times {count:,} rows: {many / few:.1f} times the time")


def copies(dtype: str) -> None:
    X, y = Workload(100_000, 100, (), 0, 0).data(dtype)
    forms = {
        "an array": X,
        "a column-major array": np.asfortranarray(X),
        "a frame of mixed types": pd.DataFrame(X).astype({0: np.int8}),
    }
    model = mlp.MLPClassifier(max_iter=1, early_stopping=True).fit(X[:1000], y[:1000])
    for name, form in forms.items():
        share = peak_bytes(partial(model.fit, form, y)) / X.nbytes
        print(f"peak memory of a fit on {name}: {share:.2f} times X")


def denormals(dtype: str) -> None:
    """A high rate kills units, whose weights and moments then decay towards 0."""
    workload = Workload(2_000, 20, (64, 64), 32, 20)
    X, y = workload.data(dtype)
    young = partial(mlp.MLPClassifier, **workload.arguments(), learning_rate_init=0.03, alpha=0.01)
    short, long = best_times(
        {n: partial(young(max_iter=n).fit, X, y) for n in (20, 2_000)}, 2, CLOCK
    ).values()
    print(f"an epoch of a 2,000-epoch fit: {long / short / 100:.2f} times one of a 20-epoch fit")


def fit_of(workload: Workload, dtype: str) -> Callable[[], Any]:
    return partial(mlp.MLPClassifier(**workload.arguments()).fit, *workload.data(dtype))


def compare(title: str, jobs: dict[str, Callable[[], Any]], calls: int) -> None:
    def repeated(job: Callable[[], Any]) -> None:
        for _ in range(calls):
            job()

    times = best_times({name: partial(repeated, job) for name, job in jobs.items()}, 5, CLOCK)
    ours, theirs = (seconds / calls * 1e6 for seconds in times.values())
    print(
        f"{title}: densa {ours:,.0f} us, scikit-learn {theirs:,.0f} us, {theirs / ours:.1f} times"
    )


def peak_bytes(job: Callable[[], Any]) -> int:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


# On one thread, CPU time is wall time less the turns of other programs.
CLOCK = time.process_time
SECTIONS = {job.__name__: job for job in (predict, partial_fit, rows, copies, denormals)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    options = parser.parse_args()
    with threadpool_limits(1):
        for section in options.sections:
            SECTIONS[section](options.dtype)
