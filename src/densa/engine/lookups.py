"""The first layer's sparse inputs. A category code, or a stored entry of a sparse matrix, picks
one row of weights, so the zeros around it cost nothing."""

from typing import Any

import numpy as np

from densa.engine.activations import Span
from densa.engine.compiler import kernel, small_kernel
from densa.engine.values import Pointer, Record, array_at, floats_at
from densa.engine.vectors import lanes_of, load, store


@kernel
def lookups_forward(memory: Pointer, job: Record, layer: Record, order: Any, span: Span) -> None:
    """Start each row's sums from the bias and the weights that it looks up."""
    weights = memory + layer.weights + layer.fan_in * layer.stride
    for row in range(span.first, span.stop):
        sums = memory + layer.outputs + row * layer.stride
        for column in range(0, layer.width, lanes_of(memory)):
            store(sums + column, load(memory + layer.bias + column))
        first, stop = _entries_of(job, order[row])
        for entry in range(first, stop):
            index = array_at(job.entries, np.int32)[entry]
            if index >= 0:
                _add_entry(sums, weights + index * layer.stride, layer.width, job, entry)


@kernel
def lookups_gradient(
    memory: Pointer, job: Record, layer: Record, order: Any, rows: int, share: Span
) -> None:
    """Add each row's deltas to the gradient of the weights it looked up, within `share`."""
    gradient, least = memory + job.block + layer.weights, max(share.first, layer.fan_in)
    for row in range(rows):
        deltas = memory + layer.deltas + row * layer.stride
        first, stop = _entries_of(job, order[row])
        for entry in range(first, stop):
            index = layer.fan_in + array_at(job.entries, np.int32)[entry]
            if least <= index < share.stop:
                _add_entry(gradient + index * layer.stride, deltas, layer.width, job, entry)


@small_kernel
def _entries_of(job: Record, row: int) -> tuple[int, int]:
    if job.entry_starts:
        starts = array_at(job.entry_starts, np.int64)
        return starts[row], starts[row + 1]
    return row * job.entries_per_row, (row + 1) * job.entries_per_row


@small_kernel
def _add_entry(out: Pointer, source: Pointer, width: int, job: Record, entry: int) -> None:
    value = floats_at(job.entry_values, out)[entry] if job.entry_values else 1.0
    for column in range(0, width, lanes_of(out)):
        store(out + column, load(out + column) + load(source + column) * value)
