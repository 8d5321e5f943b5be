"""Whether a table has any column to fit to the target. One that has none never imports SciPy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from densa.encoding.categories import MANY_LEVELS
from densa.encoding.cells import as_array
from densa.encoding.encoder import Encoder, Features
from densa.training.dataset import Dataset
from densa.training.splits import Split

if TYPE_CHECKING:
    from densa.training.target.inputs import TargetEncoding

# Numbers are codes if rows with equal values agree on the target better than rows with neighbouring
# values do: by so many standard errors, and by this share of their lead over any two rows.
_ROWS_FOR_CODES, _EVIDENCE_OF_CODES, _OWN_SHARE = 20_000, 6.0, 0.75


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
    numbers = [c.name for c in used if c.holds == "numbers" and c.name != dataset.roles.time]
    has_many = any(group.level_count > MANY_LEVELS for group in encoder.code_inputs) or any(
        _are_codes(as_array(features.cells[name]), rows, y, has_classes) for name in numbers
    )
    if not (has_many or any(own.holds == "words" or own.has_words for own in used)):
        return None
    from densa.training.target.inputs import fit_to_target  # SciPy is slow to import.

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
