"""Operations on vectors: loads, masks, reductions, transposes and elementary functions."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from densa.engine.simd.values import I32, Address, Pointer, Value, Vector

CACHE_LINE_BYTES = 64
# ln 2 in two parts, the first short enough to multiply exactly.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.121944400546905827679e-4

load, load_first, store = Address.load, Address.load_first, Address.store
prefetch, sqrt = Address.prefetch, Value.sqrt


def lanes_of(place: Pointer) -> int:
    return place.lanes


def widened(place: Pointer, vectors: int) -> Pointer:
    """The same place, read several vectors at a time. Their instructions alternate, so one
    vector's arithmetic fills the time that another waits for a result."""
    return replace(place, lanes=vectors * place.lanes)


def with_lanes(place: Pointer, lanes: int) -> Pointer:
    """The same place, read `lanes` at a time on every CPU."""
    return replace(place, lanes=lanes)


def filled(like: Pointer, number: Any) -> Vector:
    return like.zeros().like(number)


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


def totals(vectors: Sequence[Vector]) -> Vector:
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


def load_fours(place: Pointer) -> list[Vector]:
    """From four numbers for each lane, a vector of the first ones, one of the second, and so on."""
    fours = widened(place, 4).load()
    return [fours.shuffle(fours, list(range(first, fours.lanes, 4))) for first in range(4)]


def store_fours(place: Pointer, a: Vector, b: Vector, c: Vector, d: Vector) -> None:
    """The inverse of `load_fours`."""
    both = list(range(2 * a.lanes))
    picks = [lane + vector * a.lanes for lane in range(a.lanes) for vector in range(4)]
    widened(place, 4).store(a.shuffle(b, both).shuffle(c.shuffle(d, both), picks))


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


# Elementary functions. `exp` and `log` are good to the last digit or two.


def float_info(vector: Vector) -> np.finfo:
    return np.finfo(f"f{vector.bits // 8}")


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    if x.bits == 64:
        # Estrin's scheme: these series are long, and in Horner's each term waits for the last.
        terms = [x.like(coefficient) for coefficient in coefficients]
        while len(terms) > 1:
            pairs = [high * x + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
            terms, x = pairs + terms[2 * len(pairs) :], x * x
        return terms[0]
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """exp(x) = power * (1 + fraction), where the power is one of two."""
    info = float_info(x)
    x = at_most(at_least(x, info.minexp * math.log(2)), (info.maxexp - 1) * math.log(2))
    # Adding this rounds to a whole number, and leaves the biased exponent in the low bits.
    rounder = 1.5 * 2**info.nmant + info.maxexp - 1
    rounded = x * (1 / math.log(2)) + rounder
    whole = rounded - rounder
    rest = x - whole * _LN2_HIGH - whole * _LN2_LOW
    series = [1 / math.factorial(k) for k in range(1, 7 if x.bits == 32 else 13)]
    power = (rounded.reinterpreted() << info.nmant).reinterpreted()
    return power, rest * _polynomial(rest, series)


def exp(x: Vector) -> Vector:
    power, fraction = _exp_parts(x)
    return power * fraction + power


def log(x: Vector) -> Vector:
    """For positive x = 2^whole * rest, with the rest near 1, where atanh's series is quick."""
    mantissa_bits = float_info(x).nmant
    whole = (x.reinterpreted() - x.like(math.sqrt(0.5)).reinterpreted()) >> mantissa_bits
    rest = (x.reinterpreted() - (whole << mantissa_bits)).reinterpreted()
    ratio = (rest - 1) / (rest + 1)
    series = [2 / k for k in range(1, 10 if x.bits == 32 else 22, 2)]
    result = x.like(whole.cast(I32)) * math.log(2) + ratio * _polynomial(ratio * ratio, series)
    return result + x * 0  # Taking the bits apart loses a NaN; this puts it back.


def asinh(x: Vector) -> Vector:
    """log(|x| + sqrt(1 + x^2)) with the sign of x. Near 0, what the sum rounds away is put back."""
    size, root = at_least(x, -x), sqrt(1 + x * x)
    above_one = size + size * size / (1 + root)
    rounded = 1 + above_one
    result = log(rounded) + (above_one - (rounded - 1)) / rounded
    return (x < 0).choose(-result, result)


def _within_half_turn(turns: Vector) -> Vector:
    rounder = 1.5 * 2 ** float_info(turns).nmant
    return turns - ((turns + rounder) - rounder)


def _fitted(even_function: Callable[[np.ndarray], np.ndarray], like: Vector) -> list[float]:
    """A polynomial in the square of x that follows an even function for |x| up to a half."""
    series = Chebyshev.interpolate(
        lambda square: even_function(np.sqrt(square)), 5 if like.bits == 32 else 10, (0, 0.25)
    )
    return list(series.convert(kind=Polynomial).coef)


def cos_turns(turns: Vector) -> Vector:
    """cos(2 pi turns). In float32, this and `sin_turns` are good to about 2e-6."""
    rest = _within_half_turn(turns)
    return _polynomial(rest * rest, _fitted(lambda x: np.cos(2 * np.pi * x), rest))


def sin_turns(turns: Vector) -> Vector:
    rest = _within_half_turn(turns)
    return rest * _polynomial(rest * rest, _fitted(lambda x: np.sin(2 * np.pi * x) / x, rest))


def sigmoid(x: Vector) -> Vector:
    return 1 / (1 + exp(-x))


def tanh(x: Vector) -> Vector:
    power, fraction = _exp_parts(x + x)
    exp_minus_one = power * fraction + (power - 1)
    return exp_minus_one / (exp_minus_one + 2)
