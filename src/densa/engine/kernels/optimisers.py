"""The optimisers' step: each weight, its gradient and its moments are read and written once."""

import math
from typing import Any

from densa.engine.kernels.records import Span
from densa.engine.simd.compiler import kernel, small_kernel
from densa.engine.simd.values import Pointer, Record
from densa.engine.simd.vectors import at_least, at_most, filled, lanes_of, load, sqrt, store, total
from densa.network.optimisers import OPTIMISERS

OPTIMISER_CODES = {name: code for code, name in enumerate(OPTIMISERS)}
SGD, MOMENTUM, NESTEROV, ADAM = OPTIMISER_CODES.values()


@small_kernel
def begin_step(job: Record) -> tuple[float, float]:
    """Count a step. Return its rate, without and with Adam's bias correction."""
    job.steps += 1
    rate = job.rate + job.rate_change * (job.steps - job.first_step)
    if job.optimiser != ADAM:
        return rate, rate
    steps = float(job.steps)
    return rate, rate * math.sqrt(1 - job.beta_2**steps) / (1 - job.momentum**steps)


@kernel
def update_array(memory: Pointer, job: Record, group: Record, rates: Any, share: Span) -> float:
    """Update a share of one array's rows, and clear their gradient. Return their penalty."""
    optimiser, block, momentum, epsilon = job.optimiser, job.block, job.momentum, job.epsilon
    rate, shrink = filled(memory, rates[1] * group.rate), 1 - rates[0] * group.decay
    scale, l2 = 1 / job.batch_weight, job.l2 / job.batch_weight * group.penalised
    one_minus_beta_1, one_minus_beta_2 = 1 - momentum, 1 - job.beta_2
    squares, columns, lanes = filled(memory, 0), group.columns, lanes_of(memory)
    for row in range(share.first, share.stop):
        start, row_squares = memory + group.place + row * group.stride, filled(memory, 0)
        for column in range(0, columns, lanes):
            place = start + column
            first_moment, second_moment = place + 2 * block, place + 3 * block
            gradient, weights = load(place + block) * scale, load(place)
            gradient += weights * l2
            if optimiser == SGD:
                change = 0 - rate * gradient
            elif optimiser == ADAM:
                mean, square = load(first_moment), load(second_moment)
                mean += one_minus_beta_1 * (gradient - mean)
                square += one_minus_beta_2 * (gradient * gradient - square)
                store(first_moment, mean)
                store(second_moment, square)
                change = (0 - rate) * mean / (sqrt(square) + epsilon)
            else:
                change = momentum * load(first_moment) - rate * gradient
                store(first_moment, change)
                if optimiser == NESTEROV:
                    change = momentum * change - rate * gradient
            store(place, weights * shrink + change)
            store(place + block, 0)
            row_squares += weights * weights
        squares += row_squares
        for column in range(0, columns if job.bounded else 0, lanes):
            place = start + column
            low, high = load(place + 5 * block), load(place + 6 * block)
            store(place, at_most(at_least(load(place), low), high))
    return total(squares) * group.penalised * job.l2 / (2 * job.batch_weight)
