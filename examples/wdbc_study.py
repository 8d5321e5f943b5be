"""Five widths by four rates on wdbc, beside scikit-learn: on one split, then over many.

Usage: python wdbc_study.py [SPLITS]
"""

import sys
import warnings
from itertools import product

import numpy as np
from scipy import stats
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from densa import DensaWarning, TabularClassifier

SPLITS = int(sys.argv[1]) if len(sys.argv) > 1 else 30
WIDTHS, RATES = (2, 5, 15, 30, 50), (0.01, 0.1, 0.5, 1.5)
GRID = list(product(WIDTHS, RATES))
FIXED = {"recipe": "plain", "activation": "sigmoid", "optimizer": "sgd", "loss": "squared"}
FIXED |= {"batch_size": 1, "epochs": 200, "patience": 10}
MALIGNANT, THE_CLAIM = 0, 168 / 171

X, y = load_breast_cancer(return_X_y=True)
warnings.simplefilter("ignore", ConvergenceWarning)  # scikit-learn's MLP, at its 200 epochs
warnings.filterwarnings("ignore", "values far outside", DensaWarning)  # wdbc has long tails


def run_split(seed):
    """The grid's epochs, validation loss, accuracy and misses; and each model's last two."""
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=seed
    )

    def test(model):
        wrong = model.predict(X_test) != y_test
        return 1 - wrong.mean(), np.sum(wrong & (y_test == MALIGNANT))

    def trial(width, rate):
        model = TabularClassifier(hidden=width, learning_rate=rate, random_state=seed, **FIXED)
        model.fit(X_train, y_train)
        return model.n_epochs_, min(model.history_[0].validation_loss), *test(model)

    def baseline(model):
        return test(make_pipeline(StandardScaler(), model).fit(X_train, y_train))

    grid = np.array([trial(width, rate) for width, rate in GRID])
    return grid, {
        "densa, chosen on validation": grid[grid[:, 1].argmin(), 2:],
        "densa, chosen on test (a leak)": grid[grid[:, 2].argmax(), 2:],
        "scikit-learn's MLP": baseline(MLPClassifier(random_state=seed)),
        "logistic regression": baseline(LogisticRegression()),
    }


def corrected_p_value(gaps):
    """Nadeau and Bengio's t-test, which allows for the rows that the splits share."""
    error = gaps.std(ddof=1) * np.sqrt(1 / len(gaps) + 0.3 / 0.7)
    return 2 * stats.t.sf(abs(gaps.mean()) / error, len(gaps) - 1)


grids, splits = zip(*map(run_split, range(SPLITS)), strict=True)

print("Split 0: the five best by validation loss\nwidth  rate  epochs    loss  accuracy  missed")
for place in grids[0][:, 1].argsort()[:5]:
    (width, rate), (epochs, loss, accuracy, missed) = GRID[place], grids[0][place]
    print(f"{width:5} {rate:5} {epochs:7.0f} {loss:7.4f} {accuracy:9.2%} {missed:7.0f}")
for name, (accuracy, missed) in splits[0].items():
    print(f"{name:<31}{accuracy:.2%}, {missed:.0f} missed")

print(f"\n{f'Over {SPLITS} splits':<31}accuracy     sd  missed  at 98.25%")
results = {name: np.array([split[name] for split in splits]).T for name in splits[0]}
for name, (accuracy, missed) in results.items():
    spread, reached = accuracy.std(ddof=1), np.sum(accuracy >= THE_CLAIM - 1e-9)
    print(f"{name:<31}{accuracy.mean():8.2%} {spread:6.2%} {missed.mean():7.1f} {reached:10}")
for name in ("scikit-learn's MLP", "logistic regression"):
    gaps = results["densa, chosen on validation"][0] - results[name][0]
    print(f"densa minus {name}: {100 * gaps.mean():+.2f} points, p = {corrected_p_value(gaps):.2f}")

means = np.mean(grids, axis=0).reshape(len(WIDTHS), len(RATES), -1)
for name, values, other_axis in [("width", WIDTHS, 1), ("rate", RATES, 0)]:
    print(f"\n{name:>5}  epochs    loss  accuracy")
    for value, (epochs, loss, accuracy, _) in zip(values, means.mean(other_axis), strict=True):
        print(f"{value:5} {epochs:7.0f} {loss:7.4f} {accuracy:9.2%}")
