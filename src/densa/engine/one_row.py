"""A batch of one row. Its gradient is an outer product, so it is used without being stored."""

from typing import Any

from densa.engine.compiler import kernel, small_kernel
from densa.engine.optimisers import begin_step, move, step_for
from densa.engine.products import dot
from densa.engine.values import Pointer, Record
from densa.engine.vectors import filled, lanes_of, load, store, total


@kernel
def learn_from_row(memory: Pointer, job: Record, layers: Any, groups: Any) -> float:
    """Backpropagate the row just judged, and update each layer. Return the penalty."""
    rates, penalty = begin_step(job), 0.0
    for index in range(len(layers) - 1, -1, -1):
        layer = layers[index]
        if index > 0:
            _blame_below(memory, layer, layers[index - 1])
        inputs, deltas = memory + layer.inputs, memory + layer.deltas
        if layer.lone:
            inputs, deltas = deltas, inputs
        penalty += _descend_outer(memory, job, groups[2 * index], rates, inputs, deltas)
        deltas = memory + layer.deltas
        _descend_outer(memory, job, groups[2 * index + 1], rates, memory + job.one, deltas)
    return penalty


@small_kernel
def _blame_below(memory: Pointer, layer: Record, below: Record) -> None:
    weights, deltas, out = memory + layer.weights, memory + layer.deltas, memory + below.deltas
    if not layer.lone:
        for unit in range(layer.fan_in):
            out[unit] = dot(weights + unit * layer.stride, deltas, layer.width)
    for column in range(0, below.width, lanes_of(memory)):
        blame = load(weights + column) * deltas[0] if layer.lone else load(out + column)
        store(out + column, blame * load(memory + below.slopes + column))


@kernel
def _descend_outer(
    memory: Pointer, job: Record, group: Record, rates: Any, down: Pointer, across: Pointer
) -> float:
    """Update an array whose gradient at (i, j) is down[i] * across[j]."""
    step, squares = step_for(memory, job, group, rates), filled(memory, 0)
    rows, stride, scale = group.rows, group.stride, 1 / job.batch_weight
    for column in range(0, group.columns, lanes_of(memory)):
        weights, factor = memory + group.place + column, load(across + column) * scale
        column_squares = filled(memory, 0)
        for row in range(rows):
            before = move(step, weights + row * stride, factor * down[row])
            column_squares += before * before
        squares += column_squares
    return total(squares) * job.l2 * scale / 2
