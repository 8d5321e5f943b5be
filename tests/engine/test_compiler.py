"""Kernels, held to what Python makes of the same source."""

from functools import cache
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from densa.engine.simd import machine_code
from densa.engine.simd.compiler import kernel, small_kernel, translate
from densa.engine.simd.machine_code import MachineCode


class Pair(NamedTuple):
    low: int
    high: int


@small_kernel
def ordered(a, b):
    if a > b:
        return Pair(b, a)
    return Pair(a, b)


@kernel
def mean(pair) -> float:
    return (pair.low + pair.high) / 2


def arithmetic(a, b):
    if b == 0:
        return -a
    return a // b * 10_000 + a % b * 100 + (a >> 1) + (a ^ b) + max(a, b, 3) - min(a, 0)


def logic(a, b):
    return (a and b) + (a or b) * 100 + (not a) * 10_000 + (-3 <= a < b) + ((a > 0) | (b > 0))


def loops(a, b):
    total = 0
    for i in range(a, b, 3):
        if i % 5 == 0:
            continue
        for j in range(i, -1, -2):
            if j == 7:
                break
            total += i * j
    for weight, value in enumerate((a, b)):
        total += weight * value
    while a < b:
        a, b = a + 2, b - 1
    return total + a


def calls(a, b):
    pair, scale = ordered(a, b), 0.5
    if a > 4:
        pair, scale = Pair(*pair), b
    return int(mean(pair) * scale * (0.25 if b else 3)) + pair.low


@cache
def compiled(entry):
    return MachineCode(machine_code._compile([entry], ()), [entry], 0)


@pytest.mark.parametrize("entry", [arithmetic, logic, loops, calls])
@given(a=st.integers(-30, 30), b=st.integers(-30, 30))
def test_a_kernel_computes_what_python_does(entry, a, b):
    assert compiled(entry).functions[entry.__name__](a, b) == entry(a, b)


def narrowing(a):
    count = 0
    count += a / 2
    return count


def comprehension(a):
    return sum([a for _ in (1, 2)])


def sign(a):
    return 1 if a > 0 else -1


def branching_outside_a_kernel(a):
    return sign(a)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (narrowing, "double does not fit in i64"),
        (comprehension, "a kernel cannot use"),
        (branching_outside_a_kernel, "only a kernel can branch"),
    ],
)
def test_what_cannot_be_translated_exactly_is_refused_with_its_line(entry, message):
    with pytest.raises((TypeError, SyntaxError), match=message) as raised:
        translate([entry])
    assert raised.value.__notes__[0].startswith(f"in kernel {entry.__name__}, line ")
