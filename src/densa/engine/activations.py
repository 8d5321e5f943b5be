"""Activations that are too long to do inside a product, with their slopes, and dropout."""

from typing import Any, NamedTuple

from densa.engine.compiler import kernel, small_kernel
from densa.engine.functions import exp, sigmoid, tanh
from densa.engine.records import EXP, RELU, SIGMOID, SILU, SOFTMAX, TANH
from densa.engine.values import Pointer, Record, Vector
from densa.engine.vectors import (
    at_least,
    filled,
    first_lanes,
    lanes_of,
    largest,
    load,
    store,
    total,
    where_positive,
)


class Span(NamedTuple):
    """A run of rows: the first, and one past the last."""

    first: int
    stop: int


@small_kernel
def lines_of(layer: Record, span: Span) -> tuple[int, int, int]:
    """A layer's outputs for some rows as (offset, lines, numbers in each line).

    A lone unit's outputs are one line, so that a vector holds several rows' outputs.
    """
    rows = span.stop - span.first
    if layer.lone:
        return span.first, 1, rows
    return span.first * layer.stride, rows, layer.fan_out


@kernel
def activate(memory: Pointer, layer: Record, span: Span) -> None:
    """Turn sums into outputs in place, and store the slope of each."""
    offset, lines, count = lines_of(layer, span)
    kind, lanes = layer.activation, lanes_of(memory)
    outputs, slopes = memory + layer.outputs + offset, memory + layer.slopes + offset
    last = (count - 1) // lanes * lanes
    for _ in range(lines):
        if kind == SOFTMAX:
            _softmax(outputs, count)
        else:
            for column in range(0, count, lanes):
                output, slope = _activation(kind, load(outputs + column))
                store(outputs + column, output)
                store(slopes + column, slope)
            # The sigmoid of 0 is a half, but padding must stay 0.
            store(outputs + last, first_lanes(load(outputs + last), count - last, 0))
        outputs += layer.stride
        slopes += layer.stride


@small_kernel
def _activation(kind: int, sums: Vector) -> tuple[Vector, Vector]:
    if kind == SILU:
        gate = sigmoid(sums)
        output = sums * gate
        return output, gate + output * (1 - gate)
    if kind == SIGMOID:
        output = sigmoid(sums)
        return output, output * (1 - output)
    if kind == TANH:
        output = tanh(sums)
        return output, 1 - output * output
    if kind == EXP:
        output = exp(sums)
        return output, output
    if kind == RELU:
        return at_least(sums, 0), where_positive(sums, _ones(sums))
    return sums, _ones(sums)


def _ones(like: Vector) -> Vector:
    return like.like(1)


@small_kernel
def _softmax(sums: Pointer, count: int) -> None:
    lanes = lanes_of(sums)
    tops = filled(sums, sums[0])
    for column in range(0, count, lanes):
        tops = at_least(first_lanes(load(sums + column), count - column, tops), tops)
    top, raised_sums = largest(tops), filled(sums, 0)
    for column in range(0, count, lanes):
        raised = first_lanes(exp(load(sums + column) - top), count - column, 0)
        store(sums + column, raised)
        raised_sums += raised
    raised_total = total(raised_sums)
    for column in range(0, count, lanes):
        store(sums + column, load(sums + column) / raised_total)


@kernel
def drop_units(memory: Pointer, job: Record, layer: Record, span: Span) -> None:
    """Silence a random share of the outputs, and scale up the rest to make up for them.

    The draw is a hash of the seed, step, layer, row and unit. So it has no state to save, and
    is the same whatever the threads or the vector width.
    """
    threshold, boost = int(job.dropout * 2**24), 1 / (1 - job.dropout)
    step_key = _mixed(_mixed(job.seed + job.steps) + layer.dropped)
    outputs, slopes, width = memory + layer.outputs, memory + layer.slopes, layer.width
    for row in range(span.first, span.stop):
        key, offset = _mixed(step_key + job.rows_in_batch + row), row * layer.stride
        for column in range(0, width, lanes_of(memory)):
            kept = _kept(filled(memory, boost), key + column, threshold)
            store(outputs + offset + column, load(outputs + offset + column) * kept)
            store(slopes + offset + column, load(slopes + offset + column) * kept)


@small_kernel
def _mixed(key: int) -> int:
    key *= 0x2545F4914F6CDD1D
    key = (key ^ (key >> 32)) * 0x2545F4914F6CDD1D
    return key ^ (key >> 29)


def _kept(boost: Vector, key: Any, threshold: Any) -> Vector:
    bits = (boost.lane_numbers() + key) * 0x2C1B3C6D
    bits = (bits ^ (bits >> 15)) * 0x297A2D39
    return (((bits >> 8) & 0xFFFFFF) < threshold).choose(0, boost)
