"""Kernels, held to what Python makes of the same source."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densa.engine.simd import machine_code
from densa.engine.simd.compiler import kernel, small_kernel, translate
from densa.engine.simd.machine_code import MachineCode
from densa.engine.simd.values import array_at, first_pointer
from densa.errors import DensaError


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


def constants(a, b):
    missing, empty = None, ()
    return a * (not missing) + b * (not empty)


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


@pytest.mark.parametrize("entry", [arithmetic, logic, constants, loops, calls])
@given(a=st.integers(-30, 30), b=st.integers(-30, 30))
def test_a_kernel_computes_what_python_does(entry, a, b):
    assert compiled(entry).functions[entry.__name__](a, b) == entry(a, b)


def storing(integers, floats):
    array_at(integers, np.int64, 2)[-1] = integers
    first_pointer(floats, 64, 2)[floats > 0] = 7.0
    return 0


def test_an_index_means_what_it_does_in_python():
    integers, floats = np.zeros(3, np.int64), np.zeros(3)
    compiled(storing).functions["storing"](integers[1:].ctypes.data, floats[1:].ctypes.data)
    assert np.flatnonzero(integers).tolist() == np.flatnonzero(floats).tolist() == [2]


def test_sources_that_changed_after_the_import_are_not_compiled(tmp_path, monkeypatch):
    monkeypatch.setenv("DENSA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(machine_code, "_ENGINE", tmp_path)
    with pytest.raises(DensaError, match="Restart Python"):
        machine_code.load_machine_code([logic], (), lambda _: True)


def set_in_a_branch(a):
    for k in (1, 2, 3):
        if a == k:
            found = k
    return found


COUNTS = [0]


def changing_a_list(a):
    for _ in range(a):
        COUNTS[0] += 1
    return COUNTS[0]


def comparing_pointers(a):
    return first_pointer(a, 64, 2) == first_pointer(a, 64, 2)


def null_pointer(a):
    return 1 if first_pointer(a, 64, 2) else 0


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
        (set_in_a_branch, "`found` needs a value before"),
        (changing_a_list, "cannot change a Python object"),
        (comparing_pointers, "cannot test or compare a pointer"),
        (null_pointer, "cannot test or compare a pointer"),
        (narrowing, "double does not fit in i64"),
        (comprehension, "a kernel cannot use"),
        (branching_outside_a_kernel, "only a kernel can branch"),
    ],
)
def test_what_cannot_be_translated_exactly_is_refused_with_its_line(entry, message):
    with pytest.raises((TypeError, SyntaxError), match=message) as raised:
        translate([entry])
    assert raised.value.__notes__[0].startswith(f"in kernel {entry.__name__}, line ")
