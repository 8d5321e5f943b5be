"""The forks are made in a process of their own, with timeouts, so that a hang is a failure."""

import multiprocessing
import subprocess
import sys

import pytest

SCRIPT = """
import multiprocessing
import numpy as np, pandas as pd, polars as pl
import densa

# A fork from before Polars is used loses nothing.
def read():
    return densa.read_table("sample:wdbc").shape

early = multiprocessing.get_context("fork").Pool(1)
fresh, expected_shape = early.apply_async(read), (569, 31)

X = np.random.default_rng(0).normal(size=(600, 3))
y, frame = X[:, 0] > 0, pd.DataFrame({"x": X[:, 0], "kind": ["a", "b"] * 300})
fit = lambda rows: densa.TabularClassifier(members=1, epochs=1, random_state=0).fit(rows, y)
of_array, of_frame = fit(X), fit(frame)
numbers = pl.DataFrame(X)
mlp = lambda: densa.MLPClassifier(max_iter=2, random_state=0).fit(numbers, y)
perceptron = lambda: densa.Perceptron(epochs=1).fit(numbers, y)
fitted_mlp, fitted_perceptron = mlp(), perceptron()
whole = np.column_stack([np.arange(600.0), np.arange(600) % 40, X[:, 0].round(1)])
named = pl.DataFrame(X, ["column_1", "column_2", "column_3"])
gaps = np.where(X > 2, np.nan, X)
amount = lambda rows: densa.TabularRegressor(members=1, epochs=1, random_state=0).fit(rows, X[:, 0])
must_work = [
    *(lambda rows=rows: amount(rows).predict_interval(rows) for rows in (whole, gaps, X.round())),
    lambda: of_array.predict_proba(named),
    lambda: of_array.predict_proba(X),
    lambda: of_frame.predict_proba(frame[:1]),
    lambda: fit(X).predict_proba(X),
    lambda: densa.MLPClassifier(max_iter=2, random_state=0).fit(X, y).predict_proba(X),
]
jobs = must_work + [
    lambda: mlp().coefs_[0],
    lambda: fitted_mlp.predict_proba(numbers),
    lambda: perceptron().classes_,
    lambda: fitted_perceptron.predict(numbers),
    lambda: of_frame.predict_proba(frame),
    lambda: fit(frame).predict_proba(frame),
    lambda: densa.read_table("sample:wdbc").shape,
    lambda: densa.explain(of_frame, frame, y).rows,
    lambda: densa.search(X, y, {"hidden": 2, "epochs": 1}).best.validation_loss,
]
expected = [job() for job in jobs]

def run(number):
    return jobs[number]()

with multiprocessing.get_context("fork").Pool(len(jobs), maxtasksperchild=1) as pool:
    for number, result in enumerate([pool.apply_async(run, [n]) for n in range(len(jobs))]):
        try:
            np.testing.assert_array_equal(result.get(30), expected[number])
        except densa.DensaError as error:
            assert number >= len(must_work) and "spawn" in str(error), number
assert fresh.get(120) == expected_shape
"""


@pytest.mark.slow
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_fork_gives_the_answer_or_names_spawn():
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=400
    )
    assert run.returncode == 0, run.stderr
