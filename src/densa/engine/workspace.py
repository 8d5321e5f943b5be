"""A network copied into padded memory, where the kernels can run it.

Kernels check no bounds, so every shape is checked here, before them.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from densa.engine.kernels.losses import LOSS_CODES
from densa.engine.kernels.optimisers import OPTIMISER_CODES
from densa.engine.kernels.passes import learn, predict
from densa.engine.kernels.records import (
    CAPACITY,
    JOB,
    Fields,
    LayerShape,
    WorkspaceShape,
    job_fields,
)
from densa.engine.layout import lay_out
from densa.engine.rows import Rows, address_of
from densa.engine.simd.cpu import VECTOR_BYTES, yield_address
from densa.engine.simd.machine_code import MachineCode, load_machine_code
from densa.engine.simd.vectors import CACHE_LINE_BYTES
from densa.engine.threads import run_threads, threads_for
from densa.network.activations import Array
from densa.network.layers import CURVES, Asinh, Dense, Embedding, Layer
from densa.network.network import Network, arrays_of, network_of
from densa.network.optimisers import Optimiser, update, zero_moments

# About 100 ms of work, after which Python gets to see progress and Ctrl-C.
WEIGHTS_PER_CALL = 1_000_000_000
_WORK_PER_ROW = 2_000
_GROUPS = job_fields("groups", "group_count")
_MEMORY, _ROWS = job_fields("memory", "layer_count"), job_fields("row_count", "row_weights")


def shape_of(
    layers: Sequence[Layer], like: Rows, rows: int, threads: int | None, lanes: int | None
) -> WorkspaceShape:
    """The shape for `rows` rows at a time. None: as many threads as pay; the host's lanes."""
    shapes = [
        LayerShape(
            type(layer),
            layer.fan_in,
            layer.fan_out,
            layer.activation,
            tuple([array.shape for array in layer.parameters]),
        )
        for layer in layers
    ]
    rows, itemsize = max(1, min(rows, CAPACITY)), like.dtype.itemsize
    weights = sum([shape.fan_in * shape.fan_out for shape in shapes if shape.kind is Dense])
    threads = threads or threads_for(weights, rows)
    lanes = lanes or VECTOR_BYTES // itemsize
    return WorkspaceShape(tuple(shapes), like.columns, itemsize, lanes, rows, threads)


class Workspace:
    """Predicts for rows. It belongs to one Python thread; the layers it copied do not."""

    def __init__(
        self, layers: Sequence[Layer], shape: WorkspaceShape, code: MachineCode | None = None
    ) -> None:
        self.shape = shape
        self._code = code or machine_code(shape.itemsize, shape.lanes)
        self._layout = layout = lay_out(shape)
        self._units = shape.layers[-1].fan_out
        spare = CACHE_LINE_BYTES // shape.itemsize
        memory = np.zeros(layout.size + spare, "f" if shape.itemsize == 4 else "d")
        address = address_of(memory)
        skipped = -address % CACHE_LINE_BYTES
        self._memory = memory[skipped // shape.itemsize :]
        self._job_bytes = bytearray(layout.jobs.tobytes())
        self._jobs = np.frombuffer(self._job_bytes, JOB)
        self._job_starts = range(0, len(self._job_bytes), JOB.itemsize)
        self._jobs_address = address_of(self._jobs)
        self._set_fields(_MEMORY, address + skipped, address_of(layout.layers), len(layout.layers))
        self._rows: Rows | None = None
        if shape.threads > 1:
            self._barrier = np.zeros(2, np.int64)
            self._jobs["barrier"] = address_of(self._barrier)
            self._jobs["yield_function"] = yield_address()
        self._weights_per_row = _WORK_PER_ROW + layout.parameters
        batches = max(1, WEIGHTS_PER_CALL // self._weights_per_row // CAPACITY)
        self.rows_per_prediction = batches * CAPACITY
        self._blocks: dict[int, list[Array]] = {}
        self.set_parameters([array for layer in layers for array in layer.parameters])
        for index, attribute, place in layout.constants:
            self._memory[place] = getattr(layers[index], attribute).ravel()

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
            self._run("predict", piece, address_of(outputs) + start * outputs.strides[0])
        return outputs

    def forget_rows(self) -> None:
        """Let go of the last rows, so that keeping this does not keep them in memory."""
        self._rows = None

    def _pieces(self, rows: Rows, order: Array | None) -> Iterator[tuple[int, Array]]:
        self._use(rows)
        size = self.rows_per_prediction
        count = rows.count if order is None else len(order)
        for start in range(0, count, size):
            stop = min(start + size, count)
            yield start, np.arange(start, stop) if order is None else order[start:stop]

    def _run(self, name: str, order: Array, last_argument: int) -> None:
        """Run one of `passes.py`'s entry points on every thread."""
        order = np.ascontiguousarray(order, np.int64)
        arguments = address_of(order), len(order), last_argument
        entry, jobs = self._code.functions[name], self._jobs_address
        if self.shape.threads == 1:
            in_table = entry(jobs, *arguments)
        else:
            calls = [partial(entry, jobs + start, *arguments) for start in self._job_starts]
            in_table = all(run_threads(calls, self._barrier))
        if not in_table:
            raise IndexError("the order names a row outside the table")

    def _prepare_to_learn(self, groups: Array) -> None:
        self._groups = groups
        self._set_fields(_GROUPS, address_of(groups), len(groups))
        self._memory[self._layout.one] = 1

    def _use(self, rows: Rows) -> None:
        if rows is self._rows:
            return
        if (
            rows.dtype != self._memory.dtype
            or rows.columns != self.shape.columns
            or rows.columns + rows.reach > self.shape.layers[0].fan_in
        ):
            raise ValueError("these rows are not the ones that this network takes")
        self._set_fields(_ROWS, *rows.job_fields)
        self._rows = rows

    def _set_fields(self, fields: Fields, *values: Any) -> None:
        """Set neighbouring fields in every thread's job."""
        for start in self._job_starts:
            fields.form.pack_into(self._job_bytes, start + fields.offset, *values)

    def _views(self, block: int) -> list[Array]:
        """Each parameter array's place in a block: weights, gradient or a moment."""
        if block not in self._blocks:
            memory = self._memory[block * self._layout.block :]
            self._blocks[block] = [
                np.ndarray(shape, memory.dtype, memory, offset, strides)
                for shape, offset, strides in self._layout.views
            ]
        return self._blocks[block]

    def _write(self, block: int, arrays: Sequence[Array]) -> None:
        for view, array in zip(self._views(block), arrays, strict=True):
            if array.shape != view.shape:
                raise ValueError(f"shape {array.shape} does not go with a layer's {view.shape}")
            view[...] = array

    def _read(self, block: int) -> list[Array]:
        return [view.copy() for view in self._views(block)]


def workspace_for(
    layers: Sequence[Layer], like: Rows, rows: int | None = None, threads: int | None = None
) -> Workspace:
    """To predict for `rows` rows at a time, or for as many as `like` has."""
    return Workspace(layers, shape_of(layers, like, rows or like.count, threads, None))


class Ensemble:
    """Networks that take the same rows, and all predict in one call of compiled code."""

    def __init__(
        self, networks: Sequence[Sequence[Layer]], like: Rows, rows: int, threads: int | None
    ) -> None:
        shapes = [shape_of(layers, like, rows, threads, None) for layers in networks]
        threads, self.units = max(shape.threads for shape in shapes), networks[0][-1].fan_out
        if any(layers[-1].fan_out != self.units for layers in networks):
            raise ValueError("these networks differ in their number of outputs")
        self._workspaces = [
            Workspace(layers, shape._replace(threads=threads))
            for layers, shape in zip(networks, shapes, strict=True)
        ]
        for own, following in pairwise(self._workspaces):
            own._jobs["next_job"] = np.add(following._jobs_address, following._job_starts)
        # Python is to see Ctrl-C as often as with one network.
        each = min(own.rows_per_prediction for own in self._workspaces)
        self.rows_per_prediction = each // len(networks)

    def outputs(self, rows: Rows, order: Array) -> Array:
        """(networks, rows, units), for the rows in `order`."""
        first = self._workspaces[0]
        if not rows is first._rows is self._workspaces[-1]._rows:
            for workspace in self._workspaces:
                workspace._use(rows)
        outputs = np.empty((len(self._workspaces), len(order), self.units), rows.dtype)
        first._run("predict", order, address_of(outputs))
        return outputs


def outputs_of(
    layers: Sequence[Layer], rows: Rows, order: Array | None = None, *, threads: int | None = None
) -> Array:
    """Run rows through a network's layers, or through the first few of them."""
    count = rows.count if order is None else len(order)
    return workspace_for(layers, rows, count, threads).outputs(rows, order)


@cache
def machine_code(itemsize: int, lanes: int) -> MachineCode:
    """The passes for one float type and vector width, checked against the NumPy reference."""

    def is_right(code: MachineCode) -> bool:
        return all(_agrees(code, *probe, itemsize, lanes) for probe in _probes(lanes))

    return load_machine_code([learn, predict], (8 * itemsize, lanes), is_right)


def _probes(lanes: int) -> list[tuple[Network, Optimiser]]:
    """Small networks of 3 numbers and 2 levels, whose widths need every size of tile."""
    draw: Any = partial(np.random.default_rng(0).uniform, -0.5, 0.5)
    (knots, steepness), (frequencies, phases) = draw((2, 3, 32)), draw((2, 3, 2))
    # Bins that lie end to end are searched, and the others are not.
    knots[0], steepness[0] = np.arange(-15.5, 16) / 16, 16
    mix, scales, wide = draw((3, 34, CURVES)) / 2, draw((3, 1 + CURVES)), 3 * lanes - 1
    embedding = Embedding(knots, steepness, frequencies, phases, mix, scales, passed=2)

    def dense(fan_in: int, fan_out: int, activation: str) -> Dense:
        return Dense(draw((fan_in, fan_out)), draw(fan_out), activation)

    embedded: list[Layer] = [embedding, dense(14, wide, "silu"), dense(wide, 1, "identity")]
    origins, steepness = draw((2, 3)) * 9
    asinh = Asinh(origins, steepness, 2)
    plain: list[Layer] = [asinh, dense(5, wide, "relu"), dense(wide, 2, "softmax")]
    return [
        # With so large an epsilon, Adam's step shows the size of a gradient as well as its sign.
        (network_of(embedded, "squared"), Optimiser("adam", 13, epsilon=0.01)),
        (network_of(plain, "log"), Optimiser("sgd", 13)),
    ]


def _agrees(
    code: MachineCode, network: Network, optimiser: Optimiser, itemsize: int, lanes: int
) -> bool:
    """Whether outputs and two steps of the optimiser are the reference's."""
    order = np.arange(13)  # Rows for a tall tile, a tile of four and a tile of one.
    numbers, levels = np.sin(np.arange(39.0)).reshape(13, 3), order % 2
    X = np.hstack([numbers, np.eye(2)[levels]])
    rows = Rows(numbers.astype(f"f{itemsize}"), levels, codes=levels[:, None])
    shape = shape_of(network.layers, rows, len(order), 1, lanes)._replace(learns=True)
    workspace = Workspace(network.layers, shape, code)
    actual, expected = [workspace.outputs(rows)], [network.forward(X)]
    workspace._prepare_to_learn(workspace._layout.groups)
    job, moments, rate = workspace._jobs[0], zero_moments(network, optimiser), 0.1
    job["loss"], job["optimiser"] = LOSS_CODES[network.loss_name], OPTIMISER_CODES[optimiser.name]
    job["batch"], job["rate"] = optimiser.batch_size, rate
    for name in ("momentum", "beta_2", "epsilon"):
        job[name] = getattr(optimiser, name)
    for step in (1, 2):
        workspace._run("learn", order, True)
        gradients = network.gradients(X, levels)
        update(network, gradients, optimiser, moments, rate=rate, step=step, batch_weight=len(X))
    pairs = zip(actual + workspace.parameters(), expected + arrays_of(network), strict=True)
    return all(np.abs(array - truth).max() < 1e-4 for array, truth in pairs)
