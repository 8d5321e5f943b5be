"""Score columns of many levels by shrunk means, and by a ridge regression on their pairs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from densa.encoding.categories import FEW_LEVELS, MANY_LEVELS, CodeInput
from densa.encoding.cells import Cells, as_array
from densa.encoding.encoder import Encoder, Features
from densa.encoding.learned import ExactValues, LevelModel, levels_of, places_in
from densa.training.target.folds import (
    LEAST_EVIDENCE,
    Target,
    commonest,
    evidence_of,
    holdout_errors,
)
from densa.training.target.ridge import Sparse, one_hot, ridge, shrunk_means

_LEVEL_PENALTIES, _PAIR_PENALTIES = (0.1, 0.5, 2.0, 8.0, 30.0), (4.0, 15.0, 50.0)
MOST_LEVEL_UNITS, _MOST_VALUES = 8, 100_000
_MOST_PAIRED, _MOST_PAIR_CELLS, _MOST_CELLS_WITH_TRIPLES = 9, 10_000_000, 5_000_000
_MOST_KEYS = {2: 400_000, 3: 1_000_000}  # of all pairs, and of all triples
_GAIN_FROM_PAIRS = 0.005  # of the squared error, below which they are not worth their size
# A level keeps its own indicator if it has so many rows, within a total for all such columns.
_ROWS_FOR_INDICATOR, _MOST_INDICATORS = 50, 1_000
# Numbers are codes if rows with equal values agree on the target better than rows with neighbouring
# values do: by so many standard errors, and by this share of their lead over any two rows.
_ROWS_FOR_CODES, _EVIDENCE_OF_CODES, _OWN_SHARE = 20_000, 6.0, 0.75


def has_codes(
    columns: Iterable[Cells], values: np.ndarray, weights: np.ndarray, has_classes: bool
) -> bool:
    """Whether any column's many whole numbers each have an effect of their own, as stores' do."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_ROWS_FOR_CODES]
    y = values[rows] if has_classes else np.sort(values[rows]).searchsorted(values[rows])
    return any(_are_codes(as_array(cells)[rows], y, has_classes) for cells in columns)


def _are_codes(numbers: np.ndarray, y: np.ndarray, has_classes: bool) -> bool:
    if len(y) < 2 * MANY_LEVELS or np.any(numbers[:100] % 1 > 0):
        return False
    order = numbers.argsort()
    _, starts, sizes = np.unique(numbers[order], return_index=True, return_counts=True)
    # Rows in order of value. Each is compared with the next, and with one of the next value.
    counts = np.minimum(sizes[:-1] - 1, sizes[1:])
    if len(sizes) <= MANY_LEVELS or counts.sum() < MANY_LEVELS:
        return False
    own = np.arange(counts.sum()) + np.repeat(starts[:-1] - counts.cumsum() + counts, counts)
    others = [order[own + 1], order[own + np.repeat(sizes[:-1], counts)], order[own] - 1]
    differences = y[others] - y[order[own]]
    to_equal, to_next, to_any = np.abs(np.sign(differences) if has_classes else differences)
    gain, error = np.mean(to_next - to_equal), np.std(to_next - to_equal) / np.sqrt(len(own))
    return bool(gain > max(_EVIDENCE_OF_CODES * error, _OWN_SHARE * np.mean(to_any - to_equal)))


def exact_values(name: str, numbers: np.ndarray) -> list[ExactValues]:
    """If they are whole, and repeat as levels do."""
    numbers = numbers[np.abs(numbers) < 2**53]
    if np.any(numbers % 1):
        return []
    values, counts = np.unique(numbers.astype(np.int64), return_counts=True)
    if not FEW_LEVELS < len(values) < 0.8 * len(numbers):
        return []
    return [ExactValues(name, tuple(values[commonest(counts, _MOST_VALUES)].tolist()))]


def fit_levels(
    groups: Sequence[CodeInput | ExactValues],
    encoder: Encoder,
    features: Features,
    target: Target,
    has_counts: bool,
) -> LevelModel | None:
    versions, y = target.versions, target.y[:, :MOST_LEVEL_UNITS]
    is_used, evidence = versions.final_weights > 0, np.zeros(len(groups))
    for number, group in enumerate(groups):
        levels = levels_of(group, features.cells[group.column], encoder.by_name[group.column])
        means = shrunk_means(one_hot(levels[:, None], group.size + 1), y, versions.weights)
        evidence[number] = evidence_of(means[versions.of_row, levels], target)
    # Many columns may each be too weak to show alone.
    together = evidence.sum() > LEAST_EVIDENCE * np.sqrt(2 * len(groups))
    is_kept = evidence > (1 if together else LEAST_EVIDENCE)
    groups = [g for g, kept in zip(groups, is_kept, strict=True) if kept]
    evidence = evidence[is_kept]
    if not groups:
        return None

    paired = min(_MOST_PAIRED, int(np.sqrt(2 * _MOST_PAIR_CELLS / len(y))))
    best = commonest(evidence, paired).tolist()

    def design(pairs: tuple[tuple[int, ...], ...]) -> tuple[LevelModel, np.ndarray, Sparse]:
        """A model that is not fitted yet, each row's places among its keys, and the matrix."""
        model = LevelModel(tuple(groups), pairs, *[np.empty(0)] * 4)
        row_keys = model.keys_of(features.cells, encoder.by_name)
        keys, counts = _known_keys(model, row_keys[is_used])
        places = places_in(keys, row_keys)
        # The ordinary inputs are fitted too, so that a level is credited only with what they miss.
        x = one_hot(places, len(keys), after=target.base)
        return replace(model, keys=keys, counts=counts), places, x

    def tuned(x: Sparse, choices: list[tuple[float, float]]) -> tuple[float, np.ndarray]:
        """The least error, and its penalties. A choice is a level's penalty and a pair's."""
        sizes = first, own_keys, x.shape[1] - first - own_keys
        penalties = np.repeat(np.array([(1, *pair) for pair in choices], np.float32).T, sizes, 0)
        errors = holdout_errors(x, target, penalties)
        return errors.min(), penalties[:, errors.argmin()]

    model, places, x = design(())
    own_keys, first = len(model.keys), target.base.shape[1]
    error, penalty = tuned(x, [(own, 0) for own in _LEVEL_PENALTIES])
    of_level = penalty[first]
    for size in (2, 3)[: len(best) - 1]:
        pairs = (*model.pairs, *combinations(best, size))
        if size == 3 and y.size * (len(groups) + len(pairs)) > _MOST_CELLS_WITH_TRIPLES:
            break
        # Triples share the signal among about three times as many terms.
        of_pairs = _PAIR_PENALTIES if size == 2 else (3 * penalty[-1],)
        larger = design(pairs)
        found = tuned(larger[-1], [(max(of_level, own), own) for own in of_pairs])
        if found[0] >= (1 - _GAIN_FROM_PAIRS) * error:
            break
        (model, places, x), (error, penalty) = larger, found
    weights = ridge(x, y, versions.weights, penalty[:, None])[:, first:]
    alone = places.T[: len(groups)]
    inputs = (one_hot(own[:, None], own_keys)[:, np.unique(own[own >= 0])] for own in alone)
    means = np.concatenate([shrunk_means(own, y, versions.weights) for own in inputs], axis=1)
    means, weights = (np.pad(own, [(0, 0), (0, 1), (0, 0)]) for own in (means, weights))
    counts = np.append(model.counts, 0).astype(np.float32)
    logs = (np.log(counts[own].clip(1)) for own in places.T[: len(groups) + len(model.pairs)])
    has_counts = has_counts and any(_has_effect(own, target) for own in logs)
    return replace(model, counts=counts if has_counts else counts[:0], means=means, weights=weights)


def _has_effect(values: np.ndarray, target: Target) -> bool:
    """Whether one of many inputs that are tried goes with what the ordinary inputs miss."""
    units = (target._replace(residuals=own[:, None]) for own in target.residuals.T)
    return any(abs(evidence_of(values[:, None], own)) > LEAST_EVIDENCE + 1 for own in units)


def _known_keys(model: LevelModel, row_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted, with the count of each. A term with an unseen level has no key."""
    factors, offsets = model.key_formula
    count = len(model.groups)
    is_known = (row_keys[:, :count] < offsets[:count]) @ factors == 0
    has_number = [isinstance(own, ExactValues) for own in model.groups] @ factors > 0
    sizes, found = np.count_nonzero(factors, axis=0), []
    for size in np.unique(sizes):
        terms = sizes == size
        keys, counts = np.unique(row_keys[:, terms][is_known[:, terms]], return_counts=True)
        # By count alone: to break ties by key would favour the first pairs.
        least = np.sort(counts)[::-1][_MOST_KEYS[size] :][:1].sum() if size > 1 else 0
        # Keys that only one row has could be chained, to line that row's numbers up again.
        least = np.maximum(least, has_number[offsets.searchsorted(keys, "right") - 1] & (size > 1))
        found.append(np.array([keys, counts])[:, counts > least])
    keys, counts = np.hstack(found)
    return keys, counts


def common_only(group: CodeInput, levels: np.ndarray, share: float, columns: int) -> CodeInput:
    """An indicator for a level of few rows would only be memorised. The `levels` are those of a
    `share` of the rows, in one of so many `columns` of many levels."""
    counts = np.bincount(levels[levels >= 0])[: len(group.levels)]
    common = int(np.count_nonzero(counts >= _ROWS_FOR_INDICATOR * share))
    kept = min(_MOST_INDICATORS // columns, common)
    return replace(group, levels=group.levels[:kept], rare=group.levels[kept:] + group.rare)
