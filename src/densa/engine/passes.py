"""The two things Python asks of compiled code: learn from these rows, or answer for them.

Rows go through the network `capacity` at a time. A longer batch adds up its gradient over
several such runs, and over several calls, so memory and the time per call stay bounded.
Both entry points return 1, or 0 if `order` names a row outside the table.
"""

from typing import Any

import numpy as np

from densa.engine.activations import Span, activate, drop_units
from densa.engine.classic import is_classic, learn_classically
from densa.engine.compiler import kernel, small_kernel
from densa.engine.control import FLUSH_DENORMALS, float_mode, set_float_mode
from densa.engine.dense import (
    backward_product,
    forward_product,
    gradient_product,
    inputs_of,
    lone_forward,
    row_gradients,
)
from densa.engine.embedding import embed, embedding_blame, embedding_gradient
from densa.engine.gather import gather_numbers, gather_targets, in_sequence, table_rows
from densa.engine.lookups import lookups_forward, lookups_gradient
from densa.engine.losses import judge
from densa.engine.one_row import learn_from_row
from densa.engine.optimisers import begin_step, descend
from densa.engine.products import multiply
from densa.engine.records import GROUP, JOB, LAYER
from densa.engine.threads import meet, share_of
from densa.engine.tiles import Matrix
from densa.engine.values import Pointer, Record, array_at, first_pointer, floats_at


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
    if bits == 64 and count > 0 and is_classic(job, layers, groups):
        learn_classically(memory, job, layers, order)
        done = count
    while done < count:
        left = count - done
        rows = min(job.capacity, job.batch - job.rows_in_batch, left)
        coming, span = order.after(done), share_of(job, rows, lanes)
        job.batch_weight += _weight_of(memory, job, coming, rows)
        if span.first < span.stop:
            gather_numbers(memory, job, coming, span, left)
            gather_targets(memory, job, layers[-1], coming, span, job.smoothing)
            inputs = inputs_of(memory, layers[0], span)
            _forward(memory, job, layers, inputs, coming, span, job.dropout > 0)
            job.batch_loss += judge(memory, job, layers[-1], span)
        if not job.one_by_one:
            _backward(memory, job, layers, span)
            meet(job)
            _add_gradients(memory, job, layers, coming, rows)
        job.rows_in_batch += rows
        done += rows
        if job.rows_in_batch == job.batch or (ends and rows == left):
            _end_batch(memory, job, layers, groups)
        meet(job)
    set_float_mode(mode)
    return 1


def answer(
    bits: int, lanes: int, job_address: Any, order_address: Any, count: int, out: Any
) -> int:
    """Write the last layer's outputs at `out`, or if that is 0, their loss in the job."""
    job, memory, layers, order = _arguments(bits, lanes, job_address, order_address, count)
    if not _in_table(job, order):
        return 0
    mode, last, job.answered_loss = float_mode(memory), layers[-1], 0.0
    set_float_mode(mode | FLUSH_DENORMALS)
    mine = share_of(job, job.capacity, lanes)
    for done in range(0, count, job.capacity):
        coming, left = order.after(done), count - done
        span = Span(mine.first, min(mine.stop, left))
        if span.first >= span.stop:
            break
        inputs = inputs_of(memory, layers[0], span)
        if not job.line and in_sequence(coming, span):
            inputs = table_rows(memory, job, coming[span.first])
        else:
            gather_numbers(memory, job, coming, span, left)
        _forward(memory, job, layers, inputs, coming, span, False)
        if out:
            _copy_out(memory, last, span, floats_at(out, memory) + done * last.fan_out)
        else:
            gather_targets(memory, job, last, coming, span, 0.0)
            job.answered_loss += judge(memory, job, last, span)
    set_float_mode(mode)
    return 1


def _arguments(bits: int, lanes: int, job_address: Any, order_address: Any, count: int) -> Any:
    job = array_at(job_address, JOB)[0]
    memory = first_pointer(job.memory, bits, lanes)
    layers = array_at(job.layers, LAYER, job.layer_count)
    return job, memory, layers, array_at(order_address, np.int64, count)


@small_kernel
def _forward(
    memory: Pointer,
    job: Record,
    layers: Any,
    inputs: Matrix,
    order: Any,
    span: Span,
    dropping: bool,
) -> None:
    if job.line:
        embed(memory, job, span)
    for index in range(len(layers)):
        layer = layers[index]
        if index > 0:
            inputs = inputs_of(memory, layer, span)
        if layer.looked_up:
            lookups_forward(memory, job, layer, order, span)
        if layer.lone:
            lone_forward(memory, layer, span)
        else:
            multiply(forward_product(memory, layer, inputs, span), memory + job.panel)
        if not layer.fused:
            activate(memory, layer, span)
        if dropping and layer.dropped:
            drop_units(memory, job, layer, span)


@small_kernel
def _backward(memory: Pointer, job: Record, layers: Any, span: Span) -> None:
    for index in range(len(layers) - 1, 0, -1):
        product = backward_product(memory, job, layers[index], layers[index - 1], span)
        multiply(product, memory + job.panel)
    if job.line:
        multiply(embedding_blame(memory, job, layers[0], span), memory + job.panel)


@small_kernel
def _add_gradients(memory: Pointer, job: Record, layers: Any, order: Any, rows: int) -> None:
    if job.line:
        embedding_gradient(memory, job, rows, share_of(job, job.columns, 1))
    for index in range(len(layers)):
        layer = layers[index]
        if job.part == 0:
            row_gradients(memory, job, layer, rows)
        if layer.lone:
            continue
        share = share_of(job, layer.fan_in + layer.looked_up, 1)
        multiply(gradient_product(memory, job, layer, rows, share), memory + job.panel)
        if layer.looked_up:
            lookups_gradient(memory, job, layer, order, rows, share)


@small_kernel
def _end_batch(memory: Pointer, job: Record, layers: Any, groups: Any) -> None:
    """Update the weights, unless the batch's rows weigh nothing."""
    if job.batch_weight > 0:
        penalty = 0.0
        if job.one_by_one:
            penalty = learn_from_row(memory, job, layers, groups)
        else:
            rates = begin_step(job)
            for index in range(len(groups)):
                # The same share as this thread's of the gradient, so it need not wait.
                share = share_of(job, groups[index].rows, 1)
                penalty += descend(memory, job, groups[index], rates, share)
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
    strays, count = 0, job.row_count
    for index in range(len(order)):
        strays += (order[index] < 0) | (order[index] >= count)
    return strays == 0
