"""NumPy's shuffle, draw for draw, without the branch that it mispredicts on every third draw."""

import ctypes
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.random import BitGenerator, RandomState

from densa.engine.control import call_address
from densa.engine.machine_code import MachineCode, load_machine_code
from densa.engine.rows import address_of
from densa.engine.values import array_at
from densa.network.activations import Array

# NumPy is as quick on fewer rows, and on more it draws 64 bits at a time.
_WORTHWHILE = range(64, 2**32)


def shuffle(order: Array, random: RandomState) -> None:
    """Leave both the int64 `order` and the generator as `random.shuffle(order)` would."""
    if len(order) in _WORTHWHILE and order.dtype == np.int64 and order.flags.carray:
        _shuffle(_machine_code(), order, random)
    else:
        random.shuffle(order)


def _shuffle(code: MachineCode, order: Array, random: RandomState) -> None:
    generator, mask = random._bit_generator, (1 << len(order).bit_length()) - 1
    with generator.lock:
        code.functions["fisher_yates"](address_of(order), len(order), mask, *_addresses(generator))


@cache
def _machine_code() -> MachineCode:
    return load_machine_code([fisher_yates], (), _agrees_with_numpy)


def _agrees_with_numpy(code: MachineCode) -> bool:
    order = np.arange(100, dtype=np.int64)
    _shuffle(code, order, RandomState(0))
    return np.array_equal(order, RandomState(0).permutation(100))


@lru_cache(maxsize=32)
def _addresses(generator: BitGenerator) -> tuple[Any, int]:
    interface = generator.ctypes
    return ctypes.cast(interface.next_uint32, ctypes.c_void_p).value, interface.state_address


def fisher_yates(address: Any, count: int, mask: int, next_uint32: Any, state: Any) -> int:
    order, last = array_at(address, np.int64), count - 1
    while last > 0:
        mask >>= int(mask >> 1 >= last)
        drawn = call_address(next_uint32, state) & mask
        # A draw past the end is thrown away: the last row swaps with itself, and stays last.
        other = min(drawn, last)
        order[last], order[other] = order[other], order[last]
        last -= int(drawn <= last)
    return 1
