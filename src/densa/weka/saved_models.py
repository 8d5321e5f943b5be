"""Save a perceptron as densa's ordinary model (-d), and test any saved model (-l).

The model's first layer has Weka's scaling of labels folded in, and its weights are float32.
Neither can be undone exactly, so the perceptron itself goes along, as the model's `origin`.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from densa.encoding.categories import CodeInput
from densa.encoding.columns import Column
from densa.encoding.encoder import Encoder
from densa.encoding.numbers import NumberInput
from densa.encoding.table import load_table
from densa.errors import DensaError
from densa.io.files import expanded, is_model
from densa.model.classification import Classification
from densa.model.file import load_with_settings
from densa.model.model import History, Member, Model
from densa.model.recipe import Recipe
from densa.model.regression import Regression
from densa.network.layers import Dense
from densa.network.network import Network, network_of
from densa.weka import instances
from densa.weka.instances import MILLISECONDS_A_DAY, Attribute, Header, Instances
from densa.weka.multilayer_perceptron import MultilayerPerceptron, PerceptronFit, RangeScaling
from densa.weka.options import NetworkOptions
from densa.weka.printout import weights_by_node

_KEY = "weka"
_JAVA_MAGIC = (b"\xac\xed", b"\x1f\x8b")  # serialised, and that gzipped


def model_of(
    fit: PerceptronFit, data: Instances, columns: Sequence[Column], options: NetworkOptions
) -> Model:
    perceptron, state = fit.perceptron, fit.state
    encoder, first_weights = _fold_scaling(perceptron, data, columns)
    weights = [first_weights, *(layer.weights for layer in perceptron.network.layers[1:])]
    if max(np.abs(matrix).max() for matrix in weights) > np.finfo(np.float32).max:
        raise DensaError("the weights have run away, so no model was saved. Lower -L or -M.")
    layers = [
        Dense(matrix.astype(np.float32), layer.bias.astype(np.float32), layer.activation)
        for matrix, layer in zip(weights, perceptron.network.layers, strict=True)
    ]
    target = _target(perceptron, layers[-1])
    hidden = tuple(layer.fan_out for layer in layers[:-1])
    recipe = Recipe("plain", hidden, "sigmoid", "momentum", fit.rate, options.epochs)
    history = History(
        tuple(state.training_loss),
        tuple(state.validation_loss),
        int(state.memory.get("best_epoch", state.epochs)),
        fit.reason,
    )
    return Model(
        encoder,
        target,
        (Member(network_of(layers, "squared"), history),),
        recipe.with_defaults(batch_size=1, loss="squared", members=1),
        origin={_KEY: _stored(perceptron)},
    )


def _perceptron_of(stored: dict[str, Any], columns: Sequence[Column]) -> MultilayerPerceptron:
    header, one_hot = TypeAdapter(Header).validate_python(stored["header"]), bool(stored["one_hot"])
    names = [attribute.name for attribute in header.attributes]
    if names != [column.name for column in columns] or not 0 <= header.target_at < len(names):
        raise ValueError("its attributes are not its columns")
    output = "sigmoid" if header.classes else "identity"
    network = Network(stored["weights"], stored["biases"], "sigmoid", output, "squared")
    inputs, outputs = len(header.input_names(one_hot)), len(header.classes) or 1
    if (inputs, outputs) != (network.layers[0].fan_in, network.layers[-1].fan_out):
        raise ValueError("its weights do not match its attributes")

    def array(key: str, *shape: int) -> np.ndarray:
        return np.asarray_chkfinite(stored[key], float).reshape(shape)

    input_scaling = RangeScaling(*array("input_scaling", 2, inputs))
    target_scaling = RangeScaling(*array("target_scaling", 2, 1))
    prior = array("prior", outputs)
    return MultilayerPerceptron(header, one_hot, input_scaling, target_scaling, network, prior)


def _stored(perceptron: MultilayerPerceptron) -> dict[str, object]:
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


def _fold_scaling(
    perceptron: MultilayerPerceptron, data: Instances, columns: Sequence[Column]
) -> tuple[Encoder, np.ndarray]:
    """An encoder, and the first layer's weights for its inputs.

    A label's indicator gets the sum that its scaled inputs would have made. A missing label sets
    none and a missing number is encoded as 0, so both add nothing, as in Weka.
    """
    numbers, codes, number_rows, code_rows, start = [], [], [], [], 0
    one_hot = perceptron.one_hot
    for at, attribute in perceptron.header.features:
        span = slice(start, start := start + len(attribute.input_names(one_hot)))
        scaling = RangeScaling(*(part[span] for part in perceptron.input_scaling))
        weights = perceptron.network.layers[0].weights[span]
        if attribute.labels:
            label_inputs = attribute.inputs(np.arange(len(attribute.labels)), one_hot)
            codes.append(CodeInput(attribute.name, "level", attribute.labels))
            code_rows.append(scaling.apply(label_inputs) @ weights)
            continue
        centre, cells = scaling.centres[0], data.values[:, at]
        low, high = (np.nan_to_num(end.reduce(cells)) for end in (np.fmin, np.fmax))
        # Under -I too, the encoder gives values near 1: it clips very large ones.
        spread = max(high - centre, centre - low) or 1.0
        part, unit = ("days", MILLISECONDS_A_DAY) if attribute.is_date else ("value", 1)
        in_units = (float(value / unit) for value in (centre, spread, low, high))
        numbers.append(NumberInput(attribute.name, part, *in_units))
        number_rows.append(weights * spread / scaling.spreads)
    return Encoder(tuple(columns), tuple(numbers), tuple(codes)), np.vstack(number_rows + code_rows)


def _target(perceptron: MultilayerPerceptron, output: Dense) -> Classification | Regression:
    """Also rearranges the output layer to suit: a model's classes are sorted, not as declared."""
    name, (centre,), (half_range,) = perceptron.header.target.name, *perceptron.target_scaling
    if not perceptron.header.classes:
        return Regression(name, float(centre), float(half_range))
    labels = np.array(perceptron.header.classes, object)
    order = labels.argsort()
    output.weights, output.bias = output.weights[:, order], output.bias[order]
    return Classification(name, labels[order])


class SavedModel:
    """The model that -l names, whichever command saved it."""

    def __init__(self, path: str, target: str | None) -> None:
        file = expanded(path)
        is_other = file.is_file() and not is_model(file)
        if is_other and bytes(np.fromfile(file, "B", 2)) in _JAVA_MAGIC:
            raise DensaError(
                f"{path} is a model that Java saved, which densa cannot open. Train it again "
                "with densa weka -d and the same flags: the weights come out the same."
            )
        self.model, self.stored_settings = load_with_settings(file)
        stored, columns = (self.model.origin or {}).get(_KEY), self.model.encoder.columns
        try:
            self._perceptron = None if stored is None else _perceptron_of(stored, columns)
        except (LookupError, TypeError, ValueError):
            raise DensaError(
                f"{path} is damaged (Weka's weights). Copy it again, or retrain."
            ) from None
        names = [column.name for column in self.model.labelled_columns]
        own = self.model.head.name
        named = own if target is None else names[instances.find_target(target, names, path)]
        if named != own:
            raise DensaError(
                f'-c {target} is "{named}", but {path} predicts "{own}". Leave -c out.'
            )

    def description(self) -> str:
        if self._perceptron is None:
            return f"densa's {self.model.recipe.name} model, {self.model.parameters} weights\n"
        return weights_by_node(self._perceptron)

    def predict(self, source: str) -> tuple[Instances, np.ndarray]:
        if perceptron := self._perceptron:
            data = instances.read_test(source, perceptron.header, self.model.encoder.columns)
            return data, perceptron.predict(data)
        model, name = self.model, self.model.head.name
        table = load_table(source, like=model.labelled_columns)
        if isinstance(model.head, Classification):
            target = Attribute(name, tuple(map(str, model.head.classes.tolist())))
            predicted = model.predict_estimates(table.frame)
        else:
            target, predicted = Attribute(name), model.predict(table.frame)[:, None]
        return instances.instances_for(table, target), predicted
