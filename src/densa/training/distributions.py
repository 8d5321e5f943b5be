"""Summarise the training rows' columns, so that drift can be told in new ones."""

import numpy as np

from densa.encoding.cells import as_array
from densa.encoding.drift import Distribution
from densa.encoding.encoder import Encoder
from densa.training.dataset import Dataset
from densa.training.repeats import row_keys

_COLUMNS_WATCHED, _ROWS_FOR_CUTS, _DECILES = 1_000, 2_000, np.arange(1, 10) / 10


def distributions_of(
    dataset: Dataset, encoder: Encoder, codes: np.ndarray
) -> tuple[Distribution, ...]:
    """What new rows are checked against. Times always move on, so only their gaps are counted."""
    features = encoder.read(dataset.training.frame, quietly=True)
    rows, structure, distributions = dataset.training, dataset.structure, []
    is_found = rows.groups is None and bool(structure.entity)
    groups = structure.keys(rows.frame) if is_found else rows.groups
    sizes = np.ones(1) if groups is None else np.unique(groups, return_counts=True)[1]
    usual_size = float(sizes @ sizes / sizes.sum())
    sample = np.random.default_rng(0).integers(features.rows, size=_ROWS_FOR_CUTS)
    for column in [own for own in encoder.columns if own.is_feature][:_COLUMNS_WATCHED]:
        name, cuts = column.name, []
        if column.holds == "numbers" and name != dataset.roles.time:
            values = as_array(features.cells[name])
            cuts = _cuts(values if len(values) < _ROWS_FOR_CUTS else values[sample])
        if column.holds in ("numbers", "dates") or name in encoder.level_groups:
            counts = encoder.tally(name, cuts, features, codes[: features.rows])
            group_size = usual_size
            if is_found:  # Only an entity's fixed attributes are repeated from row to row.
                pairs = np.unique(row_keys(rows.frame, [*structure.entity, name]))
                is_fixed = len(pairs) == len(sizes) and name != structure.id
                group_size = usual_size if is_fixed else 1.0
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
