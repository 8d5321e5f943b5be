"""Ridge regression and shrunk means on sparse inputs, with many fits side by side.

Each fit is a column of row weights, where 0 leaves a row out.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

if TYPE_CHECKING:  # SciPy is slow to import, and most tables have no use for it.
    from scipy.sparse import csr_array

Sparse: TypeAlias = "csr_array"
_ITERATIONS = 20


def ridge(
    x: Sparse, y: np.ndarray, weights: np.ndarray, penalty: np.ndarray | np.floating
) -> np.ndarray:
    """(fits, features, units): for each column of row `weights`, the w that minimises
    sum(weights * (y - mean - x @ w)^2) + sum(penalty * w^2). `penalty` is (features, fits) at most.

    By conjugate gradients, preconditioned by the diagonal, with all the fits side by side.
    """
    diagonal = x.power(2).T @ weights + penalty
    solutions = np.zeros((y.shape[1], *diagonal.shape), np.float32)
    for solution, centred in zip(solutions, _centred(y, weights), strict=True):
        residual = x.T @ (weights * centred)
        direction = residual / diagonal
        size = _dots(residual, direction)
        for _ in range(_ITERATIONS):
            product = x.T @ (weights * (x @ direction)) + penalty * direction
            step = size / _dots(direction, product)
            solution += step * direction
            residual -= step * product
            scaled = residual / diagonal
            before, size = size, _dots(residual, scaled)
            direction = scaled + size / before * direction
    return np.ascontiguousarray(solutions.T)


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of each pair of columns; never 0, which a fit that has converged would divide by."""
    return np.asarray(np.einsum("ij,ij->j", a, b) + np.float32(1e-12))


def _centred(y: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
    """For each unit, (rows, fits): less the mean of each fit's own rows."""
    totals = np.maximum(weights.sum(axis=0), 1e-12)
    return (unit[:, None] - np.einsum("i,ij->j", unit, weights) / totals for unit in y.T)


def scores_by_fit(x: Sparse, weights: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """(rows, units): each row's scores under the `ridge` weights of the fit that it names."""
    scores = np.zeros((len(fit), weights.shape[2]))
    for own in np.unique(fit):
        scores[fit == own] = x[fit == own] @ weights[own]
    return scores


def shrunk_means(x: Sparse, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(fits, levels, units): sum / (count + noise / signal), the empirical Bayes estimate.

    The signal is the variance between levels, estimated as the covariance of a level's rows.
    """
    counts, squares = x.T @ weights, x.T @ weights**2
    per_row, sums = 1 / np.maximum(counts, 1e-12), []
    covariance, variance = np.zeros((2, weights.shape[1]))
    for centred in _centred(y, weights):
        weighted = weights * centred
        sums.append(x.T @ weighted)
        covariance += ((sums[-1] ** 2 - x.T @ weighted**2) * per_row).sum(axis=0)
        variance += (weighted * centred).sum(axis=0)
    signal = covariance / np.maximum((counts - squares * per_row).sum(axis=0), 1e-6)
    share = np.clip(signal * weights.sum(axis=0) / np.maximum(variance, 1e-12), 0.003, 0.95)
    return np.asarray((np.array(sums) / (counts + (1 - share) / share)).T.astype(np.float32))


def sparse_rows(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int) -> Sparse:
    from scipy.sparse import csr_array

    return csr_array((values.astype(np.float32), columns, starts), shape=(len(starts) - 1, width))


def one_hot(places: np.ndarray, width: int, after: "Sparse | np.ndarray | None" = None) -> Sparse:
    """A place of -1 sets nothing. The columns may come `after` others."""
    from scipy.sparse import csr_array, hstack

    starts = np.append(0, np.cumsum((places >= 0).sum(axis=1)))
    x = sparse_rows(np.ones(starts[-1], np.float32), places[places >= 0], starts, width)
    return x if after is None else hstack([csr_array(after), x], "csr")
