"""A dataset as the members take it: encoded, and split for each of them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from densa.encoding.categories import MANY_LEVELS
from densa.encoding.cells import as_array
from densa.encoding.drift import Distribution
from densa.encoding.encoder import Encoded, Encoder, Features, learn_encoder
from densa.encoding.frames import fork_guarded
from densa.encoding.numbers import Scaling
from densa.engine.rows import Rows
from densa.errors import DensaError
from densa.model.head import Head
from densa.training.dataset import Dataset, checked_weights
from densa.training.out_of_core import RowFile
from densa.training.splits import FEWEST_ROWS_TO_SPLIT, Split, member_splits
from densa.training.trends import TimeReader, with_trend

if TYPE_CHECKING:
    from densa.training.target_encoding import TargetEncoding

# Reasons take time in proportion to the reference's cells, so a wide table gets fewer rows.
_REFERENCE_ROWS, _FEWEST_REFERENCE_ROWS, _REFERENCE_CELLS = 64, 8, 16_384
# The rows behind each reference row.
_SMALLEST_GROUP, _LARGEST_GROUP = 4, 32
MOST_ROWS_FOR_REFERENCE = _REFERENCE_ROWS * _LARGEST_GROUP
_COLUMNS_WATCHED, _ROWS_FOR_CUTS, _DECILES = 1_000, 2_000, np.arange(1, 10) / 10
# Numbers are codes if rows with equal values agree on the target better than rows with neighbouring
# values do: by so many standard errors, and by this share of their lead over any two rows.
_ROWS_FOR_CODES, _EVIDENCE_OF_CODES, _OWN_SHARE = 20_000, 6.0, 0.75


class TableShape(NamedTuple):
    """All that a recipe may know of a table, besides its head. `rows` are one member's."""

    rows: int
    numbers: int
    indicators: int
    rarest: float = 1.0  # the rarest class's share of the rows


@dataclass(frozen=True, eq=False)
class EncodedData:
    """Fits only read this. `rows` are the training rows, then any validation rows of the user's.

    Of a large table, `rows` are a sample, and `row_file` holds all that are to be trained on.
    """

    encoder: Encoder
    head: Head
    rows: Rows
    splits: list[Split]
    seeds: list[np.random.SeedSequence]
    seconds: float
    row_file: RowFile | None = None
    target_encoding: "TargetEncoding | None" = None
    distributions: tuple[Distribution, ...] = ()
    time_reader: TimeReader | None = None  # if the head has a trend

    @cached_property
    def shape(self) -> TableShape:
        rows = self.rows_trained(self.splits[:1])
        rarest, targets = 1.0, self.rows.targets
        if self.head.labels and targets is not None:
            rarest = float(np.bincount(targets[:, 0].astype(int)).min() / len(targets))
        return TableShape(rows, self.rows.columns, self.encoder.indicators, rarest)

    def for_member(self, split: Split) -> "EncodedData":
        """With any inputs that are learned from the target learned without its validation rows."""
        if self.target_encoding is None:
            return self
        columns, rows = self.target_encoding.columns_for(split.train), self.rows
        numbers = self.target_encoding.rows.numbers.take(columns, axis=1)
        rows = Rows(numbers, rows.targets, rows.weights, codes=rows.codes)
        row_file = self.row_file and self.row_file.narrowed(rows, columns)
        return replace(self, rows=rows, row_file=row_file, target_encoding=None)

    def rows_trained(self, splits: Sequence[Split]) -> int:
        trained = _rows_trained(splits, self.rows.count)
        return len(trained) if self.row_file is None else self.row_file.rows_anchored_to(trained)


@dataclass(frozen=True)
class MemberData:
    """One member's share of the data."""

    encoded: EncodedData
    split: Split
    seed: np.random.SeedSequence

    @cached_property
    def rows_per_epoch(self) -> int:
        return self.encoded.rows_trained([self.split])

    @cached_property
    def constant_outputs(self) -> np.ndarray:
        return self.encoded.head.constant_outputs(*self._targets_and_weights(self.split.train))

    def constant_loss(self, loss: str, indices: np.ndarray) -> float:
        """What the best constant for the training rows costs on these."""
        targets, weights = self._targets_and_weights(indices)
        losses = self.encoded.head.constant_losses(loss, self.constant_outputs, targets)
        return float(np.average(losses, weights=weights))

    def _targets_and_weights(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self.encoded.rows
        assert rows.targets is not None
        weights = np.ones(len(indices)) if rows.weights is None else rows.weights[indices]
        return rows.targets[indices, 0].astype(np.float64), weights.astype(np.float64)


def usable_rows(dataset: Dataset) -> np.ndarray:
    """The training rows that have any weight."""
    return np.flatnonzero(_values_and_weights(dataset)[1])


@fork_guarded
def encode(
    dataset: Dataset, head: Head, members: int, scaling: Scaling, post_processed: bool
) -> EncodedData:
    """Scaling is learned only from rows that some member trains on."""
    if (key := (type(head), members, scaling, post_processed)) in dataset.encodings:
        return dataset.encodings[key]
    began, frame = time.monotonic(), dataset.training.frame
    values, weights, class_weights = _values_and_weights(dataset)
    values, weights = dataset.per_exposure(frame, values, weights)
    split_seed, *seeds = np.random.SeedSequence(dataset.seed).spawn(1 + members)
    splits = _splits(dataset, values, np.flatnonzero(weights), members, split_seed)

    trained, seen = _rows_trained(splits, len(values)), frame
    if len(trained) < len(values):
        # A column at a time needs none of Polars' threads, which a forked process lacks.
        places = pl.Series(trained, dtype=pl.get_index_type())
        seen = pl.DataFrame([cells[places] for cells in frame])
    rare = dataset.rare_level_rows
    with_rare = seen if rare is None else pl.concat([seen, rare])
    encoder = learn_encoder(with_rare, scaling=scaling, columns=dataset.columns)
    time_reader = None
    if column := dataset.roles.time:
        head, time_reader = with_trend(
            head, encoder, column, seen, values[trained], weights[trained]
        )
    if time_reader:
        values, weights = head.detrended(values, weights, time_reader.times(frame))
    head = head.scaled_to(values[trained], post_processed)

    features = encoder.read(frame)
    fitted = target_encoding_for(dataset, encoder, features, values, weights, splits)
    if fitted is None:
        frames = [] if dataset.validation is None else [dataset.validation.frame]
        parts = [encoder.encode_features(features), *map(encoder.encode, frames)]
        numbers, codes = map(np.concatenate, zip(*parts, strict=True)) if frames else parts[0]
    else:
        encoder, (numbers, codes) = fitted.encoder, fitted.out_of_fold
    distributions = _distributions(dataset, encoder, features, codes[: features.rows])
    if dataset.validation is not None:
        given, y = dataset.validation.frame, head.values(dataset.validation.y)
        by_row = np.ones(len(y)) if class_weights is None else class_weights[y]
        more = dataset.per_exposure(given, y, by_row)
        if time_reader:
            more = head.detrended(*more, time_reader.times(given))
        values, weights = map(np.concatenate, zip((values, weights), more, strict=True))
    are_even = weights.min() == weights.max()
    rows = Rows(
        numbers, head.targets(values), None if are_even else weights / weights.mean(), codes=codes
    )
    seconds = time.monotonic() - began
    dataset.encodings[key] = EncodedData(
        encoder, head, rows, splits, seeds, seconds, None, fitted, distributions, time_reader
    )
    return dataset.encodings[key]


def target_encoding_for(
    dataset: Dataset,
    encoder: Encoder,
    features: Features,
    values: np.ndarray,
    weights: np.ndarray,
    splits: Sequence[Split],
) -> "TargetEncoding | None":
    """None for a table with no text and no column of many levels."""
    rows = np.flatnonzero(weights)
    rows = np.random.default_rng(0).permutation(rows)[:_ROWS_FOR_CODES]
    y, has_classes = values[rows], bool(dataset.head.labels)
    y = y if has_classes else np.sort(y).searchsorted(y) / len(y)
    used = [column for column in encoder.columns if column.is_feature]
    numbers = [c.name for c in used if c.kind == "number" and c.name != dataset.roles.time]
    has_many = any(group.level_count > MANY_LEVELS for group in encoder.code_inputs) or any(
        _are_codes(as_array(features.cells[name]), rows, y, has_classes) for name in numbers
    )
    if not (has_many or any(own.kind == "text" or own.has_words for own in used)):
        return None
    from densa.training.target_encoding import fit_to_target  # SciPy is slow to import.

    return fit_to_target(dataset, encoder, features, values, weights, splits, has_many)


def _are_codes(numbers: np.ndarray, rows: np.ndarray, y: np.ndarray, has_classes: bool) -> bool:
    """Whether many whole numbers each have an effect of their own, as the numbers of stores do."""
    if len(rows) < 2 * MANY_LEVELS or np.any(numbers[rows[:100]] % 1 > 0):
        return False
    order = numbers[rows].argsort()
    _, starts, sizes = np.unique(numbers[rows[order]], return_index=True, return_counts=True)
    if len(sizes) <= MANY_LEVELS:
        return False
    # Rows in order of value. Each is compared with the next, and with one of the next value.
    counts = np.minimum(sizes[:-1] - 1, sizes[1:])
    own = np.arange(counts.sum()) + np.repeat(starts[:-1] - counts.cumsum() + counts, counts)
    if len(own) < MANY_LEVELS:
        return False
    others = [order[own + 1], order[own + np.repeat(sizes[:-1], counts)], order[own] - 1]
    differences = y[others] - y[order[own]]
    to_equal, to_next, to_any = np.abs(np.sign(differences) if has_classes else differences)
    gain, error = np.mean(to_next - to_equal), np.std(to_next - to_equal) / np.sqrt(len(own))
    return bool(gain > max(_EVIDENCE_OF_CODES * error, _OWN_SHARE * np.mean(to_any - to_equal)))


def _distributions(
    dataset: Dataset, encoder: Encoder, features: Features, codes: np.ndarray
) -> tuple[Distribution, ...]:
    """What new rows are checked against. Times always move on, so only their gaps are counted."""
    groups, distributions = dataset.training.groups, []
    sizes = np.ones(1) if groups is None else np.unique(groups, return_counts=True)[1]
    group_size = float(sizes @ sizes / sizes.sum())
    sample = np.random.default_rng(0).integers(features.rows, size=_ROWS_FOR_CUTS)
    for column in [own for own in encoder.columns if own.is_feature][:_COLUMNS_WATCHED]:
        name, cuts = column.name, []
        if column.kind == "number" and name != dataset.roles.time:
            values = as_array(features.cells[name])
            cuts = _cuts(values if len(values) < _ROWS_FOR_CUTS else values[sample])
        if column.kind in ("number", "date") or name in encoder.level_groups:
            counts = encoder.tally(name, cuts, features, codes)
            distributions.append(Distribution(name, tuple(cuts), tuple(counts), group_size))
    return tuple(distributions)


def _cuts(values: np.ndarray) -> list[float]:
    """Round numbers near the deciles. Each lies well between two values, so ties never cross it."""
    values = np.sort(values[~np.isnan(values)])
    steps, cuts = np.flatnonzero(values[1:] != values[:-1]), []
    places = np.minimum(steps.searchsorted(_DECILES * len(values)), len(steps) - 1)
    for step in steps[np.unique(places)] if len(steps) else ():
        low, high = (values[step : step + 2] / 2).tolist()
        rounded = (float(f"{low + high:.{digits}g}") for digits in range(1, 18))
        cuts.append(next(cut for cut in rounded if abs(cut - (low + high)) <= (high - low) / 2))
    return cuts


def _values_and_weights(dataset: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Of the training rows; and the class weights, if any, that those weights include."""
    values, weights = dataset.values, dataset.training.weights
    weights = np.ones(len(values)) if weights is None else weights
    if dataset.weight_by_label is None:
        return values, weights, None
    by_class = dataset.class_weights(np.bincount(values, weights, len(dataset.head.labels)))
    return values, checked_weights(weights * by_class[values], len(values)), by_class


def _splits(
    dataset: Dataset,
    values: np.ndarray,
    usable: np.ndarray,
    members: int,
    seed: np.random.SeedSequence,
) -> list[Split]:
    groups, stratify = dataset.training.groups, dataset.head.stratified
    if stratify and np.ptp(values[usable]) == 0:
        raise DensaError("the weights leave only one class, so there is nothing to tell apart.")
    if dataset.validation is not None:
        return [Split(usable, len(values) + np.arange(len(dataset.validation.y)))] * members
    if len(usable) < FEWEST_ROWS_TO_SPLIT:
        return [Split(usable, usable)] * members
    splits = member_splits(
        values[usable],
        members,
        np.random.default_rng(seed),
        stratify=stratify,
        groups=None if groups is None else groups[usable],
        in_time_order=dataset.roles.time is not None,
    )
    return [Split(usable[train], usable[validation]) for train, validation in splits]


def _rows_trained(splits: Sequence[Split], count: int) -> np.ndarray:
    is_trained = np.zeros(count, bool)
    for split in splits:
        is_trained[split.train] = True
    return np.flatnonzero(is_trained)


def reference_rows(rows: Encoded, owners: np.ndarray) -> Encoded:
    """Made-up rows that are distributed like these. `owners` are as in `Encoder`.

    Each column holds its own evenly spaced quantiles. To keep its correlations, the rows are cut
    into groups of like ones, and a reference row takes the quantile that ranks as a row of its
    group does: another row for each column.
    """
    random, (total, width) = np.random.default_rng(0), rows.numbers.shape
    _, first_inputs, owners = np.unique(owners, return_index=True, return_inverse=True)
    most = np.clip(_REFERENCE_CELLS // len(first_inputs), _FEWEST_REFERENCE_ROWS, _REFERENCE_ROWS)
    count = 2 ** int(np.log2(np.clip(total // _SMALLEST_GROUP, 1, most)))
    size = min(total // count, _LARGEST_GROUP)
    sample = random.permutation(total)[: count * size]
    inputs = np.hstack([rows.numbers[sample], rows.codes[sample]], dtype=rows.numbers.dtype)
    by_rank = inputs[:, first_inputs].argsort(axis=0, kind="stable")
    ranks = by_rank.argsort(axis=0)

    groups = _groups_of_like_rows(ranks.astype(np.float32), count)
    columns = np.arange(len(first_inputs))
    drawn = ranks[groups[:, random.permutation(len(columns)) % size], columns]
    middles = drawn.argsort(axis=0).argsort(axis=0) * size + size // 2
    cells = np.take_along_axis(inputs, by_rank[middles, columns][:, owners], axis=0)
    # Halfway between two rows' numbers, so that none is stored unless rows share it.
    numbers = columns[first_inputs < width]
    below = inputs[by_rank[middles[:, numbers] - 1, numbers], first_inputs[numbers]]
    cells[:, first_inputs[numbers]] = (cells[:, first_inputs[numbers]] + below) / 2
    return Encoded(cells[:, :width].copy(), cells[:, width:].astype(np.int32, order="C"))


def _groups_of_like_rows(points: np.ndarray, count: int) -> np.ndarray:
    """(count, size) row numbers: each group is halved along its first principal component."""
    groups = np.arange(len(points))[None]
    while len(groups) < count:
        centred = points[groups] - points[groups].mean(axis=1, keepdims=True)
        scores = centred[:, :, len(groups) % points.shape[1]]
        for _ in range(3):  # Power iteration, without BLAS, whose rounding depends on its threads.
            direction = np.einsum("gr,grc->gc", np.sign(scores), centred)
            scores = np.einsum("grc,gc->gr", centred, direction)
        groups = np.take_along_axis(groups, scores.argsort(axis=1, kind="stable"), axis=1)
        groups = groups.reshape(2 * len(groups), -1)
    return np.sort(groups)
