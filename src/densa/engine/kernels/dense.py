"""The dense layer.

Padding holds zeros in weights, outputs and deltas, so whole vectors are safe past `fan_out`.
After the `fan_in` inputs in a buffer come `sparse_inputs` more. A category code, or a stored entry
of a sparse matrix, picks one row of weights, so the zeros around it cost nothing.
"""

from typing import Any

import numpy as np

from densa.engine.kernels.activations import RELU
from densa.engine.kernels.matmul import (
    IF_GATE_POSITIVE,
    KEEP,
    RECTIFY,
    TIMES_GATE,
    Matrix,
    Product,
    add_weighted_rows,
    dots,
    multiply,
    multiply_outer,
)
from densa.engine.kernels.records import LayerKernels, Planner, Span, layer_record, share_of
from densa.engine.simd.compiler import kernel, small_kernel
from densa.engine.simd.values import Pointer, Record, array_at, floats_at
from densa.engine.simd.vectors import filled, lanes_of, load, load_first, store, total, widened
from densa.network.layers import Dense

# Rows of weights are `stride` apart, like rows of outputs. A single unit's weights are one row.
DENSE = layer_record("sparse_inputs weights bias")
# So many vectors of a row stay in registers while its sparse entries go by.
_HELD = 4


def _plan(planner: Planner, layer: np.void, index: int) -> None:
    shape = planner.shape
    _, fan_in, fan_out, activation, _ = shape.layers[index]
    hidden = index < len(shape.layers) - 1
    follows_padded_rows = index > 0 and layer["input_step"] == 1
    single = fan_out == 1 and follows_padded_rows and not hidden and activation != "softmax"
    if single := single and fan_in == layer["fan_in"]:
        layer["single_unit"] = layer["width"] = layer["stride"] = 1
    if hidden and shape.dropout:
        planner.dropout_layers += 1
        layer["dropout_key"] = planner.dropout_layers
    elif hidden and activation in ("identity", "relu") and not shape.online:
        # Only a dense layer's backward kernel can do without the slopes below it.
        layer["fused"] = shape.layers[index + 1].kind is Dense
    layer["sparse_inputs"] = fan_in - layer["fan_in"]
    square = follows_padded_rows and not single
    layer["weights"] = planner.parameter(
        (fan_in, fan_out), one_row=single, square=square, penalised=True
    )
    layer["bias"] = planner.parameter((fan_out,), one_row=True)


@small_kernel
def _forward(
    memory: Pointer, job: Record, layer: Record, inputs: Matrix, order: Any, span: Span
) -> None:
    if layer.sparse_inputs:
        _sparse_forward(memory, job, layer, order, span)
    if layer.single_unit:
        _single_unit_forward(memory, layer, span)
    else:
        multiply(_forward_product(memory, layer, inputs, span), memory + job.panel)


@small_kernel
def _backward(memory: Pointer, job: Record, layer: Record, below: Record, span: Span) -> None:
    if layer.single_unit:
        multiply_outer(_backward_product(memory, job, layer, below, span))
    elif below.step == 1:
        multiply(_backward_product(memory, job, layer, below, span), memory + job.panel)
    else:
        multiply(_transposed_backward_product(memory, job, layer, below, span), memory + job.panel)


@small_kernel
def _gradient(memory: Pointer, job: Record, layer: Record, order: Any, rows: int) -> None:
    if job.thread == 0:
        _row_gradients(memory, job, layer, rows)
    if not layer.single_unit:
        share = share_of(job, layer.fan_in + layer.sparse_inputs, 1)
        multiply(_gradient_product(memory, job, layer, rows, share), memory + job.panel)
        if layer.sparse_inputs:
            _sparse_gradient(memory, job, layer, order, rows, share)


KERNELS = LayerKernels(DENSE, _plan, _forward, _backward, _gradient, can_be_first=True)


@small_kernel
def _forward_product(memory: Pointer, layer: Record, inputs: Matrix, span: Span) -> Product:
    """(rows, fan_in) x (fan_in, fan_out) -> pre-activations, or if fused, outputs."""
    out = _rows_at(memory, layer.outputs, layer, span.first)
    return Product(
        inputs,
        _rows_at(memory, layer.weights, layer, 0),
        out if layer.sparse_inputs else Matrix(memory + layer.bias, 0, 1),
        out,
        span.stop - span.first,
        layer.fan_in,
        layer.fan_out,
        RECTIFY if layer.fused and layer.activation == RELU else KEEP,
        out.at,
    )


@kernel
def _single_unit_forward(memory: Pointer, layer: Record, span: Span) -> None:
    """One output unit: a dot product for each row. Buffers have rows to fill the last vector."""
    inputs, weights, out = memory + layer.inputs, memory + layer.weights, memory + layer.outputs
    width, stride, bias = layer.fan_in, layer.input_row, memory[layer.bias]
    for row in range(span.first, span.stop, lanes_of(memory)):
        store(out + row, dots(inputs + row * stride, stride, weights, width) + bias)


@small_kernel
def _backward_product(
    memory: Pointer, job: Record, layer: Record, below: Record, span: Span
) -> Product:
    """(rows, fan_out) x (fan_in, fan_out)' x the slopes below -> the deltas below."""
    gate, finish = below.slopes, TIMES_GATE
    if below.fused:
        gate, finish = below.outputs, IF_GATE_POSITIVE if below.activation == RELU else KEEP
    return Product(
        _rows_at(memory, layer.deltas, layer, span.first),
        Matrix(memory + layer.weights, 1, layer.stride),
        Matrix(memory + job.zeros, 0, 1),
        _rows_at(memory, below.deltas, below, span.first),
        span.stop - span.first,
        layer.fan_out,
        below.fan_out,
        finish,
        _rows_at(memory, gate, below, span.first).at,
    )


@small_kernel
def _transposed_backward_product(
    memory: Pointer, job: Record, layer: Record, below: Record, span: Span
) -> Product:
    """(fan_in, fan_out) x (rows, fan_out)' -> the (fan_in, rows) deltas of a linear layer below."""
    out = Matrix(memory + below.deltas + span.first, below.step, 1)
    return Product(
        Matrix(memory + layer.weights, layer.stride, 1),
        Matrix(memory + layer.deltas + span.first * layer.stride, 1, layer.stride),
        Matrix(memory + job.zeros, 0, 1),
        out,
        layer.fan_in,
        layer.fan_out,
        span.stop - span.first,
        KEEP,
        out.at,
    )


@small_kernel
def _gradient_product(
    memory: Pointer, job: Record, layer: Record, rows: int, share: Span
) -> Product:
    """(rows, fan_in)' x (rows, fan_out), added to the weight gradient's rows in `share`."""
    inputs = memory + layer.inputs + share.first * layer.input_step
    gradient = _rows_at(memory, job.block + layer.weights, layer, share.first)
    return Product(
        Matrix(inputs, layer.input_step, layer.input_row),
        _rows_at(memory, layer.deltas, layer, 0),
        gradient,
        gradient,
        max(0, min(share.stop, layer.fan_in) - share.first),
        rows,
        layer.fan_out,
        KEEP,
        gradient.at,
    )


@kernel
def _row_gradients(memory: Pointer, job: Record, layer: Record, rows: int) -> None:
    """Add to the gradients that are a single row: the bias's, and a single unit's weights'."""
    deltas, gradient = _rows_at(memory, layer.deltas, layer, 0), memory + job.block
    if not layer.single_unit:
        ones = Matrix(memory + job.one, 0, 0)
        add_weighted_rows(gradient + layer.bias, ones, deltas, rows, layer.width)
        return
    inputs = Matrix(memory + layer.inputs, layer.input_row, 1)
    add_weighted_rows(gradient + layer.weights, deltas, inputs, rows, layer.fan_in)
    sums = filled(memory, 0)
    for row in range(0, rows, lanes_of(memory)):
        sums += load_first(deltas.at + row, rows - row)
    gradient[layer.bias] += total(sums)


@kernel
def _sparse_forward(memory: Pointer, job: Record, layer: Record, order: Any, span: Span) -> None:
    """Start each row's pre-activations from the bias and the weights that it looks up."""
    columns = _in_registers(memory, layer)
    _look_up(widened(memory, _HELD), job, layer, order, span, Span(0, columns))
    _look_up(memory, job, layer, order, span, Span(columns, layer.width))


@small_kernel
def _look_up(
    memory: Pointer, job: Record, layer: Record, order: Any, span: Span, columns: Span
) -> None:
    entries, stride = array_at(job.entries, np.int32), layer.stride
    for column in range(columns.first, columns.stop, lanes_of(memory)):
        weights = memory + layer.weights + layer.fan_in * stride + column
        for row in range(span.first, span.stop):
            sums = load(memory + layer.bias + column)
            first, stop = _entries_of(job, order[row])
            for entry in range(first, stop):
                if entries[entry] >= 0:
                    sums += load(weights + entries[entry] * stride) * _value_of(memory, job, entry)
            store(memory + layer.outputs + row * stride + column, sums)


@kernel
def _sparse_gradient(
    memory: Pointer, job: Record, layer: Record, order: Any, rows: int, share: Span
) -> None:
    """Add each row's deltas to the gradient of the weights it looked up, within `share`."""
    columns = _in_registers(memory, layer)
    _scatter(widened(memory, _HELD), job, layer, order, rows, share, Span(0, columns))
    _scatter(memory, job, layer, order, rows, share, Span(columns, layer.width))


@small_kernel
def _scatter(
    memory: Pointer, job: Record, layer: Record, order: Any, rows: int, share: Span, columns: Span
) -> None:
    entries, stride = array_at(job.entries, np.int32), layer.stride
    least, limit = max(share.first - layer.fan_in, 0), share.stop - layer.fan_in
    for column in range(columns.first, columns.stop, lanes_of(memory)):
        gradient = memory + job.block + layer.weights + layer.fan_in * stride + column
        for row in range(rows):
            deltas = load(memory + layer.deltas + row * stride + column)
            first, stop = _entries_of(job, order[row])
            for entry in range(first, stop):
                if least <= entries[entry] < limit:
                    place = gradient + entries[entry] * stride
                    store(place, load(place) + deltas * _value_of(memory, job, entry))


@small_kernel
def _in_registers(memory: Pointer, layer: Record) -> int:
    """How many of a row's columns go `_HELD` vectors at a time."""
    return layer.width - layer.width % (_HELD * lanes_of(memory))


@small_kernel
def _entries_of(job: Record, row: int) -> tuple[int, int]:
    if job.entry_starts:
        starts = array_at(job.entry_starts, np.int64)
        return starts[row], starts[row + 1]
    return row * job.entries_per_row, (row + 1) * job.entries_per_row


@small_kernel
def _value_of(like: Pointer, job: Record, entry: int) -> float:
    return floats_at(job.entry_values, like)[entry] if job.entry_values else 1.0


@small_kernel
def _rows_at(memory: Pointer, place: int, layer: Record, first: int) -> Matrix:
    return Matrix(memory + place + first * layer.stride, layer.stride, 1)
