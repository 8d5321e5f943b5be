"""A network copied into padded memory, where the kernels can run it.

Kernels check no bounds, so every shape is checked here, before them.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from densa.engine.control import give_way_address
from densa.engine.host import VECTOR_BYTES
from densa.engine.layout import Shape, lay_out
from densa.engine.passes import answering_pass
from densa.engine.records import CAPACITY, JOB
from densa.engine.rows import Rows, address_of
from densa.engine.threads import run_parts, threads_for
from densa.engine.vectors import CACHE_LINE_BYTES
from densa.network.activations import Array
from densa.network.embedding import Embedding
from densa.network.layers import Layer

# About 100 ms of work, after which Python gets to see progress and Ctrl-C.
WEIGHTS_PER_CALL = 1_000_000_000
_WORK_PER_ROW = 2_000
_FIRST_ROW_FIELD = JOB.names.index("row_count")  # type: ignore[union-attr]


def shape_of(
    layers: Sequence[Layer], like: Rows, rows: int, threads: int | None, lanes: int | None
) -> Shape:
    """The shape for `rows` rows at a time. None: as many threads as pay; the host's lanes."""
    embedding = None
    if isinstance(front := layers[0], Embedding):
        if len(front.scales) != like.columns:
            raise ValueError("an embedding must take every number, and no more")
        embedding, layers = (front.knots.shape[1], front.phases.shape[1]), layers[1:]
    sizes = tuple([(layer.fan_in, layer.fan_out, layer.activation) for layer in layers])
    rows, itemsize = max(1, min(rows, CAPACITY)), like.dtype.itemsize
    threads = threads or threads_for(sum([a * b for a, b, _ in sizes]), rows)
    lanes = lanes or VECTOR_BYTES // itemsize
    return Shape(sizes, like.columns, itemsize, lanes, rows, threads, embedding)


class Workspace:
    """Answers for rows. It belongs to one Python thread; the layers it copied do not."""

    def __init__(self, layers: Sequence[Layer], shape: Shape) -> None:
        self.shape = shape
        self._layout = layout = lay_out(shape)
        self._units = shape.layers[-1][1]
        spare = CACHE_LINE_BYTES // shape.itemsize
        memory = np.zeros(layout.size + spare, "f" if shape.itemsize == 4 else "d")
        address = address_of(memory)
        skipped = -address % CACHE_LINE_BYTES
        self._memory = memory[skipped // shape.itemsize :]
        self._job_numbers = layout.jobs.view(np.int64).copy()
        self._jobs = self._job_numbers.view(JOB)
        self._job_numbers = self._job_numbers.reshape(shape.threads, -1)
        self._jobs["memory"] = address + skipped
        self._rows: Rows | None = None
        if shape.threads > 1:
            self._barrier = np.zeros(2, np.int64)
            self._jobs["barrier"] = address_of(self._barrier)
            self._jobs["give_way"] = give_way_address()
        arrays = [array for layer in layers for array in layer.parameters]
        self._shapes = [array.shape for array in arrays]
        self._weights_per_row = _WORK_PER_ROW + sum([array.size for array in arrays])
        self.set_parameters(arrays)
        if isinstance(front := layers[0], Embedding):
            for name, fixed in (("knots", front.knots), ("steepness", front.steepness)):
                place = layout.jobs[name][0]
                self._memory[place : place + shape.columns * front.knots.shape[1]] = fixed.ravel()

    def set_parameters(self, arrays: Sequence[Array]) -> None:
        self._write(0, arrays)

    def parameters(self) -> list[Array]:
        """Unpadded copies, in the order of `arrays_of(network)`."""
        return self._read(0)

    def outputs(self, rows: Rows, order: Array | None = None) -> Array:
        """The last layer's outputs, as (rows, units): for every row, or for those in `order`."""
        count = rows.count if order is None else len(order)
        outputs = np.empty((count, self._units), rows.dtype)
        for start, piece in self._pieces(rows, order):
            self._answer(piece, address_of(outputs) + start * outputs.strides[0])
        return outputs

    def _pieces(self, rows: Rows, order: Array | None) -> Iterator[tuple[int, Array]]:
        self._use(rows)
        size = max(1, WEIGHTS_PER_CALL // self._weights_per_row // CAPACITY) * CAPACITY
        count = rows.count if order is None else len(order)
        for start in range(0, count, size):
            stop = min(start + size, count)
            yield start, np.arange(start, stop) if order is None else order[start:stop]

    def _answer(self, order: Array, address: int) -> float:
        answer = answering_pass(8 * self.shape.itemsize, self.shape.lanes)
        results = self._run(answer, self._jobs, self._layout.layers, order, address)
        if not results[0][0]:
            raise IndexError("the order names a row outside the table")
        return sum([loss for _, loss in results])

    def _run(self, entry: Any, *arguments: Any) -> list[Any]:
        if self.shape.threads == 1:
            return [entry(*arguments, 0)]
        return run_parts(lambda part: entry(*arguments, part), self.shape.threads, self._barrier)

    def _use(self, rows: Rows) -> None:
        if rows is self._rows:
            return
        if (
            rows.dtype != self._memory.dtype
            or rows.columns != self.shape.columns
            or rows.reach > self._layout.sparse_inputs
        ):
            raise ValueError("these rows are not the ones that this network takes")
        fields = rows.job_fields
        self._job_numbers[:, _FIRST_ROW_FIELD : _FIRST_ROW_FIELD + len(fields)] = fields
        self._rows = rows

    def _views(self, block: int) -> Iterator[Array]:
        """Each parameter array's place in a block: weights, gradient or a moment."""
        memory, offset = self._memory, block * self._layout.block
        for place, rows, columns, stride in self._layout.places:
            start = offset + place
            if rows == 1:
                yield memory[start : start + columns]
            else:
                yield memory[start : start + rows * stride].reshape(rows, stride)[:, :columns]

    def _write(self, block: int, arrays: Sequence[Array]) -> None:
        for view, array in zip(self._views(block), arrays, strict=True):
            view[...] = array.reshape(view.shape)

    def _read(self, block: int) -> list[Array]:
        views = zip(self._views(block), self._shapes, strict=True)
        return [view.copy().reshape(shape) for view, shape in views]


def outputs_of(
    layers: Sequence[Layer], rows: Rows, order: Array | None = None, *, threads: int | None = None
) -> Array:
    """Run rows through a network's layers, or through the first few of them."""
    return Workspace(layers, shape_of(layers, rows, rows.count, threads, None)).outputs(rows, order)
