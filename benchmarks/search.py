"""The 20-point wdbc grid with an update after each row: its time, and what its winner is worth.

It is timed as it runs by default, on five folds; and on one split, beside the same epochs in
scikit-learn. That is on log-loss, the only one that scikit-learn's classifier has.

python benchmarks/search.py [--cpu-time]
python benchmarks/search.py --winners
"""

from workloads import best_times  # isort: skip

import sys
import time
from functools import partial
from itertools import product

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

import densa

SPLITS = 30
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


def print_times(X: np.ndarray, y: np.ndarray, clock) -> None:
    search = partial(densa.search, X, y, GRID, test_size=0.3, n_jobs=1)
    result = search(folds=1)
    jobs = {
        "five folds, one thread": search,
        "five folds, all cores": partial(search, n_jobs=None),
        "one split, one thread": partial(search, folds=1),
    }
    for name, seconds in best_times(jobs, 3, clock).items():
        print(f"densa's whole search, {name}: {seconds:.3f} s", flush=True)
    epochs = sum(trial.epochs or 0 for trial in result.trials)
    theirs = scikit_learn_seconds(result, X, y, clock)
    print(f"one split's {epochs:,} epochs in scikit-learn: {theirs:.1f} s")


def print_winners(X: np.ndarray, y: np.ndarray) -> None:
    """Mean test accuracy over stratified 70/30 splits."""
    for loss, folds in product(["squared", "log"], [None, 1]):
        search = partial(densa.search, X, y, GRID | {"loss": loss}, folds=folds, test_size=0.3)
        results = [search(random_state=seed) for seed in range(SPLITS)]
        mean = np.mean([result.training.evaluation.scores.accuracy for result in results])
        print(f"{loss} loss, {results[0].folds} fold(s): the winner has {mean:.2%}", flush=True)


if __name__ == "__main__":
    X, y = load_breast_cancer(return_X_y=True)
    if "--winners" in sys.argv:
        print_winners(X, y)
    else:
        print_times(X, y, time.process_time if "--cpu-time" in sys.argv else time.perf_counter)
