"""Drift as a user is told of it: the columns that matter most first, and the predictions' own."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from densa.encoding.drift import FALSE_ALARM, Drift, DriftCheck
from densa.encoding.encoder import Features
from densa.engine.rows import Rows
from densa.findings import warn
from densa.model.head import Head
from densa.model.metrics import Metric, means
from densa.model.regression import Regression
from densa.model.uncertainty import USUAL_ERROR_RATE, Outcomes, quantile
from densa.wording import amount, counted, shown

if TYPE_CHECKING:
    from densa.model.model import Model

# However many rows show it, a mean must move by this share of itself, or of the target's spread.
_LEAST_CHANGE = 0.15
_MOST_NAMED, _SHUFFLES = 50, 4


@dataclass(frozen=True)
class HeldOutMeans:
    """Of `rows` predictions that were held out in training, for each class or for the amount.

    A bias is the mean prediction less the mean target. `loss` is the usual one, by any weights,
    and `loss_error` its standard error.
    """

    rows: int
    means: tuple[float, ...]
    deviations: tuple[float, ...]
    biases: tuple[float, ...]
    weighted_biases: tuple[float, ...]
    loss: float | None = None
    loss_error: float = 0.0


def held_out_means(
    head: Head, estimates: np.ndarray, values: np.ndarray, weights: np.ndarray
) -> HeldOutMeans:
    """`values` are amounts, or class numbers."""
    weights = weights if weights.any() else np.ones(len(estimates))
    rows = Outcomes(values, estimates, weights, estimates, head.labels)
    loss = Metric(head.usual_loss).estimate(rows).measured(USUAL_ERROR_RATE)
    error = loss.margin / quantile(USUAL_ERROR_RATE)
    plain, weighted = means(rows._replace(weights=np.ones(len(weights)))), means(rows)
    unit = np.abs(estimates).max() or 1.0  # Squares of extreme values would overflow.
    deviations = unit * (estimates / unit).reshape(len(estimates), -1).std(axis=0)
    figures = plain[0], deviations, plain[0] - plain[1], weighted[0] - weighted[1]
    centres, spreads, biases, weighted_biases = (tuple(own.tolist()) for own in figures)
    known = HeldOutMeans(len(estimates), centres, spreads, biases, weighted_biases)
    return replace(known, loss=loss.value, loss_error=error) if math.isfinite(error) else known


def least_gap(head: Head, mean: float) -> float:
    """The smallest change in a rate or a mean amount that is worth an alarm."""
    if not isinstance(head, Regression):
        return _LEAST_CHANGE * min(mean, 1 - mean)
    return _LEAST_CHANGE * min(max(abs(mean), head.spread / 3), head.spread)


class DriftWatch:
    """Adds up blocks of rows and their predictions.

    Where `may_be_what_if`, a column with one value throughout is taken to have been set to it, as
    for a partial dependence curve, and neither it nor the predictions count as having moved.
    """

    def __init__(self, model: "Model", may_be_what_if: bool) -> None:
        self._model, self._may_be_what_if = model, may_be_what_if
        self.columns = DriftCheck(model.encoder, model.distributions)
        self._rows, self._totals = 0, np.zeros(1)

    def add(self, features: Features, codes: np.ndarray, estimates: np.ndarray) -> None:
        self.columns.add(features, codes)
        self._rows, self._totals = self._rows + len(estimates), self._totals + estimates.sum(axis=0)
        self._features = features

    def found(self) -> tuple[Drift, ...]:
        moves, own = self.columns.moves(), self._of_predictions()
        if self._may_be_what_if and (moves or own):
            columns = self._features.cells.items()
            fixed = {name for name, x in columns if x[0] is not None and all(c == x[0] for c in x)}
            moves, own = [x for x in moves if x.column not in fixed], None if fixed else own
        moves = [replace(move, importance=_importance(self._model, move.column)) for move in moves]
        moves.sort(key=lambda move: -(move.importance or 0))
        return (*moves, own) if own else tuple(moves)

    def _of_predictions(self) -> Drift | None:
        head, then = self._model.head, self._model.held_out
        if then is None or (isinstance(head, Regression) and head.trend):  # A trend moves on.
            return None
        was, now = np.array(then.means), self._totals / self._rows
        error = math.sqrt(self._model.group_size * (1 / then.rows + 1 / self._rows))
        # A rare class's probabilities, or a long tail, are far from normal: use a wide t.
        margins = quantile(FALSE_ALARM / len(was), 10) * error * np.array(then.deviations)
        gaps = np.abs(now - was)
        has_moved = (gaps > margins) & (gaps > [least_gap(head, own) for own in was])
        if not has_moved.any():
            return None
        k = max(head.shown_outputs, key=lambda k: gaps[k] * has_moved[k])
        what = f'chance of "{shown(str(head.labels[k]))}"' if head.labels else "mean"
        return Drift("prediction", what, float(was[k]), float(now[k]), kind="prediction")


def _importance(model: "Model", column: str) -> float | None:
    """How far shuffling a column among the reference rows moves a prediction, on average."""
    if model.reference is None:
        return None
    numbers, codes = (np.tile(own, (1 + _SHUFFLES, 1)) for own in model.reference)
    count, random = len(model.reference.numbers), np.random.default_rng(0)
    order = np.concatenate([np.arange(count), *map(random.permutation, [count] * _SHUFFLES)])
    in_numbers = [n for n, own in enumerate(model.encoder.number_inputs) if own.column == column]
    in_codes = [n for n, own in enumerate(model.encoder.code_inputs) if own.column == column]
    for inputs, places in (numbers, in_numbers), (codes, in_codes):
        inputs[:, places] = inputs[order][:, places]
    estimates = model.head.estimates(model.mean_outputs(Rows(numbers, codes=codes)))
    estimates = estimates.reshape(1 + _SHUFFLES, count, -1)
    moved = np.abs(estimates[1:] - estimates[0]).sum(axis=2).mean()
    return float(moved / 2 if model.head.labels else moved)


def drift_figure(drift: Drift, value: float) -> str:
    if drift.kind == "column":
        return f"{value:.0%}"
    return amount(value) if drift.what == "mean" else f"{value:.1%}"


def warn_of_drift(found: tuple[Drift, ...]) -> None:
    columns, sentences = [own for own in found if own.kind == "column"], []
    if columns:
        moves = [
            f'"{shown(own.column)}" is {own.what} in {own.now:.0%} of rows (was {own.was:.0%})'
            for own in columns[:_MOST_NAMED]
        ]
        if len(columns) > _MOST_NAMED:
            moves.append(f"and {counted(len(columns) - _MOST_NAMED, 'lesser column')}")
        lead = "columns have moved since training, so predictions may be less accurate"
        sentences.append(f"{lead}: {'; '.join(moves)}.")
    for own in found[len(columns) :]:
        now, was = drift_figure(own, own.now), drift_figure(own, own.was)
        lead = "The predictions have moved too" if columns else "the predictions have moved"
        sentences.append(f"{lead}: their {own.what} is {now} (was {was} in training).")
    message = " ".join([*sentences, "Check the rows, or retrain."])
    warn("drift", message, *(own.column for own in columns), private=True)
