"""The loss of some rows, and its gradient with respect to the output layer's pre-activations."""

import math

from densa.engine.kernels.activations import SIGMOID, SOFTMAX, lines_of
from densa.engine.kernels.records import Span
from densa.engine.simd.compiler import kernel, small_kernel
from densa.engine.simd.values import Pointer, Record, Vector
from densa.engine.simd.vectors import (
    at_least,
    at_most,
    filled,
    first_lanes,
    float_info,
    lanes_of,
    load,
    log,
    store,
    total,
    where_positive,
)
from densa.network.losses import LOSS_FUNCTIONS

LOSS_CODES = {name: code for code, name in enumerate(LOSS_FUNCTIONS)}
LOG, SQUARED = LOSS_CODES["log"], LOSS_CODES["squared"]


@small_kernel
def log_loss(activation: int, output: Vector, target: Vector) -> tuple[Vector, Vector]:
    margin = float(float_info(output).eps)
    probability = at_most(at_least(output, margin), 1 - margin)
    term = 0 - target * log(probability)
    if activation == SIGMOID:
        term = term - (1 - target) * log(1 - probability)
    return term, output - target


def _squared_loss(activation: int, output: Vector, target: Vector) -> tuple[Vector, Vector]:
    error = output - target
    return error * error * 0.5, error


def _absolute_loss(activation: int, output: Vector, target: Vector) -> tuple[Vector, Vector]:
    error, one = output - target, output.like(1)
    sign = where_positive(error, one) - where_positive(0 - error, one)
    return error * sign, sign


def _poisson_loss(activation: int, output: Vector, target: Vector) -> tuple[Vector, Vector]:
    term = where_positive(target, target * (log(target) - log(output))) - target + output
    return term, output - target


# For each of the reference's losses: its terms, and the gradient of the outputs; or where the
# reference says that it cancels the activation's derivative, that of the pre-activations.
_LOSSES = {
    "log": log_loss,
    "squared": _squared_loss,
    "poisson": _poisson_loss,
    "absolute": _absolute_loss,
}


@kernel
def loss_and_deltas(memory: Pointer, job: Record, layer: Record, span: Span) -> float:
    """Store the output layer's deltas, times the row weights. Return the weighted loss sum."""
    offset, lines, count = lines_of(layer, span)
    loss, activation, lanes = job.loss, layer.activation, lanes_of(memory)
    outputs, targets = memory + layer.outputs, memory + job.gathered_targets
    weights, losses = memory + job.gathered_weights + span.first, filled(memory, 0)
    chained = _needs_chain_rule(loss)
    for line in range(lines):
        mean_gradient = filled(memory, 0)
        if chained and activation == SOFTMAX:
            for place in range(offset, offset + count, lanes):
                output = load(outputs + place)
                mean_gradient += output * _loss(loss, activation, output, load(targets + place))[1]
            mean_gradient = filled(memory, total(mean_gradient))
        for column in range(0, count, lanes):
            place = offset + column
            output = load(outputs + place)
            weight = load(weights + column) if layer.single_unit else filled(memory, weights[line])
            weight = first_lanes(weight, count - column, 0)
            term, delta = _loss(loss, activation, output, load(targets + place))
            if chained and activation == SOFTMAX:
                delta = output * (delta - mean_gradient)
            elif chained:
                delta = delta * load(memory + layer.slopes + place)
            # Not just a product: what a weight of 0 hides may be infinite.
            store(memory + layer.deltas + place, where_positive(weight, delta * weight))
            losses += where_positive(weight, term * weight)
        offset += layer.stride
    return total(losses)


@small_kernel
def _loss(loss: int, activation: int, output: Vector, target: Vector) -> tuple[Vector, Vector]:
    for name, code in LOSS_CODES.items():
        if loss == code:
            return _LOSSES[name](activation, output, target)
    return output.like(math.nan), output.like(math.nan)  # Not reached: the learner refuses others.


def _needs_chain_rule(loss: int) -> bool:
    return (
        sum(loss == code for name, code in LOSS_CODES.items() if LOSS_FUNCTIONS[name].gradient) > 0
    )
