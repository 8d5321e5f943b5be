"""Where everything lies in a workspace's one block of memory.

First the parameters, padded to whole vectors; for training, their gradients and two moments in
the same shape; then the buffers for a run of rows.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from densa.engine.products import PANEL_DEPTH
from densa.engine.records import ACTIVATION_CODES, GROUP, JOB, LAYER
from densa.engine.vectors import CACHE_LINE_BYTES
from densa.network.activations import Array
from densa.network.embedding import CURVES


class Shape(NamedTuple):
    """All that a layout depends on."""

    layers: tuple[tuple[int, int, str], ...]  # fan_in, fan_out, activation
    columns: int
    itemsize: int
    lanes: int
    capacity: int
    threads: int
    embedding: tuple[int, int] | None = None  # The ramps and the waves for each column
    learns: bool = False
    dropout: bool = False
    one_by_one: bool = False


class Layout(NamedTuple):
    size: int
    block: int
    one: int
    sparse_inputs: int
    jobs: Array
    layers: Array
    groups: Array
    # For each parameter array: its shape, and its offset and strides in bytes.
    views: list[tuple[tuple[int, ...], int, tuple[int, ...]]]
    parameters: int


class _Planner:
    def __init__(self, shape: Shape) -> None:
        self.shape, self.size = shape, 0
        self.line = max(CACHE_LINE_BYTES // shape.itemsize, shape.lanes)
        self.capacity = self.padded(shape.capacity)
        self.places: list[tuple[int, int, int, int]] = []
        self.views: list[tuple[tuple[int, ...], int, tuple[int, ...]]] = []

    def padded(self, count: int) -> int:
        return -(-count // self.shape.lanes) * self.shape.lanes

    def stride(self, count: int) -> int:
        # Rows a multiple of four cache lines apart would crowd into a few of the cache's sets.
        width = self.padded(count)
        return width + self.line if width % (4 * self.line) == 0 else width

    def take(self, count: int) -> int:
        place = self.size
        self.size += -(-count // self.line) * self.line
        return place

    def parameter(self, sizes: tuple[int, ...], one_row: bool = False, square: bool = False) -> int:
        """Make room for an array. A matrix that is read in `square`s has its rows padded too."""
        rows = 1 if one_row else sizes[0]
        columns = math.prod(sizes) // rows
        stride = self.stride(columns)
        place = self.take((self.padded(rows) if square else rows) * stride)
        self.places.append((place, rows, columns, stride))
        steps = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        steps[0] = steps[0] if one_row else stride
        itemsize = self.shape.itemsize
        self.views.append((sizes, place * itemsize, tuple(step * itemsize for step in steps)))
        return place

    def buffer(self, stride: int) -> int:
        return self.take(self.capacity * stride)


@lru_cache(maxsize=128)
def lay_out(shape: Shape) -> Layout:
    fan_ins, fan_outs, _ = zip(*shape.layers, strict=True)
    if fan_ins[1:] != fan_outs[:-1] or _dense_inputs(shape) > fan_ins[0] or min(fan_outs) < 1:
        raise ValueError(f"layers {shape.layers} do not join up, from {shape.columns} columns")
    planner, layers = _Planner(shape), np.zeros(len(shape.layers), LAYER)
    jobs = np.zeros(shape.threads, JOB)
    if shape.embedding:
        _plan_embedding(planner, jobs, *shape.embedding)
    for index, layer in enumerate(layers):
        _plan_dense(planner, layer, index)
    block = planner.size
    # An odd number of lines between a weight and its moments keeps them in different sets.
    block += planner.line * (1 - block // planner.line % 2)
    planner.size = block * (4 if shape.learns else 1)

    jobs["block"], jobs["capacity"] = block, shape.capacity
    jobs["part"], jobs["parts"] = range(shape.threads), shape.threads
    jobs["one_by_one"] = shape.one_by_one
    jobs["one"] = one = planner.take(1)
    jobs["emphasis"] = planner.buffer(1)
    jobs["zeros"] = planner.take(max(layers["width"].max(), planner.capacity))
    jobs["wanted"] = planner.buffer(layers[-1]["stride"])
    # Between products, the embedding keeps a vector there for each parameter of one number.
    vectors = max(2 * PANEL_DEPTH, (2 + CURVES) * sum(shape.embedding or ()) + shape.lanes)
    jobs["panel"] = [planner.take(vectors * shape.lanes) for _ in jobs]
    stride = planner.stride(shape.columns)
    inputs = planner.buffer(stride)
    jobs["gathered"], jobs["gathered_stride"] = inputs, stride
    step = 1
    if shape.embedding:
        inputs, stride, step = _embedding_buffers(planner, jobs), 1, jobs["line"][0]
    for layer in layers:
        layer["inputs"], layer["input_row"], layer["input_step"] = inputs, stride, step
        stride, step = layer["stride"], 1
        layer["outputs"] = inputs = planner.buffer(stride)
        layer["slopes"] = 0 if layer["fused"] else planner.buffer(stride)
        layer["deltas"] = planner.buffer(stride)

    groups = np.zeros(len(planner.places), GROUP)
    groups[["place", "rows", "columns", "stride"]] = planner.places
    groups["penalised"] = np.isin(groups["place"], layers["weights"])
    groups["rate"] = 1
    sparse_inputs = fan_ins[0] - _dense_inputs(shape)
    count = sum(rows * columns for _, rows, columns, _ in planner.places)
    return Layout(
        planner.size, block, one, sparse_inputs, jobs, layers, groups, planner.views, count
    )


def _dense_inputs(shape: Shape) -> int:
    return shape.columns * (1 + CURVES if shape.embedding else 1)


def _plan_embedding(planner: _Planner, jobs: Array, ramps: int, waves: int) -> None:
    columns, mixed = planner.shape.columns, (ramps + waves) * CURVES
    jobs["ramps"], jobs["waves"] = ramps, waves
    jobs["frequencies"], jobs["phases"] = (planner.parameter((columns, waves)) for _ in range(2))
    jobs["mix"] = planner.parameter((columns, ramps + waves, CURVES))
    jobs["scales"] = planner.parameter((columns, 1 + CURVES))
    jobs["wave_stride"], jobs["mix_stride"] = planner.stride(waves), planner.stride(mixed)
    jobs["scale_stride"] = planner.stride(1 + CURVES)


def _embedding_buffers(planner: _Planner, jobs: Array) -> int:
    """Make room for the embedding's fixed arrays and its lines. Return where its outputs lie."""
    shape, line = planner.shape, planner.stride(planner.capacity)
    jobs["knots"], jobs["steepness"] = (
        planner.take(shape.columns * jobs["ramps"][0]) for _ in range(2)
    )
    jobs["line"], jobs["raw"] = line, planner.take(planner.padded(shape.columns) * line)
    for name in ("unscaled", "embedded", "embedded_deltas"):
        jobs[name] = planner.take(_dense_inputs(shape) * line)
    return jobs["embedded"][0]


def _plan_dense(planner: _Planner, layer: np.void, index: int) -> None:
    shape = planner.shape
    fan_in, fan_out, activation = shape.layers[index]
    hidden = index < len(shape.layers) - 1
    lone = fan_out == 1 and index > 0 and not hidden and activation != "softmax"
    dropped = hidden and shape.dropout
    layer["fan_in"] = fan_in if index else _dense_inputs(shape)
    layer["looked_up"] = fan_in - layer["fan_in"]
    layer["fan_out"], layer["lone"] = fan_out, lone
    layer["width"] = 1 if lone else planner.padded(fan_out)
    layer["stride"] = 1 if lone else planner.stride(fan_out)
    layer["activation"] = ACTIVATION_CODES[activation]
    layer["dropped"] = index + 1 if dropped else 0
    layer["fused"] = (
        hidden and activation in ("identity", "relu") and not dropped and not shape.one_by_one
    )
    layer["weights"] = planner.parameter((fan_in, fan_out), lone, square=index > 0 and not lone)
    layer["bias"] = planner.parameter((fan_out,), one_row=True)
