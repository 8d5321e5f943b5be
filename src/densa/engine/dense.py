"""A dense layer: forward, blame for the layer below, and its own gradient.

Padding holds zeros in weights, outputs and deltas, so whole vectors are safe past `fan_out`.
"""

from densa.engine.activations import Span
from densa.engine.compiler import kernel, small_kernel
from densa.engine.products import add_weighted_rows, dot, dots
from densa.engine.records import RELU
from densa.engine.tiles import IF_GATE_POSITIVE, KEEP, RECTIFY, TIMES_GATE, Matrix, Product
from densa.engine.values import Pointer, Record
from densa.engine.vectors import filled, lanes_of, load_first, store, total


@small_kernel
def rows_at(memory: Pointer, place: int, layer: Record, first: int) -> Matrix:
    return Matrix(memory + place + first * layer.stride, layer.stride, 1)


@small_kernel
def padded(count: int, like: Pointer) -> int:
    return (count + lanes_of(like) - 1) // lanes_of(like) * lanes_of(like)


@small_kernel
def inputs_of(memory: Pointer, layer: Record, span: Span) -> Matrix:
    first = memory + layer.inputs + span.first * layer.input_row
    return Matrix(first, layer.input_row, layer.input_step)


@small_kernel
def forward_product(memory: Pointer, layer: Record, inputs: Matrix, span: Span) -> Product:
    """(rows, fan_in) x (fan_in, fan_out) -> sums; outputs already, if the layer is fused."""
    out = rows_at(memory, layer.outputs, layer, span.first)
    return Product(
        inputs,
        rows_at(memory, layer.weights, layer, 0),
        out if layer.looked_up else Matrix(memory + layer.bias, 0, 1),
        out,
        span.stop - span.first,
        layer.fan_in,
        layer.fan_out,
        RECTIFY if layer.fused and layer.activation == RELU else KEEP,
        out.at,
    )


@kernel
def lone_forward(memory: Pointer, layer: Record, span: Span) -> None:
    """One output unit: a dot product for each row."""
    inputs, weights, sums = memory + layer.inputs, memory + layer.weights, memory + layer.outputs
    width, stride, bias = padded(layer.fan_in, memory), layer.input_row, memory[layer.bias]
    rest = span.stop - (span.stop - span.first) % lanes_of(memory)
    for row in range(span.first, rest, lanes_of(memory)):
        store(sums + row, dots(inputs + row * stride, stride, weights, width) + bias)
    for row in range(rest, span.stop):
        sums[row] = dot(inputs + row * stride, weights, width) + bias


@small_kernel
def backward_product(
    memory: Pointer, job: Record, layer: Record, below: Record, span: Span
) -> Product:
    """(rows, fan_out) x (fan_in, fan_out)' x the slopes below -> the deltas below."""
    gate, finish = below.slopes, TIMES_GATE
    if below.fused:
        gate, finish = below.outputs, IF_GATE_POSITIVE if below.activation == RELU else KEEP
    return Product(
        rows_at(memory, layer.deltas, layer, span.first),
        Matrix(memory + layer.weights, 1, layer.stride),
        Matrix(memory + job.zeros, 0, 1),
        rows_at(memory, below.deltas, below, span.first),
        span.stop - span.first,
        layer.fan_out,
        below.fan_out,
        finish,
        rows_at(memory, gate, below, span.first).at,
    )


@small_kernel
def gradient_product(
    memory: Pointer, job: Record, layer: Record, rows: int, share: Span
) -> Product:
    """(rows, fan_in)' x (rows, fan_out), added to the weight gradient's rows in `share`."""
    inputs = memory + layer.inputs + share.first * layer.input_step
    gradient = rows_at(memory, job.block + layer.weights, layer, share.first)
    return Product(
        Matrix(inputs, layer.input_step, layer.input_row),
        rows_at(memory, layer.deltas, layer, 0),
        gradient,
        gradient,
        max(0, min(share.stop, layer.fan_in) - share.first),
        rows,
        layer.fan_out,
        KEEP,
        gradient.at,
    )


@kernel
def row_gradients(memory: Pointer, job: Record, layer: Record, rows: int) -> None:
    """Add to the gradients that are a single row: the bias's, and a lone unit's weights'."""
    deltas, gradient = rows_at(memory, layer.deltas, layer, 0), memory + job.block
    if not layer.lone:
        ones = Matrix(memory + job.one, 0, 0)
        add_weighted_rows(gradient + layer.bias, ones, deltas, rows, layer.width)
        return
    inputs = Matrix(memory + layer.inputs, layer.input_row, 1)
    add_weighted_rows(gradient + layer.weights, deltas, inputs, rows, layer.fan_in)
    sums = filled(memory, 0)
    for row in range(0, rows, lanes_of(memory)):
        sums += load_first(deltas.at + row, rows - row)
    gradient[layer.bias] += total(sums)
