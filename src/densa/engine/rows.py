"""A block of rows in the form that the kernels read, and the shuffle of their order."""

import ctypes
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy.random import BitGenerator, RandomState

from densa.engine.simd.cpu import call_address
from densa.engine.simd.machine_code import MachineCode, load_machine_code
from densa.engine.simd.values import array_at
from densa.network.activations import Array

# NumPy's shuffle is as quick on fewer rows, and on more it draws 64 bits at a time.
_WORTH_COMPILING = range(64, 2**32)


def address_of(array: Array | None) -> int:
    if array is None:
        return 0
    try:
        # Several times quicker.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # It is empty, read-only or not contiguous.
        return array.ctypes.data


class Rows:
    """Inputs, and for training their targets and weights, all in the dtype of `numbers`.

    A network's inputs are `numbers` (rows, columns), followed by a sparse part: either the
    one-hot inputs that `codes` (rows, any) set to 1, where -1 sets none, or a SciPy CSR matrix.
    `targets` has a column per output unit, or one column of class numbers. Arrays that are
    contiguous and of the right type are not copied.
    """

    def __init__(
        self,
        numbers: Array,
        targets: Array | None = None,
        weights: Array | None = None,
        *,
        codes: Array | None = None,
        sparse: Any = None,
    ) -> None:
        self.dtype = numbers.dtype
        if self.dtype.char not in "fd" or not self.dtype.isnative or numbers.ndim != 2:
            raise ValueError("numbers must be a matrix of float32 or float64")
        self.count, self.columns = numbers.shape
        self.numbers = np.ascontiguousarray(numbers)
        self.weights = None if weights is None else self._per_row(weights, self.dtype, 1)
        self.targets = self.codes = starts = entries = values = None
        if targets is not None:
            as_matrix = targets[:, None] if targets.ndim == 1 else targets
            self.targets = self._per_row(as_matrix, self.dtype, 2)
        if sparse is not None:
            starts = np.ascontiguousarray(sparse.indptr, np.int64)
            entries = np.ascontiguousarray(sparse.indices, np.int32)
            values = np.ascontiguousarray(sparse.data, self.dtype)
            if (
                sparse.format != "csr"
                or len(starts) != self.count + 1
                or (np.diff(starts, prepend=0, append=min(len(entries), len(values))) < 0).any()
            ):
                raise ValueError(f"sparse must be a valid CSR matrix of {self.count} rows")
        elif codes is not None:
            entries = self.codes = self._per_row(codes, np.int32, 2)
        # How many sparse inputs a network must have, to have every one that these rows name.
        self.reach = 0 if entries is None else int(entries.max(initial=-1)) + 1
        self._sparse = starts, entries, values
        # In the order of the job's fields, from `row_count` on.
        self.job_fields = (
            self.count,
            address_of(self.numbers),
            self.columns,
            *map(address_of, self._sparse),
            0 if self.codes is None else self.codes.shape[1],
            address_of(self.targets),
            0 if self.targets is None else self.targets.shape[1],
            address_of(self.weights),
        )
        self._classes: float | None = None

    def _per_row(self, array: Array, dtype: Any, dimensions: int) -> Array:
        if array.ndim != dimensions or len(array) != self.count:
            raise ValueError(f"shape {array.shape} does not go with {self.count} rows")
        return np.ascontiguousarray(array, dtype)

    def check_targets(self, units: int) -> None:
        if self.targets is not None and self.targets.shape[1] == units:
            return
        if self.targets is not None and self.targets.shape[1] == 1 and self._classes is None:
            numbered = self.targets.min(initial=0) >= 0
            self._classes = self.targets.max(initial=0) + 1 if numbered else np.inf
        if self._classes is None or not self._classes <= units:
            raise ValueError(f"targets must be {units} columns, or class numbers below {units}")

    def __reduce__(self) -> Any:
        """A copy is made anew from the arrays, as it needs their new addresses."""
        if self._sparse[0] is not None:
            raise TypeError("sparse Rows cannot be copied: send the matrix, and make them anew")
        return partial(Rows, codes=self.codes), (self.numbers, self.targets, self.weights)


def shuffle(order: Array, random: RandomState) -> None:
    """Leave both the int64 `order` and the generator as `random.shuffle(order)` would.

    It is quicker, as it lacks the branch that NumPy mispredicts on every third draw.
    """
    if len(order) in _WORTH_COMPILING and order.dtype == np.int64 and order.flags.carray:
        _shuffle(_shuffle_code(), order, random)
    else:
        random.shuffle(order)


def _shuffle(code: MachineCode, order: Array, random: RandomState) -> Array:
    generator, mask = random._bit_generator, (1 << len(order).bit_length()) - 1
    with generator.lock:
        code.functions["fisher_yates"](address_of(order), len(order), mask, *_addresses(generator))
    return order


@cache
def _shuffle_code() -> MachineCode:
    def is_right(code: MachineCode) -> bool:
        order = _shuffle(code, np.arange(100, dtype=np.int64), RandomState(0))
        return np.array_equal(order, RandomState(0).permutation(100))

    return load_machine_code([fisher_yates], (), is_right)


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
