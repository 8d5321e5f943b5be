"""The Poisson and absolute losses, beside CatBoost trained on the same loss.

    python benchmarks/losses.py DATA/suite DATA/wide

Figures are means over 75/25 splits of the test deviance or MAE.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import catboost_alone, name_missing_levels, read_sets
from sklearn.metrics import mean_absolute_error, mean_poisson_deviance
from sklearn.model_selection import KFold, train_test_split

from densa import TabularRegressor

# For each table: densa's loss, CatBoost's, and the measure.
CASES = {
    "doctor_visits": ("poisson", "Poisson", mean_poisson_deviance),
    "ames": ("absolute", "MAE", mean_absolute_error),
}


def predictions(X, y, new, seed, loss, objective):
    """Of each model, by name."""
    densa = TabularRegressor(loss=loss, random_state=seed, n_jobs=1)
    yield "densa", densa.fit(X, y).predict(new)
    yield "densa, squared", densa.set_params(loss=None).fit(X, y).predict(new).clip(1e-3)
    X, new = name_missing_levels(X), name_missing_levels(new)
    settings = {"loss_function": objective, "one_hot_max_size": 16}
    yield "CatBoost", catboost_alone(X, False, seed, 1, **settings).fit(X, y).predict(new)
    settings |= {"iterations": 3000, "learning_rate": 0.06, "early_stopping_rounds": 100}
    boosters = [
        catboost_alone(X, False, seed, 1, **settings).fit(
            X.iloc[train], y[train], eval_set=(X.iloc[fold], y[fold])
        )
        for train, fold in KFold(5, shuffle=True, random_state=seed).split(X)
    ]
    yield "bagged CatBoost", np.mean([booster.predict(new) for booster in boosters], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--splits", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for about in (about for about in read_sets(args.folders) if about["name"] in CASES):
        X, (*losses, measure) = pd.read_parquet(about["file"]), CASES[about["name"]]
        y, scores = X.pop(about["target"]).to_numpy(), []
        for seed in range(args.splits):
            X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=seed)
            models = predictions(X_train, y_train, X_test, seed, *losses)
            scores.append({name: measure(y_test, predicted) for name, predicted in models})
        print(about["name"], pd.DataFrame(scores).mean().to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
