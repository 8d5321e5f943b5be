"""A block of rows, in the form that the kernels read."""

from typing import Any

import numpy as np

from densa.network.activations import Array


def address_of(array: Array | None) -> int:
    return 0 if array is None else array.ctypes.data


class Rows:
    """Inputs, and for training their targets and weights, all in the dtype of `numbers`.

    A network's inputs are `numbers` (rows, columns), followed by a sparse part: either the
    one-hot inputs that `codes` (rows, any) light, where -1 lights none, or a SciPy CSR matrix.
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
                raise ValueError(f"sparse must be a sound CSR matrix of {self.count} rows")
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
        raise TypeError("Rows hold addresses: send the arrays, and make them anew")
