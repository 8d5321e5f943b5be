"""A bare network as a model: its encoder is the identity."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed
from densa.encoding.columns import positional_names
from densa.encoding.encoder import Encoded, Encoder
from densa.errors import DensaError
from densa.model.classification import Classification
from densa.model.model import Member, Model
from densa.model.recipe import Recipe
from densa.model.regression import Regression
from densa.network.network import Network
from densa.wording import counted, listed

_EXAMPLE = '{"weights": [[[1.5], [-2]]], "biases": [[0.5]]}'


@dataclass(frozen=True)
class IdentityEncoder(Encoder):
    """Takes `inputs` numbers as they are. `names` are theirs, if they have any."""

    inputs: int
    names: tuple[str, ...]

    def features(self, frame: pl.DataFrame) -> pl.DataFrame:
        """By name if both sides have names. A drawing's x1, x2 and so on count as such."""
        names = list(self.names) or [f"x{n + 1}" for n in range(self.inputs)]
        if frame.columns != positional_names(frame.width):
            present = set(frame.columns)
            lacking = [name for name in names if name not in present]
            if lacking and self.names:
                raise DensaError(f"the table lacks {listed(lacking)}, which the model needs.")
            names = frame.columns if lacking else names
            frame = frame[names]
        if frame.width != self.inputs:
            raise DensaError(
                f"the network takes rows of {counted(self.inputs, 'number')}, not {frame.width:,}."
            )
        return pl.DataFrame(
            {name: _finite(unnamed(cells), name) for name, cells in zip(names, frame, strict=True)}
        )

    def encode(self, frame: pl.DataFrame, quietly: bool = False) -> Encoded:
        numbers = frame.to_numpy().astype(np.float64, copy=False)
        return Encoded(numbers, np.empty((len(frame), 0), np.int32))


def bare_model(
    network: Network, classes: Sequence[Any] | None = None, names: Sequence[str] = ()
) -> Model:
    """The network predicts a class if its outputs allow that, unless it has under two `classes`.

    One sigmoid output tells two classes apart, and softmax outputs are a class each. Without
    `classes` they are numbered from 0.
    """
    output = network.layers[-1]
    is_binary = (output.activation, output.fan_out) == ("sigmoid", 1)
    count = 2 if is_binary else output.fan_out if output.activation == "softmax" else 0
    labels = np.array(range(count) if classes is None else classes, object)
    is_classifier = count > 0 and (classes is None or len(labels) > 1)
    head = Classification("output", labels) if is_classifier else Regression("output", 0.0, 1.0)
    encoder = IdentityEncoder((), (), (), network.layers[0].fan_in, tuple(names))
    return Model(encoder, head, (Member(network),), Recipe("plain"))


def network_from_json(text: str | bytes, source: str) -> Network:
    """A small network typed as JSON, whose keys are the arguments of `Network`."""
    try:
        given = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DensaError(f"{source} is not JSON ({error}). A network is like {_EXAMPLE}.") from None
    given = given if isinstance(given, dict) else {}
    if not all(isinstance(given.get(key), list) for key in ("weights", "biases")):
        raise DensaError(f"{source} needs a list of weights and of biases, like {_EXAMPLE}.")
    keys = list(signature(Network).parameters)
    for key in given:
        if key not in keys:
            raise DensaError(f'{source} has the key "{key}", but the keys are {", ".join(keys)}.')
    return Network(**given)


def _finite(cells: pl.Series, name: str) -> pl.Series:
    readable = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    numbers = cells if readable else cells.cast(pl.String).str.strip_chars()
    numbers = numbers.cast(pl.Float64, strict=False)
    if len(wrong := cells.filter(~numbers.is_finite().fill_null(False))):
        found = "missing" if wrong[0] is None else listed([str(wrong[0])])
        raise DensaError(f"a network's inputs must be numbers, but {name} is {found}.")
    return numbers
