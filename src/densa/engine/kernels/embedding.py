"""The embedding of numbers.

It works on one number at a time, with a row in each lane. So its buffers are transposed: they hold
a line of rows for each number, or for each of its four outputs.

Where a number's bins lie end to end, a row is partway up just one piecewise-linear feature: those
before it are 1/2 and those after it -1/2. So each row searches for its bin, and running sums over
the bins stand for the rest. The cost is then rows + bins, not rows x bins.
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
    load_fours,
    load_square,
    sin_turns,
    sqrt,
    store,
    store_fours,
    total,
    totals,
    transpose_square,
    where_positive,
    with_lanes,
)
from densa.network.layers import CLIP, CURVES

assert CURVES == 3, "the kernels keep one register for each curve"
_OUTPUTS = 1 + CURVES
_TURN = 2 * math.pi
# A search compares a row with a window of bins at once. It pays only if there are enough.
_WINDOW, _FEWEST_SEARCHED = 16, 24

# `raw` holds the numbers, transposed, `bins` the bin of each, and `unscaled` the outputs before
# their scales. Only the gradient needs the last two, so they are filled only if the layer `learns`.
EMBEDDING = layer_record(
    "knot_count frequency_count knots steepness bin_ends frequencies phases frequency_stride "
    "mix mix_stride scales scale_stride raw bins unscaled learns"
)


def _plan(planner: Planner, layer: np.void, index: int) -> None:
    (numbers, periodic), _, (_, features, _), _ = planner.shape.layers[index].parameters
    if index > 0 or numbers != layer["fan_in"]:
        raise ValueError("an embedding must take every number of the table, and no more")
    line = planner.stride(planner.capacity)
    layer["fan_out"], layer["fused"] = numbers * _OUTPUTS, True
    layer["stride"], layer["step"], layer["learns"] = 1, line, planner.shape.learns
    layer["knot_count"], layer["frequency_count"] = features - periodic, periodic
    layer["frequencies"] = planner.parameter((numbers, periodic))
    layer["phases"] = planner.parameter((numbers, periodic))
    layer["mix"] = planner.parameter((numbers, features, CURVES))
    layer["scales"] = planner.parameter((numbers, _OUTPUTS))
    layer["frequency_stride"] = planner.stride(periodic)
    layer["mix_stride"] = planner.stride(features * CURVES)
    layer["scale_stride"] = planner.stride(_OUTPUTS)
    for field in ("knots", "steepness", "bin_ends"):
        planner.constant(index, layer, field, numbers * (features - periodic))
    planner.buffer(layer, "raw", planner.padded(numbers) * line)
    planner.buffer(layer, "bins", (numbers if layer["learns"] else 1) * line)
    planner.buffer(layer, "unscaled", numbers * _OUTPUTS * line * layer["learns"])
    # Scratch for one number: a vector for each parameter, or eight numbers a row and eight a bin.
    lanes = planner.shape.lanes
    planner.panel_vectors = 8 * features + 8 * line // lanes + 2 * lanes


class NumberView(NamedTuple):
    """One number's parameters and lines. Add the job's `block` to a parameter for its gradient."""

    knots: Pointer
    steepness: Pointer
    bin_ends: Pointer
    frequencies: Pointer
    phases: Pointer
    mix: Pointer
    scales: Pointer
    raw: Pointer
    bins: Pointer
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
        memory + layer.bin_ends + index * layer.knot_count,
        periodic + layer.frequencies,
        periodic + layer.phases,
        memory + layer.mix + index * layer.mix_stride,
        memory + layer.scales + index * layer.scale_stride,
        memory + layer.raw + index * layer.step,
        memory + layer.bins + index * layer.step * layer.learns,
        lines + layer.unscaled,
        lines + layer.outputs,
        lines + layer.deltas,
    )


def _piecewise_linear(raw: Vector, knot: Any, steepness: Any) -> Vector:
    return at_most(at_least((raw - knot) * steepness, -0.5), 0.5)


@kernel
def _forward(
    memory: Pointer, job: Record, layer: Record, inputs: Matrix, order: Any, span: Span
) -> None:
    """(rows, numbers) inputs -> (4 * numbers, rows) outputs."""
    lanes, line, stride = lanes_of(memory), layer.step, inputs.row
    knot_count, frequency_count = layer.knot_count, layer.frequency_count
    for row in range(span.first, span.stop, lanes):
        for index in range(0, layer.fan_in, lanes):
            square = inputs.at + (row - span.first) * stride + index
            transpose_square(square, stride, memory + layer.raw + index * line + row, line)
    for index in range(layer.fan_in):
        number, found = _number(memory, layer, index), memory + job.panel
        used, searched = _bins_used(number, layer)
        table = with_lanes(found + 8 * line, 4)
        if searched:
            _tabulate(number, used, table)
            _look_up(number, used, span, table, with_lanes(found, 4), line)
        for row in range(span.first, span.stop, lanes):
            raw = first_lanes(load(number.raw + row), span.stop - row, 0)
            store(number.raw + row, raw)
            clipped = raw / sqrt(1 + raw * raw * (1 / CLIP**2))
            a = b = c = filled(memory, 0)
            if searched:
                a, b, c = _curves(raw, found + 4 * row, line, table + 8 * used, span.stop - row)
            mix = number.mix
            for k in range(0 if searched else used):
                piece = _piecewise_linear(raw, number.knots[k], number.steepness[k])
                a, b, c = a + piece * mix[0], b + piece * mix[1], c + piece * mix[2]
                mix += CURVES
            mix = number.mix + knot_count * CURVES
            for k in range(frequency_count):
                cosine = cos_turns(clipped * number.frequencies[k] + number.phases[k])
                a, b, c = a + cosine * mix[0], b + cosine * mix[1], c + cosine * mix[2]
                mix += CURVES
            for output, unscaled in enumerate((clipped, a, b, c)):
                if layer.learns:
                    store(number.unscaled + output * line + row, unscaled)
                store(number.outputs + output * line + row, unscaled * number.scales[output])


@kernel
def _gradient(memory: Pointer, job: Record, layer: Record, order: Any, rows: int) -> None:
    """Add to the gradients of this thread's numbers. Features are computed again, which is
    quicker than storing them. Sums wait in scratch, to have their lanes added up together."""
    lanes, line, block = lanes_of(memory), layer.step, job.block
    share, mix_size = share_of(job, layer.fan_in, 1), layer.mix_stride
    # One number's gradient of the mix is put together here, as whole vectors overrun its parts.
    mix_sums = memory + job.panel
    grad_frequencies = mix_sums + mix_size + lanes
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
        used, searched = _bins_used(number, layer)
        for place in range(0, mix_size, lanes):
            store(mix_sums + place, 0)
        if searched:
            _bin_gradients(number, used, rows, grad_frequencies, line, with_lanes(mix_sums, 4))
        for k in range(0 if searched else used):
            a = b = c = filled(memory, 0)
            for row in range(0, rows, lanes):
                piece = _piecewise_linear(
                    load(number.raw + row), number.knots[k], number.steepness[k]
                )
                a += piece * load(deltas_a + row)
                b += piece * load(deltas_b + row)
                c += piece * load(deltas_c + row)
            _store_three(grad_mix + k * CURVES * lanes, a, b, c)
        if not searched:
            _add_totals(mix_sums, grad_mix, used * CURVES)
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
            _store_three(grad_mix + k * CURVES * lanes, a, b, c)
            store(grad_frequencies + k * lanes, grad_frequency * -_TURN)
            store(grad_phases + k * lanes, grad_phase * -_TURN)
        periodic = layer.frequency_count
        if periodic:
            _add_totals(mix_sums + layer.knot_count * CURVES, grad_mix, periodic * CURVES)
            _add_totals(number.frequencies + block, grad_frequencies, periodic)
            _add_totals(number.phases + block, grad_phases, periodic)
        for place in range(0, mix_size, lanes):
            out = number.mix + block + place
            store(out, load(out) + load(mix_sums + place))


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


# The search. Here a vector of four lanes holds one row's three curves, and a lane to spare.


@small_kernel
def _bins_used(number: NumberView, layer: Record) -> tuple[int, bool]:
    """How many bins count, as a column of few values leaves the last empty; whether to search."""
    used = layer.knot_count
    while used > 0 and number.steepness[used - 1] == 0:
        used -= 1
    return used, used >= _FEWEST_SEARCHED and number.bin_ends[used - 1] < math.inf  # Not NaN.


@kernel
def _tabulate(number: NumberView, used: int, table: Pointer) -> None:
    """For each bin: the sums of the mix before it, its knot, its own mix, and its steepness.
    After the last bin come the sums of all."""
    mix, running = with_lanes(number.mix, 4), filled(table, 0)
    for k in range(used):
        own, steepness = load(mix + k * CURVES), filled(table, number.steepness[k])
        store(table + 8 * k, first_lanes(running, CURVES, number.knots[k]))
        store(table + 8 * k + 4, first_lanes(own, CURVES, steepness))
        running += where_positive(steepness, own)
    store(table + 8 * used, running)


@kernel
def _look_up(
    number: NumberView, used: int, span: Span, table: Pointer, out: Pointer, line: int
) -> None:
    """Copy out the two halves of each row's entry in the table. Its bin is the count of those that
    end below it: by whole windows, then within one window."""
    for row in range(span.first, span.stop, lanes_of(number.raw)):
        raw, passed = load(number.raw + row), filled(number.raw, 0)
        for k in range(_WINDOW - 1, used - 1, _WINDOW):
            passed = (raw > number.bin_ends[k]).choose(passed + _WINDOW, passed)
        store(number.bins + row, at_most(passed, used - _WINDOW))
    for row in range(span.first, span.stop):
        first = int(number.bins[row])
        window = load(with_lanes(number.bin_ends + first, _WINDOW))
        k = min(first + (window < number.raw[row]).count(), used - 1)
        number.bins[row] = k
        store(out + 4 * row, load(table + 8 * k))
        store(out + 4 * (line + row), load(table + 8 * k + 4))


def _curves(raw: Vector, found: Pointer, line: Any, sums: Pointer, count: Any) -> list[Vector]:
    """curves = the mix before the row's bin + (feature + 1/2) * the bin's own - half of all.

    In this order of sums, a curve whose mix has one sign is monotone to the last bit.
    """
    (*before, knot), (*own, steepness) = load_fours(found), load_fours(found + 4 * line)
    risen = _piecewise_linear(raw, knot, steepness) + 0.5
    curves = [before[n] + risen * own[n] - raw.like(sums[n]) * 0.5 for n in range(CURVES)]
    return [first_lanes(curve, count, 0) for curve in curves]


@kernel
def _bin_gradients(
    number: NumberView, used: int, rows: int, scratch: Pointer, line: int, out: Pointer
) -> None:
    """gradient = half of all deltas - those up to this bin + (feature + 1/2) * those within it."""
    deltas, running = with_lanes(scratch, 4), filled(out, 0)
    sums, zeros = deltas + 4 * line, filled(scratch, 0)
    for row in range(0, rows, lanes_of(scratch)):
        a = number.deltas + line + row
        store_fours(scratch + 4 * row, load(a), load(a + line), load(a + 2 * line), zeros)
    for place in range(0, 8 * used, lanes_of(scratch)):
        store(scratch + 4 * line + place, zeros)
    for row in range(rows):
        k, delta, raw = int(number.bins[row]), load(deltas + 4 * row), filled(out, number.raw[row])
        feature = _piecewise_linear(raw, number.knots[k], number.steepness[k])
        store(sums + 8 * k, load(sums + 8 * k) + delta)
        store(sums + 8 * k + 4, load(sums + 8 * k + 4) + delta * (feature + 0.5))
        running += delta * 0.5
    for k in range(used):
        running -= load(sums + 8 * k)
        steepness = filled(deltas, number.steepness[k])
        store(out + k * CURVES, where_positive(steepness, running + load(sums + 8 * k + 4)))


KERNELS = LayerKernels(EMBEDDING, _plan, _forward, None, _gradient, can_be_first=True)
