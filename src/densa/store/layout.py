"""Where each part of a model goes in its file: arrays become tensors, and the rest the header."""

import math
from collections.abc import Mapping
from dataclasses import asdict, fields
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from densa.encoding.encoder import Encoder
from densa.model.model import History, Model, Threshold
from densa.model.recipe import Recipe
from densa.model.targets import Classes, Quantity
from densa.network.embedding import Embedding
from densa.network.layers import Dense
from densa.network.network import Network, network_of

T = TypeVar("T")
Header = dict[str, Any]
Tensors = dict[str, np.ndarray]

LAYERS: dict[str, Any] = {"dense": Dense, "embedding": Embedding}
_SETTINGS = ("class_weight", "time_limit", "n_jobs", "random_state", "verbose")
_CURVES = ("training_loss", "validation_loss")


def to_parts(model: Model) -> tuple[Header, Tensors]:
    tensors: Tensors = {}
    members = [
        {
            "layers": [
                _put_layer(layer, f"{m}.{n}.", tensors) for n, layer in enumerate(net.layers)
            ],
            "loss": net.loss_name,
            "history": _put_history(history),
        }
        for m, (net, history) in enumerate(zip(model.members, model.histories, strict=True))
    ]
    header = {
        "task": model.task,
        "target": _put_target(model.target),
        "encoder": model.encoder.to_dict(),
        "recipe": asdict(model.recipe),
        "temperature": model.temperature,
        "threshold": model.threshold and asdict(model.threshold),
        "members": members,
        "origin": model.origin,
    }
    return header, tensors


def from_parts(header: Header, tensors: Tensors) -> Model:
    members = header["members"]
    return Model(
        encoder=_typed(Encoder, Encoder.from_dict(header["encoder"])),
        target=_get_target(header["task"], header["target"]),
        members=tuple(_get_network(member, f"{m}.", tensors) for m, member in enumerate(members)),
        recipe=_typed(Recipe, header["recipe"]),
        histories=tuple(_get_history(member["history"]) for member in members),
        temperature=_typed(float, header["temperature"]),
        threshold=None if header["threshold"] is None else _typed(Threshold, header["threshold"]),
        origin=_typed(Header, origin) if (origin := header.get("origin")) else None,
    )


def put_settings(settings: Mapping[str, Any]) -> Header:
    stored = {name: _scalar(settings[name]) for name in _SETTINGS if name in settings}
    if isinstance(weights := stored.get("class_weight"), Mapping):
        # Pairs, as JSON would turn every label into text.
        stored["class_weight"] = [list(map(_scalar, pair)) for pair in weights.items()]
    if isinstance(random := stored.get("random_state"), np.random.RandomState):
        state: Any = random.get_state(legacy=False)
        is_usual = state["bit_generator"] == "MT19937"
        stored["random_state"] = (
            [state["state"]["key"].tolist(), state["state"]["pos"]] if is_usual else None
        )
    return stored


def get_settings(stored: Header) -> dict[str, Any]:
    settings = {name: stored[name] for name in _SETTINGS if name in stored}
    if isinstance(pairs := settings.get("class_weight"), list):
        settings["class_weight"] = dict(pairs)
    if isinstance(state := settings.get("random_state"), list):
        key, position = _typed(tuple[list[int], int], state)
        if not 0 <= position <= len(key) == 624:  # NumPy does not check the position.
            raise ValueError("its random state is not MT19937's")
        settings["random_state"] = np.random.RandomState()
        settings["random_state"].set_state(("MT19937", key, position))
    return settings


def _scalar(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return float(value) if isinstance(value, Real) and not isinstance(value, int) else value


def _put_layer(layer: Any, prefix: str, tensors: Tensors) -> Header:
    settings = {"kind": next(name for name, kind in LAYERS.items() if type(layer) is kind)}
    for field in fields(layer):
        value = getattr(layer, field.name)
        if isinstance(value, np.ndarray):
            tensors[prefix + field.name] = np.ascontiguousarray(value)
        else:
            settings[field.name] = value
    return settings


def _get_network(member: Header, prefix: str, tensors: Tensors) -> Network:
    layers = []
    for n, settings in enumerate(member["layers"]):
        kind = LAYERS[settings["kind"]]
        values = {
            field.name: _typed(field.type, settings[field.name])
            if field.type in (int, str)
            else tensors[f"{prefix}{n}.{field.name}"]
            for field in fields(kind)
        }
        layers.append(kind(**values))
    return network_of(layers, _typed(str, member["loss"]))


def _put_target(target: Classes | Quantity) -> Header:
    if isinstance(target, Quantity):
        return asdict(target)
    labels = [label.item() if isinstance(label, np.generic) else label for label in target.classes]
    return {"name": target.name, "classes": labels}


def _get_target(task: str, stored: Header) -> Classes | Quantity:
    if task == "regression":
        return _typed(Quantity, stored)
    labels = _typed(list[str | bool | int | float], stored["classes"])
    words = any(isinstance(label, str) for label in labels)
    return Classes(_typed(str, stored["name"]), np.array(labels, object if words else None))


def _put_history(history: History) -> Header:
    """JSON has no NaN, which a loss is once training has diverged."""
    curves = {name: getattr(history, name) for name in _CURVES}
    finite = {name: [x if math.isfinite(x) else None for x in xs] for name, xs in curves.items()}
    return asdict(history) | finite


def _get_history(stored: Header) -> History:
    curves = (tuple(math.nan if x is None else float(x) for x in stored[name]) for name in _CURVES)
    training, validation = curves
    return History(training, validation, int(stored["best_epoch"]), str(stored["reason"]))


def _typed(kind: type[T], stored: Any) -> T:
    """The stored value as `kind`, with every field of the type that it is declared to have."""
    strictness = ConfigDict(allow_inf_nan=False, revalidate_instances="always")
    try:
        return TypeAdapter(list[kind], config=strictness).validate_python([stored])[0]  # type: ignore[valid-type]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, [kind.__name__, *first["loc"][1:]]))
        raise ValueError(f"{place}: {first['msg']}") from None
