"""Which rows a fit to the target may use, and how it is judged on rows that it lacks.

A row's inputs come from a fit that lacks the row's own part of the table, and the validation rows
of the member that they are for. Parts keep groups whole; in time order, only earlier parts are
used. What is decided from all the training rows is which columns to use, and a ridge penalty.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from densa.training.dataset import Dataset, as_times
from densa.training.splits import Split, folds
from densa.training.target.ridge import Sparse, ridge

# More parts leave more rows to fit to, but the fits grow as their square.
FEWEST_PARTS, _MOST_PARTS, _TARGETS_FOR_MOST_PARTS = 5, 10, 10_000
# The standard errors by which a column must predict rows that it was not fitted to.
LEAST_EVIDENCE = 3.0
UNITS_FOR_PENALTY, BASE_PENALTY = 4, np.float32(3)


@dataclass(frozen=True, eq=False)
class FoldFits:
    """Which rows each version is fitted to, and which version each row may use."""

    fold_of: dict[bytes, int]  # by the indices of the rows that a member trains on
    parts: np.ndarray  # (rows,); a part of -1 is for rows from elsewhere
    of_part: np.ndarray  # (folds + 1, parts + 1); the last line is for all the training rows
    weights: np.ndarray  # (rows, versions), 0 for a row that the version lacks

    @property
    def final(self) -> int:
        return int(self.of_part[-1, -1])

    @property
    def final_weights(self) -> np.ndarray:
        return self.weights[:, self.final]

    @cached_property
    def of_row(self) -> np.ndarray:
        """The version that has all the training rows that a row may use."""
        return np.asarray(self.of_part[-1, self.parts])


class Target(NamedTuple):
    y: np.ndarray  # (rows, units)
    versions: FoldFits
    groups: np.ndarray | None
    base: Sparse  # the ordinary inputs
    residuals: np.ndarray  # (rows, units) out of fold, of a linear model on `base`

    def take(self, rows: np.ndarray) -> "Target":
        own, groups = self.versions, None if self.groups is None else self.groups[rows]
        versions = replace(own, parts=own.parts[rows], weights=own.weights[rows])
        return Target(self.y[rows], versions, groups, self.base[rows], self.residuals[rows])


def fold_fits(
    dataset: Dataset, y: np.ndarray, weights: np.ndarray, splits: Sequence[Split]
) -> FoldFits:
    count, most = len(y), _MOST_PARTS if y.size <= _TARGETS_FOR_MOST_PARTS else FEWEST_PARTS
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
        parts = in_fold.argmin(axis=0) if len(in_fold) >= FEWEST_PARTS else _cut(dataset, in_any)
        may_use = [parts != part for part in range(parts.max() + 2)]
    # Where the parts are the folds, the fit without a and b is the fit without b and a.
    known: dict[bytes, int] = {}
    of_part = [
        [known.setdefault((mask & allowed).tobytes(), len(known)) for allowed in may_use]
        for mask in (*in_fold, in_any)
    ]
    is_fitted = np.column_stack([np.frombuffer(mask, bool) for mask in known])
    scaled = (weights / weights[in_any].mean()).astype(np.float32)
    return FoldFits(fold_of, parts, np.array(of_part), is_fitted * scaled[:, None])


def _cut(dataset: Dataset, is_used: np.ndarray) -> np.ndarray:
    """Each row's part, at random."""
    parts, rows, groups = np.zeros(len(is_used), int), np.flatnonzero(is_used), None
    if dataset.training.groups is not None and np.ptp(groups := dataset.training.groups[rows]) == 0:
        return parts
    random = np.random.default_rng([dataset.seed, 2])
    cut = folds(np.zeros(len(rows)), FEWEST_PARTS, random, stratify=False, groups=groups)
    for part, fold in enumerate(cut):
        parts[rows[fold]] = part
    return parts


def holdout_errors(x: Sparse, target: Target, penalties: np.ndarray) -> np.ndarray:
    """The squared error on the last part, for each column of `penalties`."""
    versions, y = target.versions, target.y[:, :UNITS_FOR_PENALTY]
    version = versions.of_part[-1, versions.parts[versions.final_weights > 0].max()]
    fitted = versions.weights[:, [version] * penalties.shape[-1]]
    held_out = versions.final_weights - fitted[:, 0]
    solutions = ridge(x, y, fitted, penalties.astype(np.float32))
    return np.array([held_out @ np.square(y - x @ w).sum(axis=1) for w in solutions])


def evidence_of(scores: np.ndarray, target: Target) -> float:
    """The standard errors by which out-of-fold scores go with what the ordinary inputs miss."""
    weights, residuals = target.versions.final_weights, target.residuals[:, : scores.shape[1]]
    scores, residuals = (x - np.average(x, axis=0, weights=weights) for x in (scores, residuals))
    products = weights * (scores * residuals).sum(axis=1)
    if target.groups is not None:
        products = np.bincount(np.unique(target.groups, return_inverse=True)[1], products)
    return float(products.sum() / (np.sqrt(np.square(products).sum()) + 1e-12))


def commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """Their indices, in rising order."""
    return np.sort(np.argsort(-counts, kind="stable")[:most])
