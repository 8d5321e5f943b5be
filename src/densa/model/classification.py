"""The head that predicts a class, and the matching of labels as users type them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.limits import MAX_CLASSES
from densa.model.head import Head, require
from densa.model.labels import label_text
from densa.network.activations import ACTIVATIONS
from densa.wording import by_face, quoted, setting

if TYPE_CHECKING:
    from densa.model.onnx.graph import Graph

_TEMPERATURE_BOUNDS = math.log(0.25), math.log(30.0)
# The temperature's logarithm has a normal prior about 0, which many rows outweigh. Few rows can be
# right by luck, so its deviation is small on the side that makes the model surer.
_PRIOR_DEVIATIONS = 0.2, 1.5
_BOTH_SIGNS = np.array([-1, 1], np.int8)
_YES = {"yes", "y", "true", "t", "1", "1.0", "positive", "pos"}
_NO = {"no", "n", "false", "f", "0", "0.0", "-1", "-1.0", "negative", "neg"}
# Of two classes that are about equally common, a few more rows must not change the positive one.
_RARER = 0.45


@dataclass(frozen=True)
class Threshold:
    """Predict class number `positive` wherever its probability reaches `cut`."""

    positive: int
    cut: float


@dataclass(frozen=True, eq=False)
class Classification(Head):
    """`classes` are sorted. Two share one output unit, which stands for the second.

    Logits are divided by the `temperature`. The members' probabilities are averaged, unless it
    `averages_logits`. `named_positive` is the number of the class that the user named, and
    `usual_positive` that of the yes, or of the rarer.
    """

    name: str
    classes: Any  # a NumPy array
    temperature: float = 1.0
    threshold: Threshold | None = None
    averages_logits: bool = False
    named_positive: int | None = None
    usual_positive: int | None = None

    task, column_kind, stratified = "classification", "category", True
    losses, usual_loss = ("log", "squared"), "log_loss"
    wrong_loss = 'a quantity, but "{}" holds classes'
    is_calibrated, has_intervals = True, False
    metric = "accuracy"

    @property
    def units(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    @property
    def activation(self) -> str:
        return "softmax" if self.units > 1 else "sigmoid"

    @property
    def labels(self) -> list[Any]:
        return self.classes.tolist()

    @property
    def positive(self) -> int:
        """The number of the class that pages and reasons speak of, where there are two."""
        if self.threshold:
            return self.threshold.positive
        return next(k for k in (self.named_positive, self.usual_positive, 1) if k is not None)

    @property
    def shown_outputs(self) -> list[int]:
        return [self.positive] if self.units == 1 else list(range(self.units))

    @classmethod
    def check_column(cls, target: pl.Series, where: str) -> None:
        distinct, flag = target.n_unique(), setting("target")
        if distinct > MAX_CLASSES:
            raise DensaError(
                f"{where} has {distinct:,} classes, and the limit is {MAX_CLASSES:,}. Check {flag}."
            )
        if distinct == len(target):
            raise DensaError(
                f"{where} has a class of its own for every row. Check {flag} and {setting('task')}."
            )

    @classmethod
    def check_y(cls, y: np.ndarray) -> np.ndarray:
        if y.dtype.kind == "f" and not ((y == np.round(y)) & (np.abs(y) < 2.0**63)).all():
            raise DensaError("Unknown label type: y is continuous. Use TabularRegressor.")
        return y

    @classmethod
    def learn(cls, name: str, y: np.ndarray) -> Self:
        distinct = set(y.tolist())
        if any(label is None or label != label for label in distinct):
            raise DensaError(f'"{name}" has missing labels (NaN or None). Leave those rows out.')
        classes = _sorted_objects(distinct, name) if y.dtype == object else np.unique(y)
        if len(classes) < 2:
            raise DensaError(f'"{name}" has only one class, so there is nothing to tell apart.')
        if len(classes) > MAX_CLASSES:
            raise DensaError(
                f'"{name}" has {len(classes):,} classes, past the limit of {MAX_CLASSES:,}. '
                "If it is a quantity, use regression."
            )
        return cls(name, classes, usual_positive=_usual_positive(classes, y))

    def values(self, y: np.ndarray) -> np.ndarray:
        number_of = {label: number for number, label in enumerate(self.labels)}
        try:
            return np.array([number_of[label] for label in y.tolist()], np.int64)
        except KeyError as error:
            raise DensaError(
                f'"{self.name}" has the class {error.args[0]!r}, which no training row has.'
            ) from None

    def scaled_to(self, values: np.ndarray, post_processed: bool) -> Self:
        return replace(self, averages_logits=post_processed)

    def rarest_share(self, targets: np.ndarray) -> float:
        return float(np.bincount(targets.astype(int)).min() / len(targets))

    def constant_outputs(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.units == 1:
            return super().constant_outputs(targets, weights)
        return np.bincount(targets.astype(int), weights, self.units) / weights.sum()

    def constant_logits(self, outputs: np.ndarray) -> np.ndarray:
        shares = np.clip(outputs, 1e-6, 1 - 1e-6)
        return np.log(shares / (1 - shares) if self.units == 1 else shares * self.units)

    def constant_losses(self, loss: str, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        if self.units == 1:
            return super().constant_losses(loss, outputs, targets)
        # In closed form, as one-hot targets for thousands of classes would be large.
        share = np.maximum(outputs[targets.astype(int)], 1e-7)
        return {"log": -np.log(share), "squared": (outputs @ outputs + 1) / 2 - share}[loss]

    def calibrated(
        self, mean_outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> Self:
        """Temperature scaling of the mean logits, by Newton's method on the log-loss.

        As in Laplace's rule of succession, one more row counts as of any class, so that rows that
        are all right allow no more certainty than their number bears out.
        """
        logits = mean_outputs * [0, 1] if self.units == 1 else mean_outputs
        logits = logits - logits.max(axis=1, keepdims=True)
        weights = np.ones(len(targets)) if weights is None else weights.astype(np.float64)
        weights *= weights.sum() / (weights @ weights)  # They add up to Kish's sample size.
        rows, actual = weights.sum(), logits[np.arange(len(targets)), targets.astype(int)]
        observed = weights @ (rows * actual + logits.mean(axis=1)) / (rows + 1)
        log_temperature = 0.0
        for _ in range(50):
            inverse = math.exp(-log_temperature)
            odds = np.exp(logits * inverse)
            totals, terms = np.einsum("rc->r", odds), odds * logits
            expected = np.einsum("rc->r", terms) / totals
            variance = np.einsum("rc,rc->r", terms, logits) / totals - expected**2
            precision = _PRIOR_DEVIATIONS[log_temperature > 0] ** -2
            slope = inverse * (observed - weights @ expected) + precision * log_temperature
            if log_temperature == 0:  # The side that the first step takes decides the prior.
                precision = _PRIOR_DEVIATIONS[bool(slope < 0)] ** -2
            step = np.clip(slope / (inverse**2 * (weights @ variance) + precision), -0.5, 0.5)
            before = log_temperature
            log_temperature = float(np.clip(before - step, *_TEMPERATURE_BOUNDS))
            if not abs(log_temperature - before) > 1e-3:
                break
        return replace(self, temperature=math.exp(log_temperature))

    def outputs(self, logits: np.ndarray, activation: str) -> np.ndarray:
        return logits if self.averages_logits else self._probabilities(logits, activation)

    def estimates(self, mean_outputs: np.ndarray) -> np.ndarray:
        if self.averages_logits:
            return self._probabilities(mean_outputs, self.activation)
        return mean_outputs

    def _probabilities(self, logits: np.ndarray, activation: str) -> np.ndarray:
        """A column per class, adding up to 1."""
        if logits.shape[1] == 1:
            logits = logits * _BOTH_SIGNS
        probabilities = ACTIVATIONS[activation].forward(logits / self.temperature)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def decide(self, estimates: np.ndarray) -> np.ndarray:
        """The class number for each row: the likeliest, unless a threshold says otherwise."""
        if self.threshold is None:
            return estimates.argmax(axis=1)
        positive, scores = self.threshold.positive, estimates.copy()
        scores[:, positive] = np.where(scores[:, positive] >= self.threshold.cut, 2, -1)
        return scores.argmax(axis=1)

    def predictions(self, estimates: np.ndarray) -> np.ndarray:
        return self.classes[self.decide(estimates)]

    def mean_losses(
        self, mean_outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        assert self.averages_logits
        logits = mean_outputs / self.temperature
        if self.units == 1:
            margins = logits[..., 0] * (1 - 2 * targets)
            losses = np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))
        else:
            logits -= logits.max(axis=-1, keepdims=True)
            actual = logits[..., np.arange(len(targets)), targets.astype(int)]
            losses = np.log(np.exp(logits).sum(axis=-1)) - actual
        return losses @ (weights / weights.sum())

    def check(self, units: int, activation: str) -> None:
        count, threshold = len(self.classes), self.threshold
        require(self.temperature > 0, "its temperature is not above 0")
        require(len(set(self.labels)) == count > 1, "it lacks two distinct classes")
        require(not threshold or 0 <= threshold.positive < count, "its threshold is for no class")
        require(0 <= self.positive < count, "its positive class is none of its classes")
        # `densa weka` gives each class a sigmoid.
        allowed = [(self.units, self.activation)]
        allowed += [] if self.averages_logits else [(count, "sigmoid")]
        require((units, activation) in allowed, "its outputs miss its target")

    def onnx_outputs(self, graph: "Graph", logits: str, units: int, activation: str) -> str:
        if self.averages_logits:
            return logits
        return self._onnx_probabilities(graph, logits, units, activation)

    def _onnx_probabilities(self, graph: "Graph", logits: str, units: int, activation: str) -> str:
        op = graph.op
        if units == 1:
            logits = op("Concat", op("Neg", logits), logits, axis=1)
        logits = op("Div", logits, float(self.temperature))
        if activation == "softmax":
            return op("Softmax", logits)
        # Not Sigmoid, which a runtime rounds to 0 for tiny values, and all may be tiny.
        sigmoids = op("Reciprocal", op("Add", op("Exp", op("Neg", logits)), 1.0))
        return op("Div", sigmoids, op("ReduceSum", sigmoids, [1]))

    def onnx_predictions(self, graph: "Graph", mean_outputs: str) -> None:
        estimates = mean_outputs
        if self.averages_logits:
            estimates = self._onnx_probabilities(graph, mean_outputs, self.units, self.activation)
        scores, count = estimates, len(self.classes)
        if self.threshold is not None:
            # Above every probability where the cut is reached, and below them all where it is not.
            is_below = graph.op("Less", scores, float(self.threshold.cut))
            ruled = graph.op("Where", is_below, -1.0, 2.0)
            scores = graph.op("Where", np.arange(count) == self.threshold.positive, ruled, scores)
        graph.output_labels(graph.argmax(scores), self.classes)
        graph.output("probabilities", estimates, np.float64, count)


def _usual_positive(classes: np.ndarray, y: np.ndarray) -> int | None:
    """Of two classes, the one spelled as a yes opposite a no, or else the clearly rarer."""
    if len(classes) != 2:
        return None
    first, second = (str(label).strip().lower() for label in classes.tolist())
    if {first, second} & _YES and {first, second} & _NO:
        return int(second in _YES)
    return int(y.tolist().count(classes.tolist()[0]) >= _RARER * len(y))


def _sorted_objects(labels: set[Any], name: str) -> np.ndarray:
    try:
        ordered = sorted(labels)
    except TypeError:
        if len(set(map(type, labels))) > 1:
            raise DensaError(f'"{name}" mixes text and numbers. Give labels of one type.') from None
        ordered = sorted(labels, key=str)
    return np.fromiter(ordered, object)


def number_labels(labels: Sequence[Any], classes: Sequence[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each label's place in `classes`, and those classes followed by any labels new to them."""
    known = list(classes)
    places = {_loosely(label): place for place, label in enumerate(known)}
    exact = {label: place for place, label in enumerate(known)}
    for label in dict.fromkeys(labels):
        if label not in exact:
            exact[label] = places.setdefault(_loosely(label), len(known))
            if exact[label] == len(known):
                known.append(label)
    return np.array([exact[label] for label in labels], dtype=np.intp), known


def find_class(typed: Any, classes: Sequence[Any], named_by: str) -> int:
    (place,), _ = number_labels([typed], classes)
    if place == len(classes):
        message = f'{named_by} names "{typed}", but the classes are {quoted(classes)}.'
        if list(classes) == list(range(len(classes))):
            hint = (
                " cross_val_predict and stacking number the classes, in sorted order, before they "
                "fit: give the class's number. Probabilities need no threshold."
            )
            message += by_face("", hint, "")
        raise DensaError(message)
    return int(place)


def _loosely(label: Any) -> str | float:
    """The same for 1, 1.0 and "1", and for "Yes" and " yes"."""
    text = label_text(label).strip().casefold()
    try:
        return text if text == "nan" else float(text)
    except ValueError:
        return text
