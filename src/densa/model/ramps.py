"""Where an embedding's ramps go: end to end along each column, each over as many rows."""

import numpy as np

_ENOUGH_ROWS = 16_384


def place_ramps(
    numbers: np.ndarray, rows: np.ndarray, ramps: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Knots and steepness, each (columns, ramps). A column of few values leaves some ramps flat."""
    sample = numbers[random.permutation(rows)[:_ENOUGH_ROWS]]
    edges = np.array([_edges(column, ramps) for column in sample.T], np.float32)
    gaps = np.diff(edges)
    return edges[:, :-1] + gaps / 2, (gaps > 0) / np.maximum(gaps, 1e-6)


def _edges(column: np.ndarray, ramps: int) -> np.ndarray:
    """Quantiles, but a value that fills several counts for one, or its ramps would be wasted."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) <= ramps + 1:
        return np.pad(values, (0, ramps + 1 - len(values)), "edge")
    # The rows that each other ramp gets if the k commonest values take one each, for every k.
    commonest = np.sort(counts)[::-1][:ramps]
    shares = (len(column) - np.cumsum(commonest) + commonest) / (ramps - np.arange(ramps))
    places = np.cumsum(np.minimum(counts, shares.min(initial=len(column))))
    return values[np.searchsorted(places, np.linspace(places[0], places[-1], ramps + 1))]
