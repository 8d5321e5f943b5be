"""Time to predict with the default model, beside default CatBoost, on one thread each.

    python benchmarks/prediction.py [--train-rows 5000] [--repeats 7]

The table is generated: 9 columns of numbers and 4 of categories. The two libraries take turns, and
each keeps its best time. For the large table, CatBoost gets whichever frame it is quickest on.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")

import argparse
import time
from functools import partial

import catboost
import numpy as np
import pandas as pd
import polars as pl

import densa

LEVELS = {"plan": 3, "region": 6, "job": 12, "town": 40}
MANY_ROWS = 100_000


def make_table(rows, seed):
    """The columns, and a noisy amount that depends on them."""
    random = np.random.default_rng(seed)
    columns = {f"x{i}": random.normal(50, 20, rows).round(2) for i in range(6)}
    columns |= {f"n{i}": random.integers(0, 100, rows) for i in range(3)}
    amount = np.sin(columns["x0"] / 15) + (columns["x1"] - 50) * (columns["n0"] - 50) / 800
    for name, count in LEVELS.items():
        level = random.integers(0, count, rows)
        columns[name] = [f"{name} {k}" for k in level]
        amount += np.cos(level) / 2
    return columns, amount + random.normal(0, 0.5, rows)


def fit_both(task, rows):
    """densa's and CatBoost's functions that predict."""
    columns, amount = make_table(rows, seed=0)
    X, settings = pd.DataFrame(columns), {"cat_features": list(LEVELS), "thread_count": 1}
    settings |= {"verbose": False, "allow_writing_files": False}
    if task == "regression":
        ours = densa.TabularRegressor(random_state=0).fit(X, amount)
        theirs = catboost.CatBoostRegressor(**settings).fit(X, amount)
        return ours.predict, partial(theirs.predict, thread_count=1)
    y = amount > np.median(amount)
    ours = densa.TabularClassifier(random_state=0).fit(X, y)
    theirs = catboost.CatBoostClassifier(**settings).fit(X, y)
    return ours.predict_proba, partial(theirs.predict_proba, thread_count=1)


def cases():
    """For each: its name, the calls to time together, densa's input, and CatBoost's inputs."""
    columns, _ = make_table(MANY_ROWS, seed=1)
    in_pandas, in_polars = pd.DataFrame(columns), pl.DataFrame(columns)
    row = in_polars.row(0, named=True)
    many = [in_pandas, in_pandas.astype(dict.fromkeys(LEVELS, "category")), in_polars]
    return [
        ("one row: a dict, a list", 50, row, [list(row.values()), [list(row.values())]]),
        ("one row: pandas", 20, in_pandas[:1], [in_pandas[:1]]),
        ("one row: Polars", 20, in_polars[:1], [in_polars[:1]]),
        (f"{MANY_ROWS:,} rows: pandas", 1, in_pandas, many),
        (f"{MANY_ROWS:,} rows: Polars", 1, in_polars, many),
    ]


def milliseconds(predict, X, calls):
    """CPU time and wall time for one call."""
    start = np.array([time.process_time(), time.perf_counter()])
    for _ in range(calls):
        predict(X)
    return ([time.process_time(), time.perf_counter()] - start) * 1000 / calls


def compare(ours, theirs, repeats):
    print("| input | densa, CPU ms | CatBoost, CPU ms | ratio, CPU | ratio, wall |")
    print("|---|---|---|---|---|")
    for name, calls, X, their_inputs in cases():
        contenders = [(ours, X), *((theirs, given) for given in their_inputs)]
        times = [[milliseconds(*each, calls) for each in contenders] for _ in range(repeats)]
        best = np.min(times, axis=0)
        own, peer = best[0], best[1:].min(axis=0)
        cpu, wall = own / peer
        print(f"| {name} | {own[0]:.3g} | {peer[0]:.3g} | {cpu:.2f} | {wall:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--train-rows", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    for task in ("classification", "regression"):
        print(f"\n{task}\n")
        compare(*fit_both(task, arguments.train_rows), arguments.repeats)


if __name__ == "__main__":
    main()
