"""One safetensors file: the weights, under a JSON header. docs/model-file.md has the layout."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from pydantic import ConfigDict, TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from densa.encoding.drift import Distribution
from densa.encoding.encoder import Encoded, Encoder
from densa.encoding.learned import arrays_of, from_stored
from densa.errors import DensaError
from densa.io.checkpoints import checksum
from densa.io.files import expanded, write_atomically
from densa.model.head import require
from densa.model.intervals import Intervals
from densa.model.model import History, Member, Model
from densa.model.recipe import MemberSettings, Recipe, head_type
from densa.network.layers import LAYER_KINDS, Embedding, Layer
from densa.network.network import Network, network_of

T = TypeVar("T")
Header = dict[str, Any]
Tensors = dict[str, np.ndarray]

# A model that needs nothing of version 2, such as members' settings and weights, is version 1.
VERSION = 2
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
_CURVES = ("training_loss", "validation_loss")


def save_model(model: Model, path: Path, settings: Mapping[str, Any] | None = None) -> None:
    """`settings` are an estimator's parameters. Those that the recipe does not hold are kept."""
    header, tensors = _to_parts(model)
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
    path = expanded(path)
    _check_opening(path)
    try:
        header, tensors = _read(path)
        version = int(header["version"])
        if version <= VERSION:
            has_checksum = not header.keys() <= _KEYS_BEFORE_CHECKSUMS
            if has_checksum and header.pop("checksum") != checksum(header, tensors):
                raise ValueError("its checksum does not match")
            model = _from_parts(header, tensors)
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


def opens_as_model(path: Path) -> bool:
    """A safetensors file opens with the header's length in 8 bytes, and then its metadata."""
    with path.open("rb") as file:
        opening = file.read(1024)
    return opening[8:9] == b"{" and f'"{_KEY}"'.encode() in opening


def _check_opening(path: Path) -> None:
    try:
        is_model = opens_as_model(path)
    except OSError as error:
        raise DensaError(f"cannot read the model {path}: {error.strerror}.") from None
    if not is_model:
        raise DensaError(f"{path} is not a densa model file. Make one with densa train --out.")


def _json(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def _read(path: Path) -> tuple[Header, Tensors]:
    with safe_open(path, framework="numpy") as file:
        header, names = json.loads(file.metadata()[_KEY]), file.keys()
        tensors = {name: file.get_tensor(name) for name in names}
    if header == _IN_TENSOR:
        header = json.loads(tensors.pop("header").tobytes())
    return header, tensors


def _to_parts(model: Model) -> tuple[Header, Tensors]:
    """Arrays become tensors, and the rest the header."""
    tensors: Tensors = {}
    are_alike = len({(member.settings, member.weight) for member in model.members}) == 1
    members = [put_member(x, f"{m}.", tensors, not are_alike) for m, x in enumerate(model.members)]
    parts: list[Any] = [model.head, *model.encoder.columns]
    header = {
        "version": max(1 if are_alike else 2, *(part.file_version for part in parts)),
        "task": model.head.task,
        "target": None,
        "encoder": model.encoder.to_dict(),
        "recipe": asdict(model.recipe),
        "temperature": 1.0,
        "threshold": None,
        "members": members,
        "origin": model.origin,
    }
    if learned := model.encoder.learned:
        header |= {"version": 2, "learned": [own.to_dict() for own in learned]}
        for n, own in enumerate(learned):
            tensors |= {f"learned.{n}.{name}": x for name, x in arrays_of(own).items()}
    if model.reference is not None:
        tensors |= {f"reference.{k}": v for k, v in model.reference._asdict().items()}
    if model.distributions:
        header["distributions"] = [asdict(own) for own in model.distributions]
    if model.intervals is not None:
        header["intervals"] = _put_intervals(model.intervals, tensors)
    return header | model.head.to_header(), tensors


def _from_parts(header: Header, tensors: Tensors) -> Model:
    recipe = _typed(Recipe, header["recipe"])
    head = head_type(header["task"], recipe.loss)
    return Model(
        _get_encoder(header, tensors),
        _typed(head, head.fields_from(header)),
        tuple(get_member(stored, f"{m}.", tensors) for m, stored in enumerate(header["members"])),
        recipe,
        _typed(Header, origin) if (origin := header.get("origin")) else None,
        _get_reference(tensors) if "reference.numbers" in tensors else None,
        _get_intervals(header["intervals"], tensors) if "intervals" in header else None,
        tuple(_typed(list[Distribution], header.get("distributions", []))),
    )


def _get_encoder(header: Header, tensors: Tensors) -> Encoder:
    encoder, learned = _typed(Encoder, Encoder.from_dict(header["encoder"])), []
    for n, stored in enumerate(header.get("learned", [])):
        prefix = f"learned.{n}."
        arrays = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
        learned.append(from_stored(stored, arrays, encoder.code_inputs))
        is_finite = all(np.isfinite(array).all() for array in arrays.values())
        require(is_finite and learned[-1].is_sound(), "its learned inputs are unsound")
    return replace(encoder, learned=tuple(learned))


def _check_model(model: Model) -> None:
    """The kernels check no bounds. `network_of` has checked the shapes within each network."""
    encoder = model.encoder
    require(len(model.members) > 0, "it holds no network")
    require(all(encoder.spreads > 0), "a column's spread is not above 0")
    require(all(group.size for group in encoder.code_inputs), "a category has no levels")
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
        require(
            len(codes) and are_codes and np.isfinite(numbers).all(), "its reference is not rows"
        )
    if model.intervals is not None:
        require(not model.head.labels, "it has both classes and intervals")
        model.intervals.check()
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


def _get_reference(tensors: Tensors) -> Encoded:
    return Encoded(tensors["reference.numbers"], tensors["reference.codes"])


def _put_intervals(intervals: Intervals, tensors: Tensors) -> Header:
    stored = dict(vars(intervals))
    tensors["intervals.errors"] = stored.pop("errors")
    networks = enumerate(intervals.networks)
    return stored | {"networks": [_put_network(x, f"intervals.{n}.", tensors) for n, x in networks]}


def _get_intervals(stored: Header, tensors: Tensors) -> Intervals:
    networks = enumerate(stored["networks"])
    return Intervals(
        tuple(_get_network(x, f"intervals.{n}.", tensors) for n, x in networks),
        tensors["intervals.errors"],
        _typed(int, stored["rows"]),
        *_typed(tuple[float, float], [stored["centre"], stored["spread"]]),
        *_typed(tuple[float | None, float | None], [stored["floor"], stored["ceiling"]]),
        whole=_typed(bool, stored.get("whole", False)),
    )


def _put_settings(settings: Mapping[str, Any]) -> Header:
    names = _SETTINGS + (() if settings.get("positive") is None else _THRESHOLD_SETTINGS)
    stored = {name: _scalar(settings[name]) for name in names if name in settings}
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


def _put_layer(layer: Layer, prefix: str, tensors: Tensors) -> Header:
    settings = {"kind": next(name for name, kind in LAYER_KINDS.items() if type(layer) is kind)}
    for name, value in vars(layer).items():
        if isinstance(value, np.ndarray):
            tensors[prefix + name] = np.ascontiguousarray(value)
        else:
            settings[name] = value
    return settings


def _put_network(network: Network, prefix: str, tensors: Tensors) -> Header:
    layers = [_put_layer(x, f"{prefix}{n}.", tensors) for n, x in enumerate(network.layers)]
    return {"layers": layers, "loss": network.loss_name}


def put_member(member: Member, prefix: str, tensors: Tensors, with_settings: bool) -> Header:
    stored = _put_network(member.network, prefix, tensors)
    stored["history"] = _put_history(member.history)
    if with_settings:
        stored |= {"settings": member.settings and asdict(member.settings), "weight": member.weight}
    return stored


def _get_network(stored: Header, prefix: str, tensors: Tensors) -> Network:
    layers = []
    for n, settings in enumerate(stored["layers"]):
        kind = LAYER_KINDS[settings["kind"]]
        values = {
            field.name: _typed(field.type, settings[field.name])
            if field.type in (int, str)
            else tensors[f"{prefix}{n}.{field.name}"]
            for field in fields(kind)
        }
        layers.append(kind(**values))
    return network_of(layers, _typed(str, stored["loss"]))


def get_member(member: Header, prefix: str, tensors: Tensors) -> Member:
    return Member(
        _get_network(member, prefix, tensors),
        _get_history(member["history"]),
        _typed(MemberSettings, member["settings"]) if member.get("settings") else None,
        _typed(float, member.get("weight", 1.0)),
    )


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
    strictness = ConfigDict(
        allow_inf_nan=False, revalidate_instances="always", arbitrary_types_allowed=True
    )
    try:
        return TypeAdapter(list[kind], config=strictness).validate_python([stored])[0]  # type: ignore[valid-type]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, [kind.__name__, *first["loc"][1:]]))
        raise ValueError(f"{place}: {first['msg']}") from None
