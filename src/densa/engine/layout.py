"""Where everything lies in a workspace's one block of memory.

First the parameters, padded to whole vectors; for training, their gradients, two moments and
moving average in the same shape, and any bounds; then the buffers for a chunk of rows.
"""

from functools import lru_cache

import numpy as np

from densa.engine.kernels.activations import ACTIVATION_CODES
from densa.engine.kernels.matmul import PANEL_DEPTH
from densa.engine.kernels.passes import LAYER_KERNELS
from densa.engine.kernels.records import GROUP, JOB, LAYER, Planner, WorkspaceShape
from densa.errors import DensaError
from densa.network.activations import Array
from densa.network.checks import check_choice


class Layout:
    """The records that the kernels read, and the places that Python reads and writes."""

    def __init__(self, shape: WorkspaceShape) -> None:
        planner = Planner(shape)
        self.jobs = jobs = np.zeros(shape.threads, JOB)
        self.layers = layers = _plan_layers(planner)
        # An odd number of lines between a weight and its moments keeps them in different sets.
        self.block = planner.size + planner.line * (1 - planner.size // planner.line % 2)
        planner.size = self.block * (7 if shape.bounded else 5 if shape.learns else 1)

        jobs["block"], jobs["capacity"], jobs["bounded"] = self.block, shape.capacity, shape.bounded
        jobs["thread"], jobs["threads"] = range(shape.threads), shape.threads
        jobs["one"] = self.one = planner.take(1)
        jobs["gathered_weights"] = planner.take(planner.capacity)
        jobs["zeros"] = planner.take(max(layers["width"].max(), planner.capacity))
        jobs["gathered_targets"] = planner.take(planner.capacity * layers[-1]["stride"])
        vectors = max(2 * PANEL_DEPTH, planner.panel_vectors)
        jobs["panel"] = [planner.take(vectors * shape.lanes) for _ in jobs]
        jobs["gathered_stride"] = stride = layers[0]["input_row"]
        jobs["gathered"] = gathered = planner.take(planner.capacity * stride)
        for layer, field, size in planner.buffers:
            layer[field] = planner.take(size)
        layers["inputs"] = [gathered, *layers["outputs"][:-1]]

        self.groups = np.array([(*group, 1, 0) for group in planner.groups], GROUP)
        self.parameters = int(self.groups["rows"] @ self.groups["columns"])
        self.size, self.views = planner.size, planner.views
        # For each array that is not trained: its layer's index, its attribute, and where it lies.
        self.constants = [
            (index, field, slice(layer[field], layer[field] + size))
            for index, layer, field, size in planner.constants
        ]


lay_out = lru_cache(maxsize=128)(Layout)


def _plan_layers(planner: Planner) -> Array:
    """Each layer's record, with its parameters placed."""
    shape = planner.shape
    _, fan_ins, fan_outs, *_ = zip(*shape.layers, strict=True)
    if fan_ins[1:] != fan_outs[:-1] or shape.columns > fan_ins[0] or min(fan_outs) < 1:
        raise ValueError(f"layers {shape.layers} do not join up, from {shape.columns} columns")
    layers = np.zeros(len(shape.layers), LAYER)
    inputs = shape.columns, planner.stride(shape.columns), 1
    for index, (kind, _, fan_out, activation, _) in enumerate(shape.layers):
        check_choice("activation", activation, ACTIVATION_CODES)
        if kind not in LAYER_KERNELS:
            raise DensaError(f"the engine has no kernels for a layer of type {kind.__name__}.")
        kernels = LAYER_KERNELS[kind]
        layer = layers.view(kernels.record)[index]
        layer["kind"] = list(LAYER_KERNELS).index(kind)
        layer["activation"], layer["fan_out"] = ACTIVATION_CODES[activation], fan_out
        layer["fan_in"], layer["input_row"], layer["input_step"] = inputs
        layer["width"], layer["stride"] = planner.padded(fan_out), planner.stride(fan_out)
        layer["step"] = 1
        if (index == 0 or layer["input_step"] != 1) and not kernels.can_be_first:
            raise DensaError(f"a layer of type {kind.__name__} must come after a dense layer.")
        kernels.plan(planner, layer, index)
        inputs = units, stride, step = layer["fan_out"], layer["stride"], layer["step"]
        for field in ("outputs", "deltas") if layer["fused"] else ("outputs", "slopes", "deltas"):
            planner.buffer(layer, field, planner.capacity * stride if step == 1 else units * step)
    if layers[-1]["step"] != 1:
        raise ValueError("a layer whose outputs are transposed cannot be the last")
    return layers
