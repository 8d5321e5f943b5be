"""Coverage and interval score of densa's ranges, and of CatBoost's MultiQuantile made conformal.

    python benchmarks/intervals.py DATA/suite DATA/wide results.jsonl

The folders and the results file are as for accuracy.py. The interval score is the width, plus
2 / (1 - level) times the distance of any miss: lower is better.
"""

import argparse
import json
import time
import warnings
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from accuracy import (
    catboost_alone,
    compile_densa,
    densa,
    name_missing_levels,
    read_results,
    read_sets,
)
from sklearn.model_selection import KFold, train_test_split

from densa.training.intervals import learn_intervals

LEVEL = 0.9


def conformal_catboost(X, y, X_test, seed, boosters):
    """Conformalised quantile regression. Each booster is stopped and calibrated on a fifth of the
    rows, and the boosters' bounds are averaged."""
    X, X_test, tail = name_missing_levels(X), name_missing_levels(X_test), (1 - LEVEL) / 2
    settings = {"iterations": 3000, "learning_rate": 0.06, "one_hot_max_size": 16}
    settings["loss_function"] = f"MultiQuantile:alpha={tail:.4g},{1 - tail:.4g}"
    bounds, misses = [], []
    for train, fold in list(KFold(5, shuffle=True, random_state=seed).split(X))[:boosters]:
        booster, held_out = catboost_alone(X, False, seed, 1, **settings), (X.iloc[fold], y[fold])
        booster.fit(X.iloc[train], y[train], eval_set=held_out, early_stopping_rounds=100)
        low, high = np.sort(booster.predict(X.iloc[fold])).T
        misses += np.maximum(low - y[fold], y[fold] - high).tolist()
        bounds.append(np.sort(booster.predict(X_test)))
    margin = np.quantile(misses, LEVEL * (1 + 1 / len(misses)), method="inverted_cdf")
    return np.mean(bounds, axis=0) + np.array([-margin, margin])


def densa_ranges(X, y, X_test, seed, recipe=None):
    return densa(X, False, seed, 1, recipe).fit(X, y).predict_interval(X_test, LEVEL)


MODELS = {
    "catboost": partial(conformal_catboost, boosters=1),
    "bagged": partial(conformal_catboost, boosters=5),
    "densa": densa_ranges,
    "densa-plain": partial(densa_ranges, recipe="plain"),
}


@contextmanager
def timing_of_ranges():
    """Gives a list of the CPU seconds that densa's fits spend on learning their ranges."""
    seconds = []

    def timed(*arguments):
        began = time.process_time()
        intervals = learn_intervals(*arguments)
        seconds.append(time.process_time() - began)
        return intervals

    with mock.patch("densa.training.finish.learn_intervals", timed):
        yield seconds


def measure(about, bounds_of, seed):
    table = pd.read_parquet(about["file"])
    X, y = table.drop(columns=about["target"]), table[about["target"]].to_numpy(float)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, random_state=seed)
    began = time.process_time()
    with timing_of_ranges() as seconds:
        low, high = bounds_of(X, y, X_test, seed).T
    missed_by = np.maximum(low - y_test, 0) + np.maximum(y_test - high, 0)
    return {
        "coverage": np.mean(missed_by == 0),
        "score": np.mean(high - low + 2 / (1 - LEVEL) * missed_by),
        "cpu_seconds": time.process_time() - began,
        "range_seconds": sum(seconds),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("results", type=Path)
    parser.add_argument("--models", default="catboost,densa", help=f"from {', '.join(MODELS)}")
    parser.add_argument("--sets", help="names from suite.json; all regression tables by default")
    parser.add_argument("--split", type=int, default=0, help="the seed of the 75/25 split")
    args = parser.parse_args()

    sets = [about for about in read_sets(args.folders) if about["task"] == "regression"]
    sets = [about for about in sets if not args.sets or about["name"] in args.sets.split(",")]
    done = {(r["set"], r["model"], r["split"]) for r in read_results(args.results)}
    warnings.simplefilter("ignore")  # categories that only a test row has
    compile_densa()
    for name in filter(None, args.models.split(",")):
        for about in sets:
            key = {"set": about["name"], "model": name, "split": args.split}
            if tuple(key.values()) not in done:
                line = json.dumps(key | measure(about, MODELS[name], args.split))
                with args.results.open("a") as results:
                    print(line, file=results)

    results = pd.DataFrame(read_results(args.results)).query("split == @args.split")
    coverage, score = (
        results.pivot(index="set", columns="model", values=name) for name in ("coverage", "score")
    )
    ratios = score.rdiv(score.get("densa", np.nan), axis=0).drop(columns="densa", errors="ignore")
    coverage.loc["mean"], ratios.loc["mean"] = coverage.mean(), np.exp(np.log(ratios).mean())
    table = pd.concat({"coverage": coverage, "densa's score over": ratios}, axis=1)
    own = results.query("model == 'densa'").set_index("set")
    table["ranges' share of time"] = own.get("range_seconds", np.nan) / own["cpu_seconds"]
    print(table.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
