"""Activations with their derivatives, and dropout."""

from collections.abc import Callable
from typing import Any

from densa.engine.kernels.records import Span
from densa.engine.simd.compiler import kernel, small_kernel
from densa.engine.simd.values import Pointer, Record, Vector
from densa.engine.simd.vectors import (
    at_least,
    at_most,
    exp,
    filled,
    first_lanes,
    lanes_of,
    largest,
    load,
    sigmoid,
    store,
    tanh,
    total,
    where_positive,
    widened,
)
from densa.network.activations import ACTIVATIONS, BEND

ACTIVATION_CODES = {name: code for code, name in enumerate(ACTIVATIONS)}
IDENTITY, RELU, SIGMOID, SOFTMAX = (
    ACTIVATION_CODES[name] for name in ("identity", "relu", "sigmoid", "softmax")
)


def _sigmoid(z: Vector) -> tuple[Vector, Vector]:
    output = sigmoid(z)
    return output, output * (1 - output)


def _tanh(z: Vector) -> tuple[Vector, Vector]:
    output = tanh(z)
    return output, 1 - output * output


def _silu(z: Vector) -> tuple[Vector, Vector]:
    gate = sigmoid(z)
    output = z * gate
    return output, gate + output * (1 - gate)


def _smelu(z: Vector) -> tuple[Vector, Vector]:
    slope = at_most(at_least(z * (0.5 / BEND) + 0.5, 0), 1)
    return slope * slope * BEND + (at_least(z, BEND) - 1.25 * BEND), slope


# For each of the reference's activations but softmax: pre-activations -> outputs, derivatives.
ELEMENTWISE: dict[str, Callable[[Vector], tuple[Vector, Vector]]] = {
    "identity": lambda z: (z, z.like(1)),
    "relu": lambda z: (at_least(z, 0), where_positive(z, z.like(1))),
    "sigmoid": _sigmoid,
    "tanh": _tanh,
    "silu": _silu,
    "smelu": _smelu,
    "exp": lambda z: (exp(z),) * 2,
}


@small_kernel
def lines_of(layer: Record, span: Span) -> tuple[int, int, int]:
    """A layer's outputs for some rows as (offset, lines, numbers in each line).

    A single unit's outputs are one line, so that a vector holds several rows' outputs.
    """
    rows = span.stop - span.first
    if layer.single_unit:
        return span.first, 1, rows
    return span.first * layer.stride, rows, layer.fan_out


@kernel
def activate(memory: Pointer, layer: Record, span: Span, learning: bool) -> None:
    """Turn pre-activations into outputs in place, and if `learning`, store their derivatives."""
    offset, lines, count = lines_of(layer, span)
    kind, lanes, stride = layer.activation, lanes_of(memory), layer.stride
    outputs, to_slopes = memory + layer.outputs + offset, layer.slopes - layer.outputs
    if kind == SOFTMAX:
        for line in range(lines):
            _softmax(outputs + line * stride, count)
        return
    if count == stride and count % lanes == 0:  # Lines with nothing between them are one.
        lines, count = 1, lines * count
    last, in_fours = (count - 1) // lanes * lanes, count // (4 * lanes) * (4 * lanes)
    _activate_lines(kind, widened(outputs, 4), lines, stride, in_fours, to_slopes, learning)
    _activate_lines(kind, outputs + in_fours, lines, stride, count - in_fours, to_slopes, learning)
    # The sigmoid of 0 is a half, but padding must stay 0.
    for line in range(lines if count % lanes else 0):
        place = outputs + line * stride + last
        store(place, first_lanes(load(place), count - last, 0))


@small_kernel
def _activate_lines(
    kind: int, outputs: Pointer, lines: int, stride: int, count: int, to_slopes: int, learning: bool
) -> None:
    for name, code in ACTIVATION_CODES.items():
        if code != SOFTMAX and kind == code and count > 0:
            for line in range(lines):
                for place in range(line * stride, line * stride + count, lanes_of(outputs)):
                    output, slope = ELEMENTWISE[name](load(outputs + place))
                    store(outputs + place, output)
                    if learning:
                        store(outputs + to_slopes + place, slope)


@small_kernel
def _softmax(logits: Pointer, count: int) -> None:
    lanes = lanes_of(logits)
    maxima = filled(logits, logits[0])
    for column in range(0, count, lanes):
        maxima = at_least(first_lanes(load(logits + column), count - column, maxima), maxima)
    maximum, sums = largest(maxima), filled(logits, 0)
    for column in range(0, count, lanes):
        exponentials = first_lanes(exp(load(logits + column) - maximum), count - column, 0)
        store(logits + column, exponentials)
        sums += exponentials
    denominator = total(sums)
    for column in range(0, count, lanes):
        store(logits + column, load(logits + column) / denominator)


@kernel
def apply_dropout(memory: Pointer, job: Record, layer: Record, span: Span) -> None:
    """Zero a random share of the outputs, and scale up the rest to keep the mean.

    The draw is a hash of the seed, step, layer, row and unit. So it has no state to save, and
    is the same whatever the threads or the vector width.
    """
    threshold, scale = int(job.dropout * 2**24), 1 / (1 - job.dropout)
    step_key = _hash(_hash(job.seed + job.steps) + layer.dropout_key)
    outputs, slopes, width = memory + layer.outputs, memory + layer.slopes, layer.width
    for row in range(span.first, span.stop):
        key, offset = _hash(step_key + job.rows_in_batch + row), row * layer.stride
        for column in range(0, width, lanes_of(memory)):
            mask = _mask(filled(memory, scale), key + column, threshold)
            store(outputs + offset + column, load(outputs + offset + column) * mask)
            store(slopes + offset + column, load(slopes + offset + column) * mask)


@small_kernel
def _hash(key: int) -> int:
    key *= 0x2545F4914F6CDD1D
    key = (key ^ (key >> 32)) * 0x2545F4914F6CDD1D
    return key ^ (key >> 29)


def _mask(scale: Vector, key: Any, threshold: Any) -> Vector:
    bits = (scale.lane_numbers() + key) * 0x2C1B3C6D
    bits = (bits ^ (bits >> 15)) * 0x297A2D39
    return (((bits >> 8) & 0xFFFFFF) < threshold).choose(0, scale)
