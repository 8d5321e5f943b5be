"""Accuracy and fit time of densa and its peers on folders of real tables.

    python benchmarks/accuracy.py DATA/suite DATA/wide results.jsonl --models catboost,bagged,densa

A folder holds Parquet files and `suite.json`, a list of {name, file, target, task}. Each fit
adds one line to the results file, and a fit that is there already is not run again: after a
change to densa, delete its lines.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

# Every good model's loss is near 0 on it, so its ratios would swamp a mean.
LEFT_OUT_OF_MEANS = ["anneal"]


def categories(X):
    return list(X.select_dtypes(exclude="number").columns)


def name_missing_levels(X):
    return X.fillna(dict.fromkeys(categories(X), "missing"))


def as_dense_numbers(X):
    """Median filling, standardising and one-hot, for the models that take only numbers."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories(X)),
        remainder=numbers,
    )


def catboost_alone(X, classify, seed, threads, **settings):
    from catboost import CatBoostClassifier, CatBoostRegressor

    return (CatBoostClassifier if classify else CatBoostRegressor)(
        cat_features=categories(X),
        random_seed=seed,
        thread_count=threads,
        verbose=False,
        allow_writing_files=False,
        **settings,
    )


def catboost(*task):
    return make_pipeline(FunctionTransformer(name_missing_levels), catboost_alone(*task))


class BaggedCatBoost:
    """As careful users run it: five boosters, each stopped on its own fold, and averaged."""

    def __init__(self, X, classify, seed, threads):
        settings = {"iterations": 3000, "learning_rate": 0.06, "one_hot_max_size": 16}
        self.boosters = [catboost_alone(X, classify, seed, threads, **settings) for _ in range(5)]
        self.folds = (StratifiedKFold if classify else KFold)(5, shuffle=True, random_state=seed)

    def fit(self, X, y):
        X = name_missing_levels(X)
        for booster, (train, fold) in zip(self.boosters, self.folds.split(X, y), strict=True):
            held_out = X.iloc[fold], y[fold]
            booster.fit(X.iloc[train], y[train], eval_set=held_out, early_stopping_rounds=100)
        self.classes_ = self.boosters[0].classes_

    def predict(self, X):
        return np.mean([own.predict(name_missing_levels(X)) for own in self.boosters], axis=0)

    def predict_proba(self, X):
        return np.mean([own.predict_proba(name_missing_levels(X)) for own in self.boosters], axis=0)


def lightgbm(X, classify, seed, threads):
    from lightgbm import LGBMClassifier, LGBMRegressor

    def native(X):
        # LightGBM refuses punctuation in column names.
        typed = X.astype(dict.fromkeys(categories(X), "category"))
        return typed.set_axis([f"x{i}" for i in range(X.shape[1])], axis=1)

    booster = (LGBMClassifier if classify else LGBMRegressor)(
        random_state=seed, n_jobs=threads, verbose=-1
    )
    return make_pipeline(FunctionTransformer(native), booster)


def sklearn_mlp(X, classify, seed, threads):
    if classify:
        return make_pipeline(as_dense_numbers(X), MLPClassifier(random_state=seed))
    scaled = TransformedTargetRegressor(
        MLPRegressor(random_state=seed), transformer=StandardScaler()
    )
    return make_pipeline(as_dense_numbers(X), scaled)


def linear(X, classify, seed, threads):
    model = LogisticRegression(max_iter=1000) if classify else Ridge()
    return make_pipeline(as_dense_numbers(X), model)


def realmlp(X, classify, seed, threads):
    """Needs `pip install pytabkit`."""
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    medians = X.median(numeric_only=True)

    def filled(X):
        named = name_missing_levels(X.fillna(medians))
        return named.astype(dict.fromkeys(categories(X), "category"))

    shared = {"random_state": seed, "n_threads": threads, "device": "cpu"}
    if classify:
        model = RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, **shared)
    else:
        model = RealMLP_TD_Regressor(**shared)
    return make_pipeline(FunctionTransformer(filled), model)


def densa(X, classify, seed, threads, recipe=None):
    from densa import TabularClassifier, TabularRegressor

    estimator = TabularClassifier if classify else TabularRegressor
    return estimator(recipe=recipe, random_state=seed, n_jobs=threads)


MODELS = {
    "catboost": catboost,
    "bagged": BaggedCatBoost,
    "lightgbm": lightgbm,
    "sklearn-mlp": sklearn_mlp,
    "linear": linear,
    "realmlp": realmlp,
    "densa": densa,
    "densa-plain": partial(densa, recipe="plain"),
    "densa-best": partial(densa, recipe="best"),
}


def compile_densa():
    """Compiling happens once per installation, so it is kept out of the fit times."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    densa(X, True, 0, 1).fit(X, X["a"] > 0)


def read_sets(folders):
    return [
        about | {"file": folder / about["file"]}
        for folder in folders
        for about in json.loads((folder / "suite.json").read_text())
    ]


def measure(table, about, make_model, seed, threads):
    classify = about["task"] == "classification"
    X, y = table.drop(columns=about["target"]), table[about["target"]].to_numpy()
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.25, random_state=seed, stratify=y if classify else None
    )
    model = make_model(X_train, classify, seed, threads)
    with threadpool_limits(threads):
        wall, cpu = time.perf_counter(), time.process_time()
        model.fit(X_train, y_train)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    if classify:
        probabilities, classes = model.predict_proba(X_test), np.asarray(model.classes_)
        loss = log_loss(y_test, probabilities, labels=classes)
        error = float(np.mean(classes[probabilities.argmax(axis=1)] != y_test))
    else:
        loss, error = root_mean_squared_error(y_test, model.predict(X_test)), None
    return {"loss": float(loss), "error": error, "seconds": wall, "cpu_seconds": cpu}


def read_results(path):
    lines = path.read_text().splitlines() if path.exists() else []
    return [json.loads(line) for line in lines]


def run(path, sets, models, splits, threads):
    done = {(r["set"], r["model"], r["split"], r["threads"]) for r in read_results(path)}
    for name in models:
        if name.startswith("densa"):
            compile_densa()
        for seed in splits:
            for about in sets:
                if (about["name"], name, seed, threads) in done:
                    continue
                key = {"set": about["name"], "model": name, "split": seed, "threads": threads}
                table = pd.read_parquet(about["file"])
                line = json.dumps(key | measure(table, about, MODELS[name], seed, threads))
                with path.open("a") as results:
                    print(line, file=results)


def ratios(results, model, peer, figure):
    """Per set: the model's mean over the peer's, on the splits that both have run."""
    by_model = results.pivot(index=["set", "split"], columns="model", values=figure)
    means = by_model[[model, peer]].dropna().astype(float).groupby("set").mean()
    return (means[model] / means[peer]).replace([0, np.inf], np.nan).dropna()


def summary(results, peer):
    """Each model's loss and fit time over the peer's."""
    models = [name for name in MODELS if name != peer and name in set(results["model"])]
    figures = {"loss": "loss", "time": "seconds", "CPU time": "cpu_seconds"}
    table = pd.DataFrame(
        {
            (model, label): ratios(results, model, peer, figure)
            for model in models
            for label, figure in figures.items()
        }
    )
    counted = table.drop(LEFT_OUT_OF_MEANS, errors="ignore")
    totals = {
        "geometric mean": np.exp(np.log(counted).mean()),
        "worst": counted.max(),
        "sets below 1": (counted < 1).sum(),
        "sets": counted.count(),
    }
    return pd.concat([table, pd.DataFrame(totals).T]).to_string(float_format="{:.3f}".format)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("results", type=Path)
    parser.add_argument(
        "--models",
        default="catboost,bagged,densa",
        help=f"from {', '.join(MODELS)}; an empty list prints the summary alone",
    )
    parser.add_argument("--over", default="bagged,catboost", help="the models to divide by")
    parser.add_argument("--sets", help="names from suite.json; all by default")
    parser.add_argument("--splits", default="0", help="seeds of the 75/25 splits")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()

    sets = read_sets(args.folders)
    if args.sets:
        sets = [about for about in sets if about["name"] in args.sets.split(",")]
    models = [name for name in args.models.split(",") if name]
    splits = [int(seed) for seed in args.splits.split(",")]
    warnings.simplefilter("ignore")  # iteration limits, and categories that only a test row has
    run(args.results, sets, models, splits, args.threads)

    results = pd.DataFrame(read_results(args.results))
    chosen = results[
        (results["threads"] == args.threads)
        & results["split"].isin(splits)
        & results["set"].isin([about["name"] for about in sets])
    ]
    for peer in args.over.split(","):
        if peer in set(chosen["model"]) and chosen["model"].nunique() > 1:
            print(f"Over {peer}:", summary(chosen, peer), sep="\n")


if __name__ == "__main__":
    main()
