"""Check that a loaded model's parts fit together. The kernels check no bounds of their own."""

import numpy as np
import polars as pl

from densa.encoding.encoder import Encoder
from densa.model.model import Model
from densa.model.targets import Classes, Quantity
from densa.network.embedding import CURVES, Embedding
from densa.network.layers import Dense
from densa.network.network import Network


def check_model(model: Model) -> None:
    """Raises ValueError. The shapes between layers were checked as each network was built."""
    _require(len(model.members) > 0, "it holds no network")
    _require(model.temperature > 0, "its temperature is not above 0")
    _check_encoder(model.encoder)
    _check_target(model)
    for member in model.members:
        _check_arrays(member)
        _check_ends(member, model.encoder, model.target)


def _check_encoder(encoder: Encoder) -> None:
    _require(all(encoder.spreads > 0), "a column's spread is not above 0")
    _require(all(group.size for group in encoder.code_inputs), "a category has no levels")
    # Encoding a blank row looks up every column, and every part of a date, that an input names.
    blank = {column.name: pl.Series([None], dtype=pl.String) for column in encoder.columns}
    encoder.encode(pl.DataFrame(blank))


def _check_target(model: Model) -> None:
    target, threshold = model.target, model.threshold
    if isinstance(target, Classes):
        count = len(target.classes)
        _require(len(set(target.classes.tolist())) == count > 1, "it lacks two distinct classes")
        _require(not threshold or 0 <= threshold.positive < count, "its threshold is for no class")
    else:
        _require((target.low is None) == (target.high is None), "its target has half a range")


def _check_arrays(member: Network) -> None:
    values = [value for layer in member.layers for value in vars(layer).values()]
    arrays = [value for value in values if isinstance(value, np.ndarray)]
    _require(all(array.dtype == np.float32 for array in arrays), "a weight is not a float32")
    _require(all(np.isfinite(array).all() for array in arrays), "a weight is not finite")


def _check_ends(member: Network, encoder: Encoder, target: Classes | Quantity) -> None:
    first, last = member.layers[0], member.layers[-1]
    dense = member.layers[1:] if isinstance(first, Embedding) else member.layers
    _require(dense and all(isinstance(layer, Dense) for layer in dense), "a layer is out of place")
    _require(first.fan_in == encoder.numbers + encoder.indicators, "its inputs miss its columns")
    if isinstance(first, Embedding):
        _check_embedding(first, encoder.numbers)
    outputs = [(1, "identity")]
    if isinstance(target, Classes):
        usual = target.units, "sigmoid" if target.units == 1 else "softmax"
        outputs = [usual, (len(target.classes), "sigmoid")]
    _require((last.fan_out, last.activation) in outputs, "its outputs miss its target")


def _check_embedding(layer: Embedding, numbers: int) -> None:
    ramps, waves = layer.knots.shape[-1], layer.frequencies.shape[-1]
    fits = (
        layer.knots.shape == layer.steepness.shape == (numbers, ramps)
        and layer.frequencies.shape == layer.phases.shape == (numbers, waves)
        and layer.mix.shape == (numbers, ramps + waves, CURVES)
        and layer.scales.shape == (numbers, 1 + CURVES)
        and layer.activation == "identity"
    )
    _require(fits, "its embedding's shapes disagree")


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
