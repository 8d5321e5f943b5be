"""The table of metrics, and the records that hold a model's scores.

The tests hold these to scikit-learn's, whose import would double the time of a small job.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from densa.errors import DensaError
from densa.model.classification import Classification, find_class, number_labels
from densa.model.head import Head
from densa.model.uncertainty import Blocks, Estimate, Interval, Outcomes, Ratios, Terms, Unit
from densa.network.losses import LEAST_PROBABILITY, row_log_losses, row_losses
from densa.wording import setting, shown

# Standard deviations that chance passes once in 200 times.
_CLEARLY = 2.576
_BINS_IN_ALL, _MOST_BINS = 1 << 22, 1 << 16
_QUANTILES = np.linspace(0, 1, 1001)

TermsByBlock = Iterator[tuple[Outcomes, Terms]]


class Definition(NamedTuple):
    """A row of `METRICS`. Its `terms` give both its value and its uncertainty.

    `guess` is how analysis/guesses.py does best in it with no model. It `reads` amounts, predicted
    classes or probabilities. One that is `named` can be asked for with --metric.
    """

    title: str
    terms: Callable[[Blocks, "Metric"], TermsByBlock]
    reads: Literal["amounts", "classes", "probabilities"]
    unit: Unit
    guess: Literal["mean", "median", "likeliest", "balanced", "cheapest"]
    named: bool = True


class Metric(NamedTuple):
    """A metric with its settings. F1 is of the class `positive`; with none, the classes' mean.

    `goal` is what a miss costs, or the recall that was asked for.
    """

    name: str
    positive: Any = None
    goal: float | None = None
    class_weights: Mapping[Any, float] | None = None

    @property
    def definition(self) -> Definition:
        return METRICS[self.name]

    @property
    def title(self) -> str:
        whose = "" if self.positive is None else f' of "{shown(str(self.positive))}"'
        return self.definition.title + whose

    @property
    def higher_is_better(self) -> bool:
        return self.definition.unit in ("share", "explained")

    @property
    def needs_probabilities(self) -> bool:
        return self.definition.reads == "probabilities"

    def value(self, blocks: Blocks) -> float:
        return Ratios(self.definition.terms(blocks, self)).value

    def estimate(self, blocks: Blocks) -> Estimate:
        """The value with its uncertainty, for `interval` and `difference`."""
        terms, unit = self.definition.terms, self.definition.unit
        kept = list(terms(blocks, self)) if isinstance(blocks, Outcomes) else []
        ratios = Ratios(kept or terms(blocks, self))
        influences = ratios.influences(kept or terms(blocks, self))
        return Estimate(ratios.value, unit, self.higher_is_better, influences, ratios.step)

    def score(
        self, outputs: np.ndarray, y: np.ndarray, weights: np.ndarray | None, labels: Sequence[Any]
    ) -> float:
        """`outputs` are predictions or, if this metric needs them, the `labels`' probabilities."""
        weights = np.ones(len(y)) if weights is None else weights
        if self.definition.reads == "amounts":
            return self.value(Outcomes(y.astype(np.float64), outputs, weights))
        actual, classes = number_labels(y.tolist(), labels)
        if self.needs_probabilities:
            return self.value(Outcomes(actual, actual, weights, padded(outputs, classes), classes))
        predicted, classes = number_labels(outputs.tolist(), classes)
        return self.value(Outcomes(actual, predicted, weights, classes=classes))

    def of_estimates(
        self, head: Head, estimates: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None
    ) -> float:
        outputs = estimates if self.needs_probabilities else head.predictions(estimates)
        return self.score(outputs, y, weights, head.labels)

    def place(self, classes: Sequence[Any]) -> int:
        return find_class(self.positive, classes, setting("positive"))

    def by_class(self, classes: Sequence[Any]) -> np.ndarray:
        """Each class's weight, which is 1 unless it was given."""
        given = self.class_weights or {}
        places, known = number_labels(list(given), classes)
        weights = np.ones(len(known))
        weights[places] = list(given.values())
        return weights[: len(classes)]

    def check_rows(self, y: np.ndarray, weights: np.ndarray | None) -> None:
        """Refuse a fold on which the score would mean nothing."""
        if self.name != "roc_auc" and self.positive is None:
            return
        present = set((y if weights is None else y[weights > 0]).tolist())
        if len(present) < 2 if self.positive is None else self.positive not in present:
            raise DensaError(
                f"{self.title} needs both classes in every fold, and one is too rare for that. "
                f"Lower {setting('folds')}, or use {setting('metric', 'log_loss')}."
            )


def by_row(terms: Callable[[Outcomes, Metric], Terms]) -> Callable[[Blocks, Metric], TermsByBlock]:
    """For a metric whose terms depend on their own row alone."""
    return lambda blocks, metric: ((rows, terms(rows, metric)) for rows in blocks())


@by_row
def _accuracy(rows: Outcomes, metric: Metric) -> Terms:
    weights = metric.by_class(rows.classes)
    own = weights[rows.actual]
    return Terms(own * (rows.actual == rows.predicted), own, step=float(weights.max()))


@by_row
def _balanced_accuracy(rows: Outcomes, metric: Metric) -> Terms:
    """With a `positive` class, all the others are one."""
    actual, predicted = rows.actual, rows.predicted
    if metric.positive is not None:
        actual, predicted = (own.astype(int) for own in _is_positive(rows, metric))
    return Terms(actual == predicted, key=actual, step=1)


@by_row
def _f1(rows: Outcomes, metric: Metric) -> Terms:
    """Twice the rows that are right, over the actual and the predicted rows of a class."""
    if metric.positive is None:
        both = np.array([rows.actual, rows.predicted])
        return Terms(rows.actual == rows.predicted, key=both, step=1)
    actual, predicted = _is_positive(rows, metric)
    return Terms(2.0 * (actual & predicted), 1.0 * actual + predicted, step=2)


@by_row
def _recall(rows: Outcomes, metric: Metric) -> Terms:
    actual, predicted = _is_positive(rows, metric)
    return Terms(actual & predicted, actual, step=1)


def _cost(blocks: Blocks, metric: Metric) -> TermsByBlock:
    """Of all the rows, where a false alarm costs 1."""
    count, miss = sum(len(rows.actual) for rows in blocks()), metric.goal or 1.0
    for rows in blocks():
        actual, predicted = _is_positive(rows, metric)
        costs = (actual != predicted) * np.where(actual, miss, 1)
        yield rows, Terms(costs, step=max(miss, 1), scale=count)


def _is_positive(rows: Outcomes, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
    positive = metric.place(rows.classes)
    return rows.actual == positive, rows.predicted == positive


@by_row
def _log_loss(rows: Outcomes, _: Metric) -> Terms:
    return Terms(row_log_losses(rows.actual, rows.probabilities))


@by_row
def _squared_error(rows: Outcomes, _: Metric) -> Terms:
    """Half that of the output units, of which two classes share one."""
    estimates = rows.probabilities
    errors = (estimates**2).sum(axis=1) - 2 * estimates[np.arange(len(estimates)), rows.actual] + 1
    return Terms(errors / (4 if estimates.shape[1] == 2 else 2))


def _roc_auc(blocks: Blocks, _: Metric) -> TermsByBlock:
    """Of each class against the rest, weighted by its rows. A row's term is DeLong's.

    Over several blocks it is approximate: rows in one narrow bin of log-odds count as ties.
    """
    counts = [np.bincount(own.actual, own.weights, len(own.classes)) for own in blocks()]
    totals = np.sum(counts, axis=0)
    present, shares = np.flatnonzero(totals), totals / totals.sum()
    if len(present) < 2:
        yield from ((rows, Terms(np.full(len(rows.actual), math.nan))) for rows in blocks())
        return
    step = float(np.sum(1 / (1 - shares[present]))) / math.sqrt(3)
    if len(totals) == 2:  # Both classes have the same area.
        present, shares = present[1:], np.ones(2)
    bins = 0 if len(counts) == 1 else min(_BINS_IN_ALL // len(totals), _MOST_BINS)
    # For each class, how the other rows and its own spread over its probability.
    spreads: dict[int, Any] = dict.fromkeys(present.tolist(), 0)
    for rows in blocks() if bins else ():
        for k in spreads:
            spreads[k] += np.bincount(_places(rows, k, bins)[0], rows.weights, 2 * bins)
    for rows in blocks():
        terms = np.zeros(len(rows.actual))
        for k in spreads:
            if not bins and np.ptp(rows.probabilities[:, k]) == 0:
                terms += shares[k] / 2
                continue
            places, ranks = _places(rows, k, bins)
            spread = spreads[k] if bins else np.bincount(places, rows.weights, 2 * ranks)
            others, own = spread.reshape(2, ranks) / totals.sum()
            below, above = others.cumsum() - others / 2, own.sum() - own.cumsum() + own / 2
            area, pairs = area_under_roc(others, own), own.sum() * others.sum()
            wins = np.concatenate([above - area * own.sum(), below - area * others.sum()])
            terms += shares[k] * (area + wins[places] / pairs)
        yield rows, Terms(terms, step=step)


def _places(rows: Outcomes, k: int, bins: int) -> tuple[np.ndarray, int]:
    """Each row's rank, with the class's own rows after the others; and how many ranks there are."""
    if bins:
        p = np.clip(rows.probabilities[:, k], LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        odds = np.clip(np.log(p / (1 - p)) / -math.log(LEAST_PROBABILITY), -1, 1)
        ranks = ((odds + 1) / 2 * (bins - 1)).round().astype(int)
    else:
        levels, ranks = np.unique(rows.probabilities[:, k], return_inverse=True)
        bins = len(levels)
    return (rows.actual == k) * bins + ranks, bins


def _rmse(blocks: Blocks, _: Metric) -> TermsByBlock:
    unit = _largest(rows.predicted - rows.actual for rows in blocks())
    for rows in blocks():
        yield rows, Terms(((rows.predicted - rows.actual) / unit) ** 2, power=0.5, scale=unit)


def _r2(blocks: Blocks, _: Metric) -> TermsByBlock:
    unit = _largest(rows.actual for rows in blocks())
    first = next(iter(blocks())).actual[0]  # Taken from each, so that a constant has no variance.
    mean = Ratios((rows, Terms((rows.actual - first) / unit)) for rows in blocks()).value
    for rows in blocks():
        squares = ((rows.actual - first) / unit - mean) ** 2
        yield rows, Terms(squares - ((rows.predicted - rows.actual) / unit) ** 2, squares)


def _largest(blocks: Iterable[np.ndarray]) -> float:
    """To divide by, as squares of very large or very small values leave the range of a float."""
    return max(float(np.abs(values).max()) for values in blocks) or 1.0


@by_row
def _mae(rows: Outcomes, _: Metric) -> Terms:
    return Terms(np.abs(rows.predicted - rows.actual))


@by_row
def _deviance(rows: Outcomes, _: Metric) -> Terms:
    """Twice the Poisson loss. It is NaN if a target is negative."""
    expected = np.maximum(rows.predicted, LEAST_PROBABILITY)[:, None]
    losses = row_losses("poisson", "exp", expected, np.maximum(rows.actual, 0)[:, None])
    return Terms(np.where(rows.actual < 0, math.nan, 2 * losses))


@by_row
def _bias(rows: Outcomes, metric: Metric) -> Terms:
    """The prediction less the truth: an amount, or the rate of the class `positive`."""
    if not rows.classes:
        return Terms(rows.predicted - rows.actual)
    positive = metric.place(rows.classes)
    return Terms(rows.probabilities[:, positive] - (rows.actual == positive), step=1)


METRICS = {
    "accuracy": Definition("accuracy", _accuracy, "classes", "share", "likeliest"),
    "balanced_accuracy": Definition(
        "balanced accuracy", _balanced_accuracy, "classes", "share", "balanced"
    ),
    "f1": Definition("F1", _f1, "classes", "share", "balanced"),
    "roc_auc": Definition("ROC AUC", _roc_auc, "probabilities", "share", "likeliest"),
    "log_loss": Definition("log-loss", _log_loss, "probabilities", "error", "likeliest"),
    "rmse": Definition("RMSE", _rmse, "amounts", "error", "mean"),
    "mae": Definition("MAE", _mae, "amounts", "error", "median"),
    "deviance": Definition("Poisson deviance", _deviance, "amounts", "error", "mean"),
    # These follow from other settings, or are shown beside another.
    "weighted_accuracy": Definition(
        "accuracy, with the classes weighted,", _accuracy, "classes", "share", "likeliest", False
    ),
    "recall": Definition("recall", _recall, "classes", "share", "balanced", False),
    "cost": Definition("cost", _cost, "classes", "cost", "cheapest", False),
    "squared_error": Definition(
        "squared error", _squared_error, "probabilities", "error", "likeliest", False
    ),
    "r2": Definition("R²", _r2, "amounts", "explained", "mean", False),
    "bias": Definition("bias", _bias, "amounts", "signed", "mean", False),
}
_ALIASES = {"auc": "roc_auc", "poissondeviance": "deviance"}


def metric_for(head: Head, typed: object, positive: Any = None) -> Metric:
    """By default the head's own. F1 is of the class in "f1:CLASS", `positive`, or the second."""
    if typed is None:
        return Metric(head.metric)
    words, has_class, label = str(typed).partition(":")
    spellings = {name.replace("_", ""): name for name in METRICS} | _ALIASES
    labels, name = head.labels, spellings.get(re.sub(r"[-_ ]", "", words.lower()), "")
    allowed = [
        key
        for key, own in METRICS.items()
        if own.named and (own.reads == "amounts") != bool(labels)
        if key != "deviance" or head.metric == key
    ]
    if name not in allowed or (has_class and name != "f1"):
        advice, is_numeric = "", all(type(own) in (int, float) for own in labels)
        if name == "deviance" and is_numeric:
            advice = f" Add {setting('loss', 'poisson')} for that."
        elif name in ("rmse", "mae") and labels and is_numeric:
            advice = f" If it is an amount, add {setting('task', 'regression')}."
        raise DensaError(
            f'"{head.name}" is taken as {"classes" if labels else "an amount"}, so '
            f"{setting('metric')} must be {', '.join(allowed[:-1])} or {allowed[-1]}, "
            f'not "{shown(str(typed))}".{advice}'
        )
    positive, named_by = (label, "metric") if has_class else (positive, "positive")
    if name != "f1" or (positive is None and len(labels) > 2):
        return Metric(name)
    place = 1 if positive is None else find_class(positive, labels, setting(named_by))
    return Metric(name, labels[place])


def measures_of(head: Head) -> list[str]:
    """The metrics to show. The one that a model was trained for comes first."""
    if head.labels:
        return ["accuracy", "log_loss", "roc_auc"]
    # R² would judge a median as if it were a mean.
    return list(dict.fromkeys([head.metric, "rmse", "mae", *["r2"] * (head.metric != "mae")]))


def metric_in_use(head: Head, settings: Mapping[str, Any], chosen: Metric | None = None) -> Metric:
    """What a model is judged by, given an estimator's `settings` and any metric that was named."""
    weights, miss_cost = settings.get("class_weight"), settings.get("miss_cost")
    if isinstance(head, Classification) and head.threshold:
        positive = head.labels[head.threshold.positive]
        if miss_cost is None:
            return Metric("recall", positive, settings.get("min_recall"))
        return Metric("cost", positive, float(miss_cost))
    if chosen and chosen.name != "accuracy":
        return chosen
    if isinstance(weights, Mapping):
        return Metric("weighted_accuracy", class_weights=weights)
    return Metric("balanced_accuracy" if weights == "balanced" else head.metric)


@dataclass(frozen=True)
class ClassScore:
    """One class against the rest."""

    precision: float
    recall: float
    f1: float
    rows: int


@dataclass(frozen=True)
class ClassificationScores:
    """`confusion[actual][predicted]` counts rows, whatever they weigh. Undefined is NaN."""

    rows: int
    accuracy: float
    accuracy_interval: Interval
    log_loss: float
    kappa: float
    roc_auc: float
    precision_weighted: float
    recall_weighted: float
    f1_weighted: float
    per_class: tuple[ClassScore, ...]
    confusion: np.ndarray


@dataclass(frozen=True)
class RegressionScores:
    """R² is NaN when the target does not vary."""

    rows: int
    rmse: float
    mae: float
    r2: float


@dataclass(frozen=True)
class MedianScores(RegressionScores):
    """The error as a percentage of the target, over rows whose target is not 0."""

    median_percentage_error: float


@dataclass(frozen=True)
class CountScores(RegressionScores):
    deviance: float


def confusions(blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    """(actual, predicted): how many rows there are, and what they weigh."""
    count = len(next(iter(blocks())).classes)
    counts, weights = np.zeros((count, count), np.int64), np.zeros((count, count))
    for rows in blocks():
        np.add.at(counts, (rows.actual, rows.predicted), 1)
        np.add.at(weights, (rows.actual, rows.predicted), rows.weights)
    return counts, weights


def score_classes(
    counts: np.ndarray, weights: np.ndarray, log_loss: float, area: float, accuracies: Interval
) -> ClassificationScores:
    shares, sizes = weights / weights.sum(), counts.sum(axis=1)
    right, actual, predicted = shares.diagonal(), shares.sum(axis=1), shares.sum(axis=0)
    # A class that is never predicted has a precision of 0, and one that never occurs a recall of 0.
    precision, recall, f1 = (
        right / np.where(own > 0, own, 1) for own in (predicted, actual, (actual + predicted) / 2)
    )
    accuracy, by_chance = float(weights.trace() / weights.sum()), float(actual @ predicted)
    return ClassificationScores(
        rows=int(sizes.sum()),
        accuracy=accuracy,
        accuracy_interval=accuracies,
        log_loss=log_loss,
        kappa=(accuracy - by_chance) / (1 - by_chance) if by_chance < 1 else math.nan,
        roc_auc=area,
        precision_weighted=float(precision @ actual),
        recall_weighted=float(recall @ actual),
        f1_weighted=float(f1 @ actual),
        per_class=tuple(map(ClassScore, *(own.tolist() for own in (precision, recall, f1, sizes)))),
        confusion=counts,
    )


def score_amounts(blocks: Blocks, usual: str, values: dict[str, float]) -> RegressionScores:
    """From the `values` of the metrics, for a head whose own metric is the `usual`."""
    count = sum(len(rows.actual) for rows in blocks())
    if usual != "mae":
        return (CountScores if usual == "deviance" else RegressionScores)(count, **values)
    nonzero = (rows.take(rows.actual != 0) for rows in blocks())
    error = median((100 * np.abs(own.predicted / own.actual - 1), own.weights) for own in nonzero)
    return MedianScores(count, **values, median_percentage_error=error)


def median(blocks: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    """Of values with weights. Over several blocks it is approximate, from their quantiles."""
    quantiles, totals = [], []
    for values, weights in blocks:
        if weights.any():
            method: Any = {"weights": weights, "method": "inverted_cdf"} if np.ptp(weights) else {}
            quantiles.append(np.quantile(values, _QUANTILES, **method))
            totals.append(weights.sum())
    if not totals:
        return math.nan
    weights = np.repeat(totals, len(_QUANTILES))
    return float(np.quantile(np.ravel(quantiles), 0.5, weights=weights, method="inverted_cdf"))


def padded(probabilities: np.ndarray, classes: Sequence[Any]) -> np.ndarray:
    """Labels that a model never saw follow its own classes, with a probability of 0."""
    extra = len(classes) - probabilities.shape[1]
    return np.pad(probabilities, [(0, 0), (0, extra)]) if extra else probabilities


def means(blocks: Blocks) -> np.ndarray:
    """(2, classes or 1): of the estimates, and of the targets."""
    sums, total = np.zeros((2, 1)), 0.0
    for own in blocks():
        # Not BLAS, whose rounding depends on its threads.
        if own.classes:
            actual = np.bincount(own.actual, own.weights, len(own.classes))
            sums = sums + np.array([np.einsum("r,rc->c", own.weights, own.probabilities), actual])
        else:
            sums = sums + np.einsum("r,kr->k", own.weights, [own.predicted, own.actual])[:, None]
        total += own.weights.sum()
    return sums / total


def area_under_roc(negatives: np.ndarray, positives: np.ndarray) -> float:
    """The chance that a positive row scores above a negative one, with a tie counting half.

    The arguments are how much each kind of row weighs at each score, in rising order.
    """
    below = negatives.cumsum() - negatives / 2
    return float(positives @ below / (positives.sum() * negatives.sum()))


def mean_roc_auc(actual: np.ndarray, probabilities: np.ndarray) -> float:
    classes = range(probabilities.shape[1])
    rows = Outcomes(actual, actual, np.ones(len(actual)), probabilities, classes)
    return Metric("roc_auc").value(rows)


def beats_chance(area: float, counts: np.ndarray) -> bool:
    """Whether a ROC AUC, over classes of `counts` rows, is clearly above a random ranking's."""
    counts, rows = counts[counts > 0].astype(np.float64), counts.sum()
    if len(counts) < 2:
        return False
    deviations = np.sqrt((rows + 1) / (12 * counts * (rows - counts)))  # Mann and Whitney's
    return bool(area - 0.5 > _CLEARLY * (deviations @ counts) / rows)
