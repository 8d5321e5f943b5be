"""Inputs for whitened members: skewed numbers on a logarithmic scale, and all decorrelated.

Gradient descent is slow to find a small difference between columns that move together, which is
where a spectrum holds its signal, and a pair of logarithms a ratio. Whitening makes every such
difference as large as the columns themselves. It is linear, so after training it is folded into
the first dense layer, and a member takes the same inputs as any other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densa.engine.rows import Rows
from densa.engine.threads import one_blas_thread
from densa.engine.workspace import outputs_of
from densa.network.layers import Asinh, Dense, Layer
from densa.network.network import Network, network_of
from densa.training.loop import Block, Source

MOST_NUMBERS = 5_000
_MOST_ROWS, _MOST_CELLS, _ROWS_FOR_SHAPES, _MOST_COMPONENTS = 8_192, 2_000_000, 2_000, 256
# The scales that are tried, as the widths of asinh's linear part, in a column's own spreads. The
# first is all but a line; the others tame both tails, and then one tail from beyond the other end.
_ABOUT_CENTRE = 10, 3, 1, 0.3
_BELOW_LOWEST, _ABOVE_HIGHEST = (3, 1, 0.3, 0.1, 0.03), (1, 0.3, 0.1)
# A curve must take so much off a column's skew, and may cost a ridge regression at most this
# factor, beside scales so wide that they are straight.
_LEAST_GAIN, _MOST_ERROR, _STRAIGHT = 0.5, 1.1, 300.0
# Ridge penalties, as variances of standardised numbers. A direction with less than the one chosen
# fades, as it holds rounding or noise. With many rows for each number, that is at most 0.01: a
# network may use directions that ridge cannot.
_PENALTIES, _ROWS_PER_NUMBER, _CEILINGS = 10 ** np.arange(1, -7.1, -0.5), 4, (0.01, 1)
_DEVIATION, _MOST_CLASSES = 2.0, 32
# A faint direction has under this share of the columns' variance; and what counts as much.
_FAINT_VARIANCE, _FAINT_SHARE = 0.02, 0.25


class Whitening(NamedTuple):
    asinh: Asinh
    linear: Dense
    # Whether much of the target lies in differences that are small beside the columns.
    finds_faint_signal: bool

    def rows(self, rows: Rows) -> Rows:
        layers: list[Layer] = [replace(self.asinh, passed=0), self.linear]
        numbers = outputs_of(layers, Rows(rows.numbers), threads=1)
        return Rows(numbers, rows.targets, rows.weights, codes=rows.codes)

    def folded(self, network: Network) -> Network:
        """From a network that takes whitened rows, the same that takes the rows themselves."""
        first, *later = network.layers
        linear = np.vstack([self.linear.bias, self.linear.weights], dtype=float)
        of_numbers, of_indicators = np.split(first.weights, [linear.shape[1]])
        # Not BLAS, whose rounding depends on its threads.
        product = np.einsum("nc,cu->nu", linear, of_numbers.astype(float))
        weights = np.vstack([product[1:], of_indicators], dtype=np.float32)
        first = Dense(weights, (product[0] + first.bias).astype(np.float32), first.activation)
        return network_of([self.asinh, first, *later], network.loss_name)


class WhitenedSource(NamedTuple):
    like: Rows
    source: Source
    whitening: Whitening

    def blocks(self, order: np.ndarray) -> Iterator[Block]:
        for block in self.source.blocks(order):
            yield block._replace(rows=self.whitening.rows(block.rows))


def learn_whitening(
    rows: Rows, indices: np.ndarray, has_classes: bool, indicators: int, directions: Sequence[int]
) -> Whitening:
    """From the rows at `indices`. Only two choices go by the target: a penalty, and whether to
    use logarithms at all. Numbers with a direction are only scaled, and are the first outputs."""
    assert rows.targets is not None
    is_directed = np.pad(directions, (0, rows.columns - len(directions))) != 0
    count = min(_MOST_ROWS, _MOST_CELLS // rows.columns)
    sample = np.random.default_rng(0).permutation(indices)[:count]
    numbers, y = rows.numbers[sample].astype(float), rows.targets[sample].astype(float)
    if has_classes:
        y = y % _MOST_CLASSES == np.arange(min(y.max() + 1, _MOST_CLASSES))
    y = y - y.mean(axis=0)
    curves = _least_skewed(numbers[:_ROWS_FOR_SHAPES])
    lines = np.zeros(rows.columns), np.full(rows.columns, _STRAIGHT)
    with one_blas_thread():
        (curved, error), (straight, least) = (
            _whitening(numbers, y, scales, indicators, is_directed) for scales in (curves, lines)
        )
    # Channels that are each bent their own way no longer cancel.
    return straight if error > _MOST_ERROR * least else curved


def _least_skewed(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the origin and the width of the asinh that makes it most nearly normal."""
    low, high = numbers.min(axis=0), numbers.max(axis=0)
    scales = [(0 * low, width) for width in _ABOUT_CENTRE]
    scales += [(low - gap, gap / 2) for gap in _BELOW_LOWEST]
    scales += [(high + gap, gap / 2) for gap in _ABOVE_HIGHEST]
    faults = []
    for origin, width in scales:
        z = _standardised(np.arcsinh((numbers - origin) / width, dtype=np.float32))[0]
        squares = z * z
        skew, kurtosis = (squares * z).mean(axis=0), np.square(squares).mean(axis=0)
        faults.append(np.abs(skew) + np.sqrt(np.maximum(kurtosis - 3, 0)) / 3)
    faults[0] -= _LEAST_GAIN
    best, (origins, widths) = np.argmin(faults, axis=0), map(np.array, zip(*scales, strict=True))
    return origins[best, np.arange(len(best))], widths[best]


def _standardised(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Also each column's mean, and the factor that it got: 0 if it is constant."""
    centred = numbers - (means := numbers.mean(axis=0))
    deviations = np.sqrt(np.square(centred).mean(axis=0))
    factors = (deviations > 1e-5) / np.maximum(deviations, 1e-5)
    return centred * factors, means, factors


def _whitening(
    numbers: np.ndarray,
    y: np.ndarray,
    scales: tuple[np.ndarray, np.ndarray],
    indicators: int,
    is_directed: np.ndarray,
) -> tuple[Whitening, float]:
    """Also the error of the best ridge regression on the same numbers."""
    origins, widths = scales
    z, means, factors = _standardised(np.arcsinh((numbers - origins) / widths))
    left, deviations, right = np.linalg.svd(z[:, ~is_directed] / np.sqrt(len(z)), False)
    explained = np.square(left.T @ y).sum(axis=1)
    errors = _ridge_errors(explained, deviations**2, y)
    ceiling = np.clip(_ROWS_PER_NUMBER * z.shape[1] / len(z), *_CEILINGS)
    penalty = min(_PENALTIES[np.argmax(errors <= errors.min() * 1.01)], ceiling)
    mixing = (right.T * (deviations / (deviations**2 + penalty)))[:, :_MOST_COMPONENTS]
    if len(mixing) <= _MOST_COMPONENTS:
        mixing = mixing @ right  # Each output then stays near its own column, which suits Adam.
    directed = np.flatnonzero(is_directed)
    weights = np.zeros((len(means), len(directed) + mixing.shape[1]))
    weights[directed, np.arange(len(directed))], weights[~is_directed, len(directed) :] = 1, mixing
    weights *= _DEVIATION * factors[:, None]
    linear = Dense(weights.astype(np.float32), (-means @ weights).astype(np.float32), "identity")
    asinh = Asinh(origins.astype(np.float32), (1 / widths).astype(np.float32), indicators)
    faint = explained @ (deviations**2 < _FAINT_VARIANCE * len(right.T))
    is_faint = bool(faint > _FAINT_SHARE * np.square(y).sum() and errors.min() < errors[0] / 4)
    return Whitening(asinh, linear, is_faint), float(errors.min())


def _ridge_errors(explained: np.ndarray, variances: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each of the penalties, by generalised cross-validation. Each principal component has a
    variance, and a part of the sum of squares of `y` that it explains."""
    kept = variances / (variances + _PENALTIES[:, None])
    left_over = np.maximum(np.square(y).sum() - kept * (2 - kept) @ explained, 0)
    spare = np.maximum(len(y) - 1 - kept.sum(axis=1), 1e-9)
    errors = left_over / spare**2
    # With as many directions as rows, the estimate is 0 / 0.
    return np.where((spare > 2) | (spare == spare[0]), errors, np.inf)
