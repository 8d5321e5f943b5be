"""NumPy's shuffle, draw for draw, without the branch that it mispredicts on every third draw."""

import ctypes
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numba import types
from numpy.random import BitGenerator, RandomState

from densa.engine.compiler import entry_point, source_stamp
from densa.engine.control import draw_32_bits
from densa.network.activations import Array

# NumPy is as quick on fewer rows, and on more it draws 64 bits at a time.
_WORTHWHILE = range(64, 2**32)


def shuffle(order: Array, random: RandomState) -> None:
    """Leave both the int64 `order` and the generator as `random.shuffle(order)` would."""
    if len(order) not in _WORTHWHILE:
        random.shuffle(order)
        return
    generator = random._bit_generator
    with generator.lock:
        shuffling_pass()(order, (1 << len(order).bit_length()) - 1, *_addresses(generator))


@lru_cache(maxsize=32)
def _addresses(generator: BitGenerator) -> tuple[Any, int]:
    interface = generator.ctypes
    return ctypes.cast(interface.next_uint32, ctypes.c_void_p).value, interface.state_address


@cache
def shuffling_pass() -> Any:
    stamp = source_stamp()

    def fisher_yates(order: Any, mask: Any, draw: int, state: int) -> int:
        last: Any = len(order) - 1
        while last > 0:
            mask >>= np.int64(mask >> 1 >= last)
            drawn = draw_32_bits(draw, state) & mask
            # A draw past the end is thrown away: the last row swaps with itself, and stays last.
            other = min(drawn, last)
            order[last], order[other] = order[other], order[last]
            last -= np.int64(drawn <= last)
        return stamp

    return entry_point(fisher_yates, (types.int64[::1], *[types.int64] * 3), "i64")
