"""The few things a kernel does with a vector, besides arithmetic."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from densa.engine.values import Pointer, Vector

CACHE_LINE_BYTES = 64


def lanes_of(place: Pointer) -> int:
    return place.lanes


def per_cache_line(place: Pointer) -> int:
    return CACHE_LINE_BYTES * 8 // place.bits


def halved(place: Pointer) -> Pointer:
    """The same place, read in half vectors if whole ones are 512 bits: some CPUs do those in
    two turns. Elsewhere nothing would be gained, and nothing changes."""
    return replace(place, lanes=place.lanes // 2) if place.lanes * place.bits == 512 else place


def doubled(place: Pointer) -> Pointer:
    """The same place, read two vectors at a time."""
    return replace(place, lanes=2 * place.lanes)


def filled(like: Pointer, number: Any) -> Vector:
    return like.zeros().like(number)


def load(place: Pointer) -> Vector:
    return place.load()


def load_first(place: Pointer, count: Any) -> Vector:
    return place.load_first(count)


def store(place: Pointer, vector: Vector) -> None:
    place.store(vector)


def prefetch(place: Pointer) -> None:
    place.prefetch()


def first_lanes(vector: Vector, count: Any, rest: Any) -> Vector:
    """The first `count` lanes of a vector, and `rest` in the others."""
    return (vector.lane_numbers() < count).choose(vector, rest)


def where_positive(test: Vector, vector: Vector) -> Vector:
    return (test > 0).choose(vector, 0)


def at_least(vector: Vector, floor: Any) -> Vector:
    """NaN stays NaN, here and in `at_most`, so that divergence is seen."""
    return (vector < floor).choose(floor, vector)


def at_most(vector: Vector, ceiling: Any) -> Vector:
    return (vector > ceiling).choose(ceiling, vector)


def _fold(vector: Vector, combine: Callable[[Vector, Vector], Vector]) -> Any:
    while vector.lanes > 1:
        lanes = list(range(vector.lanes))
        halves = lanes[: len(lanes) // 2], lanes[len(lanes) // 2 :]
        vector = combine(*(vector.shuffle(vector, half) for half in halves))
    return vector.first()


def total(vector: Vector) -> Any:
    return _fold(vector, operator.add)


def totals(vectors: list[Vector]) -> Vector:
    """For as many vectors as lanes: each one's `total`, to the bit, in a quarter of the time."""
    size = lanes = len(vectors)
    while size > 1:
        size //= 2
        low = [lane for lane in range(2 * lanes) if not lane & size]
        high = [lane + size for lane in low]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [a.shuffle(b, low) + a.shuffle(b, high) for a, b in pairs]
    return vectors[0]


def load_square(corner: Pointer, stride: Any) -> list[Vector]:
    """A vector from each of as many rows as there are lanes."""
    return [(corner + stride * row).load() for row in range(corner.lanes)]


def largest(vector: Vector) -> Any:
    return _fold(vector, at_least)


def transpose_square(source: Pointer, stride: Any, out: Pointer, out_stride: Any) -> None:
    """Transpose a lanes x lanes block, by swapping ever larger corners."""
    lanes = source.lanes
    rows = load_square(source, stride)
    size = 1
    while size < lanes:
        upper = [lanes + lane - size if lane & size else lane for lane in range(lanes)]
        lower = [lane + size for lane in upper]
        for row in (row for row in range(lanes) if not row & size):
            a, b = rows[row], rows[row + size]
            rows[row], rows[row + size] = a.shuffle(b, upper), a.shuffle(b, lower)
        size *= 2
    for row, vector in enumerate(rows):
        (out + out_stride * row).store(vector)
