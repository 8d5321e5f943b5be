"""The embedding of numbers. It works on one number at a time, with a row in each lane, so its
buffers hold a line of rows for each number, or for each of its four outputs."""

from typing import NamedTuple

from densa.engine.activations import Span
from densa.engine.compiler import kernel, small_kernel
from densa.engine.dense import padded
from densa.engine.functions import cos_turns, sin_turns, sqrt
from densa.engine.tiles import KEEP, Matrix, Product
from densa.engine.values import Pointer, Record, Vector
from densa.engine.vectors import (
    at_least,
    at_most,
    filled,
    first_lanes,
    lanes_of,
    load,
    load_square,
    store,
    total,
    totals,
    transpose_square,
)
from densa.network.embedding import CLIP, CURVES

assert CURVES == 3, "the kernels keep one register for each curve"
_OUTPUTS = 1 + CURVES
_TURN = 6.283185307179586


class Number(NamedTuple):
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
def _number(memory: Pointer, job: Record, index: int) -> Number:
    lines = memory + index * _OUTPUTS * job.line
    waves = memory + index * job.wave_stride
    return Number(
        memory + job.knots + index * job.ramps,
        memory + job.steepness + index * job.ramps,
        waves + job.frequencies,
        waves + job.phases,
        memory + job.mix + index * job.mix_stride,
        memory + job.scales + index * job.scale_stride,
        memory + job.raw + index * job.line,
        lines + job.unscaled,
        lines + job.embedded,
        lines + job.embedded_deltas,
    )


@small_kernel
def _ramp(raw: Vector, knot: float, steepness: float) -> Vector:
    return at_most(at_least((raw - knot) * steepness, -0.5), 0.5)


@kernel
def embed(memory: Pointer, job: Record, span: Span) -> None:
    """(rows, numbers) gathered -> (4 * numbers, rows) outputs."""
    lanes, line, stride = lanes_of(memory), job.line, job.gathered_stride
    ramps, waves = job.ramps, job.waves
    for row in range(span.first, span.stop, lanes):
        for index in range(0, job.columns, lanes):
            square = memory + job.gathered + row * stride + index
            transpose_square(square, stride, memory + job.raw + index * line + row, line)
    for index in range(job.columns):
        number = _number(memory, job, index)
        for row in range(span.first, span.stop, lanes):
            raw = first_lanes(load(number.raw + row), span.stop - row, 0)
            store(number.raw + row, raw)
            clipped = raw / sqrt(1 + raw * raw * (1 / CLIP**2))
            a = b = c = filled(memory, 0)
            mix = number.mix
            for k in range(ramps):
                ramp = _ramp(raw, number.knots[k], number.steepness[k])
                a, b, c = a + ramp * mix[0], b + ramp * mix[1], c + ramp * mix[2]
                mix += CURVES
            for k in range(waves):
                wave = cos_turns(clipped * number.frequencies[k] + number.phases[k])
                a, b, c = a + wave * mix[0], b + wave * mix[1], c + wave * mix[2]
                mix += CURVES
            for output, unscaled in enumerate((clipped, a, b, c)):
                store(number.unscaled + output * line + row, unscaled)
                store(number.outputs + output * line + row, unscaled * number.scales[output])


@small_kernel
def embedding_blame(memory: Pointer, job: Record, above: Record, span: Span) -> Product:
    """(4 * numbers, units) weights x (rows, units)' deltas -> (4 * numbers, rows) deltas."""
    out = Matrix(memory + job.embedded_deltas + span.first, job.line, 1)
    return Product(
        Matrix(memory + above.weights, above.stride, 1),
        Matrix(memory + above.deltas + span.first * above.stride, 1, above.stride),
        Matrix(memory + job.zeros, 0, 1),
        out,
        above.fan_in,
        above.fan_out,
        padded(span.stop - span.first, memory),
        KEEP,
        out.at,
    )


@kernel
def embedding_gradient(memory: Pointer, job: Record, rows: int, share: Span) -> None:
    """Add to the gradients of the numbers in `share`. Ramps and waves are made again, which is
    quicker than storing them. Sums wait in scratch, to have their lanes added up together."""
    lanes, line, block = lanes_of(memory), job.line, job.block
    on_frequencies = memory + job.panel
    on_phases, on_mix = on_frequencies + job.waves * lanes, on_frequencies + 2 * job.waves * lanes
    for index in range(share.first, share.stop):
        number = _number(memory, job, index)
        for output in range(_OUTPUTS):
            deltas, sums = number.deltas + output * line, filled(memory, 0)
            for row in range(0, rows, lanes):
                delta = first_lanes(load(deltas + row), rows - row, 0)
                sums += delta * load(number.unscaled + output * line + row)
                store(deltas + row, delta * number.scales[output])
            number.scales[block + output] += total(sums)
        on_a, on_b, on_c = number.deltas + line, number.deltas + 2 * line, number.deltas + 3 * line
        for k in range(job.ramps):
            a = b = c = filled(memory, 0)
            for row in range(0, rows, lanes):
                ramp = _ramp(load(number.raw + row), number.knots[k], number.steepness[k])
                a += ramp * load(on_a + row)
                b += ramp * load(on_b + row)
                c += ramp * load(on_c + row)
            _store_three(on_mix + k * CURVES * lanes, a, b, c)
        for k in range(job.waves):
            mix = number.mix + (job.ramps + k) * CURVES
            a = b = c = on_frequency = on_phase = filled(memory, 0)
            for row in range(0, rows, lanes):
                clipped = load(number.unscaled + row)
                turns = clipped * number.frequencies[k] + number.phases[k]
                wave = cos_turns(turns)
                blame_a, blame_b, blame_c = load(on_a + row), load(on_b + row), load(on_c + row)
                a, b, c = a + wave * blame_a, b + wave * blame_b, c + wave * blame_c
                blame = (blame_a * mix[0] + blame_b * mix[1] + blame_c * mix[2]) * sin_turns(turns)
                on_phase += blame
                on_frequency += blame * clipped
            _store_three(on_mix + (job.ramps + k) * CURVES * lanes, a, b, c)
            store(on_frequencies + k * lanes, on_frequency * -_TURN)
            store(on_phases + k * lanes, on_phase * -_TURN)
        _add_totals(number.mix + block, on_mix, (job.ramps + job.waves) * CURVES)
        _add_totals(number.frequencies + block, on_frequencies, job.waves)
        _add_totals(number.phases + block, on_phases, job.waves)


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
