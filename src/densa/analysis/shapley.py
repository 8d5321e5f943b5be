"""Why a row got its prediction: the Shapley values of the table's columns.

A set of columns is worth the mean prediction for the reference rows with those columns taken from
the row. A column's value is what it adds to those before it, over every order of the columns.
Orders are sampled, each with its reverse, which is exact where columns interact only in pairs.
A score of several columns' levels counts as one more column, whose value those then share.
"""

import math
from concurrent.futures import CancelledError
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import permutations, product, starmap
from threading import Event
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.analysis.result import as_json
from densa.encoding.cells import unnamed
from densa.encoding.columns import match_columns
from densa.encoding.encoder import Encoded
from densa.encoding.frames import fork_guarded
from densa.engine.rows import Rows
from densa.engine.shapley_paths import Paths
from densa.engine.threads import cores_for, map_on_threads
from densa.engine.workspace import Workspace
from densa.errors import DensaError
from densa.findings import warn
from densa.model.bare import IdentityEncoder
from densa.model.classification import Classification, find_class
from densa.model.model import Model
from densa.training.reference import reference_rows
from densa.wording import amount, counted, setting, shown, signed

# A round takes one order, and its reverse, from each reference row. Up to `_FEW_COLUMNS`, rounds go
# on until a row's standard errors add up to this share of its absolute values.
_TOLERANCE, _FEW_COLUMNS, _MOST_ROUNDS = 0.025, 10, 64
# Up to so many columns no order comes twice, so the rounds can run out with the exact values.
_ALL_ORDERS = 5
# A round takes time by the class, so a model of many gets fewer.
_MOST_ROUNDS_TIMES_UNITS = 2_000
# Fewer reference rows get more rounds, to make up this many orders.
_LEAST_ORDERS = 64
# Pairs of orders for `_correction`, which runs no network.
_CHEAP_PAIRS = 16
_INPUTS_AT_A_TIME, _STEPS_AT_A_TIME = 1_024, 1_280
PREDICTED = object()


@dataclass(frozen=True, eq=False)
class Reasons:
    """`base + values.sum(axis=1)` is each row's prediction, or its probability of its `labels`.

    `values` are (rows, columns) and `base` is (rows,). `labels` is None in regression.
    """

    columns: list[str]
    base: np.ndarray
    values: np.ndarray
    labels: np.ndarray | None

    def to_dict(self) -> dict[str, Any]:
        return as_json(vars(self))

    def __repr__(self) -> str:
        sizes = np.abs(self.values).sum(axis=0) / max(1, len(self.values))
        top = ", ".join(f"{self.columns[n]} {sizes[n]:.3g}" for n in np.argsort(-sizes)[:6])
        return f"<Reasons for {counted(len(self.values), 'row')}, by mean size: {top}>"


@fork_guarded
def reasons_for(model: Model, frame: pl.DataFrame, label: Any = None) -> Reasons:
    frame = model.encoder.features(frame)
    return Explainer(model, frame, label).reasons(frame)


class _ExplainedRow(NamedTuple):
    """The row that paths lead to: each member's terms, the output to explain, and all its own."""

    numbers: np.ndarray
    terms: tuple[np.ndarray, ...]
    workspaces: list[Workspace | None]
    output: int
    end: np.ndarray


class Explainer:
    """Gives the reasons for blocks of rows. A model that has no reference rows uses the `first`.

    Reasons that are only to be averaged over many rows can be rough: one round, from a quarter of
    the reference rows. The `label` may be `PREDICTED`, for each row's own class.
    """

    def __init__(
        self, model: Model, first: pl.DataFrame, label: Any = None, is_rough: bool = False
    ) -> None:
        encoder, head = model.encoder, model.head
        self._model, self._class = model, _class_to_explain(model, label)
        if isinstance(encoder, IdentityEncoder):
            self._columns, self._owners = first.columns, np.arange(first.width)
        else:
            self._columns, self._owners = encoder.feature_names, encoder.owners
        self._is_rough, self._cancelled = is_rough, Event()
        numbers, codes = rows = model.reference or self._reference_from(first)
        if is_rough and len(numbers) >= _LEAST_ORDERS:
            numbers, codes = reference_rows(rows, self._owners)
        self._reference = reference = Rows(numbers, codes=codes)
        self._start_outputs = model.mean_outputs(reference)
        self._starts = head.estimates(self._start_outputs).reshape(reference.count, -1)
        self._paths = [Paths(own.logit_layers, self._owners, reference) for own in model.members]

    def reasons(self, frame: pl.DataFrame) -> Reasons:
        model, head = self._model, self._model.head
        numbers, codes = model.encoder.encode(frame, quietly=True)
        means = model.mean_outputs(Rows(numbers, codes=codes))
        estimates = head.estimates(means)
        outputs = np.full(len(estimates), self._class or 0)
        if head.labels and self._class is None:
            outputs = head.decide(estimates)
        values = np.zeros((len(estimates), len(self._columns) + 1))
        step = max(1, _INPUTS_AT_A_TIME // max(32, len(self._owners)))

        def explain(start: int) -> None:
            block = slice(start, start + step)
            rows = Rows(numbers[block], codes=codes[block])
            terms = [paths.terms(rows) for paths in self._paths]
            workspaces = [paths.workspace() for paths in self._paths]
            for row, own in enumerate(zip(*terms, strict=True), start):
                explained = _ExplainedRow(numbers[row], own, workspaces, outputs[row], means[row])
                values[row, : len(own[0])] = self._values(explained)

        map_on_threads(explain, range(0, len(means), step), cores_for(None), self._cancelled.set)
        values, of_score = values[:, :-1], values[:, -1:]
        if levels := model.encoder.joint_levels:
            cells = model.encoder.read(frame, quietly=True).cells
            places = [self._columns.index(name) for name in levels.columns]
            parts = levels.score_parts(cells, model.encoder.by_name)
            # Parts that cancel out leave the score no value, so each first gets its linear effect.
            linear = np.einsum("rgu,ur->rg", parts, self._score_slopes[:, outputs])
            rest = of_score - linear.sum(axis=1, keepdims=True)
            values[:, places] += linear + rest * _shares_of_sum(parts)
        labels = head.classes[outputs] if isinstance(head, Classification) else None
        return Reasons(list(self._columns), self._starts.mean(axis=0)[outputs], values, labels)

    @cached_property
    def _score_slopes(self) -> np.ndarray:
        """(units, outputs): how the reference rows' estimates move with the score of levels."""
        model, (numbers, codes) = self._model, (self._reference.numbers, self._reference.codes)
        assert model.encoder.joint_levels is not None
        units = model.encoder.joint_levels.units
        slopes = np.zeros((units, self._starts.shape[1]))
        if model.training is None:  # Models of formats 1 and 2 give the reasons that they gave.
            return slopes
        for unit, sign in product(range(-units, 0), (1, -1)):
            moved = numbers.copy()
            moved[:, unit] += sign
            mean = model.head.estimates(model.mean_outputs(Rows(moved, codes=codes))).mean(axis=0)
            slopes[unit] += sign * mean / (2 * model.encoder.spreads[unit])
        return slopes

    def reason_columns(self, frame: pl.DataFrame, count: int) -> list[pl.Series]:
        """`reason_1` and on: each row's largest values, as `Contract = Monthly (+0.21)`."""
        values, names = self.reasons(frame).values, self._columns
        positions = match_columns(frame.columns, self._model.encoder.columns, "the table")
        given, absent = frame.get_columns(), [None] * frame.height
        cells = [
            unnamed(given[positions[n]]).to_list() if n in positions else absent for n in names
        ]
        # Less than this is rounding error, and no reason.
        least, digits = 1e-5 * np.abs(values).sum(axis=1), 2 if self._model.head.labels else 3

        def reason(row: int, n: int) -> str | None:
            text = f"{names[n]} = {_cell(cells[n][row])} ({signed(values[row, n], digits)})"
            return text if abs(values[row, n]) > least[row] else None

        order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
        return [
            pl.Series(f"reason_{rank}", list(starmap(reason, enumerate(columns))), pl.String)
            for rank, columns in enumerate(order.T.tolist(), 1)
        ]

    def note(self) -> str:
        """What the reasons in a file add up to."""
        head, base = self._model.head, self._starts.mean(axis=0)
        if not head.labels:
            return f"reasons are changes to the prediction, from a base of {amount(base[0])}"
        if self._class is None:
            return "reasons are changes to the probability of each row's predicted class"
        return (
            f'reasons are changes to the probability of "{shown(str(head.labels[self._class]))}", '
            f"from a base of {amount(base[self._class], 2)}"
        )

    def _reference_from(self, frame: pl.DataFrame) -> Encoded:
        if frame.height < 2:
            raise DensaError(
                "this model has no reference rows of its own, so its reasons compare each row with "
                "the others given. Give more rows, or train it again."
            )
        if not isinstance(self._model.encoder, IdentityEncoder):
            warn(
                "no_reference",
                "this model was saved without reference rows, so its reasons compare each row "
                "with the others given. Train it again to compare with the training rows.",
            )
        encoded = self._model.encoder.encode(frame, quietly=True)
        return encoded if frame.height <= _LEAST_ORDERS else reference_rows(encoded, self._owners)

    def _values(self, explained: _ExplainedRow) -> np.ndarray:
        count, columns = self._reference.count, len(explained.terms[0])
        if columns == 1:
            base = self._starts[:, explained.output].mean()
            return self._worth(explained, explained.end[None]) - base
        is_checked = 2 < columns <= _FEW_COLUMNS
        least = max(1 + is_checked, math.ceil(_LEAST_ORDERS / count)) if columns > 2 else 1
        most = np.clip(_MOST_ROUNDS_TIMES_UNITS // self._model.head.units, least, _MOST_ROUNDS)
        most = min(most, math.factorial(columns) // 2) if columns <= _ALL_ORDERS else most
        rounds = []
        for number in range(1 if self._is_rough else most):
            rounds.append(self._round(explained, _orders(count, columns, number)))
            if len(rounds) >= least and not (is_checked and _is_unsure(np.array(rounds))):
                break
        return np.mean(rounds, axis=(0, 1))

    def _round(self, explained: _ExplainedRow, orders: np.ndarray) -> np.ndarray:
        """(reference rows, columns): what each column adds, over an order and its reverse."""
        head, columns = self._model.head, orders.shape[1] - 1
        values = np.empty((len(orders) // 2, columns))
        step = max(1, _STEPS_AT_A_TIME // (2 * columns))
        for start in range(0, len(values), step):
            own = orders[2 * start : 2 * (start + step)]
            outputs = np.empty((len(own), columns + 1, len(explained.end)))
            outputs[:, 0], outputs[:, -1] = self._start_outputs[own[:, 0]], explained.end
            outputs[:, 1:-1] = self._along(explained, own[:, :-1])
            gains = _paired_gains(self._worth(explained, outputs))
            # With few columns, rounds go on instead, and converge to the exact values.
            is_corrected = columns > _FEW_COLUMNS and not self._is_rough
            if is_corrected and isinstance(head, Classification) and head.averages_logits:
                gains += _correction(outputs / head.temperature, explained.output)
            np.put_along_axis(values[start : start + step], own[::2, 1:], gains, axis=1)
        return values

    def _worth(self, explained: _ExplainedRow, outputs: np.ndarray) -> np.ndarray:
        """What is explained, for mean outputs of (..., units)."""
        estimates = self._model.head.estimates(outputs.reshape(-1, outputs.shape[-1]))
        return estimates.reshape(*outputs.shape[:-1], -1)[..., explained.output]

    def _along(self, explained: _ExplainedRow, orders: np.ndarray) -> np.ndarray:
        """(paths, steps, units): the mean outputs after each step."""
        head, members = self._model.head, self._model.members
        mean: Any = 0.0
        for member, paths, workspace, terms in zip(
            members, self._paths, explained.workspaces, explained.terms, strict=True
        ):
            if self._cancelled.is_set():
                raise CancelledError
            logits = paths.outputs(workspace, terms, orders).astype(np.float64)
            mean += member.weight * head.outputs(logits, member.output_layer.activation)
        mean /= sum(member.weight for member in members)
        if head.offset:
            has_changed = (orders[:, 1:] == self._owners[0]).cumsum(axis=1)
            before = self._reference.numbers[orders[:, :1], 0]
            offsets = np.where(has_changed, explained.numbers[0], before)
            mean = head.with_offsets(mean, offsets.reshape(-1, 1))
        return mean.reshape(len(orders), orders.shape[1] - 1, -1)


def _shares_of_sum(parts: np.ndarray) -> np.ndarray:
    """(rows, columns), adding up to 1: each part of the sum or, where they cancel, of sizes."""
    total, sizes = parts.sum(axis=1, keepdims=True), np.linalg.norm(parts, axis=2) + 1e-12
    all_sizes = sizes.sum(axis=1, keepdims=True)
    shares = (parts * total).sum(axis=2) / (np.square(total).sum(axis=2) + all_sizes**2 / 100)
    return shares + (1 - shares.sum(axis=1, keepdims=True)) * sizes / all_sizes


def _class_to_explain(model: Model, label: Any) -> int | None:
    """None for an amount, or for each row's predicted class."""
    head = model.head
    if label is PREDICTED or (label is None and len(head.labels) != 2):
        return None
    if not isinstance(head, Classification):
        raise DensaError(f"{setting('label')} names a class, but this model predicts a number.")
    if label is not None:
        return find_class(label, head.labels, setting("label"))
    return 1 if head.threshold is None and head.named_positive is None else head.positive


@lru_cache(maxsize=_MOST_ROUNDS)
def _orders(count: int, columns: int, seed: int) -> np.ndarray:
    """(2 * count, 1 + columns). All rows share them, so a row's values depend on no other row."""
    forward = np.random.default_rng(seed).random((count, columns)).argsort(axis=1)
    if 2 <= columns <= _ALL_ORDERS:
        orders = np.array([own for own in permutations(range(columns)) if own[0] < own[-1]])
        turns = np.random.default_rng(0).random((count, len(orders))).argsort(axis=1)
        forward = orders[turns[:, seed % len(orders)]]
    both = np.stack([forward, forward[:, ::-1]], axis=1).reshape(-1, columns)
    return np.column_stack([np.arange(count).repeat(2), both])


@lru_cache(maxsize=1)
def _cheap_orders(columns: int) -> np.ndarray:
    """(steps, orders) of places on a path. The first two orders are the path and its reverse."""
    orders = _orders(_CHEAP_PAIRS, columns, _MOST_ROUNDS)[:, 1:]
    return orders[0].argsort()[orders].T


def _correction(logits: np.ndarray, output: int) -> np.ndarray:
    """A control variate for the `_paired_gains` of a probability, from (paths, steps, units).

    Columns interact through the softmax even where their logits only add up. So take the logits'
    gains as additive, and find how far each path's own order is from the mean of many others.
    """
    if logits.shape[2] == 1:
        margins = -logits if output else logits
    else:
        margins = np.delete(logits, output, axis=2) - logits[:, :, [output]]
    # (columns, other classes, reference rows): NumPy is slow along a short last axis.
    gains = _paired_gains(margins).transpose(1, 2, 0).astype(np.float32, order="C")
    orders = _cheap_orders(len(gains))
    sums = np.empty((1 + len(gains), orders.shape[1], *gains.shape[1:]), np.float32)
    sums[0] = margins[::2, 0].T
    for step, columns in enumerate(orders):
        np.add(sums[step], gains[columns], out=sums[step + 1])
    with np.errstate(over="ignore"):
        worth = 1 / (1 + np.exp(sums, out=sums).sum(axis=2))
    by_order = np.diff(worth, axis=0)[orders.argsort(axis=0), np.arange(orders.shape[1])]
    correction = (by_order - by_order[:, :2].mean(axis=1, keepdims=True)).mean(axis=1, dtype=float)
    # It adds up to 0 but for rounding, which goes to the columns that have an effect.
    sizes = np.abs(correction)
    return (correction - sizes * correction.sum(axis=0) / (sizes.sum(axis=0) + 1e-300)).T


def _paired_gains(worth: np.ndarray) -> np.ndarray:
    """What each step adds, averaged over a path and the next, which is its reverse."""
    gains = np.diff(worth, axis=1)
    return (gains[::2] + gains[1::2, ::-1]) / 2


def _is_unsure(rounds: np.ndarray) -> bool:
    """`rounds` are (rounds, reference rows, columns)."""
    rounds = rounds / (np.abs(rounds).max() or 1)  # Squares of extreme amounts would overflow.
    variances = rounds.var(axis=0, ddof=1).mean(axis=0) / len(rounds) / rounds.shape[1]
    return np.sqrt(variances).sum() > _TOLERANCE * np.abs(rounds.mean(axis=(0, 1))).sum()


def _cell(value: Any) -> str:
    if value is None or value != value:
        return "missing"
    if isinstance(value, float):
        return f"{value:.15g}" if value.is_integer() else amount(value, 6).replace(",", "")
    return shown(str(value).removesuffix(" 00:00:00"))
