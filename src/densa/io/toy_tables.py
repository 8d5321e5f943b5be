"""Small generated tables with a shape to see. The target is the last column."""

from collections.abc import Callable

import numpy as np
import polars as pl

from densa.io.raw_table import CellBlock, RawTable

POINTS = 500


def open_toy(name: str, seed: int) -> RawTable:
    """The rows are in random order."""
    frame = pl.DataFrame(TOYS[name](np.random.default_rng(seed)))
    block = CellBlock(frame, np.arange(1, POINTS + 1))
    return RawTable(name, frame.columns, lambda _: iter([block]), target=frame.columns[-1])


def _labelled(points: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    return {"x1": points[0].round(2), "x2": points[1].round(2), "label": labels.astype(int)}


def _polar(radius: np.ndarray | float, angle: np.ndarray) -> np.ndarray:
    return radius * np.array([np.cos(angle), np.sin(angle)])


def _line(random: np.random.Generator) -> dict[str, np.ndarray]:
    """A line off the origin parts the classes. Rows 1 and 2 are those of examples/by_hand.py."""
    points = random.uniform(-2, 2, (2, POINTS))
    labels = points[0] - points[1] > 1
    points[0] += np.where(labels, 0.15, -0.15)
    points[:, :2], labels[:2] = [[1.0, -0.8], [-0.5, 1.2]], [True, False]
    return _labelled(points, labels)


def _xor(random: np.random.Generator) -> dict[str, np.ndarray]:
    signs = random.choice([-1, 1], (2, POINTS))
    return _labelled(signs * random.uniform(0.15, 2, signs.shape), signs[0] != signs[1])


def _circles(random: np.random.Generator) -> dict[str, np.ndarray]:
    labels = random.integers(2, size=POINTS)
    radius = np.where(labels, np.sqrt(random.random(POINTS)), random.uniform(1.3, 2, POINTS))
    return _labelled(_polar(radius, random.uniform(0, 2 * np.pi, POINTS)), labels)


def _moons(random: np.random.Generator) -> dict[str, np.ndarray]:
    """They overlap, so a large network has noise to memorise."""
    labels = random.integers(2, size=POINTS)
    arcs = (_polar(1, random.uniform(0, np.pi, POINTS)) - [[0.5], [0.25]]) * (1 - 2 * labels)
    return _labelled(arcs + random.normal(0, 0.3, arcs.shape), labels)


def _spiral(random: np.random.Generator) -> dict[str, np.ndarray]:
    labels, along = random.integers(2, size=POINTS), np.sqrt(random.uniform(0.01, 1, POINTS))
    arms = _polar(2 * along, np.pi * (3.2 * along + labels))
    return _labelled(arms + random.normal(0, 0.05, arms.shape), labels)


def _curve(random: np.random.Generator) -> dict[str, np.ndarray]:
    x = random.uniform(-3, 3, POINTS).round(2)
    return {"x": x, "y": (np.sin(2 * x) + x / 3 + random.normal(0, 0.15, POINTS)).round(2)}


TOYS: dict[str, Callable[[np.random.Generator], dict[str, np.ndarray]]] = {
    "line": _line,
    "xor": _xor,
    "circles": _circles,
    "moons": _moons,
    "spiral": _spiral,
    "curve": _curve,
}
