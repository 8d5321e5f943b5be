"""What a new user meets: start-up, the first run's compiling, and accuracy on wdbc.

python benchmarks/first_run.py [startup] [compiling] [wdbc]

Python keeps its bytecode, as an installed one does, whatever the shell sets.
"""

from workloads import best_times  # isort: skip

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import densa

TRAIN = ["-m", "densa", "train", "sample:wdbc", "--recipe", "plain"]
BARE_IMPORT = ["-c", "import sklearn.neural_network"]


def run_python(arguments: list[str], **variables: str) -> None:
    command, environment = [sys.executable, *arguments], {**os.environ, **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    subprocess.run(command, env=environment, check=True, capture_output=True)


def startup() -> None:
    run_python(TRAIN)  # Compiles the engine and the bytecode.
    jobs = {"train": partial(run_python, TRAIN), "import": partial(run_python, BARE_IMPORT)}
    ours, bare = best_times(jobs, 5).values()
    print(f"densa train: {ours:.2f} s, {ours / bare:.2f} times importing sklearn.neural_network")


def compiling() -> None:
    with tempfile.TemporaryDirectory() as empty_cache:
        run = partial(run_python, TRAIN, NUMBA_CACHE_DIR=empty_cache)
        first, second = best_times({"first": run, "second": run}, 1).values()
    print(f"the first run: {first:.1f} s, which is {first - second:.1f} s more than the second")


def wdbc() -> None:
    X, y = load_breast_cancer(return_X_y=True)
    scores = []
    for seed in range(30):
        split = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
        X_train, X_test, y_train, y_test = split
        models = (
            densa.TabularClassifier(recipe="plain", random_state=seed),
            make_pipeline(StandardScaler(), MLPClassifier(random_state=seed)),
        )
        with threadpool_limits(1):  # On products this small, BLAS's threads only wait.
            scores.append([model.fit(X_train, y_train).score(X_test, y_test) for model in models])
    ours, theirs = np.mean(scores, axis=0)
    print(f"accuracy over 30 splits of wdbc: densa {ours:.2%}, scikit-learn's MLP {theirs:.2%}")


SECTIONS = {job.__name__: job for job in (startup, compiling, wdbc)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    for section in parser.parse_args().sections:
        SECTIONS[section]()
