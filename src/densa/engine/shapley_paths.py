"""A network's outputs along paths from reference rows to a row, one column changing at each step.

The first dense layer's pre-activations are a sum with one term for each column. So a step adds the
difference of two terms, where a whole pass would embed and multiply every input again.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from densa.engine.kernels.activations import ELEMENTWISE
from densa.engine.kernels.records import CAPACITY, record
from densa.engine.rows import Rows, address_of
from densa.engine.simd.cpu import VECTOR_BYTES
from densa.engine.simd.machine_code import MachineCode, load_machine_code
from densa.engine.simd.values import array_at, first_pointer, floats_at
from densa.engine.simd.vectors import load, store
from densa.engine.workspace import Workspace, workspace_for
from densa.network.activations import ACTIVATIONS, Array
from densa.network.layers import INPUT_LAYERS, Dense, Layer

# Four vectors at a time, so that one's arithmetic fills the time that another waits for a result.
_BYTES_AT_A_TIME = 4 * VECTOR_BYTES
_WALK = record("starts reference terms orders out columns width paths steps")


class Paths:
    """`owners` gives the column of each of the rows' numbers, and then of each of their codes."""

    def __init__(self, layers: Sequence[Layer], owners: Array, reference: Rows) -> None:
        self._embedding = layers[0] if isinstance(layers[0], INPUT_LAYERS) else None
        first, *later = layers[1:] if self._embedding else layers
        assert isinstance(first, Dense)
        self._owners, self._dtype, self._units = owners, reference.dtype, first.fan_out
        lanes = _BYTES_AT_A_TIME // self._dtype.itemsize
        padding = -first.fan_out % lanes
        self._code, self._later = _machine_code(self._dtype, lanes, first.activation), later
        # The code -1 finds the last row: zeros.
        self._weights = np.pad(first.weights, [(0, 1), (0, padding)]).astype(self._dtype)
        if later:
            if not isinstance(second := later[0], Dense):  # Not every kind of layer can be first.
                identity = np.eye(first.fan_out, dtype=first.weights.dtype)
                later.insert(0, second := Dense(identity, np.zeros_like(first.bias), "identity"))
            later[0] = replace(second, weights=np.pad(second.weights, [(0, padding), (0, 0)]))
        self._reference = self.terms(reference)
        self._starts = self._reference.sum(axis=1)
        self._starts[:, : self._units] += first.bias

    def terms(self, rows: Rows) -> Array:
        """(rows, columns, padded units): what each column adds to the pre-activations."""
        inputs, width = rows.numbers, self._weights.shape[1]
        if self._embedding:
            inputs = self._embedding.forward(inputs)
        of_numbers, of_codes = np.split(self._weights, [inputs.shape[1]])
        each = inputs.shape[1] // max(1, rows.columns)
        # Not a matrix product, whose rounding depends on the number of rows.
        by_input = np.einsum(
            "rne,neu->rnu",
            inputs.reshape(rows.count, rows.columns, each),
            of_numbers.reshape(rows.columns, each, width),
        )
        by_input = np.concatenate([by_input, of_codes[rows.codes]], axis=1)
        terms = np.zeros((rows.count, self._owners.max() + 1, width), self._dtype)
        for index, owner in enumerate(self._owners.tolist()):
            terms[:, owner] += by_input[:, index]
        return terms

    def workspace(self) -> Workspace | None:
        """For the layers after the first dense one. Each thread needs its own."""
        like = Rows(self._starts)
        return workspace_for(self._later, like, CAPACITY, threads=1) if self._later else None

    def outputs(self, workspace: Workspace | None, terms: Array, orders: Array) -> Array:
        """(paths * steps, units), on the way to the row with these `terms`.

        Each row of `orders` is a path: the reference row to start from, then the columns to change.
        """
        sums = _walk(self._code, self._starts, self._reference, terms, orders)
        return workspace.outputs(Rows(sums)) if workspace else sums[:, : self._units]


def _walk(code: MachineCode, starts: Array, reference: Array, terms: Array, orders: Array) -> Array:
    (count, columns, width), (paths, steps) = reference.shape, orders[:, 1:].shape
    if terms.shape != (columns, width):
        raise ValueError("these terms are not this network's")
    if (orders < 0).any() or (orders[:, 0] >= count).any() or (orders[:, 1:] >= columns).any():
        raise IndexError("a path names a row or a column that is not there")
    terms = np.ascontiguousarray(terms, starts.dtype)
    orders = np.ascontiguousarray(orders, np.int64)
    out = np.empty((paths * steps, width), starts.dtype)
    arrays = map(address_of, (starts, reference, terms, orders, out))
    job = np.array([(*arrays, columns, width, paths, steps)], _WALK)
    code.functions["walk"](address_of(job))
    return out


def walk(bits: int, lanes: int, activation: str, job_address: Any) -> int:
    """starts (count, width), reference (count, columns, width), terms (columns, width) and
    orders (paths, 1 + steps) -> activations (paths, steps, width)."""
    job = array_at(job_address, _WALK)[0]
    width, steps, terms = job.width, job.steps, first_pointer(job.terms, bits, lanes)
    for path in range(job.paths):
        order = array_at(job.orders, np.int64).after(path * (1 + steps))
        start = floats_at(job.starts, terms) + order[0] * width
        old = floats_at(job.reference, terms) + order[0] * job.columns * width
        out = floats_at(job.out, terms) + path * steps * width
        for unit in range(0, width, lanes):
            z = load(start + unit)
            for step in range(steps):
                place = order[1 + step] * width + unit
                z += load(terms + place) - load(old + place)
                store(out + step * width + unit, ELEMENTWISE[activation](z)[0])
    return 1


@cache
def _machine_code(dtype: np.dtype, lanes: int, activation: str) -> MachineCode:
    def is_right(code: MachineCode) -> bool:
        start, *terms = np.sin(np.arange(5 * lanes), dtype=dtype).reshape(5, lanes)
        old, new = np.array(terms[:2]), np.array(terms[2:])
        actual = _walk(code, start[None], old[None], new, np.array([[0, 1, 0]]))
        expected = ACTIVATIONS[activation].forward(start + (new - old)[::-1].cumsum(axis=0))
        return np.allclose(actual, expected, atol=1e-4)

    return load_machine_code([walk], (8 * dtype.itemsize, lanes, activation), is_right)
