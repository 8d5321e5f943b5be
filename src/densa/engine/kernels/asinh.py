"""The inverse hyperbolic sine of each number. It has no parameters, and so no gradient."""

from typing import Any

import numpy as np

from densa.engine.kernels.matmul import Matrix
from densa.engine.kernels.records import LayerKernels, Planner, Span, layer_record
from densa.engine.simd.compiler import kernel
from densa.engine.simd.values import Pointer, Record
from densa.engine.simd.vectors import asinh, lanes_of, load, store

ASINH = layer_record("origins steepness")


def _plan(planner: Planner, layer: np.void, index: int) -> None:
    numbers = layer["fan_in"]
    layer["fan_out"], layer["fused"] = numbers, True
    layer["width"], layer["stride"] = planner.padded(numbers), planner.stride(numbers)
    for field in ("origins", "steepness"):
        planner.constant(index, layer, field, numbers)


@kernel
def _forward(
    memory: Pointer, job: Record, layer: Record, inputs: Matrix, order: Any, span: Span
) -> None:
    """(rows, numbers) -> (rows, numbers). Padding has a steepness of 0, and so stays 0."""
    for column in range(0, layer.width, lanes_of(memory)):
        origins = load(memory + layer.origins + column)
        steepness = load(memory + layer.steepness + column)
        source, out = inputs.at + column, memory + layer.outputs + column
        for row in range(span.first, span.stop):
            numbers = load(source + (row - span.first) * inputs.row)
            store(out + row * layer.stride, asinh((numbers - origins) * steepness))


KERNELS = LayerKernels(ASINH, _plan, _forward, None, None, can_be_first=True)
