"""Made-up rows like the training rows, which reasons are measured from."""

import numpy as np

from densa.encoding.encoder import Encoded

# Reasons take time in proportion to the reference's cells, so a wide table gets fewer rows.
_REFERENCE_ROWS, _FEWEST_REFERENCE_ROWS, _REFERENCE_CELLS = 64, 8, 16_384
# The rows behind each reference row.
_SMALLEST_GROUP, _LARGEST_GROUP = 4, 32
_FEW_VALUES = 12  # A column of no more tells of no one person.
MOST_ROWS_FOR_REFERENCE = _REFERENCE_ROWS * _LARGEST_GROUP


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
    # A group of one person's visits would give that person's attributes away, so those are mixed.
    values = inputs[:, first_inputs]
    distinct = 1 + np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0)
    own = (distinct > _FEW_VALUES) & (distinct <= len(values) / 2)
    if own.sum() > 1 and len({row.tobytes() for row in values[:, own]}) < 2 * count:
        drawn[:, own] = random.permuted(drawn[:, own], axis=0)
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
