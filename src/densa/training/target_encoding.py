"""Fit inputs to the target, for text and for columns of many levels.

A row's inputs come from a fit that lacks the row's own part of the table, and the validation rows
of the member that they are for. Parts keep groups whole; in time order, only earlier parts are
used. What is decided from all the training rows is which columns to use, and a ridge penalty.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from densa.encoding.categories import FEW_LEVELS, CodeInput
from densa.encoding.cells import as_array, factorize
from densa.encoding.columns import Column
from densa.encoding.encoder import Encoded, Encoder, Features
from densa.encoding.learned import (
    ExactValues,
    Learned,
    LevelModel,
    TextModel,
    learned_values,
    levels_of,
    places_in,
)
from densa.encoding.numbers import NumberInput
from densa.encoding.text import MOST_CHARACTERS, SAYS_NOTHING, hashed_ngrams, texts_of
from densa.errors import DensaError
from densa.training.dataset import Dataset, Examples, as_times
from densa.training.ridge import one_hot, ridge, scores_by_fit, shrunk_means
from densa.training.splits import Split, folds
from densa.wording import counted, listed

# More parts leave more rows to fit to, but the fits grow as their square.
_FEWEST_PARTS, _MOST_PARTS, _TARGETS_FOR_MOST_PARTS = 5, 10, 10_000
# The standard errors by which a column must predict rows that it was not fitted to.
_LEAST_EVIDENCE = 3.0
_MOST_UNITS, _UNITS_FOR_PENALTY = 32, 4
_BASE_PENALTY = np.float32(3)

_TEXT_PENALTIES = (0.3, 1.0, 3.0)
_MOST_NGRAMS, _CHARACTERS_TO_FIT = 100_000, 4_000_000

_LEVEL_PENALTIES, _PAIR_PENALTIES = (0.1, 0.5, 2.0, 8.0, 30.0), (4.0, 15.0, 50.0)
_MOST_LEVEL_UNITS, _MOST_VALUES, _MOST_BASE_NUMBERS = 8, 100_000, 64
_MOST_PAIRED, _MOST_PAIR_CELLS, _MOST_CELLS_WITH_TRIPLES = 9, 10_000_000, 5_000_000
_MOST_KEYS = {2: 400_000, 3: 1_000_000}  # of all pairs, and of all triples
_GAIN_FROM_PAIRS = 0.005  # of the squared error, below which they are not worth their size
# A level keeps its own indicator if it has so many rows, within a total for all such columns.
_ROWS_FOR_INDICATOR, _MOST_INDICATORS = 50, 1_000


@dataclass(frozen=True, eq=False)
class Versions:
    """Which rows each version is fitted to, and which version each row may use."""

    fold_of: dict[bytes, int]  # by the indices of the rows that a member trains on
    parts: np.ndarray  # (rows,); a part of -1 is for rows from elsewhere
    of_part: np.ndarray  # (folds + 1, parts + 1); the last line is for all the training rows
    weights: np.ndarray  # (rows, versions), 0 for a row that the version lacks

    @property
    def final(self) -> int:
        return int(self.of_part[-1, -1])

    @cached_property
    def of_row(self) -> np.ndarray:
        """The version that has all the training rows that a row may use."""
        return self.of_part[-1, self.parts]


class _Target(NamedTuple):
    y: np.ndarray  # (rows, units)
    unit_names: list[str]
    versions: Versions
    groups: np.ndarray | None
    base: sparse.csr_array  # the ordinary inputs
    residuals: np.ndarray  # (rows, units) out of fold, of a linear model on `base`


class _Design(NamedTuple):
    """The terms of a `LevelModel`, and the matrix that it is fitted to."""

    pairs: tuple[tuple[int, ...], ...]
    keys: np.ndarray
    counts: np.ndarray
    places: np.ndarray  # (rows, terms) among the keys
    x: sparse.csr_array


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
        target: _Target,
        features: Features,
        validation: Examples | None,
    ) -> None:
        self._ordinary, self._models, self._versions = ordinary, models, target.versions
        versions = target.versions
        is_fitted = versions.weights[:, versions.final] > 0
        values = self._learned(features, versions.parts, is_fitted)
        names = [name for model in models for name in _input_names(model, target.unit_names)]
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
        return np.r_[:first, np.arange(first, end) + (1 + fold) * (end - first)]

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
    has_many_levels: bool,
) -> TargetEncoding:
    """The arrays are of the training rows."""
    # Beside a column of many levels, smaller ones and whole numbers are worth pairing with it.
    many = [x for x in encoder.code_inputs if has_many_levels and x.level_count > FEW_LEVELS]
    y, unit_names = _units(values, dataset.head.labels, weights)
    versions = _versions(dataset, y, weights, splits)
    base = _base_inputs(encoder, features, many)
    target = _target(y, unit_names, versions, dataset.training.groups, base)
    used = np.flatnonzero(versions.weights[:, versions.final])

    is_alone = not encoder.numbers + encoder.indicators
    texts = {
        column.name: _fit_text(column, features, target, is_alone)
        for column in encoder.columns
        if column.is_feature and (column.kind == "text" or column.has_words)
    }
    groups: list[CodeInput | ExactValues] = [group.with_every_level() for group in many]
    for column in encoder.columns if has_many_levels else ():
        if column.is_feature and column.kind == "number" and column.name != dataset.roles.time:
            groups += _exact_values(column.name, as_array(features.cells[column.name])[used])
    has_counts = dataset.training.groups is None and dataset.roles.time is None
    levels = _fit_levels(groups, encoder, features, target, has_counts)
    models = [model for model in (*texts.values(), levels) if model]
    if is_alone and not models:
        raise DensaError(
            f"no two rows of {listed(list(texts))} have a word in common, and there is no other "
            "column to learn from. Add rows or columns."
        )

    # A streamed table has more rows of each level than its sample.
    share = 1 if dataset.table is None else len(dataset.table.frame) / dataset.table.rows
    most = _MOST_INDICATORS // max(1, len(many))
    common = {
        group.column: _common_only(group, encoder, features, used, share, most) for group in many
    }
    codes = [common.get(group.column, group) for group in encoder.code_inputs]
    columns = [
        replace(column, left_out=SAYS_NOTHING)
        if column.kind == "text" and column.is_feature and not texts[column.name]
        else column
        for column in encoder.columns
    ]
    ordinary = Encoder(tuple(columns), encoder.number_inputs, tuple(codes))
    return TargetEncoding(ordinary, models, target, features, dataset.validation)


def _versions(
    dataset: Dataset, y: np.ndarray, weights: np.ndarray, splits: Sequence[Split]
) -> Versions:
    count, most = len(y), _MOST_PARTS if y.size <= _TARGETS_FOR_MOST_PARTS else _FEWEST_PARTS
    trained = {split.train.tobytes(): split.train for split in splits}
    fold_of = {key: number % most for number, key in enumerate(trained)}
    # Members beyond `most` share a fold, whose fits lack the validation rows of them all.
    in_fold, in_any = np.ones((min(most, len(trained)), count), bool), np.zeros(count, bool)
    for key, rows in trained.items():
        is_trained = np.bincount(rows, minlength=count) > 0
        in_fold[fold_of[key]] &= is_trained
        in_any |= is_trained
    if (time := dataset.roles.time) is not None:
        times = as_times(dataset.training.frame[time])
        parts = times.searchsorted(times) * _MOST_PARTS // count  # ties share a part
        may_use = [parts < part for part in range(_MOST_PARTS + 1)]
    else:
        parts = in_fold.argmin(axis=0) if len(in_fold) >= _FEWEST_PARTS else _cut(dataset, in_any)
        may_use = [parts != part for part in range(parts.max() + 2)]
    # Where the parts are the folds, the fit without a and b is the fit without b and a.
    known: dict[bytes, int] = {}
    of_part = [
        [known.setdefault((mask & allowed).tobytes(), len(known)) for allowed in may_use]
        for mask in (*in_fold, in_any)
    ]
    is_fitted = np.column_stack([np.frombuffer(mask, bool) for mask in known])
    scaled = (weights / weights[in_any].mean()).astype(np.float32)
    return Versions(fold_of, parts, np.array(of_part), is_fitted * scaled[:, None])


def _cut(dataset: Dataset, is_used: np.ndarray) -> np.ndarray:
    """Each row's part, at random."""
    parts, rows, groups = np.zeros(len(is_used), int), np.flatnonzero(is_used), None
    if dataset.training.groups is not None and np.ptp(groups := dataset.training.groups[rows]) == 0:
        return parts
    random = np.random.default_rng([dataset.seed, 2])
    cut = folds(np.zeros(len(rows)), _FEWEST_PARTS, random, stratify=False, groups=groups)
    for part, fold in enumerate(cut):
        parts[rows[fold]] = part
    return parts


def _units(
    values: np.ndarray, labels: Sequence[object], weights: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """The target as (rows, units) numbers with a deviation of 1, and the units' names."""
    is_used = weights > 0
    if len(labels) > _MOST_LEVEL_UNITS:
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


def _base_inputs(encoder: Encoder, features: Features, many: list[CodeInput]) -> sparse.csr_array:
    """A constant and the ordinary inputs, without the indicators of `many`."""
    names = {group.column for group in many}
    few = tuple(group for group in encoder.code_inputs if group.column not in names)
    encoder = Encoder(encoder.columns, encoder.number_inputs[:_MOST_BASE_NUMBERS], few)
    numbers, codes = encoder.encode_features(features)
    numbers = np.column_stack([np.ones(features.rows, np.float32), numbers.clip(-5, 5)])
    return sparse.hstack([sparse.csr_array(numbers), one_hot(codes, encoder.indicators)], "csr")


def _target(
    y: np.ndarray,
    unit_names: list[str],
    versions: Versions,
    groups: np.ndarray | None,
    base: sparse.csr_array,
) -> _Target:
    needed, version = np.unique(versions.of_row, return_inverse=True)
    weights = ridge(base, y, versions.weights[:, needed], _BASE_PENALTY)
    return _Target(y, unit_names, versions, groups, base, y - scores_by_fit(base, weights, version))


# Judging a fit on rows that it lacks


def _holdout_errors(
    x: sparse.csr_array, y: np.ndarray, versions: Versions, penalties: np.ndarray
) -> np.ndarray:
    """The squared error on the last part, for each column of `penalties`."""
    last = versions.parts[versions.weights[:, versions.final] > 0].max()
    version, y = versions.of_part[-1, last], y[:, :_UNITS_FOR_PENALTY]
    fitted = versions.weights[:, [version] * penalties.shape[-1]]
    held_out = versions.weights[:, versions.final] - fitted[:, 0]
    solutions = ridge(x, y, fitted, penalties.astype(np.float32))
    return np.array([held_out @ np.square(y - x @ w).sum(axis=1) for w in solutions])


def _evidence(scores: np.ndarray, target: _Target, rows: np.ndarray | slice = slice(None)) -> float:
    """The standard errors by which out-of-fold scores go with what the ordinary inputs miss."""
    weights = target.versions.weights[rows, target.versions.final]
    residuals = target.residuals[rows, : scores.shape[1]]
    scores, residuals = (x - np.average(x, axis=0, weights=weights) for x in (scores, residuals))
    products = weights * (scores * residuals).sum(axis=1)
    if target.groups is not None:
        products = np.bincount(np.unique(target.groups[rows], return_inverse=True)[1], products)
    return float(products.sum() / (np.sqrt(np.square(products).sum()) + 1e-12))


# Text


def _fit_text(
    column: Column, features: Features, target: _Target, is_needed: bool
) -> TextModel | None:
    name, versions = column.name, target.versions
    texts = texts_of(features.cells[name], column)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(versions.weights[:, versions.final]))
    lengths = np.minimum([len(texts[row]) for row in rows], MOST_CHARACTERS)
    rows = np.sort(rows[lengths.cumsum() <= _CHARACTERS_TO_FIT])
    owners, hashes = hashed_ngrams([texts[row] for row in rows])
    distinct, counts = np.unique(hashes, return_counts=True)
    kept = _commonest(counts, _MOST_NGRAMS)
    kept = kept[counts[kept] > 1]
    if not len(kept):
        return None
    idf = (1 + np.log(len(rows) / counts[kept])).astype(np.float32)
    model = TextModel(name, distinct[kept], idf, np.empty(0))
    owners, ngrams, values = model.vectors(owners, hashes)
    starts = owners.searchsorted(np.arange(len(rows) + 1))
    x = sparse.csr_array((values.astype(np.float32), ngrams, starts), shape=(len(rows), len(kept)))

    y = target.y[rows]
    own = replace(versions, parts=versions.parts[rows], weights=versions.weights[rows])
    if column.has_words and not _tells_of_new_levels(x, [texts[row] for row in rows], target, rows):
        return None
    penalty = _TEXT_PENALTIES[_holdout_errors(x, y, own, np.array(_TEXT_PENALTIES)).argmin()]
    # The versions that judge the text come first, as the others are in vain if it says nothing.
    first, version = np.unique(own.of_row, return_inverse=True)
    weights = np.empty((own.weights.shape[1], len(kept), y.shape[1]), np.float32)
    weights[first] = judged = ridge(x, y, own.weights[:, first], np.float32(penalty))
    scores = _beyond_base(scores_by_fit(x, judged, version), target, rows)
    if not is_needed and _evidence(scores, target, rows) < _LEAST_EVIDENCE:
        return None
    others = np.delete(np.arange(len(weights)), first)
    weights[others] = ridge(x, y, own.weights[:, others], np.float32(penalty))
    return replace(model, weights=weights)


def _tells_of_new_levels(
    x: sparse.csr_array, texts: list[str], target: _Target, rows: np.ndarray
) -> bool:
    """Job titles do. The n-grams of a town's name would only tell again which level it is."""
    levels, versions = np.zeros(len(target.y), int), target.versions
    levels[rows] = factorize(texts)[1]
    parts = levels[rows] % _FEWEST_PARTS
    weights = (
        versions.weights[rows, versions.final, None] * ~np.eye(_FEWEST_PARTS, dtype=bool)[parts]
    )
    fits = ridge(x, target.y[rows, :_UNITS_FOR_PENALTY], weights, _BASE_PENALTY)
    scores = _beyond_base(scores_by_fit(x, fits, parts), target, rows)
    return _evidence(scores, target._replace(groups=levels), rows) > _LEAST_EVIDENCE


def _beyond_base(scores: np.ndarray, target: _Target, rows: np.ndarray) -> np.ndarray:
    """The part of these rows' scores that the ordinary inputs do not give already."""
    base, weights = target.base[rows], target.versions.weights[rows, target.versions.final, None]
    return scores - base @ ridge(base, scores.astype(np.float32), weights, _BASE_PENALTY)[0]


def _commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """Their indices, in rising order."""
    return np.sort(np.argsort(-counts, kind="stable")[:most])


# Levels


def _exact_values(name: str, numbers: np.ndarray) -> list[ExactValues]:
    """If they are whole, and repeat as levels do."""
    numbers = numbers[np.abs(numbers) < 2**53]
    if np.any(numbers % 1):
        return []
    values, counts = np.unique(numbers.astype(np.int64), return_counts=True)
    if not FEW_LEVELS < len(values) < 0.8 * len(numbers):
        return []
    return [ExactValues(name, tuple(values[_commonest(counts, _MOST_VALUES)].tolist()))]


def _fit_levels(
    groups: Sequence[CodeInput | ExactValues],
    encoder: Encoder,
    features: Features,
    target: _Target,
    has_counts: bool,
) -> LevelModel | None:
    versions, y = target.versions, target.y[:, :_MOST_LEVEL_UNITS]
    is_used, evidence = versions.weights[:, versions.final] > 0, np.zeros(len(groups))
    for number, group in enumerate(groups):
        levels = levels_of(group, features.cells[group.column], encoder.by_name[group.column])
        means = shrunk_means(one_hot(levels[:, None], group.size + 1), y, versions.weights)
        evidence[number] = _evidence(means[versions.of_row, levels], target)
    # Many columns may each be too weak to show alone.
    together = evidence.sum() > _LEAST_EVIDENCE * np.sqrt(2 * len(groups))
    is_kept = evidence > (1 if together else _LEAST_EVIDENCE)
    groups, evidence = (
        [g for g, kept in zip(groups, is_kept, strict=True) if kept],
        evidence[is_kept],
    )
    if not groups:
        return None

    paired = min(_MOST_PAIRED, int(np.sqrt(2 * _MOST_PAIR_CELLS / len(y))))
    best = _commonest(evidence, paired).tolist()

    def design(pairs: tuple[tuple[int, ...], ...]) -> _Design:
        model = LevelModel(tuple(groups), pairs, *[np.empty(0)] * 4)
        row_keys = model.keys_of(features.cells, encoder.by_name)
        keys, counts = _known_keys(model, row_keys[is_used])
        places = places_in(keys, row_keys)
        # The ordinary inputs are fitted too, so that a level is credited only with what they miss.
        x = sparse.hstack([target.base, one_hot(places, len(keys))], format="csr")
        return _Design(pairs, keys, counts, places, x)

    def tuned(own: _Design, choices: list[tuple[float, float]]) -> tuple[float, np.ndarray]:
        """The least error, and its penalties. A choice is a level's penalty and a pair's."""
        sizes = first, own_keys, len(own.keys) - own_keys
        penalties = np.repeat(np.array([(1, *pair) for pair in choices], np.float32).T, sizes, 0)
        errors = _holdout_errors(own.x, y, versions, penalties)
        return errors.min(), penalties[:, errors.argmin()]

    chosen = design(())
    own_keys, first = len(chosen.keys), target.base.shape[1]
    error, penalty = tuned(chosen, [(own, 0) for own in _LEVEL_PENALTIES])
    of_level = penalty[first]
    for size in (2, 3)[: len(best) - 1]:
        pairs = (*chosen.pairs, *combinations(best, size))
        if size == 3 and y.size * (len(groups) + len(pairs)) > _MOST_CELLS_WITH_TRIPLES:
            break
        # Triples share the signal among about three times as many terms.
        of_pairs = _PAIR_PENALTIES if size == 2 else (3 * penalty[-1],)
        larger = design(pairs)
        found = tuned(larger, [(max(of_level, own), own) for own in of_pairs])
        if found[0] >= (1 - _GAIN_FROM_PAIRS) * error:
            break
        chosen, (error, penalty) = larger, found
    pairs, keys, counts, places, x = chosen
    weights = ridge(x, y, versions.weights, penalty[:, None])[:, first:]
    level_means = [
        shrunk_means(
            one_hot(own[:, None], own_keys)[:, np.unique(own[own >= 0])], y, versions.weights
        )
        for own in places.T[: len(groups)]
    ]
    counts = np.append(counts, 0).astype(np.float32)
    logs = (np.log(counts[own].clip(1)) for own in places.T[: len(groups) + len(pairs)])
    has_counts = has_counts and any(_has_effect(own, target) for own in logs)
    then_zeros = ((0, 0), (0, 1), (0, 0))
    return LevelModel(
        tuple(groups),
        pairs,
        keys,
        counts if has_counts else counts[:0],
        np.pad(np.concatenate(level_means, axis=1), then_zeros),
        np.pad(weights, then_zeros),
    )


def _has_effect(values: np.ndarray, target: _Target) -> bool:
    """Whether one of many inputs that are tried goes with what the ordinary inputs miss."""
    units = (target._replace(residuals=own[:, None]) for own in target.residuals.T)
    return any(abs(_evidence(values[:, None], own)) > _LEAST_EVIDENCE + 1 for own in units)


def _known_keys(model: LevelModel, row_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted, with the count of each. A term with an unseen level has no key."""
    factors, offsets = model.key_formula
    count = len(model.groups)
    is_known = (row_keys[:, :count] < offsets[:count]) @ factors == 0
    sizes, found = np.count_nonzero(factors, axis=0), []
    for size in np.unique(sizes):
        terms = sizes == size
        keys, counts = np.unique(row_keys[:, terms][is_known[:, terms]], return_counts=True)
        # By count alone: to break ties by key would favour the first pairs.
        least = np.sort(counts)[::-1][_MOST_KEYS[size] :][:1].sum() if size > 1 else 0
        found.append(np.array([keys, counts])[:, counts > least])
    keys, counts = np.hstack(found)
    return keys, counts


def _common_only(
    group: CodeInput,
    encoder: Encoder,
    features: Features,
    rows: np.ndarray,
    share: float,
    most: int,
) -> CodeInput:
    """An indicator for a level of few rows would only be memorised."""
    levels = levels_of(group, features.cells[group.column], encoder.by_name[group.column])[rows]
    counts = np.bincount(levels[levels >= 0])[: len(group.levels)]
    kept = min(most, int(np.count_nonzero(counts >= _ROWS_FOR_INDICATOR * share)))
    return replace(group, levels=group.levels[:kept], rare=group.levels[kept:] + group.rare)


def _input_names(model: Learned, units: list[str]) -> list[tuple[str, str]]:
    """Each input's column and part. One of several columns goes under the first of them."""
    if isinstance(model, TextModel):
        return [(model.column, f"text score{unit}") for unit in units]
    names, units = [group.column for group in model.groups], units[:_MOST_LEVEL_UNITS]
    paired = [names[number] for number in sorted({n for pair in model.pairs for n in pair})]
    counts = [(name, "log count") for name in names] + [(n, "log count of pairs") for n in paired]
    others = f" with {counted(len(names) - 1, 'other column')}" if len(names) > 1 else ""
    return [
        *((name, f"target mean{unit}") for name in names for unit in units),
        *(counts if len(model.counts) else []),
        *((names[0], f"level score{unit}{others}") for unit in units),
    ]
