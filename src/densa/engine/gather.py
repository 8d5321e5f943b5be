"""Copy the next rows out of the table, into padded buffers."""

from typing import Any

from densa.engine.activations import Span
from densa.engine.compiler import kernel, small_kernel
from densa.engine.tiles import Matrix
from densa.engine.values import Pointer, Record, floats_at
from densa.engine.vectors import lanes_of, load, load_first, per_cache_line, prefetch, store

# Shuffled rows miss the cache, so each is asked for this many rows early.
_AHEAD = 12
# A table of fewer numbers stays in the cache.
_CACHED = 32_768


@kernel
def in_sequence(order: Any, span: Span) -> bool:
    """Such rows need no copy to be answered for, and arrive from memory during the product."""
    gaps = 0
    for row in range(span.first + 1, span.stop):
        gaps += order[row] != order[row - 1] + 1
    return gaps == 0


@small_kernel
def table_rows(memory: Pointer, job: Record, first: int) -> Matrix:
    return Matrix(floats_at(job.numbers, memory) + first * job.columns, job.columns, 1)


@kernel
def gather_numbers(memory: Pointer, job: Record, order: Any, span: Span, known: int) -> None:
    """`order` names the table's row for each buffer row, and is readable up to `known`."""
    numbers, columns, lanes = floats_at(job.numbers, memory), job.columns, lanes_of(memory)
    whole = columns // lanes * lanes
    line, far = per_cache_line(memory), job.row_count * columns > _CACHED
    buffer, stride = memory + job.gathered, job.gathered_stride
    for row in range(span.first, span.stop):
        if far:
            coming = numbers + order[min(row + _AHEAD, known - 1)] * columns
            for column in range(0, columns + line - 1, line):
                prefetch(coming + column)
        source, out = numbers + order[row] * columns, buffer + row * stride
        for column in range(0, whole, lanes):
            store(out + column, load(source + column))
        if whole < columns:
            store(out + whole, load_first(source + whole, columns - whole))


@kernel
def gather_targets(
    memory: Pointer, job: Record, output: Record, order: Any, span: Span, smoothing: float
) -> None:
    """Lay out the targets like the outputs, and the row weights beside them."""
    targets, columns = floats_at(job.targets, memory), job.target_columns
    weights, emphasis = floats_at(job.row_weights, memory), memory + job.emphasis
    wanted, stride, units = memory + job.wanted, output.stride, output.fan_out
    floor = smoothing / max(units, 2)
    for row in range(span.first, span.stop):
        emphasis[row] = weights[order[row]] if job.row_weights else 1.0
    if units == 1:
        for row in range(span.first, span.stop):
            wanted[row * stride] = targets[order[row]] * (1 - smoothing) + floor
        return
    for row in range(span.first, span.stop):
        source, out = targets + order[row] * columns, wanted + row * stride
        for column in range(0, units, lanes_of(memory)):
            if columns == units:
                store(out + column, load_first(source + column, units - column))
            else:
                store(out + column, floor)
        if columns < units:
            out[int(source[0])] = 1 - smoothing + floor
