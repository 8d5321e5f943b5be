"""One safetensors file: the weights, under a JSON header. docs/model-file.md has the layout."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from densa.errors import DensaError
from densa.files.saving import write_atomically
from densa.model.model import Model
from densa.store.checks import check_model
from densa.store.layout import from_parts, to_parts

VERSION = 1
_KEY = "densa"


def save_model(model: Model, path: Path) -> None:
    header, tensors = to_parts(model)
    try:
        text = json.dumps({"version": VERSION, **header}, allow_nan=False, separators=(",", ":"))
        content = save(tensors, metadata={_KEY: text})
    except (TypeError, ValueError, SafetensorError) as error:
        raise DensaError(f"this model cannot be written to {path}: {error}.") from None
    write_atomically(path, content)


def load_model(path: Path) -> Model:
    _check_opening(path)
    try:
        header, tensors = _read(path)
        version = int(header.pop("version"))
        if version <= VERSION:
            model = from_parts(header, tensors)
            check_model(model)
            return model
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


def _read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with safe_open(path, framework="numpy") as file:
        names = file.keys()
        return json.loads(file.metadata()[_KEY]), {name: file.get_tensor(name) for name in names}
