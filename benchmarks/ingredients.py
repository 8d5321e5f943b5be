"""What each ingredient of the tuned recipe is worth: loss and CPU time without it.

    python benchmarks/ingredients.py DATA/suite

Each row changes one thing, on one split of every table.
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from accuracy import compile_densa, densa, measure, read_sets

from densa.training.recipes import RECIPES

TUNED = RECIPES["tuned"]

# Each holds arguments of the estimator, fields of the recipe, or settings of its members.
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
    "no calibration or clipping": {"post_processed": False},
}


def run(tables, change):
    """Loss and CPU seconds for each table."""
    definition, arguments = TUNED, {}
    if change.keys() <= {"random_state", "members"}:
        arguments = change
    elif change.keys() <= set(TUNED._fields):
        definition = TUNED._replace(**change)
    else:
        definition = TUNED._replace(
            member_settings=lambda *job: [replace(x, **change) for x in TUNED.member_settings(*job)]
        )

    def make_model(*task):
        return densa(*task).set_params(**arguments)

    with patch.dict(RECIPES, tuned=definition):
        fits = [measure(*table, make_model, 0, 1) for table in tables]
    return np.array([[fit["loss"], fit["cpu_seconds"]] for fit in fits])


def main(folders):
    tables = [(pd.read_parquet(about["file"]), about) for about in read_sets(folders)]
    warnings.simplefilter("ignore")
    compile_densa()
    whole = run(tables, {})
    print("| change | loss | worst table | best table | time |\n|---|---|---|---|---|")
    for name, change in CHANGES.items():
        ratios = run(tables, change) / whole
        (loss, time), losses = np.exp(np.log(ratios).mean(axis=0)), ratios[:, 0]
        cells = f"{loss:.3f} | {losses.max():.2f} | {losses.min():.2f} | {time:.2f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main([Path(folder) for folder in sys.argv[1:]])
