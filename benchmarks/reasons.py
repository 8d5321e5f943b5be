"""The error of densa's reasons, and their time beside shap's KernelExplainer.

    python benchmarks/reasons.py exact DATA/suite DATA/wide
    python benchmarks/reasons.py speed DATA/suite DATA/wide

The folders are as for accuracy.py. A row's error is the sum of its values' absolute errors, over
the sum of the true absolute values. `exact` takes the tables of up to 10 columns, and enumerates
every set of columns. `speed` takes those of 19 to 21, and the mean of many sampled orders as true.

shap's time at densa's error is interpolated between its two nearest sample counts. It calls the
engine on the encoded reference rows, and is then timed again calling `predict` on as many raw rows.
"""

import argparse
import math
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import densa, read_sets
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from densa import reasons
from densa.engine.rows import Rows
from densa.estimators.inputs import as_rows

SHAP_SAMPLES = [64 * 2**n for n in range(10)]


class Game:
    """Rows are arrays of the numbers and then the codes. `groups` are each column's places."""

    def __init__(self, estimator, X):
        self.model = model = estimator._model
        self.rows = np.hstack(model.encoder.encode(as_rows(X)), dtype=np.float32)
        self.reference = np.hstack(model.reference, dtype=np.float32)
        self.owners = model.encoder.owners
        self.groups = [np.flatnonzero(self.owners == n) for n in np.unique(self.owners)]

    def predict(self, rows, label):
        numbers, codes = np.hsplit(rows, [self.model.encoder.numbers])
        head, rows = self.model.head, Rows(numbers.astype(np.float32, copy=False), codes=codes)
        estimates = head.estimates(self.model.mean_outputs(rows))
        return estimates if label is None else estimates[:, head.labels.index(label)]

    def worth(self, row, label, sets):
        """(sets, reference rows), for sets of shape (sets, 1 or reference rows, columns)."""
        mixed = np.where(sets[:, :, self.owners], row, self.reference)
        return self.predict(mixed.reshape(-1, len(row)), label).reshape(len(sets), -1)

    def enumerated(self, row, label):
        count = len(self.groups)
        sets = np.arange(2**count)[:, None] >> np.arange(count) & 1
        worth, values = self.worth(row, label, sets[:, None]).mean(axis=1), []
        for column in range(count):
            without = np.flatnonzero(sets[:, column] == 0)
            shares = [1 / count / math.comb(count - 1, size) for size in sets[without].sum(axis=1)]
            values.append((worth[without + 2**column] - worth[without]) @ shares)
        return np.array(values)

    def sampled(self, row, label, rounds=150):
        random, count, values = np.random.default_rng(12345), len(self.groups), []
        for _ in range(rounds):
            ranks = random.random((len(self.reference), count)).argsort(axis=1)
            for own in (ranks, count - 1 - ranks):
                gains = np.diff(self.worth(row, label, own < np.arange(count + 1)[:, None, None]).T)
                values.append(np.take_along_axis(gains, own, axis=1).mean(axis=0))
        return np.mean(values, axis=0)

    def kernel_shap(self, row, label, samples):
        from shap import KernelExplainer
        from shap.utils._legacy import DenseData

        data = DenseData(self.reference, list(range(len(self.groups))), self.groups)
        explainer = KernelExplainer(lambda rows: self.predict(rows, label), data)
        began = time.process_time()
        values = explainer.shap_values(row, nsamples=samples, l1_reg=False, silent=True)
        return values[: len(self.groups)], time.process_time() - began


def seconds_through_predict(estimator, background, row, samples):
    """shap mixes rows of floats, so categories travel as their codes."""
    from shap import KernelExplainer

    table = pd.concat([background, row])
    others = table.select_dtypes(exclude="number").astype("category")
    floats = table.assign(**{name: others[name].cat.codes for name in others}).to_numpy(float)

    def predict(rows):
        columns = dict(zip(table.columns, rows.T, strict=True))
        for name, dtype in others.dtypes.items():
            columns[name] = pd.Categorical.from_codes(columns[name].astype(int), dtype=dtype)
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(pd.DataFrame(columns))[:, -1]
        return estimator.predict(pd.DataFrame(columns))

    explainer = KernelExplainer(predict, floats[:-1])
    began = time.process_time()
    explainer.shap_values(floats[-1], nsamples=samples, l1_reg=False, silent=True)
    return time.process_time() - began


def errors(values, truth):
    return np.abs(values - truth).sum(axis=1) / np.abs(truth).sum(axis=1)


def measure(about, mode, count):
    table, classify = pd.read_parquet(about["file"]), about["task"] == "classification"
    X, y = table.drop(columns=about["target"]), table[about["target"]].to_numpy()
    X, X_test, y, _ = train_test_split(X, y, test_size=0.25, random_state=0)
    estimator = densa(X, classify, 0, 1).fit(X, y)
    if estimator._model.encoder.joint_levels:
        return {}  # Its level score belongs to no one column, so `Game` has no truth for it.
    reasons(estimator, X_test[:1])
    seconds = math.inf
    for _ in range(3):
        began = time.process_time()
        found = reasons(estimator, X_test[:50])
        seconds = min(seconds, (time.process_time() - began) / len(found.values))

    game = Game(estimator, X_test[:count])
    cases = list(zip(game.rows, found.labels if classify else [None] * count, strict=False))
    truth = np.array([(game.enumerated if mode == "exact" else game.sampled)(*x) for x in cases])
    own = errors(found.values[:count], truth)
    result = {"columns": len(found.columns), "ms a row": 1000 * seconds}
    result |= {"mean error %": 100 * own.mean(), "worst %": 100 * own.max()}
    if mode == "speed":
        np.random.seed(0)
        curve = []
        for samples in SHAP_SAMPLES:
            values, times = zip(*(game.kernel_shap(*x, samples) for x in cases), strict=True)
            curve.insert(0, np.log([errors(np.array(values), truth).mean(), samples, min(times)]))
            if curve[0][0] <= np.log(own.mean()):
                break
        logs, *others = np.transpose(curve[:2])
        samples, engine = (np.exp(np.interp(np.log(own.mean()), logs, x)) for x in others)
        raw = estimator, X[: len(game.reference)], X_test[:1], round(samples)
        public = min(seconds_through_predict(*raw) for _ in range(3))
        result |= {"shap's samples": samples, "ratio, engine": engine / seconds}
        result |= {"ratio, predict": public / seconds}
    return result


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=["exact", "speed"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--sets", help="names from suite.json")
    parser.add_argument("--rows", type=int, default=10, help="to find the error on; at most 50")
    args = parser.parse_args()

    widths = range(11) if args.mode == "exact" else range(19, 22)
    sets = [about for about in read_sets(args.folders) if about["features"] in widths]
    sets = [about for about in sets if not args.sets or about["name"] in args.sets.split(",")]
    warnings.simplefilter("ignore")  # categories that only a test row has
    with threadpool_limits(1):
        results = {about["name"]: measure(about, args.mode, args.rows) for about in sets}
    print(pd.DataFrame(results).T.to_string(float_format="{:.1f}".format))


if __name__ == "__main__":
    main()
