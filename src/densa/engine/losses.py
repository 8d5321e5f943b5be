"""The loss of a run of rows, and the blame that it puts on the output layer's sums."""

from densa.engine.activations import Span, lines_of
from densa.engine.compiler import kernel, small_kernel
from densa.engine.functions import float_facts, log
from densa.engine.records import POISSON, SIGMOID, SOFTMAX, SQUARED
from densa.engine.values import Pointer, Record, Vector
from densa.engine.vectors import (
    at_least,
    at_most,
    filled,
    first_lanes,
    lanes_of,
    load,
    store,
    total,
    where_positive,
)


@kernel
def judge(memory: Pointer, job: Record, layer: Record, span: Span) -> float:
    """Store the output layer's deltas, times the row weights. Return the weighted loss sum."""
    offset, lines, count = lines_of(layer, span)
    loss, activation, lanes = job.loss, layer.activation, lanes_of(memory)
    outputs, wanted = memory + layer.outputs, memory + job.wanted
    emphasis, losses = memory + job.emphasis + span.first, filled(memory, 0)
    for line in range(lines):
        shared_blame = filled(memory, 0)
        if loss == SQUARED and activation == SOFTMAX:
            for place in range(offset, offset + count, lanes):
                output = load(outputs + place)
                shared_blame += output * (output - load(wanted + place))
            shared_blame = filled(memory, total(shared_blame))
        for column in range(0, count, lanes):
            place = offset + column
            output, target = load(outputs + place), load(wanted + place)
            weight = load(emphasis + column) if layer.lone else filled(memory, emphasis[line])
            weight = first_lanes(weight, count - column, 0)
            delta = output - target
            if loss == SQUARED and activation == SOFTMAX:
                delta = output * (delta - shared_blame)
            elif loss == SQUARED:
                delta = delta * load(memory + layer.slopes + place)
            # Not just a product: what a weight of 0 hides may be infinite.
            store(memory + layer.deltas + place, where_positive(weight, delta * weight))
            losses += where_positive(weight, _loss(loss, activation, output, target) * weight)
        offset += layer.stride
    return total(losses)


@small_kernel
def _loss(loss: int, activation: int, output: Vector, target: Vector) -> Vector:
    if loss == SQUARED:
        return (output - target) * (output - target) * 0.5
    if loss == POISSON:
        return where_positive(target, target * (log(target) - log(output))) - target + output
    chance = _clipped(output)
    result = 0 - target * log(chance)
    if activation == SIGMOID:
        result = result - (1 - target) * log(1 - chance)
    return result


def _clipped(chance: Vector) -> Vector:
    margin = float(float_facts(chance).eps)
    return at_most(at_least(chance, margin), 1 - margin)
