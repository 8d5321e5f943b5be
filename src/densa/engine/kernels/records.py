"""What Python tells the kernels: records of sizes, settings and places, and a planner of places.

A place is an offset, in floats, into the workspace's one block of memory. Rows and threads
live outside it, and are named by address.
"""

import math
from collections.abc import Callable
from struct import Struct
from typing import Any, NamedTuple

import numpy as np

from densa.engine.simd.compiler import small_kernel
from densa.engine.simd.values import Record
from densa.engine.simd.vectors import CACHE_LINE_BYTES

# The most rows in a chunk, which go through the network together: enough to fill the tiles of a
# product, few enough to stay cached.
CAPACITY = 256


def record(integers: str, floats: str = "") -> np.dtype:
    return np.dtype(
        [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()],
        align=True,
    )


# One parameter array: `rows` rows of `columns` numbers, `stride` apart. Its gradient and its
# two moments lie one, two and three times the job's `block` further on; any bounds, five and six.
GROUP = record("place rows columns stride penalised", "rate decay")

# What every layer has, whatever its kind.
_LAYER_FIELDS = (
    # Codes, and the units in buffers. Sparse inputs are in no buffer, and are not counted.
    "kind activation fan_in fan_out "
    # Input (row, i) is at `inputs + row * input_row + i * input_step`.
    "inputs input_row input_step "
    # Outputs, slopes (the activation's derivatives) and deltas (the gradient of pre-activations)
    # are likewise `stride` and `step` apart. Rows are padded with zeros to `width`.
    "outputs slopes deltas stride step width "
    # A `single_unit` layer has no padding, so a vector holds several rows' outputs.
    # A `fused` layer's forward kernel does its activation, and stores no slopes.
    # `dropout_key` tells apart the layers that have dropout, and is 0 for the rest.
    "single_unit fused dropout_key "
)
_LAYER_BYTES = 8 * 40


def layer_record(own_fields: str) -> np.dtype:
    """A kind's record. All have one size and start alike, so one array holds a whole network."""
    names = (_LAYER_FIELDS + own_fields).split()
    return np.dtype({"names": names, "formats": ["i8"] * len(names), "itemsize": _LAYER_BYTES})


LAYER = layer_record("")

# Each thread has its own copy of the job.
JOB = record(
    # Places, and the network as a whole.
    "memory layers layer_count groups group_count "
    "capacity block zeros one panel gathered gathered_stride gathered_targets gathered_weights "
    # The rows: addresses, 0 for none, and their sizes.
    "row_count numbers columns entry_starts entries entry_values entries_per_row "
    "targets target_columns row_weights "
    # The threads, and the address of this thread's job for an ensemble's next network, or 0.
    "thread threads barrier yield_function next_job "
    # The optimiser, and how far the epoch has come. `online`: dense layers step after every row.
    "bounded online loss optimiser batch weights_scale_steps seed "
    "steps first_step rows_done rows_in_batch",
    "loss_sum penalty_sum batch_weight batch_loss rate rate_change dropout "
    "momentum beta_2 epsilon l2 smoothing forward_loss",
)


class Fields(NamedTuple):
    """Neighbouring fields of a job. Packing them takes a tenth of the time of NumPy's indexing."""

    form: Struct
    offset: int


def job_fields(first: str, last: str) -> Fields:
    fields: Any = JOB.fields
    start, stop = fields[first][1], fields[last][1]
    kinds = [kind.kind for kind, offset in fields.values() if start <= offset <= stop]
    return Fields(Struct("".join("d" if kind == "f" else "q" for kind in kinds)), start)


class Span(NamedTuple):
    """Consecutive rows: the first, and one past the last."""

    first: int
    stop: int


@small_kernel
def share_of(job: Record, count: int, unit: int) -> Span:
    """This thread's share of `count` things, which starts at a multiple of `unit`."""
    if job.threads == 1:
        return Span(0, count)
    each = (count + job.threads * unit - 1) // (job.threads * unit) * unit
    return Span(min(count, job.thread * each), min(count, (job.thread + 1) * each))


class LayerShape(NamedTuple):
    kind: type
    fan_in: int
    fan_out: int
    activation: str
    parameters: tuple[tuple[int, ...], ...]


class WorkspaceShape(NamedTuple):
    """All that a layout depends on."""

    layers: tuple[LayerShape, ...]
    columns: int
    itemsize: int
    lanes: int
    capacity: int
    threads: int
    learns: bool = False
    bounded: bool = False
    dropout: bool = False
    online: bool = False  # Batches of one row, which take the kernels of `online_sgd.py`.


class Planner:
    """Hands out places in a workspace's memory."""

    def __init__(self, shape: WorkspaceShape) -> None:
        self.shape, self.size = shape, 0
        self.line = max(CACHE_LINE_BYTES // shape.itemsize, shape.lanes)
        self.capacity = self.padded(shape.capacity)
        self.groups: list[tuple[int, int, int, int, bool]] = []
        # For each parameter array: its shape, and its offset and strides in bytes.
        self.views: list[tuple[tuple[int, ...], int, tuple[int, ...]]] = []
        self.buffers: list[tuple[np.void, str, int]] = []
        self.constants: list[tuple[int, np.void, str, int]] = []
        self.dropout_layers = 0
        # The least size of the job's `panel`, which a layer may use as scratch between products.
        self.panel_vectors = 0

    def padded(self, count: int) -> int:
        return -(-count // self.shape.lanes) * self.shape.lanes

    def stride(self, count: int) -> int:
        # Rows a multiple of four cache lines apart would crowd into a few of the cache's sets.
        width = self.padded(count)
        return width + self.line if width % (4 * self.line) == 0 else width

    def take(self, count: int) -> int:
        place = self.size
        self.size += -(-count // self.line) * self.line
        return place

    def parameter(
        self,
        sizes: tuple[int, ...],
        *,
        one_row: bool = False,
        square: bool = False,
        penalised: bool = False,
    ) -> int:
        """Make room for an array. A matrix that is read in `square`s has its rows padded too."""
        rows = 1 if one_row else sizes[0]
        columns = math.prod(sizes) // rows
        stride = self.stride(columns)
        place = self.take((self.padded(rows) if square else rows) * stride)
        self.groups.append((place, rows, columns, stride, penalised))
        steps = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        steps[0] = steps[0] if one_row else stride
        itemsize = self.shape.itemsize
        self.views.append((sizes, place * itemsize, tuple(step * itemsize for step in steps)))
        return place

    def buffer(self, layer: np.void, field: str, size: int) -> None:
        """Ask for room after all parameters. Its place will be written in the layer's `field`."""
        self.buffers.append((layer, field, size))

    def constant(self, index: int, layer: np.void, field: str, size: int) -> None:
        """A buffer that is filled from the NumPy layer's attribute of the same name."""
        self.buffer(layer, field, size)
        self.constants.append((index, layer, field, size))


class LayerKernels(NamedTuple):
    """All that the engine knows of one kind of layer. Each function gets `layer` as a `record`."""

    record: np.dtype
    # (planner, layer, index): place the parameters, in the NumPy layer's order, and any buffers.
    plan: Callable[[Planner, np.void, int], None]
    # (memory, job, layer, inputs, order, span): store pre-activations in `layer.outputs`.
    forward: Callable[..., None]
    # (memory, job, layer, below, span): store `below.deltas`. None if the layer is always first.
    backward: Callable[..., None] | None
    # (memory, job, layer, order, rows): add to the gradients, for this thread's `share_of` each
    # parameter array's rows. None if the layer has no parameters.
    gradient: Callable[..., None] | None
    # Whether it can be first or follow an embedding, where inputs may be sparse or transposed.
    can_be_first: bool = False
