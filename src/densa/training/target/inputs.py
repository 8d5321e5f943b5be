"""Add the inputs that are fitted to the target, out of fold, to a table's ordinary ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from densa.encoding.categories import FEW_LEVELS, MANY_LEVELS, CodeInput
from densa.encoding.cells import as_array
from densa.encoding.encoder import Encoded, Encoder, Features
from densa.encoding.learned import ExactValues, Learned, TextModel, learned_values, levels_of
from densa.encoding.numbers import NumberInput
from densa.encoding.text import SAYS_NOTHING
from densa.errors import DensaError
from densa.training.dataset import Dataset, Examples
from densa.training.splits import Split
from densa.training.target.folds import BASE_PENALTY, FoldFits, Target, fold_fits
from densa.training.target.levels import (
    MOST_LEVEL_UNITS,
    common_only,
    exact_values,
    fit_levels,
    has_codes,
)
from densa.training.target.ridge import Sparse, one_hot, ridge, scores_by_fit
from densa.training.target.text import fit_text
from densa.wording import counted, listed

_MOST_UNITS, _MOST_BASE_NUMBERS = 32, 64


class TargetEncoding:
    """`encoder` is the finished model's.

    `rows` are the training rows, then any validation rows of the user's. They are wider than the
    model's: after the ordinary numbers come the learned ones from all the training rows that a row
    may use, and then those of each fold.
    """

    def __init__(
        self,
        ordinary: Encoder,
        models: list[Learned],
        versions: FoldFits,
        unit_names: list[str],
        features: Features,
        validation: Examples | None,
    ) -> None:
        self._ordinary, self._models, self._versions = ordinary, models, versions
        is_fitted = versions.final_weights > 0
        values = self._learned(features, versions.parts, is_fitted)
        names = [name for model in models for name in _input_names(model, unit_names)]
        inputs = [
            NumberInput(*name, *map(float, (x.mean(), max(x.std(), 0.01), x.min(), x.max())))
            for name, x in zip(names, values[0, is_fitted].T, strict=True)
        ]
        self.encoder = replace(
            ordinary,
            number_inputs=(*ordinary.number_inputs, *inputs),
            learned=tuple(model.only(versions.final) for model in models),
        )
        self.rows = self._joined(features, values)
        if validation is not None:
            pairs = zip(self.rows, self.encode(validation.frame), strict=True)
            self.rows = Encoded(*map(np.concatenate, pairs))

    @property
    def out_of_fold(self) -> Encoded:
        """`rows`, as wide as the model's."""
        return Encoded(self.rows.numbers[:, : self.encoder.numbers], self.rows.codes)

    def columns_for(self, trained: np.ndarray) -> np.ndarray:
        """Which of a wide row's numbers are for a member that trains on these rows."""
        first, end = self._ordinary.numbers, self.encoder.numbers
        fold = self._versions.fold_of[trained.tobytes()]
        return np.asarray(np.r_[:first, np.arange(first, end) + (1 + fold) * (end - first)])

    def encode(self, frame: pl.DataFrame, anchors: np.ndarray | None = None) -> Encoded:
        """Other rows. Each is in the part of its anchor, a fitted row, or in none if that is -1."""
        parts, features = np.full(len(frame), -1), self._ordinary.read(frame)
        if anchors is not None:
            parts = np.append(self._versions.parts, -1)[anchors]
        return self._joined(features, self._learned(features, parts, np.zeros(len(frame), bool)))

    def _learned(self, features: Features, parts: np.ndarray, is_fitted: np.ndarray) -> np.ndarray:
        versions = np.roll(self._versions.of_part, 1, axis=0)[:, parts]
        return learned_values(
            self._models, features.cells, self._ordinary.by_name, versions, is_fitted
        )

    def _joined(self, features: Features, values: np.ndarray) -> Encoded:
        numbers, codes = self._ordinary.encode_features(features)
        values -= self.encoder.centres[self._ordinary.numbers :]
        values /= self.encoder.spreads[self._ordinary.numbers :]
        return Encoded(np.hstack([numbers, *values]), codes)


def fit_to_target(
    dataset: Dataset,
    encoder: Encoder,
    features: Features,
    values: np.ndarray,
    weights: np.ndarray,
    splits: Sequence[Split],
) -> TargetEncoding | None:
    """None if there is no text and no column of many levels. Arrays are of the training rows."""
    labels, time = dataset.head.labels, dataset.roles.time
    used = [column for column in encoder.columns if column.is_feature]
    numbers = [own for own in used if own.holds == "numbers" and own.name != time]
    worded = [own for own in used if own.holds == "words" or own.has_words]
    has_many_levels = any(group.level_count > MANY_LEVELS for group in encoder.code_inputs)
    cells = (features.cells[own.name] for own in numbers)
    has_many_levels = has_many_levels or has_codes(cells, values, weights, bool(labels))
    if not (has_many_levels or worded):
        return None

    # Beside a column of many levels, smaller ones and whole numbers are worth pairing with it.
    many = [x for x in encoder.code_inputs if has_many_levels and x.level_count > FEW_LEVELS]
    y, unit_names = _units(values, labels, weights)
    versions, base = fold_fits(dataset, y, weights, splits), _base_inputs(encoder, features, many)
    needed, version = np.unique(versions.of_row, return_inverse=True)
    scores = scores_by_fit(base, ridge(base, y, versions.weights[:, needed], BASE_PENALTY), version)
    target = Target(y, versions, dataset.training.groups, base, y - scores)
    rows = np.flatnonzero(versions.final_weights)

    is_alone = not encoder.numbers + encoder.indicators
    texts = {column.name: fit_text(column, features, target, is_alone) for column in worded}
    groups: list[CodeInput | ExactValues] = [group.every_level for group in many]
    for column in numbers if has_many_levels else ():
        if not column.direction:  # The effects of its exact values would be in no order.
            groups += exact_values(column.name, as_array(features.cells[column.name])[rows])
    levels = fit_levels(groups, encoder, features, target, target.groups is None and time is None)
    models = [model for model in (*texts.values(), levels) if model]
    if is_alone and not models:
        raise DensaError(
            f"no two rows of {listed(list(texts))} have a word in common, and there is no other "
            "column to learn from. Add rows or columns."
        )

    # A streamed table has more rows of each level than its sample.
    share = 1 if dataset.table is None else len(dataset.table.frame) / dataset.table.rows
    codes = list(encoder.code_inputs)
    for group in many:
        own = levels_of(group, features.cells[group.column], encoder.by_name[group.column])
        codes[codes.index(group)] = common_only(group, own[rows], share, len(many))
    columns = [
        replace(column, left_out=SAYS_NOTHING)
        if column.holds == "words" and column.is_feature and not texts[column.name]
        else column
        for column in encoder.columns
    ]
    ordinary = Encoder(tuple(columns), encoder.number_inputs, tuple(codes))
    return TargetEncoding(ordinary, models, versions, unit_names, features, dataset.validation)


def _units(
    values: np.ndarray, labels: Sequence[object], weights: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """The target as (rows, units) numbers with a deviation of 1, and the units' names."""
    is_used = weights > 0
    if len(labels) > MOST_LEVEL_UNITS:
        # Each class is a random direction, so that every unit tells of all of them.
        units = min(len(labels), _MOST_UNITS)
        directions = np.linalg.qr(np.random.default_rng(0).normal(size=(len(labels), units)))[0]
        y, names = directions[values], [f" {unit + 1}" for unit in range(units)]
    elif len(labels) > 2:
        y, names = np.eye(len(labels))[values], [f" for {label}" for label in labels]
    else:
        # One wild value would otherwise be all that there is to fit.
        low, high = np.quantile(values[is_used], [0.002, 0.998], method="nearest")
        y = values.clip(low, high) if high > low and not labels else values * is_used
        y, names = y[:, None] / (np.abs(y).max() or 1), [""]
    y = (y - y[is_used].mean(axis=0)) / (y[is_used].std() or 1)
    return y.astype(np.float32), names


def _base_inputs(encoder: Encoder, features: Features, many: list[CodeInput]) -> Sparse:
    """A constant and the ordinary inputs, without the indicators of `many`."""
    few = tuple(group for group in encoder.code_inputs if group not in many)
    encoder = Encoder(encoder.columns, encoder.number_inputs[:_MOST_BASE_NUMBERS], few)
    numbers, codes = encoder.encode_features(features)
    numbers = np.column_stack([np.ones(features.rows, np.float32), numbers.clip(-5, 5)])
    return one_hot(codes, encoder.indicators, after=numbers)


def _input_names(model: Learned, units: list[str]) -> list[tuple[str, str]]:
    """Each input's column and part. One of several columns goes under the first of them."""
    if isinstance(model, TextModel):
        return [(model.column, f"text score{unit}") for unit in units]
    names, units = [group.column for group in model.groups], units[:MOST_LEVEL_UNITS]
    paired = [names[number] for number in sorted({n for pair in model.pairs for n in pair})]
    counts = [(name, "log count") for name in names] + [(n, "log count of pairs") for n in paired]
    others = f" with {counted(len(names) - 1, 'other column')}" if len(names) > 1 else ""
    return [
        *((name, f"target mean{unit}") for name in names for unit in units),
        *(counts if len(model.counts) else []),
        *((names[0], f"level score{unit}{others}") for unit in units),
    ]
