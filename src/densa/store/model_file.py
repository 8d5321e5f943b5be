"""One safetensors file: the weights, under a JSON header. docs/model-file.md has the layout."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from densa.errors import DensaError
from densa.files.checkpoints import checksum
from densa.files.folders import expanded
from densa.files.saving import write_atomically
from densa.model.model import Model
from densa.store.checks import check_model
from densa.store.layout import Header, Tensors, from_parts, get_settings, put_settings, to_parts

VERSION = 1
_KEY = "densa"
# A header with any other key was written with a checksum.
_KEYS_BEFORE_CHECKSUMS = {
    *("version", "task", "target", "encoder", "recipe"),
    *("temperature", "threshold", "members", "origin"),
}
# safetensors refuses 100 MB of metadata and tensor entries together.
_MAX_HEADER_BYTES, _BYTES_PER_ENTRY = 99_000_000, 128
_IN_TENSOR = {"version": VERSION, "tensor": "header"}


def save_model(model: Model, path: Path, settings: Mapping[str, Any] | None = None) -> None:
    """`settings` are an estimator's parameters. Those that the recipe does not hold are kept."""
    header, tensors = to_parts(model)
    try:
        header = {"version": VERSION, **header, "settings": put_settings(settings or {})}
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
            model = from_parts(header, tensors)
            check_model(model)
            return model, get_settings(header.get("settings", {}))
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
