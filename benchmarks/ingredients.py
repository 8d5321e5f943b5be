"""What each ingredient of the tuned recipe is worth: loss and CPU time without it.

    python benchmarks/ingredients.py DATA/suite

Each row changes one thing. Its loss is a geometric mean over the splits and the tables.
"""

import argparse
import re
import warnings
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from accuracy import compile_densa, densa, measure, read_sets

from densa.model.classification import Classification
from densa.training.recipes import RECIPES

TUNED = RECIPES["tuned"]

# Each holds arguments of the estimator, fields of the recipe or head, or settings of its members.
CHANGES = {
    "another seed, to show the noise": {"random_state": 99},
    "one network": {"members": 1},
    "no pilots: every epoch runs": {"pilot_epochs": None},
    "no embedding": {"bins": 0, "frequencies": 0},
    "no periodic features": {"frequencies": 0},
    "standard scaling": {"scaling": "standard"},
    "ReLU": {"activation": "relu"},
    "no weight decay": {"weight_decay": 0.0},
    "no label smoothing": {"label_smoothing": 0.0},
    "no weight averaging or tolerance": {"weight_averaging": 0.0, "tolerance": 0.0},
    "no calibration": {"is_calibrated": False},
}


def run(tables, change, splits):
    """The logarithms of loss and CPU seconds, for each table and split."""
    definition, arguments = TUNED, {}
    is_calibrated = change.get("is_calibrated", Classification.is_calibrated)
    if change.keys() <= {"random_state", "members"}:
        arguments = change
    elif change.keys() <= set(TUNED._fields):
        definition = TUNED._replace(**change)
    elif "is_calibrated" not in change:
        definition = TUNED._replace(
            member_settings=lambda *job: [replace(x, **change) for x in TUNED.member_settings(*job)]
        )

    def make_model(*task):
        return densa(*task).set_params(**arguments)

    with (
        patch.dict(RECIPES, tuned=definition),
        patch.object(Classification, "is_calibrated", is_calibrated),
    ):
        fits = [[measure(*table, make_model, x, 1) for x in range(splits)] for table in tables]
    return np.log([[[fit["loss"], fit["cpu_seconds"]] for fit in own] for own in fits])


def sample(about, rows):
    table = pd.read_parquet(about["file"])
    return table.sample(min(rows, len(table)), random_state=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--rows", type=int, default=2000, help="the most to take of a table")
    parser.add_argument("--only", default="", help="a regular expression for the changes' names")
    options = parser.parse_args()
    tables = [(sample(about, options.rows), about) for about in read_sets(options.folders)]
    warnings.simplefilter("ignore")
    compile_densa()
    whole = run(tables, {}, options.splits)
    print("| change | loss | its standard error | worst table | best table | time |")
    print("|---|---|---|---|---|---|")
    for name, change in CHANGES.items():
        if not re.search(options.only, name):
            continue
        losses, times = (run(tables, change, options.splits) - whole).mean(axis=1).T
        error = losses.std(ddof=1) / np.sqrt(len(losses))
        worst, best, time = np.exp([losses.max(), losses.min(), times.mean()])
        cells = f"{np.exp(losses.mean()):.3f} | {error:.3f} | {worst:.2f} | {best:.2f} | {time:.2f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
