"""The optimisers' step: each weight, its gradient and its moments are read and written once."""

import math
from typing import Any, NamedTuple

from densa.engine.kernels.records import Span
from densa.engine.simd.compiler import kernel, small_kernel
from densa.engine.simd.values import Pointer, Record, Vector
from densa.engine.simd.vectors import at_least, at_most, filled, lanes_of, load, sqrt, store, total
from densa.network.optimisers import OPTIMISERS

OPTIMISER_CODES = {name: code for code, name in enumerate(OPTIMISERS)}
SGD, MOMENTUM, NESTEROV, ADAM = OPTIMISER_CODES.values()


class StepCoefficients(NamedTuple):
    """The coefficients of one step, for one parameter array."""

    optimiser: int
    block: int
    rate: Vector
    l2: Vector
    shrink: Vector
    momentum: Vector
    one_minus_beta_1: Vector
    one_minus_beta_2: Vector
    epsilon: Vector


@small_kernel
def begin_step(job: Record) -> tuple[float, float]:
    """Count a step. Return its rate, without and with Adam's bias correction."""
    job.steps += 1
    rate = job.rate + job.rate_change * (job.steps - job.first_step)
    if job.optimiser != ADAM:
        return rate, rate
    steps = float(job.steps)
    return rate, rate * math.sqrt(1 - job.beta_2**steps) / (1 - job.momentum**steps)


@small_kernel
def coefficients_for(
    like: Pointer, job: Record, group: Record, rates: tuple[float, float]
) -> StepCoefficients:
    return StepCoefficients(
        job.optimiser,
        job.block,
        filled(like, rates[1] * group.rate),
        filled(like, job.l2 / job.batch_weight * group.penalised),
        filled(like, 1 - rates[0] * group.decay),
        filled(like, job.momentum),
        filled(like, 1 - job.momentum),
        filled(like, 1 - job.beta_2),
        filled(like, job.epsilon),
    )


@small_kernel
def update_vector(step: StepCoefficients, place: Pointer, gradient: Vector) -> Vector:
    """Update one vector of weights. Return what it was, for the penalty."""
    weights = load(place)
    gradient = gradient + step.l2 * weights
    first_moment, second_moment = place + 2 * step.block, place + 3 * step.block
    if step.optimiser == SGD:
        change = 0 - step.rate * gradient
    elif step.optimiser == ADAM:
        mean, square = load(first_moment), load(second_moment)
        mean += step.one_minus_beta_1 * (gradient - mean)
        square += step.one_minus_beta_2 * (gradient * gradient - square)
        store(first_moment, mean)
        store(second_moment, square)
        change = (0 - step.rate) * mean / (sqrt(square) + step.epsilon)
    else:
        change = step.momentum * load(first_moment) - step.rate * gradient
        store(first_moment, change)
        if step.optimiser == NESTEROV:
            change = step.momentum * change - step.rate * gradient
    store(place, weights * step.shrink + change)
    return weights


@kernel
def update_array(memory: Pointer, job: Record, group: Record, rates: Any, share: Span) -> float:
    """Update a share of one array's rows, and clear their gradient. Return their penalty."""
    step, scale = coefficients_for(memory, job, group, rates), filled(memory, 1 / job.batch_weight)
    squares, columns, lanes = filled(memory, 0), group.columns, lanes_of(memory)
    for row in range(share.first, share.stop):
        weights, row_squares = memory + group.place + row * group.stride, filled(memory, 0)
        gradient = weights + step.block
        for column in range(0, columns, lanes):
            before = update_vector(step, weights + column, load(gradient + column) * scale)
            store(gradient + column, 0)
            row_squares += before * before
        squares += row_squares
        for column in range(0, columns if job.bounded else 0, lanes):
            place = weights + column
            low, high = load(place + 5 * step.block), load(place + 6 * step.block)
            store(place, at_most(at_least(load(place), low), high))
    return total(squares) * group.penalised * job.l2 / (2 * job.batch_weight)
