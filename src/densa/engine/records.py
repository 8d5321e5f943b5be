"""What Python tells the kernels: records of sizes, settings and places.

A place is an offset, in floats, into the workspace's one block of memory. Rows and threads
live outside it, and are named by address.
"""

from struct import Struct
from typing import Any, NamedTuple

import numpy as np

# Rows that go through the network together: enough to fill the tiles, few enough to stay cached.
CAPACITY = 256

IDENTITY, RELU, SIGMOID, TANH, SILU, EXP, SOFTMAX = range(7)
ACTIVATION_CODES = {
    "identity": IDENTITY,
    "relu": RELU,
    "sigmoid": SIGMOID,
    "tanh": TANH,
    "silu": SILU,
    "exp": EXP,
    "softmax": SOFTMAX,
}
LOG, SQUARED, POISSON = range(3)
LOSS_CODES = {"log": LOG, "squared": SQUARED, "poisson": POISSON}
SGD, MOMENTUM, NESTEROV, ADAM = range(4)
OPTIMISER_CODES = {"sgd": SGD, "momentum": MOMENTUM, "nesterov": NESTEROV, "adam": ADAM}


def _record(integers: str, floats: str = "") -> np.dtype:
    return np.dtype(
        [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()],
        align=True,
    )


# One parameter array: `rows` rows of `columns` numbers, `stride` apart. Its gradient and its
# two moments lie one, two and three times the job's `block` further on.
GROUP = _record("place rows columns stride penalised", "rate decay")

# One dense layer. `fan_in` inputs come from a buffer, and `looked_up` more from the rows' sparse
# part. Its weights, outputs, slopes and deltas all have rows of `width` floats, `stride` apart.
# A `lone` output unit has no padding: its weights are one row, and so are its outputs.
# A `fused` layer's activation is done inside the product, and stores no slopes.
LAYER = _record(
    "fan_in looked_up fan_out width stride lone activation fused dropped weights bias "
    "inputs input_row input_step outputs slopes deltas"
)

# Each thread has its own copy of the job.
JOB = _record(
    # Places, and the network as a whole.
    "memory layers layer_count groups group_count "
    "block zeros one panel gathered gathered_stride wanted emphasis capacity "
    # The embedding, if `line` is not 0: that is the stride of its buffers.
    "line ramps waves knots steepness frequencies phases wave_stride mix mix_stride "
    "scales scale_stride raw unscaled embedded embedded_deltas "
    # The rows: addresses, 0 for none, and their sizes.
    "row_count numbers columns entry_starts entries entry_values entries_per_row "
    "targets target_columns row_weights "
    # The threads.
    "part parts barrier give_way "
    # The optimiser, and how far the epoch has come.
    "one_by_one loss optimiser batch weights_scale_steps seed "
    "steps first_step rows_done rows_in_batch",
    "loss_sum penalty_sum batch_weight batch_loss rate rate_change dropout "
    "momentum beta_2 epsilon l2 smoothing answered_loss",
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
