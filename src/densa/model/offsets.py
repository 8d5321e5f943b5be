"""An offset is a column that goes past the networks, straight to the head: an exposure, or a time.

The networks are trained without it. It is then added as their first input, with weights of 0, so
that whatever reads, checks, traces or explains a model's inputs treats it as any other.
"""

from dataclasses import replace

import numpy as np

from densa.encoding.encoder import Encoder
from densa.encoding.numbers import NumberInput
from densa.model.model import Model
from densa.network.layers import CURVES, INPUT_LAYERS, Embedding
from densa.network.network import Network, network_of


def with_offset_input(model: Model, offset: NumberInput) -> Model:
    """`model.encoder` lists the offset's column, which until now may have been left out."""
    inputs = (offset, *model.encoder.number_inputs)
    return replace(
        model,
        encoder=replace(using_column(model.encoder, offset.column), number_inputs=inputs),
        members=tuple(replace(own, network=_widened(own.network)) for own in model.members),
    )


def using_column(encoder: Encoder, name: str) -> Encoder:
    """An encoder that reads this column as numbers, unless it holds dates."""
    columns = tuple(
        replace(column, kind="date" if column.holds == "dates" else "number", left_out=None)
        if column.name == name
        else column
        for column in encoder.columns
    )
    return replace(encoder, columns=columns)


def _widened(network: Network) -> Network:
    layers, dense, rows = list(network.layers), 0, 1
    if isinstance(first := layers[0], INPUT_LAYERS):
        arrays = {k: _padded(v, 1) for k, v in vars(first).items() if isinstance(v, np.ndarray)}
        layers[0], dense = replace(first, **arrays), 1  # type: ignore[arg-type]
        rows += CURVES if isinstance(first, Embedding) else 0
    layers[dense] = replace(layers[dense], weights=_padded(layers[dense].weights, rows))
    return network_of(layers, network.loss_name)


def _padded(array: np.ndarray, rows: int) -> np.ndarray:
    return np.concatenate([np.zeros((rows, *array.shape[1:]), array.dtype), array])
