"""The two entry points of compiled code: learn from these rows, and predict for them.

Rows go through the network in chunks of `capacity`. A longer batch adds up its gradient over
several chunks, and over several calls, so memory and the time per call stay bounded.
Both entry points return 1, or 0 if `order` names a row outside the table.
"""

from importlib import import_module
from typing import Any

import numpy as np

from densa.engine.kernels.activations import activate, apply_dropout
from densa.engine.kernels.dense import DENSE
from densa.engine.kernels.losses import loss_and_deltas
from densa.engine.kernels.matmul import Matrix
from densa.engine.kernels.online_sgd import is_sigmoid_sgd, learn_from_row, learn_sigmoid_sgd
from densa.engine.kernels.optimisers import begin_step, update_array
from densa.engine.kernels.records import GROUP, JOB, LAYER, LayerKernels, Span, share_of
from densa.engine.simd.compiler import kernel, small_kernel
from densa.engine.simd.cpu import (
    FLUSH_DENORMALS,
    atomic_increment,
    atomic_load,
    call_address,
    float_mode,
    set_float_mode,
)
from densa.engine.simd.values import Pointer, Record, array_at, first_pointer, floats_at, viewed_as
from densa.engine.simd.vectors import CACHE_LINE_BYTES, lanes_of, load, load_first, prefetch, store
from densa.network.layers import LAYER_KINDS

# Each of the reference's kinds of layer has its `KERNELS` in the file of its name, as in dense.py.
# A kind's position is its code, and the loops over this table unroll.
LAYER_KERNELS: dict[type, LayerKernels] = {
    kind: import_module(f"densa.engine.kernels.{name}").KERNELS
    for name, kind in LAYER_KINDS.items()
}

# Shuffled rows miss the cache, so each is prefetched this many rows early.
_AHEAD = 12
# A table of fewer numbers stays in the cache.
_CACHED = 32_768
_SPINS_BEFORE_YIELDING = 2_000


def learn(
    bits: int, lanes: int, job_address: Any, order_address: Any, count: int, ends: int
) -> int:
    """Train on the rows in `order`. If the epoch `ends` there, so does the last batch."""
    job, memory, layers, order = _arguments(bits, lanes, job_address, order_address, count)
    groups = array_at(job.groups, GROUP, job.group_count)
    if not _in_table(job, order):
        return 0
    mode, done = float_mode(memory), 0
    set_float_mode(mode | FLUSH_DENORMALS)
    if count > 0 and is_sigmoid_sgd(bits, job, layers, groups):
        learn_sigmoid_sgd(memory, job, _dense_layers(job), groups, order)
        done = count
    while done < count:
        left = count - done
        rows = min(job.capacity, job.batch - job.rows_in_batch, left)
        upcoming, span = order.after(done), share_of(job, rows, lanes)
        job.batch_weight += _weight_of(memory, job, upcoming, rows)
        if span.first < span.stop:
            _gather_numbers(memory, job, upcoming, span, left)
            _gather_targets(memory, job, layers[-1], upcoming, span, job.smoothing)
            _forward(memory, job, layers, upcoming, span, True)
            job.batch_loss += loss_and_deltas(memory, job, layers[-1], span)
        if not job.online:
            _backward(memory, job, layers, span)
            _barrier(job)
            _add_gradients(memory, job, layers, upcoming, rows)
        job.rows_in_batch += rows
        done += rows
        if job.rows_in_batch == job.batch or (ends and rows == left):
            _end_batch(memory, job, groups)
        _barrier(job)
    set_float_mode(mode)
    return 1


def predict(
    bits: int, lanes: int, job_address: Any, order_address: Any, count: int, out: Any
) -> int:
    """Write the last layer's outputs at `out`, and after them those of each next job's network.
    If `out` is 0, write their loss in the job."""
    job, memory, _, order = _arguments(bits, lanes, job_address, order_address, count)
    if not _in_table(job, order):
        return 0
    mode = float_mode(memory)
    set_float_mode(mode | FLUSH_DENORMALS)
    while job_address:
        job, memory, layers, order = _arguments(bits, lanes, job_address, order_address, count)
        _predict(memory, job, layers, order, out)
        job_address, out = job.next_job, out + count * layers[-1].fan_out * (bits // 8)
    set_float_mode(mode)
    return 1


@small_kernel
def _predict(memory: Pointer, job: Record, layers: Any, order: Any, out: Any) -> None:
    count, last, job.forward_loss = len(order), layers[-1], 0.0
    share = share_of(job, job.capacity, lanes_of(memory))
    for done in range(0, count, job.capacity):
        upcoming, left = order.after(done), count - done
        span = Span(share.first, min(share.stop, left))
        if span.first >= span.stop:
            break
        _gather_numbers(memory, job, upcoming, span, left)
        _forward(memory, job, layers, upcoming, span, False)
        if out:
            _copy_out(memory, last, span, floats_at(out, memory) + done * last.fan_out)
        else:
            _gather_targets(memory, job, last, upcoming, span, 0.0)
            job.forward_loss += loss_and_deltas(memory, job, last, span)


def _arguments(bits: int, lanes: int, job_address: Any, order_address: Any, count: int) -> Any:
    job = array_at(job_address, JOB)[0]
    memory = first_pointer(job.memory, bits, lanes)
    layers = array_at(job.layers, LAYER, job.layer_count)
    return job, memory, layers, array_at(order_address, np.int64, count)


def _dense_layers(job: Record) -> Any:
    return array_at(job.layers, DENSE, job.layer_count)


@small_kernel
def _forward(
    memory: Pointer, job: Record, layers: Any, order: Any, span: Span, learning: bool
) -> None:
    for index in range(len(layers)):
        layer = layers[index]
        first = memory + layer.inputs + span.first * layer.input_row
        inputs = Matrix(first, layer.input_row, layer.input_step)
        for code, kind in enumerate(LAYER_KERNELS.values()):
            if layer.kind == code:
                kind.forward(memory, job, viewed_as(layer, kind.record), inputs, order, span)
        if not layer.fused:
            activate(memory, layer, span, learning)
        if learning and job.dropout > 0 and layer.dropout_key:
            apply_dropout(memory, job, layer, span)


@small_kernel
def _backward(memory: Pointer, job: Record, layers: Any, span: Span) -> None:
    for index in range(len(layers) - 1, 0, -1):
        layer, below = layers[index], layers[index - 1]
        for code, kind in enumerate(LAYER_KERNELS.values()):
            if kind.backward and layer.kind == code:
                kind.backward(memory, job, viewed_as(layer, kind.record), below, span)


@small_kernel
def _add_gradients(memory: Pointer, job: Record, layers: Any, order: Any, rows: int) -> None:
    for index in range(len(layers)):
        layer = layers[index]
        for code, kind in enumerate(LAYER_KERNELS.values()):
            if kind.gradient and layer.kind == code:
                kind.gradient(memory, job, viewed_as(layer, kind.record), order, rows)


@small_kernel
def _end_batch(memory: Pointer, job: Record, groups: Any) -> None:
    """Update the weights, unless the batch's rows weigh nothing."""
    if job.batch_weight > 0:
        penalty = 0.0
        if job.online:
            penalty = learn_from_row(memory, job, _dense_layers(job), groups)
        else:
            rates = begin_step(job)
            for index in range(len(groups)):
                # The same share as this thread's of the gradient, so it need not wait.
                share = share_of(job, groups[index].rows, 1)
                penalty += update_array(memory, job, groups[index], rates, share)
        job.loss_sum += job.batch_loss / job.batch_weight * job.rows_in_batch
        job.penalty_sum += penalty * job.rows_in_batch
    job.rows_done += job.rows_in_batch
    job.rows_in_batch, job.batch_weight, job.batch_loss = 0, 0.0, 0.0


@small_kernel
def _weight_of(memory: Pointer, job: Record, order: Any, rows: int) -> float:
    if job.weights_scale_steps or not job.row_weights:
        return float(rows)
    weights, result = floats_at(job.row_weights, memory), 0.0
    for row in range(rows):
        result += weights[order[row]]
    return result


@small_kernel
def _copy_out(memory: Pointer, layer: Record, span: Span, out: Pointer) -> None:
    outputs, stride, units = memory + layer.outputs, layer.stride, layer.fan_out
    for row in range(span.first, span.stop):
        for unit in range(units):
            out[row * units + unit] = outputs[row * stride + unit]


@kernel
def _in_table(job: Record, order: Any) -> bool:
    outside, count = 0, job.row_count
    for index in range(len(order)):
        outside += (order[index] < 0) | (order[index] >= count)
    return outside == 0


@kernel
def _barrier(job: Record) -> None:
    """Wait until every thread has come this far."""
    if job.threads == 1:
        return
    everyone, spins = (atomic_increment(job.barrier) // job.threads + 1) * job.threads, 0
    while atomic_load(job.barrier) < everyone and not atomic_load(job.barrier + 8):
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            call_address(job.yield_function)


# Rows come from the table into padded buffers.


@kernel
def _gather_numbers(memory: Pointer, job: Record, order: Any, span: Span, known: int) -> None:
    """`order` names the table's row for each buffer row, and is readable up to `known`."""
    numbers, columns, lanes = floats_at(job.numbers, memory), job.columns, lanes_of(memory)
    whole = columns // lanes * lanes
    line, far = CACHE_LINE_BYTES * 8 // memory.bits, job.row_count * columns > _CACHED
    buffer, stride = memory + job.gathered, job.gathered_stride
    for row in range(span.first, span.stop):
        if far:
            upcoming = numbers + order[min(row + _AHEAD, known - 1)] * columns
            for column in range(0, columns + line - 1, line):
                prefetch(upcoming + column)
        source, out = numbers + order[row] * columns, buffer + row * stride
        for column in range(0, whole, lanes):
            store(out + column, load(source + column))
        if whole < columns:
            store(out + whole, load_first(source + whole, columns - whole))


@kernel
def _gather_targets(
    memory: Pointer, job: Record, output: Record, order: Any, span: Span, smoothing: float
) -> None:
    """Lay out the targets like the outputs, and the row weights beside them."""
    targets, columns = floats_at(job.targets, memory), job.target_columns
    weights, weight_buffer = floats_at(job.row_weights, memory), memory + job.gathered_weights
    target_buffer, stride, units = memory + job.gathered_targets, output.stride, output.fan_out
    floor = smoothing / max(units, 2)
    for row in range(span.first, span.stop):
        weight_buffer[row] = weights[order[row]] if job.row_weights else 1.0
    if units == 1:
        for row in range(span.first, span.stop):
            target_buffer[row * stride] = targets[order[row]] * (1 - smoothing) + floor
        return
    for row in range(span.first, span.stop):
        source, out = targets + order[row] * columns, target_buffer + row * stride
        for column in range(0, units, lanes_of(memory)):
            if columns == units:
                store(out + column, load_first(source + column, units - column))
            else:
                store(out + column, floor)
        if columns < units:
            out[int(source[0])] = 1 - smoothing + floor
