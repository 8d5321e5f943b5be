"""The embedding of numbers.

It works on one number at a time, with a row in each lane. So its buffers are transposed: they hold
a line of rows for each number, or for each of its four outputs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from densa.engine.kernels.matmul import Matrix
from densa.engine.kernels.records import LayerKernels, Planner, Span, layer_record, share_of
from densa.engine.simd.compiler import kernel, small_kernel
from densa.engine.simd.values import Pointer, Record, Vector
from densa.engine.simd.vectors import (
    at_least,
    at_most,
    cos_turns,
    filled,
    first_lanes,
    lanes_of,
    load,
    load_square,
    sin_turns,
    sqrt,
    store,
    total,
    totals,
    transpose_square,
)
from densa.network.layers import CLIP, CURVES

assert CURVES == 3, "the kernels keep one register for each curve"
_OUTPUTS = 1 + CURVES
_TURN = 2 * math.pi

# `raw` holds the numbers, transposed, and `unscaled` the outputs before their scales.
EMBEDDING = layer_record(
    "knot_count frequency_count knots steepness frequencies phases frequency_stride "
    "mix mix_stride scales scale_stride raw unscaled"
)


def _plan(planner: Planner, layer: np.void, index: int) -> None:
    (numbers, periodic), _, (_, features, _), _ = planner.shape.layers[index].parameters
    if index > 0 or numbers != layer["fan_in"]:
        raise ValueError("an embedding must take every number of the table, and no more")
    line = planner.stride(planner.capacity)
    layer["fan_out"], layer["fused"] = numbers * _OUTPUTS, True
    layer["stride"], layer["step"] = 1, line
    layer["knot_count"], layer["frequency_count"] = features - periodic, periodic
    layer["frequencies"] = planner.parameter((numbers, periodic))
    layer["phases"] = planner.parameter((numbers, periodic))
    layer["mix"] = planner.parameter((numbers, features, CURVES))
    layer["scales"] = planner.parameter((numbers, _OUTPUTS))
    layer["frequency_stride"] = planner.stride(periodic)
    layer["mix_stride"] = planner.stride(features * CURVES)
    layer["scale_stride"] = planner.stride(_OUTPUTS)
    for field in ("knots", "steepness"):
        planner.constant(index, layer, field, numbers * (features - periodic))
    planner.buffer(layer, "raw", planner.padded(numbers) * line)
    planner.buffer(layer, "unscaled", numbers * _OUTPUTS * line)
    # The gradient keeps a vector there for each parameter of one number.
    planner.panel_vectors = (2 + CURVES) * features + planner.shape.lanes


class NumberView(NamedTuple):
    """One number's parameters and lines. Add the job's `block` to a parameter for its gradient."""

    knots: Pointer
    steepness: Pointer
    frequencies: Pointer
    phases: Pointer
    mix: Pointer
    scales: Pointer
    raw: Pointer
    unscaled: Pointer
    outputs: Pointer
    deltas: Pointer


@small_kernel
def _number(memory: Pointer, layer: Record, index: int) -> NumberView:
    lines = memory + index * _OUTPUTS * layer.step
    periodic = memory + index * layer.frequency_stride
    return NumberView(
        memory + layer.knots + index * layer.knot_count,
        memory + layer.steepness + index * layer.knot_count,
        periodic + layer.frequencies,
        periodic + layer.phases,
        memory + layer.mix + index * layer.mix_stride,
        memory + layer.scales + index * layer.scale_stride,
        memory + layer.raw + index * layer.step,
        lines + layer.unscaled,
        lines + layer.outputs,
        lines + layer.deltas,
    )


@small_kernel
def _piecewise_linear(raw: Vector, knot: float, steepness: float) -> Vector:
    return at_most(at_least((raw - knot) * steepness, -0.5), 0.5)


@kernel
def _forward(
    memory: Pointer, job: Record, layer: Record, inputs: Matrix, order: Any, span: Span
) -> None:
    """(rows, numbers) inputs -> (4 * numbers, rows) outputs."""
    lanes, line, stride = lanes_of(memory), layer.step, layer.input_row
    knot_count, frequency_count = layer.knot_count, layer.frequency_count
    for row in range(span.first, span.stop, lanes):
        for index in range(0, layer.fan_in, lanes):
            square = memory + layer.inputs + row * stride + index
            transpose_square(square, stride, memory + layer.raw + index * line + row, line)
    for index in range(layer.fan_in):
        number = _number(memory, layer, index)
        for row in range(span.first, span.stop, lanes):
            raw = first_lanes(load(number.raw + row), span.stop - row, 0)
            store(number.raw + row, raw)
            clipped = raw / sqrt(1 + raw * raw * (1 / CLIP**2))
            a = b = c = filled(memory, 0)
            mix = number.mix
            for k in range(knot_count):
                piece = _piecewise_linear(raw, number.knots[k], number.steepness[k])
                a, b, c = a + piece * mix[0], b + piece * mix[1], c + piece * mix[2]
                mix += CURVES
            for k in range(frequency_count):
                cosine = cos_turns(clipped * number.frequencies[k] + number.phases[k])
                a, b, c = a + cosine * mix[0], b + cosine * mix[1], c + cosine * mix[2]
                mix += CURVES
            for output, unscaled in enumerate((clipped, a, b, c)):
                store(number.unscaled + output * line + row, unscaled)
                store(number.outputs + output * line + row, unscaled * number.scales[output])


@kernel
def _gradient(memory: Pointer, job: Record, layer: Record, order: Any, rows: int) -> None:
    """Add to the gradients of this thread's numbers. Features are computed again, which is
    quicker than storing them. Sums wait in scratch, to have their lanes added up together."""
    lanes, line, block = lanes_of(memory), layer.step, job.block
    share, grad_frequencies = share_of(job, layer.fan_in, 1), memory + job.panel
    grad_phases = grad_frequencies + layer.frequency_count * lanes
    grad_mix = grad_phases + layer.frequency_count * lanes
    for index in range(share.first, share.stop):
        number = _number(memory, layer, index)
        for output in range(_OUTPUTS):
            deltas, sums = number.deltas + output * line, filled(memory, 0)
            for row in range(0, rows, lanes):
                delta = first_lanes(load(deltas + row), rows - row, 0)
                sums += delta * load(number.unscaled + output * line + row)
                store(deltas + row, delta * number.scales[output])
            number.scales[block + output] += total(sums)
        deltas_a = number.deltas + line
        deltas_b, deltas_c = deltas_a + line, deltas_a + 2 * line
        for k in range(layer.knot_count):
            a = b = c = filled(memory, 0)
            for row in range(0, rows, lanes):
                piece = _piecewise_linear(
                    load(number.raw + row), number.knots[k], number.steepness[k]
                )
                a += piece * load(deltas_a + row)
                b += piece * load(deltas_b + row)
                c += piece * load(deltas_c + row)
            _store_three(grad_mix + k * CURVES * lanes, a, b, c)
        for k in range(layer.frequency_count):
            mix = number.mix + (layer.knot_count + k) * CURVES
            a = b = c = grad_frequency = grad_phase = filled(memory, 0)
            for row in range(0, rows, lanes):
                clipped = load(number.unscaled + row)
                turns = clipped * number.frequencies[k] + number.phases[k]
                cosine = cos_turns(turns)
                da, db, dc = load(deltas_a + row), load(deltas_b + row), load(deltas_c + row)
                a, b, c = a + cosine * da, b + cosine * db, c + cosine * dc
                grad_turns = (da * mix[0] + db * mix[1] + dc * mix[2]) * sin_turns(turns)
                grad_phase += grad_turns
                grad_frequency += grad_turns * clipped
            _store_three(grad_mix + (layer.knot_count + k) * CURVES * lanes, a, b, c)
            store(grad_frequencies + k * lanes, grad_frequency * -_TURN)
            store(grad_phases + k * lanes, grad_phase * -_TURN)
        _add_totals(
            number.mix + block, grad_mix, (layer.knot_count + layer.frequency_count) * CURVES
        )
        _add_totals(number.frequencies + block, grad_frequencies, layer.frequency_count)
        _add_totals(number.phases + block, grad_phases, layer.frequency_count)


@small_kernel
def _store_three(out: Pointer, a: Vector, b: Vector, c: Vector) -> None:
    store(out, a)
    store(out + lanes_of(out), b)
    store(out + 2 * lanes_of(out), c)


@kernel
def _add_totals(out: Pointer, vectors: Pointer, count: int) -> None:
    lanes = lanes_of(out)
    for first in range(0, count, lanes):
        sums = totals(load_square(vectors + first * lanes, lanes))
        store(out + first, load(out + first) + first_lanes(sums, count - first, 0))


KERNELS = LayerKernels(EMBEDDING, _plan, _forward, None, _gradient, can_be_first=True)
