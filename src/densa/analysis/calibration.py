"""Whether the predicted rate or mean is the actual one, overall and by the prediction's size."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from densa.analysis.outcomes import Predictions
from densa.analysis.result import as_json
from densa.model.drift import least_gap
from densa.model.metrics import Metric, means
from densa.model.model import Model
from densa.model.uncertainty import Blocks, Interval, Outcomes, interval, quantile
from densa.wording import amount, shown

_BINS = 10
# A bias of this share of the errors' deviation matters, however little it is of the target's.
_OF_THE_ERROR = 0.2


@dataclass(frozen=True)
class Bin:
    rows: int
    predicted: float
    actual: float


@dataclass(frozen=True)
class Calibration:
    """The mean prediction and the mean target, which for the class `label` are rates.

    `interval` is that of the bias, the first less the second. `bins` hold the tenths of the rows
    by their prediction, and `error` is the mean size of their biases.
    """

    label: Any
    predicted: float
    actual: float
    interval: Interval
    is_off: bool
    bins: tuple[Bin, ...] = ()
    error: float = math.nan

    @property
    def bias(self) -> float:
        return self.predicted - self.actual

    @property
    def what(self) -> str:
        return "mean" if self.label is None else f'rate of "{shown(str(self.label))}"'

    def written(self, value: float) -> str:
        return amount(value) if self.label is None else f"{value:z.{1 + (abs(value) < 0.005)}%}"

    def summary(self) -> dict[str, Any]:
        figures = {"predicted": self.predicted, "actual": self.actual, "bias": self.bias}
        return figures | {"bias_interval": self.interval, "biased": self.is_off}

    def to_dict(self) -> Any:
        bins = {"error": self.error, "bins": [asdict(own) for own in self.bins]}
        return as_json({"class": self.label} | self.summary() | bins)


def calibration_of(predictions: Predictions, error_rate: float, is_tested: bool) -> Calibration:
    """Of two classes, the positive one's; of more, that of the one that is furthest off."""
    model, rows = predictions.models[0], predictions.outcomes()
    k, *others = outputs = model.head.shown_outputs
    if others:
        predicted, actual = means(rows)[:, outputs]
        low, high = _usual_biases(model, rows)
        excess = np.abs(predicted - actual - np.clip(predicted - actual, low, high))
        k = int(np.argmax(excess / np.sqrt(predicted + actual + 1e-9)))
    overall = bias_of(model, rows, k, error_rate / len(outputs), is_tested)
    bins, weights = _bins(predictions.sample_of(rows), k)
    gaps = [abs(own.predicted - own.actual) for own in bins]
    error = float(np.average(gaps, weights=weights)) if bins else math.nan
    return replace(overall, bins=bins, error=error)


def bias_of(model: Model, rows: Blocks, k: int, error_rate: float, is_tested: bool) -> Calibration:
    """It is off if it is clearly outside the span from 0 to the bias that training saw.

    Class weights and a median make a bias on purpose. And the model's level is itself only as
    exact as its training rows made it.
    """
    head, then = model.head, model.held_out
    label = head.labels[k] if head.labels else None
    predicted, actual = means(rows)[:, k].tolist()
    estimate = Metric("bias", label).estimate(rows)
    bias, margin, count = estimate.measured(error_rate)
    least, (low, high) = least_gap(head, predicted), (own[k] for own in _usual_biases(model, rows))
    if head.labels and 0 < actual < 1:  # A rate's variance is taken halfway between the two.
        middle = (predicted + actual) / 2
        margin *= math.sqrt(middle * (1 - middle) / (actual * (1 - actual)))
    elif not head.labels:
        least = min(least, _OF_THE_ERROR * Metric("rmse").value(rows))
    # Groups may not be given here, though training had them.
    margin *= math.sqrt(model.group_size if len(estimate.influences) == 1 else 1)
    trained = model.training_rows or count
    if then and high - low > margin * math.sqrt(count / then.rows) * 2 / 3:
        trained = then.rows  # That bias is real, and is known only from these.
    margin *= math.sqrt(1 + count / trained)
    if then and head.labels and not _is_weighted(rows):
        # A good model follows part of a change in the rate. If that change is clear, as the gap
        # between two arcsines, then less is needed to show the part that it misses.
        was = min(max(then.means[k] - then.biases[k], 0), 1)
        change = 2 * (math.asin(math.sqrt(min(actual, 1))) - math.asin(math.sqrt(was)))
        size = max(model.group_size, estimate.design_effect)
        deviation = math.sqrt(size / count + size / then.rows)
        if -change * np.sign(bias) > quantile(error_rate) * deviation:
            margin, least = margin / 2, least / 2
    is_off = is_tested and max(bias - high, low - bias) > np.max([least, margin])
    ends = interval(estimate)
    if head.labels:
        ends = max(ends[0], predicted - 1), min(ends[1], predicted)
    return Calibration(label, predicted, actual, ends, bool(is_off))


def _is_weighted(blocks: Blocks) -> bool:
    return any(np.ptp(rows.weights) > 0 for rows in blocks())


def _usual_biases(model: Model, rows: Blocks) -> tuple[np.ndarray, np.ndarray]:
    then, biases = model.held_out, np.zeros(max(1, len(model.head.labels)))
    if then is not None:
        biases = np.array(then.weighted_biases if _is_weighted(rows) else then.biases)
    return np.minimum(biases, 0), np.maximum(biases, 0)


def _bins(rows: Outcomes, k: int) -> tuple[tuple[Bin, ...], list[float]]:
    """Also what each weighs."""
    predicted = rows.probabilities[:, k] if rows.classes else rows.predicted
    actual = rows.actual == k if rows.classes else rows.actual
    places = np.quantile(predicted, np.arange(1, _BINS) / _BINS).searchsorted(predicted)
    totals, *sums = (np.bincount(places, rows.weights * own) for own in (1, predicted, actual))
    counts, present = np.bincount(places).tolist(), np.flatnonzero(totals)
    bins = (Bin(counts[n], *(float(own[n] / totals[n]) for own in sums)) for n in present)
    return tuple(bins), totals[present].tolist()
