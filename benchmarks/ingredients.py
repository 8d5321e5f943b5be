"""What each ingredient of the tuned recipe is worth: loss and CPU time without it.

    python benchmarks/ingredients.py DATA/suite

Each row changes one thing in an ensemble of four, on two splits of every set.
"""

import json
import sys
import warnings
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from accuracy import compile_densa, densa, measure
from densa.training.stopping import Keeping

from densa.model import tuned
from densa.training.schedules import WarmUpAndDecay

MEMBERS, SPLITS = 4, (0, 1)


def changed(**constants):
    return patch.multiple(tuned, **constants)


def without_curves():
    """Curves whose mix and scales both start at zero get no gradient."""
    whole = tuned._embedding

    def flat(lesson, random):
        embedding = whole(lesson, random)
        embedding.mix[:] = embedding.scales[:, 1:] = 0
        return embedding

    return changed(_embedding=flat)


def level_rate():
    return patch.object(WarmUpAndDecay, "_rate_at", lambda schedule, done: schedule.rate / 2)


CHANGES = {
    "another seed, to show the noise": {"random_state": 99},
    "one network": {"members": 1},
    "no curves": without_curves(),
    "no waves": changed(_WAVES=0),
    "no learned scales": changed(_SCALE_PACE=0.0),
    "standard scaling": changed(SCALING="standard"),
    "ReLU": {"activation": "relu"},
    "two layers": {"hidden": (128, 128)},
    "a level rate, half the peak": level_rate(),
    "no dropout": changed(_CLASS_DROPOUT=0.0, _QUANTITY_DROPOUT=0.0),
    "no weight decay": changed(_DECAY=0.0),
    "no label smoothing": changed(_LABEL_SMOOTHING={}),
    "no weight averaging or slack": changed(_KEEPING=Keeping()),
    "no calibration": changed(CALIBRATED=False),
}


def run(tables, change):
    """Loss and CPU seconds for each table. `change` is the estimator's arguments, or a patch."""
    settings, patched = (change, nullcontext()) if isinstance(change, dict) else ({}, change)

    def make_model(*task):
        return densa(*task, recipe="tuned").set_params(**{"members": MEMBERS} | settings)

    with patched:
        fits = [[measure(*table, make_model, seed, 1) for table in tables] for seed in SPLITS]
    return np.mean([[[fit["loss"], fit["cpu_seconds"]] for fit in split] for split in fits], axis=0)


def main(folder):
    sets = json.loads((folder / "suite.json").read_text())
    tables = [(pd.read_parquet(folder / about["file"]), about) for about in sets]
    warnings.simplefilter("ignore")
    compile_densa("densa")
    whole = run(tables, {})
    print("| change | loss | worst set | best set | time |\n|---|---|---|---|---|")
    for name, change in CHANGES.items():
        ratios = run(tables, change) / whole
        (loss, time), losses = np.exp(np.log(ratios).mean(axis=0)), ratios[:, 0]
        cells = f"{loss:.3f} | {losses.max():.2f} | {losses.min():.2f} | {time:.2f}"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
