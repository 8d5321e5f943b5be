"""The default's loss on real tables, on few rows, on correlated measurements and under constraints.

    python benchmarks/networks.py tables DATA --results new.jsonl [--over old.jsonl] [--rows 3000]
    python benchmarks/networks.py small DATA
    python benchmarks/networks.py correlated DATA
    python benchmarks/networks.py monotone DATA [--rows 10000]

DATA holds `suite` and `wide`, as for accuracy.py, and `meat_spectra.parquet`. To compare two
versions of densa, run `tables` with each. Every third table, by name, was kept out of all tuning.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import accuracy
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from densa import TabularRegressor

MOST_TEST_ROWS, PENALTIES = 5_000, np.logspace(-6, 4, 31)
# What anyone who knows the subject would expect, for the amount or the second class.
CONSTRAINTS = {
    "credit_default": {"PAY_0": 1, "PAY_2": 1, "PAY_3": 1, "LIMIT_BAL": -1},
    "adult": {"education_num": 1, "hours_per_week": 1},
    "ames": {"Gr_Liv_Area": 1, "Lot_Area": 1, "Year_Built": 1, "Garage_Cars": 1},
    "diamonds": {"carat": 1},
}


def tables(data):
    sets = accuracy.read_sets([data / "suite", data / "wide"])
    used = [about for about in sets if about["name"] not in accuracy.LEFT_OUT_OF_MEANS]
    return sorted(used, key=lambda about: about["name"])


class Task:
    """Three quarters of a table to train on, or `rows` if that is fewer."""

    def __init__(self, about, seed, rows):
        table, self.seed = pd.read_parquet(about["file"]), seed
        X, y = table.drop(columns=about["target"]), table[about["target"]].to_numpy()
        self.classify, size = about["task"] == "classification", min(rows, int(len(y) * 0.75))
        self.X, X_test, self.y, y_test = train_test_split(
            X, y, train_size=size, random_state=seed, stratify=y if self.classify else None
        )
        X_test, y_test = X_test[:MOST_TEST_ROWS], y_test[:MOST_TEST_ROWS]
        known = np.isin(y_test, self.y) if self.classify else slice(None)
        self.X_test, self.y_test = X_test[known], y_test[known]

    def make(self, maker, **settings):
        return maker(self.X, self.classify, self.seed, 1, **settings)

    def outputs(self, model, rows=slice(None)):
        model.fit(self.X.iloc[rows], self.y[rows])
        if not self.classify:
            return model.predict(self.X_test)
        probabilities = pd.DataFrame(model.predict_proba(self.X_test), columns=model.classes_)
        return probabilities.reindex(columns=np.unique(self.y), fill_value=0).to_numpy()

    def loss(self, outputs):
        if self.classify:
            return log_loss(self.y_test, outputs, labels=np.unique(self.y))
        return root_mean_squared_error(self.y_test, outputs)


def summarise(ratios, names):
    """`ratios` has a row for each table."""
    is_held_out = ratios.index.isin(names[2::3])
    print(ratios.to_string(float_format="{:.3f}".format))
    for title, own in {"all": ..., "tuned on": ~is_held_out, "held out": is_held_out}.items():
        for name, values in ratios[slice(None) if own is ... else own].items():
            mean = np.exp(np.log(values).mean())
            figures = f"mean {mean:.4f}, median {values.median():.4f}, worst {values.max():.3f}"
            print(f"{title} ({len(values)}), {name}: {figures}")


def on_tables(options):
    done = {(r["set"], r["seed"], r["rows"]) for r in accuracy.read_results(options.results)}
    accuracy.compile_densa()
    for seed in options.splits:
        for about in tables(options.data):
            key = {"set": about["name"], "seed": seed, "rows": options.rows}
            if tuple(key.values()) not in done:
                task, began = Task(about, seed, options.rows), time.process_time()
                model = task.make(accuracy.densa).fit(task.X, task.y)
                seconds = time.process_time() - began
                predict = model.predict_proba if task.classify else model.predict
                figures = {"loss": task.loss(predict(task.X_test)), "seconds": seconds}
                with options.results.open("a") as results:
                    print(json.dumps(key | figures), file=results)
    if options.over:
        new, old = (
            pd.DataFrame(accuracy.read_results(path)).set_index(["rows", "set", "seed"])
            for path in (options.results, options.over)
        )
        logs = np.log((new / old).dropna().loc[options.rows]).groupby("set").mean()
        summarise(np.exp(logs), [about["name"] for about in tables(options.data)])


def ridge_and_lightgbm(task):
    """The even mean of a tuned linear model and five small boosters, each on four fifths."""
    if task.classify:
        linear = LogisticRegressionCV(cv=KFold(5, shuffle=True, random_state=0), max_iter=500)
        linear.set_params(Cs=np.logspace(-3, 2, 6), scoring="neg_brier_score")
        if np.unique(task.y, return_counts=True)[1].min() < 5 or len(set(task.y)) > 2:
            linear = task.make(accuracy.linear)[-1]
    else:
        linear = RidgeCV(PENALTIES)
    boosted = []
    for rows, _ in KFold(5, shuffle=True, random_state=task.seed).split(task.X):
        booster = task.make(accuracy.lightgbm)
        booster[-1].set_params(learning_rate=0.05, min_child_samples=10, colsample_bytree=0.6)
        boosted.append(task.outputs(booster, rows))
    linear = make_pipeline(accuracy.as_dense_numbers(task.X), linear)
    return (task.outputs(linear) + np.mean(boosted, axis=0)) / 2


def on_few_rows(options):
    logs = {}
    for about in tables(options.data):
        tasks = [Task(about, seed, 150) for seed in options.splits]
        ours = [task.loss(task.outputs(task.make(accuracy.densa))) for task in tasks]
        theirs = [task.loss(ridge_and_lightgbm(task)) for task in tasks]
        logs[about["name"]] = np.log(np.divide(ours, theirs)).mean()
    summarise(np.exp(pd.Series(logs)).to_frame("over ridge and LightGBM"), list(logs))


def correlated_tables(data, seed):
    """Each table's name, columns, target, and the numbers of rows to train on."""
    random, rows = np.random.default_rng(seed), 1_400
    y, noise = random.normal(size=rows), random.normal(size=(rows, 200))
    level = random.normal(size=(rows, 1))
    slope = 0.03 * np.outer(y, np.linspace(-1, 1, 50))
    yield "a faint slope", level + slope + 0.003 * noise[:, :50], y, (100, 400)
    amounts = random.lognormal(0, 0.5, (rows, 6))
    peaks = np.exp(-(((np.linspace(0, 1, 200) - random.random((6, 1))) / 0.15) ** 2))
    spectra = amounts * [0.1, 1, 2, 1, 3, 1] @ peaks + level + 0.004 * noise
    yield "overlapping peaks", spectra, amounts[:, 0], (100, 400)
    causes = random.normal(size=(rows, 4))
    sensors = causes * [1, 0.5, 0.1, 0.03] @ random.normal(size=(4, 16)) + 0.01 * noise[:, :16]
    yield "sensors", sensors, causes[:, 2] + causes[:, 3] + 0.2 * y, (100, 400)
    meat = pd.read_parquet(data / "meat_spectra.parquet").sample(frac=1, random_state=seed)
    for target in (targets := ["fat", "water", "protein"]):
        yield f"meat: {target}", meat.drop(columns=targets).to_numpy(), meat[target], (100, 160)


def on_correlated(options):
    ratios = {}
    for seed in options.splits:
        for name, X, y, sizes in correlated_tables(options.data, seed):
            for rows in sizes:
                models = [TabularRegressor(own, random_state=seed) for own in ("tuned", "plain")]
                models.append(make_pipeline(StandardScaler(), RidgeCV(PENALTIES)))
                ours, *peers = (
                    root_mean_squared_error(y[rows:], own.fit(X[:rows], y[:rows]).predict(X[rows:]))
                    for own in models
                )
                ratios.setdefault(f"{name}, {rows} rows", []).append(ours / min(peers))
    print("RMSE over the better of ridge and plain, for each seed")
    print(pd.DataFrame(ratios).T.to_string(float_format="{:.2f}".format))


def under_constraints(options):
    print("| table | over the free model | over CatBoost with the same |\n|---|---|---|")
    for about in tables(options.data):
        if constraints := CONSTRAINTS.get(about["name"]):
            losses = []
            for seed in options.splits:
                task = Task(about, seed, options.rows)
                models = [task.make(accuracy.densa) for _ in range(2)]
                models[0].set_params(monotonic_cst=constraints)
                models.append(task.make(accuracy.catboost))
                models[-1][-1].set_params(monotone_constraints=constraints)
                losses.append([task.loss(task.outputs(model)) for model in models])
            ours, free, theirs = np.mean(losses, axis=0)
            print(f"| {about['name']} | {ours / free:.3f} | {ours / theirs:.3f} |", flush=True)


def main():
    parts = {
        "tables": on_tables,
        "small": on_few_rows,
        "correlated": on_correlated,
        "monotone": under_constraints,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("--results", type=Path, default=Path("networks.jsonl"))
    parser.add_argument("--over", type=Path, help="the results of another version")
    parser.add_argument("--rows", type=int, default=10**9, help="the most to train on")
    parser.add_argument("--splits", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        parts[options.part](options)


if __name__ == "__main__":
    main()
