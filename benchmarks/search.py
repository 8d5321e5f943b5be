"""The 20-point wdbc grid with an update after each row, beside the same epochs in scikit-learn.

Both train on log-loss, the only one that scikit-learn's classifier has.

python benchmarks/search.py [--cpu-time]
"""

from workloads import best_times  # isort: skip

import sys
import time
from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

import densa

GRID = {
    "hidden": [2, 5, 15, 30, 50],
    "learning_rate": [0.01, 0.1, 0.5, 1.5],
    "activation": "sigmoid",
    "optimizer": "sgd",
    "batch_size": 1,
    "epochs": 200,
    "patience": 10,
}


def scikit_learn_seconds(search, X: np.ndarray, y: np.ndarray, clock) -> float:
    """Training alone: as many rows and epochs as each trial had, with no validation."""
    rows = np.random.default_rng(0).permutation(len(y))[: search.training.rows_trained]
    X, y = scale(X[rows]), y[rows]
    started = clock()
    for trial in search.trials:
        if not trial.failure:
            MLPClassifier(
                trial.recipe.hidden,
                "logistic",
                solver="sgd",
                momentum=0,
                alpha=0,
                learning_rate_init=trial.recipe.learning_rate,
                batch_size=1,
                max_iter=trial.epochs,
                n_iter_no_change=trial.epochs,
                random_state=0,
            ).fit(X, y)
    return clock() - started


if __name__ == "__main__":
    clock = time.process_time if "--cpu-time" in sys.argv else time.perf_counter
    X, y = load_breast_cancer(return_X_y=True)
    search = partial(densa.search, X, y, GRID, test_size=0.3)
    result = search()
    jobs = {"one thread": partial(search, n_jobs=1), "all cores": search}
    ours, theirs = best_times(jobs, 3, clock), scikit_learn_seconds(result, X, y, clock)
    epochs = sum(trial.epochs or 0 for trial in result.trials)
    print(f"{epochs:,} epochs in scikit-learn: {theirs:.1f} s")
    for name, seconds in ours.items():
        print(f"densa's whole search, {name}: {seconds:.3f} s, {theirs / seconds:.0f} times sooner")
