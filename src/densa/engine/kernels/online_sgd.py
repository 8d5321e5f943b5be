"""Online SGD: a step after every row, for networks of dense layers alone.

One row's gradient is an outer product, so it is used without being stored. `learn_from_row` takes
any optimiser. `learn_sigmoid_sgd` is quicker, for sigmoid units with plain descent or momentum.
"""

from typing import Any, NamedTuple

from densa.engine.kernels.activations import IDENTITY, SIGMOID
from densa.engine.kernels.losses import LOG, SQUARED, log_loss
from densa.engine.kernels.matmul import dot, dots
from densa.engine.kernels.optimisers import (
    MOMENTUM,
    SGD,
    begin_step,
    coefficients_for,
    update_vector,
)
from densa.engine.simd.compiler import kernel, small_kernel
from densa.engine.simd.values import Pointer, Record, Vector, floats_at
from densa.engine.simd.vectors import (
    filled,
    first_lanes,
    float_info,
    lanes_of,
    load,
    load_first,
    sigmoid,
    store,
    total,
    where_positive,
    widened,
)


@kernel
def learn_from_row(memory: Pointer, job: Record, layers: Any, groups: Any) -> float:
    """Backpropagate one row's output deltas, and update each layer. Return the penalty."""
    rates, penalty = begin_step(job), 0.0
    for index in range(len(layers) - 1, -1, -1):
        layer = layers[index]
        if index > 0:
            _backward(memory, layer, layers[index - 1])
        inputs, deltas = memory + layer.inputs, memory + layer.deltas
        if layer.single_unit:
            inputs, deltas = deltas, inputs
        penalty += _update_outer(memory, job, groups[2 * index], rates, inputs, deltas)
        deltas = memory + layer.deltas
        _update_outer(memory, job, groups[2 * index + 1], rates, memory + job.one, deltas)
    return penalty


@small_kernel
def _backward(memory: Pointer, layer: Record, below: Record) -> None:
    weights, deltas, out = memory + layer.weights, memory + layer.deltas, memory + below.deltas
    if not layer.single_unit:
        for unit in range(layer.fan_in):
            out[unit] = dot(weights + unit * layer.stride, deltas, layer.width)
    for column in range(0, below.width, lanes_of(memory)):
        gradient = load(weights + column) * deltas[0] if layer.single_unit else load(out + column)
        store(out + column, gradient * load(memory + below.slopes + column))


@kernel
def _update_outer(
    memory: Pointer, job: Record, group: Record, rates: Any, down: Pointer, across: Pointer
) -> float:
    """Update an array whose gradient at (i, j) is down[i] * across[j]."""
    step, squares = coefficients_for(memory, job, group, rates), filled(memory, 0)
    rows, stride, scale = group.rows, group.stride, 1 / job.batch_weight
    for column in range(0, group.columns, lanes_of(memory)):
        weights, factor = memory + group.place + column, load(across + column) * scale
        column_squares = filled(memory, 0)
        for row in range(rows):
            before = update_vector(step, weights + row * stride, factor * down[row])
            column_squares += before * before
        squares += column_squares
    return total(squares) * job.l2 * scale / 2


class Momentum(NamedTuple):
    """The share of a weight's last change that carries on, and the offset to its earlier value."""

    share: float
    to_earlier: int


_IN_PLACE = Momentum(0.0, 0)


@kernel
def is_sigmoid_sgd(bits: int, job: Record, layers: Any, groups: Any) -> bool:
    """Whether `learn_sigmoid_sgd` can do this job."""
    if not (job.optimiser == SGD or (job.optimiser == MOMENTUM and bits == 64 and job.l2 == 0)):
        return False
    mismatches = int(job.loss != SQUARED and (job.loss != LOG or layers[-1].activation != SIGMOID))
    mismatches += (job.online == 0) + (job.smoothing != 0) + (job.dropout != 0)
    mismatches += (job.row_weights != 0) & (job.weights_scale_steps == 0)
    mismatches += job.target_columns != layers[-1].fan_out
    mismatches += (layers[-1].activation != SIGMOID) & (layers[-1].activation != IDENTITY)
    for index in range(len(layers) - 1):
        mismatches += layers[index].activation != SIGMOID
    for index in range(len(groups)):
        mismatches += (groups[index].rate != 1) + (groups[index].decay != 0)
    return mismatches == 0


@kernel
def learn_sigmoid_sgd(memory: Pointer, job: Record, layers: Any, groups: Any, order: Any) -> None:
    """Take a step for each row in `order`, which must not be empty.

    Each row waits for the weights that the one before it left, so the time goes to latency and to
    stores. Here rows come straight from the table, and a weight takes its step for one row just as
    the next row reads it. For momentum, its last change is found from its earlier value, which
    the new one then replaces: two copies of the weights alternate. That needs float64's digits.
    """
    numbers, targets = floats_at(job.numbers, memory), floats_at(job.targets, memory)
    row_weights, last = floats_at(job.row_weights, memory), len(order) - 1
    now, before = memory, numbers + order[0] * job.columns
    momentum = Momentum(job.momentum, 2 * job.block) if job.optimiser == MOMENTUM else _IN_PLACE
    _subtract_moments(memory, job.block, now, now + momentum.to_earlier)
    # The first row goes forward after a step of nothing; the last again, for its step's sake.
    for index in range(len(layers)):
        for column in range(0, layers[index].width, lanes_of(memory)):
            store(memory + layers[index].deltas + column, 0)
    for place in range(last + 2):
        row = order[min(place, last)]
        cells = numbers + row * job.columns
        _step_and_forward(memory, now, layers, before, cells, momentum if place else _IN_PLACE)
        if place:
            now += momentum.to_earlier
            momentum = Momentum(momentum.share, -momentum.to_earlier)
        if place > last:
            break
        job.steps += 1
        before, rate = cells, job.rate + job.rate_change * (job.steps - job.first_step)
        weight = filled(memory, row_weights[row] if job.row_weights else 1.0)
        row_targets = targets + row * job.target_columns
        job.loss_sum += _loss_and_deltas(memory, job, layers[-1], row_targets, weight, rate)
        for index in range(len(layers) - 1, 0, -1):
            _sigmoid_backward(memory, now, layers[index], layers[index - 1])
        if job.l2:
            job.penalty_sum += _shrink(memory, groups, rate * job.l2) * job.l2 / 2
    _subtract_moments(memory, job.block, now, now + momentum.to_earlier)
    job.rows_done += len(order)


@small_kernel
def _shrink(memory: Pointer, groups: Any, share: float) -> float:
    """Take L2's part of a step. Return the sum of the squared weights before it."""
    squares = filled(memory, 0)
    for index in range(len(groups)):
        first, size = groups[index].place, groups[index].rows * groups[index].stride
        for place in range(first, first + size * groups[index].penalised, lanes_of(memory)):
            weights = load(memory + place)
            store(memory + place, weights - weights * share)
            squares += weights * weights
    return total(squares)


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
def _step_and_forward(
    memory: Pointer, now: Pointer, layers: Any, before: Pointer, inputs: Pointer, momentum: Momentum
) -> None:
    """Run `inputs` through the weights `now`. Each first learns from `before`."""
    for index in range(len(layers)):
        layer, column, lanes = layers[index], 0, lanes_of(memory)
        # Two vectors of units share each read of an input, and wait for their sigmoids together.
        while column + lanes < layer.width:
            pair, weights = widened(memory + column, 2), widened(now + column, 2)
            z = _pre_activations(weights, layer, pair, before, inputs, momentum)
            _activate(pair, layer, z, layer.fan_out - column)
            column += 2 * lanes
        if column < layer.width:
            if layer.single_unit:
                rest = _single_unit_pre_activation(now, layer, memory, before, inputs, momentum)
            else:
                rest = _pre_activations(
                    now + column, layer, memory + column, before, inputs, momentum
                )
            _activate(memory + column, layer, rest, layer.fan_out - column)
        before, inputs = memory + layer.slopes, memory + layer.outputs


@small_kernel
def _activate(memory: Pointer, layer: Record, z: Vector, units: int) -> None:
    outputs = sigmoid(z) if layer.activation == SIGMOID else z
    # Slopes follow from outputs, so their buffer is free to keep the last row's outputs.
    store(memory + layer.slopes, load(memory + layer.outputs))
    store(memory + layer.outputs, first_lanes(outputs, units, 0))


@small_kernel
def _single_unit_pre_activation(
    now: Pointer,
    layer: Record,
    memory: Pointer,
    before: Pointer,
    inputs: Pointer,
    momentum: Momentum,
) -> Vector:
    weights, deltas, sums = now + layer.weights, memory + layer.deltas, filled(now, 0)
    for unit in range(0, layer.fan_in, lanes_of(now)):
        descent = load(before + unit) * deltas[0]
        sums += _updated(weights + unit, descent, momentum) * load(inputs + unit)
    return _updated(now + layer.bias, load(deltas), momentum) + total(sums)


@small_kernel
def _pre_activations(
    now: Pointer,
    layer: Record,
    memory: Pointer,
    before: Pointer,
    inputs: Pointer,
    momentum: Momentum,
) -> Vector:
    """(fan_in) x (fan_in, one vector of units) + their biases."""
    weights, stride, deltas = now + layer.weights, layer.stride, load(memory + layer.deltas)
    a, b = _updated(now + layer.bias, deltas, momentum), filled(now, 0)
    for unit in range(layer.fan_in):
        # Two sums alternate, as each addition would otherwise wait for the one before.
        a, b = b, a + _updated(weights, deltas * before[unit], momentum) * inputs[unit]
        weights += stride
    return a + b


@small_kernel
def _updated(place: Pointer, descent: Vector, momentum: Momentum) -> Vector:
    weights = load(place)
    earlier = place + momentum.to_earlier
    if float_info(weights).bits == 64:
        weights += momentum.share * (weights - load(earlier))
    weights += descent
    store(earlier, weights)
    return weights


@small_kernel
def _loss_and_deltas(
    memory: Pointer, job: Record, layer: Record, targets: Pointer, weight: Vector, rate: float
) -> float:
    """Store the output layer's deltas, times minus the rate. Return the weighted loss."""
    losses, scale = filled(memory, 0), weight * rate
    for column in range(0, layer.width, lanes_of(memory)):
        outputs = load(memory + layer.outputs + column)
        wanted = load_first(targets + column, layer.fan_out - column)
        deltas = (wanted - outputs) * scale
        terms = (wanted - outputs) * (wanted - outputs) * 0.5
        if job.loss == LOG:
            terms = first_lanes(log_loss(SIGMOID, outputs, wanted)[0], layer.fan_out - column, 0)
        elif layer.activation == SIGMOID:
            deltas = deltas * (outputs * (1 - outputs))
        # Not just a product: what a weight of 0 hides may be infinite.
        store(memory + layer.deltas + column, where_positive(weight, deltas))
        losses += where_positive(weight, terms * weight)
    return total(losses)


@small_kernel
def _sigmoid_backward(memory: Pointer, now: Pointer, layer: Record, below: Record) -> None:
    """(fan_in, fan_out) x (fan_out) x the slopes below -> the deltas below."""
    weights, deltas, stride = now + layer.weights, memory + layer.deltas, layer.stride
    for unit in range(0, below.width, lanes_of(memory)):
        if layer.single_unit:
            gradient = load(weights + unit) * deltas[0]
        else:
            gradient = dots(weights + unit * stride, stride, deltas, layer.width)
        outputs = load(memory + below.outputs + unit)
        store(memory + below.deltas + unit, gradient * (outputs * (1 - outputs)))
