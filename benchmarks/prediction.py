"""Time to predict with the default model, beside default CatBoost, on one thread each.

    python benchmarks/prediction.py [FOLDER NAME ...] [--train-rows 5000] [--repeats 7]

With no FOLDER the table is generated, with 9 columns of numbers and 4 of categories, for both
tasks. A FOLDER has a suite.json, as for accuracy.py. The two libraries take turns, and each keeps
its best CPU time. For one row and for many, CatBoost gets whichever input it is quickest on.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")

import argparse
import json
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import catboost
import numpy as np
import pandas as pd
import polars as pl

import densa

LEVELS = {"plan": 3, "region": 6, "job": 12, "town": 40}
MANY_ROWS = 100_000
CASES = ("one row: a dict, a list", "one row: pandas", "many rows: pandas", "many rows: Polars")


def generated_tables():
    """Each table's name, task, columns and target."""
    random, rows = np.random.default_rng(0), MANY_ROWS
    columns = {f"x{i}": random.normal(50, 20, rows).round(2) for i in range(6)}
    columns |= {f"n{i}": random.integers(0, 100, rows) for i in range(3)}
    amount = np.sin(columns["x0"] / 15) + (columns["x1"] - 50) * (columns["n0"] - 50) / 800
    for name, count in LEVELS.items():
        level = random.integers(0, count, rows)
        columns[name] = [f"{name} {k}" for k in level]
        amount += np.cos(level) / 2
    X, y = pd.DataFrame(columns), pd.Series(amount + random.normal(0, 0.5, rows))
    yield "generated, two classes", "classification", X, y > y.median()
    yield "generated, an amount", "regression", X, y


def real_tables(folder, names):
    for entry in json.loads((folder / "suite.json").read_text()):
        if entry["name"] in names or not names:
            X = pd.read_parquet(folder / entry["file"]).sample(frac=1, random_state=0)
            y = X.pop(entry["target"])
            # CatBoost takes no missing category.
            words = {name: X[name].astype(object).fillna("none") for name in categories(X)}
            yield entry["name"], entry["task"], X.assign(**words).infer_objects(), y


def categories(X):
    return [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]


def fit_both(task, X, y):
    settings = {"cat_features": categories(X), "verbose": False, "allow_writing_files": False}
    if task == "regression":
        ours, theirs = densa.TabularRegressor, catboost.CatBoostRegressor
    else:
        ours, theirs = densa.TabularClassifier, catboost.CatBoostClassifier
    return ours(random_state=0).fit(X, y), theirs(thread_count=1, **settings).fit(X, y)


def cases(X):
    """For each of `CASES`: the calls to time together, densa's input, and CatBoost's inputs."""
    in_pandas = X.iloc[np.arange(MANY_ROWS) % len(X)].reset_index(drop=True)
    in_polars, first = pl.from_pandas(in_pandas), X[:1].copy()
    row = in_polars.row(0, named=True)
    many = [in_pandas.astype(dict.fromkeys(categories(X), "category")), in_polars]
    many.append(in_pandas if categories(X) else np.asfortranarray(in_pandas, np.float32))
    return [
        (50, row, [list(row.values()), [list(row.values())]]),
        (20, first, [first]),
        (1, in_pandas, many),
        (1, in_polars, many),
    ]


def milliseconds(predict, X, calls):
    start = time.process_time()
    for _ in range(calls):
        predict(X)
    return (time.process_time() - start) * 1000 / calls


def compare(ours, theirs, X, repeats):
    """A cell for each of `CASES`."""
    method = "predict_proba" if hasattr(ours, "predict_proba") else "predict"
    peer, best = partial(getattr(theirs, method), thread_count=1), {}

    def best_of(predict, given, calls):
        key = id(predict), id(given)
        best[key] = min(best.get(key, np.inf), milliseconds(predict, given, calls))
        return best[key]

    own = getattr(ours, method)
    for calls, given, their_inputs in cases(X):
        is_timed = (id(peer), id(their_inputs[0])) in best
        for _ in range(repeats):
            mine = best_of(own, given, calls)
            if not is_timed:
                other = min(best_of(peer, each, calls) for each in their_inputs)
        yield f"{mine:.3g} / {other:.3g} = {mine / other:.2f}"


def megabytes(model):
    with tempfile.TemporaryDirectory() as folder:
        densa.save(model, path := Path(folder, "model.densa"))
        return path.stat().st_size / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--train-rows", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", densa.DensaWarning)
    folder, rows = arguments.folder, arguments.train_rows
    print(f"CPU milliseconds, densa / CatBoost. Many rows are {MANY_ROWS:,}.\n")
    print(f"| table | {' | '.join(CASES)} | model file, MB |\n{'|---' * (len(CASES) + 2)}|")
    for name, task, X, y in real_tables(folder, arguments.names) if folder else generated_tables():
        ours, theirs = fit_both(task, X[:rows], y[:rows])
        cells = " | ".join(compare(ours, theirs, X, arguments.repeats))
        print(f"| {name} | {cells} | {megabytes(ours):.2f} |", flush=True)


if __name__ == "__main__":
    main()
