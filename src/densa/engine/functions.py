"""exp and log for whole vectors, good to the last digit or two, and what is made of them."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from densa.engine.values import Vector
from densa.engine.vectors import at_least, at_most

# ln 2 in two parts, the first short enough to multiply exactly.
_LN2_HIGH, _LN2_LOW = 0.693359375, -2.121944400546905827679e-4


def float_facts(vector: Vector) -> np.finfo:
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
    facts = float_facts(x)
    x = at_most(at_least(x, facts.minexp * math.log(2)), (facts.maxexp - 1) * math.log(2))
    # Adding this rounds to a whole number, and leaves the biased exponent in the low bits.
    rounder = 1.5 * 2**facts.nmant + facts.maxexp - 1
    rounded = x * (1 / math.log(2)) + rounder
    whole = rounded - rounder
    rest = x - whole * _LN2_HIGH - whole * _LN2_LOW
    series = [1 / math.factorial(k) for k in range(1, 7 if x.bits == 32 else 13)]
    power = (rounded.reinterpreted() << facts.nmant).reinterpreted()
    return power, rest * _polynomial(rest, series)


def exp(x: Vector) -> Vector:
    power, fraction = _exp_parts(x)
    return power * fraction + power


def log(x: Vector) -> Vector:
    """For positive x = 2^whole * rest, with the rest near 1, where atanh's series is quick."""
    mantissa_bits = float_facts(x).nmant
    whole = (x.reinterpreted() - x.like(math.sqrt(0.5)).reinterpreted()) >> mantissa_bits
    rest = (x.reinterpreted() - (whole << mantissa_bits)).reinterpreted()
    ratio = (rest - 1) / (rest + 1)
    series = [2 / k for k in range(1, 10 if x.bits == 32 else 22, 2)]
    result = x.like(whole.as_int32()) * math.log(2) + ratio * _polynomial(ratio * ratio, series)
    return result + x * 0  # Taking the bits apart loses a NaN; this puts it back.


def sqrt(x: Vector) -> Vector:
    return x.sqrt()


def _within_half_turn(turns: Vector) -> Vector:
    rounder = 1.5 * 2 ** float_facts(turns).nmant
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
    raised_less_one = power * fraction + (power - 1)
    return raised_less_one / (raised_less_one + 2)
