"""Backpropagation as in 1986: sigmoid units, squared error, and a step after every row.

Each row waits for the weights that the one before it left, so the time goes to latency and to
stores. Here rows come straight from the table, and a weight takes its step for one row just as the
next row reads it. Its last change is not stored, but found from its earlier value, which the new
one then replaces: two copies of the weights take turns. Only float64 has the digits for that.
"""

from typing import Any, NamedTuple

from densa.engine.compiler import kernel, small_kernel
from densa.engine.functions import sigmoid
from densa.engine.records import IDENTITY, MOMENTUM, SIGMOID, SQUARED
from densa.engine.values import Pointer, Record, Vector, floats_at
from densa.engine.vectors import (
    doubled,
    filled,
    first_lanes,
    lanes_of,
    load,
    load_first,
    store,
    total,
    where_positive,
)


class Momentum(NamedTuple):
    """The share of a weight's last change that carries on, and the way to its earlier value."""

    share: float
    to_earlier: int


@kernel
def is_classic(job: Record, layers: Any, groups: Any) -> bool:
    others = (job.optimiser != MOMENTUM) + (job.loss != SQUARED) + (job.one_by_one == 0)
    others += (job.l2 != 0) + (job.smoothing != 0) + (job.dropout != 0)
    others += (job.row_weights != 0) & (job.weights_scale_steps == 0)
    others += job.target_columns != layers[-1].fan_out
    others += (layers[-1].activation != SIGMOID) & (layers[-1].activation != IDENTITY)
    for index in range(len(layers) - 1):
        others += layers[index].activation != SIGMOID
    for index in range(len(groups)):
        others += (groups[index].rate != 1) + (groups[index].decay != 0)
    return others == 0


@kernel
def learn_classically(memory: Pointer, job: Record, layers: Any, order: Any) -> None:
    """Take a step for each row in `order`, which must not be empty."""
    numbers, targets = floats_at(job.numbers, memory), floats_at(job.targets, memory)
    row_weights, last = floats_at(job.row_weights, memory), len(order) - 1
    now, momentum = memory, Momentum(job.momentum, 2 * job.block)
    _subtract_moments(memory, job.block, now, now + momentum.to_earlier)
    cells = numbers + order[0] * job.columns
    _forward(memory, now, layers, cells, cells, momentum, False)
    for place in range(last + 1):
        row = order[place]
        job.steps += 1
        rate = job.rate + job.rate_change * (job.steps - job.first_step)
        weight = filled(memory, row_weights[row] if job.row_weights else 1.0)
        wanted = targets + row * job.target_columns
        job.loss_sum += _judge(memory, layers[-1], wanted, weight, rate)
        for index in range(len(layers) - 1, 0, -1):
            _blame_below(memory, now, layers[index], layers[index - 1])
        # The last row goes forward again, for the sake of its step alone.
        before, cells = cells, numbers + order[min(place + 1, last)] * job.columns
        _forward(memory, now, layers, before, cells, momentum, True)
        now, momentum = now + momentum.to_earlier, Momentum(momentum.share, -momentum.to_earlier)
    _subtract_moments(memory, job.block, now, now + momentum.to_earlier)
    job.rows_done += len(order)


@kernel
def _subtract_moments(memory: Pointer, block: int, weights: Pointer, other: Pointer) -> None:
    """Put the weights in their place, and weights - other in the moments'.

    That turns last changes into earlier weights, and back.
    """
    for place in range(0, block, lanes_of(memory)):
        values = load(weights + place)
        store(memory + 2 * block + place, values - load(other + place))
        store(memory + place, values)


@small_kernel
def _forward(
    memory: Pointer,
    now: Pointer,
    layers: Any,
    before: Pointer,
    inputs: Pointer,
    momentum: Momentum,
    step: bool,
) -> None:
    """Run `inputs` through the weights `now`. With `step`, each first learns from `before`."""
    for index in range(len(layers)):
        layer, column, lanes = layers[index], 0, lanes_of(memory)
        # Two vectors of units share each read of an input, and wait for their sigmoids together.
        while column + lanes < layer.width:
            pair = doubled(memory + column)
            sums = _sums(doubled(now + column), layer, pair, before, inputs, momentum, step)
            _activate(pair, layer, sums, layer.fan_out - column)
            column += 2 * lanes
        if column < layer.width:
            if layer.lone:
                rest = _lone_sum(now, layer, memory, before, inputs, momentum, step)
            else:
                rest = _sums(now + column, layer, memory + column, before, inputs, momentum, step)
            _activate(memory + column, layer, rest, layer.fan_out - column)
        before, inputs = memory + layer.slopes, memory + layer.outputs


@small_kernel
def _activate(memory: Pointer, layer: Record, sums: Vector, units: int) -> None:
    fresh = sigmoid(sums) if layer.activation == SIGMOID else sums
    # Slopes follow from outputs, so their buffer is free to keep the last row's outputs.
    store(memory + layer.slopes, load(memory + layer.outputs))
    store(memory + layer.outputs, first_lanes(fresh, units, 0))


@small_kernel
def _lone_sum(
    now: Pointer,
    layer: Record,
    memory: Pointer,
    before: Pointer,
    inputs: Pointer,
    momentum: Momentum,
    step: bool,
) -> Vector:
    weights, deltas, sums = now + layer.weights, memory + layer.deltas, filled(now, 0)
    for unit in range(0, layer.fan_in, lanes_of(now)):
        push = load(before + unit) * deltas[0]
        sums += _moved(weights + unit, push, momentum, step) * load(inputs + unit)
    return _moved(now + layer.bias, load(deltas), momentum, step) + total(sums)


@small_kernel
def _sums(
    now: Pointer,
    layer: Record,
    memory: Pointer,
    before: Pointer,
    inputs: Pointer,
    momentum: Momentum,
    step: bool,
) -> Vector:
    """(fan_in) x (fan_in, one vector of units) + their biases."""
    weights, stride, pushes = now + layer.weights, layer.stride, load(memory + layer.deltas)
    a, b = _moved(now + layer.bias, pushes, momentum, step), filled(now, 0)
    for unit in range(layer.fan_in):
        # Two sums take turns, as each addition would otherwise wait for the one before.
        a, b = b, a + _moved(weights, pushes * before[unit], momentum, step) * inputs[unit]
        weights += stride
    return a + b


@small_kernel
def _moved(place: Pointer, push: Vector, momentum: Momentum, step: bool) -> Vector:
    weights = load(place)
    if step:
        earlier = place + momentum.to_earlier
        weights = push + (weights + momentum.share * (weights - load(earlier)))
        store(earlier, weights)
    return weights


@small_kernel
def _judge(memory: Pointer, layer: Record, wanted: Pointer, weight: Vector, rate: float) -> float:
    """Store the output layer's deltas, times minus the rate. Return the weighted loss."""
    losses, pull = filled(memory, 0), weight * rate
    for column in range(0, layer.width, lanes_of(memory)):
        outputs = load(memory + layer.outputs + column)
        gaps = load_first(wanted + column, layer.fan_out - column) - outputs
        # Not just a product: what a weight of 0 hides may be infinite.
        gaps = where_positive(weight, gaps)
        deltas = gaps * pull
        if layer.activation == SIGMOID:
            deltas = deltas * (outputs * (1 - outputs))
        store(memory + layer.deltas + column, deltas)
        losses += gaps * gaps * weight
    return total(losses) / 2


@small_kernel
def _blame_below(memory: Pointer, now: Pointer, layer: Record, below: Record) -> None:
    """(fan_in, fan_out) x (fan_out) x the slopes below -> the deltas below."""
    weights, deltas, stride = now + layer.weights, memory + layer.deltas, layer.stride
    for unit in range(0, below.width, lanes_of(memory)):
        blame = filled(memory, 0)
        if layer.lone:
            blame = load(weights + unit) * deltas[0]
        else:
            for column in range(0, layer.width, lanes_of(memory)):
                blame += _dots(weights + unit * stride + column, stride, load(deltas + column))
        outputs = load(memory + below.outputs + unit)
        store(memory + below.deltas + unit, blame * (outputs * (1 - outputs)))


def _dots(square: Pointer, stride: Any, vector: Vector) -> Vector:
    """Lane k is row k of a lanes x lanes block, dotted with the vector."""
    lanes, size = square.lanes, 1
    rows = [(square + stride * row).load() * vector for row in range(lanes)]
    while size < lanes:
        upper = [lanes + lane - size if lane & size else lane for lane in range(lanes)]
        lower = [lane + size for lane in upper]
        pairs = zip(rows[::2], rows[1::2], strict=True)
        rows, size = [a.shuffle(b, upper) + a.shuffle(b, lower) for a, b in pairs], 2 * size
    return rows[0]
