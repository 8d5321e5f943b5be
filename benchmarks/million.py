"""The default model beside default CatBoost, trained on a million rows of 20 numbers.

    python benchmarks/million.py [THREADS]

The label is noisy, and follows a line, products and thresholds in equal parts.
"""

import sys

import numpy as np
import pandas as pd
from accuracy import MODELS, compile_densa, measure

ROWS = 1_333_334  # A quarter are test rows.


def table():
    random = np.random.default_rng(0)
    x = random.standard_normal((20, ROWS), np.float32)
    parts = (
        x[0] + x[1] / 2 - x[2] / 4,
        x[3] * x[4] + np.sin(2 * x[5]) * x[6],
        1.0 * ((x[7] > 0.5) & (x[8] < 0)) - ((x[9] > 1) | (x[10] < -1.5)),
    )
    logits = sum(part / part.std() for part in parts)
    return pd.DataFrame(x.T).add_prefix("x").assign(y=logits > random.logistic(size=ROWS))


def main(threads):
    rows, about = table(), {"target": "y", "task": "classification"}
    compile_densa()
    for name in ("densa", "catboost"):
        fit = measure(rows, about, MODELS[name], 0, threads)
        times = f"{fit['seconds']:.0f} s, {fit['cpu_seconds']:.0f} s of CPU"
        print(f"{name}: log-loss {fit['loss']:.4f}, {times}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1)
