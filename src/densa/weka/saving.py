"""A perceptron as densa's ordinary model, which every command opens.

The model's first layer has Weka's scaling of labels folded in, and its weights are float32.
Neither can be undone exactly, so the perceptron itself goes along, as the model's `origin`.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from densa.encoding.columns import Column
from densa.encoding.encoder import Encoder
from densa.encoding.inputs import CodeInput, NumberInput
from densa.errors import DensaError
from densa.model.model import History, Model
from densa.model.recipe import Recipe
from densa.model.targets import Classes, Quantity
from densa.network.layers import Dense
from densa.network.network import Network, network_of
from densa.weka.instances import Header, Instances
from densa.weka.perceptron import Perceptron, Scaling, input_names, inputs_of, names_of
from densa.weka.reading import MILLISECONDS_A_DAY
from densa.weka.settings import Settings
from densa.weka.training import Trained

_KEY = "weka"


@dataclass(frozen=True)
class _Stored:
    __pydantic_config__ = ConfigDict(allow_inf_nan=False)

    header: Header
    one_hot: bool
    input_scaling: tuple[list[float], list[float]]
    target_scaling: tuple[tuple[float], tuple[float]]
    weights: list[list[list[float]]]
    biases: list[list[float]]
    prior: list[float]


def model_of(
    trained: Trained, data: Instances, columns: Sequence[Column], settings: Settings
) -> Model:
    perceptron, state = trained.perceptron, trained.state
    encoder, first_weights = _folded(perceptron, data, columns)
    weights = [first_weights, *(layer.weights for layer in perceptron.network.layers[1:])]
    if max(np.abs(matrix).max() for matrix in weights) > np.finfo(np.float32).max:
        raise DensaError("the weights have run away, so no model was saved. Lower -L or -M.")
    layers = [
        Dense(matrix.astype(np.float32), layer.bias.astype(np.float32), layer.activation)
        for matrix, layer in zip(weights, perceptron.network.layers, strict=True)
    ]
    target = _target(perceptron, layers[-1])
    hidden = tuple(layer.fan_out for layer in layers[:-1])
    recipe = Recipe("plain", hidden, "sigmoid", "momentum", trained.rate, settings.epochs)
    history = History(
        tuple(state.training_loss),
        tuple(state.validation_loss),
        int(state.memory.get("best_epoch", state.epochs)),
        trained.reason,
    )
    return Model(
        encoder,
        target,
        (network_of(layers, "squared"),),
        recipe.with_defaults(batch_size=1, loss="squared", members=1),
        (history,),
        origin={_KEY: _stored(perceptron)},
    )


def perceptron_of(model: Model) -> Perceptron | None:
    """None if another command made the model. Raises ValueError if what is stored is unsound."""
    if _KEY not in (model.origin or {}):
        return None
    stored = TypeAdapter(_Stored).validate_python((model.origin or {})[_KEY])
    header, names = stored.header, [column.name for column in model.encoder.columns]
    if [a.name for a in header.attributes] != names or not 0 <= header.target_at < len(names):
        raise ValueError("its attributes are not its columns")
    output = "sigmoid" if header.classes else "identity"
    network = Network(stored.weights, stored.biases, "sigmoid", output, "squared")
    inputs = {len(input_names(header, stored.one_hot)), *map(len, stored.input_scaling)}
    outputs = {len(header.classes) or 1, len(stored.prior)}
    if (inputs, outputs) != ({network.layers[0].fan_in}, {network.layers[-1].fan_out}):
        raise ValueError("its weights miss its attributes")
    input_scaling = Scaling(*np.array(stored.input_scaling))
    target_scaling = Scaling(*np.array(stored.target_scaling))
    prior = np.array(stored.prior)
    return Perceptron(header, stored.one_hot, input_scaling, target_scaling, network, prior)


def _stored(perceptron: Perceptron) -> dict[str, object]:
    layers = perceptron.network.layers
    return {
        "header": asdict(perceptron.header),
        "one_hot": perceptron.one_hot,
        "input_scaling": np.array(perceptron.input_scaling).tolist(),
        "target_scaling": np.array(perceptron.target_scaling).tolist(),
        "weights": [layer.weights.tolist() for layer in layers],
        "biases": [layer.bias.tolist() for layer in layers],
        "prior": perceptron.prior.tolist(),
    }


def _folded(
    perceptron: Perceptron, data: Instances, columns: Sequence[Column]
) -> tuple[Encoder, np.ndarray]:
    """An encoder, and the first layer's weights for its inputs.

    A label's indicator gets the sum that its scaled inputs would have made. A missing cell lights
    none and a missing number is encoded as 0, so both add nothing, as in Weka.
    """
    numbers, codes, number_rows, code_rows, start = [], [], [], [], 0
    for at, attribute in perceptron.header.features:
        span = slice(start, start := start + len(names_of(attribute, perceptron.one_hot)))
        scaling = Scaling(*(part[span] for part in perceptron.input_scaling))
        weights = perceptron.network.layers[0].weights[span]
        if attribute.labels:
            each = inputs_of(attribute, np.arange(len(attribute.labels)), perceptron.one_hot)
            codes.append(CodeInput(attribute.name, "level", attribute.labels))
            code_rows.append(scaling.apply(each) @ weights)
            continue
        centre, cells = scaling.centres[0], data.values[:, at]
        low, high = (np.nan_to_num(end.reduce(cells)) for end in (np.fmin, np.fmax))
        # Under -I too, the encoder gives values near 1: it clips very large ones.
        spread = max(high - centre, centre - low) or 1.0
        part, unit = ("days", MILLISECONDS_A_DAY) if attribute.is_date else ("value", 1)
        facts = (float(value / unit) for value in (centre, spread, low, high))
        numbers.append(NumberInput(attribute.name, part, *facts))
        number_rows.append(weights * spread / scaling.spreads)
    return Encoder(tuple(columns), tuple(numbers), tuple(codes)), np.vstack(number_rows + code_rows)


def _target(perceptron: Perceptron, output: Dense) -> Classes | Quantity:
    """Also rearranges the output layer to suit: a model's classes are sorted, not as declared."""
    name, (centre,), (half_range,) = perceptron.header.target.name, *perceptron.target_scaling
    if not perceptron.header.classes:
        return Quantity(name, float(centre), float(half_range))
    labels = np.array(perceptron.header.classes, object)
    order = labels.argsort()
    output.weights, output.bias = output.weights[:, order], output.bias[order]
    return Classes(name, labels[order])
