"""One safetensors file: the weights, under a JSON header. docs/reference/model-file.md has it all.

Pydantic writes and checks every field of `Model` and of the dataclasses within it, and each array
becomes a tensor. So a new field needs only a type, and a default for the files that lack it.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from pydantic import ConfigDict, TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import save

from densa.encoding.categories import CodeInput
from densa.errors import DensaError
from densa.io.files import expanded, is_model, write_atomically
from densa.io.tensors import checksum, join_arrays, read_tensors, split_arrays
from densa.model.head import require
from densa.model.labels import classes_from, stored_classes
from densa.model.model import History, Member, Model
from densa.model.recipe import HEADS
from densa.model.regression import HEAD_OF_LOSS
from densa.network.layers import LAYER_KINDS, Embedding, Layer
from densa.network.network import Network, network_of

T = TypeVar("T")
Header = dict[str, Any]

VERSION = 3
_KEY = "densa"
# A header with any other key was written with a checksum.
_KEYS_BEFORE_CHECKSUMS = {
    *("version", "task", "target", "encoder", "recipe"),
    *("temperature", "threshold", "members", "origin"),
}
# safetensors refuses 100 MB of metadata and tensor entries together.
_MAX_HEADER_BYTES, _BYTES_PER_ENTRY = 99_000_000, 128
_IN_TENSOR = {"version": 1, "tensor": "header"}

_SETTINGS = ("class_weight", "time_limit", "n_jobs", "random_state", "verbose")
_THRESHOLD_SETTINGS = ("positive", "min_recall", "miss_cost")
# Lists whose names are left out of the tensors' names, and fields of a head that stand beside it.
_UNNAMED = ("members", "networks", "layers")
_BESIDE_TARGET = ("temperature", "threshold", "averages_logits")
_CURVES = ("training_loss", "validation_loss")


def save_model(model: Model, path: Path, settings: Mapping[str, Any] | None = None) -> None:
    """`settings` are an estimator's parameters. Those that the recipe does not hold are kept."""
    header, tensors = split_arrays(_header_of(model.shareable), _UNNAMED)
    try:
        header = header | {"settings": _put_settings(settings or {})}
        text = _json(header | {"checksum": checksum(header, tensors)})
        if len(_json(text)) + _BYTES_PER_ENTRY * len(tensors) > _MAX_HEADER_BYTES:
            tensors["header"], text = np.frombuffer(text.encode(), np.uint8), _json(_IN_TENSOR)
        content = save(tensors, metadata={_KEY: text})
    except (TypeError, ValueError, SafetensorError) as error:
        raise DensaError(f"this model cannot be written to {path}: {error}.") from None
    write_atomically(path, content)


def load_model(path: Path) -> Model:
    return load_with_settings(path)[0]


def load_with_settings(path: Path) -> tuple[Model, dict[str, Any]]:
    try:
        (path := expanded(path)).open("rb").close()
    except OSError as error:
        raise DensaError(f"cannot read the model {path}: {error.strerror}.") from None
    if not is_model(path):
        raise DensaError(f"{path} is not a densa model file. Make one with densa train --out.")
    try:
        metadata, tensors = read_tensors(path)
        if (header := json.loads(metadata[_KEY])) == _IN_TENSOR:
            header = json.loads(tensors.pop("header").tobytes())
        version = int(header["version"])
        if version <= VERSION:
            has_checksum = not header.keys() <= _KEYS_BEFORE_CHECKSUMS
            if has_checksum and header.pop("checksum") != checksum(header, tensors):
                raise ValueError("its checksum does not match")
            join_arrays(header, tensors, _UNNAMED)
            model = _model_from(header)
            _check_model(model)
            return model, _get_settings(header.get("settings", {}))
    except SafetensorError:
        raise DensaError(f"{path} is cut short or damaged. Copy it again, or retrain.") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise DensaError(f"{path} is damaged ({cause}). Copy it again, or retrain.") from None
    raise DensaError(
        f"{path} is a version {version} model file, and this densa reads up to version {VERSION}. "
        "Upgrade densa."
    )


def _json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def _header_of(model: Model) -> Header:
    header = _dumped(model)
    target, encoder = header.pop("head"), header["encoder"]
    header |= {key: target.pop(key) for key in _BESIDE_TARGET if key in target}
    if "classes" in target:
        target |= stored_classes(target["classes"])
    encoder["numbers"], encoder["codes"] = encoder.pop("number_inputs"), encoder.pop("code_inputs")
    header["learned"] = encoder.pop("learned")
    for own in header["learned"]:
        own["kind"] = "levels" if "groups" in own else "text"
        if "groups" in own:  # The encoder lists a category's levels already.
            own["groups"] = [{"column": x["column"]} if "levels" in x else x for x in own["groups"]]
    header["members"] = list(map(stored_member, model.members))
    if model.reference:
        header["reference"] = model.reference._asdict()
    if model.intervals:
        header["intervals"]["networks"] = list(map(_stored_network, model.intervals.networks))
    return {"version": VERSION, "task": model.head.task, "target": target} | header


def _model_from(header: Header) -> Model:
    target = header["target"] | {key: header[key] for key in _BESIDE_TARGET if key in header}
    if "classes" in target:
        target["classes"] = classes_from(target)
    head_type = HEAD_OF_LOSS.get(header["recipe"]["loss"]) or HEADS[header["task"]]
    header["head"] = _typed(head_type, target)
    encoder = header["encoder"]
    encoder["number_inputs"], encoder["code_inputs"] = encoder["numbers"], encoder["codes"]
    encoder["learned"] = header.get("learned", [])
    for column in encoder["columns"]:  # Older models name the flag.
        column["left_out"] = column["left_out"] and column["left_out"].removesuffix(" with --drop")
    codes = _typed(tuple[CodeInput, ...], encoder["codes"])
    categories = {own.column: own.every_level for own in codes}
    for own in encoder["learned"]:
        if "groups" in own:
            own["groups"] = [x if "values" in x else categories[x["column"]] for x in own["groups"]]
    header["members"] = list(map(member_from, header["members"]))
    if intervals := header.get("intervals"):
        intervals["networks"] = list(map(_network_from, intervals["networks"]))
    return _typed(Model, header)


def stored_member(member: Member) -> Header:
    stored = _dumped(member)
    for name in _CURVES:  # JSON has no NaN, which a loss is once training has diverged.
        stored["history"][name] = [x if math.isfinite(x) else None for x in stored["history"][name]]
    return _stored_network(stored.pop("network")) | stored


def member_from(stored: Header) -> Member:
    curves: Header = {
        name: tuple(math.nan if x is None else float(x) for x in stored["history"][name])
        for name in _CURVES
    }
    history = replace(_typed(History, stored["history"] | dict.fromkeys(curves, ())), **curves)
    return _typed(Member, stored | {"network": _network_from(stored), "history": history})


def _stored_network(network: Network) -> Header:
    kinds = {kind: name for name, kind in LAYER_KINDS.items()}
    layers = [{"kind": kinds[type(layer)]} | _dumped(layer) for layer in network.layers]
    return {"layers": layers, "loss": network.loss_name}


def _network_from(stored: Header) -> Network:
    layers: list[Layer] = [_typed(LAYER_KINDS[layer["kind"]], layer) for layer in stored["layers"]]
    return network_of(layers, _typed(str, stored["loss"]))


def _check_model(model: Model) -> None:
    """The kernels check no bounds. `network_of` has checked the shapes within each network."""
    encoder = model.encoder
    require(len(model.members) > 0, "it holds no network")
    require(all(encoder.spreads > 0), "a column's spread is not above 0")
    require(all(group.size for group in encoder.code_inputs), "a category has no levels")
    for learned in encoder.learned:
        arrays = [value for value in vars(learned).values() if isinstance(value, np.ndarray)]
        is_finite = all(np.isfinite(array).all() for array in arrays)
        require(is_finite and learned.is_sound(), "its learned inputs are unsound")
    # Encoding a blank row looks up every column, and every part of a date, that an input names.
    blank = {column.name: pl.Series([None], dtype=pl.String) for column in encoder.columns}
    features = encoder.read(pl.DataFrame(blank))
    blank_codes = encoder.encode_features(features).codes
    for own in model.distributions:
        fits = len(own.counts) == len(encoder.tally(own.column, own.cuts, features, blank_codes))
        are_counts = fits and 0 <= min(own.counts) <= max(own.counts) == own.counts[0] < 2**62
        require(are_counts and own.group_size >= 1, "a column's distribution is unsound")
    for member in model.members:
        _check_network(member.network, encoder.numbers, encoder.indicators)
        require(member.weight > 0, "a member's weight is not above 0")
        model.head.check(member.output_layer.fan_out, member.output_layer.activation)
    if model.reference is not None:
        numbers, codes = model.reference
        shapes = [(len(numbers), count) for count in (encoder.numbers, len(encoder.code_inputs))]
        require([numbers.shape, codes.shape] == shapes, "its reference misses its columns")
        require((numbers.dtype, codes.dtype) == (np.float32, np.int32), "its reference is mistyped")
        are_codes = ((codes >= -1) & (codes < encoder.indicators)).all()
        are_rows = len(codes) and are_codes and np.isfinite(numbers).all()
        require(are_rows, "its reference is not rows")
    if model.intervals is not None:
        require(not model.head.labels, "it has both classes and intervals")
        model.intervals.check()
        if model.intervals.widening:
            model.intervals.widening.check(encoder)
        for network in model.intervals.networks:
            _check_network(network, encoder.numbers + (not model.head.offset), encoder.indicators)


def _check_network(network: Network, numbers: int, indicators: int) -> None:
    first = network.layers[0]
    values = [value for layer in network.layers for value in vars(layer).values()]
    arrays = [value for value in values if isinstance(value, np.ndarray)]
    require(all(array.dtype == np.float32 for array in arrays), "a weight is not a float32")
    require(all(np.isfinite(array).all() for array in arrays), "a weight is not finite")
    passed = first.passed if isinstance(first, Embedding) else indicators
    inputs = numbers + indicators, indicators
    require((first.fan_in, passed) == inputs, "its inputs miss its columns")


def _put_settings(settings: Mapping[str, Any]) -> Header:
    names = _SETTINGS + (() if settings.get("positive") is None else _THRESHOLD_SETTINGS)
    stored = {name: _scalar(settings[name]) for name in names if name in settings}
    if isinstance(weights := stored.get("class_weight"), Mapping):
        # Pairs, as JSON would turn every label into text.
        stored["class_weight"] = [list(map(_scalar, pair)) for pair in weights.items()]
    if isinstance(random := stored.get("random_state"), np.random.RandomState):
        state: Any = random.get_state(legacy=False)
        own, is_usual = state["state"], state["bit_generator"] == "MT19937"
        stored["random_state"] = [own["key"].tolist(), own["pos"]] if is_usual else None
    return stored


def _get_settings(stored: Header) -> dict[str, Any]:
    settings = {name: stored[name] for name in _SETTINGS + _THRESHOLD_SETTINGS if name in stored}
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


@cache
def _adapter(kind: Any) -> TypeAdapter[list[Any]]:
    """Of a list, since a dataclass at the top would not take the configuration."""
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return TypeAdapter(list[kind], config=config)


def _dumped(value: object) -> Header:
    """A dataclass, and those within it, as dicts. Arrays and networks stay as they are."""
    dumped: list[Header] = _adapter(Any).dump_python([value])
    return dumped[0]


def _typed(kind: type[T], stored: Any) -> T:
    """The stored value as `kind`, with every field of the type that it is declared to have."""
    try:
        typed: list[T] = _adapter(kind).validate_python([stored])  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, [kind.__name__, *first["loc"][1:]]))
        raise ValueError(f"{place}: {first['msg']}") from None
    return typed[0]
