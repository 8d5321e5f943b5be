"""The classic models that a network has to beat, as scikit-learn sets them up."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn import ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.base import BaseEstimator, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import RobustScaler, StandardScaler
from sklearn.utils.validation import has_fit_parameter

from densa.analysis.guesses import Guess, decisions, guesses_from, labelled, targets_of
from densa.encoding.encoder import Encoded, Encoder, learn_encoder
from densa.model.head import Head
from densa.model.metrics import Metric
from densa.training.dataset import Dataset, Examples
from densa.training.splits import Split
from densa.training.target.inputs import fit_to_target

TRIVIAL = "trivial guess"
# The linear model that goes with each head's metric.
LINEAR = {
    "accuracy": "logistic regression",
    "rmse": "linear regression",
    "mae": "median regression",
    "deviance": "Poisson regression",
}

_MOST_CELLS = 250_000_000

# Gives what the metric takes: predictions, or a column for each class of the training rows.
Fitted = Callable[[pl.DataFrame], np.ndarray]


class FoldSize(NamedTuple):
    """Of a fold's training rows, once encoded. `classes` is 0 in regression."""

    rows: int
    inputs: int
    classes: int


# Roughly the seconds that one fit takes on one core. They go by shape alone, so that a table is
# given the same baselines on any machine.
_LONGEST_FIT = 60
# Trees split so many times more slowly on the absolute error.
_ABSOLUTE_FACTOR = 10
_SECONDS: dict[str, Callable[[FoldSize], float]] = {
    LINEAR["mae"]: lambda s: s.rows**1.5 * (s.inputs + 10) / 1e7,
    "decision tree": lambda s: s.rows * math.log2(s.rows) * s.inputs / 3e7,
    "RBF SVM": lambda s: s.rows**2 * (s.inputs + 20) / 5e8,
    "k-nearest neighbours": lambda s: s.rows**2 * (s.inputs + 20) / 2e10,
    "random forest": lambda s: (
        s.rows * math.log2(s.rows) * (math.sqrt(s.inputs) if s.classes else s.inputs) / 5e5
    ),
    "gradient boosting": lambda s: (
        (s.rows + 3_000) * s.inputs * (s.classes if s.classes > 2 else 1) / 2e6
    ),
}


def baselines_for(
    dataset: Dataset, rows: int, head: Head, metric: Metric
) -> dict[str, BaseEstimator | str | None]:
    """By name, for folds of so many training `rows`: a model, or the reason to skip it."""
    encoder = _encoded(dataset)[0]  # It only counts the inputs: no model sees it.
    size = FoldSize(rows, encoder.numbers + encoder.indicators, len(head.labels))
    models = _unfitted(size, dataset.seed, head, metric).items()
    return {name: reason_to_skip(name, size, head.metric == "mae") or own for name, own in models}


def _unfitted(size: FoldSize, seed: int, head: Head, metric: Metric) -> dict[str, Any]:
    """Estimators, and None for the guess. They train on the head's loss."""
    if size.classes:
        calibrated = CalibratedClassifierCV(svm.SVC(), cv=3)
        return {
            TRIVIAL: None,
            LINEAR["accuracy"]: linear_model.LogisticRegression(max_iter=1_000),
            "decision tree": tree.DecisionTreeClassifier(random_state=seed),
            "RBF SVM": calibrated if metric.name == "log_loss" else svm.SVC(),
            "k-nearest neighbours": neighbors.KNeighborsClassifier(min(5, size.rows)),
            "naive Bayes": naive_bayes.GaussianNB(),
            "random forest": ensemble.RandomForestClassifier(random_state=seed),
            "gradient boosting": ensemble.HistGradientBoostingClassifier(random_state=seed),
        }
    loss = {"rmse": "squared_error", "mae": "absolute_error", "deviance": "poisson"}[head.metric]
    linear = {
        # A category's indicators add up to a constant, which unpenalised least squares trips on.
        "rmse": linear_model.Ridge(),
        "mae": TransformedTargetRegressor(
            linear_model.QuantileRegressor(alpha=0.1 / size.rows), transformer=RobustScaler()
        ),
        "deviance": linear_model.PoissonRegressor(alpha=1 / size.rows, max_iter=1_000),
    }
    scaler = RobustScaler() if head.metric == "mae" else StandardScaler()
    models = {
        TRIVIAL: None,
        LINEAR[head.metric]: linear[head.metric],
        "decision tree": tree.DecisionTreeRegressor(criterion=loss, random_state=seed),
        "RBF SVM": TransformedTargetRegressor(svm.SVR(), transformer=scaler),
        "k-nearest neighbours": neighbors.KNeighborsRegressor(min(5, size.rows)),
        "random forest": ensemble.RandomForestRegressor(criterion=loss, random_state=seed),
        "gradient boosting": ensemble.HistGradientBoostingRegressor(loss, random_state=seed),
    }
    # Neighbours give a mean, and an SVM's loss is close to the absolute error.
    unable = {"mae": ["k-nearest neighbours"], "deviance": ["k-nearest neighbours", "RBF SVM"]}
    return {k: v for k, v in models.items() if k not in unable.get(head.metric, [])}


def reason_to_skip(name: str, size: FoldSize, is_absolute: bool = False) -> str | None:
    shape = f"{size.rows:,} rows of {size.inputs:,} inputs"
    if name != TRIVIAL and size.rows * size.inputs > _MOST_CELLS:
        return f"{shape} would take too much memory"
    factor = _ABSOLUTE_FACTOR if is_absolute and name in ("decision tree", "random forest") else 1
    if name in _SECONDS and factor * _SECONDS[name](size) > _LONGEST_FIT:
        return f"too slow for {shape}"
    return None


def _best_guess(metric: Metric, dataset: Dataset) -> Fitted:
    """Whichever guess that needs no model does best on the dataset's test rows."""
    assert dataset.test is not None
    rows, test, is_later = dataset.training, dataset.test, dataset.tests_later
    past = labelled(dataset, rows, is_later)
    past = past._replace(weights=dataset.scoring_weights(rows.y, rows.weights))
    labels, random = np.array(dataset.head.labels, object), np.random.default_rng(dataset.seed)
    targets = targets_of(past, dataset.values, dataset.exposures(rows.frame))

    def answers(guess: Guess, frame: pl.DataFrame) -> np.ndarray:
        asked = labelled(dataset, Examples(frame, np.zeros(frame.height)), is_later)
        estimates = guess.estimates(targets_of(asked, asked.y, dataset.exposures(frame)))
        if metric.definition.reads != "classes":
            return estimates
        if metric == Metric("f1") and guess.constant is not None:  # Drawing at random does best.
            return random.choice(labels, len(estimates), p=guess.shares)
        return labels[decisions(estimates, guess.shares, metric, dataset.head.labels)]

    def loss(guess: Guess) -> float:
        weights = dataset.scoring_weights(test.y, test.weights)
        score = metric.score(answers(guess, test.frame), test.y, weights, dataset.head.labels)
        return -score if metric.higher_is_better else score

    guesses = list(guesses_from(targets, past, len(labels), metric, is_rate=False))
    return partial(answers, min(guesses, key=loss) if len(guesses) > 1 else guesses[0])


def fit_baseline(unfitted: BaseEstimator | None, metric: Metric, dataset: Dataset) -> Fitted:
    """On the inputs that a plain network gets, and with its weights if the model takes any."""
    if unfitted is None:
        return _best_guess(metric, dataset)
    model, rows = clone(unfitted), dataset.training
    encoder, encoded = _encoded(dataset)
    weights = dataset.scoring_weights(rows.y, rows.weights)
    exposures = dataset.exposures(rows.frame)
    if dataset.roles.exposure:  # Rates weighted by their exposure, as the network learns them.
        weights = exposures if weights is None else weights * exposures
    takes_weights = has_fit_parameter(getattr(model, "regressor", model), "sample_weight")
    options = {"sample_weight": weights} if takes_weights and weights is not None else {}
    # Classes are numbered, as scikit-learn would take labels such as 0.5 for amounts.
    labels, y = np.array(dataset.head.labels, object), dataset.values
    model.fit(_matrix_of(encoder, encoded), y if len(labels) else y / exposures, **options)

    def outputs(frame: pl.DataFrame) -> np.ndarray:
        inputs = _matrix_of(encoder, encoder.encode(frame))
        if not len(labels):
            return model.predict(inputs) * dataset.exposures(frame)
        if not metric.needs_probabilities:
            return labels[model.predict(inputs)]
        if hasattr(model, "predict_proba"):
            return model.predict_proba(inputs)
        margins = model.decision_function(inputs)  # A bare SVM's are enough to rank the rows.
        return np.column_stack([-margins, margins]) if margins.ndim == 1 else margins

    return outputs


def _encoded(dataset: Dataset) -> tuple[Encoder, Encoded]:
    """The training rows. Inputs that are learned from the target are out of fold."""
    frame, _, weights, _ = dataset.training
    encoder = learn_encoder(frame, scaling="standard", columns=dataset.columns)
    features, weights = encoder.read(frame), np.ones(frame.height) if weights is None else weights
    values, weights = dataset.per_exposure(dataset.values, weights)
    split = Split(np.flatnonzero(weights), np.empty(0, int))
    if fitted := fit_to_target(dataset, encoder, features, values, weights, [split]):
        return fitted.encoder, fitted.out_of_fold
    return encoder, encoder.encode_features(features)


def _matrix_of(encoder: Encoder, encoded: Encoded) -> np.ndarray:
    """The inputs that a network gets, with the indicators as columns."""
    numbers, codes = encoded
    matrix = np.zeros((len(numbers), encoder.numbers + encoder.indicators))
    matrix[:, : encoder.numbers] = numbers
    rows, groups = np.nonzero(codes >= 0)
    matrix[rows, encoder.numbers + codes[rows, groups]] = 1
    return matrix
