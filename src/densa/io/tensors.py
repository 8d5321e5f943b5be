"""A nest of dicts, lists, JSON values and arrays, as the two halves of a safetensors file.

An array becomes a tensor that is named by its path in the nest, such as `reference.numbers`.
"""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

Tensors = dict[str, np.ndarray]


def split_arrays(nest: Any, unnamed: Collection[str] = ()) -> tuple[Any, Tensors]:
    """The JSON, and the tensors. The keys `unnamed`, which hold lists, are left out of paths."""
    tensors: Tensors = {}

    def plain(part: Any, path: tuple[str, ...]) -> Any:
        if isinstance(part, np.ndarray):
            tensors[".".join(key for key in path if key not in unnamed)] = np.array(part, order="C")
            return None
        if isinstance(part, Mapping):
            inner = {key: plain(value, (*path, str(key))) for key, value in part.items()}
            return {key: x for key, x in inner.items() if not isinstance(part[key], np.ndarray)}
        if isinstance(part, list | tuple):
            return [plain(value, (*path, str(number))) for number, value in enumerate(part)]
        return part.item() if isinstance(part, np.generic) else part

    return plain(nest, ()), tensors


def join_arrays(nest: dict[str, Any], tensors: Tensors, unnamed: Collection[str] = ()) -> None:
    """Put each tensor back in its place."""
    for name, array in tensors.items():
        place: Any = nest
        *path, last = name.split(".")
        for key in path:
            if key.isdecimal() and isinstance(place, dict):
                place = next((place[own] for own in unnamed if own in place), place)
            place = place[int(key)] if isinstance(place, list) else place.setdefault(key, {})
        place[int(last) if isinstance(place, list) else last] = array


def read_tensors(path: Path) -> tuple[dict[str, str], Tensors]:
    """A file's metadata and tensors."""
    with safe_open(path, framework="numpy") as file:
        names = file.keys()
        return file.metadata(), {name: file.get_tensor(name) for name in names}


def checksum(header: Any, tensors: Mapping[str, np.ndarray]) -> str:
    """SHA-256 of a file's content. Model files hold it, so it must never change."""
    names = sorted(tensors)
    layout = [[name, tensors[name].dtype.name, tensors[name].shape] for name in names]
    digest = hashlib.sha256(json.dumps([header, layout], separators=(",", ":")).encode())
    for name in names:
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
